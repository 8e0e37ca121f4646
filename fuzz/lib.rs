//! What the targets share.

use std::{fs, path::PathBuf, rc::Rc, sync::LazyLock};

use shadowtap::{
    decode::{Decoder, Games},
    games,
    import::{self, ImportObserver},
    model::{Dir, Record, Time},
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

/// What stands before and after the first zero byte.
pub fn halves(input: &[u8]) -> (&[u8], &[u8]) {
    input.iter().position(|&byte| byte == 0).map_or((input, &[]), |zero| (&input[..zero], &input[zero + 1..]))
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

/// What `import` makes of a file or a folder.
pub fn import(path: PathBuf, key_logs: &[PathBuf]) -> Vec<Record> {
    struct SilentObserver;

    impl ImportObserver for SilentObserver {
        fn add_total_bytes(&self, _: u64) {}

        fn advance(&self, _: u64) {}

        fn warn(&self, _: &str) {}

        fn is_stopped(&self) -> bool {
            false
        }
    }

    let mut records = Vec::new();
    let _ = import::import(&[path], key_logs, &GAMES, Rc::new(SilentObserver), &mut records);
    records
}

/// Whatever the decoders give must print as JSON, and have a summary and a way back to the wire.
pub fn show(games: &Games, records: &[Record]) {
    for record in records {
        serde_json::from_str::<serde::de::IgnoredAny>(record.to_json().as_str()).unwrap();
        let _ = (shadowtap::present::summary(games, record), games.rewrite(&mut record.clone(), &record.body_json()));
    }
}
