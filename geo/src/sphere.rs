//! Distances and directions between nearby points, given as longitude and latitude. The results have
//! the same bits on every machine.

use geo::{Coord, Rect};
use rstar::RTree;

/// On the sphere of the Earth's mean radius.
pub(crate) const METRES_PER_DEGREE: f64 = 111_195.08;

pub fn is_position((lon, lat): (f64, f64)) -> bool {
    lon.abs() <= 180.0 && lat.abs() <= 90.0
}

/// Metres per degree of longitude and of latitude.
pub(crate) fn scale(lat: f64) -> Coord {
    Coord { x: METRES_PER_DEGREE * libm::cos(lat.to_radians()).max(1e-3), y: METRES_PER_DEGREE }
}

/// Metres to the east and to the north.
pub(crate) fn offset(from: (f64, f64), to: (f64, f64)) -> Coord {
    let (east, scale) = (to.0 - from.0, scale(from.1.midpoint(to.1)));
    let east = if east.abs() > 180.0 { east - 360f64.copysign(east) } else { east };
    Coord { x: east * scale.x, y: (to.1 - from.1) * scale.y }
}

pub fn metres(from: (f64, f64), to: (f64, f64)) -> f64 {
    let Coord { x, y } = offset(from, to);
    (x * x + y * y).sqrt()
}

/// In metres, for points at any distance.
pub fn great_circle(from: (f64, f64), to: (f64, f64)) -> f64 {
    geo::Distance::distance(&geo::Haversine, geo::Point::from(from), to.into())
}

/// Degrees clockwise from north.
pub fn bearing(from: (f64, f64), to: (f64, f64)) -> f64 {
    let Coord { x, y } = offset(from, to);
    libm::atan2(x, y).to_degrees()
}

/// A box that holds everything within `margin` metres of `bounds`.
pub(crate) fn widened(bounds: Rect, margin: f64) -> ((f64, f64), (f64, f64)) {
    let scale = scale(bounds.min().y.abs().max(bounds.max().y.abs()) + margin / METRES_PER_DEGREE);
    let margin = Coord { x: margin / scale.x, y: margin / scale.y };
    ((bounds.min() - margin).x_y(), (bounds.max() + margin).x_y())
}

/// Places, such as stops, each with the same radius.
pub struct Spots {
    points: RTree<(f64, f64)>,
    radius: f64,
}

impl Spots {
    pub fn new(points: Vec<(f64, f64)>, radius: f64) -> Self {
        Self { points: RTree::bulk_load(points), radius }
    }

    pub fn holds(&self, point: (f64, f64)) -> bool {
        let (low, high) = widened(Rect::new(point, point), self.radius);
        let mut near = self.points.locate_in_envelope(rstar::AABB::from_corners(low, high));
        near.any(|&spot| metres(spot, point) <= self.radius)
    }
}
