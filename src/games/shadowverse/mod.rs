//! Shadowverse: its HTTP API and its battle node.

mod account;
mod action;
mod api;
mod battle_code;
mod checks;
mod codes;
mod community;
#[doc(hidden)]
pub mod demo;
pub mod envelope;
mod explain;
pub mod identity;
pub mod node;
mod reader;
mod redirect;
mod replay;
mod secrets;

use anyhow::Context;
use serde_json::Value;

use self::identity::Udid;
use super::Keys;
use crate::{
    decode::{Fault, Game, Reader, layers::Trail},
    model::{
        Authority, HostPattern, Http, Json, Layer, Node, Protocol, Record,
        battle::{Battle, CardNames},
    },
};

pub const API: Protocol = Protocol::fixed("shadowverse-api");
pub const NODE: Protocol = Protocol::fixed("shadowverse-node");

pub const API_HOST: &str = "utoongaize.shadowverse.jp";
const PORTAL_HOST: &str = "shadowverse-portal.com";
const CDN_HOST: &str = "shadowverse.akamaized.net";

#[derive(Default)]
pub struct Shadowverse {
    /// From `--key`, for a request that comes with nothing else.
    udid: Option<Udid>,
}

impl Shadowverse {
    pub fn new(keys: &Keys) -> anyhow::Result<Self> {
        let udid = keys
            .get("shadowverse.udid")
            .map(|text| Udid::new(text).context("shadowverse.udid is too short to be a UDID"));
        Ok(Self { udid: udid.transpose()? })
    }
}

impl Game for Shadowverse {
    fn name(&self) -> &str {
        "shadowverse"
    }

    fn speaks(&self, protocol: &Protocol) -> bool {
        *protocol == API || *protocol == NODE
    }

    fn hosts(&self) -> Vec<HostPattern> {
        let exact = [API_HOST, CDN_HOST, PORTAL_HOST].map(|host| HostPattern::Exact(host.into()));
        exact.into_iter().chain([HostPattern::Under("shadowverse.jp".into())]).collect()
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(reader::Session::new(self.udid.clone()))
    }

    fn describe(&self, record: &mut Record) {
        if record.protocol == API { api::describe(record) } else { drop(node::describe(record)) }
    }

    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, Fault> {
        if record.protocol == API {
            api::encode(record, body)
        } else {
            Ok(node::encode(
                record.event.as_deref().unwrap_or_default(),
                body,
                &crate::decode::original_payload(record),
            ))
        }
    }

    fn answer_layers(&self, request: &Record) -> Vec<Layer> {
        api::response_layers(api::is_encrypted(request)).into()
    }

    fn read_loose(&self, payload: &[u8], trail: &mut Trail) -> Option<Result<Json, Fault>> {
        (identity::read_loose(payload, trail).or_else(|| node::read_loose(payload, trail)).map(Ok))
            .or_else(|| api::read_loose(payload, self.udid.as_ref(), trail))
    }

    fn rows(&self, start: &str) -> Option<Box<dyn crate::decode::Rows>> {
        community::rows(start, self.udid.as_ref())
    }

    fn formats(&self) -> Vec<crate::decode::FileFormat> {
        community::formats()
    }

    fn secrets(&self) -> crate::decode::Secrets {
        secrets::secrets()
    }

    fn dialect(&self) -> &dyn crate::decode::Dialect {
        &replay::Replay
    }

    fn summary(&self, record: &Record) -> Option<String> {
        if record.protocol == API { explain::call(record) } else { account::summary(record) }
    }

    fn explain(&self, record: &Record, path: &[&str], value: Node) -> Option<String> {
        explain::value(record, path, value)
    }

    fn unpack(&self, path: &[&str], value: Node) -> Option<Result<Json, Fault>> {
        explain::unpack(path, value)
    }

    fn battles(&self, records: &[Record], names: &CardNames) -> Vec<Battle> {
        account::battles(records, names)
    }

    fn referee(&self) -> Option<&dyn crate::decode::Referee> {
        Some(&checks::Rules)
    }

    fn reveal_header(&self, name: &str, value: &str) -> Option<String> {
        match name.to_ascii_uppercase().as_str() {
            "UDID" | "SHORT_UDID" => identity::reveal(value),
            "VIEWERID" => node::open_text(value),
            _ => None,
        }
    }

    fn resembles_call(&self, request: &Http) -> bool {
        redirect::resembles_call(request)
    }

    /// Any call's response may: a battle to recover can come up anywhere.
    fn may_redirect(&self, request: &Http, payload: &[u8]) -> bool {
        reader::is_call(request, payload, || Authority::of_url(&request.url).unwrap_or_default().host)
    }

    fn may_name_server(&self, payload: &[u8]) -> bool {
        redirect::may_name_node(payload)
    }

    fn redirect(&self, response: &Record, swap: &mut dyn FnMut(&Authority) -> Option<Authority>) -> Option<Value> {
        redirect::swap_nodes(response, swap)
    }
}
