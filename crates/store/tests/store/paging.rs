//! The page engine against plain vectors.

use sealstone_store::{Cold, Error, Mode, Options, PAGE_BYTES, Segment};

use crate::disk::Disk;
use crate::{Random, all_options, tiny};

#[test]
fn segments_behave_as_vectors_through_commits_and_openings() {
    for (seed, options) in (1..).zip(all_options()) {
        let (disk, mut random, mut committed) = (Disk::default(), Random(seed), Vec::new());
        for _ in 0..12 {
            let mut pages = disk.pages(options).unwrap();
            let mut models =
                [(Segment::DATA, committed.clone()), (pages.add_temporary(), Vec::new())];
            let mut loans = Vec::new();
            for step in 0..250 {
                let (segment, model) = &mut models[random.below(3) / 2];
                let (unit, reach) =
                    ([1, PAGE_BYTES][random.below(2)], [40_000, 900_000][random.below(2)]);
                let (at, len) =
                    (random.below(reach) / unit * unit, random.below(3 * PAGE_BYTES) / unit * unit);
                match random.below(40) {
                    0..16 => {
                        let bytes =
                            Vec::from_iter((step..step + len).map(|index| (index % 251) as u8 + 1));
                        pages.write(*segment, at as u64, &bytes).unwrap();
                        model.resize(model.len().max(at + len), 0);
                        model[at..at + len].copy_from_slice(&bytes);
                    }
                    16..28 => {
                        let (mut bytes, mut expected) = (
                            vec![9; len],
                            Vec::from_iter(model.iter().copied().skip(at).take(len)),
                        );
                        assert_eq!(pages.read(*segment, at as u64, &mut bytes), Ok(expected.len()));
                        expected.resize(len, 0);
                        assert!(bytes == expected, "{options:?}");
                    }
                    28..34 => loans.extend(
                        pages.fetch(*segment, (at / PAGE_BYTES) as u32).unwrap().map(|loan| {
                            assert!(
                                loan.iter()
                                    .zip(&model[at / PAGE_BYTES * PAGE_BYTES..])
                                    .all(|(one, other)| one == other)
                            );
                            (**loan, loan)
                        }),
                    ),
                    34 | 35 => {
                        pages.set_len(*segment, at as u64).unwrap();
                        model.resize(at, 0);
                    }
                    36 => pages.reconfigure(options.mode, random.below(200_000)).unwrap(),
                    37 => pages.purge().unwrap(),
                    _ => committed = pages.commit().map(|_| models[0].1.clone()).unwrap(),
                }
            }
            assert!(loans.iter().all(|(then, now)| *then == ***now));
            assert_eq!(loans.is_empty(), options.mode != Mode::Pinning);
        }
    }
}

#[test]
fn the_tree_of_seals_grows_and_shrinks_by_levels() {
    let (disk, mut marked) = (Disk::default(), Vec::<u64>::new());
    // A node has 102 seals.
    for len in [1, 102, 103, 10_404, 10_405, 30_000, 10_404, 103, 1, 20_000, 0] {
        let mut pages = disk.pages(tiny()).unwrap();
        for &page in &marked {
            let mut bytes = [0; 8];
            pages.read(Segment::DATA, page * PAGE_BYTES as u64, &mut bytes).unwrap();
            assert_eq!(bytes, (!page).to_le_bytes());
        }
        pages.set_len(Segment::DATA, len * PAGE_BYTES as u64).unwrap();
        marked.retain(|&page| page < len);
        if let Some(last) = len.checked_sub(1) {
            pages.write(Segment::DATA, last * PAGE_BYTES as u64, &(!last).to_le_bytes()).unwrap();
            marked.push(last);
        }
        pages.commit().unwrap();
    }
    assert_eq!(disk.pages(tiny()).unwrap().len(Segment::DATA), 0);
    assert!(disk.slots() < 300);
}

#[test]
fn the_page_that_was_used_longest_ago_goes_unless_it_is_pinned() {
    let mut pages = Disk::default().pages(tiny()).unwrap();
    pages.write(Segment::DATA, 0, &[1; 20 * PAGE_BYTES]).and(pages.purge()).unwrap();
    let misses = |pages: &mut sealstone_store::sqlite::AnyPages, numbers: &[u64]| {
        let before = pages.usage().cold_reads;
        numbers.iter().for_each(|page| {
            assert_eq!(pages.read(Segment::DATA, page * PAGE_BYTES as u64, &mut [0]), Ok(1))
        });
        pages.usage().cold_reads - before
    };
    assert_eq!(misses(&mut pages, &[0, 1, 2, 3, 4, 5, 6, 7, 0, 8]), 9);
    assert_eq!([misses(&mut pages, &[0]), misses(&mut pages, &[1])], [0, 1]);

    let loans =
        Vec::from_iter((0..8).map(|page| pages.fetch(Segment::DATA, page).unwrap().unwrap()));
    assert_eq!(pages.fetch(Segment::DATA, 9), Ok(None));
    pages.write(Segment::DATA, 9 * PAGE_BYTES as u64 + 1, &[2]).unwrap();
    assert_eq!([misses(&mut pages, &[9, 9, 10]), misses(&mut pages, &[0, 7])], [3, 0]);
    drop(loans);
    assert_eq!(pages.fetch(Segment::DATA, 9).unwrap().unwrap()[..3], [1, 2, 1]);
}

#[test]
fn a_file_is_about_as_long_as_its_data_however_that_is_rewritten() {
    let disk = Disk::default();
    let mut pages = disk.pages(tiny()).unwrap();
    for (round, len) in [(1, 2000), (2, 2000), (3, 2000), (4, 100)] {
        pages
            .set_len(Segment::DATA, 0)
            .and(pages.write(Segment::DATA, 0, &vec![round; len * PAGE_BYTES]))
            .unwrap();
        pages.commit().unwrap();
        assert!((disk.slots() as usize) < len * 5 / 4 + 50, "{round}: {}", disk.slots());
        let mut bytes = vec![0; len * PAGE_BYTES];
        disk.copy().pages(tiny()).unwrap().read(Segment::DATA, 0, &mut bytes).unwrap();
        assert!(bytes.iter().all(|&byte| byte == round));
    }
}

#[test]
fn limits_are_errors_after_which_work_goes_on() {
    let mut pages = Disk::default().pages(Options { memory_bytes: 100_000, ..tiny() }).unwrap();
    assert_eq!(pages.write(Segment::DATA, u64::MAX, &[1]), Err(Error::TooLarge));
    assert_eq!(pages.set_len(Segment::DATA, 1 << 44), Err(Error::TooLarge));
    assert_eq!(pages.write(Segment::DATA, 1 << 30, &[1]), Err(Error::OutOfMemory));
    assert_eq!(pages.reconfigure(Mode::Cache, 200_000), Err(Error::OutOfMemory));
    pages.write(Segment::DATA, 1 << 20, &[1]).and(pages.commit()).unwrap();
}

#[test]
fn a_lent_page_has_the_slack_that_sqlite_may_read() {
    let mut pages = Disk::default().pages(tiny()).unwrap();
    pages.write(Segment::DATA, 0, &[1]).unwrap();
    let loan = pages.fetch(Segment::DATA, 0).unwrap().unwrap();
    assert_eq!(std::sync::Arc::as_ptr(&loan).addr(), loan.as_ptr().addr());
    assert!(size_of_val(&*loan) >= PAGE_BYTES + 256);
}
