//! Checks, before a replay starts, that the profiles and keys which decoded the recording are given again.
//!
//! Without them, no live message would match a recorded one.

use anyhow::{Result, bail, ensure};
use foldhash::HashSet;

use super::{
    live_decoder::LiveDecoder,
    recorded_steps::{ClientAction, Script, ScriptStep},
    replayable_tcp_frames,
};
use crate::{
    decode::Interpreter,
    model::{Note, Transport, Undecoded},
};

/// Fails if a game's records cannot be decoded now as they were then. It tries the first step of each combination of
/// protocol and layers, since a game may encrypt only some of its messages.
pub(super) fn check_decoders(script: &Script) -> Result<()> {
    if let Some(record) = script.records().find(|record| record.notes.contains(&Note::Locked)) {
        bail!("record {} is {} traffic, and {}", record.id, record.protocol, Note::Locked);
    }
    check_protobuf_schema(script)?;
    let mut tried = Vec::new();
    for step in script.steps.iter().filter(|step| !step.record.protocol.is_transport()) {
        let layers: Vec<_> = step.records().map(|record| &record.layers).collect();
        let combination = (&step.record.protocol, step.record.raw.is_empty(), layers);
        if !tried.contains(&combination) {
            check_step(script, step)?;
            tried.push(combination);
        }
    }
    replayable_tcp_frames::check_ciphers(script)
}

/// Fails if a record was never decrypted for want of a key. A run that skipped such records would pass.
pub(super) fn check_all_decrypted(script: &Script) -> Result<()> {
    for record in script.records() {
        if let Some(why @ Undecoded::NeedsKey(_)) = &record.undecoded {
            bail!(
                "record {} was {why}. A session needs `shadowtap redecode` with that key first. \
                 To verify only the rest, export `not is:undecoded`",
                record.id
            );
        }
    }
    Ok(())
}

/// Fails if gRPC messages decode to other fields now than they did. It tries the first of each method and direction.
fn check_protobuf_schema(script: &Script) -> Result<()> {
    let mut tried = HashSet::default();
    for record in script.records().filter(|record| record.transport == Transport::Grpc) {
        if record.node().entries().next().is_none() || !tried.insert((&record.name, record.dir)) {
            continue;
        }
        let recorded = script.load_body(record)?;
        let mut again = recorded.clone().into_owned();
        Interpreter::new(script.games.clone()).interpret(&mut again);
        ensure!(
            recorded.raw.is_empty() || again.node().value() == recorded.node().value(),
            "record {} was decoded with other --proto files; give the same ones, or `shadowtap redecode` with these",
            record.id
        );
    }
    Ok(())
}

fn check_step(script: &Script, step: &ScriptStep) -> Result<()> {
    let record = &step.record;
    let missing_profile =
        || format!("it was decoded as {}; give that --profile again, with any --key", record.protocol);
    ensure!(script.games.of(record).is_some_and(|game| !game.is_dormant()), missing_profile());
    check_key(script, step)?;

    if matches!(step.action, ClientAction::Call(_))
        && !record.raw.is_empty()
        && let Some(head) = &record.http
    {
        let mut decoder = LiveDecoder::new(script.games.clone());
        let conn = decoder.open();
        let decoded = decoder.decode_http(conn, head.clone(), record.raw.clone());
        ensure!(decoded.record.protocol == record.protocol, missing_profile());
    }
    Ok(())
}

/// Fails if a step's records were decrypted with a key of the user's, and do not decrypt now.
fn check_key(script: &Script, step: &ScriptStep) -> Result<()> {
    let mut interpreter = Interpreter::new(script.games.clone());
    for record in step.records() {
        // A key that the traffic gave away is not the user's to give.
        let is_encrypted = record.layers.iter().any(|layer| layer.is_cipher());
        let used_given_key = record.key.is_none() && is_encrypted;
        let mut again = script.load_body(record)?.into_owned();
        let has_payload = !again.raw.is_empty();
        // A frame under a stream cipher can be decoded alone only in its plain form.
        if again.plain_frame.is_some() {
            again.raw.clear();
        }
        interpreter.interpret(&mut again);
        // A TCP frame may need its connection's earlier frames.
        if record.undecoded.is_none()
            && record.transport != Transport::Tcp
            && has_payload
            && let Some(why) = again.undecoded
            && (used_given_key || matches!(why, Undecoded::NeedsKey(_)))
        {
            bail!("record {} was decrypted with a key that is missing or wrong now, and is {why}", record.id);
        }
    }
    Ok(())
}
