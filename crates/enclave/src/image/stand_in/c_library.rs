//! The functions of C's library that only SQLite calls. Each has the contract that C gives it.

use core::arch::naked_asm;
use core::ffi::{c_char, c_int, c_void};
use core::{ptr, slice};

/// The bytes of a string, up to its NUL. They are read as volatile because the compiler would turn a
/// loop over them into a call to the very function that it is in.
unsafe fn bytes(string: *const c_char) -> impl Iterator<Item = u8> + Clone {
    // SAFETY: the caller vouches for the string, and nothing beyond its NUL is read.
    (0..)
        .map(move |at| unsafe { string.add(at).read_volatile() } as u8)
        .take_while(|&byte| byte != 0)
}

/// The index of the first byte of a string that is `one`, `other` or its NUL. It is assembly because it
/// reads aligned blocks of 16 bytes, which cannot cross into another page, but can leave the string.
#[unsafe(naked)]
unsafe extern "C" fn find(string: *const c_char, one: u32, other: u32) -> usize {
    naked_asm!(
        "    imul esi, esi, 0x01010101; movd xmm1, esi; pshufd xmm1, xmm1, 0",
        "    imul edx, edx, 0x01010101; movd xmm2, edx; pshufd xmm2, xmm2, 0",
        "    mov rax, rdi; and rax, -16",
        "    mov ecx, edi; and ecx, 15; mov edx, -1; shl edx, cl",
        "2:  pxor xmm0, xmm0; pcmpeqb xmm0, [rax]",
        "    movdqa xmm3, xmm1; pcmpeqb xmm3, [rax]; por xmm0, xmm3",
        "    movdqa xmm3, xmm2; pcmpeqb xmm3, [rax]; por xmm0, xmm3",
        "    add rax, 16",
        "    pmovmskb ecx, xmm0; and ecx, edx; mov edx, -1",
        "    jz 2b",
        "    bsf ecx, ecx; lea rax, [rax + rcx - 16]; sub rax, rdi",
        "    ret",
    )
}

fn at(string: *const c_char, index: Option<usize>) -> *const c_char {
    index.map_or(ptr::null(), |index| string.wrapping_add(index))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(string: *const c_char) -> usize {
    // SAFETY: it is a string.
    unsafe { find(string, 0, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strncmp(left: *const c_char, right: *const c_char, len: usize) -> c_int {
    // SAFETY: both are strings, or have `len` bytes.
    unsafe { bytes(left).take(len).cmp(bytes(right).take(len)) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strcmp(left: *const c_char, right: *const c_char) -> c_int {
    // SAFETY: both are strings.
    unsafe { strncmp(left, right, usize::MAX) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strchr(string: *const c_char, wanted: c_int) -> *const c_char {
    // SAFETY: it is a string.
    at(string, unsafe { bytes(string) }.chain([0]).position(|byte| byte == wanted as u8))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strrchr(string: *const c_char, wanted: c_int) -> *const c_char {
    // SAFETY: it is a string.
    let all = unsafe { bytes(string) }.chain([0]).enumerate();
    at(string, all.filter(|&(_, byte)| byte == wanted as u8).map(|(index, _)| index).last())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strspn(string: *const c_char, set: *const c_char) -> usize {
    // SAFETY: both are strings.
    unsafe { bytes(string).take_while(|&byte| bytes(set).any(|own| own == byte)).count() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strcspn(string: *const c_char, set: *const c_char) -> usize {
    // SAFETY: both are strings.
    unsafe {
        let mut members = bytes(set).map(u32::from).fuse();
        match [(); 3].map(|()| members.next()) {
            // As `LIKE` asks.
            [Some(one), Some(other), None] => find(string, one, other),
            _ => bytes(string).take_while(|&byte| bytes(set).all(|own| own != byte)).count(),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memchr(start: *const c_char, wanted: c_int, len: usize) -> *const c_char {
    // SAFETY: there are `len` bytes, or the wanted one comes before their end.
    at(
        start,
        (0..len).find(|&index| unsafe { start.add(index).read_volatile() } == wanted as c_char),
    )
}

#[unsafe(no_mangle)]
extern "C" fn log(number: f64) -> f64 {
    libm::log(number)
}

/// An insertion sort, since SQLite sorts only the phrases of one full-text query.
#[unsafe(no_mangle)]
unsafe extern "C" fn qsort(
    start: *mut u8,
    len: usize,
    width: usize,
    compare: extern "C" fn(*const c_void, *const c_void) -> c_int,
) {
    for next in 1..len {
        // SAFETY: there are `len` elements of this width.
        let all = unsafe { slice::from_raw_parts_mut(start, (next + 1) * width) };
        let element = |index: usize| all[index * width..].as_ptr().cast();
        let place =
            (0..next).find(|&index| compare(element(index), element(next)) > 0).unwrap_or(next);
        all[place * width..].rotate_right(width);
    }
}
