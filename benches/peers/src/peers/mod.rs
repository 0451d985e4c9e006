//! The peers that are Rust libraries. Each is this program, started again.

mod arrow_scan;
mod hashbrown_join;

use std::io;

use anyhow::{Result, bail};
use arrow_array::types::{UInt8Type, UInt16Type, UInt32Type, UInt64Type};

use crate::contest::Run;
use crate::process::Peer;
use crate::task::{Kind, Task};

pub(crate) fn serve(peer: Peer, task: &Task) -> Result<()> {
    crate::start_threads(task.threads)?;
    match (peer, task.kind, task.bits) {
        (Peer::Hashbrown, Kind::Join { materialise, distinct, .. }, bits) => {
            let serve = if bits == 64 {
                hashbrown_join::serve::<u64>
            } else {
                hashbrown_join::serve::<u32>
            };
            serve(task, materialise, distinct)
        }
        (Peer::Arrow, Kind::Scan { high }, 8) => arrow_scan::serve::<UInt8Type>(task, high as u8),
        (Peer::Arrow, Kind::Scan { high }, 16) => {
            arrow_scan::serve::<UInt16Type>(task, high as u16)
        }
        (Peer::Arrow, Kind::Scan { high }, 32) => {
            arrow_scan::serve::<UInt32Type>(task, high as u32)
        }
        (Peer::Arrow, Kind::Scan { high }, 64) => arrow_scan::serve::<UInt64Type>(task, high),
        _ => bail!("this peer cannot do that task"),
    }
}

/// Announces `variants`, and runs each that is asked for.
fn answer(variants: &[&str], mut run: impl FnMut(&str) -> Result<Run>) -> Result<()> {
    println!("{}", serde_json::to_string(variants)?);
    for line in io::stdin().lines() {
        let [variant]: [String; 1] = serde_json::from_str(&line?)?;
        println!("{}", serde_json::to_string(&run(&variant)?)?);
    }
    Ok(())
}
