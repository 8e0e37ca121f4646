//! Shadowverse's HTTP API. A request's body is encrypted msgpack, and a response's body is the base64 of the same.

mod body_layers;
mod decode;
mod describe;
mod encode;
mod viewer_id;

pub(super) use self::{
    body_layers::{is_encrypted, is_portal, response_layers},
    decode::{DecodedBody, DecryptError, UdidCandidates, decode, decode_loose, decrypt_without_iv, recover_udid},
    describe::{assigned_viewer_id, describe, endpoint, matching_state, result_code},
    encode::encode,
    viewer_id::{decrypt_viewer_id, encrypt_viewer_id},
};
