//! The command line: a file a command, each with its arguments and what it prints.

mod battle;
mod breakpoint_console;
mod ca;
mod capture;
mod card_names;
mod check;
mod completions;
mod config_file;
mod decode;
mod demo;
mod diff;
mod doctor;
mod export;
mod findings;
mod help;
mod import;
mod inspect;
mod jq_output;
mod live_view;
#[cfg(windows)]
mod log_off;
mod output;
mod record_line;
mod redecode;
mod redirect;
mod replay_source;
mod schema;
mod search;
mod serve;
mod sessions;
mod show;
mod signals;
mod source;
mod source_set;
mod stdio;
mod verify;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueHint};

use crate::{
    account,
    decode::Games,
    games::{self, Keys, ProfileLibrary},
    setup::CommandLine,
    store::{Reader, Session, Store},
};

/// Decrypts, decodes and stores a retired game's traffic. With no command, it captures.
#[derive(Parser)]
#[command(name = "shadowtap", version, max_term_width = 110)]
#[command(after_help = "Examples:
  shadowtap demo
  shadowtap capture --route 127.0.0.1:5140=http://127.0.0.1:5148
  shadowtap search name:TurnEnd dir:up")]
pub struct Cli {
    #[command(flatten)]
    places: GlobalArgs,
    #[command(subcommand)]
    command: Command,
}

impl Cli {
    /// The arguments over the settings file. A mistake in them, and `--help`, give a [`clap::Error`].
    pub fn parse_with_config(arguments: Vec<OsString>) -> Result<Self> {
        Ok(Self::from_arg_matches(&config_file::parse(help::keep_examples_whole(Self::command()), arguments)?)?)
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
    Serve(serve::ServeCommand),
    Verify(verify::VerifyCommand),
    Export(export::ExportCommand),
    Schema(schema::SchemaCommand),
    Ca(ca::CaCommand),
    Doctor(doctor::DoctorCommand),
    Completions(completions::CompletionsCommand),
}

/// How a command that did its job ends.
#[derive(Clone, Copy, PartialEq)]
enum ExitStatus {
    Success,
    /// Nothing matched, or there are findings.
    Negative,
}

impl From<bool> for ExitStatus {
    fn from(yes: bool) -> Self {
        if yes { Self::Success } else { Self::Negative }
    }
}

pub fn main() -> ExitCode {
    match run() {
        Ok(ExitStatus::Success) => ExitCode::SUCCESS,
        Ok(ExitStatus::Negative) => ExitCode::from(1),
        Err(error) => {
            if let Some(usage) = error.downcast_ref::<clap::Error>() {
                usage.exit();
            }
            output::error(format_args!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<ExitStatus> {
    let Cli { places, command } = Cli::parse_with_config(std::env::args_os().collect())?;
    let named_folders: Vec<&Path> = places.store.iter().chain(&places.certs).map(PathBuf::as_path).collect();
    account::adopt_invoker(&named_folders)?;
    match command {
        Command::Capture(command) => command.run(&places),
        Command::Demo(command) => command.run(&places),
        Command::Inspect(command) => command.run(&places),
        Command::Battle(command) => command.run(&places),
        Command::Sessions(command) => command.run(&places),
        Command::Search(command) => command.run(&places),
        Command::Show(command) => command.run(&places),
        Command::Decode(command) => command.run(),
        Command::Redecode(command) => command.run(&places),
        Command::Export(command) => command.run(&places),
        Command::Import(command) => command.run(&places),
        Command::Check(command) => command.run(&places),
        Command::Diff(command) => command.run(&places),
        Command::Serve(command) => command.run(&places),
        Command::Verify(command) => command.run(&places),
        Command::Schema(command) => command.run(&places),
        Command::Ca(command) => command.run(&places),
        Command::Doctor(command) => command.run(&places),
        Command::Completions(command) => command.run(),
    }
}

#[derive(Args)]
#[command(next_help_heading = "Everywhere", next_display_order = 900)]
struct GlobalArgs {
    /// The capture store [default: in the per-user data folder]
    #[arg(long, global = true, env = "SHADOWTAP_STORE", value_name = "DIR", value_hint = ValueHint::DirPath)]
    store: Option<PathBuf>,
    /// The local CA; its certificate is DIR/ca.pem [default: in the per-user data folder]
    #[arg(long, global = true, env = "SHADOWTAP_CERTS", value_name = "DIR", value_hint = ValueHint::DirPath)]
    certs: Option<PathBuf>,
    /// Settings, named as the flags are [default: shadowtap.toml]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
}

impl GlobalArgs {
    fn store(&self) -> Result<Store> {
        Store::open(&folder(self.store.as_deref(), "captures")?)
    }

    /// For a command without `--profile`: the built-in games, and those that the store's records were decoded with.
    fn games(&self) -> Result<Games> {
        DecoderArgs { store: self.store.clone(), ..DecoderArgs::default() }.games()
    }

    fn certs(&self) -> Result<PathBuf> {
        folder(self.certs.as_deref(), "certs")
    }

    /// The start of a command that means these same places.
    fn program(&self) -> CommandLine {
        CommandLine::new("shadowtap").option("--store", self.store.as_ref()).option("--certs", self.certs.as_ref())
    }
}

fn folder(given: Option<&Path>, name: &str) -> Result<PathBuf> {
    let usual = || Some(account::data_folder()?.join("shadowtap").join(name));
    Ok(std::path::absolute(
        given
            .map(Path::to_owned)
            .or_else(usual)
            .context("there is no per-user data folder; give --store and --certs")?,
    )?)
}

#[derive(Args, Default)]
struct DecoderArgs {
    /// A built-in decoder, for where content cannot tell; or a TOML file that describes another game
    #[arg(long, value_name = "NAME|FILE")]
    profile: Vec<String>,
    /// A key for a decoder, such as shadowverse.udid=UDID
    #[arg(long, value_name = "NAME=VALUE")]
    key: Vec<String>,
    /// A file of such keys, a NAME=VALUE a line, which keeps them out of the shell's history
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    key_file: Vec<PathBuf>,
    #[arg(from_global)]
    store: Option<PathBuf>,
}

impl DecoderArgs {
    fn games(&self) -> Result<Games> {
        Ok(self.load()?.0)
    }

    /// For a command that stores what it decodes. The store keeps the user's profiles too, for later commands.
    fn games_to_store(&self) -> Result<Games> {
        let (games, library) = self.load()?;
        library.iter().try_for_each(ProfileLibrary::save).context("cannot keep the profile in the store")?;
        Ok(games)
    }

    fn load(&self) -> Result<(Games, Option<ProfileLibrary>)> {
        let library = folder(self.store.as_deref(), "captures").ok().map(|store| ProfileLibrary::for_store(&store));
        Ok((
            games::load_with_library(&self.profile, &Keys::read(&self.key_file, &self.key)?, library.as_ref())?,
            library,
        ))
    }
}

/// Those named, or else all.
fn sessions_named(store: &Store, names: &[String]) -> Result<Vec<Session>> {
    if names.is_empty() { store.sessions() } else { names.iter().map(|name| store.session(name)).collect() }
}

/// Says whether there was any.
fn report_damage(reader: &Reader) -> bool {
    reader.take_damage_warnings().iter().map(output::warn).count() > 0
}
