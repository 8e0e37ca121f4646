//! A battle in words: who sits where, which turn each message belongs to, and what it does to the cards.
//!
//! A recording may hold both clients, one of them, or only what the server pushed. One action then appears
//! up to three times: sent, relayed and echoed. Each is told, but only the fullest kind moves the cards.

mod card_tracker;
mod describe;

use foldhash::HashMap;

use self::{card_tracker::Table, describe::Telling};
use super::{
    NODE,
    explain::{self, CLASSES, code_name},
    node::{self, DEAL_MESSAGES, TURN_MESSAGES},
};
use crate::{
    model::{Dir, JsonRef, Kind, Record},
    present::battle::{Battle, BattleStep, CardNames, SIDE_LABELS, Turn},
};

/// How a message knows of an action, from the best source to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Sent,
    Relayed,
    Echoed,
}

#[derive(Clone, Copy)]
struct Message<'a> {
    record: &'a Record,
    /// Whose connection it was on.
    side: usize,
}

impl Message<'_> {
    fn source(self) -> Option<Source> {
        match (self.record.name.as_str(), self.record.dir) {
            ("Echo", Dir::Up) => Some(Source::Echoed),
            (name, _) if !TURN_MESSAGES.contains(&name) => None,
            (_, Dir::Up) => Some(Source::Sent),
            (_, Dir::Down) => Some(Source::Relayed),
        }
    }

    /// Whose action it tells.
    fn actor(self) -> usize {
        if self.source() > Some(Source::Sent) { 1 - self.side } else { self.side }
    }

    /// Whose side `isSelf` means in its orders.
    fn author(self) -> usize {
        if self.source() == Some(Source::Relayed) { 1 - self.side } else { self.side }
    }
}

/// One message by itself, with only the cards that it names.
pub(super) fn summarize_message(record: &Record) -> Option<String> {
    (record.kind == Kind::Event && record.body.json().is_some()).then(|| {
        let (mut table, message) = (Table::default(), Message { record, side: 0 });
        Telling::of(message, &mut table, &CardNames::default(), true).join("; ")
    })
}

pub(super) fn build_battles(records: &[Record], names: &CardNames) -> Vec<Battle> {
    let told =
        records.iter().filter(|record| record.protocol == NODE && record.kind == Kind::Event && !record.heartbeat);
    matches(&seated(told.collect())).into_iter().filter_map(|messages| tell(&opener_first(messages), names)).collect()
}

/// A player who reconnects keeps their side. Spectators, who come after the players, are left out.
fn seated(records: Vec<&Record>) -> Vec<Message<'_>> {
    let players: HashMap<_, _> =
        records.iter().filter_map(|record| Some((record.conn, record.player.as_ref()?))).collect();
    let mut seats = Vec::new();
    let mut side = |record: &Record| {
        let seat = players.get(&record.conn).copied().ok_or(record.conn);
        if !seats.contains(&seat) && seats.len() < 2 {
            seats.push(seat);
        }
        seats.iter().position(|known| *known == seat)
    };
    records.iter().filter_map(|&record| Some(Message { record, side: side(record)? })).collect()
}

/// A room keeps its id over rematches. For each side, a new one starts with an opening that follows a turn.
fn matches<'a>(messages: &[Message<'a>]) -> Vec<Vec<Message<'a>>> {
    let (mut matches, mut sides) = (Vec::<Vec<Message>>::new(), [(0, false); 2]);
    for &message in messages {
        let (number, has_played) = &mut sides[message.side];
        if *has_played && ["Matched", "Deal"].contains(&message.record.name.as_str()) {
            (*number, *has_played) = (*number + 1, false);
        }
        *has_played |= message.source().is_some();
        matches.resize_with(matches.len().max(*number + 1), Vec::new);
        matches[*number].push(message);
    }
    matches
}

/// Gives the first side to whoever took the first turn, as a desync's finding does.
fn opener_first(mut messages: Vec<Message>) -> Vec<Message> {
    // One player's pushes alone start with the opponent's turn, whoever went first.
    let shows_both = messages.iter().any(|message| message.record.dir == Dir::Up || message.side != messages[0].side);
    let mut is_dealt = [false; 2];
    let first_move = messages.iter().find(|message| {
        is_dealt[message.side] |=
            message.record.dir == Dir::Down && DEAL_MESSAGES.contains(&message.record.name.as_str());
        is_dealt[message.side] && message.source().is_some()
    });
    if shows_both && first_move.is_some_and(|message| message.actor() == 1) {
        messages.iter_mut().for_each(|message| message.side = 1 - message.side);
    }
    messages
}

/// Each turn's player and messages; the first is the opening, which is nobody's.
///
/// A side counts turns by what it sent and heard itself, so two recordings need not agree on the time.
fn turns<'a>(messages: &[Message<'a>]) -> Vec<(usize, Vec<Message<'a>>)> {
    #[derive(Clone, Copy, Default)]
    struct View {
        turn: usize,
        started: [usize; 2],
        has_ended: bool,
    }
    let (mut turns, mut numbers, mut views) = (vec![(0, Vec::new())], HashMap::default(), [View::default(); 2]);
    for &message in messages {
        let (view, actor, name) = (&mut views[message.side], message.actor(), message.record.name.as_str());
        // Otherwise it is one that was sent again.
        if name == "TurnStart" && (view.turn == 0 || view.has_ended || turns[view.turn].0 != actor) {
            view.started[actor] += 1;
            view.has_ended = false;
            view.turn = *numbers.entry((actor, view.started[actor])).or_insert_with(|| {
                turns.push((actor, Vec::new()));
                turns.len() - 1
            });
        }
        view.has_ended |= ["TurnEnd", "TurnEndFinal"].contains(&name);
        let turn = if name == "BattleFinish" { turns.len() - 1 } else { view.turn };
        turns[turn].1.push(message);
    }
    turns
}

/// `None` where nothing was played or dealt.
fn tell(messages: &[Message], names: &CardNames) -> Option<Battle> {
    let is_play = |message: &&Message| {
        message.source().is_some() || message.record.name == "Matched" || message.record.name == "Deal"
    };
    let id = messages.iter().find(is_play)?.record.battle.clone();
    let best = |actor: usize, needs_orders: bool| {
        let fits = |message: &&Message| !needs_orders || message.record.node().get("orderList").is_some();
        messages
            .iter()
            .filter(|message| message.actor() == actor)
            .filter(fits)
            .filter_map(|message| message.source())
            .min()
    };
    let (tellers, movers) = ([0, 1].map(|actor| best(actor, false)), [0, 1].map(|actor| best(actor, true)));
    let players = [0, 1].map(|side| player(messages, side));
    let mut battle = Battle { id, players, counters: ["pubSeq", "playSeq"], ..Battle::default() };
    let (mut table, mut played) = (Table::default(), [0; 2]);
    for (number, (actor, messages)) in turns(messages).into_iter().enumerate().filter(|(_, turn)| !turn.1.is_empty()) {
        let title = match number {
            0 => "Opening".into(),
            _ => {
                played[actor] += 1;
                format!("Turn {number}: {} {}, their turn {}", SIDE_LABELS[actor], battle.players[actor], played[actor])
            }
        };
        battle.turns.push(Turn { title, steps: battle.steps.len()..battle.steps.len() + messages.len() });
        for message in messages {
            let (record, source, actor) = (message.record, message.source(), message.actor());
            // A bare relay still says where the card that it reveals went, which the echo will confirm.
            let moves = source.is_none() || movers[actor].is_none_or(|best| source <= Some(best));
            let [sent, pushed] = battle.counters.map(|key| record.node().get(key).and_then(JsonRef::as_integer));
            let gesture = node::gesture_seq(record.node()).and_then(JsonRef::as_integer);
            battle.steps.push(BattleStep {
                record: record.id,
                side: message.side,
                dir: record.dir,
                name: record.name.clone(),
                counters: [gesture.or(sent), pushed],
                description: Telling::of(message, &mut table, names, moves),
                is_repeat: gesture.is_some()
                    || (source.is_some() && source != tellers[actor] && source != movers[actor]),
                cards: table.take_changes(names),
            });
        }
    }
    Some(battle)
}

/// A side's name and class, from what either side was told.
fn player(messages: &[Message], side: usize) -> String {
    let fact = |key: &str| {
        messages.iter().find_map(|message| {
            message.record.node().get(if message.side == side { "selfInfo" } else { "oppoInfo" })?.get(key)
        })
    };
    let account =
        || messages.iter().filter(|message| message.side == side).find_map(|message| message.record.player.clone());
    let name =
        fact("userName").and_then(JsonRef::scalar_text).map(String::from).or_else(account).unwrap_or("unknown".into());
    match fact("classId").and_then(JsonRef::as_integer).and_then(|class| code_name(&CLASSES, class)) {
        Some(class) => format!("{name} ({class})"),
        None => name,
    }
}
