//! Sorts the messages of one battle id into sides, into rematches, and into turns.

use foldhash::HashMap;

use crate::{
    games::shadowverse::{
        battle_node::DEAL_MESSAGES,
        board::{SidedMessage, other_side},
        turn_counter::{Actor, TurnCounter, is_turn_end},
    },
    model::{ConnectionId, Dir, Record},
};

/// What tells one client from another: its account, or its connection where no message names the account.
#[derive(PartialEq)]
enum ClientKey<'a> {
    Account(&'a str),
    Connection(ConnectionId),
}

/// The messages of one turn, or of the opening before the first turn.
pub(super) struct TurnMessages<'a> {
    /// The side whose turn it is, or `None` for the opening.
    pub(super) side: Option<usize>,
    pub(super) messages: Vec<SidedMessage<'a>>,
}

/// Gives each record the side of its client. A player who reconnects keeps their side. Spectators, who come after
/// the two players, are left out.
pub(super) fn assign_sides<'a>(records: &[&'a Record]) -> Vec<SidedMessage<'a>> {
    let mut accounts = HashMap::default();
    for record in records {
        if let Some(account) = &record.player {
            accounts.insert(record.conn, account.as_str());
        }
    }

    let mut clients = Vec::new();
    let mut messages = Vec::new();
    for &record in records {
        let client = match accounts.get(&record.conn) {
            Some(account) => ClientKey::Account(account),
            None => ClientKey::Connection(record.conn),
        };
        if let Some(side) = clients.iter().position(|known| *known == client) {
            messages.push(SidedMessage { record, side });
        } else if clients.len() < 2 {
            messages.push(SidedMessage { record, side: clients.len() });
            clients.push(client);
        }
    }
    messages
}

/// Splits messages into battles, because a room keeps its id over rematches. For each side, a new battle starts with
/// an opening message that follows a turn.
pub(super) fn split_into_battles<'a>(messages: &[SidedMessage<'a>]) -> Vec<Vec<SidedMessage<'a>>> {
    let mut battles: Vec<Vec<SidedMessage>> = Vec::new();
    let mut current_battle = [0; 2];
    let mut has_played = [false; 2];
    for &message in messages {
        let side = message.side;
        if has_played[side] && message.opens_battle() {
            current_battle[side] += 1;
            has_played[side] = false;
        }
        has_played[side] |= message.action_source().is_some();

        if current_battle[side] == battles.len() {
            battles.push(Vec::new());
        }
        battles[current_battle[side]].push(message);
    }
    battles
}

/// Swaps the sides if need be, so that side 0 is the player who took the first turn, as in a desync's finding.
pub(super) fn put_first_player_on_side_zero(messages: &mut [SidedMessage]) {
    // One player's pushes alone start with the opponent's turn, whoever went first.
    let shows_both_players =
        messages.iter().any(|message| message.record.dir == Dir::Up || message.side != messages[0].side);
    if shows_both_players && first_acting_side(messages) == Some(1) {
        for message in messages {
            message.side = other_side(message.side);
        }
    }
}

/// Returns the side that acts first after a deal, or `None` if the messages have no deal with an action after it.
fn first_acting_side(messages: &[SidedMessage]) -> Option<usize> {
    let mut was_dealt = [false; 2];
    for message in messages {
        if message.record.dir == Dir::Down && DEAL_MESSAGES.contains(&message.name()) {
            was_dealt[message.side] = true;
        }
        if was_dealt[message.side] && message.action_source().is_some() {
            return Some(message.acting_side());
        }
    }
    None
}

/// Splits one battle's messages into the opening, which may be empty, and then each turn.
///
/// Each side counts turns by what it sent and received itself, so two recordings need not agree on the time.
pub(super) fn split_into_turns<'a>(messages: &[SidedMessage<'a>]) -> Vec<TurnMessages<'a>> {
    let mut turns = vec![TurnMessages { side: None, messages: Vec::new() }];
    // The position in `turns` of each side's first turn, second turn and so on.
    let mut positions: HashMap<(usize, u32), usize> = HashMap::default();
    let mut counters = [TurnCounter::default(); 2];
    let mut current_turn = [0; 2];

    for &message in messages {
        let counter = &mut counters[message.side];
        let actor = Actor::of_turn_message(message.record.dir);
        if message.name() == "TurnStart" && counter.begin_turn(actor) {
            let side = message.acting_side();
            let position = *positions.entry((side, counter.counts()[actor])).or_insert(turns.len());
            if position == turns.len() {
                turns.push(TurnMessages { side: Some(side), messages: Vec::new() });
            }
            current_turn[message.side] = position;
        } else if is_turn_end(message.name()) {
            counter.end_turn();
        }

        let position = if message.name() == "BattleFinish" { turns.len() - 1 } else { current_turn[message.side] };
        turns[position].messages.push(message);
    }
    turns
}
