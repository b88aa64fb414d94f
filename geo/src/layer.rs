//! The features of a GeoJSON file or a Shapefile, in the file's own coordinates.

use std::path::{Path, PathBuf};

use geo::{
    Coord, CoordsIter, Densify, Euclidean, LineString, MapCoordsInPlace, MultiLineString, MultiPoint, MultiPolygon,
    Polygon,
};
use geojson::{GeoJson, GeometryValue, JsonObject, Position, feature::Id};
use serde_json::Value;

use crate::projection::Projection;
use crate::{Error, TextFile, shapes};

#[derive(Debug)]
pub struct Feature {
    pub properties: JsonObject,
    pub(crate) own_id: Option<String>,
    pub(crate) polygons: MultiPolygon,
    pub(crate) lines: MultiLineString,
    pub(crate) points: MultiPoint,
}

impl Feature {
    pub(crate) fn new(properties: JsonObject) -> Self {
        let (polygons, lines, points) = (MultiPolygon::empty(), MultiLineString::empty(), MultiPoint::empty());
        Self { properties, own_id: None, polygons, lines, points }
    }

    pub(crate) fn coordinates(&self) -> impl Iterator<Item = Coord> {
        self.polygons.coords_iter().chain(self.lines.coords_iter()).chain(self.points.coords_iter())
    }

    /// `None` if a point lacks a coordinate.
    fn add(&mut self, geometry: &GeometryValue) -> Option<()> {
        let point = |point: &Position| point.as_slice().first_chunk::<2>().copied();
        let line = |points: &Vec<Position>| points.iter().map(point).collect::<Option<LineString>>();
        let polygon = |rings: &Vec<Vec<Position>>| {
            let mut rings = rings.iter().map(line).collect::<Option<Vec<_>>>()?.into_iter();
            Some(Polygon::new(rings.next().unwrap_or_else(LineString::empty), rings.collect()))
        };
        match geometry {
            GeometryValue::Point { coordinates } => self.points.0.push(point(coordinates)?.into()),
            GeometryValue::MultiPoint { coordinates } => self
                .points
                .0
                .extend(coordinates.iter().map(|it| point(it).map(geo::Point::from)).collect::<Option<Vec<_>>>()?),
            GeometryValue::LineString { coordinates } => self.lines.0.push(line(coordinates)?),
            GeometryValue::MultiLineString { coordinates } => {
                self.lines.0.extend(coordinates.iter().map(line).collect::<Option<Vec<_>>>()?)
            }
            GeometryValue::Polygon { coordinates } => self.polygons.0.push(polygon(coordinates)?),
            GeometryValue::MultiPolygon { coordinates } => {
                self.polygons.0.extend(coordinates.iter().map(polygon).collect::<Option<Vec<_>>>()?)
            }
            GeometryValue::GeometryCollection { geometries } => {
                geometries.iter().try_for_each(|member| self.add(&member.value))?
            }
        }
        Some(())
    }
}

#[derive(Debug)]
pub struct Layer {
    pub(crate) path: PathBuf,
    pub features: Vec<Feature>,
    /// The coordinate system as the file states it. GeoJSON is in degrees; a Shapefile may not say.
    pub(crate) crs: Option<String>,
    /// The bytes that it was read from, to tell whether it has changed.
    pub contents: Vec<u8>,
}

/// A straight edge on a map is curved in degrees. In pieces of this many metres or feet, it is off by a centimetre.
const LONGEST_EDGE: f64 = 500.0;
const DEGREES: &str = "EPSG:4326";

impl Layer {
    /// Whether a file that may be of many kinds is named as a layer.
    pub fn is_named(path: &Path) -> bool {
        ["shp", "geojson", "json"].iter().any(|extension| crate::has_extension(path, extension))
    }

    /// A file named `.shp` is a Shapefile, and any other is GeoJSON.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let layer =
            if crate::has_extension(path, "shp") { shapes::read(path) } else { Self::parse(TextFile::read(path)?) }?;
        if layer.features.is_empty() { Err(layer.error("holds no features")) } else { Ok(layer) }
    }

    pub(crate) fn parse(file: TextFile) -> Result<Self, Error> {
        let features = match file.text.parse().map_err(|error| file.error(format!("not GeoJSON: {error}")))? {
            GeoJson::FeatureCollection(collection) => collection.features,
            GeoJson::Feature(feature) => vec![feature],
            GeoJson::Geometry(_) => return Err(file.error("holds a bare geometry; areas are features with an id")),
        };
        let read = |(given, number): (geojson::Feature, usize)| {
            let mut feature = Feature::new(given.properties.unwrap_or_default());
            feature.own_id = given.id.map(|id| match id {
                Id::String(text) => text,
                Id::Number(number) => number.to_string(),
            });
            let added = given.geometry.map_or(Some(()), |geometry| feature.add(&geometry.value));
            added
                .map(|()| feature)
                .ok_or_else(|| file.error(format!("feature {number} has a point without two coordinates")))
        };
        let features = features.into_iter().zip(1..).map(read).collect::<Result<_, _>>()?;
        Ok(Self { path: file.path, features, crs: Some(DEGREES.into()), contents: file.text.into() })
    }

    pub(crate) fn is_projected(&self) -> bool {
        self.crs.as_ref().is_some_and(|crs| crs != DEGREES)
    }

    pub fn error(&self, reason: impl ToString) -> Error {
        Error::new(&self.path, reason)
    }

    /// Each feature's name, from the property `id`.
    pub fn ids(&self, id: &str) -> Result<Vec<String>, Error> {
        let name = |(feature, number): (&Feature, usize)| match (feature.properties.get(id), &feature.own_id) {
            (Some(Value::String(text)), _) if text.contains('\u{fffd}') => {
                Err(self
                    .error(format!("the id {text:?} is in an unknown encoding; name it in a .cpg file, such as 1252")))
            }
            (Some(Value::String(text)), _) => Ok(text.clone()),
            (Some(Value::Number(number)), _) => Ok(number.to_string()),
            (None, Some(own)) if id == "id" => Ok(own.clone()),
            _ => {
                let known = feature.properties.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                Err(self
                    .error(format!("feature {number} has no text or number in `{id}`; its properties are: {known}")))
            }
        };
        self.features.iter().zip(1..).map(name).collect()
    }

    /// Converts it to longitude and latitude, from `crs` or else from the system that it states.
    pub fn in_degrees(mut self, crs: Option<&str>) -> Result<Self, Error> {
        const ADVICE: &str = "state its coordinate system, as in crs = \"EPSG:3067\"";
        let crs =
            crs.or(self.crs.as_deref()).ok_or_else(|| self.error(format!("has no .prj file beside it; {ADVICE}")))?;
        if crs != DEGREES {
            let projection = Projection::new(crs).map_err(|reason| {
                self.error(if reason.ends_with("in WGS 84") { reason } else { format!("{reason}; {ADVICE}") })
            })?;
            for Feature { polygons, lines, points, .. } in &mut self.features {
                if projection.is_planar()
                    && polygons.coords_iter().chain(lines.coords_iter()).all(|at| at.x.abs().max(at.y.abs()) < 1e8)
                {
                    (*polygons, *lines) =
                        (Euclidean.densify(polygons, LONGEST_EDGE), Euclidean.densify(lines, LONGEST_EDGE));
                }
                polygons.map_coords_in_place(|point| projection.to_degrees(point));
                lines.map_coords_in_place(|point| projection.to_degrees(point));
                points.map_coords_in_place(|point| projection.to_degrees(point));
            }
        }
        for (feature, number) in self.features.iter().zip(1..) {
            if let Some((x, y)) = feature.coordinates().map(|at| at.x_y()).find(|&at| !crate::is_position(at)) {
                return Err(self.error(format!(
                    "feature {number} has the point {x}, {y}, which is not longitude, latitude; save the file in WGS 84, or {ADVICE}"
                )));
            }
        }
        self.crs = Some(DEGREES.into());
        Ok(self)
    }
}
