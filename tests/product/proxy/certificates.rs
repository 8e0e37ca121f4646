//! `--client-cert`, and the revocation list that the proxy's own certificates name.

use std::{fs, sync::Arc};

use rcgen::{CertifiedKey, KeyPair};
use rustls::{
    ClientConfig, RootCertStore, client::WebPkiServerVerifier, crypto::aws_lc_rs::default_provider,
    pki_types::CertificateRevocationListDer, server::WebPkiClientVerifier,
};
use x509_parser::extensions::{DistributionPointName, GeneralName, ParsedExtension};

use super::{
    GET, Rig, exchange,
    peers::{End, Origin},
};
use crate::support::Tap;

fn new_identity() -> CertifiedKey<KeyPair> {
    rcgen::generate_simple_self_signed(["player.test".into()]).unwrap()
}

fn origin_that_admits(client: &CertifiedKey<KeyPair>) -> Origin {
    let mut roots = RootCertStore::empty();
    roots.add(client.cert.der().clone()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into());
    Origin::verifying_clients(verifier.build().unwrap())
}

#[test]
fn a_client_certificate_goes_to_its_host_alone() {
    let identity = new_identity();
    let origin = origin_that_admits(&identity);
    let tap = Tap::new();
    // The key is first, and another certificate is ahead of its own, as `openssl pkcs12` may write them.
    let pem = identity.signing_key.serialize_pem() + &new_identity().cert.pem() + &identity.cert.pem();
    fs::create_dir(tap.path("settings")).unwrap();
    fs::write(tap.path("settings/client.pem"), format!("\u{feff}Bag Attributes\n{pem}").replace('\n', "\r\n")).unwrap();
    fs::write(tap.path("settings/own.toml"), "client-cert = ['game.test=client.pem']").unwrap();
    fs::write(tap.path("strict.pem"), &origin.certificate).unwrap();
    let flags = "--config settings/own.toml --listen 127.0.0.1:0 --intercept *.test --upstream-ca strict.pem";
    let rig = Rig::within(tap, &Vec::from_iter(flags.split(' ')));

    let connect = |host: &str| {
        std::thread::scope(|scope| {
            let server = scope.spawn(|| origin.shake_hands(origin.accept()));
            let client = rig.connect(&format!("{host}:{}", origin.address.port())).secure(rig.trusting_the_ca(), host);
            (client, server.join().unwrap())
        })
    };
    let (mut client, server) = connect("game.test");
    exchange(&mut client, &mut server.unwrap());

    let (mut client, server) = connect("other.test");
    assert!(server.is_err());
    client.send(GET);
    assert!(client.head().starts_with("HTTP/1.1 502"));
    rig.noted("kind:error", "--client-cert");
}

#[test]
fn a_file_that_cannot_be_presented_is_refused_at_the_start() {
    let identity = new_identity();
    for (content, said) in [
        (identity.cert.der().to_vec(), "openssl pkcs12"),
        (identity.cert.pem().into(), "no private key"),
        ((identity.cert.pem() + &new_identity().signing_key.serialize_pem()).into(), "belongs to its key"),
    ] {
        let tap = Tap::new();
        fs::write(tap.path("client"), content).unwrap();
        for command in ["capture", "doctor"] {
            let error = tap.error(&[command, "--listen", "127.0.0.1:0", "--client-cert", "game.test=client"]);
            assert!(error.contains(said), "{error}");
        }
    }
}

fn revocation_list_url(leaf: &[u8]) -> String {
    let (_, leaf) = x509_parser::parse_x509_certificate(leaf).unwrap();
    for extension in leaf.extensions() {
        if let ParsedExtension::CRLDistributionPoints(points) = extension.parsed_extension()
            && let Some(DistributionPointName::FullName(names)) = &points[0].distribution_point
            && let GeneralName::URI(url) = names[0]
        {
            return url.into();
        }
    }
    panic!("the leaf names no revocation list");
}

#[test]
fn a_client_that_insists_on_a_revocation_list_gets_one_directly_or_through_the_proxy() {
    let rig = Rig::routed(&["--listen", "127.0.0.1:0"]);
    let route = rig.listener(1);
    let url = revocation_list_url(&End::dial(route).secure(rig.trusting_the_ca(), "localhost").leaf);
    let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();

    for (mut fetcher, target) in [(End::dial(address.parse().unwrap()), format!("/{path}")), (rig.dial(), url.clone())]
    {
        fetcher.send(format!("GET {target} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n"));
        let head = fetcher.head();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let list = CertificateRevocationListDer::from(fetcher.read(length.parse().unwrap()));

        let provider = Arc::new(default_provider());
        let verifier = WebPkiServerVerifier::builder_with_provider(rig.roots("certs/ca.pem").into(), provider.clone());
        let verifier = verifier.with_crls([list]).enforce_revocation_expiration().build().unwrap();
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        End::dial(route).secure(builder.with_webpki_verifier(verifier).with_no_client_auth().into(), "localhost");
    }
    assert_eq!(rig.tap.search("kind:request").len(), 0);
}
