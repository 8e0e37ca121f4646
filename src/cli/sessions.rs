//! `shadowtap sessions`: lists, renames, deletes, prunes and repairs stored sessions.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    exit_status::ExitStatus,
    global_args::GlobalArgs,
    output::{self, BufferedStdout, TableColumn},
    session_lookup::{self, report_damage},
};
use crate::{
    model::{Time, text},
    store::{Reader, SelectAll, Session, Store},
};

const DATE_FORMAT: &str = "%Y-%m-%d %H:%M";
const MAX_HOSTS_WIDTH: usize = 70;

const LIST_COLUMNS: [TableColumn; 6] = [
    TableColumn::Left("NAME"),
    TableColumn::Left("STARTED"),
    TableColumn::Right("LENGTH"),
    TableColumn::Right("RECORDS"),
    TableColumn::Right("SIZE"),
    TableColumn::Left("HOSTS"),
];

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
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let store = global.open_store()?;
        match self.action {
            None => list(&store, self.json)?,
            Some(SessionsAction::Rename { session, new_name }) => store.rename(&store.session(&session)?, &new_name)?,
            Some(SessionsAction::Delete { session, yes }) => {
                let sessions = session_lookup::named_or_all(&store, &session)?;
                delete(&store, sessions, "", yes)?;
            }
            Some(SessionsAction::Prune { older_than, yes }) => prune(&store, older_than, yes)?,
            Some(SessionsAction::Repair) => return repair(&store),
        }
        Ok(ExitStatus::Success)
    }
}

fn list(store: &Store, as_json: bool) -> Result<()> {
    let mut out = BufferedStdout::new();
    let mut rows = Vec::new();
    let mut unopened = 0;
    for reader in open_all(store, &mut unopened)? {
        let session = reader.session();
        let totals = reader.totals();
        let started = totals.earliest.unwrap_or(session.created());
        let ended = totals.latest.unwrap_or(session.created());
        let hosts = Vec::from_iter(totals.hosts);
        if as_json {
            let line = json!({
                "name": session.name(),
                "records": totals.records,
                "started": started.to_string(),
                "ended": ended.to_string(),
                "created": session.created().to_string(),
                "hosts": hosts,
                "bytes": session.disk_size(),
                "live": session.is_live(),
            });
            out.write_json(&line.to_string())?;
        } else {
            rows.push(vec![
                session.name().into(),
                started.format_local(DATE_FORMAT),
                if session.is_live() { "live".into() } else { format_length(ended.since(started)) },
                totals.records.to_string(),
                text::format_size(session.disk_size()),
                text::clip(&hosts.join(", "), MAX_HOSTS_WIDTH),
            ]);
        }
        report_damage(&reader);
    }

    if !rows.is_empty() {
        out.write_table(&LIST_COLUMNS, &rows)?;
    } else if !as_json && unopened == 0 {
        output::info(format_args!("no sessions in {}", store.root().display()));
    }
    out.flush()?;
    ensure!(unopened == 0, "{} could not be read", text::pluralize(unopened, "session"));
    Ok(())
}

/// Formats a duration as hours, minutes and seconds: "1:02:03".
fn format_length(length: Duration) -> String {
    let seconds = length.as_secs();
    format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// Opens a reader for each session. One that cannot be opened is reported, counted in `unopened`, and skipped.
fn open_all(store: &Store, unopened: &mut u64) -> Result<impl Iterator<Item = Reader>> {
    let skip_failure = move |opened: Result<Reader>| match opened {
        Ok(reader) => Some(reader),
        Err(error) => {
            session_lookup::report_unopened(&error);
            *unopened += 1;
            None
        }
    };
    Ok(store.readers(store.sessions()?, Arc::new(SelectAll)).filter_map(skip_failure))
}

/// Deletes the sessions that ended more than `age` ago. An imported session's age counts from the import.
fn prune(store: &Store, age: Duration, skip_question: bool) -> Result<()> {
    store.remove_abandoned();
    let cut_off = Time::now().earlier_by(age);
    let mut old = Vec::new();
    for reader in open_all(store, &mut 0)? {
        let session = reader.session();
        let ended = reader.totals().latest.unwrap_or_default().max(session.created());
        if ended > cut_off || session.is_live() {
            continue;
        }
        match reader.ensure_whole() {
            Ok(()) => old.push(session.clone()),
            // A damaged session's age is not known: its unreadable records may be its newest.
            Err(damage) => output::warn(format_args!("{damage}. It is not pruned; `sessions delete` takes its name")),
        }
    }

    let date = cut_off.format_local(DATE_FORMAT);
    if old.is_empty() {
        output::info(format_args!("there is no session to prune that ended before {date}"));
        return Ok(());
    }
    delete(store, old, &format!(" that ended before {date}"), skip_question)
}

/// Deletes sessions after asking. In the question and the report, `qualifier` follows the number of sessions.
fn delete(store: &Store, mut sessions: Vec<Session>, qualifier: &str, skip_question: bool) -> Result<()> {
    session_lookup::sort_and_dedup(&mut sessions);
    let count = text::pluralize(sessions.len() as u64, "session");
    let size = text::format_size(sessions.iter().map(Session::disk_size).sum());
    let description = format!("{count} ({size}){qualifier}");
    if !skip_question {
        let names: Vec<&str> = sessions.iter().map(Session::name).collect();
        output::confirm(&format!("Delete {description}: {}?", names.join(", ")))?;
    }

    store.delete(&sessions)?;
    output::info(format_args!("deleted {description}"));
    Ok(())
}

/// Rebuilds the index and reads every record. The status is negative if anything is damaged.
fn repair(store: &Store) -> Result<ExitStatus> {
    store.remove_abandoned();
    for session in store.sessions()? {
        let name = session.name();
        match store.restore_summaries(&session) {
            Ok(0) => {}
            Ok(restored) => {
                output::info(format_args!("{name}: mended {} from the index", text::pluralize(restored, "block")));
            }
            // The index may hold all that makes those blocks readable, so it has to stay.
            Err(error) => bail!("cannot mend session {name:?}, so the index was left as it is: {error}"),
        }
    }

    store.delete_index();
    let mut are_all_whole = true;
    let mut unopened = 0;
    for reader in open_all(store, &mut unopened)? {
        are_all_whole &= read_every_record(&reader);
    }
    Ok(ExitStatus::success_if(are_all_whole && unopened == 0))
}

/// Reads a session's records and payloads, and reports what is damaged. Returns `true` if nothing is.
fn read_every_record(reader: &Reader) -> bool {
    let name = reader.session().name();
    let records = reader.totals().records;
    let mut is_whole = true;
    let mut readable = 0;
    for record in output::record_progress(name, records).wrap_iter(reader.records_with_payloads()) {
        readable += 1;
        if record.spilled
            && let Err(error) = reader.copy_payload(&record, &mut io::sink())
        {
            output::warn(format_args!("record {}: {error:#}", record.id));
            is_whole = false;
        }
    }
    if report_damage(reader) {
        is_whole = false;
    }
    output::info(format_args!("{name}: indexed; {readable} of {} are readable", text::pluralize(records, "record")));
    is_whole
}
