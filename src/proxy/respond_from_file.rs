//! The rule action `answer FILE`: reads the file, and encodes it as a response or a Socket.IO ack.

use std::{fs, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use super::intercepted_record::{encode_http, encode_websocket};
use crate::{
    decode::{Games, layers::plain, socketio},
    files,
    model::{Body, HttpHead, Json, Kind, Layer, PacketFraming, Protocol, Record, Transport, limits},
};

/// The content of an answer file, as a record's body.
pub(super) struct FileBody {
    pub(super) body: Json,
    /// Whether the file holds JSON. If not, `body` stands for its text or its bytes.
    is_json: bool,
}

/// Returns the bytes of a response or an ack to `request` that holds the content of `file`.
pub(super) fn encode_answer(games: &Games, request: &Record, file: &Path) -> Result<Bytes> {
    let FileBody { body, is_json } = read_body(file)?;
    let mut answer = Record { dir: request.dir.opposite(), size: 0, body: Body::None, ..request.clone() };
    let encode_body = |answer: &mut Record| games.rewrite(answer, &body).context("the file cannot be encoded");

    let Some(request_head) = &request.http else {
        let packet = request.packet().filter(|packet| !packet.polled).context("an ack cannot be added to polling")?;
        answer.kind = Kind::Ack;
        answer.transport = Transport::SocketIo(PacketFraming::clone(packet));
        encode_body(&mut answer)?;
        return Ok(encode_websocket(&socketio::to_messages(&answer), answer.dir));
    };

    if is_json && let Some(game) = games.of(request) {
        answer.layers = game.codec().response_layers(request);
        game.codec().prepare_answer(request, &mut answer);
    } else {
        answer.layers = if is_json { vec![Layer::Json] } else { Vec::new() };
        answer.protocol = Protocol::HTTP;
    }
    let content_type = if answer.layers == [Layer::Json] { "application/json" } else { content_type(file) };
    let head = HttpHead::response(200, "OK", [("Content-Type", content_type), ("Content-Length", "0")]);
    answer.kind = Kind::Response;
    answer.http = Some(HttpHead { method: request_head.method.clone(), url: request_head.url.clone(), ..head });

    encode_body(&mut answer)?;
    if request_head.method == "HEAD" {
        answer.raw.clear();
    }
    Ok(encode_http(&answer))
}

/// Reads an answer file. It is read anew for each message, so that the user can edit it while the game runs.
pub(super) fn read_body(file: &Path) -> Result<FileBody> {
    read_and_parse(file).with_context(|| format!("cannot answer from {}", file.display()))
}

fn read_and_parse(file: &Path) -> Result<FileBody> {
    let mut bytes = Vec::new();
    fs::File::open(file)?.take(limits::MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= limits::MAX_MESSAGE_BYTES,
        "it is larger than the limit of {} MiB",
        limits::MAX_MESSAGE_BYTES >> 20
    );

    let mut text = Vec::new();
    files::text_reader(&bytes[..]).read_to_end(&mut text)?;
    let must_be_json = has_extension(file, "json");
    if must_be_json || plain::starts_like_json(&text) {
        match Json::parse(text) {
            Ok(body) => return Ok(FileBody { body, is_json: true }),
            Err(error) => ensure!(!must_be_json, error),
        }
    }

    let body = match str::from_utf8(&bytes) {
        Ok(text) => Json::from_serialize(text),
        Err(_) => Json::binary(&bytes),
    };
    Ok(FileBody { body, is_json: false })
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Returns the `Content-Type` for a file's extension. Only the types that a browser will not guess are listed.
fn content_type(file: &Path) -> &'static str {
    const KNOWN: [(&str, &str); 5] = [
        ("html", "text/html; charset=utf-8"),
        ("txt", "text/plain; charset=utf-8"),
        ("css", "text/css"),
        ("js", "text/javascript"),
        ("xml", "application/xml"),
    ];
    let known = KNOWN.iter().find(|(extension, _)| has_extension(file, extension));
    known.map_or("application/octet-stream", |(_, content_type)| content_type)
}
