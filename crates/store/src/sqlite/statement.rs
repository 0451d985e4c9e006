//! A compiled statement.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::string::String;
use core::ffi::{CStr, c_char, c_int};
use core::ptr::NonNull;
use core::slice;

use libsqlite3_sys::{self as ffi, sqlite3_stmt};

use super::Value;

/// A statement of a [`Connection`](super::Connection), which may stand at a row.
pub struct Statement {
    raw: NonNull<sqlite3_stmt>,
    /// Its text, if it may be run again for that text.
    pub(super) sql: Option<Box<str>>,
    /// For a pragma of ours, whose column SQLite would name after its value.
    pub(super) title: Option<String>,
}

/// # Safety
///
/// `name` must be null or a string.
unsafe fn copy_name(name: *const c_char) -> String {
    // SAFETY: the caller vouches for it.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    name.unwrap_or_default().to_string_lossy().into()
}

// SAFETY (of each call below): the statement is alive, and so is its connection, which drops it first.
impl Statement {
    /// # Safety
    ///
    /// `raw` must be a statement that nothing else owns.
    pub(super) unsafe fn new(raw: *mut sqlite3_stmt) -> Option<Self> {
        NonNull::new(raw).map(|raw| Self { raw, sql: None, title: None })
    }

    /// The number of values that it takes.
    pub fn parameters(&self) -> usize {
        // SAFETY: see above.
        unsafe { ffi::sqlite3_bind_parameter_count(self.raw.as_ptr()) as usize }
    }

    /// Their names, as they are written. That of a bare `?` is empty.
    pub fn parameter_names(&self) -> impl Iterator<Item = String> {
        // SAFETY: see above. A name is null or a string.
        (1..=self.parameters() as c_int).map(|number| unsafe {
            copy_name(ffi::sqlite3_bind_parameter_name(self.raw.as_ptr(), number))
        })
    }

    /// The number of values in each of its rows.
    pub fn columns(&self) -> usize {
        // SAFETY: see above.
        unsafe { ffi::sqlite3_column_count(self.raw.as_ptr()) as usize }
    }

    /// Their names.
    pub fn names(&self) -> impl Iterator<Item = String> {
        // SAFETY: see above. A name is null or a string.
        let name = |column| unsafe {
            copy_name(ffi::sqlite3_column_name(self.raw.as_ptr(), column as c_int))
        };
        (0..self.columns()).map(move |column| self.title.clone().unwrap_or_else(|| name(column)))
    }

    /// A value of the row at which it stands, or `None` if memory has run out.
    pub(super) fn value(&mut self, column: usize) -> Option<Value<'_>> {
        let (raw, column) = (self.raw.as_ptr(), column as c_int);
        // SAFETY: see above. The bytes stay until the statement is used again, which the borrow prevents.
        unsafe {
            let bytes = |start: *const u8| match ffi::sqlite3_column_bytes(raw, column) {
                _ if start.is_null() => None,
                len => Some(slice::from_raw_parts(start, len as usize)),
            };
            Some(match ffi::sqlite3_column_type(raw, column) {
                ffi::SQLITE_INTEGER => Value::Integer(ffi::sqlite3_column_int64(raw, column)),
                ffi::SQLITE_FLOAT => Value::Real(ffi::sqlite3_column_double(raw, column)),
                ffi::SQLITE_TEXT => {
                    let bytes = bytes(ffi::sqlite3_column_text(raw, column))?;
                    str::from_utf8(bytes).map_or(bytes.into(), Value::from)
                }
                ffi::SQLITE_BLOB if ffi::sqlite3_column_bytes(raw, column) == 0 => {
                    Value::Blob(Cow::Borrowed(&[]))
                }
                ffi::SQLITE_BLOB => bytes(ffi::sqlite3_column_blob(raw, column).cast())?.into(),
                _ => Value::Null,
            })
        }
    }

    /// Counts from 0, and returns a status.
    pub(super) fn bind(&mut self, index: usize, value: &Value<'_>) -> c_int {
        let (raw, index, copy) = (self.raw.as_ptr(), index as c_int + 1, ffi::SQLITE_TRANSIENT());
        // SAFETY: see above. SQLite copies the bytes.
        unsafe {
            match value {
                Value::Null => ffi::sqlite3_bind_null(raw, index),
                Value::Integer(number) => ffi::sqlite3_bind_int64(raw, index, *number),
                Value::Real(number) => ffi::sqlite3_bind_double(raw, index, *number),
                Value::Text(text) => ffi::sqlite3_bind_text64(
                    raw,
                    index,
                    text.as_ptr().cast(),
                    text.len() as u64,
                    copy,
                    ffi::SQLITE_UTF8 as u8,
                ),
                Value::Blob(bytes) => ffi::sqlite3_bind_blob64(
                    raw,
                    index,
                    bytes.as_ptr().cast(),
                    bytes.len() as u64,
                    copy,
                ),
            }
        }
    }

    pub(super) fn step(&mut self) -> c_int {
        // SAFETY: see above.
        unsafe { ffi::sqlite3_step(self.raw.as_ptr()) }
    }

    /// Also frees the bound values.
    pub(super) fn reset(&mut self) -> c_int {
        // SAFETY: see above.
        unsafe {
            let status = ffi::sqlite3_reset(self.raw.as_ptr());
            ffi::sqlite3_clear_bindings(self.raw.as_ptr());
            status
        }
    }
}

impl Drop for Statement {
    fn drop(&mut self) {
        // SAFETY: it is ours, and is not used again.
        unsafe { ffi::sqlite3_finalize(self.raw.as_ptr()) };
    }
}
