//! What a segment is the start of, where the bytes before it cannot say.

use crate::{model::Dir, wire};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Start {
    Head,
    Frame,
}

pub(super) fn start(dir: Dir, bytes: &[u8]) -> Option<Start> {
    let is_head = match dir {
        Dir::Up => is_request(bytes),
        Dir::Down => bytes.starts_with(b"HTTP/1."),
    };
    if is_head { Some(Start::Head) } else { are_frames(dir, bytes).then_some(Start::Frame) }
}

/// The way in which such bytes travel.
pub(super) fn sender(bytes: &[u8]) -> Option<Dir> {
    let spoken = Dir::BOTH.into_iter().find(|&dir| start(dir, bytes).is_some());
    spoken.or(is_client_hello(bytes, false).then_some(Dir::Up))
}

/// As the very first bytes of a connection, fewer will do.
pub(super) fn is_client_hello(bytes: &[u8], is_first: bool) -> bool {
    matches!(bytes, [0x16, 3, 0..=4, _, _, 1, ..]) || (is_first && matches!(bytes, [0x16] | [0x16, 3, ..]))
}

pub(super) fn is_tls_record(bytes: &[u8]) -> bool {
    matches!(bytes, [0x14..=0x17, 3, 1..=3, ..=0x48, _, ..])
}

fn is_request(bytes: &[u8]) -> bool {
    let target = bytes.splitn(2, |&byte| byte == b' ').nth(1).unwrap_or_default();
    wire::looks_like_request(bytes) == Some(true)
        && (target.starts_with(b"/") || target.starts_with(b"http") || bytes.starts_with(b"CONNECT "))
}

/// Whether these are whole WebSocket messages and nothing else, or the start of a long text.
fn are_frames(dir: Dir, mut bytes: &[u8]) -> bool {
    while let [first, second, rest @ ..] = bytes {
        let is_masked = second & 0x80 != 0;
        let (length, extended) = match (second & 0x7f, rest) {
            (126, &[high, low, ..]) => (u16::from_be_bytes([high, low]).into(), 2),
            (127, &[0, 0, 0, 0, 0, high, middle, low, ..]) => (u32::from_be_bytes([0, high, middle, low]) as usize, 8),
            (126 | 127, _) => return false,
            (length, _) => (length.into(), 0),
        };
        let is_known = matches!(first, 0x81 | 0x82 | 0xc1 | 0xc2) || (matches!(first, 0x88..=0x8a) && extended == 0);
        let Some(payload) =
            rest.get(extended + 4 * usize::from(is_masked)..).filter(|_| is_known && is_masked == (dir == Dir::Up))
        else {
            return false;
        };
        match payload.get(length..) {
            Some([]) => return true,
            Some(next) => bytes = next,
            None => {
                let mask = if is_masked { &rest[extended..extended + 4] } else { &[0] };
                // Past a few bytes of framing, such as MessagePack's.
                let plain = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).skip(8).take(16);
                return extended > 0 && plain.filter(|byte| (b' '..=b'~').contains(byte)).count() == 16;
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Opcode;

    #[test]
    fn the_middle_of_a_message_is_no_start() {
        let frame = wire::encode_frame(Opcode::Text, &[b'x'; 300], Some([1, 2, 3, 4]));
        let found =
            [&frame[..], &frame[..100], &frame[1..], b"POST /a HT", b"THE END"].map(|bytes| start(Dir::Up, bytes));
        assert_eq!(found, [Some(Start::Frame), Some(Start::Frame), None, Some(Start::Head), None]);
        assert_eq!(start(Dir::Down, &frame), None);
    }
}
