//! The reader against the `csv` crate, with chunks so short that any byte can end one.

use std::io::Cursor;

use csv::{QuoteStyle, Terminator, WriterBuilder};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::input::fields::{Fields, Grid};

/// The header and the rows.
fn parse(bytes: &[u8], given: &Given, chunk_bytes: usize) -> Result<Vec<Vec<String>>> {
    let open = |bytes: &[u8]| Box::new(Cursor::new(bytes.to_vec()));
    let mut reader = Reader::open(open(bytes), Path::new("t"), given)?;
    (reader.chunks, reader.chunk_bytes) = (Chunks::new(open(&reader.chunks.pending)), chunk_bytes);
    let names = reader.layout.names.clone();
    let mut blocks = Vec::new();
    let columns = reader.read(&vec![true; names.len()], usize::MAX, &mut |window| {
        blocks.extend(window);
        Ok(())
    })?;
    let grid = Grid::new(blocks, names.len());
    let field = |row, column| Fields::within_grid(&grid, column).get(row).to_owned();
    let rows = (0..grid.rows()).map(|row| (0..columns).map(|column| field(row, column)).collect());
    Ok([names[..columns].to_vec()].into_iter().chain(rows).collect())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_another_writer_wrote_is_read_back(
        mut rows in (2..5_usize).prop_flat_map(|width| vec(vec("[a ,;|\t\"\r\né]{0,4}", width), 1..9)),
        delimiter in select(&b",;\t|"[..]),
        style in select(&[QuoteStyle::Always, QuoteStyle::Necessary][..]),
        ending in select(&[Terminator::CRLF, Terminator::Any(b'\n'), Terminator::Any(b'\r')][..]),
        chunk_bytes in 1..40_usize,
    ) {
        rows[0].iter_mut().zip('a'..).for_each(|(name, letter)| *name = letter.into());
        rows.iter_mut().for_each(|row| row[1].push('x'));
        let mut writer = WriterBuilder::new()
            .delimiter(delimiter).quote_style(style).terminator(ending).from_writer(Vec::new());
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        let bytes = writer.into_inner().unwrap();
        prop_assert_eq!(parse(&bytes, &Given::default(), chunk_bytes).unwrap(), rows);
    }

    #[test]
    fn chunks_change_no_row_and_no_error(
        text in "a,b\n[a,\"\r\né ]{0,16}",
        trims: bool,
        chunk_bytes in 1..12_usize,
    ) {
        let given = Given { trims, skip: Some(0), ..Given::default() };
        let [whole, cut] = [CHUNK_BYTES, chunk_bytes]
            .map(|len| parse(text.as_bytes(), &given, len).map_err(|error| error.to_string()));
        prop_assert_eq!(&whole, &cut);
        if let (Ok(mut rows), false) = (whole, trims) {
            let mut reader = csv::ReaderBuilder::new();
            let records = reader.has_headers(false).flexible(true).from_reader(text.as_bytes());
            let mut theirs: Vec<Vec<String>> = records.into_deserialize().map(Result::unwrap).collect();
            for rows in [&mut rows, &mut theirs] {
                rows.retain(|row| !row.concat().trim().is_empty());
                rows.iter_mut().for_each(|row| while row.pop_if(|last| last.trim().is_empty()).is_some() {});
            }
            prop_assert_eq!(rows, theirs);
        }
    }
}

#[test]
fn faults_are_named_with_their_line() {
    for (text, message) in [
        (&b"a,b\r\n\"x\r\ny\",1\r\n1,2,3"[..], "line 4 has 3 fields, but the header has 2"),
        (b"a,b\r\r1\r", "line 3 has 1 field, but the header has 2"),
        (b"a,b\n1,2\n3,4,\n", "line 3 has 3 fields, but the header has 2"),
        (b"k,v\nx,a\ny,b,c,d,e\n", "line 3 has 5 fields, but the header has 2"),
        (b"k,v\nx,y,z\np,q,r\n", "line 2 has 3 fields, but the header has 2"),
        (b"id,name\na,b,c,d\ne,f,g,h\n", "line 2 has 4 fields, but the header has 2; if that is"),
        (b"name\nDoe, J\nRoe, A\nPoe, E\n", "line 2 has 2 fields, but the header has 1"),
        (b"k\nx,y\n", "line 2 has 2 fields, but the header has 1"),
        (b"a,b\n1,\"x\n2,y\n", "the quote on line 2 is never closed"),
        (
            b"a,b\n1,\"x\n2,\"y\"\n",
            "the quote on line 2 is not closed before the next one, on line 3",
        ),
        (b"a,b\n1,\"x\"y\n", "line 2 has text after a closing quote, where a separator should be"),
        (b"a\nn\xc3\xa9\ncaf\xe9\n", "line 3 cannot be decoded; name"),
        (b"a,b;c\nx,y;z\n", "its fields could be separated by ',' or by ';'; say which"),
        (b"7,Ann\n8,Bo\n", "line 1 starts with \"7\", and looks like data; pass --no-header"),
        (b" \n", "it is empty, but must at least have a header"),
    ] {
        for chunk_bytes in [3, CHUNK_BYTES] {
            let error = parse(text, &Given::default(), chunk_bytes).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }
}

#[test]
fn the_table_is_found_and_no_row_is_taken_for_a_title() {
    for (text, expected) in [
        ("Report\nid,name\n1,a\n", "id,name/1,a"),
        ("Report, 2025\n\nid;x;y\n1;2,5;3\n2;2;4", "id,x,y/1,2,5,3/2,2,4"),
        ("Report,,\n,,\nid,x,y\n", "id,x,y"),
        ("# from: a, b, c\n# to: d\nid,name\n1,a\n", "id,name/1,a"),
        ("As of,2025-01-31\n\nid,x\n1,a\n", "id,x/1,a"),
        ("Source,Bank\n\nland,2023,2024\nDE,1,2\n", "land,2023,2024/DE,1,2"),
        ("a,b\n\nx,y\nz,w\n", "a,b/x,y/z,w"),
        (",a\nx,y\nz,w\n", ",a/x,y/z,w"),
        ("a,b,\nx,y,z\np,q,\n", "a,b,/x,y,z/p,q,"),
        ("a,b,,\n1,2\n3,4,,\n", "a,b/1,2/3,4"),
        ("a,b\n1,2,\n3,4,\n", "a,b/1,2/3,4"),
        ("k,tags\nx,a;b\ny,c;d\n", "k,tags/x,a;b/y,c;d"),
        (",city\nann,Rome\nbob,Oslo\n", ",city/ann,Rome/bob,Oslo"),
        ("tags\na|b\nc|d\ne|f\n", "tags/a|b/c|d/e|f"),
        ("id,name,,\na,b,c,d\ne,f,g,h\n", "id,name,,/a,b,c,d/e,f,g,h"),
        ("name,2023\n\nann,x\nbob,y\n", "name,2023/ann,x/bob,y"),
        ("Report,,\nname,2023,2024\nann,1,2\n", "name,2023,2024/ann,1,2"),
        ("Report,,\nname,,city\nann,1,x\n", "name,,city/ann,1,x"),
        ("Our staff\nname;city\nann;Rome\n", "name,city/ann,Rome"),
        ("price\n1,5\n2\n", "price/1,5/2"),
        ("k\n\n1\n\n \n", "k//1"),
        ("\"a\",\"b\",\"c\",\"d\"\n\"x\", 1, , 2\n", "a,b,c,d/x,1,,2"),
        ("a | b\n1 | x y \n", "a,b/1,x y"),
    ] {
        let rows = parse(text.as_bytes(), &Given::default(), 2).unwrap();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row.join(","))).join("/"), expected);
    }
}
