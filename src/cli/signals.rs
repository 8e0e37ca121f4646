//! Every way in which the system asks a program to end, as one flag.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use parking_lot::{Condvar, Mutex};

#[derive(Clone, Default)]
pub(super) struct Stop(Arc<(Mutex<bool>, Condvar)>);

impl Stop {
    /// From now on, Ctrl-C and its kin set it instead of ending the process.
    pub(super) fn on_signals() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let (stop, signal) = (Self::default(), runtime.block_on(async { any_signal() })?);
        let flag = stop.clone();
        std::thread::spawn(move || {
            runtime.block_on(signal);
            flag.set();
        });
        Ok(stop)
    }

    pub(super) fn set(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    /// Says whether it is set, after at most that long.
    pub(super) fn wait(&self, longest: Duration) -> bool {
        let mut is_set = self.0.0.lock();
        self.0.1.wait_while_for(&mut is_set, |is_set| !*is_set, longest);
        *is_set
    }
}

#[cfg(unix)]
fn any_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = signal(SignalKind::hangup())?;
    // With a handler, passing a limit on file size fails the write, as a full disk does, and kills nobody.
    const FILE_TOO_LARGE: i32 = 25;
    let _ = signal(SignalKind::from_raw(FILE_TOO_LARGE))?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
    })
}

/// Closing the console leaves the process some seconds, for as long as it keeps running.
#[cfg(windows)]
fn any_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
    let (mut interrupt, mut pause, mut close, mut shutdown) =
        (ctrl_c()?, ctrl_break()?, ctrl_close()?, ctrl_shutdown()?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = pause.recv() => {}, _ = close.recv() => {}, _ = shutdown.recv() => {} }
    })
}
