//! Times the inspector's frames: `cargo bench --bench inspector -- [RECORDS [BODY_BYTES]]`.
//!
//! A frame is a key, an update and a draw at 140×40. The key moves one row, down for a while and then back up,
//! so the figures include reading rows that were not on the screen.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ratatui::{
    Terminal,
    backend::TestBackend,
    crossterm::event::{Event, KeyCode},
};
use serde_json::{Value, json};
use shadowtap::{
    games::{self, shadowverse::NODE},
    model::{Body, Json, Kind, Record, RecordSink, Time, text},
    store::Store,
    tui::{Inspector, InspectorOptions},
};

const FRAMES: usize = 1000;

fn main() -> Result<()> {
    let mut sizes = std::env::args().skip(1).filter(|argument| !argument.starts_with('-'));
    let records = sizes.next().map_or(Ok(1_000_000), |count| count.parse()).context("RECORDS is a number")?;
    let bytes = sizes.next().map_or(Ok(12 << 20), |size| text::parse_size(&size)).map_err(anyhow::Error::msg)?;
    let cases = [
        ("1000 small records".to_owned(), 1000, 0),
        (format!("{records} small records"), records, 0),
        (format!("a {} body open", text::format_size(bytes)), 1, bytes),
    ];
    println!(
        "| Case | First screen | Median frame | Ratio | Mean frame | Ratio | 99th percentile |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    let mut baseline = None;
    for (name, records, bytes) in cases {
        let (first, mut frames) = measure(records, bytes)?;
        frames.sort();
        let (median, mean) = (frames[FRAMES / 2], frames.iter().sum::<Duration>() / FRAMES as u32);
        let base = *baseline.get_or_insert((median, mean));
        let (ratios, slow) =
            ((median.div_duration_f64(base.0), mean.div_duration_f64(base.1)), frames[FRAMES * 99 / 100]);
        println!(
            "| {name} | {first:.1?} | {median:.1?} | {:.2} | {mean:.1?} | {:.2} | {slow:.1?} |",
            ratios.0, ratios.1
        );
    }
    Ok(())
}

fn body(number: u64) -> Value {
    let index = number % 40 + 1;
    json!({
        "uri": "PlayActions", "pubSeq": number, "playIdx": index, "type": 30,
        "orderList": [{"move": {"idx": [index], "isSelf": 1, "from": 10, "to": 20}}],
    })
}

/// Gives the time to the first screen with the last record on it, and each later frame's.
fn measure(records: u64, bytes: u64) -> Result<(Duration, Vec<Duration>)> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(folder.path())?;
    let mut writer = store.create("bench")?;
    for number in 0..records {
        let copies = bytes / body(0).to_string().len() as u64;
        let body = if copies == 0 { body(number) } else { json!({"log": (0..copies).map(body).collect::<Value>()}) };
        let (id, name, body) = (writer.next_id(), "PlayActions".into(), Body::Json(Json::from_serialize(&body)));
        writer.add(Record {
            id,
            time: Time::now(),
            kind: Kind::Event,
            protocol: NODE,
            name,
            body,
            ..Record::default()
        });
    }
    let (session, mut terminal) = (writer.finish()?, Terminal::new(TestBackend::new(140, 40))?);
    let start = Instant::now();
    let mut inspector = Inspector::new(&store, &session, &games::builtin(), InspectorOptions::default())?;
    let mut frame = |inspector: &mut Inspector, key: KeyCode| {
        let start = Instant::now();
        inspector.handle_event(&Event::Key(key.into()));
        inspector.update();
        terminal.draw(|frame| inspector.draw(frame)).expect("a test backend cannot fail");
        let elapsed = start.elapsed();
        (elapsed, terminal.backend().buffer().content.iter().any(|cell| cell.symbol() == "↑"))
    };
    while !frame(&mut inspector, KeyCode::Null).1 {}
    if bytes > 0 {
        frame(&mut inspector, KeyCode::Enter);
    }
    let first = start.elapsed();
    inspector.update_until_idle();
    frame(&mut inspector, KeyCode::Home);
    let keys = (0..FRAMES).map(|number| if number < FRAMES / 2 { KeyCode::Down } else { KeyCode::Up });
    Ok((first, keys.map(|key| frame(&mut inspector, key).0).collect()))
}
