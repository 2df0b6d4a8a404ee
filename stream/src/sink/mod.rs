//! Where streams end.

mod outbox;
mod publish;
mod show;
mod write;

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;

use parking_lot::Mutex;

pub use self::publish::Publish;
use crate::checkpoint::{Kept, Role};
use crate::engine::{Bundle, Epoch, Flow, Ordered};
use crate::stream::Tap;
use crate::{BoxError, Chain, Monitor, Plain, Row, Stream};

/// A destination of the application's own. It gets the values in order, one call at a time.
///
/// ```
/// use bfsiena_stream::{BoxError, Pipeline, Sink};
///
/// struct FullDisk;
///
/// impl Sink<u32> for FullDisk {
///     fn write(&mut self, values: Vec<u32>) -> Result<(), BoxError> {
///         Err(format!("no room for {values:?}").into())
///     }
/// }
///
/// let pipeline = Pipeline::new("archive");
/// pipeline.iter([7]).stream().sink(FullDisk);
/// assert!(pipeline.run().unwrap_err().to_string().contains("no room for [7]"));
/// ```
pub trait Sink<T>: Send + 'static {
    /// Called once, before any value. An error keeps the pipeline from starting.
    #[expect(unused_variables, reason = "the name is for the documentation")]
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        Ok(())
    }

    /// Takes the next values. There is at least one. When this returns they count as delivered: a
    /// checkpoint may pass them, and a source acknowledge what they came of.
    fn write(&mut self, values: Vec<T>) -> Result<(), BoxError>;

    /// What a checkpoint keeps for it, as of the last write: say, the count behind its ids, or
    /// values that a stop has kept it from sending.
    fn save(&self) -> Result<Vec<u8>, BoxError> {
        Ok(Vec::new())
    }

    /// Called once before any write, and only if the pipeline has checkpoints, with what was
    /// [saved](Self::save) last if anything was.
    #[expect(unused_variables, reason = "the name is for the documentation")]
    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError> {
        Ok(())
    }

    /// Called once when the pipeline runs, before any write, to send what has been restored.
    fn resume(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    /// No more will come: the pipeline has ended, been stopped, or failed.
    fn finish(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}

impl<T, S: Sink<T> + ?Sized> Sink<T> for Box<S> {
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        (**self).open(monitor)
    }

    fn write(&mut self, values: Vec<T>) -> Result<(), BoxError> {
        (**self).write(values)
    }

    fn save(&self) -> Result<Vec<u8>, BoxError> {
        (**self).save()
    }

    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError> {
        (**self).restore(saved)
    }

    fn resume(&mut self) -> Result<(), BoxError> {
        (**self).resume()
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        (**self).finish()
    }
}

/// The values that have reached [`Stream::collect`].
#[derive(Debug)]
pub struct Collected<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collected<T> {
    /// Removes the values so far, and returns them in order.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock())
    }
}

impl<T: Send + 'static, C: Chain<T>> Stream<T, C> {
    /// Ends the stream in a sink of the application's own.
    pub fn sink(self, sink: impl Sink<T>) {
        self.enter("sink").end_in(Own::new(sink));
    }

    /// Calls a closure with each value, in order.
    pub fn for_each(self, mut take: impl FnMut(T) + Send + 'static) {
        self.enter("for_each").end_in(Own::new(Each(move |value| {
            take(value);
            Ok(())
        })));
    }

    /// Sends the values to a channel, and waits while it is full. If its receiver is gone, the
    /// pipeline fails. The sender is dropped when the pipeline ends.
    pub fn send(self, channel: SyncSender<T>) {
        let send = move |value| channel.send(value).or(Err("the channel is closed".into()));
        self.enter("send").end_in(Own::new(Each(send)));
    }

    /// Gathers the values in memory, without a limit.
    pub fn collect(self) -> Collected<T> {
        let values = Arc::new(Mutex::new(Vec::new()));
        self.enter("collect").end_in(Own::new(Collected(values.clone())));
        Collected(values)
    }

    fn end_in(self, drain: impl Drain<T>) {
        let Stream { site, tap } = self.boxed();
        let (mut graph, written) = (site.graph.lock(), Arc::<Flow>::default());
        graph.has_sink = true;
        graph.has_results.fetch_or(!site.is_late, Relaxed);
        let vertex = &mut graph.vertices[site.port.node];
        (vertex.outside, vertex.outputs) = (Some(written.clone()), Vec::new());
        let yields_to = site.is_late.then(|| graph.has_results.clone());
        graph.ordered(site.port.node, End { tap, drain, written, yields_to });
    }
}

/// A sink that sees whole bundles, empty ones too.
trait Drain<T>: Send + 'static {
    fn open(&mut self, _monitor: Monitor) -> Result<(), BoxError> {
        Ok(())
    }

    fn take(&mut self, bundle: Bundle<T>, epoch: &mut Epoch) -> Result<(), BoxError>;

    /// Waits until all that it has taken would survive a crash, with no checkpoint to hold it.
    fn confirm(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    fn kept(&mut self) -> Option<&mut dyn Kept> {
        None
    }

    fn finish(&mut self) -> Result<(), BoxError>;
}

/// The step of a sink.
struct End<T: Send + 'static, D> {
    tap: Tap<T, Plain>,
    drain: D,
    written: Arc<Flow>,
    /// A sink for late events keeps no pipeline running whose results have ended.
    yields_to: Option<Arc<AtomicBool>>,
}

impl<T: Send + 'static, D: Drain<T>> Ordered for End<T, D> {
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        self.drain.open(monitor)
    }

    fn run(&mut self, epoch: &mut Epoch) -> Result<(), BoxError> {
        let bundle = self.tap.take(epoch);
        let (count, progress) = (bundle.records.len(), bundle.progress);
        self.drain.take(bundle, epoch)?;
        if epoch.must_confirm && count > 0 {
            self.drain.confirm()?;
        }
        self.written.record(count, progress.watermark);
        let yields = self.yields_to.as_ref().is_some_and(|results| results.load(Relaxed));
        epoch.is_awaited |= !progress.has_ended() && !yields;
        Ok(())
    }

    fn kept(&mut self) -> Option<&mut dyn Kept> {
        self.drain.kept()
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        self.drain.finish()
    }
}

struct Own<T, S> {
    /// It is dropped when it has finished, so that a channel closes with its pipeline.
    sink: Option<S>,
    is_resumed: bool,
    values: PhantomData<fn(T)>,
}

impl<T, S> Own<T, S> {
    fn new(sink: S) -> Self {
        Self { sink: Some(sink), is_resumed: false, values: PhantomData }
    }
}

impl<T: 'static, S: Sink<T>> Drain<T> for Own<T, S> {
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        self.sink.as_mut().map_or(Ok(()), |sink| sink.open(monitor))
    }

    fn take(&mut self, bundle: Bundle<T>, _: &mut Epoch) -> Result<(), BoxError> {
        let Some(sink) = &mut self.sink else { return Ok(()) };
        if !std::mem::replace(&mut self.is_resumed, true) {
            sink.resume()?;
        }
        let values = bundle.records.into_iter().map(Row::marked).collect::<Result<Vec<T>, _>>()?;
        if values.is_empty() { Ok(()) } else { sink.write(values) }
    }

    fn kept(&mut self) -> Option<&mut dyn Kept> {
        Some(self)
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        self.sink.take().map_or(Ok(()), |mut sink| sink.finish())
    }
}

impl<T, S: Sink<T>> Kept for Own<T, S> {
    fn role(&self) -> Role {
        Role::Sending
    }

    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError> {
        let saved = saved.filter(|saved| !saved.is_empty());
        self.sink.as_mut().map_or(Ok(()), |sink| sink.restore(saved))
    }

    fn save(&mut self) -> Result<Vec<u8>, BoxError> {
        self.sink.as_ref().map_or(Ok(Vec::new()), S::save)
    }
}

struct Each<F>(F);

impl<T, F: FnMut(T) -> Result<(), BoxError> + Send + 'static> Sink<T> for Each<F> {
    fn write(&mut self, values: Vec<T>) -> Result<(), BoxError> {
        values.into_iter().try_for_each(&mut self.0)
    }
}

impl<T: Send + 'static> Sink<T> for Collected<T> {
    fn write(&mut self, values: Vec<T>) -> Result<(), BoxError> {
        self.0.lock().extend(values);
        Ok(())
    }
}
