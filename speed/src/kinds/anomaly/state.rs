//! What an anomaly view remembers, and its checkpoints.
//!
//! A day's checkpoint has the running state, that day's training rows, and the model if it was fitted
//! that day. Of earlier rows and an earlier model it has a hash, so equal bytes mean an equal future.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use weir_stats::anomaly::{Health, Incidents, Model, Track};
use weir_store::time::day_of;
use xxhash_rust::xxh3::xxh3_64;

use super::log::Entry;
use crate::Result;
use crate::kinds::checkpoint;
use crate::view::Checkpoints;

/// Sensors are numbered in the order in which they first reported.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Running {
    /// The start of the last interval.
    pub last: Option<i64>,
    pub names: Vec<String>,
    /// Each sensor's first value. Rows hold the difference from it, which keeps their precision.
    pub origins: Vec<f64>,
    /// These two have an entry per sensor of the model.
    pub tracks: Vec<Track>,
    pub faults: Vec<Health>,
    pub incidents: Incidents,
    /// The times, within those of the rows, that an incident may have touched.
    pub troubled: Vec<Range<i64>>,
    /// The start of the interval after which the model was fitted, and its hash.
    pub fitted: Option<(i64, u64)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Row {
    pub start: i64,
    pub values: Vec<f32>,
    hash: u64,
}

impl Row {
    pub(super) fn new(start: i64, values: Vec<f32>) -> Self {
        let bytes: Vec<u8> =
            start.to_le_bytes().into_iter().chain(values.iter().flat_map(|value| value.to_le_bytes())).collect();
        Self { start, values, hash: xxh3_64(&bytes) }
    }
}

#[derive(Default)]
pub(super) struct State {
    pub running: Running,
    pub model: Option<Model>,
    /// The latest intervals, for as long as a fit may need them.
    pub rows: VecDeque<Row>,
    numbers: BTreeMap<String, usize>,
}

/// The day's rows, the running state, the number and hash of all rows, and perhaps the model.
type Saved = (Vec<Row>, Running, (usize, u64), Option<Model>);

impl State {
    pub(super) fn sensor(&self, id: &str) -> Option<usize> {
        self.numbers.get(id).copied()
    }

    pub(super) fn in_order(&self) -> impl Iterator<Item = (&str, usize)> {
        self.numbers.iter().map(|(id, &sensor)| (id.as_str(), sensor))
    }

    pub(super) fn add_sensor(&mut self, id: &str, value: f64) {
        self.numbers.insert(id.into(), self.running.names.len());
        self.running.names.push(id.into());
        self.running.origins.push(value);
    }

    pub(super) fn adopt(&mut self, model: Model, start: i64) {
        let running = &mut self.running;
        running.tracks.resize(model.sensors(), Track::default());
        running.tracks.iter_mut().for_each(Track::calm);
        running.faults.resize(model.sensors(), Health::Ok);
        running.fitted = Some((start, checkpoint::write(&model).map_or(0, |bytes| xxh3_64(&bytes))));
        self.model = Some(model);
    }

    /// The end of every incident that is open.
    pub(super) fn end_all(&self, time: i64) -> Vec<Entry> {
        let Running { names, faults, incidents, .. } = &self.running;
        let events = incidents.clone().end_those(|_| true);
        let faults = faults.iter().zip(names).filter_map(|(fault, name)| Entry::fault(*fault, name, Some(time)));
        events.iter().map(|incident| Entry::event(incident, names)).chain(faults).collect()
    }

    pub(super) fn save(&self, day: i64) -> Result<Vec<u8>> {
        let rows: Vec<&Row> = self.rows.iter().filter(|row| row.start >= day).collect();
        let all = (self.rows.len(), self.rows.iter().fold(0u64, |hash, row| hash.wrapping_add(row.hash)));
        let model = self.model.as_ref().filter(|_| self.running.fitted.is_some_and(|(start, _)| start >= day));
        checkpoint::write(&(rows, &self.running, all, model))
    }

    pub(super) fn restore(checkpoints: Checkpoints) -> Result<Self> {
        let Some(newest) = checkpoints.next() else { return Ok(Self::default()) };
        let (rows, running, (count, _), mut model): Saved = checkpoint::read(&newest?.1)?;
        let (mut rows, fitted_on) = (VecDeque::from(rows), running.fitted.map(|(start, _)| day_of(start).start));
        while rows.len() < count || model.is_none() && fitted_on.is_some() {
            let (day, bytes) = checkpoints.next().ok_or_else(checkpoint::cut_short)??;
            if rows.len() < count {
                checkpoint::read::<Vec<Row>>(&bytes)?
                    .into_iter()
                    .rev()
                    .take(count - rows.len())
                    .for_each(|row| rows.push_front(row));
            }
            if Some(day) == fitted_on {
                model = checkpoint::read::<Saved>(&bytes)?.3;
            }
        }
        Ok(Self { numbers: running.names.iter().cloned().zip(0..).collect(), running, model, rows })
    }
}
