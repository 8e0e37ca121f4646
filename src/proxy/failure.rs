/// Why a connection came to nothing, with the likely cure.
#[derive(Debug)]
pub(super) struct Failure {
    pub(super) side: Side,
    pub(super) why: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Side {
    Client,
    Upstream,
    /// It would not make that connection.
    Proxy,
}

impl Side {
    pub(super) fn failed(self, why: impl std::fmt::Display) -> Failure {
        Failure { side: self, why: format!("{why:#}") }
    }

    /// The name of its error record.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Client => "client failed",
            Self::Upstream => "upstream failed",
            Self::Proxy => "refused",
        }
    }
}

impl Failure {
    /// For a client that speaks HTTP.
    pub(super) fn response(&self) -> Vec<u8> {
        let status = match self.side {
            Side::Client => "400 Bad Request",
            Side::Upstream => "502 Bad Gateway",
            Side::Proxy => "403 Forbidden",
        };
        let body = format!("shadowtap: {}\n", self.why);
        let headers = "Content-Type: text/plain; charset=utf-8\r\nConnection: close";
        format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).into_bytes()
    }
}
