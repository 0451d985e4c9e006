//! `cargo xtask dist`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::Value;

use crate::cargo::{self, capture, cargo, target_dir, workspace};

/// What the archive has of the workspace.
const COPIED: [&str; 5] = ["README.md", "CHANGELOG.md", "LICENSE", "docs", "samples"];

/// Pack the command, its manual and the samples into target/dist
#[derive(Args)]
pub(crate) struct Dist {
    /// Add this image from `build-enclave --mode hw`, under the name that the command looks for
    #[arg(long, value_name = "FILE")]
    enclave: Option<PathBuf>,
}

impl Dist {
    pub(crate) fn run(self) -> Result<()> {
        let image = self
            .enclave
            .map(|path| fs::read(&path).with_context(|| format!("cannot read {}", path.display())));
        let (image, host, folder) =
            (image.transpose()?, cargo::build_host()?, target_dir()?.join("dist"));
        let platform = capture(Command::new("rustc").args(["--print", "host-tuple"]))?;
        let name = format!("sealstone-{}-{}", env!("CARGO_PKG_VERSION"), platform.trim());

        // Beside the archive, so that it can take its place in one step.
        fs::create_dir_all(&folder)?;
        let scratch = tempfile::tempdir_in(&folder)?;
        let (root, packed) = (scratch.path().join(&name), scratch.path().join("packed"));
        fs::create_dir(&root)?;
        fs::copy(host, root.join("sealstone"))?;
        fs::write(root.join("THIRD-PARTY-LICENSES"), third_party_licences()?)?;
        image.map_or(Ok(()), |image| fs::write(root.join("sealstone-hw.signed.so"), image))?;
        cargo::run(Command::new("cp").current_dir(workspace()).arg("-R").args(COPIED).arg(&root))?;
        let mut tar = Command::new("tar");
        tar.current_dir(&scratch).args(["--owner=0", "--group=0", "--numeric-owner", "-czf"]);
        cargo::run(tar.arg(&packed).arg(&name))?;

        let archive = folder.join(name + ".tar.gz");
        fs::rename(packed, &archive)?;
        println!("{}", archive.display());
        Ok(())
    }
}

/// Every crate that the command is made of, and each of their licence files once.
fn third_party_licences() -> Result<String> {
    let tree = capture(&mut cargo("tree --package sealstone --edges normal --prefix none"))?;
    let linked: BTreeSet<_> = tree
        .lines()
        .filter_map(|line| line.split_once(" v"))
        .map(|(name, rest)| (name, rest.split(' ').next()))
        .collect();
    let metadata = capture(&mut cargo("metadata --format-version 1 --filter-platform host-tuple"))?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let (mut list, mut texts) = (String::new(), BTreeMap::<String, Vec<&str>>::new());
    for package in metadata["packages"].as_array().context("Cargo lists no packages")? {
        let [name, version, licence, manifest] = ["name", "version", "license", "manifest_path"]
            .map(|field| package[field].as_str().unwrap_or("see below"));
        if package["source"].is_null() || !linked.contains(&(name, Some(version))) {
            continue;
        }
        list += &format!("{name} {version}: {licence}\n");
        for entry in fs::read_dir(Path::new(manifest).with_file_name(""))? {
            let path = entry?.path();
            let file = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
            if path.is_file()
                && ["LICEN", "COPYING", "NOTICE"].iter().any(|start| file.starts_with(start))
            {
                texts
                    .entry(String::from_utf8_lossy(&fs::read(path)?).trim().into())
                    .or_default()
                    .push(name);
            }
        }
    }
    let texts =
        texts.iter().map(|(text, names)| format!("\n==== {}\n\n{text}\n", names.join(", ")));
    Ok(list + &String::from_iter(texts))
}
