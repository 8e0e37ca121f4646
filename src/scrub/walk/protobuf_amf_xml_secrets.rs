//! Finds the secrets that no key names in the JSON that the protobuf, AMF and XML layers give.

use std::iter::successors;

use super::{visitor::Visitor, walker::Walker};
use crate::scrub::{
    rules::{KeyChain, rpc_credentials::is_login_method},
    secret_class::{SecretClass, TextKind},
    text_predicates::{is_number, looks_generated},
};

/// The `operation` of the Flex command that logs in. Its body is the user and the password.
const FLEX_LOGIN_OPERATION: &str = "8";

/// The header in which Flex sends the id of a client's session.
const FLEX_SESSION_HEADER: &str = "DSId";

impl<V: Visitor> Walker<'_, V> {
    /// Returns the class that the body's format gives an object's member, or else `by_key`, which its key gives it.
    /// `outer` is the class of the object.
    #[inline]
    pub(super) fn class_in_format(
        &self,
        member: &KeyChain,
        by_key: Option<SecretClass>,
        outer: Option<SecretClass>,
    ) -> Option<SecretClass> {
        // An element's text is the element's value, whether or not it has attributes too.
        if self.formats.is_xml && member.key == "#text" && outer.is_some() {
            return outer;
        }
        if self.formats.is_amf && by_key.is_none() {
            return class_in_amf(member);
        }
        by_key
    }

    /// Returns the class of a string under a protobuf field's number, which says nothing of what it is.
    #[inline]
    pub(super) fn class_of_numbered_field(&self, path: Option<&KeyChain>, text: &str) -> Option<SecretClass> {
        if !self.formats.is_protobuf || !is_number(path?.key) {
            return None;
        }
        if self.formats.is_protobuf_login {
            return Some(SecretClass::LoginParameter);
        }
        looks_generated(text).then_some(SecretClass::Token)
    }

    /// Whether the value at `path` is in a protobuf field that no schema names and no profile covers.
    #[inline]
    pub(super) fn is_unnamed_field(&self, path: Option<&KeyChain>) -> bool {
        if !self.formats.is_protobuf || !self.rules.is_unknown_game || self.encoding_depth > 0 {
            return false;
        }
        let keys = || successors(path, |path| path.parent).map(|path| path.key).filter(|key| !key.starts_with('$'));
        if !keys().next().is_some_and(is_number) {
            return false;
        }
        // The keys of a declared map may be numbers too.
        let Some(message_type) = &self.formats.message_type else { return true };
        let mut keys: Vec<&str> = keys().collect();
        keys.reverse();
        !message_type.declares(&keys)
    }

    /// Walks a protobuf number that the general rules have left as it is.
    pub(super) fn walk_protobuf_number(&mut self, path: Option<&KeyChain>, number: &str) -> Option<String> {
        // A float that was guessed from a fixed-width field may be the bits of an id.
        let bits = match path?.key {
            "$float32" => number.parse().ok().map(|float: f32| float.to_bits().to_string()),
            "$float64" => number.parse().ok().map(|float: f64| float.to_bits().to_string()),
            _ => None,
        };
        if let Some(bits) = &bits
            && self.visitor.visit_number(bits, TextKind::Value).is_some()
        {
            return Some("0".into());
        }
        if !self.is_unnamed_field(path) {
            return None;
        }
        self.visitor.visit_unnamed_number(bits.as_deref().unwrap_or(number))
    }
}

/// Returns the class of the arguments of a remoting call or a Flex message that logs in, and of Flex's session.
fn class_in_amf(member: &KeyChain) -> Option<SecretClass> {
    let method_key = match member.key {
        "value" => "target",
        "body" => "operation",
        FLEX_SESSION_HEADER => return Some(SecretClass::Signature),
        _ => return None,
    };
    let (_, method) =
        member.siblings?.json_members()?.find(|(key, _)| key.as_str().is_some_and(|key| key == method_key))?;
    let is_login = method.text() == FLEX_LOGIN_OPERATION || is_login_method(method.text());
    is_login.then_some(SecretClass::LoginParameter)
}
