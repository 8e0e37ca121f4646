//! Chooses the version of HTTP in which a recorded request is sent again.

use crate::{model::HttpHead, replay::h2_crate_conversion, wire::grpc::Flavor};

/// How a request comes to its version of HTTP.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum HttpVersion {
    Http1,
    /// HTTP/1.1, with a request to upgrade to HTTP/2.
    Upgrade,
    /// HTTP/2 if the server chooses it by ALPN, and otherwise HTTP/1.1.
    Negotiated,
    /// HTTP/2 and nothing else: by ALPN, or without TLS by prior knowledge.
    Http2,
}

impl HttpVersion {
    /// Returns what the recorded client would have done with a server that does, or does not, speak TLS.
    pub(super) fn for_request(recorded: &HttpHead, is_secure: bool) -> Self {
        if Flavor::of(recorded) == Some(Flavor::Native) {
            Self::Http2
        } else if !recorded.is_http2() {
            if h2_crate_conversion::asks_for_upgrade(recorded) && !is_secure { Self::Upgrade } else { Self::Http1 }
        } else if is_secure {
            Self::Negotiated
        } else if recorded.url.starts_with("http:") {
            Self::Http2
        } else {
            // A client that got HTTP/2 by ALPN speaks HTTP/1.1 to a server without TLS.
            Self::Http1
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{HttpVersion::*, *};

    #[test]
    fn a_request_is_sent_as_its_client_would_send_it() {
        let request = |url, name, value| HttpHead::request("POST", url, [(name, value)]);
        for (recorded, plain, secure) in [
            (request("https://h/", "a", "b"), Http1, Http1),
            (request("http://h/", "Upgrade", "h2c"), Upgrade, Http1),
            (request("https://h/", "a", "b").into_http2(), Http1, Negotiated),
            (request("http://h/", "a", "b").into_http2(), Http2, Negotiated),
            (request("https://h/", "content-type", "application/grpc"), Http2, Http2),
        ] {
            assert_eq!([false, true].map(|is_secure| HttpVersion::for_request(&recorded, is_secure)), [plain, secure]);
        }
    }
}
