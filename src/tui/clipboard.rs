//! Copies text to the system clipboard, or asks the terminal to when there is none.

use std::io::{self, Write};

use crate::{decode::layers::to_base64, model::text};

/// The most columns of the copied text that the confirmation quotes.
const MAX_QUOTED_COLUMNS: usize = 40;

/// The system clipboard, opened on first use. On X11, copied text lasts only as long as this value does.
#[derive(Default)]
pub(super) struct Clipboard {
    system: Option<arboard::Clipboard>,
}

impl Clipboard {
    /// Copies `copied`, and returns a message that tells the user how.
    pub(super) fn copy(&mut self, copied: &str) -> io::Result<String> {
        let description = match copied.lines().count() {
            0 | 1 => text::clip(copied, MAX_QUOTED_COLUMNS),
            lines => text::pluralize(lines as u64, "line"),
        };

        if self.system.is_none() {
            self.system = arboard::Clipboard::new().ok();
        }
        if let Some(system) = &mut self.system
            && system.set_text(copied).is_ok()
        {
            return Ok(format!("Copied {description}"));
        }

        // Over SSH only the terminal can reach the clipboard. This is its OSC 52 sequence.
        write!(io::stdout(), "\x1b]52;c;{}\x07", to_base64(copied.as_bytes()))?;
        Ok(format!("Asked the terminal to copy {description}"))
    }
}
