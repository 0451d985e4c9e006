//! What makes the library a freestanding image.
//!
//! The image is written against Intel's trusted runtime, which calls the entry points in `entry`
//! and supplies the functions in `trusted_runtime`. The `emulated` image links `stand_in` in its place.

mod abort;
#[cfg(sealstone_image = "sgx")]
mod cpu_features;
mod entry;
mod heap;
mod platform;
#[cfg(sealstone_image = "sgx")]
mod sgx;
mod sqlite;
#[cfg(sealstone_image = "emulated")]
mod stand_in;
mod trusted_runtime;
