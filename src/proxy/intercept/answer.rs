//! The action `answer FILE`.

use std::{fs, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::{
    decode::{Games, layers::plain, socketio},
    files,
    model::{Body, HttpHead, Json, Kind, Layer, PacketFraming, Protocol, Record, Transport, limits},
    proxy::intercepted_record::{encode_http, encode_websocket},
};

/// The response or ack that holds a file's content, encoded for the one who asked.
pub(super) fn answer(games: &Games, question: &Record, file: &Path) -> Result<Bytes> {
    let (body, is_json) = read_body(file)?;
    let mut answer = Record { dir: question.dir.opposite(), size: 0, body: Body::None, ..question.clone() };
    let encode = |answer: &mut Record| games.rewrite(answer, &body).context("the file cannot be encoded");
    let Some(request) = &question.http else {
        let packet = question.packet().filter(|packet| !packet.polled).context("an ack cannot be added to polling")?;
        (answer.kind, answer.transport) = (Kind::Ack, Transport::SocketIo(PacketFraming::clone(packet)));
        encode(&mut answer)?;
        return Ok(encode_websocket(&socketio::to_messages(&answer), answer.dir));
    };
    let game = games.of(question).filter(|_| is_json);
    answer.layers = match game {
        Some(game) => game.codec().response_layers(question),
        None => is_json.then_some(Layer::Json).into_iter().collect(),
    };
    if game.is_none() {
        answer.protocol = Protocol::HTTP;
    }
    let media = media_type(file, answer.layers == [Layer::Json]);
    let head = HttpHead::response(200, "OK", [("Content-Type", media), ("Content-Length", "0")]);
    answer.kind = Kind::Response;
    answer.http = Some(HttpHead { method: request.method.clone(), url: request.url.clone(), ..head });
    encode(&mut answer)?;
    if request.method == "HEAD" {
        answer.raw.clear();
    }
    Ok(encode_http(&answer))
}

/// A file as a body, and whether it is JSON. It is read each time, so that it can be edited while the game runs.
pub(super) fn read_body(file: &Path) -> Result<(Json, bool)> {
    let read = || {
        let (mut bytes, mut text) = (Vec::new(), Vec::new());
        fs::File::open(file)?.take(limits::MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() <= limits::MAX_MESSAGE_BYTES,
            "it is larger than the limit of {} MiB",
            limits::MAX_MESSAGE_BYTES >> 20
        );
        files::text_reader(&bytes[..]).read_to_end(&mut text)?;
        if has_extension(file, "json") || plain::starts_like_json(&text) {
            match Json::parse(text) {
                Ok(json) => return Ok((json, true)),
                Err(error) => ensure!(!has_extension(file, "json"), error),
            }
        }
        Ok((str::from_utf8(&bytes).map_or_else(|_| Json::binary(&bytes), Json::from_serialize), false))
    };
    read().with_context(|| format!("cannot answer from {}", file.display()))
}

/// Fails as answering from that file would.
pub(in crate::proxy) fn check_file(file: &Path) -> Result<()> {
    read_body(file).map(drop)
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// For the kinds that a browser will not guess.
fn media_type(file: &Path, is_json: bool) -> &'static str {
    const KNOWN: [(&str, &str); 5] = [
        ("html", "text/html; charset=utf-8"),
        ("txt", "text/plain; charset=utf-8"),
        ("css", "text/css"),
        ("js", "text/javascript"),
        ("xml", "application/xml"),
    ];
    let known = KNOWN.iter().find(|(extension, _)| has_extension(file, extension));
    if is_json { "application/json" } else { known.map_or("application/octet-stream", |(_, media)| media) }
}
