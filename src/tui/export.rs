//! `x`: the marked records to a file or folder, written on a thread of its own.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result, anyhow, ensure};

use super::{
    Inspector, Question,
    menu::{Choice, Entry, Menu},
    prompt::Purpose,
    theme::ACCENT,
};
use crate::{
    export::{self, ExportFormat, ExportOptions, ExportSummary},
    model::{RecordId, Time},
    query::Query,
};

pub(super) type Export = JoinHandle<Result<ExportSummary>>;

impl Inspector {
    pub(super) fn choose_format(&mut self) -> Result<()> {
        ensure!(self.export.is_none(), "the last export is still being written");
        ensure!(
            !self.feed.survey.marked.is_empty(),
            "mark records with m first; `shadowtap export` writes a whole session"
        );
        let entry = |(number, format): (usize, &ExportFormat)| Entry {
            label: (format.name().into(), ACCENT),
            text: format.description().into(),
            choice: Some(Choice::Format(number)),
        };
        let entries = ExportFormat::all(&self.feed.games).iter().enumerate().map(entry).collect();
        self.menu = Some(Menu::new("Export the marked records · Enter chooses", entries));
        Ok(())
    }

    /// `format` is a position in [`Format::all`].
    pub(super) fn ask_where(&mut self, format: usize) {
        let name = ExportFormat::all(&self.feed.games)[format].name();
        self.ask(Purpose::Export(format), format!("marked-{}.{name}", Time::now().format_local("%Y-%m-%d-%H%M%S")));
    }

    /// Asks before it replaces anything.
    pub(super) fn export_to(&mut self, format: usize, out: &str) -> Result<()> {
        // Windows puts quotes around a path that it copies.
        let out = out.trim_matches('"');
        ensure!(!out.is_empty(), "nothing was exported: it needs a path");
        let format = ExportFormat::all(&self.feed.games)[format];
        let options = ExportOptions { format, out: expand_home(out), keep_secrets: false, force: false };
        if options.would_replace().with_context(|| format!("cannot write {out}"))? {
            let what = if options.out.is_dir() { "any earlier export in it" } else { "it" };
            let words = format!("{out} exists already. Replace {what}? (y/n)");
            self.question = Some((Question::Replace(ExportOptions { force: true, ..options }), words));
        } else {
            self.start_export(options);
        }
        Ok(())
    }

    /// For another path, starting from the one that was taken.
    pub(super) fn ask_again(&mut self, taken: &ExportOptions) {
        let format = ExportFormat::all(&self.feed.games).iter().position(|format| format.name() == taken.format.name());
        self.ask(Purpose::Export(format.unwrap_or_default()), taken.out.display().to_string());
    }

    pub(super) fn start_export(&mut self, options: ExportOptions) {
        let (store, session, games) = (self.feed.store.clone(), self.feed.session().clone(), self.feed.games.clone());
        self.export = Some(thread::spawn(move || {
            // From the store, because the survey may not have reached every mark yet.
            let marked = store.filtered_reader(&session, Arc::new("is:marked".parse::<Query>()?))?;
            let ids: Vec<RecordId> = marked.records().map(|record| record.id).collect();
            export::records(&store, &session, &ids, &games, &options)
        }));
        self.say("Exporting…");
    }

    /// Waits for it, and says how it went.
    pub(super) fn finish_export(&mut self) -> Option<Result<String>> {
        let ended = self.export.take()?.join().unwrap_or_else(|_| Err(anyhow!("the export crashed")));
        Some(ended.and_then(|summary| {
            let report = summary.to_string().replace('\n', "; ");
            match summary.damage.first() {
                Some(damage) => Err(anyhow!("the export lacks what could not be read: {damage}; {report}")),
                None => Ok(report),
            }
        }))
    }
}

/// No shell has read what is typed here, and a folder named `~` is a trap.
fn expand_home(typed: &str) -> PathBuf {
    let within = Path::new(typed).strip_prefix("~").ok();
    within.zip(dirs::home_dir()).map_or_else(|| typed.into(), |(within, home)| home.join(within))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tilde_is_the_home_folder() {
        assert_eq!(expand_home("~/a.har"), dirs::home_dir().unwrap().join("a.har"));
        assert_eq!(expand_home("~a.har"), Path::new("~a.har"));
    }
}
