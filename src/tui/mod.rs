//! The terminal inspector. `docs/inspector.md` is its manual.
//!
//! An [`Inspector`] takes input events and draws into a frame, and [`run`] connects one to the real terminal. What it
//! shows comes from the view models in [`crate::view`]. It keeps ids and not records, and draws only visible rows.

mod actions;
mod battle_screen;
mod card_panel;
mod clipboard;
mod connection_instructions;
mod cursor;
mod draw;
mod export;
mod external_editor;
mod input;
mod input_thread;
mod inspector;
mod intercept;
mod intercept_actions;
mod key_bindings;
mod layout;
mod menu;
mod prompt;
mod query_completion;
mod record_list;
mod record_pane;
mod record_screen;
mod record_table;
mod record_tabs;
mod redraw_grapheme_rows;
mod save_html_report;
mod status_bars;
mod styled_line;
mod terminal;
mod text_view;
mod theme;
mod traffic_screen;
mod tree_view;
mod widgets;

pub use connection_instructions::CaptureSetup;
pub use inspector::{Inspector, InspectorOptions, OpenedFile, TerminalRequest};
pub use terminal::run;
