//! The functions that compute bytes from bytes: hashes, HMAC, XOR, spellings and cuts.

use std::{borrow::Cow, ops::RangeInclusive};

use hmac::{Hmac, KeyInit, Mac};
use md5::Md5;
use memchr::memmem;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use crate::decode::layers::{from_base64, to_base64};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Function {
    Hash(Hash),
    Hmac(Hash),
    Xor,
    Hex,
    Unhex,
    Base64,
    Unbase64,
    Upper,
    Lower,
    Utf16,
    Reverse,
    Before,
    After,
    Without,
    /// Appends zeros up to this length, or cuts the value to it.
    Pad(usize),
    Join,
    /// Cuts a value as Python does: a negative position counts from the end.
    Slice(Option<i32>, Option<i32>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hash {
    Md5,
    Sha1,
    Sha256,
    Sha512,
}

/// The functions whose arguments are all values, by name.
pub(super) const FUNCTIONS: [(&str, Function); 20] = [
    ("md5", Function::Hash(Hash::Md5)),
    ("sha1", Function::Hash(Hash::Sha1)),
    ("sha256", Function::Hash(Hash::Sha256)),
    ("sha512", Function::Hash(Hash::Sha512)),
    ("hmac_md5", Function::Hmac(Hash::Md5)),
    ("hmac_sha1", Function::Hmac(Hash::Sha1)),
    ("hmac_sha256", Function::Hmac(Hash::Sha256)),
    ("hmac_sha512", Function::Hmac(Hash::Sha512)),
    ("xor", Function::Xor),
    ("hex", Function::Hex),
    ("unhex", Function::Unhex),
    ("base64", Function::Base64),
    ("unbase64", Function::Unbase64),
    ("upper", Function::Upper),
    ("lower", Function::Lower),
    ("utf16", Function::Utf16),
    ("reverse", Function::Reverse),
    ("before", Function::Before),
    ("after", Function::After),
    ("without", Function::Without),
];

/// Runs `$job` with `$digest` as the type of that hash.
macro_rules! with_digest {
    ($hash:expr, |$digest:ident| $job:expr) => {
        match $hash {
            Hash::Md5 => {
                type $digest = Md5;
                $job
            }
            Hash::Sha1 => {
                type $digest = Sha1;
                $job
            }
            Hash::Sha256 => {
                type $digest = Sha256;
                $job
            }
            Hash::Sha512 => {
                type $digest = Sha512;
                $job
            }
        }
    };
}

impl Function {
    pub(super) fn argument_count(self) -> RangeInclusive<usize> {
        match self {
            Self::Hmac(_) | Self::Xor | Self::Before | Self::After | Self::Without => 2..=2,
            Self::Join => 1..=usize::MAX,
            _ => 1..=1,
        }
    }

    /// Returns how many times longer than an input the result can be, given the same figure for each argument.
    pub(super) fn growth(self, of_arguments: &[usize]) -> usize {
        match self {
            Self::Hash(_) | Self::Hmac(_) | Self::Pad(_) => 1,
            Self::Hex | Self::Base64 | Self::Utf16 => 2 * of_arguments[0],
            Self::Join => of_arguments.iter().sum(),
            _ => of_arguments[0],
        }
    }

    /// Computes the result. There must be as many arguments as [`Self::argument_count`] says.
    pub(super) fn apply(self, arguments: &[Cow<[u8]>]) -> Result<Vec<u8>, &'static str> {
        let first: &[u8] = &arguments[0];
        let second: &[u8] = arguments.get(1).map_or(&[], |argument| argument);
        Ok(match self {
            Self::Hash(hash) => with_digest!(hash, |D| D::digest(first).to_vec()),
            Self::Hmac(hash) => with_digest!(hash, |D| {
                let hmac = Hmac::<D>::new_from_slice(first).expect("HMAC takes a key of any length");
                hmac.chain_update(second).finalize().into_bytes().to_vec()
            }),
            Self::Xor if second.is_empty() => return Err("the second value of xor is empty"),
            Self::Xor => first.iter().zip(second.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect(),
            Self::Hex => hex::encode(first).into_bytes(),
            Self::Unhex => hex::decode(first).map_err(|_| "the value of unhex is not hex")?,
            Self::Base64 => to_base64(first).into_bytes(),
            Self::Unbase64 => from_base64(first).map_err(|_| "the value of unbase64 is not base64")?,
            Self::Upper => first.to_ascii_uppercase(),
            Self::Lower => first.to_ascii_lowercase(),
            Self::Utf16 => {
                let text = str::from_utf8(first).map_err(|_| "the value of utf16 is not text")?;
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            Self::Reverse => first.iter().rev().copied().collect(),
            Self::Before => first[..memmem::find(first, second).unwrap_or(first.len())].to_vec(),
            Self::After => {
                let start = memmem::find(first, second).ok_or("the text that after looks for is not there")?;
                first[start + second.len()..].to_vec()
            }
            Self::Without => {
                let mut is_removed = [false; 256];
                for &byte in second {
                    is_removed[usize::from(byte)] = true;
                }
                first.iter().copied().filter(|&byte| !is_removed[usize::from(byte)]).collect()
            }
            Self::Pad(length) => first.iter().copied().chain(std::iter::repeat(0)).take(length).collect(),
            Self::Join => arguments.concat(),
            Self::Slice(start, end) => {
                let start = start.map_or(0, |start| position(start, first.len()));
                let end = end.map_or(first.len(), |end| position(end, first.len()));
                first.get(start..end).unwrap_or_default().to_vec()
            }
        })
    }
}

/// Returns the position within `length` bytes that one bound of a slice stands for.
fn position(bound: i32, length: usize) -> usize {
    let distance = bound.unsigned_abs() as usize;
    if bound < 0 { length.saturating_sub(distance) } else { distance.min(length) }
}
