use crate::support::Tap;

#[test]
fn a_newer_format_is_refused() {
    let tap = Tap::new();
    assert!(tap.search("").is_empty());
    tap.start(&["capture", "--quiet", "--listen", "127.0.0.1:0", "--name", "s"]).stop();
    assert!(tap.run(&["sessions"]).contains("\ns "));
    std::fs::write(tap.path("store/format"), "shadowtap store, format 2\n").unwrap();
    assert!(tap.error(&["sessions"]).contains("has format 2, and this shadowtap reads up to 1"));
}
