//! Shadowverse's result codes, matchmaking states and zones, and what they mean in words.

// The zones that a card can be in.
pub(super) const DECK: i64 = 0;
pub(super) const HAND: i64 = 10;
pub(super) const FIELD: i64 = 20;
pub(super) const CEMETERY: i64 = 30;
pub(super) const BANISHED: i64 = 40;
pub(super) const NOWHERE: i64 = 50;

// Values of an API response's `data_headers.result_code`.
pub(super) const SUCCESS: i64 = 1;
pub(super) const SERVER_ERROR: i64 = 102;
pub(super) const SESSION_ERROR: i64 = 201;

// Values of a matchmaking response's `matching_state`.
pub(super) const MATCHING_ERROR: i64 = 3001;
pub(super) const RETRY: i64 = 3002;
pub(super) const MATCHED: i64 = 3004;
pub(super) const MATCHED_AS_OWNER: i64 = 3007;

/// Returns what a `matching_state` means, if it is known.
pub(super) fn matching_state(code: i64) -> Option<&'static str> {
    Some(match code {
        MATCHING_ERROR => "error",
        RETRY => "retry",
        MATCHED => "matched",
        MATCHED_AS_OWNER => "matched as the owner",
        3011 => "against the AI",
        _ => return None,
    })
}

/// Returns what a `data_headers.result_code` means, if it is known.
pub(super) fn api_result(code: i64) -> Option<&'static str> {
    Some(match code {
        SUCCESS | 1768 | 3502 => "fine",
        100 => "database error",
        101 => "full maintenance",
        SERVER_ERROR => "server error",
        SESSION_ERROR => "session error",
        203 | 330 => "account blocked",
        204 => "wrong app version",
        213 => "already processed",
        217 => "timed block",
        308 => "payment validation failed",
        1352 => "battle already over",
        1710 | 5013 => "card maintenance",
        2000..=2999 => "feature maintenance",
        _ => return None,
    })
}

/// Returns what a battle message's `resultCode` means, if it is known.
pub(super) fn node_result(code: i64) -> Option<&'static str> {
    Some(match code {
        0 => "none",
        1 => "success",
        30001 => "UUID mismatch",
        30002 => "Redis error",
        30003 => "no such user",
        30101..=30112 => "room error",
        30201 => "matching timed out",
        30211 => "unmatched",
        30212 => "already in battle",
        30213 => "unexpected phase",
        30302 => "watch error",
        31001 => "mulligan timed out",
        32101..=32108 => "removed or timed out",
        _ => return None,
    })
}

/// Describes a `result_code` that means failure. Returns `None` for one that means success.
pub(super) fn api_failure(code: i64) -> Option<String> {
    match api_result(code) {
        Some("fine") => None,
        meaning => Some(describe_code(code, meaning)),
    }
}

/// Describes a `resultCode` that means failure. Returns `None` for one that means success.
pub(super) fn node_failure(code: i64) -> Option<String> {
    match code {
        0 | 1 => None,
        _ => Some(describe_code(code, node_result(code))),
    }
}

fn describe_code(code: i64, meaning: Option<&str>) -> String {
    format!("{code} {}", meaning.unwrap_or("unknown result"))
}
