//! `shadowtap doctor`: runs the checks of a capture's setup, and prints each with the command that fixes it.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};

use super::{
    ca::TrustStoreArgs,
    capture::{CaptureCommand, RelayArgs},
    exit_status::ExitStatus,
    global_args::{self, GlobalArgs},
    hosts_redirect_args,
    live_view::LiveViewArgs,
    output::{BOLD, BufferedStdout, ERROR, SUCCESS, WARNING},
};
use crate::{
    log,
    model::text,
    net,
    setup::{
        CaptureFlags, Flag,
        doctor::{self, CapturePlan, CheckState, DoctorCheck},
    },
};

/// Check the CA, hosts file, ports, upstream and store, and say how to cure each fault
///
/// Give it the flags that you give to capture. It contacts only an upstream that --route, --map or --resolve names or, with
/// --redirect, the hosts file.
#[derive(Args)]
#[command(mut_args(hide_unchecked_flags()))]
#[command(after_help = "Examples:
  shadowtap doctor
  shadowtap doctor --fix
  shadowtap doctor --route 127.0.0.1:5140=http://127.0.0.1:5148
  shadowtap doctor --redirect --upstream-ca openverse.cer")]
pub(super) struct DoctorCommand {
    /// Remove what a crashed capture left in the hosts file, and make the key and the store private
    #[arg(long)]
    fix: bool,
    /// One object a check
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    typed: TypedFlags,
    #[command(flatten)]
    capture: CaptureCommand,
    #[command(flatten)]
    trust: TrustStoreArgs,
}

impl DoctorCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let CaptureCommand { decoders, redirection, .. } = &self.capture;
        let mut settings = self.capture.proxy_settings()?;
        // An unreadable --upstream-ca or --client-cert is an error here, as it is for `capture`.
        net::client_config(&settings.upstream_ca)?;
        let client_certificates = settings.client_certificates.iter().map(|file| file.load()).collect::<Result<_>>()?;

        let hosts = hosts_redirect_args::hosts_to_redirect(decoders, &decoders.load_games()?, &settings);
        let redirect = redirection.plan(&hosts);
        if redirection.redirect {
            redirect.add_listeners(&mut settings);
        }
        let plan = CapturePlan {
            settings,
            client_certificates,
            hosts,
            redirect,
            is_redirecting: redirection.redirect,
            certs: global.certs_folder()?,
            store: global_args::store_folder(global.store.as_deref())?,
            trust_store: self.trust.store(),
            base_command: global.base_command(),
            capture_flags: self.typed.0,
            should_fix: self.fix,
        };

        let mut out = BufferedStdout::new();
        let mut status = ExitStatus::Success;
        for check in doctor::run_checks(&plan) {
            if check.state == CheckState::Failed {
                log::warning!("a check failed", check = check.subject);
                status = ExitStatus::Negative;
            }
            if self.json {
                out.write_json(&serde_json::to_string(&check)?)?;
            } else {
                write_check(&mut out, &check)?;
            }
            out.flush()?;
        }
        Ok(status)
    }
}

/// Returns a function that hides from the help those flags of `capture` that no check looks at.
/// They are still accepted, so that the user need only change the command's name.
fn hide_unchecked_flags() -> impl FnMut(Arg) -> Arg {
    let unchecked = LiveViewArgs::augment_args(RelayArgs::augment_args(Command::new("")));
    move |flag| {
        let is_unchecked = unchecked.get_arguments().any(|other| other.get_id() == flag.get_id());
        if is_unchecked { flag.hide(true) } else { flag }
    }
}

fn write_check(out: &mut BufferedStdout, check: &DoctorCheck) -> io::Result<()> {
    let state = match check.state {
        CheckState::Ok => out.paint(SUCCESS, "ok   "),
        CheckState::Fixed => out.paint(SUCCESS, "fixed"),
        CheckState::Note => out.paint(WARNING, "note "),
        CheckState::Failed => out.paint(ERROR, "FAIL "),
    };
    writeln!(out, "{state}  {:8}  {}", check.subject, text::printable(&check.message))?;
    if let Some(cure) = &check.cure {
        writeln!(out, "{:17}run: {}", "", out.paint(BOLD, text::printable(cure)))?;
    }
    Ok(())
}

/// The flags of `capture` that the user typed, so that a suggested command can repeat them.
/// It declares no flags itself, and its field must come before the fields that consume their values.
struct TypedFlags(CaptureFlags);

impl Args for TypedFlags {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl FromArgMatches for TypedFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let capture = CaptureCommand::augment_args(GlobalArgs::augment_args(Command::new("")));
        let mut flags = Vec::new();
        for flag in capture.get_arguments() {
            let id = flag.get_id().as_str();
            let long = flag.get_long().unwrap_or_default();
            // The report gets pasted into chats, so it repeats no key and no proxy's login.
            if ["key", "upstream-proxy"].contains(&long) || matches.value_source(id) != Some(ValueSource::CommandLine) {
                continue;
            }
            for value in matches.get_raw(id).unwrap_or_default() {
                let value = if flag.get_action().takes_values() { Some(value.into()) } else { None };
                flags.push(Flag { long: long.into(), value });
            }
        }
        Ok(Self(CaptureFlags(flags)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
