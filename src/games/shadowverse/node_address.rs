//! Finds and replaces `node_server_url`, by which an API response sends the client to a battle node.

use serde_json::Value;

use super::{api, envelope::LETTERS_IN_FIRST_BLOCK};
use crate::{
    decode::layers::json_rewrite,
    model::{Authority, Dir, HttpHead, Json, Record},
};

pub(super) const NODE_URL_FIELD: &str = "node_server_url";

/// Returns the address to put in the place of a battle node's, or `None` to leave it.
type ReplaceAddress<'a> = dyn FnMut(&Authority) -> Option<Authority> + 'a;

/// Whether a request's head looks like an API call's. A server needs the `SID` or `UDID` header to encrypt its
/// response, and the paths are for a script that sends neither.
pub(super) fn resembles_call(request: &HttpHead) -> bool {
    request.method == "POST"
        && (["/shadowverse/", "do_matching", "open_room/"].iter().any(|part| request.path().contains(part))
            || ["SID", "UDID"].iter().any(|name| request.header(name).is_some()))
}

/// Whether a response's payload may have a `node_server_url`. This needs no IV.
pub(super) fn may_name_node(payload: &[u8]) -> bool {
    // If it is the first key of all, it starts in the block that only the IV decrypts.
    let end_of_key = &NODE_URL_FIELD.as_bytes()[LETTERS_IN_FIRST_BLOCK..];
    memchr::memmem::find(&api::decrypt_without_iv(payload), end_of_key).is_some()
}

/// Returns a response's body with each battle node's address replaced, or `None` if none was.
pub(super) fn replace_node_addresses(response: &Record, replace: &mut ReplaceAddress) -> Option<Value> {
    let json = response.body.json()?;
    if response.dir != Dir::Down || !json.as_str().contains(NODE_URL_FIELD) {
        return None;
    }
    let mut body = json.value();
    if replace_in_value(&mut body, replace) { Some(body) } else { None }
}

/// Replaces the addresses at any depth of `value`. Returns whether it replaced any.
fn replace_in_value(value: &mut Value, replace: &mut ReplaceAddress) -> bool {
    let mut is_changed = false;
    match value {
        Value::Array(items) => {
            for item in items {
                is_changed |= replace_in_value(item, replace);
            }
        }
        Value::Object(entries) => {
            for (key, value) in entries {
                is_changed |= match value {
                    Value::String(url) if key == NODE_URL_FIELD => replace_in_url(url, replace),
                    _ => replace_in_value(value, replace),
                };
            }
        }
        // Recovery data is JSON inside a string.
        Value::String(text) if text.contains(NODE_URL_FIELD) => {
            let Ok(old) = Json::parse(text.clone()) else { return false };
            let mut inner = old.value();
            if replace_in_value(&mut inner, replace) {
                *text = json_rewrite::rewrite(text, &json_rewrite::restore(&old, &Json::from_serialize(&inner)));
                is_changed = true;
            }
        }
        _ => {}
    }
    is_changed
}

/// Replaces a URL's host and port, and keeps any scheme and path. Returns whether it replaced them.
fn replace_in_url(url: &mut String, replace: &mut ReplaceAddress) -> bool {
    let start = url.find("://").map_or(0, |scheme_end| scheme_end + "://".len());
    let end = url[start..].find(['/', '?']).map_or(url.len(), |length| start + length);
    let Ok(address) = url[start..end].parse() else { return false };
    let Some(new_address) = replace(&address) else { return false };
    url.replace_range(start..end, &new_address.to_string());
    true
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
