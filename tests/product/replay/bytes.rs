//! URLs, headers and bodies that are not UTF-8. `97 45` and `97 46` are two characters of Shift_JIS.

use super::{
    NOTHING,
    raw::{ask, origin, record, request, response},
    serve, verify,
};

#[test]
fn requests_that_differ_in_one_byte_get_their_own_answers() {
    let form = |byte: u8, charset: &str| {
        let start = format!("POST /form\nContent-Type: application/x-www-form-urlencoded{charset}");
        (start.into_bytes(), format!("%97%{byte:X}=1&v=%FF").into_bytes())
    };
    let requests = |byte: u8| {
        [
            ([b"GET /\x97", &[byte][..]].concat(), Vec::new()),
            ([b"GET /raw?name=\x97", &[byte][..]].concat(), Vec::new()),
            (format!("GET /escaped?name=%82%{:X}", byte + 0x60).into(), Vec::new()),
            ([b"POST /soap\nSOAPAction: \x97", &[byte][..]].concat(), Vec::new()),
            (b"POST /text\nContent-Type: text/plain; charset=EUC-JP".into(), vec![0xff, byte + 0x40]),
            form(byte, ""),
        ]
    };
    let recorded = [0x45, 0x46].into_iter().flat_map(|byte| {
        requests(byte).map(|(start, body)| (request(start, body), response("200 OK", format!("[{byte}]"))))
    });
    let tap = record(recorded.collect());
    let server = serve(&tap, &["recorded"]);
    for (start, body) in requests(0x46) {
        assert_eq!(ask(server.address, &start, body), "200 [70]", "{}", start.escape_ascii());
    }
    for (start, body) in requests(0x47) {
        assert!(ask(server.address, &start, body).starts_with("404 "), "{}", start.escape_ascii());
    }
    assert_eq!(ask(server.address, "GET /%97%46", ""), "200 [70]");
}

#[test]
fn a_repeated_parameter_is_not_a_list_with_commas() {
    let tap = record(vec![(request("GET /a?id=1&id=2", ""), response("200 OK", "two"))]);
    let server = serve(&tap, &["recorded"]);
    assert!(ask(server.address, "GET /a?id=1,2", "").starts_with("404 "));
}

#[test]
fn multipart_is_compared_by_its_parts() {
    let upload = |boundary: &str, nonce: &str, save: &[u8]| {
        let part = |name: &str| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
        let start = format!("{}{nonce}\r\n{}", part("nonce"), part("save"));
        let body = [start.as_bytes(), save, format!("\r\n--{boundary}--\r\n").as_bytes()].concat();
        (format!("POST /save\nContent-Type: multipart/form-data; boundary=\"{boundary}\""), body)
    };
    let recorded = [(b"\0\xfe", "one"), (b"\0\xff", "two")].map(|(save, answer)| {
        let (start, body) = upload("AAAA", "1", save);
        (request(start, body), response("200 OK", answer))
    });
    let tap = record(recorded.into());
    let server = serve(&tap, &["recorded"]);
    let answer = |save: &[u8]| {
        let (start, body) = upload("other", "2", save);
        ask(server.address, start, body)
    };
    assert_eq!(answer(b"\0\xff"), "200 two");
    assert!(answer(b"\0\xfd").starts_with("404 "));
}

#[test]
fn verify_sends_every_byte_but_the_live_ids_as_recorded() {
    let login =
        |run: &str| response(&format!("200 OK\nSet-Cookie: auth={run}"), format!(r#"{{"token":"{run}-token"}}"#));
    let second = |run: &str| {
        let token = format!("{run}-token");
        let lines: [&[u8]; 7] = [
            b"GET /\x97\x45/",
            token.as_bytes(),
            b"/\x83\x5c{|}?a=%97&b=\x97\nx-NAME: \x97\x45 ",
            token.as_bytes(),
            b" \x97\nCookie: n=\x97\x45; auth=",
            run.as_bytes(),
            b"\nLast: 1",
        ];
        request(lines.concat(), "")
    };
    let done = || response("200 OK", "");
    let tap = record(vec![(request("GET /login", ""), login("recorded")), (second("recorded"), done())]);
    let (address, server) = origin(vec![login("live-one"), done()]);
    assert_eq!(verify(&tap, address, &["recorded"]), NOTHING);
    let expected = second("live-one").escape_ascii().to_string();
    let expected = expected.replace("site.test", &address.to_string()).replace(r"Connection: close\r\n", "");
    assert_eq!(server.join().unwrap()[1].escape_ascii().to_string(), expected);
}
