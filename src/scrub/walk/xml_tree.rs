//! Parses well-formed XML into a tree of slices, and finds the names that XML-RPC and property lists give their values.

use xmlparser::{ElementEnd, Token, Tokenizer};

use super::html_tag_values::name_labels_content;
use crate::scrub::{rules::rpc_credentials::is_login_method, text_predicates::is_one_of};

/// A document that is nested deeper than this does not parse.
const MAX_ELEMENT_DEPTH: usize = 128;

/// The elements whose names give the type of a value, and not its meaning.
const TYPE_WRAPPERS: [&str; 14] = [
    "value", "val", "string", "str", "int", "i4", "i8", "integer", "double", "base64", "struct", "dict", "array",
    "data",
];

/// An XML element. Every `&str` in it is a slice of the document, so that it can be replaced there.
#[derive(Default)]
pub(super) struct XmlElement<'a> {
    /// The element's name, without its namespace.
    pub(super) name: &'a str,
    /// The name as it stands in the end tag, if there is one.
    pub(super) end_name: Option<&'a str>,
    /// The attributes' names and values.
    pub(super) attributes: Vec<(&'a str, &'a str)>,
    pub(super) children: Vec<XmlChild<'a>>,
}

pub(super) enum XmlChild<'a> {
    Element(XmlElement<'a>),
    /// Text that still has its entities, without the white space around it.
    Text(&'a str),
    Cdata(&'a str),
    /// A comment, a processing instruction or a document type.
    Comment(&'a str),
}

/// Returns a nameless element that holds the whole text, or `None` unless the text is well formed.
pub(super) fn parse(text: &str) -> Option<XmlElement<'_>> {
    let has_prolog = text.starts_with("<?xml") || text.starts_with("<!DOCTYPE");
    let tokens = if has_prolog { Tokenizer::from(text) } else { Tokenizer::from_fragment(text, 0..text.len()) };
    let mut parents = Vec::new();
    let mut current = XmlElement::default();
    for token in tokens {
        match token.ok()? {
            Token::ElementStart { local, .. } if parents.len() < MAX_ELEMENT_DEPTH => {
                parents.push(current);
                current = XmlElement { name: local.as_str(), ..XmlElement::default() };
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
                current.children.push(XmlChild::Element(closed));
            }
            Token::Text { text } if text.trim().is_empty() => {}
            Token::Text { text } => current.children.push(XmlChild::Text(text.as_str().trim())),
            Token::Cdata { text, .. } => current.children.push(XmlChild::Cdata(text.as_str())),
            Token::Comment { span, .. } | Token::ProcessingInstruction { span, .. } | Token::EmptyDtd { span, .. } => {
                current.children.push(XmlChild::Comment(span.as_str()));
            }
            // The document is too deep, or it declares entities, which could stand for anything.
            _ => return None,
        }
    }
    parents.is_empty().then_some(current)
}

/// Whether a text that is not well formed was meant as XML, and not as HTML or a game's rich text.
pub(super) fn is_meant_as_xml(text: &str) -> bool {
    text.starts_with("<?xml") || text.contains("<value>") || text.contains("<Value>")
}

impl<'a> XmlElement<'a> {
    pub(super) fn child_elements(&self) -> impl Iterator<Item = &XmlElement<'a>> {
        self.children.iter().filter_map(|child| match child {
            XmlChild::Element(element) => Some(element),
            _ => None,
        })
    }

    /// Whether the element's name gives only the type of its value, as `<string>` does.
    pub(super) fn is_type_wrapper(&self) -> bool {
        is_one_of(self.name, &TYPE_WRAPPERS)
    }

    /// The element's first text, or that of the type wrappers within it.
    pub(super) fn value_text(&self) -> Option<&'a str> {
        self.text().or_else(|| self.find_child(&TYPE_WRAPPERS)?.value_text())
    }

    /// The name that the element gives its value, as in `<member><name>…` or `<string name="…">`.
    pub(super) fn label(&self) -> Option<&'a str> {
        let has_wrapper = self.find_child(&TYPE_WRAPPERS).is_some();
        if has_wrapper
            && !matches!(self.name, "" | "dict")
            && let Some(label) = self.find_child(&["name", "key"])
        {
            return label.text();
        }
        let holds_value = has_wrapper || self.text().is_some();
        self.label_attribute().filter(|_| holds_value)
    }

    /// The value of an attribute such as `name`, if that names the element's content.
    pub(super) fn label_attribute(&self) -> Option<&'a str> {
        let (_, label) = self.attributes.iter().find(|(name, _)| is_one_of(name, &["name", "key", "n", "k"]))?;
        name_labels_content(self.name).then_some(label)
    }

    /// For each child element, returns its own label, or the text of the `<key>` before it in a property list.
    pub(super) fn child_labels(&self) -> Vec<Option<&'a str>> {
        let is_property_list =
            self.label().is_none() || self.child_elements().filter(|child| child.name == "key").count() > 1;
        let mut labels = Vec::new();
        let mut previous_key = None;
        for child in self.child_elements() {
            labels.push(previous_key.take().filter(|_| child.is_type_wrapper()).or_else(|| child.label()));
            if is_property_list && is_one_of(child.name, &["key", "name"]) {
                previous_key = child.text();
            }
        }
        labels
    }

    /// Whether the element is an XML-RPC call whose parameters, which have no names, are likely to be credentials.
    pub(super) fn is_login_call(&self) -> bool {
        self.name == "methodCall" && self.find_child(&["methodName"]).and_then(Self::text).is_some_and(is_login_method)
    }

    fn find_child(&self, names: &[&str]) -> Option<&XmlElement<'a>> {
        self.child_elements().find(|element| is_one_of(element.name, names))
    }

    fn text(&self) -> Option<&'a str> {
        self.children.iter().find_map(|child| match child {
            XmlChild::Text(text) | XmlChild::Cdata(text) => Some(*text),
            XmlChild::Element(_) | XmlChild::Comment(_) => None,
        })
    }
}
