//! Rows as the features of a GeoJSON collection.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use weir_geo::Areas;

use crate::functions::places::positions;
use crate::{Error, Result};

/// The columns that say where a row is.
pub(crate) enum Place {
    /// GeoJSON text.
    Geometry(usize),
    Point {
        lat: usize,
        lon: usize,
    },
    Area(usize, Arc<Areas>),
}

impl Place {
    pub(crate) fn find(schema: &Schema, areas: Option<Arc<Areas>>) -> Result<Self> {
        let column = |names: &[&str]| names.iter().find_map(|name| schema.index_of(name).ok());
        let point = column(&["lat", "latitude"]).zip(column(&["lon", "lng", "long", "longitude"]));
        let area = column(&["area", "node", "key"]).zip(areas).map(|(column, areas)| Self::Area(column, areas));
        let place =
            column(&["geometry"]).map(Self::Geometry).or(point.map(|(lat, lon)| Self::Point { lat, lon })).or(area);
        place.ok_or_else(|| {
            let needs = "`lat` and `lon`, the `area` of one view with areas, or a `geometry` such as area_shape('traffic', area)";
            Error::Query(format!("GeoJSON needs the columns {needs}"))
        })
    }

    /// Each feature has a comma before it.
    pub(crate) fn write(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let texts = |column: usize| cast(batch.column(column), &DataType::Utf8);
        let mut properties = batch.clone();
        let shapes: Vec<Option<geojson::Geometry>> = match self {
            &Self::Geometry(column) => {
                properties.remove_column(column);
                let parse = |text: &str| {
                    text.parse().map_err(|error| Error::Query(format!("`geometry` is not GeoJSON: {error}")))
                };
                texts(column)?
                    .as_string::<i32>()
                    .iter()
                    .map(|text| text.map(parse).transpose())
                    .collect::<Result<_>>()?
            }
            &Self::Point { lat, lon } => {
                let numbers = |column: usize| cast(batch.column(column), &DataType::Float64);
                positions(&[numbers(lat)?, numbers(lon)?])
                    .map(|point| Some((&geo::Point::from(point?)).into()))
                    .collect()
            }
            Self::Area(column, areas) => texts(*column)?
                .as_string::<i32>()
                .iter()
                .map(|id| Some(areas[areas.position(id?)?].geometry()))
                .collect(),
        };
        let mut lines = arrow::json::WriterBuilder::new()
            .with_explicit_nulls(true)
            .build::<_, arrow::json::writer::LineDelimited>(Vec::new());
        lines.write(&properties)?;
        let mut text = Vec::new();
        for (shape, properties) in shapes.iter().zip(lines.into_inner().split(|&byte| byte == b'\n')) {
            text.extend(br#",{"type":"Feature","geometry":"#);
            serde_json::to_writer(&mut text, shape).map_err(std::io::Error::from)?;
            text.extend([br#","properties":"#, properties, b"}"].concat());
        }
        Ok(text)
    }
}
