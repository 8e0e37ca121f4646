//! The query parameters of an HTTP request that opens or carries an Engine.IO session.

use crate::model::{EngineIoVersion, HttpHead};

/// Whether a request asks for Engine.IO's polling transport.
pub fn is_polling(request: &HttpHead) -> bool {
    transport(request) == Some("polling") && request.query_parameter("EIO").is_some()
}

/// Returns the name of the transport that a request asks for.
pub fn transport(request: &HttpHead) -> Option<&str> {
    request.query_parameter("transport")
}

/// Returns the id of the session that a request continues, or `None` if it opens one.
pub fn session_id(request: &HttpHead) -> Option<&str> {
    request.query_parameter("sid")
}

/// Returns the version that a request names, or `None` if the request is not Engine.IO's.
pub(super) fn claimed_version(request: &HttpHead) -> Option<EngineIoVersion> {
    match request.query_parameter("EIO") {
        Some("4") => Some(EngineIoVersion::V4),
        Some(_) => Some(EngineIoVersion::V3),
        None if transport(request).is_some() && request.path().contains(".io") => Some(EngineIoVersion::V3),
        None => None,
    }
}

/// Returns the query, without its `?`, that opens a session over WebSocket.
pub fn websocket_query(version: EngineIoVersion) -> &'static str {
    match version {
        EngineIoVersion::V3 => "EIO=3&transport=websocket",
        EngineIoVersion::V4 => "EIO=4&transport=websocket",
    }
}

/// Changes any request of a session into one that opens a new session over WebSocket.
pub fn switch_to_websocket(request: &mut HttpHead) {
    let (path, query) = request.url.split_once('?').unwrap_or((&request.url, ""));
    let is_kept = |pair: &&str| !matches!(pair.split('=').next(), Some("sid" | "t" | "b64" | "transport" | ""));
    let mut pairs: Vec<&str> = query.split('&').filter(is_kept).collect();
    pairs.push("transport=websocket");

    request.url = format!("{path}?{}", pairs.join("&"));
    request.method = "GET".into();
}
