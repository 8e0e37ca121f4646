//! Acts as one install of the game for `verify`: keeps its UDID, viewer id and `SID`, and the node that it was sent to.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    number_or_string::{parse_id, set_id},
    synthetic_socket_records,
};
use crate::{
    games::shadowverse::{
        API, NODE, api, battle_node,
        identity::{self, Udid},
        node_address,
        session_decoder::next_sid,
    },
    model::{Body, Dir, HttpHead, Json, JsonRef, Kind, Layer, Record, Transport},
    replay::{AccountSetup, ClientAccount},
};

pub(super) const SIGNUP_ENDPOINT: &str = "tool/signup";
pub(super) const TITLE_ENDPOINT: &str = "check/special_title";

/// The first player's viewer id where the recording does not show it. Further players count up from it.
pub(super) const DEFAULT_VIEWER_ID: u64 = 100_000_001;

/// The first player's Steam id where the recording does not show it. Further players count up from it.
const DEFAULT_STEAM_ID: u64 = 76_561_197_960_265_729;

/// The headers that a server needs in order to take a request for the game's, for a recording that has none.
const DEFAULT_HEADERS: [(&str, &str); 7] = [
    ("User-Agent", "UnityPlayer/2020.3.18f1"),
    ("Content-Type", "application/octet-stream"),
    ("DEVICE", "3"),
    ("PLATFORM", "4"),
    ("LOCALE", "Jpn"),
    ("LANGUAGE", "Eng"),
    ("PARAM", ""),
];

/// The state of one Shadowverse client while it talks to a live server.
pub(super) struct Install {
    udid: Udid,
    viewer_id: String,
    sid: String,
    /// Whether the server has been told, or has itself said, whose `sid` is.
    is_sid_known: bool,
    /// The Steam fields from `--set`, which go into every request's body.
    steam_fields: Vec<(&'static str, Value)>,
    /// The request that registers the install, or `None` if the recording has its own.
    signup: Option<Record>,
    /// Whether the install asks for a battle node with TLS.
    wants_wss: bool,
    /// The URL of the battle node that the server named last.
    node_url: Option<String>,
    /// The `playSeq` of the latest push.
    play_seq: i64,
}

impl Install {
    /// Returns an install with the values of `--set`, else those of the recording, else made-up ones.
    pub(super) fn new(setup: &AccountSetup) -> Result<Self> {
        let udid = match set_option(setup, "udid") {
            Some(text) => {
                Udid::new(text).filter(Udid::is_complete).context("--set udid takes a whole UDID, with its dashes")?
            }
            None => recorded_udid(setup),
        };
        let viewer_id = match set_option(setup, "viewer_id") {
            Some(id) => id.to_owned(),
            None => recorded_viewer_id(setup).unwrap_or_else(|| (DEFAULT_VIEWER_ID + setup.seat as u64).to_string()),
        };
        ensure!(viewer_id.parse::<u64>().is_ok(), "--set viewer_id takes a number");

        let mut steam_fields = Vec::new();
        if let Some(id) = set_option(setup, "steam_id") {
            let id: u64 = id.parse().context("--set steam_id takes a number")?;
            steam_fields.push(("steam_id", id.into()));
        }
        if let Some(ticket) = set_option(setup, "steam_session_ticket").or_else(|| set_option(setup, "ticket")) {
            steam_fields.push(("steam_session_ticket", ticket.into()));
        }

        let calls = || sent_records(setup).filter(|record| record.protocol == API);
        let has_signup = calls().any(|call| call.name == SIGNUP_ENDPOINT);
        let signup = if has_signup { None } else { Some(signup_request(calls().next(), setup.seat)) };
        let wants_wss = match set_option(setup, "wss") {
            Some(wss) => wss == "1",
            // A server with no TLS for its API has none for its node.
            None => setup.is_secure && calls().any(|call| call.header("WSS") == Some("1")),
        };

        Ok(Self {
            sid: udid.first_sid(&viewer_id),
            udid,
            viewer_id,
            is_sid_known: false,
            steam_fields,
            signup,
            wants_wss,
            node_url: None,
            play_seq: 0,
        })
    }

    fn prepare_call(&mut self, request: &mut Record, body: &mut Value) {
        let Some(head) = &mut request.http else { return };
        if request.name == SIGNUP_ENDPOINT {
            self.set_viewer_id("0".into());
        }
        if let Some(fields) = body.as_object_mut() {
            if let Some(id) = fields.get_mut("viewer_id") {
                set_id(id, &self.viewer_id);
            }
            for (field, value) in &self.steam_fields {
                fields.insert(field.to_string(), value.clone());
            }
        }

        if head.header("SID").is_none() {
            for (name, value) in DEFAULT_HEADERS {
                head.set_header(name, value);
            }
        }
        // A recording that starts after the title screen lacks the call that introduces the install.
        if !self.is_sid_known || head.header("UDID").is_some() || request.name == TITLE_ENDPOINT {
            head.set_header("UDID", &identity::obfuscate(self.udid.as_str()));
        }
        self.is_sid_known = true;
        head.set_header("SID", &self.sid);
        head.set_header("WSS", if self.wants_wss { "1" } else { "0" });
        request.key = Some(self.udid.as_str().into());
    }

    /// Names the player in a socket's upgrade request, and sends that to the node which the live server named.
    fn prepare_upgrade(&self, upgrade: &mut HttpHead) {
        upgrade.set_header("viewerId", &battle_node::encrypt_text(&self.viewer_id));
        let Some(node_url) = &self.node_url else { return };

        let (is_secure, address) = match node_url.split_once("://") {
            Some((scheme, address)) => (matches!(scheme, "wss" | "https"), address),
            None => (self.wants_wss, node_url.as_str()),
        };
        let (authority, path) = match address.split_once('/') {
            Some((authority, path)) if !path.is_empty() => (authority, path),
            _ => (address.trim_end_matches('/'), "socket.io/"),
        };
        let scheme = if is_secure { "https" } else { "http" };
        upgrade.set_url(synthetic_socket_records::socket_url(&format!("{scheme}://{authority}/{path}")));
    }

    fn prepare_emit(&self, body: &mut Value) {
        // A gesture is an array, with the ids at fixed positions.
        let [viewer_id_pointer, udid_pointer] = if body.is_array() { ["/1", "/2"] } else { ["/viewerId", "/uuid"] };
        let mut set = |pointer: &str, id: &str| {
            if let Some(value) = body.pointer_mut(pointer) {
                set_id(value, id);
            }
        };
        set(viewer_id_pointer, &self.viewer_id);
        set(udid_pointer, self.udid.as_str());
        set("/currentSeq", &self.play_seq.to_string());
    }

    /// Takes a new viewer id, and with it a new `SID` that the server does not know yet.
    fn set_viewer_id(&mut self, viewer_id: String) {
        self.sid = self.udid.first_sid(&viewer_id);
        self.viewer_id = viewer_id;
        self.is_sid_known = false;
    }
}

impl ClientAccount for Install {
    fn signup(&self) -> Option<Record> {
        self.signup.clone()
    }

    fn prepare(&mut self, message: &mut Record, body: &mut Value) {
        match &mut message.http {
            Some(_) if message.protocol == API => self.prepare_call(message, body),
            Some(upgrade) if message.protocol == NODE => self.prepare_upgrade(upgrade),
            None if message.protocol == NODE && message.kind == Kind::Event => self.prepare_emit(body),
            _ => {}
        }
    }

    fn on_receive(&mut self, message: &Record) {
        let body = message.node();
        if let Some(play_seq) = body.get("playSeq").and_then(JsonRef::as_integer) {
            self.play_seq = play_seq;
        }
        let Some(headers) = body.get("data_headers") else { return };

        if let Some(viewer_id) = api::assigned_viewer_id(body).and_then(JsonRef::scalar_text)
            && viewer_id != self.viewer_id
        {
            self.set_viewer_id(viewer_id.into());
        }
        if headers.get("sid").and_then(JsonRef::as_str).is_some_and(|sid| !sid.is_empty()) {
            self.sid = next_sid(body, &self.udid).unwrap_or_default();
            self.is_sid_known = true;
        }
        let mut node_urls = body.descendants(node_address::NODE_URL_FIELD).filter_map(JsonRef::as_str);
        if let Some(url) = node_urls.find(|url| !url.is_empty()) {
            self.node_url = Some(url.into());
        }
    }
}

/// Returns the value that `--set` gives this player for a field.
fn set_option<'a>(setup: &AccountSetup<'a>, name: &str) -> Option<&'a str> {
    setup.fields.iter().find(|(field, _)| field == name).map(|(_, value)| value.as_str())
}

fn sent_records<'a>(setup: &AccountSetup<'a>) -> impl Iterator<Item = &'a Record> {
    setup.recorded.iter().copied().filter(|record| record.dir == Dir::Up)
}

fn recorded_viewer_id(setup: &AccountSetup) -> Option<String> {
    if let Some(player) = sent_records(setup).find_map(|record| record.player.as_ref())
        && player.parse::<u64>().is_ok()
    {
        return Some(player.clone());
    }
    sent_records(setup).find_map(|emit| parse_id(emit.node().get("viewerId")?))
}

/// Returns the whole UDID if the recording shows it, and otherwise one that starts with as much of it as is known.
fn recorded_udid(setup: &AccountSetup) -> Udid {
    let udids: Vec<Udid> = setup.recorded.iter().filter_map(|record| udid_in(record)).collect();
    if let Some(complete) = udids.iter().find(|udid| udid.is_complete()) {
        return complete.clone();
    }
    let prefix = match udids.first() {
        Some(partial) => partial.iv().to_vec(),
        None => format!("{:08x}00004000", setup.seat + 1).into_bytes(),
    };
    let part = |range| String::from_utf8_lossy(&prefix[range]);
    let text = format!("{}-{}-{}-8000-000000000000", part(0..8), part(8..12), part(12..16));
    Udid::new(&text).expect("it has 32 digits")
}

/// Returns the client's UDID, whole or in part, if a record shows it.
fn udid_in(record: &Record) -> Option<Udid> {
    match (record.dir, &record.key) {
        (Dir::Up, Some(key)) => Udid::new(key),
        (Dir::Up, None) => Udid::new(&record.node().get("uuid")?.as_str()?),
        (Dir::Down, _) => Udid::new(&record.node().get("data_headers")?.get("udid")?.as_str()?),
    }
}

/// Returns a signup request, with the headers and the Steam account of a recorded call if there is one.
fn signup_request(recorded_call: Option<&Record>, seat: usize) -> Record {
    let recorded_field = |field| Some(recorded_call?.node().get(field)?.value());
    let body = json!({
        "device_name": "shadowtap",
        "client_type": "PC",
        "viewer_id": "0",
        "steam_id": recorded_field("steam_id").unwrap_or((DEFAULT_STEAM_ID + seat as u64).into()),
        "steam_session_ticket": recorded_field("steam_session_ticket").unwrap_or("00".into()),
    });

    let mut headers = Vec::new();
    let mut layers = Vec::new();
    if let Some(call) = recorded_call {
        if let Some(head) = &call.http {
            headers.extend(head.raw_headers());
        }
        // A server whose API took unencrypted calls gets an unencrypted signup.
        if call.name.contains('/') && !call.layers.contains(&Layer::Aes) {
            layers.clone_from(&call.layers);
        }
    }
    Record {
        kind: Kind::Request,
        protocol: API,
        name: SIGNUP_ENDPOINT.into(),
        transport: Transport::Http,
        http: Some(HttpHead::request("POST", &format!("http://localhost/{SIGNUP_ENDPOINT}"), headers)),
        layers,
        body: Body::Json(Json::from_serialize(&body)),
        ..Record::default()
    }
}
