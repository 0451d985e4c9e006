//! Statements in stages, with a scheduler that may do anything to their packets.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sealstone_columnar::Type;
use sealstone_crypto::sealed::{Header, Stream};
use sealstone_crypto::{Key, digest};
use sealstone_engine::{Error, Packets, Settings, Staged, bind_with_rules};
use sealstone_operators::Context;
use sealstone_protocol::cluster::{Label, Stage};
use sealstone_protocol::rules::Rules;

use crate::spilling::TestDisk;
use crate::statements::Random;
use crate::tables::{Cell, Table, answer, as_text, decode, erased, exact, table, threshold};

type Sent = Vec<Vec<u8>>;

#[derive(Clone, Copy)]
pub(crate) struct Cluster<'a> {
    pub(crate) tables: &'a [Table],
    pub(crate) rules: &'a [Rules],
    pub(crate) settings: Settings<'a>,
    pub(crate) partitions: usize,
    pub(crate) small_rows: u64,
    pub(crate) run: u8,
}

struct Sorted(Sent);

impl Packets for Sorted {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn read(&self, index: usize, to: &mut [u8]) -> Option<usize> {
        let packet = self.0.get(index)?;
        to.get_mut(..packet.len())?.copy_from_slice(packet);
        Some(packet.len())
    }
}

fn label(packet: &[u8]) -> Label {
    Label::of(packet).unwrap()
}

/// What an honest scheduler brings for a `task` of `stage`.
fn routed(all: &Sent, stage: &Stage, task: usize) -> Sent {
    let is_for_it = |packet: &&Vec<u8>| {
        let Label { stage: from, partition, .. } = label(packet);
        stage.inputs.contains(&(from as usize))
            && [Label::BROADCAST, task as u32].contains(&partition)
    };
    all.iter().filter(is_for_it).cloned().collect()
}

impl<'a> Cluster<'a> {
    pub(crate) fn new(tables: &'a [Table], settings: Settings<'a>) -> Self {
        Self { tables, rules: &[], settings, partitions: 3, small_rows: 0, run: 0 }
    }

    /// Plans anew, as each enclave does, with hashes of its own until it has the run's key.
    fn planned<T>(
        &self,
        sql: &str,
        then: impl FnOnce(&Staged<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        static SEED: AtomicU64 = AtomicU64::new(0);
        let (tables, open, disk) = (erased(self.tables), Rules::default(), TestDisk::default());
        let rules = Vec::from_iter((0..tables.len()).map(|at| self.rules.get(at).unwrap_or(&open)));
        let bind = || bind_with_rules(&sql.into(), &tables, &rules);
        let settings = disk.under(Settings { seed: SEED.fetch_add(1, Relaxed), ..self.settings });
        let blueprint =
            Staged::blueprint(bind()?, &tables, settings, self.partitions, self.small_rows)?;
        then(&Staged::new(bind()?, &tables, settings, &blueprint, &Key::of(&[self.run; 32]))?)
    }

    fn stages(&self, sql: &str) -> Vec<Stage> {
        self.planned(sql, |staged| Ok(staged.stages()))
            .unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    fn task(&self, sql: &str, stage: usize, task: usize, input: Sent) -> Sent {
        static ATTEMPT: AtomicU64 = AtomicU64::new(0);
        let attempt = digest::hash(&ATTEMPT.fetch_add(1, Relaxed).to_le_bytes()).0;
        let mut sent = Vec::new();
        let send = &mut |packet: &[u8]| {
            sent.push(packet.to_vec());
            Ok(())
        };
        self.planned(sql, |staged| staged.run_task(stage, task, attempt, &Sorted(input), send))
            .unwrap();
        sent
    }

    /// `meddle` is given the stage, the task and the input of each task, and all that has been sent.
    fn run_with(
        &self,
        sql: &str,
        meddle: &mut dyn FnMut(usize, usize, &mut Sent, &Sent),
    ) -> Result<(Vec<Type>, Vec<Vec<Cell>>), Error> {
        let (stages, mut all) = (self.stages(sql), Sent::new());
        let mut input = |all: &Sent, stage: usize, task| {
            let mut own = routed(all, &stages[stage], task);
            meddle(stage, task, &mut own, all);
            own
        };
        let last = stages.len() - 1;
        for (position, stage) in stages[..last].iter().enumerate() {
            for task in 0..stage.tasks {
                all.extend(self.task(sql, position, task, input(&all, position, task)));
            }
        }
        let packets = Sorted(input(&all, last, 0));
        self.planned(sql, |staged| decode(&staged.fields(), |to| staged.finish(&packets, to)))
    }

    pub(crate) fn query(&self, sql: &str) -> Result<(Vec<Type>, Vec<Vec<Cell>>), Error> {
        self.run_with(sql, &mut |_, _, _, _| {})
    }

    fn answer_with(
        &self,
        sql: &str,
        meddle: &mut dyn FnMut(usize, usize, &mut Sent, &Sent),
    ) -> String {
        as_text(self.run_with(sql, meddle).map(|(_, rows)| rows))
    }
}

const JOINED: &str = "SELECT count(*), sum(a.v * b.v) FROM a JOIN b USING (k)";

fn two_tables(shift: i128) -> [Table; 2] {
    let of = |name, rows: i128| {
        let values = exact((0..rows).map(|row| (row + shift) * 7919 % 100_003));
        let columns = vec![("k", Type::Integer, exact(0..rows)), ("v", Type::Integer, values)];
        table(name, columns).in_groups_of(9000)
    };
    [of("a", 120_000), of("b", 90_000)]
}

#[test]
fn small_sides_stay_or_are_broadcast_and_large_ones_are_shuffled() {
    let (tables, context) = (two_tables(0), Context::default());
    let tasks = |sql: &str, small_rows| {
        let cluster = Cluster { small_rows, ..Cluster::new(&tables, Settings::new(&context)) };
        assert_eq!(cluster.answer_with(sql, &mut |_, _, _, _| {}), answer(&tables, sql), "{sql}");
        Vec::from_iter(cluster.stages(sql).iter().map(|stage| stage.tasks))
    };
    assert_eq!(tasks(JOINED, 200_000), [1]);
    assert_eq!(tasks(JOINED, 100_000), [3, 1]);
    assert_eq!(tasks(&format!("{JOINED} WHERE b.v < 900"), 1000), [3, 3, 1]);
    assert_eq!(tasks(JOINED, 1000), [3, 3, 3, 1]);
    // The join has brought each group together already.
    assert_eq!(tasks(&format!("SELECT count(*) FROM ({JOINED} GROUP BY b.k)"), 1000), [3, 3, 3, 1]);
    // Rows keep the order of their table.
    assert_eq!(tasks("SELECT k FROM a WHERE v < 50", 0), [3, 1]);
    assert_eq!(tasks("SELECT k FROM a WHERE v < 50 LIMIT 7 OFFSET 30", 0), [3, 1]);
    tasks("SELECT v % 5, first(k ORDER BY v % 2) FROM a GROUP BY 1 ORDER BY 1", 0);
    let rounds = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 5) \
        SELECT sum(v) FROM r JOIN a ON n = k";
    assert_eq!(tasks(rounds, 0), [1]);
}

#[test]
fn only_the_packets_of_one_whole_attempt_are_accepted() {
    let (tables, context) = (two_tables(0), Context::default());
    let cluster = Cluster::new(&tables, Settings::new(&context));
    let stages = cluster.stages(JOINED);
    let again =
        |cluster: Cluster<'_>| routed(&cluster.task(JOINED, 0, 0, Sent::new()), &stages[2], 1);
    let (retried, foreign) = (again(cluster), again(Cluster { run: 1, ..cluster }));
    let len = retried.len();
    assert!(len > 1 && foreign.len() > 1);
    let with = |meddle: &dyn Fn(&mut Sent, &Sent)| {
        cluster.answer_with(JOINED, &mut |stage, task, own, all| {
            if (stage, task) == (2, 1) {
                meddle(own, all);
            }
        })
    };
    assert_eq!(with(&|own, _| drop(own.splice(..len, retried.clone()))), answer(&tables, JOINED));

    let relabelled = |all: &Sent| {
        let mut others = routed(all, &stages[2], 0);
        others.iter_mut().for_each(|packet| packet[8] = 1);
        others
    };
    type Meddling<'a> = &'a dyn Fn(&mut Sent, &Sent);
    let cases: [Meddling<'_>; 13] = [
        &|own, _| drop(own.remove(0)),
        &|own, _| drop(own.remove(len - 1)),
        &|own, _| drop(own.pop()),
        &|own, _| drop(own.drain(..len)),
        &|own, _| own.insert(0, own[0].clone()),
        &|own, _| own.push(own[own.len() - 1].clone()),
        &|own, _| drop(own.splice(..0, retried.clone())),
        &|own, _| own[1] = retried[1].clone(),
        &|own, _| own.swap(0, 1),
        &|own, _| own[0].truncate(5),
        &|own, _| drop(own.splice(..len, foreign.clone())),
        &|own, all| *own = routed(all, &stages[2], 0),
        &|own, all| *own = relabelled(all),
    ];
    for (index, meddle) in cases.into_iter().enumerate() {
        assert!(with(meddle).contains("dropped, repeated, altered or misrouted"), "{index}");
    }
    for at in (0..76).step_by(4).chain([30_000]) {
        assert!(with(&|own, _| own[0][at] ^= 1).contains("altered"), "{at}");
    }
}

#[test]
fn attempts_that_differ_are_never_mixed() {
    let (tables, others, context) = (two_tables(0), two_tables(1), Context::default());
    let cluster = Cluster::new(&tables, Settings::new(&context));
    let differing = Cluster { tables: &others, ..cluster }.task(JOINED, 0, 0, Sent::new());
    let differing = routed(&differing, &cluster.stages(JOINED)[2], 1);
    let mixed = cluster.answer_with(JOINED, &mut |stage, task, own, _| {
        if (stage, task) == (2, 1) {
            own.retain(|packet| (label(packet).stage, label(packet).task) != (0, 0));
            own.splice(..0, differing.clone());
        }
    });
    assert!(mixed.contains("run twice, with different rows"), "{mixed}");
}

#[test]
fn a_failure_reaches_the_last_stage_without_its_value() {
    let names = Vec::from_iter((0..50).map(|row| Cell::Text(format!("secret {row}"))));
    let (tables, context) = ([table("t", vec![("name", Type::Text, names)])], Context::default());
    let sql = "SELECT CAST(name AS INT), count(*) FROM t GROUP BY 1";
    assert!(answer(&tables, sql).contains("secret"));
    let failure = Cluster::new(&tables, Settings::new(&context)).query(sql).unwrap_err();
    assert!(matches!(failure, Error::Value(text) if !text.contains("secret")));
}

/// Changes a word of a packet as only a holder of the key can, if that owns all tables.
fn forge(packet: &mut [u8], random: &mut Random) {
    let (ends, (head, body)) = (Label { position: 0, ..label(packet) }, packet.split_at_mut(72));
    let key = Key::of(&[0; 32]).derive("sealstone exchange", bytemuck::bytes_of(&ends));
    let stream = Stream::new(&key, head[16..48].try_into().unwrap());
    stream.open(0, &bytemuck::pod_read_unaligned::<Header>(&head[48..]), body).unwrap();
    let words = body.iter().rposition(|&byte| byte != 0).unwrap() / 8;
    for _ in 0..1 + random.below(2) {
        let word = &mut body.as_chunks_mut::<8>().0[1 + random.below(words)];
        match random.below(3) {
            0 => word[random.below(8)] ^= 1 << random.below(8),
            1 => *word = random.pick(&[i64::MIN, i64::MAX, -1, 0, 1, 2, 1 << 32]).to_le_bytes(),
            _ => word[random.pick(&[0, 4, 6])] = random.pick(&[0, 1, 2, 4, 8, 16]),
        }
    }
    head[48..].copy_from_slice(bytemuck::bytes_of(&stream.seal(0, true, body)));
}

#[test]
fn rows_that_an_owner_has_forged_cause_no_panic() {
    let rows = || (0..40).map(|row| (row % 9 > 0).then_some(row));
    let cells = |cell: fn(i128) -> Cell| rows().map(|row| row.map_or(Cell::Null, cell)).collect();
    let columns = vec![
        ("k", Type::Integer, cells(|row| Cell::Exact(row % 11))),
        ("d", Type::Date, cells(Cell::Exact)),
        ("f", Type::Float, cells(|row| Cell::Float(row as f64))),
        ("s", Type::Text, cells(|row| Cell::Text(format!("name {}", row % 5)))),
    ];
    let (tables, rules) = ([table("t", columns)], [threshold(4, Some("k"))]);
    let context = Context::default().with_workers(&sealstone_operators::Serial);
    let statements = [
        (0, "SELECT a.s, year(b.d), a.f < b.k FROM t a LEFT JOIN t b USING (k) ORDER BY 1, 2"),
        (
            0,
            "SELECT count(*), max(a.s) FROM t a JOIN t b ON a.s = b.s WHERE a.s LIKE b.s OR a.d < b.d",
        ),
        (0, "SELECT s, k > 3, sum(f), stddev(f), min(s), max(d), count(*) FROM t GROUP BY 1, 2"),
        (0, "SELECT upper(s), sum(k) OVER (PARTITION BY s ORDER BY d) FROM t"),
        (1, "SELECT s, sum(f) FROM t GROUP BY s"),
    ];
    let (random, mut answers) = (&mut Random(1), 0);
    let rounds =
        std::env::var("SEALSTONE_FUZZ_ROUNDS").map_or(1000, |rounds| rounds.parse().unwrap());
    for (ruled, sql) in statements.into_iter().cycle().take(rounds) {
        let cluster = Cluster::new(&tables, Settings::new(&context));
        let cluster = Cluster { rules: &rules[..ruled], partitions: 1, ..cluster };
        let forged_stage = 1 + random.below(cluster.stages(sql).len() - 1);
        let mut meddle = |stage, _, own: &mut Sent, _: &Sent| {
            if stage == forged_stage && !own.is_empty() {
                let at = random.below(own.len());
                forge(&mut own[at], random);
            }
        };
        answers += usize::from(cluster.run_with(sql, &mut meddle).is_ok());
    }
    assert!(answers > rounds / 10 && answers < rounds * 9 / 10, "{answers}");
}
