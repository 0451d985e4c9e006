//! Copies of a commit, and commits that only record a grant, against an array of bytes.

use sealstone_protocol::store::CopyKind;
use sealstone_store::sqlite::AnyPages;
use sealstone_store::{Cold, Error, Key, NO_GRANT, PAGE_BYTES, Pages, Segment, Snapshot};

use crate::disk::{Disk, fresh, key};
use crate::{Random, all_options, tiny};

fn change(pages: &mut AnyPages, model: &mut Vec<u8>, random: &mut Random) {
    if random.below(8) == 0 {
        model.resize(random.below(model.len() * 2 + 1).min(300 * PAGE_BYTES), 0);
        return pages.set_len(Segment::DATA, model.len() as u64).unwrap();
    }
    let (at, bytes) =
        (random.below(250 * PAGE_BYTES), vec![random.below(256) as u8; random.below(90_000) + 1]);
    model.resize(model.len().max(at + bytes.len()), 0);
    model[at..][..bytes.len()].copy_from_slice(&bytes);
    pages.write(Segment::DATA, at as u64, &bytes).unwrap();
}

fn data(pages: &mut Pages<impl Cold>) -> Vec<u8> {
    let mut data = vec![0; pages.len(Segment::DATA) as usize];
    pages.read(Segment::DATA, 0, &mut data).unwrap();
    data
}

/// Calls `meanwhile` between pieces.
fn finish(
    pages: &mut AnyPages,
    mut snapshot: Snapshot,
    mut meanwhile: impl FnMut(&mut AnyPages),
) -> Result<Vec<u8>, Error> {
    let (mut file, mut piece) = (Vec::new(), Vec::new());
    loop {
        meanwhile(pages);
        let offset = pages.copy(&mut snapshot, 15, &mut piece)? as usize;
        if piece.is_empty() {
            return Ok(file);
        }
        file.resize(file.len().max(offset + piece.len()), 0);
        file[offset..][..piece.len()].copy_from_slice(&piece);
    }
}

#[test]
fn a_copy_is_of_one_commit_whatever_is_written_meanwhile() {
    let (mut random, other) = (Random(5), Key::of(&[8; 32]));
    for options in all_options() {
        let (disk, mut model) = (Disk::default(), Vec::new());
        let mut pages = disk.pages(options).unwrap();
        let kinds = [CopyKind::Backup, CopyKind::Plain, CopyKind::Rekeyed(other.clone())];
        for kind in kinds.iter().cycle().take(9) {
            pages.record_grant([1; 16]).unwrap();
            let (token, committed) = (pages.commit().unwrap(), model.clone());
            change(&mut pages, &mut model, &mut random);
            let snapshot = pages.snapshot(kind, &fresh());
            let file = finish(&mut pages, snapshot, |pages| {
                change(pages, &mut model, &mut random);
                pages.commit().unwrap();
            });
            let (file, own) = match kind {
                CopyKind::Plain => {
                    assert!(file.unwrap() == committed);
                    continue;
                }
                CopyKind::Backup => (file.unwrap(), key()),
                CopyKind::Rekeyed(key) => (file.unwrap(), key.clone()),
            };
            let stores = [file.as_chunks().0.to_vec(), Vec::new()];
            let mut copy = Pages::open(stores, &own, &fresh(), options).unwrap();
            copy.check(token).unwrap();
            assert!(
                data(&mut copy) == committed && copy.token() == token && copy.grant() == NO_GRANT
            );
        }
        assert!(data(&mut disk.copy().pages(options).unwrap()) == model);
        pages.set_len(Segment::DATA, 0).and_then(|()| pages.commit()).unwrap();
        assert!(disk.slots() < 300, "the slots of the snapshots are free again");
    }
}

#[test]
fn a_tree_of_three_levels_is_copied_and_an_altered_page_is_not() {
    let disk = Disk::default();
    let mut pages = disk.pages(tiny()).unwrap();
    let end = (102 * 102 + 1) * PAGE_BYTES as u64;
    pages.write(Segment::DATA, end, b"last").and_then(|()| pages.commit()).unwrap();
    let snapshot = pages.snapshot(&CopyKind::Backup, &fresh());
    let file = finish(&mut pages, snapshot, |_| ()).unwrap();
    let copied = data(&mut Disk::of(file.as_chunks().0.to_vec()).pages(tiny()).unwrap());
    assert_eq!(&copied[end as usize..], b"last");

    let snapshot = pages.snapshot(&CopyKind::Backup, &fresh());
    disk.state().pages.iter_mut().for_each(|page| page[9] ^= 1);
    assert!(matches!(finish(&mut pages, snapshot, |_| ()), Err(Error::Altered(_))));
}

#[test]
fn a_grant_is_recorded_in_the_midst_of_a_transaction_and_commits_none_of_it() {
    let (mut random, mut disk, mut committed) = (Random(9), Disk::default(), Vec::new());
    for round in 0..60 {
        let options = all_options().nth(round % 3).unwrap();
        let (mut pages, mut model) = (disk.pages(options).unwrap(), committed.clone());
        let (grant, before) = ([round as u8 + 1; 16], pages.token());
        (0..3).for_each(|_| change(&mut pages, &mut model, &mut random));
        pages.set_data_version(round as u8 + 1);
        pages.record_grant(grant).unwrap();
        (0..3).for_each(|_| change(&mut pages, &mut model, &mut random));
        let commits = round % 2 == 0;
        if commits {
            pages.commit().unwrap();
            committed = model;
        }
        let mut found = disk.copy().pages(tiny()).unwrap();
        assert!(data(&mut found) == committed && found.grant() == grant);
        assert_eq!(found.data_version() == round as u8 + 1, commits);
        found.check(before).and(found.check(pages.token())).unwrap();
        assert!(pages.token().commit > before.commit);

        // Another opening's commit names no grant.
        found.write(Segment::DATA, 0, b"x").and_then(|()| found.commit()).unwrap();
        assert_eq!(found.grant(), NO_GRANT);
        disk = disk.after_blackout(&mut random);
    }
}

#[test]
fn the_room_of_a_finished_copy_is_free_again_on_a_full_disk() {
    let disk = Disk::default();
    let mut pages = disk.pages(tiny()).unwrap();
    let rewrite = |pages: &mut AnyPages, byte| {
        pages.write(Segment::DATA, 0, &vec![byte; 100 * PAGE_BYTES]).and_then(|()| pages.commit())
    };
    rewrite(&mut pages, 1).unwrap();
    let snapshot = pages.snapshot(&CopyKind::Backup, &fresh());
    rewrite(&mut pages, 2).unwrap();
    let slots = disk.slots();
    disk.state().room = Some(slots);
    assert_eq!(rewrite(&mut pages, 3), Err(Error::Full));
    drop(snapshot);
    rewrite(&mut pages, 3).unwrap();
}
