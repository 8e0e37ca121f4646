//! Builds the [`Battle`]s that the records of one battle id hold: their players, turns and described steps.

use foldhash::HashSet;

use super::{
    board_view::BoardViews,
    describe::describe_message,
    grouping::{assign_sides, put_first_player_on_side_zero, split_into_battles, split_into_turns},
    link_pushes_to_actions::link_follow_ups,
};
use crate::{
    games::shadowverse::{
        NODE, battle_node,
        board::{BestSources, Board, BoardMessage, Change, SidedMessage, Tracking, array_field, other_side},
        board_checksum::BattleCode,
        turn_counter::is_turn_end,
        value_explanations::{CLASSES, code_name},
    },
    model::{Dir, JsonRef, Kind, Record, RecordId},
    present::battle::{Battle, BattleStep, CardNames, Turn},
};

/// The fields that hold a message's sequence numbers: the client's, and the server's.
const SEQUENCE_FIELDS: [&str; 2] = ["pubSeq", "playSeq"];

/// Describes a battle's messages one after another, and follows the board through them.
struct StepBuilder<'a> {
    names: &'a CardNames,
    sources: BestSources,
    board: Board,
    views: BoardViews<'a>,
    /// The numbered messages so far, by side, direction, name, number and card. One that comes again moves nothing.
    numbered: HashSet<(usize, Dir, &'a str, i64, Option<i64>)>,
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
        envelope_fields: &battle_node::ENVELOPE_FIELDS,
        ..Battle::default()
    };
    let turns = split_into_turns(messages);
    let parse_all = |messages: &[SidedMessage]| messages.iter().copied().map(BoardMessage::parse).collect();
    let parsed_turns: Vec<Vec<BoardMessage>> = turns.iter().map(|turn| parse_all(&turn.messages)).collect();
    let sources = BestSources::find(parsed_turns.iter().flatten());
    // The second player has done nothing before the third of `turns`, which begin with the opening.
    let has_not_begun = |side| !sources.has_actions(side) && turns.len() < 3;
    let are_moves_known = [0, 1].map(|side| sources.has_orders(side) || has_not_begun(side));
    let views = BoardViews::new(names, are_moves_known);
    let mut builder = StepBuilder { names, sources, board: Board::default(), views, numbered: HashSet::default() };
    let mut turns_played = [0; 2];

    for (number, (turn, parsed)) in turns.iter().zip(&parsed_turns).enumerate() {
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
        let checksum_record = checksum_record(&turn.messages);
        for (&message, parsed) in turn.messages.iter().zip(parsed) {
            battle.steps.push(builder.build_step(message, parsed, checksum_record));
        }
        link_follow_ups(&mut battle.steps, first_step, parsed);
        battle.turns.push(Turn { title, steps: first_step..battle.steps.len() });
    }
    Some(battle)
}

/// Returns the message of a turn whose `battleCode` the board is held against. The board follows the client that played
/// the turn, so its code is preferred.
fn checksum_record(messages: &[SidedMessage]) -> Option<RecordId> {
    let with_code = messages.iter().filter(|message| message.record.node().get("battleCode").is_some());
    with_code.min_by_key(|message| !is_turn_end(message.name())).map(|message| message.record.id)
}

impl<'a> StepBuilder<'a> {
    fn build_step(
        &mut self,
        message: SidedMessage<'a>,
        parsed: &BoardMessage,
        checksum_record: Option<RecordId>,
    ) -> BattleStep {
        let record = message.record;
        let body = record.node();
        let [pub_seq, play_seq] = SEQUENCE_FIELDS.map(|field| body.get(field).and_then(JsonRef::as_integer));
        let gesture_seq = battle_node::gesture_seq(body).and_then(JsonRef::as_integer);

        let own_number = if record.dir == Dir::Up { pub_seq } else { play_seq }.filter(|&number| number > 0);
        let has_come_before = parsed.source.is_some()
            && own_number.is_some_and(|number| !self.is_first_with_number(message, number, parsed));
        let tracking = if has_come_before { Tracking::KnowledgeOnly } else { self.sources.tracking(parsed) };

        let before = self.board.clone();
        self.board.track(parsed, tracking);
        if checksum_record == Some(record.id) {
            self.reconcile(message);
        }

        let is_involving = |change| matches!(change, Change::Move { .. } | Change::Transform(_) | Change::Engage);
        let involved = parsed.events.iter().filter(|event| is_involving(event.change)).map(|event| event.card);
        let acting_card = parsed.action.map(|(_, card)| card);
        BattleStep {
            record: record.id,
            side: message.side,
            dir: record.dir,
            name: record.name.clone(),
            counters: [gesture_seq.or(pub_seq), play_seq],
            description: describe_message(message, parsed, [&before, &self.board], self.names),
            is_repeat: gesture_seq.is_some() || tracking == Tracking::KnowledgeOnly,
            is_gameplay: parsed.source.is_some()
                || !parsed.events.is_empty()
                || matches!(message.name(), "Swap" | "Judge" | "Retire" | "BattleFinish" | "End"),
            follows: None,
            involved_cards: acting_card.into_iter().chain(involved).map(|card| (card.side, card.index)).collect(),
            boards: self.views.of(&self.board),
        }
    }

    /// Returns whether no earlier message was the same one under the same sequence number.
    fn is_first_with_number(&mut self, message: SidedMessage<'a>, number: i64, parsed: &BoardMessage) -> bool {
        let card = parsed.action.map(|(_, card)| card.index);
        self.numbered.insert((message.side, message.record.dir, message.name(), number, card))
    }

    /// Holds the board against the message's `battleCode`, which lists its author's side first.
    fn reconcile(&mut self, message: SidedMessage) {
        let body = message.record.node();
        let Some(code) = body.get("battleCode").and_then(BattleCode::parse) else { return };
        let mut cemeteries = array_field(body, "cemetery").map(|count| count.text().parse::<i32>().ok().map(i64::from));
        let author = message.author_side();
        for (side, [totals, hand, _]) in [author, other_side(author)].into_iter().zip(code.by_side()) {
            self.board.sides[side].reconcile(totals, hand, cemeteries.next().flatten());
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
