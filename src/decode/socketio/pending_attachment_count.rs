//! Counts the binary attachments that still have to follow a Socket.IO packet.

use super::{binary_placeholders::BASE64_PREFIX, packet::PacketHeader};
use crate::{
    model::{Opcode, limits},
    wire::WebSocketMessage,
};

/// How many attachments the latest packet in one direction of a socket still awaits.
#[derive(Clone, Copy, Debug, Default)]
pub struct AttachmentCounter {
    outstanding: usize,
}

impl AttachmentCounter {
    /// Starts counting for a packet. Returns `None` if the packet announces more attachments than the limit.
    pub(super) fn for_packet(header: &PacketHeader) -> Option<Self> {
        if header.attachments > limits::MAX_ATTACHMENTS {
            return None;
        }
        Some(Self { outstanding: header.attachments })
    }

    pub fn outstanding(self) -> usize {
        self.outstanding
    }

    pub(super) fn count_attachment(&mut self) {
        self.outstanding = self.outstanding.saturating_sub(1);
    }

    /// Follows the next message of a socket that may not be Socket.IO at all, without decoding any payload.
    ///
    /// A caller that holds messages back must not wait in vain. So only a packet whose data is an array announces
    /// attachments, and any other text ends the wait.
    pub fn observe(&mut self, message: &WebSocketMessage) {
        match message.opcode {
            Opcode::Binary => self.count_attachment(),
            Opcode::Text if message.payload.starts_with(&[BASE64_PREFIX]) => self.count_attachment(),
            Opcode::Text => {
                let header = PacketHeader::parse_text(&message.payload).filter(|header| header.data.starts_with(b"["));
                *self = header.as_ref().and_then(Self::for_packet).unwrap_or_default();
            }
            Opcode::Close | Opcode::Ping | Opcode::Pong => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_binary_and_base64_attachments_until_other_text_comes() {
        let mut counter = AttachmentCounter::default();
        for (opcode, payload, outstanding) in [
            (Opcode::Text, r#"453-/room,7["a"]"#, 3),
            (Opcode::Binary, "\x04a", 2),
            (Opcode::Ping, "", 2),
            (Opcode::Text, "b4AAE=", 1),
            (Opcode::Text, r#"42["b"]"#, 0),
            (Opcode::Text, "451-800-555", 0),
            (Opcode::Text, "4599999999-[]", 0),
        ] {
            counter.observe(&WebSocketMessage::new(opcode, payload));
            assert_eq!(counter.outstanding(), outstanding, "{payload}");
        }
    }
}
