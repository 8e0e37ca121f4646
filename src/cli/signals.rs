//! Catches Ctrl-C and every other way in which the system asks a program to end, and turns them into one flag.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::Result;
use parking_lot::{Condvar, Mutex};

use crate::log;

static ARE_CAUGHT: AtomicBool = AtomicBool::new(false);
static HAS_ARRIVED: AtomicBool = AtomicBool::new(false);

/// Whether the command has called [`StopFlag::on_signals`], and so ends itself after a signal, with its clean-up.
pub(super) fn are_caught() -> bool {
    ARE_CAUGHT.load(Ordering::Relaxed)
}

/// Whether a signal has asked the command to end.
pub(super) fn has_arrived() -> bool {
    HAS_ARRIVED.load(Ordering::Relaxed)
}

/// A flag that asks work to stop. Its clones share it, and any thread may set it or wait for it.
#[derive(Clone, Default)]
pub(super) struct StopFlag(Arc<SharedFlag>);

#[derive(Default)]
struct SharedFlag {
    is_set: Mutex<bool>,
    changed: Condvar,
}

impl StopFlag {
    /// Returns a flag that Ctrl-C and similar signals set from now on, instead of ending the process.
    pub(super) fn on_signals() -> Result<Self> {
        let stop = Self::default();
        let flag = stop.clone();
        let request_stop = move || {
            log::info!("a signal asked to stop");
            HAS_ARRIVED.store(true, Ordering::Relaxed);
            flag.set();
        };

        ARE_CAUGHT.store(true, Ordering::Relaxed);
        #[cfg(windows)]
        super::windows_logoff::on_log_off(request_stop.clone());
        on_first_signal(request_stop)?;
        Ok(stop)
    }

    pub(super) fn is_set(&self) -> bool {
        *self.0.is_set.lock()
    }

    pub(super) fn set(&self) {
        *self.0.is_set.lock() = true;
        self.0.changed.notify_all();
    }

    /// Waits until the flag is set, for at most `timeout`. Returns `true` if it is set.
    pub(super) fn wait(&self, timeout: Duration) -> bool {
        let mut is_set = self.0.is_set.lock();
        self.0.changed.wait_while_for(&mut is_set, |is_set| !*is_set, timeout);
        *is_set
    }
}

/// Calls `handler`, on a thread of its own, when a signal asks the process to end. Signals no longer end it.
pub(super) fn on_first_signal(handler: impl FnOnce() + Send + 'static) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let signal = runtime.block_on(async { listen_for_signals() })?;
    thread::spawn(move || {
        runtime.block_on(signal);
        handler();
    });
    Ok(())
}

/// Registers the handlers at once, and returns a future that completes on the first signal.
#[cfg(unix)]
fn listen_for_signals() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;

    // With a handler, passing a limit on file size fails the write, as a full disk does, instead of ending the process.
    const SIGXFSZ: i32 = 25;
    let _ = signal(SignalKind::from_raw(SIGXFSZ))?;

    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// Registers the handlers at once, and returns a future that completes on the first console event.
/// When the console is closed, Windows gives a process that keeps running a few seconds to end.
#[cfg(windows)]
fn listen_for_signals() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_logoff, ctrl_shutdown};

    let mut interrupt = ctrl_c()?;
    let mut break_key = ctrl_break()?;
    let mut close = ctrl_close()?;
    let mut logoff = ctrl_logoff()?;
    let mut shutdown = ctrl_shutdown()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = break_key.recv() => {}
            _ = close.recv() => {}
            _ = logoff.recv() => {}
            _ = shutdown.recv() => {}
        }
    })
}
