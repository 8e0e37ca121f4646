//! Adds one body to its [`Slot`], in a single pass over the compact text.

use super::{
    example::{Example, Sample},
    value_shape::{FIELDS, FieldShape, ValueShape, is_id},
};
use crate::model::{Body, Json, JsonScanner, JsonType, NumberForm, Record};

pub(super) fn walk(slot: &mut ValueShape, record: &Record, order: u64) {
    // The shape of bytes does not depend on their content.
    let no_bytes = if record.body == Body::Bytes { Some(Json::binary(&[])) } else { None };
    let body = no_bytes.as_ref().map_or(record.node(), Json::node);
    Walker { scanner: body.tokens(), record, order, example: None }.value(slot);
}

struct Walker<'a> {
    scanner: JsonScanner<'a>,
    record: &'a Record,
    order: u64,
    /// A record is copied only once it has shown something new.
    example: Option<Example>,
}

impl Walker<'_> {
    fn example(&mut self) -> Option<Example> {
        Some(self.example.get_or_insert_with(|| Sample::of(self.record, self.order)).clone())
    }

    fn value(&mut self, slot: &mut ValueShape) {
        let shape = self.scanner.peek_type();
        let seen = &mut slot.seen[shape as usize];
        seen.count += 1;
        if seen.count == 1 {
            seen.first = self.example();
        }
        match shape {
            JsonType::Object => self.object(slot),
            JsonType::Array => self.array(slot),
            JsonType::Number => slot.has_fractions |= self.scanner.skip_number() == NumberForm::Decimal,
            _ => self.scanner.skip_value(),
        }
    }

    fn array(&mut self, slot: &mut ValueShape) {
        let mut more = self.scanner.enter_container();
        while more {
            self.value(slot.items.get_or_insert_default());
            more = self.scanner.next_member();
        }
    }

    fn object(&mut self, slot: &mut ValueShape) {
        let number = slot.objects();
        let (mut previous, mut keys, mut constant) = (None, 0, 0);
        let mut more = self.scanner.enter_container();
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
            more = self.scanner.next_member();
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
        let start = self.scanner.position();
        if let Some(field) = slot.fields.get(guess)
            && self.scanner.skip_key_if(&field.token)
        {
            return Some(guess);
        }
        let key = self.scanner.read_key();
        let token = key.text();
        let position = match slot.positions.get(token) {
            Some(&position) => position,
            None if slot.is_map || is_id(&token[1..token.len() - 1]) => return None,
            None if slot.fields.len() == FIELDS => {
                slot.make_map();
                return None;
            }
            None => {
                let absent = slot.of(JsonType::Object).first.clone().filter(|_| slot.objects() > 1);
                let name = key.as_str().unwrap_or_default().into_owned();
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
