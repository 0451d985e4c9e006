//! `cargo xtask audit`: what simulation cannot show, read from the machine code.

mod instructions;
mod kernels;
mod loops;
mod symbols;

use std::fs;

use anyhow::{Result, ensure};
use object::{Object, ObjectSymbol};
use sealstone_operators::Unroll;
use sealstone_protocol::image::TARGET_FEATURES;

use crate::{archive, enclave};
pub(crate) use instructions::forbidden_instructions;
use symbols::Symbols;

/// What the image may take from Intel's libraries. None of these leaves the enclave, except that
/// `sbrk` does to add pages under EDMM.
const IMPORTS: &[&str] = &[
    "abort",
    "bcmp",
    "get_heap_size",
    "log",
    "memchr",
    "memcmp",
    "memcpy",
    "memmove",
    "memset",
    "qsort",
    "sbrk",
    "sgx_create_report",
    "sgx_get_key",
    "sgx_is_outside_enclave",
    "sgx_read_rand",
    "sgx_self_report",
    "strchr",
    "strcmp",
    "strcspn",
    "strlen",
    "strncmp",
    "strrchr",
    "strspn",
];

/// What Intel's libraries take from the image. Everything else is reached from these.
const EXPORTS: [&str; 4] =
    ["g_ecall_table", "g_dyn_entry_table", "sgx_init_crypto_lib", "sgx_rijndael128_cmac_msg"];

/// The modules that only benchmarks use.
const BENCHMARK_MODULES: [&str; 4] = [
    "sealstone_enclave::bench::",
    "sealstone_operators::baseline::",
    "sealstone_operators::generate::",
    "sealstone_store::workloads::",
];

pub(crate) fn run() -> Result<()> {
    let image = link("")?;
    let mut faults = forbidden_instructions(&image)?;
    faults.extend(unexpected_imports(&image)?);
    let symbols = Symbols::read(&image)?;
    faults.extend(benchmark_code(&symbols));
    if faults.is_empty() {
        println!("ok  no instruction that faults in an enclave, unexpected import or benchmark");
    }
    for kernel in kernels::at(Unroll::default()).into_iter().chain(kernels::marking()) {
        match kernel.check(&symbols) {
            Ok(()) => println!(
                "ok  {}: {} tuples loaded before the first store",
                kernel.name, kernel.tuples
            ),
            Err(fault) => faults.push(format!("{}: {fault}", kernel.name)),
        }
    }
    ensure!(faults.is_empty(), "the audit failed:\n  {}", faults.join("\n  "));
    Ok(())
}

/// Links our part of the release image for hardware, and the assembly `planted`, without Intel's part.
fn link(planted: &str) -> Result<Vec<u8>> {
    let root = archive::Root::enclave(crate::cargo::workspace());
    let archive = enclave::compile(&root, &TARGET_FEATURES, false)?;
    let scratch = tempfile::tempdir()?;
    let script = format!("{{ global: {}; planted*; local: *; }};", EXPORTS.join("; "));
    fs::write(scratch.path().join("exports.map"), script)?;
    fs::write(scratch.path().join("planted.s"), format!("{planted}\n"))?;
    archive::run(
        archive::linker()
            .current_dir(&scratch)
            .args(["-shared", "-nostdlib", "-o", "image.so", "planted.s"])
            .arg("-Wl,--gc-sections,-z,noexecstack,--version-script=exports.map")
            .args(EXPORTS.map(|symbol| format!("-Wl,--undefined={symbol}")))
            .arg(&archive.path),
    )?;
    Ok(fs::read(scratch.path().join("image.so"))?)
}

fn benchmark_code(symbols: &Symbols<'_>) -> Vec<String> {
    let is_linked = |module: &&str| symbols.functions(module).next().is_some();
    let linked = BENCHMARK_MODULES.into_iter().filter(is_linked);
    linked.map(|module| format!("it has code of {module}*")).collect()
}

fn unexpected_imports(image: &[u8]) -> Result<Vec<String>> {
    let elf = object::File::parse(image)?;
    let names =
        elf.dynamic_symbols().filter(ObjectSymbol::is_undefined).filter_map(|s| s.name().ok());
    let unexpected = names.filter(|name| !name.is_empty() && !IMPORTS.contains(name));
    Ok(unexpected.map(|name| format!("it imports {name}")).collect())
}

#[cfg(all(test, target_arch = "x86_64", target_os = "linux"))]
mod tests {
    use sealstone_operators::Factor;

    use super::*;

    fn plant(instructions: &str) -> Vec<u8> {
        link(&format!(".globl planted\n.type planted, @function\nplanted: {instructions}\n.size planted, .-planted"))
            .unwrap()
    }

    #[test]
    fn planted_instructions_and_imports_fail_the_audit() {
        let image = plant("cpuid; syscall; mov %fs:8, %rax; call getenv@PLT; ret");
        let faults = forbidden_instructions(&image).unwrap();
        assert_eq!(
            faults,
            ["cpuid in planted", "syscall in planted", "mov rax,fs:[8h] in planted"]
        );
        assert_eq!(unexpected_imports(&image).unwrap(), ["it imports getenv"]);
    }

    #[test]
    fn kernels_pass_at_their_default_factors_and_fail_at_factor_1() {
        let image = plant("ret");
        let symbols = Symbols::read(&image).unwrap();
        let plain = kernels::at(Unroll::uniform(Factor::ONE));
        for (tuned, plain) in kernels::at(Unroll::default()).into_iter().zip(plain) {
            tuned.check(&symbols).unwrap();
            let name = plain.name.clone();
            let fault =
                kernels::Kernel { tuples: tuned.tuples, ..plain }.check(&symbols).unwrap_err();
            assert!(fault.to_string().contains("before the first"), "{name}: {fault}");
        }
    }

    #[test]
    fn a_factor_beyond_the_registers_fails_for_its_spills() {
        let kernels = kernels::at(Unroll::uniform(Factor::new(16).unwrap()));
        let fault = kernels[0].check(&Symbols::read(&plant("ret")).unwrap()).unwrap_err();
        assert!(fault.to_string().contains("stack"), "{fault}");
    }
}
