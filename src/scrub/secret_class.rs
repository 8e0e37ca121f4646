//! What a value is according to its key, and what kind of text a search for secrets runs in.

/// What a key says about its value. Most classes correspond to a list of [`Secrets`](super::Secrets).
///
/// The order matters: a value that is found under keys of several classes gets the earliest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum SecretClass {
    /// A host, an IP address or a URL.
    Address,
    /// A credential, or a device's id.
    Token,
    /// A token by the default patterns, which know nothing of the game. A short number under such a key stays.
    LikelyToken,
    /// The id of an account, or of something that links to one.
    Id,
    /// A person's name.
    Name,
    /// A personal value that may be an everyday word.
    Detail,
    /// The value of a cookie whose name says nothing. It may be a session's id, or a mere setting.
    Cookie,
    /// A hash of the message, which is zeroed.
    Digest,
    /// Log text, in which an id may follow its key after a space.
    Log,
    /// Game data, which stays.
    Keep,
    /// A credential if it is long, and otherwise game data.
    Signature,
    /// One of the protocol's codes, which stays even if it equals a person's name.
    Code,
    /// A reference to a person, whose name is replaced there in any letter case.
    Mention,
    /// The unnamed parameters of a login call, of which the strings are credentials.
    LoginParameter,
}

impl SecretClass {
    /// Whether a value of this class is always replaced by a placeholder.
    pub(crate) fn is_secret(self) -> bool {
        self < Self::Digest
    }

    /// Whether the class only says how to examine a value. A hint gives way to the class of the object around it.
    pub(crate) fn is_hint(self) -> bool {
        self > Self::Keep
    }
}

/// What kind of text is being searched, which decides how distinctive a secret must be to be replaced in it.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) enum TextKind {
    /// A value whose key says nothing.
    Value,
    /// A value whose key refers to a person.
    Mention,
    /// A value whose key says that it is one of the protocol's codes.
    Code,
    /// An object's key.
    Key,
    /// The protocol's own words, such as a message's name or a call's path.
    Vocabulary,
    /// Game data.
    Kept,
}

impl TextKind {
    /// Whether the text is a value that may hold anything, rather than a key, a name or game data.
    pub(crate) fn is_value(self) -> bool {
        matches!(self, Self::Value | Self::Mention | Self::Code)
    }
}
