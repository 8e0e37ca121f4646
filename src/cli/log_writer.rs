//! Writes the lines of the diagnostic log on a thread of their own, at a bounded rate.
//!
//! The code that logs never waits for the disk. A line that is over the limit, or that finds the queue full, is
//! dropped, and the log says how many were.

use std::{
    collections::HashMap,
    io::{self, Write},
    mem,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tracing::Metadata;
use tracing_subscriber::fmt::MakeWriter;

/// How many lines each place in the code may log in one [`RATE_PERIOD`]. Each has its own count, so that a flood of
/// connections cannot crowd out a failure of the store.
const MAX_LINES_PER_CALLSITE: u32 = 300;
const RATE_PERIOD: Duration = Duration::from_secs(60);

const MAX_QUEUED_BYTES: usize = 256 << 10;

/// How long a stalled disk may delay the end of the process.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// The sending side of the log's queue.
pub(super) struct LogWriter {
    queue: Arc<(Mutex<LineQueue>, Condvar)>,
}

struct LineQueue {
    unwritten: Vec<u8>,
    /// Whether the thread has taken lines that it has not finished writing.
    is_writing: bool,
    period_start: Instant,
    /// By the event's name, which is its file and line in the code.
    lines_in_period: HashMap<&'static str, u32>,
    /// Lines dropped since the log last reported any.
    dropped: u64,
}

impl LogWriter {
    pub(super) fn start(mut file: impl Write + Send + 'static) -> Self {
        let queue = Arc::new((Mutex::new(LineQueue::new()), Condvar::new()));
        let writer = Self { queue: queue.clone() };
        thread::spawn(move || {
            let (queue, changed) = &*queue;
            loop {
                let lines = {
                    let mut queue = queue.lock();
                    queue.is_writing = false;
                    changed.notify_all();
                    changed.wait_while(&mut queue, |queue| queue.unwritten.is_empty());
                    queue.is_writing = true;
                    mem::take(&mut queue.unwritten)
                };
                // A log that cannot be written is no reason to end a capture.
                let _ = file.write_all(&lines);
            }
        });
        writer
    }

    /// Waits until every line so far is in the file, but no longer than [`FLUSH_TIMEOUT`].
    pub(super) fn wait_until_written(&self) {
        let (queue, changed) = &*self.queue;
        let mut queue = queue.lock();
        queue.report_dropped();
        changed.notify_all();
        changed.wait_while_for(&mut queue, |queue| queue.is_writing || !queue.unwritten.is_empty(), FLUSH_TIMEOUT);
    }
}

impl LineQueue {
    fn new() -> Self {
        Self {
            unwritten: Vec::new(),
            is_writing: false,
            period_start: Instant::now(),
            lines_in_period: HashMap::new(),
            dropped: 0,
        }
    }

    fn push(&mut self, line: &[u8], callsite: &'static str, now: Instant) {
        if now.duration_since(self.period_start) >= RATE_PERIOD {
            self.period_start = now;
            self.lines_in_period.clear();
            self.report_dropped();
        }

        let count = self.lines_in_period.entry(callsite).or_default();
        if *count >= MAX_LINES_PER_CALLSITE || self.unwritten.len() >= MAX_QUEUED_BYTES {
            self.dropped += 1;
            return;
        }
        *count += 1;
        self.unwritten.extend_from_slice(line);
    }

    fn report_dropped(&mut self) {
        if self.dropped > 0 && self.unwritten.len() < MAX_QUEUED_BYTES {
            let dropped = mem::take(&mut self.dropped);
            self.unwritten.extend(format!("lines left out because they came too fast: {dropped}\n").into_bytes());
        }
    }
}

/// Queues one event's line, which `tracing_subscriber` passes in a single write.
pub(super) struct EventWriter {
    log: &'static LogWriter,
    callsite: &'static str,
}

impl MakeWriter<'_> for &'static LogWriter {
    type Writer = EventWriter;

    fn make_writer(&self) -> EventWriter {
        EventWriter { log: self, callsite: "" }
    }

    fn make_writer_for(&self, event: &Metadata) -> EventWriter {
        EventWriter { log: self, callsite: event.name() }
    }
}

impl Write for EventWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let (queue, changed) = &*self.log.queue;
        queue.lock().push(line, self.callsite, Instant::now());
        changed.notify_all();
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_flood_from_one_place_is_counted_and_hides_no_other_line() {
        let mut queue = LineQueue::new();
        let start = queue.period_start;

        for _ in 0..MAX_LINES_PER_CALLSITE + 7 {
            queue.push(b"busy\n", "busy", start);
        }
        queue.push(b"rare\n", "rare", start);
        queue.push(b"busy\n", "busy", start + RATE_PERIOD);

        let allowed = "busy\n".repeat(MAX_LINES_PER_CALLSITE as usize);
        let expected = format!("{allowed}rare\nlines left out because they came too fast: 7\nbusy\n");
        assert_eq!(String::from_utf8(queue.unwritten).unwrap(), expected);
    }

    #[test]
    fn a_stalled_file_blocks_nobody_and_its_queue_is_bounded() {
        let (mut unread, stalled) = io::pipe().unwrap();
        let log: &'static LogWriter = Box::leak(Box::new(LogWriter::start(stalled)));
        let line = [b'x'; 16 << 10];
        for _ in 0..MAX_LINES_PER_CALLSITE {
            log.make_writer().write_all(&line).unwrap();
        }

        let queue = log.queue.0.lock();
        assert!(queue.unwritten.len() < MAX_QUEUED_BYTES + line.len());
        assert!(queue.dropped > 0);
        drop(queue);

        let mut first = [0; 16 << 10];
        unread.read_exact(&mut first).unwrap();
        assert_eq!(first, line);
    }
}
