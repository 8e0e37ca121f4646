//! `shadowtap search`: prints or counts the stored records that match a query.

use std::{cmp::Reverse, io::Write, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use clap::Args;
use foldhash::HashMap;
use serde_json::json;

use super::{
    decoder_args::DecoderArgs,
    exit_status::ExitStatus,
    global_args::GlobalArgs,
    jq_output::JqOutput,
    output::{self, BufferedStdout, TableColumn},
    record_line::{RecordLineWriter, TimeColumn},
    session_lookup::{self, report_damage},
    signals::StopFlag,
};
use crate::{
    log,
    model::{Record, text},
    query::{GroupKey, Query, jq},
    store::{Follower, Merge, MergeEvent, MergeOrder, RecordStream, Session, Snapshot, Store},
};

/// How often `--follow` looks for new records and sessions.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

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

/// Parses the arguments of a command as one query. An argument of several plain words, which the user quoted for the
/// shell, is searched for as a phrase, unless it is the whole query.
pub(super) fn parse_query(arguments: &[String]) -> Result<Query> {
    let mut terms = Vec::new();
    for argument in arguments {
        if arguments.len() > 1 && is_plain_phrase(argument) {
            terms.push(format!("\"{argument}\""));
        } else {
            terms.push(argument.clone());
        }
    }
    Ok(terms.join(" ").parse()?)
}

/// Whether `argument` is several words, with no operator or other syntax of the query language.
fn is_plain_phrase(argument: &str) -> bool {
    argument.contains(' ')
        && argument.chars().all(|character| character == ' ' || character.is_alphanumeric())
        && !argument.split(' ').any(|word| ["or", "and", "not"].contains(&word))
}

impl SearchCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let store = global.open_store()?;
        let query = parse_query(&self.query)?;
        let mut printer = MatchPrinter::new(&self, global, &query)?;
        let mut sessions = session_lookup::named_or_all(&store, &self.session)?;
        if !self.session.is_empty() {
            session_lookup::sort_and_dedup(&mut sessions);
        }

        if self.follow {
            self.follow(&store, sessions, query, &mut printer)?;
        } else {
            self.search_once(&store, sessions, query, &mut printer)?;
        }
        printer.finish()
    }

    fn search_once(
        &self,
        store: &Store,
        sessions: Vec<Session>,
        query: Query,
        printer: &mut MatchPrinter,
    ) -> Result<()> {
        if sessions.is_empty() {
            output::info(format_args!("no sessions in {}", store.root().display()));
        }
        let mut merge = Merge::<Snapshot>::new(store, Arc::new(query), self.order());
        merge.add_sessions(sessions);

        if let Some(count) = self.last {
            let mut newest_first = Vec::new();
            while newest_first.len() < count
                && let Some(record) = printer.next_match(&mut merge, drop)
            {
                newest_first.push(record);
            }
            for record in newest_first.iter().rev() {
                printer.print(record)?;
            }
        } else {
            printer.print_matches(&mut merge, drop)?;
        }

        for reader in merge.readers() {
            report_damage(reader);
        }
        Ok(())
    }

    fn order(&self) -> MergeOrder {
        if self.last.is_some() {
            MergeOrder::NewestFirst
        } else if (self.count || self.count_by.is_some()) && self.limit.is_none() {
            // A count of all matches is the same in any order.
            MergeOrder::BySession
        } else {
            MergeOrder::OldestFirst
        }
    }

    /// Prints matches as they are recorded, until a signal or `--limit` ends it.
    /// Without `--session`, it also follows the sessions that start later.
    fn follow(&self, store: &Store, sessions: Vec<Session>, query: Query, printer: &mut MatchPrinter) -> Result<()> {
        let stop = StopFlag::on_signals()?;
        let mut merge = Merge::<Follower>::new(store, Arc::new(query), MergeOrder::OldestFirst);
        let mut known_sessions = sessions.clone();
        merge.add_sessions(sessions);
        loop {
            let mut live_followers = Vec::new();
            printer.print_matches(&mut merge, |follower| {
                if follower.is_live() {
                    live_followers.push(follower);
                }
            })?;
            printer.flush()?;
            if !printer.wants_more() || stop.wait(FOLLOW_INTERVAL) {
                break;
            }

            for mut follower in live_followers {
                follower.refresh();
                merge.resume(follower);
            }
            if self.session.is_empty() {
                let mut new_sessions = store.sessions()?;
                new_sessions.retain(|session| !known_sessions.iter().any(|known| session.is_same_as(known)));
                known_sessions.extend_from_slice(&new_sessions);
                merge.add_sessions(new_sessions);
            }
        }

        for reader in merge.readers() {
            report_damage(reader);
        }
        Ok(())
    }
}

/// Prints or counts matching records, in the form that the command's flags ask for.
struct MatchPrinter<'a> {
    search: &'a SearchCommand,
    out: BufferedStdout,
    lines: RecordLineWriter,
    jq: Option<JqOutput>,
    matches: usize,
    /// For `--count-by`: how many matches have each value.
    counts: HashMap<String, u64>,
    unopened_sessions: u64,
}

impl<'a> MatchPrinter<'a> {
    fn new(search: &'a SearchCommand, global: &GlobalArgs, query: &Query) -> Result<Self> {
        let out = BufferedStdout::new();
        let games = DecoderArgs::without_flags(global).load_games()?;
        let lines = RecordLineWriter::new(&out, games, query.clone(), TimeColumn::DateAndTime);
        let jq = search.jq.as_ref().map(JqOutput::start).transpose()?;
        Ok(Self { search, out, lines, jq, matches: 0, counts: HashMap::default(), unopened_sessions: 0 })
    }

    /// Returns `false` once `--limit` is reached or the output's pipe is closed.
    fn wants_more(&self) -> bool {
        !self.out.is_closed() && self.search.limit.is_none_or(|limit| self.matches < limit)
    }

    /// Returns the next match, or `None` at the end, and warns of what could not be read on the way.
    /// `on_end` gets each session's stream after its last record.
    fn next_match<S: RecordStream>(&mut self, merge: &mut Merge<S>, mut on_end: impl FnMut(Box<S>)) -> Option<Record> {
        loop {
            match merge.next()? {
                MergeEvent::Record(record) => return Some(record),
                MergeEvent::Ended(stream) => {
                    report_damage(stream.reader());
                    on_end(stream);
                }
                MergeEvent::Failed(error) => {
                    session_lookup::report_unopened(&error);
                    self.unopened_sessions += 1;
                }
            }
        }
    }

    fn print_matches<S: RecordStream>(&mut self, merge: &mut Merge<S>, mut on_end: impl FnMut(Box<S>)) -> Result<()> {
        while self.wants_more()
            && let Some(record) = self.next_match(merge, &mut on_end)
        {
            self.print(&record)?;
        }
        Ok(())
    }

    fn print(&mut self, record: &Record) -> Result<()> {
        self.matches += 1;
        if self.search.count {
            return Ok(());
        }
        if let Some(jq) = &mut self.jq {
            jq.push(record, &mut self.out)?;
        } else if let Some(key) = &self.search.count_by {
            for value in key.values(record) {
                *self.counts.entry(value).or_default() += 1;
            }
        } else if self.search.json {
            self.out.write_record(record)?;
        } else {
            self.lines.write(&mut self.out, record)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(jq) = &mut self.jq {
            jq.flush(&mut self.out)?;
        }
        Ok(self.out.flush()?)
    }

    /// Prints the totals of `--count` or `--count-by`. Fails if a session could not be searched, or the filter failed.
    fn finish(mut self) -> Result<ExitStatus> {
        self.flush()?;
        if self.search.count {
            writeln!(self.out, "{}", self.matches)?;
        } else if !self.counts.is_empty() {
            self.write_counts()?;
        }
        self.out.flush()?;
        log::info!("searched", matches = self.matches);

        let unopened = self.unopened_sessions;
        ensure!(unopened == 0, "{} could not be searched", text::pluralize(unopened, "session"));
        if let Some(jq) = &self.jq {
            jq.ensure_no_failures()?;
        }
        Ok(ExitStatus::success_if(self.matches > 0))
    }

    /// Writes the values of `--count-by`, the most frequent first.
    fn write_counts(&mut self) -> Result<()> {
        let mut counts: Vec<(String, u64)> = self.counts.drain().collect();
        counts.sort_by(|one, other| (Reverse(one.1), &one.0).cmp(&(Reverse(other.1), &other.0)));

        if self.search.json {
            for (value, count) in counts {
                self.out.write_json(&json!({"value": value, "count": count}).to_string())?;
            }
        } else {
            let rows: Vec<_> = counts.into_iter().map(|(value, count)| vec![count.to_string(), value]).collect();
            self.out.write_table(&[TableColumn::Right("COUNT"), TableColumn::Left("VALUE")], &rows)?;
        }
        Ok(())
    }
}
