//! A query's comparison operators, and the exact comparison of decimal numbers of any length.

use std::cmp::Ordering;

/// A comparison operator, such as `>=`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Operator {
    /// Parses the operator that `text` starts with, and returns it with what follows.
    pub(super) fn parse_prefix(text: &str) -> Option<(Self, &str)> {
        let operators = [
            ("==", Self::Equal),
            ("!=", Self::Unequal),
            ("<=", Self::AtMost),
            (">=", Self::AtLeast),
            ("=", Self::Equal),
            ("<", Self::Less),
            (">", Self::Greater),
        ];
        operators.into_iter().find_map(|(symbol, operator)| Some((operator, text.strip_prefix(symbol)?)))
    }

    /// Whether the comparison holds when its left side is in this `order` to its right side.
    pub(super) fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }
}

/// A number of any size and precision: `sign` × 0.`digits` × 10^`exponent`.
///
/// `digits` has no zero at either end, so each number has only one form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Decimal {
    sign: i8,
    exponent: i64,
    digits: String,
}

impl Decimal {
    /// Parses a number such as `-1.50` or `2e3`, or returns `None` if `text` is something else.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let text = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
            return None;
        }

        let all = [whole, fraction].concat();
        let digits = all.trim_start_matches('0');
        let exponent = i64::from(exponent.parse::<i32>().ok()?) + digits.len() as i64 - fraction.len() as i64;
        Some(match digits.trim_end_matches('0') {
            "" => Self { sign: 0, exponent: 0, digits: String::new() },
            digits => Self { sign, exponent, digits: digits.into() },
        })
    }

    /// The ways in which the number can start in scientific notation, which has one digit before the point.
    pub(super) fn scientific_prefixes(&self) -> Vec<String> {
        let sign = if self.sign < 0 { "-" } else { "" };
        match self.digits.split_at_checked(1) {
            None => Vec::new(),
            Some((only, "")) => ["e", "E", ".0"].map(|next| format!("{sign}{only}{next}")).into(),
            Some((first, rest)) => vec![format!("{sign}{first}.{rest}")],
        }
    }

    pub(super) fn compare(&self, other: &Self) -> Ordering {
        let by_size = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        self.sign.cmp(&other.sign).then(if self.sign < 0 { by_size.reverse() } else { by_size })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn order(one: impl ToString, other: impl ToString) -> Ordering {
        Decimal::parse(&one.to_string()).unwrap().compare(&Decimal::parse(&other.to_string()).unwrap())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn orders_as_integers_and_floats_do(big in any::<i128>(), step in -2..3_i128, x in -9.0..9.0_f64, y in -9.0..9.0_f64) {
            prop_assert_eq!(order(big / 2, big / 2 + step), 0.cmp(&step));
            prop_assert_eq!(order(x / 100.0, format!("{:e}", y / 100.0)), (x / 100.0).total_cmp(&(y / 100.0)));
        }
    }
}
