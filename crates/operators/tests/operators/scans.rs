//! Scans and bit vectors against a plain filter.

use std::fmt::Debug;

use proptest::collection::vec;
use proptest::prelude::*;
use sealstone_operators::generate::RandomWords;
use sealstone_operators::scan::Value;
use sealstone_operators::{BitVector, Context, Input, Isa, Memory, Scan, baseline};

use crate::{Threads, seeded};

fn check<T: Value + Debug>(
    input: Input<'_, T>,
    values: &[T],
    [low, high]: [T; 2],
    base: &Context<'_>,
) {
    let expected: Vec<usize> =
        (0..values.len()).filter(|&row| low <= values[row] && values[row] <= high).collect();
    for isa in Isa::available() {
        let scan = Scan::new(input).between(low, high).using(&base.clone().with_isa(isa));
        let label = format!("{isa:?}, {low:?} to {high:?}");
        assert_eq!(scan.count().unwrap(), expected.len() as u64, "{label}");
        let bits = scan.bitvector().unwrap();
        assert_eq!((bits.len(), bits.count_ones()), (values.len(), expected.len()), "{label}");
        assert!(bits.ones().eq(expected.iter().copied()), "{label}");
        let ids = scan.row_ids().unwrap();
        assert!(ids.iter().map(|&id| id as usize).eq(expected.iter().copied()), "{label}");
    }
}

macro_rules! widths {
    ($($name:ident: $type:ty),+) => {
        proptest! {
            #![proptest_config(seeded(96))]
            $(
                #[test]
                fn $name((values, bounds) in {
                    const MIDDLE: $type = <$type>::MAX / 2;
                    let edges = vec![<$type>::MIN, <$type>::MIN + 1, 0, MIDDLE, MIDDLE + 1, <$type>::MAX];
                    let value = prop_oneof![any::<$type>(), proptest::sample::select(edges)];
                    (vec(value.clone(), 0..400), [value.clone(), value])
                }) {
                    check((&values).into(), &values, bounds, &Context::default());
                }
            )+
        }
    };
}

widths!(
    scans_u8: u8, scans_u16: u16, scans_u32: u32, scans_u64: u64,
    scans_i8: i8, scans_i16: i16, scans_i32: i32, scans_i64: i64
);

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn scans_floats((values, bounds) in {
        let edges = vec![f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 5e-324];
        let value = prop_oneof![3 => -9.0..9.0, 1 => proptest::sample::select(edges)];
        (vec(value.clone(), 0..400), [value.clone(), value])
    }) {
        check((&values).into(), &values, bounds, &Context::default());
        let narrow: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        check((&narrow).into(), &narrow, bounds.map(|bound| bound as f32), &Context::default());
    }
}

/// With no cache to speak of, the bit vector is written with streaming stores.
#[test]
fn long_columns_and_sources_on_any_number_of_threads() {
    let source = RandomWords { rows: 70_001, seed: 3 };
    let words = Input::from(&source).to_buffer(&Context::default()).unwrap();
    let bytes: &[u8] = &bytemuck::cast_slice(&words)[1..];
    for (threads, cache_bytes) in [(1, 0), (3, 1 << 20), (7, 0)] {
        let workers = Threads(threads);
        let context = Context::default().with_workers(&workers).with_cache_bytes(cache_bytes);
        for high in [0, 3, 40, 255] {
            check(bytes.into(), bytes, [0, high], &context);
            check((&source).into(), &words, [0, u64::MAX / 255 * u64::from(high)], &context);
        }
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn bit_vectors_combine_like_booleans(flags in vec(any::<[bool; 2]>(), 0..200)) {
        let side = |index: usize| {
            let values: Vec<u8> = flags.iter().map(|pair| pair[index].into()).collect();
            Scan::new(&values).between(1, 1).bitvector().unwrap()
        };
        let (mut both, mut either, not) = (side(0), side(0), !side(0));
        both.and(&side(1));
        either.or(&side(1));
        for (row, &[a, b]) in flags.iter().enumerate() {
            assert_eq!([both.contains(row), either.contains(row), not.contains(row)], [a && b, a || b, !a]);
        }
        assert_eq!(not.count_ones() + side(0).count_ones(), flags.len());
        let all = BitVector::filled(true, flags.len(), &Memory::unlimited()).unwrap();
        assert!(all.ones().eq(0..flags.len()));
    }
}

#[test]
fn the_baselines_touch_every_byte() {
    let context = Context::default();
    for rows in [0, 7, 8, 50_003] {
        let source = RandomWords { rows, seed: 9 };
        let words = Input::from(&source).to_buffer(&context).unwrap();
        let xor = words.iter().flat_map(|word| word.to_le_bytes()).fold(0, |a, b| a ^ b);
        for input in [Input::from(&source), Input::from(&words)] {
            assert!(*baseline::copy(input, &Context::default()).unwrap() == *words);
            for isa in Isa::available() {
                assert_eq!(baseline::read(input, &context.clone().with_isa(isa)), Ok(xor));
            }
        }
    }
}
