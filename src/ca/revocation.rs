//! Serves the CA's certificate revocation list (CRL), which is always empty.
//!
//! Windows's TLS library, Schannel, refuses a certificate for which it cannot fetch such a list. So each leaf names a URL
//! on the address by which its client reached shadowtap.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::Result;
use bytes::Bytes;
use foldhash::HashMap;
use hyper_util::rt::TokioIo;
use rcgen::{CertificateRevocationListParams, KeyIdMethod};
use time::{Duration, OffsetDateTime};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Semaphore,
};

use super::{authority::Ca, common_certificate_fields::BACKDATING};

/// How long the list is valid. A capture's leaves do not outlive it.
const LIST_LIFETIME: Duration = Duration::days(390);

/// The most clients that one listener serves at once. Further ones wait.
const MAX_CLIENTS: usize = 32;

/// How long a client gets to fetch the list.
const CLIENT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

const ACCEPT_RETRY_DELAY: std::time::Duration = std::time::Duration::from_millis(100);

/// The listeners that serve the list. Each is opened when the first leaf for its address is signed.
#[derive(Default)]
pub(super) struct RevocationListeners {
    addresses: HashMap<IpAddr, SocketAddr>,
}

impl RevocationListeners {
    /// Returns the list's URL for a client that reached shadowtap at `own_ip`. Must be called within a Tokio runtime.
    pub(super) fn url_for(&mut self, own_ip: IpAddr, ca: &Ca) -> Result<String> {
        let own_ip = if own_ip.is_loopback() { Ipv4Addr::LOCALHOST.into() } else { own_ip };
        let address = match self.addresses.get(&own_ip) {
            Some(&address) => address,
            None => open_listener(own_ip, revocation_list(ca)?)?,
        };
        self.addresses.insert(own_ip, address);
        // Clients cache a list by its URL, so each CA has its own.
        Ok(format!("http://{address}/{:08x}.crl", crc32fast::hash(ca.der())))
    }

    pub(super) fn has_address(&self, address: SocketAddr) -> bool {
        self.addresses.get(&address.ip()) == Some(&address)
    }
}

/// Signs an empty list, and returns it in DER.
pub fn revocation_list(ca: &Ca) -> Result<Bytes> {
    let now = OffsetDateTime::now_utc();
    let params = CertificateRevocationListParams {
        this_update: now - BACKDATING,
        next_update: now + LIST_LIFETIME,
        crl_number: now.unix_timestamp().unsigned_abs().into(),
        issuing_distribution_point: None,
        revoked_certs: Vec::new(),
        key_identifier_method: KeyIdMethod::Sha256,
    };
    Ok(Bytes::copy_from_slice(params.signed_by(&ca.issuer)?.der()))
}

/// Answers one HTTP request, whatever its path, with `list`.
pub async fn serve_revocation_list(client: impl AsyncRead + AsyncWrite + Unpin, list: Bytes) {
    let respond = |_| {
        let body = http_body_util::Full::new(list.clone());
        std::future::ready(hyper::Response::builder().header("Content-Type", "application/pkix-crl").body(body))
    };
    let mut server = hyper::server::conn::http1::Builder::new();
    let exchange = server.keep_alive(false).serve_connection(TokioIo::new(client), hyper::service::service_fn(respond));
    let _ = tokio::time::timeout(CLIENT_TIMEOUT, exchange).await;
}

fn open_listener(ip: IpAddr, list: Bytes) -> Result<SocketAddr> {
    let listener = std::net::TcpListener::bind((ip, 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    tokio::spawn(accept_clients(TcpListener::from_std(listener)?, list));
    Ok(address)
}

async fn accept_clients(listener: TcpListener, list: Bytes) {
    let free_slots = Arc::new(Semaphore::new(MAX_CLIENTS));
    while let Ok(slot) = free_slots.clone().acquire_owned().await {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let list = list.clone();
        tokio::spawn(async move {
            serve_revocation_list(client, list).await;
            drop(slot);
        });
    }
}
