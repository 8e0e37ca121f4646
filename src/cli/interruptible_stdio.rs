//! Writes to stdout and stderr in such a way that Ctrl-C still ends a command whose output nobody reads.
//!
//! A write to a full pipe cannot be interrupted. So once a command catches signals, a thread for each stream does the
//! writing, and the caller stops waiting for it soon after a signal.

use std::{
    io::{self, ErrorKind, Write},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::signals;

/// How long, in all, the writes to one stream may take after a signal.
const WRITE_TIMEOUT_AFTER_SIGNAL: Duration = Duration::from_secs(2);

/// How often a caller that waits for a write checks whether a signal has arrived.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// An unbuffered standard stream. A write that times out after a signal fails with `BrokenPipe`.
#[derive(Clone, Copy)]
pub(super) enum Stdio {
    Stdout,
    Stderr,
}

impl Stdio {
    fn write_blocking(self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout => {
                let mut stdout = io::stdout().lock();
                stdout.write_all(bytes)?;
                stdout.flush()
            }
            Self::Stderr => anstream::stderr().write_all(bytes),
        }
    }
}

impl Write for Stdio {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        static WRITERS: [Mutex<Option<WriterThread>>; 2] = [const { Mutex::new(None) }; 2];
        let stream = *self;
        if signals::are_caught() {
            let mut writer = WRITERS[stream as usize].lock();
            writer.get_or_insert_with(|| WriterThread::start(stream)).write(bytes)?;
        } else {
            stream.write_blocking(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The handle of the thread that does one stream's blocking writes.
struct WriterThread {
    requests: Sender<Vec<u8>>,
    results: Receiver<io::Result<()>>,
    /// What remains of [`WRITE_TIMEOUT_AFTER_SIGNAL`].
    time_left: Duration,
}

impl WriterThread {
    fn start(stream: Stdio) -> Self {
        let (requests, requested) = mpsc::channel::<Vec<u8>>();
        let (report, results) = mpsc::channel();
        thread::spawn(move || {
            for bytes in requested {
                let _ = report.send(stream.write_blocking(&bytes));
            }
        });
        Self { requests, results, time_left: WRITE_TIMEOUT_AFTER_SIGNAL }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !self.time_left.is_zero() {
            let _ = self.requests.send(bytes.to_vec());
        }
        while !self.time_left.is_zero() {
            let start = Instant::now();
            let result = self.results.recv_timeout(SIGNAL_CHECK_INTERVAL);
            if signals::has_arrived() {
                self.time_left = self.time_left.saturating_sub(start.elapsed());
            }
            match result {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Err(ErrorKind::BrokenPipe.into())
    }
}
