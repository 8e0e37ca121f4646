//! A client's first TLS message, and the handshake that answers it.

use std::io;

use anyhow::{Result, anyhow, bail};
use rustls::{AlertDescription as Alert, CipherSuite, Error, PeerIncompatible as Lack, server::Acceptor};
use tokio_rustls::TlsAcceptor;

use super::{Socket, Stream};
use crate::{
    ca::{KeyKind, Leaves},
    model::Authority,
};

pub struct Hello {
    /// Its SNI.
    pub host: Option<String>,
    key: KeyKind,
    suites: Vec<CipherSuite>,
}

impl Hello {
    /// Whether a stream starts as TLS does. `None` until there is enough to tell.
    pub fn is_next(start: &[u8]) -> Option<bool> {
        match start {
            [] | [0x16] => None,
            start => Some(start.starts_with(&[0x16, 0x03])),
        }
    }

    /// Reads it without taking it from the socket, in however many pieces it comes.
    pub async fn peek(socket: &mut Socket) -> Result<Self> {
        let (mut acceptor, mut fed) = (Acceptor::default(), 0);
        loop {
            if fed == socket.ahead().len() && !socket.look().await? {
                bail!("the client hung up inside its TLS hello");
            }
            fed += acceptor.read_tls(&mut &socket.ahead()[fed..])?;
            let unreadable =
                |(error, _)| anyhow!("the client's TLS hello was refused ({error}); it must speak TLS 1.2 or 1.3");
            if let Some(accepted) = acceptor.accept().map_err(unreadable)? {
                let hello = accepted.client_hello();
                let host = hello.server_name().map(|name| Authority::new(name, None).host);
                return Ok(Self { host, key: KeyKind::suiting(&hello), suites: hello.cipher_suites().into() });
            }
        }
    }

    /// Answers as its SNI, or else as `host`. A failure says what the user can do about it.
    pub async fn accept(&self, socket: Socket, host: &str, leaves: &Leaves) -> Result<Stream> {
        let config = leaves.config(self.host.as_deref().unwrap_or(host), self.key)?;
        match TlsAcceptor::from(config).accept(socket).await {
            Ok(tls) => Ok(Stream::Tls(Box::new(tls.into()))),
            Err(error) => Err(anyhow!(self.explain(&error, leaves))),
        }
    }

    fn explain(&self, error: &io::Error, leaves: &Leaves) -> String {
        let cure = format!("Have it trust {}; `shadowtap ca` says how", leaves.ca().path().display());
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(Error::AlertReceived(
                Alert::UnknownCA | Alert::BadCertificate | Alert::CertificateUnknown | Alert::DecryptError,
            )) => {
                format!("the client does not trust the CA ({error}). {cure}")
            }
            Some(
                Error::PeerIncompatible(Lack::NoCipherSuitesInCommon | Lack::NoKxGroupsInCommon) | Error::General(_),
            ) => {
                let offer: Vec<String> = self.suites.iter().map(suite_name).collect();
                format!(
                    "no cipher in common with the client, which needs ECDHE with AES-GCM or ChaCha20. It offers {}",
                    offer.join(", ")
                )
            }
            Some(Error::PeerIncompatible(why)) => {
                format!("the client's TLS is too old or odd ({why:?}); it must speak TLS 1.2 or 1.3")
            }
            Some(Error::NoApplicationProtocol) => {
                "the client does not offer HTTP/1.1, and shadowtap speaks no HTTP/2".into()
            }
            _ => format!(
                "the client gave up the TLS handshake ({error}), most likely because it does not trust the CA. {cure}"
            ),
        }
    }
}

/// rustls names only the suites of today, and those are not the ones that fail.
fn suite_name(suite: &CipherSuite) -> String {
    const OLD: [(u16, &str); 15] = [
        (0x0004, "RSA_WITH_RC4_128_MD5"),
        (0x0005, "RSA_WITH_RC4_128_SHA"),
        (0x000a, "RSA_WITH_3DES_EDE_CBC_SHA"),
        (0x002f, "RSA_WITH_AES_128_CBC_SHA"),
        (0x0033, "DHE_RSA_WITH_AES_128_CBC_SHA"),
        (0x0035, "RSA_WITH_AES_256_CBC_SHA"),
        (0x0039, "DHE_RSA_WITH_AES_256_CBC_SHA"),
        (0x003c, "RSA_WITH_AES_128_CBC_SHA256"),
        (0x003d, "RSA_WITH_AES_256_CBC_SHA256"),
        (0x009c, "RSA_WITH_AES_128_GCM_SHA256"),
        (0x009d, "RSA_WITH_AES_256_GCM_SHA384"),
        (0x009e, "DHE_RSA_WITH_AES_128_GCM_SHA256"),
        (0x009f, "DHE_RSA_WITH_AES_256_GCM_SHA384"),
        (0xc013, "ECDHE_RSA_WITH_AES_128_CBC_SHA"),
        (0xc014, "ECDHE_RSA_WITH_AES_256_CBC_SHA"),
    ];
    let code = u16::from(*suite);
    let old = || OLD.iter().find(|(old, _)| *old == code).map(|(_, name)| format!("TLS_{name}"));
    suite.as_str().map(String::from).or_else(old).unwrap_or_else(|| format!("{code:#06x}"))
}
