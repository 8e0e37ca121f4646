//! `--map`, by each way in.

use super::{
    OK, Rig, column, cross,
    peers::{End, TEXT},
    post,
};

fn get(target: &str, host: &str) -> String {
    format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n")
}

#[test]
fn a_mapped_host_reaches_its_url_however_its_traffic_arrives() {
    let rig = Rig::listening(&["--map", "*.gone.test=http://{origin}/base/"]);
    let host = "api.gone.test";
    let secure = |client: End| client.secure(rig.trusting_the_ca(), host);
    // Nothing listens at this address, as at that of a server which is gone.
    let dead_address = "127.0.0.1:1";
    let ways: [(&dyn Fn() -> End, &str); 7] = [
        (&|| secure(rig.connect("api.gone.test:443")), "/a?b"),
        (&|| rig.connect("api.gone.test:80"), "/a?b"),
        (&|| secure(rig.connect(dead_address)), "/a?b"),
        (&|| rig.connect(dead_address), "/a?b"),
        (&|| secure(rig.dial()), "/a?b"),
        (&|| rig.dial(), "/a?b"),
        (&|| rig.dial(), "http://api.gone.test/a?b"),
    ];
    for (connect, target) in ways {
        let mut client = connect();
        client.send(get(target, host) + &get(target, host));
        let mut server = rig.origin.accept();
        for _ in 0..2 {
            server.expect(get("/base/a?b", host));
            cross(&mut server, &mut client, OK);
        }
    }

    let requests = rig.records("kind:request host:api.gone.test", 14);
    let (https, http) = ("https://api.gone.test/a?b", "http://api.gone.test/a?b");
    let urls: Vec<_> = column(&requests, "/http/url").into_iter().step_by(2).collect();
    assert_eq!(urls, [https, http, https, http, https, http, http]);
    assert!(!rig.dns.was_asked(host));
}

#[test]
fn an_https_url_is_checked_under_its_own_name() {
    let rig = Rig::listening(&["--map", "gone.test=https://{origin}"]);
    for uses_tls in [false, true] {
        let mut client = rig.connect("gone.test:443");
        if uses_tls {
            client = client.secure(rig.trusting_the_ca(), "gone.test");
        }
        client.send(get("/", "gone.test"));
        let mut server = rig.origin.accept_tls();
        server.expect(get("/", "gone.test"));
        cross(&mut server, &mut client, OK);
    }
}

#[test]
fn an_edited_request_and_a_websocket_get_the_path_too() {
    let rig = Rig::listening(&["--map", "gone.test=http://{origin}/base", "--rule", "name:/edit dir:up => .n = 2"]);
    let mut client = rig.connect("gone.test:80");
    let mut server = rig.origin.accept();
    client.send(post("/edit", "", r#"{"n":1}"#));
    server.expect(post("/base/edit", "", r#"{"n":2}"#));
    cross(&mut server, &mut client, OK);

    let upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n";
    client.send(format!("GET /socket HTTP/1.1\r\n{upgrade}"));
    server.expect(format!("GET /base/socket HTTP/1.1\r\n{upgrade}"));
    cross(&mut server, &mut client, format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}"));
    client.send_frame(TEXT, get("/", "h"));
    server.expect_frame(TEXT, get("/", "h"));
}

#[test]
fn a_tunnel_to_an_address_that_names_no_mapped_host_goes_to_that_address() {
    let rig = Rig::listening(&["--map", "gone.test=http://127.0.0.1:1"]);
    let address = rig.origin.address.to_string();
    let mut client = rig.connect(&address);
    client.send(get("/", "other.test"));
    rig.origin.accept().expect(get("/", "other.test"));

    let mut silent_client = rig.connect(&address);
    cross(&mut rig.origin.accept(), &mut silent_client, "the server speaks first");
}

#[test]
fn a_mapped_server_that_is_down_is_named() {
    let rig = Rig::listening(&["--map", "gone.test=http://127.0.0.1:1"]);
    let mut client = rig.dial();
    client.send(get("/", "gone.test"));
    let (head, body) = client.http();
    assert!(head.starts_with("HTTP/1.1 502") && String::from_utf8(body).unwrap().contains("127.0.0.1:1 is down"));
}
