//! Stores sessions on disk and reads them back. `docs/store.md` describes the layout.
//!
//! The records are in append-only, checksummed files, which any process may read at any time. A session's main file,
//! its segment, is a row of compressed blocks. Records that are in no block yet are in a tail file. An index in sled
//! lists the blocks and lets a search skip most of them; it can always be rebuilt from the segments.

mod background_disk_sync;
mod block;
mod block_decoder;
mod block_encoder;
mod bloom;
mod checksummed_frames;
mod corruption_kinds;
mod create_session;
mod id_allocator;
mod index;
mod index_database;
mod live_session_follower;
mod lost_traffic_count;
mod maintenance;
mod merge_sessions_by_time;
mod payload_files;
mod read_position;
mod reader;
mod root_folder;
mod scan;
mod sealed_record_updates;
mod selector;
mod session;
pub(crate) mod stored_record;
mod user_bookmarks;
mod writer;

pub use corruption_kinds::{Damage, DamageKind};
pub use live_session_follower::Follower;
pub use lost_traffic_count::WriteLoss;
pub use merge_sessions_by_time::{Merge, MergeEvent, MergeOrder, RecordStream, Snapshot};
pub use read_position::{ReadPosition, is_provisional};
pub use reader::{Reader, SessionTotals};
pub use root_folder::Store;
pub use selector::{IndexQuery, IndexTag, SelectAll, Selector};
pub use session::Session;
pub use writer::Writer;
