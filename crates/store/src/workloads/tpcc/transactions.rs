//! Clauses 2.4 to 2.8. Each takes a warehouse, a district and a date, and tells whether to commit.

use alloc::vec::Vec;

use super::{DISTRICTS, Driver, Scale, last_name, skewed};
use crate::sqlite::{Error, Result, Value};

fn found<T>(row: Option<T>) -> Result<T> {
    row.ok_or_else(|| Error::because("a row of TPC-C is missing"))
}

/// `home`, or in `percent` of cases another if there is one.
fn warehouse(d: &mut Driver<'_>, scale: Scale, home: i64, percent: i64) -> i64 {
    if scale.warehouses == 1 || d.between(1, 100) > percent {
        return home;
    }
    (home - 1 + d.between(1, scale.warehouses - 1)) % scale.warehouses + 1
}

/// By number, or the middle one of those with a last name.
fn customer(d: &mut Driver<'_>, scale: Scale, [w, district]: [i64; 2]) -> Result<i64> {
    if d.between(1, 100) > 60 {
        return Ok(skewed(d, 1023, 1, scale.customers));
    }
    let (name, mut all) = (last_name(skewed(d, 255, 0, scale.last_names() - 1)), Vec::new());
    let sql =
        "SELECT c_id FROM customer WHERE c_w_id = ? AND c_d_id = ? AND c_last = ? ORDER BY c_first";
    d.each(sql, &[w.into(), district.into(), name.into()], |id| {
        if let Value::Integer(id) = id {
            all.push(id);
        }
    })?;
    found(all.get(all.len().saturating_sub(1) / 2).copied())
}

pub(super) fn new_order(
    d: &mut Driver<'_>,
    scale: Scale,
    [w, district]: [i64; 2],
    date: i64,
) -> Result<bool> {
    let (buyer, count, is_mistaken) =
        (skewed(d, 1023, 1, scale.customers), d.between(5, 15), d.between(1, 100) == 1);
    let suppliers = Vec::from_iter((0..count).map(|_| warehouse(d, scale, w, 1)));
    d.with("SELECT w_tax FROM warehouse WHERE w_id = ?", [w])?;
    let [order] = found(d.ask(
        "SELECT d_next_o_id, d_tax FROM district WHERE d_w_id = ? AND d_id = ?",
        [w, district],
    )?)?;
    d.with(
        "UPDATE district SET d_next_o_id = d_next_o_id + 1 WHERE d_w_id = ? AND d_id = ?",
        [w, district],
    )?;
    let sql = "SELECT c_discount, c_last, c_bad_credit FROM customer WHERE c_w_id = ? AND c_d_id = ? AND c_id = ?";
    d.with(sql, [w, district, buyer])?;
    let is_local = suppliers.iter().all(|&supplier| supplier == w);
    d.with(
        "INSERT INTO orders VALUES (?, ?, ?, ?, ?, NULL, ?, ?)",
        [w, district, order, buyer, date, count, is_local.into()],
    )?;
    d.with("INSERT INTO new_order VALUES (?, ?, ?)", [w, district, order])?;
    for (line, supplier) in (1..).zip(suppliers) {
        let item = if is_mistaken && line == count { 0 } else { skewed(d, 8191, 1, scale.items) };
        let Some([price]) =
            d.ask("SELECT i_price, i_name, i_data FROM item WHERE i_id = ?", [item])?
        else {
            return Ok(false);
        };
        let (quantity, mut about) = (d.between(1, 10), Value::Null);
        let sql = "SELECT s_quantity, s_data, substr(s_dist, ? * 24 - 23, 24) FROM stock WHERE s_w_id = ? AND s_i_id = ?";
        d.each(sql, &[district, supplier, item].map(Value::from), |value| {
            about = value.into_owned()
        })?;
        d.with(
            "UPDATE stock SET s_quantity = s_quantity - ?1 + iif(s_quantity >= ?1 + 10, 0, 91), s_ytd = s_ytd + ?1,
                s_order_cnt = s_order_cnt + 1, s_remote_cnt = s_remote_cnt + ?2 WHERE s_w_id = ?3 AND s_i_id = ?4",
            [quantity, (supplier != w).into(), supplier, item],
        )?;
        let numbers =
            [w, district, order, line, item, supplier, quantity, quantity * price].map(Value::from);
        let values = Vec::from_iter(numbers.into_iter().chain([about]));
        d.run("INSERT INTO order_line VALUES (?, ?, ?, ?, ?, ?, NULL, ?, ?, ?)", &values)?;
    }
    Ok(true)
}

pub(super) fn payment(
    d: &mut Driver<'_>,
    scale: Scale,
    [w, district]: [i64; 2],
    date: i64,
) -> Result<bool> {
    let (amount, home) = (d.between(100, 500_000), warehouse(d, scale, w, 15));
    let own = if home == w { district } else { d.between(1, DISTRICTS) };
    d.with("SELECT w_address FROM warehouse WHERE w_id = ?", [w])?;
    d.with("UPDATE warehouse SET w_ytd = w_ytd + ? WHERE w_id = ?", [amount, w])?;
    d.with("SELECT d_address FROM district WHERE d_w_id = ? AND d_id = ?", [w, district])?;
    d.with(
        "UPDATE district SET d_ytd = d_ytd + ? WHERE d_w_id = ? AND d_id = ?",
        [amount, w, district],
    )?;
    let payer = customer(d, scale, [home, own])?;
    let sql = "SELECT c_first, c_last, c_address, c_bad_credit, c_discount, c_balance FROM customer
        WHERE c_w_id = ? AND c_d_id = ? AND c_id = ?";
    d.with(sql, [home, own, payer])?;
    d.with(
        "UPDATE customer SET c_balance = c_balance - ?6, c_ytd_payment = c_ytd_payment + ?6,
            c_payment_cnt = c_payment_cnt + 1,
            c_data = iif(c_bad_credit, substr(concat_ws(' ', ?3, ?2, ?1, ?5, ?4, ?6, c_data), 1, 500), c_data)
            WHERE c_w_id = ?1 AND c_d_id = ?2 AND c_id = ?3",
        [home, own, payer, w, district, amount],
    )?;
    let sql = "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, 'warehouse ' || ?4 || ' district ' || ?5)";
    d.with(sql, [home, own, payer, w, district, date, amount]).and(Ok(true))
}

pub(super) fn order_status(
    d: &mut Driver<'_>,
    scale: Scale,
    [w, district]: [i64; 2],
    _: i64,
) -> Result<bool> {
    let key = [w, district, customer(d, scale, [w, district])?];
    d.with("SELECT c_balance, c_first, c_last FROM customer WHERE c_w_id = ? AND c_d_id = ? AND c_id = ?", key)?;
    let sql = "SELECT o_id, o_entry_d, o_carrier_id FROM orders INDEXED BY orders_customer
        WHERE o_w_id = ? AND o_d_id = ? AND o_c_id = ? ORDER BY o_id DESC LIMIT 1";
    let [order] = found(d.ask(sql, key)?)?;
    let sql =
        "SELECT ol_i_id, ol_supply_w_id, ol_quantity, ol_amount, ol_delivery_d FROM order_line
        WHERE ol_w_id = ? AND ol_d_id = ? AND ol_o_id = ?";
    d.with(sql, [w, district, order]).and(Ok(true))
}

pub(super) fn delivery(d: &mut Driver<'_>, _: Scale, [w, _]: [i64; 2], date: i64) -> Result<bool> {
    let carrier = d.between(1, 10);
    for district in 1..=DISTRICTS {
        let sql = "SELECT min(no_o_id) FROM new_order WHERE no_w_id = ? AND no_d_id = ?";
        let Some([order]) = d.ask(sql, [w, district])? else { continue };
        let key = [w, district, order];
        d.with("DELETE FROM new_order WHERE no_w_id = ? AND no_d_id = ? AND no_o_id = ?", key)?;
        let [buyer] = found(
            d.ask("SELECT o_c_id FROM orders WHERE o_w_id = ? AND o_d_id = ? AND o_id = ?", key)?,
        )?;
        d.with(
            "UPDATE orders SET o_carrier_id = ? WHERE o_w_id = ? AND o_d_id = ? AND o_id = ?",
            [carrier, w, district, order],
        )?;
        let sql = "UPDATE order_line SET ol_delivery_d = ? WHERE ol_w_id = ? AND ol_d_id = ? AND ol_o_id = ?";
        d.with(sql, [date, w, district, order])?;
        let sql = "SELECT sum(ol_amount) FROM order_line WHERE ol_w_id = ? AND ol_d_id = ? AND ol_o_id = ?";
        let [amount] = found(d.ask(sql, key)?)?;
        let sql =
            "UPDATE customer SET c_balance = c_balance + ?, c_delivery_cnt = c_delivery_cnt + 1
            WHERE c_w_id = ? AND c_d_id = ? AND c_id = ?";
        d.with(sql, [amount, w, district, buyer])?;
    }
    Ok(true)
}

pub(super) fn stock_level(
    d: &mut Driver<'_>,
    _: Scale,
    [w, district]: [i64; 2],
    _: i64,
) -> Result<bool> {
    let [next] = found(
        d.ask("SELECT d_next_o_id FROM district WHERE d_w_id = ? AND d_id = ?", [w, district])?,
    )?;
    let sql = "SELECT count(DISTINCT s_i_id) FROM order_line CROSS JOIN stock ON s_w_id = ?1 AND s_i_id = ol_i_id
        WHERE ol_w_id = ?1 AND ol_d_id = ?2 AND ol_o_id BETWEEN ?3 - 20 AND ?3 - 1 AND s_quantity < ?4";
    let threshold = d.between(10, 20);
    d.with(sql, [w, district, next, threshold]).and(Ok(true))
}
