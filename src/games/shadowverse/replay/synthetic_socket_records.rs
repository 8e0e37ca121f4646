//! Builds the records of a battle socket that no capture supplies: for the demo, and to complete the loader's files.

use serde_json::{Value, json};

use crate::{
    decode::socketio,
    games::shadowverse::{NODE, battle_node},
    model::{Body, Dir, EngineIoVersion, HttpHead, Json, Kind, Opcode, PacketFraming, Record, Transport},
};

/// The fields that the client wraps around the payload of each battle message.
pub(crate) struct EmitEnvelope<'a> {
    pub(crate) viewer_id: u64,
    pub(crate) udid: &'a str,
    pub(crate) battle_id: &'a str,
    /// The emit's sequence number, or `None` if the emit gets no ack.
    pub(crate) pub_seq: Option<u64>,
}

impl EmitEnvelope<'_> {
    /// Returns the body of the emit called `uri`: the envelope's fields, and then the payload's, which override them.
    pub(crate) fn wrap(&self, uri: &str, payload: Value) -> Value {
        let mut envelope = json!({
            "uri": uri,
            "viewerId": self.viewer_id,
            "uuid": self.udid,
            "bid": self.battle_id,
            "try": 1,
            "cat": category(uri),
        });
        if let Some(pub_seq) = self.pub_seq {
            envelope["pubSeq"] = pub_seq.into();
        }
        merge_objects(envelope, payload)
    }
}

/// Returns the `cat` field of the emit called `uri`.
fn category(uri: &str) -> u8 {
    const ROOM_PREFIXES: [&str; 9] =
        ["Room", "Deck", "Setup", "Leave", "Release", "Kick", "Rematch", "Reenter", "TurnSelect"];
    match uri {
        "InitNetwork" => 99,
        "InitBattle" | "InitRoomBattle" => 2,
        _ if ROOM_PREFIXES.iter().any(|prefix| uri.starts_with(prefix)) => 3,
        _ => 1,
    }
}

/// Returns an object with the members of `first` and then those of `second`, which override them.
pub(crate) fn merge_objects(mut first: Value, second: Value) -> Value {
    if let (Value::Object(members), Value::Object(more)) = (&mut first, second) {
        members.extend(more);
    }
    first
}

/// Returns a battle message, not yet encoded, that is sent as the Socket.IO event of that name.
pub(crate) fn event(dir: Dir, event: &str, body: &Value) -> Record {
    let mut record = Record {
        dir,
        kind: Kind::Event,
        protocol: NODE,
        event: Some(event.into()),
        transport: packet_transport(None),
        body: Body::Json(Json::from_serialize(body)),
        ..Record::default()
    };
    battle_node::describe(&mut record);
    record
}

/// Returns the transport of an event or an ack with that ack id, in the main namespace.
pub(crate) fn packet_transport(ack_id: Option<u64>) -> Transport {
    Transport::SocketIo(PacketFraming { ack_id, ..PacketFraming::default() })
}

/// Returns the server's ack of an emit, which repeats the emit's `pubSeq`.
pub(crate) fn ack(emit: &Record, pub_seq: &Value) -> Record {
    let body = Body::Json(Json::from_serialize(&[pub_seq]));
    Record { dir: Dir::Down, kind: Kind::Ack, pair: Some(emit.id), body, ..emit.clone() }
}

/// Returns the client's heartbeat. `current_seq` is the `playSeq` of the last push that the client has had.
pub(crate) fn client_heartbeat(current_seq: u64) -> Record {
    event(Dir::Up, "alive", &json!({"currentSeq": current_seq}))
}

/// Returns the server's answer to a heartbeat, which says that both players are online.
pub(crate) fn server_heartbeat() -> Record {
    event(Dir::Down, "alive", &json!({"uri": battle_node::HEARTBEAT, "scs": "ONLINE", "ocs": "ONLINE"}))
}

/// Returns the URL with which the client opens the socket at `base`. It names Engine.IO 4, though the client speaks 3.
pub(crate) fn socket_url(base: &str) -> String {
    format!("{base}?{}", socketio::request::websocket_query(EngineIoVersion::V4))
}

/// Returns the request, with these headers, that opens the socket at `base`.
pub(crate) fn upgrade_request(base: &str, headers: &[(&str, &str)]) -> Record {
    let headers = [("Upgrade", "websocket")].into_iter().chain(headers.iter().copied());
    let head = HttpHead::request("GET", &socket_url(base), headers);
    Record { kind: Kind::Request, transport: Transport::Http, http: Some(head), ..Record::default() }
}

/// Returns the Close frame with which the client ends a socket.
pub(crate) fn close() -> Record {
    Record {
        kind: Kind::Control,
        name: "close".into(),
        transport: Transport::WebSocket(Opcode::Close),
        ..Record::default()
    }
}
