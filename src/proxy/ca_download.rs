//! Serves the CA's certificate to a browser that opens the proxy's own address, so that a phone or another PC can
//! install it.

use std::convert::Infallible;

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;

use crate::{ca::Ca, net::PeekableSocket};

/// Answers one request with the certificate: in DER if the path ends in `.der` or `.cer`, and otherwise in PEM.
pub(super) async fn serve(client: PeekableSocket, ca: &Ca) {
    let respond = |request: Request<Incoming>| {
        let (body, file_name) = match request.uri().path().rsplit('.').next() {
            Some("der" | "cer") => (Bytes::copy_from_slice(ca.der()), "shadowtap-ca.cer"),
            _ => (Bytes::copy_from_slice(ca.pem().as_bytes()), "shadowtap-ca.crt"),
        };
        let response = Response::builder()
            .header("Content-Type", "application/x-x509-ca-cert")
            .header("Content-Disposition", format!("attachment; filename={file_name}"))
            .body(Full::new(body));
        std::future::ready(Ok::<_, Infallible>(response.expect("the headers are valid")))
    };
    let _ = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(client), service_fn(respond)).await;
}
