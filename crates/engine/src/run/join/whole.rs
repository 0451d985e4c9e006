//! A join of two whole tables by an algorithm of the operators, which may partition or sort them.

use alloc::vec::Vec;

use sealstone_operators::join::{Algorithm, Tuned};
use sealstone_operators::{Join, JoinKind};

use super::dictionary::Dictionary;
use super::keys::{Code, Coding, Tuples, keep_found};
use crate::expr::Expr;
use crate::run::View;
use crate::run::emit::Emitter;
use crate::run::relation::Relation;
use crate::{Emit, Result};

pub(crate) struct WholeJoin<'a> {
    pub(crate) kind: JoinKind,
    pub(crate) algorithm: Tuned,
    /// Columns of source 0, and of source 1.
    pub(crate) keys: [Vec<Expr>; 2],
    pub(crate) emit: Option<Emit<'a>>,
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

impl WholeJoin<'_> {
    /// Returns the number of rows.
    pub(crate) fn run(&self, view: View<'_>) -> Result<u64> {
        let sides = [0, 1].map(|source| Relation::whole(source, view));
        let shorter = usize::from(sides[1].rows() < sides[0].rows());
        let (keys, rows) = (&self.keys[shorter], sides[shorter].rows());
        let coding = Coding::new(keys, &sides[shorter], view)?;
        // Such a join would take left rows that share the spare code for repeats of a key.
        let spares =
            if self.algorithm.method().needs_primary_key() { sides[0].rows() as u64 } else { 0 };
        let exact = match coding.spare_code().filter(|spare| spare.checked_add(spares).is_some()) {
            Some(spare) => ExactCoding { coding, dictionary: None, shorter, spare },
            None => {
                let dictionary = Some(Dictionary::new(keys, rows, view)?);
                ExactCoding {
                    coding: coding.into_hashes(),
                    dictionary,
                    shorter,
                    spare: rows as u64,
                }
            }
        };
        match u32::try_from(exact.spare + spares) {
            Ok(_) => self.join::<u32>(exact, &sides, view),
            Err(_) => self.join::<u64>(exact, &sides, view),
        }
    }

    fn join<K: Code>(
        &self,
        exact: ExactCoding<'_>,
        sides: &[Relation; 2],
        view: View<'_>,
    ) -> Result<u64> {
        let encode = |side: usize| self.tuples::<K>(&exact, side, &sides[side], view);
        let mut tuples = [encode(exact.shorter)?, encode(1 - exact.shorter)?];
        tuples.swap(0, exact.shorter);
        drop(exact);

        let algorithm: &dyn Algorithm<K> = &self.algorithm;
        let join = Join::new(&*tuples[0], &*tuples[1]).kind(self.kind).algorithm(algorithm);
        let join = join.using(view.context());
        let Some(emit) = self.emit else { return Ok(join.count()?) };
        let emitters = join.feed(|| Emitter::new(self.kind.keeps_right(), emit, view.memory()))?;
        emitters.into_iter().map(|emitter| Ok(emitter.finish()?)).sum()
    }

    /// A row that can have no match is left out, or gets the spare code if the result has it.
    fn tuples<K: Code>(
        &self,
        exact: &ExactCoding<'_>,
        side: usize,
        rows: &Relation,
        view: View<'_>,
    ) -> Result<Tuples<K>> {
        let keys = &self.keys[side];
        Tuples::collect(rows, view, |evaluator, first, batch, to| {
            let (mut codes, mut found) = exact.coding.encode(keys, batch, evaluator)?;
            if let Some(dictionary) = &exact.dictionary {
                for (row, (code, found)) in (first..).zip(codes.iter_mut().zip(&mut *found)) {
                    let known = (*found == 1).then(|| dictionary.code(keys, row, *code)).flatten();
                    (*code, *found) = known.map_or((0, 0), |code| (code, 1));
                }
            }
            if side == 0 && self.kind.keeps_unmatched() {
                let step = u64::from(self.algorithm.method().needs_primary_key());
                for (row, (code, found)) in (first as u64..).zip(codes.iter_mut().zip(&mut *found))
                {
                    (*code, *found) =
                        (if *found == 1 { *code } else { exact.spare + step * row }, 1);
                }
            }
            keep_found(&codes, &found, first, to, evaluator)
        })
    }
}
