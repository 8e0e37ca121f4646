//! What `--proto` reads: a descriptor set, or a `.proto` file, then a zero byte, then a message of its type `A`.
#![no_main]

use shadowtap::{
    decode::layers::{LayerTrace, protobuf},
    games::ProtoFiles,
    model::Json,
};
use shadowtap_fuzz::{file, halves};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = ProtoFiles::read(&[file("set.binpb", input)], None).map(|files| files.schema().message("A"));

    let (source, message) = halves(input);
    let Ok(files) = ProtoFiles::read(&[file("own.proto", source)], None) else { return };
    let Ok(message_type) = files.schema().message("A") else { return };
    if let Ok(value) = protobuf::decode(message, Some(&message_type), &mut LayerTrace::default()) {
        assert_eq!(Json::parse(value.as_bytes().clone()).unwrap(), value);
        let _ = protobuf::encode(&value, &[], Some(&message_type));
    }
});
