//! How clients and brokers reach a broker: the deadlines of an attempt, the race between a host's
//! addresses, and the pauses between attempts.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::error::failed;
use crate::resolve::resolve;
use crate::{Address, Credentials, Stream, quic, tcp, tls};

/// For each IP address, with its handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The system waits 5 s for a dead name server before it asks the next, and may do so for each
/// search domain.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(30);
/// The head start that each of a host's addresses has over the next.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);

/// Connects to `address`. It waits 30 s for the host's IP addresses, and 3 s for each of those.
///
/// A listener judges this side's certificate after the handshake, so its refusal comes as the
/// error of the first read.
pub async fn dial(address: &Address, credentials: &Credentials) -> io::Result<Stream> {
    connect_within(address, credentials, CONNECT_TIMEOUT).await
}

pub(crate) async fn connect_within(
    address: &Address,
    credentials: &Credentials,
    patience: Duration,
) -> io::Result<Stream> {
    match address {
        Address::Tcp(endpoint) | Address::Tls(endpoint) | Address::Quic(endpoint) => {
            race(address, resolve(endpoint), credentials, patience).await
        }
        Address::Unix(path) => {
            let stream = within(patience, address, UnixStream::connect(path)).await?;
            Ok(Stream::unix(stream, &address.to_string()))
        }
        Address::InProcess(door) => within(patience, address, door.enter()).await,
    }
}

/// A dead address is merely silent, so each gets a head start, not a turn.
async fn race(
    address: &Address,
    lookup: impl Future<Output = io::Result<Vec<SocketAddr>>>,
    credentials: &Credentials,
    patience: Duration,
) -> io::Result<Stream> {
    let no_answer = |_| Err(io::Error::new(ErrorKind::TimedOut, "no name server answered"));
    let remotes = timeout(RESOLVE_TIMEOUT, lookup).await.unwrap_or_else(no_answer);
    let mut remotes = remotes.map_err(|cause| failed("connect to", address, cause))?.into_iter();
    let mut last_error = failed("connect to", address, ErrorKind::NotFound.into());
    let mut attempts = JoinSet::new();
    loop {
        if let Some(remote) = remotes.next() {
            let (address, credentials) = (address.clone(), credentials.clone());
            attempts.spawn(async move {
                within(patience, &address, connect_at(&address, remote, &credentials)).await
            });
        }
        let ended = tokio::select! {
            ended = attempts.join_next() => ended,
            () = sleep(NEXT_ADDRESS_AFTER), if remotes.len() > 0 => continue,
        };
        let Some(outcome) = ended else { return Err(last_error) };
        match outcome? {
            // Only a refused handshake is an answer; this machine may just lack IPv6.
            Err(error) if error.kind() != ErrorKind::InvalidData => last_error = error,
            outcome => return outcome,
        }
    }
}

async fn connect_at(
    address: &Address,
    remote: SocketAddr,
    credentials: &Credentials,
) -> io::Result<Stream> {
    let name = address.to_string();
    Ok(match address {
        Address::Tls(it) => Stream::tls(tls::connect(remote, &it.host, credentials).await?, &name),
        Address::Quic(it) => {
            Stream::quic(quic::connect(remote, &it.host, credentials).await?, &name)
        }
        _ => Stream::tcp(tcp::connect(remote).await?, &name),
    })
}

async fn within<T>(
    patience: Duration,
    address: &Address,
    attempt: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let Ok(outcome) = timeout(patience, attempt).await else {
        let message = format!("no answer from {address} in {patience:?}");
        return Err(io::Error::new(ErrorKind::TimedOut, message));
    };
    outcome.map_err(|cause| failed("connect to", address, cause))
}

/// Pauses that double, up to [`LONGEST`](Self::LONGEST).
#[derive(Debug)]
pub struct Backoff {
    first: Duration,
    next: Duration,
}

impl Backoff {
    /// No pause is longer.
    pub const LONGEST: Duration = Duration::from_secs(1);

    /// Pauses that begin with at most `first`.
    pub fn new(first: Duration) -> Self {
        Self { first, next: first }
    }

    /// The pause after a failure. `jitter`, a random number from 0 to 1, takes up to half off, so
    /// that those who lost the same broker do not dial in step.
    pub fn pause(&mut self, jitter: f64) -> Duration {
        let pause = self.next.mul_f64(0.5 + jitter / 2.0);
        self.next = Self::LONGEST.min(self.next * 2);
        pause
    }

    /// Begins again with the shortest pause.
    pub fn reset(&mut self) {
        self.next = self.first;
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket, TcpStream};

    use super::*;

    /// Connects to a host whose name server gives these addresses, after this long.
    async fn reach(remotes: &[SocketAddr], delay: Duration, patience: Duration) -> io::Result<()> {
        let lookup = async {
            sleep(delay).await;
            Ok(remotes.to_vec())
        };
        let address = "broker.test:4050".parse().unwrap();
        race(&address, lookup, &Credentials::default(), patience).await.map(drop)
    }

    #[tokio::test]
    async fn a_slow_name_server_does_not_use_up_the_time_to_connect() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let delay = CONNECT_TIMEOUT + Duration::from_millis(100);
        reach(&[listener.local_addr().unwrap()], delay, CONNECT_TIMEOUT).await.unwrap();
    }

    /// Linux leaves a connection unanswered while the listener's queue is full.
    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn silent_addresses_do_not_hide_one_that_answers() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let full = socket.listen(0).unwrap();
        let dead = full.local_addr().unwrap();
        let _queued = TcpStream::connect(dead).await.unwrap();
        let error = reach(&[dead], Duration::ZERO, NEXT_ADDRESS_AFTER).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let remotes = [dead, dead, listener.local_addr().unwrap()];
        let reached = reach(&remotes, Duration::ZERO, Duration::MAX);
        timeout(Duration::from_secs(30), reached).await.unwrap().unwrap();
    }

    #[test]
    fn pauses_double_up_to_the_longest_and_begin_again() {
        let mut backoff = Backoff::new(Duration::from_millis(250));
        let pauses_ms = [1.0, 0.0, 1.0, 1.0].map(|jitter| backoff.pause(jitter).as_millis());
        assert_eq!(pauses_ms, [250, 250, 1000, 1000]);
        backoff.reset();
        assert_eq!(backoff.pause(1.0).as_millis(), 250);
    }
}
