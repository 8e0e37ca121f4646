//! Tells a wrong base in `--target`, which makes every endpoint seem to be missing, from a server that lacks some.

use super::target::Target;
use crate::{model::Record, replay::Script};

const NOT_FOUND: u16 = 404;

/// How many calls to missing endpoints are tried under other bases. The first may be missing under all.
const MAX_CALLS_TRIED: usize = 3;

/// With this many calls or more, a server that knows none of them is taken to have another base.
const MIN_CALLS_NOT_FOUND: usize = 3;

/// The error that the server is not at the path of `--target`.
#[derive(Debug, thiserror::Error)]
pub(super) enum WrongBase {
    #[error("the base in --target is wrong: the server has {call} under {} and not under {}. Give --target {right}",
        right.base_path(), wrong.base_path())]
    Found { call: String, wrong: Box<Target>, right: Box<Target> },
    #[error("the server answered all {calls} calls with 404, so {base} is probably the wrong base for --target")]
    Unknown { calls: usize, base: String },
}

/// Counts the calls whose endpoint the live server has, and those whose endpoint it lacks.
#[derive(Default)]
pub(super) struct EndpointTally {
    known: usize,
    missing: usize,
    not_found: usize,
}

impl EndpointTally {
    /// Counts a call. If it should be tried under other bases, returns the target for each of those.
    pub(super) fn count(
        &mut self,
        script: &Script,
        target: &Target,
        request: &Record,
        expected: &Record,
        live: &Record,
    ) -> Vec<Target> {
        if lacks_endpoint(script, expected) {
            return Vec::new();
        }
        if !lacks_endpoint(script, live) {
            self.known += 1;
            return Vec::new();
        }
        self.missing += 1;
        self.not_found += usize::from(live.status() == Some(NOT_FOUND));

        // Another path of an ordinary server may be another application, which must not be sent anything that acts.
        let is_get = request.http.as_ref().is_some_and(|head| head.method == "GET");
        let adapter = script.adapter(request);
        let may_try = !adapter.base_paths().is_empty() || (is_get && self.known == 0);
        if !may_try || self.missing > MAX_CALLS_TRIED {
            return Vec::new();
        }
        let bases = adapter.base_paths().iter().chain(&["/"]);
        bases.filter(|&&base| base != target.base_path()).map(|base| target.with_base_path(base)).collect()
    }

    /// Fails if the server knew no call at all.
    pub(super) fn ensure_any_known(&self, target: &Target) -> Result<(), WrongBase> {
        if self.known == 0 && self.not_found == self.missing && self.not_found >= MIN_CALLS_NOT_FOUND {
            return Err(WrongBase::Unknown { calls: self.not_found, base: target.base_path() });
        }
        Ok(())
    }
}

/// Whether the response to a call under another base shows that the endpoint is there.
pub(super) fn has_endpoint(script: &Script, expected: &Record, live: &Record) -> bool {
    !lacks_endpoint(script, live)
        && live.status() == expected.status().or(live.status())
        && live.failure == expected.failure
        && live.node().json_type() == expected.node().json_type()
}

/// Whether a response is what a server gives for an endpoint that it does not have.
fn lacks_endpoint(script: &Script, response: &Record) -> bool {
    response.status() == Some(NOT_FOUND) || script.adapter(response).empty_part(response).is_some()
}
