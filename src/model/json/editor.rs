//! Makes a changed copy of JSON text: replaces values, renames keys, and adds or removes members.
//! All else keeps its bytes.

use super::{
    members::JsonMember,
    owned::{Json, needs_escapes},
    value_ref::JsonRef,
};
use crate::model::replace_text_ranges::Splice;

/// Edits one JSON value. The text is copied only if something is edited.
///
/// Whatever is edited must have been read from that value. Edits must come in text order, and none may lie within
/// another.
pub struct JsonEditor<'a> {
    root: JsonRef<'a>,
    splice: Splice<'a>,
}

impl<'a> JsonEditor<'a> {
    pub fn new(root: JsonRef<'a>) -> Self {
        Self { root, splice: Splice::new(root.text()) }
    }

    /// Puts `new` in place of the value `old`.
    pub fn replace(&mut self, old: JsonRef, new: &Json) {
        self.splice.replace_range(self.root.span_of(old), &[new.as_str()]);
    }

    /// Puts a string with the given content in place of the value `old`.
    pub fn replace_with_string(&mut self, old: JsonRef, content: &str) {
        if needs_escapes(content) {
            self.replace(old, &Json::from_serialize(content));
        } else {
            self.splice.replace_range(self.root.span_of(old), &["\"", content, "\""]);
        }
    }

    /// Puts `number`, which must be valid as JSON, in place of the value `old`.
    pub(crate) fn replace_with_number(&mut self, old: JsonRef, number: &str) {
        self.splice.replace_range(self.root.span_of(old), &[number]);
    }

    /// Gives an object's key another name. The entry keeps its position and its value.
    pub fn rename_key(&mut self, key: JsonRef, name: &str) {
        self.replace_with_string(key, name);
    }

    /// Adds `item` to `array`, before the items that it has.
    pub fn prepend_item(&mut self, array: JsonRef, item: &Json) {
        let inside = self.root.span_of(array).start + "[".len();
        let separator = if array.text() == "[]" { "" } else { "," };
        self.splice.replace_range(inside..inside, &[item.as_str(), separator]);
    }

    /// Removes an item from its array or an entry from its object, along with one comma.
    pub fn remove(&mut self, member: JsonMember) {
        let bytes = self.root.text().as_bytes();
        let mut start = self.root.span_of(member.key.unwrap_or(member.value)).start;
        let mut end = self.root.span_of(member.value).end;

        // The comma before it may have gone with the previous member.
        if start > self.splice.copied_to() && bytes[start - 1] == b',' {
            start -= 1;
        } else if bytes[end] == b',' {
            end += 1;
        }
        self.splice.replace_range(start..end, &[]);
    }

    /// Returns the edited value, or `None` if nothing was edited.
    pub fn finish(self) -> Option<Json> {
        self.splice.finish().map(Json::from_compact_unchecked)
    }
}

impl Json {
    /// A copy with `new` in place of `old`, which must have been read from this text. [`JsonEditor`] makes several
    /// edits in one copy.
    pub fn replace(&self, old: JsonRef, new: &Json) -> Self {
        let mut editor = JsonEditor::new(self.node());
        editor.replace(old, new);
        editor.finish().expect("a value was replaced")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    #[test]
    fn what_is_not_edited_keeps_its_bytes() {
        let json = Json::parse(r#"{"a":1.50,"b":[true,"x"],"a":null,"c":1e3}"#).unwrap();
        assert_eq!(JsonEditor::new(json.node()).finish(), None);

        let members = json.node().members();
        let items = members[1].value.members();
        let mut editor = JsonEditor::new(json.node());
        editor.rename_key(members[0].key.unwrap(), "say \"a\"");
        editor.prepend_item(members[1].value, &JsonRef::NULL.into());
        editor.replace_with_number(items[0].value, "7");
        editor.replace_with_string(items[1].value, "進");
        editor.remove(members[2]);
        assert_eq!(editor.finish().unwrap().as_str(), r#"{"say \"a\"":1.50,"b":[null,7,"進"],"c":1e3}"#);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn removing_any_members_leaves_the_others(values in prop::collection::vec((any_json(), any::<bool>()), 0..6)) {
            let as_array = |entries: Vec<(String, Json)>| Json::array(entries.into_iter().map(|(_, value)| value));
            type Builder = fn(Vec<(String, Json)>) -> Json;
            let builders: [Builder; 2] = [as_array, Json::object];
            for build in builders {
                let mut all = Vec::new();
                let mut kept = Vec::new();
                for (position, (value, is_removed)) in values.iter().enumerate() {
                    let entry = (position.to_string(), Json::from_serialize(value));
                    if !is_removed {
                        kept.push(entry.clone());
                    }
                    all.push(entry);
                }

                let json = build(all);
                let mut editor = JsonEditor::new(json.node());
                for (member, (_, is_removed)) in json.node().members().into_iter().zip(&values) {
                    if *is_removed {
                        editor.remove(member);
                    }
                }
                let edited = editor.finish().unwrap_or(json.clone());
                prop_assert_eq!(Json::parse(edited.to_string()).unwrap(), build(kept));
            }
        }
    }
}
