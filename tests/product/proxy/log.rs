//! `--log FILE` during a capture.

use super::*;

#[test]
fn a_captures_log_has_no_host_flag_value_or_traffic() {
    let rule = "url:*hunter2* dir:down => .token = \"hunter2-edited\"";
    let rig = Rig::listening(&["--log", "run.log", "--name", "hunter2", "--intercept", "game.test", "--rule", rule]);

    // The name is looked up in DNS, by a crate that logs it.
    let client = rig.connect(&format!("game.test:{}", rig.origin.address.port()));
    let mut client = client.secure(rig.trusting_the_ca(), "game.test");
    let mut server = rig.origin.accept_tls();
    cross(&mut client, &mut server, post("/hunter2?key=hunter2", "Cookie: hunter2\r\n", "hunter2"));
    server.send(response("Content-Type: application/json\r\n", r#"{"token":"hunter2"}"#));
    assert_eq!(client.http().1, br#"{"token":"hunter2-edited"}"#);
    assert!(rig.dns.was_asked("game.test"));

    let mut unresolved = rig.dial();
    unresolved.send("CONNECT hunter2.test:443 HTTP/1.1\r\n\r\n");
    assert!(unresolved.head().starts_with("HTTP/1.1 502"));
    let mut malformed = rig.dial();
    malformed.send("GET ftp://hunter2.test/ HTTP/1.1\r\n\r\n");
    assert!(malformed.head().starts_with("HTTP/1.1 400"));

    let port = rig.proxy.address.port();
    rig.proxy.stop();
    let log = std::fs::read_to_string(rig.tap.path("run.log")).unwrap();
    for secret in ["hunter2", "game.test", "origin.pem", "127.0.0.1", "hickory"] {
        assert!(!log.contains(secret), "{secret} is in:\n{log}");
    }
    for expected in [
        r#"command="capture""#,
        "intercept rule",
        &format!("port={port}"),
        "started a jq worker",
        "conn=1 client_tls=Some(TLSv1_3) upstream_tls=Some(TLSv1_3)",
        "a connection failed conn=2 party=Upstream",
        "a connection failed conn=3 party=Client",
    ] {
        assert!(log.contains(expected), "{expected} is not in:\n{log}");
    }
}
