//! Writes to the terminal: results go to stdout, all else to stderr. Colour and progress bars are for terminals only.

use std::{
    fmt::Display,
    io::{self, BufRead, BufWriter, IsTerminal, Write},
};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::interruptible_stdio::Stdio;
use crate::model::{
    Record,
    text::{self, Width},
};

pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const SUCCESS: Style = AnsiColor::Green.on_default();
pub(super) const WARNING: Style = AnsiColor::Yellow.on_default();
pub(super) const ERROR: Style = AnsiColor::Red.on_default().bold();
pub(super) const HIGHLIGHT: Style = Style::new().invert();

const BUFFER_BYTES: usize = 64 << 10;

/// The width of a line in a file or a pipe.
const DEFAULT_WIDTH: usize = 200;

const MAX_PROGRESS_LABEL_WIDTH: usize = 40;

/// A column of a table: its heading, and the side that its cells are aligned to.
#[derive(Clone, Copy)]
pub(super) enum TableColumn {
    Left(&'static str),
    Right(&'static str),
}

impl TableColumn {
    fn heading(self) -> &'static str {
        match self {
            Self::Left(heading) | Self::Right(heading) => heading,
        }
    }

    fn pad(self, cell: &str, width: usize) -> String {
        let padding = " ".repeat(width - cell.width());
        match self {
            Self::Left(_) => format!("{cell}{padding}"),
            Self::Right(_) => format!("{padding}{cell}"),
        }
    }
}

/// Buffered stdout. Call `flush` at the end, to learn whether writing failed.
///
/// A closed pipe is no failure: the rest of the output is dropped, so that the command still reaches its exit status.
pub(super) struct BufferedStdout {
    writer: BufWriter<ClosableStdout>,
    pub(super) is_terminal: bool,
    has_colour: bool,
}

impl BufferedStdout {
    pub(super) fn new() -> Self {
        // Making the stream is what turns on escape sequences in a Windows console.
        let has_colour = AutoStream::auto(io::stdout()).current_choice() == ColorChoice::AlwaysAnsi;
        Self {
            writer: BufWriter::with_capacity(BUFFER_BYTES, ClosableStdout { is_closed: false }),
            is_terminal: io::stdout().is_terminal(),
            has_colour,
        }
    }

    /// Whether the program that reads the output has gone. A command that only prints can stop then.
    pub(super) fn is_closed(&self) -> bool {
        self.writer.get_ref().is_closed
    }

    /// Returns `text` in a style, if the output has colour. Captured text must have been made printable already.
    pub(super) fn paint(&self, style: Style, text: impl Display) -> String {
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.to_string() }
    }

    /// The terminal's width in columns, or else a width that keeps a file's lines readable.
    pub(super) fn width(&self) -> usize {
        if self.is_terminal
            && let Ok((columns, _)) = ratatui::crossterm::terminal::size()
            && columns > 0
        {
            return columns.into();
        }
        DEFAULT_WIDTH
    }

    /// Writes one line of JSON. On a terminal, control characters are escaped, which JSON allows.
    pub(super) fn write_json(&mut self, json: &str) -> io::Result<()> {
        if self.is_terminal { writeln!(self, "{}", text::printable(json)) } else { writeln!(self, "{json}") }
    }

    /// Writes a record as one line of JSON.
    pub(super) fn write_record(&mut self, record: &Record) -> io::Result<()> {
        if self.is_terminal {
            return self.write_json(record.to_json().as_str());
        }
        record.write_json(&mut self.writer)?;
        self.write_all(b"\n")
    }

    /// Writes lines of captured text, such as indented JSON, with control characters escaped.
    pub(super) fn write_lines(&mut self, lines: &str) -> io::Result<()> {
        for line in lines.lines() {
            writeln!(self, "{}", text::printable(line))?;
        }
        Ok(())
    }

    /// Writes a row of headings and then `rows`, with each column as wide as its widest cell.
    pub(super) fn write_table(&mut self, columns: &[TableColumn], rows: &[Vec<String>]) -> io::Result<()> {
        let headings: Vec<String> = columns.iter().map(|column| column.heading().into()).collect();
        let mut widths: Vec<usize> = headings.iter().map(|heading| heading.width()).collect();
        for row in rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = text::printable(cell).width().max(*width);
            }
        }

        let mut write_row = |row: &[String], style: Style| {
            let mut cells = Vec::new();
            for (index, cell) in row.iter().enumerate() {
                cells.push(columns[index].pad(&text::printable(cell), widths[index]));
            }
            let line = self.paint(style, cells.join("  ").trim_end());
            writeln!(self, "{line}")
        };
        write_row(&headings, BOLD)?;
        for row in rows {
            write_row(row, Style::new())?;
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
struct ClosableStdout {
    is_closed: bool,
}

impl Write for ClosableStdout {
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

/// Prints a message to stderr, with control characters escaped.
pub(super) fn info(message: impl Display) {
    print_to_stderr(Style::new(), "", message);
}

pub(super) fn warn(message: impl Display) {
    print_to_stderr(WARNING, "warning: ", message);
}

pub(super) fn error(message: impl Display) {
    print_to_stderr(ERROR, "error: ", message);
}

fn print_to_stderr(style: Style, label: &str, message: impl Display) {
    let mut lines = format!("{style}{label}{style:#}");
    for line in message.to_string().lines() {
        lines += &text::printable(line);
        lines.push('\n');
    }
    // One write, so that a program that waits for a line never reads half of one. A closed stderr is no reason to stop.
    let _ = Stdio::Stderr.write_all(lines.as_bytes());
}

/// A progress bar that counts records. It shows only on a terminal.
pub(super) fn record_progress(label: &str, total: u64) -> ProgressBar {
    progress_bar(label, total, "{msg} {wide_bar} {human_pos}/{human_len} {eta}")
}

/// A progress bar that counts bytes. The caller adds to its total as that becomes known.
pub(super) fn byte_progress(label: &str) -> ProgressBar {
    progress_bar(label, 0, "{msg} {wide_bar} {bytes}/{total_bytes} {eta}")
}

fn progress_bar(label: &str, total: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(total)
        .with_style(style)
        .with_message(text::clip(label, MAX_PROGRESS_LABEL_WIDTH))
        .with_finish(ProgressFinish::AndClear)
}

/// Asks a question on stderr, and fails unless the user answers yes. Callers skip it for `--yes`.
pub(super) fn confirm(question: &str) -> Result<()> {
    let _ = write!(io::stderr(), "{} [y/N] ", text::printable(question));
    let answer = io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
    // A piped answer is not echoed, so nothing has ended the question's line.
    if !io::stdin().is_terminal() {
        info(" ");
    }
    let is_yes = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(is_yes, "nothing was changed; answer y, or give --yes");
    Ok(())
}
