//! Runs shadowtap in a folder of its own.

use std::{
    fs,
    net::SocketAddr,
    path::PathBuf,
    process::{Child, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

/// Runs Chromium with no window, and keeps it from contacting any server of its own.
pub const CHROMIUM_FLAGS: [&str; 7] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

pub struct Tap {
    folder: tempfile::TempDir,
}

impl Tap {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    /// Within its working folder, where the store is `store` and the CA is in `certs`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shadowtap"));
        command.args(arguments).current_dir(&self.folder).stdin(Stdio::null());
        command.env("SHADOWTAP_STORE", self.path("store")).env("SHADOWTAP_CERTS", self.path("certs"));
        command.env("SHADOWTAP_HOSTS", self.path("hosts")).env("SHADOWTAP_TRUST_STORE", self.path("trusted"));
        command
    }

    /// Runs a command that must end with that exit status.
    #[track_caller]
    pub fn exits(&self, status: i32, arguments: &[&str]) -> Output {
        let output = self.command(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        output
    }

    /// What a command that succeeds prints.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        String::from_utf8(self.exits(0, arguments).stdout).unwrap()
    }

    /// What a command that fails says.
    #[track_caller]
    pub fn error(&self, arguments: &[&str]) -> String {
        String::from_utf8(self.exits(2, arguments).stderr).unwrap()
    }

    /// The lines of a command with `--json`, whether its answer is yes or no.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Vec<Value> {
        let output = self.command(arguments).arg("--json").output().unwrap();
        assert!(
            matches!(output.status.code(), Some(0 | 1)),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn search(&self, query: &str) -> Vec<Value> {
        self.json(&["search", query])
    }

    /// Starts a command that listens, such as `capture --quiet --listen 127.0.0.1:0`.
    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::start(self.command(arguments), self)
    }
}

/// A listening process, killed when it is dropped.
pub struct Running {
    pub process: Child,
    /// Its first listener.
    pub address: SocketAddr,
    log: PathBuf,
}

impl Running {
    pub fn start(mut command: Command, tap: &Tap) -> Self {
        let log = tap.path(&format!("stderr-{:x}", rand::random::<u32>()));
        let process = command.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
        let mut running = Self { process, address: ([0; 4], 0).into(), log };
        running.address = eventually("a listener", || {
            assert!(running.process.try_wait().unwrap().is_none(), "{}", running.stderr());
            running.stderr().split_once("listening on ")?.1.split_once('\n')?.0.parse().ok()
        });
        running
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Ends it as a user would, and gives what it said.
    #[cfg(unix)]
    pub fn stop(mut self) -> String {
        signal("TERM", self.process.id());
        assert!(self.process.wait().unwrap().success(), "{}", self.stderr());
        self.stderr()
    }

    /// Windows has no signal for one process, so this waits until all is on disk and kills it.
    #[cfg(windows)]
    pub fn stop(self) -> String {
        thread::sleep(Duration::from_millis(700));
        self.stderr()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Asks until there is an answer, for half a minute at most.
#[track_caller]
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// By the shell's own `kill`, since a bare system has no other.
#[cfg(unix)]
pub fn signal(name: &str, process: u32) {
    Command::new("sh").args(["-c", &format!("kill -s {name} {process}")]).output().unwrap();
}
