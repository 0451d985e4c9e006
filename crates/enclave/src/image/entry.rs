//! The entry points, and the tables through which the trusted runtime finds them.

use core::ffi::c_void;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use sealstone_protocol::{MAX_THREADS, Refusal, mailbox};

use super::abort;
use super::platform::Enclave;
use crate::untrusted::SharedWords;
use crate::worker_pool::WorkerPool;
use crate::{Role, handler};

static ROLE: Role = Role::new();
static POOL: WorkerPool = WorkerPool::new();
static LEADER: Seat = Seat::new();
static RECEIVER: Seat = Seat::new();
static WORKERS: [Seat; MAX_THREADS] = [const { Seat::new() }; MAX_THREADS];

/// A place for one thread.
struct Seat(AtomicBool);

impl Seat {
    const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    fn occupy<T>(&self, work: impl FnOnce() -> T) -> Result<T, Refusal> {
        if self.0.swap(true, Acquire) {
            return Err(Refusal::InvalidState);
        }
        let result = work();
        self.0.store(false, Release);
        Ok(result)
    }
}

fn lead_with<T>(mailbox: SharedWords, work: impl FnOnce() -> T) -> Result<T, Refusal> {
    LEADER.occupy(|| abort::reporting_to(mailbox, abort::LEADER, work))
}

fn lead(address: u64) -> Result<(), Refusal> {
    let (call, words) = handler::open(address, &Enclave)?;
    lead_with(words, || {
        // SAFETY: a panic in the image aborts.
        handler::serve(call, words, &Enclave, &ROLE, |threads| unsafe { POOL.of(threads) })
    })
}

fn work(address: u64) -> Result<(), Refusal> {
    let (call, words) = handler::open(address, &Enclave)?;
    if call.seat >= MAX_THREADS as u64 {
        return Err(Refusal::InvalidParameter);
    }
    // The remainder keeps the index in bounds even while the check above is only predicted.
    WORKERS[call.seat as usize % MAX_THREADS]
        .occupy(|| POOL.work_until(|| words.load(mailbox::DISMISSED) != 0))
}

fn attend(address: u64) -> Result<(), Refusal> {
    let (_, words) = handler::open(address, &Enclave)?;
    lead_with(words, || ROLE.attend(&Enclave))?
}

fn receive(address: u64) -> Result<(), Refusal> {
    let (call, words) = handler::open(address, &Enclave)?;
    let work = || handler::take_frame(call, words, &Enclave, &ROLE);
    RECEIVER.occupy(|| abort::reporting_to(words, abort::RECEIVER, work))
}

fn status(result: Result<(), Refusal>) -> u32 {
    result.map_or_else(|refusal| refusal as u32, |()| 0)
}

extern "C" fn ecall_lead(call: *mut c_void) -> u32 {
    status(lead(call.addr() as u64))
}

extern "C" fn ecall_work(call: *mut c_void) -> u32 {
    status(work(call.addr() as u64))
}

extern "C" fn ecall_attend(call: *mut c_void) -> u32 {
    status(attend(call.addr() as u64))
}

extern "C" fn ecall_receive(call: *mut c_void) -> u32 {
    status(receive(call.addr() as u64))
}

#[repr(C)]
pub(super) struct Ecall {
    pub(super) function: extern "C" fn(*mut c_void) -> u32,
    is_private: u8,
    is_switchless: u8,
}

#[repr(C)]
pub(super) struct EcallTable {
    len: usize,
    pub(super) ecalls: [Ecall; 4],
}

/// In the order of `sealstone_protocol::Entry`. With the table below, this is all that Intel's
/// `sgx_edger8r` would generate for an enclave that makes no OCALLs.
#[unsafe(export_name = "g_ecall_table")]
pub(super) static ECALLS: EcallTable = EcallTable {
    len: 4,
    ecalls: [
        Ecall { function: ecall_lead, is_private: 0, is_switchless: 0 },
        Ecall { function: ecall_work, is_private: 0, is_switchless: 0 },
        Ecall { function: ecall_attend, is_private: 0, is_switchless: 0 },
        Ecall { function: ecall_receive, is_private: 0, is_switchless: 0 },
    ],
};

#[unsafe(export_name = "g_dyn_entry_table")]
static OCALL_COUNT: usize = 0;
