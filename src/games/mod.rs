//! The supported games, and loading them with the user's profiles and keys.
//!
//! Each game has a folder with its hosts, codec, names and codes. To add one, write its folder and list it in
//! `builtin_games`.

mod profile;
mod proto_files;
pub mod shadowverse;
pub mod supercell;
mod user_supplied_keys;

use std::path::Path;

use anyhow::{Result, anyhow, bail};
pub use profile::ProfileLibrary;
pub use proto_files::ProtoFiles;
pub use user_supplied_keys::Keys;

use self::profile::{Profile, ProfileSource};
use crate::{
    decode::{Game, Games, layers::protobuf::Schema},
    model::text,
};

/// The name and text of each built-in game that is only a profile.
const BUILTIN_PROFILES: [(&str, &str); 2] =
    [("galaxy-life", include_str!("galaxy_life/profile.toml")), ("triton", include_str!("triton/profile.toml"))];

/// Returns every built-in game, with no keys.
pub fn builtin() -> Games {
    load(&[], &Keys::default()).expect("the built-in games need no set-up")
}

/// Returns the built-in games and the user's profiles, with the user's keys.
///
/// Each of `profiles` is a built-in game's name or a profile's path. Those games come first in the list.
pub fn load(profiles: &[String], keys: &Keys) -> Result<Games> {
    load_with_library(profiles, keys, &Schema::default(), None)
}

/// Loads games as [`load`] does, for a store. The user's profiles are added to the store's `library`, and the profiles
/// that it already holds are loaded too. `schema` names protobuf's fields.
pub fn load_with_library(
    profiles: &[String],
    keys: &Keys,
    schema: &Schema,
    library: Option<&ProfileLibrary>,
) -> Result<Games> {
    let mut unchosen = builtin_games(profiles, keys)?;
    let builtin_names: Vec<String> = unchosen.iter().map(|game| game.name().into()).collect();

    let mut games: Vec<Game> = Vec::new();
    for argument in profiles {
        if builtin_names.iter().any(|name| name.eq_ignore_ascii_case(argument)) {
            games.extend(unchosen.extract_if(.., |game| game.name().eq_ignore_ascii_case(argument)));
            continue;
        }
        let is_path = Path::new(argument).exists() || argument.contains(['.', '/', '\\']);
        if !is_path {
            return Err(unknown_profile(argument, &builtin_names));
        }

        let profile = Profile::read(Path::new(argument), keys, schema, ProfileSource::UserFile)?;
        if unchosen.iter().chain(&games).any(|game| clashes(game, &profile)) {
            bail!("{argument}: another profile is called {} already; give this one its own `name`", profile.name());
        }
        if let Some(library) = library {
            library.add(&profile);
        }
        games.push(Game::from(profile));
    }

    if let Some(library) = library {
        for path in library.files() {
            let has_its_name = |game: &Game| path.file_stem().is_some_and(|name| name == game.name());
            if !games.iter().chain(&unchosen).any(has_its_name) {
                let profile = Profile::read(&path, keys, schema, ProfileSource::Stored)?;
                // A copy must not take over another game's records, and with them the lists of what to scrub.
                if !games.iter().chain(&unchosen).any(|game| clashes(game, &profile)) {
                    games.push(Game::from(profile));
                }
            }
        }
    }

    games.append(&mut unchosen);
    keys.refuse_unused()?;
    Ok(Games::new(games).with_schema(schema.clone()))
}

fn clashes(game: &Game, profile: &Profile) -> bool {
    game.name() == profile.name() || game.owns_protocol(profile.protocol())
}

/// Returns every built-in game. `profiles` is the user's `--profile` arguments, which may choose some of them.
fn builtin_games(profiles: &[String], keys: &Keys) -> Result<Vec<Game>> {
    let is_chosen = |name: &str| profiles.iter().any(|profile| profile.eq_ignore_ascii_case(name));
    let mut games = vec![
        Game::from(shadowverse::Shadowverse::new(keys)?),
        Game::from(supercell::Supercell::new(keys, is_chosen(supercell::NAME))?),
    ];
    for (name, text) in BUILTIN_PROFILES {
        let source = if is_chosen(name) { ProfileSource::Chosen } else { ProfileSource::BuiltIn };
        games.push(Game::from(Profile::parse(text, Path::new(name), keys, &Schema::default(), source)?));
    }
    Ok(games)
}

fn unknown_profile(argument: &str, builtin_names: &[String]) -> anyhow::Error {
    let hint = match text::closest_match(argument, builtin_names.iter().map(String::as_str)) {
        Some(name) => format!("did you mean {name}? "),
        None => String::new(),
    };
    anyhow!("there is no profile or file called {argument:?}; {hint}the built-in ones are {}", builtin_names.join(", "))
}
