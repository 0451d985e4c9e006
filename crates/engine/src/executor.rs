//! Runs a plan.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_operators::join::{Algorithm, Method, Tuned};
use sealstone_operators::{BitVector, Context, Join, JoinKind, Key};

use crate::emit::Emitter;
use crate::error::require;
use crate::key::{self, EncodedKeys, KeyColumn, Tuples};
use crate::relation::{Part, Relation};
use crate::{Column, ColumnId, Emit, Error, Filter, NO_ROW, Plan, Result, Table, filter};

/// Runs plans over a set of tables.
pub struct Executor<'a> {
    tables: &'a [Table],
    context: &'a Context<'a>,
    algorithm: Tuned,
    seed: u64,
}

/// What becomes of the rows of a join.
enum Destination<'a> {
    Count,
    Emit(Emit<'a>),
    /// They are the input of another join.
    Keep(&'a mut Vec<Part>),
}

impl<'a> Executor<'a> {
    /// Plans name `tables` by position.
    pub fn new(tables: &'a [Table], context: &'a Context<'a>) -> Self {
        Self { tables, context, algorithm: Method::Auto.tuned(), seed: 0 }
    }

    /// Joins with `algorithm`.
    #[must_use]
    pub fn with_algorithm(self, algorithm: Tuned) -> Self {
        Self { algorithm, ..self }
    }

    /// Hashes text with `seed`. If it is secret, nobody can prepare keys that collide.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Counts the rows of `plan` without producing them.
    pub fn count(&self, plan: &Plan) -> Result<u64> {
        match plan {
            Plan::Scan { table, filters } => {
                let rows = self.table(*table)?.rows;
                Ok(self.select(*table, filters)?.map_or(rows, |bits| bits.count_ones()) as u64)
            }
            Plan::Join { kind, inputs, on } => self.join(*kind, inputs, on, Destination::Count),
        }
    }

    /// Passes the rows of `plan` to `emit`, and returns their number. Memory does not depend on it.
    pub fn stream(&self, plan: &Plan, emit: Emit<'_>) -> Result<u64> {
        match plan {
            Plan::Scan { .. } => {
                let relation = self.materialise(plan)?;
                let mut emitter = Emitter::new([&relation.parts, &[]], emit, self.context.memory());
                emitter.extend((0..relation.rows as u32).map(|position| [position, NO_ROW]))?;
                Ok(emitter.finish()?)
            }
            Plan::Join { kind, inputs, on } => {
                self.join(*kind, inputs, on, Destination::Emit(emit))
            }
        }
    }

    fn materialise(&self, plan: &Plan) -> Result<Relation> {
        match plan {
            &Plan::Scan { table, ref filters } => {
                let selected = self.select(table, filters)?;
                let ids = selected.map(|bits| bits.row_ids(self.context)).transpose()?;
                let rows = ids.as_ref().map_or(self.table(table)?.rows, |ids| ids.len());
                Ok(Relation { rows, parts: vec![Part { table, ids }] })
            }
            Plan::Join { kind, inputs, on } => {
                let mut parts = Vec::new();
                let rows = self.join(*kind, inputs, on, Destination::Keep(&mut parts))?;
                Ok(Relation { rows: rows as usize, parts })
            }
        }
    }

    /// The rows that pass all filters, or `None` if there are no filters.
    fn select(&self, table: usize, filters: &[Filter]) -> Result<Option<BitVector>> {
        filters.iter().try_fold(None, |so_far: Option<BitVector>, &Filter { column, range }| {
            let column = self.column(ColumnId { table, column })?;
            let mut selected = filter::select(column, range, self.context)?;
            so_far.inspect(|so_far| selected.and(so_far));
            Ok(Some(selected))
        })
    }

    fn join(
        &self,
        kind: JoinKind,
        [left, right]: &[Plan; 2],
        on: &[[ColumnId; 2]],
        destination: Destination<'_>,
    ) -> Result<u64> {
        let (left, right) = (self.materialise(left)?, self.materialise(right)?);
        let key_columns = on.iter().map(|&[left_id, right_id]| {
            Ok([self.key_column(&left, left_id)?, self.key_column(&right, right_id)?])
        });
        let keys = key::encode(&key_columns.collect::<Result<Vec<_>>>()?, self.seed, self.context)?;
        let parts = [&*left.parts, if kind.keeps_right() { &right.parts } else { &[] }];
        if keys.bits <= u32::BITS {
            self.join_keys::<u32>(kind, keys, parts, destination)
        } else {
            self.join_keys::<u64>(kind, keys, parts, destination)
        }
    }

    fn join_keys<K: Key + TryFrom<u64>>(
        &self,
        kind: JoinKind,
        EncodedKeys { sides: [left, right], .. }: EncodedKeys,
        parts: [&[Part]; 2],
        destination: Destination<'_>,
    ) -> Result<u64> {
        let (context, memory) = (self.context, self.context.memory());
        let (left, right) = (Tuples::<K>::new(left, context)?, Tuples::new(right, context)?);
        let algorithm: &dyn Algorithm<K> = &self.algorithm;
        let join = Join::new(&left, &right).kind(kind).algorithm(algorithm).using(context);
        // Left rows without a key never reach the join, but some kinds return them.
        let keyless = || left.keyless().take_while(|_| kind.keeps_unmatched()).map(|l| [l, NO_ROW]);

        match destination {
            Destination::Count => Ok(join.count()? + keyless().count() as u64),
            Destination::Emit(emit) => {
                let mut emitters = join.feed(|| Emitter::new(parts, emit, memory))?;
                emitters[0].extend(keyless())?;
                emitters.into_iter().map(|emitter| Ok(emitter.finish()?)).sum()
            }
            Destination::Keep(kept) => {
                let rows = join.rows()?;
                let len = rows.len() + keyless().count();
                if len > sealstone_operators::MAX_ROWS {
                    return Err(sealstone_operators::Error::TooManyRows { rows: len }.into());
                }
                let position = |payload: K| payload.into() as u32;
                for (side, part) in
                    [0, 1].iter().flat_map(|&s| parts[s].iter().map(move |p| (s, p)))
                {
                    let joined =
                        rows.iter().map(|(l, r)| [position(l), r.map_or(NO_ROW, position)]);
                    let mut ids = memory.buffer(len)?;
                    for (id, positions) in ids.iter_mut().zip(joined.chain(keyless())) {
                        *id = part.id(positions[side]);
                    }
                    kept.push(Part { table: part.table, ids: Some(ids) });
                }
                Ok(len as u64)
            }
        }
    }

    fn key_column<'r>(&'r self, relation: &'r Relation, id: ColumnId) -> Result<KeyColumn<'r>> {
        let parts: Vec<_> = relation.parts.iter().filter(|part| part.table == id.table).collect();
        require(parts.len() == 1, "a key's table must appear once on its side of the join")?;
        Ok(KeyColumn { column: self.column(id)?, ids: parts[0].ids.as_deref() })
    }

    fn table(&self, table: usize) -> Result<&Table> {
        self.tables.get(table).ok_or(Error::Invalid("the plan names a table that is not there"))
    }

    fn column(&self, id: ColumnId) -> Result<&Column> {
        let column = self.table(id.table)?.columns.get(id.column);
        column.ok_or(Error::Invalid("the plan names a column that is not there"))
    }
}
