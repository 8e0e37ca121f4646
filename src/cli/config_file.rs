//! `shadowtap.toml`. Its settings become the flags' defaults, so each flag is described and parsed once.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, error::ErrorKind};
use toml::{Spanned, Value};

use crate::{files, model::text, proxy::Rule};

const USUAL: &str = "shadowtap.toml";

/// The file takes the global flags and this command's. Other commands share those that they have too.
const CAPTURE: &str = "capture";

/// It checks the capture that the file describes.
const DOCTOR: &str = "doctor";

/// Other commands have flags of these names that mean something else.
const CAPTURE_ONLY: [&str; 2] = ["listen", "name"];

pub(super) fn parse(command: Command, mut arguments: Vec<OsString>) -> Result<ArgMatches> {
    let glance = command.clone().ignore_errors(true).try_get_matches_from(&arguments)?;
    let starts_with_flag = arguments.get(1).is_none_or(|first| first.as_encoded_bytes().starts_with(b"-"));
    if glance.subcommand().is_none() && starts_with_flag && !arguments.is_empty() {
        arguments.insert(1, CAPTURE.into());
    }
    let glance = command.clone().ignore_errors(true).try_get_matches_from(&arguments).unwrap_or(glance);
    let named = glance.get_one::<PathBuf>("config").map(PathBuf::as_path);
    let command = match named.or(Some(Path::new(USUAL)).filter(|path| path.is_file())) {
        Some(path) => apply(command, path)?,
        None => command,
    };
    Ok(command.try_get_matches_from(arguments)?)
}

fn apply(mut command: Command, path: &Path) -> Result<Command> {
    let text = files::read_text(path)?;
    let place = |offset: usize| format!("{}, line {}", path.display(), text[..offset].matches('\n').count() + 1);
    // The parser's own message would quote the line, which may hold a key.
    let settings: std::collections::BTreeMap<Spanned<String>, Value> =
        toml::from_str(&text).map_err(|error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = text.split('\n').nth(text[..offset].matches('\n').count()).unwrap_or_default();
            let hint = if line.contains('\\') { "; write a Windows path in 'single quotes'" } else { "" };
            anyhow::anyhow!("{}: {}{hint}", place(offset), error.message())
        })?;
    let capture = command.find_subcommand(CAPTURE).into_iter().flat_map(Command::get_arguments);
    let flags: Vec<Arg> =
        command.get_arguments().chain(capture).filter(|flag| flag.get_id() != "config").cloned().collect();
    for (key, value) in settings {
        let long = key.get_ref().to_ascii_lowercase().replace('_', "-");
        let values = values(&flags, &long, value, path.parent().unwrap_or(Path::new("")))
            .with_context(|| place(key.span().start))?;
        let set = |flag: Arg| {
            if flag.get_long() != Some(&long) {
                return flag;
            }
            // Help would show it, and it may be a key. A switch has no default to show.
            let takes_value = flag.get_action().takes_values();
            flag.default_values(values.clone()).hide_default_value(takes_value)
        };
        let shares = |command: &Command| {
            [CAPTURE, DOCTOR].contains(&command.get_name()) || !CAPTURE_ONLY.contains(&long.as_str())
        };
        command = command
            .mut_args(set)
            .mut_subcommands(|command| if shares(&command) { command.mut_args(set) } else { command });
    }
    Ok(command)
}

/// A setting as its flag's arguments. Paths start at the file's folder.
fn values(flags: &[Arg], long: &str, value: Value, folder: &Path) -> Result<Vec<OsString>> {
    let Some(flag) = flags.iter().find(|flag| flag.get_long() == Some(long)) else {
        let nearest = text::closest_match(long, flags.iter().filter_map(Arg::get_long));
        bail!(
            "there is no setting {long:?}{}",
            nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default()
        );
    };
    let items = match (value, flag.get_action()) {
        (Value::Array(items), ArgAction::Append) => items,
        (value @ Value::Boolean(_), ArgAction::SetTrue) => vec![value],
        (_, ArgAction::SetTrue) => bail!("{long} is true or false"),
        (value, _) => vec![value],
    };
    let argument = |item| {
        let text = match item {
            Value::String(text) => text,
            Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => item.to_string(),
            _ => bail!("{long} takes a text in quotes, as --{long} does"),
        };
        let is_path = matches!(flag.get_value_hint(), ValueHint::AnyPath | ValueHint::FilePath | ValueHint::DirPath);
        let is_profile_file =
            long == "profile" && (folder.join(&text).is_file() || Path::new(&text).extension().is_some());
        let argument: OsString = if is_path || is_profile_file {
            folder.join(text).into()
        } else if long == "rule" {
            text.parse::<Rule>().map_or(text, |rule| rule.text_within(folder)).into()
        } else {
            text.into()
        };
        // The path is made first, because a flag's parser may read the file.
        let trial = Command::new("")
            .no_binary_name(true)
            .arg(Arg::new(long.to_owned()).value_parser(flag.get_value_parser().clone()));
        if let Err(error) = trial.try_get_matches_from([OsStr::new("--"), &argument])
            && error.kind() == ErrorKind::ValueValidation
        {
            bail!("{long}: {}", std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default());
        }
        Ok(argument)
    };
    items.into_iter().map(argument).collect()
}
