//! Tables that are larger than the host may hold.

use std::fmt::Write;
use std::fs::{self, File};
use std::process::Command;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{
    ArrayRef, BooleanArray, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray,
};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use crate::folder::{Folder, query};

/// Leaves the host 1 MiB.
const TIGHT: &str = "--memory 8MiB --threads 2 --runtime native";
const ROWS: usize = 30_000;

/// Some 3 MB, in which the last row decides the types of several columns.
fn folder() -> Folder {
    let mut text = String::from("id,wide,price,day,zip,flag,note,marked,respelt,none,padding\n");
    for row in 0..ROWS {
        let day = if row % 7 == 0 { String::new() } else { format!("2024-03-1{}", row % 10) };
        let (flag, padding) = (row % 3 == 0, "p".repeat(50));
        writeln!(
            text,
            "{row},{row},{row}.25,{day},{row},{flag},\"é, {row}\",{row},{row}.5,,{padding}"
        )
        .unwrap();
    }
    writeln!(text, "{ROWS},3000000000,0.125,,01067,,,NA,7.50,,").unwrap();
    let folder = Folder::with(&[("t.csv", &text), ("few.csv", "id,tag\n5,a\n29999,b\n5,c\n")]);
    fs::create_dir(folder.path("temporary")).unwrap();
    folder
}

fn command(folder: &Folder, arguments: &str) -> Command {
    let mut command = folder.command(arguments);
    command.env("TMPDIR", folder.path("temporary"));
    command
}

/// The status of a command that does the same with and without room for its tables.
#[track_caller]
fn same_in_files(folder: &Folder, arguments: &str) -> i32 {
    let [roomy, tight] = ["--runtime native", TIGHT].map(|flags| {
        let output = command(folder, &format!("{arguments} {flags}")).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        // The plan of a join depends on the budget.
        let errors = String::from_iter(errors.lines().filter(|line| !line.contains("auto chose")));
        let written =
            fs::read(folder.path("out.parquet")).ok().map(|_| folder.read_parquet("out.parquet"));
        _ = fs::remove_file(folder.path("out.parquet"));
        ((output.status.code().unwrap(), errors), (output.stdout, written))
    });
    assert_eq!(roomy.0, tight.0, "{arguments}");
    assert!(roomy.1 == tight.1, "{arguments}");
    assert_eq!(fs::read_dir(folder.path("temporary")).unwrap().count(), 0);
    roomy.0.0
}

#[test]
fn text_in_temporary_files_gives_the_same_results_notices_and_errors() {
    let folder = folder();
    let sql = |sql| format!("{} --table t=t.csv", query(sql));
    for (arguments, status) in [
        (sql("SELECT * FROM t WHERE id > 29000") + " -o out.parquet", 0),
        (sql("SELECT sum(zip), count(day), max(wide), min(padding), sum(price) FROM t"), 0),
        (sql("SELECT max(marked), min(padding) FROM t"), 1),
        (sql("SELECT max(price), min(padding) FROM t") + " --type price=decimal(9,2)", 1),
        ("scan t.csv --column day --min 2024-03-18".into(), 0),
        ("scan t.csv --column zip --max 2000 -o out.parquet".into(), 0),
        ("scan t.csv --column marked --max 2000".into(), 1),
        ("join t.csv few.csv --on id --how left".into(), 0),
        ("join few.csv t.csv --on id=zip".into(), 0),
    ] {
        assert_eq!(same_in_files(&folder, &arguments), status, "{arguments}");
    }
}

#[test]
fn parquet_in_temporary_files_gives_the_same_results() {
    let folder = folder();
    let rows = || (0..100_000).map(|row| Some(row).filter(|row| row % 11 != 3));
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.extend(rows().map(|row| Some(vec![Some("item"); row? as usize % 3])));
    folder.write_parquet(
        "t.parquet",
        &[
            ("id", Arc::new(Int64Array::from_iter(rows()))),
            ("flag", Arc::new(BooleanArray::from_iter(rows().map(|row| Some(row? % 3 == 0))))),
            ("code", Arc::new(StringArray::from_iter(rows().map(|row| Some(row?.to_string()))))),
            ("items", Arc::new(lists.finish())),
        ],
    );
    let sql = query("SELECT flag, sum(code), max(id) FROM t GROUP BY 1 ORDER BY 1");
    for arguments in [
        "scan t.parquet --column id --min 65000 --max 66000 -o out.parquet",
        "join few.csv t.parquet --on id",
        &format!("{sql} --table t=t.parquet --type code=integer"),
    ] {
        assert_eq!(same_in_files(&folder, arguments), 0, "{arguments}");
    }
}

#[cfg(unix)]
#[test]
fn only_a_large_table_needs_the_temporary_folder() {
    let folder = folder();
    fs::remove_dir(folder.path("temporary")).unwrap();
    let scan = |file| command(&folder, &format!("scan {file} --column id {TIGHT}")).output();
    assert!(scan("few.csv").unwrap().status.success());
    let errors = String::from_utf8(scan("t.csv").unwrap().stderr).unwrap();
    assert!(
        errors.contains("cannot write a temporary file in") && errors.contains("TMPDIR"),
        "{errors}"
    );
}

#[cfg(unix)]
#[test]
fn a_full_disk_is_an_error_that_leaves_no_file() {
    use std::os::unix::process::CommandExt;

    let folder = folder();
    let mut command =
        command(&folder, &format!("{} --table t=t.csv {TIGHT}", query("SELECT * FROM t")));
    // SAFETY: both calls are safe after a fork.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            let limit = libc::rlimit { rlim_cur: 1 << 16, rlim_max: 1 << 16 };
            libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
            Ok(())
        })
    };
    let output = command.output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(1), &b""[..]));
    assert!(errors.contains("File too large") && errors.contains("make room there"), "{errors}");
    assert_eq!(fs::read_dir(folder.path("temporary")).unwrap().count(), 0);
}

/// The rows have two values of 1 MiB, and NULL, in turn.
fn write_shared_values(folder: &Folder, name: &str, rows: i32) {
    let values = StringArray::from_iter_values(["x", "y"].map(|letter| letter.repeat(1 << 20)));
    let keys = Int32Array::from_iter((0..rows).map(|row| Some(row % 3).filter(|&key| key < 2)));
    let ids: ArrayRef = Arc::new(Int32Array::from_iter_values(0..rows));
    let text: ArrayRef = Arc::new(DictionaryArray::new(keys, Arc::new(values)));
    let batch = RecordBatch::try_from_iter([("id", ids), ("text", text)]).unwrap();
    let properties = WriterProperties::builder().set_dictionary_page_size_limit(4 << 20).build();
    let file = File::create(folder.new_path(name)).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

fn shared_value(row: usize) -> String {
    ["x", "y", ""][row % 3].repeat(1 << 20)
}

/// Without their dictionary, the values would need the temporary folder, which is not there.
#[test]
fn rows_that_share_a_long_value_keep_one_copy_of_it() {
    let folder = Folder::with(&[("few.csv", "id\n2\n148\n")]);
    write_shared_values(&folder, "t/a.parquet", 150);
    write_shared_values(&folder, "t/b.parquet", 3);
    let output = |arguments: &str| {
        let flags = "--memory 256MiB --runtime native";
        let output = command(&folder, &format!("{arguments} {flags}")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let lines = |rows: &[usize]| {
        rows.iter()
            .fold("id,text\n".to_owned(), |all, &row| format!("{all}{row},{}\n", shared_value(row)))
    };
    assert!(output("scan t --column id --max 2") == lines(&[0, 1, 2, 0, 1, 2]));
    assert!(output("join few.csv t --on id") == lines(&[2, 2, 148]));
}

#[test]
fn rows_that_share_a_long_value_are_encrypted_and_decrypted_in_slices() {
    let folder = Folder::with(&[("key", &"00".repeat(32))]);
    write_shared_values(&folder, "t.parquet", 40);
    folder.native("encrypt t.parquet -o e.parquet --key key");
    assert!(fs::metadata(folder.path("e.parquet")).unwrap().len() < 3 << 20);
    let rows = String::from_iter((0..40).map(|row| format!("{row},{}\n", shared_value(row))));
    assert!(folder.native("decrypt e.parquet --key key") == format!("id,text\n{rows}"));
}
