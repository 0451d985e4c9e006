//! Scans and bit vectors against a plain filter.

use std::fmt::Debug;

use proptest::collection::vec;
use proptest::prelude::*;
use sealstone_operators::generate::RandomWords;
use sealstone_operators::scan::{Comparison, Packed, Value};
use sealstone_operators::{BitVector, Context, Error, Input, Isa, Memory, Scan, baseline};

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

fn selected<T: Value>(scan: &Scan<'_, T>, isa: Isa) -> Vec<usize> {
    let scan = scan.clone().using(&Context::default().with_isa(isa));
    let rows: Vec<usize> = scan.bitvector().unwrap().ones().collect();
    assert_eq!(scan.count(), Ok(rows.len() as u64));
    rows
}

fn check_conditions<T: Value + Debug>(values: &[T], others: &[T], set: &[T]) {
    type Test<T> = fn(&T, &T) -> bool;
    let comparisons: [(_, Test<T>); 6] = [
        (Comparison::Equal, T::eq),
        (Comparison::NotEqual, T::ne),
        (Comparison::Less, T::lt),
        (Comparison::LessOrEqual, T::le),
        (Comparison::Greater, T::gt),
        (Comparison::GreaterOrEqual, T::ge),
    ];
    let rows_where =
        |test: &dyn Fn(usize) -> bool| Vec::from_iter((0..values.len()).filter(|&row| test(row)));
    let valid = Scan::new(others).one_of(set).bitvector().unwrap();
    for isa in Isa::available() {
        let scan = Scan::new(values);
        assert_eq!(
            selected(&scan.clone().one_of(set), isa),
            rows_where(&|row| set.contains(&values[row]))
        );
        for &value in set {
            assert_eq!(
                selected(&scan.clone().equal_to(value), isa),
                rows_where(&|row| values[row] == value)
            );
        }
        for (comparison, test) in comparisons {
            let scan = scan.clone().compared(comparison, others);
            assert_eq!(selected(&scan, isa), rows_where(&|row| test(&values[row], &others[row])));
            let both =
                rows_where(&|row| test(&values[row], &others[row]) && set.contains(&others[row]));
            assert_eq!(selected(&scan.within(&valid), isa), both);
        }
        let gathered = valid.gather(values, &Context::default().with_isa(isa)).unwrap();
        let expected: Vec<T> = valid.ones().map(|row| values[row]).collect();
        assert_eq!(
            bytemuck::cast_slice::<T, u8>(&gathered),
            bytemuck::cast_slice::<T, u8>(&expected)
        );
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn sets_comparisons_validity_and_gathering(pairs in vec([-3..4_i8, -3..4], 0..400), set in vec(-3..4_i8, 0..6)) {
        let [values, others] = [0, 1].map(|side| Vec::from_iter(pairs.iter().map(|pair| pair[side])));
        macro_rules! check_as {
            ($($convert:expr),+) => {$({
                let convert = |all: &[i8]| Vec::from_iter(all.iter().copied().map($convert));
                check_conditions(&convert(&values), &convert(&others), &convert(&set));
            })+};
        }
        // The square root of a negative number is NaN.
        check_as!(|v| v, |v| v as u16, i32::from, |v| v as u64, |v| f32::from(v).sqrt(), |v| f64::from(v).sqrt());
    }
}

#[test]
fn sources_can_be_compared_and_gathered_and_lengths_must_agree() {
    let [left, right] = [1, 2].map(|seed| RandomWords { rows: 40_001, seed });
    let context = Context::default();
    let [lefts, rights] = [left, right].map(|side| Input::from(&side).to_buffer(&context).unwrap());
    let less = Scan::new(&lefts).compared(Comparison::Less, &right).bitvector().unwrap();
    let expected = lefts.iter().zip(&*rights).filter(|(l, r)| l < r).map(|(l, _)| l);
    assert!(less.gather(&left, &context).unwrap().iter().eq(expected));

    let differ = Error::LengthsDiffer { rows: 1, other_rows: 40_001 };
    assert_eq!(Scan::new(&[0]).compared(Comparison::Less, &right).count(), Err(differ));
    assert_eq!(Scan::new(&[0_u8]).within(&less).count(), Err(differ));
    assert!(less.gather(&[0_u8], &context).is_err());
}

#[test]
fn packed_columns_of_every_width_scan_like_plain_ones() {
    let (context, source) = (Context::default(), RandomWords { rows: 20_003, seed: 4 });
    let words = Input::from(&source).to_buffer(&context).unwrap();
    for (bits, rows) in (1..=32).flat_map(|bits| [0, 1, 64, 777, 20_003].map(|rows| (bits, rows))) {
        let values = Vec::from_iter(words[..rows].iter().map(|word| (word >> (64 - bits)) as u32));
        let bytes = Packed::pack(&values, bits, context.memory()).unwrap().unwrap();
        let bit = |index: usize| u32::from(bytes[index / 8] >> (index % 8) & 1);
        let value = |row: usize| {
            (0..bits as usize).map(|at| bit(row * bits as usize + at) << at).sum::<u32>()
        };
        assert!((0..rows.min(777)).all(|row| value(row) == values[row]), "{bits} bits");

        let (packed, max) =
            (Scan::packed(Packed::new(&bytes, bits, rows).unwrap()), u32::MAX >> (32 - bits));
        for isa in Isa::available() {
            let in_range = (0..rows).filter(|&row| (max / 3..=max / 2).contains(&values[row]));
            assert_eq!(
                selected(&packed.clone().between(max / 3, max / 2), isa),
                Vec::from_iter(in_range)
            );
            assert_eq!(
                selected(&packed.clone().compared(Comparison::Equal, &values), isa).len(),
                rows
            );
        }
    }
    assert!(
        Packed::new(&[0; 4], 33, 0)
            .or(Packed::new(&[0; 4], 0, 0))
            .or(Packed::new(&[0; 4], 11, 3))
            .is_none()
    );
    assert!(Packed::pack(&[8], 3, context.memory()).is_none());
}

/// Long enough to be read in streams, and with the small cache to be written past it.
#[test]
fn long_scans_are_right_at_every_density() {
    let values: Vec<u16> =
        (0..70_001_u32).map(|row| (row.wrapping_mul(row) % 1009) as u16).collect();
    let valid = Scan::new(&values).between(2, 900).bitvector().unwrap();
    for (isa, high) in Isa::available().flat_map(|isa| [3, 30, 300, 1100].map(|high| (isa, high))) {
        let context = Context::default().with_isa(isa).with_cache_bytes(16);
        let scan = Scan::new(&values).between(0, high).within(&valid).using(&context);
        let is_selected = |&row: &u32| (2..=high.min(900)).contains(&values[row as usize]);
        let expected: Vec<u32> = (0..70_001).filter(is_selected).collect();
        assert!(*scan.row_ids().unwrap() == expected, "{isa:?}, up to {high}");
        assert_eq!(scan.count(), Ok(expected.len() as u64));
    }
}

/// One worker's tasks are a sixteenth of the column, so these have 4, 7 and 16 streams, and a rest.
#[test]
fn scans_are_right_with_any_number_of_streams() {
    for rows in [300_001, 1_000_003, 2_200_007] {
        let context = Context::default().with_workers(&Threads(1)).with_cache_bytes(2 << 20);
        let values = Input::from(&RandomWords { rows, seed: 5 }).to_buffer(&context).unwrap();
        let valid = Scan::new(&values).between(1 << 60, u64::MAX).bitvector().unwrap();
        let is_selected = |&row: &u32| (1 << 60..=1 << 62).contains(&values[row as usize]);
        let expected: Vec<u32> = (0..rows as u32).filter(is_selected).collect();
        for isa in Isa::available() {
            let context = context.clone().with_isa(isa);
            let scan = Scan::new(&values).between(0, 1 << 62).within(&valid).using(&context);
            assert!(*scan.row_ids().unwrap() == expected, "{isa:?}, {rows} rows");
            assert_eq!(scan.count(), Ok(expected.len() as u64));
        }
    }
}
