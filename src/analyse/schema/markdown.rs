//! A reference for people: each message with its fields, their types and how often they come.

use super::{Schema, examples, type_names};
use crate::{
    analyse::{
        example::{Quoter, Step},
        value_shape::ValueShape,
    },
    model::text,
};

/// How many columns of an example are shown.
const SHOWN: usize = 60;

impl Schema {
    pub fn markdown(&self) -> String {
        let (mut quoter, mut messages) = (self.quoter(), self.shapes.messages());
        messages.sort_by_key(|message| (&message.protocol, &message.name, message.dir, message.is_ack));
        let total = text::pluralize(messages.iter().map(|message| message.body.count()).sum(), "message");
        let examples = if self.keep_secrets { "**Examples are not scrubbed.**" } else { "Examples are scrubbed." };
        let mut page = format!(
            "# The protocol as observed\n\nDrawn from {total}. {examples}\n\nIn a field's path, `*` is each element \
             of an array, or each value of a map that is keyed by ids. \"Present\" counts the objects that have it.\n\n\
             ## A typical session\n\n{}",
            self.outline.diagram(&self.shapes, &quoter)
        );
        for of_protocol in messages.chunk_by(|one, other| one.protocol == other.protocol) {
            page += &format!("\n## {}\n", code(of_protocol[0].protocol.as_str()));
            for of_name in of_protocol.chunk_by(|one, other| one.name == other.name) {
                page += &format!("\n### {}\n", code(&quoter.name(of_name[0])));
                for message in of_name {
                    let (role, seen) = (message.role(), text::pluralize(message.body.count(), "time"));
                    page += &format!("\n**{} {role}**, seen {seen}\n\n", message.dir.arrow());
                    page += "| Field | Type | Present | Example |\n|---|---|---|---|\n";
                    Table { quoter: &mut quoter, path: Vec::new(), page: &mut page }.rows(&message.body, "");
                }
            }
        }
        page
    }
}

struct Table<'a, 'b> {
    quoter: &'a mut Quoter<'b>,
    path: Vec<Step>,
    page: &'a mut String,
}

impl Table<'_, '_> {
    fn rows(&mut self, slot: &ValueShape, presence: &str) {
        let field = if self.path.is_empty() { "(body)".into() } else { cell(&self.quoter.pointer(&self.path)) };
        let examples = examples(self.quoter, slot, &self.path);
        let examples: Vec<String> = examples.iter().map(|value| cell(&text::clip(value.as_str(), SHOWN))).collect();
        let types = type_names(slot).join(" or ");
        *self.page += &format!("| {field} | {types} | {presence} | {} |\n", examples.join(", "));
        if let Some(items) = &slot.items {
            self.within(Step::Items, items, "");
        }
        for field in slot.fields_in_order() {
            let presence = format!("{}% ({} of {})", field.count * 100 / slot.objects(), field.count, slot.objects());
            self.within(Step::Key(field.name.clone()), &field.slot, &presence);
        }
        if let Some(entries) = &slot.entries {
            self.within(Step::Entries { all: slot.is_map }, entries, "");
        }
    }

    fn within(&mut self, step: Step, slot: &ValueShape, presence: &str) {
        self.path.push(step);
        self.rows(slot, presence);
        self.path.pop();
    }
}

/// Captured text as a code span, in which nothing is markup.
fn code(text: &str) -> String {
    let text = text::printable(text);
    let longest = text.split(|found| found != '`').map(str::len).max().unwrap_or_default();
    let (fence, gap) = ("`".repeat(longest + 1), if longest > 0 || text.is_empty() { " " } else { "" });
    format!("{fence}{gap}{text}{gap}{fence}")
}

/// A table is cut at each bar before its code spans are read.
fn cell(text: &str) -> String {
    code(text).replace("\\|", "\\\u{200b}|").replace('|', "\\|")
}
