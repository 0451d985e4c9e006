//! Where the table in a text file starts and ends, and how its fields are written.

use std::fs;

use encoding_rs::{GBK, SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};

use crate::folder::{Folder, query};

const ALL: &str = "query SELECT~*~FROM~t --table t=t.csv";

#[test]
fn what_cannot_be_read_without_a_flag_names_it() {
    for (text, flag, expected) in [
        (
            "k\ttitle\n1\t\"Odd\" tales\n2\t\"Open\n",
            "--quoting none",
            "k,title\n1,\"\"\"Odd\"\" tales\"\n2,\"\"\"Open\"\n",
        ),
        (
            "k,v\n1,\"say \\\"hi\\\"\"\n2,\"C:\\d\\\\\"\n",
            "--quoting backslash",
            "k,v\n1,\"say \"\"hi\"\"\"\n2,C:\\d\\\n",
        ),
        ("k,v,w\n1,a,b\n2,c\n", "--pad-rows", "k,v,w\n1,a,b\n2,c,\n"),
        (
            "id,amount\n1,10.50\n2,20.25\nTotal,30.75\n",
            "--skip-last 1",
            "id,amount\n1,10.50\n2,20.25\n",
        ),
        ("id;n;eur\n1;2;3\n;Gesamt:;3\n;;\nQuelle: Amt;;\n", "--skip-last 2", "id,n,eur\n1,2,3\n"),
        ("firm,sales\nShell,9\nTotal,5\n", "--skip-last 0", "firm,sales\nShell,9\nTotal,5\n"),
        (
            "id,name,,\nA1,bolt,tbd,lots\nA2,nut,3,4\n",
            "--skip 0",
            "id,name,column3,column4\nA1,bolt,tbd,lots\nA2,nut,3,4\n",
        ),
    ] {
        let folder = Folder::with(&[("t.csv", text), ("key", &"7".repeat(32))]);
        for command in [
            ALL,
            "join t.csv t.csv --on 1",
            "encrypt t.csv -o t.parquet --key key",
            "db :memory: SELECT~1 --import t=t.csv",
        ] {
            let message = folder.error(command);
            assert!(message.contains(flag), "{message}");
        }
        assert_eq!(folder.native(&format!("{ALL} {flag}")), expected);
    }
}

#[test]
fn totals_are_told_by_their_label_or_by_their_sum() {
    for rows in [2, 3000] {
        let body = String::from_iter((0..rows).map(|row| format!("r{row},1.25,x\n")));
        for last in
            ["Total,@,EUR", "2020,@,Total", "Total sales,@,", "Gesamtergebnis,@,", "All,@,", ",@,"]
        {
            let last = last.replace('@', &(1.25 * f64::from(rows)).to_string());
            let folder = Folder::with(&[("t.csv", &format!("k,v,w\n{body}{last}\n"))]);
            assert!(
                folder.run(&format!("{ALL} --runtime native")).2.contains("--skip-last 1"),
                "{last}"
            );
        }
    }
}

#[test]
fn no_row_of_data_is_taken_for_a_title_or_for_totals() {
    for (text, rows) in [
        ("id,name,,\nA1,bolt,steel,n/a\nA2,nut,brass,4\n", 2),
        ("sex,year,n\nF,2023,1\nTotal,2023,1\nF,2024,2\nTotal,2024,2\n", 4),
        ("k,v\na,1\nb,2\nc,3\n", 3),
        ("film,year\nAlien,1979\nTotal Recall,1990\n", 2),
    ] {
        assert_eq!(
            Folder::with(&[("t.csv", text)]).count("join t.csv t.csv --on 1 --how semi"),
            rows
        );
    }
}

/// The last lines are held back from the chunks before them.
#[test]
fn the_end_of_a_large_file_is_found_behind_any_number_of_empty_rows() {
    let rows = String::from_iter((0..100_000).map(|row| format!("{row},1\r\n")));
    let text = format!("k,v\r\n{rows}Total,100000\r\n{}", ",\r\n".repeat(300_000));
    let (folder, sum) = (Folder::with(&[("t.csv", &text)]), ALL.replace('*', "count(*),sum(v)"));
    assert!(folder.error(&sum).contains("--skip-last 1"));
    assert_eq!(folder.native(&format!("{sum} --skip-last 1")), "count(*),sum(v)\n100000,100000\n");
    assert_eq!(
        folder.native(&format!("{sum} --skip-last 60001")),
        "count(*),sum(v)\n40000,40000\n"
    );
}

#[test]
fn a_row_of_nulls_survives_csv_and_a_spreadsheets_empty_rows_do_not_count() {
    let folder = Folder::with(&[("t.csv", "a,b\n1,1\n,\n3,\n,\n,\n")]);
    let count = |table: &str, flags: &str| {
        folder.native(&format!("{} --table t={table}{flags}", query("SELECT count(*) AS n FROM t")))
    };
    assert_eq!(
        ["", " --empty-rows keep", " --empty-rows skip"].map(|flags| count("t.csv", flags)),
        ["n\n3\n", "n\n5\n", "n\n2\n"]
    );
    for order in ["1", "1 NULLS FIRST"] {
        folder.native(
            &(query(&format!("SELECT * FROM t ORDER BY {order}"))
                + " --table t=t.csv --empty-rows keep -o out.csv"),
        );
        assert_eq!(count("out.csv", ""), "n\n5\n");
    }
}

#[test]
fn a_legacy_encoding_is_told_from_its_text_however_late_that_comes() {
    let ascii = "0,none\n".repeat(100_000);
    for (encoding, rows) in [
        (WINDOWS_1250, "1,Jiří Dvořák\n2,Šárka Černá\n3,České Budějovice\n"),
        (WINDOWS_1250, "1,Łukasz Wójcik\n2,Małgorzata Dąbrowska\n3,Gdańsk\n"),
        (WINDOWS_1251, "1,Иван Петров\n2,Санкт-Петербург\n"),
        (WINDOWS_1252, "1,José Muñoz\n2,Françoise Müller\n"),
        (WINDOWS_1252, "1,£5\n2,5 µg\n"),
        (SHIFT_JIS, "1,東京都の山田さん\n2,おはようございます\n"),
        (GBK, "1,北京市朝阳区人民医院\n2,上海市第一中学\n"),
    ] {
        for before in ["", &ascii] {
            let (folder, text) = (Folder::with(&[]), format!("k,name\n{before}{rows}"));
            fs::write(folder.path("t.csv"), encoding.encode(&text).0).unwrap();
            let (_, output, notices) = folder.run(&format!("{ALL} --runtime native"));
            assert!(output == text && notices.contains(encoding.name()), "{rows}{notices}");
        }
    }
    for unclear in [
        &b"k\nJos\xe9\nZo\xc3\xab\n"[..],
        b"k\nZo\xc3\xab\nJos\xe9\n",
        b"k\nW\xb9sik\n",
        &[&b"k\nJos\xe9\n"[..], &b"x\n".repeat(1 << 20), b"\x9d\n"].concat(),
    ] {
        let folder = Folder::with(&[]);
        fs::write(folder.path("t.csv"), unclear).unwrap();
        let (status, _, errors) = folder.run(ALL);
        assert!(
            status == Some(1)
                && errors.contains("cannot be decoded; name the file's encoding with --encoding")
        );
    }
}
