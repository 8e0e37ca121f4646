//! mitmproxy's typed netstrings, `LENGTH:DATA` and a character for the type, read in place.

/// What is missing or of another type reads as null.
#[derive(Clone, Copy, Default)]
pub(super) struct Value<'a> {
    data: &'a [u8],
    kind: u8,
}

/// Enough for any length that is believed, and its colon.
pub(super) const LONGEST_PREFIX: usize = 13;

/// Where the data of the value that `bytes` start with begins and ends.
pub(super) fn extent(bytes: &[u8]) -> Option<(usize, usize)> {
    let digits = bytes.iter().take(LONGEST_PREFIX - 1).take_while(|byte| byte.is_ascii_digit()).count();
    let length: usize = str::from_utf8(&bytes[..digits]).ok()?.parse().ok()?;
    (bytes.get(digits) == Some(&b':')).then_some((digits + 1, length.checked_add(digits + 1)?))
}

impl<'a> Value<'a> {
    /// Takes the value that `rest` starts with.
    pub(super) fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let (start, end) = extent(rest)?;
        let value = Self { kind: *rest.get(end).filter(|kind| b",;#^!~]}".contains(kind))?, data: &rest[start..end] };
        *rest = &rest[end + 1..];
        Some(value)
    }

    /// Whether it can be read to its end, to the depth that anything is looked for.
    pub(super) fn is_whole(self, depth: u8) -> bool {
        let mut rest = self.inside();
        depth == 0
            || std::iter::from_fn(|| (!rest.is_empty()).then(|| Self::take(&mut rest)))
                .all(|value| value.is_some_and(|value| value.is_whole(depth - 1)))
    }

    /// A list's values, or a dictionary's keys and values in turn.
    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        let mut rest = self.inside();
        std::iter::from_fn(move || Self::take(&mut rest))
    }

    pub(super) fn at(self, position: usize) -> Self {
        self.items().nth(position).unwrap_or_default()
    }

    pub(super) fn get(self, key: &str) -> Self {
        let mut items = self.items().take_while(|_| self.kind == b'}');
        let mut entries = std::iter::from_fn(|| Some((items.next()?, items.next()?)));
        entries.find(|(found, _)| found.data == key.as_bytes()).map(|(_, value)| value).unwrap_or_default()
    }

    pub(super) fn is_null(self) -> bool {
        matches!(self.kind, 0 | b'~')
    }

    /// Of a string, or the spelling of a number.
    pub(super) fn bytes(self) -> &'a [u8] {
        if self.is_container() { &[] } else { self.data }
    }

    pub(super) fn text(self) -> std::borrow::Cow<'a, str> {
        String::from_utf8_lossy(self.bytes())
    }

    pub(super) fn number<N: std::str::FromStr>(self) -> Option<N> {
        self.text().parse().ok()
    }

    pub(super) fn is_true(self) -> bool {
        self.data == b"true"
    }

    fn is_container(self) -> bool {
        matches!(self.kind, b']' | b'}')
    }

    fn inside(self) -> &'a [u8] {
        if self.is_container() { self.data } else { &[] }
    }
}
