//! Makes Shadowverse a [`Game`], by implementing the codec and registering what it provides to other modules.

use std::sync::Arc;

use anyhow::Context;
use serde_json::Value;

use super::{
    api, battle_node, checks, community,
    identity::{self, Udid},
    node_address,
    protocol_names_and_hosts::{API, API_HOST, CDN_HOST, NODE, PORTAL_HOST},
    replay, secrets,
    session_decoder::{self, ShadowverseReader},
    timeline, value_explanations,
};
use crate::{
    analyse::GameChecks,
    decode::{self, Codec, DecodeError, Game, SessionDecoder, layers::LayerTrace},
    export::{FileFormat, GameFormats},
    games::user_supplied_keys::Keys,
    import::{RowFormat, RowReader},
    model::{Authority, HostPattern, HttpHead, Json, JsonRef, Layer, Record},
    present::{
        Presenter,
        battle::{Battle, CardNames},
    },
    proxy::NodeFollower,
    replay::ReplayAdapter,
};

/// Shadowverse, with the user's keys.
#[derive(Default)]
pub struct Shadowverse {
    /// The UDID from `--key`, for a request whose headers name none.
    udid: Option<Udid>,
}

impl Shadowverse {
    /// Takes `shadowverse.udid` from the user's keys, if it is there.
    pub fn new(keys: &Keys) -> anyhow::Result<Self> {
        let Some(text) = keys.get("shadowverse.udid") else { return Ok(Self::default()) };
        let udid = Udid::new(text).context("shadowverse.udid is too short to be a UDID")?;
        Ok(Self { udid: Some(udid) })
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
        Box::new(ShadowverseReader::new(self.udid.clone()))
    }

    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
        if record.protocol == API {
            return api::encode(record, body);
        }
        let event = record.event.as_deref().unwrap_or_default();
        battle_node::encode(event, body, &decode::original_payload(record))
    }

    fn describe(&self, record: &mut Record) {
        if record.protocol == API {
            api::describe(record);
        } else {
            battle_node::describe(record);
        }
    }

    fn response_layers(&self, request: &Record) -> Vec<Layer> {
        api::response_layers(api::is_encrypted(request)).into()
    }

    fn read_loose(&self, payload: &[u8], trace: &mut LayerTrace) -> Option<Result<Json, DecodeError>> {
        if let Some(header) = identity::decode_loose(payload, trace) {
            return Some(Ok(header));
        }
        if let Some(message) = battle_node::decode_loose(payload, trace) {
            return Some(Ok(message));
        }
        api::decode_loose(payload, self.udid.as_ref(), trace)
    }
}

impl Presenter for Shadowverse {
    fn summary(&self, record: &Record) -> Option<String> {
        if record.protocol == API {
            value_explanations::summarize_call(record)
        } else {
            timeline::summarize_message(record)
        }
    }

    fn explain(&self, record: &Record, path: &[&str], value: JsonRef) -> Option<String> {
        value_explanations::explain_value(record, path, value)
    }

    fn unpack(&self, path: &[&str], value: JsonRef) -> Option<Result<Json, DecodeError>> {
        value_explanations::unpack_card_master(path, value)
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
        node_address::resembles_call(request)
    }

    /// The response to any API call may name a battle node, since a battle to recover can come up anywhere.
    fn may_redirect(&self, request: &HttpHead, payload: &[u8]) -> bool {
        session_decoder::is_api_call(request, payload, || Authority::from_url(&request.url).unwrap_or_default().host)
    }

    fn may_name_server(&self, payload: &[u8]) -> bool {
        node_address::may_name_node(payload)
    }

    fn redirect(&self, response: &Record, swap: &mut dyn FnMut(&Authority) -> Option<Authority>) -> Option<Value> {
        node_address::replace_node_addresses(response, swap)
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
