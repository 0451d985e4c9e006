//! The audit log, which an enclave writes, a host keeps, and only its owner can read.
//!
//! An owner has a log for each study, and one for all other grants. Each enclave that writes to it has a
//! *segment* of its own, with a random id. This is a stored format, at version 1:
//!
//! | A segment has | In bytes |
//! |---|---|
//! | [`MAGIC`], and then for each entry | 16 |
//! | its number, from 0, in little-endian order | 8 |
//! | the length of the next two, likewise | 4 |
//! | the [`Entry`] in postcard, padded with zeros, under AES-GCM | a multiple of 512 |
//! | its tag | 16 |
//!
//! The key of a segment is derived from the log's and the segment's id, and the number is the nonce. So
//! an entry opens only in its own place.

use alloc::string::String;
use alloc::vec::Vec;

use sealstone_crypto::{Cipher, Key, NONCE_BYTES, Public, TAG_BYTES, digest};
use serde::{Deserialize, Serialize};

use crate::mailbox::MAX_MESSAGE_BYTES;

/// What a segment starts with.
pub const MAGIC: &[u8; 16] = b"sealstone log 1\n";
/// The host sees the length of an entry only to within this.
const PADDED_BYTES: usize = 512;

/// One thing that has happened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// When, by the host's clock, in microseconds since 1970.
    pub micros: i64,
    /// The client that has asked for it.
    pub who: Public,
    /// What it was.
    pub event: Event,
}

/// What can happen. New kinds go last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// The owner has read the log before a grant.
    Checked(Findings),
    /// The owner or a partner has granted a table, on terms that the text sums up.
    Granted(Version, String),
    /// The same, of a partner's grant that was in force when the log was opened.
    InForce(Version, String),
    /// The owner or a partner has revoked one.
    Revoked(Version),
    /// A statement is about to read these tables. No other starts before it has ended, or been distributed.
    Started(Asked, Vec<Version>),
    /// It has sent so many rows, padding included.
    Finished(u64),
    /// It has failed instead, after so many rows and for this reason.
    Failed(u64, String),
    /// A statement on the tables of these names has not been run, for this reason.
    Refused(Asked, Vec<String>, String),
    /// The statement that has just started goes to a cluster, with so many partitions. It ends only after
    /// [`Resumed`](Self::Resumed) with the same id.
    Distributed(Public, u32),
    /// That run is about to end.
    Resumed(Public),
}

/// What an owner has found in the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// The number of its segments. That of a segment's first entry gives its place among them.
    pub segments: u32,
    /// How far some of them went.
    pub seen: Vec<Mark>,
    /// The hash of the damage to each that the owner has accepted.
    pub accepted: Vec<Public>,
}

/// What an analyst has asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asked {
    /// What an agreement calls the statement.
    pub name: Option<String>,
    /// Its text.
    pub text: String,
    /// The name and the value of each of its parameters.
    pub parameters: Vec<(String, String)>,
}

/// One version of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// Its name.
    pub name: String,
    /// Its id.
    pub id: Public,
    /// Its length.
    pub rows: u64,
}

/// How far a segment goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    /// Its id.
    pub segment: Public,
    /// The number of its entries.
    pub entries: u64,
}

/// What a host keeps the log of `owner` for `study` under.
pub fn id(owner: Public, study: &str) -> Public {
    digest::hash(&[&MAGIC[..], &owner.0, study.as_bytes()].concat())
}

/// The key of that log, which reveals nothing of the owner's.
pub fn key(of_owner: &Key, study: &str) -> Key {
    of_owner.derive("sealstone log 1", &digest::hash(study.as_bytes()).0)
}

/// Seals and opens the entries of one segment.
///
/// ```
/// use sealstone_crypto::{Key, Public};
/// use sealstone_protocol::log::{Entry, Event, Segment};
///
/// let segment = Segment::new(&Key::of(&[1; 32]), Public([2; 32]));
/// let entry = Entry { micros: 0, who: Public([3; 32]), event: Event::Finished(12) };
/// assert_eq!(segment.open(&mut &segment.seal(7, &entry)[..]), Ok((7, entry)));
/// ```
pub struct Segment(Cipher);

fn nonce(number: u64) -> [u8; NONCE_BYTES] {
    let mut nonce = [0; NONCE_BYTES];
    nonce[..8].copy_from_slice(&number.to_le_bytes());
    nonce
}

impl Segment {
    /// No two segments may be written with the same `id`.
    pub fn new(log_key: &Key, id: Public) -> Self {
        Self(Cipher::new(&log_key.derive("sealstone log segment 1", &id.0)))
    }

    /// The bytes that are stored for `entry`. Each `number` may be sealed once.
    pub fn seal(&self, number: u64, entry: &Entry) -> Vec<u8> {
        let mut text = postcard::to_allocvec(entry).expect("an entry can be encoded");
        text.resize(text.len().next_multiple_of(PADDED_BYTES), 0);
        let tag = self.0.seal(&nonce(number), &[], &mut text);
        [&number.to_le_bytes()[..], &((text.len() + TAG_BYTES) as u32).to_le_bytes(), &text, &tag]
            .concat()
    }

    /// Takes an authentic entry from the front of `bytes`, with its number.
    pub fn open(&self, bytes: &mut &[u8]) -> Result<(u64, Entry), Fault> {
        let (&number, rest) = bytes.split_first_chunk().ok_or(Fault::CutShort)?;
        let (&len, rest) = rest.split_first_chunk().ok_or(Fault::CutShort)?;
        let (number, len) = (u64::from_le_bytes(number), u32::from_le_bytes(len) as usize);
        if len % PADDED_BYTES != TAG_BYTES || len > MAX_MESSAGE_BYTES {
            return Err(Fault::Altered);
        }
        let (sealed, rest) = rest.split_at_checked(len).ok_or(Fault::CutShort)?;
        let (text, tag) = sealed.split_last_chunk().expect("it is that long");
        let mut text = text.to_vec();
        self.0.open(&nonce(number), &[], &mut text, tag).map_err(|_| Fault::Altered)?;
        let entry = postcard::from_bytes(&text).map_err(|_| Fault::Altered)?;
        *bytes = rest;
        Ok((number, entry))
    }
}

/// Why some bytes do not start with an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// They could, if there were more.
    CutShort,
    /// No enclave has written them there.
    Altered,
}
