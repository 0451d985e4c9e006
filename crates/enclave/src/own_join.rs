//! A join from another crate, in an image that is built from that crate.

use sealstone_operators::join::Algorithm;

/// A join for keys of either width.
pub trait OwnJoin: Algorithm<u32> + Algorithm<u64> {}

impl<T: Algorithm<u32> + Algorithm<u64>> OwnJoin for T {}

/// Makes a value the join that `sealstone bench join --algorithm own` times.
///
/// The value is a constant that implements [`Algorithm`] for `u32` and `u64`. The crate must be
/// `no_std`, and depend on this one with the feature `own-join`. `cargo xtask build-enclave --crate`
/// makes an image of it; `examples/own-join` in the repository is such a crate.
///
/// ```
/// use sealstone_operators::join::Method;
///
/// sealstone_enclave::own_join!(Method::RadixHash);
/// ```
#[macro_export]
macro_rules! own_join {
    ($join:expr) => {
        #[unsafe(no_mangle)]
        static SEALSTONE_OWN_JOIN: &dyn $crate::OwnJoin = &$join;
    };
}
