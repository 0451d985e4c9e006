//! The data of a benchmarked join.

use std::ops::Deref;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use sealstone_crypto::sealed::Slots;
use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::Summary;
use sealstone_operators::{Context, Input, Key, MAX_ROWS, Tuple};
use sealstone_protocol::{Benchmark, JoinBench, Sealing, Size, Span, Task};
use sealstone_runtime::{NoRoom, Runtime, default_memory_bytes, random_bytes};
use serde_json::{Value, json};

use super::{Named, Timings, sealed};

#[derive(Args)]
#[command(next_help_heading = "Data")]
#[group(conflicts_with = "files")]
pub(super) struct WorkloadOptions {
    /// 10 MiB with 40 MiB, or 100 MiB with 400 MiB
    #[arg(long, value_parser = Dataset::parser(), default_value = "cache-fit")]
    dataset: Dataset,
    /// Another build side: a number of rows, or a size with its unit
    #[arg(long, value_name = "ROWS|SIZE", value_parser = parse_length)]
    build: Option<Length>,
    /// Another probe side
    #[arg(long, value_name = "ROWS|SIZE", value_parser = parse_length)]
    probe: Option<Length>,
    /// 1 to n, or spread over all bits
    #[arg(long, value_parser = Keys::parser(), default_value = "dense")]
    keys: Keys,
    /// The width of a key, and of a payload
    #[arg(long, default_value = "32")]
    #[arg(value_parser = PossibleValuesParser::new(["32", "64"]).try_map(|bits| bits.parse::<u32>()))]
    key_bits: u32,
    /// The exponent of Zipf's law for the probe keys; 0 is uniform
    #[arg(long, value_name = "EXPONENT", default_value_t = 0.0, value_parser = up_to(10.0))]
    zipf: f64,
    /// The share of the probe rows that have a partner
    #[arg(long, value_name = "SHARE", default_value_t = 1.0, value_parser = up_to(1.0))]
    selectivity: f64,
    /// How often each build key occurs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    duplicates: u32,
    /// Put both sides in key order
    #[arg(long)]
    sorted: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Dataset {
    CacheFit,
    CacheExceed,
}

impl Named for Dataset {
    const NAMES: &[(&str, Self)] =
        &[("cache-fit", Self::CacheFit), ("cache-exceed", Self::CacheExceed)];
}

/// The length of a side.
#[derive(Clone, Copy)]
enum Length {
    Rows(usize),
    Bytes(usize),
}

impl Length {
    fn rows(self, key_bits: u32) -> usize {
        match self {
            Self::Rows(rows) => rows,
            Self::Bytes(bytes) => bytes / (key_bits as usize / 4),
        }
    }
}

fn parse_length(text: &str) -> Result<Length, &'static str> {
    if text.ends_with(['K', 'k', 'M', 'm', 'G', 'g']) {
        return Err("that could be rows or bytes: write the number out, or end it in B");
    }
    text.parse().map(Length::Rows).or_else(|_| {
        text.parse()
            .map(|Size(bytes)| Length::Bytes(bytes))
            .ok()
            .filter(|_| text.ends_with(['B', 'b']))
            .ok_or("expected a number of rows, or a size such as 100MiB")
    })
}

fn up_to(limit: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| (0.0..=limit).contains(number));
        number.ok_or_else(|| format!("expected a number from 0 to {limit}"))
    }
}

impl WorkloadOptions {
    pub(super) fn generate(&self, seed: u64) -> Result<JoinData> {
        let fits = |length: &Length| length.rows(self.key_bits) <= MAX_ROWS;
        ensure!(
            self.build.iter().chain(&self.probe).all(fits),
            NoRoom(format!("a side can have at most {MAX_ROWS} rows"))
        );
        let generate =
            if self.key_bits == 64 { JoinData::generate::<u64> } else { JoinData::generate::<u32> };
        generate(self.workload(seed))
    }

    fn workload(&self, seed: u64) -> Workload {
        let [build_rows, probe_rows] = match self.dataset {
            Dataset::CacheFit => Workload::CACHE_FIT.rows(),
            Dataset::CacheExceed => Workload::CACHE_EXCEED.rows(),
        };
        let rows = |length: Length| length.rows(self.key_bits) as u32;
        Workload::new(self.build.map_or(build_rows, rows), self.probe.map_or(probe_rows, rows))
            .with_keys(self.keys)
            .with_skew(self.zipf)
            .with_selectivity(self.selectivity)
            .with_duplicates(self.duplicates)
            .with_sorted(self.sorted)
            .with_seed(seed)
    }

    pub(super) fn fields(&self) -> Value {
        json!({
            "dataset": if self.build.or(self.probe).is_some() { "custom" } else { self.dataset.word() },
            "keys": self.keys.word(),
            "key_bits": self.key_bits,
            "zipf": self.zipf,
            "selectivity": self.selectivity,
            "duplicates": self.duplicates,
            "sorted": self.sorted,
        })
    }
}

/// Both sides of a workload, and what their join must give.
pub(crate) struct JoinData {
    tuples: [Box<dyn Bytes>; 2],
    is_wide: bool,
    pub expected: Summary,
}

trait Bytes {
    fn bytes(&self) -> &[u8];
}

impl<K: Key, T: Deref<Target = [Tuple<K>]>> Bytes for T {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl JoinData {
    pub(super) fn generate<K: Key>(workload: Workload) -> Result<Self> {
        // The host has the data, and the enclave its own copy and as much again for scratch.
        let rows: usize = workload.rows().iter().map(|&rows| rows as usize).sum();
        let (size, room) = (Size(rows * size_of::<Tuple<K>>()), Size(default_memory_bytes() / 3));
        ensure!(
            size.0 <= room.0,
            NoRoom(format!("the data would take {size}, but this machine has room for {room}"))
        );
        let fill = |side: Input<'_, Tuple<K>>| side.to_buffer(&Context::default());
        // The answer draws every probe key once more, on a single thread.
        let (expected, (build, probe)) = rayon::join(
            || workload.expected(),
            || (fill((&workload.build()).into()), fill((&workload.probe()).into())),
        );
        Ok(Self::of([build?, probe?], expected))
    }

    pub(super) fn of<K: Key, T>(sides: [T; 2], expected: Summary) -> Self
    where
        T: Deref<Target = [Tuple<K>]> + 'static,
    {
        Self {
            tuples: sides.map(|side| Box::new(side) as _),
            is_wide: size_of::<K>() == 8,
            expected,
        }
    }

    pub(super) fn key_bits(&self) -> usize {
        if self.is_wide { 64 } else { 32 }
    }

    pub(super) fn rows(&self) -> [usize; 2] {
        self.tuples.each_ref().map(|side| side.bytes().len() / (self.key_bits() / 4))
    }

    /// Runs the benchmark that `describe` makes for the two sides.
    pub(super) fn measure(
        &self,
        runtime: &Runtime,
        describe: impl FnOnce([Span; 2]) -> JoinBench,
    ) -> Result<Timings> {
        let (sides, is_wide) =
            (self.tuples.each_ref().map(|side| Span::of(side.bytes())), self.is_wide);
        let task = Task::Bench(Benchmark::Join(JoinBench { sides, is_wide, ..describe(sides) }));
        // SAFETY: both sides are borrowed for the whole call.
        unsafe { Timings::measure(runtime, task, self.expected) }
    }

    /// As [`measure`](Self::measure), with both sides and the matches sealed.
    pub(super) fn measure_sealed(
        &self,
        runtime: &Runtime,
        slots: Slots,
        describe: impl FnOnce([Span; 2]) -> JoinBench,
    ) -> Result<Timings> {
        let (key, pair_bytes) = (*random_bytes()?, if self.is_wide { 16 } else { 8 });
        let (secret, match_bytes) = (
            sealstone_crypto::Key::of(&key),
            (self.expected.rows as usize).saturating_mul(pair_bytes),
        );
        // Each worker may leave a chunk unfilled, and an empty one ends the stream.
        let chunks = match_bytes / slots.chunk_bytes + runtime.settings().threads + 1;
        let (size, room) =
            (Size(chunks.saturating_mul(slots.start(1))), Size(default_memory_bytes() / 3));
        ensure!(
            size.0 <= room.0,
            NoRoom(format!("the matches would take {size}, but this machine has room for {room}"))
        );
        let mut output = vec![0_u64; slots.start(chunks) / 8];
        let seal = |side: usize| {
            anyhow::Ok(slots.seal(self.tuples[side].bytes(), &secret, &*random_bytes()?))
        };
        let sealed_sides = [seal(0)?, seal(1)?];

        let sides = sealed_sides.each_ref().map(|side| Span::of(side));
        let sealing =
            Sealing { key, chunk_bytes: slots.chunk_bytes, output: Span::of_mut(&mut output) };
        let task = Task::Bench(Benchmark::Join(JoinBench {
            is_wide: self.is_wide,
            sealing: Some(sealing),
            ..describe(sides)
        }));
        // SAFETY: both sides and the output are alive, and untouched, for the whole call.
        let mut timings =
            unsafe { Timings::measure(runtime, task, Summary { checksum: 0, ..self.expected }) }?;
        let summarise =
            if self.is_wide { sealed::summarise::<u64> } else { sealed::summarise::<u32> };
        let (found, expected) = (summarise(&mut output, &secret, slots)?, self.expected);
        ensure!(found == expected, "wrong answer: {found:?} instead of {expected:?}");
        timings.cold.summary = found;
        Ok(timings)
    }
}
