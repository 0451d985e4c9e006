//! Lets a program outlive a mapped file that is cut short, which would otherwise end it with `SIGBUS`.
//!
//! The handler puts zeros in the place of what is gone, and marks the mapping. Its owner then fails.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

struct Mapping {
    end: usize,
    is_cut_short: bool,
}

/// By their starts. No thread reads one while it holds this lock, so the handler can take it.
fn mappings() -> MutexGuard<'static, BTreeMap<usize, Mapping>> {
    static MAPPINGS: Mutex<BTreeMap<usize, Mapping>> = Mutex::new(BTreeMap::new());
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stands for the mapping of a file.
pub struct Watched(usize);

impl Watched {
    /// # Safety
    ///
    /// These bytes must be a whole mapping that outlives this, and whose users allow for any contents.
    pub unsafe fn new(start: *const u8, bytes: usize) -> Self {
        mappings().insert(start.addr(), Mapping { end: start.addr() + bytes, is_cut_short: false });
        Self(start.addr())
    }

    /// Fails if any of it has been replaced by zeros.
    pub fn check(&self) -> io::Result<()> {
        match mappings().get(&self.0).is_some_and(|own| own.is_cut_short) {
            true => {
                Err(io::Error::other("it has changed while it was read, or its disk has failed"))
            }
            false => Ok(()),
        }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        mappings().remove(&self.0);
    }
}

/// Installs the handler, once. Any other fault still goes to the one that was there before.
pub fn survive() {
    #[cfg(target_os = "linux")]
    handler::install();
}

#[cfg(target_os = "linux")]
mod handler {
    use std::ffi::{c_int, c_void};
    use std::sync::OnceLock;
    use std::{mem, ptr};

    use libc::{SIGBUS, sigaction, siginfo_t};

    static EARLIER: OnceLock<sigaction> = OnceLock::new();

    pub(super) fn install() {
        // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that its flag says.
        EARLIER.get_or_init(|| unsafe {
            let [mut action, mut earlier]: [sigaction; 2] = mem::zeroed();
            action.sa_sigaction = handle as extern "C" fn(c_int, &siginfo_t, *mut c_void) as usize;
            action.sa_flags = libc::SA_SIGINFO;
            sigaction(SIGBUS, &action, &mut earlier);
            earlier
        });
    }

    extern "C" fn handle(_signal: c_int, info: &siginfo_t, _context: *mut c_void) {
        // SAFETY: a signal with this code has an address.
        let address = (info.si_code == libc::BUS_ADRERR).then(|| unsafe { info.si_addr() });
        if address.is_some_and(replace_from) {
            return;
        }
        // SAFETY: the action is one that the system has given.
        unsafe {
            sigaction(SIGBUS, EARLIER.get().map_or(ptr::null(), ptr::from_ref), ptr::null_mut());
            libc::raise(SIGBUS);
        }
    }

    /// Tells whether `address` is in a watched mapping, whose rest now has zeros.
    fn replace_from(address: *mut c_void) -> bool {
        let mut mappings = super::mappings();
        let found = mappings.range_mut(..=address.addr()).next_back();
        let Some((_, own)) = found.filter(|(_, own)| address.addr() < own.end) else {
            return false;
        };
        own.is_cut_short = true;
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the pages are within a mapping whose users allow for any contents.
        unsafe {
            let page_bytes = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page = address.map_addr(|address| address / page_bytes * page_bytes);
            let access = libc::PROT_READ | libc::PROT_WRITE;
            libc::mmap(page, own.end - page.addr(), access, flags, -1, 0) != libc::MAP_FAILED
        }
    }
}
