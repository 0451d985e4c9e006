//! SQL for Rust programs.

mod batches;
mod catalog;
mod interrupt;
mod parameter;

use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use sealstone_files::input::ReadOptions;
use sealstone_runtime::{Kind, Runtime};
use sealstone_terminal::Notice;

use crate::config::Config;
use crate::error::Error;
use crate::inbox::Inbox;
use crate::keys::TableKeys;
pub use batches::Batches;
pub(crate) use catalog::Catalog;
pub use interrupt::InterruptHandle;
pub use parameter::Parameter;
pub(crate) use parameter::with_values;

/// Named tables, and a runtime that queries them.
///
/// ```
/// use std::sync::Arc;
///
/// use sealstone::arrow_array::cast::AsArray;
/// use sealstone::arrow_array::types::Float64Type;
/// use sealstone::arrow_array::{Int32Array, RecordBatch, RecordBatchIterator};
/// use sealstone::{Config, Database};
///
/// let people = RecordBatch::try_from_iter([("age", Arc::new(Int32Array::from(vec![12, 40, 65])) as _)])?;
/// let mut database = Database::new(&Config::default())?;
/// database.add_batches("people", RecordBatchIterator::new([Ok(people.clone())], people.schema()))?;
///
/// let result = database.query("SELECT avg(age) FROM people WHERE age >= 18")?;
/// assert_eq!(result[0].column(0).as_primitive::<Float64Type>().value(0), 52.5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Database {
    // These two are shared with the thread of a statement that streams.
    runtime: Arc<Runtime>,
    catalog: Arc<Catalog>,
    interrupt: InterruptHandle,
    inbox: Inbox,
}

impl Database {
    /// Starts the runtime.
    pub fn new(config: &Config) -> Result<Self, Error> {
        let inbox = Inbox::default();
        let mut catalog = Catalog::new(ReadOptions::default().with_notices(inbox.notices()));
        catalog.is_cached = true;
        Ok(Self {
            runtime: Arc::new(config.start(inbox.notices())?),
            catalog: Arc::new(catalog),
            interrupt: InterruptHandle::new(),
            inbox,
        })
    }

    /// The runtime that was started, which is never `Auto`. Only `Hw` protects data.
    pub fn runtime(&self) -> Kind {
        self.runtime.kind()
    }

    /// Makes `batches` the table `name`.
    pub fn add_batches(
        &mut self,
        name: &str,
        batches: impl RecordBatchReader,
    ) -> Result<(), Error> {
        self.catalog_mut().add_batches(name, batches).map_err(Error::of_setup)
    }

    /// Makes a CSV or Parquet file, a folder of such parts or a pattern that matches them, the table
    /// `name`. Each query reads from it the columns that it uses.
    pub fn add_path(&mut self, name: &str, path: impl AsRef<Path>) -> Result<(), Error> {
        self.catalog_mut().add_path(name, path.as_ref()).map_err(Error::of_setup)
    }

    /// As [`add_path`](Self::add_path), for a file of which more must be said.
    #[cfg(feature = "cli")]
    pub fn add_path_with(
        &mut self,
        name: &str,
        path: impl AsRef<Path>,
        reading: crate::Reading,
    ) -> Result<(), Error> {
        self.catalog_mut().add_path_with(name, path.as_ref(), reading.0).map_err(Error::of_setup)
    }

    /// As [`add_path`](Self::add_path), for encrypted Parquet whose `key` has 16, 24 or 32 bytes.
    ///
    /// Only the enclave decrypts it, but this process sees the key and the results.
    pub fn add_encrypted_path(
        &mut self,
        name: &str,
        path: impl AsRef<Path>,
        key: &[u8],
    ) -> Result<(), Error> {
        self.add_encrypted_path_with(name, path, TableKeys::new(key, &[])?)
    }

    /// The same, for files whose columns have keys of their own, or whose keys are wrapped.
    pub fn add_encrypted_path_with(
        &mut self,
        name: &str,
        path: impl AsRef<Path>,
        keys: TableKeys,
    ) -> Result<(), Error> {
        self.add_path(name, path)?;
        self.catalog_mut().set_keys(name, keys.0).map_err(Error::of_setup)
    }

    /// Frees a name for another table, and tells whether one had it.
    pub fn remove_table(&mut self, name: &str) -> bool {
        self.catalog_mut().remove(name)
    }

    /// Lets queries read columns of encrypted files that are in the clear or under AES-CTR. Anyone
    /// could have altered those, so by default that is an error.
    pub fn allow_unauthenticated(&mut self) {
        self.catalog_mut().allows_unauthenticated = true;
    }

    /// Makes each CSV file, Parquet file and folder in `folder` a table of its name.
    pub fn add_folder(&mut self, folder: impl AsRef<Path>) -> Result<(), Error> {
        self.catalog_mut().add_folder(folder.as_ref()).map_err(Error::of_setup)
    }

    /// Runs a statement. There is at least one batch, which has the schema even if it has no rows.
    pub fn query(&mut self, sql: &str) -> Result<Vec<RecordBatch>, Error> {
        self.query_with(sql, &[])
    }

    /// As [`query`](Self::query), with a value for each `$name`. The name of a `?` is its number, from 1.
    ///
    /// ```
    /// use sealstone::{Config, Database};
    ///
    /// let mut database = Database::new(&Config::default())?;
    /// database.add_folder(concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples"))?;
    /// let sql = "SELECT claim FROM claims WHERE amount > $least LIMIT $rows";
    /// let result = database.query_with(sql, &[("least", "99.50".into()), ("rows", 2.into())])?;
    /// assert_eq!(result[0].num_rows(), 2);
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    pub fn query_with(
        &mut self,
        sql: &str,
        parameters: &[(&str, Parameter)],
    ) -> Result<Vec<RecordBatch>, Error> {
        let sql = &with_values(sql, parameters);
        let mut batches = Vec::new();
        let mut keep = |batch| {
            batches.push(batch);
            Ok(())
        };
        self.interrupt.reset();
        let ran = self.catalog.query(sql, &self.runtime, &mut keep, &|| self.interrupt.check());
        ran.map_err(Error::of_statement)?;
        Ok(batches)
    }

    /// Runs a statement until its first batch has come, and returns the batches one by one. To drop
    /// them stops the statement.
    ///
    /// ```
    /// use sealstone::{Config, Database};
    ///
    /// let mut database = Database::new(&Config::default())?;
    /// database.add_folder(concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples"))?;
    /// let batches = database.stream("SELECT claim, amount FROM claims")?;
    /// assert_eq!(batches.schema().field(1).name(), "amount");
    /// for batch in batches {
    ///     println!("{} more rows", batch?.num_rows());
    /// }
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// Once a batch has waited a few milliseconds to be taken, the workers sleep. Nothing can sleep
    /// inside an enclave, so they are sent `SIGURG`, for which a handler is then installed. If the
    /// program handles or ignores that signal itself, it is left alone and the workers spin.
    pub fn stream(&mut self, sql: &str) -> Result<Batches<'_>, Error> {
        self.stream_with(sql, &[])
    }

    /// As [`stream`](Self::stream), with the `parameters` of [`query_with`](Self::query_with).
    pub fn stream_with(
        &mut self,
        sql: &str,
        parameters: &[(&str, Parameter)],
    ) -> Result<Batches<'_>, Error> {
        let runtime = self.runtime.clone();
        let catalog = self.catalog.clone();
        let sql = with_values(sql, parameters);
        Batches::start(&self.interrupt, &self.inbox, move |on_batch, watch| {
            catalog.query(&sql, &runtime, on_batch, watch)
        })
    }

    /// A handle with which another thread can stop this database's statements.
    pub fn interrupt_handle(&self) -> InterruptHandle {
        self.interrupt.clone()
    }

    /// The notices since the last call, such as that a column is read as text because of one value.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.inbox.take()
    }

    fn catalog_mut(&mut self) -> &mut Catalog {
        Arc::make_mut(&mut self.catalog)
    }
}
