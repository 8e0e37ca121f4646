//! protobuf against Google's Python library, which wrote `order.bin` and `order-edited.bin`, and `protoc`.

use std::sync::LazyLock;

use proptest::{collection::vec, prelude::*};
use shadowtap::{
    decode::layers::protobuf::{Protobuf, Schema},
    games::ProtoFiles,
    model::Dir,
};

use super::*;

const ORDER: &str = r#"{"small":-1,"large":-9223372036854775808,"huge":18446744073709551615,"zigzag":-300,"narrow":7,
    "wide":-7,"ratio":0.1,"precise":2.5,"paid":true,"note":"hi","seal":{"$bin":"/wA="},
    "items":[{"title":"axe","rarity":"RARE"},{},{"rarity":9}],"steps":[1,-1,200],"slots":{"3":{"title":"bow"}},
    "counts":{"a":0},"legacy":{"box":{"width":4},"loose":[5,6],"[shop.common.remark]":"old"},
    "extra":{"type_url":"type.googleapis.com/shop.Item","value":{"title":"gem"}}}"#;

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| schema("shop.proto"));

fn schema(file: &str) -> Schema {
    ProtoFiles::read(&[data_path(file)], None).unwrap().schema()
}

fn orders(schema: &Schema) -> Chain {
    Chain::new(Vec::new(), Box::new(Protobuf(Some(schema.message("shop.Order").unwrap()))))
}

#[test]
fn every_type_goes_both_ways_with_a_proto_file_or_a_descriptor_set() {
    for file in ["shop.proto", "shop.binpb"] {
        let orders = orders(&schema(file));
        assert_eq!(decode(&orders, &data("order.bin")), Ok(json(ORDER).to_string()));
        assert_eq!(encode(&orders, ORDER, &[]), Ok(data("order.bin")));
    }
}

#[test]
fn an_edit_gives_the_bytes_of_googles_library() {
    let replacements = [
        ("-300", "5"),
        ("axe", "halberd"),
        ("{},", ""),
        ("200]", "200,-9]"),
        (r#""bow""#, r#""bow","rarity":"RARE""#),
        (r#""width":4"#, r#""width":400"#),
        (r#""paid":true"#, r#""parent":{"ratio":2}"#),
        ("gem", "pearl"),
    ];
    assert_eq!(edit(&orders(&SCHEMA), &data("order.bin"), &replacements), Ok(data("order-edited.bin")));
}

#[test]
fn what_no_library_would_write_is_shown_and_kept() {
    // Out of order, a long varint, an unknown field, a single field twice, a wrong wire type, and a list unpacked.
    let original = unhex("520161 08818000 f80107 520162 120178 6802 6804");
    let orders = orders(&SCHEMA);
    assert_eq!(decode(&orders, &original).unwrap(), r#"{"small":1,"2":"x","note":["a","b"],"steps":[1,2],"31":7}"#);
    assert_eq!(
        edit(&orders, &original, &[(r#""b""#, r#""cd""#), ("[1,2]", "[1,3]")]),
        Ok(unhex("520161 08818000 f80107 52026364 120178 6802 6806"))
    );
}

#[test]
fn without_a_schema_text_messages_and_bytes_are_told_apart() {
    let long_word = "Lantern4otter9QxLantern4otter9Qx";
    let nested_word = format!("0a22 0a20{}", hex::encode(long_word));
    let cases = [
        ("089601 1206 0a0474657874", r#"{"1":150,"2":{"1":"text"}}"#),
        // `hi` is also field 13 with the value 105.
        ("0a026869", r#"{"1":"hi"}"#),
        (&nested_word, &format!(r#"{{"1":{{"1":"{long_word}"}}}}"#)),
        ("0a03e980b2 1200", r#"{"1":"進","2":""}"#),
        ("0a020801 0a00", r#"{"1":[{"1":1},{}]}"#),
        ("0a0489504e47", r#"{"1":{"$bin":"iVBORw=="}}"#),
        ("0a03088000", r#"{"1":{"$bin":"CIAA"}}"#),
        ("08ffffffffffffffffff01", r#"{"1":-1}"#),
        ("0d0000c03f 1507000000", r#"{"1":{"$float32":1.5},"2":{"$fixed32":7}}"#),
        ("090000000000000440 110100000001001001", r#"{"1":{"$float64":2.5},"2":{"$fixed64":76561197960265729}}"#),
        ("0b10040c", r#"{"1":{"$group":{"2":4}}}"#),
        ("", "{}"),
    ];
    let numbered = chain("protobuf");
    for (message, expected) in cases {
        assert_eq!(decode(&numbered, &unhex(message)).as_deref(), Ok(expected));
        assert_eq!(encode(&numbered, expected, &[]), Ok(unhex(message)));
    }
    assert_eq!(encode(&numbered, r#"{"1":2}"#, &unhex("0d0000c03f")), Ok(unhex("0d00000040")));
}

#[test]
fn faults_name_their_cause() {
    let orders = orders(&SCHEMA);
    assert_eq!(decode(&orders, &unhex("0801 1205 61")).unwrap_err(), "protobuf: a field is cut short at byte 2");
    assert!(decode(&orders, &[0x0b; 100_000]).unwrap_err().contains("nested deeper"));
    for (value, expected) in [
        (r#"{"smal":1}"#, r#"shop.Order has no field called "smal""#),
        (r#"{"small":2147483648}"#, "in small: it takes an integer from -2147483648 to 2147483647"),
        (r#"{"items":[{"rarity":"EPIC"}]}"#, "in items: in rarity: shop.Rarity has no value of that name"),
    ] {
        assert_eq!(encode(&orders, value, &[]), Err(format!("protobuf: {expected}")));
    }
    assert!(encode(&chain("protobuf"), r#"{"note":"a"}"#, &[]).unwrap_err().contains("--proto"));
    assert!(SCHEMA.message("Order").err().unwrap().ends_with("did you mean shop.Order?"));
    assert!(SCHEMA.method_message("/shop.Shop/Enter", Dir::Up).is_some());
    assert!(SCHEMA.method_message("/shop.Shop/Leave", Dir::Up).is_none());
}

#[test]
fn a_message_past_the_depth_limit_is_bytes_and_comes_back() {
    let nested = format!(r#"{}{{"small":1}}{}"#, r#"{"parent":"#.repeat(100), "}".repeat(100));
    let message = encode(&orders(&SCHEMA), &nested, &[]).unwrap();
    for chain in [orders(&SCHEMA), chain("protobuf")] {
        let value = decode(&chain, &message).unwrap();
        assert!(value.contains("$bin"));
        assert_eq!(encode(&chain, &value, &[]).as_ref(), Ok(&message));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_decodes_keeps_its_bytes_beside_a_new_field(changes in vec(any::<(usize, u8)>(), 0..4)) {
        let message = mutated(data("order.bin"), &changes);
        for chain in [orders(&SCHEMA), chain("protobuf")] {
            let Ok(value) = decode(&chain, &message) else { continue };
            prop_assert_eq!(&json(&value).to_string(), &value);
            let longer = format!(r#"{},"536870911":1}}"#, &value[..value.len() - 1]);
            prop_assert_eq!(encode(&chain, &longer, &message), Ok([message.clone(), unhex("f8ffffff0f01")].concat()));
        }
    }
}
