//! The two directions of a TLS connection, which share its state.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;

use super::refusal;

pub(crate) fn split(stream: TlsStream<TcpStream>) -> (Receiver, Sender) {
    let shared = Arc::new(Mutex::new(Shared { stream, failure: None }));
    (Receiver(shared.clone()), Sender(shared))
}

#[derive(Debug)]
pub(crate) struct Receiver(Arc<Mutex<Shared>>);

#[derive(Debug)]
pub(crate) struct Sender(Arc<Mutex<Shared>>);

#[derive(Debug)]
struct Shared {
    stream: TlsStream<TcpStream>,
    /// An error that waits until the bytes before it have been handed over.
    failure: Option<io::Error>,
}

impl AsyncRead for Receiver {
    /// Takes all the records that have arrived, where rustls would stop after one.
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Shared { stream, failure } = &mut *self.0.lock();
        let room = buffer.remaining();
        while failure.is_none() && buffer.remaining() > 0 {
            let before = buffer.remaining();
            match Pin::new(&mut *stream).poll_read(cx, buffer) {
                Poll::Ready(Ok(())) if buffer.remaining() < before => {}
                // Frames carry their lengths, so an end without `close_notify` can hide nothing.
                Poll::Ready(Err(error)) if error.kind() != ErrorKind::UnexpectedEof => {
                    *failure = Some(refusal::explain(error));
                }
                Poll::Pending if before == room => return Poll::Pending,
                _ => break,
            }
        }
        Poll::Ready(failure.take_if(|_| buffer.remaining() == room).map_or(Ok(()), Err))
    }
}

impl Sender {
    pub(crate) fn with<T>(&self, act: impl FnOnce(Pin<&mut TlsStream<TcpStream>>) -> T) -> T {
        act(Pin::new(&mut self.0.lock().stream))
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        let _ = self.with(|stream| stream.poll_shutdown(&mut Context::from_waker(Waker::noop())));
    }
}
