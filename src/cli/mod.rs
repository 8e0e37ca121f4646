//! The command line. Each command has a file with its arguments and what it prints; the other files are shared.

mod battle;
mod breakpoint_console;
mod ca;
mod capture;
mod card_names;
mod check;
mod comparison_args;
mod completions;
mod config_file;
mod coverage;
mod decode;
mod decoder_args;
mod demo;
mod diff;
mod doctor;
mod exit_status;
mod export;
mod extract;
mod global_args;
mod hosts_redirect_args;
mod import;
mod import_progress;
mod inspect;
mod interruptible_stdio;
mod jq_output;
mod live_view;
mod log_file;
mod log_writer;
mod multiple_sources;
mod output;
mod print_findings;
mod record_line;
mod redecode;
mod replay_source;
mod report;
mod schema;
mod search;
mod serve;
mod session_lookup;
mod sessions;
mod show;
mod signals;
mod source_argument;
mod source_names;
mod unwrapped_help_examples;
mod verify;
#[cfg(windows)]
mod windows_logoff;

use std::{ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::{exit_status::ExitStatus, global_args::GlobalArgs, log_file::Invocation};
use crate::{log, os_user};

/// Decrypts, decodes and stores a retired game's traffic. With no command, it captures.
#[derive(Parser)]
#[command(name = "shadowtap", version, max_term_width = 110)]
#[command(after_help = "Examples:
  shadowtap demo
  shadowtap capture --route 127.0.0.1:5140=http://127.0.0.1:5148
  shadowtap search name:TurnEnd dir:up")]
pub struct Cli {
    #[command(flatten)]
    global: GlobalArgs,
    #[command(subcommand)]
    command: Command,
    #[arg(skip)]
    invocation: Invocation,
}

impl Cli {
    /// Parses the arguments, with the settings file as their defaults.
    /// A mistake in the arguments, and `--help`, give a [`clap::Error`].
    pub fn parse_with_config(arguments: Vec<OsString>) -> Result<Self> {
        let parsed = config_file::parse(unwrapped_help_examples::keep_examples_whole(Self::command()), arguments)?;
        let mut cli = Self::from_arg_matches(&parsed.matches)?;
        if cli.global.log.is_some() {
            cli.invocation = Invocation::new(&Self::command(), &parsed.matches, parsed.setting_names);
        }
        Ok(cli)
    }
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    Capture(capture::CaptureCommand),
    Demo(demo::DemoCommand),
    Inspect(inspect::InspectCommand),
    Battle(battle::BattleCommand),
    Sessions(sessions::SessionsCommand),
    Search(search::SearchCommand),
    Show(show::ShowCommand),
    Decode(decode::DecodeCommand),
    Redecode(redecode::RedecodeCommand),
    Import(import::ImportCommand),
    Check(check::CheckCommand),
    Diff(diff::DiffCommand),
    Coverage(coverage::CoverageCommand),
    Report(report::ReportCommand),
    Serve(serve::ServeCommand),
    Verify(verify::VerifyCommand),
    Export(export::ExportCommand),
    Extract(extract::ExtractCommand),
    Schema(schema::SchemaCommand),
    Ca(ca::CaCommand),
    Doctor(doctor::DoctorCommand),
    Completions(completions::CompletionsCommand),
}

/// Runs the command that the process's arguments name, and returns its exit status.
pub fn main() -> ExitCode {
    let status = match run() {
        Ok(status) => status.code(),
        Err(error) => {
            if let Some(usage) = error.downcast_ref::<clap::Error>() {
                usage.exit();
            }
            log::warning!("the command failed", io_error = log::io_error_kind(&error));
            output::error(format_args!("{error:#}"));
            exit_status::FAILED
        }
    };
    log_file::finish(status);
    ExitCode::from(status)
}

fn run() -> Result<ExitStatus> {
    let Cli { global, command, invocation } = Cli::parse_with_config(std::env::args_os().collect())?;
    os_user::adopt_invoker(&global.named_folders())?;
    if let Some(path) = &global.log {
        log_file::start(path, &invocation)?;
    }

    match command {
        Command::Capture(command) => command.run(&global),
        Command::Demo(command) => command.run(&global),
        Command::Inspect(command) => command.run(&global),
        Command::Battle(command) => command.run(&global),
        Command::Sessions(command) => command.run(&global),
        Command::Search(command) => command.run(&global),
        Command::Show(command) => command.run(&global),
        Command::Decode(command) => command.run(),
        Command::Redecode(command) => command.run(&global),
        Command::Export(command) => command.run(&global),
        Command::Extract(command) => command.run(&global),
        Command::Import(command) => command.run(&global),
        Command::Check(command) => command.run(&global),
        Command::Diff(command) => command.run(&global),
        Command::Coverage(command) => command.run(&global),
        Command::Report(command) => command.run(&global),
        Command::Serve(command) => command.run(&global),
        Command::Verify(command) => command.run(&global),
        Command::Schema(command) => command.run(&global),
        Command::Ca(command) => command.run(&global),
        Command::Doctor(command) => command.run(&global),
        Command::Completions(command) => command.run(Cli::command()),
    }
}
