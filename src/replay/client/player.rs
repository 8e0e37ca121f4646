//! One replayed player: the steps that it has left, and the ids, cookies and `--set` values that it sends.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use foldhash::HashSet;
use indexmap::IndexMap;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    http_client::HttpClient,
    id_map::{IdMap, set_keeping_type},
    options::ClientOptions,
    target::Target,
};
use crate::{
    model::{Dir, HttpHead, JsonRef, Record, text},
    net,
    replay::{AccountSetup, ClientAccount, PlainAdapter, ReplayAdapter, Script},
};

/// The `name=value` of each cookie, by its name.
type CookieJar = IndexMap<Vec<u8>, Vec<u8>>;

/// One recorded player's steps, and its live client. In a match, the opponent's client may be the one to take them.
pub(super) struct Player {
    /// The positions in the plan of the steps that are still to be played.
    pub(super) remaining_steps: VecDeque<usize>,
    /// When the player began its current step.
    pub(super) step_started: Instant,
    /// When the player repeats a call whose response said to try again.
    pub(super) retry_at: Option<Instant>,
    /// The recorded socket that the player's steps opened last.
    pub(super) latest_recorded_socket: Option<usize>,
    /// The socket that the live client opened last.
    pub(super) latest_live_socket: Option<usize>,
    pub(super) http_client: HttpClient,
    pub(super) account: Box<dyn ClientAccount>,
    /// The player's `--set` values, with names in lower case.
    fields: Vec<(String, String)>,
    /// The cookies that the live server has set.
    cookies: CookieJar,
}

impl Player {
    /// Returns one player for each of a script's seats.
    pub(super) fn for_each_seat(script: &Script, options: &ClientOptions) -> Result<Vec<Self>> {
        check_field_names(script, options)?;
        let tls = net::client_config(&options.trusted)?;
        let mut records_by_seat: Vec<Vec<&Record>> = vec![Vec::new(); script.players.len()];
        for step in &script.steps {
            records_by_seat[step.seat].extend(step.records());
        }

        let mut players = Vec::new();
        let mut named_players = 0;
        for (recorded, name) in records_by_seat.iter().zip(&script.players) {
            let game = recorded.iter().find_map(|record| script.games.of(record));
            let adapter = game.and_then(|game| game.extension::<dyn ReplayAdapter>()).unwrap_or(&PlainAdapter);
            let fields = fields_for_player(named_players, options, adapter);
            let is_secure = options.target.is_secure();
            let setup = AccountSetup { seat: named_players, recorded, fields: &fields, is_secure };
            players.push(Self {
                remaining_steps: VecDeque::new(),
                step_started: Instant::now(),
                retry_at: None,
                latest_recorded_socket: None,
                latest_live_socket: None,
                http_client: HttpClient::new(tls.clone()),
                account: adapter.new_account(&setup)?,
                cookies: CookieJar::new(),
                fields,
            });
            // Traffic that is nobody's, such as downloads, takes no player's values.
            if name.is_some() {
                named_players += 1;
            }
        }
        Ok(players)
    }

    /// Returns a recorded message as this player sends it now, and its new body, which is not encoded yet.
    pub(super) fn adapt(
        &mut self,
        script: &Script,
        target: &Target,
        ids: &IdMap,
        recorded: &Record,
    ) -> (Record, Value) {
        let adapter = script.adapter(recorded);
        let mut body = recorded.node().value();
        ids.replace(adapter, "", &mut body);
        for (field, value) in &self.fields {
            set_field(&mut body, field, value);
        }

        let mut message = recorded.clone();
        if let Some(head) = &mut message.http {
            *head = self.with_live_ids(adapter, ids, head);
            head.set_url(target.url_for(head, adapter.endpoint(head)));
            for (field, value) in &self.fields {
                head.replace_header(field, Some(value));
            }
        }
        self.account.prepare(&mut message, &mut body);
        (message, body)
    }

    /// Returns a recorded head with the live server's ids and cookies. All its other bytes stay as they were.
    fn with_live_ids(&self, adapter: &dyn ReplayAdapter, ids: &IdMap, recorded: &HttpHead) -> HttpHead {
        let mut headers: Vec<(&[u8], Vec<u8>)> = Vec::new();
        for (name, value) in recorded.raw_headers() {
            headers.push((name, ids.replace_in_bytes(adapter, str::from_utf8(name).unwrap_or_default(), value)));
        }
        // HTTP/2 may have a line for each cookie, which HTTP/1 does not allow.
        let has_split_cookies = recorded.is_http2() && recorded.raw_header_values("cookie").count() > 1;
        if !self.cookies.is_empty() || has_split_cookies {
            self.merge_cookies(&mut headers);
        }

        // The URL counts where it disagrees with the request line, as after an edit of a fixture.
        let mut with_url = recorded.clone();
        with_url.set_url(recorded.url.clone());
        let origin = recorded.url.strip_suffix(recorded.target()).unwrap_or(&recorded.url);
        let url = [origin.as_bytes(), &ids.replace_in_bytes(adapter, "", with_url.raw_target())].concat();
        HttpHead::request_from_bytes(&recorded.method, &url, headers)
    }

    /// Replaces the `Cookie` headers with one, in which the live cookies override the recorded ones.
    fn merge_cookies(&self, headers: &mut Vec<(&[u8], Vec<u8>)>) {
        let is_cookie = |(name, _): &(&[u8], Vec<u8>)| name.eq_ignore_ascii_case(b"cookie");
        let position = headers.iter().position(is_cookie).unwrap_or(headers.len());
        let mut cookies = CookieJar::new();
        for (_, line) in headers.extract_if(.., |header| is_cookie(header)) {
            for pair in line.split(|&byte| byte == b';') {
                add_cookie(&mut cookies, pair);
            }
        }
        cookies.extend(self.cookies.clone());
        let pairs: Vec<Vec<u8>> = cookies.into_values().collect();
        headers.insert(position, (b"Cookie", pairs.join(&b"; "[..])));
    }

    /// Learns cookies and the account's state from a message of the live server.
    pub(super) fn on_receive(&mut self, message: &Record) {
        if let Some(head) = &message.http {
            for line in head.raw_header_values("set-cookie") {
                let pair = line.split(|&byte| byte == b';').next().unwrap_or_default();
                add_cookie(&mut self.cookies, pair);
            }
        }
        self.account.on_receive(message);
    }
}

/// Stores a cookie's `name=value`. Text without a `=` is ignored.
fn add_cookie(cookies: &mut CookieJar, pair: &[u8]) {
    let pair = pair.trim_ascii();
    if let Some(equals) = memchr::memchr(b'=', pair) {
        cookies.insert(pair[..equals].to_vec(), pair.to_vec());
    }
}

/// Returns the `--set` values of one player, counted from 0. A field's nth value is the nth player's. Its last value
/// serves the remaining players, unless that would make them one account.
fn fields_for_player(player: usize, options: &ClientOptions, adapter: &dyn ReplayAdapter) -> Vec<(String, String)> {
    let mut values_by_field: IndexMap<String, Vec<&String>> = IndexMap::new();
    for (field, value) in &options.set {
        values_by_field.entry(field.to_ascii_lowercase()).or_default().push(value);
    }

    let mut fields = Vec::new();
    for (field, values) in values_by_field {
        let names_account = adapter.account_fields().contains(&field.as_str());
        let shared = if names_account { None } else { values.last() };
        if let Some(value) = values.get(player).or(shared) {
            fields.push((field, value.to_string()));
        }
    }
    fields
}

/// Sets every member of that name, at any depth and in any letter case.
fn set_field(body: &mut Value, field: &str, text: &str) {
    match body {
        Value::Object(members) => {
            for (key, value) in members {
                if key.eq_ignore_ascii_case(field) {
                    set_keeping_type(value, text);
                } else {
                    set_field(value, field, text);
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                set_field(item, field, text);
            }
        }
        _ => {}
    }
}

/// Fails if `--set` names a field that no client sends. A mistyped name would otherwise look like a server that
/// refuses the account.
fn check_field_names(script: &Script, options: &ClientOptions) -> Result<()> {
    if options.set.is_empty() {
        return Ok(());
    }
    let mut names = HashSet::default();
    for record in script.steps.iter().map(|step| &step.record).filter(|record| record.dir == Dir::Up) {
        collect_keys(record.node(), &mut names);
        if let Some(head) = &record.http {
            names.extend(head.headers().map(|(name, _)| name.to_ascii_lowercase()));
        }
        names.extend(script.adapter(record).account_fields().iter().map(|&field| field.to_owned()));
    }

    for (field, _) in &options.set {
        let field = field.to_ascii_lowercase();
        if !names.contains(&field) {
            let closest = text::closest_match(&field, names.iter().map(String::as_str));
            let hint = closest.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
            bail!("--set {field}: the client sends no field or header of that name{hint}");
        }
    }
    Ok(())
}

/// Adds the keys of all objects within `node` to `names`, in lower case.
fn collect_keys(node: JsonRef, names: &mut HashSet<String>) {
    for item in node.items() {
        collect_keys(item, names);
    }
    for (key, value) in node.entries() {
        names.insert(key.to_ascii_lowercase());
        collect_keys(value, names);
    }
}
