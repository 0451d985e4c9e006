//! `cargo xtask build-enclave`.

mod link;
mod shape;
mod sign;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use crate::audit;
use crate::cargo::target_dir;
pub(crate) use link::compile;
pub(crate) use shape::Shape;
pub(crate) use sign::Signing;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Mode {
    /// For SGX hardware
    Hw,
    /// For the SDK's simulation libraries
    Sim,
}

impl Mode {
    pub(crate) fn name(self) -> &'static str {
        if self == Self::Hw { "hw" } else { "sim" }
    }
}

/// Link and sign the enclave with Intel's SDK, which SGX_SDK names
#[derive(Args)]
pub(crate) struct BuildEnclave {
    /// What will run the image
    #[arg(long)]
    mode: Mode,
    /// Where to put it [default: target/release/sealstone-MODE.signed.so]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    signing: Signing,
}

impl BuildEnclave {
    pub(crate) fn run(self) -> Result<()> {
        let name = format!("release/sealstone-{}.signed.so", self.mode.name());
        let output = self.output.map_or_else(|| anyhow::Ok(target_dir()?.join(name)), Ok)?;
        let measurement = build(self.mode, &self.shape, &self.signing, &output)?;
        println!("MRENCLAVE {measurement}");
        Ok(())
    }
}

pub(crate) fn sdk() -> Result<PathBuf> {
    let folder = env::var_os("SGX_SDK").map(PathBuf::from);
    folder.filter(|folder| folder.join("bin/x64/sgx_sign").is_file()).context(
        "a signed image needs Intel's SGX SDK (2.26): install it and set SGX_SDK to its folder",
    )
}

/// Writes the signed image to `output`, unless only the first of two steps is asked for, and
/// returns its MRENCLAVE.
pub(crate) fn build(mode: Mode, shape: &Shape, signing: &Signing, output: &Path) -> Result<String> {
    let sdk = sdk()?;
    let descriptor = shape.descriptor(mode, !signing.release)?;
    let archive = compile(&descriptor.target_features)?;

    // Beside the output, so that the finished image can take its place in one step.
    let folder =
        output.parent().filter(|folder| folder != &Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let scratch = tempfile::tempdir_in(folder)?;
    let image = link::link(&sdk, &archive, &descriptor, scratch.path())?;
    if mode == Mode::Hw {
        let faults = audit::forbidden_instructions(&fs::read(&image)?)?;
        ensure!(faults.is_empty(), "the image would fault on hardware: {}", faults.join("; "));
    }
    let configuration = scratch.path().join("configuration.xml");
    fs::write(&configuration, shape.configuration(&descriptor))?;
    signing.sign(&sdk, &image, &configuration, output)
}
