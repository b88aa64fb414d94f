//! Areas, H3 cells and distances. A position is a latitude and then a longitude, and an impossible one gives null.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StringArray};
use arrow::datatypes::DataType::{Float64, Int64, Utf8};
use arrow::datatypes::{Float64Type, Int64Type};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::logical_expr::ScalarUDF;
use h3o::{CellIndex, LatLng, Resolution};
use parking_lot::Mutex;
use weir_geo::{Recipe, Zones, is_position};

use super::scalar;
use crate::spatial::constant;

/// The areas of the views that the current query names. They are built when first used, and kept for later queries.
#[derive(Default)]
pub(crate) struct Atlas {
    /// By view, its definition and how its areas are made.
    pub named: BTreeMap<String, (String, Recipe)>,
    built: BTreeMap<String, (String, Arc<Zones>)>,
}

impl Atlas {
    fn zones(&mut self, views: &ArrayRef) -> Result<Arc<Zones>> {
        let view = constant(views)?;
        let (definition, recipe) = self.named.get(view).ok_or_else(|| {
            exec_datafusion_err!("there is no view '{view}' with areas; spell its name out, in single quotes")
        })?;
        if self.built.get(view).is_none_or(|(known, _)| known != definition) {
            let zones = recipe.build().map_err(DataFusionError::Execution)?;
            self.built.insert(view.into(), (definition.clone(), Arc::new(zones)));
        }
        Ok(self.built[view].1.clone())
    }
}

pub(crate) fn may_be_called(query: &str) -> bool {
    query.to_lowercase().contains("area_")
}

pub(crate) fn functions(atlas: &Arc<Mutex<Atlas>>) -> [ScalarUDF; 7] {
    let [for_points, for_shapes] = [atlas.clone(), atlas.clone()];
    [
        // `area_of(view, lat, lon [, heading])`: The id of the view's [area](areas.md) there, or null. Corridors with a
        // direction need the heading.
        scalar("area_of", &[Utf8, Float64, Float64, Float64], 1, Utf8, move |arguments| {
            if arguments[0].is_empty() {
                return Ok(arguments[0].clone());
            }
            let zones = for_points.lock().zones(&arguments[0])?;
            let headings = arguments.get(3).map(|headings| headings.as_primitive::<Float64Type>());
            if zones.locator.is_directed() && headings.is_none() {
                return Err(exec_datafusion_err!("these corridors have a direction, so area_of needs a heading"));
            }
            let heading = |row| headings.filter(|it| it.is_valid(row)).map_or(f64::NAN, |it| it.value(row));
            let points: Vec<_> =
                positions(&arguments[1..]).map(|point| point.unwrap_or((f64::NAN, f64::NAN))).collect();
            let found = zones.locator.locate(&points, heading).into_iter();
            Ok(Arc::new(found.map(|at| Some(&zones.areas[at? as usize].id)).collect::<StringArray>()))
        }),
        // `area_shape(view, area)`: That area as GeoJSON text.
        scalar("area_shape", &[Utf8, Utf8], 0, Utf8, move |arguments| {
            if arguments[0].is_empty() {
                return Ok(arguments[0].clone());
            }
            let areas = &for_shapes.lock().zones(&arguments[0])?.areas;
            let shape = |id: Option<&str>| Some(areas[areas.position(id?)?].geometry().to_string());
            Ok(Arc::new(arguments[1].as_string::<i32>().iter().map(shape).collect::<StringArray>()))
        }),
        // `distance(lat1, lon1, lat2, lon2)`: Metres along the great circle.
        scalar("distance", &[Float64, Float64, Float64, Float64], 0, Float64, |arguments| {
            let pairs = positions(arguments).zip(positions(&arguments[2..]));
            let metres = pairs.map(|(from, to)| Some(weir_geo::great_circle(from?, to?)));
            Ok(Arc::new(metres.collect::<Float64Array>()))
        }),
        // `h3_cell(lat, lon, resolution)`: The H3 cell as text, at a resolution from 0 to 15.
        scalar("h3_cell", &[Float64, Float64, Int64], 0, Utf8, |arguments| {
            let cell = |(point, resolution): (Option<(f64, f64)>, Option<i64>)| {
                let Some(((lon, lat), resolution)) = point.zip(resolution) else { return Ok(None) };
                let resolution = u8::try_from(resolution).ok().and_then(|it| Resolution::try_from(it).ok());
                let resolution = resolution.ok_or_else(|| exec_datafusion_err!("an H3 resolution is from 0 to 15"))?;
                Ok(LatLng::new(lat, lon).ok().map(|place| place.to_cell(resolution).to_string()))
            };
            let rows = positions(arguments).zip(arguments[2].as_primitive::<Int64Type>());
            Ok(Arc::new(rows.map(cell).collect::<Result<StringArray>>()?))
        }),
        // `h3_lat(cell)`: The latitude of the cell's centre.
        scalar("h3_lat", &[Utf8], 0, Float64, |cells| {
            Ok(Arc::new(of_cells::<_, Float64Array>(cells, |cell| LatLng::from(cell).lat())?))
        }),
        // `h3_lon(cell)`: The longitude of the cell's centre.
        scalar("h3_lon", &[Utf8], 0, Float64, |cells| {
            Ok(Arc::new(of_cells::<_, Float64Array>(cells, |cell| LatLng::from(cell).lng())?))
        }),
        // `h3_shape(cell)`: The cell's outline as GeoJSON text.
        scalar("h3_shape", &[Utf8], 0, Utf8, |cells| {
            let shape = |cell| geojson::Geometry::from(&weir_geo::hexagon(cell)).to_string();
            Ok(Arc::new(of_cells::<_, StringArray>(cells, shape)?))
        }),
    ]
}

/// Longitude and latitude, from a column of latitudes and one of longitudes.
pub(crate) fn positions(columns: &[ArrayRef]) -> impl Iterator<Item = Option<(f64, f64)>> {
    let [lat, lon] = [0, 1].map(|at| columns[at].as_primitive::<Float64Type>());
    lon.iter().zip(lat).map(|(lon, lat)| lon.zip(lat).filter(|&point| is_position(point)))
}

fn of_cells<T, A: FromIterator<Option<T>>>(arguments: &[ArrayRef], pick: impl Fn(CellIndex) -> T) -> Result<A> {
    let cell = |text: &str| text.parse().map(&pick).map_err(|_| exec_datafusion_err!("{text:?} is not an H3 cell"));
    arguments[0].as_string::<i32>().iter().map(|text| text.map(cell).transpose()).collect()
}
