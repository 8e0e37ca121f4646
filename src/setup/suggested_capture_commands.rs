//! Builds the `shadowtap capture` commands that `doctor` suggests: the user's own flags, with one changed.

use std::ffi::OsString;

use super::CommandLine;

/// One use of a flag on the command line.
pub struct Flag {
    /// The flag's name, without the dashes.
    pub long: String,
    /// `None` for a flag that takes no value.
    pub value: Option<OsString>,
}

/// The flags of `capture` that the user typed.
pub struct CaptureFlags(pub Vec<Flag>);

impl CaptureFlags {
    /// The user's command without the flag `--long`.
    pub(super) fn command_without(&self, long: &str) -> CommandLine {
        let mut command = CommandLine::new("shadowtap capture");
        for flag in self.0.iter().filter(|flag| flag.long != long) {
            command = command.arg(format!("--{}", flag.long));
            if let Some(value) = &flag.value {
                command = command.arg(value);
            }
        }
        command
    }

    /// The user's command with `--long` once for each of `values`, in place of any values that it had.
    pub(super) fn command_with_values(
        &self,
        long: &str,
        values: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> CommandLine {
        let mut command = self.command_without(long);
        for value in values {
            command = command.arg(format!("--{long}")).arg(value.into());
        }
        command
    }

    /// The user's command with `--long`, a flag that takes no value.
    pub(super) fn command_with_switch(&self, long: &str) -> CommandLine {
        self.command_without(long).arg(format!("--{long}"))
    }
}
