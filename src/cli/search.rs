use std::{cmp::Reverse, io::Write, iter, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use clap::Args;
use foldhash::HashMap;
use serde_json::json;

use super::{
    ExitStatus, GlobalArgs,
    jq_output::JqOutput,
    output::{self, BufferedStdout},
    record_line::RecordLineWriter,
    report_damage, sessions_named,
    signals::StopFlag,
};
use crate::{
    model::{Record, text},
    query::{GroupKey, Query, jq},
    store::{Follower, Merge, MergeEvent, MergeOrder, RecordStream, Session, Snapshot, Store},
};

const POLL: Duration = Duration::from_millis(100);

/// Print the records that match a query, oldest first
#[derive(Args)]
#[command(after_help = "Terms:
  word  \"two words\"  /regex/       in the name, URL or body, in any letter case
  name:Turn*                       also kind: dir: protocol: event: host: method: url: header: battle: player: conn:
  status:>=400  size:>10k          also took:>500ms after:10m before:2026-07-01 id:>40
  .data.room_id=12345  ..cardId    a field of the body by its path, or at any depth
  is:failed                        also undecoded, heartbeat, marked, edited
  a b   a or b   not a   ( )       adjacent terms must all hold

Examples:
  shadowtap search name:TurnEnd dir:up
  shadowtap search '..cardId=101334020' --json
  shadowtap search name:Matched --jq .body.selfInfo.seed
  shadowtap search is:failed --count-by name")]
pub(super) struct SearchCommand {
    /// With none, every record matches
    query: Vec<String>,
    /// Search this session only [default: all]
    #[arg(long, value_name = "S")]
    session: Vec<String>,
    /// Print each record as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print how many match
    #[arg(long, conflicts_with_all = ["follow", "jq", "count_by"])]
    count: bool,
    /// Print a table of how many have each value of a field or path
    #[arg(long, value_name = "FIELD", conflicts_with_all = ["follow", "jq"])]
    count_by: Option<GroupKey>,
    /// Stop after N matches
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print only the newest N matches
    #[arg(long, value_name = "N", conflicts_with_all = ["limit", "follow"])]
    last: Option<usize>,
    /// Keep printing matches as they are recorded
    #[arg(long)]
    follow: bool,
    /// Print what this jq filter makes of each record
    #[arg(long, value_name = "FILTER")]
    jq: Option<jq::JqFilter>,
}

/// Words that the shell kept together stay together, unless they are the whole query or read as terms.
pub(super) fn parse_query(words: &[String]) -> Result<Query> {
    let is_phrase = |word: &str| {
        words.len() > 1
            && word.contains(' ')
            && word.chars().all(|c| c == ' ' || c.is_alphanumeric())
            && !word.split(' ').any(|part| ["or", "and", "not"].contains(&part))
    };
    let words: Vec<String> =
        words.iter().map(|word| if is_phrase(word) { format!("\"{word}\"") } else { word.clone() }).collect();
    Ok(words.join(" ").parse()?)
}

impl SearchCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let (store, query, out) = (places.open_store()?, parse_query(&self.query)?, BufferedStdout::new());
        let lines =
            RecordLineWriter::new(&out, super::DecoderArgs::without_flags(places).load_games()?, query.clone(), true);
        let jq = self.jq.as_ref().map(JqOutput::start).transpose()?;
        let mut printer =
            MatchPrinter { search: &self, out, lines, matches: 0, counts: HashMap::default(), jq, unopened: 0 };
        let mut sessions = sessions_named(&store, &self.session)?;
        if !self.session.is_empty() {
            super::stored_sessions::sort_and_dedup(&mut sessions);
        }
        if sessions.is_empty() && !self.follow {
            super::output::info(format_args!("no sessions in {}", store.root().display()));
        }
        if self.follow {
            self.follow(&store, sessions, query, &mut printer)?;
            return printer.finish();
        }
        let mut merge = Merge::<Snapshot>::new(&store, Arc::new(query), self.order());
        merge.add_sessions(sessions);
        if let Some(last) = self.last {
            let newest: Vec<Record> = iter::from_fn(|| printer.next_match(&mut merge, drop)).take(last).collect();
            newest.iter().rev().try_for_each(|record| printer.print(record))?;
        } else {
            printer.print_matches(&mut merge, drop)?;
        }
        for reader in merge.readers() {
            report_damage(reader);
        }
        printer.finish()
    }

    fn order(&self) -> MergeOrder {
        if self.last.is_some() {
            MergeOrder::NewestFirst
        } else if (self.count || self.count_by.is_some()) && self.limit.is_none() {
            MergeOrder::BySession
        } else {
            MergeOrder::OldestFirst
        }
    }

    /// Without `--session`, also follows the sessions that start later.
    fn follow(&self, store: &Store, mut fresh: Vec<Session>, query: Query, printer: &mut MatchPrinter) -> Result<()> {
        let stop = StopFlag::on_signals()?;
        let mut merge = Merge::<Follower>::new(store, Arc::new(query), MergeOrder::OldestFirst);
        let mut known = Vec::new();
        loop {
            known.extend(fresh.iter().cloned());
            merge.add_sessions(fresh);
            let mut live = Vec::new();
            printer.print_matches(&mut merge, |follower| {
                if follower.is_live() {
                    live.push(follower);
                }
            })?;
            printer.flush()?;
            if printer.room() == 0 || stop.wait(POLL) {
                for reader in merge.readers() {
                    report_damage(reader);
                }
                return Ok(());
            }
            for mut follower in live {
                follower.refresh();
                merge.resume(follower);
            }
            fresh = if self.session.is_empty() { store.sessions()? } else { Vec::new() };
            fresh.retain(|session| !known.iter().any(|other| session.is_same_as(other)));
        }
    }
}

struct MatchPrinter<'a> {
    search: &'a SearchCommand,
    out: BufferedStdout,
    lines: RecordLineWriter,
    matches: usize,
    counts: HashMap<String, u64>,
    jq: Option<JqOutput>,
    /// How many sessions could not be opened.
    unopened: u64,
}

impl MatchPrinter<'_> {
    fn room(&self) -> usize {
        if self.out.is_closed() {
            return 0;
        }
        self.search.limit.map_or(usize::MAX, |limit| limit - self.matches)
    }

    /// Warns of what could not be read on the way. `ended` gets each session's stream after its last record.
    fn next_match<S: RecordStream>(&mut self, merge: &mut Merge<S>, mut ended: impl FnMut(Box<S>)) -> Option<Record> {
        loop {
            match merge.next()? {
                MergeEvent::Record(record) => return Some(record),
                MergeEvent::Ended(stream) => {
                    report_damage(stream.reader());
                    ended(stream);
                }
                MergeEvent::Failed(error) => {
                    output::warn(format_args!("{error:#}"));
                    self.unopened += 1;
                }
            }
        }
    }

    fn print_matches<S: RecordStream>(&mut self, merge: &mut Merge<S>, mut ended: impl FnMut(Box<S>)) -> Result<()> {
        while self.room() > 0
            && let Some(record) = self.next_match(merge, &mut ended)
        {
            self.print(&record)?;
        }
        Ok(())
    }

    fn print(&mut self, record: &Record) -> Result<()> {
        self.matches += 1;
        if let Some(jq) = &mut self.jq {
            return jq.push(record, &mut self.out);
        }
        match self.search {
            SearchCommand { count: true, .. } => {}
            SearchCommand { count_by: Some(column), .. } => {
                column.values(record).into_iter().for_each(|value| *self.counts.entry(value).or_default() += 1)
            }
            SearchCommand { json: true, .. } => self.out.record(record)?,
            _ => self.lines.write(&mut self.out, record)?,
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(jq) = &mut self.jq {
            jq.flush(&mut self.out)?;
        }
        Ok(self.out.flush()?)
    }

    fn finish(mut self) -> Result<ExitStatus> {
        self.flush()?;
        let mut counts: Vec<(String, u64)> = self.counts.into_iter().collect();
        counts.sort_by(|one, other| (Reverse(one.1), &one.0).cmp(&(Reverse(other.1), &other.0)));
        match self.search {
            SearchCommand { count: true, .. } => writeln!(self.out, "{}", self.matches)?,
            SearchCommand { json: true, .. } => counts
                .iter()
                .try_for_each(|(value, count)| self.out.json(&json!({"value": value, "count": count}).to_string()))?,
            _ if counts.is_empty() => {}
            _ => self.out.table(
                &[">COUNT", "VALUE"],
                &counts.into_iter().map(|(value, count)| vec![count.to_string(), value]).collect::<Vec<_>>(),
            )?,
        }
        self.out.flush()?;
        ensure!(self.unopened == 0, "{} could not be searched", text::pluralize(self.unopened, "session"));
        if let Some(jq) = &self.jq {
            jq.check()?;
        }
        Ok(ExitStatus::success_if(self.matches > 0))
    }
}
