//! Fuzzes [`sealstone_fuzz::thrift`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sealstone_fuzz::thrift(bytes));
