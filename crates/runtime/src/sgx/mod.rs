//! The `hw` and `sim` runtimes: a signed image, loaded by Teaclave's `SgxEnclave`.

mod embedded;
mod urts;

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, fs, io, ptr};

use anyhow::{Context, Result, anyhow, ensure};
use object::{Object, ObjectSection};
use sealstone_protocol::image::{Descriptor, SECTION};
use sealstone_protocol::{HEADROOM_BYTES, Size, VERSION, has_target_feature};
use sgx_types::{sgx_misc_attribute_t, sgx_status_t};
use sgx_urts::SgxEnclave;

use crate::backend::Loaded;
use crate::enclave::{Enclave, Gate};
use crate::machine::{self, NoRoom};
use crate::options::{Kind, Options};
pub use crate::processor::Processor;
pub use crate::status::{NO_DEVICE, NO_PRIVILEGE};
pub use urts::{Urts, sdk};

/// The device node of the SGX driver, if there is one.
pub fn device() -> Option<&'static str> {
    ["/dev/sgx_enclave", "/dev/sgx/enclave"].into_iter().find(|path| Path::new(path).exists())
}

/// Fails unless this user may open a device of the driver.
pub fn check_access(device: &str) -> io::Result<()> {
    fs::File::options().read(true).write(true).open(device).map(drop)
}

pub(super) fn load(kind: Kind, options: &Options) -> Result<Loaded> {
    if kind == Kind::Hw {
        let device =
            device().with_context(|| format!("there is no /dev/sgx_enclave: {NO_DEVICE}"))?;
        check_access(device)
            .map_err(|error| anyhow!("cannot open {device}: {error}; {NO_PRIVILEGE}"))?;
    }
    let urts = Urts::open(kind)?;
    let path = match &options.image {
        Some(path) => path.clone(),
        None => env::current_exe()?.with_file_name(format!("sealstone-{kind}.signed.so")),
    };
    let load = || {
        let descriptor = read_descriptor(&path, kind)?;
        let (threads, memory_bytes) = limits(&descriptor, options)?;
        let backend = Box::new(Gate::new(Signed::create(urts, &path, descriptor.is_debug)?));
        anyhow::Ok(Loaded { kind, backend, threads, memory_bytes })
    };
    load().with_context(|| format!("cannot load {}", path.display()))
}

/// Reads how the image was built, and checks that it can run here.
fn read_descriptor(path: &Path, kind: Kind) -> Result<Descriptor> {
    let build = format!("build one with `cargo xtask build-enclave --mode {kind}`");
    ensure!(path.is_file(), "there is no such image; {build}");
    let bytes = fs::read(path)?;
    let section =
        object::File::parse(&*bytes).ok().and_then(|elf| elf.section_by_name(SECTION)?.data().ok());
    let descriptor: Descriptor = section
        .and_then(|json| serde_json::from_slice(json).ok())
        .with_context(|| format!("it is not a Sealstone image; {build}"))?;
    ensure!(descriptor.version == VERSION, "it is from another version of Sealstone; {build}");
    ensure!(descriptor.is_hardware == (kind == Kind::Hw), "it is not an image for {kind}; {build}");
    let mut missing = descriptor.target_features.clone();
    missing.retain(|feature| !has_target_feature!(feature.as_str()));
    ensure!(missing.is_empty(), "it needs {}, which this processor lacks", missing.join(", "));
    Ok(descriptor)
}

/// The threads and the budget to use, which the image bounds.
fn limits(image: &Descriptor, options: &Options) -> Result<(usize, usize)> {
    let (slots, room) = (image.threads, image.heap_bytes.saturating_sub(HEADROOM_BYTES));
    let threads = options.threads.unwrap_or_else(|| machine::default_threads().min(slots).max(1));
    ensure!(
        threads <= slots,
        NoRoom(format!("it has {slots} thread slots; build one with --threads {threads}"))
    );
    let memory_bytes = options.memory_bytes.unwrap_or(room);
    let (heap, needed) = (Size(room), (memory_bytes + HEADROOM_BYTES).div_ceil(1 << 20));
    ensure!(
        memory_bytes <= room,
        NoRoom(format!("it has room for --memory {heap}; build one with --heap {needed}MiB"))
    );
    Ok((threads, memory_bytes))
}

pub(super) struct Signed {
    /// Present until it is dropped.
    enclave: Option<SgxEnclave>,
    urts: &'static Urts,
}

impl Signed {
    pub(super) fn create(urts: &'static Urts, path: &Path, is_debug: bool) -> Result<Self> {
        let (mut token, mut attributes) = ([0; 1024], sgx_misc_attribute_t::default());
        let (enclave, status) = urts.forward(|| {
            SgxEnclave::create(path, is_debug.into(), &mut token, &mut 0, &mut attributes)
        });
        Ok(Self { enclave: Some(enclave.map_err(|_| anyhow!("{status}"))?), urts })
    }
}

impl Drop for Signed {
    fn drop(&mut self) {
        self.urts.forward(|| drop(self.enclave.take()));
    }
}

/// The image declares no OCALL. Were it to make one all the same, it would be counted and refused.
#[repr(C)]
struct OcallTable {
    len: u32,
    functions: [extern "C" fn(*mut c_void) -> sgx_status_t; 1],
}

static OCALLS: OcallTable = OcallTable { len: 1, functions: [refuse_ocall] };
static OCALL_COUNT: AtomicU64 = AtomicU64::new(0);

extern "C" fn refuse_ocall(_argument: *mut c_void) -> sgx_status_t {
    OCALL_COUNT.fetch_add(1, Relaxed);
    sgx_status_t::SGX_ERROR_OCALL_NOT_ALLOWED
}

impl Enclave for Signed {
    unsafe fn ecall(&self, index: c_int, argument: *mut c_void) -> u32 {
        let id = self.enclave.as_ref().map_or(0, SgxEnclave::geteid);
        // SAFETY: the table lives for good, and the caller vouches for the argument.
        unsafe { (self.urts.ecall)(id, index, ptr::from_ref(&OCALLS).cast(), argument) }
    }

    fn ocalls(&self) -> u64 {
        OCALL_COUNT.load(Relaxed)
    }
}
