//! What a user may choose.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Settings {
    /// T: the points that build the model, at first and after a change. They should cover a whole cycle.
    pub training: usize,
    /// The outliers that are gathered for a rebuild.
    pub reservoir: usize,
    /// ε, in standard deviations. Without it each cluster learns its own, feature by feature.
    pub radius: Option<f64>,
    /// The points without a member after which a cluster goes.
    pub fade: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { training: 1000, reservoir: 50, radius: None, fade: 10_000 }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), String> {
        let problem = if !(20..=10_000).contains(&self.training) {
            "`training` must be from 20 to 10000 points"
        } else if !(10..=500).contains(&self.reservoir) {
            "`reservoir` must be from 10 to 500 points"
        } else if self.radius.is_some_and(|radius| !(1e-3..=1e3).contains(&radius)) {
            "`radius` must be from 0.001 to 1000 standard deviations"
        } else if self.fade < self.training as u64 {
            "`fade` must be at least as many points as `training`"
        } else {
            return Ok(());
        };
        Err(problem.into())
    }
}
