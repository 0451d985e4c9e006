//! A host that misuses the call area of a database.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use sealstone_crypto::Key;
use sealstone_protocol::relay::{MAX_CONNECTIONS, Relay};
use sealstone_protocol::store::switchless::{self, Action, Setup, Standing};
use sealstone_protocol::store::{Answer, Ask, Mode, Opening, Origin, Part, Protection, Reply};
use sealstone_protocol::{Call, Entry, Span, Task, VERSION};

use super::{Random, Subject, ask};

struct Host {
    subject: Subject,
    words: Vec<AtomicU64>,
    stores: [Vec<u64>; 2],
    room: Vec<u64>,
}

impl Host {
    fn new(subject: Subject) -> Self {
        let words = (0..switchless::WORDS).map(|_| AtomicU64::new(0)).collect();
        Self {
            subject,
            words,
            stores: [(); 2].map(|()| vec![0; 1 << 18]),
            room: vec![0; switchless::REPLY_BYTES / 8],
        }
    }

    fn setup(&mut self, serves: bool) -> Setup {
        let (call_area, stores) = (
            Span::of(&self.words).address,
            self.stores.each_mut().map(|store| Span::of_mut(store)),
        );
        Setup {
            call_area,
            stores,
            has_files: false,
            mode: Mode::Direct,
            warm_bytes: 0,
            entropy: [1; 32],
            serves,
            target: None,
        }
    }

    /// Makes a request whose words are sound but for `changes`. Returns any frame that has come back.
    fn post(&mut self, frame: &[u8], changes: &[(usize, u64)]) -> Option<Vec<u8>> {
        let (frame, room) = (Span::of(frame), Span::of_mut(&mut self.room).address);
        let sound = [
            (switchless::ACTION, Action::Frame as u64),
            (switchless::CONNECTION, 0),
            (switchless::FRAME, frame.address),
            (switchless::FRAME + 1, frame.bytes),
            (switchless::REPLY, room),
        ];
        sound
            .iter()
            .chain(changes)
            .for_each(|&(word, value)| self.words[word].store(value, SeqCst));
        let posted = self.words[switchless::POSTED].fetch_add(1, SeqCst) + 1;
        let call = [Call {
            version: VERSION,
            request: frame,
            mailbox: Span::of(&self.words).address,
            seat: 0,
        }];
        assert_eq!(self.subject.enter(Entry::Attend as _, Span::of(&call).address), 0);
        let [answered, standing, len] =
            [switchless::ANSWERED, switchless::STANDING, switchless::REPLY_LENGTH]
                .map(|word| self.words[word].load(SeqCst));
        assert_eq!(answered, posted);
        (standing != Standing::Closed as u64)
            .then(|| bytemuck::cast_slice(&self.room)[..len as usize].into())
    }

    fn ask<T>(&mut self, ask: &Ask<'_>, take: impl FnOnce(Answer<'_>) -> T) -> Result<T, String> {
        let frame = self.post(&frame_of(ask), &[]).unwrap();
        let reply: Reply<'_> =
            postcard::from_bytes(postcard::from_bytes::<Part<'_>>(&frame).unwrap().bytes).unwrap();
        reply.outcome.map(take).map_err(|refused| refused.reason)
    }

    fn enter(&mut self) {
        let id = |answer: Answer<'_>| {
            if let Answer::Opened { id, .. } = answer { id } else { panic!("{answer:?}") }
        };
        let id = self.ask(&open(), id).unwrap();
        self.ask(&Ask::Enter { id, tokens: Vec::new() }, |_| ()).unwrap();
    }
}

fn frame_of(ask: &Ask<'_>) -> Vec<u8> {
    postcard::to_allocvec(&Part { is_last: true, bytes: &postcard::to_allocvec(ask).unwrap() })
        .unwrap()
}

fn open() -> Ask<'static> {
    let (key, clients) = (Key::of(&[7; 32]), Default::default());
    Ask::Open(Opening {
        key,
        protection: Protection::Encrypted,
        origin: Origin::Volatile,
        id: None,
        tokens: Vec::new(),
        clients,
        is_sealed: false,
    })
}

fn run(sql: &str) -> Ask<'_> {
    Ask::Run { sql, values: Vec::new(), wants_names: true, unix_ms: i64::MAX }
}

#[test]
fn bad_words_and_frames_end_only_their_connection() {
    for mut host in Subject::all().into_iter().map(Host::new) {
        let (runtime, inside, setup) =
            (host.subject.runtime(1), host.subject.inside & !7, host.setup(false));
        let stores = [Span { address: inside, bytes: 4096 }; 2];
        for bad in [
            Setup { call_area: inside, ..setup.clone() },
            Setup { call_area: setup.call_area + 1, ..setup.clone() },
            Setup { stores, ..setup.clone() },
        ] {
            assert!(
                ask(&runtime, Task::Store(bad)).unwrap_err().to_string().contains("host memory")
            );
        }
        ask(&runtime, Task::Store(setup.clone())).unwrap();
        for task in [
            Task::Store(setup),
            Task::Identify,
            Task::Serve(Relay::Start { entropy: [0; 32], target: None }),
        ] {
            assert!(ask(&runtime, task).unwrap_err().to_string().contains("holds a database"));
        }
        host.enter();
        host.ask(&run("CREATE TABLE t AS SELECT 'MARKER' || zeroblob(900000) x"), |_| ()).unwrap();
        let frame = frame_of(&run("SELECT count(*), date() FROM t"));
        for change in [
            (switchless::FRAME, inside),
            (switchless::FRAME, 0),
            (switchless::FRAME + 1, 1 << 16),
            (switchless::FRAME + 1, u64::MAX),
            (switchless::REPLY, inside),
            (switchless::CONNECTION, MAX_CONNECTIONS as u64),
            (switchless::ACTION, 9),
            (switchless::ACTION, Action::Unseal as u64),
        ] {
            assert_eq!(host.post(&frame, &[change]), None, "{change:?}");
        }
        let (mut random, mut outcomes) = (Random(3), [0; 2]);
        for _ in 0..800 {
            let mut damaged = frame.clone();
            damaged[random.below(frame.len())] = random.next() as u8;
            host.enter();
            outcomes[usize::from(host.post(&damaged, &[]).is_some())] += 1;
            host.post(&[], &[(switchless::ACTION, Action::HangUp as u64)]);
        }
        assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");

        host.enter();
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut host.stores[0]);
        assert!(!bytes.windows(6).any(|bytes| bytes == b"MARKER"));
        bytes[100 * 4096] ^= 1;
        assert!(
            host.ask(&run("SELECT hex(x) > '' FROM t"), |_| ())
                .unwrap_err()
                .contains("slot 100 has been altered")
        );
    }
}

#[test]
fn a_server_takes_nothing_plain_from_its_host() {
    for mut host in Subject::all().into_iter().map(Host::new) {
        ask(&host.subject.runtime(1), Task::Store(host.setup(true))).unwrap();
        assert_eq!(host.post(&frame_of(&open()), &[]), None);
        assert!(
            !host
                .post(&[0; 200], &[(switchless::ACTION, Action::Unseal as u64)])
                .unwrap()
                .is_empty()
        );
        assert!(host.stores[0].iter().all(|&word| word == 0));
    }
}
