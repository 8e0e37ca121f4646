//! `application/x-www-form-urlencoded`. A repeated field is an array.

use serde_json::{Map, Value};

use crate::{
    decode::Fault,
    model::{Json, Layer},
};

/// A value that is not UTF-8 is tagged as bytes.
pub fn read(text: &[u8]) -> Map<String, Value> {
    let mut fields = Map::new();
    let written = text.split(|&byte| byte == b'&').filter(|field| !field.is_empty());
    for ((name, value), written) in form_urlencoded::parse(text).zip(written) {
        let is_lossy = value.contains(char::REPLACEMENT_CHARACTER);
        let value = if is_lossy { exact_value(written) } else { value.into() };
        match fields.entry(name).or_insert(Value::Null) {
            first @ Value::Null => *first = value,
            Value::Array(values) => values.push(value),
            second => *second = vec![second.take(), value].into(),
        }
    }
    fields
}

fn exact_value(field: &[u8]) -> Value {
    let value = field.iter().skip_while(|&&byte| byte != b'=').skip(1);
    let spaced: Vec<u8> = value.map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    let bytes: Vec<u8> = percent_encoding::percent_decode(&spaced).collect();
    str::from_utf8(&bytes).map_or_else(|_| Json::binary(&bytes).value(), Value::from)
}

pub fn write(value: &Value) -> Result<String, Fault> {
    let fields = value.as_object().ok_or_else(|| Fault::new(Layer::Form, "a form must be an object"))?;
    let (mut pairs, escape) = (Vec::new(), |bytes: &[u8]| form_urlencoded::byte_serialize(bytes).collect::<String>());
    for (name, value) in fields {
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let text = || value.as_str().map_or_else(|| value.to_string(), str::to_owned).into_bytes();
            pairs.push([escape(name.as_bytes()), escape(&Json::untag_binary(value).unwrap_or_else(text))].join("="));
        }
    }
    Ok(pairs.join("&"))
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
