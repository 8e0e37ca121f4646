//! The server's part. It only ever accepts connections.

mod calls;
mod cues;
mod likeness;
mod polling;
mod socket;

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    header::{HeaderName, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{runtime::Runtime, sync::watch, time};

use self::{calls::Calls, cues::Cues, polling::Polls};
use super::{Script, Speed, ear::Ear, is_hop_by_hop, script};
use crate::{
    ca::Leaves,
    model::{Authority, Body, Carrier, Conn, Dir, Http, Json, Kind, Record, limits},
    net::{self, Hello, Socket, Stream},
};

/// On an answer that is no recorded one, so that the reason is in the recorded session too.
const MISS_HEADER: &str = "X-Shadowtap-Miss";

/// How many keys are tried on a request whose sender is unknown.
const GUESSES: usize = 32;

pub struct Options {
    pub speed: Speed,
    /// More fields to leave out when requests are compared.
    pub ignore: Vec<String>,
    /// Whether a request whose body was never recorded gets the answer to the nearest one.
    pub takes_nearest: bool,
    /// Whether pushes wait for a player who has not connected yet. Otherwise the recording stands in for them.
    pub awaits_everyone: bool,
    /// To speak TLS with clients that do.
    pub leaves: Option<Leaves>,
    /// Hears of each miss.
    pub log: Box<dyn Fn(String) + Send + Sync>,
}

/// Listens on loopback until it is dropped.
pub struct Server {
    stage: Arc<Stage>,
    _runtime: Runtime,
}

/// What all connections share.
struct Stage {
    script: Arc<Script>,
    options: Options,
    address: SocketAddr,
    front: OnceLock<SocketAddr>,
    ear: Mutex<Ear>,
    calls: Mutex<Calls>,
    /// By recorded socket.
    cues: Vec<Cues>,
    /// For each recorded socket that a client is on, the last step that it has sent.
    progress: watch::Sender<Vec<Option<usize>>>,
    polls: Polls,
}

type Reply = Response<Full<Bytes>>;

impl Server {
    pub fn start(script: Arc<Script>, options: Options) -> Result<Self> {
        let runtime = net::runtime()?;
        let listener = runtime.block_on(async { net::bind((Ipv4Addr::LOCALHOST, 0).into()) })?;
        let stage = Arc::new(Stage {
            address: listener.local_addr()?,
            front: OnceLock::new(),
            ear: Mutex::new(Ear::new(script.games.clone())),
            calls: Mutex::new(Calls::new(&script, &options.ignore)),
            cues: Cues::of(&script),
            progress: watch::Sender::new(vec![options.awaits_everyone.then_some(0); script.sockets.len()]),
            polls: Polls::default(),
            script,
            options,
        });
        let accepting = stage.clone();
        runtime.spawn(async move {
            loop {
                tokio::spawn(accepting.clone().converse(net::accept(&listener).await));
            }
        });
        Ok(Self { stage, _runtime: runtime })
    }

    pub fn address(&self) -> SocketAddr {
        self.stage.address
    }

    /// Says where clients connect, if that is to a proxy in front of it.
    pub fn stand_behind(&self, front: SocketAddr) {
        self.stage.front.get_or_init(|| front);
    }
}

impl Stage {
    async fn converse(self: Arc<Self>, mut client: Socket) -> Result<()> {
        let stream = match &self.options.leaves {
            Some(leaves) if client.look_until(|start| Hello::is_next(start)).await? => {
                Hello::peek(&mut client).await?.accept(client, &self.address.ip().to_string(), leaves).await?
            }
            _ => Stream::Plain(client),
        };
        let service = service_fn(|request| {
            let stage = self.clone();
            async move { Ok::<_, Infallible>(stage.reply(request).await) }
        });
        let mut builder = http1::Builder::new();
        builder.title_case_headers(true).half_close(true);
        Ok(builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await?)
    }

    async fn reply(self: Arc<Self>, mut request: Request<Incoming>) -> Reply {
        let host = request.headers().get("host").and_then(|host| host.to_str().ok()).unwrap_or("localhost");
        let url = format!("http://{host}{}", request.uri().path_and_query().map_or("/", |target| target.as_str()));
        let http = Http::request(request.method().as_str(), &url, request.headers());
        let Ok(body) = Limited::new(request.body_mut(), limits::MESSAGE).collect().await else {
            let why = format!("its body is cut short, or larger than {} MiB", limits::MESSAGE >> 20);
            return self.fail(StatusCode::PAYLOAD_TOO_LARGE, &http, &why);
        };
        let conn = self.ear.lock().open();
        let (heard, packets) = self.ear.lock().http(conn, http.clone(), body.to_bytes());
        let reply = if script::is_upgrade(&http) {
            match socket::accept(&self, heard, hyper::upgrade::on(request)) {
                Ok(reply) => return reply,
                Err(why) => self.fail(StatusCode::NOT_FOUND, &http, &why),
            }
        } else if script::is_polling(&http) {
            polling::reply(&self, heard, packets)
                .await
                .unwrap_or_else(|why| self.fail(StatusCode::BAD_REQUEST, &http, &why))
        } else {
            let answered = self.call(conn, heard, &http).await;
            answered.unwrap_or_else(|why| self.fail(StatusCode::INTERNAL_SERVER_ERROR, &http, &format!("{why:#}")))
        };
        self.ear.lock().close(conn);
        reply
    }

    async fn call(&self, conn: Conn, mut request: Record, http: &Http) -> Result<Reply> {
        let (script, dialect) = (&self.script, self.script.dialect(&request));
        if request.undecoded.is_some() {
            let keys: Vec<String> = self
                .calls
                .lock()
                .alike(script, &request)
                .filter_map(|like| dialect.recover_key(&request, like))
                .collect();
            let opened =
                keys.into_iter().map(|key| self.ear.lock().again(Record { key: Some(key), ..request.clone() }));
            // A key that is nearly right can open the body, but not what says who sent it.
            let opened = opened.take(GUESSES).find(|opened| opened.player.is_some());
            request = opened.unwrap_or(request);
        }
        let mut found = self.calls.lock().find(script, &request, &self.options);
        let player = script.players.iter().find_map(Option::as_deref);
        let prelude = dialect.prelude(&request, player).filter(|_| found.response.is_none());
        found.miss.take_if(|_| prelude.is_some());
        let mut response = match (found.response, &found.miss) {
            (Some(recorded), _) => script.whole(recorded)?.into_owned(),
            (None, why) => match prelude.or_else(|| dialect.refusal(&request)) {
                Some(body) => blank_response(&request, Json::of(&body)),
                None => return Ok(self.fail(StatusCode::NOT_FOUND, http, why.as_deref().unwrap_or_default())),
            },
        };
        let pause = self.options.speed.scale(response.took.unwrap_or_default());
        // Even a pause of nothing would wait for the timer's next tick.
        if !pause.is_zero() {
            time::sleep(pause).await;
        }
        response.http.get_or_insert_with(ok);
        dialect.answer(&request, &mut response, &self.address_for(http));
        let body = Json::from(response.node());
        script.encode(&mut response, &body)?;
        let head = response.http.take().unwrap_or_else(ok);
        let mut reply = reply(&head, response.raw.clone());
        if let Some(length) = head.header("content-length").filter(|_| http.method == "HEAD") {
            add_header(&mut reply, "Content-Length", length);
        }
        if let Some(why) = &found.miss {
            self.note_miss(&mut reply, http, why);
        }
        // A response may change how the client's next request is signed.
        if request.key.is_some() {
            self.ear.lock().http(conn, head, response.raw);
        }
        Ok(reply)
    }

    /// Where that request's client finds this server.
    fn address_for(&self, request: &Http) -> Authority {
        let front = *self.front.get().unwrap_or(&self.address);
        match Authority::of_url(&request.url).filter(|_| front.ip().is_unspecified()) {
            Some(named) => Authority { port: named.port.or(Some(front.port())), ..named },
            None => front.into(),
        }
    }

    fn fail(&self, status: StatusCode, request: &Http, why: &str) -> Reply {
        let head = Http::response(status.as_u16(), "", [("Content-Type", "application/json")]);
        let mut reply = reply(&head, json!({"error": why}).to_string().into());
        self.note_miss(&mut reply, request, why);
        reply
    }

    fn note_miss(&self, reply: &mut Reply, request: &Http, why: &str) {
        (self.options.log)(format!("miss: {} {}: {why}", request.method, request.path()));
        add_header(reply, MISS_HEADER, &crate::model::text::clip(why, 500));
    }
}

fn ok() -> Http {
    Http::response(200, "OK", [("Content-Type", "application/octet-stream")])
}

fn blank_response(request: &Record, body: Json) -> Record {
    let (protocol, name, body) = (request.protocol.clone(), request.name.clone(), Body::Json(body));
    Record { dir: Dir::Down, kind: Kind::Response, carrier: Carrier::Http, protocol, name, body, ..Record::default() }
}

/// hyper frames the body, and dates the response.
fn reply(head: &Http, body: Bytes) -> Reply {
    let mut reply = Response::new(Full::new(body));
    *reply.status_mut() = head.status.and_then(|status| StatusCode::from_u16(status).ok()).unwrap_or_default();
    for (name, value) in head.headers().filter(|(name, _)| !is_hop_by_hop(name) && !name.eq_ignore_ascii_case("date")) {
        add_header(&mut reply, &name, &value);
    }
    reply
}

/// One that HTTP does not allow is left out.
fn add_header(reply: &mut Reply, name: &str, value: &str) {
    if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_bytes())) {
        reply.headers_mut().append(name, value);
    }
}
