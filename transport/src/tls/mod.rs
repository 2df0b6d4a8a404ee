//! TLS 1.3 over TCP, and the certificates that QUIC uses too.

#[cfg(feature = "authority")]
pub mod authority;
mod credentials;
mod halves;
pub(crate) mod refusal;
mod settings;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

pub use self::credentials::{Credentials, provider, read as read_pem, read_certificates};
pub(crate) use self::halves::{Receiver, Sender, split};
pub use self::settings::{Tls, TlsError};
use crate::{LINGER, tcp};

pub(crate) async fn connect(
    remote: SocketAddr,
    host: &str,
    credentials: &Credentials,
) -> io::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let connector = TlsConnector::from(Arc::new(credentials.dialling()?));
    let socket = tcp::connect(remote).await?;
    connector.connect(name, socket).await.map(Into::into).map_err(refusal::explain)
}

/// The first certificate of a chain.
pub(crate) fn holder(chain: &[CertificateDer<'_>]) -> Option<Bytes> {
    chain.first().map(|certificate| Bytes::copy_from_slice(certificate))
}

pub(crate) async fn accept(
    acceptor: TlsAcceptor,
    socket: TcpStream,
) -> io::Result<TlsStream<TcpStream>> {
    match acceptor.accept(socket).into_fallible().await {
        Ok(stream) => Ok(stream.into()),
        Err((error, mut socket)) => {
            // Closing on unread bytes would reset the connection, and lose the alert that says why.
            let _ = socket.shutdown().await;
            let (mut rest, mut void) = (socket.take(64 << 10), tokio::io::sink());
            let _ = timeout(LINGER, tokio::io::copy(&mut rest, &mut void)).await;
            Err(refusal::explain(error))
        }
    }
}
