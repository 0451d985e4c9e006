//! The digest of a table's files, by which any block of them can be checked alone.
//!
//! It is the SHA-256 of the label `sealstone table 1`, the number of parts and the length of each as
//! 64-bit little-endian integers, and then the SHA-256 of each block of each part. Folders say
//! what their rows hold, so if any part lies in one, the digest is that of the label `sealstone table 2`,
//! the digest so far, and the paths. Owners and analysts keep such digests, so this is a stored format.

use sha2::{Digest, Sha256};

use crate::Public;

/// The length of every block but a part's last.
pub const BLOCK_BYTES: usize = 64 << 10;

/// The SHA-256 of `bytes`.
pub fn hash(bytes: &[u8]) -> Public {
    Public(Sha256::digest(bytes).into())
}

/// The digest of a table whose parts have these lengths and `paths`, and whose blocks have these hashes.
/// Each path ends in a zero byte.
pub fn of_table(part_bytes: &[u64], paths: &[u8], blocks: &[[u8; 32]]) -> Public {
    let mut contents = Sha256::new_with_prefix("sealstone table 1");
    contents.update((part_bytes.len() as u64).to_le_bytes());
    part_bytes.iter().for_each(|len| contents.update(len.to_le_bytes()));
    let mut digest = contents.chain_update(blocks.as_flattened()).finalize();
    if paths.contains(&b'/') {
        let whole = Sha256::new_with_prefix("sealstone table 2").chain_update(digest);
        digest = whole.chain_update(paths).finalize();
    }
    Public(digest.into())
}

/// What a table is known by: the SHA-256 of the label `sealstone table id 1`, its owner and its digest.
pub fn table_id(owner: Public, digest: Public) -> Public {
    hash(&[&b"sealstone table id 1"[..], &owner.0, &digest.0].concat())
}
