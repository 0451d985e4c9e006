//! Fuzzes [`sealstone_fuzz::chunks`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sealstone_fuzz::chunks(bytes));
