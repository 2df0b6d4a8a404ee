//! The sending half of a stream.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::{tcp, unix};

use crate::error::failed;
use crate::{Datagrams, pipe, quic, tls};

/// The sending half of a [`Stream`](crate::Stream). Dropping it ends its direction.
#[derive(Debug)]
pub struct Writer {
    sink: Sink,
    remote: Arc<str>,
}

impl Writer {
    /// Writes all of `chunks`, many to a system call, and leaves the queue empty.
    ///
    /// Cancel-safe: at every wait, the queue holds exactly the bytes that are still to be written.
    /// Its first chunk may then be the rest of one that was begun, so it must stay first.
    pub async fn write(&mut self, chunks: &mut VecDeque<Bytes>) -> io::Result<()> {
        poll_fn(|cx| match &mut self.sink {
            Sink::Tcp(half) => poll_socket(Pin::new(half), cx, chunks),
            Sink::Unix(half) => poll_socket(Pin::new(half), cx, chunks),
            Sink::Tls(half) => half.with(|mut stream| {
                ready!(poll_socket(stream.as_mut(), cx, chunks))?;
                stream.poll_flush(cx)
            }),
            Sink::Quic(half) => half.poll_write(cx, chunks),
            Sink::Pipe(pipe) => pipe.poll_write(cx, chunks),
        })
        .await
        .map_err(|cause| failed("write to", &self.remote, cause))
    }

    /// Ends this direction: the other side reads what was written, and then the end of the
    /// stream. The opposite direction stays open.
    pub async fn shutdown(&mut self) -> io::Result<()> {
        match &mut self.sink {
            Sink::Tcp(half) => half.shutdown().await,
            Sink::Unix(half) => half.shutdown().await,
            Sink::Tls(half) => poll_fn(|cx| half.with(|stream| stream.poll_shutdown(cx))).await,
            Sink::Quic(half) => {
                half.finish();
                Ok(())
            }
            Sink::Pipe(pipe) => {
                pipe.close();
                Ok(())
            }
        }
        .map_err(|cause| failed("close the stream to", &self.remote, cause))
    }

    /// The connection's datagrams, if it is QUIC.
    pub fn datagrams(&self) -> Option<Datagrams> {
        if let Sink::Quic(half) = &self.sink { Some(half.datagrams()) } else { None }
    }

    pub(crate) fn new(sink: Sink, remote: Arc<str>) -> Self {
        Self { sink, remote }
    }
}

#[derive(Debug)]
pub(crate) enum Sink {
    Tcp(tcp::OwnedWriteHalf),
    Unix(unix::OwnedWriteHalf),
    Tls(tls::Sender),
    Quic(Box<quic::Sender>),
    Pipe(pipe::Sender),
}

/// Enough to spread a system call's cost thin, few enough to set up on the stack each time.
const MAX_SLICES: usize = 256;

fn poll_socket(
    mut socket: Pin<&mut impl AsyncWrite>,
    cx: &mut Context<'_>,
    chunks: &mut VecDeque<Bytes>,
) -> Poll<io::Result<()>> {
    // An empty chunk at the front would make a successful write look like a failed one.
    advance(chunks, 0);
    while let Some(first) = chunks.front() {
        let written = if chunks.len() == 1 {
            ready!(socket.as_mut().poll_write(cx, first))?
        } else {
            let mut slices = [IoSlice::new(&[]); MAX_SLICES];
            for (slice, chunk) in slices.iter_mut().zip(&*chunks) {
                *slice = IoSlice::new(chunk);
            }
            let slices = &slices[..chunks.len().min(MAX_SLICES)];
            ready!(socket.as_mut().poll_write_vectored(cx, slices))?
        };
        if written == 0 {
            return Poll::Ready(Err(ErrorKind::WriteZero.into()));
        }
        advance(chunks, written);
    }
    Poll::Ready(Ok(()))
}

/// Removes `written` bytes from the front, and any empty chunks that follow them.
fn advance(chunks: &mut VecDeque<Bytes>, mut written: usize) {
    while let Some(chunk) = chunks.pop_front_if(|chunk| chunk.len() <= written) {
        written -= chunk.len();
    }
    if let Some(first) = chunks.front_mut() {
        first.advance(written);
    }
}
