//! The five transactions of TPC-C 5.11, from one terminal without waiting. Money is in cents, rates in
//! hundredths of a percent, and dates are counters. **These are not comparable to official results.**

mod conditions;
mod population;
mod transactions;

use alloc::string::String;

use super::{Driver, Phase, timed, untimed};
use crate::sqlite::Result;

const WAREHOUSE_BYTES: u64 = 85 << 20;
const DISTRICTS: i64 = 10;

/// Several, so that a contestant can run between them.
const ROUNDS: usize = 4;

pub(super) const PHASES: &[Phase] = &{
    let mut phases = [const { timed("transactions", round) }; ROUNDS + 2];
    phases[0] = untimed("load", population::load);
    phases[ROUNDS + 1] = untimed("check", conditions::check);
    phases
};

/// Less than one warehouse has fewer items and customers than the standard asks for.
#[derive(Clone, Copy)]
struct Scale {
    warehouses: i64,
    items: i64,
    /// Of a district.
    customers: i64,
}

impl Scale {
    fn of(bytes: u64) -> Self {
        let share =
            |whole: u64| (whole * bytes.min(WAREHOUSE_BYTES) / WAREHOUSE_BYTES).max(30) as i64;
        Self {
            warehouses: (bytes / WAREHOUSE_BYTES).max(1) as i64,
            items: share(100_000),
            customers: share(3000),
        }
    }

    fn last_names(self) -> i64 {
        self.customers.min(1000)
    }

    fn transactions_per_round(self) -> i64 {
        self.customers * 2
    }
}

pub(super) fn transactions(bytes: u64) -> u64 {
    Scale::of(bytes).transactions_per_round() as u64 * ROUNDS as u64
}

/// The mix of clause 5.2.3.
fn round(driver: &mut Driver<'_>) -> Result<()> {
    let scale = Scale::of(driver.bytes);
    (0..scale.transactions_per_round()).try_for_each(|date| {
        let transaction = match driver.between(1, 100) {
            1..=45 => transactions::new_order,
            46..=88 => transactions::payment,
            89..=92 => transactions::order_status,
            93..=96 => transactions::delivery,
            _ => transactions::stock_level,
        };
        let place = [driver.between(1, scale.warehouses), driver.between(1, DISTRICTS)];
        driver.script("BEGIN")?;
        let is_kept = transaction(driver, scale, place, date)?;
        driver.script(if is_kept { "COMMIT" } else { "ROLLBACK" })
    })
}

/// NURand of clause 2.1.6.
fn skewed(driver: &mut Driver<'_>, mask: i64, low: i64, high: i64) -> i64 {
    ((driver.between(0, mask) | driver.between(low, high)) + mask / 3) % (high - low + 1) + low
}

/// Clause 4.3.2.3.
fn last_name(number: i64) -> String {
    const SYLLABLES: [&str; 10] =
        ["BAR", "OUGHT", "ABLE", "PRI", "PRES", "ESE", "ANTI", "CALLY", "ATION", "EING"];
    [100, 10, 1].map(|place| SYLLABLES[(number / place % 10) as usize]).concat()
}
