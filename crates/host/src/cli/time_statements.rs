//! `sealstone time-statements`, the client with which `cargo xtask peers` times a server.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_cast::display::array_value_to_string;
use clap::Args;
use sealstone_files::key_file;
use sealstone_protocol::client::ClientRequest;
use sealstone_protocol::store::Refused;
use sealstone_terminal::print_line;
use serde_json::{Value, json};

use super::pairs::pair;
use super::query::request_for;
use super::remote::Trust;
use crate::serving::{Client, Wanted};

/// Time statements on a server, over one connection
///
/// Each line of standard input is a statement, as a JSON string. For each, this prints a JSON object
/// with its `seconds` and the rows of its `answer`, or with the enclave's `error`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone time-statements --table people=ID --identity analyst.key --connect localhost:7343 --insecure-simulation"
)]
pub(super) struct TimeStatements {
    /// A table that the statements may read
    #[arg(long = "table", value_name = "NAME=ID", value_parser = pair::<String>)]
    named: Vec<(String, String)>,
    /// The server
    #[arg(long, value_name = "HOST:PORT", group = "server")]
    connect: String,
    /// The key by which the server knows you
    #[arg(long, value_name = "KEYFILE")]
    identity: PathBuf,
    #[command(flatten)]
    trust: Trust,
}

impl TimeStatements {
    pub(super) fn run(self) -> Result<()> {
        let key = key_file::read(&self.identity)?;
        let mut client =
            self.trust.party(key, Some(&self.connect), None)?.connect(Wanted::Tables)?;
        for line in io::stdin().lines() {
            let sql: String = serde_json::from_str(&line?)?;
            print_line(match self.time(&sql, &mut client) {
                Err(error) if error.is::<Refused>() => json!({ "error": format!("{error:#}") }),
                timed => timed?,
            })?;
        }
        Ok(())
    }

    /// The time runs from the statement's text to its decrypted result, as Arrow batches.
    fn time(&self, sql: &str, client: &mut Client) -> Result<Value> {
        let mut batches = Vec::new();
        let start = Instant::now();
        client.request(&ClientRequest::Query(request_for(sql.into(), &self.named)?))?.decode(
            &mut |batch| {
                batches.push(batch);
                Ok(())
            },
        )?;
        let seconds = start.elapsed().as_secs_f64();
        let rows = batches.iter().flat_map(rows_as_text).collect::<Result<Vec<_>>>()?;
        Ok(json!({ "seconds": seconds, "answer": rows }))
    }
}

fn rows_as_text(batch: &RecordBatch) -> impl Iterator<Item = Result<Vec<String>>> {
    (0..batch.num_rows()).map(|row| {
        batch.columns().iter().map(|column| Ok(array_value_to_string(column, row)?)).collect()
    })
}
