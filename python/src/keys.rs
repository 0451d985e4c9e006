//! Keys, which Python can hold but never read, and encryption under them.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use sealstone::keys::{self, Zeroizing};
use sealstone::{Encryption, Reading};

use crate::actor::Actor;
use crate::errors::exception;
use crate::stream::Stream;

#[pyclass(frozen, module = "sealstone._native")]
pub(crate) struct Key(pub(crate) Zeroizing<Vec<u8>>);

#[pymethods]
impl Key {
    #[new]
    fn new(bytes: PyBackedBytes) -> Self {
        Self(bytes.to_vec().into())
    }

    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf, is_to_encrypt: bool) -> PyResult<Self> {
        let read = || if is_to_encrypt { keys::read_to_encrypt(path) } else { keys::read(path) };
        py.detach(read).map(Self).map_err(exception)
    }

    fn identity(&self) -> PyResult<String> {
        keys::identity(&self.0).map_err(exception)
    }
}

#[pyfunction]
pub(crate) fn keygen(py: Python<'_>, path: PathBuf) -> PyResult<()> {
    py.detach(|| keys::create(path)).map_err(exception)
}

#[pyclass(frozen, module = "sealstone._native")]
pub(crate) struct TableKeys(pub(crate) keys::TableKeys);

#[pymethods]
impl TableKeys {
    #[new]
    fn new(footer: &Key, columns: Vec<(String, PyRef<'_, Key>)>) -> PyResult<Self> {
        let columns = Vec::from_iter(columns.iter().map(|(name, key)| (name.as_str(), &key.0[..])));
        keys::TableKeys::new(&footer.0, &columns).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn wrapped(unwrap: Py<PyAny>) -> Self {
        Self(keys::TableKeys::wrapped(move |wrapped, master| {
            let ask = |py: Python<'_>| {
                let key = unwrap.call1(py, (wrapped, master)).map_err(|error| error.to_string())?;
                let key = key.extract::<PyBackedBytes>(py).map_err(|_| "it must return bytes")?;
                Ok(key.to_vec().into())
            };
            Python::try_attach(ask).unwrap_or_else(|| Err("the interpreter is ending".into()))
        }))
    }

    fn with_aad_prefix(&self, prefix: &str) -> Self {
        Self(self.0.clone().with_aad_prefix(prefix.as_bytes()))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct EncryptOptions {
    agreed: Option<(PathBuf, String)>,
    aad_prefix: Option<String>,
    compression: String,
    partition_by: Vec<String>,
    append: bool,
    flags: Vec<String>,
}

#[pyfunction]
pub(crate) fn encrypt(
    py: Python<'_>,
    input: PathBuf,
    output: PathBuf,
    key: &Key,
    options: EncryptOptions,
) -> PyResult<Stream> {
    let key = key.0.clone();
    let actor = Actor::start(py, move || {
        let mut encryption = Encryption::new(input, output, &key)?
            .with_compression(&options.compression)?
            .with_partitions(options.partition_by)
            .with_reading(Reading::of_flags(options.flags)?);
        if let Some((agreement, table)) = options.agreed {
            encryption = encryption.with_agreement(agreement, &table);
        }
        if let Some(prefix) = options.aad_prefix {
            encryption = encryption.with_aad_prefix(&prefix);
        }
        Ok(if options.append { encryption.appending() } else { encryption })
    })?;
    actor.call(py, |encryption| encryption.run()).map(|columns| Stream::of(vec![columns]))
}
