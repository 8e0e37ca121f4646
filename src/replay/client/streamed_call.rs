//! Runs a call whose request and response are both streams, as a gRPC call's are, on a task of its own.

use anyhow::{Context, Result};
use bytes::Bytes;
use h2::{SendStream, client::ResponseFuture};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{
    model::HttpHead,
    replay::{h2_crate_conversion, http1_connection::HttpConnection},
    wire::Event,
};

/// A call that has its connection.
pub(super) enum StreamedCall {
    /// Its head has been sent.
    Http2(ResponseFuture, SendStream<Bytes>),
    /// Its head is sent once the length of its body is known.
    Http1(Box<HttpConnection>, HttpHead),
}

impl StreamedCall {
    /// Sends the pieces of the request's body until `outgoing` closes, and passes the response's head, body and end to
    /// `on_event`. Fails if no response comes.
    pub(super) async fn run(self, mut outgoing: UnboundedReceiver<Bytes>, on_event: impl Fn(Event)) -> Result<()> {
        let report = |event: Event| {
            let is_last = matches!(event, Event::End(_));
            on_event(event);
            is_last
        };
        match self {
            Self::Http2(response, mut request_body) => {
                let send = async {
                    while let Some(piece) = outgoing.recv().await {
                        let _ = request_body.send_data(piece, false);
                    }
                    let _ = request_body.send_data(Bytes::new(), true);
                    std::future::pending().await
                };
                let receive = async {
                    let (parts, mut body) = response.await.map_err(h2_crate_conversion::describe_error)?.into_parts();
                    report(Event::Head(h2_crate_conversion::received_response(&parts)));
                    while !report(h2_crate_conversion::next_body_event(&mut body).await) {}
                    Ok(())
                };
                tokio::select! {
                    result = send => result,
                    result = receive => result,
                }
            }
            Self::Http1(mut connection, mut head) => {
                let mut body = Vec::new();
                while let Some(piece) = outgoing.recv().await {
                    body.extend_from_slice(&piece);
                }
                head.set_header("Content-Length", &body.len().to_string());
                connection.send(&head, &body).await?;
                let closed = "the server closed the connection without an answer";
                report(Event::Head(connection.read_head().await?.context(closed)?));
                while !report(connection.next_event().await?.context("its body was cut short")?) {}
                Ok(())
            }
        }
    }
}
