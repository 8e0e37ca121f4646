use std::io::Write;

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, ExitStatus, output::Out};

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
    pub(super) fn run(self) -> Result<ExitStatus> {
        // The generator panics on a closed pipe.
        let (mut script, mut out) = (Vec::new(), Out::new());
        clap_complete::generate(self.shell, &mut Cli::command(), "shadowtap", &mut script);
        out.write_all(&script)?;
        out.flush()?;
        Ok(ExitStatus::Success)
    }
}
