//! The sizes that are fixed when an image is signed, and so are part of its MRENCLAVE.

use anyhow::{Result, ensure};
use clap::Args;
use sealstone_protocol::image::{Descriptor, TARGET_FEATURES};
use sealstone_protocol::{HEADROOM_BYTES, MAX_THREADS, Size, VERSION, has_target_feature};

use super::Mode;

const PAGE_BYTES: usize = 4096;
const MIN_STACK_BYTES: usize = 256 << 10;

#[derive(Args)]
#[command(next_help_heading = "Image")]
pub(crate) struct Shape {
    /// The heap, of which all but 32 MiB is there for --memory [default: 2GiB]
    #[arg(long, value_name = "SIZE")]
    pub(crate) heap: Option<Size>,
    /// The stack of each thread
    #[arg(long, value_name = "SIZE", default_value = "4MiB")]
    stack: Size,
    /// How many workers can be inside at once
    #[arg(long, value_name = "N", default_value_t = 64)]
    threads: usize,
    /// Add heap pages as they are first needed (SGX2), which starts sooner and runs slower
    #[arg(long)]
    edmm: bool,
    /// Compile a sim image for the processors of a hw image, and not for this one
    #[arg(long)]
    hw_features: bool,
}

impl Shape {
    pub(super) fn descriptor(&self, mode: Mode, is_debug: bool) -> Result<Descriptor> {
        let heap_bytes = self.heap.map_or(2 << 30, |heap| heap.0).next_multiple_of(PAGE_BYTES);
        ensure!(heap_bytes > HEADROOM_BYTES, "--heap must be more than {}", Size(HEADROOM_BYTES));
        ensure!(
            self.stack.0 >= MIN_STACK_BYTES,
            "--stack must be at least {}",
            Size(MIN_STACK_BYTES)
        );
        ensure!((1..=MAX_THREADS).contains(&self.threads), "--threads must be 1 to {MAX_THREADS}");
        let is_hardware = mode == Mode::Hw;
        let is_wanted =
            |feature: &&str| is_hardware || self.hw_features || has_target_feature!(*feature);
        Ok(Descriptor {
            version: VERSION,
            is_hardware,
            is_debug,
            heap_bytes,
            threads: self.threads,
            target_features: TARGET_FEATURES
                .into_iter()
                .filter(is_wanted)
                .map(Into::into)
                .collect(),
        })
    }

    /// The file that `sgx_sign` reads.
    pub(super) fn configuration(&self, descriptor: &Descriptor) -> String {
        let stack_bytes = self.stack.0.next_multiple_of(PAGE_BYTES);
        // The simulation has no EDMM, and so needs its whole heap from the start.
        let first_heap_bytes = if self.edmm && descriptor.is_hardware {
            HEADROOM_BYTES
        } else {
            descriptor.heap_bytes
        };
        // A server takes frames on one more thread, beside its workers.
        let slots = self.threads + 1;
        let settings = [
            ("ProdID", 0),
            ("ISVSVN", 0),
            ("StackMinSize", stack_bytes),
            ("StackMaxSize", stack_bytes),
            ("HeapMinSize", first_heap_bytes),
            // By default this is the maximum, all of which would be added and then removed again.
            ("HeapInitSize", first_heap_bytes),
            ("HeapMaxSize", descriptor.heap_bytes),
            ("TCSNum", slots),
            ("TCSMinPool", slots),
            // A slot is free again as soon as its thread leaves.
            ("TCSPolicy", 1),
            ("DisableDebug", (!descriptor.is_debug).into()),
            // EDMM needs page faults reported inside. Masked, the image also loads in simulation.
            ("MiscSelect", self.edmm.into()),
            ("MiscMask", 0xffff_ffff - usize::from(self.edmm)),
        ];
        let elements = settings.map(|(name, value)| format!("  <{name}>{value:#x}</{name}>\n"));
        format!("<EnclaveConfiguration>\n{}</EnclaveConfiguration>\n", elements.concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_edmm_hardware_starts_with_a_small_heap() {
        let shape =
            Shape { heap: None, stack: Size(4 << 20), threads: 1, edmm: true, hw_features: false };
        for (mode, first) in [(Mode::Hw, "0x2000000"), (Mode::Sim, "0x80000000")] {
            let configuration = shape.configuration(&shape.descriptor(mode, true).unwrap());
            for element in [&format!("<HeapInitSize>{first}<"), "<HeapMaxSize>0x80000000<"] {
                assert!(configuration.contains(element), "{configuration}");
            }
        }
    }
}
