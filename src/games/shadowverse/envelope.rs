//! The API's cipher: AES-256-CBC, followed by the key itself. Only the IV, which comes from the UDID, is not sent.

use aws_lc_rs::digest;

use crate::{
    decode::{
        DecodeError,
        layers::{
            ByteLayer, CipherKeys, KeySource, LayerTrace, MessageContext,
            aes::{self, AES, BLOCK_BYTES, Iv},
            plain,
        },
    },
    model::{Json, Layer},
};

pub(super) const KEY_BYTES: usize = 32;

/// How bodies are known to start. XORed with the first block, each reveals as many bytes of the IV as it is long.
const KNOWN_PREFIXES: &[&[u8]] = &[
    b"\x82\xacdata_headers",
    b"\x83\xacdata_headers",
    b"\xde\x00\x02\xacdata_headers",
    b"\xdf\x00\x00\x00\x02\xacdata_heade",
    b"{\"data_headers\":",
    b"\x82\xa4data\x90\xacdata_hea",
    b"\x82\xa4data\x80\xacdata_hea",
    b"\xdf\x00\x00\x00\x03\xa9viewer_id\xd9",
];

/// The start of a response in msgpack whose first key is `data`.
const DATA_FIRST: &[u8] = b"\x82\xa4data";

/// How many letters of the first key inside `data` are in the first block, after two one-byte msgpack headers.
pub(super) const LETTERS_IN_FIRST_BLOCK: usize = BLOCK_BYTES - DATA_FIRST.len() - 2;

/// Keys with which the `data` of a matchmaking response may start. Those responses name the battle node, so they cannot
/// wait for a later call to reveal the IV. Each key is long enough to show in the second block.
const MATCHING_KEYS: [&str; 5] =
    ["matching_state", "timeout_period", "retry_period", "node_server_url", "display_room_id"];

// The markers of msgpack. A "fix" marker has the length in its low bits.
const FIXMAP: u8 = 0x80;
const FIXSTR: u8 = 0xa0;
const MAP16: u8 = 0xde;
const MAX_FIXMAP_LEN: u8 = 15;
const MAX_FIXSTR_LEN: u8 = 31;

/// Derives a key from a plaintext. The key is sent with the message, so it needs no randomness, and deriving it makes
/// exports repeatable.
pub(super) fn derive_key(plaintext: &[u8]) -> String {
    hex::encode(&digest::digest(&digest::SHA256, plaintext).as_ref()[..KEY_BYTES / 2])
}

/// Returns the context in which the AES layer is the API's cipher, for the client that has this IV.
pub(super) fn context(iv: &Iv) -> MessageContext<'_> {
    let keys = CipherKeys {
        key: KeySource::Appended,
        key_len: KEY_BYTES,
        iv: Some(KeySource::FromTraffic(iv)),
        generate: derive_key,
    };
    MessageContext { keys: Some(keys), ..MessageContext::default() }
}

/// Encrypts a request's body. A response's body is the base64 of the result.
pub fn encrypt(plaintext: &[u8], iv: &Iv) -> Vec<u8> {
    AES.encode(plaintext, &[], &context(iv)).expect("the key has 32 bytes")
}

/// Decrypts the result of [`encrypt`]. A wrong IV is no error: it spoils the first block.
pub fn decrypt(payload: &[u8], iv: &Iv) -> Result<Vec<u8>, DecodeError> {
    Ok(AES.decode(payload.into(), &context(iv), &mut LayerTrace::default())?.into_vec())
}

/// Whether a payload's padding is right under the key that it ends in. This takes one block's work and no IV.
pub(super) fn has_valid_padding(payload: &[u8]) -> bool {
    let Some((ciphertext, key)) = payload.split_last_chunk::<KEY_BYTES>() else { return false };
    match ciphertext.as_chunks::<BLOCK_BYTES>() {
        ([.., before_last, last], []) => aes::decrypt(last, key, Some(before_last)).is_ok(),
        _ => false,
    }
}

/// A message whose IV is unknown. All but its first block is decrypted, so trying an IV costs no more AES.
pub(super) struct Envelope<'a> {
    key: &'a [u8],
    /// The plaintext with its padding. Its first block is that of the IV which was tried last.
    padded: Vec<u8>,
    /// The first block under an IV of zeros: the real first block XOR the real IV.
    first_block: [u8; BLOCK_BYTES],
}

impl<'a> Envelope<'a> {
    /// Decrypts what needs no IV. Fails if the payload is too short, is not whole blocks, or has wrong padding.
    pub(super) fn new(payload: &'a [u8]) -> Result<Self, DecodeError> {
        let too_short =
            || DecodeError::new(Layer::Aes, format!("{} bytes are too few for a block and its key", payload.len()));
        let (ciphertext, key) = payload.split_last_chunk::<KEY_BYTES>().ok_or_else(too_short)?;
        let padded = aes::decrypt_padded(ciphertext, key, Some(&Iv::default()))?;
        if padded.len() > BLOCK_BYTES {
            aes::unpad(&padded)?;
        }
        Ok(Self { key, first_block: *padded.first_chunk().ok_or_else(too_short)?, padded })
    }

    /// Returns the plaintext with its padding. Its first block is noise unless the right IV was tried last.
    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.padded
    }

    /// Whether the decrypted part of the message includes `text`.
    pub(super) fn contains(&self, text: &str) -> bool {
        memchr::memmem::find(&self.padded, text.as_bytes()).is_some()
    }

    /// Returns the plaintext of a message that is known to start with `block`.
    pub(super) fn with_first_block(&mut self, block: &[u8; BLOCK_BYTES]) -> Result<&[u8], DecodeError> {
        self.padded[..BLOCK_BYTES].copy_from_slice(block);
        aes::unpad(&self.padded)
    }

    /// Returns the plaintext under this IV.
    pub(super) fn with_iv(&mut self, iv: &Iv) -> Result<&[u8], DecodeError> {
        self.with_first_block(&xor(&self.first_block, iv))
    }

    /// Decodes the msgpack or JSON that the message holds under this IV.
    pub(super) fn decode(&mut self, iv: &Iv, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        let key = self.key;
        let plaintext = self.with_iv(iv)?;
        trace.push_with_details(Layer::Aes, plaintext, &[("key", key), ("IV", iv)]);
        plain::decode_json_or_msgpack(plaintext, trace)
    }

    /// Returns the IV of a message that is known to hold just `text`, which is shorter than a block. Returns `None` if
    /// that IV would not be hex digits, as a UDID's is.
    pub(super) fn iv_for(&self, text: &[u8]) -> Option<Iv> {
        let padding = BLOCK_BYTES.checked_sub(text.len())?;
        let mut block = text.to_vec();
        block.resize(BLOCK_BYTES, padding as u8);
        self.iv_prefix(&block)?.try_into().ok()
    }

    /// Returns every IV of hex digits under which the message starts as some known body does.
    pub(super) fn possible_ivs(&self) -> Vec<Iv> {
        let mut prefixes: Vec<Vec<u8>> = KNOWN_PREFIXES.iter().map(|prefix| prefix.to_vec()).collect();
        prefixes.append(&mut self.matching_prefixes());

        let mut ivs = Vec::new();
        for prefix in prefixes {
            let Some(known) = self.iv_prefix(&prefix) else { continue };
            let digits = hex_digits(&known);
            let mut iv = Iv::default();
            iv[..known.len()].copy_from_slice(&known);

            // Each four bits of `guess` choose one of the digits that the prefix does not reveal.
            let unknown_count = (BLOCK_BYTES - known.len()) as u32;
            for guess in 0..digits.len().pow(unknown_count) {
                for (place, digit) in iv[known.len()..].iter_mut().enumerate() {
                    *digit = digits[(guess >> (4 * place)) & 0xf];
                }
                ivs.push(iv);
            }
        }
        ivs
    }

    /// Returns every way to parse the message as `{"data": {KEY: …` in which the IV hides only the start of KEY. Each
    /// hidden letter is a `?`.
    pub(super) fn masked_bodies(&mut self) -> Vec<Json> {
        let short_maps = (1..=MAX_FIXMAP_LEN).map(|length| vec![FIXMAP + length]);
        let long_maps = (MAX_FIXMAP_LEN + 1..=u8::MAX).map(|length| vec![MAP16, 0, length]);

        let mut bodies = Vec::new();
        for map_header in short_maps.chain(long_maps) {
            for key_len in 0..=MAX_FIXSTR_LEN {
                let prefix = [DATA_FIRST, &map_header, &[FIXSTR + key_len]].concat();
                let key_fills_block = prefix.len() + usize::from(key_len) >= BLOCK_BYTES;
                if !key_fills_block || self.iv_prefix(&prefix).is_none() {
                    continue;
                }
                let mut block = [b'?'; BLOCK_BYTES];
                block[..prefix.len()].copy_from_slice(&prefix);
                if let Ok(body) = self.decode(&xor(&self.first_block, &block), &mut LayerTrace::default()) {
                    bodies.push(body);
                }
            }
        }
        bodies
    }

    /// Returns the start of the IV under which the plaintext starts with `prefix`, or `None` if that is not hex digits.
    fn iv_prefix(&self, prefix: &[u8]) -> Option<Vec<u8>> {
        let start: Vec<u8> = self.first_block.iter().zip(prefix).map(|(masked, plain)| masked ^ plain).collect();
        let digits = hex_digits(&start);
        if start.iter().all(|byte| digits.contains(byte)) { Some(start) } else { None }
    }

    /// Returns the possible first blocks of `{"data": {KEY: …`, for each matchmaking key that the second block
    /// confirms.
    fn matching_prefixes(&self) -> Vec<Vec<u8>> {
        let mut prefixes = Vec::new();
        for key in MATCHING_KEYS {
            let (hidden, visible) = key.as_bytes().split_at(LETTERS_IN_FIRST_BLOCK);
            if !self.padded[BLOCK_BYTES..].starts_with(visible) {
                continue;
            }
            for map_len in 1..=MAX_FIXMAP_LEN {
                prefixes.push([DATA_FIRST, &[FIXMAP + map_len, FIXSTR + key.len() as u8], hidden].concat());
            }
        }
        prefixes
    }
}

fn xor(left: &[u8; BLOCK_BYTES], right: &[u8; BLOCK_BYTES]) -> [u8; BLOCK_BYTES] {
    std::array::from_fn(|position| left[position] ^ right[position])
}

/// Returns the sixteen hex digits, in the letter case of the `known` ones.
fn hex_digits(known: &[u8]) -> &'static [u8; 16] {
    if known.iter().any(u8::is_ascii_uppercase) { b"0123456789ABCDEF" } else { b"0123456789abcdef" }
}
