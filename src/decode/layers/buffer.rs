//! The bytes that pass from one layer of a chain to the next.

use std::ops::Deref;

use bytes::Bytes;

/// Bytes in whichever form their producer has them, so that handing them on needs no copy and no allocation.
pub enum Buffer<'a> {
    Borrowed(&'a [u8]),
    /// A record's payload. A JSON body that is already compact shares it.
    Shared(&'a Bytes),
    Owned(Vec<u8>),
}

impl Buffer<'_> {
    /// Drops the first `count` bytes. Panics if there are fewer.
    pub fn skip(self, count: usize) -> Self {
        match self {
            Self::Borrowed(bytes) => Self::Borrowed(&bytes[count..]),
            Self::Shared(bytes) => Self::Borrowed(&bytes[count..]),
            Self::Owned(mut bytes) => {
                bytes.drain(..count);
                Self::Owned(bytes)
            }
        }
    }

    /// Returns the bytes as a vector, with a copy only if the buffer does not own them.
    pub fn into_vec(self) -> Vec<u8> {
        match self {
            Self::Owned(bytes) => bytes,
            _ => self.to_vec(),
        }
    }
}

impl Deref for Buffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Shared(bytes) => bytes,
            Self::Owned(bytes) => bytes,
        }
    }
}

impl<'a> From<&'a [u8]> for Buffer<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Borrowed(bytes)
    }
}

impl<'a> From<&'a Bytes> for Buffer<'a> {
    fn from(bytes: &'a Bytes) -> Self {
        Self::Shared(bytes)
    }
}

impl From<Vec<u8>> for Buffer<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Owned(bytes)
    }
}

impl From<Buffer<'_>> for Bytes {
    fn from(buffer: Buffer) -> Self {
        match buffer {
            Buffer::Borrowed(bytes) => Self::copy_from_slice(bytes),
            Buffer::Shared(bytes) => bytes.clone(),
            Buffer::Owned(bytes) => bytes.into(),
        }
    }
}
