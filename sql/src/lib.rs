//! SQL over a snapshot of the store, through one guarded entry: [`Sql::query`].
//!
//! ```text
//! Sql::query ─► worker process ─► DataFusion ─► Parquet files, through object_store
//!     ▲             │  asks for the files and the rows in memory that each scan needs
//!     └── batches ◄─┘
//! ```
//! DataFusion runs in a pooled child process, because no check of a query's text bounds the memory,
//! stack or time that it takes. A query that passes a limit ends its process and nothing else.

/// DataFusion compares and hashes functions. In one session, a name is one function.
#[macro_export]
macro_rules! same_if_named_alike {
    ($function:ty) => {
        impl PartialEq for $function {
            fn eq(&self, other: &Self) -> bool {
                self.name == other.name
            }
        }

        impl Eq for $function {}

        impl std::hash::Hash for $function {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.name.hash(state);
            }
        }
    };
}

mod catalog;
mod conformance;
mod corr;
mod dialect;
mod distribute;
mod expression;
mod features;
mod finite;
mod functions;
mod gps_columns;
mod grammar;
mod guard;
mod hourly;
mod language;
mod parameters;
mod pool;
mod postgres;
mod protocol;
mod provider;
mod reader;
mod render;
pub mod script;
mod session;
mod session_zone;
mod shipment;
mod shipped;
mod shortcuts;
pub mod spatial;
mod term;
mod texts;
mod udf;
mod worker;

use serde::Deserialize;
use weir_store::Bytes;
use weir_store::time::{MINUTE, Span};

pub use conformance::{Zone, format_as_text};
pub use distribute::{ClusterConfig, Connect};
pub use expression::{Expression, plain, plain_type};
pub use gps_columns::GpsColumns;
pub use guard::check_syntax;
pub use language::{FunctionConfig, Language};
pub use pool::{Description, Geography, GeographyOf, GpsColumnsLookup, Request, Rows, Sql};
pub use postgres::list_settings as list_postgres_settings;
pub use protocol::OUT_OF_MEMORY;
pub use render::{Output, Renderer, json_lines};
pub use session::{add_functions, archive_runtime, settings};
pub use session_zone::ZoneChange;
pub use shipment::Shipment;
pub use term::{Bound, Part, Term};
pub use worker::{become_helper, run_worker};

/// The longest query text.
pub const MAX_QUERY: usize = 1 << 20;

/// The `[query]` section of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// For each query. Default: `"1m"`.
    pub timeout: Span,
    /// For each query, those of jobs too, and for a correlation's own process. Default: `"768MiB"`.
    pub memory: Bytes,
    /// Further queries wait their turn. Default: 4.
    pub concurrency: std::num::NonZeroU8,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Span(MINUTE),
            memory: Bytes(768 << 20),
            concurrency: std::num::NonZeroU8::MIN.saturating_add(3),
        }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error, serde::Serialize, Deserialize)]
pub enum Error {
    /// The query is at fault.
    #[error("{0}")]
    Query(String),
    /// The same query may succeed later.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Internal(String),
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Query(error.to_string())
    }
}

impl From<datafusion::parquet::errors::ParquetError> for Error {
    fn from(error: datafusion::parquet::errors::ParquetError) -> Self {
        Self::Query(format!("the result cannot be written as Parquet: {error}"))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Internal(format!("the query process: {error}"))
    }
}

impl From<weir_store::Error> for Error {
    fn from(error: weir_store::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}
