//! The examples of serving, as they are written in the docs.

use std::fs;
use std::process::Command;

use super::wire::{self, Server};
use crate::folder::{Folder, runtimes};

const ADDRESS: &str = "127.0.0.1:7343";
const SAMPLES: [(&str, &str); 4] = [
    ("samples/study/patients.csv", include_str!("../../../../samples/study/patients.csv")),
    ("samples/study/claims.csv", include_str!("../../../../samples/study/claims.csv")),
    ("samples/patients.csv", include_str!("../../../../samples/patients.csv")),
    ("samples/claims.csv", include_str!("../../../../samples/claims.csv")),
];

#[test]
fn two_owners_and_an_analyst_show_the_server_nothing() {
    let page = include_str!("../../../../docs/confidential-queries.md");
    follow(page, &["hospital.key", "insurer.key", "analyst.key", "analyst.id"]);
}

#[test]
fn a_database_and_its_clients_show_the_server_nothing() {
    follow(include_str!("../../../../docs/database.md"), &["clinic.key", "nurse.key"]);
}

/// Neither words of the data, nor the hexadecimal `secret_files`, may be seen.
fn follow(page: &str, secret_files: &[&str]) {
    for runtime in runtimes() {
        let folder = Folder::with(&SAMPLES);
        let (mut serving, mut printed, mut answers) = (None, String::new(), 0);
        for (language, text) in
            page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
        {
            if let Some(serve) = text.strip_prefix("sealstone serve") {
                let flags = serve.trim_end().replace(ADDRESS, "127.0.0.1:0");
                let server = Server::start(&folder, &format!("serve{flags} --runtime {runtime}"));
                serving = Some((wire::proxy(&server, wire::pass), server));
            } else if language == "sh" {
                let script =
                    text.replace(ADDRESS, serving.as_ref().map_or("", |((address, _), _)| address));
                let mut shell = Command::new("sh");
                shell.args([
                    "-ec",
                    &script.replace("sealstone ", "\"$0\" "),
                    env!("CARGO_BIN_EXE_sealstone-under-test"),
                ]);
                shell.env("XDG_STATE_HOME", folder.state.path());
                let output = shell.current_dir(folder.path("")).output().unwrap();
                assert!(
                    output.status.success(),
                    "{text}{}",
                    String::from_utf8_lossy(&output.stderr)
                );
                printed = String::from_utf8(output.stdout).unwrap();
            } else if language == "csv" {
                assert_eq!(printed, text);
                answers += 1;
            }
        }
        assert!(answers > 0);

        let ((_, seen), server) = serving.unwrap();
        let mut exposed = seen.lock().unwrap().concat();
        assert!(exposed.len() > 5000);
        exposed.extend(server.stop().bytes());
        fs::read_dir(folder.path("server"))
            .unwrap()
            .for_each(|file| exposed.extend(fs::read(file.unwrap().path()).unwrap()));
        let logs =
            fs::read_dir(folder.state.path().join("sealstone/1/served-logs")).into_iter().flatten();
        for segment in logs.flat_map(|log| fs::read_dir(log.unwrap().path()).unwrap()) {
            exposed.extend(fs::read(segment.unwrap().path()).unwrap());
        }
        let mut secrets =
            ["cardiology", "pacemaker", "postcode", "amount", "SELECT"].map(Vec::from).to_vec();
        for name in secret_files {
            let text = folder.text(name);
            let hex = text.trim_start_matches("identity1-");
            secrets.push(
                (0..16).map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap()).collect(),
            );
            secrets.push(hex[..32].into());
        }
        for secret in secrets {
            assert!(
                !exposed.windows(secret.len()).any(|window| window == secret),
                "{runtime}: {secret:?}"
            );
        }
    }
}
