//! Made-up traffic as a store and as a packet capture.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use anyhow::Result;
use etherparse::PacketBuilder;
use shadowtap::{
    decode::Decoder,
    games,
    model::{ConnectionId, Dir, Time},
    store::Store,
    wire::{Conversation, Origin},
};

use crate::traffic::{self, Flavour, Piece};

/// Twenty milliseconds a record.
fn micros(record: usize) -> i64 {
    1_780_000_000_000_000 + record as i64 * 20_000
}

pub fn store(folder: &Path, flavour: Flavour, records: usize, sessions: usize) -> Result<()> {
    let (store, mut wire_bytes) = (Store::open(folder)?, 0);
    for session in 0..sessions {
        let (mut writer, mut decoder) = (store.create_numbered("made-up")?, Decoder::new(games::builtin()));
        let mut open: HashMap<ConnectionId, Conversation> = HashMap::new();
        for (number, Piece { conn, dir, bytes }) in
            traffic::generate(flavour, session as u64, records / sessions).enumerate()
        {
            // A visit's three connections are over once the next visit's begins.
            if conn.is_multiple_of(3) && !open.contains_key(&conn) {
                open.drain().for_each(|(conn, _)| decoder.close(conn, &mut writer));
            }
            let conversation = open.entry(conn).or_insert_with(|| Conversation::new(Origin::default()));
            wire_bytes += bytes.len();
            let mut bytes = bytes.into();
            while let Some(event) = conversation.step(dir, &mut bytes) {
                decoder.event(conn, dir, Time::new(micros(number) * 1000, 6), event, &mut writer);
            }
        }
        decoder.close_all(&mut writer);
        writer.finish()?;
    }
    println!("{wire_bytes}");
    Ok(())
}

pub fn pcap(file: &Path, flavour: Flavour, records: usize) -> Result<()> {
    let mut out = BufWriter::new(File::create(file)?);
    // The magic number, version 2.4, the snap length, Ethernet.
    out.write_all(&[0xa1b2_c3d4, 0x0004_0002, 0, 0, 65_535, 1].map(u32::to_le_bytes).concat())?;
    let server_port = match flavour {
        Flavour::Supercell => 9339,
        Flavour::Frames => 7000,
        _ => 80,
    };
    let mut sequences: HashMap<ConnectionId, [u32; 2]> = HashMap::new();
    for (number, Piece { conn, dir, bytes }) in traffic::generate(flavour, 0, records).enumerate() {
        let ends = [([127, 1, (conn >> 15) as u8, 1], 0x8000 | conn as u16), ([127, 0, 0, 1], server_port)];
        let mut packet = |dir: Dir, next: [u32; 2], is_syn: bool, payload: &[u8]| -> Result<()> {
            let (from, to) = (ends[dir], ends[dir.opposite()]);
            let tcp =
                PacketBuilder::ethernet2([0; 6], [0; 6]).ipv4(from.0, to.0, 64).tcp(from.1, to.1, next[dir], 65_535);
            let tcp = if is_syn { tcp.syn() } else { tcp };
            let tcp = if is_syn && dir == Dir::Up { tcp } else { tcp.ack(next[dir.opposite()]) };
            let (time, length) = (micros(number), tcp.size(payload.len()) as u32);
            out.write_all(
                &[(time / 1_000_000) as u32, (time % 1_000_000) as u32, length, length].map(u32::to_le_bytes).concat(),
            )?;
            Ok(tcp.write(&mut out, payload)?)
        };
        if !sequences.contains_key(&conn) {
            packet(Dir::Up, [0, 0], true, &[])?;
            packet(Dir::Down, [1, 0], true, &[])?;
        }
        let next = sequences.entry(conn).or_insert([1, 1]);
        for segment in bytes.chunks(1460) {
            packet(dir, *next, false, segment)?;
            next[dir] = next[dir].wrapping_add(segment.len() as u32);
        }
    }
    Ok(out.flush()?)
}
