//! Multipart bodies, part by part.

use super::{
    Omission,
    rule_book::{KeyChain, NamedValue, SecretClass, Siblings},
    table::TextKind,
    walk::{Visitor, Walker},
};
use crate::{
    decode::layers::{
        multipart::{self, Part},
        plain,
    },
    model::Splice,
};

/// The `Content-Type` of a text that came without one, if it starts as a multipart body does.
pub(super) fn content_type_of(text: &str) -> Option<String> {
    let (boundary, rest) = text.trim_start().strip_prefix("--")?.split_once('\n')?;
    let has_header = rest.get(..8)?.eq_ignore_ascii_case("content-");
    has_header.then(|| format!("multipart/form-data; boundary=\"{}\"", boundary.trim_end()))
}

impl<V: Visitor> Walker<'_, V> {
    pub(super) fn multipart(&mut self, body: &str, content_type: &str) -> Option<String> {
        let Some(parts) = multipart::parse(body.as_bytes(), content_type) else {
            return self.unparsed(body, Omission::Malformed);
        };
        let field = |part: &Part| (part.name().unwrap_or_default().into(), body[part.content.clone()].into());
        let fields: Vec<NamedValue> = parts.iter().map(field).collect();
        let object = Siblings::of_fields(&fields);
        let mut splice = Splice::new(body);
        let mut done = 0;
        for (part, (name, _)) in parts.iter().zip(&fields) {
            let head = &body[done..part.content.start];
            splice.put(head, self.text(head, TextKind::Vocabulary));
            let content = &body[part.content.clone()];
            let class = self.class(&KeyChain::member(name, None, &object), None);
            splice.put(content, self.deeper(|walk| walk.part_content(part, class, content)));
            done = part.content.end;
        }
        splice.put(&body[done..], self.text(&body[done..], TextKind::Vocabulary));
        splice.finish()
    }

    fn part_content(&mut self, part: &Part, class: Option<SecretClass>, content: &str) -> Option<String> {
        if class.is_some_and(SecretClass::is_secret) {
            return self.classified(class, content);
        }
        let encoding = part.header("content-transfer-encoding").unwrap_or_default();
        let content_type = part.header("content-type").unwrap_or_default();
        if encoding.eq_ignore_ascii_case("quoted-printable") {
            return self.unparsed(content, Omission::Malformed);
        }
        if plain::as_text(content.as_bytes(), &content_type).is_none() {
            return self.visitor.bytes(content);
        }
        self.classified(class, content)
    }
}
