//! A join of your own, timed in the enclave: it sorts one side, and searches it for each row of the other.
//!
//! ```sh
//! cargo xtask build-enclave --mode emulated --crate examples/own-join -o target/own.so
//! cargo xtask run-enclave --runtime emulated -- bench join --algorithm own --enclave target/own.so
//! ```

#![no_std]

use sealstone_operators::join::{Algorithm, Index, Output, Sink};
use sealstone_operators::{Context, Input, Key, Result, Tuple};

sealstone_enclave::own_join!(BinarySearch);

struct BinarySearch;

impl<K: Key> Algorithm<K> for BinarySearch {
    fn join(
        &self,
        build: Input<'_, Tuple<K>>,
        probe: Input<'_, Tuple<K>>,
        outputs: &mut [Output<'_, K>],
        context: &Context<'_>,
    ) -> Result<()> {
        // A buffer counts against `--memory`, and running out is an error and not an abort.
        let mut sorted = build.to_buffer(context)?;
        let phase = context.phase(0, "sort");
        sorted.sort_unstable();
        drop(phase);

        let task_rows = context.task_rows(probe.len());
        let starts = (0..probe.len()).step_by(task_rows);
        context.for_each_with(outputs.iter_mut().enumerate(), starts, |(worker, output), start| {
            let (_phase, mut result) = (context.phase(*worker, "search"), Ok(()));
            // With `--data outside`, each block is copied in from the host's memory.
            probe.for_each_block(start..probe.len().min(start + task_rows), |_, block| {
                result = result.and_then(|()| output.probe(block, &mut Sorted(&sorted)));
            });
            result
        })
    }
}

struct Sorted<'a, K>(&'a [Tuple<K>]);

impl<K: Key> Index<K> for Sorted<'_, K> {
    fn find(&mut self, probes: &[Tuple<K>], matches: &mut dyn Sink<K>) -> Result<()> {
        probes.iter().try_for_each(|probe| {
            let rest = &self.0[self.0.partition_point(|tuple| tuple.key < probe.key)..];
            let partners = rest.iter().take_while(|tuple| tuple.key == probe.key).count();
            matches.product(&[*probe], &rest[..partners])
        })
    }
}

#[cfg(test)]
mod tests {
    use sealstone_operators::Join;
    use sealstone_operators::generate::Workload;

    use super::*;

    #[test]
    fn it_gives_the_answer_that_the_generator_knows() {
        let workload = Workload::new(3000, 50_000).with_duplicates(3).with_selectivity(0.5);
        let (build, probe) = (workload.build::<u32>(), workload.probe::<u32>());
        assert_eq!(
            Join::new(&build, &probe).algorithm(&BinarySearch).summary(),
            Ok(workload.expected())
        );
    }
}
