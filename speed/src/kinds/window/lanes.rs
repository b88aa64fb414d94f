//! The values that each key's window holds of one expression, and their summary, at a constant cost per row.
//!
//! A window is split at a pivot. The rows from the pivot on have one running summary. Each row before it has the
//! summary from itself up to the pivot, computed backwards when the pivot last moved.

use std::collections::VecDeque;

use arrow::array::ArrayRef;

use super::frames::{Frame, Step};
use super::summaries::{EARLIEST, Function, GREATEST, LATEST, LEAST, Line, Moments, Pick, Summary};
use super::time_weighted::{CarryingLane, StepFunction};
use crate::Result;
use crate::kinds::checkpoint;

pub(super) trait Lane: Send + Sync {
    /// Follows the steps, and returns a column per function.
    fn apply(&mut self, column: &ArrayRef, times: &[i64], steps: &[Step], functions: &[Function]) -> Vec<ArrayRef>;

    /// Returns the state of `slots` at the event time `time`.
    fn save(&self, slots: &[u32], time: i64) -> Result<Vec<u8>>;

    /// The next step of each slot must move the pivot.
    fn restore(&mut self, saved: &[u8]) -> Result<()>;

    fn fork(&self) -> Box<dyn Lane>;
}

/// Functions of one family share a lane.
pub(super) fn family(function: Function) -> Function {
    match function {
        Function::Count | Function::Mean | Function::Deviation | Function::Variance => Function::Sum,
        other => other,
    }
}

/// Returns whether `function` reads each key's last row before the window, however old it is.
pub(super) fn has_carried_value(function: Function, frame: Frame) -> bool {
    function == Function::TimeWeightedMean && !matches!(frame, Frame::Rows(_))
}

pub(super) fn create_lane(function: Function, frame: Frame) -> Box<dyn Lane> {
    fn of<S: Summary>(slides: bool) -> Box<dyn Lane> {
        Box::new(Windows::<S> { slots: Vec::new(), slides })
    }
    let slides = !matches!(frame, Frame::Tumbling(_));
    match function {
        _ if has_carried_value(function, frame) => Box::new(CarryingLane::new(frame)),
        Function::TimeWeightedMean => of::<StepFunction>(slides),
        Function::Min => of::<Pick<LEAST>>(slides),
        Function::Max => of::<Pick<GREATEST>>(slides),
        Function::First => of::<Pick<EARLIEST>>(slides),
        Function::Last => of::<Pick<LATEST>>(slides),
        Function::Slope => of::<Line>(slides),
        _ => of::<Moments>(slides),
    }
}

#[derive(Clone)]
pub(super) struct Window<S: Summary> {
    pub values: VecDeque<S::Value>,
    /// The oldest row's is last.
    before: Vec<S>,
    after: S,
}

impl<S: Summary> Window<S> {
    pub(super) fn new(values: VecDeque<S::Value>) -> Self {
        Self { values, before: Vec::new(), after: S::default() }
    }

    /// `values` are those of the current batch. Only a window that `slides` stores them.
    #[inline]
    pub(super) fn apply_step(&mut self, step: &Step, values: &[S::Value], slides: bool) {
        match step.evict {
            Step::ALL => *self = Self::new(VecDeque::new()),
            count => (0..count).for_each(|_| drop((self.values.pop_front(), self.before.pop()))),
        }
        for value in &values[step.rows.start as usize..step.rows.end as usize] {
            self.after = self.after.then(&S::of(value));
            if slides {
                self.values.push_back(value.clone());
            }
        }
        if let Some(pivot) = step.pivot {
            self.split(pivot as usize);
        }
    }

    #[inline]
    pub(super) fn get_summary(&self) -> S {
        self.before.last().map_or_else(|| self.after.clone(), |before| before.then(&self.after))
    }

    fn split(&mut self, pivot: usize) {
        self.before.clear();
        self.before.reserve_exact(pivot);
        let mut run = S::default();
        for value in self.values.range(..pivot).rev() {
            run = S::of(value).then(&run);
            self.before.push(run.clone());
        }
        self.after = self.values.range(pivot..).fold(S::default(), |run, value| run.then(&S::of(value)));
    }
}

#[derive(Clone)]
struct Windows<S: Summary> {
    slots: Vec<Window<S>>,
    slides: bool,
}

impl<S: Summary> Lane for Windows<S> {
    fn apply(&mut self, column: &ArrayRef, times: &[i64], steps: &[Step], functions: &[Function]) -> Vec<ArrayRef> {
        let (values, mut all) = (S::values(column, times), Vec::with_capacity(times.len()));
        for step in steps {
            let Some(slot) = step.slot() else {
                all.extend(std::iter::repeat_n(S::default(), step.gives as usize));
                continue;
            };
            if slot >= self.slots.len() {
                self.slots.resize(slot + 1, Window::new(VecDeque::new()));
            }
            let window = &mut self.slots[slot];
            window.apply_step(step, &values, self.slides);
            if step.gives > 0 {
                all.extend(std::iter::repeat_n(window.get_summary(), step.gives as usize));
            }
        }
        functions.iter().map(|&function| S::answers(&all, function, column.data_type())).collect()
    }

    fn save(&self, slots: &[u32], _: i64) -> Result<Vec<u8>> {
        checkpoint::write(&Vec::from_iter(slots.iter().map(|&slot| &self.slots[slot as usize].values)))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.slots = checkpoint::read::<Vec<_>>(saved)?.into_iter().map(Window::new).collect();
        Ok(())
    }

    fn fork(&self) -> Box<dyn Lane> {
        Box::new(self.clone())
    }
}
