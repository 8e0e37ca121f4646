//! Stores sessions on disk and reads them back. `docs/store.md` describes the layout.
//!
//! The records are in append-only, checksummed files, which any process may read at any time. A session's main file,
//! its segment, is a row of compressed blocks. Records that are in no block yet are in a tail file. An index in sled
//! lists the blocks and lets a search skip most of them; it can always be rebuilt from the segments.

mod amendments;
mod block;
mod block_decoder;
mod block_encoder;
mod bloom;
mod checksummed_frames;
mod create;
mod damage;
mod follower;
mod id_allocator;
mod index;
mod index_database;
mod loss;
mod maintenance;
mod marks;
mod merge;
mod payload_files;
mod read_position;
mod reader;
mod root_folder;
mod scan;
mod selector;
mod session;
pub(crate) mod stored_record;
mod syncer;
mod writer;

pub use damage::{Damage, DamageKind};
pub use follower::Follower;
pub use loss::WriteLoss;
pub use merge::{Merge, MergeEvent, MergeOrder, RecordStream, Snapshot};
pub use read_position::{ReadPosition, is_provisional};
pub use reader::{Reader, SessionTotals};
pub use root_folder::Store;
pub use selector::{IndexQuery, IndexTag, SelectAll, Selector};
pub use session::Session;
pub use writer::Writer;
