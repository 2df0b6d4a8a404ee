//! A hop that only copies bytes: the floor under any broker.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

/// With less, the number of system calls is what would be measured.
const BUFFER_BYTES: usize = 1 << 20;

/// Listens on loopback, and copies one connection to `next` until it closes. Without `next`, the
/// first to connect gets what the second sends.
pub fn serve(next: Option<SocketAddr>, ready: impl FnOnce(SocketAddr)) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    ready(listener.local_addr()?);
    let accept = || listener.accept().map(|(stream, _)| stream);
    let (mut source, mut sink) = match next {
        Some(next) => (accept()?, TcpStream::connect(next)?),
        None => accept().and_then(|sink| Ok((accept()?, sink)))?,
    };
    sink.set_nodelay(true)?;
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(()),
            count => sink.write_all(&buffer[..count])?,
        }
    }
}
