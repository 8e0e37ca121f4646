//! JSON kept as compact text, which is read and edited in place without building a tree.
//!
//! `compact` checks text from outside and makes it a [`Json`]. Everything else assumes valid text and finds its way
//! through it with the one [`JsonScanner`]. [`JsonEditor`] makes changed copies.

mod compact;
mod editor;
mod members;
mod owned;
mod pretty;
mod scanner;
mod split_keeping_whitespace;
mod value_ref;

pub use compact::JsonError;
pub use editor::JsonEditor;
pub use members::JsonMember;
pub use owned::Json;
pub(crate) use scanner::NumberForm;
pub use scanner::{JsonScanner, JsonToken};
pub(crate) use split_keeping_whitespace::SpacedValue;
pub use value_ref::{JsonRef, JsonType};
