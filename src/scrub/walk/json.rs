//! Walks JSON in one pass over its tokens.

use super::{secret_table_columns::ArrayLayout, visitor::Visitor, walker::Walker};
use crate::{
    decode::layers::{from_base64, to_base64},
    model::{Json, JsonEditor, JsonRef, JsonScanner, JsonToken, JsonType},
    scrub::{
        rules::{KeyChain, Siblings, name_value_pairs::names_next_item},
        secret_class::{SecretClass, TextKind},
        text_predicates::is_number,
    },
};

/// The keys by which patterns know the first items of a body that is an array.
const POSITION_KEYS: [&str; 10] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"];

/// A shorter number under a key such as `token` is a count or a flag, since no credential is so short.
const MIN_CREDENTIAL_DIGITS: usize = 4;

/// The length in base64 of msgpack's longest timestamp, which has 12 bytes.
const MAX_TIMESTAMP_BASE64_BYTES: usize = 16;

impl<V: Visitor> Walker<'_, V> {
    /// Walks a JSON document. `path` and `class` are those of the value that holds it, and `None` for a whole body.
    pub(super) fn walk_json(
        &mut self,
        root: JsonRef,
        path: Option<&KeyChain>,
        class: Option<SecretClass>,
    ) -> Option<Json> {
        let mut tokens = root.tokens();
        let mut editor = JsonEditor::new(root);
        self.walk_json_value(tokens.next()?, &mut tokens, path, class, &mut editor);
        editor.finish()
    }

    /// Walks the value that starts with the token `first`, and takes its other tokens from `tokens`.
    #[inline]
    fn walk_json_value(
        &mut self,
        first: JsonToken,
        tokens: &mut JsonScanner,
        path: Option<&KeyChain>,
        class: Option<SecretClass>,
        editor: &mut JsonEditor,
    ) {
        match first {
            JsonToken::Close => {}
            JsonToken::Scalar(scalar) => self.walk_scalar(scalar, path, class, editor),
            JsonToken::Open(JsonType::Array) => self.walk_array(tokens, path, class, &[], editor),
            JsonToken::Open(_) => self.walk_object(tokens, path, class, editor),
        }
    }

    /// Walks the array that has just opened. Its items have the array's own path and class, unless a name before them, a
    /// column or a position says more. `columns` is empty unless the array is a row of a table.
    fn walk_array(
        &mut self,
        tokens: &mut JsonScanner,
        path: Option<&KeyChain>,
        class: Option<SecretClass>,
        columns: &[Option<SecretClass>],
        editor: &mut JsonEditor,
    ) {
        let may_have_names = class.is_none_or(SecretClass::is_hint);
        let layout = if may_have_names { self.array_layout(*tokens, path) } else { ArrayLayout::Plain };
        let columns = if let ArrayLayout::Row(own_columns) = &layout { own_columns } else { columns };
        let mut position_keys = if path.is_none() { POSITION_KEYS.iter() } else { [].iter() };
        let mut class_from_name = None;

        self.container_depth += 1;
        for index in 0.. {
            let Some(item) = tokens.next().filter(|&token| token != JsonToken::Close) else { break };
            if class_from_name.is_some() {
                self.walk_json_value(item, tokens, path, class_from_name.take(), editor);
                continue;
            }
            if let JsonToken::Scalar(name) = item
                && name.json_type() == JsonType::String
                && may_have_names
            {
                class_from_name = self.class_of_next_item(name, index, *tokens);
            }

            let position = position_keys.next().map(|key| KeyChain::root(key));
            let class_from_position = position.as_ref().and_then(|position| self.classify(position, class));
            let item_class = columns.get(index).copied().flatten().or(class_from_position).or(class);
            let item_path = position.as_ref().or(path);
            if let ArrayLayout::Rows { columns, first_row } = &layout
                && index >= *first_row
                && item == JsonToken::Open(JsonType::Array)
            {
                self.walk_array(tokens, item_path, item_class, columns, editor);
            } else {
                self.walk_json_value(item, tokens, item_path, item_class, editor);
            }
        }
        self.container_depth -= 1;
    }

    /// Returns the class that the string at `index` of an array gives the item after it, as in `["password", "…"]`.
    fn class_of_next_item(&self, name: JsonRef, index: usize, mut later_tokens: JsonScanner) -> Option<SecretClass> {
        let is_name_anywhere = name.text().strip_suffix('"').is_some_and(names_next_item);
        if index > 0 && !is_name_anywhere {
            return None;
        }
        let JsonToken::Scalar(value) = later_tokens.next()? else { return None };
        if !is_name_anywhere && later_tokens.next()? != JsonToken::Close {
            return None;
        }
        self.class_of_list_pair(&name.as_str()?, value.as_str().as_deref())
    }

    /// Walks the keys and values of the object that has just opened.
    fn walk_object(
        &mut self,
        tokens: &mut JsonScanner,
        path: Option<&KeyChain>,
        class: Option<SecretClass>,
        editor: &mut JsonEditor,
    ) {
        let siblings = Siblings::from_json(*tokens);
        self.container_depth += 1;
        while let Some(JsonToken::Scalar(key)) = tokens.next()
            && let Some(name) = key.as_str()
            && let Some(first) = tokens.next()
        {
            let after_first = *tokens;
            let contents = matches!(first, JsonToken::Open(_)).then_some(&after_first);
            let binary_name = text_of_binary_key(&name);
            let member_name = binary_name.as_deref().unwrap_or(&name);
            let member_path = KeyChain { contents, ..KeyChain::member(member_name, path, &siblings) };
            if let Some(new_name) = self.walk_key(&member_path, class) {
                let new_key = if binary_name.is_some() { to_binary_key(&new_name) } else { new_name };
                editor.rename_key(key, &new_key);
            }

            let mut member_class = self.class_in_format(&member_path, self.classify(&member_path, class), class);
            if name == "$ext" && !member_class.is_some_and(SecretClass::is_secret) && is_msgpack_timestamp(after_first)
            {
                member_class = Some(SecretClass::Keep);
            }
            self.walk_json_value(first, tokens, Some(&member_path), member_class, editor);
        }
        self.container_depth -= 1;
    }

    #[inline]
    fn walk_scalar(
        &mut self,
        scalar: JsonRef,
        path: Option<&KeyChain>,
        class: Option<SecretClass>,
        editor: &mut JsonEditor,
    ) {
        if let Some(text) = scalar.as_str() {
            if let Some(scrubbed) = self.walk_json_string(&text, path, class) {
                editor.replace_with_string(scalar, &scrubbed);
            }
        } else if scalar.json_type() == JsonType::Number {
            let mut scrubbed = self.walk_number(scalar.text(), class);
            if scrubbed.is_none() && self.formats.is_protobuf {
                scrubbed = self.walk_protobuf_number(path, scalar.text());
            }
            if let Some(scrubbed) = scrubbed {
                editor.replace_with_number(scalar, &scrubbed);
            }
        }
    }

    fn walk_json_string(&mut self, text: &str, path: Option<&KeyChain>, class: Option<SecretClass>) -> Option<String> {
        let is_tagged_binary = path.is_some_and(|path| matches!(path.key, "$bin" | "$str" | "$ext"));
        if is_tagged_binary && class != Some(SecretClass::Keep) {
            return self.visitor.visit_bytes(text);
        }
        let class = class.or_else(|| self.class_of_numbered_field(path, text));
        let is_secret = class.is_some_and(|class| class.is_secret() || class == SecretClass::LoginParameter);
        // The collecting pass still looks into such a text, whose secrets may also be elsewhere.
        if !V::IS_COLLECTING && !is_secret && self.is_unnamed_field(path) {
            return self.visitor.visit_unnamed_text(text);
        }
        self.walk_value(class, text)
    }

    #[inline]
    fn walk_number(&mut self, number: &str, class: Option<SecretClass>) -> Option<String> {
        let scrubbed = match class {
            Some(SecretClass::Keep) => self.visitor.visit_number(number, TextKind::Kept),
            Some(SecretClass::LikelyToken) if number.len() < MIN_CREDENTIAL_DIGITS => None,
            Some(class) if class.is_secret() || class == SecretClass::Digest => self.walk_classified(class, number),
            _ => self.visitor.visit_number(number, TextKind::Value),
        }?;
        // A number with an exponent has a placeholder with letters, which would not be JSON.
        let is_json = (is_number(&scrubbed) && !scrubbed.starts_with('0')) || Json::parse(scrubbed.clone()).is_ok();
        Some(if is_json { scrubbed } else { "0".into() })
    }
}

/// Whether the `$ext` array that has just opened is msgpack's timestamp extension, whose type is -1.
fn is_msgpack_timestamp(mut items: JsonScanner) -> bool {
    let Some(JsonToken::Scalar(extension_type)) = items.next() else { return false };
    let Some(JsonToken::Scalar(base64)) = items.next() else { return false };
    extension_type.text() == "-1" && base64.as_str().is_some_and(|base64| base64.len() <= MAX_TIMESTAMP_BASE64_BYTES)
}

/// Returns the text of a msgpack key that was sent as bytes, as Python 2 can. JSON shows it as `{"$bin":"…"}`.
#[inline]
fn text_of_binary_key(key: &str) -> Option<String> {
    let base64 = key.strip_prefix(r#"{"$bin":""#)?.strip_suffix(r#""}"#)?;
    let text = String::from_utf8(from_base64(base64.as_bytes()).ok()?).ok()?;
    if text.contains(char::is_control) { None } else { Some(text) }
}

/// The inverse of [`text_of_binary_key`].
fn to_binary_key(text: &str) -> String {
    format!(r#"{{"$bin":"{}"}}"#, to_base64(text.as_bytes()))
}
