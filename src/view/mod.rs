//! View models: what a front end shows of a session, with nothing about terminals, colours or keys.
//!
//! A state such as "failed" is a type here, and each front end chooses how to draw it. Slow reading runs on
//! background threads, whose results the front end collects by calling an `update` method.

mod background_reader;
mod battle_action_groups;
mod battle_grouping;
mod battle_timeline;
mod filter_search;
mod filtered_ids;
mod json_tree;
mod list_direction;
mod name_counts;
mod record_row;
mod record_warnings;
mod session_stats;
mod session_view;
mod shorten;
mod stats_scan;

pub use battle_action_groups::{Moment, moments};
pub use battle_grouping::BattleGrouping;
pub use battle_timeline::{BattleTimeline, TimelineRow, TimelineRowKind, battle_id_near, newest_battle_id};
pub use filter_search::ListFilter;
pub use filtered_ids::FilteredIds;
pub use json_tree::{JsonTree, TreeRow};
pub use list_direction::ListDirection;
pub use name_counts::NameCounts;
pub use record_row::{Outcome, RecordRow, RowCache, Severity};
pub use record_warnings::{Remark, remarks};
pub use session_stats::SessionStats;
pub use session_view::{SessionMetrics, SessionView};
pub use shorten::clip_start;
