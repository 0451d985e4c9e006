//! The first two slots of a file, which both hold the root of its last commit.
//!
//! | Bytes | In the clear |
//! |---|---|
//! | 16 | `sealstone store` and a line feed |
//! | 4 | The version of the format |
//! | 4 | 0 if pages are encrypted, 1 if they are only authenticated |
//! | 40 | The seal of the rest, with those 24 bytes as associated data |
//!
//! The rest of the slot is an encrypted [`Root`], and zeros.

use bytemuck::{Pod, Zeroable};
use sealstone_crypto::{Key, Public, digest};
use sealstone_protocol::store::OpeningName;

use super::sealed_store::{Area, SealedPageStore};
use super::seals::{Seal, Sealer};
use crate::{Cold, Error, PAGE_BYTES, Page, Protection, Result};

pub(super) const COPIES: u32 = 2;

/// The first bytes of a file.
pub const MAGIC: &[u8; 16] = b"sealstone store\n";
/// Version 1 lacks [`Root::grant`]. No enclave that ignores that may open a file that has it.
const VERSION: u32 = 2;

/// Names a sealed grant. It is random, and not secret.
pub type GrantName = [u8; 16];
/// Stands where no sealed grant is in force. It is not zeros, which a file of version 1 has there.
pub const NO_GRANT: GrantName = [0xff; 16];

/// Numbers are little-endian.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Root {
    /// The opening that created the file, and the one that made this commit.
    pub(super) creator: OpeningName,
    pub(super) committer: OpeningName,
    pub(super) commit: [u8; 8],
    /// The least length of the file.
    pub(super) slots: [u8; 4],
    /// Of the data and of the lineage.
    pub(super) trees: [Tree; 2],
    /// See [`Pages::data_version`](super::Pages::data_version).
    pub(super) data_version: u8,
    /// See [`Pages::grant`](super::Pages::grant).
    pub(super) grant: GrantName,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Tree {
    pub(super) bytes: [u8; 8],
    pub(super) seal: Seal,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Clear {
    magic: [u8; 16],
    version: [u8; 4],
    protection: [u8; 4],
}

fn split(page: &mut Page) -> (&mut Clear, &mut Seal, &mut [u8]) {
    let (clear, rest) = page.split_at_mut(size_of::<Clear>());
    let (seal, secret) = rest.split_at_mut(size_of::<Seal>());
    (bytemuck::from_bytes_mut(clear), bytemuck::from_bytes_mut(seal), secret)
}

/// The [`digest`](super::Pages::digest) of the store whose first slots are `copies`, if `key` opens either.
pub fn digest_of_header(copies: &[Page], key: &Key) -> Result<Public> {
    // It seals nothing, and so needs no randomness.
    let open = |page, protection| Root::open(page, &mut Sealer::new(key, &[0; 32], protection));
    let roots =
        copies.iter().take(COPIES as usize).map(|&page| match open(page, Protection::default()) {
            Err(Error::Protection(own)) => open(page, own),
            root => root,
        });
    roots.reduce(Result::or).unwrap_or(Err(Error::Foreign)).map(|root| root.digest())
}

impl Root {
    pub(super) fn digest(&self) -> Public {
        digest::hash(&self.creator)
    }

    pub(super) fn commit(&self) -> u64 {
        u64::from_le_bytes(self.commit)
    }

    /// Makes this the file's state, once all that it points to is durable.
    ///
    /// A crash can tear only one copy. And since both are then alike, spoiling one undoes nothing.
    pub(super) fn write<C: Cold>(&self, sealed: &mut SealedPageStore<C>) -> Result<()> {
        let page = self.seal(&mut sealed.sealer);
        let cold = &mut sealed.slots(Area::Durable).cold;
        (0..COPIES).try_for_each(|slot| cold.sync().and_then(|()| cold.write(slot, &page)))
    }

    /// One copy of the header.
    pub(super) fn seal(&self, sealer: &mut Sealer) -> Page {
        let mut page = [0; PAGE_BYTES];
        let (clear, seal, secret) = split(&mut page);
        let protection = u32::from(sealer.protection == Protection::IntegrityOnly);
        *clear = Clear {
            magic: *MAGIC,
            version: VERSION.to_le_bytes(),
            protection: protection.to_le_bytes(),
        };
        secret[..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(self));
        *seal = sealer.seal(bytemuck::bytes_of(clear), secret);
        page
    }

    /// Reads the later copy, and tells whether the other was not authentic. Both are alike afterwards.
    pub(super) fn read<C: Cold>(sealed: &mut SealedPageStore<C>) -> Result<(Self, bool)> {
        let (mut pages, cold) =
            ([[0; PAGE_BYTES]; COPIES as usize], &mut sealed.slots(Area::Durable).cold);
        let slots = cold.slots();
        (0..slots).zip(&mut pages).try_for_each(|(slot, page)| cold.read(slot, page))?;
        let (root, best, was_damaged) = match pages.map(|page| Self::open(page, &mut sealed.sealer))
        {
            [Ok(first), Ok(second)] if second.commit() > first.commit() => (second, 1, false),
            [Ok(first), second] => (first, 0, second.is_err()),
            [Err(_), Ok(second)] => (second, 1, true),
            [Err(Error::Foreign), Err(error)] | [Err(error), Err(_)] => return Err(error),
        };
        if slots < u32::from_le_bytes(root.slots) {
            return Err(Error::Truncated);
        }
        if pages[0] != pages[1] {
            let cold = &mut sealed.slots(Area::Durable).cold;
            cold.sync()?;
            cold.write(1 - best, &pages[best as usize])?;
            cold.sync()?;
        }
        Ok((root, was_damaged))
    }

    fn open(mut page: Page, sealer: &mut Sealer) -> Result<Self> {
        let (clear, seal, secret) = split(&mut page);
        match u32::from_le_bytes(clear.version) {
            _ if clear.magic != *MAGIC => return Err(Error::Foreign),
            1..=VERSION => {}
            version => return Err(Error::Version(version)),
        }
        if seal.slot().is_some() || sealer.open(seal, bytemuck::bytes_of(clear), secret).is_err() {
            return Err(Error::Key);
        }
        let protection = match clear.protection {
            [0, ..] => Protection::Encrypted,
            _ => Protection::IntegrityOnly,
        };
        if protection != sealer.protection {
            return Err(Error::Protection(protection));
        }
        Ok(*bytemuck::from_bytes(&secret[..size_of::<Self>()]))
    }
}
