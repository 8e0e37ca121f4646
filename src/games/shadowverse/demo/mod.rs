//! A made-up recording of two players: login, a room and a battle. Nobody ever played it.

mod battle;
mod builder;

use serde_json::{Value, json};

use self::builder::{BATTLE_ID, PLAYERS, ROOM_ID, RecordingBuilder};
use super::codes;
use crate::model::Record;

/// The path under which the stand-in's API is.
pub const API_BASE_PATH: &str = "/shadowverse/";

/// `serve` puts its own address in place of this one.
const NODE_URL: &str = "localhost:3001/socket.io/";

/// Its times are a pace for watching.
pub fn recording() -> Vec<Record> {
    let mut table = RecordingBuilder::default();
    for seat in 0..2 {
        log_in(&mut table, seat);
    }
    table.failed_call(0, "gift/top", json!({"page": 1}), 2011);
    meet(&mut table);
    let winner = battle::play(&mut table);
    for seat in 0..2 {
        let result = u8::from(seat == winner);
        table.close(seat);
        let data = json!({"battle_result": result, "get_class_experience": 100 + 50 * result});
        table.call(seat, "open_room_battle/finish", json!({"battle_result": result}), data);
    }
    table.records
}

fn log_in(table: &mut RecordingBuilder, seat: usize) {
    let player = &PLAYERS[seat];
    table.call(seat, "tool/signup", json!({"device_name": "Made-up PC", "client_type": "PC"}), json!([]));
    table.call(seat, "check/special_title", json!({}), json!([]));
    table.call(
        seat,
        "check/game_start",
        json!({"app_type": 0}),
        json!({"tos_state": 1, "policy_state": 1, "policy_id": "1"}),
    );
    let index = json!({
        "notice": "All of this traffic is made up by shadowtap's demo.",
        "user_info": {"viewer_id": player.viewer_id, "name": player.name, "rank": 3 + seat, "country_code": "JPN"},
        "user_crystal_count": {"crystal": 0, "rupy": 1200, "red_ether": "350"},
        "user_card_list": (1..=5).map(|idx| json!({"card_id": battle::card_id(seat, idx), "number": 3})).collect::<Value>(),
    });
    table.call(seat, "load/index", json!({}), index);
    let cards: Value = (1..=battle::DECK_SIZE).map(|idx| battle::card_id(seat, idx)).collect();
    let deck = json!({"deck_no": 1, "deck_name": player.deck, "class_id": seat + 1, "card_id_array": cards});
    table.call(
        seat,
        "deck/info",
        json!({"deck_format": 2}),
        json!({"user_deck_list": [deck], "hint": "進化で逆転 🎴"}),
    );
}

/// From an empty room to both players being matched.
fn meet(table: &mut RecordingBuilder) {
    let room =
        json!({"room_id": ROOM_ID, "display_room_id": ROOM_ID, "battle_id": BATTLE_ID, "node_server_url": NODE_URL});
    table.call(0, "open_room/create_room", json!({"battle_type": 1, "battle_rule": 1, "deck_format": 2}), room);
    enter(table, 0, "RoomCreate");
    let owner = json!({"oppoId": PLAYERS[0].viewer_id, "userName": PLAYERS[0].name});
    let room = json!({"result_reason": 0, "oppo_info": owner, "node_server_url": NODE_URL});
    table.call(1, "open_room/enter_room", json!({"room_id": ROOM_ID}), room);
    enter(table, 1, "RoomEntry");
    let guest = json!({"resultCode": 1, "isSelf": 0, "oppoId": PLAYERS[1].viewer_id, "userName": PLAYERS[1].name});
    table.push_unsequenced(0, "RoomEntry", guest);
    for seat in 0..2 {
        table.call(seat, "open_room_battle/set_deck", json!({"deck_no": 1}), json!({"result_reason": 0}));
        table.emit(seat, "SetupComplete", json!({}));
        (0..2).for_each(|to| {
            table.push_unsequenced(to, "SetupComplete", json!({"resultCode": 1, "isSelf": u8::from(to == seat)}))
        });
    }
    (0..2).for_each(|seat| table.push_unsequenced(seat, "RoomReady", json!({"resultCode": 1})));
    for (seat, state) in [codes::MATCHED_AS_OWNER, codes::MATCHED].into_iter().enumerate() {
        let matched = json!({
            "matching_state": state, "timeout_period": 60, "retry_period": 1,
            "battle_id": BATTLE_ID, "node_server_url": NODE_URL,
        });
        table.call(seat, "open_room_battle/do_matching", json!({"deck_no": 1}), matched);
    }
}

fn enter(table: &mut RecordingBuilder, seat: usize, uri: &str) {
    table.connect(seat);
    table.emit(seat, "InitNetwork", json!({}));
    table.push_unsequenced(seat, "InitNetwork", json!({"resultCode": 1}));
    table.emit(seat, uri, json!({}));
    table.push_unsequenced(seat, uri, json!({"resultCode": 1, "isSelf": 1}));
}
