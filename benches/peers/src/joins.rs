//! The join workloads.

use anyhow::{Result, ensure};
use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::{Method, Summary};
use sealstone_operators::{Context, Input, Join, Key, Memory, Tuple, baseline};

use crate::Options;
use crate::answer::Expected;
use crate::contest::{Contestant, Outcome, Role, Run};
use crate::process::{self, Peer};
use crate::task::{Kind, Task};

/// How a workload differs from a checksum over distinct, sparse, 32-bit keys in random order.
#[derive(Clone, Copy, PartialEq)]
enum Twist {
    None,
    Dense,
    Selective,
    Skewed,
    ManyToMany,
    Wide,
    Sorted,
    Materialised,
}

const FIT: [u32; 2] = Workload::CACHE_FIT.rows();
const WORKLOADS: &[(&str, [u32; 2], Twist)] = &[
    ("cache-exceed, sparse", Workload::CACHE_EXCEED.rows(), Twist::None),
    ("cache-exceed, dense", Workload::CACHE_EXCEED.rows(), Twist::Dense),
    ("cache-fit, sparse", FIT, Twist::None),
    ("cache-fit, dense", FIT, Twist::Dense),
    ("10,000 build rows", [10_000, FIT[1]], Twist::None),
    ("1% selectivity", FIT, Twist::Selective),
    ("Zipf 0.99", FIT, Twist::Skewed),
    ("many-to-many", FIT, Twist::ManyToMany),
    ("64-bit keys", FIT, Twist::Wide),
    ("sorted", FIT, Twist::Sorted),
    ("materialised", FIT, Twist::Materialised),
];

pub(crate) fn run(options: &Options) -> Result<Vec<Outcome>> {
    let run = |&(name, rows, twist): &(&str, [u32; 2], Twist)| {
        let workload = Workload::new(rows[0] / options.shrink, rows[1] / options.shrink)
            .with_keys(if twist == Twist::Dense { Keys::Dense } else { Keys::Sparse })
            .with_selectivity(if twist == Twist::Selective { 0.01 } else { 1.0 })
            .with_skew(if twist == Twist::Skewed { 0.99 } else { 0.0 })
            .with_duplicates(if twist == Twist::ManyToMany { 4 } else { 1 })
            .with_sorted(twist == Twist::Sorted);
        let contest = if twist == Twist::Wide { contest::<u64> } else { contest::<u32> };
        contest(&format!("join: {name}"), workload, twist, options)
    };
    WORKLOADS.iter().filter(|(name, ..)| options.wants(&format!("join: {name}"))).map(run).collect()
}

fn contest<K: Key>(
    name: &str,
    workload: Workload,
    twist: Twist,
    options: &Options,
) -> Result<Outcome> {
    let build = Input::from(&workload.build::<K>()).to_buffer(&Context::default())?;
    let probe = Input::from(&workload.probe::<K>()).to_buffer(&Context::default())?;
    let (build, probe, expected) = (&*build, &*probe, workload.expected());
    let materialise = twist == Twist::Materialised;

    let ours = |method: Method, context: &Context<'_>| {
        let join = Join::new(build, probe).algorithm(&method).using(context);
        if materialise {
            Run::of(|| Ok(join.rows()?), |rows| words(summarise(rows.iter())))
        } else {
            Run::of(|| Ok(join.summary()?), words)
        }
    };
    let [usual, other, copying] = [(); 3].map(|()| Context::default());
    let small = Context::default().with_memory(Memory::unlimited().with_huge_pages(false));
    let others = Method::ALL.iter().filter(|m| ![Method::Auto, Method::NestedLoop].contains(m));
    let named = |name: &str| *Method::ALL.iter().find(|m| m.name() == name).expect("it was listed");
    let copy = |side: &[Tuple<K>]| baseline::copy(side.into(), &copying);
    let answer = Expected::Totals(words(expected));
    let mut contestants = vec![
        Contestant::new("auto", Role::Ours, answer.clone(), || ours(Method::Auto, &usual)),
        Contestant::new("Small pages", Role::Alternative, answer.clone(), || {
            ours(Method::Auto, &small)
        }),
        Contestant {
            name: "Our next best",
            role: Role::Alternative,
            variants: others.map(Method::to_string).collect(),
            run: Box::new(|name| ours(named(name), &other)),
            expected: answer.clone(),
        },
        Contestant::new("Copy", Role::Alternative, Expected::Totals(Vec::new()), || {
            Run::of(|| Ok((copy(build)?, copy(probe)?)), |_| Vec::new())
        }),
    ];

    let folder = tempfile::tempdir()?;
    let (sorted, distinct) = (twist == Twist::Sorted, twist != Twist::ManyToMany);
    let task = Task {
        threads: options.threads(),
        folder: folder.path().into(),
        bits: 8 * size_of::<K>(),
        kind: Kind::Join { materialise, sorted, distinct },
    };
    for (table, tuples) in [("build", build), ("probe", probe)] {
        let (keys, payloads): (Vec<K>, Vec<K>) = tuples.iter().map(|t| (t.key, t.payload)).unzip();
        task.write(&format!("{table}.key"), &keys)?;
        task.write(&format!("{table}.payload"), &payloads)?;
    }
    let peers = [Peer::Duckdb, Peer::Polars, Peer::Hashbrown];
    contestants.extend(process::start(&peers, &task, &totals(build, probe, expected)?, options)?);
    drop(folder);
    Ok(Outcome::of(name, &mut contestants, options.runs))
}

/// What the peers must answer. They are spared the multiplications of the checksum.
fn totals<K: Key>(build: &[Tuple<K>], probe: &[Tuple<K>], expected: Summary) -> Result<[u64; 3]> {
    let rows = Join::new(build, probe).rows()?;
    ensure!(summarise(rows.iter()) == expected, "the join differs from the generator's answer");
    Ok(rows.iter().fold([0; 3], |[count, lefts, rights], (left, right)| {
        [count + 1, lefts + left.into(), rights + right.map_or(0, K::into)]
    }))
}

fn summarise<K: Key>(rows: impl Iterator<Item = (K, Option<K>)>) -> Summary {
    rows.map(|(left, right)| Summary::of_row(left.into(), right.map(K::into))).sum()
}

fn words(summary: Summary) -> Vec<u64> {
    vec![summary.rows, summary.checksum]
}
