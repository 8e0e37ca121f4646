//! HTTP as bytes: a client and a server that parse next to nothing, and a session recorded between them.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    thread::{self, JoinHandle},
};

use crate::support::Tap;

/// `start` is the method and target, and any header lines after a line feed each.
pub(super) fn request(start: impl AsRef<[u8]>, body: impl AsRef<[u8]>) -> Vec<u8> {
    let mut lines = start.as_ref().split(|&byte| byte == b'\n');
    let mut request = [lines.next().unwrap(), b" HTTP/1.1\r\nHost: site.test\r\n"].concat();
    for line in lines {
        request.extend([line, b"\r\n"].concat());
    }
    let framing = format!("Content-Length: {}\r\nConnection: close\r\n\r\n", body.as_ref().len());
    [&request, framing.as_bytes(), body.as_ref()].concat()
}

/// `start` is the status, and any header lines after a line feed each.
pub(super) fn response(start: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let start = start.replace('\n', "\r\n");
    let head = format!("HTTP/1.1 {start}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.as_ref().len());
    [head.as_bytes(), body.as_ref()].concat()
}

pub(super) fn send(server: SocketAddr, request: &[u8]) -> Vec<u8> {
    let mut connection = TcpStream::connect(server).unwrap();
    connection.write_all(request).unwrap();
    let mut answer = Vec::new();
    connection.read_to_end(&mut answer).unwrap();
    answer
}

/// The status and body of the answer to a request, as "200 body".
pub(super) fn ask(server: SocketAddr, start: impl AsRef<[u8]>, body: impl AsRef<[u8]>) -> String {
    let answer = String::from_utf8_lossy(&send(server, &request(start, body))).into_owned();
    format!("{} {}", &answer[9..12], answer.split_once("\r\n\r\n").unwrap().1)
}

/// A server that gives these responses in turn, one a connection. Its thread ends with the requests that it got.
pub(super) fn origin(responses: Vec<Vec<u8>>) -> (SocketAddr, JoinHandle<Vec<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let answer = move |response: Vec<u8>| {
        let mut connection = listener.accept().unwrap().0;
        let request = read_request(&mut connection);
        connection.write_all(&response).unwrap();
        request
    };
    (address, thread::spawn(move || responses.into_iter().map(answer).collect()))
}

fn read_request(connection: &mut TcpStream) -> Vec<u8> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        connection.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    let text = String::from_utf8_lossy(&head);
    let length = text.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or_default()];
    connection.read_exact(&mut body).unwrap();
    [head, body].concat()
}

/// Captures these requests and their responses as the session `recorded`.
pub(super) fn record(exchanges: Vec<(Vec<u8>, Vec<u8>)>) -> Tap {
    let tap = Tap::new();
    let (requests, responses): (Vec<_>, Vec<_>) = exchanges.into_iter().unzip();
    let route = format!("127.0.0.1:0=http://{}", origin(responses).0);
    let proxy = tap.start(&["capture", "--quiet", "--route", &route, "--name", "recorded"]);
    for request in requests {
        send(proxy.address, &request);
    }
    proxy.stop();
    tap
}
