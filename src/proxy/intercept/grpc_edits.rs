//! Encodes the edits of gRPC messages: of one that was held by itself, or of all in a gRPC-Web body that was held whole.

use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;

use crate::{
    decode::{
        Games,
        layers::{LayerTrace, compression},
    },
    model::{Body, Dir, HttpHead, Record, Time},
    proxy::{
        intercepted_record::{Disposition, InterceptedRecord},
        respond_from_file,
        send_queue::ChunkAction,
    },
    wire::{
        self, Event,
        grpc::{self, Flavor, MessageCursor, TextDecoder},
    },
};

/// A held HTTP message whose body is gRPC messages. No record has that body whole.
pub(in crate::proxy) struct HeldGrpcBody {
    head: HttpHead,
    flavor: Flavor,
    body: Bytes,
}

impl HeldGrpcBody {
    /// Returns the body among the events of a held message, or `None` if they are not those of a whole gRPC body.
    pub(in crate::proxy) fn find(events: &[(Time, Event)]) -> Option<Self> {
        let mut events = events.iter().map(|(_, event)| event).filter(|event| !matches!(event, Event::Http2(_)));
        let (Event::Head(head), Event::Body(body)) = (events.next()?, events.next()?) else { return None };
        Some(Self { flavor: Flavor::of(head)?, head: head.clone(), body: body.clone() })
    }

    /// Returns the bytes of the HTTP message, with each of `messages` as it is to be sent.
    fn encode(&self, messages: &[&InterceptedRecord]) -> Result<Bytes> {
        let mut old_frames = compression::decode_content(&self.head, &self.body, &mut LayerTrace::default())?;
        if self.flavor == Flavor::WebText {
            old_frames = TextDecoder::default().push(&old_frames).context("it is not base64")?;
        }
        let mut messages = messages.iter().peekable();
        let mut cursor = MessageCursor::default();
        let mut frames = Vec::new();
        while !old_frames.is_empty() {
            let frame = cursor.take(&mut old_frames);
            frames.extend(messages.next_if(|next| next.record.raw == frame).map_or(frame, |message| to_send(message)));
        }

        let body = compression::encode_content(&self.head, grpc::encode_body(self.flavor, frames, &[]))?;
        let mut head = self.head.clone();
        head.replace_header("content-length", Some(&body.len().to_string()));
        Ok(wire::encode_with_body(&head, &body))
    }
}

/// Returns what the relay must do with held gRPC `messages`. Without a `body` there is only one.
pub(super) fn encode(messages: &[&InterceptedRecord], body: Option<&HeldGrpcBody>) -> Result<ChunkAction> {
    for message in messages {
        if let Disposition::Answer(answer) = &message.disposition {
            return Ok(ChunkAction::Answer(answer.clone()));
        }
    }
    if messages.iter().all(|message| message.edited.is_none() && message.disposition != Disposition::Drop) {
        return Ok(ChunkAction::Keep);
    }
    Ok(ChunkAction::Replace(match body {
        Some(body) => body.encode(messages)?,
        None => messages.iter().flat_map(|message| to_send(message)).collect(),
    }))
}

/// Returns the bytes of a successful response to the call of `request`, whose one message holds the content of `file`.
pub(super) fn encode_answer(games: &Games, request: &Record, file: &Path) -> Result<Bytes> {
    let flavor = request.http.as_ref().and_then(Flavor::of).context("the message has no gRPC head")?;
    let mut message = Record { dir: Dir::Down, body: Body::None, ..request.clone() };
    message.set_raw(Bytes::new());
    games.rewrite(&mut message, &respond_from_file::read_body(file)?.body).context("the file cannot be encoded")?;

    let body = grpc::encode_body(flavor, message.raw.to_vec(), grpc::SUCCESS_TRAILERS);
    let mut head =
        HttpHead::response(200, "OK", [("content-type", request.header("content-type").unwrap_or_default())]);
    if flavor != Flavor::Native {
        head.set_header("content-length", &body.len().to_string());
    }
    Ok(wire::encode_with_body(&head, &body))
}

fn to_send(message: &InterceptedRecord) -> Bytes {
    if message.disposition == Disposition::Drop { Bytes::new() } else { message.outgoing().raw.clone() }
}
