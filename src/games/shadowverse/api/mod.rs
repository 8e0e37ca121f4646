//! Shadowverse's HTTP API. A request's body is encrypted msgpack, and a response's body is the base64 of the same.

mod body_layers;
mod decode;
mod encode;
mod record_labelling;
mod viewer_id;

pub(super) use self::{
    body_layers::{is_encrypted, is_portal, response_layers},
    decode::{DecodedBody, DecryptError, UdidCandidates, decode, decode_loose, decrypt_without_iv, recover_udid},
    encode::encode,
    record_labelling::{assigned_viewer_id, describe, endpoint, matching_state, result_code},
    viewer_id::{decrypt_viewer_id, encrypt_viewer_id},
};
