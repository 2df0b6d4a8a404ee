//! TCP sockets and their options.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};

use crate::address::Endpoint;
use crate::resolve::bind_first;

/// Frees the socket of a peer that vanished within a minute, even where no heartbeat runs.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(30))
    .with_interval(Duration::from_secs(10))
    .with_retries(3);

pub(crate) async fn connect(remote: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(remote).await?;
    // Retrying a closed local port can draw that very port as the source, and TCP then connects
    // the socket to itself.
    if stream.local_addr()? == stream.peer_addr()? {
        return Err(ErrorKind::ConnectionRefused.into());
    }
    configure(&stream)?;
    Ok(stream)
}

pub(crate) async fn bind(endpoint: &Endpoint, backlog: i32) -> io::Result<TcpListener> {
    bind_first(endpoint, |address| listen(address, backlog)).await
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

/// Accepted sockets inherit it. Other systems than Linux go without.
pub(crate) fn limit_unsent(listener: &TcpListener, bytes: u32) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    SockRef::from(listener).set_tcp_notsent_lowat(bytes)?;
    Ok(())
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

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn an_accepted_socket_has_its_listeners_limit() {
        let endpoint = Endpoint { host: "127.0.0.1".into(), port: 0 };
        let listener = bind(&endpoint, 1).await.unwrap();
        let remote = listener.local_addr().unwrap();
        limit_unsent(&listener, 4096).unwrap();
        let _client = connect(remote).await.unwrap();
        let (stream, _) = accept(&listener).await.unwrap();
        assert_eq!(SockRef::from(&stream).tcp_notsent_lowat().unwrap(), 4096);
    }

    #[tokio::test]
    async fn both_ends_have_nodelay_and_keepalive() {
        let endpoint = Endpoint { host: "127.0.0.1".into(), port: 0 };
        let listener = bind(&endpoint, 1).await.unwrap();
        let remote = listener.local_addr().unwrap();
        for stream in [connect(remote).await.unwrap(), accept(&listener).await.unwrap().0] {
            assert!(stream.nodelay().unwrap());
            assert!(SockRef::from(&stream).keepalive().unwrap());
        }
    }
}
