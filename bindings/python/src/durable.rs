//! A durable subscription, by its name.

use bfsiena_client::{self as rust, DeadLetter};
use pyo3::prelude::*;

use crate::error::exception;
use crate::operation::Operation;
use crate::runtime::ProcessLocal;

#[pyclass(frozen, module = "bfsiena._native")]
pub struct Durable(pub ProcessLocal<rust::Durable>);

#[pymethods]
impl Durable {
    fn filters(&self) -> PyResult<Operation> {
        self.ask(|durable| async move { durable.filters().await })
    }

    fn dead_letters(&self) -> PyResult<Operation> {
        let fields = |DeadLetter { event, topic, filters, reason, attempts, .. }| {
            (event, topic, filters, reason, attempts)
        };
        self.ask(|durable| async move {
            Ok(durable.dead_letters().await?.into_iter().map(fields).collect::<Vec<_>>())
        })
    }

    fn resend(&self) -> PyResult<Operation> {
        self.ask(|durable| async move { durable.resend().await })
    }

    fn discard(&self) -> PyResult<Operation> {
        self.ask(|durable| async move { durable.discard().await })
    }

    fn delete(&self) -> PyResult<Operation> {
        self.ask(|durable| async move { durable.delete().await })
    }
}

impl Durable {
    fn ask<T, F>(&self, begin: impl FnOnce(rust::Durable) -> F) -> PyResult<Operation>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = Result<T, rust::Error>> + Send + 'static,
    {
        let call = begin(self.0.get()?.clone());
        Ok(Operation::new(async move { call.await.map_err(exception) }))
    }
}
