//! Turns bytes into rows of a stream. Its transports also carry the rows of sinks out.
//!
//! ```text
//! transport ─► Decoder ─► look-up, filter, computed columns ─► Disambiguator ─► Inlet ─► store
//!                 └─────────────┴─ bad records ─► rejects ◄──────────┘
//! ```
//! A [`Reading`] says how a source spells its records, and a [`Plan`] is one fitted to a stream.
//! Any format runs over any transport. A transport acknowledges only what its [`Inlet`] reports
//! as stored, and every record ends in one of the [`Counts`].

pub mod access;
mod coap;
mod compute;
mod connection;
mod decode;
mod decoded;
mod delivery;
mod disambiguate;
mod document;
mod failure;
mod files;
mod ftp;
mod inlet;
mod kafka;
pub mod listen;
mod lookup;
mod mapping;
mod mqtt;
mod non_finite;
mod outlet;
mod plan;
mod poll;
mod postgres;
mod records;
mod refine;
mod rejects;
mod remote;
mod resource;
mod source;
mod stream;
mod supervise;
mod tcp;

pub use access::Text;
pub use decode::survey::{Origin, Survey};
pub use decode::time::{Precision, TimeError, parse_time, parse_unambiguous_time, suggest_time_formats};
pub use decode::{Decoder, Framing, is_null, split_recorded};
pub use decoded::Decoded;
pub use delivery::Watcher;
pub use document::{Document, check_header, deliver, gunzip, load};
pub use failure::Failure;
pub use inlet::{Counts, Ingest, Inlet};
pub use kafka::Sasl;
pub use lookup::LookupConfig;
pub use mapping::Mapping;
pub use non_finite::{cast_finite, replace_json_tokens};
pub use outlet::{Outlet, OutletConfig, Parcel};
pub use plan::{Format, Plan, Reading};
pub use refine::{Formula, Sql};
pub use rejects::{REJECTS, Reject, reject_unsent, rejects_spec};
pub use remote::trusting_none;
pub use resource::{Resource, read_body};
pub use source::{Source, SourceConfig};
pub use stream::{Stream, StreamConfig};
pub use supervise::{
    Action, Attempts, COMPONENT_ERRORS, Next, Policy, RETURN_EVERY, Remedies, Supervisor, component_errors_spec,
};
use weir_store::Names;

/// The longest record: a CSV line or a JSON object.
const MAX_RECORD: usize = 1 << 20;
/// The largest message, and the longest JSON record whose arrays are expanded.
pub const MAX_MESSAGE: usize = 16 << 20;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Config(String),
    /// The input as a whole cannot be read.
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] weir_store::Error),
}

/// Each key comes with whether it is given, whether it applies, and what it is meant for.
fn check_keys<'a>(keys: impl IntoIterator<Item = (&'a str, bool, (bool, &'a str))>) -> Result<()> {
    let misplaced = keys.into_iter().find(|(_, given, (applies, _))| *given && !applies);
    misplaced
        .map_or(Ok(()), |(key, _, (_, meant_for))| Err(Error::Config(format!("`{key}` applies only to {meant_for}"))))
}
