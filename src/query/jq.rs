//! jq filters, through jaq.

use std::{str::FromStr, sync::Arc};

use jaq_core::{
    Compiler, Ctx, Filter, Vars,
    data::JustLut,
    load::{self, Arena, File, Loader},
};
use jaq_json::Val;

use crate::model::{Json, text};

#[derive(Clone)]
pub struct Jq(Arc<Filter<JustLut<Val>>>);

impl FromStr for Jq {
    type Err = String;

    fn from_str(code: &str) -> Result<Self, String> {
        let expected = |what: &str, found: &str| match found {
            "" => format!("expected {what} at its end"),
            _ => format!("expected {what} at {:?}", text::clip(found, 30)),
        };
        let arena = Arena::default();
        let loader = Loader::new(jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()));
        let modules = loader.load(&arena, File { code, path: () }).map_err(|errors| {
            errors.into_iter().find_map(|(_, error)| match error {
                load::Error::Lex(errors) => errors.first().map(|(what, found)| expected(what.as_str(), found)),
                load::Error::Parse(errors) => errors.first().map(|(what, found)| expected(what.as_str(), found)),
                load::Error::Io(errors) => errors.first().map(|(path, _)| format!("it cannot import {path}")),
            })
        });
        let filter = modules.and_then(|modules| {
            let compiler =
                Compiler::default().with_funs(jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs()));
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
    /// Each of its outputs.
    pub fn run(&self, input: &Json) -> impl Iterator<Item = Result<Json, String>> {
        let input = jaq_json::read::parse_single(input.as_bytes()).unwrap_or_default();
        let outputs = self.0.id.run((Ctx::<JustLut<Val>>::new(&self.0.lut, Vars::new([])), input));
        outputs.map(|output| match output {
            Ok(value) => Json::parse(value.to_string()).map_err(|error| format!("its result is not JSON: {error}")),
            Err(exception) => Err(exception
                .get_err()
                .map_or_else(|_| "it halted".into(), |error| text::clip(&error.to_string(), 200))),
        })
    }
}
