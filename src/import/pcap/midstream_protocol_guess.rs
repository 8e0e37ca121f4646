//! Guesses from its first bytes what a TCP segment starts, when the capture lacks the bytes before it.

use crate::{
    model::Dir,
    wire::{self, MessageStart},
};

/// How many bytes at the start of a long WebSocket payload are skipped as framing, such as MessagePack's, and how many
/// after them must be printable for the payload to count as text.
const SKIPPED_FRAMING_BYTES: usize = 8;
const REQUIRED_PRINTABLE_BYTES: usize = 16;

/// Returns the kind of message that `bytes` start if they travel in direction `dir`, or `None` if they start none.
pub(super) fn message_start(dir: Dir, bytes: &[u8]) -> Option<MessageStart> {
    let is_http_head = match dir {
        Dir::Up => is_http_request(bytes),
        Dir::Down => bytes.starts_with(b"HTTP/1."),
    };
    if is_http_head {
        Some(MessageStart::HttpHead)
    } else if are_websocket_frames(dir, bytes) {
        Some(MessageStart::WebSocketFrame)
    } else {
        None
    }
}

/// Returns the direction in which bytes like these travel, or `None` if they do not show it.
pub(super) fn guess_direction(bytes: &[u8]) -> Option<Dir> {
    if let Some(dir) = Dir::BOTH.into_iter().find(|&dir| message_start(dir, bytes).is_some()) {
        return Some(dir);
    }
    if is_client_hello(bytes) { Some(Dir::Up) } else { None }
}

/// Whether `bytes` start a TLS handshake record with a ClientHello.
pub(super) fn is_client_hello(bytes: &[u8]) -> bool {
    matches!(bytes, [0x16, 3, 0..=4, _, _, 1, ..])
}

/// Whether `bytes` could start a TLS handshake record. As the very first bytes of a connection, that is proof enough.
pub(super) fn may_start_tls_handshake(bytes: &[u8]) -> bool {
    matches!(bytes, [0x16] | [0x16, 3, ..])
}

/// Whether `bytes` start with the header of a TLS record: a known type, a version, and a plausible length.
pub(super) fn is_tls_record(bytes: &[u8]) -> bool {
    matches!(bytes, [0x14..=0x17, 3, 1..=3, ..=0x48, _, ..])
}

fn is_http_request(bytes: &[u8]) -> bool {
    let target = bytes.splitn(2, |&byte| byte == b' ').nth(1).unwrap_or_default();
    wire::looks_like_request(bytes) == Some(true)
        && (target.starts_with(b"/")
            || target.starts_with(b"http")
            || bytes.starts_with(b"CONNECT ")
            || bytes.starts_with(b"PRI * "))
}

/// Whether `bytes` are whole WebSocket messages and nothing else, or end in the start of a long text.
fn are_websocket_frames(dir: Dir, mut bytes: &[u8]) -> bool {
    while let [first, second, rest @ ..] = bytes {
        let (payload_length, extended_length_bytes) = match (second & 0x7f, rest) {
            (126, &[high, low, ..]) => (u16::from_be_bytes([high, low]).into(), 2),
            (127, &[0, 0, 0, 0, 0, high, middle, low, ..]) => (u32::from_be_bytes([0, high, middle, low]) as usize, 8),
            (126 | 127, _) => return false,
            (length, _) => (length.into(), 0),
        };
        // The first byte is that of a final text or binary frame, which may be compressed, or of a short control frame.
        let is_data_frame = matches!(first, 0x81 | 0x82 | 0xc1 | 0xc2);
        let is_control_frame = matches!(first, 0x88..=0x8a) && extended_length_bytes == 0;
        let is_masked = second & 0x80 != 0;
        if !(is_data_frame || is_control_frame) || is_masked != (dir == Dir::Up) {
            return false;
        }

        let mask_length = if is_masked { 4 } else { 0 };
        let Some((mask, payload)) = rest[extended_length_bytes..].split_at_checked(mask_length) else { return false };
        match payload.get(payload_length..) {
            Some([]) => return true,
            Some(next_frames) => bytes = next_frames,
            None => return extended_length_bytes > 0 && starts_like_text(payload, mask),
        }
    }
    false
}

/// Whether a WebSocket payload has printable ASCII near its start. `mask` is empty if the payload is not masked.
fn starts_like_text(payload: &[u8], mask: &[u8]) -> bool {
    let mask = if mask.is_empty() { &[0] } else { mask };
    let unmasked = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    let sample = unmasked.skip(SKIPPED_FRAMING_BYTES).take(REQUIRED_PRINTABLE_BYTES);
    sample.filter(|byte| (b' '..=b'~').contains(byte)).count() == REQUIRED_PRINTABLE_BYTES
}

#[cfg(test)]
mod tests {
    use super::{
        MessageStart::{HttpHead, WebSocketFrame},
        *,
    };
    use crate::model::Opcode;

    #[test]
    fn the_middle_of_a_message_is_no_start() {
        let frame = wire::encode_frame(Opcode::Text, &[b'x'; 300], Some([1, 2, 3, 4]));
        let segments = [&frame[..], &frame[..100], &frame[1..], b"POST /a HT", b"THE END"];
        let found = segments.map(|bytes| message_start(Dir::Up, bytes));
        assert_eq!(found, [Some(WebSocketFrame), Some(WebSocketFrame), None, Some(HttpHead), None]);
        assert_eq!(message_start(Dir::Down, &frame), None);
    }
}
