//! The owner's part in `bench join --sealed`: sealing both relations, and opening the matches.

use anyhow::{Context, Result, ensure};
use sealstone_crypto::Key as Secret;
use sealstone_crypto::sealed::{Header, Slots, Stream};
use sealstone_operators::join::Summary;
use sealstone_operators::{Key, Tuple};

use crate::key_file::random_bytes;

pub(crate) fn seal(plain: &[u8], key: &Secret, slots: Slots) -> Result<Vec<u8>> {
    let (id, full) = (*random_bytes()?, plain.len() / slots.chunk_bytes);
    let (stream, mut sealed) =
        (Stream::new(key, &id), Vec::with_capacity(slots.sealed_bytes(plain.len())));
    sealed.extend(id);
    for (position, chunk) in
        plain.chunks(slots.chunk_bytes).chain([&[][..]]).take(full + 1).enumerate()
    {
        sealed.extend([0; size_of::<Header>()].iter().chain(chunk));
        let (header, chunk) = sealed[slots.start(position)..].split_at_mut(size_of::<Header>());
        header.copy_from_slice(bytemuck::bytes_of(&stream.seal(
            position as u64,
            position == full,
            chunk,
        )));
    }
    Ok(sealed)
}

/// Of the matches in `sealed`, which must reach their end.
pub(crate) fn summarise<K: Key>(sealed: &mut [u64], key: &Secret, slots: Slots) -> Result<Summary> {
    const FORGED: &str = "the sealed matches have been altered or cut short";
    let (id, rest) =
        bytemuck::cast_slice_mut::<_, u8>(sealed).split_first_chunk_mut().context(FORGED)?;
    let (stream, mut summaries) = (Stream::new(key, id), Vec::new());
    for (position, slot) in (0..).zip(rest.chunks_exact_mut(slots.start(1) - slots.start(0))) {
        let (header, chunk) = slot.split_at_mut(size_of::<Header>());
        let header: Header = bytemuck::pod_read_unaligned(header);
        let chunk = chunk.get_mut(..header.chunk_bytes()).context(FORGED)?;
        ensure!(stream.open(position, &header, chunk).is_ok(), FORGED);
        let pairs =
            chunk.chunks_exact(size_of::<Tuple<K>>()).map(bytemuck::pod_read_unaligned::<Tuple<K>>);
        summaries.push(
            pairs.map(|pair| Summary::of_row(pair.key.into(), Some(pair.payload.into()))).sum(),
        );
        if header.is_last() {
            return Ok(summaries.into_iter().sum());
        }
    }
    anyhow::bail!(FORGED)
}
