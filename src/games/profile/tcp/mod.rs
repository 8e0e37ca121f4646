//! A profile's `[tcp]` table: how frames are cut, what their headers hold, their stream cipher, and their pairing.

pub(super) mod compiled_settings;
pub(super) mod frame_layout;
pub(super) mod pairing;
pub(super) mod settings;
pub(super) mod stream_cipher;
