//! Shadowverse: its HTTP API and its battle node.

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
mod timeline;

use std::sync::Arc;

use anyhow::Context;
use serde_json::Value;

use self::identity::Udid;
use super::Keys;
use crate::{
    analyse::GameChecks,
    decode::{Codec, DecodeError, Game, SessionDecoder, layers::LayerTrace},
    export::{FileFormat, GameFormats},
    import::{RowFormat, RowReader},
    model::{Authority, HostPattern, HttpHead, Json, JsonRef, Layer, Protocol, Record},
    present::{
        Presenter,
        battle::{Battle, CardNames},
    },
    proxy::NodeFollower,
    replay::ReplayAdapter,
};

pub const API: Protocol = Protocol::from_static("shadowverse-api");
pub const NODE: Protocol = Protocol::from_static("shadowverse-node");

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

impl From<Shadowverse> for Game {
    fn from(shadowverse: Shadowverse) -> Self {
        let shadowverse = Arc::new(shadowverse);
        let mut hosts = Vec::from([API_HOST, CDN_HOST, PORTAL_HOST].map(|host| HostPattern::Exact(host.into())));
        hosts.push(HostPattern::Subdomains("shadowverse.jp".into()));
        Game::new("shadowverse", vec![API, NODE], shadowverse.clone())
            .with_hosts(hosts)
            .with_extension::<dyn Presenter>(shadowverse.clone())
            .with_extension::<dyn NodeFollower>(shadowverse.clone())
            .with_extension::<dyn RowFormat>(shadowverse.clone())
            .with_extension::<dyn GameFormats>(shadowverse)
            .with_extension::<dyn GameChecks>(Arc::new(checks::ShadowverseChecks))
            .with_extension::<dyn ReplayAdapter>(Arc::new(replay::ShadowverseReplay))
            .with_extension(Arc::new(secrets::secrets()))
    }
}

impl Codec for Shadowverse {
    fn session_decoder(&self) -> Box<dyn SessionDecoder> {
        Box::new(reader::ShadowverseReader::new(self.udid.clone()))
    }

    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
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

    fn describe(&self, record: &mut Record) {
        if record.protocol == API { api::describe(record) } else { drop(node::describe(record)) }
    }

    fn response_layers(&self, request: &Record) -> Vec<Layer> {
        api::response_layers(api::is_encrypted(request)).into()
    }

    fn read_loose(&self, payload: &[u8], trail: &mut LayerTrace) -> Option<Result<Json, DecodeError>> {
        (identity::read_loose(payload, trail).or_else(|| node::read_loose(payload, trail)).map(Ok))
            .or_else(|| api::read_loose(payload, self.udid.as_ref(), trail))
    }
}

impl Presenter for Shadowverse {
    fn summary(&self, record: &Record) -> Option<String> {
        if record.protocol == API { explain::summarize_call(record) } else { timeline::summarize_message(record) }
    }

    fn explain(&self, record: &Record, path: &[&str], value: JsonRef) -> Option<String> {
        explain::explain_value(record, path, value)
    }

    fn unpack(&self, path: &[&str], value: JsonRef) -> Option<Result<Json, DecodeError>> {
        explain::unpack_card_master(path, value)
    }

    fn reveal_header(&self, name: &str, value: &str) -> Option<String> {
        secrets::reveal_header(name, value)
    }

    fn battles(&self, records: &[Record], names: &CardNames) -> Vec<Battle> {
        timeline::build_battles(records, names)
    }
}

impl NodeFollower for Shadowverse {
    fn resembles_api_call(&self, request: &HttpHead) -> bool {
        redirect::resembles_call(request)
    }

    /// Any call's response may: a battle to recover can come up anywhere.
    fn may_redirect(&self, request: &HttpHead, payload: &[u8]) -> bool {
        reader::is_api_call(request, payload, || Authority::from_url(&request.url).unwrap_or_default().host)
    }

    fn may_name_server(&self, payload: &[u8]) -> bool {
        redirect::may_name_node(payload)
    }

    fn redirect(&self, response: &Record, swap: &mut dyn FnMut(&Authority) -> Option<Authority>) -> Option<Value> {
        redirect::replace_node_addresses(response, swap)
    }
}

impl RowFormat for Shadowverse {
    fn detect(&self, start: &str) -> Option<Box<dyn RowReader>> {
        community::rows(start, self.udid.as_ref())
    }
}

impl GameFormats for Shadowverse {
    fn formats(&self) -> Vec<FileFormat> {
        community::formats()
    }
}
