//! The native part of the Python package, `bfsiena._native`. It is private to the package.
//!
//! Whatever may wait is an [`operation::Operation`], which the blocking and the asyncio client each
//! drive in their own way. The thread that does the I/O never calls Python, so it needs no GIL and
//! is safe at the interpreter's exit.

mod bell;
mod broker;
mod client;
mod decode;
mod durable;
mod encode;
mod error;
mod filter;
mod operation;
mod received;
mod runtime;
mod simplify;
mod subscription;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<bell::Bell>()?;
    module.add_class::<broker::Broker>()?;
    module.add_class::<client::Client>()?;
    module.add_class::<durable::Durable>()?;
    module.add_class::<filter::Filter>()?;
    module.add_class::<operation::Operation>()?;
    module.add_class::<received::Message>()?;
    module.add_class::<subscription::Subscription>()?;
    module.add_function(wrap_pyfunction!(runtime::after_fork, module)?)
}
