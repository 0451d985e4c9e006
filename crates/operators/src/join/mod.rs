//! Equi-joins of key and payload tuples.
//!
//! A [`Join`] hands its two inputs to an [`Algorithm`], which finds the matches. An [`Output`]
//! turns those into the rows of the [`JoinKind`], and passes them in bounded chunks to a [`Sink`].

mod batch;
mod index;
pub(crate) mod lookup_table;
mod methods;
mod output;
mod pairs;
mod radix;
mod rounds;
mod rows;
mod sink;

use alloc::vec::Vec;

use spin::mutex::SpinMutex;

use crate::{Context, Error, Input, Key, Memory, Result, Tuple};
pub(crate) use methods::Compiled;
pub use methods::{BTree, Method, Tuned};
pub use output::{Index, Output};
pub use rows::Rows;
pub use sink::{Sink, Summary};

/// Which rows a join returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum JoinKind {
    /// Every pair of rows with equal keys.
    #[default]
    Inner,
    /// The same, and each left row without a match, alone.
    Left,
    /// Each left row with a match, alone and once.
    Semi,
    /// Each left row without a match, alone.
    Anti,
}

impl JoinKind {
    /// Every kind of join.
    pub const ALL: &[Self] = &[Self::Inner, Self::Left, Self::Semi, Self::Anti];

    /// Whether left rows without a match are part of the result.
    pub fn keeps_unmatched(self) -> bool {
        matches!(self, Self::Left | Self::Anti)
    }

    /// Whether the result holds right rows as well.
    pub fn keeps_right(self) -> bool {
        matches!(self, Self::Inner | Self::Left)
    }
}

/// A way of finding the matches of a join: a [`Method`], or one of your own.
///
/// ```
/// use std::collections::BTreeMap;
///
/// use sealstone_operators::join::{Algorithm, Index, Output, Sink};
/// use sealstone_operators::{Context, Input, Join, JoinKind, Result, Tuple};
///
/// struct Map(BTreeMap<u32, Vec<Tuple<u32>>>);
///
/// impl Index<u32> for Map {
///     fn find(&mut self, probes: &[Tuple<u32>], matches: &mut dyn Sink<u32>) -> Result<()> {
///         let partners = |probe: &Tuple<u32>| self.0.get(&probe.key).map_or(&[][..], |all| all);
///         probes.iter().try_for_each(|probe| matches.product(&[*probe], partners(probe)))
///     }
/// }
///
/// struct MapJoin;
///
/// impl Algorithm<u32> for MapJoin {
///     fn join(
///         &self,
///         build: Input<'_, Tuple<u32>>,
///         probe: Input<'_, Tuple<u32>>,
///         outputs: &mut [Output<'_, u32>],
///         context: &Context<'_>,
///     ) -> Result<()> {
///         let mut map = Map(BTreeMap::new());
///         for &tuple in build.to_buffer(context)?.iter() {
///             map.0.entry(tuple.key).or_default().push(tuple);
///         }
///         outputs[0].probe(&probe.to_buffer(context)?, &mut map)
///     }
/// }
///
/// let (left, right) = (Tuple::from_keys(&[1, 2, 3]), Tuple::from_keys(&[2, 2]));
/// assert_eq!(Join::new(&left, &right).kind(JoinKind::Anti).algorithm(&MapJoin).count()?, 2);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
pub trait Algorithm<K: Key>: Sync {
    /// Whether an inner join is to build on its left side. The default takes the shorter one.
    fn builds_left(&self, left: Input<'_, Tuple<K>>, right: Input<'_, Tuple<K>>) -> bool {
        left.len() <= right.len()
    }

    /// Passes every tuple of `probe`, once, to [`Output::probe`], with an index that holds all
    /// tuples of `build` with the same key. There is one output for each worker of `context`.
    fn join(
        &self,
        build: Input<'_, Tuple<K>>,
        probe: Input<'_, Tuple<K>>,
        outputs: &mut [Output<'_, K>],
        context: &Context<'_>,
    ) -> Result<()>;
}

/// A join of two inputs on their keys. The order of its rows is unspecified.
///
/// ```
/// use sealstone_operators::{Join, JoinKind, Tuple};
///
/// let customers = Tuple::from_keys(&[10_u32, 20, 30]);
/// let orders = Tuple::from_keys(&[30, 10, 30]);
/// assert_eq!(Join::new(&customers, &orders).count()?, 3);
///
/// let rows = Join::new(&customers, &orders).kind(JoinKind::Left).rows()?;
/// let mut rows: Vec<_> = rows.iter().collect();
/// rows.sort();
/// assert_eq!(rows, [(0, Some(1)), (1, None), (2, Some(0)), (2, Some(2))]);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Join<'a, K> {
    left: Input<'a, Tuple<K>>,
    right: Input<'a, Tuple<K>>,
    kind: JoinKind,
    algorithm: &'a dyn Algorithm<K>,
    context: Context<'a>,
}

impl<'a, K: Key> Join<'a, K> {
    /// An inner join of `left` and `right`, each of at most [`MAX_ROWS`](crate::MAX_ROWS) rows.
    pub fn new(
        left: impl Into<Input<'a, Tuple<K>>>,
        right: impl Into<Input<'a, Tuple<K>>>,
    ) -> Self {
        Self {
            left: left.into(),
            right: right.into(),
            kind: JoinKind::Inner,
            algorithm: &Method::Auto,
            context: Context::default(),
        }
    }

    /// Returns the rows of `kind`.
    pub fn kind(self, kind: JoinKind) -> Self {
        Self { kind, ..self }
    }

    /// Finds the matches with `algorithm`.
    pub fn algorithm(self, algorithm: &'a dyn Algorithm<K>) -> Self {
        Self { algorithm, ..self }
    }

    /// Runs with the instruction set, threads and memory of `context`.
    pub fn using(self, context: &Context<'a>) -> Self {
        Self { context: context.clone(), ..self }
    }

    /// Counts the rows. Many equal keys cost no more than many different ones.
    pub fn count(&self) -> Result<u64> {
        Ok(self.feed(sink::Count::default)?.iter().map(|count| count.0).sum())
    }

    /// Counts the rows and sums their payloads into a checksum.
    pub fn summary(&self) -> Result<Summary> {
        let sink = || sink::Summarise { isa: self.context.isa(), summary: Summary::default() };
        Ok(self.feed(sink)?.iter().map(|sink| sink.summary).sum())
    }

    /// Collects the payloads of all rows, within the memory budget.
    pub fn rows(&self) -> Result<Rows<K>> {
        self.rows_in(self.context.memory())
    }

    /// Like [`rows`](Self::rows), with a budget of their own for the rows.
    pub fn rows_in(&self, memory: &Memory) -> Result<Rows<K>> {
        Ok(Rows::new(self.feed(|| rows::Collector::new(memory.clone()))?))
    }

    /// Makes a sink for each worker, feeds them the rows, and returns them.
    pub fn feed<S: Sink<K>>(&self, mut new_sink: impl FnMut() -> S) -> Result<Vec<S>> {
        /// Keeps two workers' sinks off one pair of cache lines.
        #[repr(align(128))]
        struct Padded<S>(S);

        let mut sinks: Vec<_> = (0..self.context.threads()).map(|_| Padded(new_sink())).collect();
        self.run(&mut sinks.iter_mut().map(|sink| &mut sink.0 as &mut dyn Sink<K>))?;
        Ok(sinks.into_iter().map(|sink| sink.0).collect())
    }

    /// Like [`feed`](Self::feed), for a receiver that has errors of its own. `take` gets a worker's state,
    /// some left payloads and, if they have partners, the right ones. Its first error ends the join.
    ///
    /// ```
    /// use std::error::Error;
    /// use std::io::Write;
    ///
    /// use sealstone_operators::{Join, Tuple};
    ///
    /// let keys = Tuple::from_keys(&[7_u32, 8]);
    /// let texts = Join::new(&keys, &keys).try_feed(Vec::new, |text, left, _right| {
    ///     left.iter().try_for_each(|row| writeln!(text, "{row}")).map_err(Box::<dyn Error + Send + Sync>::from)
    /// })?;
    /// assert_eq!(texts.concat().len(), 4);
    /// # Ok::<(), Box<dyn Error + Send + Sync>>(())
    /// ```
    pub fn try_feed<S: Send, E: From<Error> + Send>(
        &self,
        mut new_state: impl FnMut() -> S,
        take: impl Fn(&mut S, &[K], Option<&[K]>) -> Result<(), E> + Sync,
    ) -> Result<Vec<S>, E> {
        let failure = SpinMutex::<_>::new(None);
        let take = |state: &mut S, left: &[K], right: Option<&[K]>| {
            take(state, left, right).map_err(|error| {
                failure.lock().get_or_insert(error);
                Error::Stopped
            })
        };
        let sinks = self.feed(|| sink::Visit { state: new_state(), take: &take });
        let states = sinks.map(|sinks| sinks.into_iter().map(|sink| sink.state).collect());
        failure.into_inner().map_or_else(|| Ok(states?), Err)
    }

    fn run(&self, sinks: &mut dyn Iterator<Item = &mut dyn Sink<K>>) -> Result<()> {
        Error::check_rows(self.left.len().max(self.right.len()))?;
        // The other kinds ask a question about each left row, which is easiest when it probes.
        let builds_left =
            self.kind == JoinKind::Inner && self.algorithm.builds_left(self.left, self.right);
        let (build, probe) =
            if builds_left { (self.left, self.right) } else { (self.right, self.left) };
        let mut outputs: Vec<_> =
            sinks.map(|sink| Output::new(self.kind, builds_left, sink)).collect();
        self.algorithm.join(build, probe, &mut outputs, &self.context)
    }
}
