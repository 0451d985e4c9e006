//! The patterns of `LIKE`.

use alloc::vec;
use alloc::vec::Vec;

use memchr::memmem::Finder;

use crate::Result;
use crate::error::refuse;

/// What lies between two `%`: bytes, and `None` for each `_`.
type Piece = Vec<Option<u8>>;

/// A pattern, ready to be tried on many strings.
pub struct Pattern {
    /// It must start the text.
    first: Piece,
    /// Each is taken where it first fits, which leaves the most room for the rest. So matching
    /// never backtracks. One without a `_` has a finder.
    middle: Vec<(Piece, Option<Finder<'static>>)>,
    /// It must end the text. There is none if the pattern has no `%`.
    last: Option<Piece>,
}

impl Pattern {
    /// Fails if it ends with its `escape`.
    pub fn new(pattern: &[u8], escape: Option<u8>) -> Result<Self> {
        let (mut pieces, mut bytes) = (vec![Piece::new()], pattern.iter().copied());
        while let Some(byte) = bytes.next() {
            let piece = pieces.last_mut().expect("there is always one");
            match byte {
                _ if Some(byte) == escape => match bytes.next() {
                    None => refuse!("a LIKE pattern ends with its escape character"),
                    escaped => piece.push(escaped),
                },
                b'%' => pieces.push(Piece::new()),
                _ => piece.push((byte != b'_').then_some(byte)),
            }
        }
        let (first, last) = (pieces.remove(0), pieces.pop());
        let with_finder = |piece: Piece| {
            let plain = piece.iter().copied().collect::<Option<Vec<u8>>>();
            (piece, plain.map(|bytes| Finder::new(&bytes).into_owned()))
        };
        Ok(Self { first, middle: pieces.into_iter().map(with_finder).collect(), last })
    }

    /// Whether all of `text` has this form.
    #[inline]
    pub fn matches(&self, text: &[u8]) -> bool {
        let after_middle = strip(&self.first, text).and_then(|rest| {
            self.middle.iter().try_fold(rest, |rest, (piece, finder)| match finder {
                Some(finder) => Some(&rest[finder.find(rest)? + piece.len()..]),
                None => starts(rest).find_map(|start| strip(piece, &rest[start..])),
            })
        });
        after_middle.is_some_and(|rest| match &self.last {
            None => rest.is_empty(),
            Some(last) if last.is_empty() => true,
            Some(last) => {
                let characters =
                    last.iter().filter(|byte| !byte.is_some_and(is_continuation)).count();
                let start = starts(rest).nth_back(characters.saturating_sub(1));
                start.and_then(|start| strip(last, &rest[start..])).is_some_and(<[_]>::is_empty)
            }
        })
    }
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// Where each character starts.
pub(super) fn starts(text: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    (0..text.len()).filter(|&at| !is_continuation(text[at]))
}

/// What follows `piece` in `text`, if that starts with it.
#[inline]
fn strip<'t>(piece: &[Option<u8>], text: &'t [u8]) -> Option<&'t [u8]> {
    piece.iter().try_fold(text, |text, wanted| match (text.split_first()?, wanted) {
        ((byte, rest), Some(wanted)) => (byte == wanted).then_some(rest),
        ((_, rest), None) => Some(&rest[starts(rest).next().unwrap_or(rest.len())..]),
    })
}
