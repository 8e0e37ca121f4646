//! `serve` and `verify` over HTTP/2, gRPC and gRPC-Web.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use h2::{RecvStream, client::SendRequest, server::SendResponse};
use hyper::http::{HeaderMap, Request, Response};
use parking_lot::Mutex;
use tokio::{net::TcpListener, runtime::Runtime};

use super::{NOTHING, serve, served, verify};
use crate::support::Tap;

const GRPC: &str = "application/grpc";
const GRPC_WEB: &str = "application/grpc-web+proto";

/// Returns the frame of a protobuf message whose field 1 is that text.
fn frame(text: &str) -> Vec<u8> {
    [&[0, 0, 0, 0, text.len() as u8 + 2, 0x0a, text.len() as u8], text.as_bytes()].concat()
}

fn compressed_frame(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&frame(text)[5..]).unwrap();
    let payload = encoder.finish().unwrap();
    [&[1, 0, 0, 0, payload.len() as u8], &payload[..]].concat()
}

fn status(code: &'static str) -> HeaderMap {
    HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.parse().unwrap())])
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Good,
    /// It refuses `Greet`, lists too little, and has a page without its key.
    Bad,
}

/// The path and the body of each request that a server has had.
type Requests = Arc<Mutex<Vec<(String, Vec<u8>)>>>;

/// An HTTP/2 server with a page, and a gRPC method of each kind.
struct Origin {
    address: SocketAddr,
    requests: Requests,
    runtime: Runtime,
}

impl Origin {
    fn start(health: Health) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let origin = Self { address: listener.local_addr().unwrap(), requests: Arc::default(), runtime };
        let requests = origin.requests.clone();
        origin.runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let requests = requests.clone();
                tokio::spawn(async move {
                    let Ok(mut connection) = h2::server::handshake(socket).await else { return };
                    while let Some(Ok((request, responder))) = connection.accept().await {
                        tokio::spawn(answer(health, request, responder, requests.clone()));
                    }
                });
            }
        });
        origin
    }
}

async fn answer(
    health: Health,
    request: Request<RecvStream>,
    mut responder: SendResponse<Bytes>,
    requests: Requests,
) -> Result<(), h2::Error> {
    let (head, mut body) = request.into_parts();
    let path = head.uri.path();
    let media = head.headers["content-type"].clone();
    let response = || Response::builder().header("content-type", &media);

    let mut received = Vec::new();
    let mut chat = None;
    if path == "/t.Town/Chat" {
        chat = Some(responder.send_response(response().body(()).unwrap(), false)?);
    }
    while let Some(piece) = body.data().await.transpose()? {
        received.extend_from_slice(&piece);
        if let Some(chat) = &mut chat
            && !piece.is_empty()
        {
            chat.send_data(piece, false)?;
        }
    }
    requests.lock().push((path.into(), received.clone()));
    if let Some(mut chat) = chat {
        return chat.send_trailers(status("0"));
    }

    let (response, content) = match (path, health) {
        ("/page", Health::Good) => (response(), br#"{"gold":1}"#.to_vec()),
        ("/page", Health::Bad) => (response(), b"{\"other\":1}".to_vec()),
        ("/t.Town/Greet", Health::Good) => (response(), received),
        ("/t.Town/List", Health::Good) => (response(), [frame("one"), frame("two")].concat()),
        ("/t.Town/List", Health::Bad) => (response(), frame("one")),
        ("/t.Town/Zip", _) => (response().header("grpc-encoding", "gzip"), compressed_frame("small")),
        _ => {
            let words = if health == Health::Good { "no such town" } else { "other words" };
            let refusal = response().header("grpc-status", "5").header("grpc-message", words);
            return responder.send_response(refusal.body(()).unwrap(), true).map(drop);
        }
    };
    let mut stream = responder.send_response(response.body(()).unwrap(), false)?;
    stream.send_data(content.into(), false)?;
    if media == GRPC_WEB {
        stream.send_data(Bytes::from_static(b"\x80\0\0\0\x10grpc-status: 0\r\n"), true)
    } else {
        stream.send_trailers(status("0"))
    }
}

/// What a client got for one request: its body, and its `grpc-status` from the trailers or the head.
type Answer = (Vec<u8>, Option<String>);

struct Client(SendRequest<Bytes>);

impl Client {
    async fn connect(server: SocketAddr) -> Self {
        let (sender, connection) =
            h2::client::handshake(tokio::net::TcpStream::connect(server).await.unwrap()).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    /// Sends `pieces`, and waits for an answer to each before the next.
    async fn call(&mut self, path: &str, media: &str, accepted: &str, pieces: &[Vec<u8>]) -> Answer {
        let request = Request::post(format!("http://town.test{path}")).header("content-type", media);
        let request = request.header("te", "trailers").header("grpc-accept-encoding", accepted);
        let (response, mut stream) = self.0.send_request(request.body(()).unwrap(), false).unwrap();
        stream.send_data(pieces[0].clone().into(), pieces.len() == 1).unwrap();
        let (head, mut body) = response.await.unwrap().into_parts();

        let mut received = Vec::new();
        for (piece, number) in pieces.iter().zip(1..).skip(1) {
            received.extend(body.data().await.unwrap().unwrap());
            stream.send_data(piece.clone().into(), number == pieces.len()).unwrap();
        }
        while let Some(piece) = body.data().await {
            received.extend(piece.unwrap());
        }
        let fields = body.trailers().await.unwrap().unwrap_or(head.headers);
        (received, fields.get("grpc-status").map(|status| status.to_str().unwrap().into()))
    }

    async fn talk(server: SocketAddr) -> Vec<Answer> {
        let mut client = Self::connect(server).await;
        let mut answers = Vec::new();
        for (path, media, pieces) in [
            ("/page", "application/json", vec![b"{}".to_vec()]),
            ("/t.Town/Greet", GRPC, vec![frame("hello")]),
            ("/t.Town/Greet", GRPC, vec![frame("again")]),
            ("/t.Town/List", GRPC, vec![frame("all")]),
            ("/t.Town/Chat", GRPC, vec![frame("ping"), frame("pong")]),
            ("/t.Town/Zip", GRPC, vec![frame("zip")]),
            ("/t.Town/Find", GRPC, vec![frame("nowhere")]),
            ("/t.Town/Greet", GRPC_WEB, vec![frame("browser")]),
        ] {
            answers.push(client.call(path, media, "gzip", &pieces).await);
        }
        answers
    }
}

fn run<T>(origin: &Origin, work: impl Future<Output = T>) -> T {
    origin.runtime.block_on(async { tokio::time::timeout(Duration::from_secs(60), work).await.unwrap() })
}

/// Records the session `recorded`, and exports it as `fixtures`. They are not scrubbed, since there is no schema.
fn record() -> (Tap, Origin, Vec<Answer>) {
    let (tap, origin) = (Tap::new(), Origin::start(Health::Good));
    let route = format!("127.0.0.1:0=http://{}", origin.address);
    let proxy = tap.start(&["capture", "--quiet", "--name", "recorded", "--route", &route]);
    let answers = run(&origin, Client::talk(proxy.address));
    proxy.stop();
    tap.run(&["export", "--format", "fixtures", "--out", "fixtures", "--keep-secrets"]);
    (tap, origin, answers)
}

#[test]
fn verify_sends_what_the_client_sent() {
    let (tap, origin, _) = record();
    let output = tap.exits(0, &["verify", "recorded", "--target", &format!("http://{}/", origin.address)]);
    assert!(String::from_utf8(output.stderr).unwrap().starts_with("no findings"));
    let mut recorded = std::mem::take(&mut *origin.requests.lock());
    recorded.truncate(8);
    for source in ["recorded", "./fixtures"] {
        assert_eq!(verify(&tap, origin.address, &[source]), NOTHING);
        assert_eq!(std::mem::take(&mut *origin.requests.lock()), recorded);
    }
}

#[test]
fn verify_reports_a_status_once_and_a_short_stream() {
    let (tap, _, _) = record();
    let faulty = Origin::start(Health::Bad);
    let expected = ["missing-key /page /gold", "result-code t.Town/Greet", "missing-message t.Town/List"];
    assert_eq!(verify(&tap, faulty.address, &["recorded"]), expected);
}

#[test]
fn serve_answers_as_the_server_did() {
    let (tap, origin, answers) = record();
    assert_eq!(answers[4], ([frame("ping"), frame("pong")].concat(), Some("0".into())));
    for source in ["recorded", "./fixtures"] {
        let server = tap.start(&["serve", source, "--quiet", "--listen", "127.0.0.1:0"]);
        assert_eq!(run(&origin, Client::talk(server.address)), answers);
        assert!(!server.stop().contains("miss"));
    }
}

#[test]
fn serve_fits_a_call_to_another_client() {
    let (tap, origin, _) = record();
    let server = serve(&tap, &["recorded"]);
    run(&origin, async {
        let mut client = Client::connect(server.address).await;
        let plain = client.call("/t.Town/Zip", GRPC, "identity", &[frame("zip")]).await;
        assert_eq!(plain, (frame("small"), Some("0".into())));
        assert_eq!(client.call("/t.Town/Greet", GRPC, "gzip", &[frame("again")]).await.0, frame("again"));
        let unknown = client.call("/t.Town/Greet", GRPC, "gzip", &[frame("stranger")]).await;
        assert_eq!(unknown, (Vec::new(), Some("12".into())));
    });

    // A native call answers gRPC-Web over HTTP/1 too.
    let mut connection = TcpStream::connect(server.address).unwrap();
    let head = format!("POST /t.Town/List HTTP/1.0\r\nContent-Type: {GRPC_WEB}\r\nContent-Length: 10\r\n\r\n");
    connection.write_all(&[head.as_bytes(), &frame("all")].concat()).unwrap();
    let mut answer = Vec::new();
    connection.read_to_end(&mut answer).unwrap();
    assert!(answer.ends_with(&[&frame("one")[..], &frame("two"), b"\x80\0\0\0\x10grpc-status: 0\r\n"].concat()));
    assert!(server.stop().contains(r#"body.1 is "stranger""#));
}

#[test]
fn tls_settles_on_http2_when_the_recording_has_it() {
    let (tap, _, _) = record();
    let server = serve(&tap, &["recorded"]);
    assert!(tap.json(&["verify", "recorded", "--target", &format!("https://{}/", server.address)]).is_empty());
    server.stop();
    let requests = served(&tap, "kind:request");
    assert_eq!(requests.len(), 8);
    for request in requests {
        assert!(
            request["http"]["version"] == "HTTP/2" && request["http"]["url"].as_str().unwrap().starts_with("https:")
        );
    }
}

#[test]
fn an_upgrade_to_http2_is_served_and_asked_for_again() {
    let (tap, _, _) = record();
    let server = serve(&tap, &["recorded"]);
    let mut connection = TcpStream::connect(server.address).unwrap();
    connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let request = "POST /page HTTP/1.1\r\nHost: town.test\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n\
                   HTTP2-Settings: \r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}";
    connection.write_all(request.as_bytes()).unwrap();
    let mut received = Vec::new();
    let mut read_until = |connection: &mut TcpStream, end: &[u8]| {
        while !received.ends_with(end) {
            let mut byte = [0];
            connection.read_exact(&mut byte).unwrap();
            received.push(byte[0]);
        }
    };
    read_until(&mut connection, b"\r\n\r\n");
    connection.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").unwrap();
    // The body is a `DATA` frame of stream 1, and the trailers end that stream.
    read_until(&mut connection, b"\0\0\x0a\0\0\0\0\0\x01{\"gold\":1}");
    read_until(&mut connection, b"\x01\x05\0\0\0\x01");
    assert!(received.starts_with(b"HTTP/1.1 101"));
    server.stop();

    let again = tap.start(&["serve", "recorded", "--quiet", "--listen", "127.0.0.1:0", "--name", "again"]);
    assert_eq!(verify(&tap, again.address, &["served"]), NOTHING);
    again.stop();
    let responses = tap.json(&["search", "kind:response", "--session", "again"]);
    assert!(responses.len() == 1 && responses[0]["http"]["version"] == "HTTP/2", "{responses:?}");
}
