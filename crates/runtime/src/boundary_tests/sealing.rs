//! Sealed relations that the host has rearranged.

use sealstone_crypto::Key;
use sealstone_crypto::sealed::Slots;
use sealstone_operators::join::Method;
use sealstone_protocol::{Answer, Benchmark, JoinBench, Sealing, Span, Task};

use super::{Subject, ask};

const KEY: &[u8; 32] = &[7; 32];

#[test]
fn a_sealed_relation_must_be_whole_and_in_order() {
    let (slots, tuples) = (Slots { chunk_bytes: 64 }, Vec::from_iter(0..70_u32));
    let seal = |id| slots.seal(bytemuck::cast_slice(&tuples), &Key::of(KEY), &[id; 32]);
    let (intact, other, [a, b, c]) =
        (seal(1), seal(2), [1, 2, 3].map(|position| slots.start(position)));
    let mut flipped = intact.clone();
    flipped[a + 30] ^= 1;
    for subject in Subject::all() {
        let join = |side: &[u8]| {
            let mut output = [0_u64; 200];
            let sealing =
                Some(Sealing { key: *KEY, chunk_bytes: 64, output: Span::of_mut(&mut output) });
            let bench = JoinBench {
                sealing,
                ..JoinBench::new([Span::of(&intact), Span::of(side)], Method::RadixHash.tuned())
            };
            ask(&subject.runtime(2), Task::Bench(Benchmark::Join(bench)))
        };
        assert!(matches!(join(&other).unwrap(), Answer::Runs(runs) if runs[0].summary.rows == 35));
        for (index, side) in [
            flipped.clone(),
            [&intact[..a], &intact[b..c], &intact[a..b], &intact[c..]].concat(),
            [&intact[..a], &other[a..b], &intact[b..]].concat(),
            [&intact[..a], &intact[b..]].concat(),
            intact[..b].into(),
            intact[..b + 24].into(),
        ]
        .iter()
        .enumerate()
        {
            assert!(
                join(side).unwrap_err().to_string().contains("altered or cut short"),
                "{index}"
            );
        }
    }
}
