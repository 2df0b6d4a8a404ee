//! Our broker with a data folder.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

use bfsiena_client::{Client, Notice, Received};
use bfsiena_load::network::{Endpoint, Error, Process, Route};
use bfsiena_model::{EventError, EventRef};
use tempfile::TempDir;
use tokio::time::timeout;

use super::tape::Tape;
use super::{Expected, block_on};

/// For one event of a replay.
const PATIENCE: Duration = Duration::from_secs(120);

/// A temporary data folder.
pub struct Folder {
    program: PathBuf,
    directory: TempDir,
}

/// A broker with the default settings. Dropping it is `kill -9`.
pub struct Broker {
    pub process: Process,
    /// From starting the process until it said that it is ready.
    pub start_time: Duration,
    /// From the broker to itself.
    pub route: Route,
    pub url: String,
}

impl Folder {
    /// An empty one, for the `bfsiena` binary at `program`.
    pub fn new(program: &Path) -> Result<Self, Error> {
        Ok(Self { program: program.into(), directory: TempDir::new()? })
    }

    /// One that holds the tape, and whose broker was killed once it had confirmed that.
    pub fn holding(program: &Path, tape: Tape) -> Result<Self, Error> {
        let folder = Self::new(program)?;
        folder.start()?.publish(tape.records(0..tape.events))?;
        Ok(folder)
    }

    pub fn start(&self) -> Result<Broker, Error> {
        self.start_at("127.0.0.1:0")
    }

    pub fn start_at(&self, listen: &str) -> Result<Broker, Error> {
        let mut command = Command::new(&self.program);
        command.args(["broker", "--name", "b1", "--listen", listen, "--data"]);
        let start = Instant::now();
        let process = Process::start(command.arg(self.directory.path()))?;
        let url = process.word_after("ready: b1 listens on ")?;
        let start_time = start.elapsed();
        let endpoint: Endpoint = url.parse().map_err(|error| Error::Setup(format!("{error}")))?;
        Ok(Broker { process, start_time, route: Route::new(endpoint.clone(), endpoint), url })
    }
}

impl Broker {
    /// The time from the first event until the last is confirmed.
    pub fn publish(
        &self,
        records: impl Iterator<Item = Result<impl AsRef<[u8]>, EventError>>,
    ) -> Result<Duration, Error> {
        block_on(async {
            let (client, start) = (self.client().await?, Instant::now());
            for record in records {
                client.publish(&EventRef::new(record?.as_ref(), None)).await?;
            }
            client.flush().await?;
            Ok(start.elapsed())
        })
    }

    /// The time to replay the whole journal for a filter, which must give just these records.
    pub fn replay(
        &self,
        filter: &str,
        records: impl Iterator<Item: AsRef<[u8]>>,
    ) -> Result<Duration, Error> {
        let stalled = |_| Error::Delivery("the replay has stalled".into());
        let mut expected = Expected::new(records);
        block_on(async {
            let (client, start) = (self.client().await?, Instant::now());
            let mut subscription = client.subscribe(filter).since(UNIX_EPOCH).await?;
            subscription.drain();
            while let Some(item) = timeout(PATIENCE, subscription.next()).await.map_err(stalled)? {
                match item {
                    Received::Event(event) => expected.take(event.view().record())?,
                    Received::Notice(notice @ (Notice::Gap(_) | Notice::Failed { .. })) => {
                        return Err(Error::Delivery(notice.to_string()));
                    }
                    _ => {}
                }
            }
            let time = start.elapsed();
            expected.finish().map(|()| time)
        })
    }

    /// The time to replay a tape for one of its filters.
    pub fn search(&self, tape: Tape, filter: &str) -> Result<Duration, Error> {
        let sought: Result<Vec<_>, _> = tape.records(tape.sought()).collect();
        self.replay(filter, sought?.iter())
    }

    pub async fn client(&self) -> Result<Client, Error> {
        self.route.client(&self.route.to).await
    }
}
