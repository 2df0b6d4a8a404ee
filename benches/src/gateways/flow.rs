//! One publisher and one subscriber, which must get every reading once, in order and unchanged.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bfsiena_load::network::{Error, Lane, Latency};
use hdrhistogram::Histogram;
use parking_lot::Mutex;
use rmqtt_codec::v3::{Packet, QoS};
use tokio::sync::watch;

use super::connection::{Connection, hello, unexpected};
use super::patiently;
use super::readings::Readings;

pub const TOPIC: &str = "plant/7/readings";

/// Connected and subscribed, for one measurement.
pub struct Flow {
    publisher: Publisher,
    latencies_ns: Latencies,
    sending: Lane,
    _receiving: Lane,
}

type Latencies = Arc<Mutex<Histogram<u64>>>;
/// How many readings the subscriber has checked, or why it stopped.
type Progress = Result<u64, String>;

impl Flow {
    pub fn connect(server: SocketAddr, qos: QoS) -> Result<Self, Error> {
        let (sending, receiving) = (Lane::start("send")?, Lane::start("receive")?);
        let histogram = Histogram::new_with_max(3_600_000_000_000, 3);
        let histogram = histogram.map_err(|error| Error::Setup(error.to_string()))?;
        let (latencies_ns, origin) = (Arc::new(Mutex::new(histogram)), Instant::now());
        let connection = receiving.run(async move {
            let mut connection = Connection::open(server, hello("subscriber")).await?;
            connection.read_bytes = 256 << 10;
            connection.subscribe(TOPIC, qos).await.map(|()| connection)
        })?;
        let (progress, arrived) = watch::channel(Ok(0));
        let subscriber = Subscriber { connection, qos, origin, latencies_ns: latencies_ns.clone() };
        receiving.spawn(async move {
            let Err(error) = subscriber.receive(&progress).await;
            progress.send_replace(Err(error.to_string()))
        });
        let connection = sending.run(Connection::open(server, hello("publisher")))?;
        let readings = Readings::new();
        let publisher =
            Publisher { connection, qos, origin, readings, sent: 0, acknowledged: 0, arrived };
        Ok(Self { publisher, latencies_ns, sending, _receiving: receiving })
    }

    /// The readings a second that arrive, with at most `window` on their way or unacknowledged.
    pub fn throughput(self, window: u64, duration: Duration) -> Result<f64, Error> {
        let mut publisher = self.publisher;
        self.sending.run(async move {
            publisher.flood(window, duration / 5).await?;
            publisher.flood(window, duration).await
        })
    }

    /// At `rate` readings a second, each timed from when it was due. Only for QoS 0.
    pub fn latency(self, rate: u32, duration: Duration) -> Result<Latency, Error> {
        let (mut publisher, latencies_ns) = (self.publisher, self.latencies_ns);
        self.sending.run(async move {
            publisher.keep_schedule(rate, duration / 10).await?;
            latencies_ns.lock().reset();
            publisher.keep_schedule(rate, duration).await?;
            Latency::of(&latencies_ns.lock())
                .ok_or_else(|| Error::Unsuitable("the turn is too short to time anything".into()))
        })
    }
}

struct Publisher {
    connection: Connection,
    qos: QoS,
    origin: Instant,
    readings: Readings,
    sent: u64,
    acknowledged: u64,
    arrived: watch::Receiver<Progress>,
}

impl Publisher {
    async fn flood(&mut self, window: u64, duration: Duration) -> Result<f64, Error> {
        let (start, before, batch) = (Instant::now(), self.sent, window.div_ceil(4));
        while self.sent == before || start.elapsed() < duration {
            self.settle((self.sent + batch).saturating_sub(window)).await?;
            (0..batch).try_for_each(|_| self.queue(0))?;
            patiently("room to publish", self.connection.write()).await?;
        }
        self.settle(self.sent).await?;
        Ok((self.sent - before) as f64 / start.elapsed().as_secs_f64())
    }

    /// The schedule never yields to the server: a reading that is sent late counts as late.
    async fn keep_schedule(&mut self, rate: u32, duration: Duration) -> Result<(), Error> {
        let (start, gap) = (self.origin.elapsed(), Duration::from_secs(1) / rate);
        for due in (1..).map(|n| start + gap * n).take_while(|&due| due <= start + duration) {
            // Tokio's timer is too coarse, and nothing else runs on this thread.
            thread::sleep(due.saturating_sub(self.origin.elapsed()));
            self.queue(due.as_micros() as u64)?;
            patiently("room to publish", self.connection.write()).await?;
        }
        self.settle(self.sent).await
    }

    /// A reading that was due at 0 is not timed.
    fn queue(&mut self, due_us: u64) -> Result<(), Error> {
        let payload = self.readings.make(self.sent, due_us);
        self.sent += 1;
        self.connection.queue_publish(TOPIC, self.qos, payload)
    }

    /// Waits until the first `count` readings are acknowledged and have arrived.
    async fn settle(&mut self, count: u64) -> Result<(), Error> {
        patiently("readings to be acknowledged and to arrive", async {
            while self.qos != QoS::AtMostOnce && self.acknowledged < count {
                match self.connection.next().await? {
                    Packet::PublishAck { .. } => self.acknowledged += 1,
                    other => return Err(unexpected(&other)),
                }
            }
            let is_over =
                |progress: &Progress| !matches!(progress, Ok(arrived) if *arrived < count);
            let progress = self.arrived.wait_for(is_over).await.map_err(|_| Lane::died())?;
            progress.clone().map(drop).map_err(Error::Delivery)
        })
        .await
    }
}

struct Subscriber {
    connection: Connection,
    qos: QoS,
    origin: Instant,
    latencies_ns: Latencies,
}

impl Subscriber {
    async fn receive(mut self, progress: &watch::Sender<Progress>) -> Result<Infallible, Error> {
        let (mut readings, mut arrived) = (Readings::new(), 0);
        loop {
            let mut next = Some(self.connection.next().await?);
            while let Some(packet) = next {
                self.take(packet, |payload| readings.check(arrived, payload))?;
                arrived += 1;
                next = self.connection.buffered()?;
            }
            self.connection.write().await?;
            progress.send_modify(|progress| *progress = Ok(arrived));
        }
    }

    fn take(
        &mut self,
        packet: Packet,
        check: impl FnOnce(&[u8]) -> Option<u64>,
    ) -> Result<(), Error> {
        let publish = match packet {
            Packet::Publish(publish) if publish.qos == self.qos && publish.topic == TOPIC => {
                publish
            }
            other => return Err(unexpected(&other)),
        };
        let Some(due_us) = check(&publish.payload) else {
            let payload = publish.payload.escape_ascii();
            return Err(Error::Server("MQTT", format!("this is not the next reading: {payload}")));
        };
        if due_us > 0 {
            let latency = self.origin.elapsed().saturating_sub(Duration::from_micros(due_us));
            self.latencies_ns.lock().saturating_record(latency.as_nanos() as u64);
        }
        match publish.packet_id {
            Some(packet_id) => self.connection.queue(Packet::PublishAck { packet_id }),
            None => Ok(()),
        }
    }
}
