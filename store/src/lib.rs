//! Every table's rows, in memory and in Parquet.
//!
//! ```text
//! submit ─► repeats ─► log ─► fsync ─► memory ─► flush ─► archive ─► compact, offload, expire
//!                                        ├─► receipt              ▲
//!                                        └─► feed ─► views ───────┘ (not logged: recomputable)
//! ```
//!
//! Invariants:
//! - A [`Receipt`] resolves only after its rows are synced to the log and are in every later
//!   [`Snapshot`].
//! - A snapshot holds each row once, in memory or in a file, and keeps its files from deletion.
//! - A file is synced before the catalog names it, and the log is trimmed only after that.

mod archive;
mod backup;
mod bookmarks;
mod catalog;
mod column;
mod compact;
mod define;
mod derived;
pub mod disk;
pub mod envelope;
mod error;
mod finite;
mod flush;
mod hash;
mod horizon;
mod intake;
mod log;
mod open;
mod order;
mod outbox;
mod parallel;
mod parquet_file;
mod ranges;
mod rebuild;
mod repeats;
mod results;
mod settings;
mod snapshot;
mod store;
mod table;
pub mod time;
mod upkeep;
mod writer;

pub use archive::{DataFile, Place, local_archive, remote_archive};
pub use backup::restore;
pub use bookmarks::Bookmark;
pub use column::{Column, ColumnType, quoted};
pub use derived::Sealed;
pub use error::{Error, Result};
pub use finite::nullify_non_finite;
pub use hash::RowHasher;
pub use intake::{Receipt, Stored};
pub use open::{Options, is_locked};
pub use order::by_key;
pub use outbox::Outbox;
pub use parallel::on_all_cores;
pub use parquet_file::{has_only_finite_values, stored_sum};
pub use ranges::RangeSet;
pub use rebuild::rebuild_catalog;
pub use results::Replacing;
pub use settings::{Bytes, Names, Settings};
pub use snapshot::{Part, Snapshot, Table, rows_within, size, times};
pub use store::{Change, EDGE, Origin, REPLAY, Store};
pub use table::{TableKind, TableSpec, conform, schema, time_array, time_type, to_batch};
pub use upkeep::Upkeep;

/// The version written into the log, the catalog and every Parquet file.
pub const FORMAT_VERSION: u32 = 1;

/// The number of a commit in the log. The first is 1.
pub type Position = u64;
