use std::{cmp::Reverse, io::Write, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use clap::Args;
use foldhash::HashMap;
use serde_json::json;

use super::{
    Answer, Places,
    lines::Lines,
    output::{self, Out},
    report_damage, sessions_named,
    signals::Stop,
};
use crate::{
    model::Record,
    query::{Column, Jq, Query},
    store::{Follower, Session, Store},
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
pub(super) struct Search {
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
    count_by: Option<Column>,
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
    jq: Option<Jq>,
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

impl Search {
    pub(super) fn run(self, places: &Places) -> Result<Answer> {
        let (store, query, out) = (places.store()?, parse_query(&self.query)?, Out::new());
        let lines = Lines::new(&out, places.games()?, query.clone(), true);
        let mut printer = Printer { search: &self, out, lines, matches: 0, counts: HashMap::default(), jq_failures: 0 };
        let (sessions, query) = (sessions_named(&store, &self.session)?, Arc::new(query));
        if sessions.is_empty() && !self.follow {
            super::output::say(format_args!("no sessions in {}", store.root().display()));
        }
        match self.last {
            Some(last) => newest(&store, sessions, query, last)?.iter().try_for_each(|record| printer.print(record))?,
            None if self.follow => self.follow(&store, sessions, query, &mut printer)?,
            None => {
                let mut readers = store.read(sessions, query);
                while printer.room() > 0
                    && let Some(reader) = readers.next().transpose()?
                {
                    reader.records().take(printer.room()).try_for_each(|record| printer.print(&record))?;
                    report_damage(&reader);
                }
            }
        }
        printer.finish()
    }

    /// Without `--session`, also follows the sessions that start later.
    fn follow(&self, store: &Store, mut fresh: Vec<Session>, query: Arc<Query>, printer: &mut Printer) -> Result<()> {
        let (stop, mut known, mut followers) = (Stop::on_signals()?, Vec::new(), Vec::new());
        loop {
            known.extend(fresh.iter().cloned());
            let opened = store.read(fresh, query.clone()).map(|reader| reader.map(Follower::new));
            for follower in std::mem::take(&mut followers).into_iter().map(Ok).chain(opened) {
                let mut follower: Follower = follower?;
                let is_live = follower.reader().session().is_live();
                follower.poll(|record| if printer.room() > 0 { printer.print(record) } else { Ok(()) })?;
                report_damage(follower.reader());
                followers.extend(is_live.then_some(follower));
            }
            printer.out.flush()?;
            if printer.room() == 0 || stop.wait(POLL) {
                return Ok(());
            }
            fresh = if self.session.is_empty() { store.sessions()? } else { Vec::new() };
            fresh.retain(|session| !known.iter().any(|other| session.is(other)));
        }
    }
}

fn newest(store: &Store, mut sessions: Vec<Session>, query: Arc<Query>, count: usize) -> Result<Vec<Record>> {
    sessions.reverse();
    let (mut readers, mut records) = (store.read(sessions, query), Vec::new());
    while records.len() < count
        && let Some(reader) = readers.next().transpose()?
    {
        records.extend(reader.records_back(..).take(count - records.len()));
        report_damage(&reader);
    }
    records.reverse();
    Ok(records)
}

struct Printer<'a> {
    search: &'a Search,
    out: Out,
    lines: Lines,
    matches: usize,
    counts: HashMap<String, u64>,
    jq_failures: usize,
}

impl Printer<'_> {
    fn room(&self) -> usize {
        self.search.limit.map_or(usize::MAX, |limit| limit - self.matches)
    }

    fn print(&mut self, record: &Record) -> Result<()> {
        self.matches += 1;
        match self.search {
            Search { count: true, .. } => {}
            Search { count_by: Some(column), .. } => {
                column.values(record).into_iter().for_each(|value| *self.counts.entry(value).or_default() += 1)
            }
            Search { jq: Some(jq), .. } => {
                for output in jq.run(&record.to_json()) {
                    match output {
                        Ok(json) => self.out.json(json.as_str())?,
                        Err(why) => {
                            self.jq_failures += 1;
                            if self.jq_failures <= 5 {
                                output::warn(format_args!("record {}: {why}", record.id));
                            }
                            break;
                        }
                    }
                }
            }
            Search { json: true, .. } => self.out.record(record)?,
            _ => self.lines.write(&mut self.out, record)?,
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Answer> {
        let mut counts: Vec<(String, u64)> = self.counts.into_iter().collect();
        counts.sort_by(|one, other| (Reverse(one.1), &one.0).cmp(&(Reverse(other.1), &other.0)));
        match self.search {
            Search { count: true, .. } => writeln!(self.out, "{}", self.matches)?,
            Search { json: true, .. } => counts
                .iter()
                .try_for_each(|(value, count)| self.out.json(&json!({"value": value, "count": count}).to_string()))?,
            _ if counts.is_empty() => {}
            _ => self.out.table(
                &[">COUNT", "VALUE"],
                &counts.into_iter().map(|(value, count)| vec![count.to_string(), value]).collect::<Vec<_>>(),
            )?,
        }
        self.out.flush()?;
        if self.jq_failures > 0 {
            bail!("the jq filter failed on {} of {} records", self.jq_failures, self.matches);
        }
        Ok((self.matches > 0).into())
    }
}
