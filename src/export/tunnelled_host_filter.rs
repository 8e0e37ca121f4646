//! Decides which records would show a host of the user's own browsing, whose traffic was only tunnelled.

use foldhash::HashSet;

use crate::{
    model::{Authority, Kind, Protocol, Record},
    scrub::Scrubber,
};

/// The hosts with which some message was exchanged and decoded.
#[derive(Default)]
pub(crate) struct TunnelFilter {
    hosts_with_messages: HashSet<String>,
}

impl TunnelFilter {
    /// Takes note of a record. All of them must be observed before the filter is asked.
    pub(crate) fn observe(&mut self, record: &Record) {
        if !is_about_connection(record) && !self.hosts_with_messages.contains(&record.host) {
            self.hosts_with_messages.insert(record.host.clone());
        }
    }

    /// Whether a record must be left out of scrubbed output. Without a `scrubber`, none is.
    pub(crate) fn hides(&self, record: &Record, scrubber: Option<&Scrubber>) -> bool {
        is_about_connection(record) && self.hides_host(&record.host, scrubber)
    }

    /// Whether output must not show that there was a connection to a host. It may show one that is local or a game's.
    pub(super) fn hides_host(&self, host: &str, scrubber: Option<&Scrubber>) -> bool {
        let is_local = host.is_empty() || Authority::new(host, None).is_loopback();
        !is_local
            && !self.hosts_with_messages.contains(host)
            && scrubber.is_some_and(|scrubber| !scrubber.is_game_host(host))
    }
}

/// Whether the record is a tunnel, the `CONNECT` that asked for one, or a connection that failed.
pub(super) fn is_about_connection(record: &Record) -> bool {
    match &record.http {
        Some(http) => http.method == "CONNECT",
        None => matches!(record.kind, Kind::Control | Kind::Error) && record.protocol == Protocol::TCP,
    }
}
