//! One client's HTTP connections. It uses no proxy and follows no redirect.

use std::convert::Infallible;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response, StatusCode, Version, body::Incoming, http::request::Parts, server::conn::http1,
    service::service_fn, upgrade::Upgraded,
};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};

use crate::{
    model::{Http, limits},
    replay::is_hop_by_hop,
};

#[derive(Clone)]
pub(super) struct Transport(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Transport {
    pub(super) fn new(tls: ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let mut builder = Client::builder(TokioExecutor::new());
        Self(
            builder
                .http1_preserve_header_case(true)
                .http1_title_case_headers(true)
                .build(connector.wrap_connector(tcp)),
        )
    }

    /// Of a body too large to decode, only the start is kept.
    pub(super) async fn call(self, request: Http, body: Bytes) -> Result<(Http, Bytes)> {
        let length = body.len().to_string();
        let has_body = !body.is_empty() || request.header("content-length").is_some();
        let framing = has_body.then_some(("Content-Length", length.as_str()));
        let (head, mut response) = self.send(&request, framing.as_slice(), body).await?;
        let mut body = Vec::new();
        while body.len() <= limits::MESSAGE
            && let Some(frame) = response.frame().await
        {
            body.extend_from_slice(&frame.map_err(cause)?.into_data().unwrap_or_default());
        }
        Ok((head, body.into()))
    }

    pub(super) async fn upgrade(self, request: Http) -> Result<(Http, Upgraded)> {
        let key = generate_key();
        let handshake = [
            ("Upgrade", "websocket"),
            ("Connection", "Upgrade"),
            ("Sec-WebSocket-Version", "13"),
            ("Sec-WebSocket-Key", &key),
        ];
        let (head, response) = self.send(&request, &handshake, Bytes::new()).await?;
        let status = response.status();
        ensure!(status == StatusCode::SWITCHING_PROTOCOLS, "it answered the upgrade to WebSocket with {status}");
        let accept = derive_accept_key(key.as_bytes());
        ensure!(head.header("Sec-WebSocket-Accept") == Some(&accept), "its Sec-WebSocket-Accept is wrong");
        Ok((head, hyper::upgrade::on(response).await?))
    }

    async fn send(&self, request: &Http, added: &[(&str, &str)], body: Bytes) -> Result<(Http, Response<Incoming>)> {
        let host = request.url.split('/').nth(2).unwrap_or_default();
        let is_kept =
            |name: &[u8]| !is_hop_by_hop(&String::from_utf8_lossy(name)) && !name.eq_ignore_ascii_case(b"host");
        let recorded = request.raw_headers().filter(|(name, _)| is_kept(name));
        let added = added.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        let headers = [(&b"Host"[..], host.as_bytes())].into_iter().chain(recorded).chain(added);
        let mut parts = as_spelled(&Http::request(&request.method, &request.url, headers).head).await?;
        (parts.uri, parts.version) = (request.url.parse().context("its URL is not valid")?, Version::HTTP_11);
        let response = self.0.request(Request::from_parts(parts, Full::new(body))).await.map_err(|error| {
            let is_unreachable = error.is_connect();
            if is_unreachable { cause(error).context(Unreachable(host.into())) } else { cause(error) }
        })?;
        let (status, reason) = (response.status().as_u16(), response.status().canonical_reason().unwrap_or_default());
        Ok((Http::response(status, reason, response.headers()), response))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot connect to {0}")]
pub(super) struct Unreachable(String);

/// hyper's outer errors say only that it was hyper.
fn cause(error: impl std::error::Error + Send + Sync + 'static) -> anyhow::Error {
    let why = anyhow::Error::new(error).root_cause().to_string();
    let cure = if why.contains("certificate") {
        "; if the server is yours, name its certificate with --upstream-ca"
    } else {
        ""
    };
    anyhow!("{why}{cure}")
}

/// Hand-written servers may know `BattleId` and not `battleid`, and hyper keeps the case only of names that it
/// has parsed itself. So it is given this head to parse.
async fn as_spelled(head: &[u8]) -> Result<Parts> {
    let parsed = Mutex::new(None);
    let keep = service_fn(|request: Request<Incoming>| {
        *parsed.lock() = Some(request.into_parts().0);
        std::future::ready(Ok::<_, Infallible>(Response::new(Full::<Bytes>::default())))
    });
    let connection = TokioIo::new(tokio::io::join(head, tokio::io::sink()));
    let _ = http1::Builder::new().preserve_header_case(true).half_close(true).serve_connection(connection, keep).await;
    parsed.into_inner().context("its recorded head is not valid HTTP")
}
