//! Builds the [`Battle`]s that the records of one battle id hold: their players, turns and described steps.

use super::{
    card_tracker::CardTracker,
    describe::{CardMoves, describe_message},
    grouping::{assign_sides, put_first_player_on_side_zero, split_into_battles, split_into_turns},
    message::{ActionSource, SidedMessage},
};
use crate::{
    games::shadowverse::{
        NODE, battle_node,
        explain::{CLASSES, code_name},
    },
    model::{JsonRef, Kind, Record},
    present::battle::{Battle, BattleStep, CardNames, Turn},
};

/// The fields that hold a message's sequence numbers: the client's, and the server's.
const SEQUENCE_FIELDS: [&str; 2] = ["pubSeq", "playSeq"];

/// The most complete sources that a recording has for one side's actions.
#[derive(Clone, Copy)]
struct BestSources {
    /// The best source of any message.
    any: Option<ActionSource>,
    /// The best source of a message with an `orderList`, which says how the cards move.
    with_orders: Option<ActionSource>,
}

/// Describes the records of one battle id, as one battle or as several rematches.
pub(in crate::games::shadowverse) fn build_battles(records: &[Record], names: &CardNames) -> Vec<Battle> {
    let is_battle_event = |record: &&Record| record.protocol == NODE && record.kind == Kind::Event && !record.heartbeat;
    let events: Vec<&Record> = records.iter().filter(is_battle_event).collect();

    let mut battles = Vec::new();
    for mut messages in split_into_battles(&assign_sides(&events)) {
        put_first_player_on_side_zero(&mut messages);
        if let Some(battle) = build_battle(&messages, names) {
            battles.push(battle);
        }
    }
    battles
}

/// Describes one battle. Returns `None` if nothing was dealt or played in it.
fn build_battle(messages: &[SidedMessage], names: &CardNames) -> Option<Battle> {
    let first = messages.iter().find(|message| message.action_source().is_some() || message.opens_battle())?;
    let mut battle = Battle {
        id: first.record.battle.clone(),
        players: [0, 1].map(|side| player_name(messages, side)),
        counters: SEQUENCE_FIELDS,
        ..Battle::default()
    };
    let best_sources = [0, 1].map(|side| BestSources::find(messages, side));
    let mut cards = CardTracker::default();
    let mut turns_played = [0; 2];

    for (number, turn) in split_into_turns(messages).into_iter().enumerate() {
        if turn.messages.is_empty() {
            continue;
        }
        let title = match turn.side {
            Some(side) => {
                turns_played[side] += 1;
                format!("Turn {number}: {}, their turn {}", battle.side_title(side), turns_played[side])
            }
            None => "Opening".into(),
        };

        let first_step = battle.steps.len();
        for message in turn.messages {
            battle.steps.push(build_step(message, best_sources[message.acting_side()], &mut cards, names));
        }
        battle.turns.push(Turn { title, steps: first_step..battle.steps.len() });
    }
    Some(battle)
}

fn build_step(message: SidedMessage, best: BestSources, cards: &mut CardTracker, names: &CardNames) -> BattleStep {
    let record = message.record;
    let body = record.node();
    let [pub_seq, play_seq] = SEQUENCE_FIELDS.map(|field| body.get(field).and_then(JsonRef::as_integer));
    let gesture_seq = battle_node::gesture_seq(body).and_then(JsonRef::as_integer);

    // A relay without orders still says where the card that it reveals went, which the echo will confirm.
    let source = message.action_source();
    let has_better_source = matches!((source, best.with_orders), (Some(source), Some(best)) if source > best);
    let moves = if has_better_source { CardMoves::Skip } else { CardMoves::Apply };
    let repeats_action = source.is_some() && source != best.any && source != best.with_orders;

    let description = describe_message(message, cards, names, moves);
    BattleStep {
        record: record.id,
        side: message.side,
        dir: record.dir,
        name: record.name.clone(),
        counters: [gesture_seq.or(pub_seq), play_seq],
        description,
        is_repeat: gesture_seq.is_some() || repeats_action,
        changed_cards: cards.take_changes(names),
    }
}

impl BestSources {
    fn find(messages: &[SidedMessage], side: usize) -> Self {
        let actions = || messages.iter().filter(|message| message.acting_side() == side);
        let with_orders = actions().filter(|message| message.record.node().get("orderList").is_some());
        Self {
            any: actions().filter_map(|message| message.action_source()).min(),
            with_orders: with_orders.filter_map(|message| message.action_source()).min(),
        }
    }
}

/// Returns a side's name and class, from what the server told either client. Without a name, it uses the account.
fn player_name(messages: &[SidedMessage], side: usize) -> String {
    let player_field = |key: &str| {
        messages.iter().find_map(|message| {
            let object = if message.side == side { "selfInfo" } else { "oppoInfo" };
            message.record.node().get(object)?.get(key)
        })
    };
    let name = match player_field("userName").and_then(JsonRef::scalar_text) {
        Some(name) => name.into(),
        None => {
            let mut own_messages = messages.iter().filter(|message| message.side == side);
            own_messages.find_map(|message| message.record.player.clone()).unwrap_or("unknown".into())
        }
    };

    let class_id = player_field("classId").and_then(JsonRef::as_integer);
    match class_id.and_then(|id| code_name(&CLASSES, id)) {
        Some(class) => format!("{name} ({class})"),
        None => name,
    }
}
