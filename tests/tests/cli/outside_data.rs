//! Real files, which are not part of the project: OurAirports' tables and apache/parquet-testing.

use std::collections::HashMap;
use std::fs;

use crate::data;
use crate::folder::Folder;

/// A scratch folder with the files of one data set, unless that is absent outside CI.
fn data_set(name: &str) -> Option<Folder> {
    let folder = Folder::with(&[]);
    for path in data::files(name)? {
        fs::copy(&path, folder.path(path.file_name().unwrap().to_str().unwrap())).unwrap();
    }
    Some(folder)
}

/// The answers are DuckDB's.
#[test]
fn ourairports_counts() {
    let Some(folder) = data_set("ourairports") else { return };
    let frequencies = [49_403, 81_840, 15_747, 32_437];
    for (arguments, expected) in [
        ("regions.csv countries.csv --on iso_country=code", [3_987, 3_987, 3_987, 0]),
        ("runways.csv airport-frequencies.csv --on airport_ref", frequencies),
        ("runways.csv airport-frequencies.csv --on airport_ident", frequencies),
        (
            "navaids.csv runways.csv --on associated_airport=airport_ident",
            [11_531, 15_282, 7_257, 3_751],
        ),
    ] {
        assert_eq!(folder.counts(&format!("join {arguments}")), expected, "{arguments}");
    }
    assert_eq!(folder.count("scan runways.csv --column length_ft --min 8000 --max 12000"), 3_208);
}

#[test]
fn ourairports_fields_pass_through_unchanged() {
    let Some(folder) = data_set("ourairports") else { return };
    let parse = |text: &str| -> Vec<Vec<String>> {
        csv::Reader::from_reader(text.as_bytes()).into_deserialize().map(Result::unwrap).collect()
    };
    let read = |name| parse(&fs::read_to_string(folder.path(name)).unwrap());
    let countries: HashMap<_, _> =
        read("countries.csv").into_iter().map(|row| (row[1].clone(), row)).collect();
    let joined = |region: Vec<String>| [&region[..], &countries[&region[5]]].concat();
    let expected: Vec<_> = read("regions.csv").into_iter().map(joined).collect();
    assert!(
        parse(&folder.output("join regions.csv countries.csv --on iso_country=code")) == expected
    );
}

#[test]
fn parquet_from_other_writers_is_joined_or_refused_by_name() {
    let (Some(plain), Some(encrypted)) =
        (data_set("parquet-testing/plain"), data_set("parquet-testing/encrypted"))
    else {
        return;
    };
    let join = "join alltypes_tiny_pages.parquet alltypes_plain.snappy.parquet --on id";
    assert_eq!(plain.counts(join), [2, 7_300, 2, 7_298]);
    assert_eq!(plain.output(join).lines().count(), 3);
    let late = plain.output(
        "scan int96_from_spark.parquet --column a --min 9000-01-01 --max 9999-12-31T23:59:59",
    );
    assert_eq!(late, "a\n9999-12-31T03:00:00\n");
    let mut bytes = fs::read(plain.path("datapage_v1-uncompressed-checksum.parquet")).unwrap();
    bytes[1000] ^= 1;
    fs::write(plain.path("flipped.parquet"), bytes).unwrap();
    assert!(plain.error("scan flipped.parquet --column a").contains("checksum"));
    let message = encrypted.error("scan uniform_encryption.parquet.encrypted --column int32_field");
    assert!(message.contains("it is an encrypted Parquet file"), "{message}");
    let scan = "scan encrypt_columns_plaintext_footer.parquet.encrypted --count --column";
    assert!(
        encrypted
            .error(&format!("{scan} float_field"))
            .ends_with("column \"float_field\" is encrypted")
    );
}
