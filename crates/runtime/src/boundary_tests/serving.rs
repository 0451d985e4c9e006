//! A host that relays frames and files as it likes.

use sealstone_crypto::{Key, digest};
use sealstone_operators::join::Method;
use sealstone_protocol::client::ClientRequest;
use sealstone_protocol::policy::Approval;
use sealstone_protocol::relay::{LOG_CONNECTION, Relay, Relayed};
use sealstone_protocol::sql::Keys;
use sealstone_protocol::{Benchmark, JoinBench, Span, Task};

use super::relay::{ANALYST, Host, MARKER, OWNER, blocks, revocation, table};
use super::{Random, Subject, ask, self_join};

fn has(bytes: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(bytes, part).is_some()
}

#[test]
fn no_key_statement_or_value_crosses_and_the_host_gets_no_other_answer() {
    for subject in Subject::all() {
        let host = Host::start(&subject);
        host.connect(0, OWNER).request(&host.grant()).unwrap();
        let mut analyst = host.connect(1, ANALYST);
        assert!(has(
            &analyst.request(&host.query("SELECT secret FROM t")).unwrap(),
            MARKER.as_bytes()
        ));
        assert!(
            analyst
                .request(&host.query("SELECT CAST(secret AS INT) FROM t"))
                .unwrap_err()
                .contains(MARKER)
        );
        assert_eq!(host.take_log("").len(), 5);
        let crossed = host.crossed.lock().unwrap().clone();
        assert!(crossed.len() > 200_000);
        assert!(
            ![&MARKER.as_bytes()[..8], OWNER, b"secret"].iter().any(|part| has(&crossed, part))
        );

        let (keys, start) = ([1_u32, 2], Relay::Start { entropy: [0; 32], target: None });
        let bench = Task::Bench(Benchmark::Join(JoinBench::new(
            [Span::of(&keys); 2],
            Method::RadixHash.tuned(),
        )));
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
        host.connect(0, OWNER).request(&host.grant()).unwrap();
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
        host.connect(0, OWNER).request(&host.grant()).unwrap();
        let [mut analyst, mut begun, mut unsent] =
            [(1, ANALYST), (2, OWNER), (3, OWNER)].map(|(at, key)| host.connect(at, key));
        analyst.begin(&host.query("SELECT count(*) FROM t"));
        begun.begin(&host.grant());
        host.connect(0, OWNER).request(&revocation()).unwrap();

        assert!(begun.finish().unwrap_err().contains("has come first"));
        assert!(unsent.request(&host.grant()).unwrap_err().contains("has come first"));
        assert!(analyst.finish().unwrap_err().contains("has been granted"));
    }
}

#[test]
fn a_grant_needs_the_keys_and_gives_the_table_the_id_of_its_giver() {
    for subject in Subject::all() {
        let host = Host::start(&subject);
        let mut analyst = host.connect(1, ANALYST);
        let ClientRequest::Grant(grant) = host.grant() else { unreachable!() };
        let keys = grant.keys;
        let wrong = Keys { footer: Key::of(ANALYST), ..keys[0].clone() };
        for (keys, refusal) in [
            (vec![wrong], "a key is wrong"),
            (Vec::new(), "must have keys"),
            ([&keys[..], &keys].concat(), "another number of parts"),
        ] {
            let grant = host.grant_with(|grant| grant.keys = keys);
            assert!(analyst.request(&grant).unwrap_err().contains(refusal), "{refusal}");
        }
        analyst.request(&host.grant()).unwrap();
        assert!(
            analyst
                .request(&host.query("SELECT count(*) FROM t"))
                .unwrap_err()
                .contains("has been granted")
        );
    }
}

#[test]
fn keys_that_come_ahead_are_bounded_and_the_greediest_loses_them() {
    for subject in Subject::all() {
        let host = Host::start(&subject);
        let [mut owner, mut stranger] =
            [(0, OWNER), (1, ANALYST)].map(|(at, key)| host.connect(at, key));
        let ClientRequest::Grant(grant) = host.grant() else { unreachable!() };
        let keys = grant.keys;
        let many = ClientRequest::Keys(vec![keys[0].clone(); 1500]);
        owner.request(&ClientRequest::Keys(keys)).unwrap();
        let refusal = (0..100).find_map(|_| stranger.request(&many).err());
        assert!(refusal.unwrap().contains("no room for so many keys"));
        owner.request(&host.grant_with(|grant| grant.keys.clear())).unwrap();
    }
}

#[test]
fn a_host_cannot_put_a_table_in_a_folder() {
    for subject in Subject::all() {
        let host = Host::start(&subject);
        host.connect(0, OWNER).request(&host.grant()).unwrap();
        let mut analyst = host.connect(1, ANALYST);
        analyst.begin(&host.query("SELECT * FROM t"));
        let refusal = analyst.offer_at(b"k=1/t\0", &[&host.file], &blocks(&host.file)).unwrap_err();
        assert!(refusal.contains("are not those of its owner"));
    }
}

/// An owner's client refuses these too, but another client need not.
#[test]
fn the_enclave_runs_no_approved_statement_that_hides_something() {
    for subject in Subject::all() {
        let host = Host::start(&subject);
        let hidden = [
            "SELECT count(*) /*! , max(secret) */ FROM t",
            "SELECT count(*) FROM t -- \rWHERE false",
        ];
        let ClientRequest::Grant(mut grant) = host.grant() else { unreachable!() };
        let approve = |text: &str| Approval {
            digest: digest::hash(text.as_bytes()),
            excerpt: String::new(),
            conditions: None,
        };
        grant.policy.statements = Some(hidden.map(approve).into());
        host.connect(0, OWNER).request(&ClientRequest::Grant(grant)).unwrap();
        for text in hidden {
            let refusal = host.connect(1, ANALYST).request(&host.query(text)).unwrap_err();
            assert!(refusal.starts_with("an approved statement cannot have"), "{refusal}");
        }
    }
}

/// `SEALSTONE_FUZZ_ROUNDS` makes this as long a run as one likes.
#[test]
fn a_bad_frame_ends_its_own_connection_and_no_other() {
    let rounds =
        std::env::var("SEALSTONE_FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    for subject in Subject::all() {
        let (host, mut random) = (Host::start(&subject), Random(3));
        host.connect(0, OWNER).request(&host.grant()).unwrap();
        let (mut analyst, query) =
            (host.connect(1, ANALYST), host.query("SELECT count(*) FROM t WHERE 1 < 2"));
        let closed = (Some(Relayed::Closed), Vec::new());
        assert_eq!(host.frame(LOG_CONNECTION, &[0; 48]).0, None);
        assert_eq!(host.frame(LOG_CONNECTION + 1, &[0; 8]).0, None);
        assert_eq!(host.frame(2, &vec![0; 1 << 16]).0, None);

        let mut client = host.connect(2, ANALYST);
        let frame = client.seal(&revocation());
        assert_eq!(host.frame(2, &frame).0, Some(Relayed::Open));
        assert_eq!(host.frame(2, &frame), closed, "replayed");
        let mut client = host.connect(2, ANALYST);
        assert_eq!(host.frame(2, &[(); 2].map(|()| client.seal(&query))[1]), closed, "out of turn");

        for _ in 0..rounds {
            let mut client = host.connect(2, random.pick(&[ANALYST, OWNER]));
            let mut request = postcard::to_allocvec(&if random.below(2) == 0 {
                host.query("SELECT 1 FROM t")
            } else {
                host.grant()
            })
            .unwrap();
            let (at, byte) = (random.below(request.len()), random.next() as u8 | 1);
            match random.below(3) {
                0 => request.truncate(at),
                1 => _ = request.splice(at..at, [0xff, 0xff, 0xff, 0xff, 0x0f]),
                _ => request[at] ^= byte,
            }
            let mut frame = client.channel.seal(&request).unwrap();
            // Authentic, but perhaps nonsense.
            assert!(host.frame(2, &frame).0.is_some());
            let at = random.below(frame.len());
            frame[at] ^= byte;
            assert_eq!(host.frame(2, &frame), closed);
            assert_eq!(host.frame(3, &frame[..at]), closed);
            host.crossed.lock().unwrap().clear();
        }
        assert!(analyst.request(&query).is_ok());
    }
}
