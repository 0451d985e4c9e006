//! TPC-H's tables, from `tpchgen`.

use std::fmt::Display;
use std::io::Write;

use rayon::prelude::*;
use sealstone_protocol::sql::{ColumnInfo, TableInfo, Type};
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};

/// Up to this scale, every key and price fits in 32 bits.
pub(super) const MAX_SCALE: f64 = 300.0;

/// Numbers, or text as Arrow lays it out.
#[derive(Default)]
pub(super) struct Values {
    pub(super) numbers: Vec<i32>,
    pub(super) offsets: Vec<u64>,
    pub(super) bytes: Vec<u8>,
}

impl Values {
    fn number(&mut self, value: impl TryInto<i32>) {
        self.numbers.push(value.try_into().ok().expect("the scale is limited so that it fits"));
    }

    fn text(&mut self, value: impl Display) {
        write!(self.bytes, "{value}").expect("a vector takes any bytes");
        self.offsets.push(self.bytes.len() as u64);
    }

    fn append(&mut self, part: &Self) {
        self.numbers.extend(&part.numbers);
        self.offsets.extend(part.offsets.iter().map(|end| self.bytes.len() as u64 + end));
        self.bytes.extend(&part.bytes);
    }
}

/// Generates `count` parts of a table, a few at a time so that they never double its memory.
fn table(
    name: &str,
    columns: &[(&str, Type)],
    count: i32,
    generate: impl Fn(i32, &mut [Values]) + Sync,
) -> TableInfo<Values> {
    let mut whole: Vec<_> =
        columns.iter().map(|_| Values { offsets: vec![0], ..Values::default() }).collect();
    for numbers in Vec::from_iter(1..=count).chunks(rayon::current_num_threads()) {
        let part = |&number: &i32| {
            let mut part: Vec<_> = columns.iter().map(|_| Values::default()).collect();
            generate(number, &mut part);
            part
        };
        for part in numbers.par_iter().map(part).collect::<Vec<_>>() {
            whole.iter_mut().zip(&part).for_each(|(whole, part)| whole.append(part));
        }
    }
    let rows = whole[0].numbers.len();
    let column =
        |(&(name, kind), values): (&(&str, Type), _)| ColumnInfo::new(name, Ok((kind, values)));
    TableInfo { name: name.into(), rows, columns: columns.iter().zip(whole).map(column).collect() }
}

/// The tables, with only the columns that the queries use.
pub(super) fn generate(scale: f64) -> Vec<TableInfo<Values>> {
    macro_rules! push {
        (Integer, $to:expr, $value:expr) => {
            $to.number($value)
        };
        (Money, $to:expr, $value:expr) => {
            $to.number($value.0)
        };
        (Date, $to:expr, $value:expr) => {
            $to.number($value.to_unix_epoch())
        };
        (Text, $to:expr, $value:expr) => {
            $to.text($value)
        };
    }
    macro_rules! kind {
        (Money) => {
            Type::Decimal(2)
        };
        ($kind:ident) => {
            Type::$kind
        };
    }
    macro_rules! table {
        ($name:literal, $generator:ident, $parts:expr; $($column:ident: $kind:ident),+) => {
            table($name, &[$((stringify!($column), kind!($kind))),+], $parts, |part, columns| {
                let [$($column),+] = columns else { unreachable!("there is one for each name") };
                for row in $generator::new(scale, part, $parts).iter() {
                    $(push!($kind, $column, row.$column);)+
                }
            })
        };
    }
    let parts = (scale * 16.0).ceil() as i32;
    vec![
        table!("region", RegionGenerator, 1; r_regionkey: Integer, r_name: Text),
        table!("nation", NationGenerator, 1; n_nationkey: Integer, n_name: Text, n_regionkey: Integer),
        table!("supplier", SupplierGenerator, 1;
            s_suppkey: Integer, s_name: Text, s_address: Text, s_nationkey: Integer, s_phone: Text,
            s_acctbal: Money, s_comment: Text),
        table!("part", PartGenerator, parts;
            p_partkey: Integer, p_name: Text, p_mfgr: Text, p_brand: Text, p_type: Text, p_size: Integer,
            p_container: Text),
        table!("partsupp", PartSuppGenerator, parts;
            ps_partkey: Integer, ps_suppkey: Integer, ps_availqty: Integer, ps_supplycost: Money),
        table!("customer", CustomerGenerator, parts;
            c_custkey: Integer, c_name: Text, c_address: Text, c_nationkey: Integer, c_phone: Text,
            c_acctbal: Money, c_mktsegment: Text, c_comment: Text),
        table!("orders", OrderGenerator, parts;
            o_orderkey: Integer, o_custkey: Integer, o_orderstatus: Text, o_totalprice: Money,
            o_orderdate: Date, o_orderpriority: Text, o_shippriority: Integer, o_comment: Text),
        table!("lineitem", LineItemGenerator, parts;
            l_orderkey: Integer, l_partkey: Integer, l_suppkey: Integer, l_quantity: Integer,
            l_extendedprice: Money, l_discount: Money, l_tax: Money, l_returnflag: Text,
            l_linestatus: Text, l_shipdate: Date, l_commitdate: Date, l_receiptdate: Date,
            l_shipinstruct: Text, l_shipmode: Text),
    ]
}
