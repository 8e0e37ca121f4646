//! Walks a multipart body, part by part.

use super::{visitor::Visitor, walker::Walker};
use crate::{
    decode::layers::{
        multipart::{self, Part},
        plain,
    },
    model::Splice,
    scrub::{
        report::Omission,
        rules::{KeyChain, NamedValue, Siblings},
        secret_class::{SecretClass, TextKind},
        text_predicates::advance_past,
    },
};

/// Returns the `Content-Type` of a text that came without one, if the text starts as a multipart body does.
pub(super) fn infer_content_type(text: &str) -> Option<String> {
    const HEADER_START: &str = "content-";
    let (boundary, rest) = text.trim_start().strip_prefix("--")?.split_once('\n')?;
    let has_header = rest.get(..HEADER_START.len())?.eq_ignore_ascii_case(HEADER_START);
    has_header.then(|| format!("multipart/form-data; boundary=\"{}\"", boundary.trim_end()))
}

impl<V: Visitor> Walker<'_, V> {
    pub(super) fn walk_multipart(&mut self, body: &str, content_type: &str) -> Option<String> {
        let Some(parts) = multipart::parse(body.as_bytes(), content_type) else {
            return self.omit_text(body, Omission::Malformed);
        };
        let to_field = |part: &Part| (part.name().unwrap_or_default().into(), body[part.content.clone()].into());
        let fields: Vec<NamedValue> = parts.iter().map(to_field).collect();
        let siblings = Siblings::from_fields(&fields);

        let mut splice = Splice::new(body);
        let mut rest = body;
        for (part, (name, _)) in parts.iter().zip(&fields) {
            let content = &body[part.content.clone()];
            let headers = advance_past(&mut rest, content);
            splice.put(headers, self.walk_text(headers, TextKind::Vocabulary));

            let class = self.classify(&KeyChain::member(name, None, &siblings), None);
            splice.put(content, self.within_encoding(|walker| walker.walk_part_content(part, class, content)));
        }
        splice.put(rest, self.walk_text(rest, TextKind::Vocabulary));
        splice.finish()
    }

    fn walk_part_content(&mut self, part: &Part, class: Option<SecretClass>, content: &str) -> Option<String> {
        if class.is_some_and(SecretClass::is_secret) {
            return self.walk_value(class, content);
        }
        let encoding = part.header("content-transfer-encoding").unwrap_or_default();
        if encoding.eq_ignore_ascii_case("quoted-printable") {
            return self.omit_text(content, Omission::Malformed);
        }
        let content_type = part.header("content-type").unwrap_or_default();
        if plain::as_text(content.as_bytes(), &content_type).is_none() {
            return self.visitor.visit_bytes(content);
        }
        self.walk_value(class, content)
    }
}
