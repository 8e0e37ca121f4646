//! One folder a game: its hosts, its codec both ways, its names and codes. Adding one touches its
//! folder and the list in [`load`].

mod keys;
mod profile;
pub mod shadowverse;
pub mod supercell;

use std::path::Path;

use anyhow::{Result, bail};
pub use keys::Keys;
pub use profile::ProfileLibrary;

use self::profile::{Profile, ProfileSource};
use crate::{
    decode::{Game, Games},
    model::text,
};

/// The games that a profile describes in full.
const PROFILES: [(&str, &str); 2] =
    [("galaxy-life", include_str!("galaxy_life/profile.toml")), ("triton", include_str!("triton/profile.toml"))];

/// Every built-in game, with no keys.
pub fn builtin() -> Games {
    load(&[], &Keys::default()).expect("the built-in games need no set-up")
}

/// The games that `--profile` and `--key` ask for. Those named come first.
pub fn load(profiles: &[String], keys: &Keys) -> Result<Games> {
    load_with_library(profiles, keys, None)
}

/// The same for a store, which keeps the profiles that are named, and knows again those that it kept before.
pub fn load_with_library(profiles: &[String], keys: &Keys, library: Option<&ProfileLibrary>) -> Result<Games> {
    let is_chosen = |name: &str| profiles.iter().any(|profile| profile.eq_ignore_ascii_case(name));
    let mut rest: Vec<Game> = vec![
        Game::from(shadowverse::Shadowverse::new(keys)?),
        Game::from(supercell::Supercell::new(keys, is_chosen(supercell::NAME))?),
    ];
    for (name, text) in PROFILES {
        let role = if is_chosen(name) { ProfileSource::Chosen } else { ProfileSource::BuiltIn };
        rest.push(Game::from(Profile::parse(text, Path::new(name), keys, role)?));
    }
    let built_in: Vec<String> = rest.iter().map(|game| game.name().into()).collect();

    let mut games: Vec<Game> = Vec::new();
    for profile in profiles {
        if built_in.iter().any(|name| name.eq_ignore_ascii_case(profile)) {
            games.extend(rest.extract_if(.., |game| game.name().eq_ignore_ascii_case(profile)));
        } else if Path::new(profile).exists() || profile.contains(['.', '/', '\\']) {
            let own = Profile::read(Path::new(profile), keys, ProfileSource::UserFile)?;
            if rest.iter().chain(&games).any(|game| game.name() == own.name() || game.owns_protocol(own.protocol())) {
                bail!("{profile}: another profile is called {} already; give this one its own `name`", own.name());
            }
            library.into_iter().for_each(|library| library.add(&own));
            games.push(Game::from(own));
        } else {
            let hint = text::closest_match(profile, built_in.iter().map(String::as_str));
            let hint = hint.map(|name| format!("did you mean {name}? ")).unwrap_or_default();
            bail!(
                "there is no profile or file called {profile:?}; {hint}the built-in ones are {}",
                built_in.join(", ")
            );
        }
    }
    for path in library.into_iter().flat_map(ProfileLibrary::files) {
        if !games.iter().chain(&rest).any(|game| path.file_stem().is_some_and(|name| name == game.name())) {
            games.push(Game::from(Profile::read(&path, keys, ProfileSource::Stored)?));
        }
    }
    games.append(&mut rest);
    keys.refuse_unused()?;
    Ok(Games::new(games))
}
