//! The batch layer: whatever is computed from the archive.
//!
//! - [`Corrector`] computes the intervals that late rows, imports and changed settings have
//!   marked, with the views' own code, and applies retention once the views no longer need the rows.
//! - [`verify`] computes everything again and compares.
//! - [`jobs`] run SQL, correlations, scenarios and programs on a cron schedule.

pub mod child;
mod corrector;
mod fold;
pub mod jobs;
mod programs;
mod recompute;
mod rerun;
mod resequence;
mod retention;
mod verify;

pub use corrector::Corrector;
pub use fold::Helpers;
pub use verify::{Verdict, verify};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Job(String),
    #[error(transparent)]
    Sql(#[from] weir_sql::Error),
    #[error(transparent)]
    Alerts(#[from] weir_notify::Error),
    #[error(transparent)]
    Store(#[from] weir_store::Error),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    #[error("cannot align the series: {0}")]
    Polars(#[from] polars::error::PolarsError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}
