//! Reads mitmproxy's flow files, from mitmproxy 0.18 on. Such a file is a row of netstrings, one for each flow.

mod flow;
mod netstring;

use anyhow::Result;

use self::{
    flow::{FlowConverter, FlowType},
    netstring::{MAX_LENGTH_PREFIX_BYTES, Netstring},
};
use super::{
    input_file::InputFile,
    message_to_feed::{self, MAX_ENTRY_BYTES},
    peek_reader::PeekReader,
    sort_by_time::SortedFeed,
};

/// Enough of the start of a flow to hold its first key.
const FIRST_KEY_LOOKAHEAD_BYTES: usize = 64;

/// Whether a file that begins with `start` is a flow file.
pub(super) fn is_flow_file(start: &[u8]) -> bool {
    let flow_keys = ["11:client_conn", "7:request", "8:response", "8:messages", "7:version"];
    starts_like_dictionary(start) && flow_keys.iter().any(|key| memchr::memmem::find(start, key.as_bytes()).is_some())
}

/// Reads a whole flow file. A flow that is damaged or unsupported is reported and skipped.
pub(super) fn read(input: &InputFile) -> Result<SortedFeed> {
    let mut reader = PeekReader::new(input.reader_for_sorting()?);
    let mut converter = FlowConverter::new();
    while !reader.peek(MAX_LENGTH_PREFIX_BYTES).trim_ascii().is_empty() {
        let offset = reader.offset();
        let leave_out = |why: String| input.report_left_out(format_args!("the flow at offset {offset}"), why);
        let length = match next_flow_length(&mut reader) {
            Ok(length) => length,
            Err(why) => {
                leave_out(why);
                reader.skip_to_next_entry(is_at_flow);
                continue;
            }
        };

        let flow = Netstring::parse_next(&mut reader.consume(length)).unwrap_or_default();
        match FlowType::of(flow) {
            Ok(flow_type) => converter.add_flow(flow_type, flow)?,
            Err(why) => leave_out(why),
        }
    }
    converter.into_sorter().finish(input)
}

/// Whether `bytes` start with a length and then a value that could be a dictionary's first key.
fn starts_like_dictionary(bytes: &[u8]) -> bool {
    let Some(data) = netstring::data_range(bytes) else { return false };
    let Some(key) = Netstring::parse_next(&mut &bytes[data.start..]) else { return false };
    key.bytes().first().is_some_and(u8::is_ascii_lowercase)
}

fn is_at_flow(reader: &mut PeekReader) -> bool {
    starts_like_dictionary(reader.peek(FIRST_KEY_LOOKAHEAD_BYTES)) && next_flow_length(reader).is_ok()
}

/// Returns the length of the flow that is next in `reader`, or why no flow starts there.
fn next_flow_length(reader: &mut PeekReader) -> Result<usize, String> {
    let data = netstring::data_range(reader.peek(MAX_LENGTH_PREFIX_BYTES)).ok_or("it does not start with a length")?;
    if data.end > MAX_ENTRY_BYTES {
        return Err(message_to_feed::too_large_message());
    }
    // The type character follows the data.
    let length = data.end + 1;
    let mut bytes = reader.peek(length).get(..length).ok_or("the file ends too early")?;
    match Netstring::parse_next(&mut bytes) {
        Some(flow) if !flow.get("type").is_null() && !flow.get("version").is_null() => Ok(length),
        _ => Err("it is damaged".into()),
    }
}
