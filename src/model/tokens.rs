use super::{
    Node, Shape,
    node::{literal_end, string_end},
};

/// A value's text from left to right. Unlike nested [`Node::entries`], it reads each byte once.
#[derive(Clone, Copy)]
pub struct Tokens<'a>(&'a str);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// An array or an object starts.
    Open(Shape),
    Close,
    /// A key, or a value that holds no other.
    Scalar(Node<'a>),
}

impl<'a> Node<'a> {
    pub fn tokens(self) -> Tokens<'a> {
        Tokens(self.text())
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Token<'a>> {
        let text = &self.0[usize::from(matches!(self.0.as_bytes().first()?, b',' | b':'))..];
        let bytes = text.as_bytes();
        let scalar = |end| (Token::Scalar(Node::new(&text[..end])), end);
        let (token, end) = match bytes.first()? {
            b'{' => (Token::Open(Shape::Object), 1),
            b'[' => (Token::Open(Shape::Array), 1),
            b'}' | b']' => (Token::Close, 1),
            b'"' => scalar(string_end(bytes, 0)),
            _ => scalar(literal_end(bytes)),
        };
        self.0 = &text[end..];
        Some(token)
    }
}

impl<'a> Tokens<'a> {
    /// The keys of the object that has just opened.
    pub fn keys(self) -> impl Iterator<Item = Node<'a>> {
        self.entries().map(|(key, _)| key)
    }

    /// The same keys, each with the first token of its value.
    pub fn entries(mut self) -> impl Iterator<Item = (Node<'a>, Token<'a>)> {
        std::iter::from_fn(move || {
            let Token::Scalar(key) = self.next()? else { return None };
            let first = self.next()?;
            let mut depth = i32::from(matches!(first, Token::Open(_)));
            while depth > 0 {
                match self.next()? {
                    Token::Open(_) => depth += 1,
                    Token::Close => depth -= 1,
                    Token::Scalar(_) => {}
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

    fn walked(node: Node) -> Vec<String> {
        let inner: Vec<String> = match node.shape() {
            Shape::Array => node.items().flat_map(walked).collect(),
            Shape::Object => node
                .entries()
                .flat_map(|(key, value)| [vec![Json::of(&key).to_string()], walked(value)].concat())
                .collect(),
            _ => return vec![node.text().into()],
        };
        [vec![format!("{:?}", Token::Open(node.shape()))], inner, vec!["Close".into()]].concat()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn tokens_are_what_a_walk_finds(value in any_json()) {
            let json = Json::of(&value);
            let spell = |token| if let Token::Scalar(node) = token { node.text().into() } else { format!("{token:?}") };
            prop_assert_eq!(json.node().tokens().map(spell).collect::<Vec<_>>(), walked(json.node()));
        }
    }
}
