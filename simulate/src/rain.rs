//! Bands of rain that cross a district from west to east.

use crate::noise::Noise;

const HOUR: f64 = 3600.0;
/// In degrees of longitude an hour.
const SPEED: f64 = 0.08;

pub struct Storms {
    /// Each one's time in seconds over `longitude`, its hours from start to peak, and its peak in mm/h.
    bands: Vec<(i64, f64, f64)>,
    longitude: f64,
    noise: Noise,
}

impl Storms {
    pub fn new(bands: Vec<(i64, f64, f64)>, longitude: f64, seed: u64) -> Self {
        Self { bands, longitude, noise: Noise(seed) }
    }

    /// In mm/h, at a time in seconds.
    pub fn rate(&self, (lon, lat): (f64, f64), time: i64) -> f64 {
        let band = |&(middle, hours, peak): &(i64, f64, f64)| {
            let away = ((time - middle) as f64 / HOUR - (lon - self.longitude) / SPEED) / hours;
            peak * (1.0 - away * away).max(0.0).powi(2)
        };
        let gusts = 0.5 + self.noise.of(lon.to_bits() ^ lat.to_bits()).wave(time, 2400);
        self.bands.iter().map(band).sum::<f64>() * gusts
    }
}
