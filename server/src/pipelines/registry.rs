//! A broker's pipelines by name, from their start to their end.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bfsiena_broker::Address;
use bfsiena_client::Client;
use bfsiena_stream::checkpoint::Legacy;
use bfsiena_stream::plan::Op;
use bfsiena_stream::{Pipeline, Plan, Stats};
use bfsiena_wire::{Caller, Mandate};
use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;

use super::calls::{Deploy, Deployed, Listed};
use super::entry::{Entry, Estate, Stage, Token};
use super::run::{Fault, HELD_BACK, Run, Unclean};
use super::shelf::Shelf;
use super::{check_deployable, strain};
use crate::process::state_budget_bytes;
use crate::{Config, PipelineAllow};

/// Each has threads of its own. Those that have ended count until they are stopped.
pub const MAX_PIPELINES: usize = 64;
/// After a passing fault, the pause before the next try doubles from the first to the second.
const RETRY_AFTER: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(16)];
const WEIGH_EVERY: Duration = Duration::from_millis(200);

pub struct Registry {
    broker: Address,
    /// The folder of the shelves, if the broker has a data folder.
    root: Option<PathBuf>,
    state_limit_bytes: u64,
    /// What all pipelines together may hold.
    budget_bytes: u64,
    allowed: Vec<PipelineAllow>,
    entries: Mutex<BTreeMap<String, Entry>>,
}

/// The plan on a shelf, its text and its owner.
type Stored = Result<(Plan, String, String), String>;

/// A pipeline that is ready to start.
struct Built {
    pipeline: Pipeline,
    client: Client,
    state_limit_bytes: u64,
}

impl Registry {
    pub fn new(broker: Address, config: &Config) -> Self {
        Self {
            broker,
            root: config.broker.data.as_ref().map(|data| data.join("pipelines")),
            state_limit_bytes: config.pipeline_state_limit,
            budget_bytes: state_budget_bytes(),
            allowed: config.pipeline_allow.clone(),
            entries: Mutex::default(),
        }
    }

    /// Lists the pipelines of the data folder, and returns the tasks that start them.
    pub async fn restore_all(self: &Arc<Self>) -> JoinSet<()> {
        let (root, mut tasks) = (self.root.clone(), JoinSet::new());
        let found = blocking(move || {
            let shelves = root.as_deref().map_or(Ok(Vec::new()), Shelf::all)?;
            Ok(shelves.into_iter().map(|shelf| (load(&shelf), shelf)).collect::<Vec<_>>())
        });
        let found = found.await.inspect_err(|error| tracing::error!("no pipelines: {error}"));
        for (mut stored, shelf) in found.unwrap_or_default() {
            let mut entries = self.entries.lock();
            if stored.as_ref().is_ok_and(|(plan, ..)| entries.contains_key(plan.name())) {
                stored = Err("another folder has a pipeline of the same name".into());
            }
            let (name, plan, owner) = match &stored {
                Ok((plan, text, owner)) => (plan.name().to_owned(), text.clone(), owner.clone()),
                Err(_) => (shelf.name(), String::new(), String::new()),
            };
            let entry = Entry { shelf: Some(shelf.clone()), ..Entry::new(plan, owner) };
            tasks.spawn(self.clone().restore(name.clone(), entry.token.clone(), shelf, stored));
            entries.insert(name, entry);
        }
        tasks
    }

    pub async fn deploy(
        self: &Arc<Self>,
        deploy: Deploy,
        caller: &Caller,
    ) -> Result<Deployed, String> {
        let Deploy { plan: text, replace } = deploy;
        let (plan, text) = blocking(move || Ok((read(&text)?, text))).await?;
        let has_history =
            plan.nodes.iter().any(|node| matches!(node.op, Op::Subscribe { since: Some(_), .. }));
        let (name, built) = (plan.name().to_owned(), self.build(plan, &caller.user).await?);
        let state_limit_bytes = built.state_limit_bytes;

        // The old one goes first: side by side, both would publish a result for the same event.
        let entry = Entry::new(text.clone(), caller.user.to_string());
        let token = entry.token.clone();
        let old = self.reserve(&name, entry, replace, caller)?;
        let note = if old.is_some() { "; the pipeline that it replaces has stopped" } else { "" };
        let estate = match old {
            Some(old) => old.bequeath(&name, &caller.user).await,
            None => Estate::default(),
        };
        let launched = match estate.shelf {
            Some(shelf) if estate.is_whole && estate.is_stopping => {
                let reason = format!(
                    "`{name}` takes no more events, but has yet to finish its last checkpoint; \
                     deploy again in a moment, or stop it to start with nothing"
                );
                self.fail(&name, shelf, &reason);
                return Err(reason);
            }
            Some(shelf) if estate.is_whole => {
                strain::note(&shelf, 0).await;
                let launched = self.launch(&name, built, Some((shelf.clone(), text)), None).await;
                launched.inspect_err(|fault| self.fail(&name, shelf, &fault.reason))
            }
            old => {
                let fresh = (built, text, &*caller.user);
                let launched = self.launch_afresh(&name, fresh, old, estate.legacy).await;
                launched.inspect_err(|_| drop(self.entries.lock().remove(&name)))
            }
        };
        let run = launched.map_err(|fault| format!("{}{note}", fault.reason))?;
        let sequel = match has_history {
            true => "history makes it anew, so rows of the past come again",
            false => {
                "its windows lack what came before, and take no more corrections; to count all \
                 again, replace with --since"
            }
        };
        let dropped = run.running.dropped().iter().map(|operator| {
            format!("the state of `{operator}` does not fit, and is dropped: {sequel}")
        });
        let warnings: Vec<_> = dropped.chain(estate.warnings).collect();
        warnings.iter().for_each(|warning| tracing::warn!(pipeline = name, "{warning}"));
        tracing::info!(pipeline = name, "deployed");
        let unanswered = run.running.unanswered();
        tokio::spawn(self.clone().supervise(name, token, Ok(run)));
        Ok(Deployed { unanswered, state_limit_bytes, warnings })
    }

    pub fn list(&self, caller: &Caller) -> Vec<Listed> {
        let listed = |(name, Entry { plan, owner, stage, .. }): (&String, &Entry)| {
            let (state, stats, error) = match stage {
                Stage::Starting => ("starting", Stats::default(), None),
                Stage::Running(run) => ("running", run.running.stats(), None),
                Stage::Ended { stats, error: None } => ("finished", stats.clone(), None),
                Stage::Ended { stats, error } => ("failed", stats.clone(), error.clone()),
            };
            let user = Some(owner.clone()).filter(|owner| !owner.is_empty());
            Listed {
                name: name.clone(),
                user,
                state: state.into(),
                error,
                stats,
                plan: plan.clone(),
            }
        };
        let entries = self.entries.lock();
        entries.iter().filter(|(_, entry)| entry.is_open_to(caller)).map(listed).collect()
    }

    pub async fn stop(&self, name: &str, caller: &Caller) -> Result<(), String> {
        let entry = self.remove(name, caller)?;
        let stopped = entry.stop(name).await.map_err(|unclean| match unclean {
            Unclean::HeldBack => format!("`{name}`: {HELD_BACK}"),
            Unclean::Failed(reason) => {
                let loss = "what it had not delivered is dropped, with any events behind that";
                tracing::error!(pipeline = name, "stopped, and {loss}");
                format!("`{name}` is stopped, and {loss}: {reason}")
            }
        });
        clear(entry.shelf).await.and(stopped)
    }

    pub async fn stop_all(&self) {
        let entries = std::mem::take(&mut *self.entries.lock());
        let stop = |(name, entry): (String, Entry)| async move { entry.stop(&name).await };
        entries.into_iter().map(stop).collect::<JoinSet<_>>().join_all().await;
    }

    /// Takes a name for a deployment, and returns what had it.
    fn reserve(
        &self,
        name: &str,
        entry: Entry,
        replace: bool,
        caller: &Caller,
    ) -> Result<Option<Entry>, String> {
        let mut entries = self.entries.lock();
        if entries.get(name).is_some_and(|entry| !entry.is_open_to(caller)) {
            return Err(format!(
                "another user has a pipeline `{name}`; give this one another name"
            ));
        }
        match entries.get(name).map(|entry| &entry.stage) {
            Some(Stage::Starting) => Err(still_starting(name)),
            Some(_) if !replace => {
                Err(format!("there is already a pipeline `{name}`; stop it, or use --replace"))
            }
            None if entries.len() >= MAX_PIPELINES => {
                Err(format!("a broker holds at most {MAX_PIPELINES} pipelines; stop one first"))
            }
            _ => Ok(entries.insert(name.into(), entry)),
        }
    }

    async fn build(&self, plan: Plan, owner: &str) -> Result<Built, String> {
        let state_limit_bytes = plan.state_limit.unwrap_or(u64::MAX).min(self.state_limit_bytes);
        let connect = Client::connect(self.broker.clone()).name(plan.name());
        let client =
            connect.acting_for(None, Mandate::Deputy(owner.into())).await.map_err(reason)?;
        let own = client.clone();
        let allowances = self.allowed.iter().filter_map(|allow| allow.for_user(owner));
        let connectors = bfsiena_connectors::within(allowances.collect());
        let pipeline = blocking(move || {
            Pipeline::from_plan_with(&plan, Some(&own), &connectors).map_err(reason)
        });
        let pipeline = pipeline.await?.state_limit(state_limit_bytes);
        Ok(Built { pipeline, client, state_limit_bytes })
    }

    /// Starts a pipeline whose name is reserved, and keeps its plan on its shelf. It goes on from
    /// what fits of the checkpoint there, or else of `legacy`.
    async fn launch(
        &self,
        name: &str,
        Built { pipeline, client, .. }: Built,
        kept: Option<(Shelf, String)>,
        legacy: Option<Legacy>,
    ) -> Result<Arc<Run>, Fault> {
        let folder = kept.iter().map(|(shelf, _)| shelf.path());
        let running =
            folder.fold(pipeline.succeeding(legacy), Pipeline::checkpoint).start().await?;
        let shelf = kept.as_ref().map(|(shelf, _)| shelf.clone());
        let is_new = |(shelf, text): &(Shelf, String)| shelf.plan().as_ref() != Ok(text);
        blocking(move || {
            kept.filter(is_new).map_or(Ok(()), |(shelf, text)| shelf.keep_plan(&text))
        })
        .await?;
        let run = Arc::new(Run { running, client, shelf: shelf.clone() });
        self.set(name, shelf, Stage::Running(run.clone()));
        Ok(run)
    }

    /// Starts on a new shelf, in place of an `old` one. If that fails, nothing is left of either.
    async fn launch_afresh(
        &self,
        name: &str,
        (built, text, owner): (Built, String, &str),
        old: Option<Shelf>,
        legacy: Option<Legacy>,
    ) -> Result<Arc<Run>, Fault> {
        clear(old).await?;
        let (root, owner) = (self.root.clone(), owner.to_owned());
        let create = move |root: PathBuf| {
            let shelf = Shelf::create(&root)?;
            shelf.keep_owner(&owner).map(|()| shelf)
        };
        let shelf = blocking(move || root.map(create).transpose()).await?;
        let launched = self.launch(name, built, shelf.clone().zip(Some(text)), legacy).await;
        if launched.is_err() {
            let _ = clear(shelf).await;
        }
        launched
    }

    async fn restore(self: Arc<Self>, name: String, token: Token, shelf: Shelf, stored: Stored) {
        let launched = self.relaunch(&name, shelf, stored).await;
        tokio::spawn(self.supervise(name, token, launched));
    }

    async fn relaunch(&self, name: &str, shelf: Shelf, stored: Stored) -> Result<Arc<Run>, Fault> {
        let (plan, text, owner) = stored?;
        let own = shelf.clone();
        blocking(move || strain::check(&own)).await?;
        let run =
            self.launch(name, self.build(plan, &owner).await?, Some((shelf, text)), None).await?;
        tracing::info!(pipeline = name, "restored");
        Ok(run)
    }

    /// Follows a deployment to its end. After a passing fault it goes on from its checkpoint.
    async fn supervise(
        self: Arc<Self>,
        name: String,
        token: Token,
        mut launched: Result<Arc<Run>, Fault>,
    ) {
        let [mut pause, longest_pause] = RETRY_AFTER;
        loop {
            let (stats, fault) = match launched {
                // Dropping it stops one that started while the broker was shutting down.
                Ok(_) if self.with_entry(&name, &token, |_| ()).is_none() => return,
                Ok(run) => {
                    let outcome = tokio::select! {
                        outcome = run.follow() => outcome,
                        fault = self.outgrown_by(&run) => {
                            let _ = run.stop(&name).await;
                            Err(fault)
                        }
                    };
                    (run.running.stats(), outcome.err())
                }
                Err(fault) => (Stats::default(), Some(fault)),
            };
            let shelf = self.with_entry(&name, &token, |entry| entry.end(&name, stats, fault));
            let Some(shelf) = shelf.flatten() else { return };
            sleep(pause).await;
            pause = longest_pause.min(2 * pause);
            if self.with_entry(&name, &token, |entry| entry.stage = Stage::Starting).is_none() {
                return;
            }
            let own = shelf.clone();
            launched = self.relaunch(&name, shelf, blocking(move || load(&own)).await).await;
        }
    }

    /// Waits until the pipelines together are over their budget, and this one is the largest.
    async fn outgrown_by(&self, run: &Run) -> Fault {
        loop {
            sleep(WEIGH_EVERY).await;
            let sizes: Vec<_> = self.entries.lock().values().map(Entry::state_bytes).collect();
            let own = run.running.state_bytes();
            if sizes.iter().sum::<u64>() > self.budget_bytes && sizes.iter().all(|&it| it <= own) {
                let [own, budget] = [own, self.budget_bytes].map(ByteSize);
                return Fault::from(format!(
                    "it holds {own}, the most of this broker's pipelines, and together they may \
                     hold {budget}, a quarter of its memory"
                ));
            }
        }
    }

    /// Acts on a deployment's entry, unless it has been stopped or replaced.
    fn with_entry<T>(
        &self,
        name: &str,
        token: &Token,
        act: impl FnOnce(&mut Entry) -> T,
    ) -> Option<T> {
        self.entries.lock().get_mut(name).filter(|entry| Arc::ptr_eq(&entry.token, token)).map(act)
    }

    /// Lists a pipeline that could not go on from its shelf, which stays as it is.
    fn fail(&self, name: &str, shelf: Shelf, error: &str) {
        tracing::error!(pipeline = name, "cannot be restored: {error}");
        let stage = Stage::Ended { stats: Stats::default(), error: Some(error.into()) };
        self.set(name, Some(shelf), stage);
    }

    fn set(&self, name: &str, shelf: Option<Shelf>, stage: Stage) {
        if let Some(entry) = self.entries.lock().get_mut(name) {
            (entry.shelf, entry.stage) = (shelf, stage);
        }
    }

    fn remove(&self, name: &str, caller: &Caller) -> Result<Entry, String> {
        let mut entries = self.entries.lock();
        let found = entries.get(name).filter(|entry| entry.is_open_to(caller));
        if let Some(Entry { stage: Stage::Starting, .. }) = found {
            return Err(still_starting(name));
        }
        found
            .is_some()
            .then(|| entries.remove(name))
            .flatten()
            .ok_or_else(|| format!("there is no pipeline `{name}` at this broker"))
    }
}

async fn clear(shelf: Option<Shelf>) -> Result<(), String> {
    blocking(move || shelf.as_ref().map_or(Ok(()), Shelf::remove)).await
}

fn load(shelf: &Shelf) -> Stored {
    shelf.plan().and_then(|text| Ok((read(&text)?, text, shelf.owner()?)))
}

fn read(text: &str) -> Result<Plan, String> {
    // Files are refused before the plan is checked, since that would resolve their paths.
    let plan = Plan::from_toml_unchecked(text).map_err(reason)?;
    check_deployable(&plan)?;
    plan.check().map_err(reason)?;
    Ok(plan)
}

/// A large plan, or a disk, would keep a thread from the broker's connections.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    spawn_blocking(work).await.map_err(reason)?
}

fn still_starting(name: &str) -> String {
    format!("the pipeline `{name}` is still starting; try again")
}

fn reason(error: impl ToString) -> String {
    error.to_string()
}
