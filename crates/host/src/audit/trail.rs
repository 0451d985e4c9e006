//! An owner's reading of an audit log.
//!
//! An entry opens only in its place, so what is left to check is that each segment is there, and long
//! enough. Three witnesses say how long: the enclave that is writing it, the owner's own records, and the
//! entries that later grants have left.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use sealstone_crypto::{Key, Public};
use sealstone_protocol::client::History;
use sealstone_protocol::log::{Asked, Entry, Event, MAGIC, Mark, Segment, Version};

/// A grant must have room for its marks.
const MAX_MARKS: usize = 64;

pub(crate) struct Trail {
    /// Those that have an authentic entry, or should have, with the oldest first.
    pub(crate) segments: Vec<Read>,
}

/// What has been found of one segment.
pub(crate) struct Read {
    id: Public,
    /// Those that are authentic, by their numbers.
    pub(crate) entries: BTreeMap<u64, Entry>,
    /// The most entries that it is known to have had.
    expected: u64,
    is_altered: bool,
    /// Whether the owner has accepted its damage.
    pub(crate) is_accepted: bool,
}

/// What is wrong with a segment.
pub(crate) struct Damage<'a>(&'a Read);

impl Read {
    /// Bytes that are cut short at the end are what a crash leaves, or a write that is still going on.
    fn new(id: Public, bytes: &[u8], key: &Key) -> Self {
        let (magic, mut rest) = bytes.split_at(bytes.len().min(MAGIC.len()));
        let (segment, mut entries) = (Segment::new(key, id), BTreeMap::new());
        let mut is_altered = !MAGIC.starts_with(magic);
        while let Some((number, entry)) = segment.open(&mut rest) {
            let is_in_order = entries.last_key_value().is_none_or(|(&last, _)| last < number);
            is_altered |= entry.is_none() || !is_in_order;
            entries.extend(entry.map(|entry| (number, entry)));
        }
        let expected = entries.last_key_value().map_or(0, |(last, _)| last + 1);
        Self { id, entries, expected, is_altered, is_accepted: false }
    }

    /// How far it is known to have gone.
    fn mark(&self) -> Mark {
        Mark { segment: self.id, entries: self.expected }
    }

    /// Stands for its damage: the number of the entries that it lacks.
    fn loss(&self) -> Mark {
        Mark { segment: self.id, entries: self.expected - self.entries.len() as u64 }
    }

    pub(crate) fn damage(&self) -> Option<Damage<'_>> {
        (self.is_altered || self.loss().entries > 0).then_some(Damage(self))
    }
}

impl fmt::Display for Damage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Read { id, entries, expected, is_altered, .. } = self.0;
        write!(f, "segment {:.8}", id.to_string())?;
        if *is_altered {
            f.write_str(" has been altered")?;
        }
        match (0..*expected).find(|number| !entries.contains_key(number)) {
            Some(first) => {
                let (and, lacking) =
                    (if *is_altered { ", and" } else { "" }, self.0.loss().entries);
                write!(
                    f,
                    "{and} is missing {lacking} of its {expected} entries, from number {}",
                    first + 1
                )
            }
            None => Ok(()),
        }
    }
}

impl Trail {
    /// `stored` has the bytes of each segment, and `witnessed` how far some are known to have gone.
    pub(crate) fn new(stored: &BTreeMap<Public, Vec<u8>>, key: &Key, witnessed: &[Mark]) -> Self {
        let mut segments =
            BTreeMap::from_iter(stored.iter().map(|(&id, bytes)| (id, Read::new(id, bytes, key))));
        let (mut marks, mut accepted) = (witnessed.to_vec(), BTreeSet::new());
        for entry in segments.values().flat_map(|segment| segment.entries.values()) {
            if let Event::Checked { seen, lost } = &entry.event {
                marks.extend(seen);
                accepted.extend(lost.iter().copied());
            }
        }
        for Mark { segment, entries } in marks {
            let read = segments.entry(segment).or_insert_with(|| Read::new(segment, &[], key));
            read.expected = read.expected.max(entries);
        }
        let mut segments = Vec::from_iter(segments.into_values());
        segments
            .iter_mut()
            .for_each(|segment| segment.is_accepted = accepted.contains(&segment.loss()));
        segments.sort_by_key(|segment| segment.entries.values().next().map(|entry| entry.micros));
        Self { segments }
    }

    pub(crate) fn marks(&self) -> Vec<Mark> {
        self.segments.iter().map(Read::mark).collect()
    }

    fn events(&self) -> impl DoubleEndedIterator<Item = &Event> {
        self.segments.iter().flat_map(|segment| segment.entries.values()).map(|entry| &entry.event)
    }

    /// All damage that the owner has not accepted, in words.
    pub(crate) fn faults(&self) -> Option<String> {
        let damaged =
            self.segments.iter().filter(|segment| !segment.is_accepted).filter_map(Read::damage);
        damaged.map(|damage| damage.to_string()).reduce(|a, b| format!("{a}; {b}"))
    }

    /// What a grant tells the enclave, which is writing the segment `live`.
    pub(crate) fn history(&self, live: Option<Public>, accepts_loss: bool) -> History {
        let mut history = History::default();
        let mut recorded = BTreeSet::<Mark>::new();
        for event in self.events() {
            match event {
                Event::Checked { seen, .. } => recorded.extend(seen),
                Event::Started(Asked { name: Some(name), .. }, _) => {
                    *history.runs.entry(name.clone()).or_default() += 1
                }
                _ => {}
            }
        }
        for segment in self.segments.iter().rev() {
            let is_news = Some(segment.id) != live && !recorded.contains(&segment.mark());
            history.seen.extend(is_news.then(|| segment.mark()));
            history.lost.extend(
                segment
                    .damage()
                    .filter(|_| accepts_loss && !segment.is_accepted)
                    .map(|_| segment.loss()),
            );
        }
        history.seen.truncate(MAX_MARKS);
        history.lost.truncate(MAX_MARKS);
        history
    }

    /// The version of the table `name` that a statement has last read.
    pub(crate) fn last_read(&self, name: &str) -> Option<&Version> {
        self.events().rev().find_map(|event| match event {
            Event::Started(_, tables) => tables.iter().find(|table| table.name == name),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: [u8; 32] = [1; 32];
    const IDS: [Public; 2] = [Public([2; 32]), Public([3; 32])];

    fn sealed(segment: usize, events: Vec<Event>) -> Vec<Vec<u8>> {
        let sealer = Segment::new(&Key::of(&KEY), IDS[segment]);
        let seal = |(number, event)| {
            sealer.seal(number, &Entry { micros: segment as i64, who: IDS[0], event })
        };
        [MAGIC.to_vec()].into_iter().chain((0..).zip(events).map(seal)).collect()
    }

    fn trail(segments: [&[Vec<u8>]; 2], witnessed: &[Mark]) -> Trail {
        Trail::new(
            &IDS.into_iter().zip(segments.map(|parts| parts.concat())).collect(),
            &Key::of(&KEY),
            witnessed,
        )
    }

    #[test]
    fn every_change_to_a_witnessed_segment_is_found() {
        let first = sealed(0, (0..3).map(Event::Finished).collect());
        let seen = vec![Mark { segment: IDS[0], entries: 3 }];
        let second = sealed(1, vec![Event::Checked { seen, lost: Vec::new() }, Event::Finished(9)]);
        let live = [Mark { segment: IDS[1], entries: 2 }];
        assert_eq!(trail([&first, &second], &live).faults(), None);
        let is_found = |first: &[Vec<u8>]| trail([first, &second], &live).faults().is_some();

        let whole = first.concat();
        for at in 0..whole.len() {
            let mut altered = whole.clone();
            altered[at] ^= 1;
            assert!(is_found(&[altered]) && is_found(&[whole[..at].to_vec()]), "{at}");
        }
        for order in [&[0, 1, 3][..], &[0, 2, 1, 3], &[0, 1, 2, 2, 3]] {
            assert!(
                is_found(&Vec::from_iter(order.iter().map(|&at| first[at].clone()))),
                "{order:?}"
            );
        }
        assert!(is_found(&second) && trail([&first, &second[..2]], &live).faults().is_some());
        // What a crash leaves of an entry that nobody has seen.
        assert!(!is_found(&[whole, second[1][..100].to_vec()]));
    }

    #[test]
    fn accepting_a_loss_accepts_no_later_one() {
        let (first, witnessed) = (
            sealed(0, (0..3).map(Event::Finished).collect()),
            [Mark { segment: IDS[0], entries: 3 }],
        );
        let History { seen, lost, .. } = trail([&first[..3], &[]], &witnessed).history(None, true);
        let second = sealed(1, vec![Event::Checked { seen, lost }]);
        assert_eq!(trail([&first[..3], &second], &[]).faults(), None);
        assert!(
            trail([&first[..2], &second], &[])
                .faults()
                .unwrap()
                .contains("missing 2 of its 3 entries, from number 2")
        );
    }
}
