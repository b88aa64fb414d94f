//! A lattice whose place on the Earth is known.

use geo::{BoundingRect, Coord, MapCoords};

use super::{Lattice, cover};
use crate::projection::Projection;
use crate::{Area, is_position};

pub struct Placed {
    pub lattice: Lattice,
    /// None for WGS 84, whose coordinates are used as they are.
    projection: Option<Projection>,
}

const WGS_84: &str = "EPSG:4326";

impl Placed {
    /// `crs` overrides the lattice's own.
    pub fn new(mut lattice: Lattice, crs: Option<&str>) -> Result<Self, String> {
        lattice.check()?;
        lattice.crs = crs.map(Into::into).or(lattice.crs);
        let projection = match lattice.crs.as_deref() {
            None => {
                return Err("the grid does not name its coordinate system; give `crs`, such as \"EPSG:4326\"".into());
            }
            Some(WGS_84) => None,
            Some(crs) => Some(Projection::new(crs)?),
        };
        let placed = Self { lattice, projection };
        let Lattice { columns, rows, .. } = placed.lattice;
        let (x, y) = placed.lattice.point(columns as f64 / 2.0, rows as f64 / 2.0);
        if !is_position(placed.degrees(rows / 2 * columns + columns / 2)) || !placed.is_planar() && x.abs() > 360.0 {
            return Err(format!(
                "the grid's middle ({x}, {y}) is not on the Earth in its coordinate system; check `crs`"
            ));
        }
        Ok(placed)
    }

    /// A lattice of `side` by `side` cells, in degrees, over the bounds of `area`.
    pub fn around(area: &Area, side: usize) -> Self {
        let (low, high) = area.shape.bounding_rect().map_or_default(|it| (it.min(), it.max()));
        let side = side.max(1);
        let [width, height] = [high.x - low.x, high.y - low.y].map(|span| span.max(1e-9) / side as f64);
        let crs = Some(WGS_84.into());
        Self {
            lattice: Lattice { columns: side, rows: side, west: low.x, north: high.y, width, height, crs },
            projection: None,
        }
    }

    /// Each cell that `area` overlaps, in order, with its share of the area; and the share outside the lattice.
    /// Together they make 1. The area's edges are taken as straight on the grid's map.
    pub fn cover(&self, area: &Area) -> (Vec<(usize, f64)>, f64) {
        let lattice = &self.lattice;
        let turn = area.shape.bounding_rect().map_or(0.0, |bounds| self.turn(bounds.center().x));
        let shape = area.shape.map_coords(|degrees| {
            let Coord { x, y } = self.to_map(degrees);
            lattice.steps(x + turn, y).into()
        });
        let (mut cells, outside) = cover::shares(&shape, lattice.columns, lattice.rows);
        if !self.is_planar() {
            // Cells in degrees narrow towards the poles.
            for (cell, share) in &mut cells {
                *share *= crate::sphere::scale(lattice.centre(*cell).1).x;
            }
        }
        let scale = (1.0 - outside) / cells.iter().map(|cell| cell.1).sum::<f64>();
        cells.iter_mut().for_each(|cell| cell.1 *= scale);
        (cells, outside)
    }

    pub fn cell_of(&self, lon: f64, lat: f64) -> Option<usize> {
        let Coord { x, y } = self.to_map(Coord { x: lon, y: lat });
        self.lattice.cell_at(x + self.turn(lon), y)
    }

    /// The longitude and latitude of a cell's centre.
    pub fn degrees(&self, cell: usize) -> (f64, f64) {
        self.to_degrees(self.lattice.centre(cell).into()).x_y()
    }

    pub(crate) fn is_planar(&self) -> bool {
        self.projection.as_ref().is_some_and(Projection::is_planar)
    }

    pub(crate) fn to_degrees(&self, point: Coord) -> Coord {
        let Coord { x, y } = self.projection.as_ref().map_or(point, |projection| projection.to_degrees(point));
        Coord { x: if x > 180.0 { x - 360.0 } else { x }, y }
    }

    fn to_map(&self, degrees: Coord) -> Coord {
        self.projection.as_ref().map_or(degrees, |projection| projection.to_map(degrees))
    }

    /// What to add to `lon` for a grid that counts longitude from 0 to 360.
    fn turn(&self, lon: f64) -> f64 {
        let Lattice { west, columns, width, .. } = self.lattice;
        let middle = west + columns as f64 * width / 2.0;
        if !self.is_planar() && middle - lon > 180.0 { 360.0 } else { 0.0 }
    }
}
