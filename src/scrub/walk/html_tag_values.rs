//! Finds the secret values that tags label in HTML, and in XML that is only a part of some text.

use std::sync::LazyLock;

use regex::Regex;

use super::walker::LabelledSecret;
use crate::scrub::{
    rules::name_value_pairs::is_value_key,
    secret_class::SecretClass,
    text_predicates::{is_one_of, static_regex},
};

/// An opening tag. It captures the name without its namespace, and the text of the attributes.
static OPENING_TAG: LazyLock<Regex> = LazyLock::new(|| {
    static_regex(r#"<(?:[a-zA-Z0-9_.-]+:)?([a-zA-Z_][a-zA-Z0-9_.-]*)((?:\s(?:"[^"<]*"|'[^'<]*'|[^<>])*)?)>"#)
});

/// An attribute. It captures the name, the `=`, and the value in one of three kinds of quoting. Within a string of JSON
/// or of a script, the quotes have backslashes.
static ATTRIBUTE: LazyLock<Regex> =
    LazyLock::new(|| static_regex(r#"([a-zA-Z0-9_:.-]+)\s*(=)\s*(?:\\?"([^"]*?)\\?"|'([^']*)'|([^\s"']+))"#));

/// The attributes that may name the value in another attribute.
pub(super) const LABEL_ATTRIBUTES: [&str; 7] = ["name", "key", "n", "k", "id", "property", "type"];

struct TagAttribute<'a> {
    name: &'a str,
    /// The position of the attribute's `=` in the whole text.
    separator: usize,
    value: &'a str,
}

/// Returns the secret values in text order. An element is labelled by its own name, by an attribute such as `name`, or by
/// a `<key>` before it. `secret_class_of` returns the class of a label that is a secret key.
pub(super) fn secrets_in_markup(
    text: &str,
    secret_class_of: impl Fn(&str) -> Option<SecretClass>,
) -> Vec<LabelledSecret<'_>> {
    let mut secrets = Vec::new();
    if !text.contains('<') {
        return secrets;
    }

    // The class that the previous tag gives the next one, and the class that it gives it only if that is a value's tag.
    let mut class_for_next = None;
    let mut class_for_next_value = None;
    let mut content_end = 0;
    for tag in OPENING_TAG.captures_iter(text) {
        let (Some(name), Some(attribute_text)) = (tag.get(1), tag.get(2)) else { continue };
        if tag.get_match().start() < content_end {
            continue;
        }
        let name = name.as_str();
        let attributes = parse_attributes(attribute_text);
        let class_from_attribute = |label_attributes: &[&str]| {
            let mut labels = attributes.iter().filter(|attribute| is_one_of(attribute.name, label_attributes));
            labels.find_map(|attribute| secret_class_of(attribute.value))
        };
        let inherited = class_for_next.take().or(class_for_next_value.take().filter(|_| is_value_key(name)));
        let tag_class = secret_class_of(name).or(inherited);

        if let Some(class) = tag_class.or_else(|| class_from_attribute(&LABEL_ATTRIBUTES)) {
            for attribute in attributes.iter().filter(|attribute| is_value_key(attribute.name)) {
                secrets.push(LabelledSecret { separator: attribute.separator, class, value: attribute.value });
            }
        }
        if attribute_text.as_str().ends_with('/') {
            continue;
        }

        let content_class =
            tag_class.or_else(|| class_from_attribute(&["name", "key"]).filter(|_| name_labels_content(name)));
        if content_class.is_none() && !is_one_of(name, &["key", "name"]) {
            continue;
        }
        let separator = attribute_text.end();
        let content = leading_content(&text[separator + 1..]);
        content_end = separator + content.len();
        let Some(class) = content_class else {
            class_for_next = secret_class_of(content);
            continue;
        };
        secrets.push(LabelledSecret { separator, class, value: content });
        if content.is_empty() && name == "value" {
            // XML-RPC has an element for the value's type within.
            class_for_next = Some(class);
        } else if content.is_empty() {
            class_for_next_value = Some(class);
        }
    }
    secrets
}

/// Whether an element's `name` attribute names its content. Some HTML elements hold a page's own text instead.
pub(super) fn name_labels_content(element: &str) -> bool {
    !is_one_of(element, &["a", "button", "form", "input", "meta"])
}

fn parse_attributes(attribute_text: regex::Match<'_>) -> Vec<TagAttribute<'_>> {
    let attributes = ATTRIBUTE.captures_iter(attribute_text.as_str()).filter_map(|captures| {
        Some(TagAttribute {
            name: captures.get(1)?.as_str(),
            separator: attribute_text.start() + captures.get(2)?.start(),
            value: captures.iter().skip(3).flatten().next()?.as_str(),
        })
    });
    attributes.collect()
}

/// Returns the text or CDATA that an element starts with, given all that follows its opening tag.
fn leading_content(after_tag: &str) -> &str {
    let (text, terminator) = match after_tag.trim_start().strip_prefix("<![CDATA[") {
        Some(data) => (data, "]]>"),
        None => (after_tag, "<"),
    };
    text.split_once(terminator).map_or(text, |(content, _)| content).trim()
}
