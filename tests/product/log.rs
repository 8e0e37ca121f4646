//! `--log FILE` for commands that read files and the store. `proxy/log.rs` has a capture's.

use std::fs;

use serde_json::json;

use crate::support::Tap;

/// Every planted secret has this in it.
const SECRET: &str = "hunter2";

fn read_log(tap: &Tap) -> String {
    fs::read_to_string(tap.path("run.log")).unwrap()
}

fn write_har(tap: &Tap, name: &str) {
    let headers = json!([{"name": "Authorization", "value": SECRET}]);
    let content = json!({"mimeType": "application/json", "text": json!({"token": SECRET}).to_string()});
    let entry = json!({
        "startedDateTime": "2026-07-01T12:00:00Z",
        "request": {"method": "GET", "url": format!("https://{SECRET}.test/{SECRET}"), "headers": headers},
        "response": {"status": 200, "headers": headers, "content": content},
    });
    fs::write(tap.path(name), json!({"log": {"entries": [entry]}}).to_string()).unwrap();
}

#[test]
fn the_log_has_names_and_counts_but_no_values_paths_or_traffic() {
    let tap = Tap::new();
    write_har(&tap, "hunter2.har");
    fs::write(tap.path("hunter2.txt"), SECRET).unwrap();
    let run = |status, arguments: &str| {
        tap.exits(status, &arguments.split(' ').chain(["--log", "run.log"]).collect::<Vec<_>>());
    };

    run(0, "import hunter2.har --name hunter2 --key shadowverse.udid=01234567-89ab-4cde-8f01-23456789abcd");
    run(0, "search hunter2 --session hunter2 --jq .body.hunter2");
    run(0, "export --format har --out hunter2-out.har --keep-secrets");
    run(0, "sessions rename hunter2 hunter2-b");
    run(1, "search hunter2-nowhere");
    run(2, "import hunter2.txt");
    run(2, "decode hunter2-missing");
    run(2, "verify hunter2.har --target http://127.0.0.1:1/hunter2 --set ticket=hunter2 --upstream-ca hunter2.txt");

    let log = read_log(&tap);
    let folder = tap.path("store").parent().unwrap().file_name().unwrap().to_string_lossy().into_owned();
    for secret in [SECRET, "01234567-89ab", &folder] {
        assert!(!log.contains(secret), "{secret} is in:\n{log}");
    }
    for expected in [
        concat!("started version=\"", env!("CARGO_PKG_VERSION"), "\" os="),
        r#"command="import" flags="store certs log name key""#,
        "reading a HAR file",
        "the import ended succeeded=true records=2",
        "finishing a session records=2 lost_records=0",
        "started a jq worker",
        r#"command="sessions rename""#,
        r#"flags="store certs log target set upstream-ca""#,
        "the command failed io_error=Some(NotFound)",
    ] {
        assert!(log.contains(expected), "{expected} is not in:\n{log}");
    }
    let statuses: Vec<&str> = log.lines().filter_map(|line| Some(line.split_once("exiting status=")?.1)).collect();
    assert_eq!(statuses, ["0", "0", "0", "0", "1", "2", "2", "2"]);
}

#[test]
fn the_settings_file_names_a_log_beside_itself() {
    let tap = Tap::new();
    fs::create_dir(tap.path("settings")).unwrap();
    fs::write(tap.path("settings/my.toml"), "log = '../run.log'\nintercept = ['hunter2.test']\n").unwrap();
    tap.run(&["sessions", "--config", "settings/my.toml"]);

    let log = read_log(&tap);
    assert!(log.contains(r#"settings="intercept log""#) && !log.contains(SECRET), "{log}");
}

#[test]
fn a_log_that_cannot_be_opened_stops_the_command() {
    let tap = Tap::new();
    write_har(&tap, "site.har");
    let error = tap.error(&["import", "site.har", "--log", "missing/run.log"]);
    assert!(error.contains("cannot open the log file missing/run.log"), "{error}");
    assert!(tap.json(&["sessions"]).is_empty());
}

#[cfg(unix)]
#[test]
fn the_log_is_private_and_keeps_what_it_had() {
    use std::os::unix::fs::PermissionsExt;

    let tap = Tap::new();
    fs::write(tap.path("run.log"), "earlier\n").unwrap();
    fs::set_permissions(tap.path("run.log"), PermissionsExt::from_mode(0o644)).unwrap();
    for name in ["run.log", "new.log"] {
        tap.run(&["sessions", "--log", name]);
        assert_eq!(fs::metadata(tap.path(name)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert!(read_log(&tap).starts_with("earlier\n"));
}
