//! Chooses among recorded calls that have one endpoint, query and body, by their player, host and headers.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{
    conditional_requests::{self, Conditions},
    match_key,
};
use crate::{
    model::{HttpHead, Protocol, Record},
    replay::{Script, incomplete_payloads},
};

/// Headers that often choose an answer without being named in `Vary`. Every `X-` header counts too.
const HINT_HEADERS: [&str; 5] =
    ["accept", "accept-language", "authorization", "origin", "access-control-request-method"];

/// Recorded calls with one match key, grouped by what else may have made the server answer them differently.
pub(super) struct Variants {
    /// The headers that any of the responses names in `Vary`, in lower case.
    vary: BTreeSet<String>,
    /// The steps of each variant, in their recorded order.
    steps: IndexMap<VariantKey, Vec<usize>>,
}

/// What the calls of one variant have in common.
#[derive(PartialEq, Eq, Hash)]
struct VariantKey {
    seat: usize,
    host: String,
    conditions: Conditions,
    hints: Vec<Hint>,
    scope: ResponseScope,
}

/// The name and value of a header or field. A live request gets the answers with which it shares the most.
type Hint = (String, Vec<u8>);

/// Which requests a recorded response can answer.
#[derive(PartialEq, Eq, Hash)]
enum ResponseScope {
    /// Every request.
    Any,
    /// The requests with the recorded range and validators, or a range within the response's.
    Conditional { status: u16, range_and_version: Vec<u8> },
    /// No request, since the response's body is not all in the recording.
    Incomplete,
}

impl Variants {
    /// Groups `calls`, which are the positions of steps that have a response.
    pub(super) fn new(script: &Script, calls: &[usize], ignore: &[String]) -> Self {
        let responses = calls.iter().filter_map(|&call| script.steps[call].response()?.http.as_ref());
        let vary = responses.flat_map(|head| head.header_list_items("vary")).map(str::to_ascii_lowercase).collect();
        let mut variants = Self { vary, steps: IndexMap::new() };
        for &call in calls {
            let step = &script.steps[call];
            let variant = VariantKey {
                seat: step.seat,
                host: step.record.host.clone(),
                conditions: step.record.http.as_ref().map(Conditions::of).unwrap_or_default(),
                hints: variants.hints(&step.record, ignore),
                scope: step
                    .response()
                    .map_or(ResponseScope::Incomplete, |response| ResponseScope::of(&step.record, response)),
            };
            variants.steps.entry(variant).or_default().push(call);
        }
        variants
    }

    /// Returns the steps of each variant that fits a live request best, or why none can answer it. All are of one
    /// seat, which is `seat` if that has any.
    pub(super) fn best_for(
        &self,
        script: &Script,
        request: &Record,
        seat: Option<usize>,
        ignore: &[String],
    ) -> Result<Vec<&[usize]>, String> {
        let live = request.http.clone().unwrap_or_default();
        let conditions = Conditions::of(&live);
        let hints = self.hints(request, ignore);

        let mut usable = Vec::new();
        for (variant, steps) in &self.steps {
            let can_answer = match variant.scope {
                ResponseScope::Any => true,
                ResponseScope::Incomplete => false,
                ResponseScope::Conditional { .. } => {
                    let response = script.steps[steps[0]].response().and_then(|response| response.http.as_ref());
                    variant.conditions.are_repeated_by(&conditions)
                        || response.is_some_and(|response| conditional_requests::covers_range(response, &live))
                }
            };
            if can_answer {
                usable.push((variant, steps.as_slice()));
            }
        }
        let Some(&(first, _)) = usable.first() else { return Err(self.why_unusable(script)) };

        // A request that only another player made gets that player's answers.
        let seat = seat.filter(|&seat| usable.iter().any(|(variant, _)| variant.seat == seat)).unwrap_or(first.seat);
        usable.retain(|(variant, _)| variant.seat == seat);
        let rank = |variant: &VariantKey| {
            let shared_hints = variant.hints.iter().filter(|hint| hints.contains(hint)).count();
            (variant.host == request.host, variant.conditions.are_repeated_by(&conditions), shared_hints)
        };
        let best = usable.iter().map(|(variant, _)| rank(variant)).max();
        usable.retain(|(variant, _)| Some(rank(variant)) == best);
        Ok(usable.into_iter().map(|(_, steps)| steps).collect())
    }

    fn hints(&self, request: &Record, ignore: &[String]) -> Vec<Hint> {
        let mut hints = match_key::account_fields(request);
        if let Some(head) = &request.http {
            for name in &self.vary {
                hints.push((name.clone(), head.raw_header_values(name).collect::<Vec<_>>().join(&b',')));
            }
            for (name, value) in head.raw_headers() {
                let name = String::from_utf8_lossy(name).to_ascii_lowercase();
                if name.starts_with("x-") || HINT_HEADERS.contains(&name.as_str()) {
                    hints.push((name, value.to_vec()));
                }
            }
        }
        hints.retain(|(name, _)| !ignore.iter().any(|ignored| ignored.eq_ignore_ascii_case(name)));
        hints
    }

    fn why_unusable(&self, script: &Script) -> String {
        let responses = || self.steps.values().filter_map(|steps| script.steps[steps[0]].response());
        for response in responses() {
            if let Some(why) = incomplete_payloads::why_incomplete(response) {
                return format!("its answer is record {}, whose body is not all there ({why})", response.id);
            }
        }
        let (id, status) = responses().next().map(|response| (response.id, response.status())).unwrap_or_default();
        let status = status.unwrap_or_default();
        format!("it was recorded only with another range or other validators, such as for record {id} (a {status})")
    }
}

impl ResponseScope {
    fn of(request: &Record, response: &Record) -> Self {
        // A gRPC call that had not ended is played as far as it went.
        if incomplete_payloads::why_incomplete(response).is_some()
            && request.protocol != Protocol::GRPC
            && !incomplete_payloads::is_open_event_stream(response)
        {
            return Self::Incomplete;
        }
        match (&request.http, &response.http) {
            (Some(request), Some(response)) if conditional_requests::is_conditional(request, response) => {
                Self::Conditional {
                    status: response.status.unwrap_or_default(),
                    range_and_version: range_and_version(response),
                }
            }
            _ => Self::Any,
        }
    }
}

/// Returns the headers that tell one partial response from another, joined.
fn range_and_version(response: &HttpHead) -> Vec<u8> {
    let names = ["content-range", "etag", "last-modified"];
    names.map(|name| response.raw_header_values(name).next().unwrap_or_default()).join(&b'\n')
}
