//! Secrets whose own key does not give them away.

use super::*;
use crate::model::Dir;

const SECRET: &str = "Lantern4otter9Qx";

/// Checks that each `$` is replaced by a text of the same length, and that nothing else changes.
#[track_caller]
fn assert_only_secret_replaced(text: &str) {
    let body: Value = serde_json::from_str(&text.replace('$', SECRET)).unwrap_or(text.replace('$', SECRET).into());
    let placeholder = ordinary(json!({"token": SECRET}))["token"].take();
    let expected = body.to_string().replace(SECRET, placeholder.as_str().unwrap());
    assert_ne!(expected, body.to_string());
    assert_eq!(ordinary(body).to_string(), expected);
}

#[test]
fn a_pairs_value_may_have_any_usual_key() {
    for key in ["data", "Data", "content", "text", "string", "payload", "input", "stringValue"] {
        for pair in [
            r#"{"name":"password","KEY":"$"}"#,
            r#"[{"KEY":["$"],"key":"token"}]"#,
            "<field><name>password</name><KEY>$</KEY></field>",
            "<field><KEY>$</KEY><id>password</id></field>",
            "<field name='password'><KEY>$</KEY></field>",
            "<field name='password' KEY='$'/>",
            "sent <field name='password' KEY='$'>",
            "sent <field name='password'><KEY>$</KEY>",
            "name=password&KEY=$",
        ] {
            assert_only_secret_replaced(&pair.replace("KEY", key));
        }
    }
    assert_only_secret_replaced(r#"{"fieldName":"pin","fieldData":"$","metadata":"plain"}"#);
}

#[test]
fn a_messages_payload_is_no_pairs_value() {
    let cards: Vec<Value> = (1..20).map(|cost| json!({"cost": cost})).collect();
    let harmless = json!([{"type": "token", "data": cards}, {"name": "page", "data": "front"}]);
    assert_eq!(ordinary(harmless.clone()), harmless);
}

#[test]
fn pairs_are_found_in_what_scripts_print() {
    for text in [
        "{'name': 'password', 'value': '$'}",
        "it's (Bob's) [{'Value': '$', 'other': {'name': 'page'}, 'Key': 'token'}, {'name': 'page', 'value': 'front'}]",
        "{u'name': u'password', u'data': [u'$']}",
        "{u'password': u'$'}",
        "send({name: \"password\", value: \"$\"})",
        "{:name=>\"password\", :value=>\"$\"}",
        "array('password' => '$')",
        "Field{name=password, value=$}",
        "[('user', 'bob'), ('pin', '$')]",
        "['user', 'bob', 'password', '$']",
        "log(\"{'name': 'password', 'value': '$'}\")",
        "{'name': 'password', 'value': '$'",
        "{'method': 'login', 'params': ['$']}",
    ] {
        assert_only_secret_replaced(text);
    }
    let harmless = json!("fields(['email', 'picture']) {'name': 'page', 'value': 'front'} get('token', fallback)");
    assert_eq!(ordinary(harmless.clone()), harmless);
}

#[test]
fn an_email_address_goes_whole_in_any_script() {
    for address in [
        "josé.garcia@mail.test",
        "marlowé@mail.test",
        "jose\u{301}x@mail.test",
        "taro山田@mail.test",
        "o'brien@mail.test",
        "d’arcy@mail.test",
        "marlowe@bücher.test",
        "иван@почта.рф",
        "marlowe@163.com",
    ] {
        let text = |address| json!(format!("write to {address}, or 「{address}」 or u'{address}'"));
        assert_eq!(ordinary(text(address)), text("user1@example.com"));
    }
    assert_eq!(ordinary("宛先、taro@mail.testまで".into()), "宛先、user1@example.comまで");
}

#[test]
fn the_unnamed_parameters_of_a_login_call_are_secret() {
    for method in ["login", "user.sign_in", "Auth.check", "authorize", "registerUser", "account/changePassword"] {
        let string = "<value><string>$</string></value>";
        let list = format!("<value><array><data>{string}</data></array></value>");
        let call = |value: &str| {
            format!("<methodCall><methodName>{method}</methodName><params><param>{value}</param></params></methodCall>")
        };
        for text in [
            r#"{"jsonrpc":"2.0","method":"METHOD","params":["$",3,{"lang":"english"}],"id":1}"#.into(),
            r#"[{"params":[["$"]],"method":"METHOD"}]"#.into(),
            "method=METHOD&params[0]=$".into(),
            "method=METHOD&params=%5B%22$%22%5D".into(),
            call(string),
            call(&list),
            format!(
                "<struct><member><name>methodName</name><value><string>METHOD</string></value></member>\
                 <member><name>params</name>{list}</member></struct>"
            ),
        ] {
            assert_only_secret_replaced(&text.replace("METHOD", method));
        }
    }
    for method in ["shop.buy", "getAuthor", "catalogInfo"] {
        let harmless = json!({"method": method, "params": ["sword_of_dawn"]});
        assert_eq!(ordinary(harmless.clone()), harmless);
    }
}

#[test]
fn a_client_of_an_unknown_game_identifies_itself_by_uuid_or_uid() {
    for key in ["uuid", "udid", "uid", "UUID", "device_uuid"] {
        for text in
            [r#"{"KEY":"$"}"#, r#"[{"params":{"KEY":"$"}}]"#, "a=1&KEY=$", "<r><KEY>$</KEY></r>", "<r KEY='$'/>"]
        {
            assert_only_secret_replaced(&text.replace("KEY", key));
        }
        for header in [key.to_owned(), format!("X-{key}")] {
            let after = scrubbed(request("http://site.test/", &[(&header, SECRET)], &Value::Null));
            assert!(!format!("{after:?}").contains(SECRET), "{after:?}");
        }
        // A response repeats its request's URL, and a short value does not spread there.
        let call = request(&format!("http://site.test/a?{key}=77"), &[], &Value::Null);
        for record in [Record { dir: Dir::Down, kind: Kind::Response, ..call.clone() }, call] {
            assert!(!scrubbed(record).url().ends_with("=77"));
        }
    }

    let items = json!({"item": {"uid": 31, "uuid": SECRET}, "guid": 5, "item_uid": 6});
    assert_eq!(ordinary(items.clone()), items);
    let response = Record { dir: Dir::Down, ..request("http://site.test/a", &[], &json!({"uid": 31})) };
    assert_eq!(scrubbed(response.clone()), response);
    assert_eq!(game(json!({"uid": 31})), json!({"uid": 31}));
}

#[test]
fn a_tables_headings_name_its_secret_columns() {
    for text in [
        "id,password\n1,$\n2,$",
        "\u{feff}# users\r\n\"Session ID\",\"note\"\r\n\"$\",\"a,\nb\"\r\n$,c\r\n",
        "note\ttoken\tlevel\na, b\t$\t3\n",
        "note;pin\n\"a;\"\"b\"\"\";$",
        r#"{"columns":["id","password"],"rows":[[1,"$"],[2,"$"]]}"#,
        r#"{"data":[["$",1]],"fields":[{"name":"token"},{"name":"level"}]}"#,
        r#"{"keys":["id","pin"],"values":[1,"$"]}"#,
        r#"[["id","password"],[1,"$"]]"#,
        r#"[["token","$"],["page","2"]]"#,
    ] {
        assert_only_secret_replaced(text);
    }
    let harmless = json!(["id,level\n1,2", {"columns": ["id", "level"], "rows": [[1, "high"]]}]);
    assert_eq!(ordinary(harmless.clone()), harmless);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_literal_or_table_is_safe_to_scan(text in r#"(id,pin\n)?(name|value|password|'password'|u|é|1|=>|[\[\]{}(),:= '"\\\n]){0,32}"#) {
        prop_assert!(ordinary(text.into()).is_string());
    }
}
