//! The folder of generated files. Whatever is there already is used as it is.
//!
//! | Path | Holds |
//! |---|---|
//! | `pSCALE/TABLE.parquet` | TPC-H's tables, as `tpchgen-cli` writes them |
//! | `dsSCALE/TABLE.parquet` | TPC-DS's tables, as `tpcgen-cli` writes them |
//! | `eSCALE` and `edsSCALE` | What `sealstone encrypt` has made of those |
//! | `uSCALE` | The same of some of TPC-H's, without compression |
//! | `key` | Their key |
//! | `shapesROWS/TABLE.parquet` | The tables of `benches/python/shapes.py` |

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::program::{Program, capture};
use crate::Options;
use crate::process::script;

const TPCH_TABLES: [&str; 8] =
    ["region", "nation", "supplier", "part", "partsupp", "customer", "orders", "lineitem"];

pub(super) struct Data<'a> {
    folder: PathBuf,
    _temporary: Option<TempDir>,
    python: &'a Path,
    pub(super) program: Program<'a>,
}

pub(super) struct Encrypted {
    pub(super) folder: PathBuf,
    pub(super) tables: Vec<String>,
    pub(super) key: PathBuf,
}

pub(super) fn file_of(table: &str, folder: &Path) -> PathBuf {
    folder.join(format!("{table}.parquet"))
}

/// The names of the files in `folder` that have this `extension`, without it and in order.
pub(super) fn stems(folder: &Path, extension: &str) -> Result<Vec<String>> {
    let mut stems = Vec::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let name = entry?.file_name().display().to_string();
        stems.extend(name.strip_suffix(&format!(".{extension}")).map(String::from));
    }
    stems.sort();
    Ok(stems)
}

impl<'a> Data<'a> {
    /// `None` without Python or without the command.
    pub(super) fn open(options: &'a Options) -> Result<Option<Self>> {
        let (Some(python), Some(path)) = (&options.python, &options.program) else {
            return Ok(None);
        };
        let (folder, _temporary) = match &options.data {
            Some(folder) => (path::absolute(folder)?, None),
            None => tempfile::tempdir().map(|folder| (folder.path().into(), Some(folder)))?,
        };
        let program = Program { path, threads: options.threads() };
        Ok(Some(Self { folder, _temporary, python, program }))
    }

    pub(super) fn originals(&self, scale: f64) -> Result<PathBuf> {
        let folder = self.subfolder(&format!("p{scale}"))?;
        for table in TPCH_TABLES {
            let mut generate = Command::new(self.python.with_file_name("tpchgen-cli"));
            generate.args(["parquet", "--scale-factor", &scale.to_string(), "--tables", table]);
            write_if_absent(&file_of(table, &folder), generate.arg("--output-dir").arg(&folder))?;
        }
        Ok(folder)
    }

    pub(super) fn encrypted(&self, scale: f64) -> Result<Encrypted> {
        self.encrypt(&self.originals(scale)?, &format!("e{scale}"))
    }

    /// Some of TPC-H's `tables`, as an oblivious join needs them.
    pub(super) fn uncompressed(&self, scale: f64, tables: Vec<String>) -> Result<Encrypted> {
        self.encrypt_some(&self.originals(scale)?, &format!("u{scale}"), tables, "none")
    }

    /// TPC-DS's tables: the originals, and their encrypted copies.
    pub(super) fn tpcds(&self, scale: f64) -> Result<(PathBuf, Encrypted)> {
        let folder = self.folder.join(format!("ds{scale}"));
        if !folder.exists() {
            let partial = self.subfolder("partial")?;
            let mut generate = Command::new(self.python.with_file_name("tpcgen-cli"));
            generate.args(["tpcds", "parquet", "--scale-factor", &scale.to_string()]);
            write_if_absent(&folder, generate.arg("--output-dir").arg(&partial))?;
            fs::rename(partial, &folder)?;
        }
        let encrypted = self.encrypt(&folder, &format!("eds{scale}"))?;
        Ok((folder, encrypted))
    }

    fn encrypt(&self, originals: &Path, name: &str) -> Result<Encrypted> {
        self.encrypt_some(originals, name, stems(originals, "parquet")?, "auto")
    }

    fn encrypt_some(
        &self,
        originals: &Path,
        name: &str,
        tables: Vec<String>,
        compression: &str,
    ) -> Result<Encrypted> {
        let (folder, key) = (self.subfolder(name)?, self.folder.join("key"));
        write_if_absent(&key, self.program.command("keygen").arg("--output").arg(&key))?;
        for table in &tables {
            let file = file_of(table, &folder);
            let mut encrypt = self.program.command("encrypt");
            encrypt
                .arg(file_of(table, originals))
                .arg("--key")
                .arg(&key)
                .args(["--compression", compression]);
            write_if_absent(&file, encrypt.arg("--output").arg(&file))?;
        }
        Ok(Encrypted { folder, tables, key })
    }

    /// Each of `tables` has a name and a number of rows.
    pub(super) fn shapes(&self, tables: &[(&str, u32)]) -> Result<PathBuf> {
        let folder = self.subfolder(&format!("shapes{}", tables[0].1))?;
        for (table, rows) in tables {
            let file = file_of(table, &folder);
            let mut generate = script(self.python, "shapes");
            write_if_absent(&file, generate.arg(&file).arg(rows.to_string()))?;
        }
        Ok(folder)
    }

    fn subfolder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(folder)
    }
}

/// Each `writer` gives a file its name only once it is whole, so one that exists can be trusted.
fn write_if_absent(file: &Path, writer: &mut Command) -> Result<()> {
    if !file.exists() {
        eprintln!("writing {}", file.display());
        let program = writer.get_program().display().to_string();
        capture(writer).with_context(|| format!("{program} cannot write {}", file.display()))?;
    }
    Ok(())
}
