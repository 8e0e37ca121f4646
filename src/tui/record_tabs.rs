//! The tabs of the record screen, and the content that each of them shows of a record.

use ratatui::{layout::Rect, style::Style};
use regex::bytes::Regex;

use super::{
    cursor::Motion,
    text_view::{TextItem, TextView},
    theme::{BOLD, DIM, ERROR, NOTICE, PLAIN},
    tree_view::TreeView,
};
use crate::{
    decode::Games,
    model::{Body, Json, JsonRef, Record, Transport, text},
    present,
    view::ListDirection,
};

/// One tab of the record screen.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Body,
    Headers,
    Hex,
    Layers,
    /// The body as it was delivered after an edit. Only an edited record has this tab.
    Delivered,
}

impl Tab {
    pub(super) const ALL: [Self; 5] = [Self::Body, Self::Headers, Self::Hex, Self::Layers, Self::Delivered];

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Body => "Body",
            Self::Headers => "Headers",
            Self::Hex => "Hex",
            Self::Layers => "Layers",
            Self::Delivered => "Delivered",
        }
    }
}

/// What a tab shows: a JSON tree, or rows of text and hex.
pub(super) enum TabContent {
    Tree(TreeView),
    Text(TextView),
}

impl TabContent {
    /// Builds what `tab` shows of `record`.
    pub(super) fn new(tab: Tab, record: &Record, games: &Games) -> Self {
        match tab {
            Tab::Body => body_content(record),
            Tab::Headers => Self::Text(TextView::new(header_items(record, games))),
            Tab::Hex => hex_content(record),
            Tab::Layers if record.raw.is_empty() || record.transport == Transport::Decoded => hex_content(record),
            Tab::Layers => Self::Text(TextView::new(layer_items(record, games))),
            Tab::Delivered => match &record.delivered {
                Some(json) => Self::from_json(json),
                None => Self::from_text("As it was sent.", DIM),
            },
        }
    }

    /// Shows `json` as a tree. A lone string is shown as text, which reads better than a tree of one row.
    pub(super) fn from_json(json: &Json) -> Self {
        match json.node().as_str() {
            Some(text) => Self::from_text(text, PLAIN),
            None => Self::Tree(TreeView::new(json.clone())),
        }
    }

    fn from_text(text: impl Into<String>, style: Style) -> Self {
        Self::Text(TextView::new(vec![TextItem::text("", text, style)]))
    }

    pub(super) fn move_by(&mut self, motion: Motion) {
        match self {
            Self::Tree(view) => view.move_by(motion),
            Self::Text(view) => view.move_by(motion),
        }
    }

    /// Selects the next row that matches. Returns `false` if nothing matches.
    pub(super) fn select_next_match(&mut self, search: &Regex, direction: ListDirection) -> bool {
        match self {
            Self::Tree(view) => view.select_next_match(search, direction),
            Self::Text(view) => view.select_next_match(search, direction),
        }
    }

    /// Returns where the rows were last drawn.
    pub(super) fn area(&self) -> Rect {
        match self {
            Self::Tree(view) => view.area,
            Self::Text(view) => view.cursor.area,
        }
    }

    pub(super) fn selected_row(&self) -> usize {
        match self {
            Self::Tree(view) => view.selected,
            Self::Text(view) => view.cursor.selected,
        }
    }

    /// Returns the selected value as text for the clipboard, or `None` if there are no rows.
    pub(super) fn selected_text(&self) -> Option<String> {
        match self {
            Self::Tree(view) => Some(clipboard_text(view.tree.value(view.selected))),
            Self::Text(view) => view.selected_text(),
        }
    }
}

/// Returns a JSON value as it is copied: a scalar without quotes, and anything else as indented JSON.
pub(super) fn clipboard_text(value: JsonRef) -> String {
    match value.scalar_text() {
        Some(scalar) => scalar.into(),
        None => Json::from(value).pretty(),
    }
}

fn body_content(record: &Record) -> TabContent {
    match &record.body {
        Body::Json(json) => TabContent::from_json(json),
        Body::Bytes => hex_content(record),
        Body::None => {
            let notes = record.all_notes().collect::<Vec<_>>().join("\n");
            if notes.is_empty() { TabContent::from_text("No body.", DIM) } else { TabContent::from_text(notes, PLAIN) }
        }
    }
}

fn hex_content(record: &Record) -> TabContent {
    if record.transport == Transport::Decoded {
        TabContent::from_text("Another tool decoded this, and did not keep its wire bytes.", DIM)
    } else if record.size == 0 {
        TabContent::from_text("No payload.", DIM)
    } else if record.raw.is_empty() {
        let text = format!("`shadowtap show {} --raw` writes its {}.", record.id, text::format_size(record.size));
        TabContent::from_text(text, DIM)
    } else {
        TabContent::Text(TextView::new(vec![TextItem::hex(record.raw.clone())]))
    }
}

/// Lists a record's HTTP head, if it has one, and then the record's own fields.
fn header_items(record: &Record, games: &Games) -> Vec<TextItem> {
    let mut items = Vec::new();
    if let Some(http) = &record.http {
        items.push(TextItem::text("start line", text::escape_non_utf8(http.start_line()), BOLD));
        let header_count = http.raw_headers().count();
        for (position, (name, value)) in http.headers().chain(http.trailers()).enumerate() {
            if position == header_count {
                items.push(TextItem::text("trailers", "", BOLD));
            }
            match present::reveal_header(games, &name, &value) {
                Some(revealed) => {
                    items.push(TextItem::text(name, value, DIM));
                    items.push(TextItem::text("  revealed", revealed, BOLD));
                }
                None => items.push(TextItem::text(name, value, PLAIN)),
            }
        }
        items.push(TextItem::text("", "", PLAIN));
    }

    let packet = record.packet();
    let fields = [
        ("url", record.http.as_ref().map(|http| http.url.clone())),
        ("time", Some(record.time.to_string())),
        ("protocol", Some(record.protocol.to_string())),
        ("event", record.event.clone()),
        ("namespace", packet.and_then(|packet| packet.namespace.clone())),
        ("ack id", packet.and_then(|packet| packet.ack_id).map(|id| id.to_string())),
        ("host", Some(record.host.clone())),
        ("conn", Some(record.conn.to_string())),
        ("stream", record.stream.map(|stream| stream.to_string())),
        ("player", record.player.clone()),
        ("battle", record.battle.clone()),
    ];
    for (label, value) in fields {
        if let Some(value) = value {
            items.push(TextItem::text(label, value, DIM));
        }
    }
    items
}

/// Lists a record's wire bytes, and then the bytes that came out of each layer that decoded them.
fn layer_items(record: &Record, games: &Games) -> Vec<TextItem> {
    let heading = |name: String, bytes: &[u8]| TextItem::text(name, text::format_size(bytes.len() as u64), BOLD);
    let mut items = vec![heading("wire".into(), &record.raw), TextItem::hex_preview(record.raw.clone())];
    for step in games.layer_steps(record) {
        items.push(heading(format!("→ {}", step.layer), &step.output));
        for (name, value) in &step.details {
            items.push(TextItem::text(format!("  {name}"), text::ascii_or_hex(value), NOTICE));
        }
        for remark in step.remarks {
            items.push(TextItem::text("", remark, DIM));
        }
        items.push(TextItem::hex_preview(step.output));
    }
    if let Some(reason) = &record.undecoded {
        items.push(TextItem::text("→ failed", reason.to_string(), ERROR));
    }
    items
}
