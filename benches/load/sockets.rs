//! An origin and its clients that cost little themselves: all that they send is made beforehand.

use std::{
    cell::Cell,
    collections::HashMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use shadowtap::{
    model::{Dir, Opcode},
    net::{self, MaybeTlsStream, PeekableSocket},
    wire::{self, Conversation, Event, Origin},
};
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::{
    formats::Plaintext,
    traffic::{self, Flavour, Game},
};

const IN_FLIGHT: usize = 32;

const IDLE_SOCKETS: usize = 2000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Work {
    /// Encrypted calls on 32 connections
    Calls,
    /// The same for `profiles/keyed.toml`
    Keyed,
    /// The same for `profiles/scripted.toml`
    Scripted,
    /// Text of 400 bytes, 32 in flight on one WebSocket
    Echoes,
    /// The same with encrypted battle events
    Events,
    /// Opens 2,000 WebSockets, says so, and holds them
    Idle,
}

/// For each connection, one player's requests and their responses.
fn calls(work: Work) -> Vec<Vec<[Vec<u8>; 2]>> {
    let mut game = Game::new(1);
    let mut visit = |number| {
        let player = game.player(number);
        // Numbered, so that the origin can find the response without decrypting anything.
        let mut call = |call: usize| {
            let [request, response] = match work {
                Work::Keyed => game.exchange().signed(Plaintext::Json, number as u64, call),
                Work::Scripted => game.exchange().signed(Plaintext::Packed, number as u64, call),
                _ => game.call(&player, Flavour::Calls, call == 0),
            };
            let line = memchr::memchr(b'\n', &request).map_or(0, |end| end + 1);
            let header = format!("Call: {}\r\n", call_id(work, number, call));
            [[&request[..line], header.as_bytes(), &request[line..]].concat(), response]
        };
        (0..200).map(&mut call).collect()
    };
    (0..IN_FLIGHT).map(&mut visit).collect()
}

fn call_id(work: Work, player: usize, call: usize) -> String {
    format!("{}/{player}/{call}", work as u8)
}

pub fn acceptor(certificate: &Path, key: &Path, alpn_protocols: Vec<Vec<u8>>) -> Result<TlsAcceptor> {
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?;
    let chain = vec![CertificateDer::from_pem_file(certificate)?];
    let mut config = builder.with_no_client_auth().with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
    config.alpn_protocols = alpn_protocols;
    Ok(Arc::new(config).into())
}

pub async fn origin(certificate: &Path, key: &Path) -> Result<()> {
    let acceptor = acceptor(certificate, key, Vec::new())?;
    let mut responses = HashMap::new();
    for work in [Work::Calls, Work::Keyed, Work::Scripted] {
        for (player, visit) in calls(work).into_iter().enumerate() {
            for (call, [_, response]) in visit.into_iter().enumerate() {
                responses.insert(call_id(work, player, call), response);
            }
        }
    }
    let responses = Arc::new(responses);
    let _ = rlimit::increase_nofile_limit(1 << 14);
    let listener = net::bind(([127, 0, 0, 1], 0).into())?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let (accepted, responses) = (acceptor.accept(net::accept(&listener).await), responses.clone());
        tokio::spawn(async move { answer(MaybeTlsStream::Tls(Box::new(accepted.await?.into())), &responses).await });
    }
}

async fn answer(mut stream: MaybeTlsStream, responses: &HashMap<String, Vec<u8>>) -> Result<()> {
    let (mut conversation, [_, switch]) = (Conversation::new(Origin::default()), traffic::handshake("/", ""));
    let mut response = &switch;
    loop {
        let (mut bytes, mut out) = (net::read_some(&mut stream).await?, Vec::new());
        ensure!(!bytes.is_empty(), "the client left");
        while let Some(event) = conversation.step(Dir::Up, &mut bytes) {
            match event {
                Event::Head(request) => {
                    response = request.header("Call").and_then(|call| responses.get(call)).unwrap_or(&switch)
                }
                Event::End(_) => {
                    out.extend_from_slice(response);
                    conversation = if *response == switch {
                        Conversation::websocket(Origin::default())
                    } else {
                        Conversation::new(Origin::default())
                    };
                }
                Event::Message(message) => out.extend(wire::encode_frame(message.opcode, &message.payload, None)),
                _ => {}
            }
        }
        stream.write_all(&out).await?;
        stream.flush().await?;
    }
}

struct Client {
    stream: MaybeTlsStream,
    conversation: Conversation,
}

impl Client {
    async fn connect(proxy: SocketAddr, origin: &str, tls: &TlsConnector) -> Result<Self> {
        let mut socket = PeekableSocket::new(TcpStream::connect(proxy).await?);
        socket.write_all(format!("CONNECT {origin} HTTP/1.1\r\nHost: {origin}\r\n\r\n").as_bytes()).await?;
        let head = socket.peek_until(|bytes| wire::find_head_end(bytes, 0)).await?;
        socket.consume(head);
        let stream = MaybeTlsStream::Tls(Box::new(tls.connect("localhost".try_into()?, socket).await?.into()));
        Ok(Self { stream, conversation: Conversation::new(Origin::default()) })
    }

    /// Sends, and gives how many whole answers the next read that has any completes.
    async fn send(&mut self, bytes: &[u8], ends_answer: impl Fn(&Event) -> bool) -> Result<usize> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await?;
        loop {
            let mut bytes: Bytes = net::read_some(&mut self.stream).await?;
            ensure!(!bytes.is_empty(), "the proxy hung up");
            let mut answers = 0;
            while let Some(event) = self.conversation.step(Dir::Down, &mut bytes) {
                ensure!(!matches!(&event, Event::Head(head) if head.status > Some(200)), "the proxy refused");
                answers += usize::from(ends_answer(&event));
            }
            if answers > 0 {
                return Ok(answers);
            }
        }
    }

    async fn request(&mut self, request: &[u8]) -> Result<usize> {
        self.send(request, |event| matches!(event, Event::End(_))).await
    }

    async fn upgrade(mut self, request: &[u8]) -> Result<Self> {
        self.request(request).await?;
        Ok(Self { conversation: Conversation::websocket(Origin::default()), ..self })
    }
}

pub async fn client(
    work: Work,
    proxy: SocketAddr,
    origin: &str,
    trusted: PathBuf,
    length: Duration,
    most: u64,
) -> Result<()> {
    let _ = rlimit::increase_nofile_limit(1 << 14);
    let tls = TlsConnector::from(Arc::new(net::client_config(&[trusted])?));
    let connect = || Client::connect(proxy, origin, &tls);
    // Some proxies go by `Host`.
    let addressed = |request: &[u8]| {
        let host = memchr::memmem::find(request, b"\r\nHost: ").context("no Host")? + 8;
        let end = host + memchr::memchr(b'\r', &request[host..]).context("no line end")?;
        anyhow::Ok([&request[..host], origin.as_bytes(), &request[end..]].concat())
    };
    let mut game = Game::new(1);
    let player = game.player(0);
    let (upgrade, last_frame) = match work {
        Work::Events => (addressed(&traffic::upgrade(&player, 1)[0])?, Opcode::Binary),
        _ => (addressed(&traffic::handshake("/echo", "")[0])?, Opcode::Text),
    };
    let is_echo = |event: &Event| matches!(event, Event::Message(message) if message.opcode == last_frame);
    let message = |number: u64| match work {
        Work::Events => traffic::emit(&player, 1, "PlayActions", number, &game.action()),
        _ => traffic::text(Dir::Up, &format!("{:.<400.400}", format!("{number} {}", game.action()))),
    };
    let (messages, visits): (Vec<Vec<u8>>, _) = match work {
        Work::Calls | Work::Keyed | Work::Scripted => (Vec::new(), calls(work)),
        Work::Echoes | Work::Events | Work::Idle => ((1..5000).map(message).collect(), Vec::new()),
    };

    let visits = visits.into_iter().map(|visit| visit.iter().map(|[request, _]| addressed(request)).collect());
    let visits: Vec<Vec<Vec<u8>>> = visits.collect::<Result<_>>()?;

    let (start, done) = (Instant::now(), Cell::new(0));
    let call = async |visit: &Vec<Vec<u8>>| {
        let mut client = connect().await?;
        let requests = visit.iter().cycle().take((most / IN_FLIGHT as u64) as usize);
        for request in requests.take_while(|_| start.elapsed() < length) {
            let answers = client.request(request).await?;
            done.update(|done| done + answers);
        }
        anyhow::Ok(())
    };
    let echo = async {
        let (mut client, mut messages, mut sent) =
            (connect().await?.upgrade(&upgrade).await?, messages.iter().cycle(), 0);
        loop {
            let room = if start.elapsed() < length { IN_FLIGHT - (sent - done.get()) } else { 0 };
            let batch: Vec<&[u8]> = messages.by_ref().take(room).map(Vec::as_slice).collect();
            sent += room;
            if done.get() == sent {
                return anyhow::Ok(());
            }
            done.set(done.get() + client.send(&batch.concat(), is_echo).await?);
        }
    };
    let outcome = match work {
        Work::Calls | Work::Keyed | Work::Scripted => try_join_all(visits.iter().map(call)).await.map(drop),
        Work::Echoes | Work::Events => echo.await,
        Work::Idle => {
            let mut held = Vec::new();
            for message in &messages[..IDLE_SOCKETS] {
                let mut client = connect().await?.upgrade(&upgrade).await?;
                client.send(message, is_echo).await?;
                held.push(client);
            }
            println!("{IDLE_SOCKETS}");
            tokio::time::sleep(length).await;
            return Ok(());
        }
    };
    // Also after a failure, which the soak brings about on purpose.
    println!("{} {}", done.get(), start.elapsed().as_secs_f64());
    outcome
}
