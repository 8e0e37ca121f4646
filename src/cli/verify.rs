use std::{
    io::{self, Write},
    path::PathBuf,
    time::{Duration, Instant},
};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, ValueHint};

use super::{
    DecoderArgs, ExitStatus, GlobalArgs,
    findings::{self, ComparisonArgs},
    output::{BufferedStdout, DIM, ERROR, WARNING},
    replay_source::ReplaySourceArgs,
};
use crate::{
    analyse::ShapeComparer,
    ca::Ca,
    files,
    model::{Finding, Findings, SkippedCheck, text},
    replay::{
        OutcomeChecker, Speed,
        client::{self, StepOutcome, StepResult, Target},
        junit::{self, TestCase},
    },
};

const GOOD: Style = AnsiColor::Green.on_default();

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
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = timeout)]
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
    tolerance: ComparisonArgs,
    #[command(flatten)]
    decoders: DecoderArgs,
}

/// A bare number is seconds.
fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = text::parse_duration(&if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.into() })?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    allowed.contains(&timeout).then_some(timeout).ok_or_else(|| "it must be from 1ms to 24h".into())
}

impl VerifyCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let (games, label) = (self.decoders.load_games()?, self.recording.label());
        let (comparison, options) = (self.tolerance.comparison(&games)?, self.options(places)?);
        let (script, _source) = self.recording.script(places, &games)?;
        let given: Vec<&str> = options.set.iter().map(|(_, value)| value.as_str()).collect();
        let judge = OutcomeChecker::new(&script, comparison, &given)?;
        let started = Instant::now();
        let (mut cases, mut known, mut out) = (Vec::new(), Findings::default(), BufferedStdout::new());
        let mut unjudged_bodies = 0;
        let mut report = |outcome: StepOutcome| {
            let mut findings = judge.findings(&outcome);
            for finding in findings.extract_if(.., |finding| judge.comparison().is_suppressed(finding)) {
                add_distinct(&mut known, &finding);
            }
            let case = TestCase {
                class: outcome.player.map_or("client".into(), |number| format!("player {number}")),
                name: format!(
                    "{:03} {} {}",
                    cases.len() + 1,
                    outcome.kind.as_str(),
                    judge.scrub_text(&outcome.recorded.name)
                ),
                took: outcome.took,
                findings,
                skipped: if let StepResult::Skipped(why) = &outcome.result {
                    Some(judge.scrub_text(why))
                } else {
                    None
                },
            };
            unjudged_bodies += u64::from(OutcomeChecker::lacks_expected_body(&outcome));
            if !self.json {
                write_step(&mut out, &case)?;
            }
            cases.push(case);
            Ok(())
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime
            .block_on(client::play(&script, &options, &mut report))
            .map_err(|error| anyhow!(judge.scrub_text(&format!("{error:#}"))))
            .with_context(|| format!("cannot verify {label}"))?;
        // A name that is slow to resolve would hold it up.
        runtime.shutdown_background();
        drop(out);
        self.conclude(&cases, unjudged_bodies, known.list(), judge.comparison(), started.elapsed())
    }

    fn options(&self, places: &GlobalArgs) -> Result<client::ClientOptions> {
        // The error must not show a value, which may be a ticket.
        let field = |pair: &String| pair.split_once('=').map(|(field, value)| (field.trim().into(), value.into()));
        let set =
            self.set.iter().map(field).collect::<Option<_>>().context("a --set is FIELD=VALUE, such as steam_id=1")?;
        // So that `serve` and `capture` can be its target.
        let ours = places.certs_folder().and_then(|folder| Ca::find(&folder)).ok().flatten().map(|ca| ca.path());
        Ok(client::ClientOptions {
            target: self.target.clone(),
            trusted: self.upstream_ca.iter().cloned().chain(ours).collect(),
            timeout: self.timeout,
            speed: self.speed.unwrap_or_default(),
            signup: self.signup,
            set,
        })
    }

    fn conclude(
        &self,
        cases: &[TestCase],
        unjudged_bodies: u64,
        known: &[Finding],
        comparison: &ShapeComparer,
        took: Duration,
    ) -> Result<ExitStatus> {
        let (mut distinct, mut skipped) = (Findings::default(), indexmap::IndexMap::<&str, u64>::new());
        for case in cases {
            case.findings.iter().for_each(|finding| add_distinct(&mut distinct, finding));
            case.skipped.iter().for_each(|why| *skipped.entry(why).or_default() += 1);
        }
        let played = cases.len() as u64 - skipped.values().sum::<u64>();
        ensure!(played > 0, "no step could be played: {}", skipped.keys().next().unwrap_or(&"there is none"));
        let mut found = distinct.list().to_vec();
        self.tolerance.accept(&mut found)?;
        if let Some(path) = &self.junit {
            files::write_output(path, junit::render(&self.recording.label(), cases))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        if !self.json && !found.is_empty() {
            let mut out = BufferedStdout::new();
            writeln!(out)?;
            out.flush()?;
        }
        findings::print(&found, self.json)?;
        let skipped = skipped.into_iter().map(|(why, steps)| SkippedCheck::new(text::pluralize(steps, "step"), why));
        let mut unchecked: Vec<SkippedCheck> = skipped.chain(distinct.overflow()).collect();
        if unjudged_bodies > 0 {
            let why = "only its result was compared, since its recorded body is not all there";
            unchecked.push(SkippedCheck::new(text::pluralize(unjudged_bodies, "answer"), why));
        }
        let known = findings::account_for(known, comparison);
        findings::summarise(
            &found,
            &format!("in {} ({}){known}", text::pluralize(played, "step"), text::format_duration(took)),
            &unchecked,
        );
        Ok(ExitStatus::success_if(found.is_empty()))
    }
}

/// One that comes again adds to the first one's count and records.
fn add_distinct(distinct: &mut Findings, finding: &Finding) {
    let cause = (&finding.name, finding.dir, &finding.path);
    let mut finding = finding.clone();
    if distinct.contains(finding.rule, cause) {
        finding.details.clear();
    }
    distinct.add(cause, finding);
}

fn write_step(out: &mut BufferedStdout, case: &TestCase) -> io::Result<()> {
    let faults =
        case.findings.iter().map(|finding| format!("{} {}", finding.rule, finding.path.as_deref().unwrap_or_default()));
    let (style, verdict, remark) = match &case.skipped {
        Some(why) => (WARNING, "skip", why.clone()),
        None if case.findings.is_empty() => (GOOD, "ok  ", text::format_duration(case.took)),
        None => (ERROR, "FAIL", faults.map(|fault| fault.trim_end().to_owned()).collect::<Vec<_>>().join(", ")),
    };
    let (verdict, remark) = (out.paint(style, verdict), out.paint(DIM, text::clip(&remark, 100)));
    let name = text::clip(&case.name, 100);
    writeln!(out, "{verdict}  {}  {name:<44}  {remark}", case.class)?;
    out.flush()
}
