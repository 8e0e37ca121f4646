//! Results go to stdout, all else to stderr. Colour and progress bars are for terminals only.

use std::{
    fmt::Display,
    io::{self, BufRead, BufWriter, IsTerminal, Write},
};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::stdio::Stdio;
use crate::model::{
    Record,
    text::{self, Width},
};

pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const ERROR: Style = AnsiColor::Red.on_default().bold();
pub(super) const WARNING: Style = AnsiColor::Yellow.on_default();
pub(super) const HIGHLIGHT: Style = Style::new().invert();

/// Buffered stdout. Call `flush` at the end, to hear of a failure.
///
/// A closed pipe is no failure: the rest of the output is dropped, so that the command still reaches its exit status.
pub(super) struct BufferedStdout {
    writer: BufWriter<Stdout>,
    pub(super) is_terminal: bool,
    has_colour: bool,
}

impl BufferedStdout {
    pub(super) fn new() -> Self {
        // Making the stream is what turns on escape sequences in a Windows console.
        let has_colour = AutoStream::auto(io::stdout()).current_choice() == ColorChoice::AlwaysAnsi;
        Self {
            writer: BufWriter::with_capacity(64 << 10, Stdout { is_closed: false }),
            is_terminal: io::stdout().is_terminal(),
            has_colour,
        }
    }

    /// Whether the output's reader has gone. A command that only prints can stop then.
    pub(super) fn is_closed(&self) -> bool {
        self.writer.get_ref().is_closed
    }

    /// `text` must be printable already.
    pub(super) fn paint(&self, style: Style, text: impl Display) -> String {
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.to_string() }
    }

    /// The terminal's, or a width that keeps a file's lines readable.
    pub(super) fn width(&self) -> usize {
        let columns = self.is_terminal.then(|| ratatui::crossterm::terminal::size().ok()).flatten();
        columns.map(|(columns, _)| columns.into()).filter(|&columns| columns > 0).unwrap_or(200)
    }

    /// One line of JSON. On a terminal, characters that it would obey are escaped, which JSON allows.
    pub(super) fn json(&mut self, json: &str) -> io::Result<()> {
        if self.is_terminal { writeln!(self, "{}", text::printable(json)) } else { writeln!(self, "{json}") }
    }

    pub(super) fn record(&mut self, record: &Record) -> io::Result<()> {
        if self.is_terminal {
            return self.json(record.to_json().as_str());
        }
        record.write_json(&mut self.writer)?;
        self.write_all(b"\n")
    }

    /// Lines of captured text, such as indented JSON.
    pub(super) fn lines(&mut self, lines: &str) -> io::Result<()> {
        lines.lines().try_for_each(|line| writeln!(self, "{}", text::printable(line)))
    }

    /// A heading that starts with `>` has its column set to the right.
    pub(super) fn table(&mut self, headings: &[&str], rows: &[Vec<String>]) -> io::Result<()> {
        let titles: Vec<String> = headings.iter().map(|heading| heading.trim_start_matches('>').into()).collect();
        let all = || std::iter::once(&titles).chain(rows);
        let width = |column: usize| all().map(|row| text::printable(&row[column]).width()).max().unwrap_or_default();
        let widths: Vec<usize> = (0..headings.len()).map(width).collect();
        for (number, row) in all().enumerate() {
            let cell = |((cell, width), heading): ((&String, &usize), &&str)| {
                let cell = text::printable(cell);
                let gap = " ".repeat(width - cell.width());
                if heading.starts_with('>') { gap + &cell } else { cell.into_owned() + &gap }
            };
            let line = row.iter().zip(&widths).zip(headings).map(cell).collect::<Vec<_>>().join("  ");
            let line = self.paint(if number == 0 { BOLD } else { Style::new() }, line.trim_end());
            writeln!(self, "{line}")?;
        }
        Ok(())
    }
}

impl Write for BufferedStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Unbuffered stdout, which drops what is written once its pipe is closed.
struct Stdout {
    is_closed: bool,
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_closed {
            match Stdio::Stdout.write_all(bytes) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.is_closed = true,
                result => result?,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// To stderr, made printable line by line.
pub(super) fn info(message: impl Display) {
    tell(Style::new(), "", message);
}

pub(super) fn warn(message: impl Display) {
    tell(WARNING, "warning: ", message);
}

pub(super) fn error(message: impl Display) {
    tell(ERROR, "error: ", message);
}

fn tell(style: Style, label: &str, message: impl Display) {
    let lines: String = message.to_string().lines().map(|line| text::printable(line).into_owned() + "\n").collect();
    // One write, for those who wait for a line; and a closed stderr is no reason to stop.
    let _ = Stdio::Stderr.write_all(format!("{style}{label}{style:#}{lines}").as_bytes());
}

/// Of records. It shows only on a terminal.
pub(super) fn progress(task: &str, total: u64) -> ProgressBar {
    bar(task, total, "{msg} {wide_bar} {human_pos}/{human_len} {eta}")
}

/// Its length is added as it becomes known.
pub(super) fn progress_in_bytes(task: &str) -> ProgressBar {
    bar(task, 0, "{msg} {wide_bar} {bytes}/{total_bytes} {eta}")
}

fn bar(task: &str, total: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(total)
        .with_style(style)
        .with_message(text::clip(task, 40))
        .with_finish(indicatif::ProgressFinish::AndClear)
}

/// Fails unless the user agrees, here or beforehand with `--yes`.
pub(super) fn confirm(question: &str, agreed: bool) -> Result<()> {
    if agreed {
        return Ok(());
    }
    let _ = write!(io::stderr(), "{} [y/N] ", text::printable(question));
    let answer = io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
    if !io::stdin().is_terminal() {
        info(" ");
    }
    ensure!(
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        "nothing was changed; answer y, or give --yes"
    );
    Ok(())
}
