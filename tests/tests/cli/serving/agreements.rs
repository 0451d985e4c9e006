//! The file of an agreement, and `check`.

use std::fs;

use crate::folder::Folder;

/// The parties' keys are 32 times their digit.
pub(super) fn folder_with(agreement: &str) -> Folder {
    let folder = Folder::with(&[
        ("patients.csv", include_str!("../../../../samples/study/patients.csv")),
        ("claims.csv", include_str!("../../../../samples/study/claims.csv")),
    ]);
    let mut text = agreement.to_owned();
    for (digit, party) in ["hospital", "insurer", "analyst", "other"].into_iter().enumerate() {
        fs::write(folder.path(party), digit.to_string().repeat(32)).unwrap();
        text = text.replace(
            &party.to_uppercase(),
            folder.native(&format!("identity --key {party}")).trim(),
        );
    }
    fs::write(folder.path("study.toml"), text).unwrap();
    fs::create_dir(folder.path("server")).unwrap();
    folder
}

pub(super) const AGREEMENT: &str = r#"name = "costs"
expires = 2999-12-31

[parties]
hospital = "HOSPITAL"
insurer = "INSURER"
analyst = "ANALYST"
other = "OTHER"

[tables.patients]
owner = "hospital"
person = "patient"
join_only = ["patient"]
columns = { ward = "text", patient = "text" }

[tables.claims]
owner = "insurer"
person = "patient"
columns = { patient = "text", filed = "date", amount = "decimal(12,2)" }

[statements.wards]
sql = "SELECT ward, count(*) n FROM patients JOIN claims USING (patient) WHERE filed >= $since GROUP BY 1 ORDER BY 1"
parameters = { since = { min = 2024-01-01, max = 2025-06-30 } }
analysts = ["analyst"]
max_runs = 3

[statements.largest]
sql = "SELECT year(filed) y, max(amount) FROM claims GROUP BY ROLLUP (1)"
analysts = ["analyst", "other"]
"#;

#[test]
fn a_mistake_is_reported_with_its_line() {
    let folder = folder_with(AGREEMENT);
    let (text, insurer) = (folder.text("study.toml"), folder.native("identity --key insurer"));
    for (right, wrong, line, cause) in [
        ("name = \"costs\"", "name = “costs”", 1, "string"),
        ("name = \"costs\"", "format = 2\nname = \"costs\"", 1, "only format 1"),
        ("[parties]", "[server]\naddress = \"nowhere\"\n[parties]", 5, "a port"),
        ("2999-12-31", "2999-12-31T10:00:00", 2, "without a time"),
        (insurer.trim(), "table1-00", 6, "expected an identity"),
        (insurer.trim(), &"1".repeat(64), 6, "with its prefix"),
        ("owner = \"hospital\"", "owner = \"hospitl\"", 11, "did you mean \"hospital\""),
        ("join_only = [\"patient\"]", "join_onyl = [\"patient\"]", 13, "unknown field"),
        ("join_only = [\"patient\"]", "join_only = [\"patiant\"]", 13, "did you mean \"patient\""),
        ("join_only = [\"patient\"]", "min_group = 0", 13, "from 1 to"),
        ("join_only = [\"patient\"]", "pad = 5", 13, "needs oblivious"),
        ("join_only = [\"patient\"]", "oblivious = true", 22, "ORDER BY"),
        ("ward = \"text\"", "ward = \"text\", WARD = \"date\"", 14, "comes twice"),
        ("decimal(12,2)", "money", 19, "expected text, integer"),
        ("SELECT ward,", "SELECT wrad,", 22, "did you mean \"ward\""),
        ("SELECT ward,", "SELECT claims.patient,", 22, "only for joining"),
        ("count(*) n", "string_agg(filed)", 22, "single values"),
        ("$since", "$until", 22, "no parameter \"since\""),
        ("$since", "$since AND filed < current_date", 22, "current_date"),
        ("{ min = 2024-01-01, max = 2025-06-30 }", "[\"2024-01-01\", \"soon\"]", 22, "soon"),
        ("max = 2025-06-30", "max = 2023-06-30", 23, "ascending range"),
        ("{ min = 2024-01-01, max = 2025-06-30 }", "\"date\"", 23, "ascending range"),
        ("analysts = [\"analyst\"]", "analysts = [\"nobody\"]", 24, "no party"),
        (
            "year(filed) y, max(amount) FROM claims GROUP BY ROLLUP (1)",
            "amount FROM claims",
            28,
            "single rows",
        ),
    ] {
        fs::write(folder.path("wrong.toml"), text.replacen(right, wrong, 1)).unwrap();
        let (status, _, error) = folder.run("check wrong.toml");
        let place = format!("wrong.toml, line {line}: ");
        assert!(
            status == Some(1) && error.contains(&place) && error.contains(cause),
            "{wrong}: {error}"
        );
    }
}

#[test]
fn check_says_what_is_revealed_and_what_stays_open_however_the_file_was_saved() {
    let folder = folder_with(AGREEMENT);
    let (text, review) = (folder.text("study.toml"), folder.native("check study.toml"));
    let (wards, largest) =
        review.split_once("statement wards").unwrap().1.split_once("statement largest").unwrap();
    for fact in [
        "ward: values of patients.ward",
        "n: a count of rows",
        "insurer could invent or repeat rows",
        "two values of $since",
        "those of largest",
    ] {
        assert!(wards.contains(fact) && !largest.contains(fact), "{fact}: {review}");
    }
    for fact in ["an aggregate of claims.amount", "in more than one way", "that of one person"] {
        assert!(largest.contains(fact) && !wards.contains(fact), "{fact}: {review}");
    }

    let saved = format!("\u{feff}# Agreed on Monday\n{}", text.replace("n FROM", "n  FROM"))
        .replace('\n', "\r\n");
    for bytes in
        [saved.clone().into_bytes(), saved.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        fs::write(folder.path("saved.toml"), bytes).unwrap();
        assert_eq!(folder.native("check saved.toml"), review);
    }
}

#[test]
fn a_rehearsal_keeps_to_the_rules_and_the_bounds() {
    let folder = folder_with(AGREEMENT);
    let rehearsal = "check study.toml --run wards --tables . --param since=";
    let all = folder.output("query SELECT~ward,count(*)~n~FROM~patients~JOIN~claims~USING~(patient)~GROUP~BY~1~ORDER~BY~1 --tables .");
    assert!(all.contains("maternity,16\n"));
    assert_eq!(folder.output(&format!("{rehearsal}2024-01-01")), all.replace("maternity,16\n", ""));
    assert!(folder.output("check study.toml --run largest --tables .").contains("\n2025,"));
    for wrong in ["2023-12-31", "2024-1-1", "2025"] {
        assert!(
            folder
                .error(&format!("{rehearsal}{wrong}"))
                .contains("must be from 2024-01-01 to 2025-06-30")
        );
    }
}

#[test]
fn a_table_is_encrypted_and_granted_only_by_its_owner_and_as_it_is_declared() {
    let folder = folder_with(AGREEMENT);
    let encrypt = "encrypt patients.csv -o p.parquet --agreement study.toml --as patients --key";
    assert!(
        folder
            .error(&format!("{encrypt} insurer"))
            .contains("belongs to hospital, but this is the key of insurer")
    );
    assert!(
        folder
            .error(&format!("{encrypt} hospital").replace("patients.csv", "claims.csv"))
            .contains("no column \"ward\"")
    );
    folder.native(&format!("{encrypt} hospital"));
    assert!(
        folder
            .native("decrypt p.parquet --key hospital")
            .starts_with("ward,patient\ncardiology,1001\n")
    );

    // Neither reaches a server.
    let grant = "grant --agreement study.toml --table patients=p.parquet --key hospital --connect 127.0.0.1:0 --insecure-simulation";
    folder.native("encrypt patients.csv -o p.parquet --key hospital --type patient=text");
    assert!(folder.error(grant).contains("does not declare its column \"born\""));
    fs::write(folder.path("study.toml"), folder.text("study.toml").replace("2999", "2020"))
        .unwrap();
    assert!(folder.error(grant).contains("has expired: its last day was 2020-12-31"));
}
