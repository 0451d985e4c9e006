//! Each way of saving a table against its clean twin, through every command.

use std::fs::{self, File};
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::folder::{Folder, key_file};

const CLEAN: &str = "id,name,born,cost\n\
    1,Zoë €,1980-02-29,1234.50\n\
    2,\"Doe, \"\"J\"\"; a|b\tc\",2001-07-04,-0.25\n\
    3,01001,,17.00\n";
const PARTNER: (&str, &str) = ("partner.csv", "id,ward\n3,c\n1,a\n2,b\n");

/// What a join, two scans and two statements print for the file `name`, which may have `flags`.
/// `is_verbatim` says whether its fields are written as the clean ones are.
fn answers(bytes: &[u8], name: &str, flags: &str, is_verbatim: bool) -> Vec<String> {
    let folder = Folder::with(&[PARTNER]);
    fs::write(folder.path(name), bytes).unwrap();
    let count = if is_verbatim { "" } else { " --count" };
    let commands = [
        format!("join {name} partner.csv --on id{count}"),
        format!("scan {name} --column cost --min 17 --max 1234.5{count}"),
        format!("scan {name} --column born --min 2001-07-01 --max 2001-07-31{count}"),
        format!("query SELECT~sum(cost),max(born)~FROM~t --table t={name}"),
        format!(
            "query SELECT~*~FROM~t~JOIN~p~USING~(id)~ORDER~BY~cost --table t={name} --table p=partner.csv"
        ),
    ];
    commands.iter().map(|command| folder.native(&format!("{command}{flags}"))).collect()
}

#[track_caller]
fn assert_twin(bytes: impl AsRef<[u8]>, name: &str, flags: &str, is_verbatim: bool) {
    let (bytes, clean) = (bytes.as_ref(), answers(CLEAN.as_bytes(), "t.csv", "", is_verbatim));
    assert_eq!(clean[3], "sum(cost),max(born)\n1251.25,2001-07-04\n");
    assert_eq!(
        answers(bytes, name, flags, is_verbatim),
        clean,
        "{}",
        String::from_utf8_lossy(bytes)
    );
}

/// The clean rows, with `change` applied to each field by column, written with `delimiter`.
fn rewritten(delimiter: u8, change: impl Fn(usize, &str) -> String) -> String {
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    let mut reader = csv::Reader::from_reader(CLEAN.as_bytes());
    writer.write_record(reader.headers().unwrap()).unwrap();
    for row in reader.records().map(Result::unwrap) {
        writer.write_record(row.iter().enumerate().map(|(at, field)| change(at, field))).unwrap();
    }
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

fn separated(delimiter: u8) -> String {
    rewritten(delimiter, |_, field| field.into())
}

/// The clean rows with other spellings of their three fields in `column`.
fn respelled(delimiter: u8, column: usize, fields: [&str; 3]) -> String {
    let fields = std::cell::RefCell::new(fields.into_iter());
    rewritten(delimiter, |at, field| {
        if at == column { fields.borrow_mut().next().unwrap() } else { field }.into()
    })
}

#[test]
fn separators_are_detected_declared_or_given() {
    for delimiter in *b";\t|" {
        assert_twin(separated(delimiter), "t.csv", "", true);
    }
    assert_twin(format!("sep=^\r\n{}", separated(b'^')), "t.csv", "", true);
    assert_twin(separated(b'^'), "t.csv", " --delimiter t.csv=^", true);
    let spaced = "id, name, born, cost\n1, Zoë €, 1980-02-29, 1234.50\n\
        2, \"Doe, \"\"J\"\"; a|b\tc\", 2001-07-04, -0.25\n3, 01001, , 17.00\n";
    assert_twin(spaced, "t.csv", "", true);
    assert_twin(rewritten(b',', |_, field| format!("  {field} ")), "t.csv", " --trim", true);
}

#[test]
fn encodings_and_line_endings() {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    let marked = format!("\u{feff}{}", separated(b'\t').replace('\n', "\r\n"));
    let windows = CLEAN.chars().map(|c| if c == '€' { 0x80 } else { c as u8 }).collect();
    for bytes in [
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        windows,
        CLEAN.replace('\n', "\r").into_bytes(),
        CLEAN.replacen('\n', "\r\n", 2).into_bytes(),
        CLEAN.trim_end().into(),
    ] {
        assert_twin(bytes, "t.csv", "", true);
    }
    for (bytes, name) in [
        (utf16(CLEAN, u16::to_le_bytes), "utf-16le"),
        (utf16(&format!("名 前\n{CLEAN}"), u16::to_be_bytes), "utf-16be"),
    ] {
        let folder = Folder::with(&[]);
        fs::write(folder.path("t.csv"), &bytes).unwrap();
        assert!(folder.error("scan t.csv --column id").contains("--encoding"));
        assert_twin(bytes, "t.csv", &format!(" --encoding t.csv={name}"), true);
    }
    let latin_9 = Vec::from_iter(CLEAN.chars().map(|c| if c == '€' { 0xa4 } else { c as u8 }));
    assert_twin(latin_9, "t.csv", " --encoding t.csv=iso-8859-15", true);
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn compressed_files_and_standard_input() {
    let (start, end) = CLEAN.as_bytes().split_at(30);
    let (members, zstd) =
        ([gzip(start), gzip(end)].concat(), zstd::encode_all(CLEAN.as_bytes(), 1).unwrap());
    assert_twin(&members, "t.csv.gz", "", true);
    assert_twin(&zstd, "t", "", true);

    let folder = Folder::with(&[("t.csv", CLEAN)]);
    folder.native("scan t.csv --column id -o t.parquet");
    fs::write(folder.path("u.csv.gz"), &members).unwrap();
    for name in ["t.csv", "t.parquet", "u.csv.gz"] {
        for arguments in ["scan - --column id", "query SELECT~*~FROM~t --table t=-"] {
            let input = File::open(folder.path(name)).unwrap();
            let output = folder.command(arguments).stdin(input).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), CLEAN, "{name}");
        }
    }
    for (bytes, format) in [(&members, "gzip"), (&zstd, "Zstd")] {
        fs::write(folder.path("cut"), &bytes[..bytes.len() - 5]).unwrap();
        let message = folder.error("scan cut --column id");
        assert!(
            message.contains(&format!("its {format} data is damaged or cut short")),
            "{message}"
        );
    }
}

#[test]
fn what_surrounds_a_table_is_left_out() {
    for text in [
        format!("Patients of 2025\n{CLEAN}"),
        format!("\n\"Patients, all\",,,\n,,,\nAs of,2025-01-31,,\n\n{CLEAN}"),
        CLEAN.replace("\n2,", "\n\n,,,\n  \n2,") + ",,,\n\n\u{1a}",
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replacen("id,name,born,cost", " id ,name ,born\u{a0},cost", 1),
    ] {
        assert_twin(text, "t.csv", "", true);
    }
    assert_twin(
        format!("a,b,c,d\n\"{CLEAN}").replacen("\n\"", "\"\n", 1),
        "t.csv",
        " --skip t.csv=1",
        true,
    );
    let shouted = answers(
        CLEAN.replacen("id,name,born,cost", "ID,NAME,Born,Cost", 1).as_bytes(),
        "t.csv",
        "",
        true,
    );
    let lower = |answers: Vec<String>| answers.concat().to_lowercase();
    assert_eq!(lower(shouted), lower(answers(CLEAN.as_bytes(), "t.csv", "", true)));
}

#[test]
fn numbers_in_any_spelling() {
    for (delimiter, costs) in [
        (b';', ["1234,50", "-0,25", "17,00"]),
        (b';', ["1.234,50", "0,25-", "17"]),
        (b'\t', ["1\u{a0}234,5", "−0,25", "17"]),
        (b',', ["1,234.50", "(0.25)", "17"]),
        (b',', ["1'234.50", "-.25", "17.0"]),
        (b'|', ["  1234.50", "    -0.25 ", "    17.00"]),
    ] {
        assert_twin(respelled(delimiter, 3, costs), "t.csv", "", false);
    }
    assert_twin(
        respelled(b',', 3, ["001234.50", "-00000.25", "+00017.00"]),
        "t.csv",
        " --type cost=decimal",
        false,
    );
    assert_twin(respelled(b',', 0, ["  1", "  2", " 3 "]), "t.csv", "", false);
}

#[test]
fn dates_in_any_spelling() {
    for dates in [
        ["29/02/1980", "04/07/2001", ""],
        ["2/29/1980", "7/4/2001", " "],
        ["29.02.1980", "4.7.2001", ""],
        ["1980/02/29", "2001/7/4", ""],
        ["29 Feb 1980", "04-JUL-2001", ""],
        ["February 29, 1980", "Jul 4 2001", ""],
    ] {
        assert_twin(respelled(b',', 2, dates), "t.csv", "", false);
    }
    assert_twin(
        respelled(b',', 2, ["29-Feb-80", "4/7/01", ""]),
        "t.csv",
        " --date-order dmy",
        false,
    );
    assert_twin(
        respelled(b',', 2, ["19800229", "20010704", ""]),
        "t.csv",
        " --type born=date",
        false,
    );
    assert_twin(
        respelled(b',', 2, ["1980-02-29", "2001-07-04", "\\N"]),
        "t.csv",
        " --null NA --null \\N",
        true,
    );
}

#[test]
fn files_without_a_header() {
    let folder = Folder::with(&[
        ("nation.tbl", "0|ALGERIA|0| haggle, finally|\n1|ARGENTINA|1|al foxes|\n"),
        ("keys", "1\n5\n1\n"),
        ("clean.csv", &key_file([1, 5, 1])),
        ("bare.csv", "1,x\n2,y\n"),
    ]);
    let nation = "n_nationkey,n_name,n_regionkey,n_comment\n0,ALGERIA,0,\" haggle, finally\"\n1,ARGENTINA,1,al foxes\n";
    assert_eq!(folder.output("query SELECT~*~FROM~nation --tables ."), nation);
    let expected = folder.counts("join clean.csv nation.tbl --on k=n_nationkey");
    assert_eq!(expected, [2, 3, 2, 1]);
    assert_eq!(folder.counts("join keys nation.tbl --on 1"), expected);
    assert_eq!(
        folder.counts("join clean.csv bare.csv --on k=column1 --no-header=bare.csv"),
        expected
    );
    assert_eq!(folder.count("join keys bare.csv --on 1 --header=keys --no-header"), 1);
}

/// Many chunks, which end anywhere among the quotes.
#[test]
fn quoted_separators_and_line_breaks_anywhere_in_a_large_file() {
    let field = |row: usize| match row % 5 {
        0 => format!("\"{}\n{row},\"\"x\"\"\r\n\"", "1,2\n".repeat(row % 97)),
        _ => format!("v{row}"),
    };
    let text = String::from_iter((0..60_000).map(|row| format!("{row},{}\n", field(row))));
    let folder = Folder::with(&[
        ("t.csv", &format!("k,v\n{text}")),
        ("bad.csv", &format!("k,v\n{text}1,2,3\n")),
    ]);
    assert!(folder.output("scan t.csv --column k") == format!("k,v\n{text}"));
    let line = text.lines().count() + 2;
    assert!(
        folder
            .error("scan bad.csv --column k")
            .ends_with(&format!("line {line} has 3 fields, but the header has 2"))
    );
}
