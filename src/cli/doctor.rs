use std::io::Write;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};

use super::{
    ExitStatus, GlobalArgs,
    ca::TrustStoreArgs,
    capture::CaptureCommand,
    output::{BOLD, BufferedStdout, ERROR, WARNING},
    redirect,
};
use crate::{
    model::text,
    net,
    setup::{CaptureFlags, CheckState, Doctor, DoctorCheck},
};

const GOOD: Style = AnsiColor::Green.on_default();

/// Check the CA, hosts file, ports, upstream and store, and say how to cure each fault
///
/// Give it the flags that you give to capture. It contacts only an upstream that --route or --resolve names or, with
/// --redirect, the hosts file.
#[derive(Args)]
#[command(mut_args(hide_unchecked))]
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
    typed: Typed,
    #[command(flatten)]
    capture: CaptureCommand,
    #[command(flatten)]
    trust: TrustStoreArgs,
}

impl DoctorCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let (CaptureCommand { decoders, redirection, .. }, mut settings) = (&self.capture, self.capture.settings());
        net::client_config(&settings.upstream_ca)?;
        let hosts = redirect::hosts_in_play(decoders, &decoders.load_games()?, &settings);
        let redirect = redirection.plan(&hosts);
        if redirection.redirect {
            redirect.add_listeners(&mut settings);
        }
        let doctor = Doctor {
            settings,
            hosts,
            redirect,
            redirects: redirection.redirect,
            certs: places.certs_folder()?,
            store: super::global_args::store_folder(places.store.as_deref())?,
            trust_store: self.trust.store(),
            program: places.base_command(),
            capture: self.typed.0,
            fixes: self.fix,
        };
        let (mut out, mut is_well) = (BufferedStdout::new(), true);
        for check in doctor.checks() {
            is_well &= check.state != CheckState::Failed;
            if self.json { out.json(&serde_json::to_string(&check)?) } else { write_check(&mut out, &check) }?;
            out.flush()?;
        }
        Ok(ExitStatus::success_if(is_well))
    }
}

/// All of `capture`'s flags are taken, so that only the command's name need be changed, but these are not looked at.
fn hide_unchecked(flag: Arg) -> Arg {
    let unchecked = ["no-follow", "rule", "break", "max-connections", "name", "headless", "quiet", "cards"];
    if flag.get_long().is_some_and(|long| unchecked.contains(&long)) { flag.hide(true) } else { flag }
}

fn write_check(out: &mut BufferedStdout, check: &DoctorCheck) -> std::io::Result<()> {
    let state = match check.state {
        CheckState::Ok => out.paint(GOOD, "ok   "),
        CheckState::Fixed => out.paint(GOOD, "fixed"),
        CheckState::Note => out.paint(WARNING, "note "),
        CheckState::Failed => out.paint(ERROR, "FAIL "),
    };
    writeln!(out, "{state}  {:8}  {}", check.subject, text::printable(&check.message))?;
    let cure = check.cure.as_ref().map(|cure| out.paint(BOLD, text::printable(cure)));
    cure.map_or(Ok(()), |cure| writeln!(out, "{:17}run: {cure}", ""))
}

/// The flags that were typed, for cures to repeat. It adds none, and must come before the fields that consume them.
struct Typed(CaptureFlags);

impl Args for Typed {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl FromArgMatches for Typed {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (capture, mut flags) =
            (CaptureCommand::augment_args(GlobalArgs::augment_args(Command::new(""))), Vec::new());
        for flag in capture.get_arguments() {
            let (id, long) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
            // The report gets pasted into chats, so it repeats no key.
            if long != "key" && matches.value_source(id) == Some(ValueSource::CommandLine) {
                let values = matches.get_raw(id).into_iter().flatten();
                flags.extend(values.map(|value| (long.into(), flag.get_action().takes_values().then(|| value.into()))));
            }
        }
        Ok(Self(CaptureFlags(flags)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
