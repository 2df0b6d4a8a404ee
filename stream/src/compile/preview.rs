//! A plan whose results are only looked at: it publishes nothing, and touches no file or address.

use std::sync::Arc;

use bfsiena_client::Client;

use super::{Compiler, rows};
use crate::plan::{Node, Op, PlanError};
use crate::row::Rows;
use crate::{BoxError, Connectors, Input, Pipeline, Plan, Row, Stream};

/// Takes a sink's name and one of its rows as JSON. It is called on the pipeline's threads.
pub type OnRows = Arc<dyn Fn(&str, &str) -> Result<(), BoxError> + Send + Sync>;

/// Where the sources of a preview get their events.
#[derive(Debug)]
pub enum Supply<'a> {
    /// From subscriptions that never hold publishers back.
    Network(&'a Client),
    /// Each reads all of these.
    Sample(Arc<[Row]>),
}

pub(super) struct Preview<'a> {
    supply: Supply<'a>,
    on_rows: OnRows,
}

impl Pipeline {
    /// The pipeline of a plan, with other sources and sinks.
    #[doc(hidden)]
    pub fn preview(plan: &Plan, supply: Supply<'_>, on_rows: OnRows) -> Result<Self, PlanError> {
        plan.check_elsewhere()?;
        Compiler::compile(plan, None, Connectors::default(), Some(&Preview { supply, on_rows }))
    }
}

impl<'a> Preview<'a> {
    pub fn client(&self) -> Option<&'a Client> {
        if let Supply::Network(client) = self.supply { Some(client) } else { None }
    }

    pub fn source(&self, pipeline: &Pipeline, op: &Op) -> Result<Input<Row>, BoxError> {
        match (&self.supply, op) {
            (Supply::Sample(rows), _) => {
                let rows = rows.clone();
                Ok(pipeline.iter((0..rows.len()).map(move |at| rows[at].clone())))
            }
            (Supply::Network(client), Op::Subscribe { group: None, .. }) => {
                Ok(pipeline.subscribe(client).looking_on())
            }
            _ => Err("a preview cannot read a file or a queue, or join a group".into()),
        }
    }

    pub fn sink(&self, node: &Node, input: Stream<Row>) {
        let rows = match &node.op {
            Op::Publish { set, .. } if !set.is_empty() => with_constants(input, set),
            _ => input,
        };
        rows.show(&node.name, self.on_rows.clone());
    }
}

fn with_constants(input: Stream<Row>, set: &[(String, serde_json::Value)]) -> Stream<Row> {
    let (names, values): (Vec<_>, Vec<_>) =
        set.iter().map(|(name, value)| (name.clone(), value.to_string())).unzip();
    input.parallel(move |bundle, epoch| {
        let mut amended = Rows::default();
        for record @ (_, row) in &bundle.records {
            amended.push_for(record, epoch, |writer| {
                rows::amend(
                    writer,
                    row,
                    |_| true,
                    &names,
                    |at, writer| writer.json_value(values[at].as_bytes()),
                )
            })?;
        }
        Ok(amended.finish(bundle.progress))
    })
}
