//! Fuzzes [`sealstone_fuzz::pages`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sealstone_fuzz::pages(bytes));
