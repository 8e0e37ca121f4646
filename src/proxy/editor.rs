//! Decides what goes on in place of a held message: by the rules, then the user at a breakpoint, and last by
//! following the node. It runs on the recorder's thread, where the message is decoded.

use std::{net::IpAddr, ops::Range, sync::Arc, time::Duration};

use foldhash::HashMap;
use tokio::sync::oneshot;

use super::{
    Shared,
    controls::{Decision, Held},
    draft::{self, Draft, Fate},
    follow::Nodes,
    lane::{Change, Verdict},
};
use crate::{
    decode::{polling, socketio},
    model::{Carrier, Conn, Dir, Id, Kind, Opcode, Record, Sink, Time, text},
    wire::Message,
};

pub(super) struct Editor {
    shared: Arc<Shared>,
    nodes: Nodes,
    /// The one that is being decoded.
    case: Option<Case>,
    paused: Vec<(Case, oneshot::Sender<Change>)>,
    /// For the next message that way, which no rule or breakpoint gets.
    exemptions: HashMap<(Conn, Dir), String>,
}

/// What a relay holds as one: an HTTP message, or a WebSocket message with any attachments.
pub(super) struct Case {
    conn: Conn,
    dir: Dir,
    /// The address by which the client reached us.
    local: IpAddr,
    /// Those of a WebSocket, or in a polling body.
    messages: Vec<Message>,
    polling: Option<Record>,
    /// Each with the place of its messages.
    drafts: Vec<(Draft, Range<usize>)>,
}

impl Case {
    pub(super) fn new(conn: Conn, dir: Dir, local: IpAddr, messages: Vec<Message>) -> Self {
        Self { conn, dir, local, messages, polling: None, drafts: Vec::new() }
    }

    /// Where a record's messages are. `None` unless all of them are held, for only then can it change.
    fn place(&mut self, record: &Record) -> Option<Range<usize>> {
        if record.carrier == Carrier::Http {
            let Some(messages) = polling::read(record) else { return Some(0..0) };
            (self.messages, self.polling) = (messages, Some(record.clone()));
            return None;
        }
        let (own, from) = (socketio::messages(record), self.drafts.last().map_or(0, |(_, place)| place.end));
        let start = from + self.messages[from..].windows(own.len().max(1)).position(|found| found == own)?;
        Some(start..start + own.len())
    }

    fn is_paused(&self) -> bool {
        self.drafts.iter().any(|(draft, _)| draft.fate == Fate::Paused)
    }

    fn change(self) -> Change {
        let (mut messages, mut taken, mut is_changed) = (Vec::new(), 0, false);
        for (draft, place) in self.drafts {
            let instead = match (draft.fate, draft.edited) {
                (Fate::Answer(answer), _) => return Change::Answer(answer),
                (Fate::Drop, _) if place.is_empty() => return Change::Cut,
                (Fate::Drop, _) => Vec::new(),
                (_, Some(edited)) if place.is_empty() => return Change::Replace(draft::http_wire(&edited)),
                (_, Some(edited)) => socketio::messages(&edited),
                (_, None) => continue,
            };
            messages.extend_from_slice(&self.messages[taken..place.start]);
            messages.extend(instead.into_iter().map(with_fitting_opcode));
            (taken, is_changed) = (place.end, true);
        }
        messages.extend_from_slice(&self.messages[taken..]);
        match self.polling {
            _ if !is_changed => Change::Keep,
            None => Change::Replace(draft::socket_wire(&messages, self.dir)),
            Some(mut body) => {
                polling::write(&mut body, &messages).map_or(Change::Keep, |()| Change::Replace(draft::http_wire(&body)))
            }
        }
    }
}

/// A receiver must close a socket on which a text message is not UTF-8.
fn with_fitting_opcode(message: Message) -> Message {
    if str::from_utf8(&message.payload).is_ok() { message } else { Message { opcode: Opcode::Binary, ..message } }
}

impl Editor {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let nodes = Nodes::new(shared.clone());
        Self { shared, nodes, case: None, paused: Vec::new(), exemptions: HashMap::default() }
    }

    pub(super) fn exempt(&mut self, conn: Conn, dir: Dir, note: String) {
        self.exemptions.insert((conn, dir), note);
    }

    /// The records that come before [`Self::verdict`] are this case's.
    pub(super) fn open(&mut self, case: Case) {
        self.case = Some(case);
    }

    /// Every record passes here on its way to the store.
    pub(super) fn look_at(&mut self, record: &mut Record) {
        let is_exempt = self.note_exemption(record);
        let case = self.case.as_mut().filter(|case| (case.conn, case.dir) == (record.conn, record.dir));
        let Some((place, case)) = case.and_then(|case| Some((case.place(record)?, case))) else {
            return self.nodes.miss(record);
        };
        let (mut draft, orders) = (Draft::new(std::mem::take(record)), &self.shared.orders);
        if !is_exempt && draft.record.kind != Kind::Control {
            let breakpoints = orders.breakpoints.read();
            let breakpoint = breakpoints.iter().find(|breakpoint| breakpoint.stops(&draft.record));
            draft.apply(&orders.rules, &self.shared.games);
            if let Some(breakpoint) = breakpoint.filter(|_| draft.fate == Fate::Pass) {
                draft.fate = Fate::Paused;
                draft.record.notes.push(format!("held at the breakpoint `{breakpoint}`").into());
            }
        }
        if draft.fate == Fate::Pass {
            self.nodes.follow(&mut draft, case.local);
        }
        record.clone_from(&draft.record);
        case.drafts.push((draft, place));
    }

    /// Says whether it has one.
    pub(super) fn note_exemption(&mut self, record: &mut Record) -> bool {
        let is_message = !self.exemptions.is_empty()
            && !matches!(record.kind, Kind::Control | Kind::Error)
            && !record.is_unfinished();
        let note = is_message.then(|| self.exemptions.remove(&(record.conn, record.dir))).flatten();
        note.map(|note| record.notes.push(note.into())).is_some()
    }

    pub(super) fn verdict(&mut self) -> Verdict {
        let Some(case) = self.case.take() else { return Verdict::default() };
        let drafts = || case.drafts.iter().map(|(draft, _)| draft);
        let delay = drafts().map(|draft| draft.delay).max().unwrap_or_default();
        let is_heartbeat = case.polling.is_none() && drafts().any(|draft| draft.record.heartbeat);
        if !case.is_paused() {
            return Verdict { may_overtake: is_heartbeat && delay == Duration::ZERO, change: case.change(), delay };
        }
        let paused = drafts().filter(|draft| draft.fate == Fate::Paused);
        let held = paused.map(|draft| Held { record: draft.record.clone(), outgoing: draft.outgoing().clone() });
        self.shared.orders.held.lock().extend(held);
        let (tell, told) = oneshot::channel();
        self.paused.push((case, tell));
        Verdict { change: Change::Undecided(told), delay, may_overtake: false }
    }

    pub(super) fn decide(&mut self, id: Id, decision: Decision, store: &mut dyn Sink) {
        let place_in = |case: &Case| case.drafts.iter().position(|(draft, _)| draft.record.id == id);
        let found = self.paused.iter().enumerate().find_map(|(number, (case, _))| Some((number, place_in(case)?)));
        let Some((number, place)) = found else { return };
        let case = &mut self.paused[number].0;
        let draft = &mut case.drafts[place].0;
        let waited = text::duration(Time::now().since(draft.record.time));
        match decision {
            Decision::Drop => {
                draft.withhold(Fate::Drop);
                draft.record.notes.push(format!("dropped by hand after {waited}").into());
            }
            Decision::Resume(edited) => {
                let done = edited.map(|edited| draft.take_edit(*edited)).map_or("resumed", |()| "edited and resumed");
                draft.record.notes.push(format!("{done} by hand after {waited}").into());
                draft.fate = Fate::Pass;
                self.nodes.follow(draft, case.local);
            }
        }
        store.revise(draft.record.clone());
        if !case.is_paused() {
            let (case, tell) = self.paused.remove(number);
            let _ = tell.send(case.change());
        }
    }

    pub(super) fn close(&mut self, conn: Conn, store: &mut dyn Sink) {
        self.exemptions.retain(|&(of, _), _| of != conn);
        for (case, _) in self.paused.extract_if(.., |(case, _)| case.conn == conn) {
            self.shared.orders.held.lock().retain(|held| held.record.conn != conn);
            for (mut draft, _) in case.drafts {
                draft.withhold(Fate::Drop);
                draft.record.notes.push("never delivered: the connection ended first".into());
                store.revise(draft.record);
            }
        }
    }
}
