//! Functions of text. Lengths and positions count characters.

use core::fmt::{self, Write};

use sealstone_columnar::{Span, Type};

use super::Parameter::{Integer, Printed, Text};
use super::{Argument, Scalar};
use crate::Result;
use crate::error::refuse;

pub(super) static ALL: &[Scalar] = &[
    Scalar::new(&["||"], &[Printed, Printed], Type::Text, |args, to| {
        write(to, [args[0].text, args[1].text])
    }),
    Scalar::new(&["lower", "lcase"], &[Text], Type::Text, |args, to| {
        change_case(args[0].text, |c| c.to_lowercase().next().unwrap_or(c), to)
    }),
    Scalar::new(&["upper", "ucase"], &[Text], Type::Text, |args, to| {
        change_case(args[0].text, upper, to)
    }),
    Scalar::new(&["length", "len", "char_length"], &[Text], Type::Integer, |args, _| {
        Ok(length(args[0].text))
    }),
    Scalar::new(&["trim", "btrim"], &[Text, Text], Type::Text, |args, to| {
        write(to, [args[0].text.trim_matches(is_trimmed(args))])
    })
    .with_optional(1),
    Scalar::new(&["ltrim"], &[Text, Text], Type::Text, |args, to| {
        write(to, [args[0].text.trim_start_matches(is_trimmed(args))])
    })
    .with_optional(1),
    Scalar::new(&["rtrim"], &[Text, Text], Type::Text, |args, to| {
        write(to, [args[0].text.trim_end_matches(is_trimmed(args))])
    })
    .with_optional(1),
    Scalar::new(&["lpad"], &[Text, Integer, Text], Type::Text, |args, to| {
        pad(args, to)?;
        write(to, [first(args[0].text, args[1].cell)])
    })
    .with_optional(1)
    .partial(),
    Scalar::new(&["rpad"], &[Text, Integer, Text], Type::Text, |args, to| {
        to.write_str(first(args[0].text, args[1].cell))?;
        pad(args, to)
    })
    .with_optional(1)
    .partial(),
    Scalar::new(&["left"], &[Text, Integer], Type::Text, |args, to| {
        let (text, count) = (args[0].text, args[1].cell);
        write(to, [first(text, if count < 0 { length(text) + count } else { count })])
    }),
    Scalar::new(&["right"], &[Text, Integer], Type::Text, |args, to| {
        let (text, count) = (args[0].text, args[1].cell);
        let dropped = first(text, if count < 0 { -count } else { length(text) - count });
        write(to, [&text[dropped.len()..]])
    }),
    Scalar::new(&["replace"], &[Text, Text, Text], Type::Text, |args, to| {
        let (text, old, new) = (args[0].text, args[1].text, args[2].text);
        if old.is_empty() {
            return write(to, [text]);
        }
        write(to, text.split(old).flat_map(|part| [new, part]).skip(1))
    }),
    Scalar::new(&["translate"], &[Text, Text, Text], Type::Text, |args, to| {
        let translated = |c| match args[1].text.chars().position(|old| old == c) {
            Some(position) => args[2].text.chars().nth(position),
            None => Some(c),
        };
        args[0].text.chars().filter_map(translated).try_for_each(|c| to.write_char(c))?;
        Ok(0)
    }),
    Scalar::new(&["split_part"], &[Text, Text, Integer], Type::Text, |args, to| {
        write(to, split_part(args[0].text, args[1].text, args[2].cell))
    }),
    Scalar::new(&["repeat"], &[Text, Integer], Type::Text, |args, to| {
        repeat(args[0].text, args[1].cell, to)
    }),
    Scalar::new(&["strpos", "instr"], &[Text, Text], Type::Integer, |args, _| {
        Ok(args[0].text.find(args[1].text).map_or(0, |at| length(&args[0].text[..at]) + 1))
    }),
    Scalar::new(&["contains"], &[Text, Text], Type::Boolean, |args, _| {
        Ok(args[0].text.contains(args[1].text).into())
    }),
    Scalar::new(&["starts_with"], &[Text, Text], Type::Boolean, |args, _| {
        Ok(args[0].text.starts_with(args[1].text).into())
    }),
    Scalar::new(&["ends_with"], &[Text, Text], Type::Boolean, |args, _| {
        Ok(args[0].text.ends_with(args[1].text).into())
    }),
];

fn write<'a>(to: &mut dyn Write, parts: impl IntoIterator<Item = &'a str>) -> Result<i128> {
    parts.into_iter().try_for_each(|part| to.write_str(part))?;
    Ok(0)
}

fn length(text: &str) -> i128 {
    text.chars().count() as i128
}

/// At most `count` characters.
fn first(text: &str, count: i128) -> &str {
    let count = usize::try_from(count.max(0)).unwrap_or(usize::MAX);
    text.char_indices().nth(count).map_or(text, |(at, _)| &text[..at])
}

/// One character always becomes one, as in DuckDB.
fn upper(c: char) -> char {
    match c.to_uppercase() {
        _ if c == 'ß' => 'ẞ',
        mut upper if upper.len() == 1 => upper.next().unwrap_or(c),
        _ => c,
    }
}

fn change_case(text: &str, change: impl Fn(char) -> char, to: &mut dyn Write) -> Result<i128> {
    // Gathered first, since each write is a call.
    let (mut buffer, mut len) = ([0; 128], 0);
    for c in text.chars() {
        if len + char::MAX.len_utf8() > buffer.len() {
            write(to, str::from_utf8(&buffer[..core::mem::take(&mut len)]))?;
        }
        len += change(c).encode_utf8(&mut buffer[len..]).len();
    }
    write(to, str::from_utf8(&buffer[..len]))
}

/// The characters of the second argument, or else Unicode's space separators.
fn is_trimmed<'a>(args: &[Argument<'a>]) -> impl Fn(char) -> bool + 'a {
    let listed = args.get(1).map(|listed| listed.text);
    move |c| match listed {
        Some(listed) => listed.contains(c),
        None => c.is_whitespace() && !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}'),
    }
}

/// Writes what the first argument lacks of the length that the second gives.
fn pad(args: &[Argument<'_>], to: &mut dyn Write) -> Result<i128> {
    let missing = args[1].cell - length(args[0].text);
    match args.get(2).map_or(" ", |filler| filler.text) {
        _ if missing <= 0 => Ok(0),
        "" => refuse!("a string cannot be padded with an empty one"),
        filler => {
            repeat(filler, missing / length(filler), to)?;
            write(to, [first(filler, missing % length(filler))])
        }
    }
}

fn repeat(text: &str, count: i128, to: &mut dyn Write) -> Result<i128> {
    if text.len() as i128 * count > Span::MAX_BYTES as i128 {
        return Err(fmt::Error.into());
    }
    write(to, (0..count).take_while(|_| !text.is_empty()).map(|_| text))
}

/// Counts from 1, or from the end if `number` is negative. An empty `separator` parts all characters.
fn split_part<'a>(text: &'a str, separator: &str, number: i128) -> Option<&'a str> {
    let parts = || text.split(separator).filter(|part| !(separator.is_empty() && part.is_empty()));
    let index = if number < 0 { parts().count() as i128 + number } else { number - 1 };
    parts().nth(index.try_into().ok()?)
}
