//! The section of a runoff view.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use weir_geo::AreasConfig;
use weir_store::time::Span;

use crate::kinds::Shared;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    kind: Shared,
    input: Shared,
    #[serde(default)]
    retention: Shared,
    /// The input's numeric column. Required.
    pub value: String,
    /// At least `"1s"`. Required.
    pub interval: Span,
    /// [What the value is](#rain). Default: `"depth"`.
    #[serde(default)]
    pub measure: Measure,
    /// How often each gauge or grid reports, so that [missing readings](#missing-rain) lower `coverage`. It has no
    /// effect on totals.
    /// Default: once an interval.
    pub every: Option<Span>,
    /// For reflectivity, a and b of Z = a·Rᵇ. a is from 1 to 10,000, and b from 1 to 3. Default: `[300, 1.4]`.
    pub z_r: Option<[f64; 2]>,
    /// Each [gauge's](#gauges) place: `{ west = [7.31, 51.03] }`, as longitude and latitude. Default: none.
    #[serde(default)]
    pub gauges: BTreeMap<String, [f64; 2]>,
    /// `{ file, crs }`: any one of the [grids](#grids) that the input comes from. Not with `gauges`. Default: none.
    pub grid: Option<GridFile>,
    /// [Shapes](areas.md), each of which is a catchment. Default: none.
    pub areas: Option<AreasConfig>,
    /// `{ file, crs }`: [heights](#terrain), for catchments with an `outlet`. Default: none.
    pub terrain: Option<GridFile>,
    /// A list of tables, each with a catchment's keys. One whose `id` is an area's adds to that area. Default: `[]`.
    #[serde(default)]
    pub catchments: Vec<CatchmentConfig>,
    /// For each catchment that has none of its own: a number, the name of a property of `areas`, or a grid of them as
    /// `{ file, crs }`.
    /// Default: none.
    pub curve_number: Option<CurveNumber>,
    /// For each catchment that has none of its own. Default: none.
    pub lag: Option<Span>,
    /// For each catchment that has none of its own. Default: none.
    pub threshold: Option<f64>,
    /// The millimetres that the forecast assumes everywhere in each of the next intervals, from 0 to 10,000. After them
    /// it is dry.
    /// Default: `[]`.
    #[serde(default)]
    pub further_rain: Vec<f64>,
    /// How far ahead rows are written. The outlook still looks all the way. Default: until the water has left.
    pub horizon: Option<Span>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Measure {
    /// Millimetres since the last reading.
    #[default]
    Depth,
    /// Millimetres an hour.
    Rate,
    /// Millimetres since the gauge was last reset.
    Total,
    /// dBZ.
    Reflectivity,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GridFile {
    /// An [ESRI ASCII file or a GeoTIFF](formats.md#grids). Required.
    // Its contents count, and not where it lies.
    #[serde(skip_serializing)]
    pub file: PathBuf,
    /// Its system, which is needed if the file names none. Default: the file's.
    pub crs: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "a number, the name of a property of `areas`, or a grid as { file = … }")]
pub(super) enum CurveNumber {
    Same(f64),
    Property(String),
    Grid(GridFile),
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CatchmentConfig {
    /// Its name. Required.
    pub id: String,
    /// A gauge's name, or weights such as `{ north = 0.6, south = 0.4 }`. Not with `grid`.
    /// Default: from the view's `gauges`.
    pub gauge: Option<Gauges>,
    /// Its own area, without the catchments above it. Default: that of its shape.
    pub area_km2: Option<f64>,
    /// From 1 to 100. Default: the view's.
    pub curve_number: Option<f64>,
    /// From the middle of a burst of runoff to its peak. Default: from the terrain, or else the view's.
    pub lag: Option<Span>,
    /// Longitude and latitude, on the `terrain`. Default: none.
    pub outlet: Option<[f64; 2]>,
    /// How many metres the outlet may move, to the cell that drains the most. Default: 100.
    pub snap: Option<f64>,
    /// The [catchment below it](#sub-catchments). Default: from the terrain, or none.
    pub drains_to: Option<String>,
    /// The time from its outlet to that one's. Default: from the terrain, or 0.
    pub travel: Option<Span>,
    /// A flow above 0, in m³/s. Default: the view's.
    pub threshold: Option<f64>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged, expecting = "a gauge's name, or weights such as { north = 0.6, south = 0.4 }")]
pub(super) enum Gauges {
    One(String),
    Weighted(BTreeMap<String, f64>),
}
