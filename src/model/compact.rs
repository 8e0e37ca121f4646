//! Checks and compacts JSON in one pass. Every JSON body goes through it, and serde's check followed by a
//! pass of our own took a third of the recorder's time.

use serde::de::IgnoredAny;

use super::{JsonError, limits};

/// The compact form of `text`, or `None` where it is compact already.
pub(super) fn compact(text: &str) -> Result<Option<String>, JsonError> {
    let mut pass = Pass { text, at: 0, out: String::new(), copied: 0, fault: None };
    let is_valid = pass.value(0).is_some() && pass.next().is_none();
    if is_valid {
        return Ok((pass.copied > 0).then(|| pass.out + &text[pass.copied..]));
    }
    // serde says best what is wrong, and where.
    serde_json::from_str::<IgnoredAny>(text)?;
    Err(pass.fault.unwrap_or(JsonError::NotUtf8))
}

struct Pass<'a> {
    text: &'a str,
    at: usize,
    /// The compact form of the text before `copied`.
    out: String,
    copied: usize,
    /// What is wrong, where serde would let it pass.
    fault: Option<JsonError>,
}

impl Pass<'_> {
    #[inline(always)]
    fn value(&mut self, depth: usize) -> Option<()> {
        match self.next()? {
            b'"' => self.string(),
            b'[' => self.container(b']', depth),
            b'{' => self.container(b'}', depth),
            b't' => self.word("rue"),
            b'f' => self.word("alse"),
            b'n' => self.word("ull"),
            _ => self.number(),
        }
    }

    fn container(&mut self, close: u8, depth: usize) -> Option<()> {
        if depth == limits::MAX_NESTING_DEPTH {
            return self.fail(JsonError::TooDeep);
        } else if self.next()? == close {
            return Some(());
        }
        self.at -= 1;
        loop {
            if close == b'}' {
                (self.next()? == b'"').then(|| self.string())??;
                (self.next()? == b':').then_some(())?;
            }
            self.value(depth + 1)?;
            match self.next()? {
                b',' => {}
                other => return (other == close).then_some(()),
            }
        }
    }

    /// After its opening quote.
    #[inline(always)]
    fn string(&mut self) -> Option<()> {
        let start = self.at - 1;
        self.skip_plain();
        match self.text.as_bytes().get(self.at)? {
            b'"' => self.at += 1,
            _ => self.respell(start)?,
        }
        Some(())
    }

    /// Stops at a quote, a backslash or a control character, looking at eight bytes at a time.
    #[inline(always)]
    fn skip_plain(&mut self) {
        const ONES: u64 = u64::MAX / 255;
        let bytes = self.text.as_bytes();
        while let Some(word) = bytes[self.at..].first_chunk().map(|word| u64::from_le_bytes(*word)) {
            let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word & ONES << 7;
            let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
            let stops = equal(b'"') | equal(b'\\') | below(word, b' ');
            self.at += stops.trailing_zeros() as usize / 8;
            if stops != 0 {
                return;
            }
        }
        self.at += bytes[self.at..].iter().take_while(|&&byte| byte >= b' ' && byte != b'"' && byte != b'\\').count();
    }

    /// Writes a string that has escapes with only those that JSON requires.
    fn respell(&mut self, start: usize) -> Option<()> {
        self.at = super::node::string_end(self.text.as_bytes(), start);
        match serde_json::from_str::<String>(self.text.get(start..self.at)?)
            .and_then(|plain| serde_json::to_string(&plain))
        {
            Ok(spelled) => self.replace(start, &spelled),
            Err(error) => self.fail(error.into())?,
        }
        Some(())
    }

    /// After its first character.
    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        let (bytes, start) = (self.text.as_bytes(), self.at - 1);
        let first = start + usize::from(bytes[start] == b'-');
        let digits = bytes[first..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at = first + digits;
        if digits < 300 && !matches!(bytes.get(self.at), Some(b'.' | b'e' | b'E')) {
            return (digits == 1 || (digits > 1 && bytes[first] != b'0')).then_some(());
        }
        self.at += bytes[self.at..]
            .iter()
            .take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'))
            .count();
        // This also checks that it is finite, which a `Value` needs.
        serde_json::from_str::<f64>(&self.text[start..self.at])
            .map_or_else(|error| self.fail(error.into()), |_| Some(()))
    }

    fn word(&mut self, rest: &str) -> Option<()> {
        self.text[self.at..].starts_with(rest).then(|| self.at += rest.len())
    }

    /// Takes the next byte that is not white space.
    #[inline(always)]
    fn next(&mut self) -> Option<u8> {
        if *self.text.as_bytes().get(self.at)? <= b' ' {
            self.skip_space();
        }
        let byte = *self.text.as_bytes().get(self.at)?;
        self.at += 1;
        Some(byte)
    }

    fn skip_space(&mut self) {
        let start = self.at;
        self.at += self.text.as_bytes()[start..].iter().take_while(|byte| b" \t\r\n".contains(byte)).count();
        self.replace(start, "");
    }

    /// Puts `new` in place of the text from `start` to here.
    fn replace(&mut self, start: usize, new: &str) {
        self.out.extend([&self.text[self.copied..start], new]);
        self.copied = self.at;
    }

    fn fail(&mut self, fault: JsonError) -> Option<()> {
        self.fault = Some(fault);
        None
    }
}
