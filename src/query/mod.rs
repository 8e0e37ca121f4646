//! The query language: one parser and one matcher for search, export, the inspector and rules.

mod early_match;
mod expression;
mod field;
mod field_value;
pub mod jq;
mod number;
mod parser;
mod path;
mod pattern;
mod selector;
mod term;
#[cfg(test)]
mod tests;
mod value_comparison;

pub use field::{GroupKey, QueryField, RecordState};
pub use parser::QueryError;
pub use path::{parse_path_argument, quote};
pub use selector::Query;
