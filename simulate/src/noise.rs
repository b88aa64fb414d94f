//! Random numbers that are looked up by place and time, not drawn in sequence.

use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Clone, Copy)]
pub(crate) struct Noise(pub u64);

impl Noise {
    /// Independent noise for one purpose or object.
    pub(crate) fn of(self, what: u64) -> Self {
        Self(xxh3_64_with_seed(&what.to_le_bytes(), self.0))
    }

    /// Uniform in [0, 1).
    pub(crate) fn at(self, step: i64) -> f64 {
        (self.of(step as u64).0 >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Standard normal, by Box and Muller.
    pub(crate) fn normal(self, step: i64) -> f64 {
        let own = self.of(step as u64);
        (-2.0 * libm::log(1.0 - own.at(0))).sqrt() * libm::cos(std::f64::consts::TAU * own.at(1))
    }

    /// In [0, 1), changing smoothly over about `period` seconds.
    pub(crate) fn wave(self, seconds: i64, period: i64) -> f64 {
        let (step, part) = (seconds.div_euclid(period), seconds.rem_euclid(period) as f64 / period as f64);
        let blend = part * part * (3.0 - 2.0 * part);
        self.at(step) * (1.0 - blend) + self.at(step + 1) * blend
    }
}
