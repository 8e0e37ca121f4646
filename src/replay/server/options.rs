//! The settings of the replay server.

use crate::{ca::LeafCertificates, replay::Speed};

/// How the replay server matches requests and paces its answers.
pub struct ServerOptions {
    pub speed: Speed,
    /// More fields to leave out when requests are compared.
    pub ignore: Vec<String>,
    /// Whether a request whose body was never recorded gets the answer to the nearest one.
    pub answers_with_nearest: bool,
    /// Whether pushes wait for a player who has not connected yet. Otherwise the recording stands in for that player.
    pub waits_for_all_players: bool,
    /// The certificates for clients that speak TLS. With `None`, the server speaks only plain HTTP.
    pub leaves: Option<LeafCertificates>,
    /// Called with one line for each miss: a request or emit that the recording has no exact answer to.
    pub log: Box<dyn Fn(String) + Send + Sync>,
}
