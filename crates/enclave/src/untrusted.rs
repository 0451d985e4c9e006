//! The host's memory, seen from the enclave.
//!
//! The host can change it at any moment, so no reference ever points into it. It is checked once,
//! when one of these types is made, and from then on only copied: what the enclave has validated
//! is always its own copy.
//!
//! Every access is to whole, aligned 64-bit words. Smaller or misaligned ones can leak stale
//! enclave data on processors with the MMIO and xAPIC flaws (INTEL-SA-00615 and INTEL-SA-00657).

use core::marker::PhantomData;
use core::sync::atomic::{Ordering, fence};

use bytemuck::Pod;
use sealstone_operators::Source;
use sealstone_protocol::Span;

use crate::Platform;

const WORD: usize = size_of::<u64>();

/// Returns the start of `span` if all the words that it touches are the host's.
fn check(span: Span, platform: &dyn Platform) -> Option<usize> {
    let (address, bytes) = (usize::try_from(span.address).ok()?, usize::try_from(span.bytes).ok()?);
    if bytes > 0 {
        let start = address - address % WORD;
        let end = address.checked_add(bytes)?.checked_next_multiple_of(WORD)?;
        let is_addressable = start > 0 && isize::try_from(end).is_ok();
        (is_addressable && platform.is_host_memory(start, end - start)).then_some(())?;
    }
    machine::stop_speculation();
    Some(address)
}

/// Values in host memory, which can only be copied in.
#[derive(Clone, Copy)]
pub(crate) struct UntrustedSlice<T> {
    address: usize,
    len: usize,
    values: PhantomData<T>,
}

impl<T: Pod + Sync> UntrustedSlice<T> {
    /// Returns `None` unless `span` is a whole number of values in host memory.
    pub(crate) fn new(span: Span, platform: &dyn Platform) -> Option<Self> {
        let (address, bytes) = (check(span, platform)?, span.bytes as usize);
        let len = bytes / size_of::<T>();
        bytes.is_multiple_of(size_of::<T>()).then_some(Self { address, len, values: PhantomData })
    }

    /// Copies in the one value at `address`.
    pub(crate) fn read_one(address: u64, platform: &dyn Platform) -> Option<T> {
        let mut value = [T::zeroed()];
        Self::new(Span { address, bytes: size_of::<T>() as u64 }, platform)?.read(0, &mut value);
        Some(value[0])
    }
}

impl<T: Pod + Sync> Source for UntrustedSlice<T> {
    type Item = T;

    fn rows(&self) -> usize {
        self.len
    }

    fn read(&self, start: usize, block: &mut [T]) {
        assert!(start <= self.len && block.len() <= self.len - start);
        let (from, to) = (self.address + start * size_of::<T>(), bytemuck::cast_slice_mut(block));
        let (head, rest) = to.split_at_mut(to.len().min(from.wrapping_neg() % WORD));
        let (words, tail) = rest.as_chunks_mut::<WORD>();
        let (words_from, tail_from) = (from + head.len(), from + head.len() + words.len() * WORD);
        // SAFETY: `check` covered every word that the slice touches, and these are among them.
        unsafe {
            machine::copy_in(words_from, words);
            for (from, part) in [(from, head), (tail_from, tail)] {
                if !part.is_empty() {
                    let word = machine::load(from - from % WORD).to_ne_bytes();
                    part.copy_from_slice(&word[from % WORD..][..part.len()]);
                }
            }
        }
    }
}

/// Aligned words in host memory, which both sides read and write.
#[derive(Clone, Copy)]
pub(crate) struct SharedWords {
    address: usize,
    len: usize,
}

impl SharedWords {
    /// The whole words of `span`.
    pub(crate) fn new(span: Span, platform: &dyn Platform) -> Option<Self> {
        let address = check(span, platform)?;
        address.is_multiple_of(WORD).then_some(Self { address, len: span.bytes as usize / WORD })
    }

    /// Reads a word, with acquire ordering.
    pub(crate) fn load(self, index: usize) -> u64 {
        assert!(index < self.len);
        // SAFETY: `new` checked the word.
        let word = unsafe { machine::load(self.address + index * WORD) };
        fence(Ordering::Acquire);
        word
    }

    /// Writes a word, with release ordering.
    pub(crate) fn store(self, index: usize, word: u64) {
        assert!(index < self.len);
        fence(Ordering::Release);
        // SAFETY: `new` checked the word.
        unsafe { machine::store(self.address + index * WORD, word) };
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// Copies in words from `start` on.
    pub(crate) fn read(self, start: usize, words: &mut [[u8; WORD]]) {
        assert!(start <= self.len && words.len() <= self.len - start);
        // SAFETY: `new` checked the words.
        unsafe { machine::copy_in(self.address + start * WORD, words) };
    }

    /// Writes `bytes` from word `start` on, and zeros to the end of the last word.
    pub(crate) fn write(self, start: usize, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        assert!(start <= self.len && words.len() <= self.len - start);
        // SAFETY: `new` checked the words.
        unsafe { machine::copy_out(words, self.address + start * WORD) };
        if !rest.is_empty() {
            let mut padded = [0; WORD];
            padded[..rest.len()].copy_from_slice(rest);
            self.store(start + words.len(), u64::from_ne_bytes(padded));
        }
    }
}

/// In assembly, so that the compiler neither changes the width of an access nor assumes that two
/// reads agree. Every function needs aligned addresses of host memory.
#[cfg(target_arch = "x86_64")]
mod machine {
    use core::arch::asm;

    /// Keeps the processor from using an address before its check has really passed (Spectre).
    pub(super) fn stop_speculation() {
        // SAFETY: a fence has no other effect.
        unsafe { asm!("lfence", options(nostack, preserves_flags)) };
    }

    pub(super) unsafe fn load(address: usize) -> u64 {
        let word;
        // SAFETY: the caller vouches for the address.
        unsafe {
            asm!("mov {}, [{}]", out(reg) word, in(reg) address, options(nostack, preserves_flags))
        };
        word
    }

    pub(super) unsafe fn store(address: usize, word: u64) {
        // SAFETY: the caller vouches for the address.
        unsafe {
            asm!("mov [{}], {}", in(reg) address, in(reg) word, options(nostack, preserves_flags))
        };
    }

    pub(super) unsafe fn copy_in(address: usize, to: &mut [[u8; 8]]) {
        // SAFETY: the caller vouches for the source, and `to` has room for this many words.
        unsafe { copy(address, to.as_mut_ptr().expose_provenance(), to.len()) };
    }

    pub(super) unsafe fn copy_out(from: &[[u8; 8]], address: usize) {
        // SAFETY: the caller vouches for the destination, and `from` has this many words.
        unsafe { copy(from.as_ptr().expose_provenance(), address, from.len()) };
    }

    unsafe fn copy(from: usize, to: usize, words: usize) {
        // SAFETY: the caller vouches for both.
        unsafe {
            asm!(
                "rep movsq",
                inout("rsi") from => _,
                inout("rdi") to => _,
                inout("rcx") words => _,
                options(nostack, preserves_flags),
            );
        }
    }
}

/// Other processors have only the `native` runtime, where the host is the same program.
#[cfg(not(target_arch = "x86_64"))]
mod machine {
    use core::ptr;
    use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

    pub(super) fn stop_speculation() {}

    pub(super) unsafe fn load(address: usize) -> u64 {
        // SAFETY: the caller vouches for the address.
        unsafe { AtomicU64::from_ptr(ptr::with_exposed_provenance_mut(address)) }.load(Relaxed)
    }

    pub(super) unsafe fn store(address: usize, word: u64) {
        // SAFETY: the caller vouches for the address.
        unsafe { AtomicU64::from_ptr(ptr::with_exposed_provenance_mut(address)) }
            .store(word, Relaxed);
    }

    pub(super) unsafe fn copy_in(address: usize, to: &mut [[u8; 8]]) {
        // SAFETY: the caller vouches for the source, and `to` has room for this many words.
        unsafe { to.as_mut_ptr().copy_from(ptr::with_exposed_provenance(address), to.len()) };
    }

    pub(super) unsafe fn copy_out(from: &[[u8; 8]], address: usize) {
        // SAFETY: the caller vouches for the destination, and `from` has this many words.
        unsafe { from.as_ptr().copy_to(ptr::with_exposed_provenance_mut(address), from.len()) };
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;
    use alloc::vec::Vec;
    use core::ops::Range;

    use sealstone_operators::{InstructionSet, Isa};

    use super::*;

    /// An enclave that occupies this range.
    struct Occupying(Range<usize>);

    // SAFETY: the tests read only their own vectors.
    unsafe impl Platform for Occupying {
        fn is_host_memory(&self, address: usize, bytes: usize) -> bool {
            address + bytes <= self.0.start || self.0.end <= address
        }

        fn isa(&self, set: InstructionSet) -> Option<Isa> {
            Isa::new(set)
        }

        fn ticks(&self) -> u64 {
            0
        }

        fn relax(&self) {}
    }

    #[test]
    fn any_part_of_a_slice_is_copied_at_any_alignment() {
        let bytes: Vec<u8> = (1..=40).collect();
        for skip in 0..8 {
            let slice = UntrustedSlice::new(Span::of(&bytes[skip..]), &Occupying(0..0)).unwrap();
            for (start, len) in (0..9).flat_map(|start| (0..24).map(move |len| (start, len))) {
                let mut block = vec![0_u8; len];
                slice.read(start, &mut block);
                assert_eq!(block, bytes[skip + start..][..len]);
            }
        }
    }

    #[test]
    fn spans_that_touch_the_enclave_or_wrap_are_refused() {
        let enclave = Occupying(0x1004..0x2004);
        let accepts = |address, bytes| {
            UntrustedSlice::<u16>::new(Span { address, bytes }, &enclave).is_some()
        };
        assert!(accepts(0x800, 0x800) && accepts(0x2008, 2) && accepts(0x1800, 0));
        assert!(!accepts(0x800, 3), "half a value");
        assert!(!accepts(0, 8) && !accepts(0x1800, 2) && !accepts(0x800, 0x2000));
        assert!(!accepts(0x1000, 2) && !accepts(0x2006, 2), "their words reach in");
        assert!(!accepts(u64::MAX - 1, 2) && !accepts(0x3000, u64::MAX - 0x1001));
        assert!(
            SharedWords::new(Span { address: 0x3004, bytes: 8 }, &enclave).is_none(),
            "misaligned"
        );
    }

    #[test]
    fn writes_pad_their_last_word_and_leave_the_rest() {
        let mut words = vec![u64::MAX; 4];
        let address = words.as_mut_ptr().expose_provenance() as u64;
        SharedWords::new(Span { address, bytes: 32 }, &Occupying(0..0))
            .unwrap()
            .write(1, b"nine byte");
        assert_eq!(bytemuck::cast_slice::<_, u8>(&words[1..3]), b"nine byte\0\0\0\0\0\0\0");
        assert_eq!([words[0], words[3]], [u64::MAX; 2]);
    }
}
