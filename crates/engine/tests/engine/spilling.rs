//! Statements that exceed their budget, and hosts that tamper with what has been spilled.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use sealstone_columnar::Type;
use sealstone_crypto::Key;
use sealstone_engine::{Disk, Settings, Shares};
use sealstone_operators::{Context, Error, Memory, Result, Serial};

use crate::tables::{Cell, Table, answer, answer_with, exact, table};

/// Does something to the bytes of a read, given the whole disk and the read's offset.
type Tamper = fn(&mut [u8], &[u8], usize);

#[derive(Default)]
pub(crate) struct TestDisk {
    pub(crate) bytes: Mutex<Vec<u8>>,
    accesses: AtomicUsize,
    /// At this access, a write fails or a read is tampered with.
    fault: Option<(usize, Tamper)>,
}

impl TestDisk {
    fn fault(&self) -> Option<Tamper> {
        let access = self.accesses.fetch_add(1, Relaxed);
        self.fault.filter(|fault| fault.0 == access).map(|fault| fault.1)
    }

    /// `settings`, with this as their disk.
    pub(crate) fn under<'a>(&'a self, settings: Settings<'a>) -> Settings<'a> {
        static KEY: LazyLock<Key> = LazyLock::new(|| Key::of(&[7; 32]));
        Settings { spill: Some((self, &KEY)), ..settings }
    }
}

impl Disk for TestDisk {
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (mut all, end) = (self.bytes.lock().unwrap(), offset as usize + bytes.len());
        let len = end.max(all.len());
        all.resize(len, 0);
        all[offset as usize..end].copy_from_slice(bytes);
        self.fault().map_or(Ok(()), |_| Err(Error::Stopped))
    }

    fn read(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        let all = self.bytes.lock().unwrap();
        to.copy_from_slice(&all[offset as usize..][..to.len()]);
        self.fault().inspect(|tamper| tamper(to, &all, offset as usize));
        Ok(())
    }
}

fn events(rows: i128) -> [Table; 1] {
    let names = (0..rows)
        .map(|row| Cell::Text(format!("a marker in row {}", row * 7919 % (rows / 2))))
        .collect();
    let columns = vec![
        ("id", Type::Integer, exact((0..rows).map(|row| row * 7919 % rows))),
        ("skewed", Type::Integer, exact((0..rows).map(|row| if row % 4 > 0 { 0 } else { row }))),
        ("name", Type::Text, names),
    ];
    [table("t", columns).in_groups_of(rows as usize / 40)]
}

const STATEMENTS: [&str; 9] = [
    "SELECT count(*), sum(a.id), max(b.name) FROM t a JOIN t b ON a.name = b.name",
    "SELECT count(*), count(b.name), sum(a.id) FROM t a LEFT JOIN t b ON a.id = b.skewed",
    "SELECT count(*), count(b.name) FROM (SELECT * FROM t WHERE id % 9 > 0) a LEFT JOIN t b ON a.skewed = b.id + 1",
    "SELECT count(*) FROM t a WHERE NOT EXISTS (SELECT * FROM t b WHERE b.skewed = a.id AND b.name > a.name)",
    "SELECT count(*), sum(b.id) FROM t a JOIN t b ON a.id BETWEEN b.id AND b.id + 1 AND a.name <> b.name",
    "SELECT count(*), sum(n), min(name) FROM (SELECT name, sum(id) AS n FROM t GROUP BY name)",
    "SELECT count(DISTINCT name), count(DISTINCT id) FROM t",
    "SELECT id FROM t ORDER BY skewed, name DESC",
    "SELECT id FROM t ORDER BY name LIMIT 3 OFFSET 90000",
];

#[test]
fn a_small_budget_changes_no_answer_and_the_disk_sees_no_value() {
    let tables = events(200_000);
    for sql in STATEMENTS {
        let (context, disk) = (
            Context::default().with_workers(&Serial).with_memory(Memory::with_limit(5 << 20)),
            TestDisk::default(),
        );
        let found = answer_with(&tables, sql, disk.under(Settings::new(&context)));
        assert!(found == answer(&tables, sql), "{sql} gave {found:.200}");
        let bytes = disk.bytes.into_inner().unwrap();
        assert!(
            !bytes.is_empty() && !bytes.windows(8).any(|window| window == b"a marker"),
            "{sql}"
        );
        assert_eq!(context.memory().used_bytes(), 0);
    }
    assert!(
        answer_with(
            &tables,
            STATEMENTS[7],
            Settings::new(&Context::default().with_memory(Memory::with_limit(5 << 20)))
        )
        .starts_with("out of memory")
    );
}

#[test]
fn an_altered_dropped_or_replayed_chunk_and_a_failed_write_are_errors() {
    let tampers: [Tamper; 3] = [
        |read, _, _| read[read.len() / 2] ^= 1,
        |read, _, _| read.fill(0),
        |read, all, offset| {
            read.copy_from_slice(
                &all[if offset == 0 { all.len() - read.len() } else { 0 }..][..read.len()],
            )
        },
    ];
    let (tables, context) = (events(400), Context::default().with_workers(&Serial));
    let settings = Settings {
        shares: Some(Shares { retained_bytes: 0, task_bytes: 1 << 10 }),
        ..Settings::new(&context)
    };
    for sql in [STATEMENTS[0], STATEMENTS[5], STATEMENTS[7]] {
        let sound = TestDisk::default();
        assert_eq!(answer_with(&tables, sql, sound.under(settings)), answer(&tables, sql));
        let mut noticed = 0;
        for access in (0..sound.accesses.into_inner()).step_by(7) {
            let disk =
                TestDisk { fault: Some((access, tampers[access % 3])), ..TestDisk::default() };
            let found = answer_with(&tables, sql, disk.under(settings));
            noticed += usize::from(found.ends_with("have been altered or lost"));
            assert!(
                found.ends_with("have been altered or lost") || found == Error::Stopped.to_string(),
                "{sql} gave {found}"
            );
        }
        assert!(noticed > 5);
    }
}
