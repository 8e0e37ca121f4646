//! Chooses which of the messages that report one action moves the cards.
//!
//! A recording may hold both clients, one of them, or only what the server pushed. One action can therefore appear up
//! to three times: sent, relayed and echoed.

use super::{message_to_events::BoardMessage, message_with_side::ActionSource, tracker::Tracking};

/// The most complete sources that a recording has for each side's actions.
#[derive(Default)]
pub(crate) struct BestSources {
    /// By side, the best source of any message.
    any: [Option<ActionSource>; 2],
    /// By side, the best source of a message with orders.
    with_orders: [Option<ActionSource>; 2],
}

impl BestSources {
    pub(crate) fn find<'a>(messages: impl IntoIterator<Item = &'a BoardMessage>) -> Self {
        let mut best = Self::default();
        for message in messages {
            let Some(source) = message.source else { continue };
            let side = message.acting_side();
            keep_better(&mut best.any[side], source);
            if message.has_orders {
                keep_better(&mut best.with_orders[side], source);
            }
        }
        best
    }

    /// Returns whether any message reports an action of a side.
    pub(crate) fn has_actions(&self, side: usize) -> bool {
        self.any[side].is_some()
    }

    /// Returns whether any message says how a side's actions move the cards.
    pub(crate) fn has_orders(&self, side: usize) -> bool {
        self.with_orders[side].is_some()
    }

    /// Returns how much of a message to apply. A push without orders and its echo complete each other.
    pub(crate) fn tracking(&self, message: &BoardMessage) -> Tracking {
        let side = message.acting_side();
        let is_best = message.source == self.any[side] || message.source == self.with_orders[side];
        if message.source.is_none() || is_best { Tracking::All } else { Tracking::KnowledgeOnly }
    }
}

fn keep_better(best: &mut Option<ActionSource>, source: ActionSource) {
    *best = Some(best.map_or(source, |best| best.min(source)));
}
