//! What the fields of a sample seem to be: their types, and which are the key, time, position and speed.

use std::collections::{HashMap, HashSet};

use arrow::array::{Array, ArrayRef, Float64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use weir_ingest::{Format, Origin, Reading, is_null, parse_time};
use weir_speed::kinds::traffic::{Unit, likely_units};
use weir_sql::GpsColumns;
use weir_store::time_array;
use weir_text::{is_non_finite, parse_number};

use super::time_formats::find_time_formats;
use crate::Result;

const KEYS: [&str; 16] = [
    "vehicle",
    "vehicle_id",
    "vehicleid",
    "veh",
    "device",
    "device_id",
    "deviceid",
    "imei",
    "sensor",
    "sensor_id",
    "station",
    "station_id",
    "detector",
    "detector_id",
    "node",
    "id",
];
/// Words in the names of times that are not the event's own.
const ARRIVALS: [&str; 9] =
    ["received", "receive", "recv", "server", "created", "inserted", "updated", "modified", "sent"];
const CLOCKS: [&str; 6] = ["", " %H:%M", " %H:%M:%S%.f", " %H", " %I:%M %p", " %I:%M:%S %p"];

pub(super) struct Column {
    pub name: String,
    pub origin: Origin,
    pub kind: &'static str,
    /// For times that need a `time_format`, each one that fits them all.
    pub formats: Vec<String>,
    values: StringArray,
}

/// Whether `test` holds for 95% of `values`, so that a few bad ones do not change what a column is.
pub(super) fn holds_for_most(values: &[&str], test: impl Fn(&str) -> bool) -> bool {
    !values.is_empty() && values.iter().filter(|text| !test(text)).nth(values.len() / 20).is_none()
}

impl Column {
    pub(super) fn new(name: String, origin: Origin, values: StringArray, reading: &Reading) -> Self {
        let mut column = Self { name, origin, kind: "text", formats: Vec::new(), values };
        let filled: Vec<&str> = column.filled().collect();
        let mostly = |test: &dyn Fn(&str) -> bool| holds_for_most(&filled, test);
        let last_word = column.name.rsplit('_').next().unwrap_or_default();
        let is_name = KEYS.contains(&&*column.name)
            || ["id", "label", "route", "line", "number", "code", "date"].contains(&last_word)
            || last_word.ends_with("id") && !["humid", "valid", "solid", "fluid", "liquid"].contains(&last_word);
        let padded =
            |text: &&str| text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit());
        let says_time =
            column.name.contains("time") || column.is_named(&["ts", "tsi", "tst", "epoch", "date", "at", "t"]);
        let (mut kind, mut formats) = ("text", Vec::new());
        let is_number = mostly(&|text| parse_number(text.as_bytes(), true).is_ok());
        if is_number || filled.is_empty() && column.has_non_finite() {
            let recent = |text: &str| {
                parse_time(text.as_bytes(), reading).is_ok_and(|time| (6e14..4e15).contains(&(time as f64)))
            };
            let may_be_time = says_time || column.name.starts_with("column");
            let is_epoch = may_be_time && mostly(&recent);
            // Fewer than eight digits may be a time of day, or a duration.
            if may_be_time && filled.iter().all(|text| text.len() >= 8) {
                formats = find_time_formats(&filled, reading);
                formats.extend((is_epoch && !formats.is_empty()).then(|| "%s".into()));
            }
            if is_epoch || !formats.is_empty() {
                kind = "timestamp";
            } else if !is_name && !filled.iter().any(padded) && matches!(column.origin, Origin::Field(_)) {
                kind = "double";
            }
        } else if mostly(&|text| ["true", "false"].contains(&&*text.to_lowercase())) {
            kind = "boolean";
        } else if mostly(&|text| parse_time(text.as_bytes(), reading).is_ok()) {
            kind = "timestamp";
        } else {
            formats = find_time_formats(&filled, reading);
            kind = if formats.is_empty() { "text" } else { "timestamp" };
        }
        (column.kind, column.formats) = (kind, formats);
        column
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        self.values.iter().flatten().filter(|text| !is_null(text.as_bytes()))
    }

    pub(super) fn has_non_finite(&self) -> bool {
        self.values.iter().flatten().any(|text| is_non_finite(text.as_bytes()))
    }

    pub(super) fn example(&self) -> Option<&str> {
        self.filled().next()
    }

    pub(super) fn distinct(&self) -> usize {
        self.filled().collect::<HashSet<_>>().len()
    }

    /// Whether its name has one of these words.
    fn is_named(&self, words: &[&str]) -> bool {
        self.name.split('_').any(|word| words.contains(&word))
    }

    fn is_complete(&self) -> bool {
        self.values.null_count() <= self.values.len() / 100
    }

    fn numbers(&self) -> Float64Array {
        self.values.iter().map(|text| parse_number(text?.as_bytes(), true).ok().filter(|it| it.is_finite())).collect()
    }

    /// If it holds times of day, such as `07:32:10`, their pattern.
    fn clock_format(&self) -> Option<&'static str> {
        let fits = |clock: &&&str| {
            let reading =
                Reading { time_format: Some(format!("%F{clock}")), ..Reading::plain(Format::Csv, chrono_tz::UTC) };
            self.filled().all(|text| parse_time(format!("2000-01-01 {text}").as_bytes(), &reading).is_ok())
        };
        let may_be = self.kind == "text" && self.is_complete() && self.example().is_some_and(|text| text.contains(':'));
        may_be.then(|| CLOCKS.iter().find(fits).copied())?
    }

    fn has_only_dates(&self) -> bool {
        if let Some(format) = self.formats.first() {
            return !format.contains("%H") && !format.contains("%I");
        }
        self.filled().all(|text| text.len() <= 10 && !text.bytes().all(|byte| byte.is_ascii_digit()))
    }
}

/// Places among the columns.
#[derive(Default)]
pub(super) struct Roles {
    pub key: Vec<usize>,
    pub time: Option<usize>,
    /// The time of day, if `time` has only dates.
    pub clock: Option<usize>,
    /// Latitude and longitude.
    pub position: Option<(usize, usize)>,
    pub speed: Option<usize>,
}

impl Roles {
    pub(super) fn find(columns: &[Column]) -> Self {
        let places = || (0..columns.len()).rev();
        let numeric_columns = columns.iter().filter(|column| column.kind == "double");
        let gps = GpsColumns::infer_from_names(numeric_columns.map(|column| column.name.as_str()));
        let find_index = |name: &str| columns.iter().position(|column| column.name == name);
        let time = places().filter(|&at| columns[at].kind == "timestamp").max_by_key(|&at| {
            let column = &columns[at];
            (column.is_complete(), !column.has_only_dates(), !column.is_named(&ARRIVALS), column.distinct())
        });
        let clock = time
            .filter(|&at| columns[at].has_only_dates())
            .and_then(|_| columns.iter().position(|it| it.clock_format().is_some()));
        let usable =
            || places().filter(|&at| columns[at].kind == "text" && columns[at].is_complete() && Some(at) != clock);
        // A key recurs, unless the sample is a snapshot. One that never does may only number the rows.
        let merit = |&at: &usize| {
            let Column { name, origin, values, .. } = &columns[at];
            let named = KEYS.iter().rev().position(|key| key == name);
            let is_likely = named.is_some()
                || name.ends_with("id")
                || columns[at].is_named(&KEYS)
                || matches!(origin, Origin::Topic(_));
            let is_row_number = name == "id" && columns[at].distinct() == values.len();
            (is_likely && !is_row_number, named.filter(|_| !is_row_number), columns[at].distinct() < values.len())
        };
        let mut roles = Self {
            key: usable().max_by_key(merit).into_iter().collect(),
            clock,
            time,
            position: gps.as_ref().and_then(|gps| find_index(&gps.lat).zip(find_index(&gps.lon))),
            speed: gps.as_ref().and_then(|gps| find_index(gps.speed.as_ref()?)),
        };
        // Text with no telling name is the key only if rows cannot be told apart by time alone.
        let is_series = time.is_some_and(|at| 2 * columns[at].distinct() > columns[at].values.len());
        roles.key.retain(|at| merit(at).0 || columns[*at].name == "id" || !is_series || roles.position.is_some());
        // A vehicle is in one place at a time. Where the key says otherwise, it lacks a part.
        let clashes = roles.clashes(columns, None);
        if clashes > columns[0].values.len() / 50 {
            let settling = usable().filter(|&at| 10 * roles.clashes(columns, Some(at)) <= clashes);
            roles.key.splice(..0, settling.min_by_key(|&at| columns[at].distinct()));
        }
        roles
    }

    /// The choices that the sample leaves open.
    pub(super) fn doubts(&self, columns: &[Column]) -> Vec<String> {
        let name = |at: usize| &columns[at].name;
        let mut doubts = Vec::new();
        match self.key[..] {
            [] => doubts.push("no column seems to name the sensor, so the file's name is the `key`".into()),
            [.., key] if !KEYS.contains(&name(key).as_str()) => doubts
                .push(format!("`{}` is taken for the `key`; check that it names the vehicle or sensor", name(key))),
            _ => {}
        }
        if let Some(time) = self.time {
            let others = (0..columns.len())
                .filter(|&at| at != time && columns[at].kind == "timestamp" && !columns[at].has_only_dates());
            doubts.extend(others.take(1).map(|other| {
                format!("`{}` is taken for the `time` of the event, and not `{}`", name(time), name(other))
            }));
            if columns[time].has_only_dates() && self.clock.is_none() {
                doubts.push(format!("`{}` has only dates, so every row is at midnight; if another column has the hour, join them with `sql`", name(time)));
            }
        }
        if self.position.is_some() && self.bounds(columns).is_none() {
            doubts.push(
                "the positions are not in degrees, so there is no view; convert them with `scale` or `sql`".into(),
            );
        }
        doubts
    }

    /// How many rows put their key, with the column `more`, in a second place at one time.
    fn clashes(&self, columns: &[Column], more: Option<usize>) -> usize {
        let Some((time, (lat, _))) = self.time.zip(self.position) else { return 0 };
        let (mut places, parts) =
            (HashMap::new(), self.key.iter().copied().chain(more).chain([time]).chain(self.clock));
        let clashes = |&row: &usize| {
            let (key, place) = (
                parts.clone().map(|at| columns[at].values.value(row)).collect::<Vec<_>>(),
                columns[lat].values.value(row),
            );
            *places.entry(key).or_insert(place) != place
        };
        (0..columns[lat].values.len()).filter(clashes).count()
    }

    /// If the event time needs a `time_format`, each one that fits.
    pub(super) fn time_formats(&self, columns: &[Column]) -> Vec<String> {
        let clock = self.clock.and_then(|at| columns[at].clock_format()).unwrap_or_default();
        self.time.iter().flat_map(|&at| &columns[at].formats).map(|format| format!("{format}{clock}")).collect()
    }

    /// West, south, east and north, around all but stray fixes.
    pub(super) fn bounds(&self, columns: &[Column]) -> Option<[f64; 4]> {
        let (lat, lon) = self.position?;
        let (lats, lons) = (columns[lat].numbers(), columns[lon].numbers());
        let points = lons.iter().zip(&lats).filter_map(|(lon, lat)| lon.zip(lat));
        let (lons, lats) = points.filter(|&point| weir_geo::is_position(point) && point != (0.0, 0.0)).unzip();
        let extent = |mut degrees: Vec<f64>, most: f64| {
            degrees.sort_by(f64::total_cmp);
            let stray = degrees.len() / 200;
            let (low, high) = (degrees.get(stray)?, degrees[degrees.len() - 1 - stray]);
            Some((
                ((low * 100.0).floor() - 2.0).max(-100.0 * most) / 100.0,
                ((high * 100.0).ceil() + 2.0).min(100.0 * most) / 100.0,
            ))
        };
        let ((west, east), (south, north)) = extent(lons, 180.0).zip(extent(lats, 90.0))?;
        Some([west, south, east, north])
    }

    /// The units in which the speeds agree with the distances covered.
    pub(super) fn speed_units(&self, columns: &[Column], reading: &Reading) -> Result<Vec<Unit>> {
        let (Some(time), Some((lat, lon)), Some(speed)) = (self.time, self.position, self.speed) else {
            return Ok(Vec::new());
        };
        let reading = Reading { time_format: self.time_formats(columns).first().cloned(), ..reading.clone() };
        let spelled = |row: usize| {
            [time].into_iter().chain(self.clock).map(|at| columns[at].values.value(row)).collect::<Vec<_>>().join(" ")
        };
        let times: TimestampMicrosecondArray =
            (0..columns[time].values.len()).map(|row| parse_time(spelled(row).as_bytes(), &reading).ok()).collect();
        let numbers = [lat, lon, speed].map(|at| std::sync::Arc::new(columns[at].numbers()) as ArrayRef);
        let keys = self.key.iter().map(|&at| std::sync::Arc::new(columns[at].values.clone()) as ArrayRef);
        let arrays = [time_array(times)].into_iter().chain(numbers).chain(keys);
        Ok(likely_units(&RecordBatch::try_from_iter(arrays.map(|values| ("", values)))?)?)
    }
}
