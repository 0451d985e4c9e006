//! Decodes the columns of a morsel, each when it is first needed.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::{OnceCell, RefCell};
use core::ops::Range;

use sealstone_columnar::cell::{NULL, fits};
use sealstone_columnar::{Array, Column, MAX_DIGITS, Type, Values};
use sealstone_operators::Context;
use sealstone_sql::plan::{ROW_ID, Scan};
use spin::mutex::SpinMutex;

use super::{TASKS_PER_WORKER, dictionary};
use crate::cache::Slice;
use crate::error::require;
use crate::evaluate::Columns;
use crate::run::budget::{Budget, Reservation};
use crate::{Reader, Result, Settings, Table};

/// A larger morsel would leave the processor's cache.
pub(super) const MAX_MORSEL_ROWS: usize = 1 << 17;
/// Nor is a small table cut into shorter ones for the sake of more tasks.
const SHORT_MORSEL_ROWS: usize = 1 << 14;
/// What a value takes, in the mean, between its page and its packed column.
const VALUE_BYTES: usize = 6;

/// The tables of one statement.
pub(crate) struct Loader<'a> {
    tables: &'a [&'a dyn Table],
    pub(in crate::run) settings: Settings<'a>,
    budget: Budget<'a>,
    task_bytes: usize,
    /// For each table, what leaves each worker a few morsels.
    max_morsel_rows: Vec<usize>,
    /// What has been decoded for the sake of statistics, by its table, until a scan takes it.
    samples: SpinMutex<BTreeMap<(usize, Slice), Sample>>,
}

type Sample = (Arc<Column>, Reservation);

/// Consecutive rows of one group.
pub(super) struct Morsel<'m> {
    loader: &'m Loader<'m>,
    scan: &'m Scan,
    group: usize,
    rows: Range<usize>,
    /// These last from one morsel of a task to the next.
    readers: RefCell<Vec<Option<Box<dyn Reader + 'm>>>>,
    is_last: bool,
    columns: Vec<OnceCell<Arc<Column>>>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(tables: &'a [&'a dyn Table], settings: Settings<'a>) -> Self {
        settings.cache.inspect(|cache| cache.start_statement());
        let (budget, task_bytes) = (Budget::new(settings), settings.shares().task_bytes);
        let max_morsel_rows = Vec::from_iter(tables.iter().map(|table| {
            let rows = table.groups().iter().copied().fold(0, usize::saturating_add);
            let share = rows / (TASKS_PER_WORKER * settings.context.threads());
            share.clamp(SHORT_MORSEL_ROWS, MAX_MORSEL_ROWS).next_power_of_two()
        }));
        Self {
            tables,
            settings,
            budget,
            task_bytes,
            max_morsel_rows,
            samples: SpinMutex::default(),
        }
    }

    pub(in crate::run) fn budget(&self) -> Budget<'a> {
        self.budget.clone()
    }

    pub(super) fn context(&self) -> &Context<'_> {
        self.settings.context
    }

    pub(super) fn table(&self, scan: &Scan) -> &'a dyn Table {
        self.tables[scan.table]
    }

    /// A power of two, so that most statements find the same morsels in the cache.
    pub(super) fn morsel_rows(&self, scan: &Scan, group: usize) -> usize {
        let (table, rows) = (self.table(scan), self.table(scan).groups()[group].max(1));
        let bytes = |&(_, column): &(_, usize)| match kind_of(table, column) {
            Type::Text => VALUE_BYTES + table.text_bytes(group, column) / rows,
            _ => VALUE_BYTES,
        };
        let row_bytes = scan.columns.iter().map(bytes).fold(1, usize::saturating_add);
        let fitting = (2 * self.task_bytes / row_bytes).clamp(1, self.max_morsel_rows[scan.table]);
        1 << fitting.ilog2()
    }

    /// How many workers have room to read `scan` at once, judging by its longest row group.
    pub(super) fn max_workers(&self, scan: &Scan) -> usize {
        let table = self.table(scan);
        let longest = (0..table.groups().len()).max_by_key(|&group| table.groups()[group]);
        let columns = scan.columns.iter().filter(|column| column.1 != ROW_ID);
        let bytes: usize =
            columns.filter_map(|column| Some(table.reader_bytes(longest?, column.1))).sum();
        (self.settings.quarter_bytes() / bytes.max(1)).max(1)
    }

    pub(super) fn for_each_morsel(
        &self,
        scan: &Scan,
        group: usize,
        rows: Range<usize>,
        visit: &mut dyn FnMut(&Morsel<'_>) -> Result<()>,
    ) -> Result<()> {
        let readers = RefCell::new(scan.columns.iter().map(|_| None).collect());
        let mut morsel = Morsel {
            loader: self,
            scan,
            group,
            rows: 0..0,
            readers,
            is_last: false,
            columns: Vec::new(),
        };
        let step = self.morsel_rows(scan, group);
        for start in rows.clone().step_by(step) {
            self.settings.check_cancelled()?;
            morsel.rows = start..rows.end.min(start.saturating_add(step));
            morsel.is_last = morsel.rows.end == rows.end;
            morsel.columns = scan.columns.iter().map(|_| OnceCell::new()).collect();
            visit(&morsel)?;
        }
        Ok(())
    }
}

fn kind_of(table: &dyn Table, column: usize) -> Type {
    let contents =
        table.info().columns.get(column).and_then(|column| column.contents.as_ref().ok());
    contents.map_or(Type::Integer, |&(kind, ())| kind)
}

impl Morsel<'_> {
    pub(super) fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Keeps the columns that have been decoded for the scan that will need them.
    pub(super) fn keep_as_sample(&self) {
        for (index, column) in self.columns.iter().enumerate() {
            if let Some(column) = column.get().filter(|column| Arc::strong_count(column) == 1)
                && let Some(reservation) = self.loader.budget.try_reserve(column.bytes())
            {
                self.loader
                    .samples
                    .lock()
                    .insert((self.scan.table, self.slice(index)), (column.clone(), reservation));
            }
        }
    }

    fn slice(&self, index: usize) -> Slice {
        Slice {
            column: self.scan.columns[index].1,
            group: self.group,
            rows: [self.rows.start, self.rows.end],
        }
    }

    fn load(&self, index: usize) -> Result<Arc<Column>> {
        let (Loader { settings, budget, samples, .. }, slice) = (self.loader, self.slice(index));
        let table = self.loader.table(self.scan);
        if slice.column == ROW_ID {
            let first = table.groups()[..self.group].iter().sum::<usize>() + self.rows.start;
            return Ok(Column::sequence(first as i64, self.rows()).into());
        }
        let cache = settings.cache.zip(table.id());
        let cached = cache.and_then(|(cache, id)| cache.get(id, slice));
        if let Some(column) =
            cached.or_else(|| Some(samples.lock().remove(&(self.scan.table, slice))?.0))
        {
            return Ok(column);
        }
        let reader = &mut self.readers.borrow_mut()[index];
        if reader.is_none() {
            *reader = Some(table.open(self.group, slice.column, settings.context)?);
        }
        let array = reader.as_mut().expect("it has been opened").read(self.rows.clone())?;
        let column = Arc::new(self.pack(array, kind_of(table, slice.column), cache.is_some())?);
        if self.is_last {
            // The next column finds its buffers still in the processor's cache.
            *reader = None;
        }
        cache.inspect(|&(cache, id)| cache.offer(id, slice, &column, budget.free_bytes()));
        Ok(column)
    }

    /// A dictionary is worth making only for a column that `will_last`.
    fn pack(&self, array: Array<'_>, kind: Type, will_last: bool) -> Result<Column> {
        let Settings { context, seed, .. } = self.loader.settings;
        check_array(array, kind, self.rows())?;
        if let (Values::Text(text), None, true) = (array.values, array.codes, will_last)
            && let Some(column) = dictionary::encode(text, array.validity, seed, context)?
        {
            return Ok(column);
        }
        let column = Column::pack(array, context)?;
        let is_of_kind = |cell: i128| cell == NULL || fits(cell, kind);
        let all_fit = column
            .range()
            .is_some_and(|range| range.into_iter().all(|end| is_of_kind(end.into())))
            || (0..column.rows()).all(|row| {
                is_of_kind(column.cell(row)) && (column.cell(row) != NULL || !array.is_valid(row))
            });
        require(all_fit, "a column has a value that its type cannot hold").map(|()| column)
    }
}

/// Fails unless `array` can be `rows` values of `kind`.
fn check_array(array: Array<'_>, kind: Type, rows: usize) -> Result<()> {
    let has_rows = array.rows() == rows && array.validity.is_none_or(|valid| valid.len() == rows);
    require(has_rows, "a column must be as long as its table")?;
    require(
        !matches!(kind, Type::Decimal(scale) if scale > MAX_DIGITS),
        "a decimal has too many places",
    )?;
    let is_text = matches!(array.values, Values::Text(_));
    let is_float = matches!(array.values, Values::F32(_) | Values::F64(_));
    let is_all_null = || array.validity.is_some_and(|valid| !valid.contains(&1));
    let is_alike = is_text == (kind == Type::Text) && is_float == kind.is_float();
    require(is_alike || !is_text && is_all_null(), "a column's values must be of its type")
}

impl Columns for Morsel<'_> {
    #[inline]
    fn column(&self, index: usize) -> Result<&Arc<Column>> {
        match self.columns[index].get() {
            Some(column) => Ok(column),
            None => self.load(index).map(|column| self.columns[index].get_or_init(|| column)),
        }
    }
}
