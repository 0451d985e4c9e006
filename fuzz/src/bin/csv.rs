//! Fuzzes [`sealstone_fuzz::csv`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sealstone_fuzz::csv(bytes));
