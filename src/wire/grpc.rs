//! The framing of gRPC and gRPC-Web bodies: messages with a five-byte prefix, a frame of trailers, and base64.

use bytes::Bytes;

use crate::model::{HttpHead, MediaType};

/// The length of what precedes each message: a byte of flags, and the message's length.
pub const PREFIX_BYTES: usize = 5;

/// The flag of a message that is compressed as `grpc-encoding` says.
pub const COMPRESSED: u8 = 0x01;

/// The trailers of a call that succeeded.
pub const SUCCESS_TRAILERS: &[u8] = b"grpc-status: 0\r\n";

/// The flag of the frame in which gRPC-Web sends its trailers.
const TRAILERS: u8 = 0x80;

const BASE64_GROUP_BYTES: usize = 4;

/// The ways in which an HTTP body carries gRPC messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// gRPC over HTTP/2, whose status is in HTTP's own trailers.
    Native,
    /// gRPC-Web, whose trailers are the last frame of the body.
    Web,
    /// gRPC-Web in base64.
    WebText,
}

impl Flavor {
    /// Returns how the body that follows `head` carries gRPC messages, or `None` if it is an ordinary body.
    pub fn of(head: &HttpHead) -> Option<Self> {
        // A response that has not been paired has no method.
        if !matches!(head.method.as_str(), "POST" | "") || !matches!(head.status, None | Some(200)) {
            return None;
        }
        let media = MediaType::new(head.header("content-type")?).essence();
        let without_format = media.split_once('+').map_or(media, |(before, _)| before);
        let flavors = [
            ("application/grpc", Self::Native),
            ("application/grpc-web", Self::Web),
            ("application/grpc-web-text", Self::WebText),
        ];
        flavors.into_iter().find(|(name, _)| without_format.eq_ignore_ascii_case(name)).map(|(_, flavor)| flavor)
    }
}

/// Whether the body that follows `head` is compressed as a whole, which only gRPC-Web allows.
pub fn has_content_encoding(head: &HttpHead) -> bool {
    head.header("content-encoding").is_some_and(|encoding| !encoding.eq_ignore_ascii_case("identity"))
}

/// A position in a sequence of frames.
#[derive(Clone, Copy, Debug, Default)]
pub struct MessageCursor {
    prefix: [u8; PREFIX_BYTES],
    /// How much of the current frame's prefix has passed. It is 0 between frames.
    prefix_length: usize,
    /// How much of the current frame's payload is still to come.
    remaining: usize,
}

impl MessageCursor {
    /// Returns a cursor for the body that follows `head`, if its bytes are frames as they stand.
    pub fn for_body(head: &HttpHead) -> Option<Self> {
        match Flavor::of(head)? {
            Flavor::Native | Flavor::Web if !has_content_encoding(head) => Some(Self::default()),
            _ => None,
        }
    }

    pub fn is_between_messages(&self) -> bool {
        self.prefix_length == 0
    }

    /// Whether the frame that was read from last holds gRPC-Web's trailers.
    pub fn is_in_trailers(&self) -> bool {
        self.prefix[0] & TRAILERS != 0
    }

    /// Takes from `input` what belongs to the current frame, or else to the next.
    pub fn take(&mut self, input: &mut Bytes) -> Bytes {
        let length = self.advance(input);
        input.split_to(length)
    }

    /// Moves past all of `bytes`.
    pub fn skip(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            bytes = &bytes[self.advance(bytes)..];
        }
    }

    /// Moves to the end of the frame or of `bytes`, whichever comes first. Returns how far that was.
    fn advance(&mut self, bytes: &[u8]) -> usize {
        let in_prefix = (PREFIX_BYTES - self.prefix_length).min(bytes.len());
        if in_prefix > 0 {
            self.prefix[self.prefix_length..][..in_prefix].copy_from_slice(&bytes[..in_prefix]);
            self.prefix_length += in_prefix;
            let [_flags, length @ ..] = self.prefix;
            self.remaining = u32::from_be_bytes(length) as usize;
        }
        let in_payload = self.remaining.min(bytes.len() - in_prefix);
        self.remaining -= in_payload;
        if self.prefix_length == PREFIX_BYTES && self.remaining == 0 {
            self.prefix_length = 0;
        }
        in_prefix + in_payload
    }
}

/// Removes the base64 of a gRPC-Web text body as it arrives. Each chunk that the sender flushed has its own padding.
#[derive(Default)]
pub struct TextDecoder {
    /// The characters that have not been decoded.
    pending: Vec<u8>,
}

impl TextDecoder {
    /// Returns the bytes that `piece` completes, or `None` if it is not base64.
    pub fn push(&mut self, piece: &[u8]) -> Option<Bytes> {
        self.pending.extend(piece.iter().filter(|byte| !byte.is_ascii_whitespace()));
        let whole_groups = self.pending.len() - self.pending.len() % BASE64_GROUP_BYTES;
        let mut decoded = Vec::new();
        let mut rest = &self.pending[..whole_groups];
        while !rest.is_empty() {
            let end = memchr::memchr(b'=', rest).map_or(rest.len(), |at| (at + 1).next_multiple_of(BASE64_GROUP_BYTES));
            base64_simd::STANDARD.decode_append(rest.split_off(..end)?, &mut decoded).ok()?;
        }
        self.pending.drain(..whole_groups);
        Some(decoded.into())
    }

    /// Returns the characters that have not been decoded, those of a piece that failed included.
    pub fn into_pending(self) -> Bytes {
        self.pending.into()
    }
}

/// Returns a frame with these flags and this payload.
pub fn encode_frame(flags: u8, payload: &[u8]) -> Vec<u8> {
    [&[flags][..], &(payload.len() as u32).to_be_bytes(), payload].concat()
}

/// Returns the HTTP body that carries `frames`. gRPC-Web's includes the `trailers`, which are header lines.
pub fn encode_body(flavor: Flavor, mut frames: Vec<u8>, trailers: &[u8]) -> Vec<u8> {
    if flavor != Flavor::Native && !trailers.is_empty() {
        frames.extend(encode_frame(TRAILERS, trailers));
    }
    if flavor == Flavor::WebText { base64_simd::STANDARD.encode_type(frames) } else { frames }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::testing::{seeded, split};

    #[test]
    fn only_a_call_or_its_successful_response_has_a_flavor() {
        let flavor =
            |method, media| Flavor::of(&HttpHead::request(method, "http://h/a.B/C", [("Content-Type", media)]));
        assert_eq!(flavor("POST", "Application/GRPC+proto; x=1"), Some(Flavor::Native));
        assert_eq!(flavor("POST", "application/grpc-web-text"), Some(Flavor::WebText));
        assert_eq!(flavor("POST", "application/grpcish"), None);
        assert_eq!(flavor("OPTIONS", "application/grpc-web"), None);
        assert_eq!(Flavor::of(&HttpHead::response(502, "", [("content-type", "application/grpc")])), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_split_of_a_text_body_gives_the_same_frames(
            payloads in vec(vec(any::<u8>(), 0..20), 0..6),
            lengths in vec(1..12_usize, 1..5),
        ) {
            let frames: Vec<Vec<u8>> = payloads.iter().map(|payload| encode_frame(0, payload)).collect();
            let text: Vec<u8> = frames.iter().flat_map(|frame| encode_body(Flavor::WebText, frame.clone(), b"")).collect();

            let mut decoder = TextDecoder::default();
            let mut cursor = MessageCursor::default();
            let mut found = Vec::new();
            let mut frame = Vec::new();
            for piece in split(&text, &lengths) {
                let mut bytes = decoder.push(&piece).unwrap();
                while !bytes.is_empty() {
                    frame.extend(cursor.take(&mut bytes));
                    if cursor.is_between_messages() {
                        found.push(std::mem::take(&mut frame));
                    }
                }
            }
            prop_assert_eq!(found, frames);
        }
    }
}
