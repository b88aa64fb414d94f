//! Signs in a sample of fixes that coordinates or speeds are not what the view takes them for.

use std::ops::RangeInclusive;

use arrow::array::RecordBatch;
use weir_geo::Locator;
use weir_store::time::{MINUTE, SECOND};
use weir_store::times;

use super::tracks::{is_placed, speed_between};
use super::{Columns, Fix, MAX_SPEED, Traffic, Unit};
use crate::Result;

/// Fewer fixes, or pairs of them, prove nothing. More add nothing.
const ENOUGH: usize = 20;
const PLENTY: usize = 20_000;
/// The straight distances covered, over those that the speeds give. Roads bend, so it is mostly below 1.
const AGREEMENT: RangeInclusive<f64> = 0.72..=1.1;
/// Within this, speeds are too near the distances to call them wrong.
const DOUBT: RangeInclusive<f64> = 0.67..=1.3;

type Correction = fn((f64, f64)) -> (f64, f64);

impl Traffic {
    pub(super) fn diagnose(&self, sample: &[RecordBatch]) -> Result<Vec<String>> {
        let fixes = self.columns.sample(sample)?;
        let points: Vec<_> =
            fixes.iter().map(|(_, fix)| fix.point).filter(|(lon, lat)| !lon.is_nan() && !lat.is_nan()).collect();
        let speeds =
            kmh_per_unit(fixes).filter(|factor| !DOUBT.contains(&(factor / self.unit.in_kmh()))).map(|factor| {
                let units: Vec<String> = fitting(factor).iter().map(Unit::to_string).collect();
                let cause = if units.is_empty() {
                    "check the speed column, its `scale` and the times".into()
                } else {
                    format!("`speed_unit` is probably {}", units.join(" or "))
                };
                let ratio = factor / self.unit.in_kmh();
                format!("vehicles cover {ratio:.2} times the distance that their speeds give in {}; {cause}", self.unit)
            });
        // Distances mean nothing while the positions are wrong.
        Ok(self.misplacement(&points).or(speeds).into_iter().collect())
    }

    fn misplacement(&self, points: &[(f64, f64)]) -> Option<String> {
        let bounds = self.areas.bounds()?;
        // Most of a city lies beside its corridors, so only their region counts.
        let inside = |correct: Correction| {
            let points: Vec<_> = points.iter().copied().map(correct).collect();
            let in_region = |(lon, lat): &&(f64, f64)| {
                (bounds[0]..=bounds[2]).contains(lon) && (bounds[1]..=bounds[3]).contains(lat)
            };
            match self.locator {
                Locator::Corridors(_) => points.iter().filter(in_region).count(),
                _ => self.locator.locate(&points, |_| f64::NAN).iter().flatten().count(),
            }
        };
        let as_given = inside(|point| point);
        if points.is_empty() || 2 * as_given >= points.len() {
            return None;
        }
        let corrections: [(Correction, &str); 3] = [
            (|(lon, lat)| (lat, lon), "latitude and longitude are probably swapped"),
            (|(lon, lat)| (-lon, lat), "the longitudes probably have the wrong sign"),
            (|(lon, lat)| (lon, -lat), "the latitudes probably have the wrong sign"),
        ];
        let median = |pick: fn(&(f64, f64)) -> f64| {
            *points.iter().map(pick).collect::<Vec<_>>().select_nth_unstable_by(points.len() / 2, f64::total_cmp).1
        };
        let (lon, lat) = (median(|point| point.0), median(|point| point.1));
        let cause = match corrections
            .into_iter()
            .find(|(correct, _)| inside(*correct) > 2 * as_given + points.len() / 10)
        {
            Some((_, cause)) => cause.into(),
            None if !weir_geo::is_position((lon, lat)) => {
                format!("a typical fix, at lat {lat}, lon {lon}, is not in degrees; convert them with `scale` or `sql`")
            }
            None if points.len() < ENOUGH || as_given > 0 && matches!(self.locator, Locator::Corridors(_)) => {
                return None;
            }
            None => {
                let [west, south, east, north] = bounds;
                format!(
                    "a typical fix is at lat {lat:.3}, lon {lon:.3}, and the areas span lat {south:.3} to {north:.3}, lon {west:.3} to {east:.3}"
                )
            }
        };
        Some(format!(
            "{}% of the fixes fall outside every area: {cause}",
            100 * (points.len() - as_given) / points.len()
        ))
    }
}

impl Columns {
    /// All fixes of some of the vehicles, with speeds as reported.
    fn sample(&self, batches: &[RecordBatch]) -> Result<Vec<(i64, Fix)>> {
        let mut fixes = Vec::new();
        for batch in batches {
            let fix = self.reader(batch, 1.0, &[])?;
            fixes.extend(times(batch, 0).iter().enumerate().map(|(row, &time)| (time, fix(row))));
        }
        if fixes.len() > PLENTY {
            let last = fixes.select_nth_unstable_by_key(PLENTY, |(_, fix)| fix.vehicle).1.1.vehicle;
            fixes.retain(|(_, fix)| fix.vehicle <= last);
        }
        Ok(fixes)
    }
}

/// The units in which speeds agree with the distances covered. `rows` hold time, latitude, longitude, speed and key.
pub fn likely_units(rows: &RecordBatch) -> Result<Vec<Unit>> {
    let columns = Columns { lat: 1, lon: 2, speed: Some(3), heading: None, flag: None, key: 4 };
    Ok(kmh_per_unit(columns.sample(std::slice::from_ref(rows))?).map_or_default(fitting))
}

fn fitting(factor: f64) -> Vec<Unit> {
    Unit::ALL.into_iter().filter(|unit| AGREEMENT.contains(&(factor / unit.in_kmh()))).collect()
}

/// The km/h that one unit of reported speed comes to, going by the distances between successive fixes.
fn kmh_per_unit(mut fixes: Vec<(i64, Fix)>) -> Option<f64> {
    fixes.retain(|(_, fix)| is_placed(fix) && (0.0..f64::MAX).contains(&fix.speed));
    fixes.sort_unstable_by_key(|(time, fix)| (fix.vehicle, *time));
    // A few speeds are wild in most feeds, and would outweigh the rest.
    let mut speeds: Vec<f64> = fixes.iter().map(|(_, fix)| fix.speed).filter(|&speed| speed > 0.0).collect();
    let rank = speeds.len().checked_sub(1)? * 9 / 10;
    let wild = 3.0 * *speeds.select_nth_unstable_by(rank, f64::total_cmp).1;
    let (mut covered, mut reported, mut moving) = (0.0, 0.0, 0);
    for [from, to] in fixes.array_windows().filter(|[from, to]| from.1.vehicle == to.1.vehicle) {
        let (gap, speed, actual) = (to.0 - from.0, from.1.speed.midpoint(to.1.speed), speed_between(from, to));
        // A standing receiver wanders, which is no distance.
        let wanders = speed == 0.0 && weir_geo::metres(from.1.point, to.1.point) < 30.0;
        if (SECOND / 2..=5 * MINUTE).contains(&gap) && actual <= MAX_SPEED && speed <= wild && !wanders {
            (covered, reported, moving) = (covered + actual, reported + speed, moving + usize::from(speed > 0.0));
        }
    }
    (moving >= ENOUGH).then(|| covered / reported)
}
