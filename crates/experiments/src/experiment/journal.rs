//! `runs.jsonl`: a header, and then a line for each benchmark as it ends.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sealstone_operators::join::Summary;
use sealstone_terminal::quote;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalogue;
use super::machine::Machine;
use super::setting::Setting;

const NAME: &str = "runs.jsonl";
const FORMAT_VERSION: u64 = 1;
/// A full run has about a megabyte.
const MAX_BYTES: u64 = 64 << 20;

pub(super) struct Journal {
    pub(super) header: Header,
    /// The latest for each key.
    pub(super) entries: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    sealstone_experiments: u64,
    pub(super) machine: Machine,
    pub(super) conditions: Conditions,
}

/// What must be the same for two runs to count as one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Conditions {
    pub(super) version: String,
    pub(super) is_quick: bool,
    /// That of the enclave's settings.
    pub(super) runtime: String,
    pub(super) mrenclave: Option<String>,
    /// Those that each benchmark gets, unless it has its own.
    pub(super) flags: Vec<[String; 2]>,
    pub(super) files: Option<[String; 4]>,
    /// Tells whether their keys have changed.
    pub(super) files_answer: Option<Summary>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(flatten)]
    pub(super) key: Key,
    #[serde(flatten)]
    pub(super) outcome: Outcome,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Key {
    pub(super) experiment: String,
    pub(super) setting: Setting,
    pub(super) round: u32,
    /// As a shell would take it.
    pub(super) command: String,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Measured(Vec<Samples>),
    NotMeasured(Gap),
    Failed(Gap),
}

/// Each run's value, in the unit of the experiment.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Samples {
    pub(super) series: String,
    pub(super) x: String,
    pub(super) values: Vec<f64>,
    pub(super) scratch_bytes: Option<u64>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Gap {
    pub(super) series: String,
    pub(super) x: String,
    pub(super) reason: String,
}

impl Header {
    pub(super) fn new(machine: Machine, conditions: Conditions) -> Self {
        Self { sealstone_experiments: FORMAT_VERSION, machine, conditions }
    }

    fn difference(&self, other: &Self) -> Option<&'static str> {
        let ([a, b], [one, two]) =
            ([&self.machine, &other.machine], [&self.conditions, &other.conditions]);
        [
            ("another machine", !a.is_like(b)),
            ("another --name", a.name != b.name),
            ("another version of Sealstone", one.version != two.version),
            ("another choice of --quick", one.is_quick != two.is_quick),
            ("another --runtime", one.runtime != two.runtime),
            ("another image", one.mrenclave != two.mrenclave),
            ("other --files", (&one.files, one.files_answer) != (&two.files, two.files_answer)),
            ("other flags", one.flags != two.flags),
        ]
        .into_iter()
        .find_map(|(what, differs)| differs.then_some(what))
    }
}

impl Journal {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(NAME);
        let read = || {
            ensure!(path.is_file(), "there is no such file; `sealstone experiment` writes it");
            Self::parse(&whole_lines(&File::open(&path)?)?)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    fn parse(lines: &[u8]) -> Result<Self> {
        let text = str::from_utf8(lines).context("it is not UTF-8")?.trim_start_matches('\u{feff}');
        let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        let first: Value =
            lines.next().and_then(|(_, line)| serde_json::from_str(line).ok()).unwrap_or_default();
        let version = first["sealstone_experiments"].as_u64();
        let version = version.context("`sealstone experiment` did not write it")?;
        ensure!(version == FORMAT_VERSION, "its format, {version}, needs a newer Sealstone");
        let header = serde_json::from_value(first).context("its first line is damaged")?;

        let mut journal = Self { header, entries: Vec::new() };
        for (number, line) in lines {
            let entry: Entry =
                serde_json::from_str(line).with_context(|| format!("line {number} is damaged"))?;
            let name = &entry.key.experiment;
            ensure!(
                catalogue::all().any(|known| known.name == name),
                "the experiment {} needs a newer Sealstone",
                quote(name)
            );
            if let Outcome::Measured(all) = &entry.outcome {
                let is_possible =
                    all.iter().flat_map(|one| &one.values).all(|value| (0.0..1e15).contains(value));
                ensure!(is_possible, "line {number} has a figure that cannot have been measured");
            }
            journal.add(entry);
        }
        Ok(journal)
    }

    fn add(&mut self, entry: Entry) {
        self.entries.retain(|earlier| earlier.key != entry.key);
        self.entries.push(entry);
    }

    pub(super) fn outcome(&self, key: &Key) -> Option<&Outcome> {
        self.entries.iter().find(|entry| entry.key == *key).map(|entry| &entry.outcome)
    }
}

/// All but what an interruption has left of a last line.
fn whole_lines(file: &File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ensure!(file.metadata()?.len() <= MAX_BYTES, "it is longer than {} MiB", MAX_BYTES >> 20);
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let end = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    if serde_json::from_slice::<Value>(&bytes[end..]).is_ok() {
        bytes.push(b'\n');
    } else if end > 0 {
        bytes.truncate(end);
    }
    Ok(bytes)
}

/// A journal that this process alone adds to.
pub(super) struct OpenJournal {
    pub(super) journal: Journal,
    file: File,
}

impl OpenJournal {
    /// Starts one in `folder`, or continues the one there if it has the same conditions.
    pub(super) fn open(folder: &Path, header: Header) -> Result<Self> {
        let path = folder.join(NAME);
        let open = || {
            fs::create_dir_all(folder)?;
            ensure!(path.is_file() || !path.exists(), "it is not a regular file");
            let mut file = OpenOptions::new().read(true).append(true).create(true).open(&path)?;
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                bail!("another run is using it");
            }
            let lines = whole_lines(&file)?;
            if lines.is_empty() {
                append(&mut file, &header)?;
                return Ok(Self { journal: Journal { header, entries: Vec::new() }, file });
            }
            let journal = Journal::parse(&lines)?;
            if let Some(difference) = journal.header.difference(&header) {
                bail!(
                    "its results are from {difference}; choose another folder, and merge the two"
                );
            }
            file.set_len(lines.len() as u64 - 1)?;
            file.write_all(b"\n")?;
            Ok(Self { journal, file })
        };
        open().with_context(|| format!("cannot use {}", path.display()))
    }

    pub(super) fn add(&mut self, entry: Entry) -> Result<()> {
        append(&mut self.file, &entry).with_context(|| format!("cannot write {NAME}"))?;
        self.journal.add(entry);
        Ok(())
    }
}

fn append(file: &mut File, value: &impl Serialize) -> Result<()> {
    file.write_all((serde_json::to_string(value)? + "\n").as_bytes())?;
    Ok(file.sync_data()?)
}
