//! From rain to flow: the curve-number method and the dimensionless unit hydrograph of the US Soil Conservation
//! Service. Depths are in millimetres, and times in seconds.

use serde::{Deserialize, Serialize};

/// A storm is over after this long without rain.
pub const DRY_SPELL: f64 = 6.0 * 3600.0;
/// Stronger echoes are hail.
const MAX_DBZ: f64 = 53.0;

/// Flow as a share of the peak, over time as a share of the time to the peak.
#[rustfmt::skip]
const CURVE: [(f64, f64); 33] = [
    (0.0, 0.0), (0.1, 0.03), (0.2, 0.1), (0.3, 0.19), (0.4, 0.31), (0.5, 0.47), (0.6, 0.66), (0.7, 0.82), (0.8, 0.93),
    (0.9, 0.99), (1.0, 1.0), (1.1, 0.99), (1.2, 0.93), (1.3, 0.86), (1.4, 0.78), (1.5, 0.68), (1.6, 0.56), (1.7, 0.46),
    (1.8, 0.39), (1.9, 0.33), (2.0, 0.28), (2.2, 0.207), (2.4, 0.147), (2.6, 0.107), (2.8, 0.077), (3.0, 0.055),
    (3.2, 0.04), (3.4, 0.029), (3.6, 0.021), (3.8, 0.015), (4.0, 0.011), (4.5, 0.005), (5.0, 0.0),
];

/// S: the most that ground of this curve number holds back.
pub fn retention(curve_number: f64) -> f64 {
    25400.0 / curve_number - 254.0
}

/// Q: what has run off, of a storm's `rain` so far.
#[inline]
pub fn runoff(rain: f64, retention: f64) -> f64 {
    let excess = rain - 0.2 * retention;
    if excess > 0.0 { excess * excess / (rain + 0.8 * retention) } else { 0.0 }
}

/// The storm over one piece of ground. The fields are a stored format.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Storm {
    rain: f64,
    dry_for: f32,
}

impl Storm {
    /// Takes an interval's rain, of which up to `trace` is dry weather, and returns its runoff.
    #[inline]
    pub fn step(&mut self, rain: f64, retention: f64, seconds: f64, trace: f64) -> f64 {
        let before = self.rain;
        self.rain += rain;
        let fresh = if rain > 0.0 { runoff(self.rain, retention) - runoff(before, retention) } else { 0.0 };
        self.dry_for = if rain > trace { 0.0 } else { self.dry_for + seconds as f32 };
        if f64::from(self.dry_for) >= DRY_SPELL {
            *self = Self { rain: 0.0, dry_for: DRY_SPELL as f32 };
        }
        fresh
    }

    /// Missing rain is not dry.
    pub fn miss(&mut self) {
        self.dry_for = 0.0;
    }
}

/// How many intervals a unit hydrograph lasts.
pub fn hydrograph_length(lag: f64, step: f64) -> usize {
    (CURVE[CURVE.len() - 1].0 * (step / 2.0 + lag) / step).ceil() as usize
}

/// The mean flow in m³/s, in each interval from the one in which a millimetre runs off. Together they carry exactly that.
pub fn unit_hydrograph(km2: f64, lag: f64, step: f64) -> Vec<f64> {
    let area_until = |time: f64| {
        let strip = |&[(start, low), (end, high)]: &[(f64, f64); 2]| {
            let width = (time.min(end) - start).max(0.0);
            width * (low + (high - low) * width / (end - start) / 2.0)
        };
        CURVE.array_windows().map(strip).sum::<f64>()
    };
    let (width, scale) = (step / (step / 2.0 + lag), km2 * 1000.0 / step / area_until(f64::MAX));
    let mean = |at: usize| scale * (area_until((at + 1) as f64 * width) - area_until(at as f64 * width));
    (0..hydrograph_length(lag, step)).map(mean).collect()
}

/// Adds `flows` to `total`, later by a number of intervals that need not be whole.
pub fn add_delayed(total: &mut Vec<f64>, flows: &[f64], delay: f64) {
    let (whole, part) = (delay as usize, delay.fract());
    total.resize(total.len().max(flows.len() + delay.ceil() as usize), 0.0);
    total[whole..].iter_mut().zip(flows).for_each(|(total, flow)| *total += (1.0 - part) * flow);
    total.iter_mut().skip(whole + 1).zip(flows).for_each(|(total, flow)| *total += part * flow);
}

/// In mm/h, by Z = a·Rᵇ.
pub fn rain_rate(dbz: f64, [a, b]: [f64; 2]) -> f64 {
    libm::exp((dbz.min(MAX_DBZ) / 10.0 * std::f64::consts::LN_10 - libm::log(a)) / b)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_short_interval_peaks_as_the_formula_says() {
        let flows = unit_hydrograph(12.0, 7170.0, 60.0);
        let (at, peak) = flows.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)).unwrap();
        assert!((119..=120).contains(&at) && (peak / (0.208 * 12.0 / 2.0) - 1.0).abs() < 0.003, "{at} {peak}");
    }

    #[test]
    fn hail_is_capped() {
        assert!((rain_rate(10.0 * libm::log10(200.0), [200.0, 1.6]) - 1.0).abs() < 1e-12);
        assert_eq!(rain_rate(70.0, [300.0, 1.4]).round(), 104.0);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn volume_is_conserved(lag in 0.0..50_000.0, step in 300.0..90_000.0, delay in 0.0..9.0f64) {
            let mut total = Vec::new();
            add_delayed(&mut total, &unit_hydrograph(3.0, lag, step), delay);
            prop_assert!((total.iter().sum::<f64>() * step / 3000.0 - 1.0).abs() < 1e-9);
        }
    }
}
