//! Reads `shadowtap.toml`. Its settings become the flags' defaults, so each flag is described and parsed once.

use std::{
    collections::BTreeMap,
    error::Error,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, error::ErrorKind};
use toml::{Spanned, Value};

use crate::{files, model::text, proxy::Rule};

const DEFAULT_FILE: &str = "shadowtap.toml";

/// The default command. The file takes its flags and the global ones. Other commands share those that they have too.
const CAPTURE: &str = "capture";

/// The command that checks the capture that the file describes, and so gets every setting.
const DOCTOR: &str = "doctor";

/// Settings that other commands do not share, because their flags of these names mean something else.
const CAPTURE_ONLY_SETTINGS: [&str; 2] = ["listen", "name"];

pub(super) struct ParsedArguments {
    pub(super) matches: ArgMatches,
    /// The long names of the flags that the settings file has.
    pub(super) setting_names: Vec<String>,
}

/// Parses `arguments` for `command`, after applying the file that `--config` names, or else the default one.
pub(super) fn parse(mut command: Command, mut arguments: Vec<OsString>) -> Result<ParsedArguments> {
    let parse_leniently = |arguments: &[OsString]| command.clone().ignore_errors(true).try_get_matches_from(arguments);

    let mut lenient = parse_leniently(&arguments)?;
    let starts_with_flag = arguments.get(1).is_none_or(|first| first.as_encoded_bytes().starts_with(b"-"));
    if lenient.subcommand().is_none() && starts_with_flag && !arguments.is_empty() {
        arguments.insert(1, CAPTURE.into());
        lenient = parse_leniently(&arguments).unwrap_or(lenient);
    }

    let named_file = lenient.get_one::<PathBuf>("config");
    let path = named_file.map_or(Path::new(DEFAULT_FILE), PathBuf::as_path);
    let mut setting_names = Vec::new();
    if named_file.is_some() || path.is_file() {
        for setting in read_settings(&command, path)? {
            command = set_default(command, &setting);
            setting_names.push(setting.long);
        }
    }
    Ok(ParsedArguments { matches: command.try_get_matches_from(arguments)?, setting_names })
}

/// One line of the file, as the long name of a flag and the arguments that the flag would get.
struct Setting {
    long: String,
    arguments: Vec<OsString>,
}

fn read_settings(command: &Command, path: &Path) -> Result<Vec<Setting>> {
    let text = files::read_text(path)?;
    let line_index = |offset: usize| text[..offset].matches('\n').count();
    let location = |offset: usize| format!("{}, line {}", path.display(), line_index(offset) + 1);

    // The parser's own message would quote the line, which may hold a key.
    let table: BTreeMap<Spanned<String>, Value> = toml::from_str(&text).map_err(|error: toml::de::Error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.split('\n').nth(line_index(offset)).unwrap_or_default();
        let hint = if line.contains('\\') { "; write a Windows path in 'single quotes'" } else { "" };
        anyhow!("{}: {}{hint}", location(offset), error.message())
    })?;

    let capture = command.find_subcommand(CAPTURE).expect("there is a capture command");
    let all_flags = command.get_arguments().chain(capture.get_arguments());
    let flags: Vec<&Arg> = all_flags.filter(|flag| flag.get_id() != "config").collect();
    let folder = path.parent().unwrap_or(Path::new(""));

    let mut settings = Vec::new();
    for (key, value) in table {
        let long = key.get_ref().to_ascii_lowercase().replace('_', "-");
        let arguments = to_arguments(&flags, &long, value, folder).with_context(|| location(key.span().start))?;
        settings.push(Setting { long, arguments });
    }
    Ok(settings)
}

/// Makes a setting the default of its flag, in every command that shares it.
fn set_default(command: Command, setting: &Setting) -> Command {
    let with_default = |flag: Arg| {
        if flag.get_long() != Some(&setting.long) {
            return flag;
        }
        // Help would show the default, and it may be a key. A switch has no default to show.
        let takes_value = flag.get_action().takes_values();
        flag.default_values(setting.arguments.clone()).hide_default_value(takes_value)
    };
    let is_capture_only = CAPTURE_ONLY_SETTINGS.contains(&setting.long.as_str());

    command.mut_args(with_default).mut_subcommands(|subcommand| {
        if is_capture_only && ![CAPTURE, DOCTOR].contains(&subcommand.get_name()) {
            return subcommand;
        }
        subcommand.mut_args(with_default)
    })
}

/// Converts a setting's value to arguments of the flag `--long`, and checks them. Paths are relative to `folder`.
fn to_arguments(flags: &[&Arg], long: &str, value: Value, folder: &Path) -> Result<Vec<OsString>> {
    let Some(flag) = flags.iter().find(|flag| flag.get_long() == Some(long)) else {
        if let Some(closest) = text::closest_match(long, flags.iter().filter_map(|flag| flag.get_long())) {
            bail!("there is no setting {long:?}; did you mean {closest}?");
        }
        bail!("there is no setting {long:?}");
    };
    let items = match (value, flag.get_action()) {
        (Value::Array(items), ArgAction::Append) => items,
        (value @ Value::Boolean(_), ArgAction::SetTrue) => vec![value],
        (_, ArgAction::SetTrue) => bail!("{long} is true or false"),
        (value, _) => vec![value],
    };

    let mut arguments = Vec::new();
    for item in items {
        let text = match item {
            Value::String(text) => text,
            Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => item.to_string(),
            _ => bail!("{long} takes a text in quotes, as --{long} does"),
        };
        // Paths are resolved first, because a flag's parser may read the file.
        let argument = resolve_paths(flag, long, text, folder);
        validate(flag, long, &argument)?;
        arguments.push(argument);
    }
    Ok(arguments)
}

/// Makes any path in a setting's text relative to `folder`, the settings file's own.
fn resolve_paths(flag: &Arg, long: &str, text: String, folder: &Path) -> OsString {
    let is_path = matches!(flag.get_value_hint(), ValueHint::AnyPath | ValueHint::FilePath | ValueHint::DirPath);
    let is_profile_file = long == "profile" && (folder.join(&text).is_file() || Path::new(&text).extension().is_some());
    if is_path || is_profile_file {
        return folder.join(text).into();
    }
    if long == "client-cert"
        && let Some((host, path)) = text.split_once('=')
    {
        let mut argument = OsString::from(format!("{host}="));
        argument.push(folder.join(path.trim()));
        return argument;
    }
    if long == "rule"
        && let Ok(rule) = text.parse::<Rule>()
    {
        return rule.text_within(folder).into();
    }
    text.into()
}

/// Runs the flag's parser now, so that the error can name the line of the file.
fn validate(flag: &Arg, long: &str, argument: &OsStr) -> Result<()> {
    let positional = Arg::new(long.to_owned()).value_parser(flag.get_value_parser().clone());
    let trial = Command::new("").no_binary_name(true).arg(positional);
    if let Err(error) = trial.try_get_matches_from([OsStr::new("--"), argument])
        && error.kind() == ErrorKind::ValueValidation
    {
        bail!("{long}: {}", error.source().map(ToString::to_string).unwrap_or_default());
    }
    Ok(())
}
