use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    ExitStatus, GlobalArgs,
    output::{self, BufferedStdout},
    report_damage, sessions_named,
};
use crate::{
    model::{Time, text},
    store::{Reader, SelectAll, Session, Store},
};

/// List the stored sessions, oldest first, or look after them
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap sessions
  shadowtap sessions rename 2027-01-02-203000 evening
  shadowtap sessions prune --older-than 30d")]
pub(super) struct SessionsCommand {
    /// Print each as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    action: Option<SessionsAction>,
}

#[derive(Subcommand)]
enum SessionsAction {
    /// Give a session another name
    #[command(after_help = "Examples:\n  shadowtap sessions rename 2027-01-02-203000 evening")]
    Rename { session: String, new_name: String },
    /// Delete sessions, after asking
    #[command(after_help = "Examples:\n  shadowtap sessions delete evening morning")]
    Delete {
        #[arg(required = true)]
        session: Vec<String>,
        /// Do not ask
        #[arg(long, short, alias = "force")]
        yes: bool,
    },
    /// Delete the sessions that ended long ago, after asking
    #[command(after_help = "Examples:\n  shadowtap sessions prune --older-than 30d")]
    Prune {
        /// Such as 12h, 30d or 8w, since it was recorded or imported
        #[arg(long, value_name = "AGE", value_parser = text::parse_duration)]
        older_than: Duration,
        /// Do not ask
        #[arg(long, short, alias = "force")]
        yes: bool,
    },
    /// Rebuild the index from the segments, and check every record
    #[command(after_help = "Examples:\n  shadowtap sessions repair")]
    Repair,
}

impl SessionsCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let store = places.open_store()?;
        match self.action {
            None => list(&store, self.json)?,
            Some(SessionsAction::Rename { session, new_name }) => store.rename(&store.session(&session)?, &new_name)?,
            Some(SessionsAction::Delete { session, yes }) => {
                delete(&store, sessions_named(&store, &session)?, "", yes)?
            }
            Some(SessionsAction::Prune { older_than, yes }) => prune(&store, older_than, yes)?,
            Some(SessionsAction::Repair) => return repair(&store),
        }
        Ok(ExitStatus::Success)
    }
}

fn list(store: &Store, as_json: bool) -> Result<()> {
    let (mut out, mut rows) = (BufferedStdout::new(), Vec::new());
    let mut unopened = 0;
    for reader in readers(store, &mut unopened)? {
        let (session, totals) = (reader.session(), reader.totals());
        let (started, ended) =
            (totals.earliest.unwrap_or(session.created()), totals.latest.unwrap_or(session.created()));
        let (hosts, bytes) = (Vec::from_iter(totals.hosts), session.disk_size());
        if as_json {
            let line = json!({
                "name": session.name(), "records": totals.records, "started": started.to_string(), "ended": ended.to_string(),
                "created": session.created().to_string(), "hosts": hosts, "bytes": bytes, "live": session.is_live(),
            });
            out.json(&line.to_string())?;
        } else {
            let seconds = ended.since(started).as_secs();
            let length = format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
            let length = if session.is_live() { "live".into() } else { length };
            let (started, hosts) = (started.format_local("%Y-%m-%d %H:%M"), text::clip(&hosts.join(", "), 70));
            rows.push(vec![
                session.name().into(),
                started,
                length,
                totals.records.to_string(),
                text::format_size(bytes),
                hosts,
            ]);
        }
        report_damage(&reader);
    }
    match rows.is_empty() {
        false => out.table(&["NAME", "STARTED", ">LENGTH", ">RECORDS", ">SIZE", "HOSTS"], &rows)?,
        true if as_json || unopened > 0 => {}
        true => output::info(format_args!("no sessions in {}", store.root().display())),
    }
    out.flush()?;
    ensure!(unopened == 0, "{} could not be read", text::pluralize(unopened, "session"));
    Ok(())
}

/// A reader of each session. One that cannot be opened is counted, with a warning, and does not hide the others.
fn readers(store: &Store, unopened: &mut u64) -> Result<impl Iterator<Item = Reader>> {
    let warn = move |reader: Result<Reader>| match reader {
        Ok(reader) => Some(reader),
        Err(error) => {
            output::warn(format_args!("{error:#}"));
            *unopened += 1;
            None
        }
    };
    Ok(store.readers(store.sessions()?, Arc::new(SelectAll)).filter_map(warn))
}

/// An imported session's age counts from the import, not from its traffic.
fn prune(store: &Store, age: Duration, agreed: bool) -> Result<()> {
    store.remove_abandoned();
    let cut_off = Time::now().earlier_by(age);
    let mut old = Vec::new();
    for reader in readers(store, &mut 0)? {
        let session = reader.session();
        let ended = reader.totals().latest.unwrap_or_default().max(session.created());
        if ended > cut_off || session.is_live() {
            continue;
        }
        match reader.ensure_whole() {
            Ok(()) => old.push(session.clone()),
            // Its unreadable records may be its newest.
            Err(damage) => output::warn(format_args!("{damage}. It is not pruned; `sessions delete` takes its name")),
        }
    }
    let date = cut_off.format_local("%Y-%m-%d %H:%M");
    if old.is_empty() {
        output::info(format_args!("there is no session to prune that ended before {date}"));
        return Ok(());
    }
    delete(store, old, &format!(" that ended before {date}"), agreed)
}

/// `which` follows the number of sessions in the question and in the report.
fn delete(store: &Store, mut sessions: Vec<Session>, which: &str, agreed: bool) -> Result<()> {
    super::stored_sessions::sort_and_dedup(&mut sessions);
    let what = format!(
        "{} ({}){which}",
        text::pluralize(sessions.len() as u64, "session"),
        text::format_size(sessions.iter().map(Session::disk_size).sum())
    );
    output::confirm(
        &format!("Delete {what}: {}?", sessions.iter().map(Session::name).collect::<Vec<_>>().join(", ")),
        agreed,
    )?;
    store.delete(&sessions)?;
    output::info(format_args!("deleted {what}"));
    Ok(())
}

/// The answer is whether nothing is damaged.
fn repair(store: &Store) -> Result<ExitStatus> {
    store.remove_abandoned();
    for session in store.sessions()? {
        let name = session.name();
        match store.restore_summaries(&session) {
            Ok(0) => {}
            Ok(restored) => {
                output::info(format_args!("{name}: mended {} from the index", text::pluralize(restored, "block")))
            }
            // The index may hold all that makes those blocks readable, so it has to stay.
            Err(error) => bail!("cannot mend session {name:?}, so the index was left as it is: {error}"),
        }
    }
    store.delete_index();
    let mut is_whole = true;
    let mut unopened = 0;
    for reader in readers(store, &mut unopened)? {
        let (name, records) = (reader.session().name(), reader.totals().records);
        let mut readable = 0;
        for record in output::progress(name, records).wrap_iter(reader.records_with_payloads()) {
            readable += 1;
            if record.spilled
                && let Err(error) = reader.copy_payload(&record, &mut io::sink())
            {
                output::warn(format_args!("record {}: {error:#}", record.id));
                is_whole = false;
            }
        }
        is_whole &= !report_damage(&reader);
        output::info(format_args!(
            "{name}: indexed; {readable} of {} are readable",
            text::pluralize(records, "record")
        ));
    }
    Ok(ExitStatus::success_if(is_whole && unopened == 0))
}
