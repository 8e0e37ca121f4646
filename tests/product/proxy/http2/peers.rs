//! An HTTP/2 client and server from the `h2` crate, which shares no code with the proxy and checks its flow control.

use std::{net::TcpStream, sync::LazyLock, time::Duration};

use bytes::Bytes;
use h2::{
    Reason, RecvStream, SendStream,
    client::{ResponseFuture, SendRequest},
    server::SendResponse,
};
use hyper::{HeaderMap, Request, Response};
use tokio::{runtime::Runtime, sync::mpsc};

use crate::proxy::{End, Rig};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

#[track_caller]
fn wait<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(Duration::from_secs(30), future).await }).expect("nothing came")
}

fn to_tokio(tcp: TcpStream) -> tokio::net::TcpStream {
    let _runtime = RUNTIME.enter();
    tcp.set_nonblocking(true).unwrap();
    tcp.set_nodelay(true).unwrap();
    tokio::net::TcpStream::from_std(tcp).unwrap()
}

/// Both ends of one connection through the proxy.
pub struct Peers {
    client: SendRequest<Bytes>,
    requests: mpsc::UnboundedReceiver<Accepted>,
    accepted: mpsc::UnboundedSender<Accepted>,
}

type Accepted = (Request<RecvStream>, SendResponse<Bytes>);

pub struct ClientStream {
    pub out: SendStream<Bytes>,
    pub response: ResponseFuture,
}

pub struct ServerStream {
    pub path: String,
    pub body: Incoming,
    pub respond: SendResponse<Bytes>,
}

pub struct Incoming(RecvStream);

impl Peers {
    pub fn connect(rig: &Rig) -> Self {
        let (client, server) = rig.pair();
        let (client, connection) = wait(h2::client::handshake(to_tokio(client.tcp))).unwrap();
        RUNTIME.spawn(connection);
        let (accepted, requests) = mpsc::unbounded_channel();
        let peers = Self { client, requests, accepted };
        peers.serve(server);
        peers
    }

    /// Plays the server on a connection. Its window is small, so that most bodies need several.
    pub fn serve(&self, server: End) {
        let sender = self.accepted.clone();
        RUNTIME.spawn(async move {
            let handshake = h2::server::Builder::new().initial_window_size(20_000).handshake(to_tokio(server.tcp));
            let mut connection = handshake.await.unwrap();
            while let Some(Ok(request)) = connection.accept().await {
                let _ = sender.send(request);
            }
        });
    }

    /// Sends the head of a POST.
    pub fn open(&mut self, path: &str, headers: &[(&str, &str)]) -> ClientStream {
        let mut request = Request::post(format!("http://localhost{path}"));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let mut client = wait(self.client.clone().ready()).unwrap();
        let (response, out) = client.send_request(request.body(()).unwrap(), false).unwrap();
        ClientStream { out, response }
    }

    pub fn post(&mut self, path: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> ClientStream {
        let body = body.into();
        let mut stream = self.open(path, &[headers, &[("content-length", &body.len().to_string())]].concat());
        stream.out.send_data(body, true).unwrap();
        stream
    }

    #[track_caller]
    pub fn accept(&mut self) -> ServerStream {
        let (request, respond) = wait(self.requests.recv()).expect("the server's connection broke");
        ServerStream { path: request.uri().path().into(), body: Incoming(request.into_body()), respond }
    }
}

impl ClientStream {
    #[track_caller]
    pub fn response(&mut self) -> Result<Incoming, Reason> {
        wait(&mut self.response).map(|response| Incoming(response.into_body())).map_err(|error| error.reason().unwrap())
    }

    #[track_caller]
    pub fn text(&mut self) -> String {
        String::from_utf8(self.response().unwrap().rest()).unwrap()
    }

    /// The body of the first response that the server pushes.
    pub fn pushed(&mut self) -> Vec<u8> {
        let (_, response) = wait(self.response.push_promises().push_promise()).unwrap().unwrap().into_parts();
        Incoming(wait(response).unwrap().into_body()).rest()
    }
}

impl ServerStream {
    pub fn begin(&mut self, headers: &[(&str, &str)]) -> SendStream<Bytes> {
        let mut response = Response::builder();
        for (name, value) in headers {
            response = response.header(*name, *value);
        }
        self.respond.send_response(response.body(()).unwrap(), false).unwrap()
    }

    pub fn reply(&mut self, body: impl Into<Bytes>) {
        let body = body.into();
        self.begin(&[("content-length", &body.len().to_string())]).send_data(body, true).unwrap();
    }

    #[track_caller]
    pub fn reset_reason(&mut self) -> Reason {
        wait(std::future::poll_fn(|context| self.respond.poll_reset(context))).unwrap()
    }
}

impl Incoming {
    /// Reads until there are `count` bytes or more, or the body ends.
    #[track_caller]
    pub fn read(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < count
            && let Some(piece) = wait(self.0.data())
        {
            let piece = piece.unwrap();
            self.0.flow_control().release_capacity(piece.len()).unwrap();
            bytes.extend(piece);
        }
        bytes
    }

    #[track_caller]
    pub fn expect(&mut self, bytes: &[u8]) {
        assert_eq!(self.read(bytes.len()), bytes);
    }

    #[track_caller]
    pub fn rest(&mut self) -> Vec<u8> {
        self.read(usize::MAX)
    }

    #[track_caller]
    pub fn trailers(&mut self) -> HeaderMap {
        assert_eq!(self.rest(), b"");
        wait(self.0.trailers()).unwrap().unwrap()
    }
}

pub fn header_map(fields: &[(&'static str, &str)]) -> HeaderMap {
    fields.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}
