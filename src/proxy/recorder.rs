//! The thread that decodes and stores.

use std::{
    io,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::{
    Shared,
    editor::{Case, Editor},
    hold,
    queue::Input,
};
use crate::{
    decode::Decoder,
    model::{Id, Kind, Record, Sink, Time},
    query::Jq,
    store::{Loss, Writer},
};

/// How long the queue fills between two looks at it.
const TICK: Duration = Duration::from_millis(10);

/// With a tick and the decoder's wait for a slow body, this keeps within the 100 ms that a crash may cost.
const FLUSH_EVERY: Duration = Duration::from_millis(30);

pub(super) fn start(shared: Arc<Shared>, writer: Writer) -> io::Result<JoinHandle<Writer>> {
    let decoder = Decoder::new(shared.games.clone());
    let desk = Desk { editor: Editor::new(shared.clone()), writer };
    let thread = thread::Builder::new().name("recorder".into());
    let thread = if shared.orders.rules.is_empty() { thread } else { thread.stack_size(Jq::STACK) };
    thread.spawn(move || Recorder { shared, decoder, desk, told: Loss::default() }.run())
}

struct Recorder {
    shared: Arc<Shared>,
    decoder: Decoder,
    desk: Desk,
    /// What the session itself already says was lost.
    told: Loss,
}

/// Where records pass on their way to the writer, and a held one may be edited.
struct Desk {
    writer: Writer,
    editor: Editor,
}

impl Recorder {
    fn run(mut self) -> Writer {
        let (mut batch, mut flushed, mut is_busy) = (Vec::new(), Instant::now(), false);
        loop {
            let is_open = self.shared.queue.take(&mut batch, is_busy.then_some(TICK));
            let had_work = !batch.is_empty();
            self.desk.writer.manners.begin();
            for input in batch.drain(..) {
                self.take(input);
                self.desk.writer.manners.give_way();
            }
            if !is_open {
                self.decoder.close_all(&mut self.desk);
                return self.desk.writer;
            }
            is_busy = true;
            if flushed.elapsed() >= FLUSH_EVERY {
                flushed = Instant::now();
                let is_awaiting = self.decoder.tick(Time::now(), &mut self.desk);
                is_busy = self.desk.writer.flush() | self.report_loss() | is_awaiting | had_work;
            }
        }
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Open { conn, host } => self.decoder.open(conn, host),
            Input::Event { conn, dir, time, event } => self.decoder.event(conn, dir, time, event, &mut self.desk),
            Input::Held { conn, dir, events, local, reply } => {
                self.desk.editor.open(Case::new(conn, dir, local, hold::messages(&events)));
                events.into_iter().for_each(|(time, event)| self.decoder.event(conn, dir, time, event, &mut self.desk));
                let _ = reply.send(self.desk.editor.verdict());
            }
            Input::Exempt { conn, dir, note } => self.desk.editor.exempt(conn, dir, note),
            Input::Decided { id, decision } => self.desk.editor.decide(id, decision, &mut self.desk.writer),
            Input::Record(record) => drop(self.decoder.record(*record, &mut self.desk)),
            Input::Close { conn } => {
                self.decoder.close(conn, &mut self.desk);
                self.desk.editor.close(conn, &mut self.desk.writer);
            }
        }
    }

    /// Once writing works again, the gap becomes a record. Says whether it made one.
    fn report_loss(&mut self) -> bool {
        let loss = self.desk.writer.loss().clone();
        self.shared.loss.lock().clone_from(&loss);
        if loss.cause.is_some() || loss == self.told {
            return false;
        }
        let gap = Loss { records: loss.records - self.told.records, bytes: loss.bytes - self.told.bytes, cause: None };
        let (name, notes) =
            (Record::UNRECORDED.to_owned(), vec![format!("{gap} while the store could not be written").into()]);
        let record = Record {
            time: Time::now(),
            kind: Kind::Error,
            failure: Some(name.clone()),
            name,
            notes,
            ..Record::default()
        };
        self.decoder.record(record, &mut self.desk);
        self.told = loss;
        true
    }
}

impl Sink for Desk {
    fn next_id(&mut self) -> Id {
        self.writer.next_id()
    }

    fn add(&mut self, mut record: Record) {
        self.editor.look_at(&mut record);
        self.writer.add(record);
    }

    fn revise(&mut self, mut record: Record) {
        self.editor.note_exemption(&mut record);
        self.writer.revise(record);
    }

    fn spill(&mut self, id: Id, piece: Bytes) {
        self.writer.spill(id, piece);
    }
}
