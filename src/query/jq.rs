//! jq filters, through jaq.

use std::{
    panic::{self, AssertUnwindSafe},
    str::FromStr,
    sync::Arc,
};

use jaq_core::{
    Compiler, Ctx, DataT, Filter, Lut, Vars,
    data::HasLut,
    load::{self, Arena, File, Loader},
};
use jaq_json::Val;

use super::budget::{Budget, Overrun};
use crate::model::{Json, text};

/// jaq's own `range` loops without evaluating a term, and so would escape a [`Budget`].
const METERED_RANGE: &str = "def range($from; $to; $by): _range($from; $to; $by) | .;";

#[derive(Clone)]
pub struct Jq(Arc<Filter<Metered>>);

struct Metered;

impl DataT for Metered {
    type V<'a> = Val;
    type Data<'a> = Meter<'a>;
}

#[derive(Clone)]
struct Meter<'a> {
    terms: &'a Lut<Metered>,
    budget: Option<&'a Budget>,
}

/// jaq asks for this at each term that it evaluates. It has no other hook.
impl<'a> HasLut<'a, Metered> for Meter<'a> {
    fn lut(&self) -> &'a Lut<Metered> {
        self.budget.inspect(|budget| budget.spend());
        self.terms
    }
}

impl FromStr for Jq {
    type Err = String;

    fn from_str(code: &str) -> Result<Self, String> {
        let expected = |what: &str, found: &str| match found {
            "" => format!("expected {what} at its end"),
            _ => format!("expected {what} at {:?}", text::clip(found, 30)),
        };
        let arena = Arena::default();
        let range = load::parse(METERED_RANGE, |parser| parser.defs()).expect("it is a definition");
        let loader =
            Loader::new(range.into_iter().chain(jaq_core::defs()).chain(jaq_std::defs()).chain(jaq_json::defs()));
        let modules = loader.load(&arena, File { code, path: () }).map_err(|errors| {
            errors.into_iter().find_map(|(_, error)| match error {
                load::Error::Lex(errors) => errors.first().map(|(what, found)| expected(what.as_str(), found)),
                load::Error::Parse(errors) => errors.first().map(|(what, found)| expected(what.as_str(), found)),
                load::Error::Io(errors) => errors.first().map(|(path, _)| format!("it cannot import {path}")),
            })
        });
        let filter = modules.and_then(|modules| {
            let core = jaq_core::funs()
                .map(|(name, arguments, run)| (if name == "range" { "_range" } else { name }, arguments, run));
            let compiler = Compiler::default().with_funs(core.chain(jaq_std::funs()).chain(jaq_json::funs()));
            compiler.compile(modules).map_err(|errors| {
                let (name, what) = errors.into_iter().find_map(|(_, errors)| errors.into_iter().next())?;
                Some(format!("there is no {} {name}", what.as_str()))
            })
        });
        filter
            .map(|filter| Self(filter.into()))
            .map_err(|why| format!("this is no jq filter: {}", why.unwrap_or_default()))
    }
}

impl Jq {
    /// The stack of a thread that calls [`Self::run_once`]. Dropping a value recurses as deep as a filter nested it.
    pub const STACK: usize = 256 << 20;

    /// Each of its outputs, however long they take.
    pub fn run(&self, input: &Json) -> impl Iterator<Item = Result<Json, String>> {
        self.outputs(input, None)
    }

    /// Its one output, from a thread that cannot wait for ever.
    pub fn run_once(&self, input: &Json) -> Result<Json, String> {
        let budget = Budget::for_input(input.as_str().len());
        let outputs = || self.outputs(input, Some(&budget)).take(2).collect::<Result<Vec<_>, _>>();
        let outputs = panic::catch_unwind(AssertUnwindSafe(outputs))
            .map_err(|cause| cause.downcast_ref().map_or("the filter crashed".into(), Overrun::to_string))??;
        match &outputs[..] {
            // Merely passing through jaq changes `-0` and a repeated key.
            [body] if body != input && written(&read(input)).as_ref() == Ok(body) => Ok(input.clone()),
            [body] => Ok(body.clone()),
            [] => Err("the filter gave no body".into()),
            _ => Err("the filter gave more than one body".into()),
        }
    }

    fn outputs<'a>(
        &'a self,
        input: &Json,
        budget: Option<&'a Budget>,
    ) -> impl Iterator<Item = Result<Json, String>> + use<'a> {
        let input = read(input);
        let outputs = self.0.id.run((Ctx::<Metered>::new(Meter { terms: &self.0.lut, budget }, Vars::new([])), input));
        outputs.map(|output| match output {
            Ok(value) => written(&value),
            Err(exception) => Err(exception
                .get_err()
                .map_or_else(|_| "it halted".into(), |error| text::clip(&error.to_string(), 200))),
        })
    }
}

fn read(json: &Json) -> Val {
    jaq_json::read::parse_single(json.as_bytes()).unwrap_or_default()
}

fn written(value: &Val) -> Result<Json, String> {
    Json::parse(value.to_string()).map_err(|error| format!("its result is not JSON: {error}"))
}
