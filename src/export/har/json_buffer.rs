//! Builds JSON text piece by piece from a record's bytes, with gaps for payloads that are too large for memory.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use serde::Serialize;

use crate::{
    export::{
        large_payload::{LargePayload, chunked_writer},
        multi_section_file::Spool,
    },
    model::Json,
};

/// JSON text that has not been written out yet. The caller supplies the brackets that make it valid.
#[derive(Default)]
pub(super) struct JsonBuffer {
    bytes: Vec<u8>,
    /// Each large payload, with the position in `bytes` where its base64 goes.
    gaps: Vec<(usize, Box<LargePayload>)>,
}

impl JsonBuffer {
    /// Appends the text to a part of the spool, with the large payloads in their gaps, and empties the buffer.
    pub(super) fn move_to(&mut self, spool: &mut Spool, part: usize) -> io::Result<()> {
        let mut written_to = 0;
        for (gap, payload) in self.gaps.drain(..) {
            spool.append(part, &self.bytes[written_to..gap])?;
            written_to = gap;

            let mut out = chunked_writer(|bytes| spool.append(part, bytes));
            payload.write_base64(&mut out)?;
            out.flush()?;
        }
        spool.append(part, &self.bytes[written_to..])?;
        self.bytes.clear();
        Ok(())
    }

    /// Adds text that is JSON syntax already.
    pub(super) fn raw(&mut self, json: &str) -> &mut Self {
        self.bytes.extend_from_slice(json.as_bytes());
        self
    }

    pub(super) fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.bytes, value).expect("writing to memory cannot fail");
        self
    }

    pub(super) fn string(&mut self, text: &str) -> &mut Self {
        Json::write_string(text, &mut self.bytes);
        self
    }

    /// Adds a comma and an object's member, so it cannot be the object's first.
    pub(super) fn member(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        self.raw(",\"").raw(key).raw("\":").value(value)
    }

    /// Adds a string with the base64 of `bytes`, or of `large_payload`, in which case `bytes` is empty.
    pub(super) fn base64(&mut self, bytes: &[u8], large_payload: Option<Box<LargePayload>>) -> &mut Self {
        self.raw("\"");
        base64_simd::STANDARD.encode_append(bytes, &mut self.bytes);
        if let Some(payload) = large_payload {
            self.gaps.push((self.bytes.len(), payload));
        }
        self.raw("\"")
    }

    /// Adds a comma and a member whose value is a list of `{"name": …, "value": …}` objects.
    pub(super) fn pairs<'a>(
        &mut self,
        key: &str,
        pairs: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>,
    ) -> &mut Self {
        self.raw(",\"").raw(key).raw("\":[");
        for (index, (name, value)) in pairs.enumerate() {
            if index > 0 {
                self.raw(",");
            }
            self.raw(r#"{"name":"#).string(&name).raw(r#","value":"#).string(&value).raw("}");
        }
        self.raw("]")
    }
}
