use std::{io::Write, sync::Arc, time::Duration};

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    Answer, Places,
    output::{self, Out},
    report_damage, sessions_named,
};
use crate::{
    model::{Time, text},
    store::{Everything, Session, Store},
};

/// List the stored sessions, oldest first, or look after them
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap sessions
  shadowtap sessions rename 2027-01-02-203000 evening
  shadowtap sessions prune --older-than 30d")]
pub(super) struct Sessions {
    /// Print each as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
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

impl Sessions {
    pub(super) fn run(self, places: &Places) -> Result<Answer> {
        let store = places.store()?;
        match self.action {
            None => list(&store, self.json)?,
            Some(Action::Rename { session, new_name }) => store.rename(&store.session(&session)?, &new_name)?,
            Some(Action::Delete { session, yes }) => delete(&store, sessions_named(&store, &session)?, yes)?,
            Some(Action::Prune { older_than, yes }) => delete(&store, ended_before(&store, older_than)?, yes)?,
            Some(Action::Repair) => return repair(&store),
        }
        Ok(Answer::Yes)
    }
}

fn list(store: &Store, as_json: bool) -> Result<()> {
    let (mut out, mut rows) = (Out::new(), Vec::new());
    for reader in store.read(store.sessions()?, Arc::new(Everything)) {
        let reader = reader?;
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
            let (started, hosts) = (started.local("%Y-%m-%d %H:%M"), text::clip(&hosts.join(", "), 70));
            rows.push(vec![
                session.name().into(),
                started,
                length,
                totals.records.to_string(),
                text::size(bytes),
                hosts,
            ]);
        }
        report_damage(&reader);
    }
    match rows.is_empty() {
        false => out.table(&["NAME", "STARTED", ">LENGTH", ">RECORDS", ">SIZE", "HOSTS"], &rows)?,
        true if as_json => {}
        true => output::say(format_args!("no sessions in {}", store.root().display())),
    }
    Ok(out.flush()?)
}

/// An import is as old as the import, not as its traffic.
fn ended_before(store: &Store, age: Duration) -> Result<Vec<Session>> {
    let mut old = Vec::new();
    for reader in store.read(store.sessions()?, Arc::new(Everything)) {
        let reader = reader?;
        let ended = reader.totals().latest.unwrap_or_default().max(reader.session().created());
        old.extend((Time::now().since(ended) >= age && !reader.session().is_live()).then(|| reader.session().clone()));
    }
    Ok(old)
}

fn delete(store: &Store, mut sessions: Vec<Session>, agreed: bool) -> Result<()> {
    sessions.sort_by_key(Session::created);
    sessions.dedup_by(|one, other| one.is(other));
    if sessions.is_empty() {
        output::say("no session is that old");
        return Ok(());
    }
    let what = format!(
        "{} ({})",
        text::count(sessions.len() as u64, "session"),
        text::size(sessions.iter().map(Session::disk_size).sum())
    );
    output::confirm(
        &format!("Delete {what}: {}?", sessions.iter().map(Session::name).collect::<Vec<_>>().join(", ")),
        agreed,
    )?;
    store.delete(&sessions)?;
    output::say(format_args!("deleted {what}"));
    Ok(())
}

/// The answer is whether nothing is damaged.
fn repair(store: &Store) -> Result<Answer> {
    store.forget_index();
    let mut is_whole = true;
    for reader in store.read(store.sessions()?, Arc::new(Everything)) {
        let reader = reader?;
        let (name, records) = (reader.session().name(), reader.totals().records);
        let whole = output::progress(name, records).wrap_iter(reader.whole_records()).count();
        is_whole &= !report_damage(&reader);
        output::say(format_args!("{name}: indexed; {whole} of {} are readable", text::count(records, "record")));
    }
    Ok(is_whole.into())
}
