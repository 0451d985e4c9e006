//! Makes one column of several.

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_operators::{Context, Result};

use super::pack::Offset;
use super::{Column, Packed};
use crate::cell::NULL;
use crate::{TextBuilder, match_offsets, vectorise};

impl Column {
    /// The rows of all `parts`, in order.
    pub fn concatenate(parts: &[&Self], context: &Context<'_>) -> Result<Self> {
        let (rows, memory) = (parts.iter().map(|part| part.rows).sum(), context.memory());
        let (text, shifts) = merge_text(parts, context)?;
        let ranges = parts.iter().zip(&shifts).filter(|(part, _)| part.rows > 0);
        let ranges = ranges.map(|(part, shift)| Some(part.range()?.map(|end| end + shift)));
        let range = ranges.reduce(|a, b| Some([a?[0].min(b?[0]), a?[1].max(b?[1])]));
        let range = range.unwrap_or(Some([0; 2]));
        let mut packed = match range {
            Some(range) => Packed::for_range(range, rows, memory)?,
            None => Packed::Wide(memory.buffer(rows)?),
        };
        let has_nulls = parts.iter().any(|part| part.validity.is_some());
        let mut validity = has_nulls.then(|| memory.buffer::<u8>(rows)).transpose()?;
        let (range, mut end) = (range.unwrap_or([0; 2]), 0);
        for (part, shift) in parts.iter().zip(shifts) {
            let own = end..end + part.rows;
            end = own.end;
            match (validity.as_deref_mut(), part.validity()) {
                (Some(all), Some(valid)) => all[own.clone()].copy_from_slice(valid),
                (Some(all), None) => all[own.clone()].fill(1),
                (None, _) => {}
            }
            let base = (part.range[0] + shift).wrapping_sub(range[0]) as u64;
            match_offsets!(&mut packed,
                to => rebase(part, base, &mut to[own], context),
                Packed::Wide(to) => for (row, to) in to[own].iter_mut().enumerate() {
                    *to = Some(part.cell(row)).filter(|&cell| cell != NULL).unwrap_or(0);
                },
                Packed::Constant | Packed::Sequence => {}
            );
        }
        Ok(Self { rows, packed, range, validity, text })
    }
}

/// The strings of all `parts`, and what must be added to the cells of each.
fn merge_text(
    parts: &[&Column],
    context: &Context<'_>,
) -> Result<(Option<Arc<crate::Text>>, Vec<i64>)> {
    let texts = || parts.iter().filter_map(|part| part.text.as_deref());
    if texts().next().is_none() {
        return Ok((None, alloc::vec![0; parts.len()]));
    }
    let strings = texts().map(crate::Text::len).sum();
    let bytes = texts().map(|text| text.bytes().len()).sum();
    let mut all = TextBuilder::with_capacity(strings, bytes, context.memory())?;
    let shifts = parts.iter().map(|part| match &part.text {
        Some(text) => all.append(text.spans(), text.bytes()).map(|first| first as i64),
        None => Ok(0),
    });
    let shifts = shifts.collect::<Result<_>>()?;
    Ok((Some(Arc::new(all.finish())), shifts))
}

/// Writes the offsets of `part` plus `base`.
fn rebase<T: Offset>(part: &Column, base: u64, to: &mut [T], context: &Context<'_>) {
    match_offsets!(&part.packed,
        offsets => {
            let pairs = to.iter_mut().zip(&**offsets);
            #[allow(clippy::useless_conversion, reason = "one arm serves all widths")]
            let write = move |(to, &offset): (&mut T, &_)| *to = T::truncate(base + u64::from(offset));
            vectorise!(context.isa(), pairs.for_each(write))
        },
        Packed::Constant => to.fill(T::truncate(base)),
        Packed::Sequence => to.iter_mut().zip(base..).for_each(|(to, offset)| *to = T::truncate(offset)),
        Packed::Wide(_) => unreachable!("then the whole is wide"),
    );
}
