//! Walks free text, such as prose, a log, a script or HTML. It goes from one separator to the next, and at each looks
//! for a value that something labels or that has a format.

use std::{iter::Peekable, vec};

use super::{
    html_tag_values::secrets_in_markup,
    key_value_text::{trailing_key, unquoted_value},
    nested_json::{JsonExtent, find_object_start},
    visitor::Visitor,
    walker::{FormatAttempt, LabelledSecret, Walker},
};
use crate::{
    model::Splice,
    scrub::{
        base64,
        report::Omission,
        secret_class::{SecretClass, TextKind},
        text_predicates::{advance_past, offset_in},
    },
};

/// A part of a free text that is not merely searched.
enum TextPart<'t> {
    Secret(SecretClass, &'t str),
    /// A value in percent-encoding or base64.
    Encoded(&'t str),
    Json(&'t str),
    TruncatedJson(&'t str),
}

/// Secrets that were found ahead of the walk, in text order.
type FoundAhead<'t> = Peekable<vec::IntoIter<LabelledSecret<'t>>>;

/// How far the walk over one text has come.
struct TextScan<'t> {
    text: &'t str,
    /// The end of the text, which has not been walked yet.
    rest: &'t str,
    in_markup: FoundAhead<'t>,
    in_literals_or_csv: FoundAhead<'t>,
    /// Where the last attempt to parse JSON failed. Nothing before it is tried again, which keeps the time linear.
    json_checked_to: usize,
    /// Where the last value ends that was checked for an encoding. Nothing before it is checked again.
    encoding_checked_to: usize,
}

impl<V: Visitor> Walker<'_, V> {
    /// Walks a text that has no format as a whole. What no key labels in it is searched as `kind`.
    pub(super) fn walk_text(&mut self, text: &str, kind: TextKind) -> Option<String> {
        self.walk_separated(text, kind, memchr::memchr3_iter(b'=', b':', b'>', text.as_bytes()))
    }

    /// Walks log text, in which a value may also follow its key after a mere space.
    pub(super) fn walk_log(&mut self, text: &str) -> Option<String> {
        if let FormatAttempt::Walked(scrubbed) = self.try_nested_json(text, None) {
            return scrubbed;
        }
        let separators = (0..text.len()).filter(|&position| b"=:> ".contains(&text.as_bytes()[position]));
        self.walk_separated(text, TextKind::Value, separators)
    }

    /// Walks a text, given the positions of the separators that may stand between a key and its value.
    fn walk_separated(
        &mut self,
        text: &str,
        kind: TextKind,
        separators: impl Iterator<Item = usize>,
    ) -> Option<String> {
        let mut separators = separators.peekable();
        let mut in_literals_or_csv = self.secrets_in_literals(text);
        in_literals_or_csv.extend(self.secrets_in_csv(text));
        if separators.peek().is_none() && in_literals_or_csv.is_empty() {
            return self.walk_unlabelled(text, kind);
        }
        in_literals_or_csv.sort_by_key(|secret| secret.separator);
        in_literals_or_csv.dedup_by_key(|secret| secret.separator);

        let mut scan = TextScan {
            text,
            rest: text,
            in_markup: secrets_in_markup(text, |label| self.secret_class_of(label)).into_iter().peekable(),
            in_literals_or_csv: in_literals_or_csv.into_iter().peekable(),
            json_checked_to: 0,
            encoding_checked_to: 0,
        };
        let mut splice = Splice::new(text);
        while let Some(position) = scan.next_separator(&mut separators) {
            let Some(part) = self.part_at_separator(&mut scan, position) else { continue };
            let (TextPart::Secret(_, value)
            | TextPart::Encoded(value)
            | TextPart::Json(value)
            | TextPart::TruncatedJson(value)) = part;
            let before = advance_past(&mut scan.rest, value);
            splice.put(before, self.walk_unlabelled(before, kind));
            splice.put(value, self.walk_text_part(part));
        }
        splice.put(scan.rest, self.walk_unlabelled(scan.rest, kind));
        splice.finish()
    }

    /// Returns the part of the text that the separator at `position` belongs to, if there is one.
    fn part_at_separator<'t>(&self, scan: &mut TextScan<'t>, position: usize) -> Option<TextPart<'t>> {
        let take_found = |found: &mut FoundAhead<'t>| {
            found
                .next_if(|secret| secret.separator == position)
                .map(|secret| TextPart::Secret(secret.class, secret.value))
        };
        let in_markup = take_found(&mut scan.in_markup);
        let in_literal_or_csv = take_found(&mut scan.in_literals_or_csv);
        // There is nothing to find if the separator was within the previous part.
        let before = scan.text.get(offset_in(scan.text, scan.rest)..position)?;
        let separator = scan.text.as_bytes()[position];

        let mut json = None;
        if separator == b':' && position >= scan.json_checked_to && self.is_parsing {
            json = scan.json_object_after(before);
        }
        if let Some(part) = in_markup.or(json).or(in_literal_or_csv) {
            return Some(part);
        }
        if separator == b'>' {
            return None;
        }

        let key = trailing_key(before)?;
        if let Some((class, value)) = self.secret_after_key(key, scan.text, position) {
            return Some(TextPart::Secret(class, value));
        }
        if separator != b'=' || position < scan.encoding_checked_to || !self.is_parsing {
            return None;
        }
        let value = unquoted_value(&scan.text[position + 1..]);
        scan.encoding_checked_to = position + value.len();
        (value.contains('%') || base64::holds_text(value)).then_some(TextPart::Encoded(value))
    }

    fn walk_text_part(&mut self, part: TextPart) -> Option<String> {
        match part {
            TextPart::Secret(class, value) => self.walk_percent_encoded(Some(class), value),
            TextPart::Encoded(value) => self.walk_percent_encoded(None, value),
            TextPart::Json(json) => match self.try_nested_json(json, None) {
                FormatAttempt::Walked(scrubbed) => scrubbed,
                FormatAttempt::OtherFormat => self.omit_text(json, Omission::Broken),
            },
            TextPart::TruncatedJson(json) => self.omit_text(json, Omission::Broken),
        }
    }
}

impl<'t> TextScan<'t> {
    /// Returns the next of `separators`, or the separator of a secret in a literal or in CSV if that comes first.
    fn next_separator(&mut self, separators: &mut Peekable<impl Iterator<Item = usize>>) -> Option<usize> {
        let Some(secret) = self.in_literals_or_csv.peek() else { return separators.next() };
        Some(separators.next_if(|&position| position <= secret.separator).unwrap_or(secret.separator))
    }

    /// Returns the JSON object whose first key `before_colon` ends with. That text must be the start of `self.rest`.
    fn json_object_after(&mut self, before_colon: &str) -> Option<TextPart<'t>> {
        let from_brace = &self.rest[find_object_start(before_colon)?..];
        match JsonExtent::measure(from_brace) {
            JsonExtent::Whole(length) => Some(TextPart::Json(&from_brace[..length])),
            JsonExtent::Truncated(length) => Some(TextPart::TruncatedJson(&from_brace[..length])),
            JsonExtent::OtherSyntax(length) => {
                self.json_checked_to = offset_in(self.text, from_brace) + length;
                None
            }
        }
    }
}
