//! Signs an image with Intel's `sgx_sign`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use tempfile::NamedTempFile;

use crate::cargo::target_dir;

/// Where MRENCLAVE lies in the material that is signed: SIGSTRUCT's header, then its body.
const MEASUREMENT_OFFSET: usize = 128 + 60;

#[derive(Args, Default)]
#[command(next_help_heading = "Signing", group(ArgGroup::new("signer").args(["key", "material"])))]
pub(crate) struct Signing {
    /// Keep debuggers and benchmarks out, and so protect the data; needs --key or --material
    #[arg(long, requires = "signer")]
    pub(super) release: bool,
    /// Keep the benchmarks in a --release image, for bench, tune and experiment
    #[arg(long, requires = "release")]
    pub(super) benchmarks: bool,
    /// A 3072-bit RSA key with exponent 3 [default: a development key under target/]
    #[arg(long, value_name = "PEM")]
    key: Option<PathBuf>,
    /// Sign in two steps. Alone, writes the bytes to be signed to this file
    #[arg(long, value_name = "FILE")]
    material: Option<PathBuf>,
    /// The second step: the RSA signature of --material, over SHA-256
    #[arg(long, value_name = "FILE", requires_all = ["material", "public_key"])]
    signature: Option<PathBuf>,
    /// The public key of --signature
    #[arg(long, value_name = "PEM", requires = "signature")]
    public_key: Option<PathBuf>,
}

impl Signing {
    /// Returns MRENCLAVE. Files are made beside `image` and moved into place when they are whole.
    pub(super) fn sign(
        &self,
        sdk: &Path,
        image: &Path,
        configuration: &Path,
        output: &Path,
    ) -> Result<String> {
        let sgx_sign = |step: &str, arguments: &[(&str, &Path)]| {
            let mut command = Command::new(sdk.join("bin/x64/sgx_sign"));
            command.arg(step).arg("-enclave").arg(image).arg("-config").arg(configuration);
            arguments.iter().for_each(|(flag, path)| _ = command.arg(flag).arg(path));
            run_quietly(&mut command)
        };
        let (material, signed) =
            (image.with_file_name("material"), image.with_file_name("signed.so"));
        sgx_sign("gendata", &[("-out", &material)])?;
        let bytes = fs::read(&material)?;
        let measurement = bytes.get(MEASUREMENT_OFFSET..MEASUREMENT_OFFSET + 32);
        let measurement = measurement.context("sgx_sign wrote too little")?;
        let measurement = measurement.iter().map(|byte| format!("{byte:02x}")).collect();

        match (&self.material, self.signature.as_ref().zip(self.public_key.as_ref())) {
            (Some(material), None) => {
                fs::write(material, bytes)
                    .with_context(|| format!("cannot write {}", material.display()))?;
                eprintln!("Sign {}, then add --signature and --public-key", material.display());
                return Ok(measurement);
            }
            (Some(material), Some((signature, key))) => sgx_sign(
                "catsig",
                &[("-unsigned", material), ("-sig", signature), ("-key", key), ("-out", &signed)],
            )?,
            (None, _) => {
                let key = self.key.clone().map_or_else(development_key, Ok)?;
                sgx_sign("sign", &[("-key", &key), ("-out", &signed)])?;
            }
        }
        fs::rename(signed, output).with_context(|| format!("cannot write {}", output.display()))?;
        eprintln!("Signed {}", output.display());
        Ok(measurement)
    }
}

/// Made on first use, readable by its owner alone, and outside version control.
fn development_key() -> Result<PathBuf> {
    let folder = target_dir()?.join("images");
    let path = folder.join("development-key.pem");
    if !path.exists() {
        let file = NamedTempFile::new_in(folder)?;
        run_quietly(
            Command::new("openssl").args(["genrsa", "-3", "-out"]).arg(file.path()).arg("3072"),
        )?;
        file.persist(&path)?;
    }
    Ok(path)
}

/// Shows what `command` prints only if it fails.
fn run_quietly(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{program} failed:\n{}", printed.trim_end());
    Ok(())
}
