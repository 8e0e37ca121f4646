//! Opens a file in the user's text editor, and waits for the editor to exit.

use std::{env, path::Path, process::Command, thread, time::Duration};

use anyhow::{Context, Result, ensure};

const DEFAULT_EDITOR: &str = if cfg!(windows) { "notepad" } else { "vi" };

/// How often to check whether the editor has exited.
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Runs the editor on `path` until it exits, or until `should_stop` returns `true`.
pub(super) fn edit_file(path: &Path, should_stop: &dyn Fn() -> bool) -> Result<()> {
    let editor = editor_command_line();
    let mut command = if Path::new(&editor).is_file() { Command::new(&editor) } else { shell_command(&editor) };
    let mut child = command.arg(path).spawn().with_context(|| format!("cannot start {editor}"))?;

    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{editor} failed ({status}); set EDITOR to an editor that works");
            return Ok(());
        }
        // An editor with a window of its own outlives the terminal, and the session cannot wait for it.
        if should_stop() {
            return Ok(());
        }
        thread::sleep(EXIT_POLL_INTERVAL);
    }
}

/// Returns `$VISUAL`, or else `$EDITOR`, or else the system's usual editor. As in Git, it may include arguments.
fn editor_command_line() -> String {
    for variable in ["VISUAL", "EDITOR"] {
        if let Ok(editor) = env::var(variable)
            && !editor.is_empty()
        {
            return editor;
        }
    }
    DEFAULT_EDITOR.into()
}

/// Returns a command that runs the command line `editor` on the argument that is added next.
#[cfg(unix)]
fn shell_command(editor: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{editor} "$1""#), "sh"]);
    shell
}

/// Returns a command that runs the command line `editor` on the argument that is added next.
#[cfg(windows)]
fn shell_command(editor: &str) -> Command {
    let mut shell = Command::new("cmd");
    // `call` keeps cmd from stripping the quotes around a program's path.
    std::os::windows::process::CommandExt::raw_arg(&mut shell, format!("/C call {editor}"));
    shell
}
