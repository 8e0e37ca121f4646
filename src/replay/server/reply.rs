//! A response of the replay server, and how it is framed for the client that asked.

use anyhow::Result;
use bytes::Bytes;
use h2::server::SendResponse;
use jiff::{Timestamp, fmt::rfc2822::DateTimePrinter};

use crate::{
    model::HttpHead,
    replay::{
        h2_crate_conversion,
        http1_connection::{HttpConnection, is_replayed_header, keeps_alive},
    },
};

/// An HTTP response that is ready to be sent.
pub(super) struct Reply {
    pub(super) head: HttpHead,
    pub(super) body: Bytes,
    /// Header lines to follow the body. They are sent only in HTTP/2.
    pub(super) trailers: Bytes,
    /// Whether the body is only a start, so that it must not be given an end.
    pub(super) is_truncated: bool,
}

impl Reply {
    /// Returns a reply with the status of a recorded head, and those of its headers that are not about its connection.
    pub(super) fn new(recorded: &HttpHead, body: Bytes) -> Self {
        let status = recorded.status.filter(|status| (100..1000).contains(status)).unwrap_or(200);
        let headers = recorded.raw_headers().filter(|(name, _)| is_replayed_header(name));
        Self { head: head_with(status, headers), body, trailers: recorded.trailers.clone(), is_truncated: false }
    }

    pub(super) fn status(&self) -> u16 {
        self.head.status.unwrap_or_default()
    }

    pub(super) fn set_status(&mut self, status: u16) {
        self.head = head_with(status, self.head.raw_headers());
    }

    /// Whether the connection can take another request after this reply to `request`.
    pub(super) fn keeps_alive(&self, request: &HttpHead) -> bool {
        keeps_alive(request) && keeps_alive(&self.head) && !self.is_truncated
    }

    /// Sends the reply to `request` in HTTP/1.
    pub(super) async fn send(mut self, request: &HttpHead, connection: &mut HttpConnection) -> Result<()> {
        if self.status() != 101 && !keeps_alive(request) {
            self.head.set_header("Connection", "close");
        }
        self.frame_for(request)?;
        connection.send(&self.head, &self.body).await
    }

    /// Sends the reply to `request` on its HTTP/2 stream. That of a truncated reply stays open until the client ends it.
    pub(super) async fn send_on_stream(mut self, request: &HttpHead, mut responder: SendResponse<Bytes>) -> Result<()> {
        self.frame_for(request)?;
        let is_last = self.trailers.is_empty() && !self.is_truncated;
        let is_only_head = is_last && self.body.is_empty();
        let mut stream = responder.send_response(h2_crate_conversion::response_to_send(&self.head)?, is_only_head)?;
        if !self.body.is_empty() {
            stream.send_data(self.body, is_last)?;
        }
        if self.is_truncated {
            h2_crate_conversion::keep_open(stream).await;
        } else if !is_last {
            stream.send_trailers(h2_crate_conversion::trailers_to_send(&self.trailers))?;
        }
        Ok(())
    }

    /// Sets a current `Date` and the `Content-Length` that the body needs, and drops a body that must not be sent.
    fn frame_for(&mut self, request: &HttpHead) -> Result<()> {
        self.head.set_header("Date", &DateTimePrinter::new().timestamp_to_rfc9110_string(&Timestamp::now())?);
        if matches!(self.status(), 100..200 | 204 | 304) {
            self.head.replace_header("Content-Length", None);
            self.body.clear();
            return Ok(());
        }
        // The answer to a recorded `HEAD` keeps the length of the body that it does not have.
        if request.method != "HEAD" || !self.body.is_empty() {
            // A client that waits for one byte more sees that the body broke off, whatever its version of HTTP.
            let length = self.body.len() + usize::from(self.is_truncated);
            self.head.set_header("Content-Length", &length.to_string());
        }
        if request.method == "HEAD" {
            self.body.clear();
        }
        Ok(())
    }
}

fn head_with<'a>(status: u16, headers: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> HttpHead {
    HttpHead::response(status, HttpHead::reason_phrase(status).unwrap_or_default(), headers)
}
