//! Finds each client's opponent, and brings their codes for one boundary together.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::{
    battle_message::Message,
    client_battle::{Mark, Progress, View, turn_message},
    desync::{Boundary, DESYNC},
    player::{Identity, Number, Opening, Player, Proof, agree, mirrors},
};
use crate::{
    decode::RecentMap,
    games::shadowverse::node::DEAL_MESSAGES,
    model::{Dir, Findings, JsonRef, Record, SkippedCheck, text},
};

/// How many clients' battles are followed at once.
const PLAYERS: usize = 1024;

/// Among how many of the newest an opponent is looked for by its codes alone, which is slow.
const NEAR: usize = 32;

/// What a socket knows of its battle.
#[derive(Default)]
pub(super) struct Seat {
    pub(super) is_playing: bool,
    player: Option<Number>,
    has_sends: bool,
    /// What came since the last turn.
    opening: Opening,
}

#[derive(Default)]
pub(super) struct Battles {
    /// A ring, by number.
    players: Vec<Player>,
    /// The number of the oldest of them.
    forgotten: Number,
    /// For a client that comes back on another socket: by recording, account and battle.
    seated: RecentMap<(usize, u64, u64), Number, PLAYERS>,
    pub(super) compared: u64,
    /// Of the forgotten ones.
    blind: Blind,
}

/// Players whose battle could not be compared, in whole or in half.
#[derive(Clone, Copy, Default)]
struct Blind {
    wholly: u64,
    half: u64,
}

impl Battles {
    pub(super) fn read(&mut self, recording: usize, seat: &mut Seat, message: &Message, findings: &mut Findings) {
        seat.read(message.record);
        if turn_message(message.name()).is_some() {
            self.take_seat(recording, seat, message.record);
        }
        let Some(number) = seat.player.filter(|&number| number >= self.forgotten) else { return };
        let mark = self.player(number).view.read(message);
        if mark.is_some() || message.play_seq.is_some() {
            self.settle_doubt(number, findings);
        }
        let (Some(mark), player) = (mark, self.player(number)) else { return };
        player.own_codes += 1;
        // Whichever of the two comes later finds the other at once. The rest is for recordings that begin midway.
        if player.opponent.is_none() && player.own_codes.is_power_of_two() {
            self.find_opponent(number, &mark, findings);
        }
        if self.is_doubtful(number, &mark) {
            self.player(number).doubtful = Some(mark);
        } else {
            self.offer(number, mark, findings);
        }
    }

    pub(super) fn finish(&mut self, findings: &mut Findings) {
        (self.forgotten..self.forgotten + self.players.len()).for_each(|number| self.settle_doubt(number, findings));
    }

    /// It disagrees with a code that the opponent has long passed. Its recording may have skipped turns, which
    /// only the next push can show.
    fn is_doubtful(&self, number: Number, mark: &Mark) -> bool {
        let me = &self.players[number % PLAYERS];
        let Some(opponent) = me.opponent.filter(|&opponent| opponent >= self.forgotten) else { return false };
        let other = &self.players[opponent % PLAYERS].view;
        counterpart(&me.view, mark, other)
            .is_some_and(|at| at + 1 < other.marks.len() && !mirrors(mark, &other.marks[at]))
    }

    fn settle_doubt(&mut self, number: Number, findings: &mut Findings) {
        let player = self.player(number);
        let Some(mut mark) = player.doubtful.take() else { return };
        mark.progress.stretch = player.view.stretch();
        self.offer(number, mark, findings);
    }

    pub(super) fn unchecked(&self) -> Vec<SkippedCheck> {
        let blind = self.players.iter().fold(self.blind, Blind::with);
        let reasons = [
            (blind.wholly, "no turn's end has both clients' codes; give the other player's recording too"),
            (
                blind.half,
                "only the ends of the opponent's turns have both codes; give the other player's recording too",
            ),
        ];
        let reasons = reasons.into_iter().filter(|(count, _)| *count > 0);
        reasons
            .map(|(count, why)| SkippedCheck::new(DESYNC, format!("for {}, {why}", text::pluralize(count, "player"))))
            .collect()
    }

    fn player(&mut self, number: Number) -> &mut Player {
        &mut self.players[number % PLAYERS]
    }

    /// A turn after a deal is a new battle's. Any other goes on with the battle that the client was in.
    fn take_seat(&mut self, recording: usize, seat: &mut Seat, record: &Record) {
        let opening = std::mem::take(&mut seat.opening);
        seat.player.take_if(|&mut number| number < self.forgotten);
        if seat.player.is_some() && !opening.is_dealt && opening.seed.is_none() {
            return;
        }
        let hash = |id: &Option<String>| id.as_ref().map(|id| FixedState::default().hash_one(id));
        let (account, battle, began) =
            (hash(&record.player), hash(&record.battle), opening.time.unwrap_or(record.time));
        let key = account.zip(battle).map(|(account, battle)| (recording, account, battle));
        let earlier = seat.player.or_else(|| self.seated.get(&key?).copied());
        seat.player = earlier.filter(|&number| {
            !opening.is_dealt
                && number >= self.forgotten
                && agree(opening.seed, self.player(number).identity.opening.seed)
        });
        if seat.player.is_some() {
            return;
        }
        let (number, view) = (self.forgotten + self.players.len(), View::new(opening.is_dealt, seat.has_sends));
        let identity = Identity { recording, conn: record.conn, account, battle, began, opening };
        let player =
            Player { number, identity, view, opponent: None, doubtful: None, own_codes: 0, was_compared: false };
        if self.players.len() < PLAYERS {
            self.players.push(player);
        } else {
            let oldest = std::mem::replace(self.player(number), player);
            (self.blind, self.forgotten) = (self.blind.with(&oldest), self.forgotten + 1);
        }
        key.into_iter().for_each(|key| self.seated.insert(key, number));
        seat.player = Some(number);
    }

    fn find_opponent(&mut self, number: Number, newest: &Mark, findings: &mut Findings) {
        let me = &self.players[number % PLAYERS];
        let candidates = self.players.iter().filter(|other| other.opponent.is_none() && other.number != number);
        let proven = candidates.filter_map(|other| {
            let proof = me.proof(other, newest, other.number.abs_diff(number) <= NEAR)?;
            Some((proof, me.identity.apart(&other.identity), other.number))
        });
        let Some((proof, _, theirs)) = proven.min() else { return };
        let are_from_start = [number, theirs].iter().all(|&one| self.player(one).view.is_from_start);
        for (one, other) in [(number, theirs), (theirs, number)] {
            let player = self.player(one);
            (player.opponent, player.view.has_opponent) = (Some(other), true);
            if are_from_start && proof == Proof::SameFile {
                // Whoever is sent the first turn did not play it.
                player.view.opener = Some(if one > other { Dir::Up } else { Dir::Down });
            } else if are_from_start && proof != Proof::Codes {
                player.view.in_step_at = Some(Progress::default());
            }
        }
        for mark in std::mem::take(&mut self.player(number).view.marks) {
            self.offer(number, mark, findings);
        }
    }

    /// Compares a client's code with the other client's for that boundary, or keeps it until that comes.
    fn offer(&mut self, number: Number, mark: Mark, findings: &mut Findings) {
        let (forgotten, opponent) = (self.forgotten, self.player(number).opponent);
        let players = &mut self.players;
        let (me, mut other) = match opponent.filter(|&opponent| opponent >= forgotten) {
            None => (&mut players[number % PLAYERS], None),
            Some(opponent) => {
                let both = players.get_disjoint_mut([number % PLAYERS, opponent % PLAYERS]);
                let [me, other] = both.expect("nobody is their own opponent");
                (me, Some(other))
            }
        };
        let relayed = me.view.relayed.take_if(|_| mark.is_judge());
        let theirs = other.as_mut().and_then(|other| {
            let position = match &relayed {
                Some(relayed) => other.view.marks.iter().position(|sent| !sent.is_judge() && sent.code == relayed.code),
                None => counterpart(&me.view, &mark, &other.view),
            };
            other.view.marks.remove(position?)
        });
        let boundary = match (&theirs, &mut other, &relayed) {
            (Some(theirs), Some(other), _) if mark.is_judge() => {
                Boundary { end: theirs, judge: &mark, ender: Some(&mut other.view), judger: &mut me.view }
            }
            (Some(theirs), Some(other), _) => {
                Boundary { end: &mark, judge: theirs, ender: Some(&mut me.view), judger: &mut other.view }
            }
            (_, _, Some(relayed)) => Boundary { end: relayed, judge: &mark, ender: None, judger: &mut me.view },
            _ => return me.view.keep(mark),
        };
        boundary.judge(opponent.map_or(number, |opponent| opponent.min(number)), findings);
        [Some(me), other].into_iter().flatten().for_each(|player| player.was_compared = true);
        self.compared += 1;
    }
}

/// Which of the other client's codes is for the same boundary. One that agrees is, whatever the counts say.
fn counterpart(view: &View, mark: &Mark, other: &View) -> Option<usize> {
    let turn = view.turns_since_step(mark).filter(|_| !view.has_side_of(other));
    let is_same_turn = |theirs: &Mark| turn.is_some() && other.turns_since_step(theirs) == turn;
    let answers = |theirs: &Mark| theirs.is_judge() != mark.is_judge();
    (other.marks.iter().position(|theirs| mirrors(mark, theirs)))
        .or_else(|| other.marks.iter().position(|theirs| answers(theirs) && is_same_turn(theirs)))
}

impl Seat {
    fn read(&mut self, record: &Record) {
        self.has_sends |= record.dir == Dir::Up;
        let number = |path: &[&str]| {
            path.iter().try_fold(record.node(), |node, key| node.get(key)).and_then(JsonRef::as_integer)
        };
        match (record.name.as_str(), record.dir) {
            ("Matched", Dir::Down) => {
                let seed = number(&["selfInfo", "seed"]).or_else(|| number(&["seed"]));
                self.opening = Opening { time: Some(record.time), seed, ..Opening::default() };
            }
            ("Deal", Dir::Down) => {
                let shuffles = number(&["idxChangeSeed"]).zip(number(&["oppoIdxChangeSeed"]));
                self.opening =
                    Opening { shuffles: shuffles.map(|(one, other)| one ^ other), is_dealt: true, ..self.opening };
            }
            (name, Dir::Down) if DEAL_MESSAGES.contains(&name) => self.opening.is_dealt = true,
            ("TurnStart", _) => self.is_playing = true,
            ("BattleFinish" | "TurnEndFinal" | "Retire" | "End", _) => self.is_playing = false,
            _ => {}
        }
    }
}

impl Blind {
    fn with(mut self, player: &Player) -> Self {
        let is_counted = player.view.has_ended_a_turn;
        self.wholly += u64::from(is_counted && !player.was_compared);
        self.half += u64::from(is_counted && player.was_compared && player.opponent.is_none());
        self
    }
}
