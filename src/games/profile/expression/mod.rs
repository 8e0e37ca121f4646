//! The expressions by which a profile computes keys, IVs and signatures, such as `md5(header('X-Id') + salt)`.
//!
//! Every value is a string of bytes. There are no loops, and an expression's size and growth are limited when it is
//! compiled, so its cost is proportional to the message.

mod compiler;
mod constants;
mod functions;
mod input;
mod rsa_key;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;

pub(super) use self::{
    compiler::{Compiler, Definitions, Place, Secrecy},
    constants::{GIVEN, parse_bytes},
    input::{Input, InputId, Source},
    syntax::without_secret_texts,
    tree::Expression,
};
