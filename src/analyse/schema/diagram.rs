//! A typical session as a Mermaid sequence diagram: each message where it first came.

use indexmap::IndexSet;

use crate::{
    analyse::{RecordingShapes, example::Quoter, shapes::MessageShape, value_shape::ValueShape},
    model::{Dir, Kind, text},
};

/// Beyond this a diagram cannot be read.
const ARROWS: usize = 120;

/// A message that comes this many times as often as the rarest of its protocol belongs to a loop.
const REPEATS: u64 = 3;

/// The messages of the recording that has the most kinds of them.
#[derive(Default)]
pub(super) struct Outline(Vec<Arrow>);

struct Arrow {
    /// Without its shape.
    message: MessageShape,
    repeats: bool,
}

impl Outline {
    pub(super) fn consider(&mut self, recording: &RecordingShapes) {
        let mut messages = recording.messages();
        messages.retain(|message| !message.is_ack);
        if messages.len() <= self.0.len() {
            return;
        }
        let mut rarest = foldhash::HashMap::default();
        for message in &messages {
            let least = rarest.entry(&message.protocol).or_insert(u64::MAX);
            *least = message.body.count().min(*least);
        }
        let arrow = |message: &&MessageShape| Arrow {
            repeats: message.body.count() > REPEATS * rarest[&message.protocol] && !message.first().record.heartbeat,
            message: MessageShape {
                protocol: message.protocol.clone(),
                name: message.name.clone(),
                body: ValueShape::default(),
                ..**message
            },
        };
        self.0 = messages.iter().map(arrow).collect();
    }

    pub(super) fn diagram(&self, all: &RecordingShapes, quoter: &Quoter) -> String {
        let arrows = &self.0[..self.0.len().min(ARROWS)];
        let servers: IndexSet<_> = arrows.iter().map(|arrow| &arrow.message.protocol).collect();
        let mut lines = vec!["participant C as client".to_owned()];
        lines.extend(
            servers
                .iter()
                .enumerate()
                .map(|(number, name)| format!("participant S{number} as {}", label(name.as_str()))),
        );
        for run in arrows.chunk_by(|one, other| one.repeats == other.repeats) {
            let is_loop = run[0].repeats && run.len() > 1;
            lines.extend(is_loop.then(|| "loop repeatedly".into()));
            for message in run.iter().filter_map(|arrow| all.counterpart(&arrow.message)) {
                let server = servers.get_index_of(&message.protocol).unwrap_or_default();
                let way = match (message.dir, message.first().record.kind) {
                    (Dir::Up, _) => format!("C->>S{server}"),
                    (Dir::Down, Kind::Response) => format!("S{server}-->>C"),
                    (Dir::Down, _) => format!("S{server}->>C"),
                };
                lines.push(format!("{}{way}: {}", if is_loop { "    " } else { "" }, label(&quoter.name(message))));
            }
            lines.extend(is_loop.then(|| "end".into()));
        }
        let more = (self.0.len() - arrows.len()) as u64;
        lines.extend((more > 0).then(|| format!("Note over C: and {}", text::pluralize(more, "more message"))));
        format!("```mermaid\nsequenceDiagram\n    {}\n```\n", lines.join("\n    "))
    }
}

/// What Mermaid could take for syntax is written as its number.
fn label(name: &str) -> String {
    let is_plain = |found: char| found.is_alphanumeric() || "/_-. ".contains(found);
    let spelled = |found: char| if is_plain(found) { found.into() } else { format!("#{};", u32::from(found)) };
    text::clip(name, 80).chars().map(spelled).collect()
}
