//! Compiles a profile's expressions: resolves their names, computes what is constant, and gathers their inputs.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use indexmap::IndexMap;
use toml::{Spanned, Value};

use super::{
    constants::{self, Constant, GIVEN, MAX_CONSTANT_BYTES, Table},
    evaluation::{Expression, Node},
    functions::{FUNCTIONS, Function},
    parser::{self, Syntax},
    rsa_key::{RsaHash, RsaKey, RsaPadding},
    traffic_inputs::{Encoding, Input, InputId, Source},
};
use crate::{
    games::{
        profile::{body_path_syntax::parse_path, toml_reader::ProfileError},
        user_supplied_keys::Keys,
    },
    model::{Dir, text},
};

/// The most parts that one expression may have, with the named values in it written out.
const MAX_NODES: usize = 200;

/// The most parts that all of a profile's expressions may have together.
const MAX_NODES_IN_PROFILE: usize = 100_000;

/// How many times longer than its inputs a value may become.
const MAX_GROWTH: usize = 64;

const MAX_RSA_KEYS: usize = 8;

/// How many parts an RSA operation counts as, since it is far slower than any other.
const NODES_PER_RSA_OPERATION: usize = 40;

/// The names that stand for a part of the message, or for a missing key.
const BUILTIN_NAMES: [&str; 7] = ["path", "target", "method", "body", "plaintext", "content", GIVEN];

/// The functions that are not in [`FUNCTIONS`], because an argument of theirs is a name, a number or an RSA key.
const SPECIAL_FUNCTIONS: [&str; 14] = [
    "field",
    "header",
    "query",
    "cookie",
    "plaintext",
    "public",
    "or",
    "pad",
    "zeros",
    "rsa_decrypt",
    "rsa_decrypt_oaep",
    "rsa_decrypt_oaep_sha256",
    "rsa_sign_sha1",
    "rsa_sign_sha256",
];

/// The tables of a profile that give names to values.
pub(in crate::games::profile) struct Definitions<'a> {
    pub keys: &'a BTreeMap<String, Spanned<Value>>,
    pub tables: &'a BTreeMap<String, BTreeMap<String, Spanned<Value>>>,
    pub values: &'a BTreeMap<String, Spanned<String>>,
    /// Every entry of a `remember` table.
    pub remembered: Vec<(&'a String, &'a Spanned<String>)>,
}

/// Where an expression stands, which decides the parts of the message that it can read.
#[derive(Clone, Copy)]
pub(in crate::games::profile) struct Place {
    /// Whether the body has been parsed, so that `field` has a value.
    pub has_fields: bool,
    /// Whether the payload is complete, so that `body` and `plaintext` have values.
    pub has_payload: bool,
    pub has_content: bool,
    /// `Dir::Down` for a response, whose URL and method are its request's.
    pub dir: Dir,
}

/// Whether an export must hide an input.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::games::profile) enum Secrecy {
    /// The input goes into a key or an IV.
    Secret,
    /// The input is only signed, or selects from a table. It is hidden only if `[secrets]` says so.
    Public,
}

/// The state that one profile's expressions share while they are compiled.
pub(in crate::games::profile) struct Compiler<'a> {
    names: HashMap<&'a str, Definition<'a>>,
    inputs: IndexMap<String, Input>,
    rsa_keys: IndexMap<Vec<u8>, Arc<RsaKey>>,
    /// The inputs that have been used since [`Self::take_used`].
    used: Vec<(InputId, Secrecy)>,
    nodes_in_expression: usize,
    nodes_in_profile: usize,
    /// Whether the current expression has a constant that may be secret.
    has_secret_constant: bool,
    /// The named values that are being written out, outermost first.
    expanding: Vec<&'a str>,
}

#[derive(Clone)]
enum Definition<'a> {
    Key(Constant),
    Table(Arc<Table>),
    Value(&'a Spanned<String>),
    Remembered(Option<Vec<u8>>),
}

/// What applies to one part of an expression.
#[derive(Clone, Copy)]
struct Scope<'w> {
    /// The setting that errors point at.
    written: &'w Spanned<String>,
    place: Place,
    secrecy: Secrecy,
    /// Whether the part is within `public(…)` or a table's index.
    is_declared_public: bool,
    is_of_request: bool,
}

impl Place {
    /// A place that allows everything, for checking a named value on its own.
    pub(in crate::games::profile) const ANYWHERE: Self =
        Self { has_fields: true, has_payload: true, has_content: true, dir: Dir::Up };

    /// The place of a payload's own layers, which can read only the head.
    pub(in crate::games::profile) fn before_parsing(dir: Dir) -> Self {
        Self { has_fields: false, has_payload: false, has_content: false, dir }
    }

    /// The place of what is evaluated once the body has been parsed.
    pub(in crate::games::profile) fn after_parsing(dir: Dir) -> Self {
        Self { has_fields: true, ..Self::before_parsing(dir) }
    }
}

impl Scope<'_> {
    fn error(&self, message: impl Into<String>) -> ProfileError {
        ProfileError::at(self.written, message)
    }

    fn secret(self) -> Self {
        if self.is_declared_public { self } else { Self { secrecy: Secrecy::Secret, ..self } }
    }

    fn public(self) -> Self {
        Self { secrecy: Secrecy::Public, is_declared_public: true, ..self }
    }

    /// Removes any `request.` from a name, and returns the scope in which the rest applies.
    fn split_name(self, name: &str) -> (Self, &str) {
        match name.strip_prefix("request.") {
            Some(rest) => (Self { is_of_request: true, ..self }, rest),
            None => (self, name),
        }
    }
}

impl<'a> Compiler<'a> {
    /// Reads a profile's definitions. `--key PROFILE.NAME` overrides a key, and stands in for a remembered value.
    pub(in crate::games::profile) fn new(
        profile: &str,
        definitions: &Definitions<'a>,
        keys: &Keys,
    ) -> Result<Self, ProfileError> {
        let mut compiler = Self {
            names: HashMap::default(),
            inputs: IndexMap::new(),
            rsa_keys: IndexMap::new(),
            used: Vec::new(),
            nodes_in_expression: 0,
            nodes_in_profile: 0,
            has_secret_constant: false,
            expanding: Vec::new(),
        };
        for (name, written) in definitions.keys {
            let key = Constant::read(written, &format!("{profile}.{name}"), keys)?;
            compiler.define(name, Definition::Key(key), written)?;
        }
        for (name, written_entries) in definitions.tables {
            let mut entries = HashMap::default();
            for (index, written) in written_entries {
                entries
                    .insert(index.clone().into(), Constant::read(written, &format!("{profile}.{name}.{index}"), keys)?);
            }
            if let Some(first) = written_entries.values().next() {
                compiler.define(name, Definition::Table(Arc::new(Table { name: name.clone(), entries })), first)?;
            }
        }
        for (name, written) in definitions.values {
            compiler.define(name, Definition::Value(written), written)?;
        }
        for &(name, written) in &definitions.remembered {
            if !matches!(compiler.names.get(name.as_str()), Some(Definition::Remembered(_))) {
                let given = constants::read_argument(&format!("{profile}.{name}"), keys)?;
                compiler.define(name, Definition::Remembered(given), written)?;
            }
        }
        Ok(compiler)
    }

    fn define<T>(&mut self, name: &'a str, definition: Definition<'a>, at: &Spanned<T>) -> Result<(), ProfileError> {
        let is_plain = name.chars().all(|next| next != '.' && parser::is_name_character(next));
        if !is_plain || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(ProfileError::at(at, "a name starts with a letter, and has only letters, digits and _"));
        }
        if BUILTIN_NAMES.contains(&name) || self.names.insert(name, definition).is_some() {
            return Err(ProfileError::at(at, format!("the name {name} is taken")));
        }
        Ok(())
    }

    /// Whether the profile gives this name to something.
    pub(in crate::games::profile) fn defines(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    /// Compiles one setting. `secrecy` applies to its inputs, except that the key of an HMAC is always secret.
    pub(in crate::games::profile) fn compile(
        &mut self,
        written: &Spanned<String>,
        place: Place,
        secrecy: Secrecy,
    ) -> Result<Expression, ProfileError> {
        self.nodes_in_expression = 0;
        self.has_secret_constant = false;
        let scope = Scope { written, place, secrecy, is_declared_public: false, is_of_request: false };
        let root = self.compile_text(scope)?;

        let mut inputs = Vec::new();
        list_inputs(&root, &mut inputs);
        let mut origin = parser::without_secret_texts(written.get_ref());
        if let Node::Input(id) = root {
            origin = self.inputs[id].to_string();
        } else if !inputs.is_empty() {
            let sources: Vec<String> = inputs.iter().map(|&id| self.inputs[id].to_string()).collect();
            origin += &format!(", with {}", sources.join(" and "));
        }
        Ok(Expression { root, inputs, origin, is_public: !self.has_secret_constant })
    }

    /// Returns the inputs that have been used since the last call, with how each was used.
    pub(in crate::games::profile) fn take_used(&mut self) -> Vec<(InputId, Secrecy)> {
        std::mem::take(&mut self.used)
    }

    pub(in crate::games::profile) fn input(&self, id: InputId) -> &Input {
        &self.inputs[id]
    }

    /// Returns all inputs, in the order of their ids.
    pub(in crate::games::profile) fn into_inputs(self) -> Vec<Input> {
        self.inputs.into_values().collect()
    }

    fn compile_text(&mut self, scope: Scope) -> Result<Node, ProfileError> {
        let syntax = parser::parse(scope.written.get_ref()).map_err(|why| scope.error(why))?;
        self.compile_syntax(&syntax, scope)
    }

    fn compile_syntax(&mut self, syntax: &Syntax, scope: Scope) -> Result<Node, ProfileError> {
        self.nodes_in_expression += 1;
        self.nodes_in_profile += 1;
        if self.nodes_in_expression > MAX_NODES || self.nodes_in_profile > MAX_NODES_IN_PROFILE {
            return Err(scope.error(format!(
                "with its names written out, an expression may have {MAX_NODES} parts, and a profile {MAX_NODES_IN_PROFILE}"
            )));
        }
        match syntax {
            Syntax::Text(text) => {
                self.has_secret_constant = true;
                constant(text.as_bytes().to_vec(), scope)
            }
            Syntax::Number(_) => Err(scope.error("a number needs quotes here")),
            Syntax::Name(name) => self.compile_name(name, scope),
            Syntax::Call(name, arguments) => self.compile_call(name, arguments, scope),
            Syntax::Join(parts) => self.compile_function(Function::Join, parts, scope),
            Syntax::Slice(whole, start, end) => {
                self.compile_function(Function::Slice(*start, *end), std::slice::from_ref(whole), scope)
            }
            Syntax::Lookup(name, index) => {
                let Some(Definition::Table(table)) = self.names.get(name).cloned() else {
                    return Err(scope.error(format!("there is no [tables.{name}]; a slice is written as [0:16]")));
                };
                self.has_secret_constant = true;
                Ok(Node::Lookup(table, Box::new(self.compile_syntax(index, scope.public())?)))
            }
        }
    }

    fn compile_name(&mut self, name: &str, scope: Scope) -> Result<Node, ProfileError> {
        let (scope, name) = scope.split_name(name);
        let source = match name {
            GIVEN => return Ok(Node::Constant(Constant::Missing("or the profile's own file".into()))),
            "content" if scope.place.has_content && !scope.is_of_request => return Ok(Node::Content),
            "content" => return Err(scope.error("only a signature in a field, or a signature layer, has a content")),
            "path" => Source::Path,
            "target" => Source::Target,
            "method" => Source::Method,
            "body" => Source::Body,
            "plaintext" => Source::Plaintext(None),
            _ => return self.compile_defined_name(name, scope),
        };
        self.compile_source(source, scope)
    }

    fn compile_defined_name(&mut self, name: &str, scope: Scope) -> Result<Node, ProfileError> {
        let Some((&name, definition)) = self.names.get_key_value(name) else {
            // The name is not repeated, since it may be a key whose `text:` was forgotten.
            let hint = match text::closest_match(name, self.names.keys().copied().chain(BUILTIN_NAMES)) {
                Some(nearest) => format!("did you mean {nearest}?"),
                None => "a text needs quotes within an expression, or text: in front as a whole key".into(),
            };
            return Err(scope.error(format!("a name here is not in [keys], [values] or any `remember`; {hint}")));
        };
        match definition.clone() {
            Definition::Key(key) => {
                self.has_secret_constant = true;
                Ok(Node::Constant(key))
            }
            Definition::Table(_) => Err(scope.error(format!("a table needs an index, as in {name}[field('id')]"))),
            Definition::Value(_) if self.expanding.contains(&name) => {
                Err(scope.error(format!("{name} is computed from itself")))
            }
            Definition::Value(written) => {
                self.expanding.push(name);
                let node = self.compile_text(Scope { written, ..scope });
                self.expanding.pop();
                node
            }
            Definition::Remembered(given) => {
                self.has_secret_constant |= given.is_some();
                let input = Input::new(Source::Remembered { name: name.into(), given }, false);
                Ok(self.use_input(input, scope))
            }
        }
    }

    fn compile_call(&mut self, name: &str, arguments: &[Syntax], scope: Scope) -> Result<Node, ProfileError> {
        let (scope, name) = scope.split_name(name);
        let path = |text: &str| parse_path(text).map_err(|why| scope.error(why));
        match (name, arguments) {
            ("field", [Syntax::Text(text)]) => self.compile_source(Source::Field(path(text)?), scope),
            ("header", [Syntax::Text(text)]) => self.compile_source(Source::Header((*text).into()), scope),
            ("query", [Syntax::Text(text)]) => self.compile_source(Source::Query((*text).into()), scope),
            ("cookie", [Syntax::Text(text)]) => self.compile_source(Source::Cookie((*text).into()), scope),
            ("plaintext", [Syntax::Text(text)]) => self.compile_source(Source::Plaintext(Some(path(text)?)), scope),
            ("field" | "header" | "query" | "cookie" | "plaintext", _) => {
                Err(scope.error(format!("{name} takes one name in quotes, as in {name}('id')")))
            }
            ("public", [value]) => self.compile_syntax(value, scope.public()),
            ("or", [value, fallback]) => {
                Ok(Node::Or(Box::new([self.compile_syntax(value, scope)?, self.compile_syntax(fallback, scope)?])))
            }
            ("or", _) => Err(scope.error("or takes a value, and the one to use where that is missing")),
            ("zeros", [Syntax::Number(length)]) => constant(vec![0; checked_length(*length, scope)?], scope),
            ("pad", [_, Syntax::Number(length)]) => {
                self.compile_function(Function::Pad(checked_length(*length, scope)?), &arguments[..1], scope)
            }
            ("public", _) => Err(scope.error("public takes one value")),
            ("zeros" | "pad", _) => Err(scope.error("these take a length, as in zeros(16) and pad(value, 16)")),
            ("rsa_decrypt", [key, value]) => self.compile_rsa_decryption(RsaPadding::Pkcs1, key, value, scope),
            ("rsa_decrypt_oaep", [key, value]) => self.compile_rsa_decryption(RsaPadding::OaepSha1, key, value, scope),
            ("rsa_decrypt_oaep_sha256", [key, value]) => {
                self.compile_rsa_decryption(RsaPadding::OaepSha256, key, value, scope)
            }
            ("rsa_sign_sha1", [key, data]) => self.compile_rsa_signature(RsaHash::Sha1, key, data, scope),
            ("rsa_sign_sha256", [key, data]) => self.compile_rsa_signature(RsaHash::Sha256, key, data, scope),
            _ if SPECIAL_FUNCTIONS.contains(&name) => Err(scope.error(format!("{name} takes a key and a value"))),
            _ => {
                let function = find_function(name).map_err(|why| scope.error(why))?;
                if !function.argument_count().contains(&arguments.len()) {
                    let count = text::pluralize(*function.argument_count().start() as u64, "value");
                    return Err(scope.error(format!("{name} takes {count}")));
                }
                self.compile_function(function, arguments, scope)
            }
        }
    }

    fn compile_source(&mut self, source: Source, scope: Scope) -> Result<Node, ProfileError> {
        let is_payload = matches!(source, Source::Body | Source::Plaintext(_));
        if is_payload && (scope.is_of_request || !scope.place.has_payload) {
            return Err(scope.error("only an entry of `signatures` can read body or plaintext, of its own message"));
        }
        if matches!(source, Source::Field(_)) && !scope.place.has_fields && !scope.is_of_request {
            return Err(scope.error(
                "the payload's own layers cannot read a field within it; put the layer in `fields`, or use request.field",
            ));
        }
        let is_in_request_line = matches!(source, Source::Path | Source::Target | Source::Query(_) | Source::Method);
        let is_of_request = scope.is_of_request || (is_in_request_line && scope.place.dir == Dir::Down);
        Ok(self.use_input(Input::new(source, is_of_request), scope))
    }

    fn compile_function(
        &mut self,
        function: Function,
        arguments: &[Syntax],
        scope: Scope,
    ) -> Result<Node, ProfileError> {
        let mut nodes = Vec::new();
        for argument in arguments {
            let is_hmac_key = matches!(function, Function::Hmac(_)) && nodes.is_empty();
            nodes.push(self.compile_syntax(argument, if is_hmac_key { scope.secret() } else { scope })?);
        }

        let argument = if let [_, Syntax::Text(text)] = arguments { text } else { "" };
        if let Node::Input(id) = nodes[0]
            && let Some(input) = self.inputs[id].through(function, argument)
        {
            return Ok(self.replace_last_input(input, scope));
        }

        let known: Option<Vec<Cow<[u8]>>> = nodes.iter().map(|node| known_bytes(node).map(Cow::from)).collect();
        if let Some(known) = known {
            return constant(function.apply(&known).map_err(|why| scope.error(why))?, scope);
        }
        let node = Node::Call(function, nodes);
        if growth(&node) > MAX_GROWTH {
            return Err(scope.error(format!("a value may become at most {MAX_GROWTH} times as long as its inputs")));
        }
        Ok(node)
    }

    fn compile_rsa_decryption(
        &mut self,
        padding: RsaPadding,
        key: &Syntax,
        value: &Syntax,
        scope: Scope,
    ) -> Result<Node, ProfileError> {
        self.nodes_in_expression += NODES_PER_RSA_OPERATION;
        let key_node = self.compile_syntax(key, scope)?;
        let value = self.compile_syntax(value, scope.secret())?;
        let Some((number, key)) = self.rsa_key(&key_node, scope)? else { return Ok(key_node) };
        let encoding = Encoding::Rsa(key, number, padding);
        let decrypted = if let Node::Input(id) = value { self.inputs[id].with_encoding(encoding) } else { None };
        match decrypted {
            Some(input) => Ok(self.replace_last_input(input, scope.secret())),
            None => Err(scope.error("RSA decrypts a field, header, parameter or cookie, in unbase64 or unhex at most")),
        }
    }

    fn compile_rsa_signature(
        &mut self,
        hash: RsaHash,
        key: &Syntax,
        data: &Syntax,
        scope: Scope,
    ) -> Result<Node, ProfileError> {
        self.nodes_in_expression += NODES_PER_RSA_OPERATION;
        let key_node = self.compile_syntax(key, scope)?;
        let data = self.compile_syntax(data, scope)?;
        let Some((_, key)) = self.rsa_key(&key_node, scope)? else { return Ok(key_node) };
        Ok(Node::RsaSignature(key, hash, Box::new(data)))
    }

    /// Returns the RSA key that a node stands for, with its number, or `None` if the user has not given it.
    fn rsa_key(&mut self, node: &Node, scope: Scope) -> Result<Option<(usize, Arc<RsaKey>)>, ProfileError> {
        let bytes = match node {
            Node::Constant(Constant::Bytes(bytes)) => bytes,
            Node::Constant(Constant::Missing(_)) => return Ok(None),
            _ => return Err(scope.error("an RSA key must be one of [keys]")),
        };
        if !self.rsa_keys.contains_key(bytes) {
            if self.rsa_keys.len() == MAX_RSA_KEYS {
                return Err(scope.error(format!("a profile may have {MAX_RSA_KEYS} RSA keys")));
            }
            self.rsa_keys.insert(bytes.clone(), Arc::new(RsaKey::parse(bytes).map_err(|why| scope.error(why))?));
        }
        Ok(self.rsa_keys.get_full(bytes).map(|(number, _, key)| (number, key.clone())))
    }

    /// Uses `input` in place of the one that was used last, and just as secretly.
    fn replace_last_input(&mut self, input: Input, scope: Scope) -> Node {
        let secrecy = self.used.pop().map_or(scope.secrecy, |(_, secrecy)| secrecy);
        self.use_input(input, Scope { secrecy, ..scope })
    }

    fn use_input(&mut self, input: Input, scope: Scope) -> Node {
        let entry = self.inputs.entry(input.name.clone());
        let id = entry.index();
        entry.or_insert(input);
        self.used.push((id, scope.secrecy));
        Node::Input(id)
    }
}

fn find_function(name: &str) -> Result<Function, String> {
    if let Some((_, function)) = FUNCTIONS.iter().find(|(known, _)| *known == name) {
        return Ok(*function);
    }
    let names = || FUNCTIONS.iter().map(|(name, _)| *name).chain(SPECIAL_FUNCTIONS);
    Err(match text::closest_match(name, names()) {
        Some(nearest) => format!("there is no function {name:?}; did you mean {nearest}?"),
        None => format!("there is no such function; there are {}", Vec::from_iter(names()).join(", ")),
    })
}

fn constant(bytes: Vec<u8>, scope: Scope) -> Result<Node, ProfileError> {
    if bytes.len() > MAX_CONSTANT_BYTES {
        return Err(scope.error(format!("a constant may have at most {MAX_CONSTANT_BYTES} bytes")));
    }
    Ok(Node::Constant(Constant::Bytes(bytes)))
}

fn checked_length(length: i32, scope: Scope) -> Result<usize, ProfileError> {
    let length = usize::try_from(length).ok().filter(|&length| length <= MAX_CONSTANT_BYTES);
    length.ok_or_else(|| scope.error(format!("a length is from 0 to {MAX_CONSTANT_BYTES}")))
}

fn known_bytes(node: &Node) -> Option<&[u8]> {
    if let Node::Constant(Constant::Bytes(bytes)) = node { Some(bytes) } else { None }
}

/// Returns how many times longer than the longest input or constant a node's value can be.
fn growth(node: &Node) -> usize {
    match node {
        Node::Call(function, arguments) => function.growth(&arguments.iter().map(growth).collect::<Vec<_>>()),
        Node::Or(choices) => growth(&choices[0]).max(growth(&choices[1])),
        _ => 1,
    }
}

fn list_inputs(node: &Node, inputs: &mut Vec<InputId>) {
    match node {
        Node::Input(id) if !inputs.contains(id) => inputs.push(*id),
        Node::Call(_, arguments) => {
            for argument in arguments {
                list_inputs(argument, inputs);
            }
        }
        Node::Or(choices) => {
            list_inputs(&choices[0], inputs);
            list_inputs(&choices[1], inputs);
        }
        Node::Lookup(_, inner) | Node::RsaSignature(_, _, inner) => list_inputs(inner, inputs),
        Node::Constant(_) | Node::Input(_) | Node::Content => {}
    }
}
