//! Compares a recording with a reference, for `diff` and `verify`. Keys and types count everywhere, and values only
//! under the paths of `--exact`.

use anyhow::Result;
use foldhash::HashSet;
use indexmap::{IndexMap, IndexSet};

use super::{
    call_matching::{ReferenceCalls, paths_in},
    compared_values_path::{ExactPath, UnusedPaths},
    game_checks_trait::GameChecks,
    ignored_findings::{Baseline, IgnorePattern},
    message_shape_diff::MessageDiff,
    quotable_records::Example,
    scrubbed_quotes::Quoter,
    shapes_by_message::{MessageShape, RecordingShapes},
    value_diff::compare_values,
};
use crate::{
    decode::Games,
    model::{Dir, Finding, Protocol, Record, RuleId, SkippedCheck},
    scrub::Scrubber,
};

/// The settings with which messages are compared to a reference.
#[derive(Default)]
pub struct ShapeComparer {
    pub games: Games,
    /// Whether keys that the reference does not have are findings too.
    pub strict: bool,
    /// Whether findings quote values without scrubbing them.
    pub keep_secrets: bool,
    pub ignored: Vec<IgnorePattern>,
    /// The paths under which values must be equal too.
    pub exact: Vec<ExactPath>,
    pub baseline: Baseline,
    /// The secrets of a whole recording, for when only some of its records are compared.
    pub scrubber: Option<Scrubber>,
}

impl ShapeComparer {
    /// Reads a reference and a source for [`Self::compare_recordings`]. `recordings` returns the records of both, or of
    /// one that is compared with itself. With `--exact`, the source is read twice.
    pub fn read_recordings<Recordings, Records>(
        &self,
        recordings: impl Fn() -> Recordings,
    ) -> Result<Vec<RecordingShapes>>
    where
        Recordings: Iterator<Item = Records>,
        Records: Iterator<Item = Record>,
    {
        if self.exact.is_empty() {
            return Ok(recordings().map(RecordingShapes::from_records).collect());
        }
        let mut calls = ReferenceCalls::new(&self.exact);
        let mut unused_paths = UnusedPaths::new(&self.exact);
        let mut first_reading = recordings();
        let reference = first_reading.next().into_iter().flatten().inspect(|record| {
            unused_paths.observe(record);
            calls.add_reference(record);
        });
        let mut shapes = vec![RecordingShapes::from_records(reference)];
        unused_paths.ensure_none()?;

        if let Some(records) = first_reading.next() {
            let mut source = RecordingShapes::from_records(records.inspect(|record| calls.observe_source(record)));
            source.value_changes = calls.compare(recordings().skip(1).flatten());
            shapes.push(source);
        }
        Ok(shapes)
    }

    /// Adds to `findings` the values under `--exact` in which a record differs from the one that it should be like.
    pub fn add_value_findings(&self, reference: &Record, found: &Record, findings: &mut Vec<Finding>) {
        let differences = compare_values(reference.node(), found.node(), &paths_in(&self.exact, reference));
        if differences.is_empty() || found.is_body_unknown() {
            return;
        }
        let mut shapes = RecordingShapes::default();
        shapes.value_changes.add(differences, &Example::new(reference, 0), found);
        shapes.value_changes.report(&mut self.quoter(&RecordingShapes::default(), &shapes), findings);
    }

    /// Compares one record with the one that it should be like, whatever their names.
    ///
    /// Every finding cites `found`. Suppressed findings are returned too.
    pub fn compare_records(&self, reference: &Record, found: &Record) -> Vec<Finding> {
        let reference = shape_of_record(reference);
        let source = shape_of_record(found);
        match (&reference.messages()[..], &source.messages()[..]) {
            ([expected], [found]) => self.compare_messages(expected, found, &mut self.quoter(&reference, &source)),
            _ => Vec::new(),
        }
    }

    /// Compares each kind of message in `source` with the same kind in `reference`.
    ///
    /// Returns every finding, suppressed or not, and the checks that the kind of file that `source` is does not allow.
    pub fn compare_recordings(
        &self,
        reference: &RecordingShapes,
        source: &RecordingShapes,
    ) -> (Vec<Finding>, Vec<SkippedCheck>) {
        let mut quoter = self.quoter(reference, source);
        let mut findings = Vec::new();
        for found in source.messages() {
            if let Some(expected) = reference.counterpart(found) {
                if found.always_failed() && !expected.always_failed() {
                    findings.push(always_failed_finding(found, &quoter));
                }
                findings.extend(self.compare_messages(expected, found, &mut quoter));
            }
        }
        source.value_changes.report(&mut quoter, &mut findings);
        let skipped = report_missing_messages(reference, source, &quoter, &mut findings);
        (findings, skipped)
    }

    /// Whether `--ignore` or the baseline hides a finding.
    pub fn is_suppressed(&self, finding: &Finding) -> bool {
        self.ignored.iter().any(|pattern| pattern.matches(finding)) || self.baseline.contains(finding)
    }

    pub(super) fn quoter<'a>(&'a self, reference: &'a RecordingShapes, source: &'a RecordingShapes) -> Quoter<'a> {
        let mut quoter = Quoter::new(&self.games, self.keep_secrets, vec![reference, source]);
        quoter.outer_scrubber = self.scrubber.as_ref();
        quoter
    }

    fn compare_messages(&self, reference: &MessageShape, source: &MessageShape, quoter: &mut Quoter) -> Vec<Finding> {
        let game_checks = self.games.extension_for::<dyn GameChecks>(&reference.first().record);
        MessageDiff::new(reference, game_checks, self.strict, quoter).compare_with(source)
    }
}

/// The finding for a call that never succeeds. Its error may well have the shape of a real answer, or no body at all.
fn always_failed_finding(responses: &MessageShape, quoter: &Quoter) -> Finding {
    let name = quoter.message_name(responses);
    let sentence = format!("every {name} response is a failure, where the reference has one that succeeds");
    let finding = Finding::for_record(RuleId::RESULT_CODE, &responses.first().record, sentence);
    Finding { name, count: responses.failed_responses, ..finding }
}

fn shape_of_record(record: &Record) -> RecordingShapes {
    let mut shapes = RecordingShapes::default();
    shapes.add(record);
    shapes
}

/// A class of messages that another tool records either all of or none of, such as HTTP responses.
#[derive(PartialEq, Eq, Hash)]
struct MessageCategory<'a> {
    protocol: &'a Protocol,
    role: &'static str,
    /// The Socket.IO event.
    event: Option<&'a str>,
}

impl<'a> MessageCategory<'a> {
    fn of(message: &'a MessageShape) -> Self {
        Self { protocol: &message.protocol, role: message.role(), event: message.first().record.event.as_deref() }
    }

    fn describe(&self) -> String {
        match self.event {
            Some(event) => format!("{} {} ({event})", self.protocol, self.role),
            None => format!("{} {}", self.protocol, self.role),
        }
    }
}

/// Adds a finding for each message name that `reference` has and `source` lacks.
///
/// Another tool's file holds only some categories of message. The others are returned as a skipped check instead.
fn report_missing_messages(
    reference: &RecordingShapes,
    source: &RecordingShapes,
    quoter: &Quoter,
    findings: &mut Vec<Finding>,
) -> Vec<SkippedCheck> {
    let expected = reference.messages();
    let recorded: HashSet<MessageCategory> = source.messages().into_iter().map(MessageCategory::of).collect();
    let is_excerpt =
        !source.is_from_wire && expected.iter().any(|message| recorded.contains(&MessageCategory::of(message)));

    // A server only answers a client's heartbeats, and a client sends none in a match that is over at once.
    let is_too_short_for_heartbeats = has_client_heartbeat(reference) && !has_client_heartbeat(source);

    let mut missing_by_name: IndexMap<_, Vec<&MessageShape>> = IndexMap::new();
    let mut unrecorded = IndexSet::new();
    for message in expected {
        if source.has_seen(message) || (is_too_short_for_heartbeats && message.first().record.heartbeat) {
            continue;
        }
        let category = MessageCategory::of(message);
        if is_excerpt && !recorded.contains(&category) {
            unrecorded.insert(category.describe());
        } else {
            missing_by_name.entry((&message.protocol, &message.name)).or_default().push(message);
        }
    }
    for messages in missing_by_name.values() {
        findings.push(missing_message_finding(messages, quoter));
    }

    if unrecorded.is_empty() {
        return Vec::new();
    }
    let categories: Vec<String> = unrecorded.into_iter().collect();
    let why = format!("the source is another tool's file, and has no {}", categories.join(", "));
    vec![SkippedCheck::new(RuleId::MISSING_MESSAGE, why)]
}

fn has_client_heartbeat(shapes: &RecordingShapes) -> bool {
    shapes.messages().iter().any(|message| message.dir == Dir::Up && message.first().record.heartbeat)
}

/// One finding for all the missing `messages` of one name, such as a request and its response.
fn missing_message_finding(messages: &[&MessageShape], quoter: &Quoter) -> Finding {
    let first = messages[0];
    let name = quoter.message_name(first);
    let count = first.body.count();
    let roles: Vec<&str> = messages.iter().map(|message| message.role()).collect();
    let sentence = format!("there is no {name} {}; the reference has {count}", roles.join(" or "));

    let finding = Finding::for_record(RuleId::MISSING_MESSAGE, &first.first().record, sentence);
    let dir = if messages.len() == 1 { finding.dir } else { None };
    Finding { name, dir, count, ..finding }
}
