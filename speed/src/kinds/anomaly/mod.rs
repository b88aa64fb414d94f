//! Sensors that disagree with their peers, and the incidents that their alarms make.

mod log;
mod state;
mod training;

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow::datatypes::DataType::{Boolean, Float64, Utf8};
use serde::{Deserialize, Serialize};
use weir_geo::{NeighboursConfig, Network};
use weir_sql::spatial::numbers;
use weir_stats::Weights;
use weir_stats::anomaly::{Health, Incidents, MIN_READINGS, Moment, Track, Verdict};
use weir_store::time::{DAY, LocalHour, Span, from_local, utc};

use super::readings::{Readings, unmatched, usual_gap};
use super::{ConfigError, Setup, Shape, Shared, skipped};
use crate::view::{Checkpoints, Summary};
use crate::{Interval, Kind, Result, View};
use log::Entry;
use state::State;

const MAX_TRAINING: i64 = 100_000;
/// After a gap of this many intervals in the whole feed, what was smoothed before it says nothing.
const GAP: i64 = 12;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    kind: Shared,
    input: Shared,
    #[serde(default)]
    retention: Shared,
    /// The input's numeric column. Required.
    value: String,
    /// As for `lisa`. Default: that of an input view.
    interval: Option<Span>,
    /// The [network](networks.md) along which sensors find their peers. Default: those of an input view, or none.
    neighbours: Option<NeighboursConfig>,
    /// How much it [learns from](alarms.md#training): 16 to 100,000 intervals. Default: `"14d"`.
    training: Option<Span>,
    /// The time from one fit to the next. More than a hundredth of `training`. Default: never.
    refit: Option<Span>,
    /// Local dates, in quotes, on which it forgets its model. Default: `[]`.
    #[serde(default, deserialize_with = "dates")]
    retrain: Vec<chrono::NaiveDate>,
    /// The score above which there is an alarm, from 1 to 1,000,000. Default: learned.
    threshold: Option<f64>,
    /// How long silence or sameness lasts before it is a [fault](alarms.md#sensor-faults). At least an interval.
    /// Default: learned per sensor.
    fault_after: Option<Span>,
}

/// With or without quotes.
fn dates<'de, D: serde::Deserializer<'de>>(list: D) -> Result<Vec<chrono::NaiveDate>, D::Error> {
    let date = |value: toml::Value| {
        let text = value.as_str().map_or_else(|| value.as_datetime().map_or_default(ToString::to_string), Into::into);
        text.parse().map_err(|_| serde::de::Error::custom("expected dates such as 2026-05-04"))
    };
    Vec::deserialize(list)?.into_iter().map(date).collect()
}

struct Anomaly {
    /// Without nodes, if the view has none.
    network: Arc<Network>,
    interval: Interval,
    /// How many intervals it trains on.
    training: usize,
    refit: Option<i64>,
    retrain: Vec<i64>,
    threshold: Option<f64>,
    fault_after: Option<u32>,
}

pub(super) fn build(mut setup: Setup) -> Result<View, ConfigError> {
    let settings: Settings = setup.settings()?;
    setup.read_number("value", &settings.value)?;
    let interval = setup.read_nodes(settings.interval)?;
    let has_network = settings.neighbours.is_some()
        || setup.above.is_some_and(|above| above.areas.is_some() || above.network.is_some());
    let network = has_network.then(|| setup.network(settings.neighbours.as_ref())).transpose()?;
    let training = settings.training.map_or(14 * DAY, |span| span.0) / interval.length;
    let wrong = match () {
        () if !(MIN_READINGS as i64..=MAX_TRAINING).contains(&training) => {
            format!("its `training` must span {MIN_READINGS} to {MAX_TRAINING} intervals, and spans {training}")
        }
        () if settings.refit.is_some_and(|refit| refit.0 / interval.length < training / 100 + 1) => {
            "its `refit` must be more than a hundredth of its `training`".into()
        }
        () if settings.threshold.is_some_and(|threshold| !(1.0..=1e6).contains(&threshold)) => {
            "its `threshold` must be from 1 to 1,000,000".into()
        }
        () if settings.fault_after.is_some_and(|after| after.0 < interval.length) => {
            "its `fault_after` must be at least an interval".into()
        }
        () => String::new(),
    };
    if !wrong.is_empty() {
        return Err(ConfigError::Invalid(wrong));
    }
    let anomaly = Anomaly {
        network: network.clone().unwrap_or_else(|| Network::new(Vec::new(), Weights::new(0, Vec::new())).into()),
        interval,
        training: training as usize,
        refit: settings.refit.map(|span| span.0),
        retrain: settings.retrain.iter().map(|&date| from_local(date.into(), setup.zone)).collect(),
        threshold: settings.threshold,
        fault_after: settings.fault_after.map(|span| (span.0 / interval.length).min(u32::MAX.into()) as u32),
    };
    let numbers = ["value", "expected", "residual", "score", "threshold"].map(|name| (name, Float64));
    let fields = [("node", Utf8)].into_iter().chain(numbers).chain([("alarm", Boolean), ("status", Utf8)]).collect();
    let shape = Shape {
        areas: setup.above.and_then(|above| above.areas.clone()),
        more_tables: vec![("incident_log", log::fields())],
        summary: Some(Summary { name: format!("{}_incidents", setup.name), table: 2, of: log::latest }),
        network,
        ..Shape::new(interval, fields, anomaly.network.ids.len().max(64))
    };
    Ok(setup.finish(anomaly, shape))
}

/// What an interval comes to, under a model.
struct Judged {
    /// These two have an entry per sensor of the model.
    values: Vec<f64>,
    verdicts: Vec<Verdict>,
    threshold: f64,
    tracks: Vec<Track>,
    faults: Vec<Health>,
    incidents: Incidents,
    news: Vec<Entry>,
}

impl Anomaly {
    fn moment(&self, start: i64) -> Moment {
        let middle = start + self.interval.length / 2;
        let (hour, local) =
            (LocalHour::of(middle, self.interval.zone), utc(middle).with_timezone(&self.interval.zone).naive_local());
        let share_of_day = local.and_utc().timestamp_micros().rem_euclid(DAY) as f64 / DAY as f64;
        Moment { day: hour.day, weekend: hour.slot >= 24, share_of_day }
    }

    fn is_retraining(&self, state: &State, start: i64) -> bool {
        state.running.last.is_some_and(|last| self.retrain.iter().any(|&date| last < date && date <= start))
    }

    /// `None` while there is no model.
    fn judge(&self, state: &State, start: i64, readings: &[(&str, f64)]) -> Option<Judged> {
        let (model, running) = (state.model.as_ref()?, &state.running);
        let (mut values, mut tracks, mut incidents) =
            (vec![f64::NAN; model.sensors()], running.tracks.clone(), running.incidents.clone());
        for (id, value) in readings {
            state.sensor(id).and_then(|sensor| values.get_mut(sensor)).into_iter().for_each(|own| *own = *value);
        }
        if running.last.is_some_and(|last| start - last > GAP * self.interval.length) {
            tracks.iter_mut().for_each(Track::calm);
        }
        let verdicts = model.judge(&values, &mut tracks, start, &self.moment(start));
        let threshold = model.threshold;
        let alarms =
            (0..).zip(verdicts.iter().map(|verdict| verdict.score)).filter(|(_, score)| *score > threshold).collect();
        let events = incidents.step(self.interval.around(start), alarms, |a, b| model.nearness(a, b));
        let mut news: Vec<Entry> = events.iter().map(|incident| Entry::event(incident, &running.names)).collect();
        let mut faults = running.faults.clone();
        for ((fault, verdict), name) in faults.iter_mut().zip(&verdicts).zip(&running.names) {
            // A stuck sensor that misses an interval is still stuck.
            if verdict.health != *fault && verdict.health != Health::NoData {
                news.extend(Entry::fault(*fault, name, Some(start)).into_iter().chain(Entry::fault(
                    verdict.health,
                    name,
                    None,
                )));
                *fault = verdict.health;
            }
        }
        Some(Judged { values, verdicts, threshold, tracks, faults, incidents, news })
    }

    /// The interval's columns for each table, and what it leaves behind.
    fn step(
        &self,
        start: i64,
        partial: &Readings,
        readings: &[(&str, f64)],
        state: &State,
    ) -> (Vec<Vec<ArrayRef>>, Option<Judged>) {
        let is_retraining = self.is_retraining(state, start);
        let mut judged = if is_retraining { None } else { self.judge(state, start, readings) };
        let unknown = Verdict { health: Health::Untrained, expected: f64::NAN, residual: f64::NAN, score: f64::NAN };
        let modelled = judged.as_ref().map_or(0, |judged| judged.verdicts.len());
        let others = readings.iter().filter(|(id, _)| state.sensor(id).is_none_or(|sensor| sensor >= modelled));
        let mut rows: Vec<(&str, f64, Verdict)> = others.map(|&(id, value)| (id, value, unknown)).collect();
        if let Some(judged) = &judged {
            let known = state.in_order().filter(|(_, sensor)| *sensor < modelled);
            rows.extend(known.map(|(id, sensor)| (id, judged.values[sensor], judged.verdicts[sensor])));
            rows.sort_by_key(|row| row.0);
        }
        let threshold = judged.as_ref().map_or(f64::NAN, |judged| judged.threshold);
        let status = |verdict: &Verdict| match verdict.health {
            _ if judged.is_none() => "training",
            Health::Ok if verdict.residual.is_nan() => "held",
            health => health.name(),
        };
        let own: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.0))),
            numbers(rows.iter().map(|row| row.1)),
            numbers(rows.iter().map(|row| row.2.expected)),
            numbers(rows.iter().map(|row| row.2.residual)),
            numbers(rows.iter().map(|row| row.2.score)),
            numbers(rows.iter().map(|_| threshold)),
            Arc::new(
                rows.iter()
                    .map(|row| row.2.score.is_finite().then_some(row.2.score > threshold))
                    .collect::<BooleanArray>(),
            ),
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| status(&row.2)))),
        ];
        let news = if is_retraining {
            state.end_all(start)
        } else {
            judged.iter_mut().flat_map(|judged| judged.news.drain(..)).collect()
        };
        (vec![own, skipped([("no_value", partial.no_value)].into_iter()), log::columns(news)], judged)
    }
}

impl Kind for Anomaly {
    type Partial = Readings;
    type State = State;

    fn fold(&self, partial: &mut Readings, _: i64, input: &RecordBatch, rows: &[u32]) -> Result<()> {
        partial.fold(&self.network, input, 1, rows);
        Ok(())
    }

    fn weight(&self, partial: &Readings) -> usize {
        partial.weight()
    }

    fn close(&self, start: i64, partial: &Readings, state: &State) -> Result<Vec<Vec<ArrayRef>>> {
        Ok(self.step(start, partial, &partial.by_id(&self.network), state).0)
    }

    fn advise(&self, sample: &[RecordBatch]) -> Result<Vec<String>> {
        let mut advice = unmatched(&self.network, sample, "which are therefore compared only with each other");
        advice.extend(usual_gap(sample).filter(|&gap| gap >= 2 * self.interval.length).map(|gap| {
            let why = "or training takes longer than `training`, and staggered sensors get no model";
            format!("the sensors report about every {}; make `interval` that long, {why}", Span(gap))
        }));
        Ok(advice)
    }

    fn learns(&self) -> bool {
        true
    }

    fn learn(&self, start: i64, partial: &Readings, state: &mut State) -> Result<Vec<Vec<ArrayRef>>> {
        let readings = partial.by_id(&self.network);
        let (tables, judged) = self.step(start, partial, &readings, state);
        if let Some(Judged { tracks, faults, incidents, .. }) = judged {
            (state.running.tracks, state.running.faults, state.running.incidents) = (tracks, faults, incidents);
        } else if self.is_retraining(state, start) {
            *state = State::default();
        }
        state.running.last = Some(start);
        self.train(state, start, &readings);
        Ok(tables)
    }

    fn recall(&self, tables: &[RecordBatch]) -> Readings {
        let mut readings = Readings::recall(&self.network, &tables[0], "value", |_| true);
        readings.recall_skipped(&tables[1]);
        readings
    }

    fn save(&self, state: &State, day: i64) -> Result<Vec<u8>> {
        state.save(day)
    }

    fn restore(&self, checkpoints: Checkpoints) -> Result<State> {
        State::restore(checkpoints)
    }
}
