//! `--map HOST=URL`, which sends a host's traffic to another server.

use std::{cmp::Reverse, str::FromStr};

use super::target::{Scheme, Target};
use crate::model::HostPattern;

/// The server that stands in for some hosts, as `--map HOST[:PORT]=URL` gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct HostMap {
    pub host: HostPattern,
    /// The port that a client must ask for. With `None`, any port will do.
    port: Option<u16>,
    pub target: Target,
    /// The URL's path, which goes in front of each request's. It is empty, or starts and does not end with a slash.
    pub path_prefix: String,
}

/// Returns the map that applies to a host and port. One for that port wins over one for any port, an exact host wins
/// over a wildcard, and a longer wildcard over a shorter.
pub(super) fn find<'a>(maps: &'a [HostMap], host: &str, port: u16) -> Option<&'a HostMap> {
    let applicable = maps.iter().filter(|map| map.host.matches(host) && map.port.is_none_or(|own| own == port));
    applicable.min_by_key(|map| Reverse((map.port.is_some(), map.host.base().len())))
}

impl HostMap {
    /// Returns a map whose host and port another of `maps` sends somewhere else, so that one of them could never apply.
    pub fn find_contradiction(maps: &[Self]) -> Option<&Self> {
        maps.iter()
            .find(|map| maps.iter().any(|other| other.host == map.host && other.port == map.port && other != *map))
    }
}

impl FromStr for HostMap {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, url) =
            text.split_once('=').ok_or("it must be HOST=URL, such as api.example.com=http://127.0.0.1:5000")?;
        let (host, port) = parse_host_and_port(name.trim())?;
        let url = url.trim();
        let target = Target::from_url(url)?;

        let (_, after_scheme) = url.split_once("://").unwrap_or_default();
        let path = after_scheme.find('/').map_or("", |slash| &after_scheme[slash..]).trim_end_matches('/');
        if after_scheme.contains(['?', '#', '@']) {
            return Err("a map's URL has only a server and a path".into());
        }
        if !path.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("write the URL's path as a request has it, such as %20 for a space".into());
        }
        if target.scheme == Scheme::Tcp && !path.is_empty() {
            return Err("a tcp:// URL has no path".into());
        }
        Ok(Self { host, port, target, path_prefix: path.into() })
    }
}

fn parse_host_and_port(name: &str) -> Result<(HostPattern, Option<u16>), String> {
    if let Some((host, port)) = name.rsplit_once(':')
        && (host.ends_with(']') || !host.contains(':'))
        && let Ok(port) = port.parse()
    {
        return Ok((host.parse()?, Some(port)));
    }
    Ok((name.parse()?, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_map_applies_in_any_order() {
        let mut maps: Vec<HostMap> = [
            "*.test=http://localhost:1/",
            "*.Game.test=http://localhost:2/assets/",
            "api.game.test=https://localhost:3",
            "*.game.test:3001=tcp://localhost:4",
            "[::1]:80=http://localhost:5",
        ]
        .map(|text| text.parse().unwrap())
        .into();
        for _ in 0..2 {
            let found = |host, port| find(&maps, host, port).map(|map| (map.target.port, map.path_prefix.as_str()));
            assert_eq!(found("game.test", 443), Some((1, "")));
            assert_eq!(found("cdn.game.test", 443), Some((2, "/assets")));
            assert_eq!(found("api.game.test", 443), Some((3, "")));
            assert_eq!(found("api.game.test", 3001), Some((4, "")));
            assert_eq!([found("::1", 80), found("::1", 81)], [Some((5, "")), None]);
            maps.reverse();
        }
    }

    #[test]
    fn one_host_and_port_cannot_go_to_two_places() {
        let contradicts = |second: &str| {
            let maps: [HostMap; 2] = ["game.test=http://localhost:1", second].map(|text| text.parse().unwrap());
            HostMap::find_contradiction(&maps).is_some()
        };
        assert!(contradicts("Game.test=http://localhost:2") && contradicts("game.test=http://localhost:1/v2"));
        assert!(!contradicts("game.test=http://localhost:1/") && !contradicts("game.test:80=http://localhost:2"));
    }

    #[test]
    fn a_url_with_more_than_a_server_and_a_path_is_refused() {
        for url in ["localhost:80", "http://a/b?c", "http://user@a", "http://a/b c", "tcp://a:1/b"] {
            assert!(format!("game.test={url}").parse::<HostMap>().is_err(), "{url}");
        }
    }
}
