//! Reads the numbers, vectors and extensions of a TLS handshake message.

use super::key_log::HelloRandom;

/// The unread part of a handshake message. Each method returns `None` if the message ends too early.
#[derive(Clone)]
pub(super) struct FieldReader<'a> {
    pub(super) rest: &'a [u8],
}

/// The fields with which both a ClientHello and a ServerHello start.
pub(super) struct HelloStart {
    pub(super) legacy_version: usize,
    pub(super) random: HelloRandom,
}

impl<'a> FieldReader<'a> {
    /// Reads a big-endian number of `size` bytes.
    pub(super) fn read_number(&mut self, size: usize) -> Option<usize> {
        let bytes = self.rest.split_off(..size)?;
        Some(bytes.iter().fold(0, |number, &byte| (number << 8) | usize::from(byte)))
    }

    /// Reads a length of `length_size` bytes, and returns a reader of that many following bytes.
    pub(super) fn read_vector(&mut self, length_size: usize) -> Option<Self> {
        let length = self.read_number(length_size)?;
        Some(Self { rest: self.rest.split_off(..length)? })
    }

    /// Reads the start of a hello, up to and including its session id.
    pub(super) fn read_hello_start(&mut self) -> Option<HelloStart> {
        let legacy_version = self.read_number(2)?;
        let random = self.rest.split_off(..size_of::<HelloRandom>())?.try_into().ok()?;
        let _session_id = self.read_vector(1)?;
        Some(HelloStart { legacy_version, random })
    }

    /// Searches the list of extensions that is next, and returns the body of the one of this type, if there is one.
    pub(super) fn find_extension(&self, wanted_type: u16) -> Option<Self> {
        let mut extensions = self.clone().read_vector(2)?;
        loop {
            let extension_type = extensions.read_number(2)?;
            let body = extensions.read_vector(2)?;
            if extension_type == usize::from(wanted_type) {
                return Some(body);
            }
        }
    }
}
