//! The XML, multipart and split layers.

use proptest::prelude::*;
use shadowtap::decode::layers::split::Split;

use super::*;

const DOCUMENT: &str = "\u{feff}\n<?xml version='1.0'?>\r\n<!-- top --><s:shop  open = 'a&amp;&#x62;' >\r\n  \
    <item id=\"1\">axe</item>\n  <gap /><item id=\"2\"/>\n  <note><![CDATA[<b>]]></note>\n</s:shop >\n";

const FORM: &str = "--B\r\nContent-Disposition: form-data; name=\"a\"\r\nContent-Length: 1\r\n\r\n1\r\n\
    --B\r\ncontent-disposition: form-data; name=save; filename=\"ash.sav\"\r\n\r\n\r\n\r\n\
    --B\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n2\r\n--B--\r\n";

#[test]
fn xml_is_an_object_of_attributes_children_and_text() {
    let expected = r##"{"#comment":" top ","s:shop":{"@open":"a&b","item":[{"@id":"1","#text":"axe"},{"@id":"2"}],"gap":"","note":"<b>"}}"##;
    assert_eq!(decode(&chain("xml"), DOCUMENT.as_bytes()).as_deref(), Ok(expected));
    assert_eq!(
        encode(&chain("xml"), expected, &[]).unwrap(),
        br#"<!-- top --><s:shop open="a&amp;b"><item id="1">axe</item><item id="2"></item><gap></gap><note>&lt;b&gt;</note></s:shop>"#
    );
}

#[test]
fn an_xml_edit_keeps_all_other_bytes() {
    let cases = [
        (("axe", "axe"), ("axe", "axe")),
        (("axe", "<&>"), ("axe", "&lt;&amp;&gt;")),
        (("a&b", "it's"), ("a&amp;&#x62;", "it&apos;s")),
        (("<b>", "<i>"), ("<b>", "<i>")),
        ((r#""gap":"""#, r#""gap":5"#), ("<gap />", "<gap>5</gap>")),
        ((r#""gap":"","#, ""), ("<gap />", "")),
        ((r#"{"@id":"2"}"#, r#"{"@id":"2","@new":true},"x""#), (r#""2"/>"#, r#""2" new="true"/><item>x</item>"#)),
    ];
    for (in_json, (old, new)) in cases {
        let edited = edit(&chain("xml"), DOCUMENT.as_bytes(), &[in_json]).unwrap();
        assert_eq!(String::from_utf8(edited).unwrap(), DOCUMENT.replace(old, new));
    }
    let shift_jis = b"<?xml version='1.0' encoding='Shift_JIS'?><a b='\x90\x69'>1</a>";
    assert!(edit(&chain("xml"), shift_jis, &[("1", "進")]).unwrap().ends_with(b"'\x90\x69'>\x90\x69</a>"));
}

#[test]
fn xml_expands_no_entity_and_refuses_what_is_broken() {
    let xml = chain("xml");
    let document = br#"<!DOCTYPE a [<!ENTITY e SYSTEM "file:///x"><!-- c -->]><a>&e;</a>"#;
    let expected = r##"{"#doctype":" a [<!ENTITY e SYSTEM \"file:///x\"><!-- c -->]","a":"&e;"}"##;
    assert_eq!(decode(&xml, document).as_deref(), Ok(expected));
    assert_eq!(edit(&xml, document, &[]).unwrap(), document);

    for broken in ["", "text", "<a>", "<a></b>", "<a/><b/>", &"<a>".repeat(100_000)] {
        assert!(decode(&xml, broken.as_bytes()).is_err(), "{broken:.20}");
    }
    for value in [r#"{"a b":1}"#, r#"{"a":1,"b":2}"#, r#"{"a":{"@b":[]}}"#, "[]"] {
        assert!(encode(&xml, value, &[]).is_err(), "{value}");
    }
}

#[test]
fn multipart_keeps_its_boundary_order_and_headers() {
    let multipart = chain("multipart");
    assert_eq!(
        decode(&multipart, FORM.as_bytes()).unwrap(),
        r#"{"a":["1","2"],"save":{"headers":"content-disposition: form-data; name=save; filename=\"ash.sav\"","content":"\r\n"}}"#
    );
    assert_eq!(edit(&multipart, FORM.as_bytes(), &[]).unwrap(), FORM.as_bytes());

    let edited = edit(&multipart, FORM.as_bytes(), &[("1", "one"), ("ash", "x"), ("}}", r#"},"b":"new"}"#)]).unwrap();
    let expected = FORM
        .replace("1\r\n\r\n1", "3\r\n\r\none")
        .replace("ash", "x")
        .replace("--B--", "--B\r\nContent-Disposition: form-data; name=\"b\"\r\n\r\nnew\r\n--B--");
    assert_eq!(String::from_utf8(edited).unwrap(), expected);
    assert!(edit(&multipart, FORM.as_bytes(), &[("2", r"\r\n--B--")]).unwrap_err().contains("boundary"));
}

#[test]
fn split_text_keeps_its_empty_parts() {
    let split = Chain::new(Vec::new(), Box::new(Split::new("%").unwrap()));
    assert_eq!(decode(&split, b"%xt%%-1%").unwrap(), r#"["","xt","","-1",""]"#);
    assert_eq!(encode(&split, r#"["","xt",5,""]"#, &[]).unwrap(), b"%xt%5%");
    assert_eq!(encode(&split, r#"["5%"]"#, &[]).unwrap_err(), r#"split: item 0 has the separator "%" in it"#);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_xml_keeps_its_bytes_beside_an_edit(
        inner in r#"(<a>[x \n]?</a>|<a/>|<b c='&lt;'>x<a/></b>|<!--x-->|<\?p x\?>|<!\[CDATA\[ ?\]\]>|&amp;|&e;|\r\n| |進|<){0,6}"#
    ) {
        let xml = chain("xml");
        let document = format!("<r>{inner}<z>old</z></r>");
        if decode(&xml, document.as_bytes()).is_ok() {
            prop_assert_eq!(edit(&xml, document.as_bytes(), &[("old", "new")]), Ok(document.replace("old", "new").into_bytes()));
        }
    }

    #[test]
    fn any_text_comes_back_from_xml_and_multipart(text in "[-a<>&'\"\\]\r\n\t\u{1} 進]{0,12}") {
        let text = Json::from_serialize(&text);
        for (name, value) in [("xml", format!(r#"{{"a":{{"@b":{text},"c":{text}}}}}"#)), ("multipart", format!(r#"{{"a":{text}}}"#))] {
            let chain = chain(name);
            prop_assert_eq!(decode(&chain, &encode(&chain, &value, &[]).unwrap()), Ok(value));
        }
    }
}
