//! The state that a runoff view carries from one interval to the next, and its checkpoint format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_stats::gauge::{Reading, RunningTotal};

use super::model::Water;
use crate::Result;
use crate::kinds::checkpoint;

#[derive(Clone, Default)]
pub(super) struct State {
    /// The end of the last interval.
    pub until: Option<i64>,
    /// By station index.
    pub totals: BTreeMap<u32, RunningTotal>,
    pub waters: Vec<Water>,
}

/// A gauge in a checkpoint without the extension that holds [`State::totals`]. The fields are a stored format.
#[derive(Serialize, Deserialize)]
struct LastReading {
    reading: Reading,
    /// The previous total, if `reading` is a fall to 0.
    dropped_from: Option<i64>,
}

type LastReadings = BTreeMap<u32, LastReading>;

impl From<LastReading> for RunningTotal {
    fn from(LastReading { reading, dropped_from }: LastReading) -> Self {
        let base = Reading { value: dropped_from.unwrap_or(reading.value), ..reading };
        Self::resume(base, dropped_from.map(|_| reading))
    }
}

impl State {
    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let common = (self.until, LastReadings::new(), &self.waters);
        if self.totals.is_empty() { checkpoint::write(&common) } else { checkpoint::write(&(common, &self.totals)) }
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let ((until, last_readings, waters), totals) = checkpoint::read_extended::<(_, LastReadings, _), _>(bytes)?;
        let convert_last_readings =
            || last_readings.into_iter().map(|(station, last)| (station, last.into())).collect();
        Ok(Self { until, totals: totals.unwrap_or_else(convert_last_readings), waters })
    }
}
