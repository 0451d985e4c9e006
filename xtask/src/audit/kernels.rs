//! The loops whose order the audit checks.

use anyhow::{Context, Result, ensure};
use sealstone_operators::Unroll;

use super::loops;
use super::symbols::Symbols;

pub(super) struct Kernel {
    /// Part of the name of its function.
    pub(super) name: String,
    /// The tuples that it must load before it stores.
    pub(super) tuples: usize,
    pub(super) tuple_bytes: usize,
}

/// Every kernel whose factor can be chosen, for both key widths.
pub(super) fn at(unroll: Unroll) -> Vec<Kernel> {
    // The function, its factor, and the tuples that one unit of the factor stands for.
    let functions = [
        ("histogram::count", Some(unroll.histogram), 1),
        ("histogram::count_vectors", unroll.vector_histogram, 8),
        ("scatter::scatter", Some(unroll.scatter), 1),
        ("stage::fill", Some(unroll.scatter), 1),
        ("bucket_table::build::insert", Some(unroll.build), 1),
        ("direct_table::place", Some(unroll.build), 1),
        ("bloom::insert", Some(unroll.build), 1),
        ("shared_table::insert", Some(unroll.shared_build), 1),
    ];
    let mut kernels = Vec::new();
    for (function, factor, unit) in functions {
        for (key, tuple_bytes) in [("u32", 8), ("u64", 16)] {
            kernels.extend(factor.map(|factor| Kernel {
                name: format!("{function}<{key}, {factor}>"),
                tuples: factor.get() * unit,
                tuple_bytes,
            }));
        }
    }
    let factor = unroll.build;
    let updates = [
        ("u32, u32", "Replace", 4),
        ("u32, u32", "SetBit", 4),
        ("i64, i64", "Add", 8),
        ("i64, f64", "Add", 8),
        ("i64, i64", "Min", 8),
    ];
    kernels.extend(updates.map(|(types, update, tuple_bytes)| Kernel {
        name: format!(
            "batch::groups::update<{types}, sealstone_operators::batch::groups::{update}, {factor}>"
        ),
        tuples: factor.get(),
        tuple_bytes,
    }));
    kernels
}

/// The loop that marks the matched rows of left, semi and anti joins, whose factor is fixed.
pub(super) fn marking() -> [Kernel; 2] {
    [("u32", 4), ("u64", 8)].map(|(key, tuple_bytes)| Kernel {
        name: format!("output::mark<{key}, 8>"),
        tuples: 8,
        tuple_bytes,
    })
}

impl Kernel {
    pub(super) fn check(&self, symbols: &Symbols<'_>) -> Result<()> {
        let mut found = Vec::new();
        for function in symbols.functions(&self.name) {
            found.extend(loops::analyse(&function?, self.tuple_bytes));
        }
        // Any other loop is one for the last few tuples.
        let main = found.into_iter().max_by_key(|found| found.dependent_stores);
        let main = main.context("there is no such loop in the image")?;
        ensure!(
            main.tuples_loaded_first >= self.tuples,
            "{} of {} tuples are loaded before the first data-dependent store",
            main.tuples_loaded_first,
            self.tuples,
        );
        ensure!(
            main.late_loads == 0,
            "{} loads of input follow a data-dependent store",
            main.late_loads
        );
        ensure!(main.spills == 0, "{} values computed from the input go to the stack", main.spills);
        Ok(())
    }
}
