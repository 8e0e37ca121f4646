//! Writes a schema as one file of C# records, for System.Text.Json and MessagePack-CSharp. `docs/csharp.md` describes it.

mod names;
mod source_text;
mod types;

pub use names::CSharpNamespace;
