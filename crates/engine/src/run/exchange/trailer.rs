//! What ends a stream: whether its task has failed, and which rows it has built on.
//!
//! A task that is run again can give other rows, as after `LIMIT` without an order. If its readers had
//! then seen different attempts, the result would be that of no run at all. So each task sums up all that
//! it has sent, and passes on the sum of each stage before it. Wherever two accounts of a stage meet, they
//! must agree.

use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;

use super::stream::tampered;
use crate::{Error, Result};

const MAX_REASON_BYTES: usize = 512;
/// The first byte of a trailer.
const SUCCEEDED: u8 = 0;
const FAILED_ON_VALUE: u8 = 1;
const FAILED: u8 = 2;

/// For each stage, the sum of the checksums of its tasks, or zero if nothing has come of it.
pub(crate) struct Lineage(Vec<u64>);

impl Lineage {
    pub(super) fn new(stages: usize) -> Self {
        Self(vec![0; stages])
    }

    pub(super) fn note(&mut self, stage: usize, sum: u64) -> Result<()> {
        let known = core::mem::replace(&mut self.0[stage], sum | 1);
        if known == 0 || known == sum | 1 {
            return Ok(());
        }
        Err(Error::File(
            "a task has been run twice, with different rows, as LIMIT without a full order or a sum \
             of floats can give; run the statement again"
                .into(),
        ))
    }

    /// Takes the trailer of a stream, and returns its checksum, or the error of its task.
    pub(super) fn merge(&mut self, trailer: &[u8]) -> Result<u64> {
        match trailer.split_first().ok_or_else(tampered)? {
            (&SUCCEEDED, words) if words.len() == 8 * (1 + self.0.len()) => {
                let mut words = words.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
                let checksum = words.next().expect("it has that length");
                for (stage, sum) in words.enumerate().filter(|&(_, sum)| sum != 0) {
                    self.note(stage, sum)?;
                }
                Ok(checksum)
            }
            (&FAILED_ON_VALUE, _) => Err(Error::Value("a task has failed on a value".into())),
            (&FAILED, reason) => Err(Error::File(String::from_utf8_lossy(reason).into())),
            _ => Err(tampered()),
        }
    }

    /// The trailer of a task whose rows have this `checksum`.
    pub(super) fn trailer(&self, checksum: u64) -> Vec<u8> {
        let words = [checksum].into_iter().chain(self.0.iter().copied());
        [SUCCEEDED].into_iter().chain(words.flat_map(u64::to_le_bytes)).collect()
    }
}

/// The trailer of a task that has failed. No value is quoted, since none may reach the analyst.
pub(super) fn of_failure(error: &Error) -> Vec<u8> {
    if let Error::Value(_) = error {
        return vec![FAILED_ON_VALUE];
    }
    let reason = error.to_string();
    [&[FAILED], &reason.as_bytes()[..reason.floor_char_boundary(MAX_REASON_BYTES)]].concat()
}
