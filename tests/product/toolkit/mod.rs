//! From an archive of captures to a server: `coverage`, `--exact`, `extract`, mirrored files and C# types.

mod coverage;
mod csharp;
mod exact;
mod extract;
mod files;
mod outputs;
mod traffic;
