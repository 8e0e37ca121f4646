//! All that reads decoded bodies: checks, the battle account, schemas and scrubbing.
//!
//! The input is a file of records in plain text, since a change to ciphertext would never get this far.
#![no_main]

use shadowtap::{
    analyse::{Checker, Schema},
    scrub::Learner,
};
use shadowtap_fuzz::{GAMES, file, import, show};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut records = import(file("input", input), &[]);
    if records.is_empty() {
        return;
    }
    let (mut checker, mut learner) = (Checker::new(&GAMES), Learner::new(&GAMES));
    for record in &records {
        checker.push(record);
        learner.learn(record);
    }
    checker.finish();
    shadowtap::present::battles(&GAMES, &records, &Default::default());
    Schema::new([records.iter().cloned()], &GAMES, true).markdown();
    let scrubber = learner.finish();
    records.iter_mut().for_each(|record| scrubber.record(record, &mut Default::default()));
    show(&GAMES, &records);
});
