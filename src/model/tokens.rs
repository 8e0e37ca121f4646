use super::{
    JsonRef, JsonType,
    node::{literal_end, string_end},
};

/// A value's text from left to right. Unlike nested [`Node::entries`], it reads each byte once.
#[derive(Clone, Copy)]
pub struct JsonScanner<'a>(&'a str);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JsonToken<'a> {
    /// An array or an object starts.
    Open(JsonType),
    Close,
    /// A key, or a value that holds no other.
    Scalar(JsonRef<'a>),
}

impl<'a> JsonRef<'a> {
    pub fn tokens(self) -> JsonScanner<'a> {
        JsonScanner(self.text())
    }
}

impl<'a> Iterator for JsonScanner<'a> {
    type Item = JsonToken<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<JsonToken<'a>> {
        let text = &self.0[usize::from(matches!(self.0.as_bytes().first()?, b',' | b':'))..];
        let bytes = text.as_bytes();
        let scalar = |end| (JsonToken::Scalar(JsonRef::new(&text[..end])), end);
        let (token, end) = match bytes.first()? {
            b'{' => (JsonToken::Open(JsonType::Object), 1),
            b'[' => (JsonToken::Open(JsonType::Array), 1),
            b'}' | b']' => (JsonToken::Close, 1),
            b'"' => scalar(string_end(bytes, 0)),
            _ => scalar(literal_end(bytes)),
        };
        self.0 = &text[end..];
        Some(token)
    }
}

impl<'a> JsonScanner<'a> {
    /// The keys of the object that has just opened.
    pub fn keys(self) -> impl Iterator<Item = JsonRef<'a>> {
        self.entries().map(|(key, _)| key)
    }

    /// The same keys, each with the first token of its value.
    pub fn entries(mut self) -> impl Iterator<Item = (JsonRef<'a>, JsonToken<'a>)> {
        std::iter::from_fn(move || {
            let JsonToken::Scalar(key) = self.next()? else { return None };
            let first = self.next()?;
            let mut depth = i32::from(matches!(first, JsonToken::Open(_)));
            while depth > 0 {
                match self.next()? {
                    JsonToken::Open(_) => depth += 1,
                    JsonToken::Close => depth -= 1,
                    JsonToken::Scalar(_) => {}
                }
            }
            Some((key, first))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        model::Json,
        testing::{any_json, seeded},
    };

    fn walked(node: JsonRef) -> Vec<String> {
        let inner: Vec<String> = match node.json_type() {
            JsonType::Array => node.items().flat_map(walked).collect(),
            JsonType::Object => node
                .entries()
                .flat_map(|(key, value)| [vec![Json::from_serialize(&key).to_string()], walked(value)].concat())
                .collect(),
            _ => return vec![node.text().into()],
        };
        [vec![format!("{:?}", JsonToken::Open(node.json_type()))], inner, vec!["Close".into()]].concat()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn tokens_are_what_a_walk_finds(value in any_json()) {
            let json = Json::from_serialize(&value);
            let spell = |token| if let JsonToken::Scalar(node) = token { node.text().into() } else { format!("{token:?}") };
            prop_assert_eq!(json.node().tokens().map(spell).collect::<Vec<_>>(), walked(json.node()));
        }
    }
}
