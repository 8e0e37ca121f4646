//! The query language: one parser and one matcher for search, export, the inspector and rules.

mod body_path_syntax;
mod expression;
mod field;
mod field_value;
pub mod jq;
mod match_before_body;
mod number_comparison;
mod parser;
mod pattern;
mod selector;
mod term;
#[cfg(test)]
mod tests;
mod value_comparison;

pub use body_path_syntax::{parse_path_argument, quote};
pub use field::{GroupKey, QueryField, RecordState};
pub use parser::QueryError;
pub use selector::Query;
