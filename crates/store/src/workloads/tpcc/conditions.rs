//! The consistency conditions of clause 3.3.2.

use alloc::format;

use super::Driver;
use crate::sqlite::{Error, Result};

const ORDERS: &str = "FROM orders WHERE o_w_id = d_w_id AND o_d_id = d_id";
const NEW: &str = "FROM new_order WHERE no_w_id = d_w_id AND no_d_id = d_id";
const WAITING: &str =
    "FROM new_order WHERE no_w_id = o_w_id AND no_d_id = o_d_id AND no_o_id = o_id";
const LINES: &str =
    "FROM order_line WHERE ol_w_id = o_w_id AND ol_d_id = o_d_id AND ol_o_id = o_id";
const DELIVERED: &str =
    "SELECT total(ol_amount) FROM orders INDEXED BY orders_customer CROSS JOIN order_line
    ON ol_w_id = o_w_id AND ol_d_id = o_d_id AND ol_o_id = o_id
    WHERE o_w_id = c_w_id AND o_d_id = c_d_id AND o_c_id = c_id AND ol_delivery_d NOT NULL";

/// Condition 11 holds only until the first delivery, and so is left out.
pub(super) fn check(driver: &mut Driver<'_>) -> Result<()> {
    let paid = |key| format!("(SELECT {key}, sum(h_amount) AS paid FROM history GROUP BY {key})");
    let conditions = [
        (
            1,
            "warehouse".into(),
            "w_ytd = (SELECT sum(d_ytd) FROM district WHERE d_w_id = w_id)".into(),
        ),
        (
            2,
            "district".into(),
            format!(
                "d_next_o_id - 1 = (SELECT max(o_id) {ORDERS}) AND (SELECT ifnull(max(no_o_id) = d_next_o_id - 1, 1) {NEW})"
            ),
        ),
        (
            3,
            "district".into(),
            format!("(SELECT count(*) = ifnull(max(no_o_id) - min(no_o_id) + 1, 0) {NEW})"),
        ),
        (
            4,
            "district".into(),
            format!(
                "(SELECT sum(o_ol_cnt) {ORDERS}) = (SELECT count(*) FROM order_line WHERE ol_w_id = d_w_id AND ol_d_id = d_id)"
            ),
        ),
        (5, "orders".into(), format!("(o_carrier_id IS NULL) = EXISTS (SELECT 1 {WAITING})")),
        (6, "orders".into(), format!("o_ol_cnt = (SELECT count(*) {LINES})")),
        (
            7,
            "orders".into(),
            format!("(SELECT min((ol_delivery_d IS NULL) = (o_carrier_id IS NULL)) {LINES})"),
        ),
        (
            8,
            format!("warehouse LEFT JOIN {} ON h_w_id = w_id", paid("h_w_id")),
            "w_ytd = paid".into(),
        ),
        (
            9,
            format!(
                "district LEFT JOIN {} ON h_w_id = d_w_id AND h_d_id = d_id",
                paid("h_w_id, h_d_id")
            ),
            "d_ytd = paid".into(),
        ),
        (
            10,
            format!(
                "{} CROSS JOIN customer ON (c_w_id, c_d_id, c_id) = (h_c_w_id, h_c_d_id, h_c_id)",
                paid("h_c_w_id, h_c_d_id, h_c_id")
            ),
            format!("c_balance = ({DELIVERED}) - paid"),
        ),
        (12, "customer".into(), format!("c_balance + c_ytd_payment = ({DELIVERED})")),
    ];
    conditions.into_iter().try_for_each(|(number, rows, rule)| {
        match driver.ask(&format!("SELECT count(*), sum(({rule}) IS TRUE) FROM {rows}"), [])? {
            Some([all, sound]) if all == sound => Ok(()),
            _ => Err(Error::because(format_args!(
                "TPC-C's consistency condition {number} does not hold"
            ))),
        }
    })
}
