//! The correlation of two series per key. SQL takes their hourly means. A child process then aligns them with
//! Polars, and says how much of their correlation is more than a shared daily cycle.

mod align;
mod child;
mod pairs;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch, StringArray};
use arrow::datatypes::Float64Type;
use arrow::ipc::reader::StreamReader;

use super::Context;
use crate::child::output;
use crate::{Error, Result};
pub use child::correlate;
use child::{Order, Place};
pub use pairs::{HourlyPair, Pairing};

const HOURLY: &str = include_str!("hourly_means.sql");
const PLACES: &str = "WITH places (key, lat, lon) AS (\n$series\n) \
    SELECT DISTINCT arrow_cast(key, 'Utf8'), CAST(lat AS DOUBLE), CAST(lon AS DOUBLE) FROM places ORDER BY 1";

pub(super) struct Series {
    pub name: &'static str,
    pub query: String,
    /// The lowest and highest plausible value.
    pub range: [f64; 2],
}

pub(super) struct Settings {
    pub x: Series,
    pub y: Series,
    /// In hours. At lag 1, `x` is paired with the `y` of the hour before.
    pub lags: Vec<i16>,
    pub fill_hours: i64,
    /// Queries for where the keys of `y` are, and those of `x`.
    pub stations: Option<String>,
    pub places: Option<String>,
    pub max_distance: Option<f64>,
}

pub(super) async fn run(context: &Context<'_>, settings: &Settings) -> Result<RecordBatch> {
    let places = match (&settings.stations, &settings.places) {
        (None, _) => None,
        (Some(stations), Some(own)) => {
            Some([places(context, "places", own).await?, places(context, "stations", stations).await?])
        }
        (Some(stations), None) => {
            Some([centres(context, &settings.x.query)?, places(context, "stations", stations).await?])
        }
    };
    let (memory, &Settings { fill_hours, max_distance, .. }) = (context.jobs.sql.limits.memory, settings);
    let order = Order {
        lags: settings.lags.clone(),
        fill_hours,
        places,
        max_distance,
        zone: context.job.zone,
        memory: memory.0,
    };
    let series = [hourly(context, &settings.x, None).await?, hourly(context, &settings.y, None).await?];
    let input = weir_store::envelope::write(&order, &series)?;
    let mut command = tokio::process::Command::new(&context.jobs.correlator.0);
    command.arg(context.jobs.correlator.1);
    let explain = |code| {
        (code == weir_sql::OUT_OF_MEMORY).then(|| format!("it passed its memory limit of {memory} (`query.memory`)"))
    };
    Ok(output::whole(StreamReader::try_new(&crate::child::run(command, input, explain).await?[..], None)?)?)
}

/// The means of every key, or of one.
async fn hourly(
    context: &Context<'_>,
    Series { name, query, range }: &Series,
    key: Option<&str>,
) -> Result<RecordBatch> {
    let [low, high] = range.map(|bound| Arc::new(Float64Array::from(vec![bound])) as ArrayRef);
    let values = [("low", low), ("high", high), ("key", Arc::new(StringArray::from(vec![key])))];
    let means = within(context, HOURLY, query, &values).await;
    means.map_err(|error| Error::Job(format!("`{name}`, which must give key, time and value: {error}")))
}

/// Runs the user's `query` as a part of `frame`.
async fn within(context: &Context<'_>, frame: &str, query: &str, values: &[(&str, ArrayRef)]) -> Result<RecordBatch> {
    let [statement] = &weir_sql::script::statements(query)[..] else {
        return Err(Error::Job("it is not one statement".into()));
    };
    Ok(context.query(&frame.replace("$series", statement.text), values).await?.collect().await?)
}

async fn places(context: &Context<'_>, name: &str, query: &str) -> Result<Vec<Place>> {
    let refuse =
        |reason: String| Error::Job(format!("`{name}`, which must give key, latitude and longitude: {reason}"));
    let rows = within(context, PLACES, query, &[]).await.map_err(|error| refuse(error.to_string()))?;
    let [lat, lon] = [1, 2].map(|at| rows.column(at).as_primitive::<Float64Type>());
    let mut places: Vec<Place> = Vec::new();
    let known = rows.column(0).as_string::<i32>().iter().zip(lon.iter().zip(lat));
    for (key, point) in known.filter_map(|(key, (lon, lat))| key.zip(lon.zip(lat))) {
        if !weir_geo::is_position(point) {
            return Err(refuse(format!("{key:?} is at no place on Earth")));
        }
        if places.last().is_some_and(|(earlier, _)| earlier == key) {
            return Err(refuse(format!("{key:?} has two positions")));
        }
        places.push((key.into(), point));
    }
    Ok(places)
}

fn centres(context: &Context<'_>, query: &str) -> Result<Vec<Place>> {
    let areas = context.jobs.corrector.speed.areas_named_in(query, |_| true);
    let areas = areas.ok_or_else(|| {
        Error::Job("`x` does not read one view with areas; say where its keys are with `places`".into())
    })?;
    Ok(areas.iter().filter_map(|area| Some((area.id.clone(), area.centre()?))).collect())
}
