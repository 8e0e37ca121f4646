//! One record in the record screen, and what each of its tabs holds.

use anyhow::Result;
use ratatui::{buffer::Buffer, layout::Rect, style::Style};
use regex::bytes::Regex;

use super::{
    cursor::Motion,
    session_stats::Survey,
    text_view::{Item, Sheet},
    theme::{self, BAD, BOLD, DIM, MEANING, ODD, PLAIN},
    tree::Tree,
    tree_view::Lens,
};
use crate::{
    decode::Games,
    model::{Body, Json, JsonRef, Kind, Record, Transport, text},
    present::{self, Presenter},
};

/// How many rows of each layer's bytes show until they are opened.
const GLIMPSE: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Body,
    Headers,
    Hex,
    Layers,
    Delivered,
}

impl Tab {
    pub(super) const TITLES: [(Self, &str); 5] = [
        (Self::Body, "Body"),
        (Self::Headers, "Headers"),
        (Self::Hex, "Hex"),
        (Self::Layers, "Layers"),
        (Self::Delivered, "Delivered"),
    ];
}

pub(super) enum View {
    Tree(Tree),
    Sheet(Sheet),
}

impl View {
    /// A string reads better as text than as a tree of one row.
    fn of(json: &Json) -> Self {
        match json.node().as_str() {
            Some(text) => Self::saying(text, PLAIN),
            None => Self::Tree(Tree::new(json.clone())),
        }
    }

    fn saying(text: impl Into<String>, style: Style) -> Self {
        Self::Sheet(Sheet::new(vec![Item::text("", text, style)]))
    }

    pub(super) fn go(&mut self, motion: Motion) {
        match self {
            Self::Tree(tree) => tree.go(motion),
            Self::Sheet(sheet) => sheet.go(motion),
        }
    }

    /// Where its rows were last drawn, and a number for the one that has the cursor.
    pub(super) fn place(&self) -> (Rect, usize) {
        match self {
            Self::Tree(tree) => (tree.area, tree.at),
            Self::Sheet(sheet) => (sheet.cursor.area, sheet.cursor.at),
        }
    }

    pub(super) fn value(&self) -> Option<String> {
        match self {
            Self::Tree(tree) => Some(for_copying(tree.value(tree.at))),
            Self::Sheet(sheet) => sheet.value(),
        }
    }
}

pub(super) fn for_copying(value: JsonRef) -> String {
    value.scalar_text().map_or_else(|| Json::from(value).pretty(), Into::into)
}

pub(super) struct Pane {
    pub(super) record: Record,
    games: Games,
    /// For each tab that was visited: its view, then each value that was opened from there.
    views: [Vec<View>; Tab::TITLES.len()],
}

impl Pane {
    pub(super) fn new(record: Record, games: &Games) -> Self {
        Self { record, games: games.clone(), views: Default::default() }
    }

    /// Takes a newer version, and keeps the user's place unless the content differs.
    pub(super) fn revise(&mut self, record: Record) {
        let old = &self.record;
        if (&old.body, &old.delivered, old.size) != (&record.body, &record.delivered, record.size) {
            self.views = Default::default();
        }
        self.record = record;
    }

    pub(super) fn view(&mut self, tab: Tab) -> &mut View {
        top_view(&mut self.views[tab as usize], tab, &self.record, &self.games)
    }

    /// Folds or unfolds what is selected, or shows it whole in a view of its own.
    pub(super) fn open(&mut self, tab: Tab) -> Result<()> {
        let views = &mut self.views[tab as usize];
        let inner = match top_view(views, tab, &self.record, &self.games) {
            View::Sheet(sheet) => sheet.unfold().map(View::Sheet),
            View::Tree(tree) => match tree.toggle() {
                true => None,
                false => unpack(tree, &self.record, &self.games)?.as_ref().map(View::of),
            },
        };
        views.extend(inner);
        Ok(())
    }

    /// Leaves a value that was opened. Says whether there was one.
    pub(super) fn close(&mut self, tab: Tab) -> bool {
        let views = &mut self.views[tab as usize];
        views.len() > 1 && views.pop().is_some()
    }

    /// How many rows its body could fill, with nothing folded. `None` where that depends on the width.
    pub(super) fn rows_wanted(&mut self, tab: Tab, survey: &Survey) -> Option<usize> {
        let (remarks, is_empty) =
            (self.remarks(survey).len(), self.record.body == Body::None && self.record.all_notes().next().is_none());
        match self.view(tab) {
            View::Tree(tree) => Some(tree.rows.len() + 2 * remarks),
            View::Sheet(_) => (tab == Tab::Body && is_empty).then_some(1 + 2 * remarks),
        }
    }

    pub(super) fn title(&self) -> String {
        let record = &self.record;
        let mark = if record.marked { "* " } else { "" };
        format!("{mark}{} {} {} · {}", record.dir.arrow(), record.kind.as_str(), record.name, record.id)
    }

    /// What the user should know before reading the body.
    pub(super) fn remarks(&self, survey: &Survey) -> Vec<(String, Style)> {
        let record = &self.record;
        let is_news = |why: &&String| {
            record.kind != Kind::Error && !survey.about(record.id).any(|finding| finding.message.contains(*why))
        };
        let failure = record.failure.iter().filter(is_news).map(|why| (why.clone(), BAD));
        // Without a body, the notes stand in its place.
        let notes = record.all_notes().filter(|_| record.body != Body::None).map(|note| (note, ODD));
        let findings = survey.about(record.id).map(|finding| (format!("! {}: {}", finding.rule, finding.message), BAD));
        let comment = record.comment.iter().map(|comment| (format!("; {comment}"), MEANING));
        failure.chain(findings).chain(notes).chain(comment).collect()
    }

    pub(super) fn draw_glance(&mut self, area: Rect, buffer: &mut Buffer) {
        let lens = Lens { record: &self.record, presenter: self.games.extension_for(&self.record), search: None };
        match top_view(&mut self.views[Tab::Body as usize], Tab::Body, &self.record, &self.games) {
            View::Tree(tree) => tree.draw_glance(lens, area, buffer),
            View::Sheet(sheet) => drop(sheet.draw(None, area, buffer)),
        }
    }

    /// `cursor` says whether its cursor has the keys, where it shows one.
    pub(super) fn draw(
        &mut self,
        tab: Tab,
        search: Option<&Regex>,
        cursor: Option<bool>,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let lens = Lens { record: &self.record, presenter: self.games.extension_for(&self.record), search };
        let row = match top_view(&mut self.views[tab as usize], tab, &self.record, &self.games) {
            View::Tree(tree) => tree.draw(lens, area, buffer),
            View::Sheet(sheet) => sheet.draw(search, area, buffer),
        };
        if let Some(has_focus) = cursor {
            theme::select(area, row, has_focus, buffer);
        }
    }
}

/// What the selected value holds: as the game unpacks it, as JSON inside a string, or as text.
fn unpack(tree: &Tree, record: &Record, games: &Games) -> Result<Option<Json>> {
    let (keys, value) = (tree.keys(tree.at), tree.value(tree.at));
    let path: Vec<&str> = keys.iter().map(AsRef::as_ref).collect();
    let unpacked = games
        .extension_for::<dyn Presenter>(record)
        .and_then(|presenter| presenter.unpack(&path, value))
        .transpose()?;
    let nested = |text: &str| text.starts_with(['{', '[']).then(|| Json::parse(text.to_owned()).ok())?;
    Ok(unpacked.or_else(|| Some(nested(&value.as_str()?).unwrap_or_else(|| value.into()))))
}

fn top_view<'a>(views: &'a mut Vec<View>, tab: Tab, record: &Record, games: &Games) -> &'a mut View {
    if views.is_empty() {
        views.push(match tab {
            Tab::Body => body(record),
            Tab::Headers => View::Sheet(Sheet::new(headers(record, games))),
            Tab::Hex => hex(record),
            Tab::Layers if record.raw.is_empty() || record.transport == Transport::Decoded => hex(record),
            Tab::Layers => View::Sheet(Sheet::new(layers(record, games))),
            Tab::Delivered => record.delivered.as_ref().map_or_else(|| View::saying("As it was sent.", DIM), View::of),
        });
    }
    views.last_mut().expect("it has one by now")
}

fn body(record: &Record) -> View {
    let notes = record.all_notes().collect::<Vec<_>>().join("\n");
    match &record.body {
        Body::Json(json) => View::of(json),
        Body::Bytes => hex(record),
        Body::None if notes.is_empty() => View::saying("No body.", DIM),
        Body::None => View::saying(notes, PLAIN),
    }
}

fn hex(record: &Record) -> View {
    match record.size {
        _ if record.transport == Transport::Decoded => {
            View::saying("Another tool decoded this, and did not keep its wire bytes.", DIM)
        }
        0 => View::saying("No payload.", DIM),
        size if record.raw.is_empty() => {
            View::saying(format!("`shadowtap show {} --raw` writes its {}.", record.id, text::format_size(size)), DIM)
        }
        _ => View::Sheet(Sheet::new(vec![Item::hex(record.raw.clone(), usize::MAX)])),
    }
}

fn headers(record: &Record, games: &Games) -> Vec<Item> {
    let mut items = Vec::new();
    if let Some(http) = &record.http {
        items.push(Item::text("start line", crate::model::text::escape_non_utf8(http.start_line()), BOLD));
        for (name, value) in http.headers().chain(http.trailers()) {
            let revealed = present::reveal_header(games, &name, &value);
            items.push(Item::text(name, value, if revealed.is_some() { DIM } else { PLAIN }));
            items.extend(revealed.map(|plain| Item::text("  revealed", plain, BOLD)));
        }
        items.push(Item::text("", "", PLAIN));
    }
    let packet = record.packet();
    let facts = [
        ("url", record.http.as_ref().map(|http| http.url.clone())),
        ("time", Some(record.time.to_string())),
        ("protocol", Some(record.protocol.to_string())),
        ("event", record.event.clone()),
        ("namespace", packet.and_then(|packet| packet.namespace.clone())),
        ("ack id", packet.and_then(|packet| packet.ack_id).map(|id| id.to_string())),
        ("host", Some(record.host.clone())),
        ("conn", Some(record.conn.to_string())),
        ("player", record.player.clone()),
        ("battle", record.battle.clone()),
    ];
    items.extend(facts.into_iter().filter_map(|(label, fact)| Some(Item::text(label, fact?, DIM))));
    items
}

fn layers(record: &Record, games: &Games) -> Vec<Item> {
    let heading = |name: String, bytes: &[u8]| Item::text(name, text::format_size(bytes.len() as u64), BOLD);
    let mut items = vec![heading("wire".into(), &record.raw), Item::hex(record.raw.clone(), GLIMPSE)];
    for step in games.layer_steps(record) {
        items.push(heading(format!("→ {}", step.layer), &step.output));
        items.extend(
            step.details.iter().map(|(name, value)| Item::text(format!("  {name}"), text::ascii_or_hex(value), ODD)),
        );
        items.push(Item::hex(step.output, GLIMPSE));
    }
    items.extend(record.undecoded.iter().map(|why| Item::text("→ failed", why.to_string(), BAD)));
    items
}
