//! `bfsiena pub` of a file, past filters that want little of it.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bfsiena_load::network::ends::Subscriber;
use bfsiena_load::network::tally::{Checker, Tally};
use bfsiena_load::network::traffic::Alert;
use bfsiena_load::network::{Chain, Endpoint, Error, Lane, Probe, Traffic};
use bfsiena_model::{EventRef, Writer};
use fastrand::Rng;
use tempfile::NamedTempFile;
use tokio::sync::Mutex;

const WANTED_ONE_IN: usize = 100;

/// A file of JSON Lines, which is removed when this is dropped.
pub struct Quotes {
    file: NamedTempFile,
    wanted: u64,
}

/// A chain with one subscriber at its end.
pub struct Audience {
    subscriber: Arc<Mutex<Subscriber>>,
    lane: Lane,
    chain: Chain,
}

impl Quotes {
    /// One quote in a hundred matches one of the first `few` ticker filters. Each of the others
    /// just misses one of the first `many`, so both sets want the same quotes.
    pub fn write(events: usize, few: usize, many: usize) -> Result<Self, Error> {
        let (file, mut wanted) = (NamedTempFile::with_suffix(".jsonl")?, 0);
        let (mut out, mut writer) = (BufWriter::new(file.reopen()?), Writer::default());
        let (mut rng, mut record, mut line) = (Rng::with_seed(1), Vec::new(), Vec::new());
        for left in (0..events).rev() {
            let (alert, number) = if left % WANTED_ONE_IN == 0 {
                wanted += 1;
                (Alert::new(rng.usize(..few)), wanted)
            } else {
                (Alert::new(rng.usize(..many)).just_beyond(), 0)
            };
            alert.write_quote("", None, &mut writer, &mut rng)?;
            writer.finish_into(&mut record)?;
            Probe { number, ..Probe::default() }.write(&mut record);
            EventRef::new(&record, None).attributes().write_json(&mut line);
            line.push(b'\n');
            out.write_all(&line)?;
            record.clear();
            line.clear();
        }
        out.flush()?;
        Ok(Self { file, wanted })
    }
}

impl Audience {
    /// Subscribes to so many ticker filters.
    pub fn gather(chain: Chain, filters: usize) -> Result<Self, Error> {
        let texts: Vec<_> = (0..filters).map(Traffic::ticker_filter).collect();
        let (lane, route) = (Lane::start("receive")?, chain.route());
        let subscriber = lane.run(async move { Subscriber::connect(&route, &texts, "").await })?;
        chain.expect_filters(filters)?;
        Ok(Self { subscriber: Arc::new(Mutex::new(subscriber)), lane, chain })
    }

    /// From starting `pub` until it has ended and the subscriber has all that it wants.
    pub fn time_pub(&mut self, program: &Path, quotes: &Quotes) -> Result<Duration, Error> {
        let Endpoint::Bfsiena(address) = self.chain.route().from else {
            return Err(Error::Unsuitable("only our brokers take a file".into()));
        };
        let (tally, subscriber, wanted) =
            (Tally::new(1, false), self.subscriber.clone(), quotes.wanted);
        let (mut checker, receiving) = (Checker::new(tally.clone(), 0, 0..1), tally.clone());
        self.lane.spawn(async move {
            let mut subscriber = subscriber.lock().await;
            while receiving.reached() < wanted {
                if let Err(error) = subscriber.receive(&mut checker).await {
                    return receiving.fail(error);
                }
            }
        });
        let (mut command, start) = (Command::new(program), Instant::now());
        let ended =
            command.args(["pub", "-b", &address.to_string()]).arg(quotes.file.path()).output()?;
        if !ended.status.success() {
            let said = String::from_utf8_lossy(&ended.stderr);
            return Err(Error::Setup(format!("pub failed: {}", said.trim())));
        }
        self.lane.run(async move { tally.wait_for(wanted).await })?;
        Ok(start.elapsed())
    }
}
