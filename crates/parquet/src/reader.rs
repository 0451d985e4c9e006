//! Reads a chunk a stretch at a time, in memory that does not depend on the chunk's length.

use alloc::sync::Arc;
use core::mem;
use core::ops::Range;

use sealstone_columnar::{Array, Growing, Text, Values};
use sealstone_operators::{Isa, Memory};

use crate::encoding::{Encoded, PLAIN, PLAIN_DICTIONARY, RLE_DICTIONARY};
use crate::error::OrDamaged;
use crate::metadata::{PageHeader, PageKind};
use crate::pages::Pages;
use crate::rows::{Dictionary, Form, Rows};
use crate::schema::Physical;
use crate::{Field, Kind, Result};

/// The rows of one column in one row group.
pub struct ChunkReader<'a> {
    source: Source<'a>,
    rows: usize,
    /// The first row of the next page.
    next_row: usize,
    dictionary: Entries,
    /// The rows that were last asked for, and their text.
    wanted: Rows,
    text: Option<Arc<Text>>,
    /// The last page, if only part of it was wanted.
    held: Rows,
    is_all_null: bool,
}

struct Source<'a> {
    pages: Pages<'a>,
    physical: Physical,
    form: Form,
    isa: Isa,
    memory: Memory,
}

/// What a dictionary page has held.
struct Entries {
    rows: Rows,
    text: Option<Arc<Text>>,
}

impl Entries {
    fn get(&self) -> Dictionary<'_> {
        match &self.text {
            Some(text) => Dictionary::Strings(text.spans(), text.bytes()),
            None => Dictionary::Numbers(&self.rows.numbers),
        }
    }
}

impl<'a> ChunkReader<'a> {
    pub(crate) fn new(
        pages: Pages<'a>,
        field: &Field,
        rows: usize,
        isa: Isa,
        memory: &Memory,
    ) -> Result<Self> {
        let is_all_null = field.kind == Kind::Null;
        let form = Form::of(field)?;
        let mut entries = Rows::new(form, memory)?;
        Ok(Self {
            source: Source { pages, physical: field.physical, form, isa, memory: memory.clone() },
            rows,
            next_row: 0,
            dictionary: Entries { text: take_text(&mut entries, form, memory)?, rows: entries },
            wanted: Rows::new(form, memory)?,
            text: None,
            held: Rows::new(form, memory)?,
            is_all_null,
        })
    }

    /// The values of `rows`, which follow any that have been read. Pages before them are passed over
    /// without being decrypted. Strings need not be UTF-8, and a decimal is an integer.
    ///
    /// # Panics
    ///
    /// If `rows` go back, or past the end of the row group.
    pub fn read(&mut self, rows: Range<usize>) -> Result<Array<'_>> {
        assert!(rows.end <= self.rows && rows.start + self.held.len() >= self.next_row);
        self.wanted.clear();
        self.text = None;
        if self.is_all_null {
            self.wanted.numbers.pad(rows.len(), 0)?;
            let zeros = &*self.wanted.numbers;
            return Ok(Array { validity: Some(zeros), ..Array::of(Values::U8(zeros)) });
        }
        self.take_held(&rows)?;
        while self.next_row < rows.end {
            self.next_page(&rows)?;
        }
        // A page with codes after one without is not usual, but allowed.
        if self.wanted.codes.len() < self.wanted.len() {
            self.wanted.look_up(self.dictionary.get())?;
        }

        let form = self.source.form;
        if !self.wanted.is_coded() {
            self.text = take_text(&mut self.wanted, form, &self.source.memory)?;
        }
        let Self { wanted, dictionary, text, .. } = self;
        let codes = wanted.is_coded().then_some(&*wanted.codes);
        let (values, text) = if wanted.is_coded() {
            (&dictionary.rows, &dictionary.text)
        } else {
            (&*wanted, &*text)
        };
        Ok(Array {
            values: text.as_ref().map_or_else(|| form.numbers(&values.numbers), Values::Text),
            codes,
            validity: (!wanted.validity.is_empty()).then_some(&*wanted.validity),
        })
    }

    fn next_page(&mut self, rows: &Range<usize>) -> Result<()> {
        let header = self.source.pages.header()?;
        match header.kind {
            PageKind::Other => return self.source.pages.skip(&header),
            PageKind::Dictionary => return self.read_dictionary(&header),
            PageKind::Data | PageKind::DataV2 => {}
        }
        let own = self.next_row..self.next_row + header.values;
        (own.end <= self.rows).or_damaged("the length of a page")?;
        self.next_row = own.end;
        self.held.clear();
        if own.is_empty() || own.end <= rows.start {
            return self.source.pages.skip(&header);
        }
        let entries = self.dictionary.rows.len();
        if own.start < rows.start || own.end > rows.end {
            self.source.decode(&header, entries, &mut self.held)?;
            return self.take_held(rows);
        }
        self.prepare(has_codes(&header), rows.len())?;
        self.source.decode(&header, entries, &mut self.wanted)
    }

    /// Adds those of `rows` that are in the held page.
    fn take_held(&mut self, rows: &Range<usize>) -> Result<()> {
        let first = self.next_row - self.held.len();
        let common = rows.start.max(first)..rows.end.min(self.next_row);
        if !common.is_empty() {
            self.prepare(self.held.is_coded(), rows.len())?;
            self.wanted.add_rows(&self.held, common.start - first, common.len())?;
        }
        Ok(())
    }

    /// Gets ready for more of `rows` wanted rows.
    fn prepare(&mut self, are_coded: bool, rows: usize) -> Result<()> {
        if !are_coded {
            if self.source.form == Form::Strings && self.wanted.bytes.is_empty() {
                let share =
                    self.source.pages.plain_bytes().div_ceil(self.rows).saturating_mul(rows);
                self.wanted.bytes.reserve(share)?;
            }
            let coded = self.wanted.codes.len();
            self.wanted.reserve(rows + coded, false)?;
            return self.wanted.look_up(self.dictionary.get());
        }
        self.wanted.reserve(rows, true)
    }

    fn read_dictionary(&mut self, header: &PageHeader) -> Result<()> {
        (self.next_row == 0).or_damaged("the place of a dictionary")?;
        let Source { pages, physical, form, isa, memory } = &mut self.source;
        let (data, count, entries) =
            (pages.open(header)?.values, header.values, &mut self.dictionary.rows);
        (count / 8 <= data.len()).or_damaged("a dictionary")?;
        entries.clear();
        entries.add_levels(None, count)?;
        let page = Encoded { data, encoding: PLAIN, physical: *physical, isa: *isa, memory };
        entries.add_values(page, [count; 2])?;
        self.dictionary.text = take_text(entries, *form, memory)?;
        Ok(())
    }
}

impl Source<'_> {
    /// Appends the rows of a page, whose dictionary has `entries`.
    fn decode(&mut self, header: &PageHeader, entries: usize, to: &mut Rows) -> Result<()> {
        let Self { physical, isa, ref memory, .. } = *self;
        let page = self.pages.open(header)?;
        let counts = [header.values, to.add_levels(page.levels, header.values)?];
        if has_codes(header) {
            return to.add_codes(page.values, counts, entries, isa);
        }
        let encoding = header.encoding;
        to.add_values(Encoded { data: page.values, encoding, physical, isa, memory }, counts)
    }
}

fn has_codes(header: &PageHeader) -> bool {
    matches!(header.encoding, PLAIN_DICTIONARY | RLE_DICTIONARY)
}

/// Moves the strings of `rows` out, if that is what it has.
fn take_text(rows: &mut Rows, form: Form, memory: &Memory) -> Result<Option<Arc<Text>>> {
    if form != Form::Strings {
        return Ok(None);
    }
    let spans = mem::replace(&mut rows.spans, Growing::new(memory)?);
    let bytes = mem::replace(&mut rows.bytes, Growing::new(memory)?);
    Ok(Some(Arc::new(Text::new(spans, bytes))))
}
