//! Keeps the examples in `--help` on one line each. clap would wrap them, and a wrapped example cannot be pasted.

use clap::Command;

/// Moves every command's examples into its template, whose own text is never wrapped.
pub(super) fn keep_examples_whole(command: Command) -> Command {
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let template = format!("{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{{all-args}}\n\n{examples}");
    command.help_template(template).mut_subcommands(keep_examples_whole)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    /// An example with braces in it is at risk, because a template gives braces a meaning.
    #[test]
    fn examples_print_as_they_were_written() {
        let mut commands = vec![keep_examples_whole(crate::cli::Cli::command())];
        while let Some(command) = commands.pop() {
            let help = command.clone().term_width(40).render_long_help().to_string();
            assert!(help.contains(&command.get_after_help().unwrap().to_string()), "{help}");
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
