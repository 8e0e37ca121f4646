//! External commands, to be run or to be shown to the user in a form that can be pasted into a shell.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    io::ErrorKind,
    process::Command,
};

use anyhow::{Result, anyhow, ensure};

/// The command that opens a shell with the rights for `--redirect`. sudo's own `PATH` would lack `~/.cargo/bin`.
pub(super) const ADMINISTRATORS_SHELL: &str =
    if cfg!(windows) { "Start-Process powershell -Verb RunAs" } else { "sudo env \"PATH=$PATH\" bash" };

/// A program and its arguments. It displays with the quoting of this system's usual shell.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandLine(Vec<OsString>);

impl CommandLine {
    /// Makes a command of `words`, which are split at spaces. Add a path with [`Self::arg`].
    pub fn new(words: &str) -> Self {
        Self::default().words(words)
    }

    /// Picks the command for the operating system that shadowtap runs on.
    pub(super) fn for_this_os(windows: &str, macos: &str, linux: &str) -> Self {
        Self::new(match std::env::consts::OS {
            "windows" => windows,
            "macos" => macos,
            _ => linux,
        })
    }

    /// Adds `words`, which are split at spaces.
    pub fn words(mut self, words: &str) -> Self {
        self.0.extend(words.split(' ').map(OsString::from));
        self
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.push(argument.as_ref().into());
        self
    }

    /// Adds `flag` only if it has a value.
    pub fn option(self, flag: &str, value: Option<impl AsRef<OsStr>>) -> Self {
        match value {
            Some(value) => self.arg(flag).arg(value),
            None => self,
        }
    }

    /// Puts `sudo` before the command, if that is how this user gets an administrator's rights.
    pub(super) fn elevated(mut self) -> Self {
        if needs_sudo() {
            // sudo has a PATH of its own, without ~/.cargo/bin.
            if self.0[0] == "shadowtap"
                && let Ok(program) = std::env::current_exe()
            {
                self.0[0] = program.into();
            }
            self.0.insert(0, "sudo".into());
        }
        self
    }

    /// Runs the command and waits for it. Its output is shown only in the error, if it fails.
    pub(super) fn run(&self) -> Result<()> {
        let output = Command::new(&self.0[0]).args(&self.0[1..]).output();
        let output = output.map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!("cannot run `{self}`: there is no {} on the PATH", self.0[0].display()),
            _ => anyhow!("cannot run `{self}`: {error}"),
        })?;
        let printed = [output.stdout, output.stderr].concat();
        ensure!(output.status.success(), "`{self}` failed: {}", String::from_utf8_lossy(&printed).trim());
        Ok(())
    }
}

#[cfg(unix)]
fn needs_sudo() -> bool {
    !crate::os_user::is_root()
}

#[cfg(windows)]
fn needs_sudo() -> bool {
    false
}

impl fmt::Display for CommandLine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let quote = if cfg!(windows) { quote_for_powershell } else { quote_for_bash };
        let words: Vec<String> = self.0.iter().map(|word| quote(&word.to_string_lossy())).collect();
        out.write_str(&words.join(" "))
    }
}

fn needs_no_quotes(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:=".contains(&byte))
}

fn quote_for_bash(word: &str) -> String {
    if needs_no_quotes(word) { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Quotes a word for PowerShell, in double quotes where those are safe, because cmd.exe understands them too.
fn quote_for_powershell(word: &str) -> String {
    if needs_no_quotes(word) {
        return word.into();
    }
    if !word.contains(['$', '`', '"', '“', '”', '„']) && !word.ends_with('\\') {
        return format!("\"{word}\"");
    }

    // PowerShell takes typographic quotes for single quotes too. Each is escaped by doubling it.
    let mut escaped = String::new();
    for character in word.chars() {
        escaped.push(character);
        if "'‘’‚‛".contains(character) {
            escaped.push(character);
        }
    }
    format!("'{escaped}'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_is_named() {
        let error = CommandLine::new("shadowtap-has-no-such-helper now").run().unwrap_err().to_string();
        assert!(error.ends_with("there is no shadowtap-has-no-such-helper on the PATH"), "{error}");
    }

    #[test]
    fn a_path_stays_one_word() {
        for (word, bash, powershell) in [
            ("certs/ca.pem", "certs/ca.pem", "certs/ca.pem"),
            (r"C:\山田 太郎\ca.pem", r"'C:\山田 太郎\ca.pem'", r#""C:\山田 太郎\ca.pem""#),
            ("it's $HOME’s", r"'it'\''s $HOME’s'", "'it''s $HOME’’s'"),
            ("", "''", "\"\""),
        ] {
            assert_eq!((quote_for_bash(word), quote_for_powershell(word)), (bash.into(), powershell.into()));
        }
    }
}
