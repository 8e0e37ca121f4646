//! A table of a profile whose keys are values of the traffic, such as message types or result codes.

use std::collections::BTreeMap;

use serde::Deserialize;

/// A table by a value's text. TOML's keys are always text, so one such as `0x1F` is also listed as `31`.
#[derive(Deserialize)]
#[serde(from = "BTreeMap<String, T>", bound = "T: Deserialize<'de> + Clone")]
pub(super) struct ValueTable<T>(BTreeMap<String, T>);

impl<T> ValueTable<T> {
    pub(super) fn get(&self, value: &str) -> Option<&T> {
        self.0.get(value)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Default for ValueTable<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Clone> From<BTreeMap<String, T>> for ValueTable<T> {
    fn from(written: BTreeMap<String, T>) -> Self {
        let mut entries = written.clone();
        for (key, entry) in written {
            if let Some(digits) = key.strip_prefix("0x")
                && let Ok(number) = u64::from_str_radix(&digits.replace('_', ""), 16)
            {
                entries.entry(number.to_string()).or_insert(entry);
            }
        }
        Self(entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_hex_stands_for_its_number_and_for_its_text() {
        let table: ValueTable<u8> = toml::from_str("0x1f = 1\n0x1200_000A = 2\n0x07 = 3\n7 = 4").unwrap();
        let found = ["31", "0x1f", "301989898", "7", "1f"].map(|value| table.get(value).copied());
        assert_eq!(found, [Some(1), Some(1), Some(2), Some(4), None]);
    }
}
