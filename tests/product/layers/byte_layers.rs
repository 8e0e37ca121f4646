//! Ciphers against `openssl enc`, and compression against Python's `bz2`, `lz4` and `msgpack`.

use proptest::{collection::vec, prelude::*, sample::select};
use shadowtap::{
    decode::layers::{
        CipherKeys, KeySource,
        block_cipher::{BlockAlgorithm, BlockCipher, Padding},
    },
    model::limits,
};

use super::*;

const KEY: &[u8] = b"0123456789abcdefghijklmn";
const IV: &[u8] = b"fedcba9876543210";
const REPEATS: &str = r#"{"word":"again and again and again and again"}"#;

/// [`REPEATS`] in each chain.
const COMPRESSED: [(&str, &str); 7] = [
    (
        "bzip2 json",
        "425a683931415926535987330ffa00001619805000001024a1908a20003100d000924c4c8d10a93463c92a8193aed81c065997e6f8bb \
         9229c2848439987fd0",
    ),
    (
        "lz4 json",
        "04224d186c402e000000000000007c1e000000ff047b22776f7264223a22616761696e20616e64200a00035061696e227d00000000 \
         ccbff6e6",
    ),
    (
        "lz4 json",
        "04224d18684009000000000000006d090000807b22776f7264223a2200000000 \
         04224d18684025000000000000008e14000000af616761696e20616e64200a00035061696e227d00000000",
    ),
    ("sized-lz4 json", "2e000000ff047b22776f7264223a22616761696e20616e64200a00035061696e227d"),
    ("lz4-block json", "ff047b22776f7264223a22616761696e20616e64200a00035061696e227d"),
    ("msgpack", "c72263d20000002bff0381a4776f7264d923616761696e20616e64200a000150616761696e"),
    ("msgpack", "93d5620427c4054081a4776fc418ef7264d923616761696e20616e64200a000150616761696e"),
];

#[test]
fn ciphers_agree_with_openssl() {
    let cases = [
        ("3des", 24, Some(8), "667b102dfb66074e5621936402aefc2c"),
        ("3des", 16, None, "db3a3fca67b3bd6b1cf973d0a46551e9"),
        ("des", 8, Some(8), "f9fc151d897667b1b62b8ce7cda31418"),
        ("blowfish", 16, Some(8), "cc4d322319dfbedece04fe3b48bbc072"),
        ("blowfish", 16, None, "dfa29ade534ed4aa07f11272344e0597"),
        ("aes", 24, Some(16), "954bfca750d269c50fba6d43e672c958"),
        ("rc4", 16, None, "ff4a37368f2a82a22b9e33bcbd"),
        ("xor", 2, None, "4b13475e4255120b125959134d"),
    ];
    for (name, key_len, iv_len, ciphertext) in cases {
        let iv = iv_len.map(|length| KeySource::Secret(&IV[..length]));
        let keys = CipherKeys { key: KeySource::Secret(&KEY[..key_len]), key_len, iv, generate: |_| String::new() };
        let context = MessageContext { keys: Some(keys), ..MessageContext::default() };
        let chain = chain(&format!("{name} json"));
        let value = json(r#"{"word":"hi"}"#);
        assert_eq!(chain.encode(&value, &[], &context), Ok(unhex(ciphertext)), "{name}");
        assert_eq!(chain.decode(unhex(ciphertext), &context, &mut LayerTrace::default()), Ok(value.clone()), "{name}");

        let keys = Some(CipherKeys { key: KeySource::Secret(b""), ..keys });
        let error = chain.encode(&value, &[], &MessageContext { keys, ..context }).unwrap_err();
        assert!(error.why.starts_with("the key must"), "{error}");
    }
}

#[test]
fn zero_padding_fills_only_a_part_block() {
    let zero = BlockCipher { algorithm: BlockAlgorithm::Blowfish, padding: Padding::Zero };
    let none = BlockCipher { padding: Padding::None, ..zero };
    // The first of Eric Young's Blowfish vectors has a key and a block of zeros.
    assert_eq!(zero.encrypt(&[0; 3], &[0; 8], None), Ok(unhex("4ef997456198dd78")));
    assert_eq!(zero.encrypt(&[0; 8], &[0; 8], None), Ok(unhex("4ef997456198dd78")));

    let ciphertext = zero.encrypt(b"a\0b", KEY, None).unwrap();
    assert_eq!(zero.decrypt(&ciphertext, KEY, None).unwrap(), b"a\0b");
    assert_eq!(none.decrypt(&ciphertext, KEY, None).unwrap(), b"a\0b\0\0\0\0\0");
    assert!(none.encrypt(b"abc", KEY, None).is_err());
}

#[test]
fn compressed_payloads_are_read_and_edited_in_their_own_form() {
    for (names, payload) in COMPRESSED {
        let chain = chain(names);
        let payload = unhex(payload);
        assert_eq!(decode(&chain, &payload).as_deref(), Ok(REPEATS), "{names}");
        let edited = edit(&chain, &payload, &[("again", "once")]).unwrap();
        assert_eq!(decode(&chain, &edited), Ok(REPEATS.replacen("again", "once", 1)), "{names}");
        assert!(decode(&chain, &payload[..payload.len() - 12]).is_err(), "{names}");
    }
}

#[test]
fn messagepack_csharps_extensions_keep_their_form() {
    let msgpack = chain("msgpack");
    let [.., (_, block), (_, block_array)] = COMPRESSED.map(|(names, payload)| (names, unhex(payload)));
    for original in [&block, &block_array] {
        assert_eq!(edit(&msgpack, original, &[]).as_ref(), Ok(original));
    }
    assert_eq!(encode(&msgpack, "[1]", &block), Ok(unhex("d7 63 d200000002 209101")));
    assert_eq!(encode(&msgpack, "[1]", &block_array), Ok(unhex("92 c70562 d200000002 c403 209101")));

    // Another program's extension 99, and a body as 0.1.0 stored it.
    let other = r#"{"$ext":[99,"Bf8="]}"#;
    assert_eq!(decode(&msgpack, &unhex("d56305ff")).as_deref(), Ok(other));
    assert_eq!(encode(&msgpack, other, &block), Ok(unhex("d56305ff")));
}

#[test]
fn a_pasted_payload_needs_no_list_of_layers() {
    let [(_, bzip2), (_, lz4), .., (_, extension), _] = COMPRESSED;
    let cases = [
        (bzip2, REPEATS),
        (lz4, REPEATS),
        (extension, REPEATS),
        ("089601 12026869", r#"{"1":150,"2":"hi"}"#),
        ("0003 0000 0000", r#"{"version":3,"headers":[],"messages":[]}"#),
    ];
    let games = shadowtap::games::builtin();
    for (pasted, expected) in cases {
        assert_eq!(games.read_loose(pasted.as_bytes()).map(|(value, _)| value), Ok(json(expected)));
    }
}

#[test]
fn bombs_stop_at_the_limit() {
    // One literal, a match that repeats it past the limit, and a last literal.
    let block = [&[0x1f, 0, 1, 0][..], &vec![0xff; limits::MAX_INFLATED_BYTES / 255 + 1], &[0, 0x10, 0]].concat();
    let size = limits::MAX_INFLATED_BYTES as u32 + 1;
    let extension = [&[0xc9][..], &(block.len() as u32 + 5).to_be_bytes(), &[99, 0xd2], &size.to_be_bytes(), &block];
    let cases = [
        ("lz4-block json", block.clone()),
        ("sized-lz4 json", [&size.to_le_bytes()[..], &block].concat()),
        ("msgpack", extension.concat()),
        ("bzip2 json", data("zeros.bz2")),
    ];
    for (names, bomb) in cases {
        assert!(decode(&chain(names), &bomb).unwrap_err().ends_with("past the limit of 32 MiB"), "{names}");
    }
    for (names, stream) in &COMPRESSED[..2] {
        assert!(decode(&chain(names), &unhex(stream).repeat(10_000)).unwrap_err().ends_with("limit of 64 streams"));
    }
}

#[test]
fn utf16_keeps_its_byte_order_mark() {
    let little = chain("utf-16le text");
    assert_eq!(edit(&little, &unhex("fffe 6100 3cd8b4df"), &[("a🎴", "進")]), Ok(unhex("fffe 3290")));
    assert_eq!(edit(&chain("utf-16be text"), &unhex("0061"), &[("a", "進")]), Ok(unhex("9032")));
    assert_eq!(decode(&little, &unhex("6100 62")).as_deref(), Ok(r#""ab""#));
    assert!(decode(&little, &unhex("3cd8 6100")).is_err());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_compression_gives_a_fault_or_json((names, payload) in select(&COMPRESSED), changes in vec(any::<(usize, u8)>(), 1..3)) {
        if let Ok(value) = decode(&chain(names), &mutated(unhex(payload), &changes)) {
            prop_assert_eq!(json(&value).to_string(), value);
        }
    }
}

#[test]
fn an_edit_keeps_the_line_breaks_of_base64_and_hex() {
    for (layers, original, edited) in [
        ("base64 text", "YWFhYWFhYWE=\n", "YWFhYWFhYWFi\n"),
        ("base64 text", "YWFh\r\nYWFh\r\nYWE=\r\n", "YWFh\r\nYWFh\r\nYWFi\r\n"),
        ("base64 text", "\nYWFhYWFh\nYWE=", "YWFhYWFh\nYWFi"),
        ("hex text", "6161616161616161\r\n", "616161616161616162\r\n"),
    ] {
        assert_eq!(encode(&chain(layers), r#""aaaaaaaab""#, original.as_bytes()).unwrap(), edited.as_bytes());
    }
}

#[test]
fn percent_encoded_base64_keeps_its_plus() {
    let chain = chain("percent base64 text");
    for sent in ["Pz8/Pj4%2BYQ%3D%3D", "Pz8%2fPj4+YQ=="] {
        assert_eq!(decode(&chain, sent.as_bytes()).unwrap(), r#""???>>>a""#);
        assert_eq!(edit(&chain, sent.as_bytes(), &[]).unwrap(), sent.as_bytes());
        assert_eq!(edit(&chain, sent.as_bytes(), &[("a", "b")]).unwrap(), b"Pz8%2FPj4%2BYg%3D%3D");
    }
}
