//! A join whose result is row ids, by any algorithm of the operators.

use alloc::vec::Vec;

use sealstone_columnar::{Chunk, Column};
use sealstone_operators::join::{Algorithm, Tuned};
use sealstone_operators::{Join, JoinKind};
use sealstone_sql::expr::Expr;
use sealstone_sql::plan::{self, Node};

use super::Side;
use super::dictionary::Dictionary;
use super::emit::{Emit, Emitter};
use super::keys::{Code, Coding, Tuples, column_of};
use crate::Result;
use crate::run::Execution;
use crate::run::key_filter::KeyFilters;

struct Whole<'a> {
    kind: JoinKind,
    algorithm: Tuned,
    sides: &'a [(Chunk, Vec<Expr>); 2],
    /// The columns of each side's keys.
    columns: &'a [Vec<&'a Column>; 2],
    emit: Option<Emit<'a>>,
    execution: &'a Execution<'a>,
}

/// Gives equal codes to equal keys and to no others, since an algorithm cannot check its matches.
struct ExactCoding<'a> {
    coding: Coding,
    dictionary: Option<Dictionary<'a>>,
    /// The side from whose keys the codes are made.
    shorter: usize,
    /// The code after the last.
    spare: u64,
}

impl Execution<'_> {
    /// Runs the query, which is a join on keys alone, and returns the number of its rows.
    pub(crate) fn join_whole(&self, algorithm: Tuned, emit: Option<Emit<'_>>) -> Result<u64> {
        let plan = &self.query.plan;
        let Node::Join(join) = &plan.node else { unreachable!("it is a join") };
        let kind = match join.kind {
            plan::JoinKind::Left => JoinKind::Left,
            plan::JoinKind::Semi => JoinKind::Semi,
            plan::JoinKind::Anti => JoinKind::Anti,
            _ => JoinKind::Inner,
        };
        let store = |index: usize| -> Result<_> {
            let side = Side::new(&plan.inputs[index], join, index, self);
            let spool = self.collect(
                self.open(&plan.inputs[index], KeyFilters::default())?,
                &side.exprs,
                usize::MAX,
                None,
            )?;
            Ok((
                self.concatenate(spool.pieces, side.exprs.len(), self.settings.context)?,
                side.stored_keys(),
            ))
        };
        let sides = &[store(0)?, store(1)?];
        let columns = &sides
            .each_ref()
            .map(|(chunk, keys)| keys.iter().map(|key| column_of(key, chunk)).collect());
        Whole { kind, algorithm, sides, columns, emit, execution: self }.run()
    }
}

impl Whole<'_> {
    fn run(&self) -> Result<u64> {
        let shorter = usize::from(self.sides[1].0.rows < self.sides[0].0.rows);
        let (chunk, keys) = &self.sides[shorter];
        let coding = Coding::new(keys, chunk);
        // Such a join would take left rows that share the spare code for repeats of a key.
        let spares = if self.algorithm.method().needs_primary_key() {
            self.sides[0].0.rows as u64
        } else {
            0
        };
        let spare = coding.codes().and_then(|codes| u64::try_from(codes).ok());
        let exact = match spare.filter(|spare| spare.checked_add(spares).is_some()) {
            Some(spare) => ExactCoding { coding, dictionary: None, shorter, spare },
            None => {
                let dictionary =
                    Some(Dictionary::new(&self.columns[shorter], self.execution.memory())?);
                ExactCoding {
                    coding: Coding::HASHES,
                    dictionary,
                    shorter,
                    spare: chunk.rows as u64,
                }
            }
        };
        match u32::try_from(exact.spare + spares) {
            Ok(_) => self.join::<u32>(exact),
            Err(_) => self.join::<u64>(exact),
        }
    }

    fn join<K: Code>(&self, exact: ExactCoding<'_>) -> Result<u64> {
        let mut tuples =
            [self.tuples::<K>(&exact, exact.shorter)?, self.tuples(&exact, 1 - exact.shorter)?];
        tuples.swap(0, exact.shorter);
        drop(exact);

        let algorithm: &dyn Algorithm<K> = &self.algorithm;
        let join = Join::new(&*tuples[0], &*tuples[1]).kind(self.kind).algorithm(algorithm);
        let join = join.using(self.execution.settings.context);
        let Some(emit) = self.emit else { return Ok(join.count()?) };
        let emitters =
            join.feed(|| Emitter::new(self.kind.keeps_right(), emit, self.execution.memory()))?;
        emitters.into_iter().map(|emitter| Ok(emitter.finish()?)).sum()
    }

    /// A row that can have no match is left out, or gets the spare code if the result has it.
    fn tuples<K: Code>(&self, exact: &ExactCoding<'_>, side: usize) -> Result<Tuples<K>> {
        let (chunk, keys) = &self.sides[side];
        let step = u64::from(self.algorithm.method().needs_primary_key());
        Tuples::of(
            chunk,
            &|batch, evaluator| {
                let (mut codes, mut found) = exact.coding.encode(keys, batch, evaluator)?;
                if let Some(dictionary) = &exact.dictionary {
                    for (row, (code, found)) in
                        (batch.first_row()..).zip(codes.iter_mut().zip(&mut *found))
                    {
                        let known = (*found == 1)
                            .then(|| dictionary.code(&self.columns[side], row, *code))
                            .flatten();
                        (*code, *found) = known.map_or((0, 0), |code| (code, 1));
                    }
                }
                if side == 0 && self.kind.keeps_unmatched() {
                    for (row, (code, found)) in
                        (batch.first_row() as u64..).zip(codes.iter_mut().zip(&mut *found))
                    {
                        (*code, *found) =
                            (if *found == 1 { *code } else { exact.spare + step * row }, 1);
                    }
                }
                Ok((codes, found))
            },
            self.execution.settings.context,
            self.execution,
        )
    }
}
