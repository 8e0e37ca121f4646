//! Commands to run, or to show so that they can be pasted.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    process::Command,
};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandLine(Vec<OsString>);

impl CommandLine {
    /// `words` is split at spaces, so a path goes in [`Self::arg`].
    pub fn new(words: &str) -> Self {
        Self::default().words(words)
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
        let output = output.with_context(|| format!("cannot run `{self}`"))?;
        let said = [output.stdout, output.stderr].concat();
        ensure!(output.status.success(), "`{self}` failed: {}", String::from_utf8_lossy(&said).trim());
        Ok(())
    }
}

#[cfg(unix)]
fn needs_sudo() -> bool {
    use std::os::unix::fs::MetadataExt;
    !std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

#[cfg(windows)]
fn needs_sudo() -> bool {
    false
}

impl fmt::Display for CommandLine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let quote = if cfg!(windows) { for_powershell } else { for_bash };
        let words: Vec<String> = self.0.iter().map(|word| quote(&word.to_string_lossy())).collect();
        out.write_str(&words.join(" "))
    }
}

fn is_bare(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:=".contains(&byte))
}

fn for_bash(word: &str) -> String {
    if is_bare(word) { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// In double quotes where they are safe, because cmd.exe understands those too.
fn for_powershell(word: &str) -> String {
    if is_bare(word) {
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
    fn a_path_stays_one_word() {
        for (word, bash, powershell) in [
            ("certs/ca.pem", "certs/ca.pem", "certs/ca.pem"),
            (r"C:\山田 太郎\ca.pem", r"'C:\山田 太郎\ca.pem'", r#""C:\山田 太郎\ca.pem""#),
            ("it's $HOME’s", r"'it'\''s $HOME’s'", "'it''s $HOME’’s'"),
            ("", "''", "\"\""),
        ] {
            assert_eq!((for_bash(word), for_powershell(word)), (bash.into(), powershell.into()));
        }
    }
}
