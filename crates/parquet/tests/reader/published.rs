//! The files of apache/parquet-testing, which many writers have made.

use std::fs;

use sealstone_crypto::Key;
use sealstone_operators::Context;
use sealstone_parquet::{Error, Kind};
use sealstone_protocol::sql::Keys;

use crate::data::files;
use crate::oracle::{Cell, open, ours, theirs};

/// Compares every flat column with the `parquet` crate's, or else with what `known` says of its name.
/// Returns the number compared.
fn compare(
    name: &str,
    file: &[u8],
    keys: Option<&Keys>,
    known: impl Fn(&str) -> Vec<Cell>,
) -> usize {
    let context = Context::default();
    let table = open(&file, keys, &context).unwrap_or_else(|error| panic!("{name}: {error}"));
    let compare = |(column, field): &(usize, &sealstone_parquet::Field)| {
        let found = ours(&table, *column, &context);
        if field.kind == Kind::Nested {
            assert_eq!(found, Err(Error::Unsupported("nested values")));
            return false;
        }
        let expected = theirs(file, keys, *column).unwrap_or_else(|| known(&field.name));
        assert!(found.as_ref() == Ok(&expected), "{name}, {}: {:?}", field.name, found.err());
        true
    };
    table.schemas()[0].iter().enumerate().filter(compare).count()
}

#[test]
fn every_flat_column_of_the_plain_files() {
    let Some(paths) = files("parquet-testing/plain") else { return };
    let columns = paths.iter().map(|path| {
        let name = path.file_name().unwrap().to_str().unwrap();
        compare(name, &fs::read(path).unwrap(), None, |_| {
            // The crate takes this file's offset of 0 for a place. The values are pyarrow's.
            assert_eq!(name, "dict-page-offset-zero.parquet");
            vec![Cell::Exact(1552); 39]
        })
    });
    assert!(columns.sum::<usize>() > 200);
}

#[test]
fn every_flat_column_of_the_encrypted_files() {
    let key = |text: &str| Key::new(text.as_bytes()).unwrap();
    let names = ["double", "float", "boolean", "int32", "ba", "flba", "int64", "int96"];
    let mut compared = 0;
    for (folder, footer, stem, digits) in [
        ("encrypted", "0123456789012345", "123456789012345", 0..2),
        (
            "encrypted/aes256",
            "01234567890123456789012345678901",
            "1234567890123456789012345678901",
            2..10,
        ),
    ] {
        let Some(paths) = files(&format!("parquet-testing/{folder}")) else { return };
        let columns = names
            .iter()
            .zip(digits)
            .map(|(name, digit)| (format!("{name}_field"), key(&format!("{stem}{digit}"))));
        let keys = Keys { footer: key(footer), columns: columns.collect(), aad_prefix: None };
        // The crate lacks CTR. That file has the same rows as this one.
        let twin =
            fs::read(paths[0].with_file_name("encrypt_columns_and_footer.parquet.encrypted"))
                .unwrap();
        let (twin, context) = (&*twin, Context::default());
        let twin_fields = open(&twin, Some(&keys), &context).unwrap().schemas()[0].to_vec();

        for path in &paths {
            let (name, file) =
                (path.file_name().unwrap().to_str().unwrap(), fs::read(path).unwrap());
            let mut own =
                Keys { aad_prefix: name.contains("_aad").then(|| "tester".into()), ..keys.clone() };
            own.columns.retain(|_| !name.starts_with("uniform"));
            compared += compare(name, &file, Some(&own), |column| {
                if name.contains("bloom") {
                    // The crate expects a checksum to be of the plain page. The values follow the row.
                    let value = |row: u32| match column {
                        "double_field" => Cell::float(f64::from(row) + 0.5),
                        "float_field" => Cell::float(f64::from(row) + 0.25),
                        _ => unreachable!("the other columns are not encrypted"),
                    };
                    return (0..2000).map(value).collect();
                }
                assert!(name.contains("_ctr"), "{name}, {column}");
                theirs(
                    twin,
                    Some(&keys),
                    twin_fields.iter().position(|field| field.name == column).unwrap(),
                )
                .unwrap()
            });

            let file = &*file;
            let table = open(&file, Some(&own), &context).unwrap();
            let column =
                table.schemas()[0].iter().position(|field| field.name == "double_field").unwrap();
            assert_eq!(
                table.weakness(table.row_groups().next().unwrap(), column).unwrap().is_some(),
                name.contains("_ctr")
            );
            if !name.contains("bloom") {
                let expected =
                    Vec::from_iter((0..50).map(|row| Cell::float(f64::from(row) * 1.111_111_1)));
                assert_eq!(ours(&table, column, &context), Ok(expected), "{name}");
            }
        }
    }
    assert!(compared > 70);
}
