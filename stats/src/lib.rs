//! Pure maths. Nothing here reads a file or a clock, and equal inputs give equal bits.

pub mod anomaly;
mod cholesky;
pub mod cluster;
pub mod correlation;
mod deviations;
mod fdr;
pub mod gauge;
pub mod global;
pub mod lisa;
mod mean;
mod permutation;
pub mod placement;
pub mod runoff;
mod weighted;
mod weights;

pub use fdr::benjamini_hochberg;
pub use mean::Mean;
pub use weights::Weights;
