//! Identifies the position and speed columns of a table of GPS fixes.

use weir_store::{TableSpec, quoted};

#[derive(Clone, Debug)]
pub struct GpsColumns {
    pub lat: String,
    pub lon: String,
    pub speed: Option<String>,
    /// The factor that converts `speed` to km/h. It is 1 if the unit is unknown.
    pub kmh_per_unit: f64,
}

impl GpsColumns {
    /// Selects the columns among the numeric columns' `names`. Returns `None` without a latitude and a longitude.
    pub fn infer_from_names<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Option<Self> {
        let contains_word = |name: &str, words: &[&str]| name.split('_').any(|word| words.contains(&word));
        // Of `speed` and `speed_accuracy`, the shorter name is the measurement.
        let find_name = |words: &[&str], suffix: &str| {
            let matches = names.clone().filter(|name| contains_word(name, words) || name.ends_with(suffix));
            let measurements = matches.filter(|name| !contains_word(name, &["limit", "max"]));
            measurements.min_by_key(|name| name.len()).map(String::from)
        };
        Some(Self {
            lat: find_name(&["lat", "latitude"], "coordinates_1")?,
            lon: find_name(&["lon", "lng", "long", "longitude"], "coordinates_0")?,
            speed: find_name(&["speed", "spd", "velocity", "sog"], "speed"),
            kmh_per_unit: 1.0,
        })
    }
}

/// Returns a select list that gives `table` the columns `vehicle`, `time`, `lat`, `lon` and `speed` (in km/h).
/// `configured` has the columns that a view reads from `table`. Without it, they are inferred from their names.
pub(crate) fn build_projection(table: &TableSpec, configured: Option<GpsColumns>) -> Option<String> {
    let numeric_fields = table.schema.fields().iter().filter(|field| field.data_type().is_numeric());
    let columns =
        configured.or_else(|| GpsColumns::infer_from_names(numeric_fields.map(|field| field.name().as_str())))?;
    let vehicle = match &table.key_names()[..] {
        [] => "vehicle".into(),
        [key] => quoted(key),
        keys => {
            let parts = Vec::from_iter(keys.iter().map(|key| format!("coalesce(CAST({} AS TEXT), '')", quoted(key))));
            parts.join(" || chr(31) || ")
        }
    };
    let speed = match &columns.speed {
        Some(speed) => format!("CAST({} AS DOUBLE) * {}", quoted(speed), columns.kmh_per_unit),
        None => "CAST(NULL AS DOUBLE)".into(),
    };
    let [time, lat, lon] = [table.time_name()?, &columns.lat, &columns.lon].map(quoted);
    Some(format!("{vehicle} AS vehicle, {time} AS time, {lat} AS lat, {lon} AS lon, {speed} AS speed"))
}
