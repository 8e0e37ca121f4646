//! The DNS server of `--serve-dns`. It leads the intercepted hosts to this capture, and passes other names on.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use hickory_resolver::proto::{
    op::{Message, MessageType, Metadata, OpCode, Query, ResponseCode},
    rr::{RData, Record, RecordType},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, UdpSocket},
    sync::Semaphore,
    time,
};

use super::upstream;
use crate::{
    log,
    model::{Authority, HostPattern},
    net::{self, PeekableSocket, Resolver},
};

/// How long a device may remember that a name leads here. It is short, so that the device recovers after the capture.
const REDIRECT_TTL_SECONDS: u32 = 10;

/// The most queries and TCP connections that are served at once. Further ones are dropped, and their senders try again.
const MAX_PENDING_QUERIES: usize = 512;

const MAX_UDP_QUERY_BYTES: usize = 4096;

/// How long a TCP connection may stay open.
const TCP_TIMEOUT: Duration = Duration::from_secs(30);

/// The sockets of a DNS server that has not started yet.
pub(super) struct DnsSockets {
    udp: UdpSocket,
    /// `None` if the TCP port is taken. Devices need it only for an answer that does not fit in a datagram.
    tcp: Option<TcpListener>,
}

struct DnsServer {
    intercepted_hosts: Vec<HostPattern>,
    resolver: Arc<Resolver>,
    free_slots: Arc<Semaphore>,
}

impl DnsSockets {
    /// Binds `address`. Must be called within a Tokio runtime.
    pub(super) fn bind(address: SocketAddr, resolver: &Resolver) -> Result<Self> {
        check_dns_loop(address, resolver)?;
        let udp = net::bind_udp(address)?;
        udp.set_nonblocking(true)?;
        Ok(Self { tcp: net::bind(udp.local_addr()?).ok(), udp: UdpSocket::from_std(udp)? })
    }

    /// Starts answering, until the runtime stops. Returns the server's address. Must be called within that runtime.
    pub(super) fn serve(self, intercepted_hosts: Vec<HostPattern>, resolver: Arc<Resolver>) -> io::Result<SocketAddr> {
        let address = self.udp.local_addr()?;
        log::info!("answering DNS", port = address.port(), has_tcp = self.tcp.is_some());
        let free_slots = Arc::new(Semaphore::new(MAX_PENDING_QUERIES));
        let server = Arc::new(DnsServer { intercepted_hosts, resolver, free_slots });
        if let Some(listener) = self.tcp {
            tokio::spawn(server.clone().accept_connections(listener));
        }
        tokio::spawn(server.receive_datagrams(Arc::new(self.udp), address.ip()));
        Ok(address)
    }
}

/// Fails if `resolver` would pass names on to the DNS server at `address`, which is the capture's own.
pub fn check_dns_loop(address: SocketAddr, resolver: &Resolver) -> Result<()> {
    let servers = resolver.name_servers().map_err(|why| anyhow!("{why:#}; name a DNS server with --dns ADDR"))?;
    ensure!(
        !servers.into_iter().any(|server| upstream::is_own_listener(server, &[address])),
        "--serve-dns would pass other names on to itself, at {address}; name another DNS server with --dns ADDR"
    );
    Ok(())
}

impl DnsServer {
    async fn receive_datagrams(self: Arc<Self>, socket: Arc<UdpSocket>, bound_ip: IpAddr) {
        let mut buffer = vec![0; MAX_UDP_QUERY_BYTES];
        loop {
            // Windows reports here that an earlier answer could not be delivered.
            let Ok((length, device)) = socket.recv_from(&mut buffer).await else { continue };
            if !is_private(device.ip()) {
                continue;
            }
            let Some(query) = parse_query(&buffer[..length]) else { continue };
            let Ok(own_ip) = own_address_for(device, bound_ip) else { continue };
            let Ok(slot) = self.free_slots.clone().try_acquire_owned() else { continue };

            let server = self.clone();
            let socket = socket.clone();
            tokio::spawn(async move {
                let response = server.respond(&query, own_ip).await;
                if let Some(datagram) = encode_within(&response, query.max_payload()) {
                    let _ = socket.send_to(&datagram, device).await;
                }
                drop(slot);
            });
        }
    }

    async fn accept_connections(self: Arc<Self>, listener: TcpListener) {
        loop {
            let connection = net::accept(&listener).await;
            if !connection.peer_addr().is_ok_and(|device| is_private(device.ip())) {
                continue;
            }
            let Ok(slot) = self.free_slots.clone().try_acquire_owned() else { continue };
            let server = self.clone();
            tokio::spawn(async move {
                let _ = time::timeout(TCP_TIMEOUT, server.serve_connection(connection)).await;
                drop(slot);
            });
        }
    }

    /// Answers the queries of one TCP connection, on which each message follows its length.
    async fn serve_connection(&self, mut connection: PeekableSocket) -> io::Result<()> {
        let own_ip = connection.local_addr()?.ip();
        loop {
            let mut bytes = vec![0; connection.read_u16().await?.into()];
            connection.read_exact(&mut bytes).await?;
            let Some(query) = parse_query(&bytes) else { return Ok(()) };
            let Some(response) = encode_within(&self.respond(&query, own_ip).await, u16::MAX) else { return Ok(()) };
            connection.write_all(&[&(response.len() as u16).to_be_bytes(), &response[..]].concat()).await?;
        }
    }

    /// Returns the response to `query`, which a device sent to `own_ip`.
    async fn respond(&self, query: &Message, own_ip: IpAddr) -> Message {
        let mut response = Message::response(query.metadata.id, query.metadata.op_code);
        response.metadata = Metadata::response_from_request(&query.metadata);
        response.metadata.recursion_available = true;
        response.queries.clone_from(&query.queries);

        let answers = match &query.queries[..] {
            _ if query.metadata.op_code != OpCode::Query => Err(ResponseCode::NotImp),
            [question] => self.answer(question, own_ip).await,
            _ => Err(ResponseCode::FormErr),
        };
        match answers {
            Ok(answers) => response.answers = answers,
            Err(code) => response.metadata.response_code = code,
        }
        response
    }

    async fn answer(&self, question: &Query, own_ip: IpAddr) -> Result<Vec<Record>, ResponseCode> {
        let host = Authority::new(&question.name().to_ascii(), None).host;
        if !self.intercepted_hosts.iter().any(|pattern| pattern.matches(&host)) {
            return self.resolver.look_up_records(question).await;
        }

        // Any other record, such as the other IP version's or an HTTPS one, would lead the device around the capture.
        let own_type = if own_ip.is_ipv4() { RecordType::A } else { RecordType::AAAA };
        if question.query_type() != own_type {
            return Ok(Vec::new());
        }
        log::info!("led an intercepted host here by DNS");
        Ok(vec![Record::from_rdata(question.name().clone(), REDIRECT_TTL_SECONDS, RData::from(own_ip))])
    }
}

/// Returns `None` for bytes that are no query. They get no answer, so that two servers never answer each other forever.
fn parse_query(bytes: &[u8]) -> Option<Message> {
    Message::from_vec(bytes).ok().filter(|message| message.metadata.message_type == MessageType::Query)
}

/// Encodes a response. One that is longer than `max_bytes` loses its records, and tells the device to use TCP.
fn encode_within(response: &Message, max_bytes: u16) -> Option<Vec<u8>> {
    let whole = response.to_vec().ok()?;
    if whole.len() <= max_bytes.into() { Some(whole) } else { response.truncate().to_vec().ok() }
}

/// Returns the address on which `device` reaches a socket that is bound to `bound_ip`.
fn own_address_for(device: SocketAddr, bound_ip: IpAddr) -> io::Result<IpAddr> {
    if !bound_ip.is_unspecified() {
        return Ok(bound_ip);
    }
    // Connecting a UDP socket sends nothing, but makes the system choose the address that faces the device.
    let socket = std::net::UdpSocket::bind((bound_ip, 0))?;
    socket.connect(device)?;
    Ok(socket.local_addr()?.ip())
}

/// Whether `ip` is a loopback, private or link-local address. Answering any other would make an open resolver.
fn is_private(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_private() || ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local(),
    }
}

#[cfg(test)]
mod tests {
    use hickory_resolver::proto::rr::Name;

    use super::*;

    #[test]
    fn only_loopback_and_private_addresses_are_answered() {
        for ip in ["127.0.0.2", "10.0.2.15", "172.31.0.1", "192.168.1.5", "169.254.0.9", "::1", "fd00::1", "fe80::1"] {
            assert!(is_private(ip.parse().unwrap()), "{ip}");
        }
        for ip in ["192.0.2.1", "172.32.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "2001:db8::1", "::ffff:192.0.2.1"] {
            assert!(!is_private(ip.parse().unwrap()), "{ip}");
        }
    }

    #[test]
    fn a_response_that_is_too_long_for_a_datagram_says_so() {
        let name = Name::from_ascii("many.test.").unwrap();
        let mut response = Message::response(7, OpCode::Query);
        response.add_query(Query::query(name.clone(), RecordType::A));
        for last in 0..100 {
            response.add_answer(Record::from_rdata(name.clone(), 60, RData::from(IpAddr::from([127, 0, 0, last]))));
        }

        let short = Message::from_vec(&encode_within(&response, 512).unwrap()).unwrap();
        assert!(short.metadata.truncation && short.answers.is_empty());
        assert_eq!(short.queries, response.queries);
        assert_eq!(Message::from_vec(&encode_within(&response, u16::MAX).unwrap()).unwrap().answers.len(), 100);
    }
}
