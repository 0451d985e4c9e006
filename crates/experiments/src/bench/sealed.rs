//! The owner's part in `bench join --sealed`: opening the matches.

use anyhow::{Context, Result, ensure};
use sealstone_crypto::Key as Secret;
use sealstone_crypto::sealed::{Header, Slots, Stream};
use sealstone_operators::join::Summary;
use sealstone_operators::{Key, Tuple};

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
