//! From a host's name to its IP addresses.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use tokio::net::lookup_host;

use crate::address::Endpoint;

pub(crate) async fn resolve(endpoint: &Endpoint) -> io::Result<Vec<SocketAddr>> {
    let mut addresses: Vec<_> =
        lookup_host((endpoint.host.as_str(), endpoint.port)).await?.collect();
    // Clients that name `127.0.0.1` expect to find a listener on `localhost`.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}

/// Binds the first of the host's addresses that this machine has.
pub(crate) async fn bind_first<T>(
    endpoint: &Endpoint,
    bind: impl Fn(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut last_error = io::Error::new(ErrorKind::NotFound, "the host has no address");
    for candidate in resolve(endpoint).await? {
        match bind(candidate) {
            // Moving on after any other error would let two listeners share a name and a port.
            Err(error) if error.kind() == ErrorKind::AddrNotAvailable => last_error = error,
            outcome => return outcome,
        }
    }
    Err(last_error)
}
