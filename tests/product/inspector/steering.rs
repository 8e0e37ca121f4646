//! Breakpoints and sending again, on a real proxy in front of a server that answers with what it was sent.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    thread::{self, JoinHandle},
};

use shadowtap::{
    ca::{Ca, LeafCertificates},
    proxy::{Proxy, ProxySettings},
};

use super::*;
use crate::support::Tap;

/// A request ends at its first `}`, so that reading one needs no parser.
pub(super) fn echo_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten().take(16) {
            let mut request = Vec::new();
            let _ = BufReader::new(&stream).read_until(b'}', &mut request);
            let body = String::from_utf8_lossy(&request).rsplit("\r\n").next().unwrap().replace("say", "heard");
            let _ =
                write!(&stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        }
    });
    address
}

pub(super) fn post(address: SocketAddr, word: &str) -> JoinHandle<String> {
    let (mut stream, body) = (TcpStream::connect(address).unwrap(), format!(r#"{{"say":"{word}"}}"#));
    write!(stream, "POST /talk HTTP/1.1\r\nHost: here\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    thread::spawn(move || {
        let mut response = String::new();
        let _ = stream.read_to_string(&mut response);
        response
    })
}

#[test]
fn a_message_is_held_edited_resumed_dropped_and_sent_again() {
    let tap = Tap::new();
    let store = Store::open(&tap.path("store")).unwrap();
    let routes = vec![format!("127.0.0.1:0=http://{}", echo_server()).parse().unwrap()];
    let leaves = LeafCertificates::new(Ca::open(&tap.path("certs"), &[]).unwrap().0).unwrap();
    let proxy = Proxy::start(ProxySettings { routes, ..ProxySettings::default() }, games::builtin(), leaves, || {
        store.create("live")
    })
    .unwrap();
    let options = InspectorOptions { controls: Some(proxy.controls()), ..InspectorOptions::default() };
    let (mut driver, address) = (Driver::new(&store, proxy.session(), (100, 24), options), proxy.status().listeners[0]);
    let edit = |driver: &mut Driver, text: &str| match &driver.press("e").effect {
        Some(TerminalRequest::Edit(path)) => fs::write(path, text).unwrap(),
        other => panic!("{other:?}"),
    };

    driver.press("a").shows("no message is held").press("Bkind:request\n").shows("break on kind:request");
    let client = post(address, "one");
    driver.awaits("HELD ↑ /talk").awaits("‖");
    edit(&mut driver, "{\"say\":");
    driver.press("a").shows("nothing was sent").shows("HELD");
    edit(&mut driver, "\u{feff}{\r\n\"say\": \"two\"}\r\n");
    driver.press("a").shows("as edited").hides("HELD");
    assert!(client.join().unwrap().ends_with(r#"{"heard":"two"}"#));

    let client = post(address, "lost");
    driver.awaits("HELD").press("d").shows("Dropped");
    assert!(!client.join().unwrap().contains("lost"));

    edit(driver.press("g"), r#"{"say":"three"}"#);
    driver.press("r").shows("Sent /talk again, as edited").awaits(r#"{"heard":"three"}"#);
    driver.press("g\n\t\t\t\t").shows("[Delivered]").shows("\"two\"");
}
