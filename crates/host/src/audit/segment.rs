//! What an owner finds in one segment of an audit log.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use sealstone_crypto::{Key, Public, digest};
use sealstone_protocol::log::{self, Entry, Event, Fault, MAGIC, Mark};

pub(crate) struct Segment {
    pub(super) id: Public,
    /// Those that are authentic, by their numbers.
    pub(crate) entries: BTreeMap<u64, Entry>,
    /// The most entries that it is known to have had.
    pub(super) expected: u64,
    is_altered: bool,
    /// Whether it ends within an entry, as after a crash, or while that is being written.
    pub(crate) is_cut_short: bool,
}

/// What is wrong with a segment.
pub(crate) struct Damage<'a> {
    segment: &'a Segment,
    missing: Vec<Range<u64>>,
}

impl Segment {
    /// Goes on after whatever is no entry, wherever the next one starts.
    pub(super) fn read(id: Public, bytes: &[u8], key: &Key) -> Self {
        let (opener, mut entries) = (log::Segment::new(key, id), BTreeMap::new());
        let (magic, mut rest) = bytes.split_at(bytes.len().min(MAGIC.len()));
        let mut is_altered = !MAGIC.starts_with(magic);
        // What has come since the last entry. A crash can also leave zeros.
        let mut fault = None;
        while !rest.is_empty() {
            match opener.open(&mut rest) {
                Ok((number, entry)) => {
                    is_altered |= fault.take().is_some()
                        || entries.last_key_value().is_some_and(|(&last, _)| last >= number);
                    entries.insert(number, entry);
                }
                Err(own) => {
                    fault.get_or_insert_with(|| {
                        if rest.iter().all(|&byte| byte == 0) { Fault::CutShort } else { own }
                    });
                    rest = &rest[1..];
                }
            }
        }
        Self {
            id,
            expected: entries.last_key_value().map_or(0, |(last, _)| last + 1),
            entries,
            is_altered: is_altered || fault == Some(Fault::Altered),
            is_cut_short: fault == Some(Fault::CutShort),
        }
    }

    /// How far it is known to have gone.
    pub(super) fn mark(&self) -> Mark {
        Mark { segment: self.id, entries: self.expected }
    }

    /// Sorts it among the others. The host's time decides only between enclaves that have run side by side.
    pub(super) fn place(&self) -> Option<(u32, i64)> {
        let Entry { micros, event, .. } = self.entries.values().next()?;
        Some((if let Event::Checked(findings) = event { findings.segments } else { 0 }, *micros))
    }

    pub(crate) fn damage(&self) -> Option<Damage<'_>> {
        let starts = [0].into_iter().chain(self.entries.keys().map(|number| number + 1));
        let gaps = starts
            .zip(self.entries.keys().copied().chain([self.expected]))
            .map(|(start, end)| start..end);
        let missing = Vec::from_iter(gaps.filter(|gap| !gap.is_empty()));
        (self.is_altered || !missing.is_empty()).then_some(Damage { segment: self, missing })
    }
}

impl Damage<'_> {
    /// What stands for it once it has been accepted. Logs keep it, so this is part of their format.
    pub(super) fn hash(&self) -> Public {
        let ends =
            self.missing.iter().flat_map(|gap| [gap.start, gap.end]).flat_map(u64::to_le_bytes);
        digest::hash(&Vec::from_iter(
            self.segment.id.0.into_iter().chain([self.segment.is_altered.into()]).chain(ends),
        ))
    }
}

impl fmt::Display for Damage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Segment { id, expected, is_altered, .. } = self.segment;
        write!(
            f,
            "segment {:.8}{}",
            id.to_string(),
            if *is_altered { " has been altered" } else { "" }
        )?;
        let Some(first) = self.missing.first() else { return Ok(()) };
        let (and, count) = (
            if *is_altered { ", and" } else { "" },
            self.missing.iter().map(|gap| gap.end - gap.start).sum::<u64>(),
        );
        write!(
            f,
            "{and} is missing {count} of its {expected} entries, from number {}",
            first.start + 1
        )
    }
}
