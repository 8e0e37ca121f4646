//! The values of an AMF payload with all that their bytes say of them, and the markers of their types.

/// A node's position in its [`Graph`].
pub(super) type NodeId = usize;

pub(super) type Graph<'a> = Vec<Node<'a>>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    Amf0,
    Amf3,
}

/// AMF0's type markers.
pub(super) mod amf0 {
    pub(crate) const NUMBER: u8 = 0x00;
    pub(crate) const BOOLEAN: u8 = 0x01;
    pub(crate) const STRING: u8 = 0x02;
    pub(crate) const OBJECT: u8 = 0x03;
    pub(crate) const NULL: u8 = 0x05;
    pub(crate) const UNDEFINED: u8 = 0x06;
    pub(crate) const REFERENCE: u8 = 0x07;
    pub(crate) const ECMA_ARRAY: u8 = 0x08;
    pub(crate) const OBJECT_END: u8 = 0x09;
    pub(crate) const STRICT_ARRAY: u8 = 0x0a;
    pub(crate) const DATE: u8 = 0x0b;
    pub(crate) const LONG_STRING: u8 = 0x0c;
    pub(crate) const UNSUPPORTED: u8 = 0x0d;
    pub(crate) const XML_DOCUMENT: u8 = 0x0f;
    pub(crate) const TYPED_OBJECT: u8 = 0x10;
    pub(crate) const SWITCH_TO_AMF3: u8 = 0x11;
}

/// AMF3's type markers.
pub(super) mod amf3 {
    pub(crate) const UNDEFINED: u8 = 0x00;
    pub(crate) const NULL: u8 = 0x01;
    pub(crate) const FALSE: u8 = 0x02;
    pub(crate) const TRUE: u8 = 0x03;
    pub(crate) const INTEGER: u8 = 0x04;
    pub(crate) const DOUBLE: u8 = 0x05;
    pub(crate) const STRING: u8 = 0x06;
    pub(crate) const XML_DOCUMENT: u8 = 0x07;
    pub(crate) const DATE: u8 = 0x08;
    pub(crate) const ARRAY: u8 = 0x09;
    pub(crate) const OBJECT: u8 = 0x0a;
    pub(crate) const XML: u8 = 0x0b;
    pub(crate) const BYTE_ARRAY: u8 = 0x0c;
    pub(crate) const INT_VECTOR: u8 = 0x0d;
    pub(crate) const UINT_VECTOR: u8 = 0x0e;
    pub(crate) const DOUBLE_VECTOR: u8 = 0x0f;
    pub(crate) const OBJECT_VECTOR: u8 = 0x10;
    pub(crate) const DICTIONARY: u8 = 0x11;
}

/// The keys by which JSON shows what it has no type for. A member whose name starts with `$` gets a second one.
pub(super) mod tag {
    pub(crate) const CLASS: &str = "$class";
    pub(crate) const ITEMS: &str = "$items";
    pub(crate) const DICTIONARY: &str = "$dictionary";
    pub(crate) const DATE: &str = "$date";
    pub(crate) const XML: &str = "$xml";
    pub(crate) const FLOAT: &str = "$float";
    /// A reference to an array or object around this value: 1 for the innermost, 2 for the next, and so on.
    pub(crate) const CYCLE: &str = "$cycle";
}

/// One value.
pub(super) struct Node<'a> {
    pub(super) version: Version,
    pub(super) marker: u8,
    /// Whether a reference leads to this value.
    pub(super) is_shared: bool,
    pub(super) content: Content<'a>,
}

pub(super) enum Content<'a> {
    /// Null, undefined, or AMF0's "unsupported".
    Null,
    Bool(bool),
    Number(f64),
    String(&'a [u8]),
    Xml(&'a [u8]),
    Bytes(&'a [u8]),
    Date {
        milliseconds: f64,
        time_zone: u16,
    },
    /// An array or a vector that has only items.
    Array(Box<Container<'a>>),
    /// An object, or an array that has named members.
    Object(Box<Container<'a>>),
    /// A dictionary, whose items are its keys and values in turn.
    Dictionary(Box<Container<'a>>),
}

#[derive(Default)]
pub(super) struct Container<'a> {
    /// An object's class, or the class of a vector's items.
    pub(super) class: &'a str,
    pub(super) members: Vec<(&'a str, NodeId)>,
    pub(super) items: Vec<NodeId>,
    /// How many of an AMF3 object's first members its class declares.
    pub(super) sealed_count: usize,
    pub(super) is_dynamic: bool,
    pub(super) is_externalizable: bool,
    /// The byte that says whether a vector is fixed, or whether a dictionary's keys are weak.
    pub(super) flag: u8,
    /// The count before an ECMA array's members. Senders disagree on what it counts.
    pub(super) declared_count: u32,
}

impl<'a> Node<'a> {
    pub(super) fn container(&self) -> Option<&Container<'a>> {
        match &self.content {
            Content::Array(container) | Content::Object(container) | Content::Dictionary(container) => Some(container),
            _ => None,
        }
    }
}
