//! Sources of the application's own, and what they are told of the fate of their values.
//!
//! A value is safe once a checkpoint that follows it is on disk. Without checkpoints no operator
//! may hold it back, and it is safe when its epoch has passed every sink and each has confirmed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::{Mutex, MutexGuard};

use super::batch::{Batch, Feed};
use super::{Input, Reading};
use crate::checkpoint::{Kept, Role};
use crate::engine::{Epoch, Ordered, Step, Work};
use crate::{BoxError, Monitor, Pipeline};

/// A source of the application's own. It is read on a thread of its own.
///
/// ```
/// use bfsiena_stream::{BoxError, Pipeline, Source};
///
/// struct Countdown(u32);
///
/// impl Source for Countdown {
///     type Item = u32;
///
///     fn read(&mut self) -> Result<Option<Vec<u32>>, BoxError> {
///         let Some(next) = self.0.checked_sub(1) else { return Ok(None) };
///         self.0 = next;
///         Ok(Some(vec![next]))
///     }
/// }
///
/// let pipeline = Pipeline::new("countdown");
/// let counted = pipeline.source(Countdown(3)).stream().collect();
/// pipeline.run()?;
/// assert_eq!(counted.take(), [2, 1, 0]);
/// # Ok::<(), bfsiena_stream::Error>(())
/// ```
pub trait Source: Send + 'static {
    /// What it gives.
    type Item: Send + 'static;

    /// Called once, before any other use. An error keeps the pipeline from starting.
    #[expect(unused_variables, reason = "the name is for the documentation")]
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        Ok(())
    }

    /// The next values, or `None` at the end. They become one bundle: a few thousand is a good
    /// size. It should return now and then, with none if need be, so that its thread can end when
    /// the pipeline has.
    fn read(&mut self) -> Result<Option<Vec<Self::Item>>, BoxError>;

    /// Whether it may be silent for long. A live source has a default lateness, and can be idle.
    /// Others are read in turn, so that the same input always gives the same results.
    fn is_live(&self) -> bool {
        true
    }

    /// Whether, in a later run, it gives again what has not been
    /// [acknowledged](Self::acknowledge). Such a source can be
    /// [checkpointed](Pipeline::checkpoint), and must be if a window or the like holds its values.
    /// It is dropped before its pipeline has ended, which waits for a `read` that is under way.
    fn redelivers(&self) -> bool {
        false
    }

    /// The first `count` values that it has given are safe: all that came of them is confirmed by
    /// the sinks, or in a checkpoint. If it [redelivers](Self::redelivers), this is called before
    /// each `read`, and once at the end.
    #[expect(unused_variables, reason = "the name is for the documentation")]
    fn acknowledge(&mut self, count: u64) -> Result<(), BoxError> {
        Ok(())
    }

    /// Its place after the latest `read`, if it [redelivers](Self::redelivers). A checkpoint keeps
    /// the place that follows the last values in it, unless that is empty.
    fn position(&self) -> Result<Vec<u8>, BoxError> {
        Ok(Vec::new())
    }

    /// Called before `open` if it redelivers and the pipeline keeps checkpoints, with the
    /// [position](Self::position) in the last one.
    #[expect(unused_variables, reason = "the name is for the documentation")]
    fn restore(&mut self, position: Option<&[u8]>) -> Result<(), BoxError> {
        Ok(())
    }

    /// Whether its rows have a `$time` of their own.
    #[doc(hidden)]
    fn has_times(&self) -> bool {
        false
    }
}

impl<S: Source + ?Sized> Source for Box<S> {
    type Item = S::Item;

    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        (**self).open(monitor)
    }

    fn read(&mut self) -> Result<Option<Vec<S::Item>>, BoxError> {
        (**self).read()
    }

    fn is_live(&self) -> bool {
        (**self).is_live()
    }

    fn redelivers(&self) -> bool {
        (**self).redelivers()
    }

    fn acknowledge(&mut self, count: u64) -> Result<(), BoxError> {
        (**self).acknowledge(count)
    }

    fn position(&self) -> Result<Vec<u8>, BoxError> {
        (**self).position()
    }

    fn restore(&mut self, position: Option<&[u8]>) -> Result<(), BoxError> {
        (**self).restore(position)
    }

    fn has_times(&self) -> bool {
        (**self).has_times()
    }
}

impl Pipeline {
    /// Reads a source of the application's own.
    pub fn source<S: Source>(&self, source: S) -> Input<S::Item> {
        self.own("source", source)
    }

    pub(super) fn own<S: Source>(&self, kind: &str, source: S) -> Input<S::Item> {
        let (is_live, redelivers) = (source.is_live(), source.redelivers());
        let (id, account) = (self.graph.lock().last_steps.len(), Arc::<Account>::default());
        let opened = Arc::new(Mutex::new(None));
        let reader = Reader { id, redelivers, opened: opened.clone(), account: account.clone() };
        let reading: Reading<S::Item> = Box::new(move |feed| reader.run(feed));
        let has_times = source.has_times();
        let input =
            Input { redelivers, has_times, ..self.input(kind, is_live, async |_| Ok(reading)) };
        let unopened = Some(source);
        let teller = Teller { id, redelivers, unopened, opened, account, passed: 0, saved: 0 };
        let work = Work::Ordered(Mutex::new(Box::new(teller)));
        self.graph.lock().last_steps.push(Step { node: input.site.port.node, work });
        input
    }
}

type Opened<S> = Arc<Mutex<Option<(S, Monitor)>>>;

#[derive(Default)]
struct Account {
    has_checkpoints: AtomicBool,
    /// How many of the source's values are safe.
    safe: AtomicU64,
    /// The source's position after so many values, from that of the latest checkpoint on.
    positions: Mutex<VecDeque<(u64, Vec<u8>)>>,
}

/// The source's thread.
struct Reader<S> {
    id: usize,
    redelivers: bool,
    opened: Opened<S>,
    account: Arc<Account>,
}

impl<S: Source> Reader<S> {
    fn run(self, feed: &Feed<S::Item>) -> Result<(), BoxError> {
        let outcome = self.feed(feed);
        if !self.redelivers {
            self.opened.lock().take();
        }
        outcome
    }

    fn feed(&self, feed: &Feed<S::Item>) -> Result<(), BoxError> {
        let (id, mut count) = (self.id, 0);
        while !feed.engine.is_closing()
            && let Some(batch) = self.read(count)?
        {
            count += batch.records.len() as u64;
            let is_owed = self.redelivers && !batch.records.is_empty();
            let must_confirm = is_owed && !self.account.has_checkpoints.load(Relaxed);
            if !batch.records.is_empty() || !batch.marks.is_empty() {
                feed.send(move |epoch| {
                    epoch.receipt = is_owed.then_some((id, count));
                    epoch.must_confirm = must_confirm;
                    Ok(batch)
                });
            }
        }
        Ok(())
    }

    /// `count` is the number of values so far.
    fn read(&self, count: u64) -> Result<Option<Batch<S::Item>>, BoxError> {
        let mut opened = self.opened.lock();
        let Some((source, monitor)) = &mut *opened else { return Ok(None) };
        if self.redelivers {
            source.acknowledge(self.account.safe.load(Relaxed))?;
        }
        let batch = source.read()?.map(|values| {
            let within = |(at, mark)| (values.len().min(at), mark);
            let mut marks: Vec<_> = monitor.take_marks().into_iter().map(within).collect();
            marks.sort_by_key(|&(at, _)| at);
            Batch { marks, ..Batch::of(values) }
        });
        let size = batch.as_ref().map_or(0, |batch| batch.records.len() as u64);
        if size > 0 && self.account.has_checkpoints.load(Relaxed) {
            let position = source.position()?;
            self.account.positions.lock().push_back((count + size, position));
        }
        MutexGuard::unlock_fair(opened);
        Ok(batch)
    }
}

/// The step, behind all sinks, that finds out which values are safe.
struct Teller<S> {
    id: usize,
    redelivers: bool,
    unopened: Option<S>,
    opened: Opened<S>,
    account: Arc<Account>,
    /// How many values have come this far, and how many had at the latest checkpoint.
    passed: u64,
    saved: u64,
}

impl<S: Source> Ordered for Teller<S> {
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        if let Some(mut source) = self.unopened.take() {
            source.open(monitor.clone())?;
            *self.opened.lock() = Some((source, monitor));
        }
        Ok(())
    }

    fn run(&mut self, epoch: &mut Epoch) -> Result<(), BoxError> {
        // Sinks that have had enough, as behind a limit, have not taken all of this epoch.
        if let Some((_, count)) = epoch.receipt.filter(|&(id, _)| id == self.id && epoch.is_awaited)
        {
            self.passed = count;
        }
        if self.account.has_checkpoints.load(Relaxed) {
            // The other system gives only so much on credit, so the checkpoint should come soon.
            epoch.held_bytes += usize::from(self.passed > self.saved);
        } else {
            self.account.safe.store(self.passed, Relaxed);
        }
        Ok(())
    }

    fn kept(&mut self) -> Option<&mut dyn Kept> {
        if self.redelivers { Some(self) } else { None }
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        let opened = self.redelivers.then(|| self.opened.lock().take()).flatten();
        opened.map_or(Ok(()), |(mut source, _)| source.acknowledge(self.account.safe.load(Relaxed)))
    }
}

impl<S: Source> Kept for Teller<S> {
    fn role(&self) -> Role {
        Role::Delivery
    }

    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError> {
        self.account.has_checkpoints.store(true, Relaxed);
        let position = saved.filter(|saved| !saved.is_empty());
        self.account.positions.lock().push_back((0, position.unwrap_or_default().into()));
        self.unopened.as_mut().map_or(Ok(()), |source| source.restore(position))
    }

    fn save(&mut self) -> Result<Vec<u8>, BoxError> {
        self.saved = self.passed;
        let mut positions = self.account.positions.lock();
        let reached = positions.partition_point(|&(count, _)| count <= self.saved);
        positions.drain(..reached - 1);
        Ok(positions[0].1.clone())
    }

    fn release(&mut self) -> Result<(), BoxError> {
        self.account.safe.store(self.saved, Relaxed);
        Ok(())
    }
}
