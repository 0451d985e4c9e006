//! Compiles the enclave crate into a static archive, from which an image is linked.

use std::env;
use std::io::{Error, Result};
use std::path::{Path, PathBuf};
use std::process::Command;

const TARGET: &str = "x86_64-unknown-linux-gnu";

/// SQLite as it is, for no operating system, one thread, and the heap that the image gives it.
const SQLITE_FLAGS: &str = "-USQLITE_THREADSAFE -DSQLITE_THREADSAFE=0 -DSQLITE_OS_OTHER=1 \
    -DSQLITE_ZERO_MALLOC -DSQLITE_DEFAULT_MEMSTATUS=0 -USQLITE_ENABLE_LOAD_EXTENSION \
    -DSQLITE_OMIT_LOAD_EXTENSION -DSQLITE_OMIT_DESERIALIZE -DSQLITE_OMIT_WAL \
    -DSQLITE_OMIT_SHARED_CACHE -Dlocaltime_r=sealstone_no_local_time -U_FORTIFY_SOURCE";

/// Builds the archive for the image `kind` in `target_dir`, and returns its path.
///
/// Only `rustflags` apply: the caller's flags and wrappers are meant for the host.
pub(crate) fn build(
    workspace: &Path,
    target_dir: &Path,
    kind: &str,
    rustflags: &[String],
) -> Result<PathBuf> {
    // This mangling keeps a kernel's key type and unroll factor in its symbol.
    let rustflags = [&["-Csymbol-mangling-version=v0".to_owned()], rustflags].concat();
    run(Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .current_dir(workspace)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .env_remove("CFLAGS")
        .env_remove("LIBSQLITE3_SYS_USE_PKG_CONFIG")
        // A stack guard is a thread-local.
        .env(format!("CFLAGS_{}", TARGET.replace('-', "_")), "-fno-stack-protector")
        .env("LIBSQLITE3_FLAGS", SQLITE_FLAGS)
        .env("CARGO_ENCODED_RUSTFLAGS", rustflags.join("\x1f"))
        .args(["rustc", "--quiet", "--package", "sealstone-enclave", "--crate-type", "staticlib"])
        .args(["--profile", "image", "--target", TARGET, "--target-dir"])
        .arg(target_dir)
        .args((kind == "sgx").then_some("--features=sgx"))
        .args([
            "--",
            "--cfg",
            "sealstone_image",
            "--cfg",
            &format!("sealstone_image=\"{kind}\""),
        ]))?;
    Ok(target_dir.join(TARGET).join("image/libsealstone_enclave.a"))
}

/// The C compiler, which links the image.
pub(crate) fn linker() -> Command {
    Command::new(env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into()))
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Error::other(format!("{program} failed ({status})"))),
        Err(error) => Err(Error::new(error.kind(), format!("cannot run {program}: {error}"))),
    }
}
