//! What a worker process and its parent send each other: frames of a tag, a length and a payload.
//!
//! The parent sends the filter once, and then batches of inputs. The worker reads a whole batch before it answers, so
//! neither can be stuck writing while the other is too.

use std::{
    io::{self, Read, Write},
    time::Duration,
};

use crate::model::Json;

/// The size of the buffer at each end of the pipes between a worker and its parent.
pub(super) const PIPE_BUFFER_BYTES: usize = 64 << 10;

const RULE_TIME_LIMIT: Duration = Duration::from_secs(2);
const SEARCH_TIME_LIMIT: Duration = Duration::from_secs(10);
const EXTRA_MICROS_PER_INPUT_BYTE: u64 = 4;

/// What a filter is run for. It decides the filter's limits, which `docs/editing.md` states.
#[derive(Clone, Copy, PartialEq)]
pub enum FilterPurpose {
    /// An editing rule. A game waits for the result, which must be one body.
    Rule,
    /// `search --jq`, which prints any number of results.
    Search,
}

impl FilterPurpose {
    /// How long a filter may run on one input of this many bytes.
    pub(super) fn time_limit(self, input_length: usize) -> Duration {
        let base = match self {
            Self::Rule => RULE_TIME_LIMIT,
            Self::Search => SEARCH_TIME_LIMIT,
        };
        base + Duration::from_micros(EXTRA_MICROS_PER_INPUT_BYTE * input_length as u64)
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

/// The first byte of a frame, which says what its payload is.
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

/// Reads one frame, and returns its tag and its payload, which is always text.
pub(super) fn read_frame(from: &mut impl Read) -> io::Result<(FrameTag, String)> {
    let mut header = [0; 5];
    from.read_exact(&mut header)?;
    let [tag, length @ ..] = header;
    let tag = *FrameTag::ALL.get(usize::from(tag)).ok_or(io::ErrorKind::InvalidData)?;
    let mut payload = vec![0; u32::from_le_bytes(length) as usize];
    from.read_exact(&mut payload)?;
    Ok((tag, String::from_utf8(payload).map_err(io::Error::other)?))
}
