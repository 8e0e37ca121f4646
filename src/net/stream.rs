//! Connections that hold no buffer while they are idle.

use std::{
    cell::RefCell,
    future::poll_fn,
    io::{self, ErrorKind, IoSlice},
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_rustls::TlsStream;

const READ_BUFFER_BYTES: usize = 128 << 10;

/// Whatever has arrived, or nothing at the end of the stream. It is safe to cancel.
pub async fn read_some(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Bytes> {
    thread_local!(static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BUFFER_BYTES]));
    poll_fn(|context| {
        SCRATCH.with_borrow_mut(|scratch| {
            let mut buffer = ReadBuf::new(scratch);
            match ready!(Pin::new(&mut *reader).poll_read(context, &mut buffer)) {
                // Many peers end TLS without saying so first.
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => Poll::Ready(Err(error)),
                _ => Poll::Ready(Ok(Bytes::copy_from_slice(buffer.filled()))),
            }
        })
    })
    .await
}

/// A TCP connection that can look ahead.
pub struct PeekableSocket {
    tcp: TcpStream,
    /// Read from the connection, and not yet by its user.
    ahead: Bytes,
}

impl PeekableSocket {
    pub fn new(tcp: TcpStream) -> Self {
        let _ = tcp.set_nodelay(true);
        Self { tcp, ahead: Bytes::new() }
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }

    pub fn ahead(&self) -> &Bytes {
        &self.ahead
    }

    /// Looks further ahead, and says whether there was more. It is safe to cancel.
    pub async fn peek_more(&mut self) -> io::Result<bool> {
        let more = read_some(&mut self.tcp).await?;
        let any = !more.is_empty();
        self.ahead = if self.ahead.is_empty() {
            more
        } else {
            let mut all = bytes::BytesMut::from(std::mem::take(&mut self.ahead));
            all.extend_from_slice(&more);
            all.freeze()
        };
        Ok(any)
    }

    /// Looks ahead until `decide` has seen enough.
    pub async fn peek_until<T>(&mut self, mut decide: impl FnMut(&Bytes) -> Option<T>) -> io::Result<T> {
        loop {
            if let Some(decided) = decide(&self.ahead) {
                return Ok(decided);
            } else if !self.peek_more().await? {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Drops bytes that were looked at.
    pub fn consume(&mut self, count: usize) {
        self.ahead.advance(count);
    }

    /// Has these bytes read again.
    pub fn unread(&mut self, bytes: &[u8]) {
        self.ahead = [bytes, &self.ahead].concat().into();
    }
}

impl AsyncRead for PeekableSocket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, out: &mut ReadBuf) -> Poll<io::Result<()>> {
        thread_local!(static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BUFFER_BYTES]));
        if !self.ahead.is_empty() {
            let count = self.ahead.len().min(out.remaining());
            out.put_slice(&self.ahead[..count]);
            self.ahead = self.ahead.slice(count..);
            return Poll::Ready(Ok(()));
        } else if out.remaining() >= READ_BUFFER_BYTES {
            return Pin::new(&mut self.tcp).poll_read(context, out);
        }
        // rustls asks for 4 KiB at a time, and each would be a system call.
        SCRATCH.with_borrow_mut(|scratch| {
            let mut buffer = ReadBuf::new(scratch);
            ready!(Pin::new(&mut self.tcp).poll_read(context, &mut buffer))?;
            let (now, later) = buffer.filled().split_at(buffer.filled().len().min(out.remaining()));
            out.put_slice(now);
            self.ahead = Bytes::copy_from_slice(later);
            Poll::Ready(Ok(()))
        })
    }
}

/// Implements `AsyncWrite` by handing each call to `$inner`.
macro_rules! write_through {
    ($type:ty, $this:ident => $inner:expr) => {
        impl AsyncWrite for $type {
            fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
                let $this = self.get_mut();
                Pin::new($inner).poll_write(context, bytes)
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                context: &mut Context,
                parts: &[IoSlice],
            ) -> Poll<io::Result<usize>> {
                let $this = self.get_mut();
                Pin::new($inner).poll_write_vectored(context, parts)
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
                let $this = self.get_mut();
                Pin::new($inner).poll_flush(context)
            }

            fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
                let $this = self.get_mut();
                Pin::new($inner).poll_shutdown(context)
            }
        }
    };
}

write_through!(PeekableSocket, this => &mut this.tcp);
write_through!(MaybeTlsStream, this => this.inner());

pub enum MaybeTlsStream {
    Plain(PeekableSocket),
    Tls(Box<TlsStream<PeekableSocket>>),
}

trait Io: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Io for T {}

impl MaybeTlsStream {
    pub fn is_tls(&self) -> bool {
        matches!(self, Self::Tls(_))
    }

    /// Ends it with a reset, so that the peer does not take it for a clean end.
    pub fn reset(self) {
        let _ = socket2::SockRef::from(self.tcp()).set_linger(Some(Duration::ZERO));
    }

    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.tcp().peer_addr()
    }

    fn tcp(&self) -> &TcpStream {
        match self {
            Self::Plain(socket) => &socket.tcp,
            Self::Tls(tls) => &tls.get_ref().0.tcp,
        }
    }

    fn inner(&mut self) -> &mut dyn Io {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(tls) => tls,
        }
    }
}

impl AsyncRead for MaybeTlsStream {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, out: &mut ReadBuf) -> Poll<io::Result<()>> {
        let tls = match self.get_mut() {
            Self::Plain(socket) => return Pin::new(socket).poll_read(context, out),
            Self::Tls(tls) => tls,
        };
        ready!(Pin::new(&mut *tls).poll_read(context, out))?;
        // Takes the other records that came in the same read. A failure among them shows again on the next.
        let mut filled = 0;
        while out.filled().len() > filled && out.remaining() > 0 && !tls.get_ref().0.ahead.is_empty() {
            filled = out.filled().len();
            let _ = Pin::new(&mut *tls).poll_read(context, out);
        }
        Poll::Ready(Ok(()))
    }
}
