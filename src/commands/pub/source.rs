//! Reads the input on a thread of its own, since reading blocks, and hands it over in batches.

use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::{mem, panic};

use bfsiena_model::{Event, EventRef, Records};
use tokio::sync::mpsc;

use super::amend::Amender;
use crate::exit::{Finished, Outcome, Stopped};
use crate::input::{InputArgs, Item, Place};
use crate::rejected;

/// A batch goes at this size, and sooner if the input has nothing more just now.
const BATCH_BYTES: usize = 128 << 10;
const QUEUED_BATCHES: usize = 2;

/// The events to publish.
pub struct Source {
    batches: mpsc::Receiver<Batch>,
    reader: JoinHandle<Outcome>,
}

/// Consecutive events of one input.
#[derive(Default)]
pub struct Batch {
    input: String,
    records: Vec<u8>,
    lines: Vec<u64>,
}

impl Source {
    /// `events` come first. With neither those nor files, it reads stdin.
    pub fn start(
        events: Vec<Event>,
        files: Vec<PathBuf>,
        input: InputArgs,
        amender: Amender,
    ) -> Result<Self, Stopped> {
        let (sender, batches) = mpsc::channel(QUEUED_BATCHES);
        let batcher = Batcher { amender, batch: Batch::default(), sender, has_rejected: false };
        let read = move || batcher.read(&events, &files, &input);
        let reader = thread::Builder::new().name("input".into()).spawn(read);
        Ok(Self { batches, reader: reader.map_err(Stopped::failed)? })
    }

    pub async fn next(&mut self) -> Option<Batch> {
        self.batches.recv().await
    }

    /// How the reading went. Call it once [`next`](Self::next) has given `None`.
    pub fn finish(self) -> Outcome {
        self.reader.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

impl Batch {
    pub fn events(&self) -> impl Iterator<Item = (EventRef<'_>, Place<'_>)> {
        let places = self.lines.iter().map(|&line| Place { input: &self.input, line });
        Records(&self.records).map(|record| EventRef::new(record, None)).zip(places)
    }
}

struct Batcher {
    amender: Amender,
    batch: Batch,
    sender: mpsc::Sender<Batch>,
    has_rejected: bool,
}

impl Batcher {
    fn read(mut self, events: &[Event], files: &[PathBuf], input: &InputArgs) -> Outcome {
        for (line, event) in (1..).zip(events) {
            self.push(event.view(), Place { input: "-e", line })?;
        }
        self.send()?;
        let mut finished = Finished::Complete;
        if events.is_empty() || !files.is_empty() {
            finished = input.read(files, |item| match item {
                Item::Event(event, place) => self.push(event, place),
                Item::Idle => self.send(),
            })?;
        }
        Ok(if self.has_rejected { Finished::WithLoss } else { finished })
    }

    fn push(&mut self, event: EventRef<'_>, place: Place<'_>) -> Result<(), Stopped> {
        if self.batch.lines.is_empty() {
            place.input.clone_into(&mut self.batch.input);
        }
        match self.amender.append(event, &mut self.batch.records) {
            Ok(()) => self.batch.lines.push(place.line),
            Err(error) => {
                self.has_rejected = true;
                rejected::row(format_args!("{place}: {error}"));
            }
        }
        if self.batch.records.len() < BATCH_BYTES { Ok(()) } else { self.send() }
    }

    fn send(&mut self) -> Result<(), Stopped> {
        if self.batch.lines.is_empty() {
            return Ok(());
        }
        self.sender.blocking_send(mem::take(&mut self.batch)).map_err(Stopped::failed)
    }
}
