//! Copies the values of batches, to make a column of them.

use alloc::sync::Arc;

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use sealstone_operators::{Context, Memory, Result};

use crate::cell::NULL;
use crate::{Array, Cells, Column, Growing, Text, TextBuilder, Values, Vector};

/// A string of this length is copied only once, as those of a dictionary are, since many rows may share it.
pub(crate) const MIN_LONG_BYTES: usize = 512;

/// A column that grows.
pub struct Builder {
    /// The low 64 bits of each cell, or 0 for NULL.
    low: Growing<i64>,
    /// Whole cells, from the first wide one on for all rows.
    wide: Growing<i128>,
    /// From the first NULL on, for all rows.
    validity: Growing<u8>,
    strings: Option<Strings>,
    memory: Memory,
}

struct Strings {
    own: TextBuilder,
    /// Where strings last came from, and the cell here, plus one, of those that have been copied.
    source: Option<Arc<Text>>,
    of_dictionary: Growing<u32>,
    of_long: HashMap<usize, usize, FixedState>,
}

impl Builder {
    /// An empty one.
    pub fn new(memory: &Memory) -> Result<Self> {
        Ok(Self {
            low: Growing::new(memory)?,
            wide: Growing::new(memory)?,
            validity: Growing::new(memory)?,
            strings: None,
            memory: memory.clone(),
        })
    }

    /// Its length.
    #[inline]
    pub fn rows(&self) -> usize {
        self.low.len()
    }

    /// The memory that its values take.
    pub fn bytes(&self) -> usize {
        let text_bytes = self.strings.as_ref().map_or(0, |strings| strings.own.size().1);
        size_of_val(&*self.low) + size_of_val(&*self.wide) + self.validity.len() + text_bytes
    }

    /// Its cells, if none is wide or NULL.
    #[inline]
    pub fn as_plain(&self) -> Option<&[i64]> {
        (self.wide.is_empty() && self.validity.is_empty()).then_some(&self.low)
    }

    /// The cell of `row`, which can be [`NULL`].
    #[inline]
    pub fn cell(&self, row: usize) -> i128 {
        if self.validity.get(row) == Some(&0) {
            return NULL;
        }
        self.wide.get(row).copied().unwrap_or_else(|| self.low[row].into())
    }

    /// The string that `cell` refers to.
    #[inline]
    pub fn string(&self, cell: i128) -> &[u8] {
        self.strings.as_ref().map_or(&[], |strings| strings.own.get(cell as usize))
    }

    /// Clears the flag of each value of `vector` that is not the same as its row among `rows`.
    pub fn compare(&self, rows: &[u32], vector: &Vector<'_>, are_equal: &mut [u8]) {
        let (Some(cells), true) = (vector.as_narrow(), self.wide.is_empty()) else {
            let pairs = are_equal.iter_mut().zip(rows).enumerate();
            return pairs.for_each(|(position, (flag, &row))| {
                *flag &= u8::from(self.is_equal(row as usize, vector, position))
            });
        };
        let own = &*self.low;
        match vector.text.as_ref().zip(self.strings.as_ref()) {
            Some((text, strings)) => {
                let is_source =
                    strings.source.as_ref().is_some_and(|source| Arc::ptr_eq(source, text));
                let copies = if is_source { &*strings.of_dictionary } else { &[] };
                self.compare_by(rows, vector, are_equal, |row, position| {
                    let (own, cell) = (own[row] as usize, cells[position] as usize);
                    copies.get(cell).is_some_and(|&copy| copy as usize == own + 1)
                        || strings.own.get(own) == text.get(cell)
                });
            }
            None => self
                .compare_by(rows, vector, are_equal, |row, position| own[row] == cells[position]),
        }
    }

    /// The same, with `is_same` for a row and a position that are not NULL.
    #[inline(always)]
    fn compare_by(
        &self,
        rows: &[u32],
        vector: &Vector<'_>,
        are_equal: &mut [u8],
        is_same: impl Fn(usize, usize) -> bool,
    ) {
        let pairs = are_equal.iter_mut().zip(rows.iter().map(|&row| row as usize)).enumerate();
        match (&*self.validity, vector.valid.as_deref().unwrap_or_default()) {
            ([], []) => {
                pairs.for_each(|(position, (flag, row))| *flag &= u8::from(is_same(row, position)))
            }
            (own, theirs) => pairs.for_each(|(position, (flag, row))| {
                let are_null = [own.get(row), theirs.get(position)].map(|valid| valid == Some(&0));
                *flag &= u8::from(if are_null == [false; 2] {
                    is_same(row, position)
                } else {
                    are_null == [true; 2]
                });
            }),
        }
    }

    /// Whether `row` has the value that `vector` has at `position`. NULL equals NULL.
    #[inline]
    pub fn is_equal(&self, row: usize, vector: &Vector<'_>, position: usize) -> bool {
        match [self.cell(row), vector.cell(position)] {
            [a, b] if vector.text.is_some() && a != NULL && b != NULL => {
                self.string(a) == vector.string(b)
            }
            [a, b] => a == b,
        }
    }

    /// Adds the rows of `vector`.
    pub fn append(&mut self, vector: &Vector<'_>) -> Result<()> {
        let (start, valid) = (self.rows(), vector.valid.as_deref());
        let to = self.low.append(vector.rows())?;
        match (&vector.cells, &vector.text) {
            (Cells::Narrow(cells), Some(text)) => {
                let strings = match &mut self.strings {
                    Some(strings) => strings,
                    absent => absent.insert(Strings::new(&self.memory)?),
                };
                strings.copy(text, cells, valid, to)?;
            }
            (Cells::Narrow(cells), None) => to.copy_from_slice(cells),
            (Cells::Wide(_), _) => to.fill(0),
        }
        if !self.wide.is_empty() || matches!(vector.cells, Cells::Wide(_)) {
            let narrow = &self.low[self.wide.len()..];
            let to = self.wide.append(narrow.len())?;
            to.iter_mut().zip(narrow).for_each(|(to, &cell)| *to = cell.into());
            if let Cells::Wide(cells) = &vector.cells {
                self.wide[start..].copy_from_slice(cells);
            }
        }
        match valid.filter(|valid| valid.iter().fold(1, |all, one| all & one) == 0) {
            Some(valid) => self.validity.pad(start, 1).and_then(|()| self.validity.extend(valid)),
            None if self.validity.is_empty() => Ok(()),
            None => self.validity.pad(self.low.len(), 1),
        }
    }

    /// The column so far. This is left empty, and keeps its memory.
    pub fn finish(&mut self, context: &Context<'_>) -> Result<Column> {
        let values =
            if self.wide.is_empty() { Values::I64(&self.low) } else { Values::I128(&self.wide) };
        let validity = (!self.validity.is_empty()).then_some(&*self.validity);
        let mut column = Column::pack(Array { values, codes: None, validity }, context)?;
        if let Some(strings) = &mut self.strings {
            column.text = Some(Arc::new(strings.own.take(context.memory())?));
            strings.source = None;
        }
        self.low.truncate(0);
        self.wide.truncate(0);
        self.validity.truncate(0);
        Ok(column)
    }
}

impl Strings {
    fn new(memory: &Memory) -> Result<Self> {
        Ok(Self {
            own: TextBuilder::new(memory)?,
            source: None,
            of_dictionary: Growing::new(memory)?,
            of_long: HashMap::default(),
        })
    }

    /// Copies the strings of `cells`, and writes their cells here.
    fn copy(
        &mut self,
        text: &Arc<Text>,
        cells: &[i64],
        valid: Option<&[u8]>,
        to: &mut [i64],
    ) -> Result<()> {
        if !self.source.as_ref().is_some_and(|source| Arc::ptr_eq(source, text)) {
            let len = if text.is_dictionary() { text.len() } else { 0 };
            self.of_dictionary.reset(len)?.fill(0);
            self.of_long.clear();
            self.source = Some(text.clone());
        }
        let (spans, bytes, known) = (text.spans(), text.bytes(), &mut *self.of_dictionary);
        for (row, (to, &cell)) in to.iter_mut().zip(cells).enumerate() {
            let cell = cell as usize;
            let string = || spans.get(cell).map_or(&[][..], |span| span.of(bytes));
            *to = match known.get_mut(cell) {
                _ if valid.is_some_and(|valid| valid[row] == 0) => 0,
                Some(&mut own) if own > 0 => own as usize - 1,
                Some(own) => {
                    *own = self.own.push(string())? as u32 + 1;
                    *own as usize - 1
                }
                None if string().len() < MIN_LONG_BYTES => self.own.push(string())?,
                None => match self.of_long.get(&cell) {
                    Some(&own) => own,
                    None => *self.of_long.entry(cell).or_insert(self.own.push(string())?),
                },
            } as i64;
        }
        Ok(())
    }
}
