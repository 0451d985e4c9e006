//! Follows the flow of data through one iteration of each loop of a function.
//!
//! A load whose address owes nothing to another load reads the input. Whatever is computed from it
//! is *derived*, and a store to a derived address is data-dependent: no later load can start until
//! that address is known.

use std::collections::HashSet;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Loop {
    /// The tuples of the input that are loaded before the first data-dependent store.
    pub(super) tuples_loaded_first: usize,
    /// The loads of input after it.
    pub(super) late_loads: usize,
    pub(super) dependent_stores: usize,
    /// The stores of derived values to the stack.
    pub(super) spills: usize,
}

/// A loop is taken to be the code from the target of a backward jump to that jump.
pub(super) fn analyse(function: &[Instruction], tuple_bytes: usize) -> Vec<Loop> {
    let has_frame_pointer = function.iter().any(|instruction| {
        let operands = (instruction.op0_register(), instruction.op1_register());
        instruction.mnemonic() == Mnemonic::Mov && operands == (Register::RBP, Register::RSP)
    });
    let is_stack = |base| base == Register::RSP || (has_frame_pointer && base == Register::RBP);
    let is_jump = |instruction: &Instruction| {
        matches!(
            instruction.flow_control(),
            FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
        )
    };
    let body = |end: usize| {
        let target = function[end].near_branch_target();
        let start = function[..end].iter().position(|instruction| instruction.ip() == target)?;
        let body = &function[start..=end];
        // A jump back across the function's exit rejoins the main path from a rare one.
        body.iter()
            .all(|instruction| instruction.flow_control() != FlowControl::Return)
            .then_some(body)
    };
    let bodies = (0..function.len()).filter(|&end| is_jump(&function[end])).filter_map(body);
    bodies.map(|body| follow(body, tuple_bytes, is_stack)).collect()
}

fn follow(body: &[Instruction], tuple_bytes: usize, is_stack: impl Fn(Register) -> bool) -> Loop {
    let (mut found, mut factory) = (Loop::default(), InstructionInfoFactory::new());
    let (mut derived, mut tuples) = (HashSet::new(), HashSet::new());
    for instruction in body {
        let info = factory.info(instruction);
        let is_derived = |register: Register| derived.contains(&register.full_register());
        let registers = info.used_registers();
        let mut result_is_derived =
            registers.iter().any(|used| reads(used.access()) && is_derived(used.register()));
        for memory in info.used_memory().iter().filter(|_| !instruction.is_ip_rel_memory_operand())
        {
            if is_stack(memory.base()) {
                found.spills += usize::from(writes(memory.access()) && result_is_derived);
            } else if is_derived(memory.base()) || is_derived(memory.index()) {
                found.dependent_stores += usize::from(writes(memory.access()));
            } else if reads(memory.access()) {
                result_is_derived = true;
                found.late_loads += usize::from(found.dependent_stores > 0);
                let start = memory.displacement() as i64;
                let bytes = start..start + memory.memory_size().size() as i64;
                let first = bytes.filter(|_| found.dependent_stores == 0);
                tuples.extend(first.map(|byte| byte.div_euclid(tuple_bytes as i64)));
            }
        }
        for used in
            registers.iter().filter(|used| writes(used.access()) && !is_stack(used.register()))
        {
            if result_is_derived {
                derived.insert(used.register().full_register());
            } else {
                derived.remove(&used.register().full_register());
            }
        }
    }
    Loop { tuples_loaded_first: tuples.len(), ..found }
}

fn reads(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Read | CondRead | ReadWrite | ReadCondWrite | CondWrite)
}

fn writes(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

#[cfg(test)]
mod tests {
    use super::super::instructions::decode;
    use super::*;

    const LOAD_0: &[u8] = &[0x8b, 0x07]; // mov eax, [rdi]
    const LOAD_1: &[u8] = &[0x8b, 0x4f, 0x08]; // mov ecx, [rdi + 8]
    const COUNT_0: &[u8] = &[0xff, 0x04, 0x86]; // inc dword [rsi + 4 * rax]
    const COUNT_1: &[u8] = &[0xff, 0x04, 0x8e]; // inc dword [rsi + 4 * rcx]
    const SPILL_1: &[u8] = &[0x89, 0x0c, 0x24]; // mov [rsp], ecx

    fn summary(body: &[&[u8]]) -> [usize; 4] {
        let mut code = body.concat();
        code.extend([0x75, (-2 - code.len() as i8) as u8]); // jne to the start
        let [found] = &analyse(&decode(&code, 0), 8)[..] else { panic!("not one loop") };
        [found.tuples_loaded_first, found.late_loads, found.dependent_stores, found.spills]
    }

    #[test]
    fn unrolling_without_reordering_is_told_apart() {
        assert_eq!(summary(&[LOAD_0, LOAD_1, COUNT_0, COUNT_1]), [2, 0, 2, 0]);
        assert_eq!(summary(&[LOAD_0, COUNT_0, LOAD_1, COUNT_1]), [1, 1, 2, 0]);
        assert_eq!(summary(&[LOAD_0, LOAD_1, SPILL_1, COUNT_0]), [2, 0, 1, 1]);
    }
}
