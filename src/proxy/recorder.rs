//! The thread that decodes and stores.

use std::{
    any::Any,
    io,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};

use super::{
    ProxyState, hold_buffer,
    intercept::{InterceptedMessage, Interceptor},
    recorder_queue::RecorderInput,
    recorder_sink::RecorderSink,
};
use crate::{
    decode::Decoder,
    model::{Record, Time},
    store::{WriteLoss, Writer},
    wire::Event,
};

/// How long the queue fills between two looks at it.
const TICK: Duration = Duration::from_millis(10);

/// With a tick, the decoder's wait for a slow body and [`RULE_WAIT`], this keeps within the 100 ms that a crash may cost.
const FLUSH_EVERY: Duration = Duration::from_millis(30);

/// How long a flush waits for the editing stage, so that readers see most edited records with their notes at once.
const RULE_WAIT: Duration = Duration::from_millis(20);

/// The thread's result is an error if it crashed. It then goes on emptying the queue, so that the traffic still flows.
pub(super) fn start(
    shared: Arc<ProxyState>,
    interceptor: Arc<Interceptor>,
    writer: Writer,
) -> io::Result<JoinHandle<Result<Writer>>> {
    let decoder = Decoder::new(shared.games.clone());
    let sink = RecorderSink::new(shared.clone(), writer);
    let mut recorder = Recorder { shared, decoder, sink, interceptor, batch: Vec::new(), told: WriteLoss::default() };
    thread::Builder::new().name("recorder".into()).spawn(move || {
        match panic::catch_unwind(AssertUnwindSafe(|| recorder.run())) {
            Ok(()) => Ok(recorder.sink.writer),
            Err(panic) => Err(recorder.discard_the_rest(panic_message(&*panic))),
        }
    })
}

struct Recorder {
    shared: Arc<ProxyState>,
    decoder: Decoder,
    sink: RecorderSink,
    interceptor: Arc<Interceptor>,
    /// Taken from the queue and not yet handled, the next one last.
    batch: Vec<RecorderInput>,
    /// What the session itself already says was lost.
    told: WriteLoss,
}

impl Recorder {
    fn run(&mut self) {
        let mut flushed = Instant::now();
        let mut flush_due_since = None;
        let mut is_busy = false;
        loop {
            let is_open = self.shared.queue.take(&mut self.batch, is_busy.then_some(TICK));
            let had_work = !self.batch.is_empty();
            self.sink.writer.yield_timer.start();
            self.batch.reverse();
            while let Some(input) = self.batch.pop() {
                self.take(input);
                self.sink.writer.yield_timer.yield_if_due();
            }
            // The last held messages may have left annotations in the closed queue.
            if !is_open && !had_work {
                return self.decoder.close_all(&mut self.sink);
            }
            is_busy = true;
            if flushed.elapsed() < FLUSH_EVERY {
                continue;
            }
            if self.sink.awaits_annotations() && flush_due_since.get_or_insert_with(Instant::now).elapsed() < RULE_WAIT
            {
                continue;
            }
            flushed = Instant::now();
            flush_due_since = None;
            let is_awaiting = self.decoder.tick(Time::now(), &mut self.sink);
            is_busy = self.sink.writer.flush() | self.report_loss() | is_awaiting | had_work;
        }
    }

    fn take(&mut self, input: RecorderInput) {
        match input {
            RecorderInput::Open { conn, host } => self.decoder.open(conn, host),
            RecorderInput::Event { conn, dir, time, event } => {
                self.decoder.event(conn, dir, time, event, &mut self.sink)
            }
            RecorderInput::Held { conn, dir, events, local, reply } => {
                self.sink.collecting =
                    Some((conn, dir, InterceptedMessage::new(dir, local, hold_buffer::messages(&events))));
                for (time, event) in events {
                    self.decoder.event(conn, dir, time, event, &mut self.sink);
                }
                if let Some((_, _, message)) = self.sink.collecting.take() {
                    self.interceptor.submit(message, reply);
                }
            }
            RecorderInput::Exempt { conn, dir, note } => self.sink.exempt(conn, dir, note),
            RecorderInput::Annotated(annotation) => self.sink.annotate(annotation),
            RecorderInput::Record(record) => drop(self.decoder.add_record(*record, &mut self.sink)),
            RecorderInput::Close { conn } => {
                self.decoder.close(conn, &mut self.sink);
                self.sink.close(conn);
            }
        }
    }

    /// After a crash, counts what passes as lost until the proxy stops, and returns the error to end with. A held
    /// message goes on unchanged when its input is dropped.
    fn discard_the_rest(mut self, panic_message: &str) -> anyhow::Error {
        // The crash may have been the writer's own.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| self.sink.writer.flush()));
        let mut loss = self.sink.writer.loss().clone();
        let crash = format!("the recorder crashed ({panic_message}), which is a bug in shadowtap");
        loss.cause = Some(format!("{crash}. Until a restart, no rule or breakpoint applies and no node is followed"));
        // The record that it crashed on.
        loss.records += 1;
        loop {
            for input in self.batch.drain(..) {
                match input {
                    RecorderInput::Event { event, .. } => count_as_lost(&event, &mut loss),
                    RecorderInput::Held { events, .. } => {
                        events.iter().for_each(|(_, event)| count_as_lost(event, &mut loss))
                    }
                    RecorderInput::Record(_) => loss.records += 1,
                    _ => {}
                }
            }
            self.shared.loss.lock().clone_from(&loss);
            if !self.shared.queue.take(&mut self.batch, None) && self.batch.is_empty() {
                return anyhow!("{crash}. Session {} has what came before; {loss}", self.shared.session_name);
            }
        }
    }

    /// Once writing works again, the gap becomes a record. Says whether it made one.
    fn report_loss(&mut self) -> bool {
        let loss = self.sink.writer.loss().clone();
        self.shared.loss.lock().clone_from(&loss);
        if loss.cause.is_some() || loss == self.told {
            return false;
        }
        let gap =
            WriteLoss { records: loss.records - self.told.records, bytes: loss.bytes - self.told.bytes, cause: None };
        self.decoder.add_record(Record::unrecorded(Time::now(), gap.to_string()), &mut self.sink);
        self.told = loss;
        true
    }
}

fn count_as_lost(event: &Event, loss: &mut WriteLoss) {
    let (records, bytes) = match event {
        Event::Head(_) | Event::Interim(_) => (1, 0),
        Event::Body(piece) => (0, piece.len()),
        Event::End(_) => (0, 0),
        Event::Message(message) => (1, message.payload.len()),
        Event::Raw(bytes) | Event::Lost(bytes, _) => (1, bytes.len()),
    };
    loss.records += records;
    loss.bytes += bytes as u64;
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    match panic.downcast_ref::<String>() {
        Some(message) => message,
        None => panic.downcast_ref::<&str>().copied().unwrap_or("no message"),
    }
}
