//! Studies under an agreement, in which each party is a process with records of its own.

use std::fs;
use std::path::Path;

use super::agreements::{AGREEMENT, folder_with};
use super::wire::Server;
use crate::data;
use crate::folder::{Folder, query, runtimes};

pub(super) struct Study {
    pub(super) folder: Folder,
    pub(super) server: Server,
    runtime: &'static str,
}

fn serve(folder: &Folder, runtime: &str) -> Server {
    Server::start(
        folder,
        &format!("serve --tables server --logs logs --listen 127.0.0.1:0 --runtime {runtime}"),
    )
}

impl Study {
    pub(super) fn start(folder: Folder, runtime: &'static str) -> Self {
        Self { server: serve(&folder, runtime), folder, runtime }
    }

    /// That of [`AGREEMENT`], which both owners have granted.
    pub(super) fn usual() -> Self {
        let study = Self::start(folder_with(AGREEMENT), runtimes().pop().unwrap());
        for (owner, table) in [("hospital", "patients"), ("insurer", "claims")] {
            study.encrypt(owner, table);
            study.grant(owner);
        }
        study
    }

    pub(super) fn restart(&mut self) {
        self.server = serve(&self.folder, self.runtime);
    }

    /// The output and the notices, or else the error.
    pub(super) fn run(&self, party: &str, command: &str) -> Result<(String, String), String> {
        let key = if command.starts_with("query") { "--identity" } else { "--key" };
        let command =
            self.server.client(&format!("{command} --agreement study.toml {key} {party}"));
        let output = self
            .folder
            .command(&command)
            .env("XDG_STATE_HOME", self.folder.state.path().join(party))
            .output()
            .unwrap();
        let [printed, said] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(matches!(output.status.code(), Some(0 | 1)), "{command}: {said}");
        if output.status.success() { Ok((printed, said)) } else { Err(said) }
    }

    fn encrypt(&self, owner: &str, table: &str) {
        self.folder.native(&format!("encrypt {table}.csv -o server/{table}.parquet --key {owner} --agreement study.toml --as {table}"));
    }

    /// Returns its notices.
    #[track_caller]
    pub(super) fn grant(&self, owner: &str) -> String {
        self.run(owner, "grant --tables server").unwrap().1
    }

    pub(super) fn ask(&self, statement: &str) -> Result<String, String> {
        self.run("analyst", &format!("query --run {statement}")).map(|(rows, _)| rows)
    }

    /// Of each entry, the columns from `event` to `rows`.
    #[track_caller]
    pub(super) fn log(&self, owner: &str) -> Vec<String> {
        let printed = self.run(owner, "log").unwrap().0;
        let records = csv::Reader::from_reader(printed.as_bytes()).into_records();
        records
            .map(|record| {
                Vec::from_iter(
                    record.unwrap().iter().skip(1).take(5).filter(|cell| !cell.is_empty()),
                )
                .join(" ")
            })
            .collect()
    }
}

pub(super) const WARDS: &str = "wards --param since=2024-06-01";

const SYNTHEA: &str = r#"name = "costs of care"

[parties]
hospital = "HOSPITAL"
insurer = "INSURER"
analyst = "ANALYST"

[tables.patients]
owner = "hospital"
person = "id"
join_only = ["id"]
columns = { id = "text", gender = "text" }

[tables.encounters]
owner = "hospital"
person = "patient"
columns = { id = "text", patient = "text", encounterclass = "text", total_claim_cost = "decimal(12,2)" }

[tables.claims]
owner = "insurer"
person = "patientid"
columns = { patientid = "text", appointmentid = "text", servicedate = "timestamp" }

[statements.costs]
sql = """COSTS"""
parameters = { year = { min = 2015, max = 2025 } }
analysts = ["analyst"]
"#;
const COSTS: &str = "SELECT encounterclass, count(*) AS claims, sum(total_claim_cost) AS cost FROM patients p \
    JOIN encounters e ON e.patient = p.id JOIN claims c ON c.appointmentid = e.id AND c.patientid = p.id \
    WHERE year(servicedate) >= $year GROUP BY 1 ORDER BY 1";

#[test]
fn two_owners_run_a_study_through_a_refresh_a_restart_and_a_revocation() {
    let Some(files) = data::files("synthea") else { return };
    for runtime in runtimes() {
        let folder = folder_with(&SYNTHEA.replace("COSTS", COSTS));
        let copy = |file: &Path| {
            fs::write(
                folder.path(file.file_name().unwrap().to_str().unwrap()),
                fs::read(file).unwrap(),
            )
        };
        files.iter().for_each(|file| copy(file).unwrap());
        let mut study = Study::start(folder, runtime);
        // The rows that cover ten people, by a statement that counts them itself.
        let expected = |study: &Study, year: i32| {
            let run = |sql: &str| {
                study.folder.native(&format!("{} --tables . --param year={year}", query(sql)))
            };
            let large =
                run(&COSTS.replace("GROUP BY 1", "GROUP BY 1 HAVING count(DISTINCT p.id) >= 10"));
            assert!((2..run(COSTS).lines().count()).contains(&large.lines().count()));
            large
        };
        let ask = |study: &Study, year: i32| study.ask(&format!("costs --param year={year}"));
        let mut events = Vec::new();
        let mut succeeds = |study: &Study, year: i32| {
            let rows = expected(study, year);
            assert_eq!(ask(study, year).unwrap(), rows);
            events.push(format!("run analyst costs year={year} {}", rows.lines().count() - 1));
        };

        for (owner, table) in
            [("hospital", "patients"), ("hospital", "encounters"), ("insurer", "claims")]
        {
            study.encrypt(owner, table);
        }
        study.grant("hospital");
        assert!(
            ask(&study, 2015).unwrap_err().contains("error: insurer has not granted \"claims\"\n")
        );
        study.grant("insurer");
        succeeds(&study, 2015);
        succeeds(&study, 2023);

        let shorter =
            String::from_iter(study.folder.text("claims.csv").split_inclusive('\n').take(1201));
        fs::write(study.folder.path("claims.csv"), shorter).unwrap();
        study.encrypt("insurer", "claims");
        study.grant("insurer");
        assert!(
            ask(&study, 2015)
                .unwrap_err()
                .contains("hospital must grant again, since \"claims\" has changed")
        );
        let notices = study.grant("hospital");
        assert!(
            ["insurer has changed \"claims\"", "(1267 rows) to", "(1200 rows)"]
                .iter()
                .all(|part| notices.contains(part))
        );
        succeeds(&study, 2015);

        study.restart();
        ["insurer", "hospital"].iter().for_each(|owner| {
            _ = study.run(owner, "grant --tables server --assume-stopped").unwrap()
        });
        succeeds(&study, 2016);
        study.run("hospital", "grant --revoke").unwrap();
        assert!(ask(&study, 2016).unwrap_err().contains("hospital has not granted"));

        let [hospital, revocation] =
            [("grant", [27, 604]), ("revocation", [604, 27])].map(|(event, tables)| {
                tables.map(|rows| format!("{event} hospital {rows}")).join("; ")
            });
        let all = format!(
            "{hospital}; grant insurer 1267; {}; {}; grant insurer 1200; refusal analyst costs year=2015; {hospital}; {}; \
             grant insurer 1200; {hospital}; {}; {revocation}; refusal analyst costs year=2016",
            events[0], events[1], events[2], events[3]
        );
        let [of_hospital, of_insurer] = ["hospital", "insurer"]
            .map(|owner| study.log(owner).join("; ").replace("earlier ", ""));
        assert_eq!(of_insurer, all);
        assert_eq!(
            of_hospital,
            all.replacen("grant insurer", "refusal analyst costs year=2015; grant insurer", 1)
        );
    }
}

#[test]
fn a_limit_on_runs_outlasts_new_grants_and_restarts() {
    let mut study = Study::usual();
    assert!(
        study
            .run("analyst", &format!("query --run {WARDS}"))
            .unwrap()
            .1
            .contains("fewer than 10 people are withheld")
    );
    assert!(study.ask("wards --param since=2020-01-01").unwrap_err().contains("must be from"));
    ["hospital", "insurer"].iter().for_each(|owner| _ = study.grant(owner));
    study.ask(WARDS).unwrap();
    study.restart();
    ["hospital", "insurer"].iter().for_each(|owner| _ = study.grant(owner));
    study.ask(WARDS).unwrap();
    assert!(study.ask(WARDS).unwrap_err().contains("limit of 3 runs"));
    study.ask("largest").unwrap();
}

#[test]
fn only_its_analysts_run_a_statement_and_only_under_the_very_agreement_of_all_its_owners() {
    let study = Study::usual();
    study.run("other", "query --run largest").unwrap();
    assert!(
        study
            .run("other", &format!("query --run {WARDS}"))
            .unwrap_err()
            .contains("other is not among the analysts")
    );
    assert_eq!(study.log("hospital").last().unwrap(), "refusal other wards since=2024-06-01");

    let amended = study.folder.text("study.toml").replace("max_runs = 3", "max_runs = 4");
    fs::write(study.folder.path("study.toml"), amended).unwrap();
    study.grant("insurer");
    let error = study.ask(WARDS).unwrap_err();
    assert!(
        error.contains("hospital has granted \"patients\" under another version")
            && !error.contains("insurer"),
        "{error}"
    );
    study.grant("hospital");
    study.ask(WARDS).unwrap();
}

#[test]
fn one_table_can_be_in_two_studies() {
    let study = Study::usual();
    let first = study.folder.text("study.toml");
    fs::write(study.folder.path("study.toml"), first.replace("\"costs\"", "\"more\"")).unwrap();
    study.grant("insurer");
    study.ask("largest").unwrap();
    assert_eq!(study.log("insurer").len(), 2);
    assert!(
        study
            .run("insurer", "grant --revoke")
            .unwrap()
            .1
            .contains("still holds this key for \"claims\" in \"costs\"")
    );
    assert!(study.ask("largest").is_err());
    assert!(
        study
            .run("insurer", "grant --revoke")
            .unwrap_err()
            .contains("still granted, but not for this study")
    );
    fs::write(study.folder.path("study.toml"), first).unwrap();
    study.ask("largest").unwrap();
}

#[test]
fn a_revocation_covers_the_tables_that_an_amendment_has_dropped() {
    let study = Study::usual();
    let first = study.folder.text("study.toml");
    fs::write(study.folder.path("study.toml"), first.replace("claims", "bills")).unwrap();
    study.run("insurer", "grant --revoke").unwrap();
    fs::write(study.folder.path("study.toml"), first).unwrap();
    assert!(study.ask("largest").unwrap_err().contains("has not granted"));
}

#[test]
fn a_partner_changes_its_table_unseen_only_together_with_the_owner() {
    let mut study = Study::usual();
    let refresh = |study: &Study, owner, table| {
        study.encrypt(owner, table);
        study.grant(owner);
    };
    let is_due =
        |study: &Study| study.ask(WARDS).unwrap_err().contains("hospital must grant again");
    study.ask(WARDS).unwrap();
    // In a restart, after the hospital's grant.
    study.restart();
    study.grant("hospital");
    refresh(&study, "insurer", "claims");
    assert!(is_due(&study));
    // After the hospital has been shown a version, and before that is used.
    assert!(study.grant("hospital").contains("insurer has changed"));
    refresh(&study, "insurer", "claims");
    assert!(is_due(&study));

    refresh(&study, "hospital", "patients");
    refresh(&study, "insurer", "claims");
    study.ask(WARDS).unwrap();
}
