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
    global_args::GlobalArgs,
    output::{BufferedStdout, DIM, ERROR, SUCCESS, WARNING},
    print_findings,
    replay_source::ReplaySourceArgs,
};
use crate::{
    analyse::ShapeComparer,
    ca::Ca,
    decode::Games,
    files, log,
    model::{Finding, Findings, SkippedCheck, text},
    replay::{
        OutcomeChecker, Speed,
        causes::{self, StepFindings},
        client::{self, CheckedRun, ClientOptions, StepOutcome, StepResult, Target},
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

/// The results of a run.
#[derive(Default)]
struct RunResults {
    /// A case for each step, in order. Once the run is over, one follows for each finding of `check`'s rules.
    cases: Vec<TestCase>,
    /// The findings of each step. They go to its case once the run has shown which of them have another cause.
    steps: Vec<StepFindings>,
    /// The findings that `--ignore` or `--baseline` suppressed.
    suppressed: Findings,
    /// How many responses could not be compared, because their recorded body is incomplete.
    uncompared_bodies: u64,
    /// By reason, how many steps were not played.
    skips: IndexMap<String, u64>,
    /// What `check`'s rules could not judge.
    skipped_checks: Vec<SkippedCheck>,
}

/// How a step went, as far as is known when it has been played.
enum Verdict {
    Passed,
    Skipped(String),
    /// It has only findings that are suppressed.
    Known(String),
    /// A push did not come. The end of the run may show why.
    Missing(String),
    Failed(String),
}

impl RunResults {
    /// Checks a step's outcome, and adds the test case that it becomes.
    fn add_step(&mut self, outcome: &StepOutcome, checker: &OutcomeChecker) -> Verdict {
        let mut findings = checker.findings(outcome);
        let suppressed = self.take_suppressed(&mut findings, checker);
        if OutcomeChecker::lacks_expected_body(outcome) {
            self.uncompared_bodies += 1;
        }

        let number = self.cases.len() + 1;
        let name = format!("{number:03} {} {}", outcome.kind.as_str(), checker.scrub_text(&outcome.recorded.name));
        let class = match outcome.player {
            Some(player) => format!("player {player}"),
            None => "client".into(),
        };
        let step = StepFindings::new(outcome, findings);
        let mut skipped = None;
        let verdict = if let StepResult::Skipped(why) = &outcome.result {
            let why = checker.scrub_text(why);
            *self.skips.entry(why.clone()).or_default() += 1;
            skipped = Some(why.clone());
            Verdict::Skipped(why)
        } else if step.findings.is_empty() && suppressed.is_empty() {
            Verdict::Passed
        } else if step.findings.is_empty() {
            skipped = step.is_missing_push().then(|| "the push is missing, which is known".into());
            Verdict::Known(rules_and_paths(&suppressed))
        } else if step.is_missing_push() {
            Verdict::Missing(rules_and_paths(&step.findings))
        } else {
            Verdict::Failed(rules_and_paths(&step.findings))
        };

        log::info!("replayed a step", number = number, findings = step.findings.len(), skipped = skipped.is_some());
        self.cases.push(TestCase { class, name, took: outcome.took, findings: Vec::new(), skipped });
        self.steps.push(step);
        verdict
    }

    /// Adds what `check`'s rules found in the run, and gives each step the findings that those do not explain.
    fn finish(&mut self, checked: CheckedRun, games: &Games, checker: &OutcomeChecker) {
        self.skipped_checks = checked.skipped.into_iter().filter(causes::is_about_relay).collect();
        let mut found = causes::join(games, checked.findings, &mut self.steps);
        for (case, step) in self.cases.iter_mut().zip(&mut self.steps) {
            case.findings = std::mem::take(&mut step.findings);
            if let Some(cause) = step.cause {
                case.skipped = Some(format!("it went wrong because of {cause}"));
            }
        }

        for finding in &mut found {
            finding.scrub_quotes(&|quoting| {
                quoting.name = checker.scrub_text(&quoting.name);
                quoting.message = checker.scrub_text(&quoting.message);
            });
        }
        self.take_suppressed(&mut found, checker);
        for finding in found {
            let name = format!("{} {}", finding.rule, finding.name);
            let findings = vec![finding];
            self.cases.push(TestCase { class: "check".into(), name, took: Duration::ZERO, findings, skipped: None });
        }
    }

    /// Takes the suppressed findings out of `findings`, counts them, and returns them.
    fn take_suppressed(&mut self, findings: &mut Vec<Finding>, checker: &OutcomeChecker) -> Vec<Finding> {
        let is_suppressed = |finding: &mut Finding| checker.comparer().is_suppressed(finding);
        let suppressed: Vec<Finding> = findings.extract_if(.., is_suppressed).collect();
        for finding in &suppressed {
            add_distinct(&mut self.suppressed, finding);
        }
        suppressed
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
        let mut results = RunResults::default();
        let mut out = BufferedStdout::new();
        let mut on_step = |outcome: StepOutcome| {
            let verdict = results.add_step(&outcome, &checker);
            if !self.json
                && let Some(case) = results.cases.last()
            {
                write_step(&mut out, case, verdict)?;
            }
            Ok(())
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let checked = runtime
            .block_on(client::play(&script, &options, &mut on_step))
            .map_err(|error| anyhow!(checker.scrub_text(&format!("{error:#}"))))
            .with_context(|| format!("cannot verify {}", self.recording.label()))?;
        // Dropping the runtime would wait for any name that is slow to resolve.
        runtime.shutdown_background();
        drop(out);

        results.finish(checked, &games, &checker);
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
    fn report(&self, results: &RunResults, comparer: &ShapeComparer, elapsed: Duration) -> Result<ExitStatus> {
        let played = results.steps.len() as u64 - results.skips.values().sum::<u64>();
        let first_skip = results.skips.keys().next().map_or("there is none", String::as_str);
        ensure!(played > 0, "no step could be played: {first_skip}");

        let (steps, checks) = results.cases.split_at(results.steps.len());
        let mut distinct = Findings::default();
        for finding in steps.iter().flat_map(|case| &case.findings) {
            add_distinct(&mut distinct, finding);
        }
        let mut found = distinct.list().to_vec();
        found.extend(checks.iter().flat_map(|case| case.findings.clone()));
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
        print_findings::print(&found, self.json)?;

        let mut skipped = Vec::new();
        for (why, &steps) in &results.skips {
            skipped.push(SkippedCheck::new(text::pluralize(steps, "step"), why));
        }
        skipped.extend(results.skipped_checks.iter().cloned());
        skipped.extend(distinct.overflow());
        if results.uncompared_bodies > 0 {
            let why = "only its result was compared, since its recorded body is not all there";
            skipped.push(SkippedCheck::new(text::pluralize(results.uncompared_bodies, "answer"), why));
        }

        comparison_args::report_stale_baseline(results.suppressed.list(), comparer);
        let known = comparison_args::describe_suppressed(results.suppressed.list());
        let scope = format!("in {} ({}){known}", text::pluralize(played, "step"), text::format_duration(elapsed));
        print_findings::print_summary(&found, &scope, &skipped);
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

fn write_step(out: &mut BufferedStdout, case: &TestCase, verdict: Verdict) -> io::Result<()> {
    let (style, word, remark) = match verdict {
        Verdict::Passed => (SUCCESS, "ok", text::format_duration(case.took)),
        Verdict::Skipped(why) => (WARNING, "skip", why),
        Verdict::Known(labels) => (WARNING, "known", labels),
        Verdict::Missing(labels) => (ERROR, "MISS", labels),
        Verdict::Failed(labels) => (ERROR, "FAIL", labels),
    };
    let word = out.paint(style, format_args!("{word:<5}"));
    let name = text::clip(&case.name, MAX_CELL_WIDTH);
    let remark = out.paint(DIM, text::clip(&remark, MAX_CELL_WIDTH));
    writeln!(out, "{word} {}  {name:<44}  {remark}", case.class)?;
    out.flush()
}

fn rules_and_paths(findings: &[Finding]) -> String {
    let label = |finding: &Finding| {
        format!("{} {}", finding.rule, finding.path.as_deref().unwrap_or_default()).trim_end().to_owned()
    };
    findings.iter().map(label).collect::<Vec<String>>().join(", ")
}
