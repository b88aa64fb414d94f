//! Reads a Shapefile, with the `.dbf`, `.prj` and `.cpg` files beside it.

use std::path::Path;

use geo::{Area, Coord, Intersects, LineString, Polygon};
use geojson::JsonObject;
use serde_json::Value;
use shapefile::dbase::{self, FieldValue};
use shapefile::record::traits::HasXY;
use shapefile::{PolygonRing, Shape, ShapeReader};
use weir_text::sibling;

use crate::layer::{Feature, Layer};
use crate::{Error, TextFile};

pub(crate) fn read(path: &Path) -> Result<Layer, Error> {
    let refuse = |error: &dyn std::fmt::Display| Error::new(path, error);
    let mut contents = std::fs::read(path).map_err(|error| refuse(&error))?;
    let shapes = ShapeReader::new(std::io::Cursor::new(&contents)).and_then(ShapeReader::read);
    let shapes = shapes.map_err(|error| refuse(&format!("not a whole Shapefile: {error}")))?;
    let records = attributes(&sibling(path, "dbf"))?;
    if records.len() != shapes.len() {
        let (shapes, records) = (shapes.len(), records.len());
        return Err(refuse(&format!("has {shapes} shapes, and its .dbf has {records} records; export it again")));
    }
    let crs = TextFile::beside(path, "prj")?;
    contents.extend(serde_json::json!([records, crs]).to_string().bytes());
    let features = shapes.into_iter().zip(records).map(|(shape, record)| feature(shape, record)).collect();
    Ok(Layer { path: path.into(), features, crs, contents })
}

/// The records of a `.dbf` file.
pub fn attributes(path: &Path) -> Result<Vec<JsonObject>, Error> {
    let mut reader = dbase::ReaderBuilder::new();
    if let Some(encoding) = TextFile::beside(path, "cpg")?.and_then(|name| {
        dbase::encoding::DynEncoding::from_name(name.trim().rsplit([' ']).next()?.trim_start_matches("windows-"))
    }) {
        reader = reader.with_encoding(encoding);
    }
    let records = reader.open(path).and_then(|mut reader| reader.read()).map_err(|error| Error::new(path, error))?;
    Ok(records
        .into_iter()
        .map(|record| record.into_iter().map(|(name, field)| (name, value(field))).collect())
        .collect())
}

fn value(field: FieldValue) -> Value {
    // An id of 7 is stored as 7.0.
    let number =
        |number: f64| if number.fract() == 0.0 && number.abs() < 9e15 { (number as i64).into() } else { number.into() };
    match field {
        FieldValue::Character(text) => text.into(),
        FieldValue::Memo(text) => text.into(),
        FieldValue::Numeric(given) => given.map_or(Value::Null, number),
        FieldValue::Float(given) => given.and_then(|it| it.to_string().parse().ok()).map_or(Value::Null, number),
        FieldValue::Double(given) | FieldValue::Currency(given) => number(given),
        FieldValue::Integer(given) => given.into(),
        FieldValue::Logical(truth) => truth.into(),
        FieldValue::Date(date) => date.map(|date| date.to_string()).into(),
        FieldValue::DateTime(time) => time.to_unix_timestamp().into(),
    }
}

fn feature(shape: Shape, properties: JsonObject) -> Feature {
    let mut feature = Feature::new(properties);
    match shape {
        Shape::Point(it) => feature.points.0.push(point(&it).into()),
        Shape::PointM(it) => feature.points.0.push(point(&it).into()),
        Shape::PointZ(it) => feature.points.0.push(point(&it).into()),
        Shape::Polyline(it) => feature.lines.0.extend(it.parts().iter().map(|part| line(part))),
        Shape::PolylineM(it) => feature.lines.0.extend(it.parts().iter().map(|part| line(part))),
        Shape::PolylineZ(it) => feature.lines.0.extend(it.parts().iter().map(|part| line(part))),
        Shape::Polygon(it) => feature.polygons.0 = polygons(it.rings()),
        Shape::PolygonM(it) => feature.polygons.0 = polygons(it.rings()),
        Shape::PolygonZ(it) => feature.polygons.0 = polygons(it.rings()),
        _ => {}
    }
    feature
}

fn point(point: &impl HasXY) -> Coord {
    Coord { x: point.x(), y: point.y() }
}

fn line(points: &[impl HasXY]) -> LineString {
    points.iter().map(point).collect()
}

/// Rings come in any order. A hole belongs to the smallest outline around it, and with none, is an outline wound wrongly.
fn polygons(rings: &[PolygonRing<impl HasXY>]) -> Vec<Polygon> {
    let (outlines, holes): (Vec<_>, Vec<_>) = rings.iter().partition(|ring| matches!(ring, PolygonRing::Outer(_)));
    let mut polygons: Vec<Polygon> =
        outlines.iter().map(|ring| Polygon::new(line(ring.points()), Vec::new())).collect();
    polygons.sort_by(|a, b| a.unsigned_area().total_cmp(&b.unsigned_area()));
    for hole in holes.into_iter().map(|ring| line(ring.points())) {
        match polygons.iter_mut().find(|outline| hole.coords().take(3).all(|point| outline.intersects(point))) {
            Some(outline) => outline.interiors_push(hole),
            None => polygons.push(Polygon::new(hole, Vec::new())),
        }
    }
    polygons
}
