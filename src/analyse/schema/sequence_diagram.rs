//! Draws a typical session as a Mermaid sequence diagram, with each kind of message where it first came.

use foldhash::HashMap;
use indexmap::IndexSet;

use crate::{
    analyse::{
        scrubbed_quotes::Quoter,
        shapes_by_message::{MessageShape, RecordingShapes},
        value_shape::ValueShape,
    },
    model::{Dir, Kind, Protocol, text},
};

/// A diagram with more arrows than this cannot be read.
const MAX_ARROWS: usize = 120;

const MAX_LABEL_COLUMNS: usize = 80;

/// A message that comes more than this many times as often as the rarest of its protocol is drawn in a loop.
const LOOP_FREQUENCY_RATIO: u64 = 3;

/// The order of messages in the recording that has the most kinds of them.
#[derive(Default)]
pub(super) struct TypicalSession(Vec<Arrow>);

/// One kind of message in the diagram.
struct Arrow {
    /// Identifies the kind of message. Its `body` is empty.
    message: MessageShape,
    is_frequent: bool,
}

impl TypicalSession {
    /// Takes `recording` for the typical session if it has more kinds of message than any before it.
    pub(super) fn consider(&mut self, recording: &RecordingShapes) {
        let mut messages = recording.messages();
        messages.retain(|message| !message.is_ack);
        if messages.len() <= self.0.len() {
            return;
        }

        let mut lowest_counts: HashMap<&Protocol, u64> = HashMap::default();
        for message in &messages {
            let lowest = lowest_counts.entry(&message.protocol).or_insert(u64::MAX);
            *lowest = message.body.count().min(*lowest);
        }

        self.0.clear();
        for message in messages {
            let is_frequent = message.body.count() > LOOP_FREQUENCY_RATIO * lowest_counts[&message.protocol]
                && !message.first().record.heartbeat;
            let message = MessageShape {
                protocol: message.protocol.clone(),
                name: message.name.clone(),
                body: ValueShape::default(),
                ..*message
            };
            self.0.push(Arrow { message, is_frequent });
        }
    }

    /// The diagram as a Markdown code block. `shapes` must include every recording that was considered.
    pub(super) fn diagram(&self, shapes: &RecordingShapes, quoter: &Quoter) -> String {
        let (arrows, left_out) = self.0.split_at(self.0.len().min(MAX_ARROWS));
        let servers: IndexSet<&Protocol> = arrows.iter().map(|arrow| &arrow.message.protocol).collect();
        let mut lines = vec!["participant C as client".to_owned()];
        for (number, protocol) in servers.iter().enumerate() {
            lines.push(format!("participant S{number} as {}", escape_label(protocol.as_str())));
        }

        for run in arrows.chunk_by(|one, other| one.is_frequent == other.is_frequent) {
            let messages = run.iter().filter_map(|arrow| shapes.counterpart(&arrow.message));
            let arrow_lines = messages.map(|message| arrow_line(message, &servers, quoter));
            if run[0].is_frequent && run.len() > 1 {
                lines.push("loop repeatedly".into());
                lines.extend(arrow_lines.map(|line| format!("    {line}")));
                lines.push("end".into());
            } else {
                lines.extend(arrow_lines);
            }
        }

        if !left_out.is_empty() {
            lines.push(format!("Note over C: and {}", text::pluralize(left_out.len() as u64, "more message")));
        }
        format!("```mermaid\nsequenceDiagram\n    {}\n```\n", lines.join("\n    "))
    }
}

/// Draws one message between the client and its protocol's server. A response's arrow is dotted.
fn arrow_line(message: &MessageShape, servers: &IndexSet<&Protocol>, quoter: &Quoter) -> String {
    let server = servers.get_index_of(&message.protocol).unwrap_or_default();
    let label = escape_label(&quoter.message_name(message));
    match (message.dir, message.first().record.kind) {
        (Dir::Up, _) => format!("C->>S{server}: {label}"),
        (Dir::Down, Kind::Response) => format!("S{server}-->>C: {label}"),
        (Dir::Down, _) => format!("S{server}->>C: {label}"),
    }
}

/// Clips a name, and writes each character that Mermaid could take for syntax as a numeric entity.
fn escape_label(name: &str) -> String {
    let mut label = String::new();
    for character in text::clip(name, MAX_LABEL_COLUMNS).chars() {
        if character.is_alphanumeric() || "/_-. ".contains(character) {
            label.push(character);
        } else {
            label += &format!("#{};", u32::from(character));
        }
    }
    label
}
