//! The API: calls that failed, or were answered with nothing, or not at all.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashSet;

use super::{battle_message::Memo, client_log};
use crate::{
    games::shadowverse::{
        api,
        codes::{MATCHING_ERROR, SESSION_ERROR},
    },
    model::{ConnectionId, Finding, FindingDetail, Findings, Kind, Record, RecordId, RuleId, Time, Transport, limits},
};

pub(super) const NO_ANSWER: RuleId = RuleId("no-answer");
pub(super) const EMPTY_ANSWER: RuleId = RuleId("empty-answer");
pub(super) const BAD_ANSWER: RuleId = RuleId("bad-answer");
pub(super) const LOST_SID: RuleId = RuleId("lost-sid");

/// How long a live capture waits for an answer.
const TIMEOUT: Duration = Duration::from_secs(30);

/// How long it waits for the next call to tell what a bare `{}` meant.
const PATIENCE: Duration = Duration::from_secs(3);

/// How many endpoints, clients with a bare `{}`, and such answers in a row are remembered.
const REMEMBERED: usize = 1024;

#[derive(Default)]
pub(super) struct Calls {
    asked: BTreeMap<RecordId, Asked>,
    has_answers: bool,
    /// Another tool's file, which may be of requests alone.
    is_excerpt: bool,
    /// The endpoints that were answered properly.
    working: HashSet<String>,
    /// The bare `{}`s that each `SID` has got in a row.
    bare: BTreeMap<Option<String>, Vec<Bare>>,
}

struct Asked {
    memo: Memo,
    conn: ConnectionId,
    sid: Option<String>,
    /// It has a `UDID` header, from which a server learns the `SID`.
    introduces: bool,
    is_answered: bool,
}

struct Bare {
    memo: Memo,
    worked_before: bool,
}

impl Calls {
    pub(super) fn read(&mut self, record: &Record, findings: &mut Findings) {
        match record.kind {
            Kind::Request => self.request(record, findings),
            Kind::Response => {
                self.has_answers = true;
                if !record.is_unfinished() {
                    self.response(record, findings);
                } else if let Some(asked) = record.pair.and_then(|id| self.asked.get_mut(&id)) {
                    asked.is_answered = true;
                }
            }
            Kind::Error => {
                for (_, asked) in self.asked.extract_if(.., |_, asked| asked.conn == record.conn) {
                    let failed =
                        FindingDetail { label: "then", text: record.name.clone(), records: vec![record.into()] };
                    asked.report(Some(failed), findings);
                }
            }
            _ => {}
        }
    }

    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        for (_, asked) in self.asked.extract_if(.., |_, asked| now.since(asked.memo.time) > TIMEOUT) {
            asked.report(None, findings);
        }
        let is_over = |run: &[Bare]| run.last().is_some_and(|last| now.since(last.memo.time) > PATIENCE);
        self.bare.extract_if(.., |_, run| is_over(run)).for_each(|(_, run)| report_bare(&run, false, findings));
    }

    pub(super) fn finish(&mut self, findings: &mut Findings) {
        std::mem::take(&mut self.bare).into_values().for_each(|run| report_bare(&run, false, findings));
        let asked = std::mem::take(&mut self.asked).into_values().filter(|_| self.has_answers || !self.is_excerpt);
        asked.for_each(|asked| asked.report(None, findings));
    }

    pub(super) fn forget(&mut self) {
        self.asked.clear();
    }

    fn request(&mut self, record: &Record, findings: &mut Findings) {
        client_log::read(record, findings);
        self.is_excerpt = record.transport == Transport::Decoded;
        let (sid, introduces) = (record.header("SID").map(str::to_owned), record.header("UDID").is_some());
        let asked =
            Asked { memo: record.into(), conn: record.conn, sid, introduces, is_answered: record.pair.is_some() };
        self.asked.insert(record.id, asked);
        if self.asked.len() > limits::MAX_UNANSWERED
            && let Some((_, oldest)) = self.asked.pop_first().filter(|_| self.has_answers || !self.is_excerpt)
        {
            oldest.report(None, findings);
        }
    }

    fn response(&mut self, record: &Record, findings: &mut Findings) {
        let asked = record.pair.and_then(|id| self.asked.remove(&id));
        let (sid, introduces) = asked.map_or((None, false), |asked| (asked.sid, asked.introduces));
        let (body, name, is_refused) =
            (record.node(), &record.name, record.status().is_some_and(|status| status >= 400));
        if body.text() == "{}" && !is_refused {
            return self.bare_answer(record, sid, introduces, findings);
        }
        let code = api::result_code(body);
        if code.is_some() {
            if let Some(run) = self.bare.remove(&sid) {
                // A loader's file has no headers, so there a new introduction cannot be seen.
                report_bare(
                    &run,
                    !introduces && (sid.is_some() || run.iter().all(|bare| !bare.worked_before)),
                    findings,
                );
            }
            if self.working.len() < REMEMBERED && !self.working.contains(name) {
                self.working.insert(name.clone());
            }
        }
        let finding = match (&record.failure, code) {
            (Some(failure), _) if is_refused => {
                Finding::for_record(RuleId::RESULT_CODE, record, format!("{name} failed: HTTP {failure}"))
            }
            (Some(failure), Some(code)) => failed(record, failure, code),
            (_, Some(_)) if is_matching_error(record) => {
                let message = format!("{name} failed: {MATCHING_ERROR} matching error");
                Finding {
                    path: Some("/data/matching_state".into()),
                    ..Finding::for_record(RuleId::RESULT_CODE, record, message)
                }
            }
            (_, Some(_)) => return,
            _ if record.is_body_unknown() => return,
            _ if matches!(body.text(), "null" | "\"\"") => {
                Finding::for_record(EMPTY_ANSWER, record, format!("{name} was answered with an empty body"))
                    .with_help(ENVELOPE)
            }
            _ => {
                let message = format!("{name} was answered with something that has no data_headers.result_code");
                Finding::for_record(BAD_ANSWER, record, message).with_help(ENVELOPE)
            }
        };
        findings.add(finding.message.clone(), finding);
    }

    fn bare_answer(&mut self, record: &Record, sid: Option<String>, introduces: bool, findings: &mut Findings) {
        let bare = Bare { memo: record.into(), worked_before: self.working.contains(&record.name) };
        if introduces {
            return report_bare(&[bare], true, findings);
        }
        let run = self.bare.entry(sid).or_default();
        run.push(bare);
        if run.len() == REMEMBERED {
            report_bare(&std::mem::take(run), false, findings);
        }
        if self.bare.len() > REMEMBERED {
            self.bare.pop_first().inspect(|(_, run)| report_bare(run, false, findings));
        }
    }
}

const ENVELOPE: &str = "the client needs {data_headers: {result_code: 1}, data: …} even where there is nothing to say";

fn failed(record: &Record, failure: &str, code: i64) -> Finding {
    let is_about_sid = code == SESSION_ERROR;
    let cause = if is_about_sid { "; the server does not know the client's SID" } else { "" };
    let finding = Finding::for_record(RuleId::RESULT_CODE, record, format!("{} failed: {failure}{cause}", record.name));
    Finding { path: Some("/data_headers/result_code".into()), help: is_about_sid.then_some(RESTART), ..finding }
}

fn is_matching_error(record: &Record) -> bool {
    api::matching_state(record) == Some(MATCHING_ERROR)
}

const RESTART: &str = "a server learns a SID only from a call with a UDID header, so it forgets at a restart unless it \
                       stores it; go back to the title screen, which sends one";

/// A bare `{}` is both how a server says that it lacks an endpoint, and that it does not know the `SID`.
fn report_bare(run: &[Bare], is_sid_known: bool, findings: &mut Findings) {
    let is_lost = !is_sid_known && run.iter().any(|bare| bare.worked_before || bare.memo.name != run[0].memo.name);
    for Bare { memo, .. } in run {
        if is_lost {
            let message =
                format!("the server has lost the client's SID: from {} on, it answers a bare {{}}", memo.name);
            findings.add(&memo.cited.source, memo.finding(LOST_SID, message).with_help(RESTART));
        } else {
            let doubt = if is_sid_known { "" } else { ": the server lacks the endpoint, or has lost the client's SID" };
            let finding = memo.finding(EMPTY_ANSWER, format!("{} was answered with a bare {{}}{doubt}", memo.name));
            findings.add((&memo.name, "bare"), finding.with_help(ENVELOPE));
        }
    }
}

impl Asked {
    fn report(&self, then: Option<FindingDetail>, findings: &mut Findings) {
        if !self.is_answered {
            let finding = self.memo.finding(NO_ANSWER, format!("{} was not answered", self.memo.name));
            let help = "the client makes one call at a time, and waits; look in the server's log for a crash or a hang";
            findings.add(&self.memo.name, Finding { details: then.into_iter().collect(), ..finding.with_help(help) });
        }
    }
}
