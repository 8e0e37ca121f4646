use std::{io::Write, net::Ipv4Addr};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::{
    Answer, Decoders, Places,
    ca::Trust,
    capture::Capture,
    output::{BAD, BOLD, ODD, Out},
    redirect::{self, Redirection},
};
use crate::{
    model::text,
    proxy::Settings,
    setup::{Check, Doctor, State},
};

const GOOD: Style = AnsiColor::Green.on_default();

/// Check the CA, hosts file, ports, upstream and store, and say how to cure each fault
///
/// Give it the flags that you give to capture. It contacts only an upstream that --route or --resolve names.
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap doctor
  shadowtap doctor --fix
  shadowtap doctor --route 127.0.0.1:5149=http://127.0.0.1:5148
  shadowtap doctor --redirect --resolve utoongaize.shadowverse.jp=192.0.2.7 --upstream-ca openverse.cer")]
pub(super) struct DoctorCommand {
    /// Remove what a crashed capture left in the hosts file, and make the key and the store private
    #[arg(long)]
    fix: bool,
    /// One object a check
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    intended: Intended,
    #[command(flatten)]
    decoders: Decoders,
    #[command(flatten)]
    redirection: Redirection,
    #[command(flatten)]
    trust: Trust,
}

impl DoctorCommand {
    pub(super) fn run(self, places: &Places) -> Result<Answer> {
        let Intended(mut settings) = self.intended;
        let hosts = redirect::hosts_in_play(&self.decoders, &self.decoders.games()?, &settings);
        let redirect = self.redirection.plan(&hosts);
        if self.redirection.redirect {
            redirect.add_listeners(&mut settings);
        }
        let doctor = Doctor {
            settings,
            hosts,
            redirect,
            redirects: self.redirection.redirect,
            certs: places.certs()?,
            store: super::folder(places.store.as_deref(), "captures")?,
            trust_store: self.trust.store(),
            program: places.program(),
            fixes: self.fix,
        };
        let (mut out, mut is_well) = (Out::new(), true);
        for check in doctor.checks() {
            is_well &= check.state != State::Failed;
            if self.json { out.json(&serde_json::to_string(&check)?) } else { write_check(&mut out, &check) }?;
            out.flush()?;
        }
        Ok(is_well.into())
    }
}

fn write_check(out: &mut Out, check: &Check) -> std::io::Result<()> {
    let state = match check.state {
        State::Ok => out.paint(GOOD, "ok   "),
        State::Fixed => out.paint(GOOD, "fixed"),
        State::Note => out.paint(ODD, "note "),
        State::Failed => out.paint(BAD, "FAIL "),
    };
    writeln!(out, "{state}  {:8}  {}", check.subject, text::printable(&check.message))?;
    let cure = check.cure.as_ref().map(|cure| out.paint(BOLD, text::printable(cure)));
    cure.map_or(Ok(()), |cure| writeln!(out, "{:17}run: {cure}", ""))
}

/// The flags of `capture` that say where traffic goes, borrowed so that each is described and parsed once.
struct Intended(Settings);

impl Args for Intended {
    fn augment_args(command: Command) -> Command {
        let borrowed = ["listen", "route", "resolve", "dns", "upstream_ca", "intercept"];
        let capture = Capture::augment_args(Command::new("capture"));
        let flags = capture.get_arguments().filter(|flag| borrowed.contains(&flag.get_id().as_str()));
        command.args(flags.map(|flag| flag.clone().display_order(None)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Intended {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        fn all<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, id: &str) -> Vec<T> {
            matches.get_many(id).into_iter().flatten().cloned().collect()
        }
        let mut settings = Settings {
            listen: all(matches, "listen"),
            routes: all(matches, "route"),
            resolve: all(matches, "resolve"),
            dns: all(matches, "dns").pop(),
            upstream_ca: all(matches, "upstream_ca"),
            intercept: all(matches, "intercept"),
            ..Settings::default()
        };
        if settings.listen.is_empty() && settings.routes.is_empty() {
            settings.listen.push((Ipv4Addr::LOCALHOST, 8080).into());
        }
        Ok(Self(settings))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
