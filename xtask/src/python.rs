//! Python environments under `target/`, each with the pinned packages of one file.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo;

pub(crate) struct Environment {
    pub(crate) interpreter: PathBuf,
}

impl Environment {
    /// Installs `benches/python/<name>.txt`, unless just that is installed already.
    pub(crate) fn install(name: &str) -> Result<Self> {
        let list = cargo::workspace().join(format!("benches/python/{name}.txt"));
        let folder = cargo::target_dir()?.join("python").join(name);
        let (wanted, installed) = (fs::read(&list)?, folder.join("installed.txt"));
        let environment = Self { interpreter: folder.join("bin/python") };
        if fs::read(&installed).ok().as_ref() != Some(&wanted) || !environment.interpreter.exists()
        {
            eprintln!("installing {} into {}", list.display(), folder.display());
            cargo::run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder))
                .context("this needs Python 3.11 or later, with its venv module")?;
            let install = "-m pip install --quiet --disable-pip-version-check --requirement";
            cargo::run(environment.python().args(install.split(' ')).arg(list))?;
            fs::write(installed, wanted)?;
        }
        Ok(environment)
    }

    pub(crate) fn python(&self) -> Command {
        let mut command = Command::new(&self.interpreter);
        command.current_dir(cargo::workspace().join("benches/python"));
        command
    }
}
