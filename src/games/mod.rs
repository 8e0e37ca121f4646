//! One folder a game: its hosts, its codec both ways, its names and codes. Adding one touches its
//! folder and the list in [`load`].

mod keys;
pub mod shadowverse;

use anyhow::{Result, bail};
pub use keys::Keys;

use crate::decode::{Game, Games};

/// Every built-in game, with no keys.
pub fn builtin() -> Games {
    load(&[], &Keys::default()).expect("the built-in games need no set-up")
}

/// The games that `--profile` and `--key` ask for. Those named come first.
pub fn load(profiles: &[String], keys: &Keys) -> Result<Games> {
    let mut games: Vec<Box<dyn Game>> = vec![Box::new(shadowverse::Shadowverse::new(keys)?)];
    for profile in profiles.iter().rev() {
        let Some(position) = games.iter().position(|game| game.name().eq_ignore_ascii_case(profile)) else {
            let names: Vec<&str> = games.iter().map(|game| game.name()).collect();
            bail!("there is no profile called {profile:?}; the built-in ones are {}", names.join(", "));
        };
        games[..=position].rotate_right(1);
    }
    keys.refuse_unused()?;
    Ok(Games::new(games))
}
