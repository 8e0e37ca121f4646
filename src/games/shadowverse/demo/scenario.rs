//! The course of the demo around its battle: both players log in, meet in a room, and report the result.

use serde_json::{Value, json};

use super::{
    battle,
    builder::RecordingBuilder,
    players::{BATTLE_ID, PLAYERS, ROOM_ID},
};
use crate::{games::shadowverse::result_and_state_codes, model::Record};

/// The address of the battle node. `serve` puts its own in its place.
const NODE_URL: &str = "localhost:3001/socket.io/";

/// The result code of the one call that fails, so that the demo has a failure to show.
const FEATURE_MAINTENANCE: i64 = 2011;

/// Returns the demo's records. Their times set a pace that is easy to watch.
pub fn recording() -> Vec<Record> {
    let mut builder = RecordingBuilder::default();
    for seat in 0..2 {
        log_in(&mut builder, seat);
    }
    builder.failed_call(0, "gift/top", json!({"page": 1}), FEATURE_MAINTENANCE);
    meet_in_room(&mut builder);
    let winner = battle::play(&mut builder);

    for seat in 0..2 {
        let result = u8::from(seat == winner);
        builder.close(seat);
        let data = json!({"battle_result": result, "get_class_experience": 100 + 50 * result});
        builder.call(seat, "open_room_battle/finish", json!({"battle_result": result}), data);
    }
    builder.records
}

fn log_in(builder: &mut RecordingBuilder, seat: usize) {
    let player = &PLAYERS[seat];
    builder.call(seat, "tool/signup", json!({"device_name": "Made-up PC", "client_type": "PC"}), json!([]));
    builder.call(seat, "check/special_title", json!({}), json!([]));
    let terms = json!({"tos_state": 1, "policy_state": 1, "policy_id": "1"});
    builder.call(seat, "check/game_start", json!({"app_type": 0}), terms);

    let owned_cards: Value = (1..=5).map(|idx| json!({"card_id": battle::card_id(seat, idx), "number": 3})).collect();
    let index = json!({
        "notice": "All of this traffic is made up by shadowtap's demo.",
        "user_info": {"viewer_id": player.viewer_id, "name": player.name, "rank": 3 + seat, "country_code": "JPN"},
        "user_crystal_count": {"crystal": 0, "rupy": 1200, "red_ether": "350"},
        "user_card_list": owned_cards,
    });
    builder.call(seat, "load/index", json!({}), index);

    let cards: Value = (1..=battle::DECK_SIZE).map(|idx| battle::card_id(seat, idx)).collect();
    let deck = json!({"deck_no": 1, "deck_name": player.deck, "class_id": seat + 1, "card_id_array": cards});
    let decks = json!({"user_deck_list": [deck], "hint": "進化で逆転 🎴"});
    builder.call(seat, "deck/info", json!({"deck_format": 2}), decks);
}

/// Adds everything from the creation of the room until both players are matched.
fn meet_in_room(builder: &mut RecordingBuilder) {
    let room =
        json!({"room_id": ROOM_ID, "display_room_id": ROOM_ID, "battle_id": BATTLE_ID, "node_server_url": NODE_URL});
    builder.call(0, "open_room/create_room", json!({"battle_type": 1, "battle_rule": 1, "deck_format": 2}), room);
    connect_to_room(builder, 0, "RoomCreate");

    let owner = json!({"oppoId": PLAYERS[0].viewer_id, "userName": PLAYERS[0].name});
    let room = json!({"result_reason": 0, "oppo_info": owner, "node_server_url": NODE_URL});
    builder.call(1, "open_room/enter_room", json!({"room_id": ROOM_ID}), room);
    connect_to_room(builder, 1, "RoomEntry");
    let guest = json!({"resultCode": 1, "isSelf": 0, "oppoId": PLAYERS[1].viewer_id, "userName": PLAYERS[1].name});
    builder.push_unsequenced(0, "RoomEntry", guest);

    for seat in 0..2 {
        builder.call(seat, "open_room_battle/set_deck", json!({"deck_no": 1}), json!({"result_reason": 0}));
        builder.emit(seat, "SetupComplete", json!({}));
        for receiver in 0..2 {
            let is_self = u8::from(receiver == seat);
            builder.push_unsequenced(receiver, "SetupComplete", json!({"resultCode": 1, "isSelf": is_self}));
        }
    }
    for seat in 0..2 {
        builder.push_unsequenced(seat, "RoomReady", json!({"resultCode": 1}));
    }
    for (seat, state) in
        [result_and_state_codes::MATCHED_AS_OWNER, result_and_state_codes::MATCHED].into_iter().enumerate()
    {
        let matched = json!({
            "matching_state": state, "timeout_period": 60, "retry_period": 1,
            "battle_id": BATTLE_ID, "node_server_url": NODE_URL,
        });
        builder.call(seat, "open_room_battle/do_matching", json!({"deck_no": 1}), matched);
    }
}

/// Opens a player's socket, and creates or enters the room with the emit called `uri`.
fn connect_to_room(builder: &mut RecordingBuilder, seat: usize, uri: &str) {
    builder.connect(seat);
    builder.emit(seat, "InitNetwork", json!({}));
    builder.push_unsequenced(seat, "InitNetwork", json!({"resultCode": 1}));
    builder.emit(seat, uri, json!({}));
    builder.push_unsequenced(seat, uri, json!({"resultCode": 1, "isSelf": 1}));
}
