//! Name constraints, which make a stolen key useless against any host but the games'.

use std::net::{IpAddr, Ipv6Addr};

use rcgen::CustomExtension;
use x509_parser::{certificate::X509Certificate, extensions::GeneralName};

use crate::model::Authority;

const NAME_CONSTRAINTS: [u64; 4] = [2, 5, 29, 30];

/// Written by hand because rcgen marks it critical, which Unity's TLS library refuses to parse.
pub(super) fn extension(hosts: &[&str]) -> CustomExtension {
    let address = |address: &[u8], mask: &[u8]| der(0x87, &[address, mask].concat());
    let name = |host: &&str| match host.parse() {
        Ok(IpAddr::V4(ip)) => address(&ip.octets(), &[255; 4]),
        Ok(IpAddr::V6(ip)) => address(&ip.octets(), &[255; 16]),
        Err(_) => der(0x82, host.as_bytes()),
    };
    let loopback = [
        name(&"localhost"),
        address(&[127, 0, 0, 0], &[255, 0, 0, 0]),
        address(&Ipv6Addr::LOCALHOST.octets(), &[255; 16]),
    ];
    let names = loopback.into_iter().chain(hosts.iter().filter(|host| !is_loopback(host)).map(name));
    let permitted: Vec<u8> = names.flat_map(|name| der(0x30, &name)).collect();
    CustomExtension::from_oid_content(&NAME_CONSTRAINTS, der(0x30, &der(0xa0, &permitted)))
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = content.len().to_be_bytes();
    let long = &length[content.len().leading_zeros() as usize / 8..];
    match u8::try_from(content.len()) {
        Ok(short @ ..0x80) => [&[tag, short], content].concat(),
        _ => [&[tag, 0x80 | long.len() as u8], long, content].concat(),
    }
}

/// The permitted hosts, other than loopback.
pub(super) fn read(certificate: &X509Certificate) -> Vec<String> {
    let constraints = certificate.name_constraints().ok().flatten();
    let permitted = constraints.iter().flat_map(|extension| &extension.value.permitted_subtrees).flatten();
    let host = |name: &GeneralName| match name {
        GeneralName::DNSName(name) => Some(name.to_ascii_lowercase()),
        GeneralName::IPAddress(bytes) if bytes.len() == 8 => Some(IpAddr::from(*bytes.first_chunk::<4>()?).to_string()),
        GeneralName::IPAddress(bytes) => Some(IpAddr::from(*bytes.first_chunk::<16>()?).to_string()),
        _ => None,
    };
    permitted.filter_map(|subtree| host(&subtree.base)).filter(|host| !is_loopback(host)).collect()
}

pub(super) fn allow(hosts: &[String], host: &str) -> bool {
    let covers = |allowed: &String| {
        host.strip_suffix(allowed.as_str()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    is_loopback(host) || hosts.iter().any(covers)
}

fn is_loopback(host: &str) -> bool {
    Authority::new(host, None).is_loopback()
}
