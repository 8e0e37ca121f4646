//! Rewrites the syntax that means something else in jaq than in jq.
//!
//! jaq updates a value while it walks the path, so `(.[0], .[1]) |= empty` deletes the wrong item and `.a.b = 1`
//! fails on `{}`. jq collects the paths first, as the builtin `_update` does.

use jaq_core::{
    load::{
        lex::StrPart,
        parse::{BinaryOp, Pattern, Term},
    },
    path::Part,
};

type Syntax<'s> = Term<&'s str>;

/// The variable that holds an operator's right side. No filter can spell this name.
const RIGHT_SIDE: &str = "$right side";

/// Rewrites `term` and all within it, so that jaq evaluates it as jq would.
pub(super) fn desugar(term: &mut Syntax) {
    for child in children(term) {
        desugar(child);
    }
    *term = match std::mem::take(term) {
        Term::BinOp(left, operator, right) => desugar_binary(*left, operator, *right),
        Term::Var("$ENV") => Term::Call("env", Vec::new()),
        Term::Fold("reduce", source, pattern, mut arguments) => {
            if let Some(update) = arguments.get_mut(1) {
                *update = Term::Call("_last_or_null", vec![std::mem::take(update)]);
            }
            Term::Fold("reduce", source, pattern, arguments)
        }
        other => other,
    };
}

fn desugar_binary<'s>(left: Syntax<'s>, operator: BinaryOp<&'s str>, right: Syntax<'s>) -> Syntax<'s> {
    let join = |left, operator, right| Term::BinOp(Box::new(left), operator, Box::new(right));
    let update = |paths, change| Term::Call("_update", vec![paths, change]);
    let bound = Term::Var(RIGHT_SIDE);
    let body = match operator {
        BinaryOp::Update => return update(left, right),
        BinaryOp::Assign => update(left, bound),
        BinaryOp::UpdateMath(math) => update(left, join(Term::Id, BinaryOp::Math(math), bound)),
        BinaryOp::UpdateAlt => update(left, join(Term::Id, BinaryOp::Alt, bound)),
        // When both sides have several outputs, jq's outer loop is over the right side.
        BinaryOp::Math(_) | BinaryOp::Cmp(_) if !has_one_output(&left) && !has_one_output(&right) => {
            join(left, operator, bound)
        }
        _ => return join(left, operator, right),
    };
    join(right, BinaryOp::Pipe(Some(Pattern::Var(RIGHT_SIDE))), body)
}

/// Whether its form alone shows that a term has at most one output.
fn has_one_output(term: &Syntax) -> bool {
    match term {
        Term::Id | Term::Num(_) | Term::Var(_) | Term::Arr(_) => true,
        Term::Str(_, parts) => !parts.iter().any(|part| matches!(part, StrPart::Term(_))),
        Term::Path(start, path) => {
            has_one_output(start)
                && path.0.iter().all(|(part, _)| matches!(part, Part::Index(key) if has_one_output(key)))
        }
        _ => false,
    }
}

/// The terms directly within `term`.
fn children<'t, 's>(term: &'t mut Syntax<'s>) -> Vec<&'t mut Syntax<'s>> {
    let mut found: Vec<&mut Syntax> = Vec::new();
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Break(_) | Term::Var(_) | Term::Arr(None) => {}
        Term::Arr(Some(inner)) | Term::Neg(inner) | Term::Label(_, inner) => found.push(inner),
        Term::Str(_, parts) => {
            for part in parts {
                if let StrPart::Term(inner) = part {
                    found.push(inner);
                }
            }
        }
        Term::Obj(entries) => {
            for (key, value) in entries {
                found.push(key);
                if let Some(value) = value {
                    found.push(value);
                }
            }
        }
        Term::BinOp(left, operator, right) => {
            found.push(left);
            found.push(right);
            if let BinaryOp::Pipe(Some(pattern)) = operator {
                add_pattern_keys(pattern, &mut found);
            }
        }
        Term::Fold(_, source, pattern, arguments) => {
            found.push(source);
            found.extend(arguments);
            add_pattern_keys(pattern, &mut found);
        }
        Term::TryCatch(body, handler) => {
            found.push(body);
            if let Some(handler) = handler {
                found.push(handler);
            }
        }
        Term::IfThenElse(branches, otherwise) => {
            for (condition, branch) in branches {
                found.push(condition);
                found.push(branch);
            }
            if let Some(otherwise) = otherwise {
                found.push(otherwise);
            }
        }
        Term::Def(definitions, rest) => {
            found.extend(definitions.iter_mut().map(|definition| &mut definition.body));
            found.push(rest);
        }
        Term::Call(_, arguments) => found.extend(arguments),
        Term::Path(start, path) => {
            found.push(start);
            for (part, _) in &mut path.0 {
                match part {
                    Part::Index(key) => found.push(key),
                    Part::Range(from, to) => found.extend(from.iter_mut().chain(to)),
                }
            }
        }
    }
    found
}

/// Adds the terms that compute the keys of a destructuring pattern.
fn add_pattern_keys<'t, 's>(pattern: &'t mut Pattern<&'s str>, found: &mut Vec<&'t mut Syntax<'s>>) {
    match pattern {
        Pattern::Var(_) => {}
        Pattern::Arr(items) => {
            for item in items {
                add_pattern_keys(item, found);
            }
        }
        Pattern::Obj(entries) => {
            for (key, value) in entries {
                found.push(key);
                add_pattern_keys(value, found);
            }
        }
    }
}
