use std::collections::HashMap;

use insta::assert_snapshot;
use ratatui::{
    crossterm::event::{KeyCode, KeyEvent, KeyEventKind, MouseButton},
    style::Color,
};
use serde_json::{Value, json};
use shadowtap::{
    decode::{
        Interpreter,
        layers::{compression, to_base64},
    },
    games::shadowverse::{API, battle_node, demo},
    model::{Body, Dir, HttpHead, Json, Kind, Layer, PacketFraming, Record, RecordSink, Time, Transport},
    proxy::{ProxyStatus, Route},
    store::{WriteLoss, Writer},
};

use super::*;
use crate::support::Tap;

const SMALL: (u16, u16) = (80, 24);
const LARGE: (u16, u16) = (140, 40);

/// A session that is being written, and an inspector on it.
struct Live {
    writer: Writer,
    _tap: Tap,
}

impl Live {
    fn new(size: (u16, u16)) -> (Self, Driver) {
        Self::with(size, InspectorOptions::default())
    }

    fn with(size: (u16, u16), options: InspectorOptions) -> (Self, Driver) {
        let tap = Tap::new();
        let store = Store::open(&tap.path("store")).unwrap();
        let writer = store.create("live").unwrap();
        let driver = Driver::new(&store, writer.session(), size, options);
        (Self { writer, _tap: tap }, driver)
    }

    fn add(&mut self, record: Record) {
        let id = self.writer.next_id();
        self.writer.add(Record { id, ..record });
        self.writer.flush();
    }
}

fn stored(records: Vec<Record>, size: (u16, u16), options: InspectorOptions) -> (Tap, Driver) {
    let tap = Tap::new();
    let store = Store::open(&tap.path("store")).unwrap();
    let mut writer = store.create("evening").unwrap();
    for record in records {
        let id = writer.next_id();
        writer.add(Record { id, ..record });
    }
    let driver = Driver::new(&store, &writer.finish().unwrap(), size, options);
    (tap, driver)
}

/// The demo's script, with what a capture of it would add. Unlike a capture, it is the same every time.
fn recording() -> Vec<Record> {
    let (mut records, games) = (demo::recording(), games::builtin());
    records.iter_mut().for_each(|record| games.of(record).into_iter().for_each(|game| game.codec().describe(record)));
    let senders = records.iter().filter(|record| record.dir == Dir::Up && record.player.is_some());
    let known: HashMap<_, _> =
        senders.map(|record| (record.conn, (record.player.clone(), record.battle.clone()))).collect();
    let names: HashMap<_, _> = records.iter().map(|record| (record.id, record.name.clone())).collect();
    for record in &mut records {
        record.name = names[&record.pair.filter(|_| record.is_answer()).unwrap_or(record.id)].clone();
        (record.player, record.battle) = known.get(&record.conn).cloned().unwrap_or_default();
        record.size = record.node().text().len() as u64;
    }
    records
}

fn demo(size: (u16, u16)) -> (Tap, Driver) {
    stored(recording(), size, InspectorOptions::default())
}

fn message(name: &str, body: Value) -> Record {
    Record { name: name.into(), body: Body::Json(Json::from_serialize(&body)), ..Record::default() }
}

fn listening(connections: usize, loss: WriteLoss) -> ProxyStatus {
    ProxyStatus { listeners: vec!["127.0.0.1:8080".parse().unwrap()], connections, loss }
}

#[test]
fn traffic() {
    assert_snapshot!("traffic_small", demo(SMALL).1.press("gjjjjjjjjjjjjjjjjjjjjj").snapshot());
    assert_snapshot!("traffic_large", demo(LARGE).1.press("f.playIdx or is:failed\ngj").snapshot());
}

#[test]
fn names_filter() {
    let (_tap, mut driver) = demo(SMALL);
    assert_snapshot!("names", driver.press("\tj").snapshot());
    driver.press("G\n").shows("name:tool/signup").shows(" 4 of ").press("⎋").hides("name:");
}

#[test]
fn the_filter_completes_corrects_and_remembers() {
    let (_tap, mut driver) = demo(SMALL);
    assert_snapshot!("completion", driver.press("fname:Turn").snapshot());
    driver.press("\t\t").shows("filter: name:TurnEndActions").press("\n").hides("TurnStart");
    assert_snapshot!("mistake", driver.press("f nme:x\n").snapshot());
    driver.press("⎋⎋").hides("name:Turn").press("f⇡").shows("filter: name:TurnEndActions");
}

#[test]
fn heartbeats_and_acks_are_folded_unless_asked_for() {
    let heartbeat = Record { heartbeat: true, ..message("Gungnir", json!(1)) };
    let ack = Record { kind: Kind::Ack, ..message("Acked", json!([1])) };
    let (_tap, mut driver) =
        stored(vec![message("Plain", json!(1)), heartbeat, ack], SMALL, InspectorOptions::default());
    driver.shows("1 of 3").press("H").shows("3 of 3").press("Hfname:Gungnir\n").shows("1 of 3").hides("Plain");
}

#[test]
fn a_record_beside_its_answer() {
    assert_snapshot!("record_large", demo(LARGE).1.press("fname:deck/info\ng\n").snapshot());
    let (_tap, mut driver) = demo(SMALL);
    assert_snapshot!("record_small", driver.press("fname:PlayActions dir:up\ng\n/FROM\n").snapshot());
    driver.copies("y", "10").copies("p", ".orderList[0].move.from").copies("Y", ".orderList.move.from=10");
    driver.press("hh").hides("10  hand").press("n").shows("10  hand").press("f").shows(".orderList.move.from=10");
}

#[test]
fn the_panes_share_the_room_and_the_search() {
    let (_tap, mut driver) = demo(SMALL);
    driver.press("fname:load/index\ng\n").shows("steam_session_ticket").shows("user_info");
    driver.press("/country\n").copies("p", ".data.user_info.country_code").press("/nowhere\n").shows("not found");
}

#[test]
fn headers_hex_and_layers() {
    let text = battle_node::encrypt_text(r#"{"uri":"Loaded","cat":1}"#);
    let attachment = [&[4, 0xd9, text.len() as u8], text.as_bytes()].concat();
    let packet = PacketFraming { attachments: vec![attachment.len() as u32], ..PacketFraming::default() };
    let mut event = Record { kind: Kind::Event, transport: Transport::SocketIo(packet), ..Record::default() };
    event.set_raw([br#"451-["msg",{"_placeholder":true,"num":0}]"#, &attachment[..]].concat().into());
    Interpreter::new(games::builtin()).interpret(&mut event);
    let http =
        HttpHead::request("GET", "http://node/socket.io/", [("viewerId", battle_node::encrypt_text("700100201"))]);
    let upgrade = Record { kind: Kind::Request, name: "/socket.io/".into(), http: Some(http), ..Record::default() };

    let (_tap, mut driver) = stored(vec![upgrade, event], SMALL, InspectorOptions::default());
    assert_snapshot!("headers", driver.press("g\n\t").snapshot());
    assert_snapshot!("hex", driver.press("J\t").snapshot());
    assert_snapshot!("layers", driver.press("\t").snapshot());
    driver.copies("/key\ny", &text[..32]);
}

#[test]
fn the_card_master_unpacks_on_request() {
    let packed = compression::compress(Layer::Gzip, br#"{"1":"100,Goblin\r\n101,Fairy"}"#).unwrap();
    let body = json!({"data": {"card_master": to_base64(&packed)}});
    let (_tap, mut driver) =
        stored(vec![Record { protocol: API, ..message("master", body) }], SMALL, InspectorOptions::default());
    driver.press("\nG").shows("Enter unpacks it").press("\n").shows(r#"["100,Goblin","101,Fairy"]"#);
    driver.press("⎋").shows("Enter unpacks it");
}

#[test]
fn marks_and_comments_are_stored_and_marked_records_compared() {
    let (tap, mut driver) = demo(SMALL);
    driver.press("c").shows("mark two records").press("fname:TurnEnd dir:up\ngm;odd 進化\njm");
    assert_snapshot!("comparison", driver.press("cnn").snapshot());
    let marked = tap.search("is:marked");
    assert_eq!((marked.len(), &marked[0]["comment"]), (2, &json!("odd 進化")));
}

#[test]
fn marked_records_are_exported_scrubbed() {
    let (tap, mut driver) = demo(SMALL);
    assert_snapshot!("export", driver.press("x").shows("mark records with m").press("fname:Matched\nmkmx").snapshot());
    let export = |driver: &mut Driver| {
        driver.press("j\n").send(Event::Key(KeyEvent::new(KeyCode::Char('u'), KeyModifiers::CONTROL)));
        driver.send(Event::Paste(format!("\"{}\"\n", tap.path("out.ndjson").display())));
        driver.press("\n");
    };
    export(&mut driver);
    driver.shows("exported 2 records");
    let written = std::fs::read_to_string(tap.path("out.ndjson")).unwrap();
    assert!(written.lines().count() == 2 && written.contains("selfDeck") && !written.contains("Made-up Player"));

    export(driver.press("mx"));
    driver.shows("(y/n)").hides("--force").press("n").shows("export to: ").shows("out.ndjson");
    assert_eq!(std::fs::read_to_string(tap.path("out.ndjson")).unwrap(), written);
    driver.press("\ny").shows("exported 1 record");
    assert_eq!(std::fs::read_to_string(tap.path("out.ndjson")).unwrap().lines().count(), 1);
}

#[test]
fn a_key_writes_the_report() {
    let (tap, mut driver) = demo(SMALL);
    let report = |driver: &mut Driver| {
        driver.press("R").shows("report to: report-");
        driver.send(Event::Key(KeyEvent::new(KeyCode::Char('u'), KeyModifiers::CONTROL)));
        driver.send(Event::Paste(tap.path("out.html").display().to_string()));
        driver.press("\n");
    };
    report(&mut driver);
    driver.awaits("wrote 1 finding, 1 battle and");
    let page = std::fs::read_to_string(tap.path("out.html")).unwrap();
    assert!(page.contains("selfDeck") && !page.contains("Made-up Player"));

    std::fs::write(tap.path("out.html"), "mine").unwrap();
    report(&mut driver);
    driver.shows("(y/n)").press("n").shows("report to: ");
    assert_eq!(std::fs::read_to_string(tap.path("out.html")).unwrap(), "mine");
    driver.press("\ny").awaits("wrote 1 finding");
}

#[test]
fn a_wrong_reveal_is_shown_as_pushed_and_marked_even_among_folded_repeats() {
    let mut records = recording();
    let push = records.iter_mut().find(|record| record.node().get("knownList").is_some()).unwrap();
    let body = push.node().text().replace("900111010", "900111020");
    push.body = shadowtap::model::Body::Json(shadowtap::model::Json::from_serialize(
        &serde_json::from_str::<serde_json::Value>(&body).unwrap(),
    ));
    let (_small_tap, mut small) = stored(records.clone(), SMALL, InspectorOptions::default());
    small.press("!").shows("wrong-card").press("j\nb").shows("  ✗ wrong-card: ");

    let (_tap, mut driver) = stored(records, LARGE, InspectorOptions::default());
    driver.press("bHgJ").shows("plays #1 (900111010): hand").shows("plays #1 (900111020) for 1 PP");
    driver.shows("  ✗ wrong-card: ");
}

#[test]
fn battle() {
    let cards = [(900_111_010, "Made-up Fairy".to_owned())].into_iter().collect();
    let (_tap, mut driver) = stored(recording(), LARGE, InspectorOptions { cards, ..InspectorOptions::default() });
    assert_snapshot!("battle_large", driver.press("bgJJK").press("jjjjjjjjjj").snapshot());
    assert_snapshot!("battle_small", demo(SMALL).1.press("bHgJJJjjjj").snapshot());
}

#[test]
fn keys() {
    assert_snapshot!("keys", demo((100, 80)).1.press("?").snapshot());
}

#[test]
fn findings_mark_rows_and_turns_as_they_arise() {
    let (mut live, mut driver) = Live::new((110, 24));
    let mut records = recording().into_iter();
    let mut judge = loop {
        match records.next().unwrap() {
            record if record.name == "Judge" => break record,
            record => live.add(Record { time: Time::now(), ..record }),
        }
    };
    driver.press("fname:Judge or name:TurnEnd\n").hides("\n !");
    let body = judge.body_json();
    judge.body =
        Body::Json(body.replace(body.node().descendants("key2").next().unwrap(), &Json::from_serialize("999")));
    live.add(Record { time: Time::now(), ..judge });
    driver.shows("\n !").press("!").shows("desync").press("j\n\n").shows("! desync: the clients diverge");
    driver.press("bK").shows("their turn 1 ! desync");
}

#[test]
fn findings() {
    let mut records = recording();
    records.remove(
        records
            .iter()
            .position(|record| record.name == "PlayActions" && record.dir == Dir::Down && record.kind == Kind::Event)
            .unwrap(),
    );
    let ids: HashMap<_, _> = records.iter().map(|record| record.id).zip(1..).collect();
    records.iter_mut().for_each(|record| record.pair = record.pair.map(|pair| ids[&pair]));
    let (_tap, mut driver) = stored(records, SMALL, InspectorOptions::default());
    assert_snapshot!("findings", driver.press("!").snapshot());
}

#[test]
fn it_follows_until_the_user_moves() {
    let (mut live, mut driver) = Live::new(SMALL);
    (0..30).for_each(|number| live.add(message("early", json!(number))));
    driver.shows("● following").copies("y", "29").press("k");
    let before = driver.screen();
    (30..60).for_each(|number| live.add(message("late", json!(number))));
    assert!(driver.shows("↓ 30 new").screen().lines().skip(1).take(21).eq(before.lines().skip(1).take(21)));
    driver.copies("y", "28").copies("Gy", "59");
}

#[test]
fn another_filters_rows_are_not_new() {
    demo(SMALL).1.press("fname:load/index\ng⎋").shows("· stored").hides(" new");
}

#[test]
fn a_record_that_matches_only_later_joins_the_list() {
    let (mut live, mut driver) = Live::new(SMALL);
    live.add(Record { kind: Kind::Request, ..message("slow", json!(1)) });
    live.writer.seal_block();
    driver.press("ftook:>1s dir:up\n").shows("Nothing matches");
    let took = Some(std::time::Duration::from_secs(2));
    live.add(Record { kind: Kind::Response, dir: Dir::Down, pair: Some(1), took, ..message("slow", json!(2)) });
    driver.shows("1 of 2").shows("2.0 s");
}

#[test]
fn a_search_reaches_every_record_of_a_long_session() {
    let records = (0..5000).map(|number| message("n", json!({"n": number, "rest": number % 1000}))).collect();
    let (_tap, mut driver) = stored(records, SMALL, InspectorOptions::default());
    driver.shows("5000 of 5000").press("f.rest=0\n").shows(" 5 of 5000").press("g\nj").copies("y", "0");
}

#[test]
fn it_says_how_to_connect_and_what_went_wrong() {
    let (mut live, mut driver) = Live::new(SMALL);
    driver.inspector.set_status(listening(0, WriteLoss::default()));
    assert_snapshot!("welcome", driver.snapshot());

    let notes =
        vec!["the client does not trust shadowtap's CA, so the handshake failed. Run `shadowtap ca trust`".into()];
    live.add(Record {
        kind: Kind::Error,
        name: "client failed".into(),
        failure: Some("failed".into()),
        notes,
        ..Record::default()
    });
    let loss = WriteLoss { records: 3, bytes: 2048, cause: Some("No space left on device".into()) };
    driver.inspector.set_status(listening(1, loss));
    let banners = driver.snapshot().lines().skip(1).take(6).collect::<Vec<_>>().join("\n");
    assert_snapshot!("banners", banners);
    driver.press("⎋").hides("Esc hides this").shows("NOT RECORDING");
}

#[test]
fn the_advice_suits_what_is_running() {
    let route: Route = "127.0.0.1:8080=http://127.0.0.1:5148".parse().unwrap();
    for (setup, advice) in [
        (CaptureSetup::Route(0, route.target), "loader to http://127.0.0.1:8080/"),
        (CaptureSetup::Redirect, "Start the game"),
        (CaptureSetup::Serve("evening".into()), "Serving evening on 127.0.0.1:8080"),
        (CaptureSetup::Demo, "The demo's players"),
    ] {
        let (_live, mut driver) = Live::with(SMALL, InspectorOptions { setup, ..InspectorOptions::default() });
        driver.inspector.set_status(listening(0, WriteLoss::default()));
        driver.shows(advice).hides("--route").hides("--redirect").hides("SOCKS5");
    }
}

#[test]
fn a_servers_warning_shows_until_esc() {
    let (warn, warnings) = std::sync::mpsc::channel();
    let (_live, mut driver) =
        Live::with(SMALL, InspectorOptions { warnings: Some(warnings), ..InspectorOptions::default() });
    warn.send(format!("miss: GET /{}/end", "long".repeat(30))).unwrap();
    driver.shows("miss: GET").shows("long/end").press("⎋").hides("miss");
}

#[test]
fn columns_line_up_whatever_the_rows_hold() {
    let row = |name: &str, conn, size| Record { conn, size, ..message(name, json!("body")) };
    let failed = Record { failure: Some("2011 feature maintenance".into()), ..row("deck/info", 1, 1) };
    let long = format!("{}/finish", "long_".repeat(9));
    let records = vec![failed, row("ｶﾞﾁｬ", 12, 1), row("open_room_battle/finish", 3, (1 << 20) - 200), row(&long, 4, 1)];
    assert_snapshot!("columns", stored(records, (80, 8), InspectorOptions::default()).1.snapshot());
}

#[test]
fn the_battle_says_whether_it_follows() {
    let (mut live, mut driver) = Live::new(SMALL);
    let mut records = recording().into_iter();
    records.by_ref().take_while(|record| record.name != "Judge").for_each(|record| live.add(record));
    driver.press("b").shows("● following").press("k").shows("paused");
    records.for_each(|record| live.add(record));
    driver.shows(" new, G follows").press("G").shows("● following");
}

#[test]
fn esc_stops_a_search_and_then_clears_the_filter() {
    let (_tap, mut driver) =
        stored((0..40_000).map(|number| message("n", json!(number))).collect(), SMALL, InspectorOptions::default());
    driver.press("fname:n\n").shows("40000 of 40000");
    // Without waiting for the search that H starts, whose end the inspector has not heard of by then.
    driver.inspector.handle_event(&Event::Key(KeyCode::Char('H').into()));
    driver.inspector.update();
    driver.press("⎋").shows("name:n").hides("searching").press("⎋").hides("name:n").shows("40000 of 40000");
}

#[test]
fn quitting_asks_while_the_game_is_connected() {
    let (_live, mut driver) = Live::new(SMALL);
    driver.inspector.set_status(listening(2, WriteLoss::default()));
    assert_eq!(driver.press("q").shows("cuts 2 connections").press("n").effect, None);
    assert_eq!(driver.press("qy").effect, Some(TerminalRequest::Quit));
    driver.send(Event::Key(KeyEvent::new_with_kind(KeyCode::Char('q'), KeyModifiers::NONE, KeyEventKind::Release)));
    driver.hides("cuts").send(Event::Key(KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL)));
    assert_eq!(driver.effect, Some(TerminalRequest::Quit));

    let (_live, mut demo) =
        Live::with(SMALL, InspectorOptions { setup: CaptureSetup::Demo, ..InspectorOptions::default() });
    demo.inspector.set_status(listening(2, WriteLoss::default()));
    assert_eq!(demo.press("q").effect, Some(TerminalRequest::Quit));
}

#[test]
fn the_mouse_scrolls_selects_and_opens() {
    let (_tap, mut driver) =
        stored((0..50).map(|number| message("n", json!([number]))).collect(), SMALL, InspectorOptions::default());
    let click = MouseEventKind::Down(MouseButton::Left);
    driver.point(MouseEventKind::ScrollUp, 5, 5).copies("y", "[\n  46\n]");
    driver.point(click, 5, 2).copies("y", "[\n  30\n]").point(click, 5, 2).shows("[Body]");
    driver.point(click, 5, 4).copies("y", "30").point(click, 9, 1).shows("[Headers]");
}

#[test]
fn captured_text_is_shown_and_lines_up() {
    let records = ["進化する進化する進化する進化する進化する", "👨‍👩‍👧 🎴", "\x1b[2J\u{9b}\u{202e}"];
    let records = records.map(|text| message(text, json!({text: text.repeat(9)})));
    let (_tap, mut driver) = stored(records.into(), (80, 14), InspectorOptions::default());
    assert_snapshot!("odd_text", driver.press("v").snapshot());
    driver.press("\nj\n").shows("\\u001b[2J\\u009b\\u202e");
}

#[test]
fn no_size_and_no_key_makes_it_panic_or_gives_it_colour() {
    for size in [(0, 0), (1, 1), (9, 4), (30, 9), (200, 3)] {
        let (_tap, mut driver) =
            stored(recording(), size, InspectorOptions { is_monochrome: true, ..InspectorOptions::default() });
        for key in "vmkm\tG\n⎋f進(\t⎋?G⎋!⎋cnw\t\t\t⎋b\tJH\nG-+\t/a\nN\t\tG\n⎋Kexr".chars() {
            let buffer = driver.press(&key.to_string()).terminal.backend().buffer();
            assert!(buffer.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
        }
    }
}

#[test]
fn a_record_that_is_revised_is_listed_under_its_new_name_alone() {
    let (mut live, mut driver) = Live::new(LARGE);
    let undecoded = Some(shadowtap::model::Undecoded::Failed("no key yet".into()));
    let id = live.writer.next_id();
    live.writer.add(Record { id, undecoded, ..message("/provisional", json!(1)) });
    live.add(message("Renamed", json!(2)));
    driver.awaits("2 of 2").shows("/provisional");

    live.writer.seal_block();
    live.writer.revise(Record { id, ..message("deck/info", json!(1)) });
    live.writer.revise(Record { id: id + 1, ..message("deck/info", json!(2)) });
    live.writer.flush();
    eventually("the old names to go", || {
        let screen = driver.screen();
        (!screen.contains("/provisional") && !screen.contains("Renamed")).then_some(())
    });
    let screen = driver.screen();
    assert!(Regex::new(r"│deck/info +2│").unwrap().is_match(&screen), "{screen}");
}

#[test]
fn a_damaged_file_is_never_said_to_have_no_findings_and_its_marks_are_said_to_be_temporary() {
    let file = Some(shadowtap::tui::OpenedFile { damage: Some("a.ndjson, line 2: left out".into()) });
    let (_tap, mut driver) =
        stored(vec![message("Plain", json!(1))], SMALL, InspectorOptions { file, ..InspectorOptions::default() });
    driver.shows("a.ndjson, line 2").press("!").shows("the source is damaged").press("m").shows("until you quit");
}
