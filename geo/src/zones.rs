//! A view's `areas`: where they come from, and how a point finds its own.

use std::path::{Path, PathBuf};

use geo::{MultiPolygon, Rect};
use serde::{Deserialize, Serialize};

use crate::cells::{self, Hexagons};
use crate::corridors::{Corridors, Direction};
use crate::{Areas, Layer, Raster, is_position};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct AreasConfig {
    /// A [Shapefile or GeoJSON](areas.md#files) with the polygons, the corridors' lines, or the region that cells
    /// cover.
    /// Default: none.
    // Its contents count, and not where it lies.
    #[serde(skip_serializing)]
    file: Option<PathBuf>,
    /// The property that names the file's polygons or lines. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// The file's system, such as `"EPSG:3067"`, or a PROJ string. Default: the file's.
    #[serde(skip_serializing_if = "Option::is_none")]
    crs: Option<String>,
    /// Makes [corridors](areas.md#corridors) of this many metres along the file's lines. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    width: Option<f64>,
    /// For corridors. Or `"forward"`, `"backward"` or `"both"`. Default: `"any"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    direction: Option<Direction>,
    /// Makes H3 [cells](areas.md#cells) of this resolution, from 0 to 15. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    h3: Option<u8>,
    /// Makes squares with a side of this many metres. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    grid: Option<f64>,
    /// The region that cells cover: west, south, east and north, in degrees. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    bounds: Option<[f64; 4]>,
}

/// How another process can make the same areas.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Recipe {
    config: AreasConfig,
    file: Option<PathBuf>,
}

impl Recipe {
    pub fn build(&self) -> Result<Zones, String> {
        AreasConfig { file: self.file.clone(), ..self.config.clone() }.build(Path::new(""))
    }
}

pub struct Zones {
    pub areas: Areas,
    pub locator: Locator,
    /// The bytes of the files that they came from.
    pub contents: Vec<u8>,
}

const FORMS: &str = "`areas` is { file, id } for polygons, { file, id, width, direction } for roads, \
    or { h3 = RESOLUTION } or { grid = METRES } with either `bounds` or a `file` to cover";

impl AreasConfig {
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The file is relative to `base`.
    pub fn build(&self, base: &Path) -> Result<Zones, String> {
        if [self.width, self.grid].iter().flatten().any(|metres| !(1.0..=1e6).contains(metres)) {
            return Err("in `areas`, `width` and `grid` are metres, from 1 to 1,000,000".into());
        }
        let layer = self.file.as_ref().map(|file| Layer::read(&base.join(file))?.in_degrees(self.crs.as_deref()));
        let layer = layer.transpose().map_err(|error| error.to_string())?;
        let drawn = |areas: Areas| {
            let locator = Locator::Polygons(Raster::new(&areas));
            (areas, locator)
        };
        let (mut areas, locator) = match (self, &layer) {
            (
                Self { id: Some(id), h3: None, grid: None, bounds: None, width: None, direction: None, .. },
                Some(layer),
            ) => drawn(Areas::of(layer, id).map_err(|error| error.to_string())?),
            (
                Self { id: Some(id), h3: None, grid: None, bounds: None, width: Some(width), direction, .. },
                Some(layer),
            ) => {
                let built = Corridors::along(layer, id, *width, direction.unwrap_or_default());
                built
                    .map(|(areas, corridors)| (areas, Locator::Corridors(corridors)))
                    .map_err(|error| error.to_string())?
            }
            (Self { id: None, h3: Some(resolution), grid: None, width: None, direction: None, .. }, _) => {
                let (areas, hexagons) = Hexagons::cover(&self.region(layer.as_ref())?, *resolution)?;
                (areas, Locator::Hexagons(hexagons))
            }
            (Self { id: None, h3: None, grid: Some(side), width: None, direction: None, .. }, _) => {
                drawn(cells::squares(&self.region(layer.as_ref())?, *side)?)
            }
            _ => return Err(FORMS.into()),
        };
        areas.recipe = Some(Recipe { config: self.clone(), file: self.file.as_ref().map(|file| base.join(file)) });
        Ok(Zones { areas, locator, contents: layer.map_or_default(|layer| layer.contents) })
    }

    fn region(&self, layer: Option<&Layer>) -> Result<MultiPolygon, String> {
        match (self.bounds, layer) {
            (None, Some(layer)) => {
                Ok(layer.features.iter().flat_map(|feature| feature.polygons.iter().cloned()).collect())
            }
            (Some([west, south, east, north]), None) if self.crs.is_none() => {
                let is_box = is_position((west, south)) && is_position((east, north)) && west < east && south < north;
                let region = is_box.then(|| Rect::new((west, south), (east, north)).to_polygon().into());
                region.ok_or_else(|| "`bounds` are [west, south, east, north] in degrees".into())
            }
            _ => Err(FORMS.into()),
        }
    }
}

#[derive(Debug)]
pub enum Locator {
    Polygons(Raster),
    Hexagons(Hexagons),
    Corridors(Corridors),
}

impl Locator {
    /// Whether a point's area depends on its heading.
    pub fn is_directed(&self) -> bool {
        matches!(self, Self::Corridors(corridors) if corridors.is_directed)
    }

    /// For each longitude and latitude, its place in [`Areas`]. `heading` gives a point's degrees from north.
    #[inline]
    pub fn locate(&self, points: &[(f64, f64)], heading: impl Fn(usize) -> f64) -> Vec<Option<u32>> {
        match self {
            Self::Polygons(raster) => raster.locate(points).collect(),
            Self::Hexagons(hexagons) => points.iter().map(|&point| hexagons.locate(point)).collect(),
            Self::Corridors(roads) => {
                points.iter().enumerate().map(|(at, &point)| roads.locate(point, heading(at))).collect()
            }
        }
    }

    /// Whether a point that has no area would have one with another heading.
    pub fn misses_by_heading(&self, point: (f64, f64)) -> bool {
        matches!(self, Self::Corridors(corridors) if corridors.is_directed && corridors.holds(point))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metres;
    use geo::{BoundingRect, Intersects};

    fn build(config: serde_json::Value) -> Result<Zones, String> {
        serde_json::from_value::<AreasConfig>(config).unwrap().build(Path::new(""))
    }

    #[test]
    fn squares_have_their_side_and_hexagons_six_neighbours() {
        let bounds = [24.9, 60.15, 25.0, 60.2];
        let squares = build(serde_json::json!({"grid": 500, "bounds": bounds})).unwrap().areas;
        let square = squares[squares.position("5-5").unwrap()].shape.bounding_rect().unwrap();
        let (low, high) = (square.min().x_y(), square.max().x_y());
        assert!([(high.0, low.1), (low.0, high.1)].iter().all(|&corner| (metres(low, corner) - 500.0).abs() < 0.5));

        let Zones { areas, locator, .. } = build(serde_json::json!({"h3": 8, "bounds": bounds})).unwrap();
        let points = [(24.95, 60.17), (24.9, 60.15), (25.0, 60.2), (26.0, 60.0), (f64::NAN, 60.0)];
        let found = locator.locate(&points, |_| f64::NAN);
        assert_eq!(found.iter().map(Option::is_some).collect::<Vec<_>>(), [true, true, true, false, false]);
        let middle = found[0].unwrap() as usize;
        assert!(areas[middle].shape.intersects(&geo::Coord::from(points[0])));
        assert_eq!(
            crate::areas::tests::linked(&areas, serde_json::json!({"contiguity": "rook"})).neighbours(middle).len(),
            6
        );
    }

    #[test]
    fn unusable_settings_name_the_cause() {
        for (config, cause) in [
            (serde_json::json!({"h3": 8}), "`bounds`"),
            (serde_json::json!({"h3": 16, "bounds": [0, 0, 1, 1]}), "0 to 15"),
            (serde_json::json!({"h3": 15, "bounds": [0, 0, 1, 1]}), "limit of 250000"),
            (serde_json::json!({"grid": 1, "bounds": [0, 0, 1, 1]}), "limit of 250000"),
            (serde_json::json!({"grid": 500, "bounds": [1, 0, 0, 1]}), "west, south"),
        ] {
            assert!(build(config).err().unwrap().contains(cause), "{cause}");
        }
    }
}
