//! `--cards`: the names of cards, from a file of the user's.

use std::io;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueHint};

use crate::{
    files,
    model::{Json, JsonRef},
    present::battle::CardNames,
};

/// What a heading may add to `name`, the preferred first.
const LANGUAGES: [&str; 17] = [
    "", "en", "eng", "english", "ja", "jp", "jpn", "japanese", "ko", "kor", "zh", "chs", "cht", "fr", "de", "it", "es",
];

#[derive(Args)]
pub(super) struct CardNameArgs {
    /// Card names for battles: CSV or JSON of id and name
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = read)]
    cards: Option<CardNames>,
}

impl CardNameArgs {
    pub(super) fn names(&self) -> CardNames {
        self.cards.clone().unwrap_or_default()
    }
}

fn read(path: &str) -> Result<CardNames, String> {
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
        gather(Json::parse(text)?.node(), &mut names);
    } else {
        // The separator is the one by which cards are found. Names often have commas, so the comma comes last.
        for separator in *b"\t;," {
            if names.is_empty() {
                read_csv(&text, separator, &mut names)?;
            }
        }
    }
    ensure!(!names.is_empty(), "it has no id with a name, such as the line `100011010,Goblin`");
    Ok(names)
}

/// `card_id`, `cardId` and `Card ID` are all the same heading.
fn fold(heading: &str) -> String {
    heading.to_lowercase().chars().filter(|character| character.is_alphanumeric()).collect()
}

/// Which heading is that of the card's id. A plain `id` beside a `card_id` numbers the rows.
fn id_column(headings: &[String]) -> Option<usize> {
    ["cardid", "id"].iter().find_map(|wanted| headings.iter().position(|heading| heading == wanted))
}

/// Which heading is that of the card's name: `card_name` or `name`, or else one of those with a language.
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

/// Names under their ids, or objects with an id and a name, at any depth.
fn gather(node: JsonRef, names: &mut CardNames) {
    fn member<'a>(node: JsonRef<'a>, column: fn(&[String]) -> Option<usize>) -> Option<JsonRef<'a>> {
        let keys: Vec<String> = node.entries().map(|(key, _)| fold(&key)).collect();
        node.entries().nth(column(&keys)?).map(|(_, value)| value)
    }
    let name = |node: JsonRef| {
        Some(member(node, name_column).unwrap_or(node).as_str()?.trim().to_owned()).filter(|name| !name.is_empty())
    };
    let id = |node: JsonRef| card_id(&member(node, id_column)?.scalar_text()?);
    if let Some((id, name)) = id(node).zip(name(node)) {
        names.insert(id, name);
        return;
    }
    for (key, value) in node.entries() {
        match card_id(&key).zip(name(value)) {
            Some((key, name)) => drop(names.insert(id(value).unwrap_or(key), name)),
            None => gather(value, names),
        }
    }
    node.items().for_each(|item| gather(item, names));
}

/// A spreadsheet may have made `7.0` or `7E+00` of it, and a Japanese keyboard `７`.
fn card_id(text: &str) -> Option<i64> {
    let to_ascii = |character: char| match character {
        '０'..='９' => char::from(b'0' + (character as u32 - '０' as u32) as u8),
        _ => character,
    };
    let text: String = text.trim().chars().map(to_ascii).collect();
    let from_float = || text.parse::<f64>().ok().filter(|number| number.fract() == 0.0).map(|number| number as i64);
    text.parse().ok().or_else(from_float)
}

fn filled_columns(row: &csv::StringRecord) -> Vec<usize> {
    (0..row.len()).filter(|&column| !row[column].is_empty()).collect()
}

/// The columns of the id and the name are those that a row of headings names, or else the first two of the first card.
/// What is above is a title.
fn read_csv(text: &str, separator: u8, names: &mut CardNames) -> Result<()> {
    let mut format = csv::ReaderBuilder::new();
    format.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(separator);
    let mut columns = None;
    let mut has_unknown_headings = false;
    for row in format.from_reader(text.as_bytes()).into_records() {
        let row = row?;
        let filled = filled_columns(&row);
        let line = || {
            let start = row.position().map_or(0, |position| position.byte() as usize);
            let before = text.len() - text[start..].trim_start().len();
            text[..before].matches('\n').count() + 1
        };
        if filled.is_empty() {
            continue;
        }
        let (id, name) = match (columns, &filled[..]) {
            (Some(columns), _) => columns,
            (None, &[id, name, ref others @ ..]) if card_id(&row[id]).is_some() => {
                let is_unclear = card_id(&row[name]).is_some() || (has_unknown_headings && !others.is_empty());
                ensure!(
                    !is_unclear,
                    "line {} does not show which columns are the id and the name; head them `card_id` and `name`",
                    line()
                );
                *columns.insert((id, name))
            }
            (None, _) => {
                let headings: Vec<String> = row.iter().map(fold).collect();
                columns = id_column(&headings).zip(name_column(&headings));
                has_unknown_headings = filled.len() > 2;
                continue;
            }
        };
        match (row.get(id).and_then(card_id), row.get(name)) {
            (Some(_), Some("")) => {}
            (Some(id), Some(name)) => drop(names.insert(id, name.into())),
            _ => bail!("line {} is not a card's id and name", line()),
        }
    }
    Ok(())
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
