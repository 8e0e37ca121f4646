//! One-line summaries of Supercell messages, and explanations of their values.

use super::{
    frame,
    message::{self, field},
    message_names, rc4,
};
use crate::{
    model::{JsonRef, Record, text},
    present::Presenter,
};

pub(super) struct SupercellPresenter;

impl Presenter for SupercellPresenter {
    fn summary(&self, record: &Record) -> Option<String> {
        let body = record.node();
        let Some(base64) = body.get("payload").and_then(|payload| payload.get("$bin")) else {
            return record.undecoded.as_ref().map(ToString::to_string);
        };
        let id = message::id(record)?;
        if matches!(id, frame::KEEP_ALIVE | frame::KEEP_ALIVE_SERVER) {
            return Some(String::new());
        }

        let has_fields = body.get("fields").is_some_and(|fields| fields.text() != "{}");
        if has_fields
            && record.undecoded.is_none()
            && let Some(summary) = summarize_fields(record, id)
        {
            return Some(summary.trim_end().into());
        }
        let payload_bytes = base64.text().trim_matches(['"', '=']).len() * 3 / 4;
        Some(text::format_size(payload_bytes as u64))
    }

    fn explain(&self, record: &Record, path: &[&str], value: JsonRef) -> Option<String> {
        let meaning = match path {
            ["id"] => message_names::message_name(value.as_integer()?.try_into().ok()?)?,
            ["payload"] => "the decrypted message",
            ["trailing"] => match message::id(record)? {
                frame::END_CLIENT_TURN => "the commands, which have no lengths",
                frame::OWN_HOME_DATA => "the avatar's data",
                _ => "bytes past the known layout",
            },
            ["fields", "code"] => message_names::login_failure(value.as_integer()?)?,
            ["fields", "method"] => nonce_method_name(value.as_integer()),
            ["fields", "seed"] => "scrambles the server's random bytes into the RC4 nonce",
            ["fields", "checksum"] => "of the client's game state; the server's must agree",
            ["fields", "content_hash"] => "of the game's data files",
            _ => return None,
        };
        Some(meaning.into())
    }
}

/// Returns `None` for a message whose fields say nothing worth a summary.
fn summarize_fields(record: &Record, id: u16) -> Option<String> {
    let show =
        |name| field(record, name).and_then(JsonRef::scalar_text).filter(|value| value != "null").unwrap_or_default();
    let version = || format!("version {}.{}.{}", show("major"), show("minor"), show("build"));
    Some(match id {
        frame::CLIENT_HELLO => version(),
        frame::LOGIN => format!("account {}, {} {}", show("account_id"), version(), show("device_model")),
        frame::LOGIN_OK => format!("account {} {}", show("account_id"), show("environment")),
        frame::LOGIN_FAILED => format!("{} {}", record.failure.as_deref().unwrap_or_default(), show("reason")),
        frame::SET_ENCRYPTION => {
            let method = field(record, "method").and_then(JsonRef::as_integer);
            format!("new nonce by {}", nonce_method_name(method))
        }
        frame::END_CLIENT_TURN => {
            let commands = text::pluralize(show("command_count").parse().unwrap_or_default(), "command");
            format!("tick {}, {commands}", show("tick"))
        }
        frame::OWN_HOME_DATA => {
            let buildings = field(record, "village")?.get("buildings")?.items().count();
            text::pluralize(buildings as u64, "building")
        }
        _ => return None,
    })
}

fn nonce_method_name(method: Option<i64>) -> &'static str {
    if method == Some(rc4::TWISTER_METHOD) { "the twister" } else { "xorshift" }
}
