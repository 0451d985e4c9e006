//! The folder of generated files. Whatever is there already is used as it is.
//!
//! | Path | Holds |
//! |---|---|
//! | `pSCALE/TABLE.parquet` | TPC-H's tables, as `tpchgen-cli` writes them |
//! | `eSCALE/TABLE.parquet` | What `sealstone encrypt` has made of those |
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

pub(super) const TPCH_TABLES: [&str; 8] =
    ["region", "nation", "supplier", "part", "partsupp", "customer", "orders", "lineitem"];

pub(super) struct Data<'a> {
    folder: PathBuf,
    _temporary: Option<TempDir>,
    python: &'a Path,
    pub(super) program: Program<'a>,
}

pub(super) struct Encrypted {
    pub(super) folder: PathBuf,
    pub(super) key: PathBuf,
}

pub(super) fn file_of(table: &str, folder: &Path) -> PathBuf {
    folder.join(format!("{table}.parquet"))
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
        let originals = self.originals(scale)?;
        let folder = self.subfolder(&format!("e{scale}"))?;
        let key = self.folder.join("key");
        write_if_absent(&key, self.program.command("keygen").arg("--output").arg(&key))?;
        for table in TPCH_TABLES {
            let file = file_of(table, &folder);
            let mut encrypt = self.program.command("encrypt");
            encrypt.arg(file_of(table, &originals)).arg("--key").arg(&key);
            write_if_absent(&file, encrypt.arg("--output").arg(&file))?;
        }
        Ok(Encrypted { folder, key })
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
