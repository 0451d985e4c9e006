//! What only a signed image has: its report, keys and randomness, through Teaclave's `sgx_types`.

use alloc::vec::Vec;
use core::ffi::c_void;
use core::{ptr, slice};

use aes::Aes128;
use cmac::{Cmac, KeyInit, Mac};
use sealstone_crypto::Zeroizing;
use sealstone_operators::InstructionSet;
use sealstone_protocol::{Failure, Identity};
use sgx_types::{
    SGX_FLAGS_DEBUG, SGX_KEYPOLICY_MRENCLAVE, SGX_KEYSELECT_SEAL, TSEAL_DEFAULT_FLAGSMASK,
    TSEAL_DEFAULT_MISCMASK, sgx_attributes_t, sgx_key_128bit_t, sgx_key_request_t,
    sgx_report_body_t, sgx_self_report,
};

use crate::CpuSvn;

const TARGET_BYTES: usize = size_of::<sgx_types::sgx_target_info_t>();
const REPORT_BYTES: usize = size_of::<sgx_types::sgx_report_t>();

/// One of Intel's structures, which is only passed on.
#[repr(C, align(8))]
struct Aligned<const BYTES: usize>([u8; BYTES]);

// Declared again because `sgx_status_t` lacks the newer codes, and must not be made to hold one.
unsafe extern "C" {
    fn sgx_read_rand(bytes: *mut u8, len: usize) -> u32;
    fn sgx_get_key(request: *const sgx_key_request_t, key: *mut sgx_key_128bit_t) -> u32;
    fn sgx_create_report(
        target: &Aligned<TARGET_BYTES>,
        data: &[u8; 64],
        report: &mut Aligned<REPORT_BYTES>,
    ) -> u32;
}

fn check(status: u32) -> Result<(), Failure> {
    if status == 0 { Ok(()) } else { Err(Failure::TrustedRuntime(status)) }
}

fn report() -> &'static sgx_report_body_t {
    // SAFETY: the runtime returns a report that it keeps for good, and the leader of the first job
    // has had it made before any other thread asks.
    unsafe { &(*sgx_self_report()).body }
}

/// Whether the enclave was created with the registers of `set`, which the processor vouches for.
///
/// Intel's signing tool cannot make the signature demand them, so the enclave checks for itself.
pub(super) fn has_registers_for(set: InstructionSet) -> bool {
    let needed = match set {
        InstructionSet::Portable if !cfg!(target_feature = "avx512f") => 0,
        InstructionSet::Avx2 if !cfg!(target_feature = "avx512f") => 0x06,
        _ => 0xe6,
    };
    report().attributes.xfrm & needed == needed
}

pub(super) fn random() -> Result<u64, Failure> {
    let mut bytes = [0; 8];
    // SAFETY: the length is that of the array.
    check(unsafe { sgx_read_rand(bytes.as_mut_ptr(), bytes.len()) })?;
    Ok(u64::from_ne_bytes(bytes))
}

pub(super) fn report_for(target: &[u8], data: [u8; 64]) -> Result<Vec<u8>, Failure> {
    let target =
        target.try_into().map_err(|_| Failure::invalid("its target has the wrong length"))?;
    let mut report = Aligned([0; REPORT_BYTES]);
    // SAFETY: all three are of the right size, and inside the enclave.
    check(unsafe { sgx_create_report(&Aligned(target), &data, &mut report) })?;
    Ok(report.0.into())
}

pub(super) fn cpu_svn() -> CpuSvn {
    report().cpu_svn.svn
}

pub(super) fn sealing_key(
    name: [u8; 32],
    svn: CpuSvn,
) -> Result<Zeroizing<sgx_key_128bit_t>, Failure> {
    let report = report();
    let request = sgx_key_request_t {
        key_name: SGX_KEYSELECT_SEAL,
        key_policy: SGX_KEYPOLICY_MRENCLAVE,
        isv_svn: report.isv_svn,
        cpu_svn: sgx_types::sgx_cpu_svn_t { svn },
        config_svn: report.config_svn,
        attribute_mask: sgx_attributes_t { flags: TSEAL_DEFAULT_FLAGSMASK, xfrm: 0 },
        misc_mask: TSEAL_DEFAULT_MISCMASK,
        key_id: sgx_types::sgx_key_id_t { id: name },
        ..sgx_key_request_t::default()
    };
    let mut key = Zeroizing::new(sgx_key_128bit_t::default());
    // SAFETY: both are of the right type, and inside the enclave.
    check(unsafe { sgx_get_key(&request, &mut *key) }).map(|()| key)
}

pub(super) fn identity() -> Result<Identity, Failure> {
    // A key derived for this purpose alone, so that no data is ever sealed with it.
    let (report, key) = (report(), sealing_key(*b"sealstone: name the sealing key.", cpu_svn())?);
    Ok(Identity {
        measurement: report.mr_enclave.m,
        signer: report.mr_signer.m,
        is_debug: report.attributes.flags & SGX_FLAGS_DEBUG != 0,
        sealing_key_id: cmac(&key, &[]),
        address: ptr::from_ref(report).addr() as u64,
    })
}

fn cmac(key: &[u8; 16], message: &[u8]) -> [u8; 16] {
    Cmac::<Aes128>::new(key.into()).chain_update(message).finalize().into_bytes().into()
}

// Intel's runtime calls these two. Supplying them keeps its cryptography library out of the image.

#[unsafe(no_mangle)]
extern "C" fn sgx_init_crypto_lib(_cpu_features: u64, _cpuid_table: *mut c_void) -> u32 {
    0
}

/// # Safety
///
/// `message` must point to `len` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn sgx_rijndael128_cmac_msg(
    key: &[u8; 16],
    message: *const u8,
    len: u32,
    mac: &mut [u8; 16],
) -> u32 {
    // SAFETY: the caller vouches for the message.
    *mac = cmac(key, unsafe { slice::from_raw_parts(message, len as usize) });
    0
}
