//! Fuzzes [`sealstone_fuzz::snappy`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sealstone_fuzz::snappy(bytes));
