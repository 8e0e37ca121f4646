//! The CA's X.509 name constraints, which make a stolen key useless against any host but the games'.

use std::net::{IpAddr, Ipv6Addr};

use rcgen::CustomExtension;
use x509_parser::{certificate::X509Certificate, extensions::GeneralName};

use crate::model::Authority;

const NAME_CONSTRAINTS_OID: [u64; 4] = [2, 5, 29, 30];

const TAG_SEQUENCE: u8 = 0x30;
const TAG_DNS_NAME: u8 = 0x82;
const TAG_IP_ADDRESS: u8 = 0x87;
const TAG_PERMITTED_SUBTREES: u8 = 0xa0;

/// The length of an IPv4 address with its mask.
const IPV4_RANGE_BYTES: usize = 8;

/// Builds the extension that permits only loopback and `hosts`.
///
/// The DER is written here because rcgen marks the extension critical, which Unity's TLS library refuses to parse.
pub(super) fn build_extension(hosts: &[&str]) -> CustomExtension {
    let mut names = vec![
        encode_host("localhost"),
        encode_ip_range(&[127, 0, 0, 0], &[255, 0, 0, 0]),
        encode_ip_range(&Ipv6Addr::LOCALHOST.octets(), &[255; 16]),
    ];
    for host in hosts {
        if !is_loopback(host) {
            names.push(encode_host(host));
        }
    }

    let subtrees: Vec<u8> = names.iter().flat_map(|name| encode_der(TAG_SEQUENCE, name)).collect();
    let permitted = encode_der(TAG_PERMITTED_SUBTREES, &subtrees);
    CustomExtension::from_oid_content(&NAME_CONSTRAINTS_OID, encode_der(TAG_SEQUENCE, &permitted))
}

fn encode_host(host: &str) -> Vec<u8> {
    match host.parse() {
        Ok(IpAddr::V4(ip)) => encode_ip_range(&ip.octets(), &[255; 4]),
        Ok(IpAddr::V6(ip)) => encode_ip_range(&ip.octets(), &[255; 16]),
        Err(_) => encode_der(TAG_DNS_NAME, host.as_bytes()),
    }
}

fn encode_ip_range(address: &[u8], mask: &[u8]) -> Vec<u8> {
    encode_der(TAG_IP_ADDRESS, &[address, mask].concat())
}

/// Encodes one DER value: its tag, its length and its content.
fn encode_der(tag: u8, content: &[u8]) -> Vec<u8> {
    const LONG_LENGTH: u8 = 0x80;

    if let Ok(length @ ..LONG_LENGTH) = u8::try_from(content.len()) {
        return [&[tag, length], content].concat();
    }
    let length = content.len().to_be_bytes();
    let length = &length[content.len().leading_zeros() as usize / 8..];
    [&[tag, LONG_LENGTH | length.len() as u8], length, content].concat()
}

/// Returns the hosts that a CA certificate's constraints permit, other than loopback.
pub(super) fn permitted_hosts(certificate: &X509Certificate) -> Vec<String> {
    let Ok(Some(constraints)) = certificate.name_constraints() else {
        return Vec::new();
    };
    let subtrees = constraints.value.permitted_subtrees.as_deref().unwrap_or_default();
    subtrees.iter().filter_map(|subtree| decode_host(&subtree.base)).filter(|host| !is_loopback(host)).collect()
}

fn decode_host(name: &GeneralName) -> Option<String> {
    match name {
        GeneralName::DNSName(name) => Some(name.to_ascii_lowercase()),
        GeneralName::IPAddress(range) if range.len() == IPV4_RANGE_BYTES => {
            Some(IpAddr::from(*range.first_chunk::<4>()?).to_string())
        }
        GeneralName::IPAddress(range) => Some(IpAddr::from(*range.first_chunk::<16>()?).to_string()),
        _ => None,
    }
}

/// Returns whether `host` is loopback, one of `permitted`, or a subdomain of one.
pub(super) fn is_permitted(permitted: &[String], host: &str) -> bool {
    let covers = |domain: &String| {
        host.strip_suffix(domain.as_str()).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
    };
    is_loopback(host) || permitted.iter().any(covers)
}

fn is_loopback(host: &str) -> bool {
    Authority::new(host, None).is_loopback()
}
