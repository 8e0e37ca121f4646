//! Reads and writes whole HTTP/1 messages on one connection, for the replay server or a replayed client.
//!
//! It parses with the capture's own parser, because hyper refuses a URL that is not UTF-8 and respells header names.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;

use crate::{
    model::{Authority, Dir, HttpHead, limits},
    net::{self, MaybeTlsStream},
    wire::{BodyEnd, Conversation, Event, Http2Event, MessageStart, Origin, http2::PREFACE},
};

/// How much of a body is written together with its head. Hand-written servers often expect a small message to come in
/// one read.
const MAX_BODY_BYTES_WITH_HEAD: usize = 64 << 10;

/// The `HTTP2-Settings` of a request to upgrade: no server push, and the largest window for a stream.
pub(super) const UPGRADE_SETTINGS: &str = "AAIAAAAAAAR_____";

/// The frames that follow the preface once a server has agreed to upgrade: those settings, the largest window for the
/// connection, and the ack of the server's settings. With them the response can come without another word.
#[rustfmt::skip]
const UPGRADE_FRAMES: &[u8] = &[
    0, 0, 12, 4, 0, 0, 0, 0, 0,   0, 2, 0, 0, 0, 0,   0, 4, 0x7f, 0xff, 0xff, 0xff,
    0, 0, 4, 8, 0, 0, 0, 0, 0,    0x7f, 0xff, 0, 0,
    0, 0, 0, 4, 1, 0, 0, 0, 0,
];

/// One end of an HTTP/1 connection. If the server agrees to upgrade it to HTTP/2, that one response can be read.
pub(super) struct HttpConnection {
    stream: MaybeTlsStream,
    /// The direction of what the peer sends.
    incoming: Dir,
    parser: Conversation,
    /// Bytes that have arrived and that the parser has not taken yet.
    unread: Bytes,
    /// Once the peer has stopped sending, the events that the end of its stream completed.
    last_events: Option<VecDeque<Event>>,
}

/// The body of a request or a response, as far as it was read.
pub(super) enum ReceivedBody {
    Whole(Bytes),
    /// The start of a body that is past [`limits::MAX_MESSAGE_BYTES`]. The rest is left unread.
    TooLarge(Bytes),
}

impl HttpConnection {
    pub(super) fn new(stream: MaybeTlsStream, incoming: Dir) -> Self {
        let origin = Origin { authority: Authority { host: "localhost".into(), port: None }, secure: false };
        Self { stream, incoming, parser: Conversation::new(origin), unread: Bytes::new(), last_events: None }
    }

    /// Reads the head of the next request or final response, or returns `None` if the peer has closed the connection.
    pub(super) async fn read_head(&mut self) -> Result<Option<HttpHead>> {
        loop {
            match self.next_event().await? {
                None => return Ok(None),
                Some(Event::Head(head)) => return Ok(Some(head)),
                Some(Event::Interim(head)) if head.status == Some(101) => {
                    self.stream.write_all(&[PREFACE, UPGRADE_FRAMES].concat()).await?;
                    self.stream.flush().await?;
                }
                Some(Event::Interim(_)) => {}
                Some(Event::Lost(_, why)) => bail!(why),
                Some(_) => bail!("what came is not HTTP/1"),
            }
        }
    }

    /// Reads the body that follows the head which was read last.
    pub(super) async fn read_body(&mut self) -> Result<ReceivedBody> {
        let mut body = Vec::new();
        while body.len() <= limits::MAX_MESSAGE_BYTES {
            match self.next_event().await? {
                Some(Event::Body(piece)) => body.extend_from_slice(&piece),
                Some(Event::End(BodyEnd::Whole | BodyEnd::Trailers(_))) => return Ok(ReceivedBody::Whole(body.into())),
                Some(Event::End(BodyEnd::Cut(why))) => bail!("its body was cut short: {why}"),
                _ => bail!("its body was cut short"),
            }
        }
        Ok(ReceivedBody::TooLarge(body.into()))
    }

    /// Sends a head, and a body that is framed as the head says.
    pub(super) async fn send(&mut self, head: &HttpHead, body: &[u8]) -> Result<()> {
        // The parser must see outgoing heads too: how a response is framed depends on its request.
        let outgoing = self.incoming.opposite();
        self.parser.step(outgoing, &mut head.head.clone());
        self.parser.resume(outgoing, MessageStart::HttpHead);

        let (start, rest) = body.split_at(body.len().min(MAX_BODY_BYTES_WITH_HEAD));
        self.stream.write_all(&[&head.head, start].concat()).await?;
        self.stream.write_all(rest).await?;
        Ok(self.stream.flush().await?)
    }

    /// Whether the peer has neither closed this connection nor sent anything since its last message.
    pub(super) fn is_idle(&mut self) -> bool {
        self.last_events.is_none()
            && self.unread.is_empty()
            && net::read_some(&mut self.stream).now_or_never().is_none()
    }

    pub(super) async fn close(mut self) {
        let _ = self.stream.shutdown().await;
    }

    /// Returns the stream after an upgrade, and the bytes of the new protocol that have been read from it already.
    pub(super) fn into_upgraded(self) -> (MaybeTlsStream, Bytes) {
        (self.stream, self.unread)
    }

    /// Returns the next part of what the peer sends, or `None` once it has closed the connection.
    pub(super) async fn next_event(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(events) = &mut self.last_events {
                return Ok(events.pop_front());
            }
            match self.parser.step(self.incoming, &mut self.unread) {
                Some(Event::Http2(Http2Event::Stream(_) | Http2Event::Upgraded)) => continue,
                Some(event) => return Ok(Some(event)),
                None => {}
            }
            self.unread = net::read_some(&mut self.stream).await?;
            if self.unread.is_empty() {
                self.last_events = Some(self.parser.finish(self.incoming).into());
            }
        }
    }
}

/// Whether the sender of this message will use its connection for another HTTP/1 message.
pub(super) fn keeps_alive(head: &HttpHead) -> bool {
    let line = head.start_line();
    let is_http_1_0 = line.starts_with(b"HTTP/1.0") || line.ends_with(b" HTTP/1.0");
    !is_http_1_0
        && !head.is_http2()
        && !head.header_list_items("connection").any(|option| option.eq_ignore_ascii_case("close"))
}

/// Whether a recorded header is sent again. Those that describe one connection are not, nor those whose name HTTP/1
/// does not allow, such as HTTP/2's `:authority`.
pub(super) fn is_replayed_header(name: &[u8]) -> bool {
    const HOP_BY_HOP: [&[u8]; 8] = [
        b"connection",
        b"expect",
        b"http2-settings",
        b"keep-alive",
        b"te",
        b"trailer",
        b"transfer-encoding",
        b"upgrade",
    ];
    let name = name.to_ascii_lowercase();
    let is_of_handshake = name.starts_with(b"sec-websocket-") && name != b"sec-websocket-protocol";
    let is_valid = name.iter().all(|&byte| byte > b' ' && byte != b':');
    is_valid && !is_of_handshake && !name.starts_with(b"proxy-") && !HOP_BY_HOP.contains(&name.as_slice())
}
