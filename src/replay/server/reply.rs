//! A response of the replay server, and how it is framed for the client that asked.

use anyhow::Result;
use bytes::Bytes;
use jiff::{Timestamp, fmt::rfc2822::DateTimePrinter};

use crate::{
    model::HttpHead,
    replay::connection::{HttpConnection, is_replayed_header, keeps_alive},
};

/// An HTTP response that is ready to be sent.
pub(super) struct Reply {
    pub(super) head: HttpHead,
    pub(super) body: Bytes,
    /// Whether the body is only a start, so that the connection must break off after it.
    pub(super) is_truncated: bool,
}

impl Reply {
    /// Returns a reply with the status of a recorded head, and those of its headers that are not about its connection.
    pub(super) fn new(recorded: &HttpHead, body: Bytes) -> Self {
        let status = recorded.status.filter(|status| (100..1000).contains(status)).unwrap_or(200);
        let headers = recorded.raw_headers().filter(|(name, _)| is_replayed_header(name));
        Self { head: head_with(status, headers), body, is_truncated: false }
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

    /// Sends the reply to `request`, with a current `Date` and the `Content-Length` that its body needs.
    pub(super) async fn send(mut self, request: &HttpHead, connection: &mut HttpConnection) -> Result<()> {
        let status = self.status();
        self.head.set_header("Date", &DateTimePrinter::new().timestamp_to_rfc9110_string(&Timestamp::now())?);
        if status != 101 && !keeps_alive(request) {
            self.head.set_header("Connection", "close");
        }
        if matches!(status, 100..200 | 204 | 304) {
            self.head.replace_header("Content-Length", None);
            return connection.send(&self.head, &[]).await;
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
        connection.send(&self.head, &self.body).await
    }
}

fn head_with<'a>(status: u16, headers: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> HttpHead {
    HttpHead::response(status, HttpHead::reason_phrase(status).unwrap_or_default(), headers)
}
