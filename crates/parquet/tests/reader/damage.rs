//! Files that someone has altered.

use std::env;

use sealstone_crypto::Key;
use sealstone_operators::{Context, Memory, Serial};
use sealstone_parquet::{Error, Result};
use sealstone_protocol::sql::Keys;

use crate::generated::Recipe;
use crate::oracle::{Cell, open, ours};

const SMALL: Recipe = Recipe {
    rows: 40,
    seed: 1,
    nulls: 1,
    codec: 0,
    encoding: 1,
    is_version_2: false,
    encryption: 0,
};

/// Every column, within a budget that is far below what a file can declare.
fn read_all(file: &[u8], keys: Option<&Keys>) -> Result<Vec<Vec<Cell>>> {
    let context = Context::default().with_workers(&Serial).with_memory(Memory::with_limit(1 << 20));
    let table = open(&file, keys, &context)?;
    let groups = Vec::from_iter(table.row_groups());
    let column = |column| {
        groups.iter().try_for_each(|&group| table.range(group, column).map(drop))?;
        ours(&table, column, &context)
    };
    (0..table.schemas()[0].len()).map(column).collect()
}

/// `SEALSTONE_FUZZ_ROUNDS` makes this as long a run as one likes.
#[test]
fn damage_never_causes_a_panic() {
    let rounds = env::var("SEALSTONE_FUZZ_ROUNDS").map_or(400, |rounds| rounds.parse().unwrap());
    let mut state = 1_u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    let (mut read, mut refused) = (0, 0);
    for setting in 0..48 {
        let recipe = Recipe {
            codec: setting % 6,
            encoding: setting / 6 % 4,
            is_version_2: setting >= 24,
            ..SMALL
        };
        let intact = recipe.file();
        for _ in 0..rounds {
            let mut file = intact.clone();
            for _ in 0..=below(3) {
                let (at, from) = (below(file.len() - 8), below(file.len() - 8));
                match below(5) {
                    0 => file[at] ^= 1 << below(8),
                    1 => file[at] = [0, 1, 0x7f, 0x80, 0xff][below(5)],
                    2 => file[at..at + 5].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x07]),
                    3 => file.copy_within(from..from + 8, at),
                    _ => file[at] = below(256) as u8,
                }
            }
            *if read_all(&file, None).is_ok() { &mut read } else { &mut refused } += 1;
        }
    }
    assert!(read > rounds && refused > rounds, "{read} were read, and {refused} refused");
}

#[test]
fn no_flipped_bit_or_cut_changes_an_encrypted_value() {
    for encryption in [1, 3] {
        let recipe = Recipe { rows: 6, encryption, encoding: 0, ..SMALL };
        let (file, keys) = (recipe.file(), recipe.keys());
        let (intact, mut refused) = (read_all(&file, keys.as_ref()).unwrap(), 0);
        for at in (0..file.len()).step_by(3) {
            let mut flipped = file.clone();
            flipped[at] ^= 1 << (at % 8);
            // Indexes, and the mark at the start, are never read.
            match read_all(&flipped, keys.as_ref()) {
                Ok(columns) => assert!(columns == intact, "byte {at}"),
                Err(_) => refused += 3,
            }
            assert!(read_all(&file[..at], keys.as_ref()).is_err());
        }
        assert!(refused > file.len() / 2);
    }
}

#[test]
fn a_page_or_chunk_in_another_place_or_file_is_noticed() {
    let recipe = Recipe { nulls: 0, encryption: 1, ..SMALL };
    let (file, other, keys) = (recipe.file(), recipe.file(), recipe.keys());
    // The modules of the pages and their headers follow one another from the start.
    let len = |at: usize| 4 + u32::from_le_bytes(file[at..][..4].try_into().unwrap()) as usize;
    let starts = Vec::from_iter(std::iter::successors(Some(4), |&at| Some(at + len(at))).take(120));
    let mut swaps = 0;
    for (index, &a) in starts.iter().enumerate() {
        let mut mixed = file.clone();
        mixed[a..][..len(a)].copy_from_slice(&other[a..][..len(a)]);
        assert!(matches!(read_all(&mixed, keys.as_ref()), Err(Error::Forged(_))));
        for &b in starts[..index].iter().filter(|&&b| len(b) == len(a)) {
            let (mut swapped, len) = (file.clone(), len(a));
            swapped[a..][..len].copy_from_slice(&file[b..][..len]);
            swapped[b..][..len].copy_from_slice(&file[a..][..len]);
            assert!(matches!(read_all(&swapped, keys.as_ref()), Err(Error::Forged(_))));
            swaps += 1;
        }
    }
    assert!(swaps > 100);
}

#[test]
fn keys_must_be_those_of_the_file() {
    let recipe = |encryption| Recipe { encryption, ..SMALL };
    let keys = |encryption| recipe(encryption).keys().unwrap();
    let wrong = |encryption| Keys { footer: Key::new(&[9; 32]).unwrap(), ..keys(encryption) };
    for (encryption, keys, cause) in [
        (0, Some(keys(1)), "it is not encrypted"),
        (1, None, "no key was given"),
        (1, Some(wrong(1)), "its footer fails its check"),
        (1, Some(keys(3)), "its footer fails its check"),
        (2, Some(keys(1)), "the column's metadata fails its check"),
        (3, None, "the column is encrypted"),
        (3, Some(keys(1)), "it needs its AAD prefix"),
        (3, Some(wrong(3)), "its footer fails its check"),
    ] {
        let error = read_all(&recipe(encryption).file(), keys.as_ref()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
