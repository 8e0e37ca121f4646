//! Walks every value of a record, through any nesting of formats, and shows each to a [`Visitor`].
//!
//! The same walk serves both to collect secrets and to replace them, so the two passes cannot disagree on what is
//! secret. Each file adds the methods of [`Walker`] for one format. A `walk_` method that returns an `Option` returns
//! the scrubbed form of its input, or `None` if nothing in it changed.

mod body_formats;
mod format_dispatch;
mod hex_and_base64;
mod html_tag_values;
mod http_head;
mod javascript_literals;
mod json;
mod key_value_text;
mod multipart;
mod nested_json;
mod percent;
mod protobuf_amf_xml_secrets;
mod record_metadata;
mod secret_table_columns;
mod secrets_in_key_names;
mod text;
mod token_formats;
mod url;
mod visitor;
mod walker;
mod xml;
mod xml_tree;

pub(crate) use visitor::Visitor;
pub(crate) use walker::Walker;
