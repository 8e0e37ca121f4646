//! Compiles a jq filter and runs it in this process, with no limit on time or memory.

use jaq_core::{
    Compiler, Ctx, Vars,
    load::{
        self, Arena, File, Lexer, Loader, Parser,
        lex::Token,
        parse::{Def, Term},
    },
};

use super::{
    builtins::{self, Data},
    desugar::desugar,
    literals::normalize_literals,
    nesting_limit::{check_bracket_depth, check_chain_length},
    value::Value,
};
use crate::model::{Json, text};

/// The user's filter is compiled as a definition of this name, because jaq takes a main program only as text.
const MAIN: &str = "_main";

/// How many columns of an error that a filter raised are shown.
const MAX_ERROR_COLUMNS: usize = 200;

/// A compiled jq filter.
pub(super) struct Program(jaq_core::Filter<Data>);

impl Program {
    /// Compiles a filter. A long one needs a large stack, as `nesting` explains.
    pub(super) fn compile(code: &str) -> Result<Self, String> {
        let code = normalize_literals(code);
        let filter = parse(&code).and_then(link);
        filter.map(Self).map_err(|why| format!("this is no jq filter: {why}"))
    }

    /// Runs the filter on one input. Its outputs end at the first error, or at `halt`.
    pub(super) fn run(&self, input: Json) -> impl Iterator<Item = Result<Value, String>> {
        let context = Ctx::<Data>::new(&self.0.lut, Vars::new([]));
        let mut outputs = Some(self.0.id.run((context, Value::from_json(input))));
        std::iter::from_fn(move || {
            let exception = match outputs.as_mut()?.next()? {
                Ok(value) => return Some(Ok(value)),
                Err(exception) => exception,
            };
            outputs = None;
            let message = match exception.get_err().map(jaq_core::Error::into_val) {
                Ok(Value::String(message)) => message.to_string(),
                Ok(other) => other.to_string(),
                Err(halt) => match halt.get_halt() {
                    Ok(0) => return None,
                    _ => "the filter halted with an error".into(),
                },
            };
            Some(Err(text::clip(&message, MAX_ERROR_COLUMNS)))
        })
    }
}

fn parse(code: &str) -> Result<Term<&str>, String> {
    check_bracket_depth(code)?;
    let tokens = Lexer::new(code).lex().map_err(|errors| {
        let (what, found) = &errors[0];
        expected(what.as_str(), found)
    })?;
    check_chain_length(&tokens)?;
    Parser::new(&tokens).parse(|parser| parser.term()).map_err(|errors| {
        let (what, found) = &errors[0];
        expected(what.as_str(), Token::opt_as_str(*found, code))
    })
}

/// Words a syntax error. `found` is the rest of the filter from the error on.
fn expected(what: &str, found: &str) -> String {
    if found.is_empty() {
        format!("expected {what} at its end")
    } else {
        format!("expected {what} at {:?}", text::clip(found, 30))
    }
}

/// Compiles a parsed filter together with all the builtins.
fn link(main: Term<&str>) -> Result<jaq_core::Filter<Data>, String> {
    let natives: Vec<_> = builtins::natives().collect();
    let mut ours = load::parse(include_str!("builtins.jq"), |parser| parser.defs()).expect("builtins.jq parses");
    ours.push(Def { name: MAIN, args: Vec::new(), body: main });
    for definition in &mut ours {
        desugar(&mut definition.body);
    }

    // A definition would hide our native of the same name.
    let mut definitions: Vec<Def<&str>> = jaq_core::defs().chain(jaq_std::defs()).collect();
    definitions.retain(|definition| {
        !natives.iter().any(|(name, arguments, _)| *name == definition.name && arguments.len() == definition.args.len())
    });
    definitions.extend(ours);

    let arena = Arena::default();
    let modules = Loader::new(definitions).load(&arena, File { code: MAIN, path: () }).expect("a name parses");
    // Of two natives with one name, the first counts.
    let natives = natives.into_iter().chain(jaq_core::funs()).chain(jaq_std::funs());
    Compiler::default().with_funs(natives).compile(modules).map_err(|errors| {
        let (name, what) = &errors[0].1[0];
        format!("there is no {} {name}", what.as_str())
    })
}
