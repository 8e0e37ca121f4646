//! What the targets share.

use std::{fs, path::PathBuf, sync::LazyLock};

use shadowtap::{
    analyse::{Checker, Shapes},
    decode::{Decoder, Games},
    games,
    model::{Dir, Record, Time},
    scrub::Learner,
    wire::{Conversation, Origin},
};

pub static GAMES: LazyLock<Games> = LazyLock::new(games::builtin);

/// A file of that name in this process's scratch folder.
pub fn file(name: &str, content: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let path = FOLDER.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, content)).unwrap();
    path
}

/// Decodes one connection. `~~` parts the input into turns, the client's first.
pub fn converse(games: &Games, input: &[u8]) -> Vec<Record> {
    let (mut conversation, mut decoder) = (Conversation::new(Origin::default()), Decoder::new(games.clone()));
    let (mut records, mut rest, mut dir) = (Vec::new(), input, Dir::Up);
    while !rest.is_empty() {
        let end = rest.windows(2).position(|pair| pair == b"~~").unwrap_or(rest.len());
        let mut turn = bytes::Bytes::copy_from_slice(&rest[..end]);
        while let Some(event) = conversation.step(dir, &mut turn) {
            decoder.event(1, dir, Time::default(), event, &mut records);
        }
        (rest, dir) = (rest.get(end + 2..).unwrap_or_default(), dir.opposite());
    }
    for dir in Dir::BOTH {
        conversation
            .finish(dir)
            .into_iter()
            .for_each(|event| decoder.event(1, dir, Time::default(), event, &mut records));
    }
    decoder.close_all(&mut records);
    records
}

/// Everything that reads decoded records must take whatever the decoders give.
pub fn consume(games: &Games, records: Vec<Record>) {
    // Setting these up costs far more than parsing, so they see one input in sixteen.
    if records.is_empty() || !records.iter().map(|record| record.size).sum::<u64>().is_multiple_of(16) {
        return;
    }
    let (mut checker, mut shapes, mut learner) = (Checker::new(games), Shapes::default(), Learner::new(games));
    for record in &records {
        serde_json::from_str::<serde_json::Value>(record.to_json().as_str()).unwrap();
        let _ = (games.summary(record), games.rewrite(&mut record.clone(), &record.body_json().value()));
        checker.push(record);
        shapes.add(record);
        learner.learn(record);
    }
    checker.finish();
    games.battles(&records, &Default::default());
    let scrubber = learner.finish();
    records.into_iter().for_each(|mut record| scrubber.record(&mut record, &mut Default::default()));
}
