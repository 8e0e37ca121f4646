//! Adds one body to its [`Slot`], in a single pass over the compact text.

use super::{
    example::{Example, Sample},
    value_shape::{FIELDS, FieldShape, ValueShape, is_id},
};
use crate::model::{Body, JsonType, Record, string_end};

pub(super) fn walk(slot: &mut ValueShape, record: &Record, order: u64) {
    let text = if record.body == Body::Bytes { r#"{"$bin":""}"# } else { record.node().text() };
    Walker { text, at: 0, record, order, example: None }.value(slot);
}

struct Walker<'a> {
    text: &'a str,
    at: usize,
    record: &'a Record,
    order: u64,
    /// A record is copied only once it has shown something new.
    example: Option<Example>,
}

impl Walker<'_> {
    fn example(&mut self) -> Option<Example> {
        Some(self.example.get_or_insert_with(|| Sample::of(self.record, self.order)).clone())
    }

    fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or_default()
    }

    /// Steps over a comma or a closing bracket, and says whether another member follows.
    fn more(&mut self) -> bool {
        let is_comma = self.peek() == b',';
        self.at += 1;
        is_comma
    }

    /// Steps over an opening bracket, and over the closing one too if that is all there is.
    fn enter(&mut self) -> bool {
        self.at += 1;
        let is_empty = matches!(self.peek(), b']' | b'}');
        self.at += usize::from(is_empty);
        !is_empty
    }

    fn value(&mut self, slot: &mut ValueShape) {
        let (shape, length) = match self.peek() {
            b'{' => (JsonType::Object, 0),
            b'[' => (JsonType::Array, 0),
            b'"' => (JsonType::String, string_end(self.text.as_bytes(), self.at) - self.at),
            b't' => (JsonType::Bool, 4),
            b'f' => (JsonType::Bool, 5),
            b'n' => (JsonType::Null, 4),
            _ => (JsonType::Number, 1),
        };
        self.at += length;
        let seen = &mut slot.seen[shape as usize];
        seen.count += 1;
        if seen.count == 1 {
            seen.first = self.example();
        }
        match shape {
            JsonType::Object => self.object(slot),
            JsonType::Array => self.array(slot),
            JsonType::Number => self.rest_of_number(slot),
            _ => {}
        }
    }

    fn rest_of_number(&mut self, slot: &mut ValueShape) {
        loop {
            match self.peek() {
                b'0'..=b'9' => {}
                b'.' | b'e' | b'E' | b'+' | b'-' => slot.has_fractions = true,
                _ => return,
            }
            self.at += 1;
        }
    }

    fn array(&mut self, slot: &mut ValueShape) {
        let mut more = self.enter();
        while more {
            self.value(slot.items.get_or_insert_default());
            more = self.more();
        }
    }

    fn object(&mut self, slot: &mut ValueShape) {
        let number = slot.objects();
        let (mut previous, mut keys, mut constant) = (None, 0, 0);
        let mut more = self.enter();
        while more {
            keys += 1;
            match self.key(slot, previous) {
                Some(position) => {
                    let field = &mut slot.fields[position];
                    // A key may come twice in one object.
                    if std::mem::replace(&mut field.last_object, number) != number {
                        field.count += 1;
                        constant += usize::from(field.absent.is_none());
                    }
                    self.value(&mut field.slot);
                    previous = Some(position);
                }
                None => self.value(slot.entries.get_or_insert_default()),
            }
            more = self.more();
        }
        slot.is_wide |= keys != 1;
        if constant < slot.constant {
            slot.constant = constant;
            for field in slot.fields.iter_mut().filter(|field| field.absent.is_none() && field.last_object != number) {
                field.absent = self.example();
            }
        }
    }

    /// Steps over a key, and gives its field unless it is an id. Keys mostly come in the order of last
    /// time, and a right guess needs no search and no hash.
    fn key(&mut self, slot: &mut ValueShape, previous: Option<usize>) -> Option<usize> {
        let previous = previous.filter(|_| !slot.is_map);
        let guess = previous.map_or(slot.first, |position| slot.fields[position].next);
        let (bytes, start) = (self.text.as_bytes(), self.at);
        if let Some(field) = slot.fields.get(guess)
            && bytes[start..].starts_with(field.token.as_bytes())
        {
            self.at += field.token.len();
            return Some(guess);
        }
        self.at = string_end(bytes, start) + 1;
        let (token, quoted) = (&self.text[start..self.at], &self.text[start..self.at - 1]);
        let position = match slot.positions.get(token) {
            Some(&position) => position,
            None if slot.is_map || is_id(&quoted[1..quoted.len() - 1]) => return None,
            None if slot.fields.len() == FIELDS => {
                slot.make_map();
                return None;
            }
            None => {
                let absent = slot.of(JsonType::Object).first.clone().filter(|_| slot.objects() > 1);
                let name = serde_json::from_str(quoted).unwrap_or_default();
                slot.add_field(FieldShape {
                    name,
                    token: token.into(),
                    origin: (self.order, start),
                    absent,
                    ..FieldShape::default()
                })
            }
        };
        match previous {
            Some(previous) => slot.fields[previous].next = position,
            None => slot.first = position,
        }
        Some(position)
    }
}
