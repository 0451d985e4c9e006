//! Steps through compiled code with the trap flag, and hashes the address of each instruction and of
//! each of its operands in memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::asm;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::hash::{DefaultHasher, Hasher};
use std::{mem, ptr, slice};

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Register, UsedMemory};

const ARENA_BYTES: usize = 8 << 20;
const TRAP_FLAG: u64 = 0x100;

thread_local! {
    /// What is left of the arena, from which a traced run gets the same addresses each time.
    static ARENA: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
    static RECORDER: Cell<*mut Recorder> = const { Cell::new(ptr::null_mut()) };
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: the arena hands out each byte once in a run, whose allocations all end with it.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match ARENA.get() {
            // SAFETY: the contract is the same.
            [0, _] => unsafe { System.alloc(layout) },
            [next, end] => {
                let start = next.next_multiple_of(layout.align());
                ARENA.set([start + layout.size(), end]);
                ptr::with_exposed_provenance_mut(if start + layout.size() < end {
                    start
                } else {
                    0
                })
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same, and the arena starts as zeros.
        unsafe {
            if ARENA.get()[0] == 0 { System.alloc_zeroed(layout) } else { self.alloc(layout) }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if ARENA.get()[0] == 0 {
            // SAFETY: outside a run, it came from there.
            unsafe { System.dealloc(block, layout) }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Trace {
    pub(crate) steps: u64,
    pub(crate) instructions: u64,
    pub(crate) addresses: u64,
}

struct Recorder {
    steps: u64,
    hashers: [DefaultHasher; 2],
    /// Those of each instruction that has run, since decoding is most of the cost of a step.
    operands: BTreeMap<u64, Vec<UsedMemory>>,
}

impl Recorder {
    fn step(&mut self, registers: &[i64]) {
        use libc::*;
        const GENERAL: [c_int; 16] = [
            REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9,
            REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
        ];
        let at = registers[REG_RIP as usize] as u64;
        let operands = self.operands.entry(at).or_insert_with(|| {
            // SAFETY: this is code, and more follows it than the longest instruction has.
            let code =
                unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(at as usize), 15) };
            let instruction = Decoder::with_ip(64, code, at, DecoderOptions::NONE).decode();
            InstructionInfoFactory::new().info(&instruction).used_memory().to_vec()
        });
        self.steps += 1;
        self.hashers[0].write_u64(at);
        for operand in operands {
            let value = |register: Register, _, _| match register.full_register() {
                general if general.is_gpr64() => {
                    Some(registers[GENERAL[general.number()] as usize] as u64)
                }
                other => other.is_segment_register().then_some(0),
            };
            // The addresses of a gather are not known, so it makes this trace like no other.
            self.hashers[1].write_u64(operand.virtual_address(0, value).unwrap_or_else(now));
        }
    }
}

fn now() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

extern "C" fn on_step(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // The traced code is never within the system's allocator.
    let arena = ARENA.replace([0; 2]);
    // SAFETY: the kernel passes this context, and `trace` has lent its recorder.
    unsafe { (*RECORDER.get()).step(&(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs) };
    ARENA.set(arena);
}

pub(crate) struct Stepper(Vec<u8>);

impl Stepper {
    pub(crate) fn new() -> Self {
        // SAFETY: zeros are a valid action, and the handler has the signature that the flag says.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (on_step as *const () as usize, libc::SA_SIGINFO);
            assert_eq!(libc::sigaction(libc::SIGTRAP, &action, ptr::null_mut()), 0);
        }
        Self(vec![0; ARENA_BYTES])
    }

    /// `work` must free all that it allocates, and nothing else. Call this from one place.
    #[inline(never)]
    pub(crate) fn trace(&mut self, work: &mut dyn FnMut()) -> Trace {
        let mut recorder =
            Recorder { steps: 0, hashers: Default::default(), operands: BTreeMap::new() };
        // The decoder makes its tables, and the work whatever it makes only once.
        _ = Decoder::new(64, &[0x90], DecoderOptions::NONE).decode();
        work();
        self.0.fill(0);
        let start = self.0.as_mut_ptr().expose_provenance();
        RECORDER.set(&raw mut recorder);
        ARENA.set([start, start + ARENA_BYTES]);
        // SAFETY: the handler is in place, and the flag is cleared again below.
        unsafe { asm!("pushfq; or qword ptr [rsp], {}; popfq", const TRAP_FLAG) };
        work();
        // SAFETY: this only clears the flag.
        unsafe { asm!("pushfq; btr qword ptr [rsp], {}; popfq", const TRAP_FLAG.ilog2()) };
        ARENA.set([0; 2]);
        let [instructions, addresses] = recorder.hashers.each_ref().map(Hasher::finish);
        Trace { steps: recorder.steps, instructions, addresses }
    }
}
