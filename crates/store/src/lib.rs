//! Storage that is larger than an enclave, and that its host can neither read nor alter unnoticed.
//!
//! This is the design of Sartakov et al., "STANlite: a database engine for secure data processing at
//! rack-scale level" (IC2E 2018), with atomic commits and a check against rollback. [`Pages`] is the
//! page engine, which needs no SQLite. The module `sqlite` puts an unmodified SQLite on top of it.
//!
//! ```
//! use sealstone_store::{Key, Options, Pages, Segment};
//!
//! let key = Key::of(&[7; 32]);
//! # let random = |byte| [byte; 32];
//! let options = Options::default();
//! let mut pages = Pages::create([Vec::new(), Vec::new()], &key, &random(1), options)?;
//! pages.write(Segment::DATA, 10_000, b"secret")?;
//! let token = pages.commit()?;
//! let [file, _] = pages.close();
//! assert!(!file.as_flattened().windows(6).any(|bytes| bytes == b"secret"));
//!
//! let mut pages = Pages::open([file, Vec::new()], &key, &random(2), options)?;
//! pages.check(token)?;
//! let mut text = [0; 6];
//! pages.read(Segment::DATA, 10_000, &mut text)?;
//! assert_eq!(&text, b"secret");
//! # Ok::<(), sealstone_store::Error>(())
//! ```
//!
//! This crate is part of the enclave, not a stable interface. The format of its files is stable.

#![no_std]

extern crate alloc;

mod cold;
mod error;
mod pages;
#[cfg(feature = "sqlite")]
pub mod sqlite;
#[cfg(feature = "workloads")]
pub mod workloads;

pub use cold::{Cold, PAGE_BYTES, Page};
pub use error::{Error, Result};
pub use pages::{
    GrantName, MAGIC, NO_GRANT, Options, PaddedPage, Pages, Segment, Snapshot, digest_of_header,
};
pub use sealstone_crypto::Key;
pub use sealstone_protocol::store::{Mode, Protection, Token, Usage};
