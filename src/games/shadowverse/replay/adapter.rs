//! Shadowverse's answers to what `serve` and `verify` ask of a game: ids, acks, heartbeats and response headers.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use serde_json::{Value, json};

use super::{
    calls_by_player,
    client_account::{self, Install},
    complete_recording,
    number_or_string::set_id,
    synthetic_socket_records,
};
use crate::{
    decode::layers::{aes, json_rewrite, msgpack},
    games::shadowverse::{
        API, NODE, api, battle_node, envelope,
        identity::{self, Udid},
        node_address,
        result_and_state_codes::{MATCHING_ERROR, RETRY, SERVER_ERROR, SUCCESS},
    },
    model::{Authority, Body, Dir, HttpHead, Json, JsonRef, Kind, Layer, Record, RuleId, Time},
    replay::{AccountSetup, ClientAccount, MatchPart, ReplayAdapter},
};

/// The fields that say who sends a message, and on which attempt. They do not count when requests are matched.
const VOLATILE_FIELDS: &[&str] = &[
    "viewer_id",
    "steam_id",
    "steam_session_ticket",
    "viewerId",
    "uuid",
    "udid",
    "bid",
    "try",
    "pubSeq",
    "battle_id",
    "room_id",
    "device_name",
    "carrier",
    "log",
    "last_log",
    "setting_log",
    "recovery_data",
    "card_master_hash",
    "need_init",
    "format",
];

/// Parts of the endpoints whose requests only report on the install or the battle, so that none of their fields count.
const REPORTING_ENDPOINTS: [&str; 5] = ["tool/", "check/", "finish", "_log", "load/index"];

/// The messages of a battle, besides those of a turn, that may still come after its BattleFinish.
const LATE_BATTLE_MESSAGES: [&str; 4] = ["Echo", "Judge", "JudgeResult", "Retire"];

const MIN_RETRY_PAUSE: Duration = Duration::from_millis(200);
const MAX_RETRY_SECONDS: i64 = 60;

/// The [`ReplayAdapter`] of Shadowverse's API and battle node.
pub(in crate::games::shadowverse) struct ShadowverseReplay;

impl ReplayAdapter for ShadowverseReplay {
    fn complete_recording(&self, records: &mut Vec<Record>) {
        complete_recording::complete(records);
    }

    fn player<'a>(&self, record: &'a Record) -> Option<&'a str> {
        record.player.as_deref()
    }

    fn endpoint<'a>(&self, request: &'a HttpHead) -> &'a str {
        api::endpoint(request.path())
    }

    fn is_volatile(&self, message: &Record, field: &str) -> bool {
        VOLATILE_FIELDS.contains(&field)
            || (message.protocol == API && REPORTING_ENDPOINTS.iter().any(|part| message.name.contains(part)))
    }

    fn id_kind<'a>(&self, field: &'a str) -> Option<&'a str> {
        match field {
            "bid" | "battle_id" | "battleId" | "BattleId" | "room_id" | "display_room_id" | "roomId" => Some("battle"),
            "oppoId" | "friend_id" => Some("viewer"),
            "deck_code" | "guild_id" => Some(field),
            _ if field.contains("viewer_id") => Some("viewer"),
            _ => None,
        }
    }

    fn is_optional(&self, emit: &Record) -> bool {
        emit.event.as_deref() == Some("hand") || emit.name == "ChatStamp"
    }

    fn is_sequenced(&self) -> bool {
        true
    }

    fn canonical_name<'a>(&self, emit: &'a Record) -> &'a str {
        if emit.name == "InitRoomBattle" { "InitBattle" } else { &emit.name }
    }

    /// An ack's first argument repeats the emit's `pubSeq`. Any further ones stay as recorded.
    fn ack(&self, emit: &Record, recorded: Option<Value>) -> Option<Value> {
        let Some(pub_seq) = emit.node().get("pubSeq").or_else(|| battle_node::gesture_seq(emit.node())) else {
            return recorded.or(Some(json!([])));
        };
        let mut arguments = vec![pub_seq.value()];
        if let Some(Value::Array(recorded)) = recorded {
            arguments.extend(recorded.into_iter().skip(1));
        }
        Some(arguments.into())
    }

    fn heartbeat(&self, dir: Dir) -> Option<Record> {
        match dir {
            Dir::Up => Some(synthetic_socket_records::client_heartbeat(0)),
            Dir::Down => Some(synthetic_socket_records::server_heartbeat()),
        }
    }

    fn retry_after(&self, response: &Record) -> Option<Duration> {
        let data = response.node().get("data")?;
        if api::matching_state(response) != Some(RETRY) {
            return None;
        }
        let seconds = data.get("retry_period").and_then(JsonRef::as_integer).unwrap_or(1);
        Some(Duration::from_secs(seconds.clamp(0, MAX_RETRY_SECONDS) as u64).max(MIN_RETRY_PAUSE))
    }

    fn result_code(&self, answer: &Record) -> Option<(&'static str, i64)> {
        if api::matching_state(answer) == Some(MATCHING_ERROR) {
            Some(("/data/matching_state", MATCHING_ERROR))
        } else if answer.protocol == API {
            Some(("/data_headers/result_code", api::result_code(answer.node())?))
        } else {
            Some(("/resultCode", answer.node().get("resultCode")?.as_integer()?))
        }
    }

    fn empty_part(&self, response: &Record) -> Option<&'static str> {
        let is_empty = |value: JsonRef| matches!(value.text(), "{}" | "[]" | "null");
        if response.kind != Kind::Response || response.failure.is_some() {
            None
        } else if response.node().text() == "{}" {
            Some("")
        } else {
            response.node().get("data").is_some_and(is_empty).then_some("/data")
        }
    }

    fn base_paths(&self) -> &'static [&'static str] {
        &["/shadowverse/"]
    }

    fn match_part(&self, message: &Record) -> MatchPart {
        let name = message.name.as_str();
        if name == "BattleStart"
            && let Some(turn_state) = message.node().get("turnState").and_then(JsonRef::as_integer)
        {
            return MatchPart::Seating(turn_state);
        }
        let is_play = battle_node::TURN_MESSAGES.contains(&name)
            || battle_node::GESTURES.contains(&name)
            || LATE_BATTLE_MESSAGES.contains(&name)
            || (message.protocol == API && name.ends_with("/finish"));
        match name {
            "BattleFinish" => MatchPart::End,
            _ if is_play => MatchPart::Play,
            _ => MatchPart::Other,
        }
    }

    fn relay_identity(&self, message: &Record) -> Option<String> {
        if message.name != "PlayActions" {
            return None;
        }
        let body = message.node();
        Some(format!("{} {}", body.get("type")?.scalar_text()?, body.get("playIdx")?.scalar_text()?))
    }

    fn emit_number<'a>(&self, emit: &Record, body: &'a mut Value) -> Option<&'a mut Value> {
        // A gesture that asks for no ack takes no number.
        if body.is_array() { body.get_mut(3).filter(|_| emit.expects_answer()) } else { body.get_mut("pubSeq") }
    }

    fn client_rules(&self) -> &'static [RuleId] {
        &[RuleId("desync"), RuleId("client-error"), RuleId("resend")]
    }

    fn account_fields(&self) -> &'static [&'static str] {
        &["udid", "viewer_id", "steam_id", "steam_session_ticket", "ticket"]
    }

    fn new_account(&self, setup: &AccountSetup) -> Result<Box<dyn ClientAccount>> {
        Ok(Box::new(Install::new(setup)?))
    }

    fn client_id(&self, request: &Record) -> Option<String> {
        if request.protocol == NODE {
            battle_node::decrypt_text(request.header("viewerId")?)
        } else {
            calls_by_player::udid_prefix(request)
        }
    }

    /// Decrypted with an IV of zeros, a request's first block is the real IV XOR the request's first bytes. Those are
    /// taken from the recorded request.
    fn recover_key(&self, request: &Record, recorded: &Record) -> Option<String> {
        let masked = envelope::decrypt(&request.raw, &Default::default()).ok()?;
        let style = msgpack::Style { wide: true, ..Default::default() };
        let plain = msgpack::encode_value(&recorded.node().value(), style);

        let first_block = masked.iter().zip(plain).take(aes::BLOCK_BYTES);
        let iv: String = first_block.map(|(masked, plain)| char::from(masked ^ plain)).collect();
        let is_udid_prefix = iv.len() == aes::BLOCK_BYTES && iv.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_udid_prefix.then_some(iv)
    }

    fn adapt_response(&self, request: &Record, response: &mut Record, address: &Authority) {
        response.key.clone_from(&request.key);
        let body = response.body_json();
        let Some(recorded_headers) = body.node().get("data_headers") else { return };
        let Value::Object(mut headers) = recorded_headers.value() else { return };
        let udid = request.key.as_deref().and_then(Udid::new);
        for (field, value) in &mut headers {
            if let Some(live) = live_data_header(field, value, request, udid.as_ref()) {
                set_id(value, &live);
            }
        }

        let is_encrypted = request.layers.contains(&Layer::Aes);
        if is_encrypted != response.layers.contains(&Layer::Aes) || !response.layers.contains(&Layer::Base64) {
            response.layers = api::response_layers(is_encrypted).into();
            response.set_raw(Bytes::new());
        }
        // A response with a key is always encoded again, and its recorded bytes then give it its msgpack types.
        if response.key.is_none() {
            response.set_raw(Bytes::new());
        }

        let adapted = body.replace(recorded_headers, &Json::from_serialize(&headers));
        response.body = Body::Json(adapted.clone());
        if let Some(redirected) = node_address::replace_node_addresses(response, &mut |_| Some(address.clone())) {
            response.body = Body::Json(json_rewrite::restore(&adapted, &Json::from_serialize(&redirected)));
        }
    }

    fn startup_response(&self, request: &Record, player: Option<&str>) -> Option<Value> {
        if request.undecoded.is_some() {
            return None;
        }
        match request.name.as_str() {
            client_account::SIGNUP_ENDPOINT => {
                let viewer_id = player.and_then(|id| id.parse().ok()).unwrap_or(client_account::DEFAULT_VIEWER_ID);
                let mut response = empty_response(SUCCESS);
                let headers = &mut response["data_headers"];
                headers["viewer_id"] = viewer_id.into();
                headers["short_udid"] = viewer_id.into();
                headers["udid"] = request.key.clone().into();
                Some(response)
            }
            client_account::TITLE_ENDPOINT => Some(empty_response(SUCCESS)),
            _ => None,
        }
    }

    fn error_response(&self, request: &Record) -> Option<Value> {
        request.undecoded.is_none().then(|| empty_response(SERVER_ERROR))
    }
}

/// Returns what a field of a response's `data_headers` must be for a live client, or `None` to keep the recorded value.
fn live_data_header(field: &str, recorded: &Value, request: &Record, udid: Option<&Udid>) -> Option<String> {
    match (field, udid) {
        ("servertime", _) => Some((Time::now().nanos() / 1_000_000_000).to_string()),
        // The client would take another id for its own from then on.
        ("viewer_id", _) => request.player.clone(),
        ("udid", Some(udid)) if udid.is_complete() && *recorded != "" => Some(udid.as_str().into()),
        ("sid", Some(udid)) if recorded.as_str().is_some_and(|sid| !sid.is_empty()) => {
            Some(identity::sid(&format!("{recorded}{}", udid.as_str())))
        }
        _ => None,
    }
}

/// Returns the body of an API response that has a result code and no data.
fn empty_response(result_code: i64) -> Value {
    json!({"data_headers": {"sid": "", "servertime": 0, "result_code": result_code}, "data": []})
}
