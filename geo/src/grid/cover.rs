//! How much of a polygon lies in each cell, exactly.
//!
//! Each piece of an edge adds its signed height to everything east of it in its row. Only the differences
//! between neighbours are written, so one running sum along each row gives the areas.

use geo::{Area, BoundingRect, Coord, MultiPolygon, Winding};

/// Of a cell, or of a polygon that is smaller. Anything less is left over from rounding.
const NOISE: f64 = 1e-9;

/// `shape` is in columns and rows. Gives the share of its area in each cell, and the share in none.
pub(super) fn shares(shape: &MultiPolygon, columns: usize, rows: usize) -> (Vec<(usize, f64)>, f64) {
    let whole = shape.unsigned_area();
    let Some(bounds) = shape.bounding_rect().filter(|_| whole > 0.0 && whole.is_finite()) else {
        return (Vec::new(), 1.0);
    };
    let span = |low: f64, high: f64, count: usize| ((low as usize).min(count), (high.ceil() as usize).min(count));
    let (west, east) = span(bounds.min().x, bounds.max().x, columns);
    let (north, south) = span(bounds.min().y, bounds.max().y, rows);
    let mut window = Window::new(east - west, south - north);
    let origin = Coord { x: west as f64, y: north as f64 };
    for polygon in shape {
        for (index, ring) in std::iter::once(polygon.exterior()).chain(polygon.interiors()).enumerate() {
            let sign = if ring.is_cw() == (index == 0) { 1.0 } else { -1.0 };
            ring.lines().for_each(|edge| window.add_edge(edge.start - origin, edge.end - origin, sign));
        }
    }
    let (mut cells, mut outside) = (Vec::new(), 1.0);
    for (row, changes) in (north..).zip(window.changes.chunks(window.columns + 1)) {
        let mut area = 0.0;
        for (column, change) in (west..east).zip(changes) {
            area += change;
            if area > NOISE * whole.min(1.0) {
                cells.push((row * columns + column, area / whole));
                outside -= area / whole;
            }
        }
    }
    let outside = if outside < NOISE { 0.0 } else { outside };
    (cells, outside)
}

struct Window {
    columns: usize,
    rows: usize,
    /// A cell's area less that of its western neighbour. Each row has one to spare.
    changes: Vec<f64>,
}

impl Window {
    fn new(columns: usize, rows: usize) -> Self {
        Self { columns, rows, changes: vec![0.0; (columns + 1) * rows] }
    }

    fn add_edge(&mut self, from: Coord, to: Coord, sign: f64) {
        let (top, bottom, sign) = if from.y < to.y { (from, to, sign) } else { (to, from, -sign) };
        let x_at = |y: f64| top.x + (bottom.x - top.x) * ((y - top.y) / (bottom.y - top.y));
        for row in top.y as usize..(bottom.y.ceil() as usize).min(self.rows) {
            let (upper, lower) = (top.y.max(row as f64), bottom.y.min(row as f64 + 1.0));
            if lower > upper {
                let (a, b) = (x_at(upper), x_at(lower));
                self.add_piece(row, a.min(b), a.max(b), sign * (lower - upper));
            }
        }
    }

    fn add_piece(&mut self, row: usize, west: f64, east: f64, height: f64) {
        let changes = &mut self.changes[row * (self.columns + 1)..][..=self.columns];
        if east <= 0.0 {
            changes[0] += height;
            return;
        }
        if west < 0.0 {
            changes[0] += height * -west / (east - west);
        }
        for column in west as usize..(east as usize).saturating_add(1).min(self.columns) {
            let (from, to) = (west.max(column as f64), east.min(column as f64 + 1.0));
            let part = if east > west { height * (to - from) / (east - west) } else { height };
            let middle = from.midpoint(to) - column as f64;
            changes[column] += part * (1.0 - middle);
            changes[column + 1] += part * middle;
        }
    }
}
