/// Why a connection came to nothing, with the likely cure.
#[derive(Debug)]
pub(super) struct ConnectError {
    pub(super) party: FailedParty,
    pub(super) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FailedParty {
    Client,
    Upstream,
    /// It would not make that connection.
    Proxy,
}

impl FailedParty {
    pub(super) fn failed(self, why: impl std::fmt::Display) -> ConnectError {
        ConnectError { party: self, message: format!("{why:#}") }
    }

    /// The name of its error record.
    pub(super) fn record_name(self) -> &'static str {
        match self {
            Self::Client => "client failed",
            Self::Upstream => "upstream failed",
            Self::Proxy => "refused",
        }
    }
}

impl ConnectError {
    /// For a client that speaks HTTP.
    pub(super) fn http_response(&self) -> Vec<u8> {
        let status = match self.party {
            FailedParty::Client => "400 Bad Request",
            FailedParty::Upstream => "502 Bad Gateway",
            FailedParty::Proxy => "403 Forbidden",
        };
        let body = format!("shadowtap: {}\n", self.message);
        let headers = "Content-Type: text/plain; charset=utf-8\r\nConnection: close";
        format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).into_bytes()
    }
}
