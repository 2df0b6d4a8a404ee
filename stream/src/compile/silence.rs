//! Warns of a subscription that has stayed empty, if a sample at the brokers shows a likely cause.
//! Its filter is applied where events are published, so no lookout here could see what it refuses.

use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use bfsiena_client::sampler::Sampler;
use bfsiena_client::{Client, Filter};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::engine::{Epoch, Flow, Monitor, Ordered};
use crate::plan::{Node, Op, Since};
use crate::stream::Site;
use crate::{BoxError, Plan, ReportKind};

/// How long the end of a pipeline waits for a sample of the history that it has asked for.
const LAST_SAMPLE_WITHIN: Duration = Duration::from_secs(1);

struct Silence {
    sampler: Sampler,
    has_history: bool,
    /// What the subscription has read.
    read: Arc<Flow>,
    runtime: Handle,
    /// Has the one task that samples, until an event comes or that task has had its say.
    sampling: JoinSet<()>,
    monitor: Option<Monitor>,
}

/// Watches the source `node` at `site`, if it is a subscription with a filter.
pub fn watch(plan: &Plan, node: &Node, client: &Client, site: &Site) -> Option<()> {
    let Op::Subscribe { filter: Some(filter), since, .. } = &node.op else { return None };
    let start = since.map_or_else(SystemTime::now, Since::time);
    let sampler = Sampler::new(client, [&Filter::parse(filter).ok()?], start)?;
    let mut graph = site.graph.lock();
    let silence = Silence {
        sampler: sampler.with_aliases(plan.later_columns(node)),
        has_history: since.is_some(),
        read: graph.vertices[site.port.node].outside.clone()?,
        runtime: Handle::try_current().ok()?,
        sampling: JoinSet::new(),
        monitor: None,
    };
    graph.behind_sinks(site.port.node, silence);
    Some(())
}

impl Silence {
    fn is_waiting(&mut self) -> bool {
        if self.sampling.try_join_next().is_some() || self.read.events() > 0 {
            self.sampling = JoinSet::new();
        }
        !self.sampling.is_empty()
    }
}

impl Ordered for Silence {
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        self.monitor = Some(monitor.clone());
        let (sampler, read) = (self.sampler.clone(), self.read.clone());
        let sample = async move {
            let warnings = sampler.await_warnings().await;
            if read.events() == 0 {
                warnings.into_iter().for_each(|text| monitor.report(ReportKind::Warning, text));
            }
        };
        self.sampling.spawn_on(sample, &self.runtime);
        Ok(())
    }

    fn run(&mut self, _: &mut Epoch) -> Result<(), BoxError> {
        if !self.sampling.is_empty() {
            self.is_waiting();
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        let is_unexplained = self.is_waiting() && self.has_history;
        self.sampling = JoinSet::new();
        if let Some(monitor) = self.monitor.as_ref().filter(|_| is_unexplained) {
            let (sender, answer) = mpsc::channel();
            let (sampler, mut task) = (self.sampler.clone(), JoinSet::new());
            task.spawn_on(
                async move { drop(sender.send(sampler.warnings().await)) },
                &self.runtime,
            );
            let warnings = answer.recv_timeout(LAST_SAMPLE_WITHIN).ok().flatten();
            warnings.into_iter().flatten().for_each(|it| monitor.report(ReportKind::Warning, it));
        }
        Ok(())
    }
}
