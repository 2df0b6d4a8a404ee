//! A queue as a source.

use std::fmt;
use std::time::Duration;

use bfsiena_stream::{BoxError, Monitor, ReportKind, Row, Source};
use lapin::message::Delivery;

use super::RabbitMq;
use super::bookmark::{Bookmark, Verdict};
use super::publishing::Outgoing;
use super::queue::Queue;
use super::repeats::{self, Digest, Repeats};
use super::server::{Fault, Line, Server, name};
use super::session::{Debt, Refreshed, Session};
use crate::message::Decoder;
use crate::outage::{NOT_OPEN, Reminder};

const DEFAULT_PREFETCH: u16 = 2000;
/// That of a quorum queue since RabbitMQ 4.0.
const DEFAULT_DELIVERY_LIMIT: u16 = 20;
/// How long a consumer without credit waits for a checkpoint, before it gets credit anew.
const CHECKPOINT_PATIENCE: Duration = Duration::from_millis(20);
/// How long a stream may take to give a message that it is known to have had.
const SEEK_PATIENCE: Duration = Duration::from_secs(10);

/// From [`RabbitMq::source`]. What it has not acknowledged, the server gives out again. Its place in
/// a stream queue is kept in the pipeline's checkpoints.
pub struct RabbitMqSource {
    settings: RabbitMq,
    queue: Queue,
    dead_letter_queue: String,
    prefetch: Option<u16>,
    delivery_limit: u16,
    has_checkpoints: bool,
    server: Option<Server>,
    session: Option<Session>,
    /// A read of this session whose dead letters have not been taken yet.
    held: Option<Bundle>,
    /// The number of rows so far.
    given: u64,
    bookmark: Bookmark,
    repeats: Repeats,
    decoder: Decoder,
    warnings: Reminder,
}

/// What one read has gathered.
#[derive(Default)]
struct Bundle {
    rows: Vec<Row>,
    dead_letters: Vec<Outgoing>,
    /// Why each of those is unreadable.
    reasons: Vec<String>,
    messages: usize,
    last_tag: u64,
    digests: Vec<Digest>,
    /// For a stream queue: the place after these messages.
    bookmark: Option<Bookmark>,
    /// The offsets on either side of a gap, which lies before all rows.
    gap: Option<(i64, i64)>,
    must_seek: bool,
}

impl RabbitMqSource {
    pub(super) fn new(settings: RabbitMq, queue: &str) -> Self {
        Self {
            settings,
            queue: Queue::new(queue, false),
            dead_letter_queue: format!("{queue}.dead"),
            prefetch: None,
            delivery_limit: DEFAULT_DELIVERY_LIMIT,
            has_checkpoints: false,
            server: None,
            session: None,
            held: None,
            given: 0,
            bookmark: Bookmark::default(),
            repeats: Repeats::default(),
            decoder: Decoder::default(),
            warnings: Reminder::default(),
        }
    }

    /// Makes a durable queue if there is none of its name.
    #[must_use]
    pub fn declare(mut self) -> Self {
        self.queue.may_declare = true;
        self
    }

    /// Sets how many messages may be unacknowledged, which is at least one. By default that is
    /// 2,000, besides those that have been read and wait for a checkpoint.
    #[must_use]
    pub fn prefetch(mut self, count: u16) -> Self {
        self.prefetch = Some(count.max(1));
        self
    }

    /// Tells it a quorum queue's delivery limit, if that is not 20. A message that has used half
    /// of its deliveries is put at the end of the queue as a new one.
    #[must_use]
    pub fn delivery_limit(mut self, limit: u16) -> Self {
        self.delivery_limit = limit.max(1);
        self
    }

    /// Sets where unreadable messages are moved: by default the queue's name with `.dead`. That
    /// queue is made when it is first needed.
    #[must_use]
    pub fn dead_letter_queue(mut self, queue: &str) -> Self {
        self.dead_letter_queue = queue.into();
        self
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let queues = [&self.queue.name, &self.dead_letter_queue];
        if queues.iter().any(|queue| queue.is_empty()) || queues[0] == queues[1] {
            return Err("the queue and its dead letter queue each need a name of their own".into());
        }
        queues.into_iter().try_for_each(|queue| name(queue).map(drop))
    }

    fn fetch(&mut self, server: &mut Server) -> Result<Vec<Row>, Fault> {
        if server.outage.is_on() && !server.outage.pause() {
            return Ok(Vec::new());
        }
        let mut session = match self.session.take() {
            Some(session) => session,
            None => self.connect(server)?,
        };
        let bundle = self.held.take().map_or_else(|| self.receive(&mut session, server), Ok);
        let session = self.session.insert(session);
        let mut bundle = bundle?;
        if !bundle.dead_letters.is_empty() {
            let moved = session.line.set_aside(&self.dead_letter_queue, &mut bundle.dead_letters);
            match server.run(moved) {
                Ok(()) => {}
                // To end the session would cost every message under way one of its deliveries.
                Err(fault) if session.line.connection.status().connected() => {
                    server.outage.note(&fault.reason);
                    server.outage.monitor.set_connected(false);
                    self.held = Some(bundle);
                    return Ok(Vec::new());
                }
                Err(fault) => return Err(fault),
            }
        }
        if server.outage.is_on() {
            server.outage.end();
            server.outage.monitor.set_connected(true);
        }
        Ok(self.give(bundle, &server.outage.monitor))
    }

    fn connect(&mut self, server: &Server) -> Result<Session, Fault> {
        let prefetch = self.prefetch.unwrap_or(DEFAULT_PREFETCH);
        let offset = self.bookmark.seek();
        let session = server.connect(async |line| {
            self.find_queue(&line, server).await?;
            Session::start(line, &self.queue.name, prefetch, offset).await
        })?;
        server.outage.monitor.set_connected(true);
        Ok(session)
    }

    async fn find_queue(&mut self, line: &Line, server: &Server) -> Result<(), Fault> {
        self.queue.channel(line, |loss| server.outage.monitor.report_gap(0, loss)).await.map(drop)
    }

    fn receive(&mut self, session: &mut Session, server: &Server) -> Result<Bundle, Fault> {
        if self.has_checkpoints
            && self.prefetch.is_none()
            && session.credit_used() == usize::from(DEFAULT_PREFETCH)
            && session.heard.elapsed() >= CHECKPOINT_PATIENCE
        {
            server.run(session.renew_credit())?;
        }
        let mut deliveries = server.run(session.receive())?;
        self.refresh(session, server, &mut deliveries)?;
        if let Some(offset) = self.bookmark.awaited()
            && session.heard.elapsed() >= SEEK_PATIENCE
        {
            let advice = "if it was made anew, start without the checkpoint";
            self.warn(server, &format!("it has no message at offset {offset} or later; {advice}"));
        }
        let mut bundle = Bundle::default();
        for delivery in &deliveries {
            let is_new = match session.offset(delivery) {
                Some(offset) => bundle.follow(self.bookmark, offset, delivery),
                None => {
                    let digest = repeats::digest(&delivery.data);
                    bundle.digests.push(digest);
                    !self.repeats.take(digest, delivery.redelivered)
                }
            };
            if bundle.must_seek {
                break;
            }
            let read = || self.decoder.decode(&delivery.data, &server.outage.monitor);
            bundle.add(delivery, is_new.then(read));
        }
        Ok(bundle)
    }

    fn refresh(
        &mut self,
        session: &Session,
        server: &Server,
        deliveries: &mut Vec<Delivery>,
    ) -> Result<(), Fault> {
        let returns = self.delivery_limit.div_ceil(2);
        let outcome = match server.run(session.refresh(deliveries, returns))? {
            Refreshed::NoneWorn => return Ok(()),
            Refreshed::All => "are put at its end, so that its delivery limit spares them".into(),
            Refreshed::Refused(reason) => {
                format!("may be deleted at its delivery limit, since it takes no copies: {reason}")
            }
        };
        self.warn(server, &format!("messages that have come back {returns} times {outcome}"));
        Ok(())
    }

    fn give(&mut self, bundle: Bundle, monitor: &Monitor) -> Vec<Row> {
        let Self { queue: Queue { name: queue, .. }, dead_letter_queue, .. } = self;
        for reason in &bundle.reasons {
            let message = format!("a message of `{queue}` is moved to `{dead_letter_queue}`");
            monitor.report(ReportKind::Rejected, format!("{message}: {reason}"));
        }
        if let Some((last, next)) = bundle.gap {
            let missing = format!("offsets {} to {}", last + 1, next - 1);
            monitor
                .report_gap(0, format!("`{queue}` no longer has {missing}, which were not read"));
        }
        let Bundle { rows, messages, last_tag, digests, bookmark, must_seek, .. } = bundle;
        if bookmark.is_some() && self.given == 0 && !rows.is_empty() && !self.has_checkpoints {
            let message = "is a stream, which each run reads from its start unless the pipeline \
                           has checkpoints";
            monitor.report(ReportKind::Warning, format!("`{queue}` {message}"));
        }
        self.given += rows.len() as u64;
        self.bookmark = bookmark.unwrap_or(self.bookmark);
        if must_seek {
            self.session = None;
        } else if let Some(session) = self.session.as_mut().filter(|_| messages > 0) {
            // A stream keeps its messages, so there an acknowledgement only gives credit.
            let rows = if bookmark.is_some() { 0 } else { self.given };
            session.owe(Debt { rows, last_tag, messages, digests });
        }
        rows
    }

    fn warn(&mut self, server: &Server, message: &str) {
        if self.warnings.is_due() {
            let message = format!("`{}`: {message}", self.queue.name);
            server.outage.monitor.report(ReportKind::Warning, message);
        }
    }

    /// Ends the session at a fault, so that the server takes back all that it is owed.
    fn attempt<T: Default>(
        &mut self,
        act: impl FnOnce(&mut Self, &mut Server) -> Result<T, Fault>,
    ) -> Result<T, BoxError> {
        let mut server = self.server.take().ok_or(NOT_OPEN)?;
        let outcome = act(self, &mut server).or_else(|fault| {
            self.held = None;
            self.repeats.expect(self.session.take().into_iter().flat_map(Session::close));
            server.outage.monitor.set_connected(false);
            server.bear(&fault).map(|()| T::default())
        });
        self.server = Some(server);
        outcome
    }
}

impl Source for RabbitMqSource {
    type Item = Row;

    fn restore(&mut self, position: Option<&[u8]>) -> Result<(), BoxError> {
        self.has_checkpoints = true;
        if let Some(position) = position {
            let (queue, bookmark): (String, Bookmark) = serde_json::from_slice(position)?;
            if queue == self.queue.name {
                self.bookmark = bookmark;
            }
        }
        Ok(())
    }

    /// It consumes nothing yet, since a pipeline that fails to start would return the messages.
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        self.check()?;
        let mut server = Server::new(&self.settings, monitor)?;
        let attempt = server.connect(async |line| self.find_queue(&line, &server).await);
        server.first(attempt)?;
        server.outage.monitor.set_connected(false);
        self.server = Some(server);
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Vec<Row>>, BoxError> {
        self.attempt(Self::fetch).map(Some)
    }

    fn position(&self) -> Result<Vec<u8>, BoxError> {
        Ok(serde_json::to_vec(&(&self.queue.name, self.bookmark))?)
    }

    fn redelivers(&self) -> bool {
        true
    }

    fn acknowledge(&mut self, count: u64) -> Result<(), BoxError> {
        self.attempt(|source, server| {
            source.session.as_mut().map_or(Ok(()), |session| server.run(session.acknowledge(count)))
        })
    }
}

/// Messages that were fetched and never read also lose a delivery, so they too are refreshed.
impl Drop for RabbitMqSource {
    fn drop(&mut self) {
        if let (Some(server), Some(mut session)) = (self.server.take(), self.session.take())
            && let Ok(mut unread) = server.run(session.cancel())
        {
            // After a fault they go back as they are, and the next run tries again.
            let _ = self.refresh(&session, &server, &mut unread);
        }
    }
}

impl fmt::Debug for RabbitMqSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitMqSource").field("queue", &self.queue.name).finish_non_exhaustive()
    }
}

impl Bundle {
    /// Says whether a stream's message is new. `start` is the place before this bundle.
    fn follow(&mut self, start: Bookmark, offset: i64, delivery: &Delivery) -> bool {
        let verdict = self.bookmark.get_or_insert(start).judge(offset, &delivery.data);
        if let Verdict::AfterGap(last) = verdict {
            self.gap = Some((last, offset));
        }
        self.must_seek = verdict == Verdict::Seek;
        verdict != Verdict::Seen
    }

    /// A message that has come before is not `read`.
    fn add(&mut self, delivery: &Delivery, read: Option<Result<Row, String>>) {
        self.messages += 1;
        self.last_tag = delivery.delivery_tag;
        match read {
            None => {}
            Some(Ok(row)) => self.rows.push(row),
            Some(Err(reason)) => {
                self.dead_letters.push(Outgoing::copy_of(delivery).because(&reason));
                self.reasons.push(reason);
            }
        }
    }
}
