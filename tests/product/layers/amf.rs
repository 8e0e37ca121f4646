//! AMF against Py3AMF, which wrote each `.bin` file here both before and after the edit that its test makes.

use proptest::{collection::vec, prelude::*, sample::select};

use super::*;

const VALUES: &str = r#"[{"$class":"town.Hero","level":7,"name":"Ash"},{"$class":"town.Hero","level":268435456,"name":"Bo"},
    {"gold":7},{"gold":7},{"k":1,"me":{"$cycle":1}},"Ash",-1,1.5,true,null,null,{"$date":1577836800000},{"a":1}]"#;

const FLEX: &str = r#"{"version":3,"headers":[{"name":"Locale","required":false,"value":"en"}],"messages":[
    {"target":"/1/onResult","response":"null","value":{"$class":"DSK",
        "body":{"$class":"flex.messaging.io.ArrayCollection","source":[
            "Ash",{"$class":"flex.messaging.io.ObjectProxy","object":{"a":"Ash"}},{"$bin":"/w=="}]},
        "messageIdBytes":"00000000-0000-0000-0000-0000000000AB","correlationId":"c1"}},
    {"target":"/2/onResult","response":"null","value":"Fern"}]}"#;

const SAMPLES: [(&str, &str); 3] = [("amf0", "values-amf0.bin"), ("amf3", "values-amf3.bin"), ("amf", "flex.bin")];

#[test]
fn an_edit_keeps_types_classes_and_references() {
    let level = (r#""level":7"#, r#""level":300"#);
    let gold = (r#""gold":7"#, r#""gold":300"#);
    for name in ["amf0", "amf3"] {
        let chain = chain(name);
        let original = data(&format!("values-{name}.bin"));
        assert_eq!(decode(&chain, &original), Ok(json(VALUES).to_string()));
        let edited = edit(&chain, &original, &[("Ash", "Birch"), level, gold, gold]);
        assert_eq!(edited, Ok(data(&format!("values-{name}-edited.bin"))), "{name}");

        // An edit of one copy leaves the other as it was, and no original is needed.
        let parted = json(VALUES).as_str().replacen(gold.0, gold.1, 1);
        for original in [&original[..], &[]] {
            assert_eq!(decode(&chain, &encode(&chain, &parted, original).unwrap()).as_ref(), Ok(&parted));
        }
    }
}

#[test]
fn objects_that_refer_to_each_other_survive_an_edit_beside_them() {
    // The array holds a, b and "x", where a is {"k": b} and b is {"k": a}.
    let original = "0a00000003 03 00016b 03 00016b 070001 000009 000009 070002 020001";
    let edited = edit(&chain("amf0"), &unhex(&format!("{original}78")), &[("x", "y")]);
    assert_eq!(edited, Ok(unhex(&format!("{original}79"))));
}

#[test]
fn flex_messages_in_an_envelope_go_both_ways() {
    let amf = chain("amf");
    assert_eq!(decode(&amf, &data("flex.bin")), Ok(json(FLEX).to_string()));
    assert_eq!(edit(&amf, &data("flex.bin"), &[("Ash", "Birch"), ("Ash", "Birch")]), Ok(data("flex-edited.bin")));
    assert_eq!(decode(&amf, &encode(&amf, FLEX, &[]).unwrap()), Ok(json(FLEX).to_string()));
}

#[test]
fn a_length_that_the_sender_left_unknown_stays_so() {
    let original = unhex("0000 0000 0001 000161 00022f31 ffffffff 02000178");
    let edited = edit(&chain("amf"), &original, &[(r#""x""#, r#""yz""#)]);
    assert_eq!(edited, Ok(unhex("0000 0000 0001 000161 00022f31 ffffffff 020002797a")));
}

/// The bytes follow sections 3.11 to 3.16 of Adobe's AMF3 specification.
#[test]
fn vectors_dictionaries_and_mixed_arrays_keep_their_types() {
    let cases = [
        ("0d0501 ffffffff 00000005", "[-1,5]", "0d0501 ffffffff 00000006"),
        ("0e0300 00000005", "[5]", "0e0300 00000006"),
        ("0f0300 4014000000000000", "[5]", "0f0300 4018000000000000"),
        ("100300 032a 0405", "[5]", "100300 032a 0406"),
        ("110301 03 0405", r#"{"$dictionary":[[true,5]]}"#, "110301 03 0406"),
        ("0903 052461 00 01 0405", r#"{"$$a":null,"$items":[5]}"#, "0903 052461 00 01 0406"),
        ("07 0335", r#"{"$xml":"5"}"#, "07 0336"),
        ("05 4014000000000000", "5", "05 4018000000000000"),
    ];
    let amf3 = chain("amf3");
    for (original, value, edited) in cases {
        assert_eq!(decode(&amf3, &unhex(original)).as_deref(), Ok(value));
        assert_eq!(edit(&amf3, &unhex(original), &[("5", "6")]), Ok(unhex(edited)));
    }
}

#[test]
fn hostile_payloads_stop_at_a_limit() {
    let amf3 = chain("amf3");
    assert!(decode(&amf3, &[0x09, 0x03, 0x01].repeat(10_000)).unwrap_err().contains("nested deeper"));
    assert!(decode(&amf3, &unhex("09ffffffff01")).unwrap_err().contains("ends too early"));
    assert!(decode(&amf3, &unhex("0a07 0341 00")).unwrap_err().contains("externalizable class A"));

    // Each array holds the next one twice, the second time by reference.
    let mut doubling = [[0x09, 0x05, 0x01].repeat(50), vec![0x09, 0x01, 0x01]].concat();
    doubling.extend((1..=50).rev().flat_map(|index| [0x09, index << 1]));
    assert_eq!(decode(&amf3, &doubling).unwrap_err(), "AMF3: its JSON passes the limit of 1 MiB");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_decodes_comes_back((name, file) in select(&SAMPLES), changes in vec((any::<usize>(), 0..20_u8), 1..3)) {
        let chain = chain(name);
        let payload = mutated(data(file), &changes);
        if let Ok(value) = decode(&chain, &payload) {
            prop_assert_eq!(&json(&value).to_string(), &value);
            let edited = value.replace("Ash", "Birch");
            prop_assert_eq!(decode(&chain, &encode(&chain, &edited, &payload).unwrap()), Ok(edited));
        }
    }
}
