//! Makes captured text safe for a terminal, formats and parses sizes and durations, and suggests fixes for typos.

use std::{borrow::Cow, time::Duration};

use unicode_segmentation::UnicodeSegmentation;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// No real grapheme cluster that fills one terminal cell has more bytes than this.
const MAX_BYTES_PER_CELL: usize = 32;

/// Measures text as a terminal shows it.
pub trait Width {
    /// How many cells of a terminal the text takes.
    fn width(&self) -> usize;
}

impl Width for str {
    fn width(&self) -> usize {
        if self.is_ascii() {
            return self.len();
        }
        // Cluster by cluster, since a terminal forms no ligatures.
        self.graphemes(true).map(unicode_width::UnicodeWidthStr::width).sum()
    }
}

/// Makes text safe for one line of a terminal, by writing each control character as an escape such as `\n`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_terminal_control) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match character {
            '\n' => shown.push_str("\\n"),
            '\r' => shown.push_str("\\r"),
            '\t' => shown.push_str("\\t"),
            // JSON's spelling, so that printable JSON is still the same JSON.
            _ if is_terminal_control(character) => shown.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => shown.push(character),
        }
    }
    shown.into()
}

/// Whether a terminal acts on a character: a control character, a line separator or a change of text direction.
pub(crate) fn is_terminal_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The printable start of `text` in at most `columns` cells, ending in `…` where it was cut.
pub fn clip(text: &str, columns: usize) -> String {
    // Only the start is looked at, which keeps the cost of a huge text down.
    let start = &text[..text.floor_char_boundary(columns.saturating_mul(MAX_BYTES_PER_CELL))];
    let is_whole_text = start.len() == text.len();
    let shown = printable(start);
    if is_whole_text && shown.len() <= columns {
        return shown.into_owned();
    }

    let mut cells = 0;
    // The length in bytes of the longest start that leaves a cell for the `…`.
    let mut cut = 0;
    for (offset, cluster) in shown.grapheme_indices(true) {
        cells += cluster.width();
        if cells > columns {
            break;
        }
        if cells < columns {
            cut = offset + cluster.len();
        }
    }

    if is_whole_text && cells <= columns {
        shown.into_owned()
    } else if columns == 0 {
        String::new()
    } else {
        format!("{}…", &shown[..cut])
    }
}

/// Clips `text` as [`clip`] does, and then fills it with spaces to exactly `columns` cells.
pub fn pad(text: &str, columns: usize) -> String {
    let clipped = clip(text, columns);
    let spaces = " ".repeat(columns.saturating_sub(clipped.width()));
    clipped + &spaces
}

/// A URL or header as text. If it is not UTF-8, every byte outside ASCII is percent-encoded, so that no two differ
/// only in what was lost.
pub fn escape_non_utf8(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => percent_encoding::percent_encode(bytes, &percent_encoding::AsciiSet::EMPTY).into(),
    }
}

/// Shows bytes, such as a cipher key, as text if they are all visible ASCII, and otherwise in hex.
pub fn ascii_or_hex(bytes: &[u8]) -> String {
    if bytes.iter().all(u8::is_ascii_graphic) {
        String::from_utf8_lossy(bytes).into()
    } else {
        format!("hex {}", hex::encode(bytes))
    }
}

/// Writes a count with its noun, as in "3 records" or "1 record".
pub fn pluralize(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Writes a size for people, as in "512 B" or "1.5 MiB".
pub fn format_size(bytes: u64) -> String {
    match bytes {
        0..KIB => format!("{bytes} B"),
        KIB..MIB => format!("{:.1} KiB", bytes as f64 / KIB as f64),
        MIB..GIB => format!("{:.1} MiB", bytes as f64 / MIB as f64),
        _ => format!("{:.1} GiB", bytes as f64 / GIB as f64),
    }
}

/// Writes a length of time for people, as in "2.5 ms", "340 ms" or "1.5 s".
pub fn format_duration(duration: Duration) -> String {
    match duration.as_micros() {
        micros @ 0..10_000 => format!("{:.1} ms", micros as f64 / 1e3),
        micros @ 10_000..1_000_000 => format!("{} ms", micros / 1000),
        _ => format!("{:.1} s", duration.as_secs_f64()),
    }
}

/// Parses `500ms`, `1.5s`, `10m`, `2h`, `30d` or `2w`. A unit may be in any case, but for `M`, which many tools take for
/// months.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const UNITS: &[(&str, f64)] =
        &[("us", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0), ("w", 604_800.0)];
    if text.trim_end().ends_with('M') && parse_quantity(text, UNITS).is_some() {
        return Err(format!(
            "{text:?} could mean minutes or months; write minutes as in 6m, and months in days, as in 180d"
        ));
    }
    parse_quantity(text, UNITS)
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or_else(|| format!("{text:?} is not a length of time such as 500ms, 10m, 2h or 30d"))
}

/// Parses `200`, `10k`, `1.5MB` or `2GiB`. A `k` is 1024 bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    const UNITS: &[(&str, f64)] = &[("", 1.0), ("k", KIB as f64), ("m", MIB as f64), ("g", GIB as f64)];
    parse_quantity(text.trim_end_matches(['b', 'B']).trim_end_matches('i'), UNITS)
        .map(|bytes| bytes as u64)
        .ok_or_else(|| format!("{text:?} is not a size such as 200, 10k or 1.5m"))
}

/// Parses a number and one of the `units`, and returns the number times that unit's scale.
fn parse_quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (_, scale) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))?;
    Some(number.parse::<f64>().ok()? * scale)
}

/// The candidate that a mistyped word most likely stands for, or `None` if none is close.
pub fn closest_match<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let with_distance = |candidate: &'a str| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate);
    let (distance, closest) = candidates.into_iter().map(with_distance).min_by_key(|(distance, _)| *distance)?;
    let max_distance = 1 + word.len() / 3;
    if distance <= max_distance { Some(closest) } else { None }
}

/// Looks `name` up in `choices`, in any letter case. The error calls it a `what`, and suggests the closest name.
pub fn parse_choice<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> Result<T, String> {
    if let Some((_, choice)) = choices.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        return Ok(*choice);
    }
    let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
    match closest_match(name, names.iter().copied()) {
        Some(closest) => Err(format!("there is no {what} {name:?}; did you mean {closest}?")),
        None => Err(format!("there is no {what} {name:?}; it can be {}", names.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\u{9b}\n\u{202e}進"), "a\\u001b[2J\\u009b\\n\\u202e進");
    }

    #[test]
    fn wide_characters_are_never_cut_in_half() {
        assert_eq!([pad("進化する", 8), pad("進化する", 7), pad("進化する", 6)], ["進化する", "進化す…", "進化… "]);
        assert_eq!([clip("abc", 0), clip("abc", 1), clip("abc", 3)], ["", "…", "abc"]);
        assert_eq!([pad("ｶﾞﾊﾟ", 5), pad("ｶﾞﾊﾟ", 3), pad("か\u{3099}", 3)], ["ｶﾞﾊﾟ ", "ｶﾞ…", "か\u{3099} "]);
    }

    #[test]
    fn quantities_read_in_any_case() {
        assert_eq!([parse_size("10k"), parse_size("1.5MiB"), parse_size("7B")], [Ok(10_240), Ok(1_572_864), Ok(7)]);
        assert_eq!(parse_duration("500MS"), Ok(Duration::from_millis(500)));
        assert!(parse_duration("30").is_err());
    }

    #[test]
    fn a_capital_m_is_neither_minutes_nor_months() {
        assert_eq!(parse_duration("6m"), Ok(Duration::from_secs(360)));
        for text in ["6M", "0.5M", "6 M ", "6mo", "6months"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
