//! Links each push, echo and `Judge` of a turn to the message that it follows from, so that they can be shown together.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::{
    games::shadowverse::{
        board::{ActionSource, BoardMessage},
        turn_counter::is_turn_end,
    },
    present::battle::BattleStep,
};

/// The `type` and `playIdx` of an action, or `None` for a message that is none.
type ActionKey = Option<(i64, i64)>;

/// Sets [`BattleStep::follows`] for the steps of one turn, which start at `first` and were made from `messages`.
pub(super) fn link_follow_ups(steps: &mut [BattleStep], first: usize, messages: &[BoardMessage]) {
    let names: Vec<String> = steps[first..].iter().map(|step| step.name.clone()).collect();
    let action =
        |position: usize| -> ActionKey { messages[position].action.map(|(kind, card)| (kind.code, card.index)) };
    let from = |source| (0..messages.len()).filter(|&position| messages[position].source == Some(source)).collect();
    let [mut sent, mut pushes, mut echoes]: [Vec<usize>; 3] =
        [ActionSource::Sent, ActionSource::Relayed, ActionSource::Echoed].map(from);
    let mut links = vec![None; messages.len()];

    let mut echoed: Vec<usize> = pushes.iter().copied().filter(|&push| !is_turn_end(&names[push])).collect();
    pair_in_order(&mut echoed, &mut echoes, action, &mut links);

    // A push that the server changed is taken for that of an action which has none. One that is left over is a copy.
    let mut all_sent = sent.clone();
    let name_and_action = |position: usize| (&names[position], action(position));
    pair_in_order(&mut sent, &mut pushes, name_and_action, &mut links);
    pair_in_order(&mut sent, &mut pushes, |position| &names[position], &mut links);
    pair_in_order(&mut all_sent, &mut pushes, name_and_action, &mut links);

    let turn_end = names.iter().position(|name| is_turn_end(name));
    for position in 0..messages.len() {
        let earlier = if names[position] == "Judge" { turn_end } else { links[position] };
        steps[first + position].follows = earlier.map(|earlier| first + links[earlier].unwrap_or(earlier));
    }
}

/// Links each of `followers` to the first of `originals` that has the same key, and removes both from their lists.
fn pair_in_order<K: Eq + std::hash::Hash>(
    originals: &mut Vec<usize>,
    followers: &mut Vec<usize>,
    key: impl Fn(usize) -> K,
    links: &mut [Option<usize>],
) {
    let mut waiting: HashMap<K, VecDeque<usize>> = HashMap::default();
    for &original in originals.iter() {
        waiting.entry(key(original)).or_default().push_back(original);
    }
    followers.retain(|&follower| {
        links[follower] = waiting.get_mut(&key(follower)).and_then(VecDeque::pop_front);
        links[follower].is_none()
    });
    *originals = waiting.into_values().flatten().collect();
    originals.sort_unstable();
}
