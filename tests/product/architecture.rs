//! The tree is as `docs/architecture.md` says.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

/// In the order of the page's table.
fn modules() -> Vec<&'static str> {
    let rows = include_str!("../../docs/architecture.md").lines().skip_while(|line| !line.starts_with("| Module"));
    rows.take_while(|line| line.starts_with('|')).filter_map(|row| row.split('`').nth(1)).collect()
}

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The text of each file of a module, be it one file or a folder.
fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect();
    }
    let path = if path.exists() { path.into() } else { path.with_extension("rs") };
    let is_code = path.extension().is_some_and(|extension| extension == "rs");
    Vec::from_iter(is_code.then(|| (path.clone(), fs::read_to_string(&path).unwrap())))
}

/// The modules that follow `crate::`, alone or in braces.
fn imports(code: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let mut depth = 0;
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => {
                    paths.extend((at == 0).then_some(rest));
                    break;
                }
                (1, '{' | ',') => paths.push(rest[at + 1..].trim_start()),
                _ => {}
            }
        }
    }
    let names =
        paths.into_iter().filter_map(|path| path.split(|found: char| !found.is_alphanumeric() && found != '_').next());
    names.filter(|name| !name.is_empty()).collect()
}

#[test]
fn the_table_lists_every_module_in_order() {
    let (lib, declaration) = (include_str!("../../src/lib.rs"), Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap());
    let declared = declaration.captures_iter(lib).map(|found| found.extract::<1>().1[0]);
    assert_eq!(declared.filter(|&name| name != "testing").collect::<Vec<_>>(), modules());
}

#[test]
fn imports_run_one_way() {
    assert_eq!(imports("use crate::{a::{b, c}, d,}; crate::e::f(g, h)"), ["a", "d", "e"]);
    let modules = modules();
    for (place, module) in modules.iter().enumerate() {
        for (path, code) in sources(&src().join(module)) {
            // Unit tests may use any module, such as the games.
            if path.ends_with("tests.rs") || path.parent().is_some_and(|folder| folder.ends_with("tests")) {
                continue;
            }
            let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for import in imports(code) {
                assert!(modules[..=place].contains(&import), "{} imports {import}", path.display());
            }
        }
    }
}

#[test]
fn only_the_demo_reaches_into_a_game() {
    let (games, game) = (src().join("games"), Regex::new(r"\b(shadowverse|supercell)::").unwrap());
    let outside =
        sources(&src()).into_iter().filter(|(path, _)| !path.starts_with(&games) && !path.ends_with("tests.rs"));
    let reaching: Vec<PathBuf> = outside.filter(|(_, code)| game.is_match(code)).map(|(path, _)| path).collect();
    assert_eq!(reaching, [src().join("cli").join("demo.rs")]);
}

/// The macros of `log` accept no text from the traffic or the user, and those of `tracing` accept any.
#[test]
fn events_are_logged_only_through_the_log_module() {
    let using_tracing = sources(&src()).into_iter().filter(|(_, code)| code.contains("tracing::"));
    let mut paths: Vec<PathBuf> = using_tracing.map(|(path, _)| path).collect();
    paths.sort();
    assert_eq!(paths, ["cli/log_file.rs", "cli/log_writer.rs", "log.rs"].map(|path| src().join(path)));
}
