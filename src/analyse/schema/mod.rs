//! Describes a protocol as it was observed: as JSON Schema and C# for programs, and as Markdown for people.

mod csharp;
mod diagram;
mod json;
mod markdown;
mod observed;

pub use csharp::CSharpNamespace;
pub use json::SCHEMA_FILE_SUFFIX;
pub(super) use markdown::table_cell;
pub use observed::Schema;
