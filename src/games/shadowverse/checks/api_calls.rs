//! Checks the HTTP API for calls that failed, that were answered with nothing, or that were not answered at all.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashSet;

use super::{record_summary::RecordSummary, uploaded_error_logs};
use crate::{
    games::shadowverse::{
        api,
        result_and_state_codes::{MATCHING_ERROR, SESSION_ERROR},
    },
    model::{ConnectionId, Finding, FindingDetail, Findings, Kind, Record, RecordId, RuleId, Time, Transport, limits},
};

pub(super) const NO_ANSWER: RuleId = RuleId("no-answer");
pub(super) const EMPTY_ANSWER: RuleId = RuleId("empty-answer");
pub(super) const BAD_ANSWER: RuleId = RuleId("bad-answer");
pub(super) const LOST_SID: RuleId = RuleId("lost-sid");

/// How long a live capture waits for a response.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

/// How long a live capture waits for the next call to show what a bare `{}` meant.
const BARE_RESPONSE_GRACE: Duration = Duration::from_secs(3);

const MAX_WORKING_ENDPOINTS: usize = 1024;

/// For how many `SID`s a run of bare responses is remembered.
const MAX_BARE_RUNS: usize = 1024;

/// A run of bare responses is reported once it is this long.
const MAX_BARE_RUN_LENGTH: usize = 1024;

const ENVELOPE_HELP: &str =
    "the client needs {data_headers: {result_code: 1}, data: …} even where there is nothing to say";

const LOST_SID_HELP: &str = "a server learns a SID only from a call with a UDID header, so it forgets at a restart \
                             unless it stores it; go back to the title screen, which sends one";

/// Follows the API calls of one recording.
#[derive(Default)]
pub(super) struct ApiCallCheck {
    pending: BTreeMap<RecordId, PendingCall>,
    has_responses: bool,
    /// Whether another tool decoded the recording. Such a file may hold only requests.
    is_from_other_tool: bool,
    /// The endpoints that have given a proper response.
    working_endpoints: HashSet<String>,
    /// The bare `{}` responses that each `SID` has got in a row.
    bare_runs: BTreeMap<Option<String>, Vec<BareResponse>>,
}

/// A request whose response has not been read yet.
struct PendingCall {
    request: RecordSummary,
    conn: ConnectionId,
    caller: Caller,
    /// Whether a response is known to exist: the stored request points to it, or its start has come.
    is_answered: bool,
    handling: Handling,
}

/// What the proxy did with a request.
#[derive(Clone, Copy, PartialEq)]
enum Handling {
    Forwarded,
    /// The request may have been held back, so its response can come at any time.
    Held,
    Edited,
    /// The server never got the request. Any response is the proxy's own.
    Withheld,
}

impl Handling {
    fn of(request: &Record) -> Self {
        if request.is_withheld() {
            Self::Withheld
        } else if request.delivered.is_some() {
            Self::Edited
        } else if request.is_intercepted() {
            Self::Held
        } else {
            Self::Forwarded
        }
    }
}

/// What a request's headers say about the client that sent it.
#[derive(Default)]
struct Caller {
    sid: Option<String>,
    /// Whether the request has a `UDID` header, from which a server learns the `SID`.
    has_udid: bool,
}

/// A response whose whole body is `{}`. That is how a server says both that it lacks an endpoint, and that it does
/// not know the client's `SID`.
struct BareResponse {
    response: RecordSummary,
    has_endpoint_worked: bool,
}

/// Whether the server knew the client's `SID` when it gave a bare response.
#[derive(Clone, Copy, PartialEq)]
enum SidStatus {
    Known,
    MaybeLost,
}

impl ApiCallCheck {
    /// Reads an API request or response, or the error record of a connection that failed.
    pub(super) fn read(&mut self, record: &Record, findings: &mut Findings) {
        match record.kind {
            Kind::Request => self.read_request(record, findings),
            Kind::Response => self.read_response(record, findings),
            Kind::Error => {
                for (_, call) in self.pending.extract_if(.., |_, call| call.conn == record.conn) {
                    let error =
                        FindingDetail { label: "then", text: record.name.clone(), records: vec![record.into()] };
                    call.report_if_unanswered(vec![error], findings);
                }
            }
            _ => {}
        }
    }

    /// Reports the calls that are overdue at the time `now`, and the bare responses that no later call explained.
    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        for (_, call) in self.pending.extract_if(.., |_, call| now.since(call.request.time) > RESPONSE_TIMEOUT) {
            call.report_if_unanswered(Vec::new(), findings);
        }

        let is_over =
            |run: &[BareResponse]| run.last().is_some_and(|last| now.since(last.response.time) > BARE_RESPONSE_GRACE);
        for (_, run) in self.bare_runs.extract_if(.., |_, run| is_over(run)) {
            report_bare_run(&run, SidStatus::MaybeLost, findings);
        }
    }

    /// Reports all that is still open at the end of the recording.
    pub(super) fn finish(&mut self, findings: &mut Findings) {
        for run in std::mem::take(&mut self.bare_runs).into_values() {
            report_bare_run(&run, SidStatus::MaybeLost, findings);
        }

        let pending = std::mem::take(&mut self.pending);
        if self.would_hold_responses() {
            for call in pending.into_values() {
                call.report_if_unanswered(Vec::new(), findings);
            }
        }
    }

    /// Notes that the proxy has edited, dropped or held back a request that was read before.
    pub(super) fn note_interception(&mut self, request: &Record) {
        if let Some(call) = self.pending.get_mut(&request.id) {
            call.handling = Handling::of(request);
        }
    }

    /// Drops the requests that wait for a response, without reporting them.
    pub(super) fn forget_pending(&mut self) {
        self.pending.clear();
    }

    /// Returns whether a response that is not in the recording can be taken as never sent.
    fn would_hold_responses(&self) -> bool {
        self.has_responses || !self.is_from_other_tool
    }

    fn read_request(&mut self, record: &Record, findings: &mut Findings) {
        uploaded_error_logs::check_uploaded_log(record, findings);
        self.is_from_other_tool = record.transport == Transport::Decoded;

        let caller = Caller { sid: record.header("SID").map(str::to_owned), has_udid: record.header("UDID").is_some() };
        let call = PendingCall {
            request: record.into(),
            conn: record.conn,
            caller,
            is_answered: record.pair.is_some(),
            handling: Handling::of(record),
        };
        self.pending.insert(record.id, call);
        if self.pending.len() > limits::MAX_UNANSWERED
            && let Some((_, oldest)) = self.pending.pop_first()
            && self.would_hold_responses()
        {
            oldest.report_if_unanswered(Vec::new(), findings);
        }
    }

    fn read_response(&mut self, record: &Record, findings: &mut Findings) {
        self.has_responses = true;
        if record.is_unfinished() {
            if let Some(call) = record.pair.and_then(|id| self.pending.get_mut(&id)) {
                call.is_answered = true;
            }
            return;
        }

        let call = record.pair.and_then(|id| self.pending.remove(&id));
        match call {
            Some(PendingCall { handling: Handling::Withheld, .. }) => {}
            Some(PendingCall { handling: Handling::Edited, request, caller, .. }) => {
                findings.after_edit(Some(request.citation), |findings| self.check_response(record, caller, findings));
            }
            _ => self.check_response(record, call.map(|call| call.caller).unwrap_or_default(), findings),
        }
    }

    fn check_response(&mut self, record: &Record, caller: Caller, findings: &mut Findings) {
        if record.node().text() == "{}" && !is_http_error(record) {
            self.read_bare_response(record, caller, findings);
            return;
        }

        let result_code = api::result_code(record.node());
        if result_code.is_some() {
            self.end_bare_run(&caller, findings);
            if self.working_endpoints.len() < MAX_WORKING_ENDPOINTS && !self.working_endpoints.contains(&record.name) {
                self.working_endpoints.insert(record.name.clone());
            }
        }
        if let Some(finding) = response_finding(record, result_code) {
            findings.add(finding.message.clone(), finding);
        }
    }

    fn read_bare_response(&mut self, record: &Record, caller: Caller, findings: &mut Findings) {
        let has_endpoint_worked = self.working_endpoints.contains(&record.name);
        let bare = BareResponse { response: record.into(), has_endpoint_worked };
        if caller.has_udid {
            report_bare_run(&[bare], SidStatus::Known, findings);
            return;
        }

        let run = self.bare_runs.entry(caller.sid).or_default();
        run.push(bare);
        if run.len() == MAX_BARE_RUN_LENGTH {
            report_bare_run(&std::mem::take(run), SidStatus::MaybeLost, findings);
        }
        if self.bare_runs.len() > MAX_BARE_RUNS
            && let Some((_, run)) = self.bare_runs.pop_first()
        {
            report_bare_run(&run, SidStatus::MaybeLost, findings);
        }
    }

    /// Reports a caller's run of bare responses, now that it got a proper one. That shows that the server knew the
    /// `SID` all along, unless the request has just told it again with a `UDID` header.
    fn end_bare_run(&mut self, caller: &Caller, findings: &mut Findings) {
        let Some(run) = self.bare_runs.remove(&caller.sid) else { return };
        // A loader's file has no headers, so it cannot show a `UDID` header.
        let may_hide_udid = caller.sid.is_none() && run.iter().any(|bare| bare.has_endpoint_worked);
        let status = if caller.has_udid || may_hide_udid { SidStatus::MaybeLost } else { SidStatus::Known };
        report_bare_run(&run, status, findings);
    }
}

impl PendingCall {
    fn report_if_unanswered(&self, details: Vec<FindingDetail>, findings: &mut Findings) {
        if self.is_answered || self.handling != Handling::Forwarded {
            return;
        }
        let name = &self.request.name;
        let help = "the client makes one call at a time, and waits; look in the server's log for a crash or a hang";
        let finding = self.request.finding(NO_ANSWER, format!("{name} was not answered")).with_help(help);
        findings.add(name, Finding { details, ..finding });
    }
}

fn is_http_error(response: &Record) -> bool {
    response.status().is_some_and(|status| status >= 400)
}

/// Returns what is wrong with a whole response that is not a bare `{}`, or `None` if nothing is known to be.
fn response_finding(response: &Record, result_code: Option<i64>) -> Option<Finding> {
    let name = &response.name;
    if let Some(failure) = &response.failure {
        if is_http_error(response) {
            return Some(Finding::for_record(RuleId::RESULT_CODE, response, format!("{name} failed: HTTP {failure}")));
        }
        if let Some(code) = result_code {
            return Some(result_code_finding(response, failure, code));
        }
    }

    if result_code.is_some() {
        if api::matching_state(response) != Some(MATCHING_ERROR) {
            return None;
        }
        let message = format!("{name} failed: {MATCHING_ERROR} matching error");
        let finding = Finding::for_record(RuleId::RESULT_CODE, response, message);
        return Some(Finding { path: Some("/data/matching_state".into()), ..finding });
    }

    if response.is_body_unknown() {
        return None;
    }
    let finding = if matches!(response.node().text(), "null" | "\"\"") {
        Finding::for_record(EMPTY_ANSWER, response, format!("{name} was answered with an empty body"))
    } else {
        let message = format!("{name} was answered with something that has no data_headers.result_code");
        Finding::for_record(BAD_ANSWER, response, message)
    };
    Some(finding.with_help(ENVELOPE_HELP))
}

fn result_code_finding(response: &Record, failure: &str, code: i64) -> Finding {
    let mut finding =
        Finding::for_record(RuleId::RESULT_CODE, response, format!("{} failed: {failure}", response.name));
    finding.path = Some("/data_headers/result_code".into());
    if code == SESSION_ERROR {
        finding.message += "; the server does not know the client's SID";
        finding.help = Some(LOST_SID_HELP);
    }
    finding
}

/// Reports a run of bare responses. The `SID` counts as lost if it may be, and if the run has several endpoints or one
/// that worked before. Otherwise each response counts as empty.
fn report_bare_run(run: &[BareResponse], sid: SidStatus, findings: &mut Findings) {
    let is_sid_lost = sid == SidStatus::MaybeLost
        && run.iter().any(|bare| bare.has_endpoint_worked || bare.response.name != run[0].response.name);
    let possible_causes = match sid {
        SidStatus::Known => "",
        SidStatus::MaybeLost => ": the server lacks the endpoint, or has lost the client's SID",
    };

    for BareResponse { response, .. } in run {
        let name = &response.name;
        if is_sid_lost {
            let message = format!("the server has lost the client's SID: from {name} on, it answers a bare {{}}");
            findings.add(&response.citation.source, response.finding(LOST_SID, message).with_help(LOST_SID_HELP));
        } else {
            let message = format!("{name} was answered with a bare {{}}{possible_causes}");
            findings.add((name, "bare"), response.finding(EMPTY_ANSWER, message).with_help(ENVELOPE_HELP));
        }
    }
}
