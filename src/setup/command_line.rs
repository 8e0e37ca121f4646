//! Commands to run, or to show so that they can be pasted.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    io::ErrorKind,
    process::Command,
};

use anyhow::{Result, anyhow, ensure};

/// Opens a shell in which `--redirect` works. sudo's own `PATH` would lack `~/.cargo/bin`.
pub(super) const ADMINISTRATORS_SHELL: &str =
    if cfg!(windows) { "Start-Process powershell -Verb RunAs" } else { "sudo env \"PATH=$PATH\" bash" };

/// Those of a `capture`, each by its long name and with its value if it takes one.
pub struct CaptureFlags(pub Vec<(String, Option<OsString>)>);

impl CaptureFlags {
    /// That capture, with one flag given these values in place of its own.
    pub(super) fn command_with_values(
        &self,
        name: &str,
        values: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> CommandLine {
        self.replacing(name, values.into_iter().map(|value| Some(value.into())))
    }

    /// That capture, with a flag that takes no value.
    pub(super) fn command_with_switch(&self, name: &str) -> CommandLine {
        self.replacing(name, std::iter::once(None))
    }

    fn replacing(&self, name: &str, values: impl Iterator<Item = Option<OsString>>) -> CommandLine {
        let kept = self.0.iter().filter(|(given, _)| given != name).cloned();
        kept.chain(values.map(|value| (name.into(), value)))
            .fold(CommandLine::new("shadowtap capture"), |command, (name, value)| {
                value.iter().fold(command.arg(format!("--{name}")), CommandLine::arg)
            })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandLine(Vec<OsString>);

impl CommandLine {
    /// `words` is split at spaces, so a path goes in [`Self::arg`].
    pub fn new(words: &str) -> Self {
        Self::default().words(words)
    }

    pub(super) fn for_this_os(windows: &str, macos: &str, linux: &str) -> Self {
        Self::new(match std::env::consts::OS {
            "windows" => windows,
            "macos" => macos,
            _ => linux,
        })
    }

    pub fn words(self, words: &str) -> Self {
        words.split(' ').fold(self, Self::arg)
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.push(argument.as_ref().into());
        self
    }

    /// Adds `flag` only if it has a value.
    pub fn option(self, flag: &str, value: Option<impl AsRef<OsStr>>) -> Self {
        value.into_iter().fold(self, |command, value| command.arg(flag).arg(value))
    }

    /// Behind `sudo`, where that is how this user gets an administrator's rights.
    pub(super) fn elevated(mut self) -> Self {
        if needs_sudo() {
            // sudo has a PATH of its own, without ~/.cargo/bin.
            if let Some(own) = std::env::current_exe().ok().filter(|_| self.0[0] == "shadowtap") {
                self.0[0] = own.into();
            }
            self.0.insert(0, "sudo".into());
        }
        self
    }

    /// What it prints is shown only if it fails.
    pub(super) fn run(&self) -> Result<()> {
        let output = Command::new(&self.0[0]).args(&self.0[1..]).output();
        let output = output.map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!("cannot run `{self}`: there is no {} on the PATH", self.0[0].display()),
            _ => anyhow!("cannot run `{self}`: {error}"),
        })?;
        let said = [output.stdout, output.stderr].concat();
        ensure!(output.status.success(), "`{self}` failed: {}", String::from_utf8_lossy(&said).trim());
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

/// In double quotes where they are safe, because cmd.exe understands those too.
fn quote_for_powershell(word: &str) -> String {
    if needs_no_quotes(word) {
        return word.into();
    }
    if !word.contains(['$', '`', '"', '“', '”', '„']) && !word.ends_with('\\') {
        return format!("\"{word}\"");
    }
    let doubled = |c| std::iter::repeat_n(c, if "'‘’‚‛".contains(c) { 2 } else { 1 });
    format!("'{}'", word.chars().flat_map(doubled).collect::<String>())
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
