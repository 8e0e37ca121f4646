//! A TCP socket that can peek at incoming bytes, and reads that keep no buffer for an idle connection.

use std::{
    cell::RefCell,
    future::poll_fn,
    io::{self, ErrorKind, IoSlice},
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes, BytesMut};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

/// The size of the read buffers, which all connections on a thread share.
const READ_BUFFER_BYTES: usize = 128 << 10;

/// Waits for bytes and returns those that have arrived. They are empty at the end of the stream. Cancelling the future
/// loses nothing.
pub async fn read_some(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Bytes> {
    thread_local!(static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BUFFER_BYTES]));
    poll_fn(|context| {
        SCRATCH.with_borrow_mut(|scratch| {
            let mut buffer = ReadBuf::new(scratch);
            match ready!(Pin::new(&mut *reader).poll_read(context, &mut buffer)) {
                // Many peers end TLS without a close_notify alert, so `UnexpectedEof` counts as a clean end.
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => Poll::Ready(Err(error)),
                _ => Poll::Ready(Ok(Bytes::copy_from_slice(buffer.filled()))),
            }
        })
    })
    .await
}

/// A TCP connection whose next bytes can be inspected without consuming them.
pub struct PeekableSocket {
    pub(super) tcp: TcpStream,
    peeked: Bytes,
}

impl PeekableSocket {
    /// Wraps a connection, and turns off Nagle's algorithm on it.
    pub fn new(tcp: TcpStream) -> Self {
        let _ = tcp.set_nodelay(true);
        Self { tcp, peeked: Bytes::new() }
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }

    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.peer_addr()
    }

    /// Returns the bytes that have been received and not yet consumed. The next read returns them first.
    pub fn peeked(&self) -> &Bytes {
        &self.peeked
    }

    /// Waits for more bytes and adds them to [`Self::peeked`]. Returns `false` if the stream ended instead. Cancelling
    /// the future loses nothing.
    pub async fn peek_more(&mut self) -> io::Result<bool> {
        let more = read_some(&mut self.tcp).await?;
        if more.is_empty() {
            return Ok(false);
        }

        if self.peeked.is_empty() {
            self.peeked = more;
        } else {
            let mut all = BytesMut::from(std::mem::take(&mut self.peeked));
            all.extend_from_slice(&more);
            self.peeked = all.freeze();
        }
        Ok(true)
    }

    /// Peeks until `parse` returns a value for the bytes so far. Fails if the stream ends first.
    pub async fn peek_until<T>(&mut self, mut parse: impl FnMut(&Bytes) -> Option<T>) -> io::Result<T> {
        loop {
            if let Some(parsed) = parse(&self.peeked) {
                return Ok(parsed);
            }
            if !self.peek_more().await? {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Discards the first `count` of the peeked bytes.
    pub fn consume(&mut self, count: usize) {
        self.peeked.advance(count);
    }

    /// Puts `bytes` back, so that the next read returns them first.
    pub fn unread(&mut self, bytes: &[u8]) {
        self.peeked = [bytes, &self.peeked].concat().into();
    }
}

impl AsyncRead for PeekableSocket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, out: &mut ReadBuf) -> Poll<io::Result<()>> {
        thread_local!(static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BUFFER_BYTES]));
        if !self.peeked.is_empty() {
            let count = self.peeked.len().min(out.remaining());
            out.put_slice(&self.peeked[..count]);
            self.peeked = self.peeked.slice(count..);
            return Poll::Ready(Ok(()));
        }
        if out.remaining() >= READ_BUFFER_BYTES {
            return Pin::new(&mut self.tcp).poll_read(context, out);
        }

        // rustls asks for 4 KiB at a time. Reading more than that saves a system call for each.
        SCRATCH.with_borrow_mut(|scratch| {
            let mut buffer = ReadBuf::new(scratch);
            ready!(Pin::new(&mut self.tcp).poll_read(context, &mut buffer))?;
            let (now, later) = buffer.filled().split_at(buffer.filled().len().min(out.remaining()));
            out.put_slice(now);
            self.peeked = Bytes::copy_from_slice(later);
            Poll::Ready(Ok(()))
        })
    }
}

impl AsyncWrite for PeekableSocket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(context)
    }
}
