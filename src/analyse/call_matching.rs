//! Matches a source's calls with a reference's by what they asked for, so that `diff --exact` compares like with like.
//!
//! Two requests for the same thing still differ in tokens and times. So a parameter counts only if it is named like an
//! id, or if both recordings sent one of its values.

use std::{cmp::Reverse, collections::BTreeMap, hash::BuildHasher, sync::Arc};

use foldhash::{HashMap, HashSet, quality::FixedState};
use indexmap::IndexSet;

use super::{
    compared_values_path::ExactPath, id_detection::is_id_field, quotable_records::Example,
    secret_scan_sample::decoded_size, value_diff::compare_values, value_diffs_by_path::ValueChanges,
};
use crate::model::{BodyPath, Dir, JsonRef, JsonType, Record, RecordId, SkippedCheck, fold_key, text};

/// The most memory that a reference's distinct calls may take. Further ones are only counted.
const MAX_REFERENCE_BYTES: usize = 128 << 20;

/// About how much memory a call takes for each parameter, and for itself.
const BYTES_PER_PARAMETER: usize = 96;

/// How many of the reference's newest answers to one request a source's answer is compared with.
const MAX_VERSIONS_COMPARED: usize = 8;

/// The parameters that say who asks or when, and not for what, as [`fold_key`] spells them.
const VOLATILE_KEYS: [&str; 8] = ["", "t", "ts", "sid", "uid", "sig", "sign", "rand"];

/// The ends of other such parameters' names.
const VOLATILE_ENDINGS: [&str; 23] = [
    "token",
    "ticket",
    "session",
    "sessionid",
    "signature",
    "hash",
    "checksum",
    "nonce",
    "time",
    "timestamp",
    "seq",
    "sequence",
    "version",
    "requestid",
    "transactionid",
    "viewerid",
    "userid",
    "playerid",
    "accountid",
    "steamid",
    "deviceid",
    "udid",
    "uuid",
];

/// The hash of each of a request's values, by the path to it.
type Parameters = BTreeMap<String, u64>;

/// A reference's answers that have a value under an `--exact` path, with their requests.
pub(super) struct ReferenceCalls<'a> {
    paths: &'a [ExactPath],
    by_name: HashMap<String, NamedCalls>,
    requests: PendingRequests,
    bytes: usize,
    past_limit: u64,
}

/// The reference's calls of one name.
#[derive(Default)]
struct NamedCalls {
    /// Each distinct answer, by the hash of its values.
    answers: HashMap<u64, Arc<Example>>,
    /// The time of the latest call, by its parameters and the hash of its answer's values.
    calls: HashMap<(Parameters, u64), i64>,
    /// The values that the reference sent for each parameter.
    sent_values: HashMap<String, HashSet<u64>>,
    /// The parameters that a request must agree in to match.
    significant: HashSet<String>,
}

impl NamedCalls {
    /// What a request asked for: a hash of its significant parameters.
    fn request_key(&self, parameters: &Parameters) -> u64 {
        let significant = parameters.iter().filter(|(path, _)| self.significant.contains(*path));
        FixedState::default().hash_one(significant.collect::<Vec<_>>())
    }

    /// The distinct answers to each request, newest first.
    fn answers_by_request(&self) -> HashMap<u64, IndexSet<u64>> {
        let mut calls: Vec<_> = self.calls.iter().collect();
        calls.sort_by_key(|&((_, answer), &time)| Reverse((time, self.answers[answer].record.id)));
        let mut answers: HashMap<u64, IndexSet<u64>> = HashMap::default();
        for ((parameters, answer), _) in calls {
            answers.entry(self.request_key(parameters)).or_default().insert(*answer);
        }
        answers
    }
}

impl<'a> ReferenceCalls<'a> {
    pub(super) fn new(paths: &'a [ExactPath]) -> Self {
        Self { paths, by_name: HashMap::default(), requests: PendingRequests::default(), bytes: 0, past_limit: 0 }
    }

    /// Takes the reference's next record.
    pub(super) fn add_reference(&mut self, record: &Record) {
        let request = self.requests.pair(record);
        let paths = paths_in(self.paths, record);
        if paths.is_empty() {
            return;
        }
        let call = (parameters_of(request.as_ref()), hash_values(record, &paths));
        if let Some(time) = self.by_name.get_mut(&record.name).and_then(|named| named.calls.get_mut(&call)) {
            *time = record.time.nanos().max(*time);
            return;
        }
        if self.bytes > MAX_REFERENCE_BYTES {
            self.past_limit += 1;
            return;
        }

        let named = self.by_name.entry(record.name.clone()).or_default();
        let (parameters, answer) = &call;
        named.answers.entry(*answer).or_insert_with(|| {
            self.bytes += decoded_size(record);
            Example::new(record, 0)
        });
        for (path, value) in parameters {
            named.sent_values.entry(path.clone()).or_default().insert(*value);
        }
        self.bytes += (parameters.len() + 1) * BYTES_PER_PARAMETER;
        named.calls.insert(call, record.time.nanos());
    }

    /// Takes the next record of the first reading of the source, which shows the parameters that count.
    pub(super) fn observe_source(&mut self, record: &Record) {
        if record.dir != Dir::Up {
            return;
        }
        let Some(named) = self.by_name.get_mut(&record.name) else { return };
        for (path, value) in parameters_of(Some(record)) {
            let Some(sent) = named.sent_values.get(&path) else { continue };
            if sent.contains(&value) || is_id_field(path.rsplit('/').next().unwrap_or_default()) {
                named.significant.insert(path);
            }
        }
    }

    /// Reads the source a second time, and compares each answer with the reference's answers to the same request.
    pub(super) fn compare(self, source: impl Iterator<Item = Record>) -> ValueChanges {
        let answers_by_name: HashMap<_, _> =
            self.by_name.iter().map(|(name, named)| (name, named.answers_by_request())).collect();
        let mut changes = ValueChanges::default();
        let mut requests = PendingRequests::default();
        let mut unmatched = 0;
        for record in source {
            let request = requests.pair(&record);
            if record.dir != Dir::Down || record.body.json().is_none() || !record.has_whole_payload() {
                continue;
            }
            let named = self.by_name.get(&record.name);
            let answers = named.and_then(|named| {
                answers_by_name[&record.name].get(&named.request_key(&parameters_of(request.as_ref())))
            });
            let own_paths = paths_in(self.paths, &record);
            let (Some(named), Some(answers)) = (named, answers) else {
                unmatched += u64::from(!own_paths.is_empty());
                continue;
            };
            if !answers.contains(&hash_values(&record, &own_paths)) {
                let versions = answers.iter().map(|answer| &named.answers[answer]);
                self.compare_versions(versions, &record, &mut changes);
            }
        }

        if unmatched > 0 {
            let what = format!("the values of {}", text::pluralize(unmatched, "call"));
            changes.skipped.push(SkippedCheck::new(what, "the reference has none for the same request"));
        }
        if self.past_limit > 0 {
            let what = format!("the values of {} of the reference", text::pluralize(self.past_limit, "call"));
            let why = format!("past the limit of {}", text::format_size(MAX_REFERENCE_BYTES as u64));
            changes.skipped.push(SkippedCheck::new(what, why));
        }
        changes
    }

    /// Adds how `found` differs from the first of `versions`, unless it agrees with any of them.
    fn compare_versions<'e>(
        &self,
        versions: impl Iterator<Item = &'e Arc<Example>>,
        found: &Record,
        changes: &mut ValueChanges,
    ) {
        let mut newest = None;
        // An ack has its event's name, and so may a push.
        for version in versions.filter(|version| version.record.kind == found.kind).take(MAX_VERSIONS_COMPARED) {
            let expected = &version.record;
            let differences = compare_values(expected.node(), found.node(), &paths_in(self.paths, expected));
            if differences.is_empty() {
                return;
            }
            newest.get_or_insert((differences, version));
        }
        if let Some((differences, version)) = newest {
            changes.add(differences, version, found);
        }
    }
}

/// Those of `paths` at which a record has a value.
pub(super) fn paths_in<'p>(paths: &'p [ExactPath], record: &Record) -> Vec<&'p BodyPath> {
    paths.iter().filter(|exact| exact.is_in(record)).map(|exact| &exact.path).collect()
}

/// A hash that two records share only if they agree under `paths`.
fn hash_values(record: &Record, paths: &[&BodyPath]) -> u64 {
    let mut texts = Vec::new();
    for path in paths {
        // Within a list, a value belongs to its row's id, so the hash takes in all from the first list on.
        let mut value = record.node();
        for segment in path.segments() {
            match segment.exact_key().and_then(|key| value.get(key)) {
                Some(inner) => value = inner,
                None => break,
            }
        }
        texts.push(value.text());
    }
    FixedState::default().hash_one((record.kind, texts))
}

/// Holds each request, or event that asked for an ack, until its answer comes.
#[derive(Default)]
struct PendingRequests(HashMap<RecordId, Record>);

impl PendingRequests {
    /// Takes the next record. Returns its request, if it is an answer.
    fn pair(&mut self, record: &Record) -> Option<Record> {
        let pair = record.pair?;
        if record.is_answer() {
            return self.0.remove(&pair);
        }
        self.0.insert(record.id, record.clone());
        None
    }
}

/// A request's method, the parameters of its URL and the values of its body, without the volatile ones.
fn parameters_of(request: Option<&Record>) -> Parameters {
    let mut parameters = Parameters::new();
    let Some(request) = request else { return parameters };
    if let Some(http) = &request.http {
        parameters.insert("method".into(), FixedState::default().hash_one(&http.method));
        let query = http.target().split_once('?').map_or("", |(_, query)| query);
        for (key, value) in form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| !is_volatile(key)) {
            let hash = parameters.entry(format!("?/{key}")).or_default();
            *hash = FixedState::default().hash_one((*hash, &*value));
        }
    }
    add_parameters(request.node(), "", &mut parameters);
    if request.node().get("jsonrpc").is_some() {
        // JSON-RPC numbers its calls in this field.
        parameters.remove("/id");
    }
    parameters
}

fn add_parameters(value: JsonRef, path: &str, parameters: &mut Parameters) {
    if value.json_type() != JsonType::Object {
        let text = value.scalar_text().unwrap_or(value.text().into());
        parameters.insert(path.into(), FixedState::default().hash_one(&*text));
        return;
    }
    for (key, inner) in value.entries().filter(|(key, _)| !is_volatile(key)) {
        add_parameters(inner, &format!("{path}/{key}"), parameters);
    }
}

fn is_volatile(key: &str) -> bool {
    let key = fold_key(key);
    VOLATILE_KEYS.contains(&key.as_str()) || VOLATILE_ENDINGS.iter().any(|ending| key.ends_with(ending))
}
