//! An origin that answers every HTTP/2 request and every gRPC call with a body that was made beforehand.

use std::{fs, path::Path};

use anyhow::Result;
use bytes::Bytes;
use h2::{RecvStream, server::SendResponse};
use hyper::{HeaderMap, Request, Response, header::HeaderValue};
use shadowtap::net;

use crate::sockets::acceptor;

const GRPC: &str = "application/grpc";

/// The flow-control window of a connection, which must not be what limits the rate.
const WINDOW_BYTES: u32 = 16 << 20;

#[derive(Clone)]
struct Answers {
    json: Bytes,
    grpc: Bytes,
}

pub async fn serve(certificate: &Path, key: &Path, json: &Path, grpc: &Path) -> Result<()> {
    let acceptor = acceptor(certificate, key, vec![b"h2".into()])?;
    let answers = Answers { json: fs::read(json)?.into(), grpc: fs::read(grpc)?.into() };
    let listener = net::bind(([127, 0, 0, 1], 0).into())?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let accepted = acceptor.accept(net::accept(&listener).await);
        let answers = answers.clone();
        tokio::spawn(async move {
            let stream = accepted.await?;
            let handshake = h2::server::Builder::new().initial_connection_window_size(WINDOW_BYTES).handshake(stream);
            let mut connection = handshake.await?;
            while let Some(call) = connection.accept().await {
                let (request, respond) = call?;
                tokio::spawn(answer(request, respond, answers.clone()));
            }
            anyhow::Ok(())
        });
    }
}

async fn answer(request: Request<RecvStream>, mut respond: SendResponse<Bytes>, answers: Answers) -> Result<()> {
    let is_grpc = request.headers().get("content-type").is_some_and(|media_type| media_type == GRPC);
    let mut body = request.into_body();
    while let Some(data) = body.data().await {
        body.flow_control().release_capacity(data?.len())?;
    }

    let head = Response::builder().header("content-type", if is_grpc { GRPC } else { "application/json" }).body(())?;
    let mut stream = respond.send_response(head, false)?;
    if !is_grpc {
        return Ok(stream.send_data(answers.json, true)?);
    }
    stream.send_data(answers.grpc, false)?;
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from_static("0"));
    Ok(stream.send_trailers(trailers)?)
}
