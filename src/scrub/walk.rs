//! One walk over a record serves both to learn and to replace, so the two cannot disagree on what is secret.

use super::{
    Omission,
    known::{Place, is_blank},
    rules::{Class, Object, Path, Rulebook, Rules},
    stand_in::is_number,
};
use crate::model::{Carrier, Json, Kind, Node, Protocol, Record, Shape, Token, Tokens};

/// Each method gives what to put in the value's place, or `None` to leave it.
pub(super) trait Visit {
    /// A value under a key that marks it as secret.
    fn secret(&mut self, class: Class, value: &str) -> Option<String>;

    /// Any other text.
    fn text(&mut self, _text: &str, _place: Place) -> Option<String> {
        None
    }

    fn number(&mut self, _number: &str, _place: Place) -> Option<String> {
        None
    }

    /// Says whether to leave out what cannot be checked.
    fn leave_out(&mut self, _why: Omission) -> bool {
        false
    }

    /// The base64 of bytes that no decoder read.
    fn bytes(&mut self, base64: &str) -> Option<String> {
        (!base64.is_empty() && self.leave_out(Omission::Bytes)).then(String::new)
    }
}

pub(super) struct Walk<'a, V> {
    pub(super) book: &'a Rulebook,
    pub(super) rules: &'a Rules,
    /// Its name, for the patterns that hold in some messages only.
    pub(super) message: &'a str,
    pub(super) visit: &'a mut V,
    /// How many encodings deep within a string it is.
    pub(super) nesting: usize,
}

/// A copy of a text that is made only once something in it changes.
pub(super) struct Splice<'a> {
    text: &'a str,
    out: String,
    copied: Option<usize>,
}

impl<'a> Splice<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, out: String::new(), copied: None }
    }

    /// `part` is a slice of the text, after any earlier one.
    #[inline]
    pub(super) fn put(&mut self, part: &str, new: Option<String>) {
        if let Some(new) = new {
            if self.copied.is_none() {
                self.out.reserve(self.text.len() + new.len());
            }
            let start = part.as_ptr().addr() - self.text.as_ptr().addr();
            self.out.extend([&self.text[self.copied.unwrap_or(0)..start], &new]);
            self.copied = Some(start + part.len());
        }
    }

    pub(super) fn finish(self) -> Option<String> {
        Some(self.out + &self.text[self.copied?..])
    }
}

fn set(text: &mut String, new: Option<String>) {
    if let Some(new) = new {
        *text = new;
    }
}

impl<V: Visit> Walk<'_, V> {
    /// Everything but the body and the wire bytes.
    pub(super) fn surroundings(&mut self, record: &mut Record) {
        let place = if self.book.games.of(record).is_some() { Place::Vocabulary } else { Place::Value };
        // A socket's path and the names of its pings are the transport's, though somebody is called "Socket" or "Ping".
        let is_of_socket = match &record.http {
            Some(http) => http.parameter("EIO").is_some(),
            None => {
                record.kind == Kind::Control && [Protocol::SOCKETIO, Protocol::WEBSOCKET].contains(&record.protocol)
            }
        };
        let name_place = if is_of_socket { Place::Vocabulary } else { place };
        if let Some(http) = &mut record.http {
            self.head(http, name_place, place);
        }
        for (class, value) in
            [(Class::Token, &mut record.key), (Class::Id, &mut record.player), (Class::Id, &mut record.battle)]
        {
            if let Some(value) = value {
                set(value, self.secret(class, value));
            }
        }
        let host = self.host(&record.host);
        set(&mut record.host, host);
        let namespace = match &mut record.carrier {
            Carrier::SocketIo(packet) => packet.namespace.as_mut(),
            _ => None,
        };
        let name = self.text(&record.name, name_place);
        set(&mut record.name, name);
        for name in record.event.iter_mut().chain(namespace) {
            set(name, self.text(name, place));
        }
        let notes = record.notes.iter_mut().filter_map(|note| note.text_mut());
        let undecoded = record.undecoded.as_mut().and_then(|why| why.text_mut());
        let remarks = notes.chain(undecoded).chain(&mut record.failure);
        for remark in remarks.chain(&mut record.comment) {
            set(remark, self.remark(remark));
        }
        if let Some(delivered) = record.delivered.as_ref().and_then(|body| self.json(body.node(), None, None)) {
            record.delivered = Some(delivered);
        }
    }

    pub(super) fn secret(&mut self, class: Class, value: &str) -> Option<String> {
        match class {
            _ if is_blank(value) => None,
            Class::Guess => self.visit.secret(Class::Token, value),
            Class::Address => self.address(value),
            Class::Digest => Some("0".repeat(value.len())),
            Class::Log => self.log(value),
            Class::Keep => self.visit.text(value, Place::Kept),
            _ => self.visit.secret(class, value),
        }
    }

    /// `class` is what the keys above it say.
    pub(super) fn json(&mut self, node: Node, path: Option<&Path>, class: Option<Class>) -> Option<Json> {
        let (mut tokens, mut splice) = (node.tokens(), Splice::new(node.text()));
        self.value(tokens.next()?, &mut tokens, path, class, &mut splice);
        splice.finish().map(Json::trusted)
    }

    /// What a value is, given what the object around it is.
    pub(super) fn class(&self, path: &Path, outer: Option<Class>) -> Option<Class> {
        self.rules.fields.class(self.message, path).or(inherited(outer))
    }

    #[inline]
    fn value(
        &mut self,
        first: Token,
        tokens: &mut Tokens,
        path: Option<&Path>,
        class: Option<Class>,
        splice: &mut Splice,
    ) {
        match first {
            Token::Close => {}
            Token::Scalar(node) => splice.put(node.text(), self.scalar(node, path, class)),
            Token::Open(shape) => self.container(shape, tokens, path, class, splice),
        }
    }

    fn container(
        &mut self,
        shape: Shape,
        tokens: &mut Tokens,
        path: Option<&Path>,
        class: Option<Class>,
        splice: &mut Splice,
    ) {
        match shape {
            Shape::Array => {
                let mut positions =
                    ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"].iter().filter(|_| path.is_none());
                while let Some(item) = tokens.next().filter(|&token| token != Token::Close) {
                    match positions.next().map(|position| Path::alone(position)) {
                        Some(path) => self.value(item, tokens, Some(&path), self.class(&path, class), splice),
                        None => self.value(item, tokens, path, class, splice),
                    }
                }
            }
            _ => {
                let object = Object::new(*tokens);
                let place = if class == Some(Class::Keep) { Place::Kept } else { Place::Key };
                // As in `{"name": "password", "value": "…"}`.
                let mut label = None;
                while let Some(Token::Scalar(key)) = tokens.next()
                    && let (Some(name), Some(first)) = (key.as_str(), tokens.next())
                {
                    let path = Path { key: &name, above: path, object: Some(&object) };
                    let listed = self.rules.fields.class(self.message, &path);
                    // `user_name` is the protocol's, though somebody is called "User Name".
                    let place = if listed.is_some() && place == Place::Key { Place::Vocabulary } else { place };
                    splice.put(key.text(), self.visit.text(&name, place).map(quoted));
                    let labelled = match (&*name, first) {
                        ("name" | "key", Token::Scalar(node)) => {
                            label = Some(node);
                            None
                        }
                        ("value", _) => {
                            label.and_then(Node::as_str).and_then(|label| self.class(&Path::alone(&label), None))
                        }
                        _ => None,
                    };
                    let own = labelled.filter(|&class| class < Class::Digest).or(listed).or(inherited(class));
                    self.value(first, tokens, Some(&path), own, splice);
                }
            }
        }
    }

    #[inline]
    fn scalar(&mut self, node: Node, path: Option<&Path>, class: Option<Class>) -> Option<String> {
        match node.shape() {
            Shape::String => self.string_value(&node.as_str()?, path, class).map(quoted),
            Shape::Number => self.number(node.text(), class),
            _ => None,
        }
    }

    #[inline]
    fn number(&mut self, number: &str, class: Option<Class>) -> Option<String> {
        let new = match class {
            None | Some(Class::Log) => self.visit.number(number, Place::Value),
            Some(Class::Keep) => self.visit.number(number, Place::Kept),
            // No credential is so short; this is a count of tokens, or a flag.
            Some(Class::Guess) if number.len() < 4 => None,
            Some(class) => self.secret(class, number),
        }?;
        // A number with an exponent has a stand-in with letters.
        Some(if (is_number(&new) && !new.starts_with('0')) || Json::parse(new.clone()).is_ok() {
            new
        } else {
            "0".into()
        })
    }

    fn string_value(&mut self, text: &str, path: Option<&Path>, class: Option<Class>) -> Option<String> {
        match class {
            Some(Class::Keep) => self.secret(Class::Keep, text),
            _ if path.is_some_and(|path| matches!(path.key, "$bin" | "$str" | "$ext")) => self.visit.bytes(text),
            Some(class) => self.secret(class, text),
            None => self.string(text),
        }
    }
}

/// Not all within a secret object is as telling as a token, and its dates must not spread.
fn inherited(outer: Option<Class>) -> Option<Class> {
    outer.map(|class| if class < Class::Log { Class::Detail } else { class })
}

fn quoted(text: String) -> String {
    let mut json = Vec::new();
    Json::write_string(&text, &mut json);
    String::from_utf8(json).expect("JSON is UTF-8")
}
