//! HTTP/2 and gRPC in packet captures and in mitmproxy's flows.

use serde_json::{Value, json};
use shadowtap::model::Dir;

use super::{
    import,
    packets::{self, ETHERNET},
    tls,
};
use crate::{
    decoding::http2::{BUSY_LINES, busy_connection, line, message},
    support::Tap,
};

fn lines(records: &[Value]) -> Vec<String> {
    records.iter().map(line).collect()
}

#[test]
fn a_packet_capture_gives_what_the_proxy_gives_with_or_without_tls() {
    let turns = busy_connection().turns;
    let plain = turns.iter().map(|(dir, bytes)| (0, *dir, bytes.clone()));
    let (records, _) = import(packets::pcap(&packets::segments(plain, 7), ETHERNET).concat());
    assert_eq!(lines(&records), BUSY_LINES);

    let (sent, key_log) = tls::encrypt(&turns);
    let (records, _) = import(packets::pcapng(&packets::segments(sent, 211), &key_log).concat());
    assert_eq!(lines(&records), BUSY_LINES);
}

#[test]
fn responses_are_still_read_after_a_gap_in_the_requests() {
    let sent = busy_connection().turns.into_iter().map(|(dir, bytes)| (0, dir, bytes));
    let mut segments = packets::segments(sent, 1000);
    let second_request = segments.iter().position(|segment| segment.payload.windows(2).any(|pair| pair == b"/b"));
    assert_eq!(segments.remove(second_request.unwrap()).dir, Dir::Up);
    let lines = lines(&import(packets::pcap(&segments, ETHERNET).concat()).0);
    for expected in [r#"3 down response / "three""#, r#"1 down response /a "one" [["sum","7"]]"#] {
        assert!(lines.iter().any(|line| line == expected), "{lines:#?}");
    }
}

#[test]
fn a_flow_keeps_its_version_its_trailers_and_each_message() {
    let typed = |data: &[u8], kind: &str| [format!("{}:", data.len()).as_bytes(), data, kind.as_bytes()].concat();
    let entry = |key: &str, value: &[u8], kind: &str| [typed(key.as_bytes(), ";"), typed(value, kind)].concat();
    let header =
        |name: &str, value: &str| typed(&[typed(name.as_bytes(), ","), typed(value.as_bytes(), ",")].concat(), "]");
    let shared = [
        entry("http_version", b"HTTP/2.0", ","),
        entry("headers", &header("content-type", "application/grpc"), "]"),
        entry("content", &[message("one"), message("two")].concat(), ","),
        entry("timestamp_start", b"1700000000", "#"),
    ]
    .concat();
    let request = [entry("method", b"POST", ","), entry("authority", b"h", ","), entry("path", b"/a.B/C", ",")];
    let response = [entry("status_code", b"200", "#"), entry("trailers", &header("grpc-status", "7"), "]")];
    let flow = [
        entry("version", b"21", "#"),
        entry("type", b"http", ";"),
        entry("request", &[request.concat(), shared.clone()].concat(), "}"),
        entry("response", &[response.concat(), shared].concat(), "}"),
    ];

    let (records, _) = import(typed(&flow.concat(), "}"));
    let expected = [
        "null up request a.B/C null",
        r#"null up message a.B/C {"1":"one"}"#,
        r#"null up message a.B/C {"1":"two"}"#,
        r#"null down message a.B/C {"1":"one"}"#,
        r#"null down message a.B/C {"1":"two"}"#,
        r#"null down response a.B/C null [["grpc-status","7"]] "7 permission denied""#,
    ];
    assert_eq!(lines(&records), expected);
    assert!(records.iter().all(|record| record["http"]["version"] == "HTTP/2"));
}

#[test]
fn a_browsers_pseudo_headers_are_scrubbed_as_the_url_is() {
    const PATH: &str = "/users/k3y9Zq71Lm0pXw55/items?token=v8Rr20cTn6bHs4Je";
    let headers = [(":authority", "203.0.113.9"), (":path", PATH), ("x-api-key", "k3y9Zq71Lm0pXw55")];
    let headers = headers.map(|(name, value)| json!({"name": name, "value": value}));
    let request = json!({"url": format!("https://203.0.113.9{PATH}"), "httpVersion": "h2", "headers": headers});
    let tap = Tap::new();
    std::fs::write(tap.path("a.har"), json!({"log": {"entries": [{"request": request}]}}).to_string()).unwrap();
    tap.run(&["import", "a.har"]);
    tap.run(&["export", "--format", "ndjson", "--out", "out"]);

    let text = std::fs::read_to_string(tap.path("out")).unwrap();
    assert!(!["k3y9", "v8Rr", "203.0.113.9"].iter().any(|secret| text.contains(secret)), "{text}");
    let http = &serde_json::from_str::<Value>(&text).unwrap()["http"];
    let value = |position: usize| http["headers"][position][1].as_str().unwrap();
    assert_eq!(http["url"], format!("https://{}{}", value(0), value(1)));
    assert_eq!(http["version"], "HTTP/2");
}
