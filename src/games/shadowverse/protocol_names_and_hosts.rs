//! The names of Shadowverse's two protocols, and the hosts of its official servers.

use crate::model::Protocol;

/// The protocol of calls to the HTTP API.
pub const API: Protocol = Protocol::from_static("shadowverse-api");
/// The protocol of the Socket.IO messages between a client and a battle node, the server that relays a match.
pub const NODE: Protocol = Protocol::from_static("shadowverse-node");

pub const API_HOST: &str = "utoongaize.shadowverse.jp";
/// The host of the deck portal, which turns deck codes into decks.
pub(super) const PORTAL_HOST: &str = "shadowverse-portal.com";
pub(super) const CDN_HOST: &str = "shadowverse.akamaized.net";
