//! Parses XML into a tree whose nodes keep their source text.

use std::{borrow::Cow, ops::Range};

use xmlparser::{ElementEnd, StrSpan, Token, Tokenizer};

use super::escapes;

/// The deepest nesting of elements. Each takes up to two levels of JSON, which has a limit of its own.
const MAX_DEPTH: usize = 58;

/// The most nodes and attributes of one document. It bounds the memory that the tree takes.
const MAX_NODES: usize = 1 << 20;

pub(super) const TEXT_KEY: &str = "#text";
pub(super) const CDATA_START: &str = "<![CDATA[";
pub(super) const CDATA_END: &str = "]]>";

/// The keys of the markup that is shown as it is written, each with what comes before and after that text.
pub(super) const MARKUP: [(&str, &str, &str); 3] =
    [("#comment", "<!--", "-->"), ("#instruction", "<?", "?>"), ("#doctype", "<!DOCTYPE", ">")];

/// An element, or with no name the whole document.
#[derive(Default)]
pub(super) struct Element<'a> {
    pub(super) name: &'a str,
    pub(super) attributes: Vec<Attribute<'a>>,
    /// The rest of the start tag after its attributes. For a document, all up to the end of its declaration.
    pub(super) start_tag_end: &'a str,
    pub(super) children: Vec<Node<'a>>,
    /// Empty if the start tag closes the element.
    pub(super) end_tag: &'a str,
}

pub(super) struct Attribute<'a> {
    pub(super) name: &'a str,
    /// The source from the white space before the name to the opening quote.
    pub(super) lead: &'a str,
    /// The value as it is written.
    pub(super) escaped: &'a str,
}

pub(super) struct Node<'a> {
    pub(super) source: &'a str,
    pub(super) content: Content<'a>,
}

pub(super) enum Content<'a> {
    Element(Box<Element<'a>>),
    /// A run of text and CDATA sections, decoded.
    Text(String),
    /// White space between other nodes, which JSON does not show.
    Layout,
    Markup {
        key: &'static str,
        text: &'a str,
    },
}

impl Attribute<'_> {
    pub(super) fn value(&self) -> String {
        let mut value = String::new();
        escapes::unescape(self.escaped, &mut value);
        value
    }
}

impl<'a> Node<'a> {
    /// The key under which JSON shows this node, or `None` if it does not.
    pub(super) fn key(&self) -> Option<&'a str> {
        match &self.content {
            Content::Element(element) => Some(element.name),
            Content::Text(_) => Some(TEXT_KEY),
            Content::Markup { key, .. } => Some(key),
            Content::Layout => None,
        }
    }
}

/// Parses a document, which must have one root element.
pub(super) fn parse(text: &str) -> Result<Element<'_>, String> {
    // Servers put white space before the declaration, which XML forbids.
    let source = text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
    let lead_len = text.len() - source.len();
    let document = Element { start_tag_end: &text[..lead_len], ..Element::default() };
    let mut builder = TreeBuilder { source, position: 0, current: document, start: 0, parents: Vec::new() };

    let mut doctype_start = None;
    for (count, token) in Tokenizer::from(source).enumerate() {
        if count == MAX_NODES {
            return Err(format!("it passes the limit of {MAX_NODES} tags, attributes and texts"));
        }
        match token.map_err(|error| format!("it is not well formed at {}", error.pos()))? {
            Token::Declaration { span, .. } => {
                builder.current.start_tag_end = &text[..lead_len + span.end()];
                builder.position = span.end();
            }
            Token::DtdStart { span, .. } => doctype_start = Some(span.start()),
            Token::DtdEnd { span } => builder.add_markup(doctype_start.take().unwrap_or(span.start())..span.end()),
            _ if doctype_start.is_some() => {}
            Token::EntityDeclaration { .. } => {}
            Token::Comment { span, .. } | Token::ProcessingInstruction { span, .. } | Token::EmptyDtd { span, .. } => {
                builder.add_markup(span.range());
            }
            Token::ElementStart { span, .. } => builder.open_element(span)?,
            Token::Attribute { span, local, value, .. } => {
                let name = &source[span.start()..local.end()];
                let lead = &source[builder.position..value.start()];
                builder.current.attributes.push(Attribute { name, lead, escaped: value.as_str() });
                builder.position = span.end();
            }
            Token::ElementEnd { end, span } => builder.end_tag(end, span)?,
            Token::Text { text } => {
                builder.add_text(text.range(), |out| escapes::unescape(&with_line_feeds(text), out))
            }
            Token::Cdata { text, span } => builder.add_text(span.range(), |out| out.push_str(&with_line_feeds(text))),
        }
    }
    builder.finish()
}

/// Returns text with its line ends as every XML parser reports them.
fn with_line_feeds(text: StrSpan<'_>) -> Cow<'_, str> {
    if text.contains('\r') { text.replace("\r\n", "\n").into() } else { text.as_str().into() }
}

struct TreeBuilder<'a> {
    source: &'a str,
    /// How much of the source is in the tree.
    position: usize,
    /// The innermost open element, and where it starts.
    current: Element<'a>,
    start: usize,
    parents: Vec<(Element<'a>, usize)>,
}

impl<'a> TreeBuilder<'a> {
    fn open_element(&mut self, span: StrSpan<'a>) -> Result<(), String> {
        if self.parents.len() == MAX_DEPTH {
            return Err("it is nested deeper than the limit".into());
        }
        self.add_layout_up_to(span.start());
        let element = Element { name: &span.as_str()[1..], ..Element::default() };
        self.parents.push((std::mem::replace(&mut self.current, element), self.start));
        self.start = span.start();
        self.position = span.end();
        Ok(())
    }

    /// Handles the `>` or `/>` of a start tag, or a whole end tag.
    fn end_tag(&mut self, end: ElementEnd, span: StrSpan<'a>) -> Result<(), String> {
        let tag = &self.source[self.position..span.end()];
        self.position = span.end();
        match end {
            ElementEnd::Open => {
                self.current.start_tag_end = tag;
                return Ok(());
            }
            ElementEnd::Empty => self.current.start_tag_end = tag,
            ElementEnd::Close(_, local) if self.source[span.start() + 2..local.end()] == *self.current.name => {
                self.current.end_tag = tag;
            }
            ElementEnd::Close(..) => return Err(format!("the end tag at byte {} closes no element", span.start())),
        }

        let (parent, parent_start) = self.parents.pop().ok_or("an end tag closes no element")?;
        let mut element = std::mem::replace(&mut self.current, parent);
        if element.children.iter().any(|child| !matches!(child.content, Content::Text(_))) {
            for child in element.children.iter_mut().filter(|child| child.source.trim_ascii().is_empty()) {
                child.content = Content::Layout;
            }
        }
        let source = &self.source[self.start..span.end()];
        self.current.children.push(Node { source, content: Content::Element(Box::new(element)) });
        self.start = parent_start;
        Ok(())
    }

    fn add_text(&mut self, span: Range<usize>, decode: impl FnOnce(&mut String)) {
        self.position = span.end;
        if let Some(Node { source, content: Content::Text(text) }) = self.current.children.last_mut() {
            *source = &self.source[span.start - source.len()..span.end];
            decode(text);
            return;
        }
        let mut text = String::new();
        decode(&mut text);
        self.current.children.push(Node { source: &self.source[span], content: Content::Text(text) });
    }

    fn add_markup(&mut self, span: Range<usize>) {
        self.add_layout_up_to(span.start);
        self.position = span.end;
        let source = &self.source[span];
        for (key, before, after) in MARKUP {
            if let Some(text) = source.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)) {
                self.current.children.push(Node { source, content: Content::Markup { key, text } });
            }
        }
    }

    /// Adds the white space outside the root element, for which there is no token.
    fn add_layout_up_to(&mut self, end: usize) {
        if self.position < end {
            self.current.children.push(Node { source: &self.source[self.position..end], content: Content::Layout });
        }
    }

    fn finish(mut self) -> Result<Element<'a>, String> {
        if !self.parents.is_empty() {
            return Err("it ends inside an element".into());
        }
        if !self.current.children.iter().any(|child| matches!(child.content, Content::Element(_))) {
            return Err("it has no element".into());
        }
        self.add_layout_up_to(self.source.len());
        Ok(self.current)
    }
}
