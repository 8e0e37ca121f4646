//! One install of the game: its UDID, its viewer id, its `SID`, and the node that it was sent to.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    games::shadowverse::{API, NODE, api, identity, identity::Udid, node, reader::next_sid, redirect},
    model::{Body, Dir, HttpHead, Json, JsonRef, Kind, Layer, Record, Transport},
    replay::{AccountSetup, ClientAccount},
};

pub(super) const SIGNUP: &str = "tool/signup";
pub(super) const TITLE: &str = "check/special_title";

/// For a recording that does not give its player's away.
pub(super) const SPARE_VIEWER_ID: u64 = 100_000_001;

/// What a server needs in order to take a request for the game's.
const USUAL_HEADERS: [(&str, &str); 7] = [
    ("User-Agent", "UnityPlayer/2020.3.18f1"),
    ("Content-Type", "application/octet-stream"),
    ("DEVICE", "3"),
    ("PLATFORM", "4"),
    ("LOCALE", "Jpn"),
    ("LANGUAGE", "Eng"),
    ("PARAM", ""),
];

const SOCKET_QUERY: &str = "?EIO=4&transport=websocket";

pub(super) struct Install {
    udid: Udid,
    viewer_id: String,
    sid: String,
    /// Whether the server has been told, or has itself said, whose `SID` that is.
    is_known: bool,
    steam: Vec<(&'static str, Value)>,
    /// `None` where the recording has its own.
    signup: Option<Record>,
    wss: bool,
    node: Option<String>,
    play_seq: i64,
}

impl Install {
    pub(super) fn new(setup: &AccountSetup) -> Result<Self> {
        let given = |name: &str| setup.fields.iter().find(|(field, _)| field == name).map(|(_, value)| value.clone());
        let sent = || setup.recorded.iter().filter(|record| record.dir == Dir::Up);
        let udid = match given("udid") {
            Some(text) => {
                Udid::new(&text).filter(Udid::is_complete).context("--set udid takes a whole UDID, with its dashes")?
            }
            None => recorded_udid(setup),
        };
        let calls = || sent().filter(|record| record.protocol == API);
        let signs_up = calls().any(|call| call.name == SIGNUP);
        let recorded_id = sent().find_map(|record| record.player.clone()).filter(|id| id.parse::<u64>().is_ok());
        let recorded_id =
            recorded_id.or_else(|| sent().find_map(|emit| super::complete::id(emit.node().get("viewerId")?)));
        let viewer_id =
            given("viewer_id").or(recorded_id).unwrap_or_else(|| (SPARE_VIEWER_ID + setup.seat as u64).to_string());
        ensure!(viewer_id.parse::<u64>().is_ok(), "--set viewer_id takes a number");
        let steam_id =
            given("steam_id").map(|id| id.parse::<u64>()).transpose().context("--set steam_id takes a number")?;
        let ticket = given("steam_session_ticket").or_else(|| given("ticket"));
        let steam = [("steam_id", steam_id.map(Value::from)), ("steam_session_ticket", ticket.map(Value::from))];
        let wss = given("wss").map(|wss| wss == "1");
        Ok(Self {
            sid: udid.first_sid(&viewer_id),
            is_known: false,
            steam: steam.into_iter().filter_map(|(field, value)| Some((field, value?))).collect(),
            signup: (!signs_up).then(|| signup(calls().next().copied(), setup.seat)),
            // A server with no TLS for its API has none for its node.
            wss: wss.unwrap_or(setup.is_secure && calls().any(|call| call.header("WSS") == Some("1"))),
            node: None,
            play_seq: 0,
            udid,
            viewer_id,
        })
    }

    fn prepare_call(&mut self, request: &mut Record, body: &mut Value) {
        let Some(http) = &mut request.http else { return };
        if request.name == SIGNUP {
            self.become_viewer("0".into());
        }
        if let Some(fields) = body.as_object_mut() {
            fields.get_mut("viewer_id").into_iter().for_each(|id| set_id(id, &self.viewer_id));
            fields.extend(self.steam.iter().map(|(field, value)| (field.to_string(), value.clone())));
        }
        for (name, value) in USUAL_HEADERS.into_iter().filter(|_| http.header("SID").is_none()).collect::<Vec<_>>() {
            http.set_header(name, value);
        }
        // A recording that starts after the title screen lacks the call that introduces the install.
        if !std::mem::replace(&mut self.is_known, true) || http.header("UDID").is_some() || request.name == TITLE {
            http.set_header("UDID", &identity::obfuscate(self.udid.as_str()));
        }
        http.set_header("SID", &self.sid);
        http.set_header("WSS", if self.wss { "1" } else { "0" });
        request.key = Some(self.udid.as_str().into());
    }

    fn prepare_upgrade(&self, upgrade: &mut HttpHead) {
        upgrade.set_header("viewerId", &node::encrypt_text(&self.viewer_id));
        let Some(node) = &self.node else { return };
        let (scheme, address) = node.split_once("://").unwrap_or((if self.wss { "wss" } else { "ws" }, node));
        let scheme = if matches!(scheme, "wss" | "https") { "https" } else { "http" };
        let (authority, path) = address
            .split_once('/')
            .filter(|(_, path)| !path.is_empty())
            .unwrap_or((address.trim_end_matches('/'), "socket.io/"));
        upgrade.set_url(format!("{scheme}://{authority}/{path}{SOCKET_QUERY}"));
    }

    fn prepare_emit(&self, body: &mut Value) {
        let places = if body.is_array() { ["/1", "/2"] } else { ["/viewerId", "/uuid"] };
        let play_seq = self.play_seq.to_string();
        for (place, own) in
            places.into_iter().zip([&self.viewer_id, self.udid.as_str()]).chain([("/currentSeq", play_seq.as_str())])
        {
            body.pointer_mut(place).into_iter().for_each(|value| set_id(value, own));
        }
    }

    fn become_viewer(&mut self, viewer_id: String) {
        (self.sid, self.viewer_id, self.is_known) = (self.udid.first_sid(&viewer_id), viewer_id, false);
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
        self.play_seq = body.get("playSeq").and_then(JsonRef::as_integer).unwrap_or(self.play_seq);
        let Some(headers) = body.get("data_headers") else { return };
        let viewer_id = api::assigned_viewer_id(body).and_then(JsonRef::scalar_text).map(String::from);
        if let Some(viewer_id) = viewer_id.filter(|id| *id != self.viewer_id) {
            self.become_viewer(viewer_id);
        }
        if headers.get("sid").and_then(JsonRef::as_str).is_some_and(|sid| !sid.is_empty()) {
            (self.sid, self.is_known) = (next_sid(body, &self.udid).unwrap_or_default(), true);
        }
        let named = body.descendants(redirect::NODE_URL_FIELD).filter_map(JsonRef::as_str).find(|url| !url.is_empty());
        self.node = named.map(Into::into).or(self.node.take());
    }
}

/// Writes an id as a number or as a string, as its place has it.
pub(super) fn set_id(place: &mut Value, id: &str) {
    *place = id.parse::<i64>().ok().filter(|_| place.is_number()).map_or_else(|| id.into(), Value::from);
}

/// The whole UDID if the recording gives it away, and otherwise one that starts with as much as is known.
fn recorded_udid(setup: &AccountSetup) -> Udid {
    let known = |record: &&Record| match record.dir {
        Dir::Up => record.key.clone().or_else(|| Some(record.node().get("uuid")?.as_str()?.into())),
        Dir::Down => Some(record.node().get("data_headers")?.get("udid")?.as_str()?.into()),
    };
    let udids: Vec<Udid> = setup.recorded.iter().filter_map(known).filter_map(|text| Udid::new(&text)).collect();
    udids.iter().find(|udid| udid.is_complete()).cloned().unwrap_or_else(|| {
        let start =
            udids.first().map_or(format!("{:08x}00004000", setup.seat + 1).into_bytes(), |udid| udid.iv().into());
        let part = |range| String::from_utf8_lossy(&start[range]);
        let text = format!("{}-{}-{}-8000-000000000000", part(0..8), part(8..12), part(12..16));
        Udid::new(&text).expect("it has 32 digits")
    })
}

/// With the headers and Steam account of a recorded call, where there is one.
fn signup(like: Option<&Record>, seat: usize) -> Record {
    let recorded = |field| like.and_then(|call| call.node().get(field)).map(JsonRef::value);
    let body = json!({
        "device_name": "shadowtap",
        "client_type": "PC",
        "viewer_id": "0",
        "steam_id": recorded("steam_id").unwrap_or((76_561_197_960_265_729 + seat as u64).into()),
        "steam_session_ticket": recorded("steam_session_ticket").unwrap_or("00".into()),
    });
    let headers = like.iter().flat_map(|call| &call.http).flat_map(HttpHead::raw_headers);
    let is_plain = like
        .is_some_and(|call| call.name.contains('/') && !call.layers.is_empty() && !call.layers.contains(&Layer::Aes));
    Record {
        kind: Kind::Request,
        protocol: API,
        name: SIGNUP.into(),
        transport: Transport::Http,
        http: Some(HttpHead::request("POST", &format!("http://localhost/{SIGNUP}"), headers)),
        layers: like.filter(|_| is_plain).map(|call| call.layers.clone()).unwrap_or_default(),
        body: Body::Json(Json::from_serialize(&body)),
        ..Record::default()
    }
}
