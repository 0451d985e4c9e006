//! `keygen`, `encrypt`, `decrypt` and `query --key`.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::{Int32Builder, ListBuilder};
use arrow_array::{
    ArrayRef, BinaryArray, Date64Array, Decimal128Array, NullArray, RecordBatch,
    TimestampNanosecondArray, TimestampSecondArray, UInt32Array, UInt64Array,
};
use parquet::arrow::ArrowWriter;
use parquet::encryption::encrypt::{EncryptionPropertiesBuilder, FileEncryptionProperties};
use parquet::file::properties::WriterProperties;

use crate::data;
use crate::folder::Folder;

const PEOPLE: &str = "id,name,zip,cost,born,seen,paid,none\n\
    1,\"Zoë, J\",01067,12.50,1980-02-29,2025-01-02T03:04:05,true,\n\
    2,,20095,,,,,\n\
    3000000000,Marker,04109,-0.25,2001-07-04,1969-12-31T23:59:59.500,false,\n";
const ALL: &str = "query SELECT~*~FROM~t --table t=t.parquet --key t=key";

/// With `text` as `t.csv`, and encrypted as `t.parquet` under `key`.
fn encrypted(text: &str, flags: &str) -> Folder {
    let folder = Folder::with(&[("t.csv", text)]);
    folder.native("keygen -o key");
    folder.native(&format!("encrypt t.csv -o t.parquet --key key{flags}"));
    folder
}

#[test]
fn a_key_is_private_and_never_overwritten() {
    let folder = encrypted(PEOPLE, "");
    folder.native("keygen -o other");
    let [key, other] = ["key", "other"].map(|name| fs::read_to_string(folder.path(name)).unwrap());
    assert!(key.len() == 65 && key != other);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&folder.path("key").metadata().unwrap()) & 0o777,
        0o600
    );
    assert!(folder.error("keygen -o key").contains("never overwritten"));
    assert!(folder.error("encrypt t.csv -o ./key --key key").contains("never overwritten"));
    fs::write(folder.path("key.csv"), &key).unwrap();
    assert!(folder.error(&format!("{ALL}.csv -o key.csv")).contains("never overwritten"));
    assert_eq!(fs::read_to_string(folder.path("key")).unwrap(), key);

    let windows = format!("\u{feff}{}\r\n", key.trim().to_uppercase());
    for saved in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()]
    {
        fs::write(folder.path("key"), saved).unwrap();
        assert_eq!(folder.native(ALL), PEOPLE);
    }
    for bad in ["", &key[1..], &key.repeat(20), &key.replace(|_| true, "g")] {
        fs::write(folder.path("key"), bad).unwrap();
        assert_eq!(
            folder.error(ALL),
            "cannot read the key file key: a key must be 32, 48 or 64 hexadecimal digits"
        );
    }
}

#[test]
fn an_identity_or_an_id_is_no_key() {
    let folder = encrypted(PEOPLE, "");
    for command in ["identity --key key", "identity t.parquet --key key"] {
        fs::write(folder.path("public"), folder.native(command)).unwrap();
        for command in ["encrypt t.csv -o u.parquet --key public", "db a.db SELECT~1 --key public"]
        {
            assert!(folder.error(command).contains("which is public"), "{command}");
        }
    }
    fs::write(folder.path("analyst.id"), "ab".repeat(32)).unwrap();
    for command in ["encrypt t.csv -o u.parquet", "db a.db SELECT~1"] {
        assert!(folder.error(&format!("{command} --key analyst.id")).contains("which is public"));
    }
}

#[test]
fn a_table_is_encrypted_only_if_it_can_be_read_again() {
    let names =
        |count, stem: &str| Vec::from_iter((0..count).map(|at| format!("{stem}{at}"))).join(",");
    let widest = format!("{}\n{}\n", names(10_000, "c"), names(10_000, "v"));
    let folder = encrypted(&widest, "");
    assert!(folder.native("decrypt t.parquet --key key") == widest);
    for header in [names(10_001, "c"), names(2, &"c".repeat(600_000))] {
        fs::write(folder.path("t.csv"), format!("{header}\n")).unwrap();
        assert!(folder.error("encrypt t.csv -o u.parquet --key key").contains("the limit of"));
    }
}

fn key_of(folder: &Folder, name: &str) -> Vec<u8> {
    let hex = folder.text(name);
    (0..32).map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap()).collect()
}

/// Writes a column `k` and any `other`, as the `parquet` crate does by default.
fn write_encrypted(
    path: &Path,
    keys: EncryptionPropertiesBuilder,
    other: Option<(&str, ArrayRef)>,
) {
    let properties =
        WriterProperties::builder().with_file_encryption_properties(keys.build().unwrap());
    let columns =
        [("k", Arc::new(UInt32Array::from(vec![1, 2])) as ArrayRef)].into_iter().chain(other);
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

pub(crate) fn write_with_dictionary(folder: &Folder, name: &str, key: &str) {
    write_encrypted(
        &folder.path(name),
        FileEncryptionProperties::builder(key_of(folder, key)),
        None,
    );
}

/// Its column `k` is encrypted, and `open` is not.
pub(crate) fn write_partly_clear(folder: &Folder, name: &str, key: &str, open: ArrayRef) {
    let key = key_of(folder, key);
    let keys = FileEncryptionProperties::builder(key.clone()).with_column_key("k", key);
    write_encrypted(&folder.path(name), keys, Some(("open", open)));
}

#[test]
fn a_column_in_the_clear_is_read_only_on_request() {
    const REFUSAL: &str =
        "is not encrypted, so anyone could have altered it; --allow-unauthenticated";
    const DECRYPT: &str = "decrypt t.parquet --key key";
    let folder = encrypted(PEOPLE, "");
    write_partly_clear(&folder, "t.parquet", "key", Arc::new(UInt32Array::from(vec![7, 8])));
    for command in [ALL, DECRYPT] {
        assert!(folder.error(command).contains(REFUSAL));
        assert_eq!(
            folder.output(&format!("{command} --allow-unauthenticated")),
            "k,open\n1,7\n2,8\n"
        );
    }
    assert_eq!(folder.output(&ALL.replace('*', "k")), "k\n1\n2\n");

    let mut lists = ListBuilder::new(Int32Builder::new());
    lists.extend([Some([Some(1)]), None]);
    write_partly_clear(&folder, "t.parquet", "key", Arc::new(lists.finish()));
    assert!(folder.error(DECRYPT).contains(REFUSAL));
}

#[test]
fn a_table_comes_back_as_it_went_in() {
    for codec in ["none", "snappy", "lz4", "zstd", "gzip"] {
        let folder = encrypted(PEOPLE, &format!(" --compression {codec}"));
        let file = fs::read(folder.path("t.parquet")).unwrap();
        assert!(
            !["Marker", "born"].iter().any(|text| String::from_utf8_lossy(&file).contains(text))
        );
        assert_eq!(folder.output(ALL), PEOPLE);
        assert_eq!(folder.native("decrypt t.parquet --key key"), PEOPLE);
    }
    let folder = encrypted("a,b\n", "");
    assert_eq!(folder.output(ALL), "a,b\n");
    fs::write(folder.path("t.csv"), PEOPLE).unwrap();
    let input = File::open(folder.path("t.csv")).unwrap();
    assert!(
        folder.command("encrypt - -o t.parquet --key key").stdin(input).status().unwrap().success()
    );
    folder.native("decrypt t.parquet -o plain.parquet --key key");
    folder.native("encrypt plain.parquet -o t.parquet --key key --aad-prefix march");
    assert_eq!(folder.output(&format!("{ALL} --aad-prefix t=march")), PEOPLE);
    assert!(folder.error(&format!("{ALL} --aad-prefix t=april")).contains("another AAD prefix"));

    fs::write(folder.path("bad.csv"), "a,b\n1,2\n3,4,5\n").unwrap();
    assert!(folder.error("encrypt bad.csv -o t.parquet --key key").contains("line 3"));
    assert_eq!(folder.native(ALL), PEOPLE);
}

#[test]
fn the_enclave_gives_columns_the_types_that_the_host_does() {
    let mut lists = ListBuilder::new(Int32Builder::new());
    lists.extend([Some([Some(1)]), None]);
    let columns: [(&str, ArrayRef); 10] = [
        ("u", Arc::new(UInt32Array::from(vec![Some(u32::MAX), None]))),
        ("w", Arc::new(UInt64Array::from(vec![u64::MAX, 0]))),
        ("d", Arc::new(Decimal128Array::from(vec![-(10_i128.pow(37)), 5]))),
        ("day", Arc::new(Date64Array::from(vec![86_400_000, -86_400_000]))),
        ("s", Arc::new(TimestampSecondArray::from(vec![-1, 1 << 33]))),
        ("ns", Arc::new(TimestampNanosecondArray::from(vec![-1000, 7000]))),
        ("n", Arc::new(NullArray::new(2))),
        ("fine", Arc::new(TimestampNanosecondArray::from(vec![1, 0]))),
        ("bytes", Arc::new(BinaryArray::from_vec(vec![b"\xc3", b"\xa9"]))),
        ("list", Arc::new(lists.finish())),
    ];
    let folder = encrypted(PEOPLE, "");
    folder.write_parquet("plain.parquet", &columns);
    folder.native("encrypt plain.parquet -o t.parquet --key key");
    let query = |columns: &str| ALL.replace('*', columns);
    let flat = "u,w,d,day,s,ns,n,fine";
    let by_host = folder.native(&format!("query SELECT~{flat}~FROM~t --table t=plain.parquet"));
    assert_eq!(folder.output(&query(flat)), by_host);
    for (column, cause) in [("bytes", "not UTF-8"), ("list", "nested values")] {
        assert!(folder.error(&query(column)).contains(cause), "{column}");
    }
}

#[test]
fn a_wrong_key_or_an_altered_file_gives_no_result() {
    let folder = encrypted(PEOPLE, "");
    folder.native("keygen -o other");
    folder.native("decrypt t.parquet -o plain.parquet --key key");
    assert!(folder.error(&ALL.replace("=key", "=other")).contains("a key is wrong"));
    assert!(folder.error("decrypt t.parquet -o out.csv --key other").contains("a key is wrong"));
    assert!(folder.error("query SELECT~*~FROM~t --table t=t.parquet").contains("with --key"));
    assert!(
        folder.error(&ALL.replace("t.parquet", "plain.parquet")).contains("it is not encrypted")
    );
    assert!(folder.error(&ALL.replace("t.parquet", "t.csv")).contains("not a Parquet file"));
    assert!(folder.error(&format!("{ALL} --key u=key")).contains("no such table"));

    let intact = fs::read(folder.path("t.parquet")).unwrap();
    let flipped = |at: usize| {
        Vec::from_iter(intact.iter().enumerate().map(|(index, byte)| byte ^ u8::from(index == at)))
    };
    for file in
        [flipped(20), flipped(70), flipped(intact.len() - 30), intact[..intact.len() - 1].into()]
    {
        fs::write(folder.path("t.parquet"), file).unwrap();
        assert!(folder.error(ALL).starts_with("cannot read"));
        assert!(folder.error("decrypt t.parquet -o out.csv --key key").starts_with("cannot read"));
    }
    assert!(!folder.path("out.csv").exists());
}

/// The first column of the first row group is damaged, so a statement works only if it needs none of that.
#[test]
fn only_the_columns_and_row_groups_that_are_needed_are_read() {
    let rows = (0..140_000).map(|row| format!("{row},{}\n", row % 1000));
    let folder = encrypted(&format!("a,b\n{}", String::from_iter(rows)), "");
    let count =
        |rest: &str| ALL.replace("*~FROM~t", &format!("count(*)~FROM~{}", rest.replace(' ', "~")));
    let [needless, needed] = [
        &[
            ("t WHERE b = 7", 140),
            ("t WHERE a >= 131072", 8928),
            ("t WHERE 131071 < a AND b < 1", 8),
            ("t WHERE a IN (135000, 999999) OR a BETWEEN -5 AND -1", 1),
            ("t x JOIN t y USING (a) WHERE x.a > 139000 AND y.a > 138000", 999),
            ("t x LEFT JOIN t y ON x.a = y.a AND y.a > 139990 WHERE x.a > 139000", 999),
        ][..],
        &[
            ("t WHERE a >= 131071", 8929),
            ("t WHERE a > 139000 OR b = 7", 1138),
            ("t WHERE NOT a > 139000", 139_001),
            ("t x JOIN t y ON x.b = y.a WHERE x.a > 139000", 999),
            ("t x LEFT JOIN t y ON x.a = y.a AND x.a > 139000 AND y.a > 139000", 140_000),
        ],
    ];
    let assert_counts = |cases: &[(&str, u32)]| {
        for (rest, rows) in cases {
            assert_eq!(folder.native(&count(rest)), format!("count(*)\n{rows}\n"), "{rest}");
        }
    };
    assert_counts(needed);
    let mut file = fs::read(folder.path("t.parquet")).unwrap();
    file[100] ^= 1;
    fs::write(folder.path("t.parquet"), file).unwrap();
    assert_counts(needless);
    needed.iter().for_each(|(rest, _)| {
        assert!(folder.error(&count(rest)).contains("fails its check"), "{rest}")
    });
}

#[test]
fn published_files_with_column_keys_and_ctr() {
    let Some(paths) = data::files("parquet-testing/encrypted") else { return };
    let hex = |text: &str| String::from_iter(text.bytes().map(|byte| format!("{byte:02x}")));
    let [footer, double, float] =
        ["0123456789012345", "1234567890123450", "1234567890123451"].map(hex);
    let folder = Folder::with(&[("f", &footer), ("d", &double), ("s", &float)]);
    for name in ["", "_ctr", "_disable_aad_storage"] {
        let path =
            paths[0].with_file_name(format!("encrypt_columns_and_footer{name}.parquet.encrypted"));
        fs::copy(path, folder.path("t")).unwrap();
        let mut command =
            "query SELECT~max(double_field),count(*)~FROM~t --table t=t --key t=f".to_owned();
        command += if name.contains("aad") { " --aad-prefix t=tester" } else { "" };
        let plain = command.replace("double_field", "boolean_field");
        assert!(folder.error(&plain).contains("is not encrypted, so anyone could have altered it"));
        if name == "_ctr" {
            assert!(folder.error(&command).contains("AES-CTR, so anyone could have altered it"));
            command += " --allow-unauthenticated";
        }
        assert!(folder.error(&command).contains("a key is wrong or missing"));
        let output = folder.output(&format!("{command} --column-key t.double_field=d"));
        assert!(output.contains("\n54.4444439") && output.ends_with(",50\n"), "{output}");
    }
}

#[test]
fn files_pass_both_ways_with_pyarrow() {
    let folder = Folder::with(&[]);
    if !folder.python("pyarrow_files.py", "write") {
        return;
    }
    // The host reads this one, with the `parquet` crate.
    let expected = folder.native("scan plain.parquet --column id");
    for name in ["gcm", "ctr", "signed", "bound"] {
        let [prefix, scoped] = ["", "t="].map(|scope| match name {
            "bound" => format!(" --aad-prefix {scope}march"),
            "ctr" => " --allow-unauthenticated".into(),
            _ => String::new(),
        });
        let query =
            format!("query SELECT~*~FROM~t --table t={name}.parquet --key t={name}.key{scoped}");
        assert!(folder.output(&query) == expected, "{name}");
        assert!(
            folder.native(&format!("decrypt {name}.parquet --key {name}.key{prefix}")) == expected,
            "{name}"
        );
    }
    folder.native("encrypt large.parquet -o ours.parquet --key gcm.key --aad-prefix april");
    folder.python("pyarrow_files.py", "check");
}

/// Owners keep files, and policies keep identities and ids.
#[test]
fn what_version_1_stored_still_opens() {
    let folder = Folder::with(&[]);
    for entry in
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/encrypted-1")).unwrap()
    {
        let entry = entry.unwrap();
        fs::copy(entry.path(), folder.path(entry.file_name().to_str().unwrap())).unwrap();
    }
    assert_eq!(folder.output(ALL), PEOPLE);
    let stored = folder.text("identity-and-id.txt");
    let (identity, id) = stored.split_once('\n').unwrap();
    assert_eq!(folder.native("identity --key key"), format!("identity1-{identity}\n"));
    assert_eq!(folder.native("identity t.parquet --key key"), format!("table1-{id}"));
}
