//! One walk over a record serves both to learn and to replace, so the two cannot disagree on what is secret.

use super::{
    Omission, client_ids,
    columns::ArrayLayout,
    pairs::{is_password, names_next_item},
    placeholder::is_number,
    rule_book::{GameRules, KeyChain, RuleBook, SecretClass, Siblings},
    table::{TextKind, is_blank},
};
use crate::model::{Dir, Json, JsonEditor, JsonRef, JsonScanner, JsonToken, JsonType, Record, Splice, Transport};

/// How many encodings within encodings are parsed. What lies below is left out.
const MAX_ENCODINGS: usize = 16;

/// A string within this many objects, arrays and elements is not parsed either, so that the stack stays small.
const MAX_CONTAINERS: usize = 256;

/// A shorter value under a key such as `sign` is game data.
const SHORTEST_SIGNATURE: usize = 16;

/// Each method gives what to put in the value's place, or `None` to leave it.
pub(super) trait Visitor {
    /// It only collects secrets, and replaces nothing.
    const IS_LEARNING: bool = false;

    /// A value under a key that marks it as secret.
    fn secret(&mut self, class: SecretClass, value: &str) -> Option<String>;

    /// Any other text.
    fn text(&mut self, _text: &str, _place: TextKind) -> Option<String> {
        None
    }

    /// A text that is a known secret as a whole.
    fn whole(&mut self, _text: &str) -> Option<String> {
        None
    }

    /// Whether the text has a known secret in it, in any spelling.
    fn finds(&mut self, _text: &str) -> bool {
        false
    }

    fn number(&mut self, _number: &str, _place: TextKind) -> Option<String> {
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

pub(super) struct Walker<'a, V> {
    pub(super) rule_book: &'a RuleBook,
    pub(super) rules: &'a GameRules,
    /// Its name, for the patterns that hold in some messages only. With `None`, they all hold.
    pub(super) message: Option<&'a str>,
    pub(super) visitor: &'a mut V,
    /// Strings are parsed, and not only searched.
    pub(super) is_parsing: bool,
    /// How many encodings deep within a string it is.
    encodings: usize,
    /// How many objects, arrays and XML elements deep it is, over all those encodings.
    pub(super) containers: usize,
    /// Who sent the part of the record that is being walked.
    dir: Dir,
    /// How many levels enclose a document's top-level fields: one in XML, for its root element.
    pub(super) top_level_depth: usize,
}

fn set(text: &mut String, new: Option<String>) {
    if let Some(new) = new {
        *text = new;
    }
}

impl<'a, V: Visitor> Walker<'a, V> {
    pub(super) fn new(
        book: &'a RuleBook,
        rules: &'a GameRules,
        message: Option<&'a str>,
        dir: Dir,
        visit: &'a mut V,
    ) -> Self {
        Self {
            rule_book: book,
            rules,
            message,
            visitor: visit,
            is_parsing: true,
            encodings: 0,
            containers: 0,
            dir,
            top_level_depth: 0,
        }
    }

    pub(super) fn is_too_deep(&self) -> bool {
        self.encodings > MAX_ENCODINGS || self.containers > MAX_CONTAINERS
    }

    /// Runs `step` within one more encoding.
    pub(super) fn deeper<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        self.encodings += 1;
        let result = step(self);
        self.encodings -= 1;
        result
    }

    /// Runs `step` without parsing any string.
    pub(super) fn shallow<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let was_parsing = std::mem::replace(&mut self.is_parsing, false);
        let result = step(self);
        self.is_parsing = was_parsing;
        result
    }

    /// Runs `step` on something that the client sent, such as the URL that a response repeats.
    pub(super) fn as_request<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let dir = std::mem::replace(&mut self.dir, Dir::Up);
        let result = step(self);
        self.dir = dir;
        result
    }

    /// Everything but the body and the wire bytes.
    pub(super) fn surroundings(&mut self, record: &mut Record) {
        // The path of a game's call or of a socket is the protocol's, though somebody is called "Load" or "Socket".
        let is_socket = record.http.as_ref().is_some_and(|http| http.query_parameter("EIO").is_some());
        let place = if record.protocol.is_transport() && !is_socket { TextKind::Value } else { TextKind::Vocabulary };
        if let Some(http) = &mut record.http {
            self.head(http, place);
        }
        for (class, value) in [
            (SecretClass::Token, &mut record.key),
            (SecretClass::Id, &mut record.player),
            (SecretClass::Id, &mut record.battle),
        ] {
            if let Some(value) = value {
                set(value, self.secret(class, value));
            }
        }
        let host = self.host(&record.host);
        set(&mut record.host, host);
        let namespace = match &mut record.transport {
            Transport::SocketIo(packet) => packet.namespace.as_mut(),
            _ => None,
        };
        if let Some(namespace) = namespace {
            set(namespace, self.text(namespace, place));
        }
        let name = match record.name.starts_with('/') {
            true => self.as_request(|walk| walk.url_path(&record.name, place)),
            false => self.text(&record.name, TextKind::Vocabulary),
        };
        set(&mut record.name, name);
        if let Some(event) = &mut record.event {
            set(event, self.text(event, TextKind::Vocabulary));
        }
        let notes = record.notes.iter_mut().filter_map(|note| note.text_mut());
        let undecoded = record.undecoded.as_mut().and_then(|why| why.text_mut());
        let remarks = notes.chain(undecoded).chain(&mut record.failure);
        for remark in remarks.chain(&mut record.comment) {
            set(remark, self.remark(remark));
        }
        if let Some(delivered) = record.delivered.as_ref().and_then(|body| self.body(record, body.node())) {
            record.delivered = Some(delivered);
        }
    }

    /// A string, with the class that its key gives it, if any.
    #[inline]
    pub(super) fn classified(&mut self, class: Option<SecretClass>, value: &str) -> Option<String> {
        match class {
            Some(class) => self.secret(class, value),
            None => self.string(value),
        }
    }

    pub(super) fn secret(&mut self, class: SecretClass, value: &str) -> Option<String> {
        let is_one_word = || !value.contains(char::is_whitespace);
        match class {
            _ if is_blank(value) => None,
            SecretClass::Guess => self.visitor.secret(SecretClass::Token, value),
            SecretClass::Address => self.address(value),
            SecretClass::Id if value.contains(',') && value.split(',').all(is_number) => self.id_list(value),
            SecretClass::Digest => Some("0".repeat(value.len())),
            SecretClass::Log => self.log(value),
            SecretClass::Keep => self.visitor.text(value, TextKind::Kept),
            SecretClass::Signature if value.len() >= SHORTEST_SIGNATURE && is_one_word() => {
                self.secret(SecretClass::Token, value)
            }
            SecretClass::Code if value.is_ascii() && is_one_word() => self.string_in(value, TextKind::Code),
            SecretClass::Signature | SecretClass::Code => self.string(value),
            SecretClass::LoginParameter => {
                self.nested_json(value, Some(class)).unwrap_or_else(|| self.secret(SecretClass::Token, value))
            }
            SecretClass::Mention => self.string_in(value, TextKind::Mention),
            _ => self.visitor.secret(class, value),
        }
    }

    fn id_list(&mut self, list: &str) -> Option<String> {
        let mut splice = Splice::new(list);
        for id in list.split(',') {
            splice.put(id, self.secret(SecretClass::Id, id));
        }
        splice.finish()
    }

    /// `class` is what the keys above it say.
    pub(super) fn json(&mut self, node: JsonRef, path: Option<&KeyChain>, class: Option<SecretClass>) -> Option<Json> {
        let mut tokens = node.tokens();
        let mut editor = JsonEditor::new(node);
        self.value(tokens.next()?, &mut tokens, path, class, &mut editor);
        editor.finish()
    }

    /// What a value is, given what the object around it is.
    #[inline]
    pub(super) fn class(&self, path: &KeyChain, outer: Option<SecretClass>) -> Option<SecretClass> {
        match self.rules.fields.classify(self.message, path) {
            Some(hint) if hint.is_hint() => inherited(outer).or(Some(hint)),
            listed => listed.or(inherited(outer)).or_else(|| self.client_id_class(path)),
        }
    }

    /// The class of a `uuid` or `uid` by which the client of an unknown game identifies itself.
    #[inline]
    pub(super) fn client_id_class(&self, path: &KeyChain) -> Option<SecretClass> {
        if !self.rules.is_unknown_game || self.dir != Dir::Up {
            return None;
        }
        client_ids::class_of_key(path.key).filter(|_| client_ids::nesting_depth(path) <= self.top_level_depth)
    }

    /// The class of a value that has this name and no other context, if it is secret.
    pub(super) fn class_of(&self, name: &str) -> Option<SecretClass> {
        self.class(&KeyChain::root(name), None).filter(|class| class.is_secret())
    }

    #[inline]
    fn value(
        &mut self,
        first: JsonToken,
        tokens: &mut JsonScanner,
        path: Option<&KeyChain>,
        class: Option<SecretClass>,
        editor: &mut JsonEditor,
    ) {
        match first {
            JsonToken::Close => {}
            JsonToken::Scalar(node) => self.scalar(node, path, class, editor),
            JsonToken::Open(shape) => {
                self.containers += 1;
                match shape {
                    JsonType::Array => self.array(tokens, path, class, &[], editor),
                    _ => self.object(tokens, path, class, editor),
                }
                self.containers -= 1;
            }
        }
    }

    /// `columns` classifies the items, if the array is a row of a table.
    fn array(
        &mut self,
        tokens: &mut JsonScanner,
        path: Option<&KeyChain>,
        class: Option<SecretClass>,
        columns: &[Option<SecretClass>],
        editor: &mut JsonEditor,
    ) {
        const POSITIONS: [&str; 10] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"];
        let may_have_names = class.is_none_or(SecretClass::is_hint);
        let layout = if may_have_names { self.array_layout(*tokens, path) } else { ArrayLayout::Plain };
        let columns = if let ArrayLayout::Row(own) = &layout { own } else { columns };
        let mut positions = POSITIONS.iter().filter(|_| path.is_none());
        let mut named = None;
        for index in 0.. {
            let Some(item) = tokens.next().filter(|&token| token != JsonToken::Close) else { break };
            if let Some(class) = named.take() {
                self.value(item, tokens, path, Some(class), editor);
                continue;
            }
            if let JsonToken::Scalar(name) = item
                && name.json_type() == JsonType::String
                && may_have_names
            {
                named = self.class_of_next(name, *tokens, index == 0);
            }
            let position = positions.next().map(|position| KeyChain::root(position));
            let own = position.as_ref().and_then(|position| self.class(position, class));
            let class = columns.get(index).copied().flatten().or(own).or(class);
            let path = position.as_ref().or(path);
            match &layout {
                ArrayLayout::Rows { columns, first_row }
                    if index >= *first_row && item == JsonToken::Open(JsonType::Array) =>
                {
                    self.containers += 1;
                    self.array(tokens, path, class, columns, editor);
                    self.containers -= 1;
                }
                _ => self.value(item, tokens, path, class, editor),
            }
        }
    }

    /// The class that an array's string gives the item after it, as in `["password", "…"]`.
    fn class_of_next(&self, name: JsonRef, mut rest: JsonScanner, is_first: bool) -> Option<SecretClass> {
        let is_likely = name.text().strip_suffix('"').is_some_and(names_next_item);
        if !is_first && !is_likely {
            return None;
        }
        let JsonToken::Scalar(value) = rest.next()? else { return None };
        if !is_likely && rest.next()? != JsonToken::Close {
            return None;
        }
        self.class_of_list_pair(&name.as_str()?, value.as_str().as_deref())
    }

    /// The class that one item of a list gives the next, whose text is `value` if it is a string.
    pub(super) fn class_of_list_pair(&self, name: &str, value: Option<&str>) -> Option<SecretClass> {
        let class = self.class_of(name)?;
        // Two words of code, as in `["email", "picture"]`, are more likely a list of fields.
        let is_field = |word: &str| {
            let is_code = word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
            is_code && (!is_password(name) || self.class_of(word).is_some())
        };
        (!value.is_some_and(is_field)).then_some(class)
    }

    fn object(
        &mut self,
        tokens: &mut JsonScanner,
        path: Option<&KeyChain>,
        class: Option<SecretClass>,
        editor: &mut JsonEditor,
    ) {
        let object = Siblings::of_json(*tokens);
        while let Some(JsonToken::Scalar(key)) = tokens.next()
            && let (Some(name), Some(first)) = (key.as_str(), tokens.next())
        {
            let after_first = *tokens;
            let contents = matches!(first, JsonToken::Open(_)).then_some(&after_first);
            let path = KeyChain { contents, ..KeyChain::member(&name, path, &object) };
            if let Some(new) = self.key(&path, class) {
                editor.rename_key(key, &new);
            }
            let mut own = self.class(&path, class);
            if name == "$ext" && !own.is_some_and(SecretClass::is_secret) && is_timestamp(*tokens) {
                own = Some(SecretClass::Keep);
            }
            self.value(first, tokens, Some(&path), own, editor);
        }
    }

    #[inline]
    fn scalar(&mut self, node: JsonRef, path: Option<&KeyChain>, class: Option<SecretClass>, editor: &mut JsonEditor) {
        if let Some(text) = node.as_str() {
            if let Some(new) = self.string_value(&text, path, class) {
                editor.replace_with_string(node, &new);
            }
        } else if node.json_type() == JsonType::Number
            && let Some(new) = self.number(node.text(), class)
        {
            editor.replace_with_number(node, &new);
        }
    }

    #[inline]
    fn number(&mut self, number: &str, class: Option<SecretClass>) -> Option<String> {
        let new = match class {
            None
            | Some(
                SecretClass::Log
                | SecretClass::Signature
                | SecretClass::Code
                | SecretClass::Mention
                | SecretClass::LoginParameter,
            ) => self.visitor.number(number, TextKind::Value),
            Some(SecretClass::Keep) => self.visitor.number(number, TextKind::Kept),
            // No credential is so short; this is a count of tokens, or a flag.
            Some(SecretClass::Guess) if number.len() < 4 => None,
            Some(class) => self.secret(class, number),
        }?;
        // A number with an exponent has a stand-in with letters.
        Some(if (is_number(&new) && !new.starts_with('0')) || Json::parse(new.clone()).is_ok() {
            new
        } else {
            "0".into()
        })
    }

    fn string_value(&mut self, text: &str, path: Option<&KeyChain>, class: Option<SecretClass>) -> Option<String> {
        match class {
            Some(SecretClass::Keep) => self.secret(SecretClass::Keep, text),
            _ if path.is_some_and(|path| matches!(path.key, "$bin" | "$str" | "$ext")) => self.visitor.bytes(text),
            _ => self.classified(class, text),
        }
    }
}

/// Not all within a secret object is as telling as a token, and its dates must not spread.
fn inherited(outer: Option<SecretClass>) -> Option<SecretClass> {
    outer
        .filter(|class| !class.is_hint())
        .map(|class| if class < SecretClass::Log { SecretClass::Detail } else { class })
}

/// Whether the array that has just opened is msgpack's timestamp extension: type -1, with up to 12 bytes.
fn is_timestamp(mut tokens: JsonScanner) -> bool {
    let (Some(JsonToken::Scalar(kind)), Some(JsonToken::Scalar(base64))) = (tokens.next(), tokens.next()) else {
        return false;
    };
    kind.text() == "-1" && base64.as_str().is_some_and(|base64| base64.len() <= 16)
}
