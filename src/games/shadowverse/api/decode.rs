//! Decodes an API body. Its IV comes from the client's UDID, so where that is unknown, this searches for the IV.

use std::{borrow::Cow, sync::LazyLock};

use super::{
    body_layers,
    record_labelling::result_code,
    viewer_id::{self, ENCRYPTED_ID_LEN, decrypt_viewer_id},
};
use crate::{
    decode::{
        DecodeError,
        layers::{
            Buffer, ByteLayer, Chain, LayerTrace, MessageContext,
            aes::{self, BLOCK_BYTES, Iv},
            base64::Base64,
            from_base64, msgpack, plain,
        },
    },
    games::shadowverse::{
        envelope::{self, Envelope},
        identity::Udid,
    },
    model::{Dir, Json, JsonRef, JsonType, Layer},
};

/// Decodes an encrypted body that has no base64 around it. Decoding is the same in both directions.
static ENCRYPTED_BODY: LazyLock<Chain> = LazyLock::new(|| body_layers::chain(&[Layer::Aes], Dir::Up));

/// A decoded body, and the UDID that decrypted it or its `viewer_id`.
pub(crate) struct DecodedBody {
    pub(crate) body: Json,
    pub(crate) udid: Option<Udid>,
}

/// Why an API body could not be decoded.
pub(crate) enum DecryptError {
    /// No IV that is known or can be worked out fits. It holds the body if only the `viewer_id` is still encrypted.
    NeedsUdid(Option<Json>),
    /// The body is damaged, or is not encrypted for the UDID that its headers name.
    Broken(DecodeError),
}

impl From<DecodeError> for DecryptError {
    fn from(error: DecodeError) -> Self {
        Self::Broken(error)
    }
}

impl From<DecryptError> for DecodeError {
    fn from(error: DecryptError) -> Self {
        match error {
            DecryptError::Broken(error) => error,
            DecryptError::NeedsUdid(_) => DecodeError::new(
                Layer::Aes,
                "the IV comes from the UDID, which was never seen; give it with --key shadowverse.udid=UDID",
            ),
        }
    }
}

/// The UDIDs for which a message may be encrypted.
#[derive(Clone, Copy, Default)]
pub(crate) struct UdidCandidates<'a> {
    /// The UDID that the message's headers, or those of its request, point to.
    pub(crate) named: Option<&'a Udid>,
    /// The other UDIDs that the session has seen.
    pub(crate) others: &'a [Udid],
}

/// Decodes the body of a request or a response, whether or not it is encrypted.
pub(crate) fn decode(
    payload: &[u8],
    dir: Dir,
    udids: UdidCandidates,
    trace: &mut LayerTrace,
) -> Result<DecodedBody, DecryptError> {
    let bytes = remove_base64(payload, dir, trace)?;

    if plain::starts_like_json(&bytes) || msgpack::starts_like_container(&bytes) {
        match trace.attempt(|trace| decode_unencrypted(&bytes, trace)) {
            Ok(body) => return decrypt_only_viewer_id(body, dir, udids, trace),
            // Bytes that are not whole blocks cannot be ciphertext, so the parser's error is the one to report.
            Err(error) if !bytes.len().is_multiple_of(BLOCK_BYTES) => return Err(error.into()),
            Err(_) => {}
        }
    }
    decrypt(&bytes, dir, udids, trace)
}

/// Removes a response's base64. A request, a response in JSON and a binary response have none.
fn remove_base64<'a>(payload: &'a [u8], dir: Dir, trace: &mut LayerTrace) -> Result<Buffer<'a>, DecodeError> {
    if dir == Dir::Up || plain::starts_like_json(payload) {
        return Ok(payload.into());
    }
    match Base64.decode(payload.into(), &MessageContext::default(), trace) {
        Err(_) if str::from_utf8(payload).is_err() => Ok(payload.into()),
        decoded => decoded,
    }
}

fn decode_unencrypted(bytes: &[u8], trace: &mut LayerTrace) -> Result<Json, DecodeError> {
    let body = plain::decode_json_or_msgpack(bytes, trace)?;
    // Ciphertext starts like a container one time in seven, and now and then it even parses.
    if envelope::has_valid_padding(bytes) && !has_named_fields(body.node()) {
        return Err(DecodeError::new(Layer::Msgpack, "it is ciphertext"));
    }
    Ok(body)
}

/// Finishes a body that was not encrypted. A request's `viewer_id` may still be.
fn decrypt_only_viewer_id(
    body: Json,
    dir: Dir,
    udids: UdidCandidates,
    trace: &mut LayerTrace,
) -> Result<DecodedBody, DecryptError> {
    if dir == Dir::Down || viewer_id::find_encrypted(&body).is_none() {
        return Ok(DecodedBody { body, udid: udids.named.cloned() });
    }
    for udid in udids.named.into_iter().chain(udids.others) {
        if let Some(body) = decrypt_viewer_id(&body, udid.iv(), trace) {
            return Ok(DecodedBody { body, udid: Some(udid.clone()) });
        }
    }
    Err(DecryptError::NeedsUdid(Some(body)))
}

/// Decrypts a body with the named UDID's IV, or else with any other IV that fits.
fn decrypt(bytes: &[u8], dir: Dir, udids: UdidCandidates, trace: &mut LayerTrace) -> Result<DecodedBody, DecryptError> {
    let mut failure = DecryptError::NeedsUdid(None);
    if let Some(udid) = udids.named {
        match decrypt_for(bytes, udid, trace) {
            Ok(body) => return Ok(DecodedBody { body, udid: Some(udid.clone()) }),
            Err(error) => failure = DecryptError::Broken(error),
        }
    }
    search_for_iv(Envelope::new(bytes)?, dir, udids.others, trace).ok_or(failure)
}

fn decrypt_for(bytes: &[u8], udid: &Udid, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
    let context = envelope::context(udid.iv());
    match trace.attempt(|trace| ENCRYPTED_BODY.decode(bytes, &context, trace)) {
        Ok(body) => Ok(decrypt_viewer_id(&body, udid.iv(), trace).unwrap_or(body)),
        Err(error) if error.layer == Layer::Aes => Err(error),
        // A wrong IV passes the padding check, and shows only in the layer below.
        Err(error) => {
            Err(DecodeError::new(error.layer, format!("{}; or else it is encrypted for another UDID", error.why)))
        }
    }
}

/// Tries the IV of each known UDID, and then each IV that the start of the ciphertext suggests. Returns `None` if none
/// fits, or if several suggested IVs fit equally well.
fn search_for_iv(mut envelope: Envelope, dir: Dir, known: &[Udid], trace: &mut LayerTrace) -> Option<DecodedBody> {
    for udid in known {
        if let Some(body) = try_iv(&mut envelope, udid.iv(), dir, trace) {
            return Some(DecodedBody { body, udid: Some(udid.clone()) });
        }
    }

    let mut fitting: Vec<(Iv, Plausibility)> = Vec::new();
    for iv in envelope.possible_ivs() {
        if let Some(body) = try_iv(&mut envelope, &iv, dir, &mut LayerTrace::default()) {
            fitting.push((iv, Plausibility::of_response(body.node())));
        }
    }
    let best = fitting.iter().map(|&(_, plausibility)| plausibility).max()?;
    fitting.retain(|&(_, plausibility)| plausibility == best);

    let [(iv, _)] = fitting[..] else { return None };
    let body = try_iv(&mut envelope, &iv, dir, trace)?;
    Some(DecodedBody { body, udid: Udid::from_iv(&iv) })
}

/// Decodes a body under a guessed IV. A wrong IV can parse by luck, so this returns `None` unless the body also has
/// what every body of its direction has: a request its `viewer_id`, and a response its `result_code`.
fn try_iv(envelope: &mut Envelope, iv: &Iv, dir: Dir, trace: &mut LayerTrace) -> Option<Json> {
    let mut decode = |trace: &mut LayerTrace| {
        let body = envelope.decode(iv, trace).ok()?;
        match dir {
            Dir::Up if viewer_id::find_encrypted(&body).is_some() => decrypt_viewer_id(&body, iv, trace),
            Dir::Up if body.node().get("viewer_id").is_some() => Some(body),
            Dir::Down if result_code(body.node()).is_some() => Some(body),
            _ => None,
        }
    };
    trace.attempt(|trace| decode(trace).ok_or(())).ok()
}

/// How much a decoded response looks like a real one, to rank the results of several IVs. Earlier fields weigh more.
///
/// Under a wrong IV, `{"sid": ""}` parses as `{"s": 105, 100: ""}`, whose second key is no word, or a key slips into or
/// out of `data_headers`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Plausibility {
    header_keys_are_words: bool,
    has_server_time: bool,
    has_data: bool,
    has_two_keys: bool,
}

impl Plausibility {
    const BEST: Self = Self { header_keys_are_words: true, has_server_time: true, has_data: true, has_two_keys: true };

    fn of_response(body: JsonRef) -> Self {
        let Some(headers) = body.get("data_headers") else { return Self::default() };
        Self {
            header_keys_are_words: has_named_fields(headers),
            has_server_time: headers.get("servertime").is_some(),
            has_data: body.get("data").is_some(),
            has_two_keys: body.entries().count() == 2,
        }
    }
}

/// Whether a value is an object whose keys are words, which noise that parses by luck is not.
fn has_named_fields(value: JsonRef) -> bool {
    value.json_type() == JsonType::Object && value.entries().all(|(key, _)| starts_with_letter(&key))
}

fn starts_with_letter(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_alphabetic())
}

/// Returns all that can be read of a request or a response with no IV. If it is encrypted, its first block is noise.
pub(crate) fn decrypt_without_iv(payload: &[u8]) -> Cow<'_, [u8]> {
    let bytes = from_base64(payload).map_or(Cow::Borrowed(payload), Cow::Owned);
    match Envelope::new(&bytes) {
        Ok(envelope) => Cow::Owned(envelope.into_bytes()),
        Err(_) => bytes,
    }
}

/// Works out the UDID from a request and its response together, or returns `None` if they do not give it away.
///
/// Where a response starts with `data`, its start reveals too little of the IV. But its headers then come last and can
/// be read, and the `viewer_id` in them is what its request holds encrypted under the same IV.
pub(crate) fn recover_udid(request: &[u8], response: &[u8]) -> Option<Udid> {
    // Either key may start in the first block, which is noise. So this finds `data_headers` by the end of its name, and
    // the request's `viewer_id` by the length byte before its value.
    const END_OF_HEADERS_KEY: &[u8] = b"ders";

    let request = decrypt_without_iv(request);
    let response = decrypt_without_iv(response);
    let headers_start = memchr::memmem::rfind(&response, END_OF_HEADERS_KEY)? + END_OF_HEADERS_KEY.len();
    let headers = aes::unpad(&response[headers_start..]).ok()?;
    let headers = msgpack::decode(headers, &mut LayerTrace::default()).ok()?;
    let viewer_id = headers.node().get("viewer_id")?.scalar_text()?;

    memchr::memchr_iter(ENCRYPTED_ID_LEN as u8, &request).find_map(|length_position| {
        let encrypted_id = from_base64(request[length_position + 1..].get(..ENCRYPTED_ID_LEN)?).ok()?;
        let iv = Envelope::new(&encrypted_id).ok()?.iv_for(viewer_id.as_bytes())?;
        Udid::from_iv(&iv)
    })
}

/// Decodes a request or a response that came with no context. Returns `None` if the payload is not an encrypted body.
pub(crate) fn decode_loose(
    payload: &[u8],
    udid: Option<&Udid>,
    trace: &mut LayerTrace,
) -> Option<Result<Json, DecodeError>> {
    if !envelope::has_valid_padding(payload) {
        return None;
    }
    let envelope = Envelope::new(payload).ok()?;
    let is_request = envelope.contains("steam_") || !envelope.contains("result_code");
    let dir = if is_request { Dir::Up } else { Dir::Down };

    Some(match decrypt(payload, dir, UdidCandidates { named: udid, others: &[] }, trace) {
        Ok(decoded) => Ok(decoded.body),
        Err(error) => decode_masked(payload, trace).ok_or_else(|| error.into()),
    })
}

/// Decodes a response that starts with `data`, with a `?` for each letter of its first key that the unknown IV hides.
///
/// The result is only for a person to read: in a record, a key that is not whole would get past the scrubber.
fn decode_masked(payload: &[u8], trace: &mut LayerTrace) -> Option<Json> {
    let is_plausible = |body: JsonRef| {
        let Some(data) = body.get("data") else { return false };
        Plausibility::of_response(body) == Plausibility::BEST
            && data.entries().all(|(key, _)| key.starts_with('?') || starts_with_letter(&key))
    };

    let mut envelope = Envelope::new(payload).ok()?;
    let mut bodies = envelope.masked_bodies();
    bodies.retain(|body| is_plausible(body.node()));
    let [body] = bodies.try_into().ok()?;

    let details = [("IV (each ? is a letter that it hides)", &b"unknown"[..])];
    trace.push_with_details(Layer::Aes, &envelope.into_bytes(), &details);
    trace.push(Layer::Msgpack, body.as_bytes());
    Some(body)
}
