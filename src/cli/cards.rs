//! `--cards`: the names of cards, from a file of the user's.

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueHint};

use crate::{
    files,
    model::{Json, Node, battle::CardNames},
};

#[derive(Args)]
pub(super) struct Cards {
    /// Card names for battles: CSV or JSON of id and name
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = read)]
    cards: Option<CardNames>,
}

impl Cards {
    pub(super) fn names(&self) -> CardNames {
        self.cards.clone().unwrap_or_default()
    }
}

fn read(path: &str) -> Result<CardNames, String> {
    files::read_text(path.as_ref()).and_then(parse).map_err(|error| format!("{error:#}"))
}

fn parse(text: String) -> Result<CardNames> {
    let mut names = CardNames::default();
    if text.trim_start().starts_with(['{', '[']) {
        gather(Json::parse(text)?.node(), &mut names);
    } else {
        read_csv(&text, &mut names)?;
    }
    ensure!(!names.is_empty(), "it has no id with a name, such as the line `100011010,Goblin`");
    Ok(names)
}

/// `id`, `card_id`, `cardId` and `Card ID` are all the same heading.
fn means(heading: &str, word: &str) -> bool {
    let heading = heading.to_lowercase().replace(['_', ' ', '-'], "");
    heading.strip_prefix("card").unwrap_or(&heading) == word
}

/// Names under their ids, or objects with an id and a name, at any depth.
fn gather(node: Node, names: &mut CardNames) {
    fn member<'a>(node: Node<'a>, word: &str) -> Option<Node<'a>> {
        node.entries().find(|(key, _)| means(key, word)).map(|(_, value)| value)
    }
    let name = |node: Node| {
        Some(member(node, "name").unwrap_or(node).as_str()?.trim().to_owned()).filter(|name| !name.is_empty())
    };
    if let Some(id) = member(node, "id").and_then(|id| card_id(&id.scalar()?)) {
        return names.extend(name(node).map(|name| (id, name)));
    }
    for (key, value) in node.entries() {
        match card_id(&key).zip(name(value)) {
            Some((id, name)) => drop(names.insert(id, name)),
            None => gather(value, names),
        }
    }
    node.items().for_each(|item| gather(item, names));
}

/// A spreadsheet may have made `7.0` of it.
fn card_id(text: &str) -> Option<i64> {
    text.trim().trim_end_matches(".0").parse().ok()
}

/// The columns of a row that starts with an id and a name.
fn first_card(row: &csv::StringRecord) -> Option<(usize, usize)> {
    let mut filled = (0..row.len()).filter(|&column| !row[column].is_empty());
    filled.next().filter(|&id| card_id(&row[id]).is_some()).zip(filled.next())
}

/// The columns are those that a row of headings names, or else those of the first card. What is above is a title.
fn read_csv(text: &str, names: &mut CardNames) -> Result<()> {
    let first = text.trim_start().bytes().find(|byte| b",;\t".contains(byte));
    let mut format = csv::ReaderBuilder::new();
    format.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(first.unwrap_or(b','));
    let mut columns = None;
    for row in format.from_reader(text.as_bytes()).into_records() {
        let row = row?;
        if row.iter().all(str::is_empty) {
            continue;
        }
        let Some((id, name)) = columns.or_else(|| first_card(&row)) else {
            let column = |word| row.iter().position(|heading| means(heading, word));
            columns = column("id").zip(column("name"));
            continue;
        };
        columns = Some((id, name));
        match (row.get(id).and_then(card_id), row.get(name)) {
            (Some(_), Some("")) => {}
            (Some(id), Some(name)) => drop(names.insert(id, name.into())),
            _ => {
                let start = row.position().map_or(0, |position| position.byte() as usize);
                let before = text.len() - text[start..].trim_start().len();
                bail!("line {} is not a card's id and name", text[..before].matches('\n').count() + 1)
            }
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
            r#"{"7": "Knight, Errant", "8": ""}"#,
            r#"{"7": {"name": "Knight, Errant"}}"#,
            r#"{"data": {"cards": [{"card_id": "7", "card_name": "Knight, Errant"}, {"card_id": 8, "card_name": null}]}}"#,
        ] {
            assert_eq!(Vec::from_iter(parse(text.into()).unwrap()), [(7, "Knight, Errant".into())], "{text}");
        }
    }

    #[test]
    fn a_broken_line_is_named() {
        let error = parse("id,name\r\n7,Knight\r\n\r\nseven,Knave\r\n".into()).unwrap_err();
        assert_eq!(error.to_string(), "line 4 is not a card's id and name");
    }
}
