//! The two speeds that an interval's mean speed is divided by: the reference and the free flow.

use serde::{Deserialize, Serialize};
use weir_geo::Areas;

use super::WALKING;
use super::history::History;
use super::reference::Sum;

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "a speed in km/h, or the name of a property of the areas")]
pub(super) enum BaselineSetting {
    Speed(f64),
    Property(String),
}

pub(super) enum Baseline {
    Fixed(f64),
    PerArea(Vec<Option<f64>>),
    Learned,
}

impl Baseline {
    /// `key` is the configuration key of `setting`, for error messages.
    pub(super) fn from_setting(key: &str, setting: Option<&BaselineSetting>, areas: &Areas) -> Result<Self, String> {
        let is_speed = |speed: &f64| (0.0..=f64::MAX).contains(speed);
        let property = match setting {
            None => return Ok(Self::Learned),
            Some(BaselineSetting::Speed(speed)) if is_speed(speed) => return Ok(Self::Fixed(*speed)),
            Some(BaselineSetting::Speed(speed)) => return Err(format!("its `{key}` of {speed} is not a speed")),
            Some(BaselineSetting::Property(property)) => property,
        };
        if !areas.iter().any(|area| area.properties.contains_key(property)) {
            return Err(format!("no area has the property `{property}` that `{key}` names"));
        }
        let speeds = areas.iter().map(|area| {
            let Some(value) = area.properties.get(property).filter(|value| !value.is_null() && *value != "") else {
                return Ok(None);
            };
            let speed = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(is_speed);
            speed
                .map(Some)
                .ok_or_else(|| format!("area {:?} has `{property}` = {value}, which is not a speed in km/h", area.id))
        });
        speeds.collect::<Result<_, _>>().map(Self::PerArea)
    }
}

pub(super) struct Baselines {
    pub reference: Baseline,
    /// Learned only if `reference` is.
    pub free_flow: Baseline,
    /// The minimum sample of a learned speed.
    pub min_intervals: u32,
}

impl Baselines {
    /// Returns the reference speed of `area` and its `reference_basis`. For a learned reference, `profile` has each
    /// area's sum for the interval's day type and hour.
    pub(super) fn get_reference(&self, area: u32, profile: &[Sum], history: &History) -> Option<(f64, &'static str)> {
        match &self.reference {
            Baseline::Fixed(speed) => Some((*speed, "fixed")),
            Baseline::PerArea(speeds) => speeds[area as usize].map(|speed| (speed, "area")),
            Baseline::Learned => {
                let get_mean = |sum: Sum| (sum.interval_count >= self.min_intervals).then(|| sum.get_mean());
                let hourly = get_mean(profile[area as usize]).map(|speed| (speed, "day_type_hour"));
                hourly.or_else(|| Some((get_mean(history.sums.get_overall(area))?, "all_earlier")))
            }
        }
    }

    pub(super) fn get_free_flow(&self, area: u32, history: &History) -> Option<f64> {
        match &self.free_flow {
            Baseline::Fixed(speed) => Some(*speed),
            Baseline::PerArea(speeds) => speeds[area as usize],
            // An area whose vehicles are nearly always stationary, such as a depot, has no free flow.
            Baseline::Learned => {
                history.histograms.get_free_flow(area, self.min_intervals).filter(|&speed| speed >= WALKING)
            }
        }
    }
}
