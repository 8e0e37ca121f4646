//! Compares what the two players are told before the first turn: seeds, who begins, classes and opening hands.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::{
    deck_shuffle::DeckOrder,
    fields::{at_pointer, is_self},
    pending_turn_message::{MAX_KEPT_BYTES, copy_for_audit},
    rules_and_findings::{Evidence, Fault, PLAYERS_DISAGREE, PlayerNames, WRONG_CARD, show},
};
use crate::{
    games::shadowverse::board::{array_field, integer_field},
    model::{FindingId, Findings, JsonRef, Record},
};

/// An opening hand has three cards. A higher position than this allows is ignored.
const MAX_HAND_SIZE: usize = 9;

/// The pushes that both players get before the first turn.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Matched,
    BattleStart,
    Deal,
    Ready,
}

const STAGES: [Stage; 4] = [Stage::Matched, Stage::BattleStart, Stage::Deal, Stage::Ready];

/// A fact that one player's push has at `told`, and the other player's at `source`.
struct SharedFact {
    told: &'static str,
    source: &'static str,
    topic: Topic,
}

/// Facts that one mistake of a server would get wrong together. Each is one finding.
#[derive(Clone, Copy, PartialEq, Hash)]
enum Topic {
    Seed,
    FirstTurn,
    ShuffleSeed,
    Opponent,
    Hand,
}

const SHARED_FACTS: [SharedFact; 12] = [
    SharedFact { told: "/selfInfo/seed", source: "/selfInfo/seed", topic: Topic::Seed },
    SharedFact { told: "/oppoInfo/seed", source: "/selfInfo/seed", topic: Topic::Seed },
    SharedFact { told: "/seed", source: "/seed", topic: Topic::Seed },
    SharedFact { told: "/turnState", source: "/turnState", topic: Topic::FirstTurn },
    SharedFact { told: "/oppoIdxChangeSeed", source: "/idxChangeSeed", topic: Topic::ShuffleSeed },
    SharedFact { told: "/oppoInfo/classId", source: "/selfInfo/classId", topic: Topic::Opponent },
    SharedFact { told: "/oppoInfo/subclassId", source: "/selfInfo/subclassId", topic: Topic::Opponent },
    SharedFact { told: "/oppoInfo/charaId", source: "/selfInfo/charaId", topic: Topic::Opponent },
    SharedFact { told: "/oppoInfo/sleeveId", source: "/selfInfo/sleeveId", topic: Topic::Opponent },
    SharedFact { told: "/oppoInfo/emblemId", source: "/selfInfo/emblemId", topic: Topic::Opponent },
    SharedFact { told: "/oppoInfo/degreeId", source: "/selfInfo/degreeId", topic: Topic::Opponent },
    SharedFact { told: "/oppoInfo/deckCount", source: "/selfInfo/deckCount", topic: Topic::Opponent },
];

impl Topic {
    fn help(self) -> &'static str {
        match self {
            Self::Seed => "roll one seed for the battle and give it to both, or each random effect goes two ways",
            Self::FirstTurn => "decide once who begins: that player gets turnState 0, and the other gets 1",
            Self::ShuffleSeed => {
                "give each player the other's idxChangeSeed as oppoIdxChangeSeed, or the clients diverge once a card \
                 goes back into a deck"
            }
            Self::Opponent => "fill each player's oppoInfo from the same data as the other player's selfInfo",
            Self::Hand => "tell each player the indices that the other really holds, also after the mulligan",
        }
    }
}

/// The card index at each position of a hand.
type Hand = [Option<i64>; MAX_HAND_SIZE];

/// Both opening hands, as one player was told them.
#[derive(Clone, Copy, Default)]
struct Hands {
    own: Hand,
    opponent: Hand,
}

/// One push of the opening, and the hands as they were after it.
struct OpeningPush {
    record: Record,
    hands: Hands,
}

/// What one player was told before the first turn.
#[derive(Default)]
pub(super) struct Opening {
    pub(super) seed: Option<i64>,
    /// 0 for the player who begins.
    pub(super) turn_state: Option<i64>,
    /// The player's own `idxChangeSeed`, and then the opponent's.
    pub(super) shuffle_seeds: Option<[i64; 2]>,
    deck_order: Option<DeckOrder>,
    /// The hashes of the player's own name, and then of the opponent's.
    pub(super) name_hashes: Option<[u64; 2]>,
    /// Whether `BattleStart` has come.
    pub(super) has_started: bool,
    pub(super) is_dealt: bool,
    own_shuffle_seed: Option<i64>,
    /// What the player was dealt in the room's battle before this one.
    previous: Option<PreviousDeal>,
    hands: Hands,
    /// The pushes that wait for the other player's, by stage.
    pushes: [Option<Box<OpeningPush>>; STAGES.len()],
    /// The `Matched` that has the deck, until the hand is final.
    deck: Option<Box<Record>>,
}

struct PreviousDeal {
    seed: i64,
    shuffle_seed: i64,
    deck_order: DeckOrder,
}

impl Stage {
    pub(super) fn from_name(name: &str) -> Option<Self> {
        match name {
            "Matched" => Some(Self::Matched),
            "BattleStart" => Some(Self::BattleStart),
            "Deal" => Some(Self::Deal),
            "Ready" => Some(Self::Ready),
            _ => None,
        }
    }
}

/// Returns the seed in a `Matched`.
pub(in crate::games::shadowverse::checks) fn seed_of(matched: JsonRef) -> Option<i64> {
    at_pointer(matched, "/selfInfo/seed").or(matched.get("seed"))?.as_integer()
}

impl Opening {
    /// Reads a push of one of the stages, or the answer to `Swap`. Reports a dealt card that the deck contradicts.
    pub(super) fn read(&mut self, record: &Record, findings: &mut Findings) -> Option<FindingId> {
        let body = record.node();
        if body.text().len() > MAX_KEPT_BYTES {
            return None;
        }
        self.hands.update(body);
        let fault = self.check_dealt_cards(record, findings).or_else(|| self.check_second_seed(record, findings));
        if let Some(shuffle_seed) = integer_field(body, "idxChangeSeed") {
            self.own_shuffle_seed = Some(shuffle_seed);
            self.check_fresh_shuffle(findings);
        }

        let Some(stage) = Stage::from_name(&record.name) else { return fault };
        match stage {
            Stage::Matched => {
                let hash = |pointer| Some(FixedState::default().hash_one(at_pointer(body, pointer)?.text()));
                self.seed = seed_of(body);
                self.turn_state = integer_field(body, "turnState");
                self.deck_order = DeckOrder::parse(record);
                self.name_hashes = hash("/selfInfo/userName").zip(hash("/oppoInfo/userName")).map(Into::into);
                self.deck = Some(Box::new(copy_for_audit(record)));
            }
            Stage::BattleStart => {
                self.has_started = true;
                self.turn_state = integer_field(body, "turnState").or(self.turn_state);
            }
            Stage::Deal => {
                self.is_dealt = true;
                self.shuffle_seeds =
                    integer_field(body, "idxChangeSeed").zip(integer_field(body, "oppoIdxChangeSeed")).map(Into::into);
            }
            Stage::Ready => {
                self.is_dealt = true;
                self.deck = None;
            }
        }
        self.pushes[stage as usize] = Some(Box::new(OpeningPush { record: copy_for_audit(record), hands: self.hands }));
        fault
    }

    /// Compares each stage that both players have reached. In `names`, the recipient is this player.
    pub(super) fn compare(
        &mut self,
        other: &mut Self,
        names: PlayerNames,
        findings: &mut Findings,
    ) -> Option<FindingId> {
        let swapped_names = PlayerNames { sender: names.recipient, recipient: names.sender };
        let mut fault = None;
        for stage in STAGES {
            let slot = stage as usize;
            if self.pushes[slot].is_some()
                && let Some(theirs) = other.pushes[slot].take()
                && let Some(own) = self.pushes[slot].take()
            {
                if stage == Stage::Matched {
                    fault = self.check_own_identity(other, findings);
                }
                let mut topics = Vec::new();
                fault = compare_pushes(stage, &own, &theirs, names, &mut topics, findings).or(fault);
                fault = compare_pushes(stage, &theirs, &own, swapped_names, &mut topics, findings).or(fault);
            }
        }
        fault
    }

    pub(super) fn deck_hash(&self) -> Option<u64> {
        self.deck_order.as_ref().map(|order| order.hash)
    }

    /// Notes that this battle is a rematch of the one that had the `previous` opening.
    pub(super) fn set_previous(&mut self, previous: &Self) {
        if let Some(seed) = previous.seed
            && let Some(shuffle_seed) = previous.own_shuffle_seed
            && let Some(deck_order) = previous.deck_order.clone()
        {
            self.previous = Some(PreviousDeal { seed, shuffle_seed, deck_order });
        }
    }

    /// Reports a rematch that is dealt as the battle before it was. If its `idxChangeSeed` is the same too, nothing in
    /// it is random: it is a replay of a recording, and no fault.
    fn check_fresh_shuffle(&mut self, findings: &mut Findings) {
        if let Some(previous) = self.previous.take()
            && let Some(order) = &self.deck_order
            && order.is_copy_of(&previous.deck_order)
            && self.seed == Some(previous.seed)
            && self.own_shuffle_seed != Some(previous.shuffle_seed)
        {
            order.report_same_as(&previous.deck_order, findings);
        }
    }

    /// Reports two players who were told that they are the same one.
    fn check_own_identity(&self, other: &Self, findings: &mut Findings) -> Option<FindingId> {
        let own = self.deck_order.as_ref()?;
        let theirs = other.deck_order.as_ref()?;
        let has_same_name = self.name_hashes?[0] == other.name_hashes?[0];
        if has_same_name && own.is_copy_of(theirs) { own.report_one_identity(theirs, findings) } else { None }
    }

    /// Reports a second `Matched` for one battle that has another seed.
    fn check_second_seed(&self, record: &Record, findings: &mut Findings) -> Option<FindingId> {
        let first = self.deck.as_deref().filter(|_| Stage::from_name(&record.name) == Some(Stage::Matched))?;
        let first_seed = self.seed?;
        let seed = seed_of(record.node()).filter(|&seed| seed != first_seed)?;
        let fault = Fault {
            rule: PLAYERS_DISAGREE,
            name: &record.name,
            field: "/selfInfo/seed",
            message: format!("a player got Matched twice for one battle, with seed {first_seed} and then {seed}"),
            expected: Evidence::pushed(first, format!("Matched, seed {first_seed}")).with_value(Some(first_seed)),
            found: Evidence::new("again", record, format!("Matched, seed {seed}")).with_value(Some(seed)),
            help: "roll a battle and send Matched once, although both players' requests lead there",
        };
        fault.report("twice", findings)
    }

    /// Reports a card in the push's `cards` whose id is not the one that `selfDeck` gave its index.
    fn check_dealt_cards(&self, record: &Record, findings: &mut Findings) -> Option<FindingId> {
        let matched = self.deck.as_deref()?;
        for (position, card) in array_field(record.node(), "cards").enumerate().filter(|(_, card)| is_self(*card)) {
            let Some((index, id)) = integer_field(card, "idx").zip(integer_field(card, "cardId")) else { continue };
            let in_deck =
                array_field(matched.node(), "selfDeck").find(|entry| integer_field(*entry, "idx") == Some(index));
            let Some(deck_id) = in_deck.and_then(|entry| integer_field(entry, "cardId")) else { continue };
            if id == deck_id {
                continue;
            }
            let fault = Fault {
                rule: WRONG_CARD,
                name: &record.name,
                field: &format!("/cards/{position}/cardId"),
                message: format!("a player's index {index} is card {deck_id} in selfDeck, but {id} in {}", record.name),
                expected: Evidence::new("dealt", matched, format!("selfDeck: index {index} is {deck_id}"))
                    .with_value(Some(deck_id)),
                found: Evidence::pushed(record, format!("{}: index {index} is {id}", record.name)).with_value(Some(id)),
                help: "shuffle each deck once for the battle, and take selfDeck, the hands and knownList from that order",
            };
            return fault.report((), findings);
        }
        None
    }
}

impl Hands {
    /// Puts the cards of a push in their positions. Servers list them in `self` and `oppo`, or all in `cards`.
    fn update(&mut self, body: JsonRef) {
        let own = array_field(body, "self").map(|card| (true, card));
        let opponents = array_field(body, "oppo").map(|card| (false, card));
        let mixed = array_field(body, "cards").map(|card| (is_self(card), card));
        for (is_own, card) in own.chain(opponents).chain(mixed) {
            let hand = if is_own { &mut self.own } else { &mut self.opponent };
            let position = integer_field(card, "pos").and_then(|position| usize::try_from(position).ok());
            if let Some(slot) = position.and_then(|position| hand.get_mut(position)) {
                *slot = integer_field(card, "idx");
            }
        }
    }
}

/// Reports what `push` tells its recipient against what `source` tells the other player. A topic that is already in
/// `reported` is left out, so that one disagreement counts once.
fn compare_pushes(
    stage: Stage,
    push: &OpeningPush,
    source: &OpeningPush,
    names: PlayerNames,
    reported: &mut Vec<Topic>,
    findings: &mut Findings,
) -> Option<FindingId> {
    let mut disagreements = Vec::new();
    for fact in &SHARED_FACTS {
        let Some(told) = at_pointer(push.record.node(), fact.told).and_then(JsonRef::as_integer) else { continue };
        let Some(other) = at_pointer(source.record.node(), fact.source).and_then(JsonRef::as_integer) else { continue };
        let do_agree = match (fact.topic, stage) {
            (Topic::FirstTurn, Stage::Matched | Stage::BattleStart) => matches!((told, other), (0, 1) | (1, 0)),
            (Topic::FirstTurn, _) => true,
            _ => told == other,
        };
        if !do_agree {
            let label = |pointer: &str| pointer[1..].replace('/', ".");
            disagreements.push(Disagreement {
                topic: fact.topic,
                field: fact.told,
                told: (label(fact.told), told.into()),
                source: (label(fact.source), other.into()),
            });
        }
    }

    let [told_hand, real_hand] =
        [push.hands.opponent, source.hands.own].map(|hand| Vec::from_iter(hand.into_iter().flatten()));
    if !told_hand.is_empty() && !real_hand.is_empty() && told_hand != real_hand {
        disagreements.push(Disagreement {
            topic: Topic::Hand,
            field: if push.record.node().get("oppo").is_some() { "/oppo" } else { "/cards" },
            told: ("the opponent's hand".into(), told_hand.into()),
            source: ("their own hand".into(), real_hand.into()),
        });
    }

    let mut fault = None;
    for disagreement in disagreements {
        if !reported.contains(&disagreement.topic) {
            reported.push(disagreement.topic);
            fault = disagreement.report(&push.record, &source.record, names, findings);
        }
    }
    fault
}

/// A fact that the two players were told differently: what each was told, as a label and a value.
struct Disagreement {
    topic: Topic,
    field: &'static str,
    told: (String, serde_json::Value),
    source: (String, serde_json::Value),
}

impl Disagreement {
    fn report(self, push: &Record, source: &Record, names: PlayerNames, findings: &mut Findings) -> Option<FindingId> {
        let PlayerNames { sender: other, recipient } = names;
        let [told, real] = [&self.told, &self.source].map(|(label, value)| format!("{label} {}", show(Some(value))));
        let message = if told == real {
            format!("{} gives both players {told}", push.name)
        } else {
            format!("{} gives {recipient} {told}, but {other} {real}", push.name)
        };
        let fault = Fault {
            rule: PLAYERS_DISAGREE,
            name: &push.name,
            field: self.field,
            message,
            expected: Evidence::pushed(source, format!("to {other}: {}, {real}", source.name))
                .with_value(Some(self.source.1)),
            found: Evidence::pushed(push, format!("to {recipient}: {}, {told}", push.name))
                .with_value(Some(self.told.1)),
            help: self.topic.help(),
        };
        fault.report(self.topic, findings)
    }
}
