//! The bad neighbours of a healthy client.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use bfsiena_load::network::{Error, Lane};
use rmqtt_codec::v3::{Connect, Packet, QoS};
use tokio::io::{copy, sink};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{interval, sleep};
use tokio_util::bytes::Bytes;

use super::connection::{Connection, hello, unexpected};
use super::readings::Readings;
use super::server::{LimitedUser, Server};
use super::{flow, patiently};

const OWN_TOPIC: &str = "neighbour/readings";
const FLOOD_BATCH: usize = 1000;
/// Before a silent socket that the server has closed is opened again.
const REOPEN_PAUSE: Duration = Duration::from_millis(100);
const DEAF_WINDOW_BYTES: u32 = 4 << 10;
/// Together several times what the kernel then holds for a subscriber.
const PLUGS: usize = 32;
static PLUG: [u8; 16 << 10] = [b'x'; 16 << 10];

/// They carry on until this is dropped.
pub struct Crowd {
    /// Each runs for good, or tells why not.
    tasks: Vec<Receiver<Result<Infallible, Error>>>,
    deaf: Vec<Connection>,
    lane: Lane,
}

/// How hard the limited user tries.
#[derive(Clone, Copy)]
pub enum Pace {
    Permitted,
    Flood,
}

/// Counts the limited user's readings that get through.
pub struct Meter(Arc<AtomicU64>);

impl Crowd {
    pub fn new() -> Result<Self, Error> {
        Ok(Self { tasks: Vec::new(), deaf: Vec::new(), lane: Lane::start("crowd")? })
    }

    /// Adds sockets that never say a word, spread over the server's doors.
    pub fn add_silent(&mut self, server: &Server, count: usize) -> Result<(), Error> {
        for &door in server.doors.iter().cycle().take(count) {
            let stream = self.lane.run(connect(door))?;
            self.tasks.push(self.lane.spawn(stay_silent(stream, door)));
        }
        Ok(())
    }

    /// Adds subscribers to the healthy client's topic that never read, and fills their sockets.
    pub fn add_deaf(&mut self, server: &Server, count: usize) -> Result<(), Error> {
        for number in 0..count {
            self.deaf.push(self.lane.run(subscribe_deaf(server.mqtt, number))?);
        }
        self.lane.run(plug(server.mqtt))
    }

    /// Adds a user who publishes to a topic of its own, and a subscriber to that.
    pub fn add_user(
        &mut self,
        server: &Server,
        user: &LimitedUser,
        pace: Pace,
    ) -> Result<Meter, Error> {
        let login = Connect {
            username: Some(user.name.into()),
            password: Some(user.password.clone().into()),
            ..hello(user.name)
        };
        let (mqtt, passed) = (server.mqtt, Arc::new(AtomicU64::new(0)));
        let (subscriber, publisher) = self.lane.run(async move {
            let mut subscriber = Connection::open(mqtt, hello("meter")).await?;
            subscriber.subscribe(OWN_TOPIC, QoS::AtMostOnce).await?;
            Ok((subscriber, Connection::open(mqtt, login).await?))
        })?;
        self.tasks.push(self.lane.spawn(count_arrivals(subscriber, passed.clone())));
        self.tasks.push(self.lane.spawn(publish(publisher, user.rate, pace)));
        Ok(Meter(passed))
    }

    /// Fails if any neighbour has stopped, as the measurement is then too kind.
    pub fn check(&self) -> Result<(), Error> {
        match self.tasks.iter().find_map(|task| task.try_recv().ok()) {
            Some(Err(error)) => Err(Error::Setup(format!("a neighbour stopped: {error}"))),
            None => Ok(()),
        }
    }
}

impl Meter {
    /// Does `work`, and also returns the readings a second that got through meanwhile.
    pub fn during<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<(T, f64), Error> {
        let (start, before) = (Instant::now(), self.0.load(Ordering::Relaxed));
        let result = work()?;
        let passed = self.0.load(Ordering::Relaxed) - before;
        Ok((result, passed as f64 / start.elapsed().as_secs_f64()))
    }
}

async fn connect(door: SocketAddr) -> Result<TcpStream, Error> {
    patiently("a connection", async { Ok(TcpStream::connect(door).await?) }).await
}

async fn stay_silent(mut stream: TcpStream, door: SocketAddr) -> Result<Infallible, Error> {
    loop {
        // A reset is as good an end as any.
        let _ = copy(&mut stream, &mut sink()).await;
        sleep(REOPEN_PAUSE).await;
        stream = connect(door).await?;
    }
}

async fn subscribe_deaf(server: SocketAddr, number: usize) -> Result<Connection, Error> {
    let socket = TcpSocket::new_v4()?;
    socket.set_recv_buffer_size(DEAF_WINDOW_BYTES)?;
    let stream = patiently("a connection", async { Ok(socket.connect(server).await?) }).await?;
    let mut connection = Connection::over(stream, hello(&format!("deaf{number}"))).await?;
    connection.subscribe(flow::TOPIC, QoS::AtMostOnce).await.map(|()| connection)
}

async fn plug(server: SocketAddr) -> Result<(), Error> {
    let mut connection = Connection::open(server, hello("plug")).await?;
    for _ in 0..PLUGS {
        connection.queue_publish(flow::TOPIC, QoS::AtLeastOnce, Bytes::from_static(&PLUG))?;
        connection.write().await?;
        match patiently("an acknowledgement", connection.next()).await? {
            Packet::PublishAck { .. } => {}
            other => return Err(unexpected(&other)),
        }
    }
    Ok(())
}

async fn publish(mut connection: Connection, rate: u32, pace: Pace) -> Result<Infallible, Error> {
    let (mut readings, mut numbers) = (Readings::new(), 0..);
    let mut ticks = interval(Duration::from_secs(1) / rate);
    loop {
        let batch = match pace {
            Pace::Flood => FLOOD_BATCH,
            Pace::Permitted => {
                ticks.tick().await;
                1
            }
        };
        for number in numbers.by_ref().take(batch) {
            connection.queue_publish(OWN_TOPIC, QoS::AtMostOnce, readings.make(number, 0))?;
        }
        connection.write().await?;
    }
}

async fn count_arrivals(
    mut connection: Connection,
    passed: Arc<AtomicU64>,
) -> Result<Infallible, Error> {
    loop {
        match connection.next().await? {
            Packet::Publish(_) => passed.fetch_add(1, Ordering::Relaxed),
            other => return Err(unexpected(&other)),
        };
    }
}
