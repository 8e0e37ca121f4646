//! Tells the scrubber which of Shadowverse's fields are secret, and how headers are computed from them.

use std::sync::Arc;

use super::{
    api, battle_node,
    identity::{self, Udid},
    protocol_names_and_hosts::API,
};
use crate::{
    model::{Dir, HttpHead, JsonRef, Record},
    scrub::{Derived, SecretHooks, Secrets},
};

/// The keys under which an object with a `name` is a person, even without a viewer id.
const PERSON_KEYS: &str =
    "user user_info *_user *user_info users user_list user_data *friend* oppo* *member* *player* *ranking*
    self self_info owner* guest* visitor* profile* applicant* guild guild_info guild_list guild_detail";

/// Returns the patterns of the fields that an export hides, keeps or drops.
pub(super) fn secrets() -> Secrets {
    let list = Secrets::list;
    // A gesture is an array: its kind, the viewer id, the UDID.
    let gestures =
        |position: u8| battle_node::GESTURES.iter().chain(&["hand"]).map(move |name| format!("{name}:{position}"));
    let tokens = list(
        "steam_session_ticket udid uuid sid serial_code order_id campaign_* keychain idfa
         header:UDID header:SID header:DEVICE_ID header:KEYCHAIN header:IDFA",
    );
    let ids = list(
        "short_udid *steam_id social_account_id transition_account_data *viewer_id* vid vid1 vid2 oppoId opponent_id
         friend_id *guild_id bid battle_id *room_id deck_code
         header:SHORT_UDID header:viewerId header:BattleId",
    );
    let names = list(
        "name+*viewer_id* name+vid name+oppoId name+friend_id name+guild_id name+country_code name+*emblem_id
         name1 name2 now_name *user_name nick_name display_name opponent_name oppo_name owner_name target_name
         leader_name player_name guild_name name+battle_point account/*:name *signup:name",
    );
    Secrets {
        tokens: tokens.into_iter().chain(gestures(2)).collect(),
        ids: ids.into_iter().chain(gestures(1)).collect(),
        names: names.into_iter().chain(PERSON_KEYS.split_whitespace().map(|key| format!("{key}.name"))).collect(),
        details: list(
            "deck_name birth birthday birth_date *country_code* country device_name graphics_device_name carrier
             platform_os_version chat chat_text chat_message *chat*:message *chat*:text *chat*:body *chat*:comment
             *chat*.message *chat*.text *chat*.body message+*viewer_id* text+*viewer_id* comment+*viewer_id*
             header:DEVICE_NAME header:GRAPHICS_DEVICE_NAME header:PLATFORM_OS_VERSION",
        ),
        addresses: list("node_server_url header:IP_ADDRESS"),
        digests: list("header:PARAM"),
        logs: list("log last_log setting_log recovery_data"),
        keep: list(
            "*seed spin battleCode *card_id* *card_set_id card_master* *emblem_id *degree_id *sleeve_id *skin_id
             chara_id item_id reward_detail_id servertime uri scs ocs ticket is_*token is_*secret
             class_id deck_format chat*.*type chat*.message_id chat*.create_time
             orderList keyAction uList knownList targetList oppoTargetList",
        ),
        drop: list("account/* payment*"),
        hosts: Vec::new(),
        hooks: SecretHooks {
            is_own_request: Some(is_own_request),
            has_fixed_keys: true,
            is_named_by_body: false,
            derive: Some(derive),
            reveal_header: Some(reveal_header),
            disguise_header: Some(disguise_header),
            spare_key: Some("00000000-0000-4000-8000-000000000000"),
            settle: None,
        },
    }
}

/// Whether a request opens a battle socket, or has the headers of an API call.
fn is_own_request(request: &HttpHead) -> bool {
    let has = |name| request.header(name).is_some();
    has("BattleId") || (has("SID") && has("PARAM"))
}

/// Encodes a header's plain value as the client sends it: the inverse of [`reveal_header`].
fn disguise_header(name: &str, plain: &str) -> String {
    if name.eq_ignore_ascii_case("viewerId") { battle_node::encrypt_text(plain) } else { identity::obfuscate(plain) }
}

/// Returns the secrets that are computed from this record's: each `SID` that it may lead to, and the half of its UDID
/// that other records may have as their key.
fn derive(record: &Record) -> Vec<Derived> {
    let body = record.node();
    let is_api_response = record.protocol == API && record.dir == Dir::Down;
    let mut derived = Vec::new();

    if is_api_response
        && let Some(headers) = body.get("data_headers")
        && let Some(seed) = headers.get("sid").and_then(non_empty_text)
    {
        derived.push(derived_sid(vec![seed]));
    }

    let Some(udid) = complete_udid(record) else { return derived };
    let assigned_id = if is_api_response { api::assigned_viewer_id(body).and_then(non_empty_text) } else { None };
    let viewer_id = assigned_id.or_else(|| record.player.clone()).unwrap_or_else(|| "0".into());
    derived.push(derived_sid(vec![viewer_id, udid.as_str().into()]));

    // The whole stand-in takes the half's place, so that those requests get a right `PARAM` too.
    let half = String::from_utf8_lossy(udid.iv()).into_owned();
    derived.push(Derived { value: half, from: vec![udid.as_str().into()], make: Arc::new(|whole| whole.concat()) });
    derived
}

/// Returns the `SID` whose seed is these parts, joined.
fn derived_sid(parts: Vec<String>) -> Derived {
    Derived {
        value: identity::sid(&parts.concat()),
        from: parts,
        make: Arc::new(|parts| identity::sid(&parts.concat())),
    }
}

/// Returns the UDID of the client that a record belongs to, if the record has all of it.
fn complete_udid(record: &Record) -> Option<Udid> {
    let text = if record.protocol == API {
        record.key.clone().or_else(|| identity::deobfuscate(record.header("UDID")?))?
    } else if record.dir == Dir::Up {
        non_empty_text(record.node().get("uuid")?)?
    } else {
        return None;
    };
    Udid::new(&text).filter(Udid::is_complete)
}

fn non_empty_text(value: JsonRef) -> Option<String> {
    value.scalar_text().filter(|text| !text.is_empty()).map(String::from)
}

/// Returns the plain value of a header that the client obfuscates or encrypts, and `None` for any other.
pub(super) fn reveal_header(name: &str, value: &str) -> Option<String> {
    match name.to_ascii_uppercase().as_str() {
        "UDID" | "SHORT_UDID" => identity::deobfuscate(value),
        "VIEWERID" => battle_node::decrypt_text(value),
        _ => None,
    }
}
