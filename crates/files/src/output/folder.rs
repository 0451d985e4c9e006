//! Writes a table as Parquet parts in `key=value` folders, or adds such parts to one.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use rayon::prelude::*;
use sealstone_engine::{annotations, folder_name};
use sealstone_parquet::MAX_PARTS;
use sealstone_protocol::sql::Type;
use sealstone_terminal::quote;

use super::Pages;
use super::fields::column_as_text;
use super::parquet::Parquet;
use crate::arrays::take;
use crate::field_metadata::{sql_type, type_name};
use crate::input::folders;
use crate::staging::Staging;

/// Rows wait for more of their part until all that wait take this much.
const MAX_WAITING_BYTES: usize = 256 << 20;

/// As most file systems have it.
const MAX_NAME_BYTES: usize = 255;

/// Takes batches of rows. The parts appear when this is finished, and otherwise never.
pub struct FolderWriter {
    folder: PathBuf,
    staging: Staging,
    pages: Pages,
    /// The position and the type of each column that is stored in folders, from the outermost on.
    keys: Vec<(usize, Type)>,
    /// The positions of the others, and their schema.
    others: Vec<usize>,
    schema: SchemaRef,
    /// The name of every new part, which no part has had.
    file_name: String,
    old_parts: usize,
    parts: Vec<Part>,
    /// The position of each among those, by its folder.
    known: HashMap<String, usize>,
    waiting_bytes: usize,
}

struct Part {
    /// Within the table, with `/` after each name.
    folder: String,
    encoder: Option<Parquet>,
    waiting: Vec<RecordBatch>,
}

impl FolderWriter {
    /// Rows of `schema` go to `folder`, which may have parts already, into folders for the columns at `keys`.
    pub fn create(folder: &Path, schema: &Schema, keys: &[usize], pages: Pages) -> Result<Self> {
        let key = |&position: &usize| {
            let field = schema.field(position);
            let kind = sql_type(field).filter(|_| type_name(field) != "binary");
            Ok((
                position,
                kind.with_context(|| {
                    format!(
                        "{} is {}, which cannot name a folder",
                        quote(field.name()),
                        type_name(field)
                    )
                })?,
            ))
        };
        let others =
            Vec::from_iter((0..schema.fields().len()).filter(|position| !keys.contains(position)));
        ensure!(!others.is_empty(), "at least one column must stay in the files");
        ensure!(
            others.len() + keys.len() == schema.fields().len(),
            "a column can name only one level of folders"
        );
        let old = if folders::has_entries(folder) { folders::parts(folder)? } else { Vec::new() };
        let number = |part: &folders::PartPath| {
            part.path.file_stem()?.to_str()?.strip_prefix("part-")?.parse::<u32>().ok()
        };
        let next = old.iter().filter_map(number).max().map_or(0, |last| u64::from(last) + 1);
        Ok(Self {
            folder: folder.into(),
            staging: Staging::new(folder)
                .with_context(|| format!("cannot write {}", folder.display()))?,
            pages,
            keys: keys.iter().map(key).collect::<Result<_>>()?,
            schema: Arc::new(schema.project(&others)?),
            others,
            file_name: format!("part-{next:05}.parquet"),
            old_parts: old.len(),
            parts: Vec::new(),
            known: HashMap::new(),
            waiting_bytes: 0,
        })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let as_text = |&(key, _): &(usize, Type)| {
            column_as_text(batch.schema_ref().field(key), batch.column(key))
        };
        let keys = self.keys.iter().map(as_text).collect::<Result<Vec<_>>>()?;
        let (mut groups, mut values) = (HashMap::<Vec<_>, Vec<u32>>::new(), Vec::new());
        for row in 0..batch.num_rows() {
            values.clear();
            values.extend(keys.iter().map(|key| key.is_valid(row).then(|| key.value(row))));
            match groups.get_mut(&values) {
                Some(rows) => rows.push(row as u32),
                None => _ = groups.insert(values.clone(), vec![row as u32]),
            }
        }
        for (values, rows) in groups {
            let arrays = self.others.iter().map(|&column| take(batch.column(column), &rows));
            let rows = RecordBatch::try_new(self.schema.clone(), arrays.collect::<Result<_>>()?)?;
            self.waiting_bytes += rows.get_array_memory_size();
            self.part(batch.schema_ref(), &values)?.waiting.push(rows);
        }
        if self.waiting_bytes > MAX_WAITING_BYTES {
            self.write_waiting(Parquet::flush)
        } else {
            Ok(())
        }
    }

    /// The part for rows of `schema` whose keys have these `values`.
    fn part(&mut self, schema: &Schema, values: &[Option<&str>]) -> Result<&mut Part> {
        let names = self
            .keys
            .iter()
            .zip(values)
            .map(|(&(key, _), &value)| folder_name(schema.field(key).name(), value) + "/");
        let folder = String::from_iter(names);
        if let Some(long) = folder.split('/').find(|name| name.len() > MAX_NAME_BYTES) {
            bail!(
                "the folder {} would have a name longer than the limit of {MAX_NAME_BYTES} bytes",
                quote(long)
            );
        }
        let index = *self.known.entry(folder.clone()).or_insert(self.parts.len());
        if index == self.parts.len() {
            ensure!(
                self.old_parts + index < MAX_PARTS,
                "the table would have more parts than the limit of {MAX_PARTS}; partition it by columns with fewer values"
            );
            self.parts.push(Part { folder, encoder: None, waiting: Vec::new() });
        }
        Ok(&mut self.parts[index])
    }

    /// Writes the rows that wait, and after those of each part what `end` gives.
    fn write_waiting(&mut self, end: fn(&mut Parquet) -> Result<Vec<u8>>) -> Result<()> {
        let Self {
            ref staging, ref pages, ref keys, ref schema, ref file_name, ref mut parts, ..
        } = *self;
        let write = |part: &mut Part| {
            let encoder = match &mut part.encoder {
                Some(encoder) => encoder,
                none => {
                    let lines = keys
                        .iter()
                        .zip(part.folder.split('/'))
                        .map(|(&(key, kind), name)| annotations::line(key, kind, name));
                    let encoder = none.insert(Parquet::new(schema, pages)?);
                    encoder.annotate(annotations::PARTITIONS, lines.collect());
                    encoder
                }
            };
            let mut file = staging.append(&format!("{}{file_name}", part.folder))?;
            for batch in part.waiting.drain(..) {
                file.write_all(&encoder.encode(&batch)?)?;
            }
            anyhow::Ok(file.write_all(&end(encoder)?)?)
        };
        parts
            .par_iter_mut()
            .try_for_each(write)
            .with_context(|| format!("cannot write {}", self.folder.display()))?;
        self.waiting_bytes = 0;
        Ok(())
    }

    /// Writes the rest, and puts the parts in their folder. A new table without rows gets a part all the
    /// same, for its `schema`.
    pub fn finish(mut self, schema: &Schema) -> Result<()> {
        if self.parts.is_empty() && self.old_parts == 0 {
            self.part(schema, &vec![None; self.keys.len()])?;
        }
        self.write_waiting(Parquet::finish)?;
        let paths = Vec::from_iter(
            self.parts.iter().map(|part| format!("{}{}", part.folder, self.file_name)),
        );
        self.staging
            .commit(&paths)
            .with_context(|| format!("cannot write {}", self.folder.display()))
    }
}
