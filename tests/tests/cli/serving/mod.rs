//! `serve`, `grant` and `query --connect`, each in a process of its own.

mod agreements;
mod audit;
#[cfg(unix)]
mod example;
mod grants;
#[cfg(target_os = "linux")]
mod load;
mod rules;
mod study;
mod timing;
pub(crate) mod wire;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::folder::{Folder, key_file, runtimes};
use wire::{DOWN, Meddle, Server, UP, pass, proxy};

const JOINED: &str = "SELECT~count(*)~FROM~a~JOIN~b~USING~(k)";

/// Tables `a` and `b`, each under the key of its name, and the analysts `ann` and `eve`.
struct Scene {
    folder: Folder,
    server: Server,
}

fn serve(folder: &Folder, flags: &str) -> Server {
    let runtime = runtimes().pop().unwrap();
    Server::start(
        folder,
        &format!("serve --tables server --listen 127.0.0.1:0 --runtime {runtime}{flags}"),
    )
}

impl Scene {
    fn new(flags: &str) -> Self {
        let folder = Folder::with(&[
            ("a.csv", &key_file(0..50_000)),
            ("b.csv", "k,name\n7,Ada\n8,Bo\n-1,Cy\n"),
        ]);
        fs::create_dir(folder.path("server")).unwrap();
        for name in ["a", "b", "ann", "eve"] {
            folder.native(&format!("keygen -o {name}"));
        }
        let scene = Self { server: serve(&folder, flags), folder };
        ["a", "b"].iter().for_each(|table| scene.encrypt(table, "snappy"));
        scene
    }

    fn encrypt(&self, table: &str, codec: &str) {
        self.folder.native(&format!(
            "encrypt {table}.csv -o {table}.parquet --key {table} --compression {codec}"
        ));
        self.upload(table, table);
    }

    fn upload(&self, table: &str, name: &str) {
        let [from, to] = [format!("{table}.parquet"), format!("server/{name}.parquet")];
        fs::copy(self.folder.path(&from), self.folder.path(&to)).unwrap();
    }

    fn id(&self, table: &str) -> String {
        self.folder.native(&format!("identity {table}.parquet --key {table}")).trim().into()
    }

    /// The output, or else the error, with which there must be no output.
    fn at(&self, address: &str, command: &str) -> Result<String, String> {
        let (status, output, errors) =
            self.folder.run(&format!("{command} --connect {address} --insecure-simulation"));
        assert!(
            status == Some(0) || (status == Some(1) && output.is_empty()),
            "{command}: {errors}"
        );
        if status == Some(0) { Ok(output) } else { Err(errors) }
    }

    fn run(&self, command: &str) -> Result<String, String> {
        self.at(&self.server.address, command)
    }

    /// What a command that must succeed says on standard error.
    #[track_caller]
    fn notices(&self, command: &str) -> String {
        let (status, _, errors) = self.folder.run(&self.server.client(command));
        assert_eq!(status, Some(0), "{command}: {errors}");
        errors
    }

    fn granting(&self, table: &str, policy: &str) -> String {
        let analyst = self.folder.native("identity --key ann");
        format!(
            "grant --table {table}={table}.parquet --key {table} --analyst {} {policy}",
            analyst.trim()
        )
    }

    fn grant(&self, table: &str, policy: &str) -> Result<String, String> {
        self.run(&self.granting(table, policy))
    }

    fn query(&self, sql: &str) -> String {
        format!("query {sql} --identity ann --table a={} --table b={}", self.id("a"), self.id("b"))
    }

    #[track_caller]
    fn assert_refused(&self, command: &str, cause: &str) {
        let error = self.run(command).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_query_runs_only_if_every_owner_allows_it() {
    const CAST: &str = "SELECT~CAST(name~AS~INT)~FROM~b";
    let scene = Scene::new("");
    let (a, b, query) = (scene.id("a"), scene.id("b"), scene.query(JOINED));
    assert_eq!(scene.grant("a", &format!("--any-statement --with b={b}")), Ok(format!("{a}\n")));
    scene.assert_refused(&query, "no table \"b\" with the id");
    scene.grant("b", &format!("--allow-rows --statement {JOINED}")).unwrap();
    scene.assert_refused(&query, "the owner of \"b\" has not allowed it to be read with a=");
    scene
        .grant("b", &format!("--allow-rows --statement {JOINED}~ --statement {CAST} --with a={a}"))
        .unwrap();
    assert_eq!(scene.run(&query).unwrap(), "count(*)\n2\n");

    scene.assert_refused(&query.replace("ann", "eve"), "has been granted to");
    for other in ["SELECT~*~FROM~b", &format!("{JOINED}~WHERE~k=7"), &format!("EXPLAIN~{JOINED}")] {
        scene.assert_refused(&scene.query(other), "has not approved this statement");
    }
    scene.assert_refused(&format!("query {JOINED} --identity ann --table a={a}"), "\"b\"");
    scene.assert_refused(
        &format!("query {JOINED} --identity ann --table a={b} --table b={a}"),
        "no table",
    );
    assert!(!scene.run(&scene.query(CAST)).unwrap_err().contains("Ada"));

    // The analyst and the host put a table of one row in the place of the other owner's.
    fs::write(scene.folder.path("one.csv"), "k\n7\n").unwrap();
    scene.folder.native("encrypt one.csv -o server/a.parquet --key ann");
    scene.assert_refused(
        &query,
        "the server's files of \"a\" are missing, or are not those of its owner",
    );
    let ann = scene.folder.native("identity --key ann");
    let forged = format!(
        "grant --table a=server/a.parquet --key ann --analyst {} --any-statement --with b={b}",
        ann.trim()
    );
    let forged = scene.run(&forged).unwrap();
    scene.assert_refused(&query.replace(&a, forged.trim()), "the owner of \"b\" has not allowed");
    assert!(scene.grant("a", "--any-statement").unwrap_err().contains("not those of its owner"));
    fs::copy(scene.folder.path("a.parquet"), scene.folder.path("server/a.parquet")).unwrap();

    scene.assert_refused("grant --revoke b --key eve", "no grant of \"b\" under this key");
    assert!(scene.run(&query).is_ok());
    scene.run("grant --revoke b --key b").unwrap();
    scene.assert_refused(&query, "no table \"b\" with the id");
}

#[test]
fn one_owner_can_demand_an_oblivious_join_whose_length_is_hidden() {
    let scene = Scene::new("");
    ["a", "b"].iter().for_each(|table| scene.encrypt(table, "none"));
    scene.grant("a", &format!("--any-statement --with b={}", scene.id("b"))).unwrap();
    scene
        .grant("b", &format!("--any-statement --with a={} --oblivious --pad 3000", scene.id("a")))
        .unwrap();
    let sent_bytes = [("", "7,Ada\n8,Bo\n"), ("~WHERE~name='Bo'", "8,Bo\n"), ("~WHERE~a.k>9", "")]
        .map(|(test, rows)| {
            let (address, seen) = proxy(&scene.server, pass);
            let query = scene.query(&format!("SELECT~*~FROM~a~JOIN~b~USING~(k){test}"));
            let printed = scene.at(&address, &query).unwrap();
            let mut lines = Vec::from_iter(printed.split_inclusive('\n'));
            lines.sort_unstable();
            assert_eq!(lines.concat(), format!("{rows}k,name\n"));
            seen.lock().unwrap()[DOWN].len()
        });
    assert!(sent_bytes[0] > 3000 * 40 && sent_bytes == [sent_bytes[0]; 3], "{sent_bytes:?}");
    assert_eq!(scene.run(&scene.query(JOINED)).unwrap(), "count(*)\n2\n");
    scene.assert_refused(
        &scene.query("SELECT~*~FROM~a~LEFT~JOIN~b~USING~(k)"),
        "that it is padded to",
    );
    assert_eq!(
        scene.run(&scene.query(&format!("{JOINED}~GROUP~BY~name"))).unwrap(),
        "count(*)\n1\n1\n"
    );
    scene.assert_refused(
        &scene.query(&format!("{JOINED}~ORDER~BY~1")),
        "an owner demands an oblivious join",
    );
    scene.assert_refused(&scene.query("SELECT~*~FROM~b"), "an owner demands an oblivious join");
}

#[test]
fn nothing_is_sent_to_a_server_without_a_quote() {
    let scene = Scene::new("");
    let collateral = r#"{"pck_crl_issuer_chain": "", "root_ca_crl": "", "pck_crl": "", "tcb_info_issuer_chain": "",
        "tcb_info": "", "tcb_info_signature": "", "qe_identity_issuer_chain": "", "qe_identity": "", "qe_identity_signature": ""}"#;
    fs::write(scene.folder.path("collateral.json"), collateral).unwrap();
    let (address, seen) = proxy(&scene.server, pass);
    let command = format!("grant --revoke a --key a --connect {address}");
    assert!(scene.folder.error(&command).contains("--insecure-simulation"));
    let attested = format!("{command} --mrenclave {} --collateral collateral.json", "0".repeat(64));
    assert!(scene.folder.error(&attested).contains("has no quote and protects nothing"));
    assert_eq!(seen.lock().unwrap().each_ref().map(Vec::is_empty), [true, false]);

    // A server passes on what its file has at the moment, in as many frames as that takes.
    let server = serve(&scene.folder, " --collateral collateral.json");
    let renewed = collateral
        .replace(r#""tcb_info": """#, &format!(r#""tcb_info": "{}""#, "x".repeat(70_000)));
    fs::write(scene.folder.path("collateral.json"), &renewed).unwrap();
    let (address, seen) = proxy(&server, pass);
    scene.at(&address, "grant --list --key a").unwrap();
    assert!(String::from_utf8_lossy(&seen.lock().unwrap()[DOWN]).contains(&renewed));
}

#[test]
fn a_frame_cannot_be_altered_replayed_reordered_or_dropped() {
    // Down come the banner, the greeting, the handshake and its acknowledgement, and then the rows.
    const ROWS: usize = 5;
    fn instead(is_due: bool, frames: &[Vec<u8>], sent: &[usize]) -> Option<Vec<Vec<u8>>> {
        if is_due {
            Some(sent.iter().map(|&number| frames[number - 1].clone()).collect())
        } else {
            pass(0, frames)
        }
    }
    fn flipped(is_due: bool, frames: &[Vec<u8>]) -> Option<Vec<Vec<u8>>> {
        pass(0, frames).map(|mut sent| {
            let at = sent[0].len().saturating_sub(4);
            sent[0].iter_mut().skip(at).take(usize::from(is_due)).for_each(|byte| *byte ^= 1);
            sent
        })
    }
    let cases: [(Meddle, &str); 8] = [
        (|way, all| flipped((way, all.len()) == (DOWN, 2), all), "refused a frame"),
        (|way, all| flipped((way, all.len()) == (DOWN, 3), all), "does not hold the key"),
        (|way, all| flipped((way, all.len()) == (UP, 3), all), "refused a frame"),
        (|way, all| flipped((way, all.len()) == (DOWN, ROWS + 1), all), "altered"),
        (|way, all| instead((way, all.len()) == (DOWN, ROWS), all, &[ROWS, ROWS]), "replayed"),
        (|way, all| instead((way, all.len()) == (DOWN, ROWS + 1), all, &[]), "dropped"),
        (
            |way, all| {
                instead(
                    way == DOWN && all.len() >= ROWS,
                    all,
                    if all.len() == ROWS + 1 { &[ROWS + 1, ROWS] } else { &[] },
                )
            },
            "altered",
        ),
        (|way, all| pass(way, all).filter(|_| all.len() <= ROWS + 1), "hung up before the end"),
    ];
    let scene = Scene::new("");
    scene.grant("a", "--any-statement").unwrap();
    let query = scene.query("SELECT~k~FROM~a");
    assert!(scene.at(&proxy(&scene.server, pass).0, &query).unwrap() == key_file(0..50_000));
    for (index, (meddle, cause)) in cases.into_iter().enumerate() {
        let error = scene.at(&proxy(&scene.server, meddle).0, &query).unwrap_err();
        assert!(error.contains(cause), "{index}: {error}");
    }
}

#[test]
fn bad_clients_do_not_disturb_others() {
    let scene = Scene::new(" --max-connections 4 --max-idle 3600");
    scene.grant("a", "--any-statement").unwrap();
    let openings: [&[u8]; 5] = [b"", b"\xff", b"\0\0", b"\0\x01x", b"GET / HTTP/1.1\r\n\r\n"];
    // More than a server takes at once, of which most send nothing.
    let hoard = Vec::from_iter((0..280).map(|index| {
        let mut stream = TcpStream::connect(&scene.server.address).unwrap();
        _ = stream.write_all(openings.get(index).unwrap_or(&openings[0]));
        stream
    }));
    assert_eq!(scene.run(&scene.query("SELECT~max(k)~FROM~a")).unwrap(), "max(k)\n49999\n");
    let mut received = Vec::new();
    (&hoard[0]).read_to_end(&mut received).unwrap();
    assert!(received.ends_with(b"it is busy; try again later"));
}

#[test]
fn idleness_time_and_results_are_bounded() {
    let scene = Scene::new(" --max-idle 2 --max-time 3 --max-result 100K");
    let mut idle = TcpStream::connect(&scene.server.address).unwrap();
    scene.grant("a", "--any-statement").unwrap();
    scene.assert_refused(&scene.query("SELECT~k~FROM~a"), "longer than the limit of 100");
    scene.assert_refused(
        &scene.query("SELECT~count(*)~FROM~a,a~x,a~y"),
        "longer than the limit of 3s",
    );
    assert!(scene.run(&scene.query("SELECT~max(k)~FROM~a")).is_ok());
    let mut received = Vec::new();
    idle.read_to_end(&mut received).unwrap();
    assert!(received.ends_with(b"no frame has come: timed out"));
}
