//! Reads Thrift's compact protocol, without allocating.

use crate::encoding::{varint, zigzag};
use crate::error::OrDamaged;
use crate::{Error, Result};

const PART: &str = "its metadata";
/// Parquet's own structures nest about six deep.
const MAX_DEPTH: u8 = 32;

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
const STRUCT: u8 = 12;
const UUID: u8 = 13;

/// A value that is about to be read. One that is not read is skipped.
pub(crate) struct Value<'r, 'a> {
    rest: &'r mut &'a [u8],
    kind: u8,
    depth: u8,
}

/// Reads the structure at the start of `rest`, and leaves what follows it.
pub(crate) fn root<'r, 'a>(rest: &'r mut &'a [u8]) -> Value<'r, 'a> {
    Value { rest, kind: STRUCT, depth: 0 }
}

/// The same, for a list.
pub(crate) fn list<'r, 'a>(rest: &'r mut &'a [u8]) -> Value<'r, 'a> {
    Value { rest, kind: LIST, depth: 0 }
}

impl<'a> Value<'_, 'a> {
    /// The bytes from this value on.
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        self.rest.split_off(..len as usize).or_damaged(PART)
    }

    pub(crate) fn boolean(self) -> Result<bool> {
        matches!(self.kind, TRUE | FALSE).or_damaged(PART).map(|()| self.kind == TRUE)
    }

    pub(crate) fn integer<T: TryFrom<i64>>(mut self) -> Result<T> {
        let value = match self.kind {
            BYTE => Some(i64::from(self.take(1)?[0] as i8)),
            I16..=I64 => varint(self.rest).map(zigzag),
            _ => None,
        };
        value.and_then(|value| value.try_into().ok()).or_damaged(PART)
    }

    pub(crate) fn binary(mut self) -> Result<&'a [u8]> {
        let len = varint(self.rest).filter(|_| self.kind == BINARY).or_damaged(PART)?;
        self.take(len)
    }

    /// Calls `visit` with the number and the value of each field.
    pub(crate) fn fields(
        mut self,
        mut visit: impl FnMut(i16, Value<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        (self.kind == STRUCT).or_damaged(PART)?;
        let mut id: i16 = 0;
        while let header @ 1.. = self.take(1)?[0] {
            id = match header >> 4 {
                0 => Value { rest: self.rest, kind: I16, depth: 0 }.integer()?,
                step => id.wrapping_add(step.into()),
            };
            self.child(header & 15, &mut |value| visit(id, value))?;
        }
        Ok(())
    }

    /// Calls `visit` with each element of a list of anything but booleans.
    pub(crate) fn elements(
        mut self,
        mut visit: impl FnMut(Value<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        matches!(self.kind, LIST | SET).or_damaged(PART)?;
        let header = self.take(1)?[0];
        let len = if header >> 4 == 15 {
            varint(self.rest).or_damaged(PART)?
        } else {
            u64::from(header >> 4)
        };
        // Each takes a byte at least, so a false length soon meets the end.
        (0..len).try_for_each(|_| self.child(in_container(header & 15), &mut visit))
    }

    fn child(
        &mut self,
        kind: u8,
        visit: &mut dyn FnMut(Value<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        (self.depth < MAX_DEPTH).or_damaged(PART)?;
        let (unread, depth) = (self.rest.len(), self.depth + 1);
        visit(Value { rest: self.rest, kind, depth })?;
        if self.rest.len() == unread {
            Value { rest: self.rest, kind, depth }.skip()
        } else {
            Ok(())
        }
    }

    fn skip(mut self) -> Result<()> {
        match self.kind {
            TRUE | FALSE => Ok(()),
            BYTE..=I64 => self.integer::<i64>().map(drop),
            DOUBLE => self.take(8).map(drop),
            UUID => self.take(16).map(drop),
            BINARY => self.binary().map(drop),
            LIST | SET => self.elements(|_| Ok(())),
            STRUCT => self.fields(|_, _| Ok(())),
            MAP => {
                let len = varint(self.rest).or_damaged(PART)?;
                let kinds = if len == 0 { 0 } else { self.take(1)?[0] };
                let all = (0..len).flat_map(|_| [kinds >> 4, kinds & 15]);
                all.map(in_container).try_for_each(|kind| self.child(kind, &mut |_| Ok(())))
            }
            _ => Err(Error::Damaged(PART)),
        }
    }
}

/// In a container, a boolean takes a byte.
fn in_container(kind: u8) -> u8 {
    if matches!(kind, TRUE | FALSE) { BYTE } else { kind }
}
