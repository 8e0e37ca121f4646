//! Supercell's RC4 encryption: a keystream for each direction, and the two ways to derive the nonce that restarts them.

use crate::decode::Rc4Keystream;

/// The start of every RC4 key, which is the same in all clients that use RC4. The nonce follows it.
const BASE_KEY: &[u8] = b"fhsd6f86f67rt8fw78fw789we78r9789wer6re";

/// The nonce that a connection starts with.
pub(super) const FIRST_NONCE: &[u8] = b"nonce";

/// The `method` of a `SetEncryption` that asks for the Mersenne Twister. Any other method, or none, means xorshift.
pub(super) const TWISTER_METHOD: i64 = 1;

/// How many of the Mersenne Twister's numbers are discarded before the one that masks the rest.
const TWISTER_DISCARDS: usize = 99;

/// Starts the keystream of one direction of a connection.
pub(super) fn keystream(nonce: &[u8]) -> Rc4Keystream {
    let key = [BASE_KEY, nonce].concat();
    Rc4Keystream::new(&key, key.len()).expect("the key is not empty")
}

/// Derives the new nonce from a `SetEncryption`'s random bytes and `method`, and the seed in the client's `Login`.
pub(super) fn derive_nonce(server_random: &[u8], seed: i32, method: Option<i64>) -> Vec<u8> {
    if method == Some(TWISTER_METHOD) {
        let mut draws = twister(seed).skip(TWISTER_DISCARDS).map(low_byte);
        let mask = draws.next().unwrap_or_default();
        server_random.iter().zip(draws).map(|(byte, draw)| byte ^ (draw & mask)).collect()
    } else {
        server_random.iter().zip(xorshift(seed)).map(|(byte, draw)| byte ^ low_byte(draw)).collect()
    }
}

fn low_byte(draw: i32) -> u8 {
    draw.unsigned_abs() as u8
}

fn xorshift(mut state: i32) -> impl Iterator<Item = i32> {
    std::iter::repeat_with(move || {
        if state == 0 {
            state = -1;
        }
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
        state
    })
}

/// Supercell's Mersenne Twister. It differs from MT19937 in its seeding and in right shifts that keep the sign, so no
/// crate's implementation will do.
fn twister(seed: i32) -> impl Iterator<Item = i32> {
    const SIZE: usize = 624;
    let next = |&word: &i32| Some((word ^ (word >> 30)).wrapping_add(1).wrapping_mul(1_812_433_253));
    let mut state: Vec<i32> = std::iter::successors(Some(seed), next).take(SIZE).collect();
    (0..SIZE).cycle().map(move |at| {
        let joined = (state[at] & i32::MIN) | (state[(at + 1) % SIZE] & i32::MAX);
        let twist = if joined & 1 == 1 { 0x9908_b0df_u32.cast_signed() } else { 0 };
        state[at] = state[(at + 397) % SIZE] ^ (joined >> 1) ^ twist;
        let mut draw = state[at];
        draw ^= draw >> 11;
        draw ^= (draw << 7) & 0x9d2c_5680_u32.cast_signed();
        draw ^= (draw << 15) & 0xefc6_0000_u32.cast_signed();
        draw ^ (draw >> 18)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn xorshift_treats_zero_as_minus_one() {
        assert_eq!(hex::encode(derive_nonce(&[0; 8], 0, None)), "1f0143269114b0fb");
        assert_eq!(hex::encode(derive_nonce(&[0; 8], 1, Some(2))), "210122e706c9f84c");
    }

    #[test]
    fn the_twister_gives_the_nonce_of_a_real_session() {
        let random = hex::decode("bcf3886d291a6fd6ece45d9953d721211a4f").unwrap();
        let nonce = derive_nonce(&random, 1_809_032_991, Some(TWISTER_METHOD));
        assert_eq!(hex::encode(&nonce), "a6fa8e2725072c9cbee553ca11d43f7e1756");
        assert_eq!(hex::encode(keystream(&nonce).apply(&[0; 8])), "2657e3812697eea4");
    }
}
