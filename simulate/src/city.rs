//! A city of hexagonal districts, with rush hours, rain that slows its fleet, and one jam.

use std::f64::consts::TAU;

use serde_json::json;

use crate::noise::Noise;

/// Districts reach this many rings out from the centre.
const RINGS: i32 = 5;
const VEHICLES_PER_DISTRICT: usize = 5;
/// A district's radius, in degrees of latitude.
const RADIUS: f64 = 0.008;
const CENTRE: (f64, f64) = (-97.74, 30.27);
const JAM_AT: Hex = Hex(2, -1);
const HOUR: i64 = 3600;

/// Axial coordinates of a hexagon.
#[derive(Clone, Copy)]
struct Hex(i32, i32);

impl Hex {
    fn distance(self, other: Self) -> i32 {
        let (q, r) = (self.0 - other.0, self.1 - other.1);
        (q.abs() + r.abs() + (q + r).abs()) / 2
    }

    /// The longitude and latitude at an offset from its centre, in half widths and half radii.
    /// Corners have whole offsets, so neighbours share them to the bit.
    fn point(self, east: f64, north: f64) -> [f64; 2] {
        let half_width = RADIUS * 3f64.sqrt() / 2.0 / CENTRE.1.to_radians().cos();
        [
            CENTRE.0 + (f64::from(2 * self.0 + self.1) + east) * half_width,
            CENTRE.1 + (f64::from(3 * self.1) + north) * RADIUS / 2.0,
        ]
    }
}

/// Times are epoch seconds, and speeds km/h.
pub struct City {
    noise: Noise,
    districts: Vec<(String, Hex)>,
    jam_from: i64,
}

pub struct Fix {
    pub vehicle: usize,
    pub lat: f64,
    pub lon: f64,
    pub speed: f64,
}

impl City {
    pub fn new(seed: u64, jam_from: i64) -> Self {
        let all = (-RINGS..=RINGS).flat_map(|r| (-RINGS..=RINGS).map(move |q| Hex(q, r)));
        let name = |Hex(q, r)| format!("{}{}", char::from(b'A' + (RINGS - r) as u8), q + RINGS + 1);
        let districts = all.filter(|hex| hex.distance(Hex(0, 0)) <= RINGS).map(|hex| (name(hex), hex)).collect();
        Self { noise: Noise(seed), districts, jam_from }
    }

    /// The districts, named by the property `name`.
    pub fn geojson(&self) -> String {
        let corners = [(1., 1.), (0., 2.), (-1., 1.), (-1., -1.), (0., -2.), (1., -1.), (1., 1.)];
        let feature = |(name, hex): &(String, Hex)| {
            let ring = corners.map(|(east, north)| hex.point(east, north));
            json!({"type": "Feature", "properties": {"name": name}, "geometry": {"type": "Polygon", "coordinates": [ring]}})
        };
        json!({"type": "FeatureCollection", "features": self.districts.iter().map(feature).collect::<Vec<_>>()})
            .to_string()
    }

    /// The district at the heart of the jam.
    pub fn jam(&self) -> &str {
        self.districts.iter().find(|(_, hex)| hex.distance(JAM_AT) == 0).map_or("", |(name, _)| name)
    }

    /// Each district's name and road friction: about 0.8 when dry, and 0.35 in a downpour.
    pub fn friction(&self, time: i64) -> impl Iterator<Item = (&str, f64)> {
        let reading = move |at: usize| {
            0.8 - 0.45 * self.wetness(at, time) + 0.04 * (self.noise.of(1).of(at as u64).at(time) - 0.5)
        };
        self.districts.iter().enumerate().map(move |(at, (name, _))| (name.as_str(), reading(at)))
    }

    /// Where every vehicle is. Each circles within its own district.
    pub fn fixes(&self, time: i64) -> impl Iterator<Item = Fix> {
        self.districts.iter().enumerate().flat_map(move |(at, (_, hex))| {
            let flow = self.flow(at, time);
            (at * VEHICLES_PER_DISTRICT..(at + 1) * VEHICLES_PER_DISTRICT).map(move |vehicle| {
                let own = self.noise.of(2).of(vehicle as u64);
                let (north, east) = (TAU * (own.at(-1) + time.rem_euclid(421) as f64 / 421.0)).sin_cos();
                let reach = 0.2 + 0.7 * own.at(-2);
                let [lon, lat] = hex.point(reach * east, reach * north * 3f64.sqrt());
                Fix { vehicle, lat, lon, speed: flow * (0.8 + 0.4 * own.at(time)) }
            })
        })
    }

    /// From 0 to 1. Showers cover the whole city, each district a little more or less.
    fn wetness(&self, district: usize, time: i64) -> f64 {
        let rain = ((self.noise.of(3).wave(time, 5 * HOUR) - 0.55) / 0.35).clamp(0.0, 1.0);
        rain * (0.85 + 0.15 * self.noise.of(4).of(district as u64).wave(time, HOUR))
    }

    fn flow(&self, district: usize, time: i64) -> f64 {
        let hex = self.districts[district].1;
        let hour = time.rem_euclid(24 * HOUR) as f64 / HOUR as f64;
        let weekday = (time.div_euclid(24 * HOUR) + 3).rem_euclid(7) < 5;
        let rush =
            if weekday { [8.0, 17.0].iter().map(|peak| (-(hour - peak).powi(2) / 3.0).exp()).sum() } else { 0.0 };
        let jam = if time < self.jam_from { None } else { [0.2, 0.3, 0.65].get(hex.distance(JAM_AT) as usize) };
        let free = 30.0 + 5.0 * f64::from(hex.distance(Hex(0, 0)));
        let events = 0.92 + 0.16 * self.noise.of(5).of(district as u64).wave(time, 2 * HOUR);
        free * events * (1.0 - 0.3 * rush) * (1.0 - 0.3 * self.wetness(district, time)) * jam.unwrap_or(&1.0)
    }
}
