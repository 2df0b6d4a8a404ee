//! Ports for servers that must be told theirs.

use std::net::Ipv4Addr;

use tokio::net::TcpSocket;

/// A socket that is bound and never listens. The system then gives its port to no other test, while
/// a server that asks for it by number can have it, also again after a restart.
pub struct ReservedPort(TcpSocket);

impl ReservedPort {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        Self(socket)
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }
}
