//! protobuf, AMF, XML, multipart, bzip2, LZ4 and UTF-16: whatever decodes is valid JSON, and survives an edit.
#![no_main]

use std::{path::PathBuf, sync::LazyLock};

use shadowtap::{
    decode::layers::{AnyLayer, Chain, LayerTrace, MessageContext, protobuf::Protobuf},
    games::ProtoFiles,
    model::Json,
};

const CHAINS: &str =
    "protobuf,amf,amf0,amf3,xml,multipart,msgpack,bzip2 text,lz4 text,lz4-block text,sized-lz4 text,utf-16le text";

static ALL: LazyLock<Vec<Chain>> = LazyLock::new(|| {
    let parse = |names: &str| names.split(' ').map(|name| name.parse().unwrap()).collect::<Vec<AnyLayer>>();
    let mut chains: Vec<Chain> = CHAINS.split(',').map(|names| parse(names).try_into().unwrap()).collect();
    let proto = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/layers/shop.proto"));
    let order = ProtoFiles::read(&[proto], None).unwrap().schema().message("shop.Order").unwrap();
    chains.push(Chain::new(Vec::new(), Box::new(Protobuf(Some(order)))));
    chains
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let context = MessageContext::default();
    for chain in ALL.iter() {
        let Ok(value) = chain.decode(input, &context, &mut LayerTrace::default()) else { continue };
        assert_eq!(Json::parse(value.as_bytes().clone()).unwrap(), value);

        let Ok(edited) = Json::parse(value.as_str().replace("1,", "2,").replace(r#":""#, r#":"x"#)) else { continue };
        for original in [input, &[]] {
            if let Ok(encoded) = chain.encode(&edited, original, &context) {
                let _ = chain.decode(encoded, &context, &mut LayerTrace::default());
            }
        }
    }
});
