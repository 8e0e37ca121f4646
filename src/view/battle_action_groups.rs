//! A battle as a list of moments: each action together with the pushes and echoes that follow from it.

use crate::present::{battle::Battle, marks::Marks};

/// One action, or one other message, with all that was sent because of it.
pub struct Moment {
    /// The moment's position in [`Battle::turns`].
    pub turn: usize,
    /// Positions in [`Battle::steps`]: the action first, and then what follows from it.
    pub steps: Vec<usize>,
    /// The last step before the next moment begins. The board after it is the moment's.
    pub last_step: usize,
}

/// Returns the moments of a battle in order. What is no gameplay, and a repeat of an action that is not there, is left
/// out unless it is marked. There is always at least one.
pub fn moments(battle: &Battle, marks: &Marks) -> Vec<Moment> {
    let mut moments: Vec<Moment> = Vec::new();
    let is_followed: foldhash::HashSet<usize> = battle.steps.iter().filter_map(|step| step.follows).collect();
    for (turn, steps) in battle.turns.iter().map(|turn| turn.steps.clone()).enumerate() {
        for position in steps {
            let step = &battle.steps[position];
            let is_new = step.is_gameplay && !step.is_repeat;
            let matters = is_new || is_followed.contains(&position) || !marks.on(step.record).is_empty();
            if step.follows.is_none() && matters {
                moments.push(Moment { turn, steps: vec![position], last_step: position });
            } else if let Some(latest) = moments.last_mut() {
                latest.last_step = position;
            }
        }
    }

    if moments.is_empty() {
        moments.push(Moment { turn: 0, steps: vec![0], last_step: battle.steps.len() - 1 });
    }

    // By another machine's clock, a push may come before its action.
    for (position, step) in battle.steps.iter().enumerate() {
        if let Some(first) = step.follows
            && let Ok(moment) = moments.binary_search_by_key(&first, |moment| moment.steps[0])
        {
            moments[moment].steps.push(position);
        }
    }
    moments
}
