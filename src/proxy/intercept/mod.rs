//! The editing stage, which decides what is sent in place of a held message. The rules apply first, then the user's
//! decision at a breakpoint, and last node following.
//!
//! The stage takes only whole messages that the recorder has decoded and stored. Each message has a task of its own, so
//! one that waits holds up no other. What is done to it goes back to the recorder as an annotation.

mod grpc_edits;
mod held_message;
mod interceptor;
mod rule_runner;

pub(super) use grpc_edits::HeldGrpcBody;
pub(super) use held_message::InterceptedMessage;
pub(super) use interceptor::Interceptor;
pub(super) use rule_runner::start_rules;
