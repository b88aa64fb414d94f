//! Signals with known regimes, to cluster.

use std::ops::Range;

use serde::Deserialize;

use crate::noise::Noise;
use crate::shape::{Shape, Source, require};

const MICROS: f64 = 1e6;

/// In samples a second.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrivals {
    Regular(f64),
    Poisson(f64),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// Seconds after the origin.
    pub at: f64,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// In microseconds since the epoch.
    pub time: i64,
    pub values: Vec<f64>,
    /// How many changes lie behind it.
    pub regime: usize,
    /// Of a mixture. For a wave, the quarter of its cycle: 0 is rising above the offset, 1 falling above it,
    /// 2 falling below it and 3 rising below it.
    pub component: usize,
}

struct Regime {
    start: f64,
    /// The phase at its start, which is where the last wave left off.
    turns: f64,
    source: Source,
}

pub struct Signal {
    regimes: Vec<Regime>,
    arrivals: Arrivals,
    dimensions: usize,
    origin: i64,
    noise: Noise,
}

impl Signal {
    /// Phase, drift and changes count from `origin`, in microseconds since the epoch. The first shape also holds
    /// before it.
    pub fn new(shape: &Shape, changes: &[Change], arrivals: Arrivals, origin: i64, seed: u64) -> Result<Self, String> {
        let (Arrivals::Regular(rate) | Arrivals::Poisson(rate)) = arrivals;
        require((1e-6..=1e6).contains(&rate), "the rate must be from 0.000001 to 1000000 samples a second")?;
        let mut regimes = vec![Regime { start: 0.0, turns: 0.0, source: shape.prepare()? }];
        for change in changes {
            let (last, source) = (&regimes[regimes.len() - 1], change.shape.prepare()?);
            require(
                change.at > last.start && change.at.is_finite(),
                "each `at` must be above zero and the one before",
            )?;
            require(change.shape.dimensions() == shape.dimensions(), "a change must keep the number of values")?;
            let turns = last.turns + last.source.turns(change.at - last.start);
            regimes.push(Regime { start: change.at, turns, source });
        }
        Ok(Self { regimes, arrivals, dimensions: shape.dimensions(), origin, noise: Noise(seed) })
    }

    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// In order of time. Poisson arrivals may share a microsecond.
    pub fn samples(&self, times: Range<i64>) -> impl Iterator<Item = Sample> + '_ {
        let (Arrivals::Regular(rate) | Arrivals::Poisson(rate)) = self.arrivals;
        // Time is cut into slots that expect one arrival each, and depend on no other slot.
        let width = MICROS / rate;
        let slot_of = |time: i64| (time.saturating_sub(self.origin) as f64 / width).floor() as i64;
        (slot_of(times.start).saturating_sub(1)..=slot_of(times.end).saturating_add(1))
            .flat_map(move |slot| {
                let noise = self.noise.of(slot as u64);
                let time = move |place: f64| self.origin.saturating_add(((slot as f64 + place) * width).round() as i64);
                self.places(noise.of(0)).zip(1..).map(move |(place, nth)| (time(place), noise.of(nth)))
            })
            .filter(move |(time, _)| times.contains(time))
            .map(|(time, noise)| self.sample(time, noise))
    }

    /// Where in a slot its arrivals are, from 0 to 1. Exponential waits have no memory, so each slot starts anew.
    fn places(&self, noise: Noise) -> impl Iterator<Item = f64> + use<> {
        let arrivals = self.arrivals;
        let next = move |place: &mut f64, nth: i64| {
            *place += match arrivals {
                Arrivals::Regular(_) => nth as f64,
                Arrivals::Poisson(_) => -libm::log(1.0 - noise.at(nth)),
            };
            (*place < 1.0).then_some(*place)
        };
        (0..).scan(0.0, next)
    }

    fn sample(&self, time: i64, noise: Noise) -> Sample {
        let seconds = time.saturating_sub(self.origin) as f64 / MICROS;
        let regime = self.regimes[1..].partition_point(|regime| regime.start <= seconds);
        let Regime { start, turns, source } = &self.regimes[regime];
        let (values, component) = source.draw(noise, seconds, turns + source.turns(seconds - start));
        Sample { time, values, regime, component }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn signal(shape: Value, changes: Value, arrivals: Arrivals) -> Result<Signal, String> {
        let changes: Vec<Change> = from_value(changes).map_err(|error| error.to_string())?;
        Signal::new(&from_value(shape).map_err(|error| error.to_string())?, &changes, arrivals, 0, 1)
    }

    fn mean(values: impl Iterator<Item = f64>) -> f64 {
        let values: Vec<f64> = values.collect();
        values.iter().sum::<f64>() / values.len() as f64
    }

    #[test]
    fn ranges_join_without_a_seam() {
        for arrivals in [Arrivals::Regular(3.0), Arrivals::Poisson(3.0)] {
            let signal = signal(json!({"kind": "cosine"}), json!([]), arrivals).unwrap();
            let parts = (-50..50).flat_map(|part| signal.samples(part * 333_333..(part + 1) * 333_333));
            assert!(signal.samples(-50 * 333_333..50 * 333_333).eq(parts));
        }
    }

    #[test]
    fn poisson_arrivals_wait_exponentially_and_values_have_their_covariance() {
        let shape = json!({"kind": "multivariate_normal", "mean": [5, 0], "covariance": [[4, -3], [-3, 9]]});
        let samples =
            Vec::from_iter(signal(shape, json!([]), Arrivals::Poisson(1000.0)).unwrap().samples(0..20_000_000));
        let waits = || samples.windows(2).map(|pair| (pair[1].time - pair[0].time) as f64 / 1000.0);
        assert!(waits().all(|wait| wait >= 0.0) && (mean(waits()) - 1.0).abs() < 0.03);
        assert!((mean(waits().map(|wait| wait * wait)) - 2.0).abs() < 0.15);
        for (a, b, expected) in [(0, 0, 29.0), (0, 1, -3.0), (1, 1, 9.0)] {
            assert!((mean(samples.iter().map(|sample| sample.values[a] * sample.values[b])) - expected).abs() < 0.5);
        }
    }

    #[test]
    fn a_wave_keeps_its_phase_when_its_period_changes() {
        let changes = json!([{"at": 75, "shape": {"kind": "sine", "period": 20, "noise": 0}}]);
        let signal = signal(json!({"kind": "sine", "noise": 0}), changes, Arrivals::Regular(0.2)).unwrap();
        for (sample, expected) in signal.samples(75_000_000..95_000_000).zip([1.0, 0.0, -1.0, 0.0]) {
            assert!(sample.regime == 1 && (sample.values[0] - expected).abs() < 1e-9);
        }
    }

    #[test]
    fn impossible_shapes_are_refused() {
        let normal = |covariance| json!({"kind": "multivariate_normal", "mean": [0, 0], "covariance": covariance});
        let build = |shape| signal(shape, json!([]), Arrivals::Regular(1.0));
        assert!(build(normal(json!([[1, 1], [1, 1]]))).is_ok());
        for shape in [
            json!({"kind": "sine", "period": 0}),
            json!({"kind": "sine", "periode": 3}),
            json!({"kind": "uniform", "low": 1, "high": 0}),
            json!({"kind": "mixture", "components": []}),
            normal(json!([[1, 2], [2, 1]])),
            normal(json!([[1, 0.5], [0, 1]])),
            normal(json!([[1]])),
        ] {
            assert!(build(shape.clone()).is_err(), "{shape}");
        }
    }
}
