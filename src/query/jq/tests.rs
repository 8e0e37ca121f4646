use proptest::prelude::*;

use super::{JqFilter, program::Program};
use crate::{
    model::Json,
    testing::{any_json, seeded},
};

/// The outputs as `everyday_filters.txt` writes them.
fn outputs(filter: &str, input: &str) -> Vec<String> {
    let program = match Program::compile(filter) {
        Ok(program) => program,
        Err(why) => return vec![why],
    };
    let input = Json::parse(input.to_owned()).unwrap();
    program.run(input).map(|output| output.map_or("!".into(), |value| format!("> {value}"))).collect()
}

#[test]
fn everyday_filters_give_what_jq_gives() {
    let mut lines = include_str!("everyday_filters.txt").lines().peekable();
    let mut input = "null";
    let mut count = 0;
    let mut differences = Vec::new();
    while let Some(line) = lines.next() {
        if let Some(json) = line.strip_prefix("< ") {
            input = json;
        } else if !line.is_empty() && !line.starts_with('#') {
            let mut expected = Vec::new();
            while let Some(output) = lines.next_if(|next| next.starts_with("  ")) {
                expected.push(output.trim_start());
            }
            let found = outputs(line, input);
            if found != expected {
                differences.push(format!("{line}\n  jq:   {expected:?}\n  ours: {found:?}"));
            }
            count += 1;
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(count > 400, "only {count} filters were read");
}

#[test]
fn integers_stay_exact_where_jq_would_round_them() {
    for (filter, expected) in [
        (". + 1", "76561198000000002"),
        (". * 1000000", "76561198000000001000000"),
        (". * 1000000 / 1000000", "76561198000000001"),
        (". % 10", "1"),
        ("-. | abs | floor", "76561198000000001"),
        (". == 76561198000000000", "false"),
        ("[., . - 1] | unique | length", "2"),
    ] {
        assert_eq!(outputs(filter, "76561198000000001"), [format!("> {expected}")], "{filter}");
    }
}

#[test]
fn what_a_filter_does_not_change_keeps_its_text() {
    let input = r#"{"n":1,"odd":{"k":-0,"k":1e3},"z":-0}"#;
    for filter in [".", ".n = 1", ".odd = .odd", ".odd.k |= .", "del(.missing, .odd.missing)"] {
        assert_eq!(outputs(filter, input), [format!("> {input}")], "{filter}");
    }
    assert_eq!(outputs("del(.n)", input), [r#"> {"odd":{"k":-0,"k":1e3},"z":-0}"#]);
    assert_eq!(outputs(".n = 1.0", input), [r#"> {"n":1.0,"odd":{"k":-0,"k":1e3},"z":-0}"#]);
}

#[test]
fn a_mistake_in_a_filter_is_named() {
    for (filter, why) in [
        ("nope", "there is no filter nope"),
        ("$x", "there is no variable $x"),
        (".a |", "expected term at its end"),
        (".[", "expected closing bracket at its end"),
    ] {
        assert_eq!(filter.parse::<JqFilter>().err().unwrap(), format!("this is no jq filter: {why}"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..seeded() })]

    #[test]
    fn rebuilding_a_value_gives_its_text_again(value in any_json()) {
        let json = Json::from_serialize(&value);
        let rebuilt = outputs("walk(.), fromstream(tostream), (tojson | fromjson)", json.as_str());
        prop_assert_eq!(rebuilt, vec![format!("> {json}"); 3]);
    }
}
