//! A game as the rest of the program sees it, and the list of games in use.

use std::sync::Arc;

use hyper::http::Extensions;

use super::{Codec, FrameFormat, layers::protobuf::Schema};
use crate::model::{HostPattern, Protocol, Record};

/// One game: its name, hosts and [`Codec`], and whatever it provides to other modules.
///
/// A module that needs more than decoding declares a trait of its own, such as `present::Presenter`. The game
/// registers an implementation with [`Self::with_extension`], and the module finds it with [`Self::extension`].
pub struct Game {
    name: String,
    protocols: Vec<Protocol>,
    hosts: Vec<HostPattern>,
    selection: Selection,
    codec: Arc<dyn Codec>,
    extensions: Extensions,
}

/// Why a game is in the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    /// The game is built in, and no flag named it.
    Default,
    /// `--profile` named the game.
    Chosen,
    /// The game is a store's copy of a profile. It serves the stored records, and claims no live message.
    Dormant,
}

impl Game {
    /// A game called `name`, as `--profile` takes it, whose records have these protocols.
    pub fn new(name: &str, protocols: Vec<Protocol>, codec: Arc<dyn Codec>) -> Self {
        Self {
            name: name.into(),
            protocols,
            hosts: Vec::new(),
            selection: Selection::Default,
            codec,
            extensions: Extensions::new(),
        }
    }

    /// Sets the hosts whose traffic is decrypted and recorded by default.
    pub fn with_hosts(self, hosts: Vec<HostPattern>) -> Self {
        Self { hosts, ..self }
    }

    pub fn with_selection(self, selection: Selection) -> Self {
        Self { selection, ..self }
    }

    /// Registers what the game provides to the module that declares `T`, usually a `dyn Trait`.
    pub fn with_extension<T: ?Sized + Send + Sync + 'static>(mut self, extension: Arc<T>) -> Self {
        self.extensions.insert(extension);
        self
    }

    /// The `T` that the game registered, if it did.
    pub fn extension<T: ?Sized + Send + Sync + 'static>(&self) -> Option<&T> {
        self.extensions.get::<Arc<T>>().map(Arc::as_ref)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn codec(&self) -> &dyn Codec {
        &*self.codec
    }

    /// The hosts whose traffic is decrypted and recorded by default.
    pub fn hosts(&self) -> Vec<HostPattern> {
        self.hosts.clone()
    }

    /// Whether records of that protocol are this game's.
    pub fn owns_protocol(&self, protocol: &Protocol) -> bool {
        self.protocols.contains(protocol)
    }

    pub fn is_chosen(&self) -> bool {
        self.selection == Selection::Chosen
    }

    pub fn is_dormant(&self) -> bool {
        self.selection == Selection::Dormant
    }
}

/// The games in use, in the order in which they are offered a record to decode.
#[derive(Clone, Default)]
pub struct Games {
    games: Arc<[Game]>,
    schema: Schema,
}

impl Games {
    pub fn new(games: Vec<Game>) -> Self {
        Self { games: games.into(), schema: Schema::default() }
    }

    /// Sets the schema that names protobuf's fields in the messages of no game.
    pub fn with_schema(self, schema: Schema) -> Self {
        Self { schema, ..self }
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn iter(&self) -> impl Iterator<Item = &Game> {
        self.games.iter()
    }

    /// The game that decoded `record`, if one did.
    pub fn of(&self, record: &Record) -> Option<&Game> {
        self.iter().find(|game| game.owns_protocol(&record.protocol))
    }

    /// The `T` that the game of `record` registered.
    pub fn extension_for<T: ?Sized + Send + Sync + 'static>(&self, record: &Record) -> Option<&T> {
        self.of(record)?.extension()
    }

    /// The `T` of every game that registered one.
    pub fn extensions<T: ?Sized + Send + Sync + 'static>(&self) -> impl Iterator<Item = &T> {
        self.iter().filter_map(Game::extension)
    }

    /// The frame format of a record's game, if that game uses raw TCP.
    pub fn framing_of(&self, record: &Record) -> Option<Arc<FrameFormat>> {
        self.of(record)?.codec().framing()
    }

    /// The frame formats among which a new TCP connection's is looked for.
    pub fn frame_formats(&self) -> Vec<Arc<FrameFormat>> {
        self.iter().filter(|game| !game.is_dormant()).filter_map(|game| game.codec().framing()).collect()
    }

    /// The hosts of all the games.
    pub fn hosts(&self) -> Vec<HostPattern> {
        self.iter().flat_map(Game::hosts).collect()
    }
}
