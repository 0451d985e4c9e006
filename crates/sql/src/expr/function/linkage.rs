//! Functions for linking records whose identifiers are hashed or misspelt.

use alloc::vec;
use alloc::vec::Vec;
use core::fmt::Write;

use md5::Md5;
use sealstone_columnar::Type;
use sealstone_columnar::cell::float_cell;
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::Parameter::Text;
use super::{Argument, Scalar};
use crate::Result;
use crate::error::refuse;

/// Comparing two strings takes time in the product of their lengths.
const MAX_CHARACTERS: usize = 1000;

pub(super) static ALL: &[Scalar] = &[
    Scalar::new(&["sha256"], &[Text], Type::Text, |args, to| {
        write_hash::<Sha256>(args[0].text, to)
    }),
    Scalar::new(&["md5"], &[Text], Type::Text, |args, to| write_hash::<Md5>(args[0].text, to)),
    Scalar::new(&["strip_accents"], &[Text], Type::Text, |args, to| {
        match args[0].text {
            text if text.is_ascii() => to.write_str(text),
            text => {
                let mut bare = text.nfd().filter(|&c| !is_combining_mark(c)).nfc();
                bare.try_for_each(|c| to.write_char(c))
            }
        }?;
        Ok(0)
    }),
    Scalar::new(&["levenshtein"], &[Text, Text], Type::Integer, |args, _| {
        compared(args).map(|[a, b]| levenshtein(&a, &b) as i128)
    })
    .partial(),
    Scalar::new(&["jaro_similarity"], &[Text, Text], Type::Float, |args, _| {
        compared(args).map(|[a, b]| float_cell(jaro(&a, &b)))
    })
    .partial(),
    Scalar::new(&["jaro_winkler_similarity"], &[Text, Text], Type::Float, |args, _| {
        compared(args).map(|[a, b]| float_cell(jaro_winkler(&a, &b)))
    })
    .partial(),
];

fn write_hash<D: Digest>(text: &str, to: &mut dyn Write) -> Result<i128> {
    let mut digits = [0; 64];
    to.write_str(
        base16ct::lower::encode_str(&D::digest(text), &mut digits)
            .expect("it has at most 32 bytes"),
    )?;
    Ok(0)
}

/// The characters of both strings.
fn compared(args: &[Argument<'_>]) -> Result<[Vec<char>; 2]> {
    let both =
        [0, 1].map(|index| Vec::from_iter(args[index].text.chars().take(MAX_CHARACTERS + 1)));
    if both.iter().any(|text| text.len() > MAX_CHARACTERS) {
        refuse!(
            "a similarity takes strings of at most {MAX_CHARACTERS} characters; shorten with left()"
        );
    }
    Ok(both)
}

fn levenshtein(a: &[char], b: &[char]) -> usize {
    // The distance of each start of `b` from the start of `a` so far.
    let mut distances = Vec::from_iter(0..=b.len());
    for (done, own) in a.iter().enumerate() {
        let mut diagonal = core::mem::replace(&mut distances[0], done + 1);
        for (at, other) in b.iter().enumerate() {
            let replaced = diagonal + usize::from(own != other);
            diagonal = distances[at + 1];
            distances[at + 1] = replaced.min(diagonal.min(distances[at]) + 1);
        }
    }
    distances[b.len()]
}

fn jaro(a: &[char], b: &[char]) -> f64 {
    let reach = (a.len().max(b.len()) / 2).saturating_sub(1);
    let (mut is_taken, mut common) = (vec![false; b.len()], Vec::new());
    for (at, &own) in a.iter().enumerate() {
        let mut near = at.saturating_sub(reach)..b.len().min(at + reach + 1);
        if let Some(partner) = near.find(|&other| !is_taken[other] && b[other] == own) {
            is_taken[partner] = true;
            common.push(own);
        }
    }
    if common.is_empty() {
        return 0.0;
    }
    let in_b = b.iter().zip(is_taken).filter_map(|(own, is_taken)| is_taken.then_some(own));
    let swaps = in_b.zip(&common).filter(|(a, b)| a != b).count() / 2;
    let matches = common.len() as f64;
    (matches / a.len() as f64 + matches / b.len() as f64 + (matches - swaps as f64) / matches) / 3.0
}

/// Favours a common prefix of up to four characters, between strings that are similar already.
fn jaro_winkler(a: &[char], b: &[char]) -> f64 {
    let prefix = a.iter().zip(b).take(4).take_while(|(a, b)| a == b).count() as f64;
    match jaro(a, b) {
        similarity if similarity > 0.7 => similarity + prefix * 0.1 * (1.0 - similarity),
        similarity => similarity,
    }
}
