//! The recorder thread, which takes parsed events from the relays, decodes them into records and stores those.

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
    hold_buffer,
    intercept::{HeldGrpcBody, InterceptedMessage, Interceptor},
    recorder_queue::RecorderInput,
    recorder_sink::RecorderSink,
    state::ProxyState,
};
use crate::{
    decode::Decoder,
    log,
    model::{Record, Time},
    store::{WriteLoss, Writer},
    wire::Event,
};

/// How long inputs collect in the queue before the recorder takes them.
const BATCH_INTERVAL: Duration = Duration::from_millis(10);

/// How often the store is flushed. With [`BATCH_INTERVAL`], the decoder's wait for a slow body and
/// [`MAX_ANNOTATION_WAIT`], this keeps what a crash can lose within 100 ms.
const FLUSH_INTERVAL: Duration = Duration::from_millis(30);

/// How long a flush waits for the editing stage, so that readers see most edited records with their notes at once.
const MAX_ANNOTATION_WAIT: Duration = Duration::from_millis(20);

/// Starts the recorder thread, which returns the writer once the queue is closed and empty.
///
/// If the recorder panics, the thread goes on emptying the queue so that traffic still flows, and returns an error.
pub(super) fn start(
    state: Arc<ProxyState>,
    interceptor: Arc<Interceptor>,
    writer: Writer,
) -> io::Result<JoinHandle<Result<Writer>>> {
    let decoder = Decoder::new(state.games.clone());
    let sink = RecorderSink::new(state.clone(), writer);
    let mut recorder =
        Recorder { state, decoder, sink, interceptor, batch: Vec::new(), reported_loss: WriteLoss::default() };
    thread::Builder::new().name("recorder".into()).spawn(move || {
        match panic::catch_unwind(AssertUnwindSafe(|| recorder.run())) {
            Ok(()) => {
                log::info!("the recorder stopped", lost_records = recorder.sink.writer.loss().records);
                Ok(recorder.sink.writer)
            }
            Err(panic) => Err(recorder.discard_until_stop(panic_message(&*panic))),
        }
    })
}

struct Recorder {
    state: Arc<ProxyState>,
    decoder: Decoder,
    sink: RecorderSink,
    interceptor: Arc<Interceptor>,
    /// The inputs that were taken from the queue and are not handled yet, in reverse order.
    batch: Vec<RecorderInput>,
    /// The loss that gap records in the session already report.
    reported_loss: WriteLoss,
}

impl Recorder {
    fn run(&mut self) {
        let mut last_flush = Instant::now();
        let mut flush_due_since = None;
        let mut is_busy = false;
        loop {
            // An idle recorder sleeps until there is input, and so uses no CPU.
            let timeout = if is_busy { Some(BATCH_INTERVAL) } else { None };
            let is_open = self.state.queue.take_batch(&mut self.batch, timeout);
            let had_work = !self.batch.is_empty();
            self.batch.reverse();
            while let Some(input) = self.batch.pop() {
                self.handle(input);
            }

            // The last held messages may have left annotations in the closed queue.
            if !is_open && !had_work {
                self.decoder.close_all(&mut self.sink);
                return;
            }

            is_busy = true;
            if last_flush.elapsed() < FLUSH_INTERVAL {
                continue;
            }
            if self.sink.awaits_annotations()
                && flush_due_since.get_or_insert_with(Instant::now).elapsed() < MAX_ANNOTATION_WAIT
            {
                continue;
            }

            last_flush = Instant::now();
            flush_due_since = None;
            let awaits_bodies = self.decoder.tick(Time::now(), &mut self.sink);
            let needs_another_flush = self.sink.writer.flush();
            let has_recorded_gap = self.record_gap();
            is_busy = needs_another_flush || has_recorded_gap || awaits_bodies || had_work;
        }
    }

    fn handle(&mut self, input: RecorderInput) {
        match input {
            RecorderInput::Open { conn, host } => self.decoder.open(conn, host),
            RecorderInput::Event { conn, dir, time, event } => {
                self.decoder.event(conn, dir, time, event, &mut self.sink)
            }
            RecorderInput::Held { conn, dir, events, local_ip, reply, entry } => {
                let messages = hold_buffer::websocket_messages(&events);
                self.sink.collecting = Some(InterceptedMessage::new(conn, dir, local_ip, messages));
                let grpc_body = HeldGrpcBody::find(&events);
                let mut ciphers = None;
                for (time, event) in events {
                    match event {
                        Event::Raw(frame) => ciphers = self.decoder.held_frame(conn, dir, time, frame, &mut self.sink),
                        event => self.decoder.event(conn, dir, time, event, &mut self.sink),
                    }
                }
                if let Some(mut message) = self.sink.collecting.take() {
                    message.ciphers = ciphers;
                    message.grpc_body = grpc_body;
                    self.interceptor.submit(message, reply, entry);
                }
            }
            RecorderInput::Exempt { conn, dir, note } => self.sink.exempt(conn, dir, note),
            RecorderInput::Annotated(annotation) => self.sink.annotate(annotation),
            RecorderInput::Record(record) => {
                self.decoder.add_record(*record, &mut self.sink);
            }
            RecorderInput::Close { conn } => {
                self.decoder.close(conn, &mut self.sink);
                self.sink.close(conn);
            }
        }
    }

    /// After a crash, empties the queue and counts its inputs as lost until the proxy stops. Returns the error to end
    /// with. A held message is sent on unchanged when its input is dropped.
    fn discard_until_stop(mut self, panic_message: &str) -> anyhow::Error {
        log::warning!("the recorder crashed");
        // The crash may have been the writer's own.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| self.sink.writer.flush()));
        let mut loss = self.sink.writer.loss().clone();
        let crash = format!("the recorder crashed ({panic_message}), which is a bug in shadowtap");
        loss.cause = Some(format!("{crash}. Until a restart, no rule or breakpoint applies and no node is followed"));
        // The record on which the recorder crashed is lost too.
        loss.records += 1;

        loop {
            for input in self.batch.drain(..) {
                match input {
                    RecorderInput::Event { event, .. } => count_as_lost(&event, &mut loss),
                    RecorderInput::Held { events, .. } => {
                        for (_, event) in &events {
                            count_as_lost(event, &mut loss);
                        }
                    }
                    RecorderInput::Record(_) => loss.records += 1,
                    _ => {}
                }
            }
            self.state.loss.lock().clone_from(&loss);
            if !self.state.queue.take_batch(&mut self.batch, None) && self.batch.is_empty() {
                return anyhow!("{crash}. Session {} has what came before; {loss}", self.state.session_name);
            }
        }
    }

    /// Publishes the writer's loss for the status. Once writing works again after a loss, stores a record of the gap.
    /// Returns whether it stored one.
    fn record_gap(&mut self) -> bool {
        let loss = self.sink.writer.loss().clone();
        self.state.loss.lock().clone_from(&loss);
        if loss.cause.is_some() || loss == self.reported_loss {
            return false;
        }
        let gap = WriteLoss {
            records: loss.records - self.reported_loss.records,
            bytes: loss.bytes - self.reported_loss.bytes,
            cause: None,
        };
        self.decoder.add_record(Record::unrecorded(Time::now(), gap.to_string()), &mut self.sink);
        self.reported_loss = loss;
        true
    }
}

fn count_as_lost(event: &Event, loss: &mut WriteLoss) {
    match event {
        Event::Head(_) | Event::Interim(_) => loss.records += 1,
        Event::Body(piece) => loss.bytes += piece.len() as u64,
        Event::End(_) | Event::Http2(_) => {}
        Event::Message(_) | Event::Raw(_) | Event::Lost(..) => {
            loss.records += 1;
            loss.bytes += event.retained_bytes() as u64;
        }
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    match panic.downcast_ref::<String>() {
        Some(message) => message,
        None => panic.downcast_ref::<&str>().copied().unwrap_or("no message"),
    }
}
