//! Tells binary data from text by its control characters.

/// Starts a terminal's escape sequence, as in a coloured log.
const ESCAPE: u8 = 0x1b;

/// Separates the packets in a polling body of Engine.IO 4.
const RECORD_SEPARATOR: u8 = 0x1e;

/// Whether the bytes include a control character that text does not use.
pub(super) fn has_binary_controls(bytes: &[u8]) -> bool {
    // With no early exit, this is checked a vector at a time.
    if !bytes.iter().fold(false, |found, &byte| found | is_control(byte)) {
        return false;
    }
    bytes.iter().enumerate().any(|(position, &byte)| match byte {
        ESCAPE => !matches!(bytes.get(position + 1), Some(b'[' | b']')),
        RECORD_SEPARATOR => !(starts_engineio_packet(bytes) && starts_engineio_packet(&bytes[position + 1..])),
        _ => is_control(byte),
    })
}

fn is_control(byte: u8) -> bool {
    (byte < b' ') & (byte != b'\t') & (byte != b'\n') & (byte != b'\r')
}

fn starts_engineio_packet(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(b'0'..=b'6' | b'b'))
}
