//! The image's allocator. Intel's `malloc` is slower, and is left only what its runtime needs.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use spin::mutex::SpinMutex;
use talc::TalcLock;
use talc::base::Talc;
use talc::base::binning::Binning;
use talc::source::Source;

use super::trusted_runtime::{get_heap_size, sbrk};

/// What stays with the trusted runtime's own `malloc`.
const RUNTIME_BYTES: usize = 1 << 20;
/// A multiple of the page size.
const STEP_BYTES: usize = 1 << 20;
/// Far more than talc writes at either end of free memory.
const EDGE_BYTES: usize = 4096;

#[global_allocator]
static HEAP: Heap = Heap(TalcLock::new(Break { taken_bytes: 0, program_break: 0, heap_end: 0 }));

struct Heap(TalcLock<SpinMutex<()>, Break>);

/// It never shrinks.
pub(super) fn taken_bytes() -> usize {
    HEAP.0.lock().source.taken_bytes
}

// SAFETY: all memory is talc's. That which `alloc_zeroed` does not clear is zero already.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same.
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the contract is the same.
        unsafe { self.0.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the contract is the same.
        unsafe { self.0.realloc(block, layout, bytes) }
    }

    /// The trusted runtime has cleared what is new to the heap. To do so again would have one thread
    /// touch all the pages that the workers can touch in parallel.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let mut talc = self.0.lock();
        let old_break = talc.source.program_break;
        // SAFETY: the caller has given a layout that is not empty.
        let Some(block) = (unsafe { talc.allocate(layout) }) else { return ptr::null_mut() };
        drop(talc);
        let (start, len) = (block.addr().get(), layout.size());
        let head = (old_break.saturating_sub(start) + EDGE_BYTES).min(len);
        let tail = EDGE_BYTES.min(len - head);
        // SAFETY: both ranges lie within the block.
        unsafe {
            block.write_bytes(0, head);
            block.add(len - tail).write_bytes(0, tail);
        }
        block.as_ptr()
    }
}

/// Takes memory from the trusted runtime only as it is needed. In an image built with `--edmm`,
/// that is when the pages are added to the enclave.
#[derive(Debug)]
struct Break {
    taken_bytes: usize,
    /// The end of what `sbrk` last gave, and of the part of it that the allocator could use.
    program_break: usize,
    heap_end: usize,
}

// SAFETY: `acquire` does not allocate.
unsafe impl Source for Break {
    fn acquire<B: Binning>(talc: &mut Talc<Self, B>, layout: Layout) -> Result<(), ()> {
        let Self { taken_bytes, program_break, heap_end } = talc.source;
        let room_bytes = get_heap_size().saturating_sub(RUNTIME_BYTES + taken_bytes);
        // Less than the layout can still be enough, if the heap ends in free memory.
        let steps = (layout.size() / STEP_BYTES + 1).min(room_bytes / STEP_BYTES);
        if steps == 0 || layout.size() > get_heap_size() {
            return Err(());
        }
        let bytes = steps * STEP_BYTES;
        // SAFETY: the allocator's lock keeps out other calls from here. The only other caller is
        // the runtime's `malloc`, in `sgx::sealing_key`, while no worker has a job.
        let start = unsafe { sbrk(bytes as isize) }.cast::<u8>();
        if start.addr() == usize::MAX {
            return Err(());
        }
        let old_end = NonNull::new(ptr::with_exposed_provenance_mut(heap_end));
        // SAFETY: `sbrk` has given these bytes to us alone, for good, and `old_end` is what the
        // allocator last returned for the heap just before them.
        let new_end = unsafe {
            match old_end.filter(|_| start.addr() == program_break) {
                Some(old_end) => talc.extend(old_end, start.add(bytes)),
                None => talc.claim(start, bytes).ok_or(())?,
            }
        };
        talc.source = Self {
            taken_bytes: taken_bytes + bytes,
            program_break: start.addr() + bytes,
            heap_end: new_end.as_ptr().expose_provenance(),
        };
        Ok(())
    }
}
