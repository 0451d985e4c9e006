//! Finds instructions that fault in an enclave.

use anyhow::Result;
use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, Register};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

/// The instructions in `bytes`, which are at `address`.
pub(super) fn decode(bytes: &[u8], address: u64) -> Vec<Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter().collect()
}

/// Describes each forbidden instruction in `image`.
pub(crate) fn forbidden_instructions(image: &[u8]) -> Result<Vec<String>> {
    let elf = object::File::parse(image)?;
    let function_at = |address: u64| {
        let holds = |symbol: &object::Symbol<'_, '_>| {
            symbol.kind() == SymbolKind::Text
                && address.wrapping_sub(symbol.address()) < symbol.size()
        };
        let name = elf.symbols().find(holds).and_then(|symbol| symbol.name().ok());
        format!("{:#}", rustc_demangle::demangle(name.unwrap_or("code without a name")))
    };
    // Intel's runtime, which sets up thread-local storage, uses it for its own stack guards.
    let has_runtime = elf.symbol_by_name("enclave_entry").is_some();
    let mut faults = Vec::new();
    for section in elf.sections().filter(|section| section.kind() == SectionKind::Text) {
        for instruction in decode(section.data()?, section.address()) {
            if faults_in_enclave(&instruction) || (!has_runtime && is_thread_local(&instruction)) {
                faults.push(format!("{instruction} in {}", function_at(instruction.ip())));
            }
        }
    }
    Ok(faults)
}

/// From the table of illegal instructions in volume 3D of Intel's Software Developer's Manual.
/// `rdtsc` is allowed since SGX2. What cannot be decoded could be anything, and so counts too.
fn faults_in_enclave(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let is_listed = matches!(
        instruction.mnemonic(),
        Cpuid
            | Getsec
            | Rdpmc
            | Sgdt
            | Sidt
            | Sldt
            | Str
            | Smsw
            | Vmcall
            | Vmfunc
            | Int
            | Into
            | Iret
            | Iretd
            | Iretq
            | Retf
            | Syscall
            | Sysenter
            | Lds
            | Les
            | Lfs
            | Lgs
            | Lss
    );
    let loads_segment = matches!(instruction.mnemonic(), Mov | Pop)
        && instruction.op0_register().is_segment_register();
    is_listed
        || loads_segment
        || instruction.is_privileged()
        || instruction.is_call_far_indirect()
        || instruction.is_jmp_far_indirect()
        || instruction.code() == Code::INVALID
}

/// Thread-locals may be reset between two entries on hardware, though not in simulation.
fn is_thread_local(instruction: &Instruction) -> bool {
    matches!(instruction.segment_prefix(), Register::FS | Register::GS)
}
