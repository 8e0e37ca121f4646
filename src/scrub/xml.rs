//! Well-formed XML, with the names and values of XML-RPC and property lists. `markup` handles the rest, such as HTML.

use std::borrow::Cow;

use xmlparser::{ElementEnd, Token, Tokenizer};

use super::{
    markup::{LABEL_ATTRIBUTES, is_any, labels_its_content},
    normalize::NormalizedText,
    pairs::is_value_key,
    rpc::is_login_method,
    rule_book::{KeyChain, NamedValue, SecretClass, Siblings},
    table::{TextKind, looks_generated},
    walk::{Visitor, Walker},
};
use crate::model::Splice;

const MAX_DEPTH: usize = 128;

/// Elements that give a value's type, and not its name.
const WRAPPERS: [&str; 14] = [
    "value", "val", "string", "str", "int", "i4", "i8", "integer", "double", "base64", "struct", "dict", "array",
    "data",
];

/// Every `&str` is a slice of the document.
#[derive(Default)]
pub(super) struct Element<'a> {
    /// Without its namespace.
    name: &'a str,
    /// The name in its end tag, if it has one.
    end_name: Option<&'a str>,
    attributes: Vec<(&'a str, &'a str)>,
    children: Vec<Child<'a>>,
}

enum Child<'a> {
    Element(Element<'a>),
    /// Still escaped, and without the white space around it.
    Text(&'a str),
    Cdata(&'a str),
    /// A comment or a processing instruction.
    Remark(&'a str),
}

/// A nameless element that holds the whole text, or `None` unless the text is well formed.
pub(super) fn parse(text: &str) -> Option<Element<'_>> {
    let has_prolog = text.starts_with("<?xml") || text.starts_with("<!DOCTYPE");
    let tokens = if has_prolog { Tokenizer::from(text) } else { Tokenizer::from_fragment(text, 0..text.len()) };
    let mut parents = Vec::new();
    let mut current = Element::default();
    for token in tokens {
        match token.ok()? {
            Token::ElementStart { local, .. } if parents.len() < MAX_DEPTH => {
                parents.push(std::mem::replace(&mut current, Element { name: local.as_str(), ..Element::default() }));
            }
            Token::Attribute { local, value, .. } => current.attributes.push((local.as_str(), value.as_str())),
            Token::ElementEnd { end: ElementEnd::Open, .. } | Token::Declaration { .. } => {}
            Token::ElementEnd { end, .. } => {
                if let ElementEnd::Close(_, name) = end {
                    if name.as_str() != current.name {
                        return None;
                    }
                    current.end_name = Some(name.as_str());
                }
                let closed = std::mem::replace(&mut current, parents.pop()?);
                current.children.push(Child::Element(closed));
            }
            Token::Text { text } if text.trim().is_empty() => {}
            Token::Text { text } => current.children.push(Child::Text(text.as_str().trim())),
            Token::Cdata { text, .. } => current.children.push(Child::Cdata(text.as_str())),
            Token::Comment { span, .. } | Token::ProcessingInstruction { span, .. } | Token::EmptyDtd { span, .. } => {
                current.children.push(Child::Remark(span.as_str()));
            }
            // It is too deep, or declares entities, which could stand for anything.
            _ => return None,
        }
    }
    parents.is_empty().then_some(current)
}

/// Whether a text that is not well formed was meant as XML, and not as HTML or a game's rich text.
pub(super) fn is_meant_as_xml(text: &str) -> bool {
    text.starts_with("<?xml") || text.contains("<value>") || text.contains("<Value>")
}

impl<'a> Element<'a> {
    fn elements(&self) -> impl Iterator<Item = &Element<'a>> {
        self.children.iter().filter_map(|child| if let Child::Element(element) = child { Some(element) } else { None })
    }

    fn child(&self, names: &[&str]) -> Option<&Element<'a>> {
        self.elements().find(|element| is_any(element.name, names))
    }

    fn text(&self) -> Option<&'a str> {
        self.children.iter().find_map(|child| match child {
            Child::Text(text) | Child::Cdata(text) => Some(*text),
            Child::Element(_) | Child::Remark(_) => None,
        })
    }

    /// The name that it gives its value: `<member><name>…`, or `<string name="…">`.
    fn label(&self) -> Option<&'a str> {
        let has_wrapper = self.child(&WRAPPERS).is_some();
        if has_wrapper
            && !matches!(self.name, "" | "dict")
            && let Some(label) = self.child(&["name", "key"])
        {
            return label.text();
        }
        let holds_value = has_wrapper || self.text().is_some();
        self.label_attribute().filter(|_| holds_value)
    }

    /// Whether it is an XML-RPC call whose parameters, which have no names, are likely to be credentials.
    fn is_login_call(&self) -> bool {
        self.name == "methodCall" && self.child(&["methodName"]).and_then(Element::text).is_some_and(is_login_method)
    }

    /// The element's text, or that of the wrappers within it.
    fn value_text(&self) -> Option<&'a str> {
        self.text().or_else(|| self.child(&WRAPPERS)?.value_text())
    }

    /// The value of an attribute such as `name`, if that names the element's content.
    fn label_attribute(&self) -> Option<&'a str> {
        let (_, label) = self.attributes.iter().find(|(name, _)| is_any(name, &["name", "key", "n", "k"]))?;
        labels_its_content(self.name).then_some(label)
    }
}

/// What an element's parent says of it.
#[derive(Clone, Copy)]
struct XmlContext<'a> {
    /// Its own name, among its siblings.
    path: &'a KeyChain<'a>,
    /// Where its value is: under its label, if it has one, and past any wrappers.
    value_path: Option<&'a KeyChain<'a>>,
    class: Option<SecretClass>,
    /// The class of a value that nothing else names, within a login call.
    unnamed: Option<SecretClass>,
}

impl<V: Visitor> Walker<'_, V> {
    pub(super) fn xml(&mut self, text: &str, document: &Element) -> Option<String> {
        let mut splice = Splice::new(text);
        let context = XmlContext { path: &KeyChain::root(""), value_path: None, class: None, unnamed: None };
        let outer_depth = std::mem::replace(&mut self.top_level_depth, 1);
        self.deeper(|walk| walk.xml_children(document, context, &mut splice));
        self.top_level_depth = outer_depth;
        self.search_across_parts(text, splice.finish())
    }

    fn xml_element(&mut self, element: &Element, context: XmlContext, splice: &mut Splice) {
        let new_name = self.key(context.path, None);
        splice.put(element.name, new_name.clone());
        self.xml_attributes(element, context, splice);
        self.containers += 1;
        self.xml_children(element, context, splice);
        self.containers -= 1;
        if let Some(end_name) = element.end_name {
            splice.put(end_name, new_name);
        }
    }

    fn xml_attributes(&mut self, element: &Element, context: XmlContext, splice: &mut Splice) {
        let fields: Vec<NamedValue> =
            element.attributes.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let object = Siblings::of_fields(&fields);
        let mut value_class = context.class.filter(|class| class.is_secret());
        if value_class.is_none() && element.attributes.iter().any(|(name, _)| is_value_key(name)) {
            let mut labels = element.attributes.iter().filter(|(name, _)| is_any(name, &LABEL_ATTRIBUTES));
            value_class = labels.find_map(|(_, label)| self.class_of(label));
        }
        for &(name, value) in &element.attributes {
            let path = KeyChain::member(name, Some(context.path), &object);
            splice.put(name, self.key(&path, None));
            let is_value = value_class.is_some() && is_value_key(name);
            let is_part_of_secret = context.class.is_some() && (name == "id" || looks_generated(value));
            let class = value_class.filter(|_| is_value || is_part_of_secret).or_else(|| self.class(&path, None));
            splice.put(value, self.xml_text(class, value));
        }
    }

    fn xml_children(&mut self, parent: &Element, context: XmlContext, splice: &mut Splice) {
        let labels = labels_of_children(parent);
        let field = |(child, label): (&Element<'_>, &Option<&str>)| -> NamedValue {
            (label.unwrap_or(child.name).to_owned().into(), child.value_text().unwrap_or_default().to_owned().into())
        };
        let fields: Vec<NamedValue> = parent.elements().zip(&labels).map(field).collect();
        let object = Siblings::of_fields(&fields);
        let is_labelled = parent.label().is_some();
        let unnamed = if parent.is_login_call() { Some(SecretClass::Token) } else { context.unnamed };
        let named_class = parent.label_attribute().and_then(|label| self.class_of(label));
        let mut labels = labels.into_iter();
        for child in &parent.children {
            let element = match *child {
                Child::Element(ref element) => element,
                Child::Text(text) => {
                    splice.put(text, self.xml_text(context.class, text));
                    continue;
                }
                Child::Cdata(text) => {
                    splice.put(text, self.classified(context.class, text));
                    continue;
                }
                Child::Remark(text) => {
                    splice.put(text, self.text(text, TextKind::Value));
                    continue;
                }
            };
            let path = KeyChain::member(element.name, context.value_path, &object);
            let label = labels.next().flatten().map(|key| KeyChain { key, ..path });
            let outer = if is_labelled { None } else { context.class };
            let mut inner =
                XmlContext { path: &path, value_path: Some(&path), class: self.class(&path, outer), unnamed };
            if matches!((parent.name, element.name), ("member", "name") | ("dict", "key")) {
                inner.class = Some(SecretClass::Code);
            } else if let Some(label) = &label {
                inner.class = self.class_of(element.name).or(self.class(label, outer));
                inner.value_path = Some(label);
                inner.unnamed = None;
            } else if is_any(element.name, &WRAPPERS) && self.class_of(element.name).is_none() {
                let is_container = is_any(element.name, &["struct", "dict"]);
                inner.class = context.class.or(inner.class).or(unnamed.filter(|_| element.elements().next().is_none()));
                inner.unnamed = unnamed.filter(|_| !is_container);
                // `<data>` is also an everyday name, which a pattern may ask for.
                if element.name != "data" || parent.name == "array" {
                    inner.value_path = context.value_path;
                }
            }
            if named_class.is_some() && inner.class.is_none_or(SecretClass::is_hint) && is_value_key(element.name) {
                inner.class = named_class;
            }
            self.xml_element(element, inner, splice);
        }
    }

    /// Text with XML's entities in it.
    pub(super) fn xml_text(&mut self, class: Option<SecretClass>, written: &str) -> Option<String> {
        let text =
            NormalizedText::without_entities(written).map_or(Cow::Borrowed(written), |reading| reading.text.into());
        let mut new = self.classified(class, &text)?;
        for (character, entity) in [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&apos;")] {
            if matches!(character, '&' | '<') || (new.contains(character) && !written.contains(character)) {
                new = new.replace(character, entity);
            }
        }
        Some(new)
    }
}

/// For each child element, its own label, or that of the `<key>` before it in a property list.
fn labels_of_children<'a>(parent: &Element<'a>) -> Vec<Option<&'a str>> {
    let is_property_list =
        parent.label().is_none() || parent.elements().filter(|child| child.name == "key").count() > 1;
    let mut labels = Vec::new();
    let mut announced = None;
    for child in parent.elements() {
        labels.push(announced.take().filter(|_| is_any(child.name, &WRAPPERS)).or_else(|| child.label()));
        if is_property_list && is_any(child.name, &["key", "name"]) {
            announced = child.text();
        }
    }
    labels
}
