//! The error of a connection that could not be made or was lost, and the HTTP response that reports it to the client.

use std::{fmt, io};

use crate::{log, model::HttpHead};

/// Why a client could not be connected to its server.
#[derive(Debug)]
pub(super) struct ConnectError {
    pub(super) party: FailedParty,
    /// The cause, and what the user can do about it.
    pub(super) message: String,
    /// The kind of socket error behind it, if there was one, for the diagnostic log.
    pub(super) io_kind: Option<io::ErrorKind>,
}

/// Who caused a [`ConnectError`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FailedParty {
    Client,
    Upstream,
    /// The proxy refused to make the connection.
    Proxy,
}

impl log::Loggable for FailedParty {}

impl FailedParty {
    /// Creates an error that this party caused.
    pub(super) fn error(self, message: impl fmt::Display) -> ConnectError {
        ConnectError { party: self, message: format!("{message:#}"), io_kind: None }
    }

    /// Returns the name under which an error of this party is recorded.
    pub(super) fn record_name(self) -> &'static str {
        match self {
            Self::Client => "client failed",
            Self::Upstream => "upstream failed",
            Self::Proxy => "refused",
        }
    }
}

impl ConnectError {
    /// Returns the bytes of an HTTP response that reports this error to the client.
    pub(super) fn http_response(&self) -> Vec<u8> {
        let (head, body) = self.response();
        [&head.head, body.as_bytes()].concat()
    }

    /// Returns the head and the body of that response.
    pub(super) fn response(&self) -> (HttpHead, String) {
        let status = match self.party {
            FailedParty::Client => 400,
            FailedParty::Upstream => 502,
            FailedParty::Proxy => 403,
        };
        let body = format!("shadowtap: {}\n", self.message);
        let length = body.len().to_string();
        let headers =
            [("Content-Type", "text/plain; charset=utf-8"), ("Connection", "close"), ("Content-Length", &length)];
        (HttpHead::response(status, HttpHead::reason_phrase(status).unwrap_or_default(), headers), body)
    }
}
