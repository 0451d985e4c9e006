//! Compiles the enclave into a static archive, and links the `emulated` image from that.

use std::fs::File;
use std::io::{Error, Result};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "x86_64-unknown-linux-gnu";

/// SQLite as it is, for no operating system, one thread, and the heap that the image gives it.
const SQLITE_FLAGS: &str = "-USQLITE_THREADSAFE -DSQLITE_THREADSAFE=0 -DSQLITE_OS_OTHER=1 \
    -DSQLITE_ZERO_MALLOC -DSQLITE_DEFAULT_MEMSTATUS=0 -USQLITE_ENABLE_LOAD_EXTENSION \
    -DSQLITE_OMIT_LOAD_EXTENSION -DSQLITE_OMIT_DESERIALIZE -DSQLITE_OMIT_WAL \
    -DSQLITE_OMIT_SHARED_CACHE -Dlocaltime_r=sealstone_no_local_time -U_FORTIFY_SOURCE";

/// The freestanding image's profile, whatever the host has. It is given here so that it holds in
/// any workspace. Link-time optimisation would add minutes, as would optimising the parser.
const PROFILE: [&str; 5] = [
    "profile.image.inherits='release'",
    "profile.image.codegen-units=1",
    "profile.image.panic='abort'",
    "profile.image.package.sqlparser.opt-level='z'",
    "profile.image.package.libsqlite3-sys.opt-level=2",
];

/// If this is set, the SQL parser and SQLite are optimised less, which shortens the
/// build. The parser may then need more stack than a signed image has, so this is for CI alone.
pub(crate) const QUICK: &str = "SEALSTONE_QUICK_IMAGE";
const QUICK_PROFILE: [&str; 2] = [
    "profile.image.package.sqlparser.opt-level=0",
    "profile.image.package.libsqlite3-sys.opt-level=1",
];

const EXPORTS: [&str; 2] = ["sealstone_emulated_create", "sealstone_emulated_ecall"];

/// The crate of which an image is made: the enclave, or one that depends on it.
pub(crate) struct Root {
    pub(crate) folder: PathBuf,
    /// That of its library.
    pub(crate) name: String,
}

impl Root {
    const ENCLAVE: &str = "sealstone_enclave";

    pub(crate) fn enclave(workspace: &Path) -> Self {
        Self { folder: workspace.join("crates/enclave"), name: Self::ENCLAVE.into() }
    }
}

/// A static archive, which no other build replaces while this lives.
pub(crate) struct Archive {
    pub(crate) path: PathBuf,
    _lock: File,
}

/// Builds the archive for the image `kind` in `target_dir`, with these `features` of the enclave.
///
/// Only `rustflags` apply: the caller's flags and wrappers are meant for the host.
pub(crate) fn build(
    root: &Root,
    target_dir: &Path,
    kind: &str,
    features: &[&str],
    rustflags: &[String],
) -> Result<Archive> {
    // Cargo gives the archives of all sets of features one name.
    fs::create_dir_all(target_dir)?;
    let lock = File::create(target_dir.join("archive.lock"))?;
    lock.lock()?;

    let own = [
        // This mangling keeps a kernel's key type and unroll factor in its symbol.
        "-Csymbol-mangling-version=v0".to_owned(),
        "--cfg=sealstone_image".to_owned(),
        format!("--cfg=sealstone_image=\"{kind}\""),
    ];
    let rustflags = [&own, rustflags].concat();
    let package = if root.name == Root::ENCLAVE { "" } else { "sealstone-enclave/" };
    let cargo = PathBuf::from(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    let mut command = Command::new(&cargo);
    // Only a build script is told this, and a difference would have xtask compile everything again.
    if env::var_os("RUSTC").is_some_and(|rustc| rustc == cargo.with_file_name("rustc")) {
        command.env_remove("RUSTC");
    }
    let profile =
        PROFILE.into_iter().chain(env::var_os(QUICK).into_iter().flat_map(|_| QUICK_PROFILE));
    run(command
        .current_dir(&root.folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .env_remove("CFLAGS")
        .env_remove("LIBSQLITE3_SYS_USE_PKG_CONFIG")
        // A stack guard is a thread-local.
        .env(format!("CFLAGS_{}", TARGET.replace('-', "_")), "-fno-stack-protector")
        .env("LIBSQLITE3_FLAGS", SQLITE_FLAGS)
        .env("CARGO_ENCODED_RUSTFLAGS", rustflags.join("\x1f"))
        .args(["rustc", "--quiet", "--lib", "--crate-type", "staticlib"])
        .args(profile.flat_map(|setting| ["--config", setting]))
        .args(["--profile", "image", "--target", TARGET, "--target-dir"])
        .arg(target_dir)
        .args(features.iter().map(|feature| format!("--features={package}{feature}"))))?;
    let path = target_dir.join(TARGET).join(format!("image/lib{}.a", root.name));
    Ok(Archive { path, _lock: lock })
}

/// Builds the archive of an `emulated` image in a folder of `images`. Nobody has to trust that
/// image, so it always has the benchmarks.
pub(crate) fn build_emulated(root: &Root, images: &Path) -> Result<Archive> {
    build(root, &images.join("emulated"), "emulated", &["benchmarks"], &[])
}

/// Links the `emulated` image in `scratch`, and returns its path.
pub(crate) fn link_emulated(archive: &Archive, scratch: &Path) -> Result<PathBuf> {
    let (script, image) = (scratch.join("exports.map"), scratch.join("emulated.so"));
    fs::write(&script, format!("{{ global: {}; local: *; }};", EXPORTS.join("; ")))?;
    run(linker()
        .args(["-shared", "-nostdlib", "-Wl,--no-undefined,--gc-sections,--strip-debug"])
        .args(["-Wl,-Bsymbolic,-z,now,-z,noexecstack", "-Xlinker", "--version-script", "-Xlinker"])
        .arg(script)
        .args(EXPORTS.map(|symbol| format!("-Wl,--undefined={symbol}")))
        .arg(&archive.path)
        .arg("-o")
        .arg(&image))?;
    Ok(image)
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
