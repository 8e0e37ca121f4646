//! Generates placeholders. Each follows from a format and a number alone, so it says nothing of the value it replaces.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::scrub::{
    secret_class::SecretClass,
    text_predicates::{is_number, is_uuid},
};

/// A number with more digits than a `u64` can have is treated as text.
const MAX_NUMBER_DIGITS: usize = 20;

const NONZERO_DIGITS: &str = "123456789";
const LOWER_HEX: &str = "0123456789abcdef";
const UPPER_HEX: &str = "0123456789ABCDEF";
const LETTERS_AND_DIGITS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

/// The template of a version 4 UUID.
const UUID_TEMPLATE: &str = "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx";

/// 240.0.0.0, where the reserved IPv4 addresses start. They are used once those for documentation have run out.
const RESERVED_IPV4_BITS: u32 = 0xf000_0000;

/// 2001:db8::, where the IPv6 addresses for documentation start.
const DOCUMENTATION_IPV6_BITS: u128 = 0x2001_0db8 << 96;

/// The shape of a secret, which is all that its placeholder keeps of it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum PlaceholderFormat {
    Number {
        digits: usize,
    },
    /// A year and a month, and perhaps a day.
    Date {
        separator: &'static str,
        has_day: bool,
    },
    /// A country's code, in capitals.
    CountryCode {
        letters: usize,
    },
    /// A token. Each `x` of the template stands for one character of the alphabet.
    Template {
        template: String,
        alphabet: &'static str,
    },
    Email,
    Ipv4,
    Ipv6,
    Host,
    Name,
    Text,
}

impl PlaceholderFormat {
    /// Chooses the format for a secret of this class.
    pub(crate) fn of(class: SecretClass, value: &str) -> Self {
        if class == SecretClass::Detail
            && let Some(date) = Self::of_date(value)
        {
            return date;
        }
        let is_country_code = || (2..=3).contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_uppercase());
        let is_hex_id = || value.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-.:".contains(&byte));
        match class {
            _ if is_number(value) && value.len() <= MAX_NUMBER_DIGITS => Self::Number { digits: value.len() },
            SecretClass::Address => match value.parse() {
                Ok(IpAddr::V4(_)) => Self::Ipv4,
                Ok(IpAddr::V6(_)) => Self::Ipv6,
                Err(_) => Self::Host,
            },
            SecretClass::Name => Self::Name,
            _ if value.split_once('@').is_some_and(|(_, host)| host.contains('.')) => Self::Email,
            SecretClass::Detail if is_country_code() => Self::CountryCode { letters: value.len() },
            SecretClass::Detail if !is_hex_id() => Self::Text,
            _ => Self::of_token(value),
        }
    }

    /// Returns `None` unless the value is a year and a month, with or without a day.
    fn of_date(value: &str) -> Option<Self> {
        let separator = ["-", "/"].into_iter().find(|separator| value.contains(separator)).unwrap_or("");
        let digits = value.replace(['-', '/'], "");
        let is_date = is_number(&digits) && matches!(digits.len(), 6 | 8) && matches!(&digits[..2], "19" | "20");
        is_date.then_some(Self::Date { separator, has_day: digits.len() == 8 })
    }

    /// Keeps a token's length, separators, padding and alphabet. It does not keep which positions held digits and which
    /// held letters, since that would give part of the value away.
    fn of_token(value: &str) -> Self {
        let unpadded = value.trim_end_matches('=');
        let is_separator = |character: char| matches!(character, '-' | '.' | ':');
        let fits =
            |alphabet: &str| unpadded.chars().all(|character| is_separator(character) || alphabet.contains(character));
        let alphabet = if fits("0123456789") && !is_uuid(value) {
            // With no zero in front, a negative or fractional number is still valid JSON.
            NONZERO_DIGITS
        } else if fits(LOWER_HEX) {
            LOWER_HEX
        } else if fits(UPPER_HEX) {
            UPPER_HEX
        } else {
            LETTERS_AND_DIGITS
        };
        if is_uuid(value) {
            return Self::Template { template: UUID_TEMPLATE.into(), alphabet };
        }

        let mut template: String =
            unpadded.chars().map(|character| if is_separator(character) { character } else { 'x' }).collect();
        template.push_str(&value[unpadded.len()..]);
        Self::Template { template, alphabet }
    }

    /// Returns the placeholder for a value that was never collected. No collected secret has it.
    pub(crate) fn for_uncollected(&self) -> String {
        self.generate(0)
    }

    /// Returns the placeholder with this number, counting from 1. When a format has run out, its placeholders get longer.
    pub(super) fn generate(&self, number: u64) -> String {
        match self {
            Self::Number { digits } => generate_number(*digits, number),
            Self::Date { separator, has_day } => {
                let month = format!("{}{separator}{:02}", 1900 + number / 12, 1 + number % 12);
                if *has_day { format!("{month}{separator}01") } else { month }
            }
            Self::CountryCode { letters } => generate_country_code(*letters, number),
            Self::Template { template, alphabet } => fill_template(template, alphabet.as_bytes(), number),
            Self::Email => format!("user{number}@example.com"),
            Self::Ipv4 if number < 255 => Ipv4Addr::new(192, 0, 2, number as u8).to_string(),
            Self::Ipv4 => Ipv4Addr::from_bits(RESERVED_IPV4_BITS | number as u32).to_string(),
            Self::Ipv6 => Ipv6Addr::from_bits(DOCUMENTATION_IPV6_BITS | u128::from(number)).to_string(),
            Self::Host => format!("host{number}.example"),
            Self::Name => format!("Player{number}"),
            Self::Text => format!("Text{number}"),
        }
    }
}

fn generate_number(digits: usize, number: u64) -> String {
    if digits == 1 {
        return number.max(1).to_string();
    }
    // A 9 keeps clear of games' own ids. A 1 keeps within the integer type that had room for the real value.
    let first_digit = if matches!(digits, 6..=9 | 11..=18) { 9 } else { 1 };
    (first_digit * 10_u128.pow(digits as u32 - 1) + u128::from(number)).to_string()
}

fn generate_country_code(letters: usize, number: u64) -> String {
    const ALPHABET_SIZE: u64 = 26;
    if number < ALPHABET_SIZE {
        // ISO 3166 leaves the codes that start with X to their users.
        return format!("{}{}", "X".repeat(letters - 1), char::from(b'A' + number as u8));
    }
    if number < ALPHABET_SIZE.pow(letters as u32) {
        let letter = |place| char::from(b'Z' - (number / ALPHABET_SIZE.pow(place) % ALPHABET_SIZE) as u8);
        return (0..letters as u32).map(letter).collect();
    }
    format!("X{number}")
}

/// Replaces each `x` of a template with a character that SplitMix64 picks. The generator is spelled out here because
/// fixtures must not change with a library's version.
fn fill_template(template: &str, alphabet: &[u8], number: u64) -> String {
    let mut state = number << 32 | template.len() as u64;
    let mut next_character = || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        char::from(alphabet[((mixed ^ mixed >> 31) % alphabet.len() as u64) as usize])
    };
    let mut filled: String =
        template.chars().map(|character| if character == 'x' { next_character() } else { character }).collect();

    let combinations = (alphabet.len() as u64).saturating_pow(template.matches('x').count() as u32);
    if number > combinations {
        filled.push_str(&number.to_string());
    }
    filled
}
