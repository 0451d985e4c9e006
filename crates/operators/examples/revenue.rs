//! The operators as a dependency: a scan selects orders, and a join sums their line items.
//!
//! `cargo run --package sealstone-operators --example revenue`

use sealstone_operators::join::Sink;
use sealstone_operators::{Join, Result, Scan, Tuple};

/// Takes the matches of one worker, so that they are never stored.
struct Revenue(u64);

impl Sink<u32> for Revenue {
    fn pairs(&mut self, _orders: &[u32], prices: &[u32]) -> Result<()> {
        self.0 += prices.iter().copied().map(u64::from).sum::<u64>();
        Ok(())
    }

    fn lone(&mut self, _orders: &[u32]) -> Result<()> {
        Ok(())
    }
}

fn main() -> Result<()> {
    // An order's id is its row. Each has four items, whose payload is their price.
    let days: Vec<u16> = (0..250_000_u32).map(|order| (order % 365) as u16).collect();
    let items: Vec<_> =
        (0..1_000_000).map(|item| Tuple { key: item / 4, payload: item % 100 }).collect();

    let in_january = Scan::new(&days).between(0, 30).row_ids()?;
    let orders = Tuple::from_keys(&in_january);
    let workers = Join::new(&orders, &items).feed(|| Revenue(0))?;
    let revenue: u64 = workers.iter().map(|worker| worker.0).sum();
    println!("{} orders in January brought in {revenue}", orders.len());
    Ok(())
}
