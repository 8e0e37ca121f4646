//! The expressions by which a profile computes keys, IVs and signatures, such as `md5(header('X-Id') + salt)`.
//!
//! Every value is a string of bytes. There are no loops, and an expression's size and growth are limited when it is
//! compiled, so its cost is proportional to the message.

mod compiler;
mod constants;
mod evaluation;
mod functions;
mod parser;
mod rsa_key;
#[cfg(test)]
mod tests;
mod traffic_inputs;

pub(super) use self::{
    compiler::{Compiler, Definitions, Place, Secrecy},
    constants::{GIVEN, parse_bytes},
    evaluation::Expression,
    parser::without_secret_texts,
    traffic_inputs::{Input, InputId, Source},
};
