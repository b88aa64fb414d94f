//! Areas that need no drawing: H3 cells, or squares, over a region.

use geo::{BoundingRect, Coord, Intersects, LineString, MultiPolygon, Polygon, Rect};
use h3o::geom::{ContainmentMode, TilerBuilder};
use h3o::{CellIndex, LatLng, Resolution};
use hashbrown::HashMap;
use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{RTree, RTreeObject};

use crate::{Area, Areas, rounded, sphere};

const MAX_CELLS: usize = 250_000;

fn too_many() -> String {
    format!("that gives more than the limit of {MAX_CELLS} cells; choose larger cells or a smaller region")
}

/// Tells quickly whether a cell reaches into a region of many parts.
fn meets(region: &MultiPolygon) -> impl Fn(&Polygon) -> bool {
    let bounds =
        |shape: &Polygon| shape.bounding_rect().map(|it| Rectangle::from_corners(it.min().x_y(), it.max().x_y()));
    let parts =
        RTree::bulk_load(region.iter().filter_map(|part| Some(GeomWithData::new(bounds(part)?, part))).collect());
    move |cell| {
        let near = || {
            bounds(cell)
                .into_iter()
                .flat_map(|cell| parts.locate_in_envelope_intersecting(cell.envelope()))
                .map(|it| it.data)
        };
        near().any(|part| part.intersects(&cell.exterior()[0])) || near().any(|part| part.intersects(cell))
    }
}

fn bounds(region: &MultiPolygon) -> Result<Rect, String> {
    let bounds = region.bounding_rect().ok_or("the file to cover has no polygons")?;
    if bounds.width() < 180.0 { Ok(bounds) } else { Err("the region must span less than 180° of longitude".into()) }
}

/// Squares of `side` metres at the region's middle, named `row-column` from its south-western corner.
pub(crate) fn squares(region: &MultiPolygon, side: f64) -> Result<Areas, String> {
    let (bounds, meets) = (bounds(region)?, meets(region));
    let scale = sphere::scale(bounds.center().y);
    let (rows, columns) = ((bounds.height() * scale.y / side).ceil(), (bounds.width() * scale.x / side).ceil());
    if rows * columns > MAX_CELLS as f64 {
        return Err(too_many());
    }
    let corner = |row: u32, column: u32| {
        bounds.min()
            + Coord { x: rounded(f64::from(column) * side / scale.x), y: rounded(f64::from(row) * side / scale.y) }
    };
    let places = (0..rows as u32).flat_map(|row| (0..columns as u32).map(move |column| (row, column)));
    let square = |(row, column)| {
        let square = Rect::new(corner(row, column), corner(row + 1, column + 1)).to_polygon();
        meets(&square).then(|| Area::plain(format!("{row}-{column}"), square.into()))
    };
    Areas::new(places.filter_map(square).collect())
}

/// An H3 cell's outline.
pub fn hexagon(cell: CellIndex) -> Polygon {
    let outline: LineString = cell.boundary().iter().map(|at| (rounded(at.lng()), rounded(at.lat()))).collect();
    Polygon::new(outline, Vec::new())
}

/// Finds a point's H3 cell as the H3 library does, and not by the cells' drawn outlines.
#[derive(Debug)]
pub struct Hexagons {
    resolution: Resolution,
    places: HashMap<CellIndex, u32>,
}

impl Hexagons {
    /// The cells that reach into `region`, named by their index.
    pub(crate) fn cover(region: &MultiPolygon, resolution: u8) -> Result<(Areas, Self), String> {
        let resolution = Resolution::try_from(resolution).map_err(|_| "`h3` is a resolution from 0 to 15")?;
        let mut tiler = TilerBuilder::new(resolution).containment_mode(ContainmentMode::Covers).build();
        tiler.add(bounds(region)?.to_polygon()).map_err(|error| format!("the region cannot be covered: {error}"))?;
        if tiler.coverage_size_hint() > 16 * MAX_CELLS {
            return Err(too_many());
        }
        let (cells, meets): (hashbrown::HashSet<CellIndex>, _) = (tiler.into_coverage().collect(), meets(region));
        let area = |cell: &CellIndex| {
            Some(hexagon(*cell)).filter(&meets).map(|shape| Area::plain(cell.to_string(), shape.into()))
        };
        let areas = Areas::new(cells.iter().filter_map(area).take(MAX_CELLS + 1).collect())?;
        if areas.len() > MAX_CELLS {
            return Err(too_many());
        }
        let places =
            cells.into_iter().filter_map(|cell| Some((cell, areas.position(&cell.to_string())? as u32))).collect();
        Ok((areas, Self { resolution, places }))
    }

    pub(crate) fn locate(&self, point: (f64, f64)) -> Option<u32> {
        let place = LatLng::new(point.1, point.0).ok().filter(|_| sphere::is_position(point))?;
        self.places.get(&place.to_cell(self.resolution)).copied()
    }
}
