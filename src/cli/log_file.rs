//! `--log FILE`: writes the events of [`crate::log`] to a file that a user can attach to a bug report.

use std::{
    fs::File,
    io,
    panic::{self, Location},
    path::Path,
    sync::OnceLock,
};

use anyhow::{Context, Result};
use clap::{ArgMatches, Command, parser::ValueSource};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt};

use super::{log_writer::LogWriter, output};
use crate::{files, log};

static WRITER: OnceLock<LogWriter> = OnceLock::new();

/// How shadowtap was called: the names of the command and of its flags, without any of their values.
#[derive(Default)]
pub(super) struct Invocation {
    command: Vec<String>,
    /// The flags that were typed, or set through the environment.
    flags: Vec<String>,
    /// The flags that the settings file has.
    settings: Vec<String>,
}

impl Invocation {
    /// Every name is taken from `command`, which declares them, and so none is text that the user typed.
    pub(super) fn new(mut command: &Command, mut matches: &ArgMatches, settings: Vec<String>) -> Self {
        let mut invocation = Self { settings, ..Self::default() };
        invocation.add_flags(command, matches);
        while let Some((name, inner_matches)) = matches.subcommand()
            && let Some(subcommand) = command.find_subcommand(name)
        {
            command = subcommand;
            matches = inner_matches;
            invocation.command.push(command.get_name().to_owned());
            invocation.add_flags(command, matches);
        }
        invocation
    }

    fn add_flags(&mut self, command: &Command, matches: &ArgMatches) {
        for flag in command.get_arguments() {
            let source = matches.value_source(flag.get_id().as_str());
            if let Some(long) = flag.get_long()
                && matches!(source, Some(ValueSource::CommandLine | ValueSource::EnvVariable))
            {
                self.flags.push(long.to_owned());
            }
        }
    }
}

/// Appends every event to the file at `path` from now on, beginning with the version and the invocation.
pub(super) fn start(path: &Path, invocation: &Invocation) -> Result<()> {
    let file = open_private(path).with_context(|| format!("cannot open the log file {}", path.display()))?;
    let writer = WRITER.get_or_init(|| LogWriter::start(file));

    // Other crates' events have host names and URLs in them.
    let own_events = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(writer);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(own_events).with(lines))?;
    log_panics();

    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        os = std::env::consts::OS,
        arch = std::env::consts::ARCH,
        pid = std::process::id(),
        command = invocation.command.join(" "),
        flags = invocation.flags.join(" "),
        settings = invocation.settings.join(" "),
        "started"
    );
    Ok(())
}

/// Logs the exit status, and waits briefly for the log to be written. Does nothing without `--log`.
pub(super) fn finish(status: u8) {
    if let Some(writer) = WRITER.get() {
        log::info!("exiting", status = status);
        writer.wait_until_written();
    }
}

fn open_private(path: &Path) -> io::Result<File> {
    let file = files::private_file_options().append(true).open(path)?;
    // A device, such as a terminal, keeps its permissions.
    if file.metadata()?.is_file()
        && let Err(error) = files::restrict(path)
    {
        output::warn(format_args!("other users may be able to read the log file {}: {error}", path.display()));
    }
    Ok(file)
}

/// Logs where each panic happens. Its message is left out, because it may quote the data at fault.
fn log_panics() {
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map(|location| without_user_folders(location.file()));
        tracing::error!(file, line = panic.location().map(Location::line), "panicked");
        // After a panic on the main thread, the process ends without calling `finish`.
        if let Some(writer) = WRITER.get() {
            writer.wait_until_written();
        }
        previous_hook(panic);
    }));
}

/// Shortens the path of a source file. A dependency's path starts in the home folder of whoever built shadowtap.
fn without_user_folders(source_file: &str) -> String {
    let parts: Vec<&str> = source_file.split(['/', '\\']).collect();
    let start = if parts[0] == "src" {
        0
    } else {
        parts.iter().rposition(|part| is_crate_folder(part)).unwrap_or(parts.len() - 1)
    };
    parts[start..].join("/")
}

/// Whether a folder is named as cargo names a crate's, such as `tokio-1.55.1`.
fn is_crate_folder(name: &str) -> bool {
    let Some((_, version)) = name.rsplit_once('-') else {
        return false;
    };
    version.split('.').count() == 3 && version.split('.').all(|number| number.parse::<u32>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panics_location_has_no_folder_of_the_user() {
        for (source_file, logged) in [
            ("src/proxy/relay.rs", "src/proxy/relay.rs"),
            (r"src\proxy\relay.rs", "src/proxy/relay.rs"),
            ("/home/name/.cargo/registry/src/index-1/sled-0.34.7/src/db.rs", "sled-0.34.7/src/db.rs"),
            (r"C:\Users\name\.cargo\registry\src\index-1\jaq-core-3.2.0\src\lib.rs", "jaq-core-3.2.0/src/lib.rs"),
            ("/home/name/src/project/target/out/tables.rs", "tables.rs"),
        ] {
            assert_eq!(without_user_folders(source_file), logged);
        }
    }
}
