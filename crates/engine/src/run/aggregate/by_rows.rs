//! Finds groups by the rows that their strings come from.
//!
//! After a join, a row of the build side comes again with each of its matches. Its number then stands
//! for all keys that read only it, so that those are computed and hashed once.

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_columnar::{Column, Lanes, Type, Vector};
use sealstone_sql::expr::{ColumnSet, Expr};

use super::direct::DirectMap;
use crate::evaluate::{Batch, Evaluator, Place};
use crate::{Result, Settings};

pub(super) struct ByRows {
    /// The build sides that have text among the keys, and the columns of those that keys read.
    inputs: Vec<usize>,
    places: Vec<Place>,
    /// The keys that those do not settle.
    others: Vec<usize>,
    /// What is at those places in the rows that `map` knows.
    columns: Vec<Arc<Column>>,
    map: DirectMap,
}

impl ByRows {
    pub(super) fn new(
        keys: &[Expr],
        task_bytes: usize,
        settings: Settings<'_>,
    ) -> Result<Option<Self>> {
        let places_of = |key: &Expr| {
            let mut read = ColumnSet::new();
            key.add_columns_to(&mut read);
            Vec::from_iter(read.into_iter().map(Place::of))
        };
        let mut inputs = Vec::from_iter(
            keys.iter()
                .filter(|key| key.kind == Type::Text)
                .flat_map(places_of)
                .map(|place| place.input),
        );
        inputs.sort_unstable();
        inputs.dedup();
        if inputs.first().is_none_or(|&first| first == 0) {
            return Ok(None);
        }
        let (settled, others): (Vec<_>, _) = (0..keys.len())
            .partition(|&at| !keys[at].reads(|id| !inputs.contains(&Place::of(id).input)));
        let places = settled.into_iter().flat_map(|at| places_of(&keys[at])).collect();
        Ok(Some(Self {
            inputs,
            places,
            others,
            columns: Vec::new(),
            map: DirectMap::new(task_bytes, settings)?,
        }))
    }

    pub(super) fn clear(&mut self) {
        self.map.clear();
        self.columns.clear();
    }

    /// The group of each row of `batch`, unless there are too many combinations. `look_up` gives those of new ones.
    pub(super) fn find<'p>(
        &mut self,
        keys: &[Expr],
        batch: &Batch<'_>,
        evaluator: &'p Evaluator,
        look_up: impl FnOnce(&Batch<'_>) -> Result<Lanes<'p, u32>>,
    ) -> Result<Option<Lanes<'p, u32>>> {
        let mut columns = Vec::new();
        for place in &self.places {
            let Some(all) = batch.inputs[place.input].columns else { return Ok(None) };
            columns.push(all.column(place.column)?);
        }
        if !columns
            .iter()
            .map(|column| Arc::as_ptr(column))
            .eq(self.columns.iter().map(Arc::as_ptr))
        {
            self.map.clear();
            self.columns = columns.into_iter().cloned().collect();
        }
        let mut digits = Vec::new();
        for &input in &self.inputs {
            let own =
                self.places.iter().position(|place| place.input == input).expect("a key reads it");
            // A row that an outer join has not found is one past the last.
            let rows = self.columns[own].rows() as i64;
            let numbers = batch.inputs[input].rows.iter().map(|&row| rows.min(row.into()));
            digits.push(Vector::narrow(evaluator.pool.collect(numbers)?, [0, rows]));
        }
        if !self.map.can_hold(&digits) {
            return Ok(None);
        }
        for &at in &self.others {
            digits.push(evaluator.evaluate(&keys[at], batch)?);
        }
        if !self.map.can_hold(&digits) {
            digits[self.inputs.len()..].iter_mut().for_each(|digit| digit.tighten(evaluator.isa));
        }
        if !self.map.covers(&mut digits, evaluator)? {
            return Ok(None);
        }
        self.map
            .find(&digits, evaluator, |new| look_up(&batch.take(new, &evaluator.pool)?))
            .map(Some)
    }
}
