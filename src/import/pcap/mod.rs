//! Reads packet captures in the pcap and pcapng formats.
//!
//! Each packet passes through these files in turn: `container` takes it from the file, `link` finds its TCP segment,
//! `connections` assigns that to a connection, `tcp` reassembles the byte streams, and `stream` decrypts them with
//! `tls` and parses them.

mod cipher;
mod connections;
mod decode_reassembled_stream;
mod feed_item_sink;
mod file_formats;
mod key_log;
mod link_and_ip_layers;
mod midstream_protocol_guess;
mod tcp;
mod tls;
mod tls_fields;

use std::{collections::BTreeMap, rc::Rc};

use anyhow::Result;

use self::{
    connections::ConnectionTable,
    feed_item_sink::{RepeatedWarnings, StreamOutput},
    file_formats::{ContainerEntry, ContainerReader},
    key_log::TlsSecrets,
    link_and_ip_layers::{LinkDecoder, PacketContent},
};
pub(super) use self::{file_formats::is_pcap, key_log::KeyLog};
use super::{
    input_file::InputFile,
    peek_reader::PeekReader,
    traffic_event_feed::{Feed, FeedItem, FeedState},
};
use crate::model::text;

/// The feed of one packet capture.
pub(super) struct PcapFeed {
    input: InputFile,
    container: ContainerReader,
    link_decoder: LinkDecoder,
    secrets: TlsSecrets,
    warnings: RepeatedWarnings,
    connections: ConnectionTable,
    tcp_packet_count: u64,
    has_tcp_data: bool,
    /// How many packets there were of each protocol that holds no game's traffic.
    irrelevant_packet_counts: BTreeMap<String, u64>,
}

impl PcapFeed {
    pub(super) fn new(input: InputFile, key_log: Rc<KeyLog>) -> Result<Self> {
        Ok(Self {
            container: ContainerReader::new(PeekReader::new(input.reader()?)),
            secrets: TlsSecrets::new(key_log, input.clone()),
            input,
            link_decoder: LinkDecoder::default(),
            warnings: RepeatedWarnings::default(),
            connections: ConnectionTable::default(),
            tcp_packet_count: 0,
            has_tcp_data: false,
            irrelevant_packet_counts: BTreeMap::new(),
        })
    }

    /// Says what a capture held in place of TCP data, apart from the unsupported packets that other warnings name.
    fn warn_of_no_data(&self) {
        let mut contents = Vec::new();
        if self.tcp_packet_count > 0 {
            contents.push(text::pluralize(self.tcp_packet_count, "empty TCP packet"));
        }
        for (protocol, &count) in &self.irrelevant_packet_counts {
            contents.push(text::pluralize(count, &format!("{protocol} packet")));
        }

        if !contents.is_empty() {
            self.input.warn(format_args!("it holds no TCP data, but {}", contents.join(", ")));
        } else if self.warnings.is_empty() {
            self.input.warn("it holds no packets that can be read");
        }
    }
}

impl Feed for PcapFeed {
    fn read_next(&mut self, items: &mut Vec<FeedItem>) -> Result<FeedState> {
        let offset = self.container.offset();
        let input = &self.input;
        let leave_out = |why: &str| input.report_left_out(format_args!("the packet at offset {offset}"), why);
        let out = &mut StreamOutput { items, secrets: &mut self.secrets, warnings: &mut self.warnings, input, offset };

        let Some(entry) = self.container.next_entry() else {
            self.connections.close_all(out);
            self.warnings.report(input);
            if !self.has_tcp_data {
                self.warn_of_no_data();
            }
            return Ok(FeedState::Ended);
        };

        match entry {
            ContainerEntry::Packet { time, link_type, bytes } => match self.link_decoder.decode(link_type, bytes) {
                PacketContent::Tcp(segment) => {
                    self.has_tcp_data |= !segment.payload.is_empty();
                    self.tcp_packet_count += 1;
                    self.connections.add_segment(time, segment, out);
                }
                PacketContent::Unsupported(protocol) => {
                    out.count_warning(format!("{protocol} packet"), "went unread: only TCP over IP is supported");
                }
                PacketContent::Irrelevant(protocol) => *self.irrelevant_packet_counts.entry(protocol).or_default() += 1,
                PacketContent::UnknownLinkType => {
                    out.count_warning("packet", format!("went unread: link type {link_type} is unsupported"));
                }
                PacketContent::Damaged => leave_out("its headers are damaged"),
                PacketContent::Fragment => {}
            },
            ContainerEntry::Damaged(why) => leave_out(why),
            ContainerEntry::KeyLog(_) | ContainerEntry::Other => {}
        }
        Ok(FeedState::MayHaveMore)
    }
}
