//! What differs between an enclave and the plain process.

use alloc::vec::Vec;

use sealstone_crypto::{Key, Zeroizing};
use sealstone_operators::{InstructionSet, Isa, Lock, Memory};
use sealstone_protocol::{Failure, Identity};

use crate::OwnJoin;

/// What Intel calls CPUSVN.
pub type CpuSvn = [u8; 16];

/// The surroundings of the request handler.
///
/// # Safety
///
/// A range for which [`is_host_memory`](Self::is_host_memory) holds must not overlap memory that
/// the handler allocates or runs on, and accessing it must either work or stop the thread.
pub unsafe trait Platform: Sync {
    /// Whether the range, which is not empty and does not wrap, lies wholly outside the enclave.
    fn is_host_memory(&self, address: usize, bytes: usize) -> bool;

    /// Proof of the instruction set that the host asks for, if it may be used.
    fn isa(&self, set: InstructionSet) -> Option<Isa>;

    /// A budget of `limit_bytes`, or of as much as there is.
    fn memory(&self, limit_bytes: usize) -> Memory {
        Memory::with_limit(limit_bytes)
    }

    /// A number that others cannot predict, as far as the platform can keep a secret.
    fn random(&self) -> Result<u64, Failure> {
        Ok(self.ticks())
    }

    /// 256 bits of that.
    fn entropy(&self) -> Result<Zeroizing<[u8; 32]>, Failure> {
        let mut bytes = Zeroizing::new([0; 32]);
        for word in bytes.as_chunks_mut().0 {
            *word = self.random()?.to_ne_bytes();
        }
        Ok(bytes)
    }

    /// What the enclave is, if it is a signed one.
    fn identity(&self) -> Result<Option<Identity>, Failure> {
        Ok(None)
    }

    /// A report with `data` for the enclave that `target` describes, if this is a signed one.
    fn report(&self, _target: &[u8], _data: [u8; 64]) -> Result<Vec<u8>, Failure> {
        Err(Failure::invalid("only a signed enclave can make a report"))
    }

    /// The security version of the processor and its microcode, if this is a signed enclave.
    fn cpu_svn(&self) -> Option<CpuSvn> {
        None
    }

    /// A key that only a signed enclave with this MRENCLAVE gets for `name`, on this processor at
    /// `cpu_svn` or any later version.
    fn sealing_key(&self, _name: [u8; 32], _cpu_svn: CpuSvn) -> Option<Key> {
        None
    }

    /// Gives SQLite this much of the heap, if the platform has an SQLite of its own.
    fn limit_sqlite(&self, _limit_bytes: usize) {}

    /// The most that the heap has grown to, if the platform has one of its own.
    fn heap_bytes(&self) -> Option<usize> {
        None
    }

    /// A lock on which waiting threads sleep. An enclave has none, since sleeping means leaving.
    fn sleeping_lock(&self) -> Option<&dyn Lock> {
        None
    }

    /// The join that another crate has put into the image.
    fn own_join(&self) -> Option<&dyn OwnJoin> {
        None
    }

    /// A steady counter, which the host converts to seconds.
    fn ticks(&self) -> u64;

    /// Passes a moment while a thread waits for the host.
    fn relax(&self);
}
