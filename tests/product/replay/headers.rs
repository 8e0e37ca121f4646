//! `serve`, and the headers that choose an answer.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use shadowtap::{decode::layers::compression, model::Layer};

use super::{
    NOTHING,
    raw::{ask, origin, record, request, response, send},
    serve, verify,
};

#[test]
fn a_range_gets_its_own_bytes_from_whichever_response_holds_them() {
    let part = |range: &str, body: &str| {
        let head = format!("206 Partial\nETag: \"1\"\nContent-Range: bytes {range}/12");
        (request(format!("GET /parts\nRange: bytes={range}"), ""), response(&head, body))
    };
    let whole = (request("GET /whole", ""), response("200 OK\nETag: \"1\"", "0123456789"));
    let tap = record(vec![part("0-3", "abcd"), part("8-11", "ijkl"), whole]);
    let server = serve(&tap, &["recorded"]);
    let get = |start: &str| ask(server.address, start, "");
    assert_eq!(get("GET /parts\nRange: bytes=8-11"), "206 ijkl");
    assert_eq!(get("GET /parts\nRange: bytes=-2\nIf-Range: \"1\""), "206 kl");
    for unrecorded in ["", "\nRange: bytes=2-9", "\nRange: bytes=0-3\nIf-Range: \"0\""] {
        assert!(get(&format!("GET /parts{unrecorded}")).starts_with("404 "), "{unrecorded}");
    }
    assert_eq!(get("GET /whole\nRange: bytes=7-"), "206 789");
    assert_eq!(get("GET /whole\nRange: bytes=7-\nIf-Range: \"0\""), "200 0123456789");
    assert_eq!(get("GET /whole\nRange: bytes=10-"), "416 ");
    assert_eq!(verify(&tap, server.address, &["recorded"]), NOTHING);
}

#[test]
fn only_a_client_that_has_the_recorded_version_gets_304() {
    let tap = record(vec![
        (request("GET /master", ""), response("200 OK\nETag: \"1\"", "one")),
        (request("GET /master\nIf-None-Match: \"1\"", ""), response("304 Same", "")),
        (request("GET /master\nIf-None-Match: \"1\"", ""), response("200 OK\nETag: \"2\"", "two")),
        (request("GET /cached\nIf-None-Match: \"1\"", ""), response("304 Same", "")),
        (request("PUT /save\nIf-Match: \"0\"", ""), response("412 Changed", "")),
        (request("PUT /save\nIf-Match: \"1\"", ""), response("200 OK", "saved")),
    ]);
    let server = serve(&tap, &["recorded"]);
    let get = |start: &str| ask(server.address, start, "");
    assert_eq!(["GET /master"; 3].map(get), ["200 one", "200 two", "200 two"]);
    assert_eq!(get("GET /master\nIf-None-Match: \"1\""), "304 ");
    assert_eq!(get("GET /master\nIf-None-Match: \"2\""), "304 ");
    assert_eq!(get("GET /master\nIf-None-Match: \"0\""), "200 two");
    assert!(get("GET /cached").starts_with("404 "));
    assert_eq!(get("PUT /save\nIf-Match: \"1\""), "200 saved");
}

#[test]
fn a_header_that_names_the_operation_must_be_the_recorded_one() {
    for header in ["SOAPAction: ", "X-HTTP-Method-Override: ", "Content-Type: application/soap+xml; action="] {
        let start = |operation: &str| format!("POST /api\n{header}{operation}");
        let call = |operation| (request(start(operation), "<a/>"), response("200 OK", operation));
        let tap = record(vec![call("PUT"), call("DELETE")]);
        let server = serve(&tap, &["recorded"]);
        assert_eq!(ask(server.address, start("DELETE"), "<a/>"), "200 DELETE");
        assert!(ask(server.address, start("PATCH"), "<a/>").starts_with("404 "));
    }
}

#[test]
fn of_equal_requests_those_with_the_same_headers_and_account_answer() {
    let starts = [
        "GET /text\nRegion: jp",
        "GET /text\nRegion: us",
        "GET /text",
        "GET /me\nAuthorization: Bearer a",
        "GET /me\nAuthorization: Bearer b",
        "GET /do\nX-Action: buy",
        "GET /do\nX-Action: sell",
        "GET /profile?user_id=1",
        "GET /profile?user_id=2",
    ];
    let tap = record(starts.map(|start| (request(start, ""), response("200 OK\nVary: Region", start))).into());
    let server = serve(&tap, &["recorded"]);
    for start in starts.into_iter().rev() {
        assert_eq!(ask(server.address, start, ""), format!("200 {start}"));
    }
    assert_eq!(ask(server.address, "GET /me\nAuthorization: Bearer c", ""), "200 GET /me\nAuthorization: Bearer b");
}

#[test]
fn a_client_gets_only_a_coding_that_it_accepts() {
    let packed = compression::compress(Layer::Gzip, b"plain").unwrap();
    let tap = record(vec![(
        request("GET /a\nAccept-Encoding: gzip", ""),
        response("200 OK\nContent-Encoding: gzip", &packed),
    )]);
    let server = serve(&tap, &["recorded"]);
    assert!(send(server.address, &request("GET /a\nAccept-Encoding: br, GZIP", "")).ends_with(&packed));
    for start in ["GET /a", "GET /a\nAccept-Encoding: *, gzip;q=0"] {
        let answer = String::from_utf8(send(server.address, &request(start, ""))).unwrap();
        assert!(answer.ends_with("\r\n\r\nplain") && !answer.contains("Content-Encoding"), "{answer}");
    }
}

#[test]
fn head_describes_the_next_get_and_does_not_use_it_up() {
    let tap = record(["first", "second"].map(|body| (request("GET /a", ""), response("200 OK", body))).into());
    let server = serve(&tap, &["recorded"]);
    let answer = String::from_utf8(send(server.address, &request("HEAD /a", ""))).unwrap();
    assert!(answer.contains("Content-Length: 5\r\n") && answer.ends_with("\r\n\r\n"), "{answer}");
    assert_eq!(ask(server.address, "GET /a", ""), "200 first");
}

#[test]
fn one_connection_takes_pipelined_chunked_and_expectant_requests() {
    let tap = record(vec![(request("POST /a", "body"), response("200 OK", "done"))]);
    let server = serve(&tap, &["recorded"]);
    let mut connection = TcpStream::connect(server.address).unwrap();
    let head = "POST /a HTTP/1.1\r\nHost: site.test\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n";
    connection.write_all(head.as_bytes()).unwrap();
    let mut interim = [0; 25];
    connection.read_exact(&mut interim).unwrap();
    assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
    connection.write_all(b"4\r\nbody\r\n0\r\n\r\nPOST /a HTTP/1.0\r\nContent-Length: 4\r\n\r\nbody").unwrap();
    let answers = std::io::read_to_string(connection).unwrap();
    assert_eq!(answers.matches("\r\n\r\ndone").count(), 2, "{answers}");
}

#[test]
fn verify_does_not_blame_a_server_that_closes_idle_connections() {
    let tap = record(vec![(request("GET /a", ""), response("200 OK", "a")); 20]);
    let (address, _) = origin(vec![b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na".to_vec(); 20]);
    assert_eq!(verify(&tap, address, &["recorded"]), NOTHING);
}

#[test]
fn serve_closes_the_connection_where_the_recorded_server_did() {
    let keep_alive_request = b"GET /motd HTTP/1.1\r\nHost: site.test\r\n\r\n";
    let tap = record(vec![(keep_alive_request.to_vec(), response("200 OK", "hello"))]);
    let server = serve(&tap, &["recorded"]);
    let mut connection = TcpStream::connect(server.address).unwrap();
    connection.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
    connection.write_all(keep_alive_request).unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("Connection: close\r\n") && answer.ends_with("hello"), "{answer}");
}

#[test]
fn verify_sends_a_games_post_that_had_no_body() {
    let tap = record(vec![(request("POST /terms", ""), response("200 OK", r#"{"agreed":true}"#))]);
    std::fs::write(tap.path("p.toml"), "name = 'p'\nrequest.layers = ['form']\nresponse.layers = ['json']").unwrap();
    tap.run(&["redecode", "--profile", "p.toml"]);
    let (server, _requests) = origin(vec![response("200 OK", r#"{"agreed":"yes"}"#)]);
    assert_eq!(verify(&tap, server, &["recorded", "--profile", "p.toml"]), ["type-changed /terms /agreed"]);
}
