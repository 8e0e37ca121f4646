//! What a worker process and its parent send each other: frames of a tag, a length and a payload.
//!
//! The parent sends the filter once, and then batches of inputs. The worker reads a whole batch before it answers, so
//! neither can be stuck writing while the other is too.

use std::{
    io::{self, Read, Write},
    time::Duration,
};

use crate::model::Json;

/// What a filter is run for. It decides the filter's limits, which `docs/editing.md` states.
#[derive(Clone, Copy, PartialEq)]
pub enum FilterPurpose {
    /// A game waits for the result, which must be one body.
    Rule,
    Search,
}

impl FilterPurpose {
    pub(super) fn time_limit(self, input_length: usize) -> Duration {
        let base = match self {
            Self::Rule => Duration::from_secs(2),
            Self::Search => Duration::from_secs(10),
        };
        base + Duration::from_micros(4 * input_length as u64)
    }
}

/// One step of a filter's answer to one input.
pub enum FilterOutput {
    Value(Json),
    /// The filter has no more values for this input.
    End,
    /// The filter ended with this error.
    Error(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FrameTag {
    // From the parent.
    RuleFilter,
    SearchFilter,
    Input,
    EndOfBatch,
    // From the worker.
    Value,
    End,
    Error,
    /// The filter is still running. Failing to send this is how a busy worker learns that its parent has died.
    Busy,
    /// The filter has used up its time, and the worker exits.
    TimedOut,
}

impl FrameTag {
    const ALL: [Self; 9] = [
        Self::RuleFilter,
        Self::SearchFilter,
        Self::Input,
        Self::EndOfBatch,
        Self::Value,
        Self::End,
        Self::Error,
        Self::Busy,
        Self::TimedOut,
    ];
}

pub(super) fn write_frame(out: &mut impl Write, tag: FrameTag, payload: &[u8]) -> io::Result<()> {
    let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
    out.write_all(&[tag as u8])?;
    out.write_all(&length.to_le_bytes())?;
    out.write_all(payload)
}

/// Every payload is text.
pub(super) fn read_frame(from: &mut impl Read) -> io::Result<(FrameTag, String)> {
    let mut header = [0; 5];
    from.read_exact(&mut header)?;
    let [tag, length @ ..] = header;
    let tag = *FrameTag::ALL.get(usize::from(tag)).ok_or(io::ErrorKind::InvalidData)?;
    let mut payload = vec![0; u32::from_le_bytes(length) as usize];
    from.read_exact(&mut payload)?;
    Ok((tag, String::from_utf8(payload).map_err(io::Error::other)?))
}
