//! Single values, as people write them.

pub(super) mod datetime;
pub(super) mod number;
pub(super) mod plain;

use datetime::Written;

/// Pairs of one for false and one for true. Only the first pair is recognised unasked.
pub(super) const TRUTH_WORDS: [&str; 10] =
    ["false", "true", "f", "t", "no", "yes", "n", "y", "0", "1"];

/// What R, pandas, databases and people write for no value.
const NULL_WORDS: [&str; 16] = [
    "na",
    "n/a",
    "n.a.",
    "nan",
    "nat",
    "<na>",
    "null",
    "(null)",
    "none",
    "nil",
    "\\n",
    "missing",
    "unknown",
    "undefined",
    "k.a.",
    "(blank)",
];

/// Whether `text` is a number or a date, in any spelling.
pub(super) fn is_value(text: &str) -> bool {
    number::is_number(text) || Written::parse(text, false).is_some_and(|date| date.is_possible())
}

/// The value of `text`, if it is among `words`, which are some of [`TRUTH_WORDS`].
pub(super) fn truth(text: &str, words: &[&str]) -> Option<bool> {
    words.iter().position(|word| text.trim().eq_ignore_ascii_case(word)).map(|at| at % 2 == 1)
}

/// Whether `text`, which is neither blank nor padded, commonly stands for no value: `NA`, `-`, or a
/// spreadsheet's `#DIV/0!`.
pub(super) fn is_null_marker(text: &str) -> bool {
    match text.as_bytes() {
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => false,
        [b'#', b'A'..=b'Z', .., b'!' | b'?' | b'A' | b'V'] => true,
        _ => {
            !text.contains(char::is_alphanumeric)
                || NULL_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
        }
    }
}
