//! The state of reading one AMF payload: its bytes, the graph so far, and the tables that references point into.

use std::rc::Rc;

use super::value_graph::{Content, Graph, Node, NodeId, Version};
use crate::model::limits;

/// The most values and references of one payload. It bounds the memory that the graph takes.
const MAX_VALUES: usize = 1 << 20;

pub(super) type ReadResult<T> = Result<T, String>;

/// A string of AMF3's table. One that is not UTF-8 can still be a value, but not a name.
pub(super) type TableString<'a> = Result<&'a str, &'a [u8]>;

/// What an AMF3 object says of its class.
pub(super) struct Traits<'a> {
    pub(super) class: &'a str,
    pub(super) sealed_names: Vec<&'a str>,
    pub(super) is_dynamic: bool,
    pub(super) is_externalizable: bool,
}

/// What references can point to. Each header and message of an envelope starts with empty tables.
#[derive(Default)]
pub(super) struct ReferenceTables<'a> {
    pub(super) amf0_objects: Vec<NodeId>,
    pub(super) amf3_objects: Vec<NodeId>,
    pub(super) strings: Vec<TableString<'a>>,
    pub(super) traits: Vec<Rc<Traits<'a>>>,
}

pub(super) struct Reader<'a> {
    /// The bytes that have not been read yet.
    pub(super) rest: &'a [u8],
    pub(super) tables: ReferenceTables<'a>,
    graph: Graph<'a>,
    value_count: usize,
}

impl<'a> Reader<'a> {
    /// Runs `read`, which must use up every byte. Returns the graph that it built, with its result.
    pub(super) fn read_all<T>(
        bytes: &'a [u8],
        read: impl FnOnce(&mut Self) -> ReadResult<T>,
    ) -> ReadResult<(Graph<'a>, T)> {
        let mut reader = Self { rest: bytes, tables: ReferenceTables::default(), graph: Vec::new(), value_count: 0 };
        let why = match read(&mut reader) {
            Ok(result) if reader.rest.is_empty() => return Ok((reader.graph, result)),
            Ok(_) => "bytes are left over".into(),
            Err(why) => why,
        };
        Err(format!("{why} at byte {}", bytes.len() - reader.rest.len()))
    }

    /// Counts one more value at `depth`, and fails if that passes a limit.
    pub(super) fn count_value(&mut self, depth: usize) -> ReadResult<()> {
        self.value_count += 1;
        if self.value_count > MAX_VALUES {
            return Err(format!("it passes the limit of {MAX_VALUES} values"));
        }
        if depth > limits::MAX_NESTING_DEPTH {
            return Err("it is nested deeper than the limit".into());
        }
        Ok(())
    }

    /// Adds a node that is null until [`Self::fill`] is called, so that the values inside it can refer to it.
    pub(super) fn add_node(&mut self, version: Version, marker: u8) -> NodeId {
        self.graph.push(Node { version, marker, is_shared: false, content: Content::Null });
        self.graph.len() - 1
    }

    pub(super) fn fill(&mut self, id: NodeId, content: Content<'a>) -> NodeId {
        self.graph[id].content = content;
        id
    }

    /// Returns the node at `index` of that version's table of objects.
    pub(super) fn follow_reference(&mut self, version: Version, index: usize) -> ReadResult<NodeId> {
        let table = if version == Version::Amf0 { &self.tables.amf0_objects } else { &self.tables.amf3_objects };
        let id = *table.get(index).ok_or("a reference leads to no object")?;
        self.graph[id].is_shared = true;
        Ok(id)
    }

    pub(super) fn bytes(&mut self, length: usize) -> ReadResult<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(|| "it ends too early".into())
    }

    pub(super) fn array<const N: usize>(&mut self) -> ReadResult<[u8; N]> {
        Ok(self.bytes(N)?.try_into().expect("N bytes were taken"))
    }

    pub(super) fn u8(&mut self) -> ReadResult<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub(super) fn u16(&mut self) -> ReadResult<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub(super) fn u32(&mut self) -> ReadResult<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub(super) fn f64(&mut self) -> ReadResult<f64> {
        self.array().map(f64::from_be_bytes)
    }

    /// Reads a name after its length in two bytes, as AMF0 and envelopes have it.
    pub(super) fn short_name(&mut self) -> ReadResult<&'a str> {
        let length = self.u16()?;
        str::from_utf8(self.bytes(length.into())?).map_err(|_| "a name is not UTF-8".into())
    }
}
