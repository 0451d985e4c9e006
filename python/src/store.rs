//! The encrypted SQLite database.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyList, PyTuple};
use sealstone::store::{self, Options, Value};

use crate::actor::Actor;
use crate::database::Config;
use crate::errors::ProgrammingError;
use crate::keys::Key;
use crate::study::Trust;

/// A parameter, as the package passes it on.
#[derive(FromPyObject)]
enum Scalar {
    Integer(i64),
    Real(f64),
    Text(String),
    Blob(PyBackedBytes),
}

fn values(row: &[Option<Scalar>]) -> Vec<Value<'_>> {
    let values = row.iter().map(|value| match value {
        None => Value::Null,
        &Some(Scalar::Integer(integer)) => Value::Integer(integer),
        &Some(Scalar::Real(real)) => Value::Real(real),
        Some(Scalar::Text(text)) => Value::Text(text.into()),
        Some(Scalar::Blob(bytes)) => Value::Blob(bytes[..].into()),
    });
    values.collect()
}

fn object<'py>(py: Python<'py>, value: &Value<'_>) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Integer(integer) => integer.into_bound_py_any(py),
        Value::Real(real) => real.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Blob(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Expected {
    token: Option<String>,
    accept_rollback: bool,
    integrity_only: bool,
    read_only: bool,
}

impl Expected {
    fn options(self) -> PyResult<Options> {
        let token = self.token.map(|token| token.trim().parse()).transpose();
        let token = token.map_err(|error| ProgrammingError::new_err(format!("token: {error}")))?;
        let mut options = token.into_iter().fold(Options::default(), Options::with_token);
        if self.accept_rollback {
            options = options.with_rollback_accepted();
        }
        if self.integrity_only {
            options = options.with_integrity_only();
        }
        Ok(if self.read_only { options.with_read_only() } else { options })
    }
}

#[pyclass(frozen, module = "sealstone._native")]
pub(crate) struct Statement(store::Statement);

#[pymethods]
impl Statement {
    fn parameters(&self) -> Vec<String> {
        self.0.parameter_names().into()
    }

    fn columns(&self) -> Vec<String> {
        self.0.columns().into()
    }
}

#[pyclass(frozen, module = "sealstone._native")]
pub(crate) struct Store(Actor<store::Store>);

#[pymethods]
impl Store {
    #[new]
    fn new(
        py: Python<'_>,
        file: Option<(PathBuf, PyRef<'_, Key>)>,
        config: &Config,
        expected: Expected,
    ) -> PyResult<Self> {
        let options = expected.options()?.with_config(config.0.clone());
        let file = file.map(|(path, key)| (path, key.0.clone()));
        let open = move || match file {
            Some((path, key)) => store::Store::open(path, &key, &options),
            None => store::Store::in_memory(&options),
        };
        Actor::start(py, open).map(Self)
    }

    #[staticmethod]
    fn connect(
        py: Python<'_>,
        address: String,
        id: String,
        key: &Key,
        trust: &Trust,
        expected: Expected,
    ) -> PyResult<Self> {
        let (key, trust, options) = (key.0.clone(), trust.0.clone(), expected.options()?);
        Actor::start(py, move || store::Store::connect(&address, &id, &key, &trust, &options))
            .map(Self)
    }

    fn prepare(&self, py: Python<'_>, sql: String) -> PyResult<Statement> {
        self.0.call(py, move |store| store.prepare(&sql)).map(Statement)
    }

    fn query<'py>(
        &self,
        py: Python<'py>,
        statement: &Statement,
        row: Vec<Option<Scalar>>,
    ) -> PyResult<(Bound<'py, PyList>, i64)> {
        let statement = statement.0.clone();
        let (rows, last_row_id) = self.0.call(py, move |store| {
            Ok((store.query(&statement, &values(&row))?, store.last_row_id()))
        })?;
        let all = PyList::empty(py);
        for row in rows {
            py.check_signals()?;
            let objects = row.iter().map(|value| object(py, value));
            all.append(PyTuple::new(py, objects.collect::<PyResult<Vec<_>>>()?)?)?;
        }
        Ok((all, last_row_id))
    }

    fn execute(
        &self,
        py: Python<'_>,
        statement: &Statement,
        rows: Vec<Vec<Option<Scalar>>>,
    ) -> PyResult<(u64, i64)> {
        let statement = statement.0.clone();
        self.0.call(py, move |store| {
            let changes = rows.iter().map(|row| store.execute(&statement, &values(row)));
            Ok((changes.sum::<Result<_, _>>()?, store.last_row_id()))
        })
    }

    fn run_script(&self, py: Python<'_>, sql: String) -> PyResult<()> {
        self.0.call(py, move |store| store.run_script(&sql))
    }

    fn is_in_transaction(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.call(py, |store| Ok(store.is_in_transaction()))
    }

    fn token(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.0.call(py, |store| Ok(store.token().map(|token| token.to_string())))
    }

    fn interrupt(&self) {
        self.0.interrupt();
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.close(py)
    }
}
