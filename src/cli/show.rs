use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;

use super::{
    ExitStatus, GlobalArgs,
    output::{self, BOLD, BufferedStdout, DIM, ERROR, WARNING},
    report_damage,
};
use crate::{
    games,
    model::{Body, Note, Record, RecordId, text},
    present,
};

/// Print one record
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap show 42
  shadowtap show 42 --json
  shadowtap show 42 --raw")]
pub(super) struct ShowCommand {
    /// As `search` and the inspector show it
    id: RecordId,
    /// As one line of JSON
    #[arg(long)]
    json: bool,
    /// Its payload exactly as it was on the wire; an HTTP body without its chunk framing
    #[arg(long, conflicts_with = "json")]
    raw: bool,
}

impl ShowCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let (reader, record) =
            places.open_store()?.find(self.id)?.with_context(|| format!("there is no record {}", self.id))?;
        let mut out = BufferedStdout::new();
        if self.raw && out.is_terminal {
            reader.copy_payload(&record, &mut Escaped(&mut out))?;
            writeln!(out).and_then(|()| out.flush())?;
            output::info("(escaped for the terminal; a file or a pipe gets the exact bytes)");
        } else if self.raw {
            reader.copy_payload(&record, &mut out)?;
        } else if self.json {
            out.record(&record)?;
        } else {
            describe(&mut out, &record)?;
        }
        out.flush()?;
        report_damage(&reader);
        if self.raw {
            for note in record.notes.iter().filter(|note| note.is_loss()) {
                anyhow::ensure!(!matches!(note, Note::PayloadMissing(_)), "record {}: {note}", record.id);
                output::warn(format_args!("record {}: {note}", record.id));
            }
        }
        Ok(ExitStatus::Success)
    }
}

struct Escaped<'a>(&'a mut BufferedStdout);

impl Write for Escaped<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for chunk in bytes.utf8_chunks() {
            write!(self.0, "{}{}", text::printable(chunk.valid()), chunk.invalid().escape_ascii())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn describe(out: &mut BufferedStdout, record: &Record) -> io::Result<()> {
    let title =
        format!("{} {} {} {}", record.id, record.dir.arrow(), record.kind.as_str(), text::printable(&record.name));
    writeln!(out, "{}", out.paint(BOLD, title))?;
    let layers: Vec<String> = record.layers.iter().map(ToString::to_string).collect();
    let took = record.took.map(|took| format!(", after {}", text::format_duration(took))).unwrap_or_default();
    let facts = [
        ("session", record.session.as_deref().map(Into::into)),
        ("time", Some(record.time.to_string())),
        ("protocol", Some(record.protocol.to_string())),
        ("event", record.event.clone()),
        ("conn", Some(format!("{} {}", record.conn, record.host))),
        ("url", record.http.as_ref().map(|http| http.url.clone())),
        ("player", record.player.clone()),
        ("battle", record.battle.clone()),
        (if record.is_answer() { "answers" } else { "answer" }, record.pair.map(|pair| format!("{pair}{took}"))),
        ("size", Some(text::format_size(record.size))),
        ("layers", (!layers.is_empty()).then(|| layers.join(" → "))),
        ("marked", record.marked.then(|| "yes".into())),
        ("comment", record.comment.clone()),
    ];
    let facts = facts.into_iter().filter_map(|(label, fact)| Some((DIM, label, fact?)));
    let troubles = record
        .failure
        .iter()
        .map(|failure| (ERROR, "failed", failure.clone()))
        .chain(record.all_notes().map(|note| (WARNING, "note", note)));
    for (style, label, fact) in facts.chain(troubles) {
        writeln!(out, "{} {}", out.paint(style, format_args!("{label:<9}")), text::printable(&fact))?;
    }
    if let Some(http) = &record.http {
        let games = games::builtin();
        writeln!(out, "\n{}", text::printable(&text::escape_non_utf8(http.start_line())))?;
        for (name, value) in http.headers().chain(http.trailers()) {
            let revealed = present::reveal_header(&games, &name, &value).map(|plain| format!("{plain} (revealed)"));
            writeln!(
                out,
                "{}: {}",
                out.paint(DIM, text::printable(&name)),
                text::printable(revealed.as_deref().unwrap_or(&value))
            )?;
        }
    }
    match &record.body {
        Body::Json(json) => {
            out.lines(&format!("\n{}", json.node().as_str().map_or_else(|| json.pretty(), Into::into)))?
        }
        _ if record.size > 0 => writeln!(out, "\n`shadowtap show {} --raw` writes its bytes.", record.id)?,
        _ => {}
    }
    if let Some(delivered) = &record.delivered {
        writeln!(out, "\n{}", out.paint(BOLD, "Delivered instead:"))?;
        out.lines(&delivered.pretty())?;
    }
    Ok(())
}
