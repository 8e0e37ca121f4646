//! Adds what one body shows to its message's [`ValueShape`], in a single pass over the JSON text.

use std::sync::Arc;

use super::{
    id_detection::is_id,
    quotable_records::Example,
    value_shape::{FieldShape, MAX_FIELDS, ValueShape},
};
use crate::model::{Body, Json, JsonScanner, JsonType, NumberForm, Record};

/// Adds the body of `record` to `shape`. `order` is the record's position among all that were read.
pub(super) fn add_body(shape: &mut ValueShape, record: &Record, order: u64) {
    let no_bytes;
    let body = if record.body == Body::Bytes {
        // The shape of bytes does not depend on their content.
        no_bytes = Json::binary(&[]);
        no_bytes.node()
    } else {
        record.node()
    };
    BodyReader { scanner: body.tokens(), text: body.text().as_bytes(), record, order, example: None }.add_value(shape);
}

struct BodyReader<'a> {
    scanner: JsonScanner<'a>,
    /// The body that `scanner` reads.
    text: &'a [u8],
    record: &'a Record,
    order: u64,
    /// The copy of `record`, which is made only once the record has shown something new.
    example: Option<Arc<Example>>,
}

impl BodyReader<'_> {
    fn example(&mut self) -> Arc<Example> {
        self.example.get_or_insert_with(|| Example::new(self.record, self.order)).clone()
    }

    fn add_value(&mut self, shape: &mut ValueShape) {
        let json_type = self.scanner.peek_type();
        let tally = &mut shape.by_type[json_type as usize];
        tally.count += 1;
        if tally.count == 1 {
            tally.first = Some(self.example());
        }

        match json_type {
            JsonType::Object => self.add_object(shape),
            JsonType::Array => self.add_array(shape),
            JsonType::Number => self.add_number(shape),
            JsonType::Null | JsonType::Bool | JsonType::String => self.scanner.skip_value(),
        }
    }

    #[inline(always)]
    fn add_number(&mut self, shape: &mut ValueShape) {
        let start = self.scanner.position();
        match self.scanner.skip_number() {
            NumberForm::Integer => shape.numbers.add_integer(&self.text[start..self.scanner.position()]),
            NumberForm::Decimal => shape.numbers.has_fractions = true,
        }
    }

    fn add_array(&mut self, shape: &mut ValueShape) {
        let mut has_item = self.scanner.enter_container();
        while has_item {
            self.add_value(shape.items.get_or_insert_default());
            has_item = self.scanner.next_member();
        }
    }

    fn add_object(&mut self, shape: &mut ValueShape) {
        let object_number = shape.object_count();
        let mut previous_field = None;
        let mut keys = 0;
        let mut required_fields = 0;

        let mut has_entry = self.scanner.enter_container();
        while has_entry {
            keys += 1;
            if let Some(position) = self.read_key(shape, previous_field) {
                let field = &mut shape.fields[position];
                // A key may come twice in one object.
                if field.last_object != object_number {
                    field.last_object = object_number;
                    field.count += 1;
                    required_fields += usize::from(field.is_required());
                }
                self.add_value(&mut field.shape);
                previous_field = Some(position);
            } else {
                self.add_value(shape.map_values.get_or_insert_default());
            }
            has_entry = self.scanner.next_member();
        }

        shape.has_other_than_one_key |= keys != 1;
        if required_fields < shape.required_fields {
            shape.required_fields = required_fields;
            for field in &mut shape.fields {
                if field.is_required() && field.last_object != object_number {
                    field.first_absence = Some(self.example());
                }
            }
        }
    }

    /// Reads a key, and returns the position of its field, or `None` if the key is an id.
    ///
    /// Keys mostly come in the same order as last time, and a right guess needs no search and no hash.
    fn read_key(&mut self, shape: &mut ValueShape, previous_field: Option<usize>) -> Option<usize> {
        // A shape that became a map within this object has lost its fields.
        let previous_field = previous_field.filter(|_| !shape.is_map);
        let guess = match previous_field {
            Some(previous) => shape.fields[previous].likely_next_field,
            None => shape.likely_first_field,
        };
        if let Some(field) = shape.fields.get(guess)
            && self.scanner.skip_key_if(&field.quoted_key)
        {
            return Some(guess);
        }

        let position = self.read_unexpected_key(shape)?;
        match previous_field {
            Some(previous) => shape.fields[previous].likely_next_field = position,
            None => shape.likely_first_field = position,
        }
        Some(position)
    }

    /// Reads a key, and finds or adds its field. Returns the field's position, or `None` if the key is an id.
    fn read_unexpected_key(&mut self, shape: &mut ValueShape) -> Option<usize> {
        let offset = self.scanner.position();
        let key = self.scanner.read_key();
        let quoted_key = key.text();
        if let Some(&position) = shape.field_positions.get(quoted_key) {
            return Some(position);
        }
        let unquoted_key = &quoted_key[1..quoted_key.len() - 1];
        if shape.is_map || is_id(unquoted_key) {
            let has_leading_zero = unquoted_key.len() > 1 && unquoted_key.starts_with('0');
            shape.has_text_ids = shape.has_text_ids || has_leading_zero || unquoted_key.parse::<i64>().is_err();
            return None;
        }
        if shape.fields.len() == MAX_FIELDS {
            shape.convert_to_map();
            return None;
        }

        // A key that is new after the first object was absent from that one.
        let first_absence = if shape.object_count() > 1 { shape.first_object().cloned() } else { None };
        Some(shape.add_field(FieldShape {
            name: key.as_str().unwrap_or_default().into_owned(),
            quoted_key: quoted_key.into(),
            first_seen_at: (self.order, offset),
            first_absence,
            ..FieldShape::default()
        }))
    }
}
