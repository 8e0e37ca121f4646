//! The API's cipher: AES-256-CBC, then the key itself. Only the IV is not in the message.

use aws_lc_rs::digest;

use crate::{
    decode::{
        DecodeError,
        layers::{
            LayerTrace,
            aes::{self, BLOCK_BYTES, Iv},
            plain,
        },
    },
    model::{Json, Layer},
};

const KEY_BYTES: usize = 32;

/// How bodies are known to start. Against the first block, each gives away as much of the IV as it is long.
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

const DATA_FIRST: &[u8] = b"\x82\xa4data";

/// With `data` first, a response starts with one of its own keys. These are of the responses that name the battle
/// node, which cannot wait for a later call to give the IV away. Each is long enough to show in the second block.
const MATCHING_KEYS: [&str; 5] =
    ["matching_state", "timeout_period", "retry_period", "node_server_url", "display_room_id"];

/// The key travels with the message, so it needs no randomness. Deriving it makes exports repeat.
pub(super) fn derive_key(plain: &[u8]) -> String {
    hex::encode(&digest::digest(&digest::SHA256, plain).as_ref()[..KEY_BYTES / 2])
}

/// A request's body. A response's is the base64 of this.
pub fn encrypt(plain: &[u8], iv: &Iv) -> Vec<u8> {
    let key = derive_key(plain);
    let mut sealed = aes::encrypt(plain, key.as_bytes(), Some(iv)).expect("the key has 32 bytes");
    sealed.extend_from_slice(key.as_bytes());
    sealed
}

/// The inverse of [`seal`]. A wrong IV is no error: it spoils the first block.
pub fn decrypt(sealed: &[u8], iv: &Iv) -> Result<Vec<u8>, DecodeError> {
    Ok(Envelope::new(sealed)?.with_iv(iv)?.to_vec())
}

/// Whether the padding is right, which takes one block's work and no IV.
pub(super) fn has_valid_padding(sealed: &[u8]) -> bool {
    let Some((cipher, key)) = sealed.split_last_chunk::<KEY_BYTES>() else { return false };
    match cipher.as_chunks::<BLOCK_BYTES>() {
        ([.., before, last], []) => aes::decrypt(last, key, Some(before)).is_ok(),
        _ => false,
    }
}

/// A message decrypted but for its first block, so that trying an IV costs no more AES.
pub(super) struct Envelope<'a> {
    key: &'a [u8],
    padded: Vec<u8>,
    /// Under an IV of zeros.
    first_block: [u8; BLOCK_BYTES],
}

impl<'a> Envelope<'a> {
    pub(super) fn new(sealed: &'a [u8]) -> Result<Self, DecodeError> {
        let short =
            || DecodeError::new(Layer::Aes, format!("{} bytes are too few for a block and its key", sealed.len()));
        let (cipher, key) = sealed.split_last_chunk::<KEY_BYTES>().ok_or_else(short)?;
        let padded = aes::decrypt_padded(cipher, key, Some(&Iv::default()))?;
        if padded.len() > BLOCK_BYTES {
            aes::unpad(&padded)?;
        }
        Ok(Self { key, first_block: *padded.first_chunk().ok_or_else(short)?, padded })
    }

    /// With its padding.
    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.padded
    }

    /// The start of the IV under which the message starts so, if that is hex digits.
    fn iv_start(&self, opening: &[u8]) -> Option<Vec<u8>> {
        let start: Vec<u8> = self.first_block.iter().zip(opening).map(|(masked, plain)| masked ^ plain).collect();
        start.iter().all(|byte| hex_digits(&start).contains(byte)).then_some(start)
    }

    /// The IV of a message that is known to hold this text, which is shorter than a block.
    pub(super) fn iv_for(&self, text: &[u8]) -> Option<Iv> {
        let padding = BLOCK_BYTES.checked_sub(text.len())?;
        self.iv_start(&[text, &vec![padding as u8; padding]].concat())?.try_into().ok()
    }

    pub(super) fn contains(&self, text: &str) -> bool {
        memchr::memmem::find(&self.padded, text.as_bytes()).is_some()
    }

    pub(super) fn with_iv(&mut self, iv: &Iv) -> Result<&[u8], DecodeError> {
        self.padded
            .iter_mut()
            .zip(self.first_block.iter().zip(iv))
            .for_each(|(plain, (block, iv))| *plain = block ^ iv);
        aes::unpad(&self.padded)
    }

    /// The plaintext, for a message that is known to start with that block.
    pub(super) fn with_first_block(&mut self, block: &[u8; BLOCK_BYTES]) -> Result<&[u8], DecodeError> {
        self.padded[..BLOCK_BYTES].copy_from_slice(block);
        aes::unpad(&self.padded)
    }

    /// The msgpack or JSON inside, if that is the IV.
    pub(super) fn read(&mut self, iv: &Iv, trail: &mut LayerTrace) -> Result<Json, DecodeError> {
        let key = self.key;
        let inner = self.with_iv(iv)?;
        trail.push_with_details(Layer::Aes, inner, &[("key", key), ("IV", iv)]);
        plain::decode_json_or_msgpack(inner, trail)
    }

    /// Every IV of hex digits under which the message starts as some body does.
    pub(super) fn possible_ivs(&self) -> Vec<Iv> {
        let mut ivs = Vec::new();
        for opening in KNOWN_PREFIXES.iter().map(|opening| opening.to_vec()).chain(self.matching_openings()) {
            let Some(known) = self.iv_start(&opening) else { continue };
            let (mut iv, digits) = (Iv::default(), hex_digits(&known));
            iv[..known.len()].copy_from_slice(&known);
            for guess in 0..16_usize.pow((BLOCK_BYTES - opening.len()) as u32) {
                iv[opening.len()..]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(place, byte)| *byte = digits[guess >> (4 * place) & 15]);
                ivs.push(iv);
            }
        }
        ivs
    }

    /// Every reading as `{"data": {KEY: …` in which all that the IV hides is the start of KEY, with a `?` for each
    /// hidden letter.
    pub(super) fn masked_readings(&mut self) -> Vec<Json> {
        let maps = (0x81..=0x8f).map(|short| vec![short]).chain((16..=255).map(|length| vec![0xde, 0, length]));
        let openings = maps.flat_map(|map| (0xa0..=0xbf).map(move |key| [DATA_FIRST, &map, &[key]].concat()));
        let is_all_key = |opening: &Vec<u8>| {
            opening.last().is_some_and(|key| opening.len() + usize::from(key - 0xa0) >= BLOCK_BYTES)
        };
        let openings: Vec<Vec<u8>> =
            openings.filter(|opening| is_all_key(opening) && self.iv_start(opening).is_some()).collect();
        let read = |mut block: Vec<u8>| {
            block.resize(BLOCK_BYTES, b'?');
            self.read(&std::array::from_fn(|place| self.first_block[place] ^ block[place]), &mut LayerTrace::default())
                .ok()
        };
        openings.into_iter().filter_map(read).collect()
    }

    /// The first blocks of `{"data": {KEY: …`, for each key that the second block bears out.
    fn matching_openings(&self) -> impl Iterator<Item = Vec<u8>> {
        let keys = MATCHING_KEYS.into_iter().filter(|key| self.padded[BLOCK_BYTES..].starts_with(&key.as_bytes()[8..]));
        keys.flat_map(|key| {
            let start = [&[0xa0 + key.len() as u8], &key.as_bytes()[..8]].concat();
            (0x81..=0x8f).map(move |map| [DATA_FIRST, &[map], &start].concat())
        })
    }
}

/// In the letter case of those that are known.
fn hex_digits(known: &[u8]) -> &'static [u8; 16] {
    if known.iter().any(u8::is_ascii_uppercase) { b"0123456789ABCDEF" } else { b"0123456789abcdef" }
}
