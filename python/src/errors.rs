//! The library's errors as the exceptions of DB-API, and its notices as records of `logging`.

use pyo3::import_exception;
use pyo3::prelude::*;
use sealstone::{Error, ErrorKind, Notice};

import_exception!(sealstone.errors, DatabaseError);
import_exception!(sealstone.errors, DataError);
import_exception!(sealstone.errors, IntegrityError);
import_exception!(sealstone.errors, InterfaceError);
import_exception!(sealstone.errors, InternalError);
import_exception!(sealstone.errors, OperationalError);
import_exception!(sealstone.errors, ProgrammingError);
import_exception!(sealstone.errors, RefusedError);

pub(crate) fn exception(error: Error) -> PyErr {
    let arguments = (error.to_string(), format!("{:?}", error.kind()));
    match error.kind() {
        ErrorKind::InvalidArgument | ErrorKind::Sql => ProgrammingError::new_err(arguments),
        ErrorKind::Refused => RefusedError::new_err(arguments),
        ErrorKind::Data => DataError::new_err(arguments),
        ErrorKind::Constraint => IntegrityError::new_err(arguments),
        ErrorKind::Integrity | ErrorKind::Rollback => DatabaseError::new_err(arguments),
        _ => OperationalError::new_err(arguments),
    }
}

pub(crate) fn log(py: Python<'_>, notices: Vec<Notice>) -> PyResult<()> {
    for notice in notices {
        let logger = py.import("logging")?.call_method1("getLogger", ("sealstone",))?;
        logger.call_method1("warning", ("%s", notice.to_string()))?;
    }
    Ok(())
}
