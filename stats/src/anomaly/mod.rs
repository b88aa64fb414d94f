//! Finds sensors that disagree with their peers.
//!
//! ```text
//! value ─► less its profile ─► regression on its peers ─► residual, alone and pooled
//!       ─► scaled for the time of day ─► smoothed at several scales ─► score
//! ```
//! A sensor's regression is kept as the inverse covariance of it and its peers. That gives the best
//! prediction from whichever peers report, so a missing one neither blinds it nor sets it off.

mod calibrate;
mod detect;
mod fit;
mod incidents;
mod profile;
mod regression;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use detect::{Health, Track, Verdict};
pub use fit::{MIN_READINGS, Peers, Training};
pub use incidents::{Incident, Incidents};
pub use profile::Moment;
use profile::Profile;
use regression::Regression;

/// The most peers that predict a sensor, which bounds its cost.
pub const MAX_PEERS: usize = 32;
/// Over how many intervals residuals are smoothed.
const SCALES: [f32; 5] = [1.0, 3.0, 8.0, 22.0, 60.0];
/// Over how many sensors, the nearest first, they are pooled.
const POOLS: [usize; 3] = [1, 4, 12];
/// An event shows for about this many intervals before it is sure to raise an alarm.
pub const LEAD: i64 = 60;

/// A sensor that seldom repeats its value is doubted from this many repeats on, and sooner if it was off.
const RARE_REPEATS: u32 = 2;

/// What training has taught. It is stored, so its fields are a format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    /// `None` for a sensor with too few readings, or none that differ.
    sensors: Vec<Option<Sensor>>,
    /// For every sensor, with a model or not.
    habits: Vec<Habits>,
    pub threshold: f64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Sensor {
    profile: Profile,
    regression: Regression,
    /// One per pool that it has.
    gauges: Vec<Gauge>,
}

/// How large a residual usually is.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Gauge {
    /// By time of day.
    scales: Vec<f32>,
    /// Of the scaled residual, once it is smoothed at each scale.
    spreads: [f32; SCALES.len()],
}

/// After how many intervals a sensor's sameness or silence is out of character.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Habits {
    /// From this many repeats on, its value is not used.
    doubted_after: u32,
    flat_after: u32,
    silent_after: u32,
}

/// Moves an exponential mean over `scale` intervals towards `value`.
fn smooth(mean: &mut f32, scale: f32, value: f32) {
    *mean += 2.0 / (scale + 1.0) * (value - *mean);
}
