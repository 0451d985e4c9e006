//! A host that relays frames and files as it likes.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::encryption::encrypt::FileEncryptionProperties;
use parquet::file::properties::WriterProperties;
use sealstone_crypto::channel::{self, Channel, Handshake, Identity};
use sealstone_crypto::sealed::Slots;
use sealstone_crypto::{Key, Public, digest};
use sealstone_operators::join::Method;
use sealstone_protocol::client::{Grant, Order, Reply};
use sealstone_protocol::relay::{MAX_CONNECTIONS, Offer, Relay, Relayed};
use sealstone_protocol::sql::Keys;
use sealstone_protocol::{Answer, JoinBench, Request, Response, Sealing, Span, Task};

use super::{Kind, Random, Runtime, Subject, ask, self_join};
use crate::runtime::bytes_of;

const MARKER: &str = "a value that only its analyst may see";
const OWNER: &[u8; 32] = b"thirty-two bytes of the owner's ";
const ANALYST: &[u8; 32] = b"and as many of the analyst's key";

fn public(key: &[u8; 32]) -> Public {
    Identity::of(&Key::of(key)).public()
}

/// Of several blocks, all of which a query reads.
fn table() -> Vec<u8> {
    let values = StringArray::from_iter_values((0..5000).map(|row| format!("{MARKER} {row}")));
    let batch = RecordBatch::try_from_iter([("secret", Arc::new(values) as _)]).unwrap();
    let keys = FileEncryptionProperties::builder(OWNER.into()).build().unwrap();
    let properties = WriterProperties::builder().with_file_encryption_properties(keys).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn blocks(file: &[u8]) -> Vec<[u8; 32]> {
    file.chunks(digest::BLOCK_BYTES).map(|block| digest::hash(block).0).collect()
}

struct Host {
    runtime: Runtime,
    public: Public,
    file: Vec<u8>,
    /// Every request, message and response.
    crossed: RefCell<Vec<u8>>,
}

struct Client<'a> {
    host: &'a Host,
    connection: usize,
    channel: Channel,
}

impl Host {
    fn start(subject: &Subject) -> Self {
        let mut host = Self {
            runtime: subject.runtime(2),
            public: Public([0; 32]),
            file: table(),
            crossed: RefCell::default(),
        };
        let target = (subject.kind == Kind::Sim).then(|| vec![0; 512]);
        let (Some(Relayed::Started { public, report }), _) =
            host.relay(Relay::Start { entropy: [0; 32], target })
        else {
            panic!("it has not started")
        };
        assert_eq!(report.is_some(), subject.kind == Kind::Sim);
        report.inspect(|report| assert_eq!(report[320..384], channel::report_data(public)));
        host.public = public;
        host
    }

    /// What the enclave says, unless it refuses the request, and the frames that it posts.
    fn relay(&self, relay: Relay) -> (Option<Relayed>, Vec<Vec<u8>>) {
        let request = Request { settings: self.runtime.settings, task: Task::Serve(relay) };
        let (request, mut frames) = (postcard::to_allocvec(&request).unwrap(), Vec::new());
        let mut keep = |message: &[u32]| {
            self.crossed.borrow_mut().extend(bytemuck::cast_slice(message));
            bytes_of(message).map(|frame| frames.push(frame.to_vec()))
        };
        // SAFETY: the tests keep their frames and files alive.
        let response = unsafe { self.runtime.exchange(Span::of(&request), &mut keep) }.unwrap();
        self.crossed.borrow_mut().extend(request.iter().chain(&response));
        let answer = postcard::from_bytes::<Response>(&response).unwrap().ok();
        (
            answer.map(
                |answer| if let Answer::Relayed(relayed) = answer { relayed } else { panic!() },
            ),
            frames,
        )
    }

    fn frame(&self, connection: usize, frame: &[u8]) -> (Option<Relayed>, Vec<Vec<u8>>) {
        self.crossed.borrow_mut().extend(frame);
        self.relay(Relay::Frame { connection, frame: Span::of(frame) })
    }

    fn connect(&self, connection: usize, key: &[u8; 32]) -> Client<'_> {
        self.relay(Relay::Close { connection });
        let mut handshake =
            Handshake::initiate(&Identity::of(&Key::of(key)), self.public, Key::of(&[1; 32]));
        let (_, frames) = self.frame(connection, &handshake.write().unwrap());
        handshake.read(&frames[0]).unwrap();
        let (_, frames) = self.frame(connection, &handshake.write().unwrap());
        let mut client = Client { host: self, connection, channel: handshake.finish().unwrap() };
        assert_eq!(client.read(frames), Ok(Vec::new()));
        client
    }

    fn digest(&self) -> Public {
        digest::of_table(&[self.file.len() as u64], &blocks(&self.file))
    }

    fn grant(&self) -> Order {
        let keys = Keys { footer: Key::of(OWNER), columns: Vec::new(), aad_prefix: None };
        let analysts = BTreeSet::from([public(ANALYST)]);
        Order::Grant(Grant {
            name: "t".into(),
            digest: self.digest(),
            keys,
            analysts,
            statements: None,
            others: Vec::new(),
            oblivious: None,
        })
    }

    fn query(&self, text: &str) -> Order {
        Order::Query {
            text: text.into(),
            tables: vec![("t".into(), digest::table_id(public(OWNER), self.digest()))],
        }
    }
}

impl Client<'_> {
    fn seal(&mut self, order: &Order) -> Vec<u8> {
        self.channel.seal(&postcard::to_allocvec(order).unwrap()).unwrap()
    }

    fn read(&mut self, frames: Vec<Vec<u8>>) -> Result<Vec<u8>, String> {
        let mut rows = Vec::new();
        for frame in frames {
            match postcard::from_bytes(&self.channel.open(&frame).unwrap()).unwrap() {
                Reply::Rows(part) | Reply::FixedRows(part) => rows.extend(part),
                Reply::Done => return Ok(rows),
                Reply::Refused(reason) => return Err(reason.into()),
            }
        }
        Err("no end".into())
    }

    /// Sends an order, as far as the enclave's asking for files.
    fn begin(&mut self, order: &Order) {
        assert_eq!(
            self.host.frame(self.connection, &self.seal(order)).0,
            Some(Relayed::Needs(vec!["t".into()]))
        );
    }

    fn offer(&mut self, parts: &[&[u8]], blocks: &[[u8; 32]]) -> Result<Vec<u8>, String> {
        let offer = Offer {
            parts: parts.iter().map(|part| Span::of(part)).collect(),
            blocks: Span::of(blocks),
        };
        let files = Relay::Files {
            connection: self.connection,
            tables: vec![Ok(offer)],
            ticks_per_second: 1e9,
        };
        self.read(self.host.relay(files).1)
    }

    fn finish(&mut self) -> Result<Vec<u8>, String> {
        self.offer(&[&self.host.file], &blocks(&self.host.file))
    }

    fn order(&mut self, order: &Order) -> Result<Vec<u8>, String> {
        match self.host.frame(self.connection, &self.seal(order)) {
            (Some(Relayed::Needs(_)), _) => self.finish(),
            (_, frames) => self.read(frames),
        }
    }
}

fn has(bytes: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(bytes, part).is_some()
}

#[test]
fn no_key_statement_or_value_crosses_and_the_host_gets_no_other_answer() {
    for subject in Subject::all() {
        let host = Host::start(&subject);
        host.connect(0, OWNER).order(&host.grant()).unwrap();
        let mut analyst = host.connect(1, ANALYST);
        assert!(has(
            &analyst.order(&host.query("SELECT secret FROM t")).unwrap(),
            MARKER.as_bytes()
        ));
        assert!(
            analyst
                .order(&host.query("SELECT CAST(secret AS INT) FROM t"))
                .unwrap_err()
                .contains(MARKER)
        );
        let crossed = host.crossed.take();
        assert!(crossed.len() > 200_000);
        assert!(
            ![&MARKER.as_bytes()[..8], OWNER, b"secret"].iter().any(|part| has(&crossed, part))
        );

        let (keys, start) = ([1_u32, 2], Relay::Start { entropy: [0; 32], target: None });
        let bench =
            Task::BenchJoin(JoinBench::new([Span::of(&keys); 2], Method::RadixHash.tuned()));
        for task in [Task::Identify, self_join(Span::of(&keys), true), bench, Task::Serve(start)] {
            assert!(ask(&host.runtime, task).unwrap_err().to_string().contains("it serves"));
        }
    }
}

#[test]
fn files_cannot_be_altered_swapped_dropped_or_added() {
    for subject in Subject::all() {
        let (host, other) = (Host::start(&subject), table());
        let (file, hashes) = (&*host.file, blocks(&host.file));
        host.connect(0, OWNER).order(&host.grant()).unwrap();
        let mut analyst = host.connect(1, ANALYST);
        let mut refusal = |parts: &[&[u8]], blocks: &[[u8; 32]]| {
            analyst.begin(&host.query("SELECT max(secret) FROM t"));
            analyst.offer(parts, blocks).unwrap_err()
        };
        const OTHERS: &str = "are not those of its owner";
        assert!(
            refusal(&[&other], &blocks(&other)).contains(OTHERS),
            "the same rows under the same key"
        );
        assert!(refusal(&[], &[]).contains(OTHERS));
        assert!(refusal(&[file, file], &hashes.repeat(2)).contains(OTHERS));
        assert!(refusal(&[&file[..file.len() - 1]], &hashes).contains(OTHERS));
        assert!(refusal(&[&other], &hashes).contains("not what its owner has granted"));
        for at in (0..file.len()).step_by(30_000) {
            let mut altered = file.to_vec();
            altered[at] ^= 1;
            assert!(
                refusal(&[&altered], &hashes).contains("not what its owner has granted"),
                "{at}"
            );
        }
    }
}

#[test]
fn nothing_that_is_held_back_outlasts_a_revocation() {
    for subject in Subject::all() {
        let host = Host::start(&subject);
        host.connect(0, OWNER).order(&host.grant()).unwrap();
        let [mut analyst, mut begun, mut unsent] =
            [(1, ANALYST), (2, OWNER), (3, OWNER)].map(|(at, key)| host.connect(at, key));
        analyst.begin(&host.query("SELECT count(*) FROM t"));
        begun.begin(&host.grant());
        host.connect(0, OWNER).order(&Order::Revoke("t".into())).unwrap();

        assert!(begun.finish().unwrap_err().contains("has come first"));
        assert!(unsent.order(&host.grant()).unwrap_err().contains("has come first"));
        assert!(analyst.finish().unwrap_err().contains("has been granted"));
        assert!(analyst.order(&host.grant()).unwrap_err().contains("only under its own key"));
    }
}

/// `SEALSTONE_FUZZ_ROUNDS` makes this as long a run as one likes.
#[test]
fn a_bad_frame_ends_its_own_connection_and_no_other() {
    let rounds =
        std::env::var("SEALSTONE_FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    for subject in Subject::all() {
        let (host, mut random) = (Host::start(&subject), Random(3));
        host.connect(0, OWNER).order(&host.grant()).unwrap();
        let (mut analyst, query) =
            (host.connect(1, ANALYST), host.query("SELECT count(*) FROM t WHERE 1 < 2"));
        let closed = (Some(Relayed::Closed), Vec::new());
        assert_eq!(host.frame(MAX_CONNECTIONS, &[0; 48]).0, None);
        assert_eq!(host.frame(2, &vec![0; 1 << 16]).0, None);

        let mut client = host.connect(2, ANALYST);
        let frame = client.seal(&Order::Revoke("t".into()));
        assert_eq!(host.frame(2, &frame).0, Some(Relayed::Open));
        assert_eq!(host.frame(2, &frame), closed, "replayed");
        let mut client = host.connect(2, ANALYST);
        assert_eq!(host.frame(2, &[(); 2].map(|()| client.seal(&query))[1]), closed, "out of turn");

        for _ in 0..rounds {
            let mut client = host.connect(2, random.pick(&[ANALYST, OWNER]));
            let mut order = postcard::to_allocvec(&if random.below(2) == 0 {
                host.query("SELECT 1 FROM t")
            } else {
                host.grant()
            })
            .unwrap();
            let (at, byte) = (random.below(order.len()), random.next() as u8 | 1);
            match random.below(3) {
                0 => order.truncate(at),
                1 => _ = order.splice(at..at, [0xff, 0xff, 0xff, 0xff, 0x0f]),
                _ => order[at] ^= byte,
            }
            let mut frame = client.channel.seal(&order).unwrap();
            // Authentic, but perhaps nonsense.
            assert!(host.frame(2, &frame).0.is_some());
            let at = random.below(frame.len());
            frame[at] ^= byte;
            assert_eq!(host.frame(2, &frame), closed);
            assert_eq!(host.frame(3, &frame[..at]), closed);
            host.crossed.take();
        }
        assert!(analyst.order(&query).is_ok());
    }
}

#[test]
fn a_sealed_relation_must_be_whole_and_in_order() {
    let (slots, tuples) = (Slots { chunk_bytes: 64 }, Vec::from_iter(0..70_u32));
    let seal =
        || crate::sealed::seal(bytemuck::cast_slice(&tuples), &Key::of(OWNER), slots).unwrap();
    let (intact, other, [a, b, c]) =
        (seal(), seal(), [1, 2, 3].map(|position| slots.start(position)));
    let mut flipped = intact.clone();
    flipped[a + 30] ^= 1;
    for subject in Subject::all() {
        let join = |side: &[u8]| {
            let mut output = [0_u64; 200];
            let sealing =
                Some(Sealing { key: *OWNER, chunk_bytes: 64, output: Span::of_mut(&mut output) });
            let bench = JoinBench {
                sealing,
                ..JoinBench::new([Span::of(&intact), Span::of(side)], Method::RadixHash.tuned())
            };
            ask(&subject.runtime(2), Task::BenchJoin(bench))
        };
        assert!(matches!(join(&other).unwrap(), Answer::Runs(runs) if runs[0].summary.rows == 35));
        for (index, side) in [
            flipped.clone(),
            [&intact[..a], &intact[b..c], &intact[a..b], &intact[c..]].concat(),
            [&intact[..a], &other[a..b], &intact[b..]].concat(),
            [&intact[..a], &intact[b..]].concat(),
            intact[..b].into(),
            intact[..b + 24].into(),
        ]
        .iter()
        .enumerate()
        {
            assert!(
                join(side).unwrap_err().to_string().contains("altered or cut short"),
                "{index}"
            );
        }
    }
}
