//! `shadowtap completions`: prints a shell's completion script.

use std::io::Write;

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;

use super::{exit_status::ExitStatus, output::BufferedStdout};

/// Print a script that completes shadowtap's commands and flags in your shell
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap completions powershell > shadowtap.ps1
  shadowtap completions bash > shadowtap.bash

To load it in every shell, add a line to its start-up file:
  $PROFILE   shadowtap completions powershell | Out-String | Invoke-Expression
  ~/.bashrc  source <(shadowtap completions bash)
  ~/.zshrc   source <(shadowtap completions zsh)")]
pub(super) struct CompletionsCommand {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl CompletionsCommand {
    /// `cli` describes all of shadowtap's commands and flags.
    pub(super) fn run(self, mut cli: Command) -> Result<ExitStatus> {
        // The generator panics on a closed pipe, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "shadowtap", &mut script);

        let mut out = BufferedStdout::new();
        out.write_all(&script)?;
        out.flush()?;
        Ok(ExitStatus::Success)
    }
}
