//! The built-in joins. To add one, give it a file with a function `join`, and a line in the table.

mod auto;
mod concise_hash;
mod cracking;
mod index_nested_loop;
mod multiway;
mod nested_loop;
mod oblivious;
mod radix_hash;
mod radix_histogram;
mod radix_sort_merge;
mod shared_hash;
mod sort_merge;

use core::fmt;

use super::{Algorithm, Output};
use crate::{Context, Input, Key, Result, Tuple, Unroll};
pub(super) use auto::{Layout, Sample, Tables};
pub use index_nested_loop::BTree;
use oblivious::{expanding, oblidb, opaque, radix_oram};

macro_rules! methods {
    (plain { $($plain:ident, $($a:tt),+;)+ } oblivious { $($oblivious:ident, $($b:tt),+;)+ }) => {
        methods!($($plain, $($a),+;)+ $($oblivious, $($b),+;)+);

        impl Method {
            /// Every built-in join but the oblivious ones. They take any keys, with duplicates.
            pub const ALL: &[Self] = &[$(Self::$plain),+];

            /// The joins that hide which memory they use. They hold their whole result in memory.
            pub const OBLIVIOUS: &[Self] = &[$(Self::$oblivious),+];
        }
    };
    ($($variant:ident, $name:literal, $module:ident, $summary:literal;)+) => {
        /// A built-in join algorithm. Each gives all kinds of result, on any number of threads.
        ///
        /// ```
        /// use sealstone_operators::join::Method;
        /// use sealstone_operators::{Join, Tuple};
        ///
        /// let keys = Tuple::from_keys(&[1_u64, 2, 2]);
        /// for method in Method::ALL {
        ///     assert_eq!(Join::new(&keys, &keys).algorithm(method).count()?, 5);
        /// }
        /// # Ok::<(), sealstone_operators::Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[non_exhaustive]
        pub enum Method {
            $(#[doc = concat!("`", $name, "`: ", $summary, ".")] $variant,)+
        }

        impl Method {
            /// Its name in the papers and on the command line.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// How it works, in a few words.
            pub const fn summary(self) -> &'static str {
                match self {
                    $(Self::$variant => $summary,)+
                }
            }

            fn run<K: Key>(self, job: Job<'_, '_, K>) -> Result<()> {
                match self {
                    $(Self::$variant => $module::join(job),)+
                }
            }
        }
    };
}

methods! {
    plain {
        Auto, "auto", auto, "the quickest plan for a sample of the keys";
        RadixHash, "rho", radix_hash, "radix partitioning, a hash table per partition";
        SharedHash, "pht", shared_hash, "one hash table with latched buckets";
        ConciseHash, "cht", concise_hash, "a bitmap with prefix counts over a dense array";
        RadixHistogram, "rht", radix_histogram, "radix partitioning, a histogram-ordered table each";
        RadixSortMerge, "rsm", radix_sort_merge, "radix partitioning, quicksort and merge of each";
        SortMerge, "psm", sort_merge, "parallel quicksort, then a merge";
        Multiway, "mway", multiway, "partitioning, sorting networks and a tree of vector merges";
        IndexNestedLoop, "inl", index_nested_loop, "lookups in a B+-tree";
        Cracking, "crk", cracking, "in-place partitioning, one bit at a time";
        NestedLoop, "nlj", nested_loop, "every pair of keys compared";
    }
    oblivious {
        Oblivious, "oblivious", expanding, "sorts and expansions that reveal only sizes";
        Opaque, "opaque", opaque, "an oblivious sort and merge, for a primary key";
        ObliDb, "oblidb", oblidb, "hash tables in private memory, for a primary key";
        RadixOram, "rho-oram", radix_oram, "rho, on arrays in Path ORAM";
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Method {
    /// This method with its default settings, ready to be given others.
    pub const fn tuned(self) -> Tuned {
        Tuned {
            method: self,
            unroll: Unroll::ICE_LAKE,
            radix_bits: None,
            scratch_bytes: None,
            padded_rows: None,
        }
    }

    /// Whether it fails with [`NoPrimaryKey`](crate::Error::NoPrimaryKey) unless the keys of one side
    /// are distinct.
    pub const fn needs_primary_key(self) -> bool {
        matches!(self, Self::Opaque | Self::ObliDb)
    }
}

/// A [`Method`] and its settings. Those that do not apply to it are ignored.
///
/// ```
/// use sealstone_operators::join::Method;
/// use sealstone_operators::{Join, Tuple, Unroll};
///
/// let as_in_the_paper = Method::RadixHash.tuned().with_unroll(Unroll::NONE).with_radix_bits(7, 7);
/// let keys = Tuple::from_keys(&[1_u32, 2, 2]);
/// assert_eq!(Join::new(&keys, &keys).algorithm(&as_in_the_paper).count()?, 5);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[must_use]
pub struct Tuned {
    method: Method,
    pub(super) unroll: Unroll,
    pub(super) radix_bits: Option<(u32, u32)>,
    pub(super) scratch_bytes: Option<usize>,
    padded_rows: Option<usize>,
}

impl Tuned {
    /// The method that these settings are for.
    pub fn method(&self) -> Method {
        self.method
    }

    /// Uses these unroll factors.
    pub fn with_unroll(self, unroll: Unroll) -> Self {
        Self { unroll, ..self }
    }

    /// Partitions by this many bits in the first and second pass, instead of choosing from the size
    /// of the cache. With 0 `second` bits there is no second pass.
    pub fn with_radix_bits(self, first: u32, second: u32) -> Self {
        Self { radix_bits: Some((first, second)), ..self }
    }

    /// Keeps the scratch memory of `auto`, `rho`, `rht`, `rsm` and `mway` within `bytes`, by working
    /// in rounds. They do the same, unasked, to stay within the [`Memory`](crate::Memory) budget.
    ///
    /// All rows of one build key must be in one round, so a very frequent key can exceed `bytes`.
    ///
    /// For `oblidb` this is the private memory, which is otherwise the size of the cache.
    pub fn with_scratch_bytes(self, bytes: usize) -> Self {
        Self { scratch_bytes: Some(bytes), ..self }
    }

    /// Has `oblivious` work as if its result had this many rows, and fail if it has more. A sink is
    /// still given only the real ones; [`RecordJoin`](crate::oblivious::RecordJoin) keeps the padding.
    pub fn with_padding(self, rows: usize) -> Self {
        Self { padded_rows: Some(rows), ..self }
    }
}

/// What a method is given.
pub struct Job<'a, 'sink, K> {
    pub(super) settings: &'a Tuned,
    pub(super) build: Input<'a, Tuple<K>>,
    pub(super) probe: Input<'a, Tuple<K>>,
    pub(super) outputs: &'a mut [Output<'sink, K>],
    pub(super) context: &'a Context<'a>,
}

/// Has the methods compiled here, once for each key. Otherwise every crate that joins would spend a
/// minute on them, each time that it is built.
pub trait Compiled: Sized {
    fn run(job: Job<'_, '_, Self>) -> Result<()>;
}

impl Compiled for u32 {
    #[inline(never)]
    fn run(job: Job<'_, '_, Self>) -> Result<()> {
        job.settings.method.run(job)
    }
}

impl Compiled for u64 {
    #[inline(never)]
    fn run(job: Job<'_, '_, Self>) -> Result<()> {
        job.settings.method.run(job)
    }
}

impl<K: Key> Algorithm<K> for Tuned {
    fn join(
        &self,
        build: Input<'_, Tuple<K>>,
        probe: Input<'_, Tuple<K>>,
        outputs: &mut [Output<'_, K>],
        context: &Context<'_>,
    ) -> Result<()> {
        K::run(Job { settings: self, build, probe, outputs, context })
    }
}

impl<K: Key> Algorithm<K> for Method {
    fn join(
        &self,
        build: Input<'_, Tuple<K>>,
        probe: Input<'_, Tuple<K>>,
        outputs: &mut [Output<'_, K>],
        context: &Context<'_>,
    ) -> Result<()> {
        self.tuned().join(build, probe, outputs, context)
    }
}
