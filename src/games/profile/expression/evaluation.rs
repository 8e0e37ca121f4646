//! A compiled expression, and its evaluation for one message.

use std::{borrow::Cow, sync::Arc};

use super::{
    constants::{Constant, Table},
    functions::Function,
    rsa_key::{RsaHash, RsaKey},
    traffic_inputs::InputId,
};
use crate::{
    decode::{DecodeError, layers::MessageValues},
    model::Layer,
};

/// An expression that is ready to be evaluated. All that does not depend on the traffic has been computed.
pub(in crate::games::profile) struct Expression {
    pub(super) root: Node,
    /// The inputs that the value depends on.
    pub inputs: Vec<InputId>,
    /// Where the value comes from, in words that hold no secret.
    pub origin: String,
    /// Whether the traffic alone gives the value away, so that showing it leaks no key of the user's.
    pub is_public: bool,
}

pub(super) enum Node {
    Constant(Constant),
    Input(InputId),
    /// The bytes that a signature sits in, without that signature.
    Content,
    Call(Function, Vec<Node>),
    /// A value, and the one to use where the message does not give it.
    Or(Box<[Node; 2]>),
    Lookup(Arc<Table>, Box<Node>),
    RsaSignature(Arc<RsaKey>, RsaHash, Box<Node>),
}

/// What one evaluation reads from.
#[derive(Clone, Copy)]
struct Evaluation<'a> {
    values: Option<&'a dyn MessageValues>,
    content: &'a [u8],
    /// The layer that errors name.
    layer: Layer,
}

impl Expression {
    /// Returns the expression for a key that is written out. `origin` says where.
    pub(in crate::games::profile) fn constant(bytes: Vec<u8>, origin: &str) -> Self {
        Self {
            root: Node::Constant(Constant::Bytes(bytes)),
            inputs: Vec::new(),
            origin: origin.into(),
            is_public: false,
        }
    }

    /// Returns the expression for a key that the user has yet to give, with `--key ARGUMENT`.
    pub(in crate::games::profile) fn missing(argument: String) -> Self {
        Self { root: Node::Constant(Constant::Missing(argument)), ..Self::constant(Vec::new(), "--key") }
    }

    /// Whether one of the profile's keys could be worked out from the value and the traffic.
    pub(in crate::games::profile) fn reveals_key(&self) -> bool {
        self.root.reveals_key()
    }

    /// The value, if it is the same for every message.
    pub(in crate::games::profile) fn as_constant(&self) -> Option<&[u8]> {
        if let Node::Constant(Constant::Bytes(bytes)) = &self.root { Some(bytes) } else { None }
    }

    /// The input that is the whole expression, if one is.
    pub(in crate::games::profile) fn as_input(&self) -> Option<InputId> {
        if let Node::Input(id) = self.root { Some(id) } else { None }
    }

    /// Computes the value for one message. An error names `layer`.
    pub(in crate::games::profile) fn evaluate<'a>(
        &'a self,
        values: Option<&'a dyn MessageValues>,
        layer: Layer,
    ) -> Result<Cow<'a, [u8]>, DecodeError> {
        Evaluation { values, content: &[], layer }.evaluate(&self.root)
    }

    /// Computes a signature, for which `content` stands for these bytes.
    pub(in crate::games::profile) fn sign(
        &self,
        values: Option<&dyn MessageValues>,
        content: &[u8],
    ) -> Result<Vec<u8>, DecodeError> {
        Ok(Evaluation { values, content, layer: Layer::Signature }.evaluate(&self.root)?.into_owned())
    }

    /// Whether `found` is what [`Self::sign`] would give. An RSA signature is checked with the public key, which is
    /// much faster than making it again.
    pub(in crate::games::profile) fn verifies(
        &self,
        values: Option<&dyn MessageValues>,
        content: &[u8],
        found: &[u8],
    ) -> Result<bool, DecodeError> {
        let evaluation = Evaluation { values, content, layer: Layer::Signature };
        let (spelling, spelled) = match &self.root {
            Node::Call(Function::Base64, inner) => (Function::Unbase64, &inner[0]),
            Node::Call(Function::Hex, inner) => (Function::Unhex, &inner[0]),
            root => (Function::Join, root),
        };
        let Node::RsaSignature(key, hash, data) = spelled else {
            return Ok(*evaluation.evaluate(&self.root)? == *found);
        };
        let data = evaluation.evaluate(data)?;
        Ok(spelling.apply(&[found.into()]).is_ok_and(|signature| key.verifies(*hash, &data, &signature)))
    }
}

impl Node {
    fn reveals_key(&self) -> bool {
        match self {
            Self::Constant(Constant::Bytes(bytes)) => !bytes.iter().all(|byte| byte.is_ascii_punctuation()),
            Self::Lookup(..) => true,
            Self::Call(Function::Hash(_) | Function::Hmac(_), _) => false,
            Self::Call(Function::Before | Function::After | Function::Without, arguments) => arguments[0].reveals_key(),
            Self::Call(_, arguments) => arguments.iter().any(Self::reveals_key),
            Self::Or(choices) => choices.iter().any(Self::reveals_key),
            Self::Constant(Constant::Missing(_)) | Self::Input(_) | Self::Content | Self::RsaSignature(..) => false,
        }
    }
}

impl<'a> Evaluation<'a> {
    fn evaluate(self, node: &'a Node) -> Result<Cow<'a, [u8]>, DecodeError> {
        let error = |why: &str| DecodeError::new(self.layer, why);
        match node {
            Node::Constant(constant) => self.read(constant),
            Node::Input(id) => self.values.ok_or_else(|| error("the message has no values"))?.input(*id, self.layer),
            Node::Content => Ok(self.content.into()),
            Node::Call(function, arguments) => {
                // The usual counts of arguments need no list on the heap.
                let result = match &arguments[..] {
                    [only] => function.apply(&[self.evaluate(only)?]),
                    [first, second] => function.apply(&[self.evaluate(first)?, self.evaluate(second)?]),
                    all => function.apply(&all.iter().map(|node| self.evaluate(node)).collect::<Result<Vec<_>, _>>()?),
                };
                Ok(result.map_err(error)?.into())
            }
            Node::Or(choices) => match self.evaluate(&choices[0]) {
                // A key that the user forgot must be reported, and not replaced.
                Err(error) if !error.needs_key => self.evaluate(&choices[1]),
                first => first,
            },
            Node::Lookup(table, index) => match table.get(&self.evaluate(index)?) {
                Some(constant) => self.read(constant),
                None => Err(error(&format!("the table {} has no entry for this message", table.name))),
            },
            Node::RsaSignature(key, hash, data) => {
                Ok(key.sign(*hash, &self.evaluate(data)?).map_err(|why| error(&why))?.into())
            }
        }
    }

    fn read(self, constant: &'a Constant) -> Result<Cow<'a, [u8]>, DecodeError> {
        match constant {
            Constant::Bytes(bytes) => Ok(bytes.into()),
            Constant::Missing(argument) => Err(DecodeError::missing_key(self.layer, argument)),
        }
    }
}
