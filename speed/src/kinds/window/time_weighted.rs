//! `time_weighted_avg`: each value holds until its key's next row, and a null holds as an unknown value.

use std::collections::VecDeque;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use weir_sql::spatial::numbers;

use super::frames::{Frame, Step};
use super::lanes::{Lane, Window};
use super::summaries::{Function, Line, Moments, Summary};
use crate::Result;
use crate::kinds::checkpoint;

/// A time and a value, which is NaN for null.
type Point = (i64, f64);

/// The step function from the first to the last of a run of rows.
#[derive(Clone, Copy, Default)]
pub(super) struct StepFunction {
    /// The time of the first row, and the last row. `None` without rows.
    ends: Option<(i64, Point)>,
    /// Of the values, each weighted by the microseconds for which it held.
    moments: Moments,
}

impl Summary for StepFunction {
    type Value = Point;

    fn values(column: &ArrayRef, times: &[i64]) -> Vec<Point> {
        Line::values(column, times)
    }

    fn of(point: &Point) -> Self {
        Self { ends: Some((point.0, *point)), moments: Moments::default() }
    }

    fn then(&self, later: &Self) -> Self {
        let (Some((start, (time, value))), Some((later_start, last))) = (self.ends, later.ends) else {
            return if self.ends.is_some() { *self } else { *later };
        };
        let held = Moments::with_weight(value, (later_start - time) as f64);
        Self { ends: Some((start, last)), moments: self.moments.then(&held).then(&later.moments) }
    }

    /// Where no value has held for any time, the result is the last value.
    fn answers(all: &[Self], _: Function, _: &DataType) -> ArrayRef {
        let get_last_value = |function: &Self| function.ends.map_or(f64::NAN, |(_, last)| last.1);
        numbers(all.iter().map(|function| function.moments.get_mean().unwrap_or_else(|| get_last_value(function))))
    }
}

#[derive(Clone)]
struct Slot {
    window: Window<StepFunction>,
    /// The key's last row before those in `window`.
    carried: Option<Point>,
}

impl Slot {
    fn new(carried: Option<Point>) -> Self {
        Self { window: Window::new(VecDeque::new()), carried }
    }

    fn get_last_point(&self) -> Option<Point> {
        self.window.get_summary().ends.map(|(_, last)| last).or(self.carried)
    }

    /// Returns the step function of the window's rows, extended to the window's bounds.
    fn get_bounded_summary(&self, frame: Frame) -> StepFunction {
        let summary = self.window.get_summary();
        let Some((_, (last_time, last_value))) = summary.ends else { return summary };
        let bounds = match frame {
            Frame::Sliding(length) => last_time - length..last_time,
            Frame::Tumbling(interval) => interval.around(last_time),
            Frame::Rows(_) => return summary,
        };
        let start = self.carried.map(|(time, value)| StepFunction::of(&(time.max(bounds.start), value)));
        start.unwrap_or_default().then(&summary).then(&StepFunction::of(&(bounds.end, last_value)))
    }
}

/// The lane of a sliding or tumbling window, into which the value in force at the window's start is carried.
#[derive(Clone)]
pub(super) struct CarryingLane {
    frame: Frame,
    slots: Vec<Slot>,
}

impl CarryingLane {
    pub(super) fn new(frame: Frame) -> Self {
        Self { frame, slots: Vec::new() }
    }
}

impl Lane for CarryingLane {
    fn apply(&mut self, column: &ArrayRef, times: &[i64], steps: &[Step], functions: &[Function]) -> Vec<ArrayRef> {
        let points = StepFunction::values(column, times);
        let mut summaries = Vec::with_capacity(times.len());
        for step in steps {
            let summary = step.slot().map(|index| {
                if index >= self.slots.len() {
                    self.slots.resize(index + 1, Slot::new(None));
                }
                let slot = &mut self.slots[index];
                slot.carried = match step.evict {
                    // The slot may have belonged to another key.
                    _ if step.is_first && !step.rows.is_empty() => None,
                    0 => slot.carried,
                    Step::ALL => slot.get_last_point(),
                    count => slot.window.values.get(count as usize - 1).copied(),
                };
                slot.window.apply_step(step, &points, matches!(self.frame, Frame::Sliding(_)));
                if step.gives > 0 { slot.get_bounded_summary(self.frame) } else { StepFunction::default() }
            });
            summaries.extend(std::iter::repeat_n(summary.unwrap_or_default(), step.gives as usize));
        }
        functions.iter().map(|&function| StepFunction::answers(&summaries, function, column.data_type())).collect()
    }

    /// Saves each key's last row before those that a restore reads again from the input.
    fn save(&self, slots: &[u32], time: i64) -> Result<Vec<u8>> {
        let get_carried = |slot: &Slot| match self.frame {
            Frame::Sliding(length) => {
                let points = &slot.window.values;
                let expired_count = points.partition_point(|point| point.0 < time - length);
                expired_count.checked_sub(1).map(|index| points[index]).or(slot.carried)
            }
            _ => slot.get_last_point(),
        };
        checkpoint::write(&Vec::from_iter(slots.iter().map(|&index| get_carried(&self.slots[index as usize]))))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.slots = checkpoint::read::<Vec<_>>(saved)?.into_iter().map(Slot::new).collect();
        Ok(())
    }

    fn fork(&self) -> Box<dyn Lane> {
        Box::new(self.clone())
    }
}
