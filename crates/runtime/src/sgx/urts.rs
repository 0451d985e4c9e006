//! Intel's untrusted runtime, opened only when it is needed so that the host starts without it.
//!
//! Teaclave's `SgxEnclave` links to the runtime's functions by name. They are defined here, and
//! forward to the library that the calling thread has chosen.

use std::cell::Cell;
use std::env;
use std::ffi::{c_char, c_int, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use sgx_types::{sgx_enclave_id_t, sgx_launch_token_t, sgx_misc_attribute_t, sgx_status_t};

use super::embedded;
use crate::Kind;
use crate::status::Status;

type Create = unsafe extern "C" fn(
    path: *const c_char,
    debug: i32,
    token: *mut sgx_launch_token_t,
    token_updated: *mut i32,
    id: *mut sgx_enclave_id_t,
    attributes: *mut sgx_misc_attribute_t,
) -> u32;
type Destroy = unsafe extern "C" fn(id: sgx_enclave_id_t) -> u32;
type Ecall = unsafe extern "C" fn(
    id: sgx_enclave_id_t,
    index: c_int,
    ocalls: *const c_void,
    argument: *mut c_void,
) -> u32;

/// The functions of one of Intel's libraries.
pub struct Urts {
    create: Create,
    destroy: Destroy,
    pub(super) ecall: Ecall,
}

thread_local! {
    static CHOSEN: Cell<Option<&'static Urts>> = const { Cell::new(None) };
    static LAST_STATUS: Cell<Status> = const { Cell::new(Status::SUCCESS) };
}

impl Urts {
    /// The library for `hw` or for `sim`. It installs signal handlers, so it is never closed.
    pub fn open(kind: Kind) -> Result<&'static Self> {
        static OPENED: [OnceLock<Urts>; 2] = [OnceLock::new(), OnceLock::new()];
        let opened = &OPENED[usize::from(kind == Kind::Hw)];
        if let Some(urts) = opened.get() {
            return Ok(urts);
        }
        let library = if kind == Kind::Hw { open_hardware() } else { open_simulation() }?;
        let library = Box::leak(Box::new(library));
        // SAFETY: these are the functions' types in `sgx_urts.h` and `sgx_edger8r.h`.
        let urts = unsafe {
            Self {
                create: *library.get("sgx_create_enclave")?,
                destroy: *library.get("sgx_destroy_enclave")?,
                ecall: *library.get("sgx_ecall")?,
            }
        };
        Ok(opened.get_or_init(|| urts))
    }

    /// Runs a call into Teaclave against this library. Also returns the last status, whole.
    pub(super) fn forward<R>(&'static self, call: impl FnOnce() -> R) -> (R, Status) {
        CHOSEN.set(Some(self));
        LAST_STATUS.set(Status(sgx_status_t::SGX_ERROR_ENCLAVE_FILE_ACCESS as u32));
        let result = call();
        CHOSEN.set(None);
        (result, LAST_STATUS.get())
    }
}

/// The folder of Intel's SDK.
pub fn sdk() -> Result<PathBuf> {
    const INSTALL: &str = "install Intel's SGX SDK (2.26) and set SGX_SDK to its folder";
    let folder = env::var_os("SGX_SDK").filter(|folder| !folder.is_empty());
    let folder = PathBuf::from(folder.with_context(|| format!("SGX_SDK is not set: {INSTALL}"))?);
    ensure!(folder.join("lib64").is_dir(), "{} is not an SDK: {INSTALL}", folder.display());
    Ok(folder)
}

fn open_hardware() -> Result<Library> {
    // SAFETY: Intel's library is made to be loaded.
    unsafe { Library::new("libsgx_urts.so.2") }.context(
        "libsgx_urts.so.2 cannot be loaded: install the package libsgx-urts from Intel's repository",
    )
}

/// The simulation library needs a companion, by a name that is on no search path and that the
/// companion does not declare. So the companion is loaded by its path, with its symbols visible to
/// all, and an empty library answers to the name. Users need not set `LD_LIBRARY_PATH`.
fn open_simulation() -> Result<Library> {
    static PLACEHOLDER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/placeholder.so"));
    let folder = sdk()?.join("lib64");
    // SAFETY: the placeholder is empty, and Intel's libraries are made to be loaded.
    let open = || unsafe {
        let companion = folder.join("libsgx_uae_service_sim.so");
        std::mem::forget(Library::open(Some(&companion), RTLD_NOW | RTLD_GLOBAL)?);
        embedded::load(PLACEHOLDER)?;
        anyhow::Ok(Library::new(folder.join("libsgx_urts_sim.so"))?)
    };
    open().with_context(|| format!("cannot load the simulation libraries in {}", folder.display()))
}

fn forward(call: impl FnOnce(&Urts) -> u32) -> sgx_status_t {
    let Some(urts) = CHOSEN.get() else { return sgx_status_t::SGX_ERROR_INVALID_STATE };
    let status = call(urts);
    LAST_STATUS.set(Status(status));
    sgx_status_t::from_repr(status).unwrap_or(sgx_status_t::SGX_ERROR_UNEXPECTED)
}

/// # Safety
///
/// As for Intel's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn sgx_create_enclave(
    path: *const c_char,
    debug: i32,
    token: *mut sgx_launch_token_t,
    token_updated: *mut i32,
    id: *mut sgx_enclave_id_t,
    attributes: *mut sgx_misc_attribute_t,
) -> sgx_status_t {
    // SAFETY: the caller has met the same conditions.
    forward(|urts| unsafe { (urts.create)(path, debug, token, token_updated, id, attributes) })
}

#[unsafe(no_mangle)]
extern "C" fn sgx_destroy_enclave(id: sgx_enclave_id_t) -> sgx_status_t {
    // SAFETY: the runtime checks the id, and waits for threads that are inside.
    forward(|urts| unsafe { (urts.destroy)(id) })
}
