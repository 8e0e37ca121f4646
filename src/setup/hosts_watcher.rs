//! Follows other programs' changes to the hosts file while a capture runs.
//!
//! A launcher such as OpenVerse's adds its entries just before it starts the game, and later copies a backup over the
//! whole file. The entries say where the server is. The backup may remove the capture's lines.

use std::{
    fmt, fs,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, ensure};

use super::{HostsLease, Redirect};
use crate::{
    log,
    net::{ResolveOverride, Resolver},
};

/// How often the file's size and modification time are looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How long to wait after a change could not be handled.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// How often the lines are put back within [`REWRITE_PERIOD`]. A program that guards the file undoes every change at
/// once, so without a limit the two would never stop.
const MAX_REWRITES: usize = 5;
const REWRITE_PERIOD: Duration = Duration::from_secs(60);

/// Something that happened to the hosts file, which the user is told about.
pub enum HostsEvent {
    /// Another program's entry says where this server is.
    Upstream(ResolveOverride),
    /// The capture's lines were removed or overridden, and have been put back.
    Rewritten,
    Failed(anyhow::Error),
}

impl HostsEvent {
    pub fn is_warning(&self) -> bool {
        !matches!(self, Self::Upstream(_))
    }
}

impl fmt::Display for HostsEvent {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Upstream(ResolveOverride { name, address }) => {
                write!(out, "{name} has another entry in the hosts file, so its upstream is {address}")
            }
            Self::Rewritten => out.write_str(
                "another program overwrote shadowtap's lines in the hosts file, and they were put back. If the game connected meanwhile, restart it",
            ),
            Self::Failed(error) => write!(out, "the game may no longer be redirected: {error:#}"),
        }
    }
}

/// The thread that watches the hosts file. Dropping this stops it.
pub struct HostsWatcher {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl HostsWatcher {
    /// Starts watching. Upstreams that appear in the file are set in `resolver`, except for names in `user_overrides`.
    pub fn start(
        redirect: Redirect,
        lease: Arc<HostsLease>,
        user_overrides: Vec<ResolveOverride>,
        resolver: Arc<Resolver>,
        report: impl Fn(HostsEvent) + Send + 'static,
    ) -> Self {
        let (stop, stopped) = mpsc::channel();
        let state = WatcherState { redirect, lease, user_overrides, resolver, rewrites: Vec::new(), has_failed: false };
        let thread = thread::spawn(move || state.run(&stopped, &report));
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for HostsWatcher {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

struct WatcherState {
    redirect: Redirect,
    lease: Arc<HostsLease>,
    user_overrides: Vec<ResolveOverride>,
    resolver: Arc<Resolver>,
    /// When the lines were put back, within the last [`REWRITE_PERIOD`].
    rewrites: Vec<Instant>,
    has_failed: bool,
}

impl WatcherState {
    /// Handles each change to the file, until a message arrives on `stop`.
    fn run(mut self, stop: &Receiver<()>, report: &impl Fn(HostsEvent)) {
        let mut previous = self.version();
        let mut handled = None;
        loop {
            let interval = if self.has_failed { RETRY_INTERVAL } else { POLL_INTERVAL };
            if stop.recv_timeout(interval) != Err(RecvTimeoutError::Timeout) {
                return;
            }

            let current = self.version();
            // A file that is still changing may be half written.
            if current == previous && (handled != Some(current) || self.has_failed) {
                self.handle_change(report);
                handled = Some(current);
            }
            previous = current;
        }
    }

    /// The file's modification time and size, which change when it does. The file is not opened, since on Windows that
    /// could fail another program's write.
    fn version(&self) -> Option<(SystemTime, u64)> {
        let metadata = fs::metadata(self.redirect.hosts.path()).ok()?;
        Some((metadata.modified().ok()?, metadata.len()))
    }

    fn handle_change(&mut self, report: &impl Fn(HostsEvent)) {
        let result = self.update_upstreams(report).and_then(|()| self.restore_lines(report));
        let had_failed = std::mem::replace(&mut self.has_failed, result.is_err());
        if let Err(error) = result
            && !had_failed
        {
            log::warning!("cannot keep the redirect in the hosts file", io_error = log::io_error_kind(&error));
            report(HostsEvent::Failed(error));
        }
    }

    /// Sets the upstreams that other programs' entries give. An entry that has been removed stays in force, because DNS
    /// would send the game's requests to a server that the user never chose.
    fn update_upstreams(&self, report: &impl Fn(HostsEvent)) -> Result<()> {
        for server in self.redirect.upstream_overrides_except(&self.user_overrides)? {
            if self.resolver.set_override(server.clone()) {
                log::info!("the hosts file gave a new upstream");
                report(HostsEvent::Upstream(server));
            }
        }
        Ok(())
    }

    /// Puts the capture's lines back if they were removed or overridden.
    fn restore_lines(&mut self, report: &impl Fn(HostsEvent)) -> Result<()> {
        if self.lease.is_in_effect()? {
            return Ok(());
        }
        self.rewrites.retain(|time| time.elapsed() < REWRITE_PERIOD);
        ensure!(
            self.rewrites.len() < MAX_REWRITES,
            "another program, such as an antivirus, keeps overwriting shadowtap's lines in the hosts file. Stop it, and restart the game"
        );
        self.lease.write_lines()?;
        self.rewrites.push(Instant::now());
        log::warning!("put the capture's lines back in the hosts file");
        report(HostsEvent::Rewritten);
        Ok(())
    }
}
