//! Runs a window's plan over rows.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use weir_sql::Expression;
use weir_store::{time_array, times};

use super::frames::{Frame, Framed, Frames, Saved, Status, Step};
use super::lanes::{Lane, create_lane};
use super::plan::Plan;
use crate::kinds::cell::Cell;
use crate::kinds::checkpoint;
use crate::{Operator, Ordered, Result, Skipped, failed};

/// With more values than this in its windows, a view shows no open rows.
const MAX_FORKED: usize = 2 << 20;

/// The frames, the lanes of [`Plan::list_saved_lanes`], and for each lag every key's values. This is a stored format.
type Checkpoint = (Saved, Vec<Vec<u8>>, Vec<Vec<VecDeque<Cell>>>);

pub(super) struct Window {
    plan: Arc<Plan>,
    frames: Frames,
    lanes: Vec<Box<dyn Lane>>,
    /// For each lag and slot.
    lagged: Vec<Vec<VecDeque<Cell>>>,
    /// For each column of the key, its values in the tumbling windows that have not ended.
    names: Vec<VecDeque<Cell>>,
}

fn evaluate(expression: &Expression, columns: &[ArrayRef], faults: &mut Vec<usize>) -> Result<ArrayRef> {
    let rows = RecordBatch::try_from_iter(columns.iter().map(|column| ("", column.clone())))?;
    expression.evaluate_each(&rows, faults).map_err(failed)
}

impl Window {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        Self {
            frames: Frames::new(plan.frame, plan.count_retained_values()),
            lanes: plan.aggregates.iter().map(|it| create_lane(it.functions[0], plan.frame)).collect(),
            lagged: vec![Vec::new(); plan.lags.len()],
            names: vec![VecDeque::new(); plan.keys],
            plan,
        }
    }

    fn skip(
        &self,
        input: &Ordered,
        rows: impl IntoIterator<Item = usize>,
        reason: &'static str,
        skipped: &mut Skipped,
    ) {
        for time in rows.into_iter().map(|row| times(&input.rows, 0)[row]) {
            let time = if let Frame::Tumbling(interval) = self.plan.frame { interval.floor(time) } else { time };
            *skipped.entry((time, reason)).or_default() += 1;
        }
    }

    /// `None` if that is all of them.
    fn filtered(&self, input: &Ordered, skipped: &mut Skipped) -> Result<Option<Ordered>> {
        let (Some(filter), mut faults) = (&self.plan.filter, Vec::new()) else { return Ok(None) };
        let kept = evaluate(filter, input.rows.columns(), &mut faults)?;
        self.skip(input, faults, "error", skipped);
        input
            .pick((0..).zip(kept.as_boolean()).filter(|(_, kept)| *kept == Some(true)).map(|it| it.0).collect())
            .map(Some)
    }

    /// Each aggregate's column, with its place.
    fn aggregate(&mut self, input: &Ordered, steps: &[Step], skipped: &mut Skipped) -> Result<Vec<(usize, ArrayRef)>> {
        let (mut columns, mut faults) = (Vec::new(), Vec::new());
        for (lane, own) in self.lanes.iter_mut().zip(&self.plan.aggregates) {
            let values = evaluate(&own.argument, input.rows.columns(), &mut faults)?;
            let answers = lane.apply(&values, times(&input.rows, 0), steps, &own.functions);
            columns.extend(own.columns.iter().copied().zip(answers));
        }
        faults.sort_unstable();
        faults.dedup();
        self.skip(input, faults, "error", skipped);
        columns.sort_by_key(|(place, _)| *place);
        Ok(columns)
    }

    /// The time and key of the tumbling windows that have ended.
    fn ended(&mut self, input: &Ordered, framed: &Framed) -> Vec<ArrayRef> {
        let keys = self.names.iter_mut().zip(&input.rows.columns()[1..]).map(|(names, column)| {
            names.extend(framed.began.iter().map(|&row| row as usize).map(Cell::reader(column)));
            Cell::column(Vec::from_iter(names.drain(..framed.ended.len())).iter(), column.data_type())
        });
        [time_array(framed.ended.clone())].into_iter().chain(keys).collect()
    }
}

/// Each row's value from `rows` of its key's rows before.
fn lag(
    values: &ArrayRef,
    rows: usize,
    slots: &mut Vec<VecDeque<Cell>>,
    steps: &[Step],
    statuses: &mut [Status],
) -> ArrayRef {
    let (value, mut earlier) = (Cell::reader(values), Vec::with_capacity(statuses.len()));
    for step in steps.iter().filter(|step| step.gives > 0) {
        let Some(slot) = step.slot() else {
            earlier.extend((0..step.gives).map(|_| Cell::Null));
            continue;
        };
        slots.resize(slots.len().max(slot + 1), VecDeque::new());
        let own = &mut slots[slot];
        if step.is_first {
            own.clear();
        }
        for _ in 0..step.gives {
            let row = earlier.len();
            let oldest = if own.len() == rows { own.pop_front() } else { None };
            statuses[row] = statuses[row].max(if oldest.is_some() { Status::Ok } else { Status::Filling });
            earlier.push(oldest.unwrap_or_default());
            own.push_back(value(row));
        }
    }
    Cell::column(earlier.iter(), values.data_type())
}

impl Operator for Window {
    fn push(&mut self, inputs: &[Ordered], until: i64, skipped: &mut Skipped) -> Result<Vec<ArrayRef>> {
        let (filtered, plan) = (self.filtered(&inputs[0], skipped)?, self.plan.clone());
        let input = filtered.as_ref().unwrap_or(&inputs[0]);
        let framed = self.frames.push(times(&input.rows, 0), &input.keys, until);
        self.skip(input, framed.refused.iter().map(|&row| row as usize), "too_many_keys", skipped);
        let mut statuses = Vec::with_capacity(input.keys.len());
        framed.steps.iter().for_each(|step| statuses.extend((0..step.gives).map(|_| step.status)));
        let mut columns = match plan.frame {
            Frame::Tumbling(_) => self.ended(input, &framed),
            _ => input.rows.columns().to_vec(),
        };
        let having = |statuses: &[Status], status| {
            BooleanArray::from(BooleanBuffer::collect_bool(statuses.len(), |row| statuses[row] == status))
        };
        let (unknown, mut faults) = (having(&statuses, Status::Overflow), Vec::new());
        for (_, column) in self.aggregate(input, &framed.steps, skipped)? {
            columns.push(if unknown.has_true() { nullif(&column, &unknown)? } else { column });
        }
        for (own, slots) in plan.lags.iter().zip(&mut self.lagged) {
            let values = evaluate(&own.argument, &columns, &mut faults)?;
            columns.push(lag(&values, own.rows, slots, &framed.steps, &mut statuses));
        }
        let selected = plan.select.iter().map(|it| evaluate(it, &columns, &mut faults)).collect::<Result<Vec<_>>>()?;
        let full = Arc::new(having(&statuses, Status::Ok));
        faults.into_iter().for_each(|row| statuses[row] = statuses[row].max(Status::Error));
        let names = statuses.iter().map(|&status| ["ok", "filling", "error", "overflow"][status as usize]);
        columns.truncate(1 + plan.keys);
        Ok([columns, selected, vec![full, Arc::new(StringArray::from_iter_values(names))]].concat())
    }

    fn save(&self, time: i64) -> Result<Vec<u8>> {
        let (frames, slots) = self.frames.save(time);
        let lanes = self.plan.list_saved_lanes().map(|index| self.lanes[index].save(&slots, time));
        let lanes = lanes.collect::<Result<Vec<_>>>()?;
        let lagged = self.lagged.iter().map(|own| Vec::from_iter(slots.iter().map(|&slot| &own[slot as usize])));
        checkpoint::write(&(frames, lanes, Vec::from_iter(lagged)))
    }

    fn restore(&mut self, checkpoint: &[u8]) -> Result<()> {
        let (frames, lanes, lagged): Checkpoint = checkpoint::read(checkpoint)?;
        self.frames.restore(frames);
        self.lagged = lagged;
        self.plan.list_saved_lanes().zip(lanes).try_for_each(|(index, saved)| self.lanes[index].restore(&saved))
    }

    fn warm(&mut self, inputs: &[Ordered], _: i64) -> Result<()> {
        let filtered = self.filtered(&inputs[0], &mut Skipped::new())?;
        let input = filtered.as_ref().unwrap_or(&inputs[0]);
        let steps = self.frames.refill(times(&input.rows, 0), &input.keys);
        self.aggregate(input, &steps, &mut Skipped::new()).map(drop)
    }

    fn saved_weight(&self) -> usize {
        let counted = if let Frame::Rows(count) = self.plan.frame { count } else { 0 };
        self.frames.len() * (1 + counted + self.plan.count_retained_values())
    }

    fn fork(&self) -> Option<Box<dyn Operator>> {
        let lagged: usize = self.lagged.iter().flatten().map(VecDeque::len).sum();
        (self.frames.held() * self.lanes.len().max(1) + lagged <= MAX_FORKED).then(|| {
            let (plan, frames, lanes) = (self.plan.clone(), self.frames.clone(), self.lanes.iter().map(|it| it.fork()));
            Box::new(Self {
                plan,
                frames,
                lanes: lanes.collect(),
                lagged: self.lagged.clone(),
                names: self.names.clone(),
            }) as _
        })
    }
}
