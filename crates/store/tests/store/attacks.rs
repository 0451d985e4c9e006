//! What a host can do to its cold stores.

use std::collections::HashSet;

use sealstone_store::sqlite::Database;
use sealstone_store::{
    Cold, Error, Key, Options, PAGE_BYTES, Pages, Protection, Result, Segment, Token,
};

use crate::disk::{Disk, fresh, key};
use crate::{all_options, query, script, tiny};

const BYTES: usize = 120 * PAGE_BYTES;

fn fill(disk: &Disk, options: Options, byte: u8) -> Token {
    let mut pages = disk.pages(options).unwrap();
    pages.write(Segment::DATA, 0, &vec![byte; BYTES]).and(pages.commit()).unwrap()
}

/// Whether all is as it was written, and whether the header was repaired.
fn read_all(disk: &Disk, options: Options, token: Token, byte: u8) -> Result<bool> {
    let (mut pages, mut bytes) = (disk.pages(options)?, vec![0; BYTES]);
    pages.check(token)?;
    let read = pages.read(Segment::DATA, 0, &mut bytes);
    assert!(bytes == vec![if read.is_ok() { byte } else { 0 }; BYTES]);
    assert_eq!(pages.commit().err(), read.err(), "it has stopped");
    read.and(Ok(pages.was_repaired()))
}

#[test]
fn a_flipped_swapped_or_replayed_page_is_detected_wherever_it_is() {
    for options in all_options().step_by(2) {
        let disk = Disk::default();
        fill(&disk, options, 1);
        let old = disk.copy();
        fill(&disk, options, 2);
        let token = fill(&disk, options, 3);
        assert_eq!(read_all(&disk, options, token, 3), Ok(false));
        let mut in_use = 0;
        for slot in 2..disk.slots() as usize {
            let attacked = [0, 1, 2].map(|attack| {
                let copy = disk.copy();
                match (attack, &mut copy.state().pages) {
                    (0, pages) => pages[slot][slot * 37 % PAGE_BYTES] ^= 1 << (slot % 8),
                    (1, pages) => pages[slot] = old.state().pages[2 + slot % 120],
                    (_, pages) => pages.swap(slot, 0),
                }
                read_all(&copy, options, token, 3)
            });
            if attacked[0].is_err() {
                assert_eq!(attacked, [Err(Error::Altered(slot as u32)); 3]);
                in_use += 1;
            }
        }
        // The data, its tree of three, the lineage and its tree.
        assert_eq!(in_use, 120 + 3 + 2);
    }
}

#[test]
fn spoiling_one_copy_of_the_header_undoes_nothing() {
    let disk = Disk::default();
    fill(&disk, tiny(), 1);
    let old = disk.state().pages[0];
    let token = fill(&disk, tiny(), 2);
    for (slot, at) in
        [0, 1].into_iter().flat_map(|slot| (0..70).chain([4095]).map(move |at| (slot, at)))
    {
        let copy = disk.copy();
        copy.state().pages[slot][at] ^= 2;
        assert_eq!(
            [(); 2].map(|()| read_all(&copy, tiny(), token, 2)),
            [Ok(true), Ok(false)],
            "{at}"
        );
        copy.state().pages[slot] = old;
        assert_eq!(read_all(&copy, tiny(), token, 2), Ok(false));
        copy.state().pages[..2].iter_mut().for_each(|page| page[at] ^= 4);
        let expected = match at {
            0..16 => Error::Foreign,
            16..20 => Error::Version(2 ^ 4 << (8 * (at - 16))),
            _ => Error::Key,
        };
        assert_eq!(read_all(&copy, tiny(), token, 2), Err(expected));
    }
}

#[test]
fn a_short_file_a_wrong_key_and_a_weaker_protection_are_refused() {
    let (disk, weak) =
        (Disk::default(), Options { protection: Protection::IntegrityOnly, ..tiny() });
    fill(&disk, weak, 1);
    let (all, open) = (disk.state().pages.clone(), |pages: &[_], key, options| {
        Pages::open([pages.to_vec(), Vec::new()], &key, &fresh(), options).err()
    });
    assert_eq!(open(&all, key(), weak), None);
    (1..all.len())
        .for_each(|len| assert_eq!(open(&all[..len], key(), weak), Some(Error::Truncated)));
    assert_eq!(open(&[], key(), weak), Some(Error::Foreign));
    assert_eq!(open(&all, Key::of(&[8; 32]), weak), Some(Error::Key));
    assert_eq!(open(&all, key(), tiny()), Some(Error::Protection(Protection::IntegrityOnly)));
}

#[test]
fn a_token_accepts_its_state_and_its_descendants_only() {
    // Each state, with its token and the states that it descends from.
    let (first, mut states) = (Disk::default(), Vec::<(Disk, Token, Vec<usize>)>::new());
    let token = fill(&first, tiny(), 0);
    states.push((first, token, vec![0]));
    for parent in [0, 1, 2, 2, 0, 6, 7, 12] {
        let (disk, mut line) = (states[parent].0.copy(), states[parent].2.clone());
        let mut pages = disk.pages(tiny()).unwrap();
        for _ in 0..2 {
            let token = pages.write(Segment::DATA, 0, &[1]).and(pages.commit()).unwrap();
            line.push(states.len());
            states.push((disk.copy(), token.to_string().parse().unwrap(), line.clone()));
        }
    }
    for (disk, own, line) in &states {
        let mut pages = disk.pages(tiny()).unwrap();
        assert_eq!(pages.commit(), Ok(*own), "reading commits nothing");
        for (index, (_, token, _)) in states.iter().enumerate() {
            let expected = match line.contains(&index) {
                true => Ok(()),
                false if token.commit > own.commit => {
                    Err(Error::RolledBack { found: own.commit, expected: token.commit })
                }
                false => Err(Error::Forked),
            };
            assert_eq!(pages.check(*token), expected);
        }
        assert_eq!(pages.check(fill(&Disk::default(), tiny(), 0)), Err(Error::Forked));
    }
}

#[test]
fn equal_pages_never_get_equal_ciphertext_even_in_a_restored_file() {
    let (start, mut seen) = (Disk::default(), HashSet::new());
    fill(&start, tiny(), 1);
    for _ in 0..3 {
        let (disk, before) = (start.copy(), HashSet::<_>::from_iter(start.state().pages.clone()));
        fill(&disk, tiny(), 1);
        let state = disk.state();
        let new = Vec::from_iter(state.pages[2..].iter().filter(|page| !before.contains(*page)));
        assert!(new.len() >= 120 && new.iter().all(|page| seen.insert(page[..16].to_vec())));
    }
}

#[test]
fn no_plaintext_leaves_in_data_journals_sorts_temporary_tables_or_a_vacuum() {
    for options in all_options() {
        let [disk, scratch] = [(); 2].map(|()| Disk::default());
        let pages = disk.pages_with(scratch.clone(), options).unwrap();
        let mut connection = Database::new(pages, key(), true).unwrap().connect(false).unwrap();
        script(
            &mut connection,
            "PRAGMA cache_size = 5; PRAGMA temp.cache_size = 5; CREATE TABLE t (id, note)",
        );
        for (sql, store) in [
            (
                "WITH n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 1500) INSERT INTO t SELECT i, printf('MARKER%.900d', i) FROM n",
                &disk,
            ),
            ("UPDATE t SET id = -id", &scratch),
            ("SELECT * FROM t ORDER BY note DESC", &scratch),
            ("CREATE TEMP TABLE copy AS SELECT * FROM t", &scratch),
            ("VACUUM", &scratch),
        ] {
            [&disk, &scratch]
                .iter()
                .for_each(|store| store.state().watched = Some((b"MARKER", false)));
            query(&mut connection, sql).unwrap();
            let has_leaked = |store: &Disk| store.state().watched.unwrap().1;
            match options.protection {
                Protection::Encrypted => {
                    assert!(!has_leaked(&disk) && !has_leaked(&scratch), "{sql}")
                }
                Protection::IntegrityOnly => {
                    assert!(has_leaked(store), "{sql} has not left the cache")
                }
            }
        }
    }
}
