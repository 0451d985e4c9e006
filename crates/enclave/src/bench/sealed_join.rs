//! Times a join whose inputs and matches are sealed in host memory (TEEBench, section 6.1).

use alloc::string::String;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use sealstone_crypto::Key as Secret;
use sealstone_crypto::sealed::{Header, Slots, Stream, StreamId};
use sealstone_operators::join::{Algorithm, Sink, Summary};
use sealstone_operators::{Buffer, Error, Join, Key, Result, Source, Tuple, baseline};
use sealstone_protocol::{Failure, JoinBench, Response, Run, Sealing, Span};

use super::timing::{repeat, time};
use crate::Platform;
use crate::job::{Job, untrusted};
use crate::untrusted::SharedWords;

const FORGED: &str = "a sealed relation has been altered or cut short, or has another key";

pub(super) fn run<K: Key>(
    job: &Job<'_>,
    bench: JoinBench,
    algorithm: &dyn Algorithm<K>,
    sealing: Sealing,
) -> Response {
    let Sealing { key, chunk_bytes, output } = sealing;
    if !(16..=Sealing::MAX_CHUNK_BYTES).contains(&chunk_bytes) || !chunk_bytes.is_multiple_of(16) {
        return Err(Failure::invalid("its chunks have a length that is not allowed"));
    }
    let words = SharedWords::new(output, job.platform)
        .filter(|_| output.bytes >= size_of::<StreamId>() as u64);
    let words = words.ok_or_else(|| Failure::invalid("its output is not in host memory"))?;
    let (key, slots, context) = (Secret::of(&key), Slots { chunk_bytes }, &job.context);

    repeat(bench.runs, || {
        let (start, id) = (
            job.platform.ticks(),
            Secret::of(&*job.platform.entropy()?).derive("sealstone stream id", &[]),
        );
        let [build, probe] = bench.sides.map(|side| unseal::<K>(job, side, &key, slots));
        let (build, probe, unsealed) = (build?, probe?, job.platform.ticks());
        let input_bytes = context.memory().used_bytes();
        let id = id.bytes().try_into().expect("a derived key is as long");
        let output = Output {
            stream: Stream::new(&key, id),
            words,
            room_bytes: output.bytes as usize,
            slots,
            platform: job.platform,
            chunks: AtomicUsize::new(0),
            ticks: Default::default(),
        };
        words.write(0, id);
        let new_sink = || Sealer { output: &output, job, chunk: None, len: 0, rows: 0 };
        let mut sinks =
            Join::new(&build, &probe).algorithm(algorithm).using(context).feed(new_sink)?;
        let joined = job.platform.ticks();
        let [sunk, sealing] =
            output.ticks.each_ref().map(|all| all.load(Relaxed) / context.threads() as u64);
        // This thread alone seals what the workers have left.
        sinks.iter_mut().try_for_each(Sealer::flush)?;
        output.seal(&mut [], true)?;
        let end = job.platform.ticks();

        let ticks = end.wrapping_sub(start);
        let phases = [
            ("unseal", unsealed.wrapping_sub(start)),
            ("join", joined.wrapping_sub(unsealed).saturating_sub(sunk)),
            ("materialise", sunk.saturating_sub(sealing)),
            ("seal", sealing.wrapping_add(end.wrapping_sub(joined))),
        ];
        let scratch_bytes = context.memory().peak_bytes().saturating_sub(input_bytes);
        let copy = || {
            Ok((
                baseline::copy((&build).into(), context)?,
                baseline::copy((&probe).into(), context)?,
            ))
        };
        Ok(Run {
            summary: Summary { rows: sinks.iter().map(|sink| sink.rows).sum(), checksum: 0 },
            ticks,
            scratch_bytes,
            baseline_ticks: if bench.has_baseline { time(job, copy)?.1 } else { 0 },
            phases: phases.map(|(name, ticks)| (String::from(name), ticks)).into(),
            ..Run::default()
        })
    })
}

/// Each chunk is copied to its place, and opened there while it is still in the cache.
fn unseal<K: Key>(
    job: &Job<'_>,
    span: Span,
    key: &Secret,
    slots: Slots,
) -> Result<Buffer<Tuple<K>>, Failure> {
    let sealed = untrusted::<u8>(span, job.platform)?;
    let len =
        slots.plain_bytes(sealed.rows()).filter(|len| len.is_multiple_of(size_of::<Tuple<K>>()));
    let len = len.ok_or_else(|| Failure::invalid(FORGED))?;
    let (mut id, mut tuples) =
        (StreamId::default(), job.context.memory().buffer(len / size_of::<Tuple<K>>())?);
    sealed.read(0, &mut id);
    let (stream, is_forged) = (Stream::new(key, &id), AtomicBool::new(false));
    let open = |position: usize, chunk: &mut [u8], is_last: bool| {
        let mut header: Header = bytemuck::Zeroable::zeroed();
        sealed.read(slots.start(position), bytemuck::bytes_of_mut(&mut header));
        sealed.read(slots.start(position) + size_of::<Header>(), chunk);
        if stream.open(position as u64, &header, chunk).is_err() || header.is_last() != is_last {
            is_forged.store(true, Relaxed);
        }
    };
    let full = len / slots.chunk_bytes;
    let (chunks, last) =
        bytemuck::cast_slice_mut(&mut tuples).split_at_mut(full * slots.chunk_bytes);
    let task_chunks = job.context.task_rows(len).div_ceil(slots.chunk_bytes);
    let tasks = (0..).step_by(task_chunks).zip(chunks.chunks_mut(task_chunks * slots.chunk_bytes));
    job.context.for_each(tasks, |(first, part)| {
        (first..)
            .zip(part.chunks_mut(slots.chunk_bytes))
            .for_each(|(at, chunk)| open(at, chunk, false));
        Ok(())
    })?;
    open(full, last, true);
    if is_forged.into_inner() { Err(Failure::invalid(FORGED)) } else { Ok(tuples) }
}

/// The stream of the matches, whose chunks the workers write in any order.
struct Output<'a> {
    stream: Stream,
    words: SharedWords,
    room_bytes: usize,
    slots: Slots,
    platform: &'a dyn Platform,
    chunks: AtomicUsize,
    /// Of all workers: in their sinks, and of that in sealing.
    ticks: [AtomicU64; 2],
}

impl Output<'_> {
    fn seal(&self, chunk: &mut [u8], is_last: bool) -> Result<()> {
        let position = self.chunks.fetch_add(1, Relaxed);
        if self.slots.start(position + 1) > self.room_bytes {
            return Err(Error::Stopped);
        }
        let (header, start) =
            (self.stream.seal(position as u64, is_last, chunk), self.slots.start(position));
        self.words.write(start / 8, bytemuck::bytes_of(&header));
        self.words.write((start + size_of::<Header>()) / 8, chunk);
        Ok(())
    }

    fn timed(&self, part: usize, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let start = self.platform.ticks();
        work().inspect(|()| {
            _ = self.ticks[part].fetch_add(self.platform.ticks().wrapping_sub(start), Relaxed)
        })
    }
}

struct Sealer<'a, K> {
    output: &'a Output<'a>,
    job: &'a Job<'a>,
    chunk: Option<Buffer<Tuple<K>>>,
    len: usize,
    rows: u64,
}

impl<K: Key> Sealer<'_, K> {
    fn flush(&mut self) -> Result<()> {
        let Some(chunk) = self.chunk.as_mut().filter(|_| self.len > 0) else { return Ok(()) };
        let filled = bytemuck::cast_slice_mut(&mut chunk[..core::mem::take(&mut self.len)]);
        self.output.timed(1, || self.output.seal(filled, false))
    }
}

impl<K: Key> Sink<K> for Sealer<'_, K> {
    fn pairs(&mut self, mut left: &[K], mut right: &[K]) -> Result<()> {
        let (output, capacity) =
            (self.output, self.output.slots.chunk_bytes / size_of::<Tuple<K>>());
        self.rows += left.len() as u64;
        output.timed(0, || {
            while !left.is_empty() {
                let chunk = match &mut self.chunk {
                    Some(chunk) => chunk,
                    absent => absent.insert(self.job.context.memory().buffer(capacity)?),
                };
                let count = left.len().min(capacity - self.len);
                for (to, (&key, &payload)) in
                    chunk[self.len..].iter_mut().zip(left.iter().zip(right))
                {
                    *to = Tuple { key, payload };
                }
                (left, right, self.len) = (&left[count..], &right[count..], self.len + count);
                if self.len == capacity {
                    self.flush()?;
                }
            }
            Ok(())
        })
    }

    /// An inner join has none.
    fn lone(&mut self, _left: &[K]) -> Result<()> {
        Ok(())
    }
}
