//! `cargo xtask build-enclave`.

mod link;
mod shape;
mod sign;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::Value;
use tempfile::TempDir;

use crate::archive::{self, Archive, Root};
use crate::audit;
use crate::cargo::{capture, cargo, target_dir, workspace};
pub(crate) use link::compile;
pub(crate) use shape::Shape;
pub(crate) use sign::Signing;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Mode {
    /// For SGX hardware
    Hw,
    /// For the SDK's simulation libraries
    Sim,
    /// For the runtime that needs no SDK; it is not signed, and has no fixed sizes
    Emulated,
}

impl Mode {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hw => "hw",
            Self::Sim => "sim",
            Self::Emulated => "emulated",
        }
    }
}

/// Link an image of the enclave, and sign it with Intel's SDK, which SGX_SDK names
#[derive(Args)]
pub(crate) struct BuildEnclave {
    /// What will run the image
    #[arg(long)]
    mode: Mode,
    /// Where to put it [default: target/release/sealstone-MODE.signed.so]
    #[arg(short, long, value_name = "FILE", required_if_eq("mode", "emulated"))]
    output: Option<PathBuf>,
    /// Build it from this crate, which adds a join of its own as examples/own-join does
    #[arg(long = "crate", value_name = "DIR")]
    own: Option<PathBuf>,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    signing: Signing,
}

impl BuildEnclave {
    pub(crate) fn run(self) -> Result<()> {
        let name = format!("release/sealstone-{}.signed.so", self.mode.name());
        let output = self.output.map_or_else(|| anyhow::Ok(target_dir()?.join(name)), Ok)?;
        let root =
            self.own.map_or_else(|| Ok(Root::enclave(workspace())), |folder| find(&folder))?;
        if self.mode == Mode::Emulated {
            let archive = compile_emulated(&root)?;
            let scratch = scratch_beside(&output)?;
            let moved = fs::rename(archive::link_emulated(&archive, scratch.path())?, &output);
            return moved.with_context(|| format!("cannot write {}", output.display()));
        }
        println!("MRENCLAVE {}", build(&root, self.mode, &self.shape, &self.signing, &output)?);
        Ok(())
    }
}

/// Builds the archive of an `emulated` image where the runtime's build script does.
pub(crate) fn compile_emulated(root: &Root) -> Result<Archive> {
    Ok(archive::build_emulated(root, &target_dir()?.join("images"))?)
}

/// The library in `folder`, which must be one that calls `own_join!`.
fn find(folder: &Path) -> Result<Root> {
    let manifest = folder.join("Cargo.toml").canonicalize();
    let manifest = manifest.with_context(|| format!("{} has no Cargo.toml", folder.display()))?;
    let metadata =
        capture(cargo("metadata --no-deps --format-version 1 --manifest-path").arg(&manifest))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let first = |list: &Value, is_it: &dyn Fn(&Value) -> bool| {
        list.as_array()?.iter().find(|one| is_it(one)).cloned()
    };
    let name = || {
        let package = first(&metadata["packages"], &|one| {
            one["manifest_path"].as_str() == manifest.to_str()
        })?;
        let enclave = first(&package["dependencies"], &|one| one["name"] == "sealstone-enclave")?;
        first(&enclave["features"], &|one| one == "own-join")?;
        Some(
            first(&package["targets"], &|one| one["kind"][0] == "lib")?["name"]
                .as_str()?
                .to_owned(),
        )
    };
    let name = name().with_context(|| {
        format!(
            "{} must be a library that depends on sealstone-enclave with the feature own-join",
            folder.display()
        )
    })?;
    Ok(Root { folder: manifest.with_file_name(""), name })
}

/// A folder from which a finished image can take the place of `output` in one step.
fn scratch_beside(output: &Path) -> Result<TempDir> {
    let folder =
        output.parent().filter(|folder| folder != &Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(tempfile::tempdir_in(folder)?)
}

pub(crate) fn sdk() -> Result<PathBuf> {
    let folder = env::var_os("SGX_SDK").map(PathBuf::from);
    folder.filter(|folder| folder.join("bin/x64/sgx_sign").is_file()).context(
        "a signed image needs Intel's SGX SDK (2.26): install it and set SGX_SDK to its folder",
    )
}

/// Writes the signed image to `output`, unless only the first of two steps is asked for, and
/// returns its MRENCLAVE.
pub(crate) fn build(
    root: &Root,
    mode: Mode,
    shape: &Shape,
    signing: &Signing,
    output: &Path,
) -> Result<String> {
    let sdk = sdk()?;
    let descriptor = shape.descriptor(mode, !signing.release)?;
    let has_benchmarks = !signing.release || signing.benchmarks;
    let archive = compile(root, &descriptor.target_features, has_benchmarks)?;
    let scratch = scratch_beside(output)?;
    let image = link::link(&sdk, archive, &descriptor, scratch.path())?;
    if mode == Mode::Hw {
        let faults = audit::forbidden_instructions(&fs::read(&image)?)?;
        ensure!(faults.is_empty(), "the image would fault on hardware: {}", faults.join("; "));
    }
    let configuration = scratch.path().join("configuration.xml");
    fs::write(&configuration, shape.configuration(&descriptor))?;
    signing.sign(&sdk, &image, &configuration, output)
}
