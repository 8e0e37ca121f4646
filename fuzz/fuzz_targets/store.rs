//! A damaged session: the input is each of its files at once.
#![no_main]

use shadowtap::store::Store;
use shadowtap_fuzz::file;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for name in ["0000000000000001.blocks", "0000000000000001.0.tail", "0000000000000001.late", "marks"] {
        file(&format!("sessions/000001/{name}"), input);
    }
    file("sessions/000001/session.json", b"");
    // A folder in the place of the index's lock keeps sled, which is slow to open, out of it.
    let store = Store::open(file("index.lock/none", b"").ancestors().nth(2).unwrap()).unwrap();
    let reader = store.reader(&store.newest_session().unwrap()).unwrap();
    let _ = (reader.records_with_payloads().count(), reader.totals(), reader.get(2));
});
