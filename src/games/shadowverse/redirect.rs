//! `node_server_url`: where a response sends the client for its battle.

use serde_json::Value;

use super::api;
use crate::{
    decode::layers::json,
    model::{Authority, Dir, HttpHead, Json, Record},
};

pub(super) const NODE_URL_FIELD: &str = "node_server_url";

/// A server needs one of these headers to encrypt its answer, and the paths are for a script that sends none.
pub(super) fn resembles_call(request: &HttpHead) -> bool {
    request.method == "POST"
        && (["/shadowverse/", "do_matching", "open_room/"].iter().any(|part| request.path().contains(part))
            || ["SID", "UDID"].iter().any(|name| request.header(name).is_some()))
}

pub(super) fn may_name_node(payload: &[u8]) -> bool {
    // As the first key of all, it starts in the block that only the IV opens.
    let end = &NODE_URL_FIELD.as_bytes()[8..];
    memchr::memmem::find(&api::decrypt_without_iv(payload), end).is_some()
}

pub(super) fn replace_node_addresses(
    response: &Record,
    swap: &mut dyn FnMut(&Authority) -> Option<Authority>,
) -> Option<Value> {
    let json =
        response.body.json().filter(|json| response.dir == Dir::Down && json.as_str().contains(NODE_URL_FIELD))?;
    let mut body = json.value();
    replace_in_value(&mut body, swap).then_some(body)
}

fn replace_in_value(value: &mut Value, swap: &mut dyn FnMut(&Authority) -> Option<Authority>) -> bool {
    let mut swapped = false;
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| swapped |= replace_in_value(item, swap)),
        Value::Object(entries) => {
            for (key, value) in entries {
                swapped |= match value {
                    Value::String(url) if key == NODE_URL_FIELD => replace_in_url(url, swap).is_some(),
                    _ => replace_in_value(value, swap),
                };
            }
        }
        // Recovery data is JSON inside a string.
        Value::String(text) if text.contains(NODE_URL_FIELD) => {
            let Ok(old) = Json::parse(text.clone()) else { return false };
            let mut inner = old.value();
            if replace_in_value(&mut inner, swap) {
                *text = json::rewrite(text, &json::restore(&old, &Json::from_serialize(&inner)));
                swapped = true;
            }
        }
        _ => {}
    }
    swapped
}

/// Keeps any scheme and path.
fn replace_in_url(url: &mut String, swap: &mut dyn FnMut(&Authority) -> Option<Authority>) -> Option<()> {
    let start = url.find("://").map_or(0, |scheme| scheme + 3);
    let end = url[start..].find(['/', '?']).map_or(url.len(), |path| start + path);
    let ours = swap(&url[start..end].parse().ok()?)?;
    url.replace_range(start..end, &ours.to_string());
    Some(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn swaps_the_address_alone_at_any_depth() {
        let mut body = json!([{NODE_URL_FIELD: "node.test:3001/socket.io/"}, {NODE_URL_FIELD: ""}, r#"{"node_server_url":"[::1]:9"}"#]);
        assert!(replace_in_value(&mut body, &mut |node| Some(Authority::new("ours", node.port))));
        assert_eq!(
            body,
            json!([{NODE_URL_FIELD: "ours:3001/socket.io/"}, {NODE_URL_FIELD: ""}, r#"{"node_server_url":"ours:9"}"#])
        );
    }
}
