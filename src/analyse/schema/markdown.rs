//! Writes a schema as a Markdown reference: each message with its fields, their types and how often they come.

use super::collect_message_shapes::{Schema, example_values, type_names};
use crate::{
    analyse::{
        scrubbed_quotes::Quoter,
        shapes_by_message::MessageShape,
        value_shape::{ShapeStep, ValueShape},
    },
    model::text,
};

/// How many columns of an example value are shown.
const MAX_EXAMPLE_COLUMNS: usize = 60;

impl Schema {
    /// The whole schema as one Markdown page.
    pub fn markdown(&self) -> String {
        let mut quoter = self.quoter();
        let mut messages = self.shapes.messages();
        messages.sort_by_key(|message| (&message.protocol, &message.name, message.dir, message.is_ack));

        let total = text::pluralize(messages.iter().map(|message| message.body.count()).sum(), "message");
        let examples = if self.keep_secrets { "**Examples are not scrubbed.**" } else { "Examples are scrubbed." };
        let mut page = format!(
            "# The protocol as observed\n\nDrawn from {total}. {examples}\n\nIn a field's path, `*` is each element \
             of an array, or each value of a map that is keyed by ids. \"Present\" counts the objects that have it.\n\n\
             ## A typical session\n\n{}",
            self.typical_session.diagram(&self.shapes, &quoter)
        );

        for same_protocol in messages.chunk_by(|one, other| one.protocol == other.protocol) {
            page += &format!("\n## {}\n", code_span(same_protocol[0].protocol.as_str()));
            for same_name in same_protocol.chunk_by(|one, other| one.name == other.name) {
                page += &format!("\n### {}\n", code_span(&quoter.message_name(same_name[0])));
                for message in same_name {
                    write_message(message, &mut quoter, &mut page);
                }
            }
        }
        page
    }
}

/// Appends a message's caption and its table of fields.
fn write_message(message: &MessageShape, quoter: &mut Quoter, page: &mut String) {
    let seen = text::pluralize(message.body.count(), "time");
    *page += &format!("\n**{} {}**, seen {seen}\n\n", message.dir.arrow(), message.role());
    *page += "| Field | Type | Present | Example |\n|---|---|---|---|\n";
    FieldTable { quoter, path: Vec::new(), page }.write_rows(&message.body, "");
}

/// Writes the rows of one message's table.
struct FieldTable<'a, 'q> {
    quoter: &'a mut Quoter<'q>,
    path: Vec<ShapeStep>,
    page: &'a mut String,
}

impl FieldTable<'_, '_> {
    /// Appends the row for the current path, and then those for all that is within it.
    fn write_rows(&mut self, shape: &ValueShape, presence: &str) {
        let location =
            if self.path.is_empty() { "(body)".into() } else { table_cell(&self.quoter.pointer(&self.path)) };
        let types = type_names(shape).join(" or ");
        let values = example_values(self.quoter, shape, &self.path);
        let examples: Vec<String> =
            values.iter().map(|value| table_cell(&text::clip(value.as_str(), MAX_EXAMPLE_COLUMNS))).collect();
        *self.page += &format!("| {location} | {types} | {presence} | {} |\n", examples.join(", "));

        if let Some(items) = &shape.items {
            self.write_inner_rows(ShapeStep::Items, items, "");
        }
        let objects = shape.object_count();
        for field in shape.fields_in_order() {
            let presence = format!("{}% ({} of {objects})", field.count * 100 / objects, field.count);
            self.write_inner_rows(ShapeStep::Field(field.name.clone()), &field.shape, &presence);
        }
        if let Some(map_values) = &shape.map_values {
            self.write_inner_rows(shape.map_values_step(), map_values, "");
        }
    }

    fn write_inner_rows(&mut self, step: ShapeStep, shape: &ValueShape, presence: &str) {
        self.path.push(step);
        self.write_rows(shape, presence);
        self.path.pop();
    }
}

/// Puts captured text in a Markdown code span, in which nothing is markup.
fn code_span(text: &str) -> String {
    let text = text::printable(text);
    let most_backticks = text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(most_backticks + 1);
    let padding = if most_backticks > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// A code span for a table. Its bars are escaped, because a table is cut at each bar before its code spans are read.
pub(in crate::analyse) fn table_cell(text: &str) -> String {
    code_span(text).replace("\\|", "\\\u{200b}|").replace('|', "\\|")
}
