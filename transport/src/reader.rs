//! The receiving half of a stream.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{BufMut, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::{tcp, unix};

use crate::capacity::Capacity;
use crate::error::failed;
use crate::{pipe, quic, tls};

/// The receiving half of a [`Stream`](crate::Stream).
#[derive(Debug)]
pub struct Reader {
    source: Source,
    capacity: Capacity,
    remote: Arc<str>,
}

impl Reader {
    /// Waits for bytes, appends them to `buffer` and returns their number, which is 0 only at the
    /// end of the stream. Cancel-safe.
    ///
    /// Pass the same buffer each time, split what is complete off its front, and leave its
    /// capacity to the reader. An empty buffer holds no memory during a wait. Under load, reads
    /// grow to 256 KiB; beyond that the buffer grows only with the bytes left in it.
    pub async fn read(&mut self, buffer: &mut BytesMut) -> io::Result<usize> {
        poll_fn(|cx| {
            let poll = self.poll_read(cx, buffer);
            if poll.is_pending() {
                self.capacity.before_wait(buffer);
            }
            poll
        })
        .await
        .map_err(|cause| failed("read from", &self.remote, cause))
    }

    pub(crate) fn new(source: Source, remote: Arc<str>) -> Self {
        Self { source, capacity: Capacity::new(), remote }
    }

    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut BytesMut,
    ) -> Poll<io::Result<usize>> {
        // Asking for readiness first costs no system call, and spares an idle socket its buffer.
        match &mut self.source {
            Source::Tcp(half) => {
                ready!(half.as_ref().poll_read_ready(cx))?;
                poll_socket(half, cx, buffer, &mut self.capacity)
            }
            Source::Unix(half) => {
                ready!(half.as_ref().poll_read_ready(cx))?;
                poll_socket(half, cx, buffer, &mut self.capacity)
            }
            Source::Tls(half) => poll_socket(half, cx, buffer, &mut self.capacity),
            Source::Quic(half) => poll_socket(half, cx, buffer, &mut self.capacity),
            Source::Pipe(pipe) => pipe.poll_read(cx, buffer, &mut self.capacity).map(Ok),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Source {
    Tcp(tcp::OwnedReadHalf),
    Unix(unix::OwnedReadHalf),
    Tls(tls::Receiver),
    Quic(Box<quic::Receiver>),
    Pipe(pipe::Receiver),
}

fn poll_socket(
    socket: &mut (impl AsyncRead + Unpin),
    cx: &mut Context<'_>,
    buffer: &mut BytesMut,
    capacity: &mut Capacity,
) -> Poll<io::Result<usize>> {
    let offered = capacity.before_read(buffer);
    // Unlike `try_read_buf`, this takes a short read as proof that the socket is drained, which
    // saves the call that would only return EAGAIN.
    let received = ready!(pin!(socket.read_buf(&mut buffer.limit(offered))).poll(cx))?;
    capacity.after_read(buffer, offered, received);
    Poll::Ready(Ok(received))
}
