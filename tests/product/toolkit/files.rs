//! `export --format files` puts each download, whole and decoded, where a static server looks for it.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    thread,
};

use serde_json::{Value, json};
use shadowtap::{decode::layers::compression::compress, model::Layer};

use super::traffic::{answer, download, import, said};
use crate::support::Tap;

fn whole(path: &str, etag: &str, body: &str) -> Value {
    download(&format!("http://cdn.test{path}"), 200, &[("ETag", etag)], body.as_bytes())
}

/// The bytes of a file of six, from `start` on. An empty `etag` is none.
fn range(path: &str, etag: &str, start: usize, body: &str) -> Value {
    let range = format!("bytes {start}-{}/6", start + body.len() - 1);
    let headers = [("Content-Range", &*range), ("ETag", etag)];
    download(&format!("http://cdn.test{path}"), 206, &headers[..1 + usize::from(!etag.is_empty())], body.as_bytes())
}

fn not_modified(path: &str, etag: &str) -> Value {
    download(&format!("http://cdn.test{path}"), 304, &[("ETag", etag)], b"")
}

/// Every file under a folder, as "path=content".
fn listing(folder: &Path) -> Vec<String> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        let lines = match fs::read(entry.path()) {
            Ok(content) => vec![format!("{name}={}", String::from_utf8_lossy(&content))],
            Err(_) => listing(&entry.path()).iter().map(|inner| format!("{name}/{inner}")).collect(),
        };
        files.insert(name, lines);
    }
    files.into_values().flatten().collect()
}

/// Exports every session unscrubbed. Returns what the command said, and the files of `cdn.test`.
#[track_caller]
fn mirror(tap: &Tap) -> (String, Vec<String>) {
    let summary = said(tap, 0, &["export", "--all", "--format", "files", "--out", "out", "--keep-secrets", "--force"]);
    (summary, listing(&tap.path("out/cdn.test")))
}

#[test]
fn ranges_join_only_within_a_version() {
    let tap = Tap::new();
    let parts =
        "--x\r\nContent-Range: bytes 4-5/6\r\n\r\nef\r\n--x\r\nContent-Range: bytes 0-3/6\r\n\r\nabcd\r\n--x--\r\n";
    let multipart = [("Content-Type", "multipart/byteranges; boundary=x")];
    let first_day = [
        range("/shuffled?sig=1", "\"1\"", 4, "ef"),
        range("/shuffled?sig=2", "\"1\"", 0, "abc"),
        range("/mixed", "\"1\"", 0, "old"),
        range("/mixed", "\"2\"", 3, "NEW"),
        whole("/stale", "\"1\"", "before"),
        range("/unmarked", "", 3, "def"),
        range("/unmarked", "", 0, "abc"),
        range("/clash", "", 0, "abcd"),
        range("/clash", "", 3, "XYZ"),
        download("http://cdn.test/multi", 206, &multipart, parts.as_bytes()),
    ];
    import(&tap, "first", 1, &first_day);
    import(&tap, "second", 2, &[range("/shuffled?sig=3", "\"1\"", 2, "cd"), range("/stale", "\"2\"", 0, "af")]);

    let (summary, files) = mirror(&tap);
    assert_eq!(files, ["multi=abcdef", "shuffled=abcdef", "stale=before", "unmarked=abcdef"]);
    assert!(summary.contains("/mixed (only 3 of 6 bytes); not written"), "{summary}");
    assert!(summary.contains("/stale (only 2 of 6 bytes); an older version was written"), "{summary}");
    assert!(summary.contains("/clash (its ranges are of different versions)"), "{summary}");
    assert_eq!(summary.matches("incomplete:").count(), 3, "{summary}");
}

#[test]
fn the_newest_version_wins_and_no_other_query_is_lost() {
    let tap = Tap::new();
    let newer = [
        whole("/a.bin", "\"2\"", "new"),
        not_modified("/back.bin", "\"1\""),
        not_modified("/cached.bin", "\"1\""),
        download("http://cdn.test/a.bin", 404, &[], b"gone"),
        whole("/list.json?page=1&t=5", "\"a\"", "one"),
        whole("/list.json?page=2", "\"b\"", "two"),
        whole("/list.json?page=2&again", "\"c\"", "two"),
        answer("/posted", json!(1)),
    ];
    import(&tap, "newer", 9, &newer);
    let older =
        [whole("/a.bin", "\"1\"", "old"), whole("/back.bin", "\"1\"", "kept"), whole("/back.bin", "\"2\"", "undone")];
    import(&tap, "older", 1, &older);

    let (summary, files) = mirror(&tap);
    assert_eq!(files, ["a.bin=new", "back.bin=kept", "list.json=two", "list@page=1&t=5.json=one"]);
    assert!(summary.contains("/cached.bin (only a 304") && summary.matches("incomplete:").count() == 1, "{summary}");
    assert!(!tap.path("out/game.test").exists());
}

#[test]
fn awkward_paths_stay_in_the_folder_and_force_replaces_only_downloads() {
    let tap = Tap::new();
    let paths = ["/a/%2e%2e/%2e%2e/up", "/a/b/c/AUX.png", "/a/b", "/Card", "/card", "/%E9%80%B2"];
    import(&tap, "one", 1, &paths.map(|path| whole(path, "\"1\"", path)));
    let (summary, mut files) = mirror(&tap);
    let expected = ["Card(2)=/Card", "a/b/c/_AUX.png=/a/b/c/AUX.png", "a/b/index.html=/a/b", "card=/card"];
    assert_eq!(files[..4], expected);
    assert_eq!(files[4..], ["up=/a/%2e%2e/%2e%2e/up", "進=/%E9%80%B2"]);
    assert!(summary.contains("renamed: http://cdn.test/Card is cdn.test/Card(2)"), "{summary}");

    fs::write(tap.path("out/cdn.test/a/b/c/_AUX.png"), "edited").unwrap();
    fs::write(tap.path("out/cdn.test/0"), "mine").unwrap();
    assert!(tap.error(&["export", "--format", "files", "--out", "out"]).contains("--force"));
    files.insert(0, "0=mine".into());
    assert_eq!(mirror(&tap).1, files);
}

#[test]
fn by_default_text_is_scrubbed_and_binary_files_are_left_out() {
    let tap = Tap::new();
    let downloads = [
        whole("/me/sesame-open-sesame.json", "\"1\"", r#"{"token":"sesame-open-sesame"}"#),
        whole("/notes.txt", "\"1\"", "plain words"),
        whole("/card.bin", "\"1\"", "\0sesame-open-sesame"),
        range("/joined", "\"1\"", 0, "abc"),
        range("/joined", "\"1\"", 3, "def"),
        range("/part?token=sesame-open-sesame", "\"1\"", 3, "def"),
    ];
    import(&tap, "one", 1, &downloads);
    let summary = said(&tap, 0, &["export", "--format", "files", "--out", "out"]);
    let files = listing(&tap.path("out"));
    assert!(files.len() == 2 && files[1] == "cdn.test/notes.txt=plain words", "{files:?}");
    assert!(!format!("{summary}{files:?}").contains("sesame-open"), "{summary}{files:?}");
    assert!(summary.contains("left out: 2 files") && summary.contains("--keep-secrets"), "{summary}");
    assert!(summary.contains("changed by scrubbing: 1 file"), "{summary}");

    assert!(
        said(&tap, 1, &["export", "name:/card.bin", "--format", "files", "--out", "none"]).contains("--keep-secrets")
    );
    assert!(!tap.path("none").exists());
}

/// Captures a GET of each path, with a server that sends the given head and body and then hangs up.
fn capture(tap: &Tap, exchanges: Vec<(&'static str, String, Vec<u8>)>) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let route = format!("127.0.0.1:0=http://{}", server.local_addr().unwrap());
    let proxy = tap.start(&["capture", "--quiet", "--route", &route]);
    for (path, head, body) in exchanges {
        thread::scope(|scope| {
            scope.spawn(|| {
                let (mut connection, _) = server.accept().unwrap();
                BufReader::new(&connection).lines().map(Result::unwrap).find(String::is_empty);
                write!(connection, "HTTP/1.1 {head}\r\n\r\n").unwrap();
                connection.write_all(&body).unwrap();
            });
            let mut client = TcpStream::connect(proxy.address).unwrap();
            write!(client, "GET {path} HTTP/1.1\r\nHost: cdn.test\r\nConnection: close\r\n\r\n").unwrap();
            client.read_to_end(&mut Vec::new()).unwrap();
        });
    }
    proxy.stop();
}

#[test]
fn encodings_come_off_and_a_broken_download_is_resumed_past_the_size_limit() {
    let tap = Tap::new();
    let large = "0123456789abcdefg".repeat(2 << 20);
    // Level 0 keeps the encoded file over the limit too.
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(large.as_bytes()).unwrap();
    let gzip = encoder.finish().unwrap();
    let (size, cut) = (gzip.len(), 17 << 20);
    let common = "ETag: \"1\"\r\nContent-Encoding: gzip";
    let resumed = format!("206 Partial\r\n{common}\r\nContent-Range: bytes {cut}-{}/{size}", size - 1);
    let mut exchanges = vec![
        ("/large", format!("200 OK\r\n{common}\r\nContent-Length: {size}"), gzip[..cut].to_vec()),
        ("/large", resumed, gzip[cut..].to_vec()),
        ("/corrupt", format!("200 OK\r\n{common}"), gzip[..100].to_vec()),
    ];
    let encodings =
        [("/br", "br", Layer::Brotli), ("/raw", "deflate", Layer::Deflate), ("/zlib", "deflate", Layer::Zlib)];
    for (path, name, layer) in encodings.into_iter().chain([("/zstd", "zstd", Layer::Zstd)]) {
        exchanges.push((path, format!("200 OK\r\nContent-Encoding: {name}"), compress(layer, b"text").unwrap()));
    }
    capture(&tap, exchanges);

    let (summary, mut files) = mirror(&tap);
    assert!(files.remove(1) == format!("large={large}"), "{summary}");
    assert_eq!(files, ["br=text", "raw=text", "zlib=text", "zstd=text"]);
    assert!(summary.contains("/corrupt (its Content-Encoding is broken"), "{summary}");
}
