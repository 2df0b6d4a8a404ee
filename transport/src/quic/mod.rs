//! QUIC: one stream in each direction, and datagrams beside it.

mod datagrams;
mod halves;

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{ClientConfig, Connection, ConnectionError, Incoming, ServerConfig, TransportConfig};
use socket2::{Domain, Socket, Type};
use tokio::sync::watch;
use tokio::time::timeout;

pub use self::datagrams::Datagrams;
pub(crate) use self::halves::{Halves, Receiver, Sender};
use crate::address::Endpoint;
use crate::resolve::bind_first;
use crate::tls::{Credentials, refusal};

/// Waits, for half a second at most, until the QUIC connections that this process dialled have
/// closed. Call it before exiting: the kernel says goodbye for TCP, but knows nothing of QUIC.
pub async fn wind_down() {
    let _ = timeout(Duration::from_millis(500), DIALLED.closed()).await;
}

/// A UDP port that takes connections until it is dropped. Those that it took go on.
#[derive(Debug)]
pub(crate) struct Port(quinn::Endpoint);

impl Port {
    pub(crate) async fn bind(endpoint: &Endpoint, credentials: &Credentials) -> io::Result<Self> {
        let config = server_config(credentials)?;
        bind_first(endpoint, |address| open(address, Some(config.clone()))).await.map(Self)
    }

    pub(crate) fn number(&self) -> io::Result<u16> {
        Ok(self.0.local_addr()?.port())
    }

    pub(crate) async fn next(&self) -> io::Result<Incoming> {
        self.0.accept().await.ok_or_else(|| ErrorKind::NotConnected.into())
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.0.set_server_config(None);
    }
}

pub(crate) async fn accept(incoming: Incoming, credentials: Credentials) -> io::Result<Halves> {
    let connecting = incoming.accept_with(server_config(&credentials)?.into()).map_err(explain)?;
    let connection = connecting.await.map_err(explain)?;
    let (send, mut receive) = connection.accept_bi().await.map_err(explain)?;
    receive.read_exact(&mut [0]).await.map_err(io::Error::other)?;
    Ok(Halves::new(connection, send, receive))
}

pub(crate) async fn connect(
    remote: SocketAddr,
    host: &str,
    credentials: &Credentials,
) -> io::Result<Halves> {
    let mut tls = credentials.dialling()?;
    tls.alpn_protocols = vec![ALPN.into()];
    let tls = QuicClientConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = ClientConfig::new(Arc::new(tls));
    config.transport_config(transport_config().into());
    let connection = dial(remote, host, config).await?;
    let (mut send, receive) = connection.open_bi().await.map_err(explain)?;
    // The other side learns of a stream only from its first byte.
    send.write_all(&[0]).await.map_err(halves::explain_write)?;
    Ok(Halves::new(connection, send, receive))
}

const ALPN: &[u8] = b"bfsiena";
const KEEP_ALIVE: Duration = Duration::from_secs(5);
const IDLE_TIMEOUT_MS: u32 = 30_000;
/// As much as a publisher or a link may have in flight.
const WINDOW_BYTES: u32 = 4 << 20;
/// A subscription's default buffer, so that a burst that fits there is not lost in a queue here.
const DATAGRAM_QUEUE_BYTES: usize = 8 << 20;
/// The usual 208 KiB overflow in one burst. The system may cap it (`rmem_max`).
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

/// Has a receiver for each dialled connection that is not yet closed.
static DIALLED: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

fn server_config(credentials: &Credentials) -> io::Result<ServerConfig> {
    let mut tls = credentials.listening()?;
    tls.alpn_protocols = vec![ALPN.into()];
    let tls = QuicServerConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = ServerConfig::with_crypto(Arc::new(tls));
    let mut transport = transport_config();
    // Nothing is sent this way, but quinn sends no datagrams unless it takes some too.
    transport.datagram_receive_buffer_size(Some(2048)).max_concurrent_bidi_streams(1_u8.into());
    config.transport_config(transport.into()).max_incoming(4096);
    Ok(config)
}

fn transport_config() -> TransportConfig {
    let mut config = TransportConfig::default();
    config
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_idle_timeout(Some(quinn::VarInt::from_u32(IDLE_TIMEOUT_MS).into()))
        .max_concurrent_bidi_streams(0_u8.into())
        .max_concurrent_uni_streams(0_u8.into())
        .stream_receive_window(WINDOW_BYTES.into())
        .receive_window(WINDOW_BYTES.into())
        .send_window(WINDOW_BYTES.into())
        .datagram_send_buffer_size(DATAGRAM_QUEUE_BYTES)
        .datagram_receive_buffer_size(Some(DATAGRAM_QUEUE_BYTES))
        // With the default of 333 ms, two lost packets would use up a dialler's deadline.
        .initial_rtt(Duration::from_millis(100));
    config
}

fn open(address: SocketAddr, server: Option<ServerConfig>) -> io::Result<quinn::Endpoint> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    let _ = socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES);
    let _ = socket.set_send_buffer_size(SOCKET_BUFFER_BYTES);
    socket.bind(&address.into())?;
    quinn::Endpoint::new(Default::default(), server, socket.into(), Arc::new(quinn::TokioRuntime))
}

async fn dial(remote: SocketAddr, host: &str, config: ClientConfig) -> io::Result<Connection> {
    let local: IpAddr = match remote.ip() {
        IpAddr::V4(ip) if ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(ip) if ip.is_loopback() => ip.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let port = open((local, 0).into(), None)?;
    let connecting = port.connect_with(config, remote, host).map_err(io::Error::other)?;
    let connection = connecting.await.map_err(explain)?;
    let open = DIALLED.subscribe();
    tokio::spawn(async move {
        port.wait_idle().await;
        drop(open);
    });
    Ok(connection)
}

fn explain(error: ConnectionError) -> io::Error {
    // QUIC carries a TLS alert as an error code from 0x100 to 0x1ff.
    let alert = |code| u8::try_from(u64::from(code) ^ 0x100).ok().map(Into::into);
    match &error {
        ConnectionError::TransportError(ours) => {
            alert(ours.code).map(|alert| refusal::by_us(alert, &ours.reason))
        }
        ConnectionError::ConnectionClosed(theirs) => alert(theirs.error_code).map(refusal::by_them),
        _ => None,
    }
    .unwrap_or_else(|| error.into())
}
