//! The speed layer: views of streams, computed as rows arrive.
//!
//! ```text
//! store's feed ─► watermark ─► fold (order-free) ─► close (in time order) ─► store ─► cursors
//!                     └─ late rows ─► marks ─► the batch layer, with the same code
//! ```
//! A kind of view implements [`Kind`], or [`Operator`] if it takes its rows one after another, in one module of
//! [`kinds`], and is registered there. It gets storage, recovery, correction, SQL and REST without further code.

mod advice;
mod cursors;
mod interval;
pub mod kinds;
mod live;
mod ordered;
mod partials;
mod run;
mod sequence;
mod view;
mod watermark;

pub use advice::Sample;
pub use cursors::{Cursors, Due, Undelivered};
pub use interval::Interval;
pub use live::{Correction, Frontier, Importing, Reach, Speed, Status, Work, by_table};
pub use ordered::{Ordered, in_order, latest_of_each};
pub use partials::{Partials, Summand, Sums};
pub use run::{Closed, Run};
pub use sequence::{Operator, Sequence, Skipped};
pub use view::{Kind, Layer, View, ViewInput};
pub use weir_store::{Error, Result};

/// An expression that was compiled fails only through a fault of Weir's.
fn failed(error: weir_sql::Error) -> Error {
    Error::Failed(error.to_string())
}
