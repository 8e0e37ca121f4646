//! What kinds of number were seen at one path, which decides how wide a type must be to hold them all.

/// An integer of at most this many characters fits in 32 bits, and in a double.
const MAX_SHORT_INTEGER_LENGTH: usize = 9;

/// The largest integer up to which a double holds every one.
const MAX_EXACT_IN_DOUBLE: u128 = 1 << 53;

/// A summary of some numbers.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct NumberRange {
    /// Whether some number was not written as an integer.
    pub(super) has_fractions: bool,
    has_negative_integers: bool,
    exceeds_i32: bool,
    exceeds_double: bool,
    exceeds_i64: bool,
    exceeds_u64: bool,
}

/// The narrowest type that holds all numbers of a range exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NumberWidth {
    I32,
    I64,
    U64,
    Double,
    /// No one of the other types holds them all.
    Unbounded,
}

impl NumberRange {
    /// Adds an integer, given as JSON spells it.
    #[inline(always)]
    pub(super) fn add_integer(&mut self, text: &[u8]) {
        self.has_negative_integers |= text.first() == Some(&b'-');
        if text.len() > MAX_SHORT_INTEGER_LENGTH {
            self.add_long_integer(text);
        }
    }

    fn add_long_integer(&mut self, text: &[u8]) {
        let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i128>().ok()).unwrap_or(i128::MAX);
        self.exceeds_i32 |= i32::try_from(number).is_err();
        self.exceeds_double |= number.unsigned_abs() > MAX_EXACT_IN_DOUBLE;
        self.exceeds_i64 |= i64::try_from(number).is_err();
        self.exceeds_u64 |= number > i128::from(u64::MAX);
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.has_fractions |= other.has_fractions;
        self.has_negative_integers |= other.has_negative_integers;
        self.exceeds_i32 |= other.exceeds_i32;
        self.exceeds_double |= other.exceeds_double;
        self.exceeds_i64 |= other.exceeds_i64;
        self.exceeds_u64 |= other.exceeds_u64;
    }

    pub(super) fn width(self) -> NumberWidth {
        if self.has_fractions {
            if self.exceeds_double { NumberWidth::Unbounded } else { NumberWidth::Double }
        } else if !self.exceeds_i32 {
            NumberWidth::I32
        } else if !self.exceeds_i64 {
            NumberWidth::I64
        } else if !self.exceeds_u64 && !self.has_negative_integers {
            NumberWidth::U64
        } else {
            NumberWidth::Unbounded
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_width_changes_exactly_at_each_limit() {
        let cases = [
            ("-2147483648 2147483647", NumberWidth::I32),
            ("2147483648", NumberWidth::I64),
            ("-2147483649", NumberWidth::I64),
            ("-9223372036854775808 9223372036854775807", NumberWidth::I64),
            ("0 9223372036854775808 18446744073709551615", NumberWidth::U64),
            ("-1 9223372036854775808", NumberWidth::Unbounded),
            ("-9223372036854775809", NumberWidth::Unbounded),
            ("18446744073709551616", NumberWidth::Unbounded),
        ];
        for (numbers, width) in cases {
            let mut range = NumberRange::default();
            for number in numbers.split(' ') {
                range.add_integer(number.as_bytes());
            }
            assert_eq!(range.width(), width, "{numbers}");
        }
    }
}
