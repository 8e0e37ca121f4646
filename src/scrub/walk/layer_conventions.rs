//! Finds the secrets that no key names in the JSON that the protobuf, AMF and XML layers give.

use super::{visitor::Visitor, walker::Walker};
use crate::{
    model::JsonRef,
    scrub::{
        rules::{KeyChain, rpc::is_login_method},
        secret_class::{SecretClass, TextKind},
        words::{is_number, looks_generated},
    },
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

    /// Whether a float that protobuf guessed from a fixed-width field has the bits of a known secret integer.
    #[inline]
    pub(super) fn is_secret_as_float(&mut self, path: Option<&KeyChain>, float: JsonRef) -> bool {
        let bits = match path.filter(|_| self.formats.is_protobuf).map(|path| path.key) {
            Some("$float32") => float.text().parse().map(|float: f32| u64::from(float.to_bits())),
            Some("$float64") => float.text().parse().map(f64::to_bits),
            _ => return false,
        };
        bits.is_ok_and(|bits| self.visitor.visit_number(&bits.to_string(), TextKind::Value).is_some())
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
