//! A host that serves one table step by step, and its clients.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use arrow_array::{RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::encryption::encrypt::FileEncryptionProperties;
use parquet::file::properties::WriterProperties;
use sealstone_crypto::channel::{self, Channel, Handshake, Identity};
use sealstone_crypto::{Key, Public, digest};
use sealstone_protocol::client::{ClientRequest, Grant, History, Query, Reply, Tables};
use sealstone_protocol::cluster::Role;
use sealstone_protocol::log::{self, Event, Segment};
use sealstone_protocol::policy::{Partners, Policy};
use sealstone_protocol::relay::{LOG_CONNECTION, Offer, Relay, Relayed};
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::{Keys, Parts};
use sealstone_protocol::{Answer, Request, Response, Span, Task};

use super::{Kind, Runtime, Subject};
use crate::bytes_of;

pub(super) const MARKER: &str = "a value that only its analyst may see";
pub(super) const OWNER: &[u8; 32] = b"thirty-two bytes of the owner's ";
pub(super) const ANALYST: &[u8; 32] = b"and as many of the analyst's key";
const LOG_KEY: &[u8; 32] = b"and as many that only open a log";

pub(super) fn public(key: &[u8; 32]) -> Public {
    Identity::of(&Key::of(key)).public()
}

/// Of several blocks, all of which a query reads.
pub(super) fn table() -> Vec<u8> {
    let values = StringArray::from_iter_values((0..5000).map(|row| format!("{MARKER} {row}")));
    let batch = RecordBatch::try_from_iter([("secret", Arc::new(values) as _)]).unwrap();
    let keys = FileEncryptionProperties::builder(OWNER.into()).build().unwrap();
    let properties = WriterProperties::builder().with_file_encryption_properties(keys).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

pub(super) fn blocks(file: &[u8]) -> Vec<[u8; 32]> {
    file.chunks(digest::BLOCK_BYTES).map(|block| digest::hash(block).0).collect()
}

pub(super) struct Host {
    pub(super) runtime: Runtime,
    public: Public,
    pub(super) file: Vec<u8>,
    /// What its clock shows.
    pub(super) now_micros: i64,
    /// Every request, message and response.
    pub(super) crossed: Mutex<Vec<u8>>,
}

pub(super) struct Client<'a> {
    host: &'a Host,
    connection: usize,
    pub(super) channel: Channel,
    /// Those that it has been sent.
    pub(super) packets: Vec<Vec<u8>>,
    /// Where the host says that the packets for its requests are.
    pub(super) offered: Vec<Span>,
}

impl Host {
    pub(super) fn start(subject: &Subject) -> Self {
        let mut host = Self {
            runtime: subject.runtime(2),
            public: Public([0; 32]),
            file: table(),
            now_micros: 0,
            crossed: Mutex::default(),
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
    pub(super) fn relay(&self, relay: Relay) -> (Option<Relayed>, Vec<Vec<u8>>) {
        let request = Request { settings: self.runtime.settings, task: Task::Serve(relay) };
        let (request, mut frames) = (postcard::to_allocvec(&request).unwrap(), Vec::new());
        let mut keep = |message: &[u32]| {
            self.crossed.lock().unwrap().extend(bytemuck::cast_slice(message));
            bytes_of(message).map(|frame| frames.push(frame.to_vec()))
        };
        // SAFETY: the tests keep their frames and files alive.
        let response =
            unsafe { self.runtime.exchange(Span::of(&request), &mut keep, &|| Ok(())) }.unwrap();
        self.crossed.lock().unwrap().extend(request.iter().chain(&response));
        let answer = postcard::from_bytes::<Response>(&response).unwrap().ok();
        (
            answer.map(
                |answer| if let Answer::Relayed(relayed) = answer { relayed } else { panic!() },
            ),
            frames,
        )
    }

    pub(super) fn frame(&self, connection: usize, frame: &[u8]) -> (Option<Relayed>, Vec<Vec<u8>>) {
        let mut frames = Vec::new();
        let relayed = self.runtime.receive(connection, frame, &mut |reply| {
            frames.push(reply.to_vec());
            Ok(())
        });
        self.crossed.lock().unwrap().extend(frame.iter().chain(frames.iter().flatten()));
        (relayed.ok(), frames)
    }

    pub(super) fn connect(&self, connection: usize, key: &[u8; 32]) -> Client<'_> {
        self.frame(connection, &[]);
        let mut handshake =
            Handshake::initiate(&Identity::of(&Key::of(key)), self.public, Key::of(&[1; 32]));
        let (_, frames) = self.frame(connection, &handshake.write().unwrap());
        handshake.read(&frames[0]).unwrap();
        let (_, frames) = self.frame(connection, &handshake.write().unwrap());
        let (channel, packets, offered) = (handshake.finish().unwrap(), Vec::new(), Vec::new());
        let mut client = Client { host: self, connection, channel, packets, offered };
        assert_eq!(client.read(frames), Ok(Vec::new()));
        client
    }

    pub(super) fn digest(&self) -> Public {
        digest::of_table(&[self.file.len() as u64], b"\0", &blocks(&self.file))
    }

    /// The entries of the owner's log of `study` that the enclave has not given yet.
    pub(super) fn take_log(&self, study: &str) -> Vec<Event> {
        let open = |message: Vec<u8>| {
            assert_eq!(message[..32], log::id(public(OWNER), study).0);
            let segment =
                Segment::new(&Key::of(LOG_KEY), Public(message[32..64].try_into().unwrap()));
            segment.open(&mut &message[64..]).unwrap().1.event
        };
        self.frame(LOG_CONNECTION, &[0; 8]).1.into_iter().map(open).collect()
    }

    pub(super) fn grant(&self) -> ClientRequest {
        self.grant_with(|_| {})
    }

    /// That of any statement, but for what `change` does.
    pub(super) fn grant_with(&self, change: impl FnOnce(&mut Grant)) -> ClientRequest {
        let keys = Keys { footer: Key::of(OWNER), columns: Vec::new(), aad_prefix: None };
        let analysts = BTreeSet::from([public(ANALYST)]);
        let policy = Policy {
            role: Role::Alone,
            name: "t".into(),
            digest: self.digest(),
            analysts,
            statements: None,
            partners: Partners::Pinned(Vec::new()),
            rules: Rules::default(),
            oblivious: None,
        };
        let mut grant = Grant {
            keys: vec![keys],
            policy,
            log_key: Key::of(LOG_KEY),
            history: History::default(),
        };
        change(&mut grant);
        ClientRequest::Grant(grant.into())
    }

    pub(super) fn query(&self, text: &str) -> ClientRequest {
        let tables =
            Tables::Pinned(vec![("t".into(), digest::table_id(public(OWNER), self.digest()))]);
        ClientRequest::Query(Query { sql: text.into(), tables })
    }
}

pub(super) fn revocation() -> ClientRequest {
    ClientRequest::Revoke { name: "t".into(), study: None }
}

impl Client<'_> {
    pub(super) fn seal(&mut self, request: &ClientRequest) -> Vec<u8> {
        self.channel.seal(&postcard::to_allocvec(request).unwrap()).unwrap()
    }

    pub(super) fn read(&mut self, frames: Vec<Vec<u8>>) -> Result<Vec<u8>, String> {
        let mut rows = Vec::new();
        for frame in frames {
            match postcard::from_bytes(&self.channel.open(&frame).unwrap()).unwrap() {
                Reply::Rows(part) | Reply::FixedRows(part) | Reply::Schedule(part) => {
                    rows.extend(part)
                }
                Reply::Packet(packet) => self.packets.push(packet.into()),
                Reply::Policies(_)
                | Reply::Threshold(_)
                | Reply::Logged(..)
                | Reply::Partner(_) => {}
                Reply::Done => return Ok(rows),
                Reply::Refused(reason) => return Err(reason.into()),
            }
        }
        Err("no end".into())
    }

    /// Sends a request, as far as the enclave's asking for files.
    pub(super) fn begin(&mut self, request: &ClientRequest) {
        assert_eq!(
            self.host.frame(self.connection, &self.seal(request)).0,
            Some(Relayed::Needs(vec!["t".into()]))
        );
    }

    pub(super) fn offer(
        &mut self,
        parts: &[&[u8]],
        blocks: &[[u8; 32]],
    ) -> Result<Vec<u8>, String> {
        self.offer_at(&vec![0; parts.len()], parts, blocks)
    }

    pub(super) fn offer_at(
        &mut self,
        paths: &[u8],
        parts: &[&[u8]],
        blocks: &[[u8; 32]],
    ) -> Result<Vec<u8>, String> {
        let offer = Offer {
            parts: Parts {
                files: parts.iter().map(|part| Span::of(part)).collect(),
                paths: Span::of(paths),
            },
            blocks: Span::of(blocks),
        };
        let files = Relay::Files {
            packets: Span::of(&self.offered),
            connection: self.connection,
            tables: vec![Some(offer)],
            ticks_per_second: 1e9,
            now_micros: self.host.now_micros,
        };
        self.read(self.host.relay(files).1)
    }

    pub(super) fn finish(&mut self) -> Result<Vec<u8>, String> {
        self.offer(&[&self.host.file], &blocks(&self.host.file))
    }

    pub(super) fn request(&mut self, request: &ClientRequest) -> Result<Vec<u8>, String> {
        match self.host.frame(self.connection, &self.seal(request)) {
            (Some(Relayed::Needs(_)), _) => self.finish(),
            (Some(Relayed::NeedsPackets(_)), frames) => {
                self.read(frames).and_then(|_| self.finish())
            }
            (_, frames) => self.read(frames),
        }
    }
}
