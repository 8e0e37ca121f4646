//! The server's part. It only ever accepts connections.

mod conditional;
mod match_key;
mod matcher;
mod polling;
mod reply;
mod socket;
mod triggers;
mod variants;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{runtime::Runtime, sync::watch, time};

use self::{matcher::RequestMatcher, polling::Polls, reply::Reply, triggers::Cues};
use super::{
    Script, Speed, completeness,
    connection::{HttpConnection, ReceivedBody},
    live_decoder::LiveDecoder,
    script::{self, ScriptStep},
};
use crate::{
    ca::LeafCertificates,
    model::{Authority, Body, ConnectionId, Dir, HttpHead, Json, Kind, Record, Transport, limits},
    net::{self, ClientHello, MaybeTlsStream, PeekableSocket},
};

/// On an answer that is no recorded one, so that the reason is in the recorded session too.
const MISS_HEADER: &str = "X-Shadowtap-Miss";

/// How many keys are tried on a request whose sender is unknown.
const GUESSES: usize = 32;

pub struct ServerOptions {
    pub speed: Speed,
    /// More fields to leave out when requests are compared.
    pub ignore: Vec<String>,
    /// Whether a request whose body was never recorded gets the answer to the nearest one.
    pub answers_with_nearest: bool,
    /// Whether pushes wait for a player who has not connected yet. Otherwise the recording stands in for them.
    pub waits_for_all_players: bool,
    /// To speak TLS with clients that do.
    pub leaves: Option<LeafCertificates>,
    /// Hears of each miss.
    pub log: Box<dyn Fn(String) + Send + Sync>,
}

/// Listens on loopback until it is dropped.
pub struct Server {
    stage: Arc<ServerState>,
    _runtime: Runtime,
}

/// What all connections share.
struct ServerState {
    script: Arc<Script>,
    options: ServerOptions,
    address: SocketAddr,
    front: OnceLock<SocketAddr>,
    ear: Mutex<LiveDecoder>,
    calls: Mutex<RequestMatcher>,
    /// By recorded socket.
    cues: Vec<Cues>,
    /// For each recorded socket that a client is on, the last step that it has sent.
    progress: watch::Sender<Vec<Option<usize>>>,
    polls: Polls,
}

impl Server {
    pub fn start(script: Arc<Script>, options: ServerOptions) -> Result<Self> {
        let runtime = net::build_runtime()?;
        let listener = runtime.block_on(async { net::bind((Ipv4Addr::LOCALHOST, 0).into()) })?;
        let stage = Arc::new(ServerState {
            address: listener.local_addr()?,
            front: OnceLock::new(),
            ear: Mutex::new(LiveDecoder::new(script.games.clone())),
            calls: Mutex::new(RequestMatcher::new(&script, &options.ignore)),
            cues: Cues::of(&script),
            progress: watch::Sender::new(vec![options.waits_for_all_players.then_some(0); script.sockets.len()]),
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
    pub fn set_public_address(&self, front: SocketAddr) {
        self.stage.front.get_or_init(|| front);
    }
}

impl ServerState {
    async fn converse(self: Arc<Self>, mut client: PeekableSocket) -> Result<()> {
        let stream = match &self.options.leaves {
            Some(leaves) if client.peek_until(|start| ClientHello::starts_stream(start)).await? => {
                ClientHello::peek(&mut client).await?.accept(client, &self.address.ip().to_string(), leaves).await?
            }
            _ => MaybeTlsStream::Plain(client),
        };
        let mut connection = HttpConnection::new(stream, Dir::Up);
        while let Some((head, body)) = self.read_request(&mut connection).await? {
            let conn = self.ear.lock().open();
            let (request, packets) = self.ear.lock().decode_http(conn, head.clone(), body);
            let reply = if script::is_upgrade(&head) {
                match socket::accept(&self, &request) {
                    Ok((reply, line)) => {
                        if reply.send(&head, &mut connection).await.is_ok() {
                            socket::carry(&self, conn, connection, line).await;
                        }
                        self.ear.lock().close(conn);
                        return Ok(());
                    }
                    Err(why) => self.fail(404, &head, &why),
                }
            } else if script::is_polling(&head) {
                polling::reply(&self, request, packets).await.unwrap_or_else(|why| self.fail(400, &head, &why))
            } else {
                self.call(conn, request, &head).await.unwrap_or_else(|why| self.fail(500, &head, &format!("{why:#}")))
            };
            self.ear.lock().close(conn);
            let keeps_alive = reply.keeps_alive(&head);
            reply.send(&head, &mut connection).await?;
            if !keeps_alive {
                break;
            }
        }
        connection.close().await;
        Ok(())
    }

    /// The next request and its body. `None` if the client has finished, or sent one that had to be refused.
    async fn read_request(&self, connection: &mut HttpConnection) -> Result<Option<(HttpHead, Bytes)>> {
        let (head, status, why) = match connection.read_head().await {
            Ok(None) => return Ok(None),
            Err(why) if why.is::<std::io::Error>() => return Err(why),
            Err(why) => (HttpHead::default(), 400, format!("{why:#}")),
            Ok(Some(head)) => {
                if head.header_list_items("expect").any(|expectation| expectation.eq_ignore_ascii_case("100-continue"))
                {
                    connection.send(&HttpHead::response::<&str, &str>(100, "Continue", []), &[]).await?;
                }
                match connection.read_body().await {
                    Ok(ReceivedBody::Whole(body)) => return Ok(Some((head, body))),
                    Ok(ReceivedBody::TooLarge(_)) => {
                        (head, 413, format!("its body is larger than {} MiB", limits::MAX_MESSAGE_BYTES >> 20))
                    }
                    Err(why) => (head, 400, format!("{why:#}")),
                }
            }
        };
        let mut reply = self.fail(status, &head, &why);
        reply.head.set_header("Connection", "close");
        reply.send(&head, connection).await?;
        Ok(None)
    }

    async fn call(&self, conn: ConnectionId, mut request: Record, http: &HttpHead) -> Result<Reply> {
        let (script, dialect) = (&self.script, self.script.dialect(&request));
        if request.undecoded.is_some() {
            let keys: Vec<String> = self
                .calls
                .lock()
                .requests_to_same_endpoint(script, &request)
                .filter_map(|like| dialect.recover_key(&request, like))
                .collect();
            let opened =
                keys.into_iter().map(|key| self.ear.lock().decode_again(Record { key: Some(key), ..request.clone() }));
            // A key that is nearly right can open the body, but not what says who sent it.
            let opened = opened.take(GUESSES).find(|opened| opened.player.is_some());
            request = opened.unwrap_or(request);
        }
        let mut found = self.calls.lock().find_call(script, &request, &self.options);
        let player = script.players.iter().find_map(Option::as_deref);
        let prelude = dialect.startup_response(&request, player).filter(|_| found.call.is_none());
        found.miss.take_if(|_| prelude.is_some());
        let mut response = match (found.call.and_then(ScriptStep::response), &found.miss) {
            (Some(recorded), _) => script.load_body(recorded)?.into_owned(),
            (None, why) => match prelude.or_else(|| dialect.error_response(&request)) {
                Some(body) => blank_response(&request, Json::from_serialize(&body)),
                None => return Ok(self.fail(404, http, why.as_deref().unwrap_or_default())),
            },
        };
        let pause = self.options.speed.scale(response.took.unwrap_or_default());
        // Even a pause of nothing would wait for the timer's next tick.
        if !pause.is_zero() {
            time::sleep(pause).await;
        }
        response.http.get_or_insert_with(ok);
        dialect.adapt_response(&request, &mut response, &self.address_for(http));
        let body = Json::from(response.node());
        script.encode(&mut response, &body)?;
        let is_cut = completeness::is_open_event_stream(&response);
        let head = response.http.take().unwrap_or_else(ok);
        let mut reply = Reply::new(&head, response.raw.clone());
        reply.is_truncated = is_cut;
        if let Some(recorded) = found.call.and_then(|call| call.record.http.as_ref()) {
            conditional::adapt_reply(&mut reply, recorded, http)?;
        }
        if let Some(why) = &found.miss {
            self.note_miss(&mut reply, http, why);
        }
        // A response may change how the client's next request is signed.
        if request.key.is_some() {
            self.ear.lock().decode_http(conn, head, response.raw);
        }
        Ok(reply)
    }

    /// Where that request's client finds this server.
    fn address_for(&self, request: &HttpHead) -> Authority {
        let front = *self.front.get().unwrap_or(&self.address);
        match Authority::from_url(&request.url).filter(|_| front.ip().is_unspecified()) {
            Some(named) => Authority { port: named.port.or(Some(front.port())), ..named },
            None => front.into(),
        }
    }

    fn fail(&self, status: u16, request: &HttpHead, why: &str) -> Reply {
        let head = HttpHead::response(status, "", [("Content-Type", "application/json")]);
        let mut reply = Reply::new(&head, json!({"error": why}).to_string().into());
        self.note_miss(&mut reply, request, why);
        reply
    }

    fn note_miss(&self, reply: &mut Reply, request: &HttpHead, why: &str) {
        (self.options.log)(format!("miss: {} {}: {why}", request.method, request.path()));
        reply.head.set_header(MISS_HEADER, &crate::model::text::clip(why, 500));
    }
}

fn ok() -> HttpHead {
    HttpHead::response(200, "OK", [("Content-Type", "application/octet-stream")])
}

fn blank_response(request: &Record, body: Json) -> Record {
    let (protocol, name, body) = (request.protocol.clone(), request.name.clone(), Body::Json(body));
    Record {
        dir: Dir::Down,
        kind: Kind::Response,
        transport: Transport::Http,
        protocol,
        name,
        body,
        ..Record::default()
    }
}
