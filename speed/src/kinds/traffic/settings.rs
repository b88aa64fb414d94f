//! A traffic view's section of the configuration.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use weir_geo::{AreasConfig, Spots, Zones};
use weir_sql::GpsColumns;
use weir_store::time::{MINUTE, Span};
use xxhash_rust::xxh3::Xxh3;

use super::baseline::{Baseline, BaselineSetting, Baselines};
use super::history::HISTORY_DURATION;
use super::tracks::Tracking;
use super::{Columns, SUM_TYPE, Traffic};
use crate::kinds::{ConfigError, Setup, Shape, Shared};
use crate::view::Upgrade;
use crate::{Partials, View};

/// A fix is folded once more for each later interval that looks back to it.
const MAX_LOOKBACK: i64 = 100;
const DEFAULT_MIN_INTERVALS: u32 = 10;

/// The keys that are left out do not change a view's fingerprint.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    kind: Shared,
    input: Shared,
    #[serde(default)]
    retention: Shared,
    /// At least `"100ms"`. Required.
    interval: Span,
    /// Polygons, cells or corridors, such as `{ file = "areas.geojson", id = "name" }`. See [Areas](areas.md).
    /// Required.
    areas: AreasConfig,
    /// The input's unit: `"km/h"`, `"m/s"`, `"mph"` or `"knots"`. Required if there is a speed column. Default: none.
    speed_unit: Option<Unit>,
    /// The divisor of `indicator`: a speed in km/h, or the name of an area property that holds one. Default: learned.
    reference: Option<BaselineSetting>,
    /// The divisor of `speed_ratio`, in the same forms. Default: `reference` if that is set, or else learned.
    #[serde(skip_serializing_if = "Option::is_none")]
    free_flow: Option<BaselineSetting>,
    /// With fewer, an interval is `sparse`. Default: 3.
    #[serde(default = "three")]
    min_vehicles: u32,
    /// How many intervals with `min_vehicles` a [learned speed](traffic.md#learned-speeds) needs. Default: 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    min_intervals: Option<u32>,
    /// The input's column of latitudes. Default: `"lat"`.
    lat: Option<String>,
    /// The input's column of longitudes. Default: `"lon"`.
    lon: Option<String>,
    /// The input's column of speeds. Default: `"speed"`.
    speed: Option<String>,
    /// A column of degrees from north, for corridors with a direction. Default: from successive fixes.
    #[serde(skip_serializing_if = "Option::is_none")]
    heading: Option<String>,
    /// Takes a missing speed from [successive fixes](traffic.md#following-vehicles). Default: `false`.
    #[serde(skip_serializing_if = "Option::is_none")]
    derive_speed: Option<bool>,
    /// `"time"` weights each fix by the time that it stands for. Default: `"fix"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    weight: Option<Weight>,
    /// Leaves out vehicles that have stood this long. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    parked: Option<Span>,
    /// The longest time between fixes that count as successive. Default: `"5m"`, or 30 intervals if less.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_gap: Option<Span>,
    /// `{ column, is, stops, radius }`: [leaves out vehicles at stops](traffic.md#dwelling). Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    dwelling: Option<Dwelling>,
}

fn three() -> u32 {
    3
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Unit {
    #[serde(rename = "km/h")]
    Kilometres,
    #[serde(rename = "m/s")]
    Metres,
    #[serde(rename = "mph")]
    Miles,
    #[serde(rename = "knots")]
    Knots,
}

impl Unit {
    pub(super) const ALL: [Self; 4] = [Self::Kilometres, Self::Metres, Self::Miles, Self::Knots];

    pub(super) fn in_kmh(self) -> f64 {
        [1.0, 3.6, 1.609_344, 1.852][self as usize]
    }
}

/// In quotes, as the configuration spells it.
impl std::fmt::Display for Unit {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        serde_json::json!(self).fmt(f)
    }
}

#[derive(PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Weight {
    Fix,
    Time,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Dwelling {
    /// The input's column that tells whether a vehicle is at a stop. Default: none.
    column: Option<String>,
    /// The list of that column's values which say so. Default: none.
    is: Option<Vec<String>>,
    /// A table of the stops' positions, such as GTFS's `stops.txt`. Default: none.
    #[serde(skip_serializing)]
    stops: Option<PathBuf>,
    /// How many metres from one of `stops` a slow fix is left out, at most 1000. Default: 25.
    radius: Option<f64>,
}

pub(in crate::kinds) fn build(mut setup: Setup) -> Result<View, ConfigError> {
    let refuse = |reason: &str| ConfigError::Invalid(reason.into());
    let settings: Settings = setup.settings()?;
    let Settings { interval, areas, speed_unit, lat, lon, speed, heading, dwelling, .. } = &settings;
    let (mut folding, key) = (Xxh3::new(), setup.input.key_names());
    let folded_by =
        serde_json::json!([interval, areas, speed_unit, lat, lon, speed, heading, dwelling, key, setup.zone]);
    folding.update(folded_by.to_string().as_bytes());
    let (derives, by_time) = (settings.derive_speed == Some(true), settings.weight == Some(Weight::Time));
    let lat_name = settings.lat.as_deref().unwrap_or("lat");
    let lon_name = settings.lon.as_deref().unwrap_or("lon");
    let speed_name = settings.speed.as_deref().unwrap_or("speed");
    let lat = setup.read_number("lat", lat_name)?;
    let lon = setup.read_number("lon", lon_name)?;
    let speed = match setup.read_number("speed", speed_name) {
        Err(_) if derives && settings.speed.is_none() => None,
        Err(error) => return Err(refuse(&format!("{error}; or set derive_speed = true"))),
        Ok(column) => Some(column),
    };
    let unit = settings.speed_unit.or(speed.is_none().then_some(Unit::Kilometres));
    let unit = unit.ok_or_else(|| refuse("it needs a `speed_unit`: \"km/h\", \"m/s\", \"mph\" or \"knots\""))?;
    let gps_columns = GpsColumns {
        lat: lat_name.into(),
        lon: lon_name.into(),
        speed: speed.map(|_| speed_name.into()),
        kmh_per_unit: unit.in_kmh(),
    };
    let heading = settings.heading.as_ref().map(|column| setup.read_number("heading", column)).transpose()?;
    let Dwelling { column, is, stops, radius } = settings.dwelling.unwrap_or_default();
    let radius = Some(radius.unwrap_or(25.0))
        .filter(|metres| (0.0..=1000.0).contains(metres) && (radius.is_none() || stops.is_some()));
    let radius = radius.filter(|_| column.is_some() == is.is_some()).ok_or_else(|| {
        refuse("`dwelling` takes a `column` with the values that it `is`, or `stops` with a `radius` of up to 1000 metres, or both")
    })?;
    let dwelling = column.as_ref().zip(is).map(|(column, values)| setup.spell_values(column, values)).transpose()?;
    let flag = column.map(|column| setup.read_text("dwelling.column", &column)).transpose()?;
    let columns = Columns { lat, lon, speed, heading, flag, key: setup.read_key("vehicle")? };

    let Zones { areas, locator, contents } = settings.areas.build(setup.base).map_err(ConfigError::Invalid)?;
    setup.fingerprint.update(&contents);
    setup.files.extend(settings.areas.file().map(|file| setup.base.join(file)));
    let stops = stops.map(|file| Ok::<_, ConfigError>(weir_geo::positions(&setup.file(&file)?)?)).transpose()?;
    folding.update(&[&contents[..], format!("{stops:?}").as_bytes()].concat());
    let interval = setup.interval(settings.interval)?;
    let max_gap = settings.max_gap.map_or((5 * MINUTE).min(interval.length.saturating_mul(30)), |span| span.0);
    let parked = settings.parked.map(|span| span.0);
    let tracking = (derives || by_time || parked.is_some() || locator.is_directed() && heading.is_none())
        .then_some(Tracking { max_gap, parked, derives, by_time });
    let lookback = tracking.as_ref().map_or(0, Tracking::lookback);
    if max_gap.saturating_add(parked.unwrap_or(0)) / interval.length > MAX_LOOKBACK || max_gap <= 0 || parked == Some(0)
    {
        return Err(refuse(&format!(
            "`max_gap` and `parked` must be above 0, and together span at most {MAX_LOOKBACK} intervals"
        )));
    }

    let min_intervals = settings.min_intervals.unwrap_or(DEFAULT_MIN_INTERVALS);
    if min_intervals == 0 {
        return Err(refuse("`min_intervals` must be at least 1, got 0"));
    }
    let build_baseline = |key, setting| Baseline::from_setting(key, setting, &areas).map_err(ConfigError::Invalid);
    let baselines = Baselines {
        reference: build_baseline("reference", settings.reference.as_ref())?,
        free_flow: build_baseline("free_flow", settings.free_flow.as_ref().or(settings.reference.as_ref()))?,
        min_intervals,
    };

    let areas = Arc::new(areas);
    let traffic = Arc::new(Traffic {
        baselines,
        areas: areas.clone(),
        locator,
        columns,
        unit,
        dwelling: dwelling.unwrap_or_default(),
        stops: stops.map(|stops| Spots::new(stops, radius)),
        tracking,
        min_vehicles: settings.min_vehicles,
        zone: setup.zone,
    });
    let mut fields = vec![
        ("area", DataType::Utf8),
        ("events", DataType::Int64),
        ("vehicles", DataType::Int64),
        ("mean_speed", DataType::Float64),
        ("reference_speed", DataType::Float64),
        ("indicator", DataType::Float64),
        ("status", DataType::Utf8),
        ("reference_basis", DataType::Utf8),
        ("speed_sum", SUM_TYPE),
    ];
    fields.extend(by_time.then_some(("seconds", DataType::Float64)));
    fields.extend([
        ("free_flow_speed", DataType::Float64),
        ("speed_ratio", DataType::Float64),
        ("ratio_status", DataType::Utf8),
    ]);
    // Rows that were stored without the free-flow columns have the same sums, so the view can learn from them.
    let upgrade = Upgrade { previous_definition: setup.get_definition(), history_duration: HISTORY_DURATION };
    setup.fingerprint.update(b"free_flow");
    let own = traffic.clone();
    // A track runs across edges, so its fixes must meet in one place.
    let partials = (traffic.tracking.is_none() && setup.above.is_none()).then(|| {
        Partials::new(
            setup.name,
            setup.input,
            folding.digest(),
            Box::new(move |input, rows, each| own.split(input, rows, each)),
        )
    });
    let shape = Shape { areas: Some(areas.clone()), lookback, ..Shape::new(interval, fields, areas.len()) };
    Ok(View { partials, upgrade: Some(upgrade), gps_columns: Some(gps_columns), ..setup.finish_shared(traffic, shape) })
}
