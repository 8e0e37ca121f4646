//! One player's client: what it has left to do, and what makes a recorded message its own.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use indexmap::IndexMap;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    ClientOptions,
    http_client::HttpClient,
    id_map::{IdMap, set_keeping_type},
};
use crate::{
    model::{Dir, HttpHead, Json, Record, text},
    replay::{AccountSetup, ClientAccount, PlainAdapter, ReplayAdapter, Script},
};

pub(super) struct Player {
    /// Positions in the plan.
    pub(super) tasks: VecDeque<usize>,
    /// When it began its present task.
    pub(super) since: Instant,
    /// When it repeats a call that was answered with "not yet".
    pub(super) retry: Option<Instant>,
    pub(super) http_client: HttpClient,
    pub(super) account: Box<dyn ClientAccount>,
    fields: Vec<(String, String)>,
    /// The `name=value` of each cookie that the live server has set, by its name.
    cookies: IndexMap<Vec<u8>, Vec<u8>>,
}

impl Player {
    /// One for each seat.
    pub(super) fn all(script: &Script, options: &ClientOptions) -> Result<Vec<Self>> {
        refuse_unknown_fields(script, options)?;
        let mut recorded: Vec<Vec<&Record>> = vec![Vec::new(); script.players.len()];
        script.steps.iter().for_each(|step| recorded[step.seat].extend(step.records()));
        let (tls, mut seat) = (crate::net::client_config(&options.trusted)?, 0);
        let player = |(recorded, name): (&Vec<&Record>, &Option<String>)| {
            let game = recorded.iter().find_map(|record| script.games.of(record));
            let dialect = game.and_then(|game| game.extension::<dyn ReplayAdapter>()).unwrap_or(&PlainAdapter);
            let fields = fields_of(seat, options, dialect);
            let setup = AccountSetup { seat, recorded, fields: &fields, is_secure: options.target.is_secure() };
            // Traffic that is nobody's, such as downloads, takes no player's values.
            seat += usize::from(name.is_some());
            Ok(Self {
                tasks: VecDeque::new(),
                since: Instant::now(),
                retry: None,
                http_client: HttpClient::new(tls.clone()),
                account: dialect.new_account(&setup)?,
                cookies: IndexMap::new(),
                fields,
            })
        };
        recorded.iter().zip(&script.players).map(player).collect()
    }

    /// A recorded message as this player sends it now, and its body.
    pub(super) fn adapt(
        &mut self,
        script: &Script,
        options: &ClientOptions,
        ids: &IdMap,
        recorded: &Record,
    ) -> (Record, Json) {
        let (dialect, mut message, mut body) = (script.dialect(recorded), recorded.clone(), recorded.node().value());
        ids.replace(dialect, "", &mut body);
        self.fields.iter().for_each(|(field, value)| set(&mut body, field, value));
        if let Some(http) = &mut message.http {
            *http = self.with_live_ids(dialect, ids, http);
            http.set_url(options.target.url_for(http, dialect.endpoint(http)));
            self.fields.iter().for_each(|(field, value)| http.replace_header(field, Some(value)));
        }
        self.account.prepare(&mut message, &mut body);
        (message, Json::from_serialize(&body))
    }

    /// A recorded head with the live server's ids and cookies. All its other bytes stay as they were.
    fn with_live_ids(&self, dialect: &dyn ReplayAdapter, ids: &IdMap, recorded: &HttpHead) -> HttpHead {
        let mut headers: Vec<(&[u8], Vec<u8>)> = Vec::new();
        for (name, value) in recorded.raw_headers() {
            headers.push((name, ids.replace_in_bytes(dialect, str::from_utf8(name).unwrap_or_default(), value)));
        }
        if !self.cookies.is_empty() {
            let is_cookie = |(name, _): &(&[u8], Vec<u8>)| name.eq_ignore_ascii_case(b"cookie");
            let position = headers.iter().position(is_cookie).unwrap_or(headers.len());
            let mut cookies = IndexMap::new();
            for (_, line) in headers.extract_if(.., |header| is_cookie(header)) {
                cookies.extend(line.split(|&byte| byte == b';').filter_map(cookie));
            }
            cookies.extend(self.cookies.clone());
            headers.insert(position, (b"Cookie", cookies.into_values().collect::<Vec<_>>().join(&b"; "[..])));
        }

        // The URL counts where it disagrees with the request line, as after an edit of a fixture.
        let mut line = recorded.clone();
        line.set_url(recorded.url.clone());
        let origin = recorded.url.strip_suffix(recorded.target()).unwrap_or(&recorded.url);
        let url = [origin.as_bytes(), &ids.replace_in_bytes(dialect, "", line.raw_target())].concat();
        HttpHead::request_from_bytes(&recorded.method, &url, headers)
    }

    pub(super) fn heard(&mut self, message: &Record) {
        for line in message.http.iter().flat_map(|http| http.raw_header_values("set-cookie")) {
            self.cookies.extend(line.split(|&byte| byte == b';').next().and_then(cookie));
        }
        self.account.on_receive(message);
    }
}

/// A cookie's name, and the whole of its `name=value`.
fn cookie(pair: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let pair = pair.trim_ascii();
    let equals = memchr::memchr(b'=', pair)?;
    Some((pair[..equals].to_vec(), pair.to_vec()))
}

/// A field's nth value is the nth player's. Its last serves the rest, unless that would make them one account.
fn fields_of(seat: usize, options: &ClientOptions, dialect: &dyn ReplayAdapter) -> Vec<(String, String)> {
    let mut values: IndexMap<String, Vec<&String>> = IndexMap::new();
    options.set.iter().for_each(|(field, value)| values.entry(field.to_ascii_lowercase()).or_default().push(value));
    let own = |(field, values): (String, Vec<&String>)| {
        let shared = values.last().filter(|_| !dialect.account_fields().contains(&field.as_str()));
        Some((field, values.get(seat).or(shared)?.to_string()))
    };
    values.into_iter().filter_map(own).collect()
}

fn set(body: &mut Value, field: &str, text: &str) {
    match body {
        Value::Object(entries) => {
            for (key, value) in entries {
                if key.eq_ignore_ascii_case(field) { set_keeping_type(value, text) } else { set(value, field, text) }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| set(item, field, text)),
        _ => {}
    }
}

/// A mistyped name would otherwise look like a server that refuses the account.
fn refuse_unknown_fields(script: &Script, options: &ClientOptions) -> Result<()> {
    fn collect(node: crate::model::JsonRef, names: &mut foldhash::HashSet<String>) {
        node.items().for_each(|item| collect(item, names));
        for (key, value) in node.entries() {
            names.insert(key.to_ascii_lowercase());
            collect(value, names);
        }
    }
    let mut names = foldhash::HashSet::default();
    for record in
        script.steps.iter().map(|step| &step.record).filter(|record| record.dir == Dir::Up && !options.set.is_empty())
    {
        collect(record.node(), &mut names);
        names.extend(record.http.iter().flat_map(|http| http.headers()).map(|(name, _)| name.to_ascii_lowercase()));
        names.extend(script.dialect(record).account_fields().iter().map(|&field| field.to_owned()));
    }
    if let Some(field) =
        options.set.iter().map(|(field, _)| field.to_ascii_lowercase()).find(|field| !names.contains(field))
    {
        let hint =
            text::closest_match(&field, names.iter().map(String::as_str)).map(|near| format!("; did you mean {near}?"));
        bail!("--set {field}: the client sends no field or header of that name{}", hint.unwrap_or_default());
    }
    Ok(())
}
