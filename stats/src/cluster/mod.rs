//! Clusters of a stream, and of a stored range to check them against.
//!
//! [`Strap`] is streaming affinity propagation, after Zhang, Furtlehner, Germain-Renaud and Sebag:
//!
//! ```text
//! first T points ── fit ──▶ model ◀── a point within ε joins a cluster
//!                            ▲ ▲
//!   outliers ─▶ reservoir ───┘ │      rebuild: the reservoir is full, or the change test fires
//!   the T points after that ───┘      refit: if the rebuild came with a change or a new cluster
//! ```
//!
//! Points are stored one after another in a flat slice, `dimensions` numbers each.

mod affinity;
mod agreement;
mod change;
mod compare;
mod model;
mod partition;
mod points;
mod reservoir;
mod settings;
mod strap;
mod widths;

pub use affinity::{Affinity, Exemplars};
pub use agreement::{adjusted_rand, purity};
pub use compare::{Outcome, compare};
pub use settings::Settings;
pub use strap::{Label, Strap};
