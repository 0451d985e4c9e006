//! Builds the `emulated` image, which this crate embeds.

mod archive;

use std::path::{Path, PathBuf};
use std::{env, io};

/// What goes into the image, relative to the workspace.
const SOURCES: [&str; 11] = [
    "crates/columnar",
    "crates/crypto",
    "crates/enclave",
    "crates/engine",
    "crates/operators",
    "crates/parquet",
    "crates/protocol",
    "crates/sql",
    "crates/store",
    "Cargo.toml",
    "Cargo.lock",
];

fn main() -> io::Result<()> {
    let variable = |name| env::var(name).unwrap_or_default();
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../..");
    for source in SOURCES {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    println!("cargo::rerun-if-env-changed={}", archive::QUICK);
    println!("cargo::rustc-check-cfg=cfg(has_images)");
    if variable("TARGET") != "x86_64-unknown-linux-gnu" {
        return Ok(());
    }

    let out_dir = PathBuf::from(variable("OUT_DIR"));
    let images = env::var_os("SEALSTONE_IMAGE_TARGET_DIR").map_or(out_dir.clone(), Into::into);
    let root = archive::Root::enclave(&workspace);
    archive::link_emulated(&archive::build_emulated(&root, &images)?, &out_dir)?;
    // An empty library with this name, which `sgx::urts` explains.
    archive::run(
        archive::linker()
            .args(["-shared", "-nostdlib", "-Wl,-soname,libsgx_uae_service_sim.so,-z,noexecstack"])
            .args(["-x", "c", "/dev/null", "-o"])
            .arg(out_dir.join("placeholder.so")),
    )?;
    println!("cargo::rustc-cfg=has_images");
    println!("cargo::metadata=built=true");
    Ok(())
}
