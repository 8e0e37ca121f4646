//! Describes a protocol as it was observed: as JSON Schema and C# for programs, and as Markdown for people.

mod collect_message_shapes;
mod csharp;
mod json_schema;
mod markdown;
mod sequence_diagram;

pub use collect_message_shapes::Schema;
pub use csharp::CSharpNamespace;
pub use json_schema::SCHEMA_FILE_SUFFIX;
pub(super) use markdown::table_cell;
