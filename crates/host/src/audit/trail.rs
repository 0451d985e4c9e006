//! An owner's reading of an audit log.
//!
//! An entry opens only in its place, so what is left to check is that each segment is there, and long
//! enough. Three witnesses say how long: the enclave that is writing it, the owner's own records, and the
//! entries that later grants have left.

use std::collections::{BTreeMap, BTreeSet};

use sealstone_crypto::{Key, Public};
use sealstone_protocol::log::{Asked, Event, Findings, Mark, Version};

use super::segment::{Damage, Segment};

/// A grant must have room for its findings.
const MAX_MARKS: usize = 64;

pub(crate) struct Trail {
    /// Those that are there, or should be, with the oldest first.
    pub(crate) segments: Vec<Segment>,
    /// The one that the enclave is writing.
    pub(crate) live: Option<Public>,
    /// All that its entries have found of it.
    seen: BTreeSet<Mark>,
    accepted: BTreeSet<Public>,
}

impl Trail {
    /// `stored` has the bytes of each segment. The others say how far some are known to have gone.
    pub(crate) fn new(
        stored: &BTreeMap<Public, Vec<u8>>,
        key: &Key,
        live: Option<Mark>,
        recorded: &[Mark],
    ) -> Self {
        let mut segments = BTreeMap::from_iter(
            stored.iter().map(|(&id, bytes)| (id, Segment::read(id, bytes, key))),
        );
        let (mut seen, mut accepted) = (BTreeSet::new(), BTreeSet::new());
        for entry in segments.values().flat_map(|segment| segment.entries.values()) {
            if let Event::Checked(findings) = &entry.event {
                seen.extend(&findings.seen);
                accepted.extend(&findings.accepted);
            }
        }
        for &Mark { segment, entries } in seen.iter().chain(recorded).chain(&live) {
            let segment =
                segments.entry(segment).or_insert_with(|| Segment::read(segment, &[], key));
            segment.expected = segment.expected.max(entries);
        }
        let mut segments = Vec::from_iter(segments.into_values());
        segments.sort_by_key(Segment::place);
        Self { segments, live: live.map(|mark| mark.segment), seen, accepted }
    }

    pub(crate) fn marks(&self) -> Vec<Mark> {
        self.segments.iter().map(Segment::mark).collect()
    }

    fn events(&self) -> impl DoubleEndedIterator<Item = (Public, &Event)> {
        self.segments
            .iter()
            .flat_map(|segment| segment.entries.values())
            .map(|entry| (entry.who, &entry.event))
    }

    /// That which the owner has accepted, or the rest.
    pub(crate) fn damage(&self, is_accepted: bool) -> impl Iterator<Item = Damage<'_>> {
        self.segments
            .iter()
            .filter_map(Segment::damage)
            .filter(move |damage| self.accepted.contains(&damage.hash()) == is_accepted)
    }

    /// All damage that the owner has not accepted, in words.
    pub(crate) fn faults(&self) -> Option<String> {
        self.damage(false).map(|damage| damage.to_string()).reduce(|a, b| format!("{a}; {b}"))
    }

    /// What a grant is to record of it.
    pub(crate) fn findings(&self, accepts_loss: bool) -> Findings {
        let ended = self
            .segments
            .iter()
            .filter(|segment| Some(segment.id) != self.live && segment.expected > 0);
        Findings {
            segments: ended.clone().count() as u32,
            seen: ended
                .rev()
                .map(Segment::mark)
                .filter(|mark| !self.seen.contains(mark))
                .take(MAX_MARKS)
                .collect(),
            accepted: self
                .damage(false)
                .filter(|_| accepts_loss)
                .map(|damage| damage.hash())
                .take(MAX_MARKS)
                .collect(),
        }
    }

    /// How often each statement of an agreement has been run.
    pub(crate) fn runs(&self) -> BTreeMap<String, u32> {
        let mut runs = BTreeMap::new();
        for (_, event) in self.events() {
            if let Event::Started(Asked { name: Some(name), .. }, _) = event {
                *runs.entry(name.clone()).or_default() += 1;
            }
        }
        runs
    }

    /// The number of grants and revocations that `owner` has made.
    pub(crate) fn changes_by(&self, owner: Public) -> usize {
        let is_change = |event: &Event| matches!(event, Event::Granted(..) | Event::Revoked(_));
        self.events().filter(|&(who, event)| who == owner && is_change(event)).count()
    }

    /// The version of each table that a statement has last read, by its name.
    pub(crate) fn last_read(&self) -> BTreeMap<&str, &Version> {
        let read = self.events().flat_map(|(_, event)| {
            if let Event::Started(_, tables) = event { &tables[..] } else { &[] }
        });
        read.map(|table| (&*table.name, table)).collect()
    }

    /// The same of those that `owner` has granted.
    pub(crate) fn last_granted(&self, owner: Public) -> BTreeMap<&str, &Version> {
        let granted = self.events().filter_map(|(who, event)| match event {
            Event::Granted(table, _) if who == owner => Some((&*table.name, table)),
            _ => None,
        });
        granted.collect()
    }
}

#[cfg(test)]
mod tests {
    use sealstone_protocol::log::{self, Entry, MAGIC};

    use super::*;

    const KEY: [u8; 32] = [1; 32];
    const IDS: [Public; 2] = [Public([2; 32]), Public([3; 32])];
    const WHOLE: Mark = Mark { segment: IDS[0], entries: 3 };

    /// The host's clock runs backwards.
    fn sealed(segment: usize, events: Vec<Event>) -> Vec<Vec<u8>> {
        let sealer = log::Segment::new(&Key::of(&KEY), IDS[segment]);
        let seal = |(number, event)| {
            sealer.seal(number, &Entry { micros: -(segment as i64), who: IDS[0], event })
        };
        [MAGIC.to_vec()].into_iter().chain((0..).zip(events).map(seal)).collect()
    }

    fn trail(segments: [&[Vec<u8>]; 2], recorded: &[Mark]) -> Trail {
        Trail::new(
            &IDS.into_iter().zip(segments.map(|parts| parts.concat())).collect(),
            &Key::of(&KEY),
            None,
            recorded,
        )
    }

    /// The first segment, and one whose grant has read it whole.
    fn two_segments() -> [Vec<Vec<u8>>; 2] {
        let first = sealed(0, (0..3).map(Event::Finished).collect());
        let findings = trail([&first, &[]], &[]).findings(false);
        [first, sealed(1, vec![Event::Checked(findings), Event::Finished(9)])]
    }

    #[test]
    fn every_change_to_a_witnessed_segment_is_found_and_costs_only_its_own_entry() {
        let ([first, second], recorded) = (two_segments(), [Mark { segment: IDS[1], entries: 2 }]);
        let whole = trail([&first, &second], &recorded);
        assert_eq!((whole.faults(), whole.marks()), (None, vec![WHOLE, recorded[0]]));
        let is_found = |first: &[Vec<u8>]| trail([first, &second], &recorded).faults().is_some();

        let whole = first.concat();
        for at in 0..whole.len() {
            let mut altered = [whole.clone()];
            altered[0][at] ^= 1;
            assert!(is_found(&altered) && is_found(&[whole[..at].to_vec()]), "{at}");
            assert!(trail([&altered, &second], &[]).events().count() >= 4, "{at}");
        }
        for order in [&[0, 1, 3][..], &[0, 2, 1, 3], &[0, 1, 2, 2, 3]] {
            assert!(
                is_found(&Vec::from_iter(order.iter().map(|&at| first[at].clone()))),
                "{order:?}"
            );
        }
        assert!(is_found(&second) && trail([&first, &second[..2]], &recorded).faults().is_some());
    }

    #[test]
    fn at_an_end_that_nobody_has_seen_only_what_a_crash_leaves_is_no_fault() {
        let [first, second] = two_segments();
        for (end, is_fault) in
            [(second[1][..100].to_vec(), false), (vec![0; 540], false), (second[1].clone(), true)]
        {
            assert_eq!(trail([&[first.concat(), end], &[]], &[]).faults().is_some(), is_fault);
        }
    }

    #[test]
    fn accepting_a_loss_accepts_no_other() {
        let [first, _] = two_segments();
        let without = |lost: usize| [&first[..lost], &first[lost + 1..]].concat();
        let second =
            sealed(1, vec![Event::Checked(trail([&without(3), &[]], &[WHOLE]).findings(true))]);
        assert_eq!(trail([&without(3), &second], &[]).faults(), None);
        assert!(
            trail([&without(2), &second], &[])
                .faults()
                .unwrap()
                .contains("missing 1 of its 3 entries, from number 2")
        );
    }
}
