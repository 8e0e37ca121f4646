//! An RC4 keystream that runs on from one message to the next.

use rc4::{KeyInit, Rc4, StreamCipher};

/// RC4's key schedule reads no more of a key than this.
const MAX_KEY_BYTES: usize = 256;

/// The RC4 keystream of one direction of a connection.
pub struct Rc4Keystream {
    cipher: Rc4,
    key: Vec<u8>,
    /// How many bytes of the keystream have been used.
    position: usize,
}

impl Rc4Keystream {
    /// Starts a keystream and discards its first `skipped` bytes. Returns `None` if the key is empty.
    pub fn new(key: &[u8], skipped: usize) -> Option<Self> {
        let key = &key[..key.len().min(MAX_KEY_BYTES)];
        let mut keystream = Self { cipher: Rc4::new_from_slice(key).ok()?, key: key.to_vec(), position: 0 };
        keystream.skip(skipped);
        Some(keystream)
    }

    /// Encrypts or decrypts `bytes` with the next part of the keystream.
    pub fn apply(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        self.cipher.apply_keystream(&mut bytes);
        self.position += bytes.len();
        bytes
    }

    pub fn skip(&mut self, count: usize) {
        let mut discarded = [0; 1024];
        for start in (0..count).step_by(discarded.len()) {
            let length = discarded.len().min(count - start);
            self.cipher.apply_keystream(&mut discarded[..length]);
        }
        self.position += count;
    }
}

/// The crate's cipher cannot be copied, so a clone runs a new one up to the same position.
impl Clone for Rc4Keystream {
    fn clone(&self) -> Self {
        Self::new(&self.key, self.position).expect("the key was accepted before")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_goes_on_from_the_same_position() {
        // From RFC 6229, at offset 1536.
        let mut keystream = Rc4Keystream::new(&[1, 2, 3, 4, 5], 1530).unwrap();
        keystream.apply(&[0; 6]);
        assert_eq!(hex::encode(keystream.clone().apply(&[0; 4])), "d8729db4");
        assert_eq!(hex::encode(keystream.apply(&[0; 4])), "d8729db4");
    }
}
