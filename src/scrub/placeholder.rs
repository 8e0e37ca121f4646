//! Made-up values. Each follows from a shape and a count alone, so it says nothing of what it replaces.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::rule_book::SecretClass;

/// All that a stand-in keeps of a value.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum PlaceholderFormat {
    Number {
        digits: usize,
    },
    /// With what stands between its parts, and whether it has a day.
    Date {
        separator: &'static str,
        has_day: bool,
    },
    /// A country's code.
    Capitals(usize),
    /// Each `x` is one of the alphabet.
    Pattern {
        pattern: String,
        alphabet: &'static str,
    },
    Email,
    Ipv4,
    Ipv6,
    Host,
    Name,
    Text,
}

const DIGITS: &str = "123456789";
const LETTERS_AND_DIGITS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn is_uuid(text: &str) -> bool {
    let fits =
        |(at, byte): (usize, u8)| if [8, 13, 18, 23].contains(&at) { byte == b'-' } else { byte.is_ascii_hexdigit() };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}

impl PlaceholderFormat {
    pub(super) fn of(class: SecretClass, value: &str) -> Self {
        if let Some(date) = Self::date(value).filter(|_| class == SecretClass::Detail) {
            return date;
        }
        match class {
            _ if is_number(value) && value.len() <= 20 => Self::Number { digits: value.len() },
            SecretClass::Address => match value.parse() {
                Ok(IpAddr::V4(_)) => Self::Ipv4,
                Ok(IpAddr::V6(_)) => Self::Ipv6,
                Err(_) => Self::Host,
            },
            SecretClass::Name => Self::Name,
            _ if value.split_once('@').is_some_and(|(_, host)| host.contains('.')) => Self::Email,
            SecretClass::Detail
                if (2..=3).contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_uppercase()) =>
            {
                Self::Capitals(value.len())
            }
            SecretClass::Detail if !value.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-.:".contains(&byte)) => {
                Self::Text
            }
            _ => Self::pattern(value),
        }
    }

    fn date(value: &str) -> Option<Self> {
        let separator = ["-", "/"].into_iter().find(|separator| value.contains(separator)).unwrap_or("");
        let digits = value.replace(['-', '/'], "");
        let is_date = is_number(&digits) && matches!(digits.len(), 6 | 8) && matches!(&digits[..2], "19" | "20");
        is_date.then_some(Self::Date { separator, has_day: digits.len() == 8 })
    }

    /// Which positions held digits and which letters is not kept: that would give part of the value away.
    fn pattern(value: &str) -> Self {
        let unpadded = value.trim_end_matches('=');
        let is_separator = |found: char| matches!(found, '-' | '.' | ':');
        let within = |alphabet: &&str| unpadded.chars().all(|found| is_separator(found) || alphabet.contains(found));
        let alphabet = match ["0123456789", "0123456789abcdef", "0123456789ABCDEF"].into_iter().find(within) {
            // With no zero in front, a negative or fractional number is still JSON.
            Some("0123456789") if !is_uuid(value) => DIGITS,
            Some("0123456789") => "0123456789abcdef",
            alphabet => alphabet.unwrap_or(LETTERS_AND_DIGITS),
        };
        let mut pattern: String = unpadded.chars().map(|found| if is_separator(found) { found } else { 'x' }).collect();
        pattern.push_str(&value[unpadded.len()..]);
        if is_uuid(value) {
            pattern = "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".into();
        }
        Self::Pattern { pattern, alphabet }
    }

    /// The stand-in of that number, counting from 1. When a shape has run out, its stand-ins grow.
    pub(super) fn generate(&self, count: u64) -> String {
        match self {
            Self::Number { digits } => {
                // A 9 keeps clear of games' own ids; a 1 keeps within the integer type that had room for the value.
                let lead = if matches!(digits, 6..=9 | 11..=18) { 9 } else { 1 };
                (lead * 10_u128.pow(*digits as u32 - 1) + u128::from(count) - u128::from(*digits == 1 && count > 0))
                    .to_string()
            }
            Self::Date { separator, has_day } => {
                let month = format!("{}{separator}{:02}", 1900 + count / 12, 1 + count % 12);
                if *has_day { format!("{month}{separator}01") } else { month }
            }
            // ISO 3166 leaves the codes that start with X to their users.
            Self::Capitals(length) if count < 26 => {
                format!("{}{}", "X".repeat(length - 1), char::from(b'A' + count as u8))
            }
            Self::Capitals(length) if count < 26_u64.pow(*length as u32) => {
                (0..*length as u32).map(|place| char::from(b'Z' - (count / 26_u64.pow(place) % 26) as u8)).collect()
            }
            Self::Capitals(_) => format!("X{count}"),
            Self::Pattern { pattern, alphabet } => fill(pattern, alphabet.as_bytes(), count),
            Self::Email => format!("user{count}@example.com"),
            Self::Ipv4 if count < 255 => Ipv4Addr::new(192, 0, 2, count as u8).to_string(),
            Self::Ipv4 => Ipv4Addr::from_bits(0xf000_0000 | count as u32).to_string(),
            Self::Ipv6 => Ipv6Addr::from_bits(0x2001_0db8 << 96 | u128::from(count)).to_string(),
            Self::Host => format!("host{count}.example"),
            Self::Name => format!("Player{count}"),
            Self::Text => format!("Text{count}"),
        }
    }
}

/// SplitMix64, spelled out because fixtures must not change with a library's version.
fn fill(pattern: &str, alphabet: &[u8], count: u64) -> String {
    let mut state = count << 32 | pattern.len() as u64;
    let mut draw = || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        char::from(alphabet[((mixed ^ mixed >> 31) % alphabet.len() as u64) as usize])
    };
    let mut filled: String = pattern.chars().map(|found| if found == 'x' { draw() } else { found }).collect();
    let room = (alphabet.len() as u64).saturating_pow(pattern.matches('x').count() as u32);
    if count > room {
        filled.push_str(&count.to_string());
    }
    filled
}
