//! Exports hold no secret at any depth, are what their readers expect, and come back in.

mod scrubbing;
mod session;

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use shadowtap::{
    decode::layers::{LayerTrace, compression, from_base64, msgpack},
    games::shadowverse::{
        battle_node, envelope,
        identity::{self, Udid},
    },
    model::Layer,
};

use self::session::{UDID, VIEWER_ID, echoed, played};
use crate::support::Tap;

const COMMITTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/fixtures-v1");

/// Gives what the command said.
#[track_caller]
fn export(tap: &Tap, format: &str, out: &str, more: &[&str]) -> String {
    String::from_utf8(tap.exits(0, &[&["export", "--format", format, "--out", out], more].concat()).stderr).unwrap()
}

/// Every file at or under a path.
fn contents(path: &Path) -> BTreeMap<PathBuf, String> {
    let Ok(entries) = fs::read_dir(path) else { return [(PathBuf::new(), fs::read_to_string(path).unwrap())].into() };
    let within = |entry: fs::DirEntry| {
        let name = PathBuf::from(entry.file_name());
        contents(&entry.path()).into_iter().map(move |(rest, text)| (name.iter().chain(&rest).collect(), text))
    };
    entries.flatten().flat_map(within).collect()
}

fn read(tap: &Tap, path: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(tap.path(path)).unwrap()).unwrap()
}

fn rows(tap: &Tap, path: &str) -> Vec<Value> {
    fs::read_to_string(tap.path(path)).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// `bytes`, and all that the encodings in use hide within them.
fn layers(bytes: Vec<u8>, depth: usize) -> Vec<Vec<u8>> {
    let text = String::from_utf8_lossy(&bytes);
    let runs = regex::Regex::new("[A-Za-z0-9+/=]{16,}").unwrap();
    let runs = runs.find_iter(&text).flat_map(|run| [run.as_str(), &run.as_str()[1..]]);
    let mut inner: Vec<Vec<u8>> = runs
        .flat_map(|run| [from_base64(run.as_bytes()).ok(), battle_node::decrypt_text(run).map(Vec::from)])
        .flatten()
        .collect();
    inner.extend(text.split('"').filter_map(identity::deobfuscate).map(Vec::from));
    inner.extend(compression::decompress(Layer::Gzip, &bytes));
    let iv = *Udid::new(UDID).unwrap().iv();
    if let Ok(opened) = envelope::decrypt(&bytes, &iv) {
        // Under another IV the first block is noise.
        inner.extend(opened.starts_with(b"\x82\xacdata_headers").then(|| iv.to_vec()));
        inner.push(opened);
    }
    inner.into_iter().filter(|_| depth < 3).flat_map(|hidden| layers(hidden, depth + 1)).chain([bytes]).collect()
}

fn leaks(path: &Path) -> Vec<String> {
    let texts = contents(path).into_iter().map(|(name, text)| format!("{} {text}", name.display()));
    let all: Vec<Vec<u8>> = texts.flat_map(|text| layers(text.into(), 0)).collect();
    let found = session::secrets()
        .into_iter()
        .filter(|secret| all.iter().any(|layer| memchr::memmem::find(layer, secret).is_some()));
    found.map(|secret| String::from_utf8_lossy(&secret).into()).collect()
}

fn messages(tap: &Tap, session: &str) -> Vec<Value> {
    let essence = |record: &Value| json!(["time", "dir", "kind", "protocol", "name", "body"].map(|key| &record[key]));
    tap.json(&["search", "--session", session]).iter().map(essence).collect()
}

#[test]
fn nothing_leaks_unless_asked() {
    let tap = played();
    for format in ["fixtures", "ndjson", "har", "svsim", "openverse-tsv", "openverse-stubs"] {
        export(&tap, format, format, &[]);
        assert_eq!(leaks(&tap.path(format)), [""; 0], "{format}");
    }
    export(&tap, "fixtures", "whole", &["--keep-secrets"]);
    assert_eq!(leaks(&tap.path("whole")).len(), session::secrets().len(), "the scan must see every secret");
}

#[test]
fn it_says_what_it_replaced_and_left_out() {
    let said = export(&played(), "ndjson", "out", &[]);
    for part in [
        "exporting session played",
        "exported 23 records",
        "5 names",
        "2 payloads (a kind of message",
        "2 binary values",
    ] {
        assert!(said.contains(part), "{part:?} in {said}");
    }
}

#[test]
fn scrubbed_calls_open_with_their_key_and_their_headers_chain() {
    let tap = played();
    export(&tap, "fixtures", "out", &[]);
    let (title, index) =
        (read(&tap, "out/exchanges/0001-check-special_title.json"), read(&tap, "out/exchanges/0002-load-index.json"));
    let header = |call: &Value, name: &str| {
        let headers = call["request"]["http"]["headers"].as_array().unwrap();
        headers.iter().find(|pair| pair[0] == name).unwrap()[1].as_str().unwrap().to_owned()
    };
    let udid = Udid::new(index["request"]["wire"]["key"].as_str().unwrap()).unwrap();
    let wire = |half: &str| from_base64(index[half]["wire"]["base64"].as_str().unwrap().as_bytes()).unwrap();
    let answer = envelope::decrypt(&from_base64(&wire("response")).unwrap(), udid.iv()).unwrap();
    assert_eq!(msgpack::decode(&answer, &mut LayerTrace::default()).unwrap().value(), index["response"]["body"]);
    assert_eq!(index["response"]["body"]["data"]["user_info"], json!({"name": "Player1", "viewer_id": 900_000_001}));

    assert_eq!(identity::deobfuscate(&header(&title, "UDID")).unwrap(), udid.as_str());
    assert_eq!(header(&title, "SID"), udid.first_sid("900000001"));
    assert_eq!(
        header(&index, "SID"),
        identity::sid(title["response"]["body"]["data_headers"]["sid"].as_str().unwrap())
    );
    let packed = envelope::decrypt(&wire("request"), udid.iv()).unwrap();
    assert_eq!(header(&index, "PARAM"), udid.param("/shadowverse/load/index", &packed, "900000001"));
}

#[test]
fn a_query_learns_from_the_rest_and_takes_whole_exchanges() {
    let tap = played();
    export(&tap, "ndjson", "few", &["host:forum.test", "dir:down", "hello"]);
    let [row] = &rows(&tap, "few")[..] else { panic!("one record matches") };
    assert_eq!((&row["body"]["hello"], &row["name"]), (&json!("Player1"), &json!("/../con/900000001")));

    export(&tap, "fixtures", "marked", &["is:marked"]);
    let call = read(&tap, "marked/exchanges/0001-load-index.json");
    assert_eq!(json!([call["request"]["pair"], call["response"]["comment"]]), json!([2, "Player1 has no sleeves"]));

    tap.exits(1, &["export", "name:absent", "--format", "har", "--out", "deep/none"]);
    assert!(!tap.path("deep").exists());
}

#[test]
fn fixtures_come_back_out_unchanged() {
    let tap = played();
    for (first, flags) in
        [("whole", &["--session", "played", "--keep-secrets"][..]), ("safe", &["--session", "played"])]
    {
        export(&tap, "fixtures", first, flags);
        tap.run(&["import", first]);
        export(&tap, "fixtures", "again", &["--keep-secrets", "--force"]);
        let [mut before, mut after] = [first, "again"].map(|name| contents(&tap.path(name)));
        let manifests = [&mut before, &mut after].map(|files| files.remove(Path::new("manifest.json")).unwrap());
        assert_eq!(manifests[0].replace("\"scrubbed\": true", "\"scrubbed\": false"), manifests[1]);
        before.iter().for_each(|(name, text)| assert_eq!(text, &after[name]));
        assert_eq!(before.len(), after.len());
    }
    assert_eq!(messages(&tap, "whole"), messages(&tap, "played"));
}

#[test]
fn ndjson_past_duckdbs_sample_says_how_to_load_it() {
    let tap = Tap::new();
    let row = json!({"id": 1, "time": "2026-01-01T00:00:00Z", "conn": 1, "dir": "up", "kind": "message", "protocol": "tcp", "name": "a"});
    fs::write(tap.path("rows"), format!("{row}\n").repeat(20_481)).unwrap();
    tap.run(&["import", "rows"]);
    assert!(export(&tap, "ndjson", "out", &[]).contains("sample_size = -1"));
}

#[test]
fn ndjson_comes_back_out_unchanged() {
    let (tap, other) = (played(), Tap::new());
    export(&tap, "ndjson", "out", &["--keep-secrets"]);
    assert_eq!(rows(&tap, "out"), tap.json(&["search"]));
    other.run(&["import", tap.path("out").to_str().unwrap(), "--name", "played"]);
    export(&other, "ndjson", "out", &["--keep-secrets"]);
    assert_eq!(contents(&other.path("out")), contents(&tap.path("out")));
}

#[test]
fn a_har_holds_the_same_messages() {
    let tap = played();
    export(&tap, "har", "whole.har", &["--keep-secrets"]);
    export(&tap, "har", "safe.har", &[]);
    export(&tap, "ndjson", "safe.ndjson", &[]);
    for name in ["whole.har", "safe.har", "safe.ndjson"] {
        tap.run(&["import", name, "--name", name]);
    }
    assert_eq!(messages(&tap, "whole.har"), messages(&tap, "played"));
    assert_eq!(messages(&tap, "safe.har"), messages(&tap, "safe.ndjson"));
    assert_eq!(read(&tap, "safe.har")["log"]["entries"][4]["_webSocketMessages"].as_array().unwrap().len(), 8);
}

#[test]
fn the_communitys_files_are_as_their_readers_expect() {
    let tap = played();
    export(&tap, "svsim", "svsim", &["--keep-secrets"]);
    let call = &rows(&tap, "svsim/traffic.ndjson")[0];
    assert_eq!((&call["ts"], &call["encrypted"]), (&json!("2026-09-21T14:13:20.0010000Z"), &json!(true)));
    let sealed = from_base64(call["body"]["viewer_id"].as_str().unwrap().as_bytes()).unwrap();
    assert_eq!(envelope::decrypt(&sealed, Udid::new(UDID).unwrap().iv()).unwrap(), VIEWER_ID.to_string().as_bytes());
    let battle = rows(&tap, "svsim/battle-traffic.ndjson");
    let shown: Vec<Value> =
        battle.iter().map(|row| json!([row["direction"], row["uri"], row["body"]["uri"]])).collect();
    assert_eq!(shown, [json!(["send", "InitBattle", null]), json!(["receive", null, "Matched"])]);
    assert_eq!(battle[0]["body"], json!({"deckNo": 6}));

    export(&tap, "openverse-tsv", "out.tsv", &[]);
    assert!(
        fs::read_to_string(tap.path("out.tsv")).unwrap().starts_with("8ec5668bd6ed\tMatched\t{\"uri\":\"Matched\"")
    );

    export(&tap, "openverse-stubs", "stubs", &[]);
    let stub = json!({
        "user_info": {"name": "__OPENVERSE_NAME__", "viewer_id": 900_000_001}, "user_sleeve_list": [], "spot_point": 6,
        "user_leader_skin_list": [], "unlimited_restricted_base_card_id_list": {},
    });
    assert_eq!(fs::read_to_string(tap.path("stubs/load_index.json")).unwrap(), format!("{stub:#}\n"));
}

#[test]
fn loader_rows_are_scrubbed_and_get_wire_bytes() {
    let tap = played();
    export(&tap, "svsim", "loader", &["--keep-secrets"]);
    let file = tap.path("loader/traffic.ndjson");
    fs::write(&file, fs::read_to_string(&file).unwrap().replacen("\"encrypted\":true", "\"encrypted\":false", 1))
        .unwrap();
    tap.run(&["import", "loader"]);
    export(&tap, "svsim", "again", &["--keep-secrets"]);
    assert_eq!(contents(&tap.path("again")), contents(&tap.path("loader")));
    for format in ["svsim", "fixtures", "har"] {
        export(&tap, format, format, &[]);
        assert_eq!(leaks(&tap.path(format)), [""; 0], "{format}");
    }
    let calls = rows(&tap, "svsim/traffic.ndjson");
    assert_eq!([&calls[0]["encrypted"], &calls[2]["encrypted"]], [false, true]);
    assert_eq!(read(&tap, "fixtures/exchanges/0002-load-index.json")["response"]["wire"]["made_up"], true);
}

#[test]
fn two_players_get_files_of_their_own() {
    let tap = Tap::new();
    for name in ["a", "b"] {
        let row = json!({"ts": "2026-06-07T12:00:00.0000000Z", "direction": "send", "uri": name, "body": {}});
        fs::write(tap.path(name), format!("{row}\n{row}\n")).unwrap();
    }
    tap.run(&["import", "a", "b"]);
    export(&tap, "svsim", "out", &[]);
    assert_eq!(rows(&tap, "out/battle-traffic.ndjson"), rows(&tap, "a"));
    assert_eq!(rows(&tap, "out/player-2/battle-traffic.ndjson"), rows(&tap, "b"));
}

#[test]
fn only_force_replaces_and_only_an_earlier_export() {
    let tap = played();
    fs::write(tap.path("mine"), "precious").unwrap();
    assert!(tap.error(&["export", "--format", "har", "--out", "mine"]).contains("--force"));
    tap.error(&["export", "--format", "fixtures", "--out", "mine", "--force"]);
    assert_eq!(fs::read_to_string(tap.path("mine")).unwrap(), "precious");

    export(&tap, "fixtures", "out", &["--keep-secrets"]);
    assert!(tap.path("out/exchanges/0007-con-731554208.json").exists(), "a name stays within the folder");
    fs::write(tap.path("out/README.md"), "precious").unwrap();
    tap.error(&["export", "--format", "fixtures", "--out", "out"]);
    export(&tap, "fixtures", "out", &["name:load/index", "--force"]);
    let left: Vec<PathBuf> = contents(&tap.path("out")).into_keys().collect();
    assert_eq!(left, ["README.md", "exchanges/0001-load-index.json", "manifest.json"].map(PathBuf::from));
    assert_eq!(fs::read_dir(tap.path("")).unwrap().count(), 3, "no draft is left beside store, mine and out");
}

#[test]
fn committed_fixtures_of_version_1_still_import_from_a_folder_or_a_zip() {
    let tap = played();
    export(&tap, "fixtures", "today", &[]);
    let mut archive = zip::ZipWriter::new(fs::File::create(tap.path("zipped.zip")).unwrap());
    for (name, text) in contents(Path::new(COMMITTED)) {
        archive.start_file_from_path(Path::new("inner").join(name), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap();
    for source in [COMMITTED, "zipped.zip", "today/manifest.json"] {
        tap.run(&["import", source]);
    }
    assert_eq!(messages(&tap, "fixtures-v1").len(), 23);
    // Today's export has the same stand-ins too, so that an upgrade changes nobody's fixtures.
    assert_eq!([messages(&tap, "zipped"), messages(&tap, "manifest")], [(); 2].map(|()| messages(&tap, "fixtures-v1")));
}

#[test]
fn edited_fixtures_count_damaged_ones_are_named_and_newer_ones_refused() {
    let tap = played();
    export(&tap, "fixtures", "out", &[]);
    let edit = |file: &str, from: &str, to: &str| {
        fs::write(tap.path(file), fs::read_to_string(tap.path(file)).unwrap().replace(from, to)).unwrap()
    };
    edit("out/exchanges/0002-load-index.json", "\"spot_point\": 6", "\"spot_point\": 7");
    edit("out/exchanges/0001-check-special_title.json", "\"response\": {", "\"response\": oops");
    edit("out/manifest.json", "exchanges/0003", "../exchanges/0003");
    let said = String::from_utf8(tap.exits(0, &["import", "out"]).stderr).unwrap();
    for part in ["0001-check-special_title.json", "at line", "outside the folder", "imported 19 records"] {
        assert!(said.contains(part), "{part:?} in {said}");
    }
    assert_eq!(tap.search("..spot_point=7").len(), 1);

    edit("out/manifest.json", "\"version\": 1", "\"version\": 2");
    assert!(tap.error(&["import", "out", "--name", "newer"]).contains("format version 2"));
}

#[test]
fn scrubbed_fixtures_replay() {
    let tap = Tap::new();
    tap.run(&["demo", "--headless", "--quiet"]);
    export(&tap, "fixtures", "out", &[]);
    let server = tap.start(&["serve", "out", "--listen", "127.0.0.1:0"]);
    tap.run(&["verify", "out", "--target", &format!("http://{}/", server.address)]);
}

#[test]
fn with_secrets_kept_a_payload_of_any_size_goes_out() {
    let body = b"\xff\0a large body, ".repeat(1_100_000);
    let tap = echoed(&body);
    let bytes = |base64: &Value| from_base64(base64.as_str().unwrap().as_bytes()).unwrap();
    assert!(export(&tap, "har", "a.har", &["--keep-secrets"]).contains("left out: nothing"));
    let entry = read(&tap, "a.har")["log"]["entries"][0].take();
    assert!(
        bytes(&entry["request"]["postData"]["text"]) == body[1..]
            && bytes(&entry["response"]["content"]["text"]) == body
    );

    assert!(export(&tap, "ndjson", "a.ndjson", &["--keep-secrets"]).contains("2 payloads (over 16 MiB"));
    assert!(export(&tap, "fixtures", "scrubbed", &[]).contains("2 payloads (not decoded"));
    export(&tap, "fixtures", "kept", &["--keep-secrets"]);
    tap.run(&["import", "kept", "--name", "again"]);
    assert!(tap.exits(0, &["show", &tap.search("dir:down")[1]["id"].to_string(), "--raw"]).stdout == body);
}
