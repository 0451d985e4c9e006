//! Drives the enclave from Rust: SQL over files, with Arrow record batches as its result.
//!
//! `cargo run --package sealstone --example enclave`

use std::error::Error;

use sealstone::arrow_array::cast::AsArray;
use sealstone::arrow_array::types::Int64Type;
use sealstone::{Config, Database};

fn main() -> Result<(), Box<dyn Error>> {
    // With `.with_runtime(RuntimeKind::Hw)`, anything but SGX hardware is an error.
    let mut database = Database::new(&Config::default().with_memory_bytes(256 << 20))?;
    database.add_folder(concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples"))?;

    let result = database.query("SELECT count(*) FROM patients JOIN claims USING (patient)")?;
    let claims = result[0].column(0).as_primitive::<Int64Type>().value(0);
    println!("The {} runtime matched {claims} claims to their patients", database.runtime());
    Ok(())
}
