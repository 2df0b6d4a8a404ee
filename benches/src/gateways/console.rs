//! The requests of an open console that shows the network.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use bfsiena_load::network::Error;
use tungstenite::{Message, WebSocket};

use super::PATIENCE;

const TICK: Duration = Duration::from_millis(500);
/// Each path, and every how many ticks it is asked for.
const POLLS: [(&str, u64); 3] = [("/v1/network", 1), ("/v1/subscriptions", 2), ("/v1/clients", 2)];

/// Its clock runs only while it is open, so that short turns get their fair share of requests.
pub struct Console {
    gateway: SocketAddr,
    ticks: u64,
    until_tick: Duration,
}

impl Console {
    pub fn new(gateway: SocketAddr) -> Self {
        Self { gateway, ticks: 0, until_tick: Duration::ZERO }
    }

    /// Is open while `work` runs.
    pub fn during<T>(&mut self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let (_socket, connection) = (self.open_socket()?, BufReader::new(self.connect()?));
        let (open, closed) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let polling = scope.spawn(move || self.poll(connection, &closed));
            let result = work();
            drop(open);
            polling.join().map_err(|_| failed("its thread panicked"))?.and(result)
        })
    }

    fn poll(&mut self, mut to: BufReader<TcpStream>, closed: &Receiver<()>) -> Result<(), Error> {
        let mut due = Instant::now() + self.until_tick;
        let left = |due: Instant| due.saturating_duration_since(Instant::now());
        while closed.recv_timeout(left(due)) == Err(RecvTimeoutError::Timeout) {
            for (path, _) in POLLS.iter().filter(|(_, every)| self.ticks.is_multiple_of(*every)) {
                get(&mut to, path)?;
            }
            (self.ticks, due) = (self.ticks + 1, due + TICK);
        }
        self.until_tick = left(due);
        Ok(())
    }

    fn open_socket(&self) -> Result<WebSocket<TcpStream>, Error> {
        let url = format!("ws://{}/v1/ws", self.gateway);
        let (mut socket, _) = tungstenite::client(url, self.connect()?).map_err(failed)?;
        socket.send(Message::text(r#"{"op":"hello","id":0}"#)).map_err(failed)?;
        let answer = socket.read().map_err(failed)?.to_string();
        if answer.contains(r#""op":"ok""#) { Ok(socket) } else { Err(failed(answer)) }
    }

    fn connect(&self) -> Result<TcpStream, Error> {
        let stream = TcpStream::connect(self.gateway)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(stream)
    }
}

fn get(connection: &mut BufReader<TcpStream>, path: &str) -> Result<(), Error> {
    let request = format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n");
    connection.get_mut().write_all(request.as_bytes())?;
    let lines = connection.lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = lines.collect::<Result<Vec<_>, _>>()?;
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    match length.filter(|_| head[0].starts_with("HTTP/1.1 200")) {
        Some(length) => Ok(connection.read_exact(&mut vec![0; length])?),
        None => Err(failed(format!("{path} was answered with {:?}", head.first()))),
    }
}

fn failed(reason: impl std::fmt::Display) -> Error {
    Error::Setup(format!("the console: {reason}"))
}
