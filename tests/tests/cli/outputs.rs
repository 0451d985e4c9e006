//! What `-o` refuses to write, and who can read what it has written.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use crate::folder::Folder;

const TABLE: &str = "k,v\n1,a\n2,b\n";
const KEY: (&str, &str) = ("key", "000102030405060708090a0b0c0d0e0f");

pub(crate) fn mode(folder: &Folder, name: &str) -> u32 {
    folder.path(name).metadata().unwrap().mode() & 0o777
}

#[test]
fn no_command_replaces_a_key_or_a_database_that_it_has_not_been_told_of() {
    let pem = ("pem.csv", "-----BEGIN RSA PRIVATE KEY-----\n");
    let folder = Folder::with(&[KEY, ("t.csv", TABLE), ("plain.csv", "SQLite format 3\0"), pem]);
    folder.native("keygen -o other.csv");
    folder.native("db data.csv SELECT~1 --key key");
    for (output, cause) in [
        ("other.csv", "a key file"),
        ("pem.csv", "a key file"),
        ("data.csv", "a database"),
        ("plain.csv", "a database"),
    ] {
        let before = fs::read(folder.path(output)).unwrap();
        for command in [
            "encrypt t.csv --key key -o",
            "scan t.csv --column k -o",
            "query SELECT~1 -o",
            "db :memory: SELECT~1 -o",
            "db :memory: SELECT~1 --history",
            "tune -o",
        ] {
            let (status, _, errors) = folder.run(&format!("{command} {output} --runtime native"));
            assert!(status == Some(1) && errors.contains(cause), "{command} {output}: {errors}");
        }
        assert!(fs::read(folder.path(output)).unwrap() == before);
    }
}

#[test]
fn an_input_is_not_replaced_however_its_path_is_spelled() {
    let folder = Folder::with(&[KEY, ("t.csv", TABLE), ("u.csv", TABLE)]);
    fs::create_dir(folder.path("sub")).unwrap();
    symlink("t.csv", folder.path("soft.csv")).unwrap();
    fs::hard_link(folder.path("t.csv"), folder.path("sub/hard.csv")).unwrap();
    let absolute = folder.path("t.csv").display().to_string();
    for output in ["t.csv", "sub/../t.csv", "soft.csv", "sub/hard.csv", &absolute] {
        for command in [
            "encrypt t.csv --key key",
            "scan t.csv --column k --max 1",
            "join u.csv t.csv --on k",
            "query SELECT~1~FROM~x --table x=t.csv",
            "query SELECT~1~FROM~u~JOIN~u~w~ON~1=1,(t~CROSS~JOIN~u~z) --tables .",
            "db :memory: SELECT~1 --import x=t.csv",
            "db :memory: .import~t.csv~x\nSELECT~1",
        ] {
            let (status, _, errors) =
                folder.run(&format!("{command} -o {output} --runtime native"));
            assert!(status == Some(1) && errors.contains("also uses it"), "{command}: {errors}");
        }
    }
    let mut piped = folder.command("scan - --column k --max 1 -o t.csv");
    assert!(
        !piped.stdin(File::open(folder.path("t.csv")).unwrap()).output().unwrap().status.success()
    );
    assert_eq!(folder.text("t.csv"), TABLE);

    // A result may lie beside the tables, even under the name of one of its columns.
    for _ in 0..2 {
        folder.native("query SELECT~v,sum(k)~total~FROM~t~GROUP~BY~v~ORDER~BY~v,total --tables . -o total.csv");
    }
}

#[test]
fn a_result_does_not_become_a_part_of_its_table() {
    let folder = Folder::with(&[("outside.csv", TABLE)]);
    fs::create_dir(folder.path("parts")).unwrap();
    fs::write(folder.path("parts/a.csv"), TABLE).unwrap();
    symlink("../outside.csv", folder.path("parts/b.csv")).unwrap();
    symlink("parts", folder.path("alias")).unwrap();
    for command in ["scan parts/ --column k", "query SELECT~*~FROM~parts --tables ."] {
        for output in ["parts/new.csv", "alias/new.csv", "./parts/../parts/a.csv"] {
            assert!(
                folder.error(&format!("{command} -o {output}")).contains("a part of the table")
            );
        }
        assert!(folder.error(&format!("{command} -o outside.csv")).contains("also uses it"));
    }
    assert_eq!(folder.count("scan parts --column k"), 4);
}

#[test]
fn rows_that_were_encrypted_are_written_for_their_owner_alone() {
    let folder = Folder::with(&[KEY, ("t.csv", TABLE)]);
    folder.native("encrypt t.csv -o t.parquet --key key");
    for command in [
        "decrypt t.parquet --key key",
        "query SELECT~*~FROM~t --table t=t.parquet --key t=key",
        "db a.db SELECT~1 --key key",
    ] {
        fs::write(folder.path("old.csv"), "").unwrap();
        fs::set_permissions(folder.path("old.csv"), Permissions::from_mode(0o666)).unwrap();
        for output in ["old.csv", "new.parquet"] {
            folder.native(&format!("{command} -o {output}"));
            assert_eq!(mode(&folder, output), 0o600, "{command} -o {output}");
            fs::remove_file(folder.path(output)).unwrap();
        }
    }
    folder.native("scan t.csv --column k -o plain.csv");
    assert_eq!(mode(&folder, "plain.csv"), mode(&folder, "t.csv"));
}

#[test]
fn a_formula_reaches_a_csv_file_only_on_request() {
    let harmless = "k,v\n1,-5\n2,+49 30 1234\n3,@name\n";
    let folder = Folder::with(&[KEY]);
    for command in [
        "scan t.csv --column k",
        "join t.csv t.csv --on k --how semi",
        "query SELECT~*~FROM~t --table t=t.csv",
        "db :memory: SELECT~*~FROM~t --import t=t.csv",
        "decrypt t.parquet --key key",
    ] {
        let save = |text: &str| {
            fs::write(folder.path("t.csv"), text).unwrap();
            folder.native("encrypt t.csv -o t.parquet --key key");
        };
        let written = |flag: &str| {
            folder.native(&format!("{command} -o out.csv{flag}"));
            folder.text("out.csv")
        };
        save(harmless);
        assert_eq!(written(""), harmless);
        for text in ["k,=A1\n1,x\n", "k,v\n1,@SUM(A1)\n", "k,v\n1,x\n2,=1+1\n"] {
            save(text);
            let (status, _, errors) = folder.run(&format!("{command} -o out.csv --runtime native"));
            let names_flags = errors.contains("--excel-safe") && errors.contains("--verbatim");
            assert!(status == Some(1) && names_flags, "{command}: {errors}");
        }
        assert_eq!(folder.text("out.csv"), harmless);
        assert_eq!(written(" --verbatim"), "k,v\n1,x\n2,=1+1\n");
        assert_eq!(written(" --excel-safe"), "k,v\n1,x\n2,'=1+1\n");
    }
}
