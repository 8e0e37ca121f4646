//! `--cards`: reads the names of cards from the user's CSV or JSON file.

use std::io;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueHint};

use crate::{
    files,
    model::{Json, JsonRef},
    present::battle::CardNames,
};

/// The languages that a heading may have before or after `name`, as in `name_en`, in order of preference.
const LANGUAGES: [&str; 17] = [
    "", "en", "eng", "english", "ja", "jp", "jpn", "japanese", "ko", "kor", "zh", "chs", "cht", "fr", "de", "it", "es",
];

#[derive(Args)]
pub(super) struct CardNameArgs {
    /// Card names for battles: CSV or JSON of id and name
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = read_file)]
    cards: Option<CardNames>,
}

impl CardNameArgs {
    pub(super) fn names(&self) -> CardNames {
        self.cards.clone().unwrap_or_default()
    }
}

fn read_file(path: &str) -> Result<CardNames, String> {
    let text = files::read_text(path.as_ref()).map_err(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::InvalidData) {
            format!("{path} is not UTF-8 text; save it as UTF-8, which Excel calls \"CSV UTF-8\"")
        } else {
            format!("{error:#}")
        }
    })?;
    parse(text).map_err(|error| format!("{path}: {error:#}"))
}

fn parse(text: String) -> Result<CardNames> {
    let mut names = CardNames::default();
    if text.trim_start().starts_with(['{', '[']) {
        collect_from_json(Json::parse(text)?.node(), &mut names);
    } else {
        // The first separator with which any card is found is the file's. Names often have commas, so that comes last.
        for separator in *b"\t;," {
            collect_from_csv(&text, separator, &mut names)?;
            if !names.is_empty() {
                break;
            }
        }
    }
    ensure!(!names.is_empty(), "it has no id with a name, such as the line `100011010,Goblin`");
    Ok(names)
}

/// Reduces a heading to lower-case letters and digits, so that `card_id`, `cardId` and `Card ID` are the same.
fn normalize_heading(heading: &str) -> String {
    heading.to_lowercase().chars().filter(|character| character.is_alphanumeric()).collect()
}

/// The index of the heading for the card's id. `card_id` is preferred, since an `id` beside it numbers the rows.
fn id_column(headings: &[String]) -> Option<usize> {
    ["cardid", "id"].iter().find_map(|wanted| headings.iter().position(|heading| heading == wanted))
}

/// The index of the heading for the card's name: `card_name` or `name`, or else one of those with a language.
fn name_column(headings: &[String]) -> Option<usize> {
    for word in ["cardname", "name"] {
        for language in LANGUAGES {
            let is_name = |heading: &String| {
                heading.strip_prefix(word) == Some(language) || heading.strip_suffix(word) == Some(language)
            };
            if let Some(column) = headings.iter().position(is_name) {
                return Some(column);
            }
        }
    }
    None
}

/// Collects cards at any depth of a JSON value: objects with an id and a name, and names whose key is an id.
fn collect_from_json(value: JsonRef, names: &mut CardNames) {
    if let Some(id) = json_card_id(value)
        && let Some(name) = json_card_name(value)
    {
        names.insert(id, name);
        return;
    }

    for (key, member) in value.entries() {
        if let Some(key_as_id) = parse_card_id(&key)
            && let Some(name) = json_card_name(member)
        {
            names.insert(json_card_id(member).unwrap_or(key_as_id), name);
        } else {
            collect_from_json(member, names);
        }
    }
    for item in value.items() {
        collect_from_json(item, names);
    }
}

fn json_card_id(card: JsonRef) -> Option<i64> {
    parse_card_id(&find_member(card, id_column)?.scalar_text()?)
}

/// The name in a card's object, or the value itself if it is a string. `None` if the name is blank.
fn json_card_name(card: JsonRef) -> Option<String> {
    let name = find_member(card, name_column).unwrap_or(card).as_str()?.trim().to_owned();
    if name.is_empty() { None } else { Some(name) }
}

/// The member of an object whose key `choose_column` picks, as if the keys were headings.
fn find_member<'a>(object: JsonRef<'a>, choose_column: fn(&[String]) -> Option<usize>) -> Option<JsonRef<'a>> {
    let keys: Vec<String> = object.entries().map(|(key, _)| normalize_heading(&key)).collect();
    let (_, member) = object.entries().nth(choose_column(&keys)?)?;
    Some(member)
}

/// Parses a card's id. A spreadsheet may have written 7 as `7.0` or `7E+00`, and a Japanese keyboard as `７`.
fn parse_card_id(text: &str) -> Option<i64> {
    let to_ascii = |character: char| match character {
        '０'..='９' => char::from(b'0' + (character as u32 - '０' as u32) as u8),
        _ => character,
    };
    let text: String = text.trim().chars().map(to_ascii).collect();
    if let Ok(id) = text.parse() {
        return Some(id);
    }
    let number: f64 = text.parse().ok()?;
    if number.fract() == 0.0 { Some(number as i64) } else { None }
}

/// Which columns of a CSV file hold a card's id and its name.
#[derive(Clone, Copy)]
struct CardColumns {
    id: usize,
    name: usize,
}

impl CardColumns {
    /// Returns `None` unless `row` has a heading for both.
    fn from_headings(row: &csv::StringRecord) -> Option<Self> {
        let headings: Vec<String> = row.iter().map(normalize_heading).collect();
        Some(Self { id: id_column(&headings)?, name: name_column(&headings)? })
    }
}

/// Collects the cards of a CSV file. The columns are those that a row of headings names, or else the first two that the
/// first card fills. Any rows above are taken for a title.
fn collect_from_csv(text: &str, separator: u8, names: &mut CardNames) -> Result<()> {
    let mut format = csv::ReaderBuilder::new();
    format.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(separator);

    let mut known_columns = None;
    let mut has_unknown_headings = false;
    for row in format.from_reader(text.as_bytes()).into_records() {
        let row = row?;
        let filled: Vec<usize> = (0..row.len()).filter(|&column| !row[column].is_empty()).collect();
        if filled.is_empty() {
            continue;
        }

        let columns = if let Some(columns) = known_columns {
            columns
        } else if let [id, name, ref others @ ..] = filled[..]
            && parse_card_id(&row[id]).is_some()
        {
            let is_unclear = parse_card_id(&row[name]).is_some() || (has_unknown_headings && !others.is_empty());
            ensure!(
                !is_unclear,
                "line {} does not show which columns are the id and the name; head them `card_id` and `name`",
                line_number(text, &row)
            );
            CardColumns { id, name }
        } else {
            known_columns = CardColumns::from_headings(&row);
            has_unknown_headings = filled.len() > 2;
            continue;
        };
        known_columns = Some(columns);

        let (Some(id), Some(name)) = (row.get(columns.id).and_then(parse_card_id), row.get(columns.name)) else {
            bail!("line {} is not a card's id and name", line_number(text, &row));
        };
        if !name.is_empty() {
            names.insert(id, name.into());
        }
    }
    Ok(())
}

/// The line of `text` on which `row` starts. The reader's own position is before any blank lines above the row.
fn line_number(text: &str, row: &csv::StringRecord) -> usize {
    let position = row.position().map_or(0, |position| position.byte() as usize);
    let start = text.len() - text[position..].trim_start().len();
    text[..start].matches('\n').count() + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_layout_reads_alike() {
        for text in [
            "7,\"Knight, Errant\"\n",
            "\r\nCost;Card Name;CARD_ID\r\n\r\n2; Knight, Errant ;7\r\n;;\r\n",
            "My cards\n,7.0,,\"Knight, Errant\"\n",
            "card_id,cost,name_jp,name_en\n7,2,騎士,\"Knight, Errant\"\n",
            "id,class_name,card_id,name\n1,Sword,7,\"Knight, Errant\"\n",
            "Cards, all sets\nName (EN)\tID\nKnight, Errant\t7\n",
            "７,\"Knight, Errant\"\n",
            "番号;名前\n7;Knight, Errant\n",
            r#"{"id": 1, "cards": [{"id": 2, "card_id": 7, "name_en": "Knight, Errant"}]}"#,
            r#"{"7": "Knight, Errant", "8": ""}"#,
            r#"{"7": {"name": "Knight, Errant"}}"#,
            r#"{"data": {"cards": [{"card_id": "7", "card_name": "Knight, Errant"}, {"card_id": 8, "card_name": null}]}}"#,
        ] {
            assert_eq!(Vec::from_iter(parse(text.into()).unwrap()), [(7, "Knight, Errant".into())], "{text}");
        }
    }

    #[test]
    fn columns_are_never_guessed() {
        for text in ["1,7,Knight\n", "card_id,cost\n7,2\n", "7,2,Knight\n", "card_id,clan,title\n7,Sword,Knight\n"] {
            assert!(parse(text.into()).unwrap_err().to_string().contains("which columns"), "{text}");
        }
    }

    #[test]
    fn a_broken_line_is_named() {
        let error = parse("id,name\r\n7,Knight\r\n\r\nseven,Knave\r\n".into()).unwrap_err();
        assert_eq!(error.to_string(), "line 4 is not a card's id and name");
    }
}
