//! Turns the result of a statement into bytes, and passes those on in parts.

use postcard::ser_flavors::Flavor;
use sealstone_engine::{Error, FixedRows, Rows};
use sealstone_operators::{Memory, Result};
use serde::Serialize;

/// Short enough for a frame, and for the host to write one part while the next is computed.
pub(crate) const PART_BYTES: usize = 60 << 10;

/// Calls `send` with each part of the encoding of `rows`.
pub(crate) fn send_rows(
    rows: &Rows<'_>,
    memory: &Memory,
    send: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<(), Error> {
    let mut encoder = ResultEncoder { buffer: &mut memory.buffer(PART_BYTES)?, len: 0, send };
    encoder.write(&rows.fields())?;
    rows.for_each_value(&mut |value| encoder.write(&value))?;
    Ok(encoder.flush()?)
}

/// The same for an oblivious join, whose parts have lengths that no value changes.
pub(crate) fn send_fixed_rows(
    rows: &FixedRows,
    memory: &Memory,
    send: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<(), Error> {
    let mut encoder = ResultEncoder { buffer: &mut memory.buffer(PART_BYTES)?, len: 0, send };
    encoder.write(&rows.fields)?;
    rows.for_each_row(&mut |words| {
        words.iter().try_for_each(|word| encoder.write(&word.to_le_bytes()))
    })?;
    Ok(encoder.flush()?)
}

struct ResultEncoder<'a> {
    buffer: &'a mut [u8],
    len: usize,
    send: &'a mut dyn FnMut(&[u8]) -> Result<()>,
}

impl ResultEncoder<'_> {
    fn write(&mut self, value: &impl Serialize) -> Result<(), Error> {
        // Only sending can fail.
        postcard::serialize_with_flavor(value, self)
            .map_err(|_| sealstone_operators::Error::Stopped.into())
    }

    fn flush(&mut self) -> Result<()> {
        (self.send)(&self.buffer[..core::mem::take(&mut self.len)])
    }
}

impl Flavor for &mut ResultEncoder<'_> {
    type Output = ();

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn try_extend(&mut self, mut bytes: &[u8]) -> postcard::Result<()> {
        while !bytes.is_empty() {
            if self.len == PART_BYTES {
                self.flush().map_err(|_| postcard::Error::SerializeBufferFull)?;
            }
            let now = bytes
                .split_off(..bytes.len().min(PART_BYTES - self.len))
                .expect("within the length");
            self.buffer[self.len..][..now.len()].copy_from_slice(now);
            self.len += now.len();
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
