//! Turns the result of a statement into bytes, and passes those on in parts.

use sealstone_columnar::{Field, Growing};
use sealstone_engine::{Error, FixedRows, OnChunk};
use sealstone_operators::{Memory, Result};
use serde::Serialize;

/// Short enough for a frame, and for the host to write one part while the next is computed.
pub(crate) const PART_BYTES: usize = 60 << 10;

/// Takes one part of a result.
pub(crate) type SendPart<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<()> + Send);

/// Calls `send` with each part of the result that `run` gives, and counts the `rows` so far.
pub(crate) fn send_rows(
    fields: &[Field],
    run: impl FnOnce(OnChunk<'_>) -> Result<(), Error>,
    memory: &Memory,
    rows: &mut u64,
    send: SendPart<'_>,
) -> Result<(), Error> {
    let mut encoder = ResultEncoder { buffer: &mut memory.buffer(PART_BYTES)?, len: 0, send };
    let mut bytes = Growing::new(memory)?;
    encoder.write(&fields)?;
    run(&mut |chunk| {
        *rows += chunk.rows as u64;
        bytes.truncate(0);
        chunk.encode(&mut bytes)?;
        encoder.extend(&(bytes.len() as u64).to_le_bytes())?;
        Ok(encoder.extend(&bytes)?)
    })?;
    Ok(encoder.flush()?)
}

/// The same for an oblivious join, whose parts have lengths that no value changes.
pub(crate) fn send_fixed_rows(
    rows: &FixedRows,
    memory: &Memory,
    send: SendPart<'_>,
) -> Result<(), Error> {
    let mut encoder = ResultEncoder { buffer: &mut memory.buffer(PART_BYTES)?, len: 0, send };
    encoder.write(&rows.fields)?;
    rows.for_each_row(&mut |words| {
        words.iter().try_for_each(|word| Ok(encoder.extend(&word.to_le_bytes())?))
    })?;
    Ok(encoder.flush()?)
}

struct ResultEncoder<'a> {
    buffer: &'a mut [u8],
    len: usize,
    send: SendPart<'a>,
}

impl ResultEncoder<'_> {
    fn write(&mut self, value: &impl Serialize) -> Result<()> {
        self.extend(&postcard::to_allocvec(value).expect("fields can be encoded"))
    }

    fn extend(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.len == PART_BYTES {
                self.flush()?;
            }
            let now = bytes
                .split_off(..bytes.len().min(PART_BYTES - self.len))
                .expect("within the length");
            self.buffer[self.len..][..now.len()].copy_from_slice(now);
            self.len += now.len();
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        (self.send)(&self.buffer[..core::mem::take(&mut self.len)])
    }
}
