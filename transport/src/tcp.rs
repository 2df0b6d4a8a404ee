//! TCP sockets and their options.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream, lookup_host};

use crate::address::Endpoint;

/// Frees the socket of a peer that vanished within a minute, even where no heartbeat runs.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(30))
    .with_interval(Duration::from_secs(10))
    .with_retries(3);

pub(crate) async fn connect(endpoint: &Endpoint) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?;
    // Retrying a closed local port can draw that very port as the source, and TCP then connects
    // the socket to itself.
    if stream.local_addr()? == stream.peer_addr()? {
        return Err(ErrorKind::ConnectionRefused.into());
    }
    configure(&stream)?;
    Ok(stream)
}

/// Listens on the first of the host's addresses that this machine has.
pub(crate) async fn bind(endpoint: &Endpoint, backlog: i32) -> io::Result<TcpListener> {
    let mut candidates: Vec<_> =
        lookup_host((endpoint.host.as_str(), endpoint.port)).await?.collect();
    // Clients that name `127.0.0.1` expect to find a listener on `localhost`.
    candidates.sort_by_key(SocketAddr::is_ipv6);
    let mut last_error = io::Error::new(ErrorKind::NotFound, "the host has no address");
    for candidate in candidates {
        match listen(candidate, backlog) {
            // Moving on after any other error would let two listeners share a name and a port.
            Err(error) if error.kind() == ErrorKind::AddrNotAvailable => last_error = error,
            outcome => return outcome,
        }
    }
    Err(last_error)
}

pub(crate) async fn accept(listener: &TcpListener) -> io::Result<(TcpStream, SocketAddr)> {
    loop {
        // A client that left while it was queued fails one step or the other, depending on the
        // system. The listener is none the worse.
        match listener.accept().await {
            Ok((stream, remote)) if configure(&stream).is_ok() => return Ok((stream, remote)),
            Err(error) if error.kind() != ErrorKind::ConnectionAborted => return Err(error),
            _ => {}
        }
    }
}

fn listen(address: SocketAddr, backlog: i32) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // A restart must not have to wait for the old connections to leave TIME_WAIT.
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        // `[::]` takes IPv4 as well, whatever the system's default.
        socket.set_only_v6(false)?;
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    TcpListener::from_std(socket.into())
}

fn configure(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_tcp_keepalive(&KEEPALIVE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn both_ends_have_nodelay_and_keepalive() {
        let mut endpoint = Endpoint { host: "127.0.0.1".into(), port: 0 };
        let listener = bind(&endpoint, 1).await.unwrap();
        endpoint.port = listener.local_addr().unwrap().port();
        for stream in [connect(&endpoint).await.unwrap(), accept(&listener).await.unwrap().0] {
            assert!(stream.nodelay().unwrap());
            assert!(SockRef::from(&stream).keepalive().unwrap());
        }
    }
}
