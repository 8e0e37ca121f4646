//! `shadowtap show`: prints one stored record as text, as JSON, or as its raw payload.

use std::io::{self, Write};

use anstyle::Style;
use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{
    exit_status::ExitStatus,
    global_args::GlobalArgs,
    output::{self, BOLD, BufferedStdout, DIM, ERROR, WARNING},
    session_lookup::report_damage,
};
use crate::{
    games,
    model::{Body, HttpHead, Note, Record, RecordId, text},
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
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let found = global.open_store()?.find(self.id)?;
        let (reader, record) = found.with_context(|| format!("there is no record {}", self.id))?;

        let mut out = BufferedStdout::new();
        if self.raw && out.is_terminal {
            reader.copy_payload(&record, &mut EscapingWriter(&mut out))?;
            writeln!(out)?;
            out.flush()?;
            output::info("(escaped for the terminal; a file or a pipe gets the exact bytes)");
        } else if self.raw {
            reader.copy_payload(&record, &mut out)?;
        } else if self.json {
            out.write_record(&record)?;
        } else {
            write_as_text(&mut out, &record)?;
        }
        out.flush()?;

        report_damage(&reader);
        if self.raw {
            report_lost_bytes(&record)?;
        }
        Ok(ExitStatus::Success)
    }
}

/// Warns if the payload is not all that was on the wire, and fails if it is missing altogether.
fn report_lost_bytes(record: &Record) -> Result<()> {
    for note in record.notes.iter().filter(|note| note.is_loss()) {
        ensure!(!matches!(note, Note::PayloadMissing(_)), "record {}: {note}", record.id);
        output::warn(format_args!("record {}: {note}", record.id));
    }
    Ok(())
}

/// Escapes control characters and invalid UTF-8, so that a payload cannot control the terminal.
struct EscapingWriter<'a>(&'a mut BufferedStdout);

impl Write for EscapingWriter<'_> {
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

fn write_as_text(out: &mut BufferedStdout, record: &Record) -> io::Result<()> {
    let name = text::printable(&record.name);
    let title = format!("{} {} {} {name}", record.id, record.dir.arrow(), record.kind.as_str());
    writeln!(out, "{}", out.paint(BOLD, title))?;
    write_fields(out, record)?;

    if let Some(http) = &record.http {
        write_http_head(out, http)?;
    }

    if let Body::Json(json) = &record.body {
        match json.node().as_str() {
            Some(text) => out.write_lines(&format!("\n{text}"))?,
            None => out.write_lines(&format!("\n{}", json.pretty()))?,
        }
    } else if record.size > 0 {
        writeln!(out, "\n`shadowtap show {} --raw` writes its bytes.", record.id)?;
    }

    if let Some(delivered) = &record.delivered {
        writeln!(out, "\n{}", out.paint(BOLD, "Delivered instead:"))?;
        out.write_lines(&delivered.pretty())?;
    }
    Ok(())
}

/// Writes a labelled line for each field that the record has, and for each of its notes.
fn write_fields(out: &mut BufferedStdout, record: &Record) -> io::Result<()> {
    let mut write = |style: Style, label: &str, value: &str| {
        writeln!(out, "{} {}", out.paint(style, format_args!("{label:<9}")), text::printable(value))
    };

    if let Some(session) = &record.session {
        write(DIM, "session", session)?;
    }
    write(DIM, "time", &record.time.to_string())?;
    write(DIM, "protocol", &record.protocol.to_string())?;
    if let Some(event) = &record.event {
        write(DIM, "event", event)?;
    }
    write(DIM, "conn", &format!("{} {}", record.conn, record.host))?;
    if let Some(stream) = record.stream {
        write(DIM, "stream", &stream.to_string())?;
    }
    if let Some(http) = &record.http {
        write(DIM, "url", &http.url)?;
    }
    if let Some(player) = &record.player {
        write(DIM, "player", player)?;
    }
    if let Some(battle) = &record.battle {
        write(DIM, "battle", battle)?;
    }
    if let Some(pair) = record.pair {
        let label = if record.is_answer() { "answers" } else { "answer" };
        let took = record.took.map(|took| format!(", after {}", text::format_duration(took))).unwrap_or_default();
        write(DIM, label, &format!("{pair}{took}"))?;
    }
    write(DIM, "size", &text::format_size(record.size))?;
    if !record.layers.is_empty() {
        let layers: Vec<String> = record.layers.iter().map(ToString::to_string).collect();
        write(DIM, "layers", &layers.join(" → "))?;
    }
    if record.marked {
        write(DIM, "marked", "yes")?;
    }
    if let Some(comment) = &record.comment {
        write(DIM, "comment", comment)?;
    }

    if let Some(failure) = &record.failure {
        write(ERROR, "failed", failure)?;
    }
    for note in record.all_notes() {
        write(WARNING, "note", &note)?;
    }
    Ok(())
}

/// Writes the start line, headers and trailers. A header that a game obfuscates is shown decoded.
fn write_http_head(out: &mut BufferedStdout, http: &HttpHead) -> io::Result<()> {
    writeln!(out, "\n{}", text::printable(&text::escape_non_utf8(http.start_line())))?;
    let games = games::builtin();
    let header_count = http.raw_headers().count();
    for (position, (name, value)) in http.headers().chain(http.trailers()).enumerate() {
        if position == header_count {
            writeln!(out, "{}", out.paint(BOLD, "Trailers:"))?;
        }
        let label = out.paint(DIM, text::printable(&name));
        match present::reveal_header(&games, &name, &value) {
            Some(revealed) => writeln!(out, "{label}: {} (revealed)", text::printable(&revealed))?,
            None => writeln!(out, "{label}: {}", text::printable(&value))?,
        }
    }
    Ok(())
}
