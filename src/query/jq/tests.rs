use proptest::prelude::*;

use super::{
    JqFilter,
    compile_and_run::Program,
    nesting_limit::{MAX_BRACKET_DEPTH, MAX_CHAIN_TOKENS},
};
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

#[test]
fn brackets_past_the_limit_are_refused_before_they_overflow_the_stack() {
    // Each way to nest, with the levels that it takes.
    for (open, close, levels) in [("(", ")", 1), ("[", "]", 1), ("{a:", "}", 1), (".[", "]", 1), ("\"\\(", ")\"", 2)] {
        let nested = |depth: usize| format!("{}1{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(nested(MAX_BRACKET_DEPTH / levels).parse::<JqFilter>().err(), None, "{open}");
        let after_comment = format!("# \\\n\"\n{}", nested(20_000));
        for filter in [nested(MAX_BRACKET_DEPTH / levels + 1), nested(20_000), open.repeat(20_000), after_comment] {
            let error = filter.parse::<JqFilter>().err().unwrap();
            assert!(error.ends_with("nested deeper than the limit of 128"), "{error}");
        }
    }
    let only_text = format!("\"{0}\" # {0}", "(".repeat(20_000));
    assert_eq!(only_text.parse::<JqFilter>().err(), None);
}

#[test]
fn chains_past_the_limit_are_refused_before_they_overflow_the_stack() {
    // What each link puts before and after the rest, and how many tokens that is.
    let links = [
        ("- ", "", 1),
        ("try ", "", 1),
        (". | ", "", 2),
        ("1, ", "", 2),
        (". + ", "", 2),
        (". = ", "", 2),
        (". // ", "", 2),
        ("label $a | ", "", 3),
        (". as $x | ", "", 4),
        ("def f: ", "; f", 5),
        ("if . then ", " end", 4),
        ("", " .a", 1),
        ("", " ?", 1),
    ];
    for (before, after, tokens) in links {
        let chain = |length: usize| format!("{}.{}", before.repeat(length), after.repeat(length));
        assert_eq!(chain((MAX_CHAIN_TOKENS - 1) / tokens).parse::<JqFilter>().err(), None, "{before}{after}");
        let error = chain(5 * MAX_CHAIN_TOKENS).parse::<JqFilter>().err().unwrap();
        assert!(error.ends_with("the limit of 10000 terms and operators in a row"), "{error}");
    }

    let interpolated = |count: usize| format!("\"{}\"", r"a\(.)".repeat(count)).parse::<JqFilter>();
    assert_eq!(interpolated(MAX_CHAIN_TOKENS - 3).err(), None);
    assert!(interpolated(5 * MAX_CHAIN_TOKENS).is_err());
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
