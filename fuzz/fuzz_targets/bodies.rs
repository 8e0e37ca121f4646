//! All that reads decoded bodies: checks, battle timelines, schemas and scrubbing.
//!
//! The input is a file of records in plain text, since a change to ciphertext would never get this far.
#![no_main]

use shadowtap::{
    analyse::{Checker, Schema},
    scrub::SecretCollector,
};
use shadowtap_fuzz::{GAMES, file, import, show};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut records = import(file("input", input), &[]);
    if records.is_empty() {
        return;
    }
    let (mut checker, mut collector) = (Checker::new(&GAMES), SecretCollector::new(&GAMES));
    for record in &records {
        checker.push(record);
        collector.collect(record);
    }
    checker.finish();
    shadowtap::present::battles(&GAMES, &records, &Default::default());
    Schema::new([records.iter().cloned()], &GAMES, true).markdown();
    let scrubber = collector.finish();
    records.iter_mut().for_each(|record| scrubber.scrub_record(record, &mut Default::default()));
    show(&GAMES, &records);
});
