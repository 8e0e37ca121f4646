//! `shadowtap verify`: plays a recording's clients against a live server, and reports where its responses differ.

use std::{
    io::{self, Write},
    ops::RangeInclusive,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, ValueHint};
use indexmap::IndexMap;

use super::{
    comparison_args::{self, ComparisonArgs},
    decoder_args::DecoderArgs,
    exit_status::ExitStatus,
    findings,
    global_args::GlobalArgs,
    output::{BufferedStdout, DIM, ERROR, SUCCESS, WARNING},
    replay_source::ReplaySourceArgs,
};
use crate::{
    analyse::ShapeComparer,
    ca::Ca,
    files, log,
    model::{Finding, Findings, SkippedCheck, text},
    replay::{
        OutcomeChecker, Speed,
        client::{self, ClientOptions, StepOutcome, StepResult, Target},
        junit::{self, TestCase},
    },
};

const ALLOWED_TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(24);

/// The most that a step's name, or the remark after it, takes of a line.
const MAX_CELL_WIDTH: usize = 100;

/// Play a recording's clients against a server, and report where its answers differ
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap verify fixtures --target http://127.0.0.1:5148/ --signup
  shadowtap verify evening --target https://localhost/shadowverse/ --upstream-ca openverse.cer
  shadowtap verify fixtures --target http://127.0.0.1:5148/ --baseline known.ndjson --junit report.xml")]
pub(super) struct VerifyCommand {
    #[command(flatten)]
    recording: ReplaySourceArgs,
    /// What stands for the recorded base; the battle node, for a source with no API calls
    #[arg(long, value_name = "URL")]
    target: Target,
    /// Register each player's account first
    #[arg(long)]
    signup: bool,
    /// Send this udid, viewer_id, steam_id, ticket, or other field or header; repeat it for the next player
    #[arg(long, value_name = "FIELD=VALUE")]
    set: Vec<String>,
    /// How long to wait for an answer, a push or an ack
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_timeout)]
    timeout: Duration,
    /// Keep the recorded pauses: 1 is the recorded pace, 2 twice as fast [default: no pauses]
    #[arg(long, value_name = "FACTOR")]
    speed: Option<Speed>,
    /// Also trust this certificate: PEM or DER, a CA or a server's own
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    upstream_ca: Vec<PathBuf>,
    /// Print each finding as a line of JSON, and no steps
    #[arg(long)]
    json: bool,
    /// Write a JUnit XML report, with a test a step
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    junit: Option<PathBuf>,
    #[command(flatten)]
    comparison: ComparisonArgs,
    #[command(flatten)]
    decoders: DecoderArgs,
}

/// Parses `--timeout`. A bare number is seconds.
fn parse_timeout(text: &str) -> Result<Duration, String> {
    let default_unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    let timeout = text::parse_duration(&format!("{text}{default_unit}"))?;
    if !ALLOWED_TIMEOUTS.contains(&timeout) {
        return Err("it must be from 1ms to 24h".into());
    }
    Ok(timeout)
}

/// The results of the steps that have been played so far.
#[derive(Default)]
struct StepResults {
    /// A case for each step, in order.
    cases: Vec<TestCase>,
    /// The findings that `--ignore` or `--baseline` suppressed.
    suppressed: Findings,
    /// How many responses could not be compared, because their recorded body is incomplete.
    uncompared_bodies: u64,
}

impl StepResults {
    /// Checks a step's outcome, and returns the test case that it becomes.
    fn add(&mut self, outcome: &StepOutcome, checker: &OutcomeChecker) -> &TestCase {
        let mut findings = checker.findings(outcome);
        for finding in findings.extract_if(.., |finding| checker.comparer().is_suppressed(finding)) {
            add_distinct(&mut self.suppressed, &finding);
        }
        if OutcomeChecker::lacks_expected_body(outcome) {
            self.uncompared_bodies += 1;
        }

        let number = self.cases.len() + 1;
        let name = format!("{number:03} {} {}", outcome.kind.as_str(), checker.scrub_text(&outcome.recorded.name));
        let class = match outcome.player {
            Some(player) => format!("player {player}"),
            None => "client".into(),
        };
        let skipped = match &outcome.result {
            StepResult::Skipped(why) => Some(checker.scrub_text(why)),
            _ => None,
        };
        log::info!("replayed a step", number = number, findings = findings.len(), skipped = skipped.is_some());
        self.cases.push(TestCase { class, name, took: outcome.took, findings, skipped });
        &self.cases[number - 1]
    }
}

impl VerifyCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let games = self.decoders.load_games()?;
        let comparer = self.comparison.comparer(&games)?;
        let options = self.client_options(global)?;
        let (script, _source) = self.recording.read_script(global, &games)?;
        let set_values: Vec<&str> = options.set.iter().map(|(_, value)| value.as_str()).collect();
        let checker = OutcomeChecker::new(&script, comparer, &set_values)?;

        let started = Instant::now();
        let mut results = StepResults::default();
        let mut out = BufferedStdout::new();
        let mut on_step = |outcome: StepOutcome| {
            let case = results.add(&outcome, &checker);
            if !self.json {
                write_step(&mut out, case)?;
            }
            Ok(())
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime
            .block_on(client::play(&script, &options, &mut on_step))
            .map_err(|error| anyhow!(checker.scrub_text(&format!("{error:#}"))))
            .with_context(|| format!("cannot verify {}", self.recording.label()))?;
        // Dropping the runtime would wait for any name that is slow to resolve.
        runtime.shutdown_background();
        drop(out);

        self.report(&results, checker.comparer(), started.elapsed())
    }

    fn client_options(&self, global: &GlobalArgs) -> Result<ClientOptions> {
        let mut set = Vec::new();
        for pair in &self.set {
            // The error must not show a value, which may be a ticket.
            let (field, value) = pair.split_once('=').context("a --set is FIELD=VALUE, such as steam_id=1")?;
            set.push((field.trim().into(), value.into()));
        }

        let mut trusted = self.upstream_ca.clone();
        // The local CA is trusted too, so that `serve` and `capture` can be the target.
        if let Ok(folder) = global.certs_folder()
            && let Ok(Some(ca)) = Ca::find(&folder)
        {
            trusted.push(ca.path());
        }

        Ok(ClientOptions {
            target: self.target.clone(),
            trusted,
            timeout: self.timeout,
            speed: self.speed.unwrap_or_default(),
            signup: self.signup,
            set,
        })
    }

    /// Prints the distinct findings and the summary, and writes any baseline and JUnit report.
    fn report(&self, results: &StepResults, comparer: &ShapeComparer, elapsed: Duration) -> Result<ExitStatus> {
        let mut distinct = Findings::default();
        let mut skips_by_reason: IndexMap<&str, u64> = IndexMap::new();
        let mut played = 0;
        for case in &results.cases {
            for finding in &case.findings {
                add_distinct(&mut distinct, finding);
            }
            match &case.skipped {
                Some(why) => *skips_by_reason.entry(why).or_default() += 1,
                None => played += 1,
            }
        }
        ensure!(played > 0, "no step could be played: {}", skips_by_reason.keys().next().unwrap_or(&"there is none"));

        let mut found = distinct.list().to_vec();
        self.comparison.move_to_new_baseline(&mut found)?;
        if let Some(path) = &self.junit {
            let xml = junit::render(&self.recording.label(), &results.cases);
            files::write_output(path, xml).with_context(|| format!("cannot write {}", path.display()))?;
        }

        if !self.json && !found.is_empty() {
            let mut out = BufferedStdout::new();
            writeln!(out)?;
            out.flush()?;
        }
        findings::print(&found, self.json)?;

        let mut skipped = Vec::new();
        for (why, steps) in skips_by_reason {
            skipped.push(SkippedCheck::new(text::pluralize(steps, "step"), why));
        }
        skipped.extend(distinct.overflow());
        if results.uncompared_bodies > 0 {
            let why = "only its result was compared, since its recorded body is not all there";
            skipped.push(SkippedCheck::new(text::pluralize(results.uncompared_bodies, "answer"), why));
        }

        comparison_args::report_stale_baseline(results.suppressed.list(), comparer);
        let known = comparison_args::describe_suppressed(results.suppressed.list());
        let scope = format!("in {} ({}){known}", text::pluralize(played, "step"), text::format_duration(elapsed));
        findings::print_summary(&found, &scope, &skipped);
        Ok(ExitStatus::success_if(found.is_empty()))
    }
}

/// Adds a finding. A repeat of an earlier one only adds to that one's count and records.
fn add_distinct(distinct: &mut Findings, finding: &Finding) {
    let cause = (&finding.name, finding.dir, &finding.path);
    let mut finding = finding.clone();
    if distinct.contains(finding.rule, cause) {
        finding.details.clear();
    }
    distinct.add(cause, finding);
}

fn write_step(out: &mut BufferedStdout, case: &TestCase) -> io::Result<()> {
    let (verdict, remark) = if let Some(why) = &case.skipped {
        (out.paint(WARNING, "skip"), why.clone())
    } else if case.findings.is_empty() {
        (out.paint(SUCCESS, "ok  "), text::format_duration(case.took))
    } else {
        let labels: Vec<String> = case.findings.iter().map(rule_and_path).collect();
        (out.paint(ERROR, "FAIL"), labels.join(", "))
    };
    let name = text::clip(&case.name, MAX_CELL_WIDTH);
    let remark = out.paint(DIM, text::clip(&remark, MAX_CELL_WIDTH));
    writeln!(out, "{verdict}  {}  {name:<44}  {remark}", case.class)?;
    out.flush()
}

fn rule_and_path(finding: &Finding) -> String {
    format!("{} {}", finding.rule, finding.path.as_deref().unwrap_or_default()).trim_end().to_owned()
}
