//! Walks well-formed XML, including XML-RPC and property lists. `html_tag_values` handles the rest, such as HTML.

use std::borrow::Cow;

use super::{
    html_tag_values::LABEL_ATTRIBUTES,
    visitor::Visitor,
    walker::Walker,
    xml_tree::{XmlChild, XmlElement},
};
use crate::{
    model::Splice,
    scrub::{
        index::NormalizedText,
        rules::{KeyChain, NamedValue, Siblings, name_value_pairs::is_value_key},
        secret_class::{SecretClass, TextKind},
        text_predicates::{is_one_of, looks_generated},
    },
};

const ENTITIES: [(char, &str); 5] = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&apos;")];

/// What an element's ancestors and siblings say about it.
#[derive(Clone, Copy)]
struct XmlContext<'a> {
    /// The element's own name, among its siblings.
    path: &'a KeyChain<'a>,
    /// Where the element's value is for the patterns: under its label if it has one, and without any type wrappers.
    value_path: Option<&'a KeyChain<'a>>,
    class: Option<SecretClass>,
    /// The class of a value that nothing names, which is set within a login call.
    unnamed_class: Option<SecretClass>,
}

impl<V: Visitor> Walker<'_, V> {
    /// Walks a `document` that was parsed from `text`.
    pub(super) fn walk_xml(&mut self, text: &str, document: &XmlElement) -> Option<String> {
        let mut splice = Splice::new(text);
        let context = XmlContext { path: &KeyChain::root(""), value_path: None, class: None, unnamed_class: None };
        let outer_depth = std::mem::replace(&mut self.top_level_depth, 1);
        self.within_encoding(|walker| walker.walk_children(document, context, &mut splice));
        self.top_level_depth = outer_depth;
        self.search_across_parts(text, splice.finish())
    }

    /// Walks text that has XML's entities in it. The result is escaped as `escaped` is.
    pub(super) fn walk_xml_text(&mut self, class: Option<SecretClass>, escaped: &str) -> Option<String> {
        let text =
            NormalizedText::without_entities(escaped).map_or(Cow::Borrowed(escaped), |unescaped| unescaped.text.into());
        let mut scrubbed = self.walk_value(class, &text)?;
        for (character, entity) in ENTITIES {
            if matches!(character, '&' | '<') || (scrubbed.contains(character) && !escaped.contains(character)) {
                scrubbed = scrubbed.replace(character, entity);
            }
        }
        Some(scrubbed)
    }

    fn walk_element(&mut self, element: &XmlElement, context: XmlContext, splice: &mut Splice) {
        let new_name = self.walk_key(context.path, None);
        splice.put(element.name, new_name.clone());
        self.walk_attributes(element, context, splice);

        self.container_depth += 1;
        self.walk_children(element, context, splice);
        self.container_depth -= 1;
        if let Some(end_name) = element.end_name {
            splice.put(end_name, new_name);
        }
    }

    fn walk_attributes(&mut self, element: &XmlElement, context: XmlContext, splice: &mut Splice) {
        let fields: Vec<NamedValue> =
            element.attributes.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let siblings = Siblings::from_fields(&fields);

        // The class of the element's value, which may be in an attribute.
        let mut value_class = context.class.filter(|class| class.is_secret());
        if value_class.is_none() {
            let mut labels = element.attributes.iter().filter(|(name, _)| is_one_of(name, &LABEL_ATTRIBUTES));
            value_class = labels.find_map(|(_, label)| self.secret_class_of(label));
            value_class = value_class.filter(|_| element.attributes.iter().any(|(name, _)| is_value_key(name)));
        }

        for &(name, value) in &element.attributes {
            let path = KeyChain::member(name, Some(context.path), &siblings);
            splice.put(name, self.walk_key(&path, None));

            let is_part_of_secret = || context.class.is_some() && (name == "id" || looks_generated(value));
            let class = match value_class {
                Some(class) if is_value_key(name) || is_part_of_secret() => Some(class),
                _ => self.classify(&path, None),
            };
            splice.put(value, self.walk_xml_text(class, value));
        }
    }

    /// Walks the text and the elements within `parent`, whose own context is `context`.
    fn walk_children(&mut self, parent: &XmlElement, mut context: XmlContext, splice: &mut Splice) {
        let labels = parent.child_labels();
        let mut fields: Vec<NamedValue> = Vec::new();
        for (child, label) in parent.child_elements().zip(&labels) {
            fields.push((label.unwrap_or(child.name).into(), child.value_text().unwrap_or_default().into()));
        }
        let siblings = Siblings::from_fields(&fields);

        if parent.is_login_call() {
            context.unnamed_class = Some(SecretClass::Token);
        }
        // A label classifies the value within its element, and not the other children, such as the label itself.
        let outer_class = if parent.label().is_some() { None } else { context.class };
        let class_from_attribute = parent.label_attribute().and_then(|label| self.secret_class_of(label));

        let mut labels = labels.into_iter();
        for child in &parent.children {
            match child {
                XmlChild::Text(text) => splice.put(text, self.walk_xml_text(context.class, text)),
                XmlChild::Cdata(text) => splice.put(text, self.walk_value(context.class, text)),
                XmlChild::Comment(text) => splice.put(text, self.walk_text(text, TextKind::Value)),
                XmlChild::Element(element) => {
                    let path = KeyChain::member(element.name, context.value_path, &siblings);
                    let label = labels.next().flatten().map(|key| KeyChain { key, ..path });
                    let mut inner = self.child_context(parent, context, outer_class, element, &path, label.as_ref());
                    if class_from_attribute.is_some()
                        && inner.class.is_none_or(SecretClass::is_hint)
                        && is_value_key(element.name)
                    {
                        inner.class = class_from_attribute;
                    }
                    self.walk_element(element, inner, splice);
                }
            }
        }
    }

    /// Computes the context of `element`, which is at `path` within `parent` and may have a `label`.
    fn child_context<'c>(
        &self,
        parent: &XmlElement,
        parent_context: XmlContext<'c>,
        outer_class: Option<SecretClass>,
        element: &XmlElement,
        path: &'c KeyChain<'c>,
        label: Option<&'c KeyChain<'c>>,
    ) -> XmlContext<'c> {
        let unnamed_class = parent_context.unnamed_class;
        let mut context =
            XmlContext { path, value_path: Some(path), class: self.classify(path, outer_class), unnamed_class };

        if matches!((parent.name, element.name), ("member", "name") | ("dict", "key")) {
            context.class = Some(SecretClass::Code);
        } else if let Some(label) = label {
            context.class = self.secret_class_of(element.name).or(self.classify(label, outer_class));
            context.value_path = Some(label);
            context.unnamed_class = None;
        } else if element.is_type_wrapper() && self.secret_class_of(element.name).is_none() {
            let is_leaf = element.child_elements().next().is_none();
            context.class = parent_context.class.or(context.class).or(unnamed_class.filter(|_| is_leaf));
            if is_one_of(element.name, &["struct", "dict"]) {
                context.unnamed_class = None;
            }
            // `<data>` is also an everyday name, which a pattern may ask for.
            if element.name != "data" || parent.name == "array" {
                context.value_path = parent_context.value_path;
            }
        }
        context
    }
}
