//! Clients and servers that send and expect exact bytes.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use flate2::{Compress, Compression, FlushCompress};
use rcgen::{Certificate, CertificateParams, KeyPair};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    SupportedProtocolVersion,
    crypto::aws_lc_rs::default_provider,
    pki_types::PrivatePkcs8KeyDer,
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};

use crate::support::eventually;

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));

pub const TEXT: u8 = 0x81;
pub const BINARY: u8 = 0x82;
pub const PING: u8 = 0x89;
pub const DEFLATED_TEXT: u8 = 0xc1;
pub const DEFLATE: &str = "Sec-WebSocket-Extensions: permessage-deflate\r\n";

trait Io: Read + Write + Send {}

impl<T: Read + Write + Send> Io for T {}

/// One end of a connection.
pub struct End {
    pub tcp: TcpStream,
    io: Box<dyn Io>,
    is_client: bool,
    /// The certificate that a TLS client was shown.
    pub leaf: Vec<u8>,
    pub alpn: Vec<u8>,
}

impl End {
    pub fn dial(address: SocketAddr) -> Self {
        Self::new(TcpStream::connect(address).unwrap(), true)
    }

    fn new(tcp: TcpStream, is_client: bool) -> Self {
        tcp.set_nonblocking(false).and(tcp.set_nodelay(true)).and(tcp.set_read_timeout(PATIENCE)).unwrap();
        Self { io: Box::new(tcp.try_clone().unwrap()), tcp, is_client, leaf: Vec::new(), alpn: Vec::new() }
    }

    #[track_caller]
    pub fn secure(self, config: Arc<ClientConfig>, name: &str) -> Self {
        self.shake_hands(ClientConnection::new(config, name.to_owned().try_into().unwrap()).unwrap()).unwrap()
    }

    pub fn shake_hands(mut self, mut tls: ClientConnection) -> std::io::Result<Self> {
        tls.complete_io(&mut self.tcp)?;
        let (leaf, alpn) =
            (tls.peer_certificates().unwrap()[0].to_vec(), tls.alpn_protocol().unwrap_or_default().into());
        Ok(Self { io: Box::new(StreamOwned::new(tls, self.tcp.try_clone()?)), leaf, alpn, ..self })
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.io.write_all(bytes.as_ref()).and_then(|()| self.io.flush()).unwrap();
    }

    pub fn stop_sending(&self) {
        self.tcp.shutdown(Shutdown::Write).unwrap();
    }

    #[track_caller]
    pub fn read(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.io.read_exact(&mut bytes).unwrap();
        bytes
    }

    #[track_caller]
    pub fn expect(&mut self, bytes: impl AsRef<[u8]>) {
        let (expected, found) = (bytes.as_ref(), self.read(bytes.as_ref().len()));
        assert!(
            found == expected,
            "expected {:.300}",
            format!("{}\nfound    {}", expected.escape_ascii(), found.escape_ascii())
        );
    }

    /// All until the connection ends, cleanly or not.
    #[track_caller]
    pub fn rest(&mut self) -> String {
        let mut bytes = Vec::new();
        let failure = self.io.read_to_end(&mut bytes).err().map(|error| error.kind());
        assert!(!matches!(failure, Some(ErrorKind::WouldBlock | ErrorKind::TimedOut)), "the connection stayed open");
        String::from_utf8_lossy(&bytes).into()
    }

    #[track_caller]
    fn until(&mut self, end: &str) -> String {
        let mut bytes = Vec::new();
        while !bytes.ends_with(end.as_bytes()) {
            bytes.extend(self.read(1));
        }
        String::from_utf8(bytes).unwrap()
    }

    #[track_caller]
    pub fn head(&mut self) -> String {
        self.until("\r\n\r\n")
    }

    /// A head, and the body that it frames.
    #[track_caller]
    pub fn http(&mut self) -> (String, Vec<u8>) {
        let (head, mut body) = (self.head(), Vec::new());
        if !head.contains("chunked") {
            let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
            return (head, self.read(length.unwrap_or(0)));
        }
        while let size @ 1.. = usize::from_str_radix(self.until("\r\n").trim(), 16).unwrap() {
            body.extend(self.read(size));
            self.expect("\r\n");
        }
        while self.until("\r\n") != "\r\n" {}
        (head, body)
    }

    /// A WebSocket frame as this end would send it.
    pub fn frame(&self, first: u8, payload: impl AsRef<[u8]>) -> Vec<u8> {
        let (payload, mask) = (payload.as_ref(), self.is_client.then_some([1, 2, 3, 4]));
        let mut frame = match payload.len() {
            short @ ..126 => vec![first, short as u8],
            medium @ ..0x1_0000 => [&[first, 126], &(medium as u16).to_be_bytes()[..]].concat(),
            long => [&[first, 127], &(long as u64).to_be_bytes()[..]].concat(),
        };
        let Some(mask) = mask else { return [&frame, payload].concat() };
        frame[1] |= 0x80;
        frame.extend(mask.into_iter().chain(payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask)));
        frame
    }

    pub fn send_frame(&mut self, first: u8, payload: impl AsRef<[u8]>) {
        self.send(self.frame(first, payload));
    }

    /// Its first byte and its payload.
    #[track_caller]
    pub fn read_frame(&mut self) -> (u8, Vec<u8>) {
        let start = self.read(2);
        assert_eq!(start[1] >= 0x80, !self.is_client, "only a client masks");
        let length = match start[1] & 0x7f {
            long @ 126.. => self.read(if long == 126 { 2 } else { 8 }),
            short => vec![short],
        };
        let mask = if self.is_client { vec![0] } else { self.read(4) };
        let payload = self.read(length.into_iter().fold(0, |length, byte| length << 8 | usize::from(byte)));
        (start[0], payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect())
    }

    #[track_caller]
    pub fn expect_frame(&mut self, first: u8, payload: impl AsRef<[u8]>) {
        let found = self.read_frame();
        assert_eq!((found.0, found.1.escape_ascii().to_string()), (first, payload.as_ref().escape_ascii().to_string()));
    }
}

pub fn upgrade(client: &mut End, server: &mut End, path: &str, lines: &str) {
    let lines = format!("Upgrade: websocket\r\nConnection: Upgrade\r\n{lines}\r\n");
    super::cross(client, server, format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n{lines}"));
    super::cross(server, client, format!("HTTP/1.1 101 Switching Protocols\r\n{lines}"));
}

/// Compresses messages as permessage-deflate does, each with the history of those before it.
pub fn deflater() -> impl FnMut(&[u8]) -> Vec<u8> {
    let mut state = Compress::new(Compression::default(), false);
    move |plain| {
        let mut packed = Vec::with_capacity(plain.len() + 64);
        state.compress_vec(plain, &mut packed, FlushCompress::Sync).unwrap();
        packed[..packed.len() - 4].to_vec()
    }
}

pub fn client_config(roots: RootCertStore, versions: &[&'static SupportedProtocolVersion]) -> Arc<ClientConfig> {
    let mut provider = default_provider();
    provider.cipher_suites.retain(|suite| versions.contains(&suite.version()));
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(versions)
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    config.into()
}

/// A server's port, and its self-signed certificate.
pub struct Origin {
    listener: TcpListener,
    pub address: SocketAddr,
    pub certificate: String,
    tls: Arc<ServerConfig>,
}

impl Origin {
    pub fn new() -> Self {
        Self::certified(|params, key| params.self_signed(key).unwrap())
    }

    pub fn certified(sign: impl FnOnce(CertificateParams, &KeyPair) -> Certificate) -> Self {
        Self::build(sign, WebPkiClientVerifier::no_client_auth())
    }

    pub fn verifying_clients(verifier: Arc<dyn ClientCertVerifier>) -> Self {
        Self::build(|params, key| params.self_signed(key).unwrap(), verifier)
    }

    fn build(
        sign: impl FnOnce(CertificateParams, &KeyPair) -> Certificate,
        verifier: Arc<dyn ClientCertVerifier>,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let names = ["localhost", "127.0.0.1", "::1", "game.test", "other.test"].map(String::from);
        let key = KeyPair::generate().unwrap();
        let certificate = sign(CertificateParams::new(names).unwrap(), &key);
        let builder = ServerConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_client_cert_verifier(verifier);
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let tls = builder.with_single_cert(vec![certificate.der().clone()], key).unwrap().into();
        Self { address: listener.local_addr().unwrap(), listener, certificate: certificate.pem(), tls }
    }

    /// One that is waiting already.
    pub fn caller(&self) -> Option<End> {
        Some(End::new(self.listener.accept().ok()?.0, false))
    }

    #[track_caller]
    pub fn accept(&self) -> End {
        eventually("a connection", || self.caller())
    }

    #[track_caller]
    pub fn accept_tls(&self) -> End {
        self.shake_hands(self.accept()).unwrap()
    }

    pub fn shake_hands(&self, end: End) -> std::io::Result<End> {
        self.shake_hands_speaking(end, &[])
    }

    /// Chooses the first of `protocols` that the client offers by ALPN.
    pub fn shake_hands_speaking(&self, mut end: End, protocols: &[&str]) -> std::io::Result<End> {
        let mut config = ServerConfig::clone(&self.tls);
        config.alpn_protocols = protocols.iter().map(|&protocol| protocol.into()).collect();
        let mut tls = ServerConnection::new(config.into()).unwrap();
        tls.complete_io(&mut end.tcp)?;
        Ok(End { io: Box::new(StreamOwned::new(tls, end.tcp.try_clone()?)), ..end })
    }
}

/// Knows `game.test` and `other.test` at 127.0.0.1, `mapped.test` at the same address in IPv6's spelling, and no other.
pub struct Dns {
    pub address: SocketAddr,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Dns {
    pub fn new() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
        let dns = Self { address: socket.local_addr().unwrap(), asked: Arc::default() };
        let asked = Arc::downgrade(&dns.asked);
        thread::spawn(move || {
            let mut query = [0; 512];
            while let Some(asked) = asked.upgrade() {
                if let Ok((length, from)) = socket.recv_from(&mut query) {
                    let (name, reply) = reply(&query[..length]);
                    asked.lock().unwrap().push(name);
                    socket.send_to(&reply, from).unwrap();
                }
            }
        });
        dns
    }

    pub fn was_asked(&self, name: &str) -> bool {
        self.asked.lock().unwrap().iter().any(|asked| asked == name)
    }
}

fn reply(query: &[u8]) -> (String, Vec<u8>) {
    let (mut labels, mut at) = (Vec::new(), 12);
    while let length @ 1.. = usize::from(query[at]) {
        labels.push(String::from_utf8_lossy(&query[at + 1..][..length]).to_lowercase());
        at += 1 + length;
    }
    let (name, kind) = (labels.join("."), query[at + 2]);
    let (address, no_such_name) = match (name.as_str(), kind) {
        ("game.test" | "other.test", 1) => (Ipv4Addr::LOCALHOST.octets().to_vec(), 0),
        ("mapped.test", 28) => (Ipv4Addr::LOCALHOST.to_ipv6_mapped().octets().to_vec(), 0),
        ("game.test" | "other.test" | "mapped.test", _) => (Vec::new(), 0),
        _ => (Vec::new(), 3),
    };
    let flags_and_counts = [0x81, 0x80 | no_such_name, 0, 1, 0, u8::from(!address.is_empty()), 0, 0, 0, 0];
    let mut reply = [&query[..2], &flags_and_counts, &query[12..at + 5]].concat();
    if !address.is_empty() {
        reply.extend([0xc0, 12, 0, kind, 0, 1, 0, 0, 0, 60, 0, address.len() as u8].iter().chain(&address));
    }
    (name, reply)
}
