//! Messages that may be lost or overtaken.

use bytes::Bytes;

/// The unreliable side of a QUIC connection, from the listener to the dialler. It keeps the
/// connection open.
#[derive(Debug)]
pub struct Datagrams(pub(super) quinn::Connection);

impl Datagrams {
    /// Queues a datagram. Any path takes 1,100 bytes. One that is too large for the path is lost,
    /// and so are the oldest when 8 MiB are waiting.
    pub fn send(&self, datagram: Bytes) {
        let _ = self.0.send_datagram(datagram);
    }

    /// Waits for a datagram. The end of the connection is for its reader to report, so this then
    /// waits for ever. Cancel-safe.
    pub async fn receive(&self) -> Bytes {
        match self.0.read_datagram().await {
            Ok(datagram) => datagram,
            Err(_) => std::future::pending().await,
        }
    }
}
