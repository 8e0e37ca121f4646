//! `application/x-www-form-urlencoded`. A repeated field is an array.

use serde_json::{Map, Value};

use crate::{decode::Fault, model::Layer};

pub fn read(text: &[u8]) -> Map<String, Value> {
    let mut fields = Map::new();
    for (name, value) in form_urlencoded::parse(text) {
        match fields.entry(name).or_insert(Value::Null) {
            first @ Value::Null => *first = value.into(),
            Value::Array(values) => values.push(value.into()),
            second => *second = vec![second.take(), value.into()].into(),
        }
    }
    fields
}

pub fn write(value: &Value) -> Result<String, Fault> {
    let fields = value.as_object().ok_or_else(|| Fault::new(Layer::Form, "a form must be an object"))?;
    let mut form = form_urlencoded::Serializer::new(String::new());
    for (name, value) in fields {
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            form.append_pair(name, &value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
    }
    Ok(form.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn goes_both_ways() {
        let text = "a=1&a=2&b=%E9%80%B2+x&c=";
        let form = Value::Object(read(text.as_bytes()));
        assert_eq!(form.to_string(), r#"{"a":["1","2"],"b":"進 x","c":""}"#);
        assert_eq!(write(&form).unwrap(), text);
    }
}
