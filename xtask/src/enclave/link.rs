//! Compiles the enclave crate, and links it with Intel's trusted runtime.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use sealstone_protocol::image::{Descriptor, SECTION, TARGET_FEATURES};

use crate::archive::{self, Archive, Root};
use crate::cargo::{capture, target_dir, workspace};

/// What Intel's loader and debugger look up.
const VERSION_SCRIPT: &str = "enclave.so { global: g_global_data_sim; g_global_data; \
    enclave_entry; g_peak_heap_used; g_peak_rsrv_mem_committed; local: *; };";

/// Builds the archive of a signed image.
pub(crate) fn compile(
    root: &Root,
    target_features: &[impl AsRef<str>],
    has_benchmarks: bool,
) -> Result<Archive> {
    let features: Vec<_> =
        target_features.iter().map(|name| format!("+{}", name.as_ref())).collect();
    let mut flags = vec![format!("-Ctarget-feature={}", features.join(","))];

    // Panic locations hold paths, which must not make two machines' MRENCLAVEs differ.
    let rustc = |arguments: [&str; 2]| {
        capture(Command::new("rustc").current_dir(workspace()).args(arguments))
    };
    let sources = Path::new(rustc(["--print", "sysroot"])?.trim()).join("lib/rustlib/src/rust");
    let version = rustc(["--version", "--verbose"])?;
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: ")).unwrap_or("");
    let mut prefixes =
        vec![(workspace().to_owned(), ".".to_owned()), (sources, format!("/rustc/{commit}"))];
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or(env::home_dir().map(|home| home.join(".cargo")));
    let registries = cargo_home.and_then(|home| fs::read_dir(home.join("registry/src")).ok());
    prefixes.extend(
        registries.into_iter().flatten().flatten().map(|entry| (entry.path(), "/crates".into())),
    );
    flags.extend(
        prefixes.iter().map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display())),
    );

    let name = if features.len() == TARGET_FEATURES.len() { "sgx" } else { "sgx-this-processor" };
    let features: &[_] = if has_benchmarks { &["sgx", "benchmarks"] } else { &["sgx"] };
    Ok(archive::build(root, &target_dir()?.join("images").join(name), "sgx", features, &flags)?)
}

/// Links an unsigned image in `scratch`, and returns its path.
pub(super) fn link(
    sdk: &Path,
    archive: Archive,
    descriptor: &Descriptor,
    scratch: &Path,
) -> Result<PathBuf> {
    fs::write(scratch.join("exports.map"), VERSION_SCRIPT)?;
    fs::write(scratch.join("descriptor.json"), serde_json::to_string(descriptor)?)?;
    // "R" keeps the linker from dropping a section that nothing refers to.
    let section = format!(".section {SECTION},\"R\",@progbits\n.incbin \"descriptor.json\"\n");
    fs::write(scratch.join("descriptor.s"), section)?;

    let suffix = if descriptor.is_hardware { "" } else { "_sim" };
    archive::run(
        archive::linker()
            .current_dir(scratch)
            .args(["-o", "enclave.so", "-nostdlib", "-nodefaultlibs", "-nostartfiles", "-L"])
            .arg(sdk.canonicalize()?.join("lib64"))
            .args(["-Wl,--whole-archive", &format!("-lsgx_trts{suffix}"), "-Wl,--no-whole-archive"])
            // Intel's C library comes first, so that its `memcpy` is the one that is used.
            .args(["-Wl,--start-group", "-lsgx_tstdc", &format!("-lsgx_tservice{suffix}")])
            .arg(&archive.path)
            .args(["-Wl,--end-group", "descriptor.s"])
            .arg("-Wl,-Bstatic,-Bsymbolic,--no-undefined,-pie,-eenclave_entry,--export-dynamic")
            .arg("-Wl,--defsym,__ImageBase=0,--gc-sections,--build-id=none,--strip-debug")
            .arg("-Wl,-z,relro,-z,now,-z,noexecstack,--version-script=exports.map"),
    )?;
    Ok(scratch.join("enclave.so"))
}
