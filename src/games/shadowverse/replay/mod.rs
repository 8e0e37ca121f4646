//! How Shadowverse's client and server behave, for `serve` and `verify`.

mod complete;
mod install;

use std::time::Duration;

use serde_json::{Value, json};

pub(super) use self::complete::{category, close, event};
use super::{
    API, NODE, api,
    codes::{RETRY, SERVER_ERROR, SUCCESS},
    envelope,
    identity::{self, Udid},
    node, redirect,
};
use crate::{
    decode::layers::{json, msgpack},
    model::{Authority, Body, Dir, HttpHead, Json, Layer, Record, Time},
    replay::{AccountSetup, ClientAccount, ReplayAdapter},
};

/// Who sends a message, and on which attempt.
const VOLATILE: &[&str] = &[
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

/// Parts of the endpoints whose requests report on the install or the battle, and ask for nothing by it.
const REPORTS: [&str; 5] = ["tool/", "check/", "finish", "_log", "load/index"];

pub(super) struct ShadowverseReplay;

impl ReplayAdapter for ShadowverseReplay {
    fn complete_recording(&self, records: &mut Vec<Record>) {
        complete::complete(records);
    }

    fn player<'a>(&self, record: &'a Record) -> Option<&'a str> {
        record.player.as_deref()
    }

    fn endpoint<'a>(&self, request: &'a HttpHead) -> &'a str {
        api::endpoint(request.path())
    }

    fn is_volatile(&self, message: &Record, field: &str) -> bool {
        VOLATILE.contains(&field) || (message.protocol == API && REPORTS.iter().any(|part| message.name.contains(part)))
    }

    fn id_kind<'a>(&self, field: &'a str) -> Option<&'a str> {
        match field {
            "bid" | "battle_id" | "battleId" | "BattleId" | "room_id" | "display_room_id" | "roomId" => Some("battle"),
            "oppoId" | "friend_id" => Some("viewer"),
            "deck_code" | "guild_id" => Some(field),
            _ => field.contains("viewer_id").then_some("viewer"),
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

    fn ack(&self, emit: &Record, recorded: Option<Value>) -> Option<Value> {
        let Some(pub_seq) = emit.node().get("pubSeq").or_else(|| node::gesture_seq(emit.node())) else {
            return recorded.or(Some(json!([])));
        };
        let rest = recorded.iter().flat_map(Value::as_array).flatten().skip(1).cloned();
        Some(std::iter::once(pub_seq.value()).chain(rest).collect())
    }

    fn heartbeat(&self, dir: Dir) -> Option<Record> {
        let body = match dir {
            Dir::Up => json!({"currentSeq": 0}),
            Dir::Down => json!({"uri": node::HEARTBEAT, "scs": "ONLINE", "ocs": "ONLINE"}),
        };
        Some(event(dir, "alive", &body))
    }

    fn retry_after(&self, response: &Record) -> Option<Duration> {
        let data = response.node().get("data").filter(|_| api::matching_state(response) == Some(RETRY))?;
        let seconds = data.get("retry_period").and_then(|period| period.as_integer()).unwrap_or(1);
        Some(Duration::from_secs(seconds.clamp(0, 60) as u64).max(Duration::from_millis(200)))
    }

    fn result_code(&self, answer: &Record) -> Option<(&'static str, i64)> {
        match answer.protocol == API {
            true => Some(("/data_headers/result_code", api::result_code(answer.node())?)),
            false => Some(("/resultCode", answer.node().get("resultCode")?.as_integer()?)),
        }
    }

    fn account_fields(&self) -> &'static [&'static str] {
        &["udid", "viewer_id", "steam_id", "steam_session_ticket", "ticket"]
    }

    fn new_account(&self, setup: &AccountSetup) -> anyhow::Result<Box<dyn ClientAccount>> {
        Ok(Box::new(install::Install::new(setup)?))
    }

    fn client_id(&self, request: &Record) -> Option<String> {
        match request.protocol == NODE {
            true => node::decrypt_text(request.header("viewerId")?),
            false => Some(String::from_utf8_lossy(Udid::new(request.key.as_deref()?)?.iv()).into()),
        }
    }

    /// Under an IV of zeros, the first block is the IV masked by how the request starts.
    fn recover_key(&self, request: &Record, recorded: &Record) -> Option<String> {
        let masked = envelope::decrypt(&request.raw, &Default::default()).ok()?;
        let start =
            msgpack::encode_value(&recorded.node().value(), msgpack::Style { wide: true, ..Default::default() });
        let iv: String = masked.iter().zip(start).take(16).map(|(masked, plain)| char::from(masked ^ plain)).collect();
        (iv.len() == 16 && iv.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(iv)
    }

    fn adapt_response(&self, request: &Record, response: &mut Record, address: &Authority) {
        response.key.clone_from(&request.key);
        let body = response.body_json();
        let Some(recorded) = body.node().get("data_headers") else { return };
        let Value::Object(mut headers) = recorded.value() else { return };
        let udid = request.key.as_deref().and_then(Udid::new);
        for (field, value) in &mut headers {
            let own = match (field.as_str(), &udid) {
                ("servertime", _) => Some((Time::now().nanos() / 1_000_000_000).to_string()),
                // The client would take another id for its own from then on.
                ("viewer_id", _) => request.player.clone(),
                ("udid", Some(udid)) if udid.is_complete() && *value != "" => Some(udid.as_str().into()),
                ("sid", Some(udid)) if value.as_str().is_some_and(|sid| !sid.is_empty()) => {
                    Some(identity::sid(&format!("{value}{}", udid.as_str())))
                }
                _ => None,
            };
            own.into_iter().for_each(|own| install::set_id(value, &own));
        }
        let is_encrypted = request.layers.contains(&Layer::Aes);
        if is_encrypted != response.layers.contains(&Layer::Aes) || !response.layers.contains(&Layer::Base64) {
            response.layers = api::response_layers(is_encrypted).into();
            response.set_raw(Default::default());
        }
        // A response with a key is always encoded again, and its recorded bytes then give it its msgpack types.
        if response.key.is_none() {
            response.set_raw(Default::default());
        }
        let answered = body.replace(recorded, &Json::from_serialize(&headers));
        response.body = Body::Json(answered.clone());
        if let Some(redirected) = redirect::replace_node_addresses(response, &mut |_| Some(address.clone())) {
            response.body = Body::Json(json::restore(&answered, &Json::from_serialize(&redirected)));
        }
    }

    fn startup_response(&self, request: &Record, player: Option<&str>) -> Option<Value> {
        let mut answer = bare_answer(SUCCESS);
        match request.name.as_str() {
            _ if request.undecoded.is_some() => return None,
            install::SIGNUP => {
                let viewer_id = player.and_then(|id| id.parse().ok()).unwrap_or(install::SPARE_VIEWER_ID);
                let headers = &mut answer["data_headers"];
                (headers["viewer_id"], headers["short_udid"]) = (viewer_id.into(), viewer_id.into());
                headers["udid"] = request.key.clone().into();
            }
            install::TITLE => {}
            _ => return None,
        }
        Some(answer)
    }

    fn error_response(&self, request: &Record) -> Option<Value> {
        request.undecoded.is_none().then(|| bare_answer(SERVER_ERROR))
    }
}

fn bare_answer(result_code: i64) -> Value {
    json!({"data_headers": {"sid": "", "servertime": 0, "result_code": result_code}, "data": []})
}
