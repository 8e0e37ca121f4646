//! One API body, both ways: a request is the envelope's bytes, and a response their base64.

use std::borrow::Cow;

use super::{
    codes,
    envelope::{self, Envelope},
    identity::Udid,
};
use crate::{
    decode::{
        self, DecodeError,
        layers::{
            LayerTrace,
            aes::{self, Iv},
            from_base64, msgpack, plain, to_base64,
        },
    },
    model::{Body, Dir, Json, JsonRef, JsonType, Layer, Record},
};

/// The length of an encrypted `viewer_id`: one block and a key, as base64.
const ENCRYPTED_ID_LEN: usize = 64;

/// The name of a call: its URL path without the base.
pub(super) fn endpoint(path: &str) -> &str {
    let after = |base| Some(path.split_once(base)?.1);
    after("/shadowverse/").or_else(|| after("/game_api/")).unwrap_or(path).trim_start_matches('/')
}

/// All that can be read of a request or a response with no IV. If it is encrypted, its first block is noise.
pub(super) fn decrypt_without_iv(payload: &[u8]) -> Cow<'_, [u8]> {
    let bytes = from_base64(payload).map_or(Cow::Borrowed(payload), Cow::Owned);
    Envelope::new(&bytes).map(Envelope::into_bytes).map_or(bytes, Cow::Owned)
}

/// A body, and the UDID that opened it or its `viewer_id`.
pub(super) struct DecodedBody {
    pub(super) body: Json,
    pub(super) udid: Option<Udid>,
}

pub(super) enum DecryptError {
    /// No IV that is known or can be worked out fits. The body is there if only its `viewer_id` is closed.
    NeedsUdid(Option<Json>),
    Broken(DecodeError),
}

impl From<DecodeError> for DecryptError {
    fn from(fault: DecodeError) -> Self {
        Self::Broken(fault)
    }
}

impl From<DecryptError> for DecodeError {
    fn from(unread: DecryptError) -> Self {
        let why = "the IV comes from the UDID, which was never seen; give it with --key shadowverse.udid=UDID";
        if let DecryptError::Broken(fault) = unread { fault } else { DecodeError::new(Layer::Aes, why) }
    }
}

/// Whose message it may be.
#[derive(Clone, Copy, Default)]
pub(super) struct UdidCandidates<'a> {
    /// The headers say so.
    pub(super) named: Option<&'a Udid>,
    pub(super) others: &'a [Udid],
}

pub(super) fn decode(
    payload: &[u8],
    dir: Dir,
    senders: UdidCandidates,
    trail: &mut LayerTrace,
) -> Result<DecodedBody, DecryptError> {
    let unwrapped = (dir == Dir::Down && !plain::starts_like_json(payload)).then(|| from_base64(payload));
    let bytes = match &unwrapped {
        Some(Ok(bytes)) => {
            trail.push(Layer::Base64, bytes);
            bytes
        }
        Some(Err(fault)) if str::from_utf8(payload).is_ok() => return Err(fault.clone().into()),
        _ => payload,
    };
    // Ciphertext starts like a container one time in seven, and now and then it even parses.
    let is_container = plain::starts_like_json(bytes) || msgpack::starts_like_container(bytes);
    let unless_sealed = |trail: &mut LayerTrace| match plain::decode_json_or_msgpack(bytes, trail)? {
        body if envelope::has_valid_padding(bytes) && !has_named_fields(body.node()) => {
            Err(DecodeError::new(Layer::Msgpack, "it is ciphertext"))
        }
        body => Ok(body),
    };
    let unencrypted = is_container.then(|| trail.attempt(unless_sealed));
    match (unencrypted, Envelope::new(bytes)) {
        (Some(Ok(body)), _) if dir == Dir::Up && nested_viewer_id(&body).is_some() => {
            let mut udids = senders.named.into_iter().chain(senders.others);
            let opened = udids.find_map(|udid| {
                Some(DecodedBody { body: decrypt_viewer_id(&body, udid.iv(), trail)?, udid: Some(udid.clone()) })
            });
            opened.ok_or(DecryptError::NeedsUdid(Some(body)))
        }
        (Some(Ok(body)), _) => Ok(DecodedBody { body, udid: senders.named.cloned() }),
        (_, Ok(envelope)) => open(envelope, dir, senders, trail),
        (Some(Err(fault)), Err(_)) if !bytes.len().is_multiple_of(16) => Err(fault.into()),
        (_, Err(fault)) => Err(fault.into()),
    }
}

fn open(
    mut envelope: Envelope,
    dir: Dir,
    senders: UdidCandidates,
    trail: &mut LayerTrace,
) -> Result<DecodedBody, DecryptError> {
    let opened = |body, udid: &Udid| DecodedBody { body, udid: Some(udid.clone()) };
    let mut fault = None;
    if let Some(udid) = senders.named {
        match trail.attempt(|trail| envelope.read(udid.iv(), trail)) {
            Ok(body) => return Ok(opened(decrypt_viewer_id(&body, udid.iv(), trail).unwrap_or(body), udid)),
            Err(found) if found.layer == Layer::Aes => fault = Some(found),
            // A wrong IV passes the padding check, and shows only in the layer below.
            Err(DecodeError { layer, why, .. }) => {
                fault = Some(DecodeError::new(layer, format!("{why}; or else it is encrypted for another UDID")))
            }
        }
    }
    let possible = envelope.possible_ivs();
    // A wrong IV can parse by luck, so a guess must also give what every body of that direction has.
    let mut guess = |iv: &Iv, trail: &mut LayerTrace| {
        let guessed = trail.attempt(|trail| {
            let body = envelope.read(iv, trail).map_err(drop)?;
            match dir {
                Dir::Up if nested_viewer_id(&body).is_some() => decrypt_viewer_id(&body, iv, trail).ok_or(()),
                Dir::Up => body.node().get("viewer_id").map(|_| body.clone()).ok_or(()),
                Dir::Down => result_code(body.node()).map(|_| body.clone()).ok_or(()),
            }
        });
        guessed.ok()
    };
    if let Some(found) = senders.others.iter().find_map(|udid| Some(opened(guess(udid.iv(), trail)?, udid))) {
        return Ok(found);
    }
    let mut fitting: Vec<(Iv, _)> = (possible.into_iter())
        .filter_map(|iv| Some((iv, likelihood(guess(&iv, &mut LayerTrace::default())?.node()))))
        .collect();
    let likeliest = fitting.iter().map(|&(_, likelihood)| likelihood).max();
    fitting.retain(|&(_, likelihood)| Some(likelihood) == likeliest);
    if let [(iv, _)] = fitting[..]
        && let Some(body) = guess(&iv, trail)
    {
        return Ok(DecodedBody { body, udid: Udid::from_iv(&iv) });
    }
    Err(fault.map_or(DecryptError::NeedsUdid(None), DecryptError::Broken))
}

/// Ranks the readings of a response that several IVs give. Under a wrong one, `{"sid": ""}` parses as
/// `{"s": 105, 100: ""}`, whose second key is no word, or a key slips into or out of `data_headers`.
fn likelihood(body: JsonRef) -> [bool; 4] {
    let Some(headers) = body.get("data_headers") else { return [false; 4] };
    [
        has_named_fields(headers),
        headers.get("servertime").is_some(),
        body.get("data").is_some(),
        body.entries().count() == 2,
    ]
}

/// Whether it is an object whose keys are words, as noise that parses by luck is not.
fn has_named_fields(node: JsonRef) -> bool {
    let is_word = |key: &str| key.starts_with(|first: char| first.is_ascii_alphabetic());
    node.json_type() == JsonType::Object && node.entries().all(|(key, _)| is_word(&key))
}

/// A request's `viewer_id`, where it is encrypted again.
fn nested_viewer_id(body: &Json) -> Option<JsonRef<'_>> {
    // The search is far quicker than a walk through a large response, which has none.
    body.node().descendants("viewer_id").find(|id| id.text().len() >= ENCRYPTED_ID_LEN)?;
    body.node().get("viewer_id").filter(|id| id.json_type() == JsonType::String && id.text().len() >= ENCRYPTED_ID_LEN)
}

pub(super) fn decrypt_viewer_id(body: &Json, iv: &Iv, trail: &mut LayerTrace) -> Option<Json> {
    let nested = nested_viewer_id(body)?;
    let sealed = from_base64(nested.as_str()?.as_bytes()).ok()?;
    let id = String::from_utf8(envelope::decrypt(&sealed, iv).ok()?).ok().filter(|id| id.parse::<i64>().is_ok())?;
    let details = [("field", &b"viewer_id"[..]), ("key", &sealed[sealed.len() - 32..]), ("IV", iv)];
    trail.push_with_details(Layer::Field, id.as_bytes(), &details);
    Some(body.replace(nested, &Json::from_serialize(&id)))
}

/// Where a response starts with `data`, its start gives too little of the IV away. But its headers then come last
/// and can be read, and the `viewer_id` in them is what its request holds encrypted under the same IV.
pub(super) fn recover_udid(request: &[u8], response: &[u8]) -> Option<Udid> {
    let (request, response) = (decrypt_without_iv(request), decrypt_without_iv(response));
    // Either key may start in the first block. So this goes by the end of one, and by the length before the other's value.
    let headers = &response[memchr::memmem::rfind(&response, b"ders")? + 4..];
    let headers = msgpack::decode(aes::unpad(headers).ok()?, &mut LayerTrace::default()).ok()?;
    let viewer_id = headers.node().get("viewer_id")?.scalar_text()?;
    memchr::memchr_iter(ENCRYPTED_ID_LEN as u8, &request).find_map(|length| {
        let sealed = from_base64(request[length + 1..].get(..ENCRYPTED_ID_LEN)?).ok()?;
        Udid::from_iv(&Envelope::new(&sealed).ok()?.iv_for(viewer_id.as_bytes())?)
    })
}

pub(super) fn encrypt_viewer_id(id: &str, iv: &Iv) -> String {
    to_base64(&envelope::encrypt(id.as_bytes(), iv))
}

/// The deck portal's calls are not encrypted.
pub(super) fn is_portal(endpoint: &str) -> bool {
    matches!(endpoint, "deck" | "deck_code")
}

/// Raw or as base64, a request or a response.
pub(super) fn read_loose(
    payload: &[u8],
    udid: Option<&Udid>,
    trail: &mut LayerTrace,
) -> Option<Result<Json, DecodeError>> {
    let envelope = Envelope::new(payload).ok().filter(|_| envelope::has_valid_padding(payload))?;
    let is_request = envelope.contains("steam_") || !envelope.contains("result_code");
    let senders = UdidCandidates { named: udid, others: &[] };
    Some(match open(envelope, if is_request { Dir::Up } else { Dir::Down }, senders, trail) {
        Ok(opened) => Ok(opened.body),
        Err(unread) => read_masked(payload, trail).ok_or_else(|| unread.into()),
    })
}

/// A response that starts with `data`, but for the letters that nothing in it gives away. It is for a person to
/// read: in a record, a key that is not whole would get past the scrubber.
fn read_masked(payload: &[u8], trail: &mut LayerTrace) -> Option<Json> {
    let mut envelope = Envelope::new(payload).ok()?;
    let mut readings = envelope.masked_readings();
    let is_word = |key: &str| key.starts_with(|first: char| first == '?' || first.is_ascii_alphabetic());
    let has_words = |body: JsonRef| body.get("data").is_some_and(|data| data.entries().all(|(key, _)| is_word(&key)));
    readings.retain(|body| likelihood(body.node()) == [true; 4] && has_words(body.node()));
    let [body] = readings.try_into().ok()?;
    trail.push_with_details(
        Layer::Aes,
        &envelope.into_bytes(),
        &[("IV (each ? is a letter that it hides)", b"unknown")],
    );
    trail.push(Layer::Msgpack, body.as_bytes());
    Some(body)
}

/// A record with no layers is written as the game writes it.
pub(super) fn encode(record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
    let usual: &[Layer] = match record.dir {
        Dir::Up if is_portal(&record.name) => &[Layer::Msgpack],

        Dir::Up => &[Layer::Aes, Layer::Msgpack, Layer::Field],
        Dir::Down => response_layers(!is_portal(&record.name)),
    };
    let layers =
        if record.layers.is_empty() && body.node().json_type() == JsonType::Object { usual } else { &record.layers };
    let udid = record.key.as_deref().and_then(Udid::new);
    let iv = || {
        udid.as_ref().map(Udid::iv).ok_or_else(|| DecodeError::new(Layer::Aes, "there is no UDID to encrypt it for"))
    };
    let original = original_plaintext(record, udid.as_ref()).unwrap_or_default();

    let field = (record.dir == Dir::Up).then(|| body.node().get("viewer_id")).flatten();
    let viewer_id = field.and_then(JsonRef::scalar_text).unwrap_or_default();
    let mut nested = None;
    if let Some(field) = field.filter(|_| layers.contains(&Layer::Field) && viewer_id.parse::<i64>().is_ok()) {
        let iv = iv()?;
        let sealed = viewer_id_as_sent(&original, &viewer_id, iv);
        nested = Some(
            body.replace(field, &sealed.unwrap_or_else(|| Json::from_serialize(&encrypt_viewer_id(&viewer_id, iv)))),
        );
    }
    let body = nested.as_ref().unwrap_or(body);
    let mut payload = if layers.contains(&Layer::Msgpack) {
        let style = msgpack::Style { wide: record.dir == Dir::Up, ..msgpack::Style::from_layers(layers) };
        msgpack::rewrite(&original, body.node(), style)
    } else {
        plain::rewrite(&original, plain::UTF8_TEXT, body, layers)?
    };
    if let (Some(http), Some(udid)) = (&mut record.http, udid.as_ref().filter(|udid| udid.is_complete()))
        && http.header("PARAM").is_some()
    {
        http.replace_header("PARAM", Some(&udid.param(http.path(), &payload, &viewer_id)));
    }
    if layers.contains(&Layer::Aes) {
        payload = envelope::encrypt(&payload, iv()?);
    }
    Ok(if layers.contains(&Layer::Base64) { to_base64(&payload).into_bytes() } else { payload })
}

/// The msgpack or JSON that a record's bytes hold.
fn original_plaintext(record: &Record, udid: Option<&Udid>) -> Option<Vec<u8>> {
    let payload = decode::original_payload(record);
    let bytes = if record.layers.contains(&Layer::Base64) { from_base64(&payload).ok()? } else { payload.into() };
    if !record.layers.contains(&Layer::Aes) {
        return Some(bytes);
    }
    let mut envelope = Envelope::new(&bytes).ok()?;
    let body = record.body.json()?;
    let keys = |body: &Json| Json::from_serialize(&body.node().entries().map(|(key, _)| key).collect::<Vec<_>>());
    let is_whole = |plaintext: &[u8]| {
        plain::decode_json_or_msgpack(plaintext, &mut LayerTrace::default())
            .is_ok_and(|read| read == *body || keys(&read) == keys(body))
    };
    if let Some(plaintext) = udid.and_then(|udid| envelope.with_iv(udid.iv()).ok())
        && is_whole(plaintext)
    {
        return Some(plaintext.to_vec());
    }

    // A scrub or a replay has given the record another UDID. Only the first block depends on that, and the old body
    // tells what it was. Any text of the right length will do for an encrypted `viewer_id`.
    let sealed_id = body.node().get("viewer_id").filter(|_| record.layers.contains(&Layer::Field));
    let sent = match sealed_id {
        Some(id) => body.replace(id, &Json::from_serialize(&"A".repeat(ENCRYPTED_ID_LEN))),
        None => body.clone(),
    };
    let is_request = record.dir == Dir::Up;
    for wide in [is_request, !is_request] {
        let guess = match record.layers.contains(&Layer::Msgpack) {
            true => {
                msgpack::encode(sent.node(), msgpack::Style { wide, ..msgpack::Style::from_layers(&record.layers) })
            }
            false => sent.as_bytes().to_vec(),
        };
        let plaintext = envelope.with_first_block(guess.first_chunk()?).ok()?;
        if is_whole(plaintext) {
            return Some(plaintext.to_vec());
        }
    }
    None
}

/// The encrypted `viewer_id` of a request's plaintext, if it holds that id under that IV.
fn viewer_id_as_sent(plaintext: &[u8], viewer_id: &str, iv: &Iv) -> Option<Json> {
    let sent = plain::decode_json_or_msgpack(plaintext, &mut LayerTrace::default()).ok()?;
    let opened = decrypt_viewer_id(&sent, iv, &mut LayerTrace::default())?;
    (opened.node().get("viewer_id")?.scalar_text()? == viewer_id).then_some(nested_viewer_id(&sent)?.into())
}

pub(super) fn is_encrypted(request: &Record) -> bool {
    request.layers.contains(&Layer::Aes) || request.undecoded.is_some()
}

/// A request that was not encrypted gets a response that is not.
pub(super) fn response_layers(is_encrypted: bool) -> &'static [Layer] {
    if is_encrypted { &[Layer::Base64, Layer::Aes, Layer::Msgpack] } else { &[Layer::Base64, Layer::Msgpack] }
}

/// Of a response to `do_matching`.
pub(super) fn matching_state(response: &Record) -> Option<i64> {
    response.name.ends_with("do_matching").then(|| response.node().get("data")?.get("matching_state")?.as_integer())?
}

/// The viewer id that a response tells its client to use.
pub(super) fn assigned_viewer_id(response: JsonRef<'_>) -> Option<JsonRef<'_>> {
    let headers = response.get("data_headers")?;
    response.descendants("rewrite_viewer_id").chain(headers.get("viewer_id")).find(|id| id.as_integer() > Some(0))
}

pub(super) fn result_code(response: JsonRef) -> Option<i64> {
    response.get("data_headers")?.get("result_code")?.as_integer()
}

pub(super) fn describe(record: &mut Record) {
    if let Some(http) = &record.http {
        record.name = endpoint(http.path()).into();
    }
    let body = record.node();
    let id = |id: JsonRef| {
        id.scalar_text().filter(|id| !matches!(&**id, "" | "0" | "null") && id.len() < 64).map(String::from)
    };
    let battle =
        body.descendants("battle_id").next().and_then(|_| id(body.get("data").unwrap_or(body).get("battle_id")?));
    let player = if record.dir == Dir::Up { body.get("viewer_id").and_then(id) } else { None };
    let failure = match result_code(body) {
        _ if record.dir == Dir::Up || record.undecoded.is_some() => None,
        Some(code) => codes::api_failure(code),
        None if record.body == Body::None => Some("empty answer".into()),
        None if body.text() == "{}" => Some("bare {}".into()),
        None => None,
    };
    record.battle = battle.or(record.battle.take());
    record.player = player.or(record.player.take());
    record.failure = record.failure.take().or(failure);
}
