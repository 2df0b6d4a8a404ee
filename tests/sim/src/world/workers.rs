//! The workers that run a node's jobs. Time passes at each stage of a job, and inputs come meanwhile.

use std::collections::BTreeMap;
use std::time::Duration;

use bfsiena_broker::node::{Done, Job, Lane, Node};
use bfsiena_wire::Now;

use super::{Action, Host, World};

/// A lane, and which of its workers.
pub type Worker = (Lane, u8);

/// The workers of one host that are not idle.
#[derive(Default)]
pub struct Workers(BTreeMap<Worker, Stage>);

enum Stage {
    Woken,
    Taken(Job),
    Ran(Done),
}

impl Workers {
    pub fn are_idle(&self) -> bool {
        self.0.is_empty()
    }

    pub fn have_job(&self) -> bool {
        self.0.values().any(|stage| !matches!(stage, Stage::Woken))
    }

    /// Lets each worker of a node that crashes get as far as its disk allows.
    pub fn crash(&mut self, node: &Node, now: Now) {
        for ((lane, _), stage) in std::mem::take(&mut self.0) {
            let job = match stage {
                Stage::Woken => node.take_job(lane),
                Stage::Taken(job) => Some(job),
                Stage::Ran(_) => None,
            };
            job.map(|job| job.run(now));
        }
    }
}

impl World {
    /// Takes a worker to the next stage of its job.
    pub(super) fn step(&mut self, host: usize, worker: Worker) {
        let now = self.clock(host);
        let Host { node: Some(node), workers, .. } = &mut self.hosts[host] else { return };
        let next = match workers.0.remove(&worker).unwrap() {
            Stage::Woken => node.take_job(worker.0).map(Stage::Taken),
            Stage::Taken(job) => {
                *self.jobs.entry(worker.0).or_default() += 1;
                Some(Stage::Ran(job.run(now)))
            }
            Stage::Ran(done) => return node.complete(now, done),
        };
        next.into_iter().for_each(|stage| self.enter(host, worker, stage));
    }

    /// Several match at once, so their jobs end in any order.
    pub(super) fn wake_workers(&mut self, host: usize) {
        let more = [(Lane::Match, 1), (Lane::Match, 2)];
        for worker in Lane::ALL.map(|lane| (lane, 0)).into_iter().chain(more) {
            if let Host { node: Some(node), workers, .. } = &self.hosts[host]
                && !workers.0.contains_key(&worker)
                && node.has_job(worker.0)
            {
                self.enter(host, worker, Stage::Woken);
            }
        }
    }

    fn enter(&mut self, host: usize, worker: Worker, stage: Stage) {
        let is_disk = matches!(worker.0, Lane::Commit | Lane::Fetch | Lane::Save | Lane::Spool);
        let delay_us = match (is_disk, self.disk_rng.u8(..100)) {
            (false, _)
                if let (Some(time), Stage::Taken(_)) = (self.hosts[host].job_time, &stage) =>
            {
                time.as_micros() as u64
            }
            (true, 0) => 150_000,
            (true, 1..20) => 25_000,
            (true, 20..60) | (false, 1..10) => 1_000,
            (false, 0) => 10_000,
            _ => 50,
        };
        self.hosts[host].workers.0.insert(worker, stage);
        let run = self.hosts[host].run;
        self.plan(Duration::from_micros(delay_us), Action::Step { host, run, worker });
    }
}
