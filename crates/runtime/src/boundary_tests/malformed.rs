//! Messages and pointers that are damaged at random.
//!
//! All that the enclave is given lies in one arena. It may write only to the mailbox, and a page
//! that faults lies on either side. A pointer to memory that the host has not mapped is never sent:
//! that faults on any SGX machine, and harms only the host.

use std::ops::Range;
use std::slice;

use memmap2::{MmapMut, MmapRaw};
use sealstone_operators::JoinKind;
use sealstone_operators::join::Method;
use sealstone_protocol::sql::{ColumnInfo, FileTable, Parts, Statement, TableInfo, Type};
use sealstone_protocol::{
    Benchmark, Bounds, Call, ColumnData, Entry, Failure, JoinBench, Layout, MemoryBench, Placement,
    Query, Refusal, Request, Response, ScanBench, ScanOutput, Settings, Span, Task, VERSION,
    mailbox,
};

use super::{Random, Subject};

const MESSAGES: usize = 100_000;

const PAGE: usize = 4096;
/// Ascending words, fit to be text offsets, and then random bytes.
const DATA: Range<usize> = PAGE..3 * PAGE;
const MAILBOX: Range<usize> = {
    let end = (DATA.end + 8 * mailbox::WORDS).next_multiple_of(PAGE) + PAGE;
    end - 8 * mailbox::WORDS..end
};

struct Attacker {
    random: Random,
    arena: MmapRaw,
    inside: u64,
}

impl Attacker {
    fn new(inside: u64) -> Self {
        let (mut random, mut arena) = (Random(7), MmapMut::map_anon(MAILBOX.end + PAGE).unwrap());
        for (word, index) in
            bytemuck::cast_slice_mut::<_, u64>(&mut arena[DATA]).iter_mut().zip(0..)
        {
            *word = if index < 512 { index / 2 } else { random.next() };
        }
        let arena = MmapRaw::from(arena);
        // Reading the data is allowed, and nothing else outside the mailbox's own pages.
        for (pages, protection) in [
            (0..PAGE, libc::PROT_NONE),
            (DATA, libc::PROT_READ),
            (MAILBOX.end..MAILBOX.end + PAGE, libc::PROT_NONE),
        ] {
            // SAFETY: the pages are the arena's, to which no reference exists.
            let result = unsafe {
                libc::mprotect(arena.as_mut_ptr().add(pages.start).cast(), pages.len(), protection)
            };
            assert_eq!(result, 0);
        }
        Self { random, arena, inside }
    }

    fn address(&self, offset: usize) -> u64 {
        self.arena.as_ptr().expose_provenance() as u64 + offset as u64
    }

    /// A span of at least a word that the enclave must refuse.
    fn forbidden(&mut self, bytes: u64) -> Span {
        let (inside, data, slack) =
            (self.inside, self.address(DATA.start), self.random.below(8) as u64);
        let (address, bytes) = self.random.pick(&[
            (slack, bytes),
            (inside + slack, bytes),
            (data.min(inside), data.abs_diff(inside) + bytes),
            (u64::MAX - slack, bytes),
            (1 << 63, bytes),
            (data, u64::MAX - slack),
            (data, 1 << 63),
        ]);
        Span { address, bytes }
    }

    /// A pointer that the enclave must refuse.
    fn forbidden_address(&mut self) -> u64 {
        let slack = self.random.below(8) as u64;
        self.random.pick(&[slack, self.inside + slack, self.inside - 8, u64::MAX - slack, 1 << 63])
    }

    /// Mostly `bytes` of the data, sometimes up against its end, and sometimes something else.
    fn span(&mut self, bytes: usize) -> Span {
        let bytes = if self.random.below(12) == 0 { self.random.below(300) } else { bytes };
        let anywhere = DATA.start + self.random.below(DATA.len() - bytes);
        let start = self.random.pick(&[DATA.start, DATA.start, DATA.end - bytes, anywhere]);
        match self.random.below(16) {
            0 => self.forbidden(bytes.max(8) as u64),
            _ => Span { address: self.address(start), bytes: bytes as u64 },
        }
    }

    fn column(&mut self, rows: usize) -> ColumnData {
        let text = Layout::Text { offsets: self.span(8 * (rows + 1)) };
        let layouts = [
            (Layout::I8, 1),
            (Layout::U16, 2),
            (Layout::Date, 4),
            (Layout::F32, 4),
            (Layout::I64, 8),
            (Layout::U64, 8),
            (text, 1),
        ];
        let (layout, width) = self.random.pick(&layouts);
        let validity = (self.random.below(2) == 0).then(|| self.span(8 * rows.div_ceil(64)));
        ColumnData { layout, values: self.span(rows * width), validity }
    }

    fn request(&mut self, settings: Settings) -> Request {
        let settings = Settings {
            threads: self.random.pick(&[1, 1, 1, 1, 2, 3, 0, usize::MAX]),
            memory_bytes: self.random.pick(&[usize::MAX, usize::MAX, usize::MAX, 5000, 0]),
            cache_bytes: self.random.pick(&[0, 1 << 20, usize::MAX]),
            placement: self.random.pick(&[Placement::Inside, Placement::Outside]),
            ..settings
        };
        let (rows, algorithm) = (self.random.below(70), self.random.pick(Method::ALL).tuned());
        let (count_only, runs) = (self.random.below(16) > 0, self.random.pick(&[0, 1, u32::MAX]));
        let task = match self.random.below(10) {
            // A run that is not refused takes too long to be made so often.
            9 => {
                let (words, runs) = self.random.pick(&[(0, 1), (usize::MAX, 1), (9, u32::MAX)]);
                Task::Bench(Benchmark::Memory(MemoryBench {
                    words,
                    is_write: count_only,
                    seed: 0,
                    runs,
                }))
            }
            8 => Task::Sql(self.statement(rows, runs)),
            0 => Task::Bench(Benchmark::Join(JoinBench {
                runs,
                is_own: !count_only,
                ..JoinBench::new([self.span(8 * rows), self.span(80)], algorithm)
            })),
            1 => {
                let (bits, high) = (self.random.pick(&[8, 16, 32, 64, 0]), self.random.next());
                Task::Bench(Benchmark::Scan(ScanBench {
                    column: self.span(8 * rows),
                    bits,
                    high,
                    output: ScanOutput::RowIds,
                    runs,
                }))
            }
            2 | 3 => {
                let bounds = [
                    Bounds::Integers(i128::MIN, 9),
                    Bounds::Integers(i128::MAX, 0),
                    Bounds::Floats(f64::NAN, 1e300),
                ];
                let query =
                    Query::Scan { column: self.column(rows), bounds: self.random.pick(&bounds) };
                Task::Query { query, count_only }
            }
            _ => {
                let keys = (0..self.random.below(3)).map(|_| {
                    let (left, other) = (self.column(rows), self.column(rows));
                    [left, self.random.pick(&[left, other])]
                });
                let keys = keys.collect();
                Task::Query {
                    query: Query::Join { kind: self.random.pick(JoinKind::ALL), algorithm, keys },
                    count_only,
                }
            }
        };
        Request { settings, task }
    }

    fn statement(&mut self, rows: usize, runs: u32) -> Statement {
        use Type::*;
        let columns = ["a", "b"].map(|name| {
            let kind = self.random.pick(&[
                Integer,
                Integer,
                Decimal(2),
                Decimal(99),
                Float,
                Type::Real,
                Type::Timestamp { has_nanos: true, is_utc: true },
                Text,
                Date,
                Boolean,
                Null,
            ]);
            let number = self.random.pick(&[
                None,
                None,
                None,
                None,
                Some(Integer),
                Some(Text),
                Some(Decimal(99)),
            ]);
            ColumnInfo { number, ..ColumnInfo::new(name, Ok((kind, self.column(rows)))) }
        });
        let text = self.random.pick(&[
            "SELECT a, max(b) FROM t GROUP BY a ORDER BY 2",
            "SELECT CAST(t.b AS TEXT) FROM t LEFT JOIN t u USING (a)",
            "EXPLAIN ANALYZE SELECT a * b FROM t WHERE a > 1",
        ]);
        Statement {
            sql: text.into(),
            tables: vec![TableInfo { name: "t".into(), rows, columns: columns.into() }],
            files: Vec::from_iter((self.random.below(8) == 0).then(|| FileTable {
                name: "f".into(),
                parts: Parts {
                    files: vec![self.span(rows)],
                    paths: {
                        let any = self.span(rows);
                        self.random.pick(&[Span::of(b"k=1/f\0"), any])
                    },
                },
                keys: Vec::new(),
            })),
            rules: Vec::new(),
            allows_unauthenticated: false,
            versions: Vec::from_iter((self.random.below(2) == 0).then(|| ("t".into(), [1; 32]))),
            entropy: sealstone_crypto::Key::of(&[0; 32]),
            ticks_per_second: self.random.pick(&[1e9, 0.0, f64::NAN]),
            runs: self.random.pick(&[None, Some(runs)]),
        }
    }

    fn damage(&mut self, bytes: &mut Vec<u8>) {
        for _ in 0..self.random.below(3) {
            let (at, byte) = (self.random.below(bytes.len().max(1)), self.random.next() as u8);
            match self.random.below(5) {
                0 => bytes.truncate(at),
                1 => bytes.insert(at, byte),
                2 => _ = bytes.splice(at..at, [0xff; 9]),
                _ => bytes.iter_mut().skip(at).take(1).for_each(|old| *old ^= 1 << (byte % 8)),
            }
        }
    }

    /// Whether the damage has made a valid request that the processor, and not the enclave, would
    /// object to.
    fn is_unfair(&self, bytes: &[u8], settings: Settings) -> bool {
        let Ok(request) = postcard::from_bytes::<Request>(bytes) else { return false };
        let of_column = |column: &ColumnData| {
            let offsets =
                if let Layout::Text { offsets } = column.layout { Some(offsets) } else { None };
            [Some(column.values), column.validity, offsets].into_iter().flatten()
        };
        let spans: Vec<Span> = match &request.task {
            Task::Identify => Vec::new(),
            Task::Sql(statement) => {
                let columns = statement.tables.iter().flat_map(|table| &table.columns);
                columns
                    .flat_map(|column| &column.contents)
                    .flat_map(|(_, data)| of_column(data))
                    .chain(
                        statement.files.iter().flat_map(|table| {
                            [&table.parts.files[..], &[table.parts.paths]].concat()
                        }),
                    )
                    .collect()
            }
            // Two would end the enclave's obedience, and the last have it write anywhere.
            Task::Serve(_)
            | Task::Store(_)
            | Task::Bench(Benchmark::Join(JoinBench { sealing: Some(_), .. })) => return true,
            Task::Bench(Benchmark::Memory(_)) => Vec::new(),
            Task::Bench(Benchmark::Join(bench)) => bench.sides.to_vec(),
            Task::Bench(Benchmark::Scan(ScanBench { column, .. })) => vec![*column],
            Task::Query { query: Query::Scan { column, .. }, .. } => of_column(column).collect(),
            Task::Query { query: Query::Join { keys, .. }, .. } => {
                keys.iter().flatten().flat_map(of_column).collect()
            }
        };
        let is_unmapped = |&Span { address, bytes }: &Span| {
            let end = address.saturating_add(bytes);
            let is_data = self.address(DATA.start) <= address && end <= self.address(DATA.end);
            let is_forbidden =
                address < 8 || end >= 1 << 63 || (address <= self.inside + 8 && self.inside < end);
            bytes > 0 && !is_data && !is_forbidden
        };
        request.settings.instruction_set > settings.instruction_set || spans.iter().any(is_unmapped)
    }

    fn mailbox(&mut self) -> &mut [u64] {
        // SAFETY: these words are writable, and no enclave is running.
        unsafe {
            slice::from_raw_parts_mut(
                self.arena.as_mut_ptr().add(MAILBOX.start).cast(),
                mailbox::WORDS,
            )
        }
    }
}

#[test]
fn malformed_messages_and_pointers_are_refused_without_harm() {
    for subject in Subject::all() {
        let (runtime, mut attacker) = (subject.runtime(1), Attacker::new(subject.inside));
        let (mut answered, mut invalid, mut refused) = (0, 0, 0);
        while invalid + refused < MESSAGES {
            let mut request = postcard::to_allocvec(&attacker.request(runtime.settings)).unwrap();
            attacker.damage(&mut request);
            if attacker.is_unfair(&request, runtime.settings) {
                continue;
            }
            let mailbox = attacker.address(MAILBOX.start);
            let mut call = Call { version: VERSION, request: Span::of(&request), mailbox, seat: 0 };
            let (mut address, mut must_refuse) = (None, true);
            match attacker.random.below(24) {
                0 => address = Some(attacker.forbidden_address()),
                1 => call.mailbox = attacker.forbidden_address(),
                2 => call.mailbox += 1 + attacker.random.below(7) as u64,
                3 => (call.request, must_refuse) = (attacker.forbidden(64), false),
                _ => must_refuse = false,
            }
            if must_refuse {
                let entry = attacker.random.pick(&[Entry::Lead, Entry::Work]);
                let address = address.unwrap_or(Span::of(slice::from_ref(&call)).address);
                assert_eq!(subject.enter(entry as _, address), Refusal::InvalidParameter as u32);
                refused += 1;
                continue;
            }

            // Nobody empties the arena's mailbox, so a request for rows takes the usual way.
            let is_posting = |request: Request| {
                matches!(request.task, Task::Query { count_only: false, .. } | Task::Sql(_))
            };
            let response = if postcard::from_bytes(&request).is_ok_and(is_posting) {
                // SAFETY: the request is alive, and points to nothing that is not mapped.
                unsafe { runtime.exchange(call.request, &mut |_| Ok(()), &|| Ok(())) }.unwrap()
            } else {
                attacker.mailbox()[..mailbox::MESSAGE].fill(0);
                assert_eq!(
                    subject.enter(Entry::Lead as _, Span::of(slice::from_ref(&call)).address),
                    0
                );
                let words = attacker.mailbox();
                assert_eq!([words[mailbox::POSTED], words[mailbox::ABORTED]], [1, 0]);
                let header = mailbox::Header::unpack(words[mailbox::Header::index(0)]);
                bytemuck::cast_slice(&words[mailbox::MESSAGE..])[..header.bytes].to_vec()
            };
            match postcard::from_bytes::<Response>(&response).unwrap() {
                Err(Failure::Invalid(_)) => invalid += 1,
                _ => answered += 1,
            }
        }
        // SAFETY: these bytes between the data and the mailbox are readable.
        let gap = unsafe {
            slice::from_raw_parts(attacker.arena.as_ptr().add(DATA.end), MAILBOX.start - DATA.end)
        };
        assert!(gap.iter().all(|&byte| byte == 0));
        assert!(answered > MESSAGES / 20, "only {answered} requests got as far as the operators");
        subject.assert_still_works();
    }
}
