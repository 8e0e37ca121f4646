//! Takes messages into their seats, and runs each part of the audit on a seat and its opponent.

use super::{
    super::battle_message_fields::BattleMessage,
    delivery::{Delivery, MAX_WAITING_MESSAGES, Progress, Tally},
    extra_pushes,
    fields::OWN_SIDE,
    pending_turn_message::{MAX_KEPT_BYTES, TurnMessage, TurnStep},
    player_message_state::Seat,
    revealed_cards,
};
use crate::{
    games::shadowverse::board::Board,
    model::{Dir, Findings},
};

/// Takes a new event into its player's seat.
pub(super) fn read(seat: &mut Seat, message: &BattleMessage, findings: &mut Findings) {
    let record = message.record;
    seat.handover.read(record);
    if let Some(step) = TurnStep::from_name(&record.name) {
        seat.is_fault_in_turn &= step != TurnStep::TurnStart;
        if record.node().text().len() > MAX_KEPT_BYTES {
            seat.note_hole(record.dir);
            return;
        }
        if record.dir == Dir::Down {
            seat.add_push(TurnMessage::new(step, record, message.play_seq));
            return;
        }
        if seat.outcome.retirement.is_none() && !seat.outcome.has_sent_final {
            seat.outcome.last_turn_message = record.id;
        }
        seat.add_sent(TurnMessage::new(step, record, message.pub_seq));
        return;
    }

    match (&*record.name, record.dir) {
        ("Matched" | "BattleStart" | "Deal" | "Swap" | "Ready", Dir::Down) if !seat.has_turns() => {
            let fault = seat.opening.read(record, findings);
            seat.note_fault(fault);
            revealed_cards::apply(&mut seat.board, record, OWN_SIDE);
            if seat.opening.is_dealt {
                seat.sent.has_hole = false;
                seat.pushed.has_hole = false;
                seat.pushed.has_gap = false;
            }
        }
        ("InitNetwork", Dir::Down) => seat.reconnect(record.conn),
        ("Echo", Dir::Down) => extra_pushes::report_pushed_echo(record, seat.names(None).recipient, findings),
        ("Judge", _) => {
            if let Some(end) = seat.pushed.waiting.iter_mut().rfind(|push| push.content.step == TurnStep::TurnEnd) {
                end.is_judged = true;
            }
        }
        ("Retire", Dir::Up) if !seat.is_finished() => seat.outcome.retirement = Some((record.into(), record.time)),
        ("TurnEndFinal", Dir::Up) => seat.outcome.has_sent_final = true,
        ("TurnEndFinal", Dir::Down) => seat.outcome.has_got_final = true,
        ("BattleFinish", Dir::Down) => {
            let player = seat.names(None).recipient;
            seat.outcome.read_finish(record, player, findings);
        }
        _ => {}
    }
}

/// Audits a seat whose opponent is not known. While more can be read, its messages wait for the opponent's recording.
pub(super) fn audit_alone(seat: &mut Seat, progress: Progress, findings: &mut Findings) {
    let limit = if progress == Progress::Reading { MAX_WAITING_MESSAGES } else { 0 };
    let names = seat.names(None);
    while seat.pushed.waiting.len() > limit
        && let Some(push) = seat.pushed.waiting.pop_front()
    {
        seat.note_fault(extra_pushes::audit_push_alone(&push, names, findings));
        seat.delivery.is_out_of_step = true;
    }
    if seat.sent.waiting.len() > limit {
        seat.sent.waiting.drain(..seat.sent.waiting.len() - limit);
        seat.sent.mark_hole_at_front();
    }
    check_waits(seat, None, progress, findings);
    if progress != Progress::Reading && seat.is_finished() {
        seat.outcome.check(None, names, findings);
    }
}

/// Audits as much of the battle between two seats as can be judged by now.
pub(super) fn audit_pair(
    seat: &mut Seat,
    other: &mut Seat,
    progress: Progress,
    tally: &mut Tally,
    findings: &mut Findings,
) {
    let names = seat.names(Some(other));
    let fault = seat.opening.compare(&mut other.opening, names, findings);
    seat.note_fault(fault);
    other.note_fault(fault);
    Delivery { sender: seat, recipient: other, tally, findings }.run(progress);
    Delivery { sender: other, recipient: seat, tally, findings }.run(progress);

    let other_names = other.names(Some(seat));
    seat.handover.check_stray_judge(&mut other.handover, names, findings);
    other.handover.check_stray_judge(&mut seat.handover, other_names, findings);
    check_waits(seat, Some(other), progress, findings);
    check_waits(other, Some(seat), progress, findings);

    let are_both_finished = seat.is_finished() && other.is_finished();
    if are_both_finished || progress == Progress::Ended {
        seat.outcome.check(Some(&mut other.outcome), names, findings);
    }
    if (seat.is_finished() || other.is_finished()) && seat.waiting_messages() + other.waiting_messages() == 0 {
        for finished in [seat, other] {
            finished.board = Board::default();
            finished.sent.free_memory();
            finished.pushed.free_memory();
        }
    }
}

/// Reports what a player has waited too long for: its own `Judge`, or its result.
fn check_waits(seat: &mut Seat, opponent: Option<&Seat>, progress: Progress, findings: &mut Findings) {
    if progress == Progress::Reading || seat.pushed.has_hole || seat.pushed.has_gap {
        return;
    }
    let player = seat.names(opponent).recipient;
    let result = seat.outcome.result.as_ref();
    let listened_until = result.map_or(seat.last_heard, |result| result.time);
    let is_overdue = |since| listened_until.since(since) > progress.patience();

    // A server may hold the turn back while the opponent is away.
    let is_opponent_away = match result {
        Some(result) => !result.is_decided_by_play(),
        None => opponent.is_some_and(|opponent| opponent.is_closed),
    };
    if seat.handover.waiting_since().is_some_and(is_overdue) && !is_opponent_away {
        seat.handover.report_unanswered(player, findings);
    }
    let due = seat.outcome.result_due(opponent.map(|opponent| &opponent.outcome), seat.delivery.lag);
    let is_answered = progress == Progress::Ended && seat.outcome.finish_without_result.is_some();
    if let Some((end, _)) = due.filter(|(_, time)| is_answered || is_overdue(*time)) {
        seat.outcome.report_missing(end, player, findings);
    }
}
