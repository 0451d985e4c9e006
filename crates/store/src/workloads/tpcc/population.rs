//! The tables of clause 1.3, filled as in clause 4.3.3. An address is one column, and so are the ten
//! texts of a stock row.

use alloc::vec::Vec;

use super::{DISTRICTS, Driver, Scale, last_name, skewed};
use crate::sqlite::{Result, Value};

const SCHEMA: &str = "
    CREATE TABLE warehouse (w_id INTEGER PRIMARY KEY, w_tax INTEGER, w_ytd INTEGER, w_address TEXT);
    CREATE TABLE district (d_w_id INTEGER, d_id INTEGER, d_tax INTEGER, d_ytd INTEGER, d_next_o_id INTEGER,
        d_address TEXT, PRIMARY KEY (d_w_id, d_id));
    CREATE TABLE customer (c_w_id INTEGER, c_d_id INTEGER, c_id INTEGER, c_discount INTEGER, c_bad_credit INTEGER,
        c_balance INTEGER, c_ytd_payment INTEGER, c_payment_cnt INTEGER, c_delivery_cnt INTEGER, c_last TEXT,
        c_first TEXT, c_address TEXT, c_data TEXT, PRIMARY KEY (c_w_id, c_d_id, c_id));
    CREATE INDEX customer_name ON customer (c_w_id, c_d_id, c_last, c_first);
    CREATE TABLE history (h_c_w_id INTEGER, h_c_d_id INTEGER, h_c_id INTEGER, h_w_id INTEGER, h_d_id INTEGER,
        h_date INTEGER, h_amount INTEGER, h_data TEXT);
    CREATE TABLE orders (o_w_id INTEGER, o_d_id INTEGER, o_id INTEGER, o_c_id INTEGER, o_entry_d INTEGER,
        o_carrier_id INTEGER, o_ol_cnt INTEGER, o_all_local INTEGER, PRIMARY KEY (o_w_id, o_d_id, o_id)) WITHOUT ROWID;
    CREATE INDEX orders_customer ON orders (o_w_id, o_d_id, o_c_id, o_id);
    CREATE TABLE new_order (no_w_id INTEGER, no_d_id INTEGER, no_o_id INTEGER,
        PRIMARY KEY (no_w_id, no_d_id, no_o_id)) WITHOUT ROWID;
    CREATE TABLE order_line (ol_w_id INTEGER, ol_d_id INTEGER, ol_o_id INTEGER, ol_number INTEGER, ol_i_id INTEGER,
        ol_supply_w_id INTEGER, ol_delivery_d INTEGER, ol_quantity INTEGER, ol_amount INTEGER, ol_dist_info TEXT,
        PRIMARY KEY (ol_w_id, ol_d_id, ol_o_id, ol_number)) WITHOUT ROWID;
    CREATE TABLE item (i_id INTEGER PRIMARY KEY, i_price INTEGER, i_name TEXT, i_data TEXT);
    CREATE TABLE stock (s_w_id INTEGER, s_i_id INTEGER, s_quantity INTEGER, s_ytd INTEGER, s_order_cnt INTEGER,
        s_remote_cnt INTEGER, s_dist TEXT, s_data TEXT, PRIMARY KEY (s_w_id, s_i_id))";

const FIRST_PAYMENT: i64 = 1000;

/// Runs `sql` with `values`, and then a random text for each range of lengths.
fn insert<const N: usize>(
    driver: &mut Driver<'_>,
    sql: &str,
    values: [Value<'_>; N],
    texts: &[[i64; 2]],
) -> Result<()> {
    let mut values = Vec::from(values);
    for &[least, most] in texts {
        let len = driver.between(least, most) as usize;
        values.push(driver.letters(&mut [0; 500][..len]).into_owned());
    }
    driver.run(sql, &values)
}

pub(super) fn load(d: &mut Driver<'_>) -> Result<()> {
    let scale = Scale::of(d.bytes);
    d.script(SCHEMA)?;
    d.repeat(scale.items, |d, item| {
        let values = [item, d.between(100, 10_000)].map(Value::from);
        insert(d, "INSERT INTO item VALUES (?, ?, ?, ?)", values, &[[14, 24], [26, 50]])
    })?;
    for warehouse in 1..=scale.warehouses {
        let values = [warehouse, d.between(0, 2000), FIRST_PAYMENT * scale.customers * DISTRICTS]
            .map(Value::from);
        insert(d, "INSERT INTO warehouse VALUES (?, ?, ?, ?)", values, &[[47, 81]])?;
        d.repeat(scale.items, |d, item| {
            let values = [warehouse, item, d.between(10, 100)].map(Value::from);
            insert(
                d,
                "INSERT INTO stock VALUES (?, ?, ?, 0, 0, 0, ?, ?)",
                values,
                &[[240, 240], [26, 50]],
            )
        })?;
        d.repeat(DISTRICTS, |d, district| load_district(d, scale, warehouse, district))?;
    }
    Ok(())
}

fn load_district(d: &mut Driver<'_>, scale: Scale, warehouse: i64, district: i64) -> Result<()> {
    let values = [
        warehouse,
        district,
        d.between(0, 2000),
        FIRST_PAYMENT * scale.customers,
        scale.customers + 1,
    ];
    insert(
        d,
        "INSERT INTO district VALUES (?, ?, ?, ?, ?, ?)",
        values.map(Value::from),
        &[[47, 81]],
    )?;
    let mut buyers = Vec::new();
    for customer in 1..=scale.customers {
        let name =
            if customer <= scale.last_names() { customer - 1 } else { skewed(d, 255, 0, 999) };
        let numbers = [
            warehouse,
            district,
            customer,
            d.between(0, 5000),
            (d.between(1, 10) == 1).into(),
            FIRST_PAYMENT,
        ];
        let [a, b, c, discount, credit, paid] = numbers.map(Value::from);
        insert(
            d,
            "INSERT INTO customer VALUES (?, ?, ?, ?, ?, -?6, ?6, 1, 0, ?, ?, ?, ?)",
            [a, b, c, discount, credit, paid, last_name(name).into()],
            &[[8, 16], [57, 87], [300, 500]],
        )?;
        let values = [warehouse, district, customer, FIRST_PAYMENT].map(Value::from);
        insert(
            d,
            "INSERT INTO history VALUES (?1, ?2, ?3, ?1, ?2, 0, ?4, ?5)",
            values,
            &[[12, 24]],
        )?;
        buyers.push(customer);
        buyers.swap(customer as usize - 1, d.between(0, customer - 1) as usize);
    }
    for (order, customer) in (1..).zip(buyers) {
        let (is_delivered, lines) = (order <= scale.customers * 7 / 10, d.between(5, 15));
        let carrier = if is_delivered { d.between(1, 10) } else { 0 };
        d.with(
            "INSERT INTO orders VALUES (?, ?, ?, ?, 0, nullif(?, 0), ?, 1)",
            [warehouse, district, order, customer, carrier, lines],
        )?;
        if !is_delivered {
            d.with("INSERT INTO new_order VALUES (?, ?, ?)", [warehouse, district, order])?;
        }
        for line in 1..=lines {
            let amount = if is_delivered { 0 } else { d.between(1, 999_999) };
            let values = [warehouse, district, order, line, d.between(1, scale.items), amount]
                .map(Value::from);
            let sql = "INSERT INTO order_line VALUES (?1, ?2, ?3, ?4, ?5, ?1, iif(?6 = 0, 0, NULL), 5, ?6, ?7)";
            insert(d, sql, values, &[[24, 24]])?;
        }
    }
    Ok(())
}
