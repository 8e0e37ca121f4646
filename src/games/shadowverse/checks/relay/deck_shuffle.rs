//! Finds a deck that was not shuffled for its own player and battle, from the order of its cards in `Matched`.

use std::hash::BuildHasher;

use foldhash::{HashSet, fast::FixedState};

use super::rules_and_findings::{Evidence, Fault, PLAYERS_DISAGREE, SAME_SHUFFLE};
use crate::{
    games::shadowverse::board::{array_field, integer_field},
    model::{FindingId, Findings, Record, RecordCitation},
};

/// A deck with fewer different cards than this may come in the same order by chance, as one of placeholders does.
const MIN_DISTINCT_CARDS: usize = 8;

/// The order in which one player's deck was dealt.
#[derive(Clone)]
pub(super) struct DeckOrder {
    pub(super) hash: u64,
    is_distinctive: bool,
    matched: RecordCitation,
}

impl DeckOrder {
    /// Reads the `selfDeck` of a `Matched`. Returns `None` if it has none.
    pub(super) fn parse(matched: &Record) -> Option<Self> {
        let ids: Vec<i64> =
            array_field(matched.node(), "selfDeck").filter_map(|card| integer_field(card, "cardId")).collect();
        if ids.is_empty() {
            return None;
        }
        let is_distinctive = ids.iter().collect::<HashSet<_>>().len() >= MIN_DISTINCT_CARDS;
        Some(Self { hash: FixedState::default().hash_one(&ids), is_distinctive, matched: matched.into() })
    }

    /// Returns whether two shuffles cannot have given these orders.
    pub(super) fn is_copy_of(&self, other: &Self) -> bool {
        self.is_distinctive && self.hash == other.hash
    }

    /// Reports that this player got the name and the deck of its opponent, whose deck is `other`.
    pub(super) fn report_one_identity(&self, other: &Self, findings: &mut Findings) -> Option<FindingId> {
        let fault = Fault {
            rule: PLAYERS_DISAGREE,
            name: "Matched",
            field: "",
            message: "Matched gives both players the same name, and the same deck in the same order".into(),
            expected: Evidence::new("pushed", other.matched.clone(), "to one player: selfInfo and selfDeck".into()),
            found: Evidence::new("pushed", self.matched.clone(), "to the other player: the same".into()),
            help: "both sockets were taken for one seat; tell them apart by something that two copies of one \
                   installation do not share",
        };
        fault.report("identity", findings)
    }

    /// Reports that this rematch has the seed and the deck order of the `previous` battle.
    pub(super) fn report_same_as(&self, previous: &Self, findings: &mut Findings) {
        let fault = Fault {
            rule: SAME_SHUFFLE,
            name: "Matched",
            field: "",
            message: "a rematch has the seed and the deck order of the battle before it, so it draws the same cards"
                .into(),
            expected: Evidence::new("first", previous.matched.clone(), "Matched: seed and selfDeck".into()),
            found: Evidence::new("rematch", self.matched.clone(), "Matched: the same".into()),
            help: "roll the seed and shuffle the decks for each battle, not once for the room",
        };
        fault.report((), findings);
    }
}
