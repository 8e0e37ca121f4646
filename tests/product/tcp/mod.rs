//! Rules, breakpoints, fixtures and replay on games' own TCP protocols, between peers that share no code with shadowtap.

mod profiles;
mod scripts;
mod supercell;

use std::{
    fs,
    io::{self, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::Stdio,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use rc4::{KeyInit, Rc4, StreamCipher};

use serde_json::{Value, json};

use crate::support::{Running, Tap, eventually};

/// A server on loopback that runs a function on each connection.
struct Server {
    address: SocketAddr,
    heard: Heard,
}

/// What a server has read from its clients.
#[derive(Clone, Default)]
struct Heard(Arc<Mutex<Vec<String>>>);

impl Heard {
    fn add(&self, text: &[u8]) {
        self.0.lock().unwrap().push(String::from_utf8_lossy(text).into());
    }
}

impl Server {
    fn start(converse: fn(TcpStream, &Heard) -> io::Result<()>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), heard: Heard::default() };
        let heard = server.heard.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let heard = heard.clone();
                thread::spawn(move || converse(stream, &heard));
            }
        });
        server
    }

    fn url(&self) -> String {
        format!("tcp://{}", self.address)
    }

    /// Waits until the server has read that many messages, and returns all that it has.
    #[track_caller]
    fn heard(&self, count: usize) -> Vec<String> {
        eventually("the server's messages", || {
            Some(self.heard.0.lock().unwrap().clone()).filter(|all| all.len() >= count)
        })
    }

    /// Sends a client `greeting`, and then hears as hex all that it sends until it closes.
    fn greet_and_listen(mut stream: TcpStream, greeting: &[u8], heard: &Heard) -> io::Result<()> {
        let mut bytes = Vec::new();
        stream.write_all(greeting)?;
        stream.read_to_end(&mut bytes)?;
        heard.add(hex::encode(bytes).as_bytes());
        Ok(())
    }

    /// Starts a capture in front of the server, as the session `s`, with a pipe for its commands.
    fn capture(&self, tap: &Tap, arguments: &[&str]) -> Running {
        let route = format!("127.0.0.1:0={}", self.url());
        let mut command = tap.command(&[&["capture", "--quiet", "--name", "s", "--route", &route], arguments].concat());
        command.stdin(Stdio::piped());
        Running::start(command, tap)
    }
}

/// Saves a profile as `game.toml`, and returns the arguments that choose it.
fn profile(tap: &Tap, text: &str) -> [&'static str; 2] {
    fs::write(tap.path("game.toml"), text).unwrap();
    ["--profile", "game.toml"]
}

/// Returns one field of each record.
fn column(records: &[Value], key: &str) -> Value {
    records.iter().map(|record| record[key].clone()).collect()
}

fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

fn read_bytes(stream: &mut TcpStream, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    stream.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Returns an RC4 keystream without its first `skipped` bytes.
fn rc4(key: &[u8], skipped: usize) -> Rc4 {
    let mut cipher = Rc4::new_from_slice(key).unwrap();
    cipher.apply_keystream(&mut vec![0; skipped]);
    cipher
}
