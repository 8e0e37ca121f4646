//! The single things that a battle message says about a card or a leader.

/// The index by which each side names its leader.
const LEADER_INDEX: i64 = 0;

/// Names one card of a battle. Each side numbers its own cards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CardKey {
    pub(crate) side: usize,
    pub(crate) index: i64,
}

impl CardKey {
    pub(crate) fn leader(side: usize) -> Self {
        Self { side, index: LEADER_INDEX }
    }

    pub(crate) fn is_leader(self) -> bool {
        self.index == LEADER_INDEX
    }
}

/// One change to one card. A change to a player's counters is a change to that player's leader.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BoardEvent {
    pub(crate) card: CardKey,
    pub(crate) change: Change,
}

/// What a [`BoardEvent`] does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    /// The card gets this id, as a card of the deck or as a new token.
    Identify(i64),
    /// The card is a new copy of its owner's card with this index.
    CopyFrom(i64),
    /// The card becomes the one with this id.
    Transform(i64),
    /// The server's `knownList` tells the recipient that the card has this id.
    Reveal(i64),
    /// The message uses this id for the card, which counts only if no other is known.
    Mention(i64),
    /// The server's `knownList` tells the recipient what the card costs.
    Price(i64),

    SetDeckSize(i64),
    /// The card is in the deck with which the battle starts.
    StartInDeck,
    /// The card takes this position in the opening hand, from 0.
    Deal(i64),
    GoFirst,

    StartTurn,
    /// The card is played from the hand, and must be paid for. A [`Change::Move`] says where it goes.
    Play,
    Move {
        from: Option<i64>,
        to: i64,
    },
    Evolve,
    SpendEvolutionPoint,
    /// The card fights or is targeted, so its attack or life may change by an amount that no message gives.
    Engage,
    AlterSpellboost(Alteration),
    AlterCost(Alteration),

    AlterLife(Alteration),
    AddMaxPp(i64),
    AddPp(i64),
}

/// How a number changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Alteration {
    Add(i64),
    Set(i64),
    /// The new value cannot be worked out, as when a change is undone.
    Unknown,
}

impl Alteration {
    /// Returns what `value` becomes. `None` is a value that is not known.
    pub(super) fn apply(self, value: Option<i64>) -> Option<i64> {
        match self {
            Self::Add(amount) => Some(value? + amount),
            Self::Set(new_value) => Some(new_value),
            Self::Unknown => None,
        }
    }
}

impl Change {
    /// Returns the card id that the change gives, if it gives one.
    pub(crate) fn card_id(self) -> Option<i64> {
        match self {
            Self::Identify(id) | Self::Transform(id) | Self::Reveal(id) | Self::Mention(id) => Some(id),
            _ => None,
        }
    }

    /// Returns whether the change only tells a client about a card, so that applying it twice does no harm.
    pub(super) fn is_knowledge(self) -> bool {
        self.card_id().is_some() || matches!(self, Self::CopyFrom(_) | Self::Price(_))
    }
}
