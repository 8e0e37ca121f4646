//! A player's name is replaced where it names the player, and not where the protocol has the same word.

use super::*;

/// The record, scrubbed after players of these names were seen.
fn beside_players(names: &[&str], record: Record) -> Record {
    let players = message(API, "ranking/top", &json!({"user_name": names}));
    scrub_all(&games::builtin(), vec![record, players]).0.remove(0)
}

fn body_beside_players(names: &[&str], body: &Value) -> Value {
    beside_players(names, request("http://site.test/a", &[], body)).node().value()
}

#[test]
fn keys_and_codes_stay() {
    let names = ["ADD", "add", "spellboost", "Spell Boost", "Fire", "Level", "key1", "load/index", "4.7.10", "250001"];
    let body = json!({
        "type": "add", "element": "Fire", "weak_to": "fire", "icon": "ui/fire_ball.png", "skill": "add_damage",
        "alter": {"spellboost": "a1"}, "stats": {"Level": 3, "Gold": 5}, "key1": 250_001, "version": "4.7.10",
        "method": "load/index",
    });
    assert_eq!(body_beside_players(&names, &body), body);

    let event = Record { event: Some("add".into()), ..message(Protocol::SOCKETIO, "add", &Value::Null) };
    assert_eq!(beside_players(&names, event.clone()), event);
    let call = request("http://site.test/deck/add?spellboost=1&mode=fire", &[], &Value::Null);
    assert_eq!(beside_players(&names, call.clone()), call);
}

#[test]
fn a_name_goes_where_it_names_the_player() {
    let body = json!({
        "winner": "Arisa", "loser": "darkknight", "who": "ARISA", "status": "arisa is away", "link": "/a?q=Arisa",
        "page": "http://site.test/users/arisa", "scores": {"Arisa": 1, "darkknight": 2, "bob": 3},
        "decks": {"Arisa": {}, "Bob": {}},
    });
    let after = body_beside_players(&["Arisa", "darkknight"], &body).to_string().to_lowercase();
    assert!(!after.contains("arisa") && !after.contains("darkknight"), "{after}");
}

#[test]
fn a_name_that_stays_somewhere_is_counted() {
    let scrubber = scrubber(&[message(API, "a", &json!({"user_name": ["Fire", "Arisa"]}))]);
    let mut record = request("http://site.test/a", &[], &json!({"element": "Fire", "winner": "Arisa"}));
    scrubber.scrub_record(&mut record, &mut ScrubReport::default());
    assert_eq!(scrubber.count_spared_names(), 1);
}

#[test]
fn a_game_with_no_profile_loses_the_names_under_the_usual_keys() {
    for key in ["username", "opponentUserName", "nickname", "nick_name", "PlayerName"] {
        let body = json!({key: "Wexcombe", "news": "Wexcombe wins", "name": "Sword"});
        let after = scrub_all(&games::builtin(), vec![request("http://site.test/a", &[], &body)]).0.remove(0);
        assert_eq!(after.node().value(), json!({key: "Player1", "news": "Player1 wins", "name": "Sword"}));
    }
}
