//! A study on a server or a cluster.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use sealstone::remote::{self, Answer, GrantOptions};

use crate::actor::{Actor, lock};
use crate::errors::exception;
use crate::keys::{Key, TableKeys};
use crate::rows::{self, Named};
use crate::stream::Stream;

#[pyclass(frozen, module = "sealstone._native")]
pub(crate) struct Trust(pub(crate) remote::Trust);

#[pymethods]
impl Trust {
    #[new]
    fn new(
        is_insecure: bool,
        mrenclave: Option<&str>,
        collateral: Option<PathBuf>,
        statuses: Vec<String>,
        advisories: Vec<String>,
        wait: Option<u32>,
    ) -> PyResult<Self> {
        use remote::Trust;
        let mut trust = if is_insecure { Trust::insecure_simulation() } else { Trust::default() };
        trust = mrenclave.into_iter().try_fold(trust, Trust::with_mrenclave).map_err(exception)?;
        trust = collateral.into_iter().fold(trust, Trust::with_collateral);
        for status in statuses {
            trust = trust.with_status_allowed(&status).map_err(exception)?;
        }
        trust = advisories.iter().fold(trust, |trust, id| trust.with_advisory_allowed(id));
        let patience = wait.map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Self(patience.into_iter().fold(trust, Trust::with_patience)))
    }
}

#[pyclass(frozen, module = "sealstone._native")]
pub(crate) struct Study(Actor<remote::Study>);

fn result(answer: Answer) -> (Stream, Option<u32>) {
    (Stream::of(answer.batches), answer.threshold)
}

#[pymethods]
impl Study {
    #[new]
    fn new(
        py: Python<'_>,
        agreement: PathBuf,
        key: &Key,
        trust: &Trust,
        address: Option<String>,
        assumes_stopped: bool,
    ) -> PyResult<Self> {
        let (key, trust) = (key.0.clone(), trust.0.clone());
        let open = move || {
            let mut study = remote::Study::open(agreement, &key, trust, address.as_deref())?;
            if assumes_stopped {
                study.assume_stopped();
            }
            Ok(study)
        };
        Actor::start(py, open).map(Self)
    }

    fn run(
        &self,
        py: Python<'_>,
        name: String,
        parameters: Named,
    ) -> PyResult<(Stream, Option<u32>)> {
        self.0.call(py, move |study| study.run(&name, &rows::parameters(&parameters))).map(result)
    }

    fn own_tables(&self, py: Python<'_>, folder: PathBuf) -> PyResult<Vec<(String, PathBuf)>> {
        self.0.call(py, move |study| study.own_tables(folder))
    }

    fn grant(
        &self,
        py: Python<'_>,
        tables: Vec<(String, PathBuf)>,
        keys: Option<&TableKeys>,
        accepts_log_loss: bool,
    ) -> PyResult<Vec<(String, String)>> {
        let mut options = GrantOptions::default();
        options.keys = keys.map(|keys| keys.0.clone());
        options.accepts_log_loss = accepts_log_loss;
        self.0.call(py, move |study| study.grant(&tables, &options))
    }

    fn revoke(&self, py: Python<'_>, table: Option<String>) -> PyResult<()> {
        self.0.call(py, move |study| study.revoke(table.as_deref()))
    }

    fn log(&self, py: Python<'_>) -> PyResult<(Stream, Option<String>)> {
        self.0.call(py, remote::Study::log).map(|log| (Stream::of(vec![log.rows]), log.damage))
    }

    fn workers(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.0.call(py, |study| Ok(study.workers().into()))
    }

    fn distribute(
        &self,
        py: Python<'_>,
        name: String,
        parameters: Named,
        partitions: usize,
    ) -> PyResult<Run> {
        let start = move |study: &mut remote::Study| {
            study.distribute(&name, &rows::parameters(&parameters), partitions)
        };
        self.0.call(py, start).map(Run)
    }

    fn collect(
        &self,
        py: Python<'_>,
        run: &Run,
        blocks: Vec<PyBackedBytes>,
    ) -> PyResult<(Stream, Option<u32>)> {
        let run = run.0.clone();
        self.0.call(py, move |study| study.collect(&run, blocks)).map(result)
    }

    fn abandon(&self, py: Python<'_>, run: &Run) -> PyResult<()> {
        let run = run.0.clone();
        self.0.call(py, move |study| study.abandon(&run))
    }

    fn interrupt(&self) {
        self.0.interrupt();
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.close(py)
    }
}

#[pyclass(frozen, module = "sealstone._native")]
pub(crate) struct Run(remote::Run);

#[pymethods]
impl Run {
    fn stages(&self) -> Vec<(usize, Vec<usize>)> {
        self.0.stages().iter().map(|stage| (stage.tasks, stage.inputs.clone())).collect()
    }

    fn ticket(&self) -> Vec<u8> {
        self.0.ticket()
    }
}

/// It has no thread, and so works in the forked processes of an executor.
#[pyclass(frozen, module = "sealstone._native")]
pub(crate) struct Task(Mutex<remote::Task>);

#[pymethods]
impl Task {
    #[new]
    fn new(
        py: Python<'_>,
        address: &str,
        ticket: &[u8],
        stage: usize,
        task: usize,
    ) -> PyResult<Self> {
        let started = py.detach(|| remote::Task::start(address, ticket, stage, task));
        started.map(|task| Self(task.into())).map_err(exception)
    }

    fn send(&self, py: Python<'_>, block: &[u8]) -> PyResult<()> {
        py.detach(|| lock(&self.0).send(block)).map_err(exception)
    }

    fn receive(&self, py: Python<'_>) -> PyResult<Option<(Option<usize>, Vec<u8>)>> {
        let block = py.detach(|| lock(&self.0).receive()).map_err(exception)?;
        Ok(block.map(|block| (block.partition, block.bytes)))
    }
}
