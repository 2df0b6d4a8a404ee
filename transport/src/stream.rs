//! Connections, and the ways to open one.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsStream;

use crate::address::Address;
use crate::dial::connect_within;
use crate::pipe::pipe;
use crate::reader::{Reader, Source};
use crate::writer::{Sink, Writer};
use crate::{Credentials, Io, quic, tls};

/// Connects with the default [`Credentials`], and with no deadline.
pub async fn connect(address: &Address) -> io::Result<Stream> {
    connect_within(address, &Credentials::default(), Duration::MAX).await
}

/// The two ends of a connection within this process.
///
/// Each direction queues the chunks themselves, up to 256 KiB and one chunk more. A chunk whose
/// memory has no other owner becomes the reader's buffer, if that is empty. Shared chunks, which
/// cannot be made mutable, and runs of small ones are copied once.
pub fn pair() -> (Stream, Stream) {
    let ((to_right, from_left), (to_left, from_right)) = (pipe(), pipe());
    let end = |from, to| Stream::new(Source::Pipe(from), Sink::Pipe(to), "the in-process peer");
    (end(from_right, to_right), end(from_left, to_left))
}

/// A reliable, ordered stream of bytes in each direction.
#[derive(Debug)]
pub struct Stream {
    reader: Reader,
    writer: Writer,
    certificate: Option<Bytes>,
}

impl Stream {
    /// Separates the directions, so that each can wait on its own.
    pub fn split(self) -> (Reader, Writer) {
        (self.reader, self.writer)
    }

    /// The other side's certificate, in DER, if it has presented one. It has been verified.
    pub fn certificate(&self) -> Option<Bytes> {
        self.certificate.clone()
    }

    /// For libraries that want tokio's traits.
    pub fn into_io(self) -> Io {
        Io::new(self.reader, self.writer)
    }

    pub(crate) fn tcp(stream: TcpStream, remote: &str) -> Self {
        let (source, sink) = stream.into_split();
        Self::new(Source::Tcp(source), Sink::Tcp(sink), remote)
    }

    pub(crate) fn tls(stream: TlsStream<TcpStream>, remote: &str) -> Self {
        let certificate = stream.get_ref().1.peer_certificates().and_then(tls::holder);
        let (source, sink) = tls::split(stream);
        Self { certificate, ..Self::new(Source::Tls(source), Sink::Tls(sink), remote) }
    }

    pub(crate) fn quic(quic::Halves(source, sink): quic::Halves, remote: &str) -> Self {
        let certificate = sink.certificate();
        Self { certificate, ..Self::new(Source::Quic(source), Sink::Quic(sink), remote) }
    }

    pub(crate) fn unix(stream: UnixStream, remote: &str) -> Self {
        let (source, sink) = stream.into_split();
        Self::new(Source::Unix(source), Sink::Unix(sink), remote)
    }

    fn new(source: Source, sink: Sink, remote: &str) -> Self {
        let remote = Arc::<str>::from(remote);
        let reader = Reader::new(source, remote.clone());
        Self { reader, writer: Writer::new(sink, remote), certificate: None }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;
    use std::future::poll_fn;
    use std::io::ErrorKind;
    use std::pin::pin;
    use std::task::Poll;

    use bytes::{Bytes, BytesMut};

    use super::*;
    use crate::Listener;
    use crate::pipe::PIPE_BYTES;

    /// A connection over each transport.
    async fn connections() -> Vec<(Stream, Stream)> {
        let folder = tempfile::tempdir().unwrap();
        let mut connections = vec![pair()];
        for address in ["127.0.0.1:0".parse().unwrap(), Address::Unix(folder.path().join("s"))] {
            let listener = Listener::bind(&address).await.unwrap();
            let client = connect(listener.local_address()).await.unwrap();
            connections.push((client, listener.accept().await.unwrap().0));
        }
        #[cfg(feature = "authority")]
        for address in ["tls://localhost:0", "quic://localhost:0"] {
            let (host, _) =
                crate::authority::issue_for_loopback(&folder.path().join(&address[..3])).unwrap();
            let credentials = Credentials::load(&host).unwrap();
            let listener =
                Listener::bind_with(&address.parse().unwrap(), &credentials).await.unwrap();
            let (client, server) = tokio::join!(
                connect_within(listener.local_address(), &credentials, Duration::MAX),
                listener.accept()
            );
            connections.push((client.unwrap(), server.unwrap().0));
        }
        connections
    }

    /// Polls `future` once, and cancels it if it would wait.
    async fn attempt<T>(future: impl Future<Output = T>) -> Poll<T> {
        let mut future = pin!(future);
        poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await
    }

    #[tokio::test]
    async fn bytes_arrive_intact_though_every_wait_is_cancelled() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut sent = vec![0; 16 << 20];
        rng.fill(&mut sent);
        for (client, server) in connections().await {
            let ((_, mut writer), (mut reader, _)) = (client.split(), server.split());
            let (mut chunks, mut rest) = (VecDeque::new(), Bytes::from(sent.clone()));
            while !rest.is_empty() {
                let longest = if rng.u8(..) == 0 { 1 << 20 } else { 100 };
                let chunk = rest.split_to(rng.usize(..longest).min(rest.len()));
                chunks.push_back(if rng.bool() { chunk } else { chunk.to_vec().into() });
            }
            let send = async {
                while attempt(writer.write(&mut chunks)).await.map(Result::unwrap).is_pending() {
                    tokio::task::yield_now().await;
                }
                writer.shutdown().await.unwrap();
            };
            let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
            let receive = async {
                loop {
                    match attempt(reader.read(&mut buffer)).await.map(Result::unwrap) {
                        Poll::Pending => tokio::task::yield_now().await,
                        Poll::Ready(0) => return frames.push(buffer.freeze()),
                        Poll::Ready(_) => {
                            let len = rng.usize(..2 * buffer.len()).min(buffer.len());
                            frames.push(buffer.split_to(len).freeze());
                        }
                    }
                }
            };
            tokio::join!(send, receive);
            assert!(chunks.is_empty());
            assert!(frames.concat() == sent, "{reader:?}");
        }
    }

    #[tokio::test]
    async fn a_waiting_reader_holds_no_memory_and_outlives_its_writer() {
        for (client, server) in connections().await {
            let ((mut reader, mut closed), (mut ended, mut writer)) =
                (client.split(), server.split());
            let mut buffer = BytesMut::new();
            closed.write(&mut [Bytes::new(), Bytes::new()].into()).await.unwrap();
            closed.shutdown().await.unwrap();
            assert_eq!(ended.read(&mut buffer).await.unwrap(), 0);

            let mut chunks = ["hello".into()].into();
            let (read, written) = tokio::join!(reader.read(&mut buffer), writer.write(&mut chunks));
            assert_eq!((read.unwrap(), written.unwrap()), (5, ()));
            assert_eq!(buffer.split(), "hello");
            assert!(attempt(reader.read(&mut buffer)).await.is_pending());
            assert_eq!(buffer.capacity(), 0);

            let (read, ()) = tokio::join!(reader.read(&mut buffer), async { drop(writer) });
            assert_eq!(read.unwrap(), 0);
        }
    }

    #[tokio::test]
    async fn a_blocked_writer_fails_when_its_peer_leaves() {
        for (client, server) in connections().await {
            let (_reader, mut writer) = client.split();
            let mut chunks = vec![Bytes::from(vec![0; 1 << 20]); 64].into();
            let (written, ()) = tokio::join!(writer.write(&mut chunks), async { drop(server) });
            assert!(written.unwrap_err().to_string().starts_with("cannot write to "));
        }
    }

    #[tokio::test]
    async fn a_pair_is_bounded_and_hands_chunks_over() {
        let (left, right) = pair();
        let ((_, mut writer), (mut reader, _)) = (left.split(), right.split());
        let mut chunks: VecDeque<Bytes> = (0..3).map(|_| vec![0; PIPE_BYTES / 2].into()).collect();
        let memory: Vec<_> = chunks.iter().map(|chunk| chunk.as_ptr()).collect();
        assert!(attempt(writer.write(&mut chunks)).await.is_pending());
        assert_eq!(chunks.len(), 1);

        let receive = async {
            for memory in memory {
                let mut buffer = BytesMut::new();
                reader.read(&mut buffer).await.unwrap();
                assert_eq!(buffer.as_ptr(), memory);
            }
        };
        tokio::join!(writer.write(&mut chunks), receive).0.unwrap();
    }

    #[tokio::test]
    async fn a_failure_to_connect_names_the_address_and_the_cause() {
        let folder = tempfile::tempdir().unwrap();
        let address = Address::Unix(folder.path().join("absent"));
        let error = connect(&address).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert!(error.to_string().starts_with(&format!("cannot connect to {address}: No such")));
    }
}
