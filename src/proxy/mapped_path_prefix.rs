//! Puts the path of a `--map` URL in front of each HTTP/1 request's own path, on its way to the server.
//!
//! This happens after the tap, so records, rules and breakpoints see the requests as the client sent them.

use bytes::Bytes;

use crate::{
    model::{Dir, HttpHead},
    wire::{Conversation, Event, Origin},
};

/// Rewrites the request lines of one connection.
pub(super) struct PathPrefixer {
    prefix: String,
    /// Parses what the server is sent and what it answers, to know where each request starts.
    conversation: Conversation,
    /// The start of a request's head that is not whole yet.
    partial_head: Vec<u8>,
}

impl PathPrefixer {
    /// Returns `None` if `prefix` is empty, since nothing then needs rewriting.
    pub(super) fn new(prefix: &str) -> Option<Box<Self>> {
        if prefix.is_empty() {
            return None;
        }
        let conversation = Conversation::new(Origin::default());
        Some(Box::new(Self { prefix: prefix.into(), conversation, partial_head: Vec::new() }))
    }

    /// Returns the bytes to send to the server in place of `input`.
    pub(super) fn rewrite(&mut self, mut input: Bytes) -> Bytes {
        let mut output = Vec::with_capacity(input.len() + self.prefix.len());
        loop {
            let before = input.clone();
            let event = self.conversation.step(Dir::Up, &mut input);
            self.partial_head.extend_from_slice(&before[..before.len() - input.len()]);
            match event {
                Some(Event::Head(request)) => {
                    self.partial_head.clear();
                    self.write_head(request, &mut output);
                }
                Some(_) => output.append(&mut self.partial_head),
                None if self.conversation.expects_head(Dir::Up) => return output.into(),
                None => {
                    output.append(&mut self.partial_head);
                    return output.into();
                }
            }
        }
    }

    /// Takes note of bytes from the server, whose response to an upgrade decides what the client's next bytes are.
    pub(super) fn observe_response(&mut self, mut input: Bytes) {
        while self.conversation.step(Dir::Down, &mut input).is_some() {}
    }

    fn write_head(&self, mut request: HttpHead, output: &mut Vec<u8>) {
        // The paths of later requests could not be rewritten within HTTP/2's compressed headers.
        if request.header_list_items("upgrade").any(|protocol| protocol.eq_ignore_ascii_case("h2c")) {
            request.replace_header("Upgrade", None);
        }
        let (method, rest) = request.head.split_at(request.method.len() + 1);
        let prefix = if rest.starts_with(b"/") { self.prefix.as_bytes() } else { b"" };
        for part in [method, prefix, rest] {
            output.extend_from_slice(part);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, split};

    const LOOKALIKE: &str = "GET /b HTTP/1.1\r\n\r\n";

    fn requests(prefix: &str) -> String {
        let length = LOOKALIKE.len();
        format!(
            "POST {prefix}/a?x HTTP/1.1\r\nContent-Length: {length}\r\n\r\n{LOOKALIKE}\
             OPTIONS * HTTP/1.1\r\n\r\n\
             PUT {prefix}/c HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{length:x}\r\n{LOOKALIKE}\r\n0\r\nA: b\r\n\r\n\
             GET {prefix}/ HTTP/1.1\r\nUpgrade: other\r\n\r\n"
        )
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_request_lines_change_however_the_bytes_are_split(lengths in prop::collection::vec(1..60_usize, 1..20)) {
            let mut prefixer = PathPrefixer::new("/assets").unwrap();
            let mut sent = Vec::new();
            for piece in split(requests("").as_bytes(), &lengths) {
                sent.extend_from_slice(&prefixer.rewrite(piece));
            }
            prop_assert_eq!(String::from_utf8(sent).unwrap(), requests("/assets"));

            let responses = "HTTP/1.1 204 No Content\r\n\r\n".repeat(3) + "HTTP/1.1 101 Switching Protocols\r\n\r\n";
            prefixer.observe_response(responses.into());
            prop_assert_eq!(prefixer.rewrite(LOOKALIKE.into()), LOOKALIKE);
        }
    }
}
