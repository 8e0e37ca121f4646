//! The values that tags label in HTML, and in XML that is only a part of some text.

use std::sync::LazyLock;

use regex::Regex;

use super::{pairs::is_value_key, rule_book::SecretClass, text::pattern};

/// An opening tag's name without its namespace, and its attributes.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"<(?:[a-zA-Z0-9_.-]+:)?([a-zA-Z_][a-zA-Z0-9_.-]*)((?:\s(?:"[^"<]*"|'[^'<]*'|[^<>])*)?)>"#)
});
/// Within a string of JSON or of a script, its quotes have backslashes.
static ATTRIBUTE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([a-zA-Z0-9_:.-]+)\s*(=)\s*(?:\\?"([^"]*?)\\?"|'([^']*)'|([^\s"']+))"#));

/// The attributes that name a value.
pub(super) const LABEL_ATTRIBUTES: [&str; 7] = ["name", "key", "n", "k", "id", "property", "type"];

pub(super) struct Labelled<'a> {
    /// The position of the `=` or `>` before it.
    pub(super) separator: usize,
    pub(super) class: SecretClass,
    pub(super) value: &'a str,
}

/// In text order. An element is labelled by its own name, by an attribute such as `name`, or by a `<key>` before it.
pub(super) fn secrets(text: &str, class_of: impl Fn(&str) -> Option<SecretClass>) -> Vec<Labelled<'_>> {
    let (mut all, mut announced, mut done) = (Vec::new(), None, 0);
    let mut enclosing = None;
    if !text.contains('<') {
        return all;
    }
    for tag in TAG.captures_iter(text) {
        if tag.get_match().start() < done {
            continue;
        }
        let (Some(name), Some(attributes)) = (tag.get(1).map(|name| name.as_str()), tag.get(2)) else { continue };
        let pairs = ATTRIBUTE.captures_iter(attributes.as_str()).filter_map(|pair| {
            let value = pair.iter().skip(3).flatten().next()?.as_str();
            Some((pair.get(1)?.as_str(), attributes.start() + pair.get(2)?.start(), value))
        });
        let pairs: Vec<(&str, usize, &str)> = pairs.collect();
        let among = |keys: &'static [&str]| pairs.iter().filter(move |(key, ..)| is_any(key, keys));
        let named_by = |keys| among(keys).find_map(|(.., label)| class_of(label));
        let own = class_of(name).or(announced.take()).or(enclosing.take().filter(|_| is_value_key(name)));

        if let Some(class) = own.or_else(|| named_by(&LABEL_ATTRIBUTES)) {
            all.extend(pairs.iter().filter(|(key, ..)| is_value_key(key)).map(|&(_, separator, value)| Labelled {
                separator,
                class,
                value,
            }));
        }
        if attributes.as_str().ends_with('/') {
            continue;
        }
        let named = || named_by(&["name", "key"]).filter(|_| labels_its_content(name));
        let class = own.or_else(named);
        if class.is_some() || is_any(name, &["key", "name"]) {
            let (separator, value) = (attributes.end(), content(&text[attributes.end() + 1..]));
            done = separator + value.len();
            all.extend(class.map(|class| Labelled { separator, class, value }));
            enclosing = class.filter(|_| value.is_empty());
            announced = match class {
                None => class_of(value),
                // XML-RPC has the value's type within.
                Some(_) if value.is_empty() && name == "value" => class,
                Some(_) => None,
            };
        }
    }
    all
}

/// Whether an element's `name` is that of its content. Within these elements of HTML is a page's own text.
pub(super) fn labels_its_content(element: &str) -> bool {
    !is_any(element, &["a", "button", "form", "input", "meta"])
}

pub(super) fn is_any(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// The text that an element starts with.
fn content(text: &str) -> &str {
    let (text, end) = text.trim_start().strip_prefix("<![CDATA[").map_or((text, "<"), |data| (data, "]]>"));
    text.split_once(end).map_or(text, |(content, _)| content).trim()
}
