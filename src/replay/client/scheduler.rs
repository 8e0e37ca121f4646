//! Decides which replayed player takes the next step, and how long to wait for the server before that.

use std::time::Duration;

use tokio::time::Instant;

use super::{options::ClientOptions, player::Player, step_selection::PlannedStep};
use crate::{
    model::Time,
    replay::{Speed, recorded_steps::ClientAction},
};

/// How long a player who waits for a push holds up the others. Two machines' clocks may have put a recorded push
/// before its cause.
const REORDER_GRACE: Duration = Duration::from_millis(500);

/// The wait for a push never shrinks below the time-out divided by this.
const MAX_TIMEOUT_DIVISOR: u32 = 20;

/// What the runner must do next.
pub(super) enum NextMove {
    /// Play the next step of the player in this seat.
    Play(usize),
    /// Receive from the server until this time, or until something arrives.
    WaitUntil(Instant),
}

/// What the next step of a player is waiting for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Awaited {
    Nothing,
    /// A push or an ack that has not come, and still may.
    Message,
    /// The server's first word on a socket that is open. A server may say nothing until all players have connected.
    Greeting,
    /// A step of the opponent.
    Opponent,
}

/// Keeps the players in their recorded order and at the chosen pace, as far as the server lets it.
pub(super) struct Scheduler {
    speed: Speed,
    run_start: Instant,
    recording_start: Time,
    /// When something was last sent, or something expected last came.
    last_activity: Instant,
    /// How long to wait for a push or an ack.
    push_timeout: Duration,
    min_push_timeout: Duration,
}

impl Scheduler {
    pub(super) fn new(options: &ClientOptions, recording_start: Time) -> Self {
        let now = Instant::now();
        Self {
            speed: options.speed,
            run_start: now,
            recording_start,
            last_activity: now,
            push_timeout: options.timeout,
            min_push_timeout: options.timeout / MAX_TIMEOUT_DIVISOR,
        }
    }

    pub(super) fn note_activity(&mut self) {
        self.last_activity = Instant::now();
    }

    pub(super) fn push_timeout(&self) -> Duration {
        self.push_timeout
    }

    /// Halves the wait for later pushes, so that a server which has stopped does not cost a time-out for every step.
    pub(super) fn note_missing_push(&mut self) {
        self.push_timeout = (self.push_timeout / 2).max(self.min_push_timeout);
    }

    /// Chooses the player with the earliest step that can be played, or that has been waited for long enough.
    /// Returns `None` once no player has a step left. `awaited_by` is given a step's position in the plan.
    pub(super) fn next_move(
        &self,
        plan: &[PlannedStep],
        players: &[Player],
        awaited_by: impl Fn(usize) -> Awaited,
    ) -> Option<NextMove> {
        let mut next_steps = Vec::new();
        for (seat, player) in players.iter().enumerate() {
            if let Some(&position) = player.remaining_steps.front() {
                next_steps.push((position, seat, awaited_by(position)));
            }
        }
        next_steps.sort_unstable_by_key(|&(position, ..)| position);
        let can_anyone_act = next_steps.iter().any(|&(.., awaited)| awaited == Awaited::Nothing);

        let now = Instant::now();
        let mut wake_times = Vec::new();
        let mut is_first_to_wait = true;
        for (position, seat, awaited) in next_steps {
            let planned = &plan[position];
            let player = &players[seat];
            let due = self.run_start + self.speed.scale(planned.step.record.time.since(self.recording_start));

            let play_at;
            let blocks_others_until;
            match awaited {
                Awaited::Opponent => continue,
                Awaited::Nothing if matches!(planned.step.action, ClientAction::Receive(_)) => {
                    return Some(NextMove::Play(seat));
                }
                Awaited::Nothing => {
                    play_at = Some(player.retry_at.unwrap_or(due));
                    blocks_others_until = due;
                    is_first_to_wait &= player.retry_at.is_none();
                }
                Awaited::Message | Awaited::Greeting => {
                    // Only the first to wait times out. Later players may be waiting for what it will send after that.
                    let may_time_out = is_first_to_wait && !(awaited == Awaited::Greeting && can_anyone_act);
                    play_at = may_time_out.then(|| due.max(self.last_activity) + self.push_timeout);
                    let grace = REORDER_GRACE.min(self.push_timeout / 2);
                    blocks_others_until = due.max(player.step_started) + grace;
                    is_first_to_wait = false;
                }
            }

            if let Some(play_at) = play_at {
                if play_at <= now {
                    return Some(NextMove::Play(seat));
                }
                wake_times.push(play_at);
            }
            if blocks_others_until > now {
                wake_times.push(blocks_others_until);
                break;
            }
        }
        wake_times.into_iter().min().map(NextMove::WaitUntil)
    }
}
