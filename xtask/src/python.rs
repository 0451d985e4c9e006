//! Python environments under `target/`, each with the pinned packages of one file, and the tests of our own.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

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
            cargo::run(environment.pip("install").arg("--requirement").arg(list))?;
            fs::write(installed, wanted)?;
        }
        Ok(environment)
    }

    pub(crate) fn python(&self) -> Command {
        let mut command = cargo::command(&self.interpreter);
        command.current_dir(cargo::workspace().join("benches/python"));
        command
    }

    fn pip(&self, action: &str) -> Command {
        let mut command = self.python();
        command.args(["-m", "pip", action, "--quiet", "--disable-pip-version-check"]);
        command
    }

    /// Builds and installs `python/`, with Spark.
    pub(crate) fn install_package(&self) -> Result<()> {
        cargo::run(self.pip("install").arg(".[spark]").current_dir(package()))
    }

    /// The folder of its packages.
    fn site(&self) -> Result<PathBuf> {
        let ask = "import sysconfig; print(sysconfig.get_path('purelib'))";
        Ok(String::from_utf8(self.python().args(["-c", ask]).output()?.stdout)?.trim_end().into())
    }
}

fn package() -> PathBuf {
    cargo::workspace().join("python")
}

/// Builds a wheel, and tests it in a new environment outside the checkout.
pub(crate) fn test() -> Result<()> {
    let (checks, folder) = (Environment::install("checks")?, tempfile::tempdir()?);
    let usual = env::var_os("PATH").unwrap_or_default();
    let own = checks.interpreter.with_file_name("");
    let tools = env::join_paths([own].into_iter().chain(env::split_paths(&usual)))?;
    let mut build = checks.pip("wheel");
    build.args(["--no-build-isolation", "--wheel-dir"]).arg(folder.path()).arg(package());
    cargo::run(build.env("PATH", &tools).env("MATURIN_PEP517_ARGS", "--profile dev"))?;

    cargo::run(Command::new("python3").args(["-m", "venv"]).arg(folder.path().join("fresh")))?;
    let fresh = Environment { interpreter: folder.path().join("fresh/bin/python") };
    let install = ["sealstone", "--no-index", "--find-links"];
    cargo::run(fresh.pip("install").args(install).arg(folder.path()))?;
    // It needs no other package. The tests do, and borrow those.
    cargo::run(
        fresh.python().args(["-c", "import sealstone; sealstone.connect().execute('SELECT 1')"]),
    )?;
    fs::write(fresh.site()?.join("checks.pth"), checks.site()?.as_os_str().as_encoded_bytes())?;
    let mut pytest = fresh.python();
    pytest.args(["-m", "pytest"]).arg(package()).current_dir(folder.path());
    cargo::run(pytest.env("PATH", tools))
}
