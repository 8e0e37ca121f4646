//! Ctrl-C ends a command even when its output has stalled.

use std::{
    io::{BufRead, BufReader},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Child,
};

use super::*;
use crate::support::signal;

/// Fills a stream whose other end nobody reads, so that the next write to it blocks.
fn fill(mut stream: &UnixStream) {
    stream.set_nonblocking(true).unwrap();
    while stream.write(&[b'\n'; 256]).is_ok() {}
    stream.set_nonblocking(false).unwrap();
}

fn stdio(stream: &UnixStream) -> Stdio {
    OwnedFd::from(stream.try_clone().unwrap()).into()
}

struct KilledOnDrop(Child);

impl KilledOnDrop {
    #[track_caller]
    fn assert_ends_on_ctrl_c(&mut self) {
        signal("INT", self.0.id());
        assert!(eventually("the command to end", || self.0.try_wait().unwrap()).success());
    }
}

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_capture_whose_stdout_and_stderr_nobody_reads_stores_everything_and_restores_the_hosts_file() {
    let setup = Offline::new(HOSTS);
    let (_closed, silent) = closed_port("127.0.0.1:0");
    let (reader, writer) = UnixStream::pair().unwrap();
    let words = setup.flags(&format!("capture --route 127.0.0.1:0=http://{silent} --redirect --redirect-port 0"));
    let mut command = setup.tap.command(&split(&words));
    let mut capture = KilledOnDrop(command.stdout(stdio(&writer)).stderr(stdio(&writer)).spawn().unwrap());
    let mut lines = BufReader::new(&reader).lines().map(Result::unwrap);
    let route = lines.find_map(|line| line.strip_prefix("listening on 127.0.0.1:")?.parse::<u16>().ok()).unwrap();
    fill(&writer);
    for _ in 0..3 {
        let mut client = TcpStream::connect(("127.0.0.1", route)).unwrap();
        client.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        client.read_to_end(&mut Vec::new()).unwrap();
    }
    capture.assert_ends_on_ctrl_c();
    assert_eq!(setup.hosts(), HOSTS);
    assert_eq!(setup.tap.search("kind:error").len(), 3);
}

#[test]
fn a_search_that_follows_ends_too() {
    let tap = Tap::new();
    tap.run(&["demo", "--quiet"]);
    let (mut reader, writer) = UnixStream::pair().unwrap();
    socket2::SockRef::from(&writer).set_send_buffer_size(4096).unwrap();
    let mut command = tap.command(&["search", "--follow", "--json"]);
    let mut search = KilledOnDrop(command.stdout(stdio(&writer)).spawn().unwrap());
    reader.read_exact(&mut [0]).unwrap();
    search.assert_ends_on_ctrl_c();
}
