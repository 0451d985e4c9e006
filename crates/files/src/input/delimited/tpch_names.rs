//! The columns of TPC-H's tables, whose `.tbl` files have no header.

use std::path::Path;

const TABLES: [(&str, &str, &str); 8] = [
    ("region", "r", "regionkey name comment"),
    ("nation", "n", "nationkey name regionkey comment"),
    ("supplier", "s", "suppkey name address nationkey phone acctbal comment"),
    ("part", "p", "partkey name mfgr brand type size container retailprice comment"),
    ("partsupp", "ps", "partkey suppkey availqty supplycost comment"),
    ("customer", "c", "custkey name address nationkey phone acctbal mktsegment comment"),
    (
        "orders",
        "o",
        "orderkey custkey orderstatus totalprice orderdate orderpriority clerk shippriority comment",
    ),
    (
        "lineitem",
        "l",
        "orderkey partkey suppkey linenumber quantity extendedprice discount tax returnflag \
         linestatus shipdate commitdate receiptdate shipinstruct shipmode comment",
    ),
];

/// The columns of the table that `path` is named for.
pub(super) fn of(path: &Path) -> Option<Vec<String>> {
    let stem = path.file_prefix()?;
    let (_, prefix, names) = TABLES.iter().find(|(table, ..)| stem.eq_ignore_ascii_case(table))?;
    Some(names.split(' ').map(|name| format!("{prefix}_{name}")).collect())
}
