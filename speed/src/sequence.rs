//! One computation of a view that takes its rows one after another.
//!
//! Its state at any time is its latest checkpoint, the input within the view's lookback before that, and the input
//! since. So a checkpoint need not hold a long window's rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use weir_store::time::{ALWAYS, day_of};
use weir_store::{Snapshot, Store, rows_within};

use crate::view::Start;
use crate::{Error, Layer, Ordered, Result, View};

/// Stored input is read about this many rows at a time.
const PIECE_ROWS: usize = 1 << 19;

/// How many rows were left out, by time and reason.
pub type Skipped = BTreeMap<(i64, &'static str), i64>;

/// A deterministic function of rows in time order. Both layers call only these methods, so they agree as long as
/// it does not matter where the rows are cut into calls. They are never cut within an instant.
pub trait Operator: Send {
    /// Takes each input's rows up to `until`, and returns the view's own columns, the time first.
    fn push(&mut self, inputs: &[Ordered], until: i64, skipped: &mut Skipped) -> Result<Vec<ArrayRef>>;

    /// The state at `time`, less what [`Self::warm`] brings back. With equal bytes and equal input within the
    /// lookback, nothing later changes.
    fn save(&self, time: i64) -> Result<Vec<u8>>;

    fn restore(&mut self, checkpoint: &[u8]) -> Result<()>;

    /// Takes the rows within the lookback before the checkpoint that was restored.
    fn warm(&mut self, inputs: &[Ordered], until: i64) -> Result<()> {
        self.push(inputs, until, &mut Skipped::new()).map(drop)
    }

    /// Roughly how many values a checkpoint would hold.
    fn saved_weight(&self) -> usize;

    /// A copy to try the open rows on, unless that would be large.
    fn fork(&self) -> Option<Box<dyn Operator>>;
}

pub struct Sequence {
    view: Arc<View>,
    operator: Box<dyn Operator>,
    /// It has had every row before this, and no other.
    at: i64,
    /// Of an interval that it has had only in part.
    skipped: Skipped,
    saved_at: i64,
    unsaved_rows: usize,
}

impl Sequence {
    /// One that has seen nothing, and whose first rows will be those within the lookback before `time`.
    pub fn new(view: &Arc<View>, time: i64) -> Result<Self> {
        let Start::Rows(start) = &view.start else {
            return Err(Error::Mismatch(format!("`{}` is not a window, join or cluster view", view.name)));
        };
        let at = (time - view.lookback).max(ALWAYS.start);
        Ok(Self { view: view.clone(), operator: start(), at, skipped: Skipped::new(), saved_at: at, unsaved_rows: 0 })
    }

    /// Brings one up to `time`: from its last checkpoint, or else from `origin`, where the view's rows begin.
    pub fn resume(view: &Arc<View>, store: &Store, snapshot: &Snapshot, origin: i64, time: i64) -> Result<Self> {
        let checkpoint = store.checkpoint(&view.name, time + 1)?;
        let mut sequence = Self::new(view, checkpoint.as_ref().map_or(origin, |(time, _)| *time))?;
        if let Some((time, checkpoint)) = checkpoint {
            sequence.operator.restore(&checkpoint)?;
            while sequence.at < time {
                let (inputs, until) = sequence.read(snapshot, time)?;
                sequence.operator.warm(&sequence.ordered(&inputs)?, until)?;
                sequence.at = until;
            }
            sequence.saved_at = time;
        }
        while sequence.at < time {
            sequence.go_on(snapshot, time)?;
        }
        Ok(sequence)
    }

    pub fn at(&self) -> i64 {
        self.at
    }

    /// It has given the rows before this.
    pub fn closed_until(&self) -> i64 {
        self.view.interval.floor(self.at)
    }

    /// Takes the next stored rows before `end`, a day's at most, and returns what they give in each table.
    pub fn go_on(&mut self, snapshot: &Snapshot, end: i64) -> Result<Vec<RecordBatch>> {
        let (inputs, until) = self.read(snapshot, end)?;
        self.push(&inputs, until, Layer::Batch)
    }

    fn read(&self, snapshot: &Snapshot, end: i64) -> Result<(Vec<Vec<RecordBatch>>, i64)> {
        let View { inputs, interval, .. } = &*self.view;
        let tables = inputs.iter().map(|input| snapshot.table(&input.table)).collect::<Result<Vec<_>>>()?;
        let first = tables.iter().filter_map(|table| table.first_from(self.at)).min();
        let (mut end, mut read) = (first.map_or(end, |first| end.min(interval.ceil(day_of(first).end))), Vec::new());
        for (input, table) in inputs.iter().zip(tables) {
            let batches;
            (batches, end) = snapshot.earliest(table, &input.columns, self.at..end, PIECE_ROWS)?;
            read.push(batches);
        }
        let end = Some(interval.floor(end)).filter(|&whole| whole > self.at).unwrap_or(end);
        let prepared = inputs.iter().zip(read).map(|(input, batches)| {
            batches.iter().map(|rows| input.prepare(&rows_within(rows, 0, &(self.at..end).into(), true)?)).collect()
        });
        Ok((prepared.collect::<Result<_>>()?, end))
    }

    fn ordered(&self, inputs: &[Vec<RecordBatch>]) -> Result<Vec<Ordered>> {
        let inputs = self.view.inputs.iter().zip(inputs);
        inputs.map(|(input, rows)| Ordered::new(&input.schema, rows, 0, &Vec::from_iter(1..=input.keys))).collect()
    }

    /// Takes all prepared rows of each input from where it is up to `until`, and returns what they give in each table.
    pub fn push(&mut self, inputs: &[Vec<RecordBatch>], until: i64, layer: Layer) -> Result<Vec<RecordBatch>> {
        let inputs = self.ordered(inputs)?;
        let own = self.operator.push(&inputs, until, &mut self.skipped)?;
        self.unsaved_rows += inputs.iter().map(|input| input.keys.len()).sum::<usize>();
        self.at = until;
        let open = self.skipped.split_off(&(self.closed_until(), ""));
        self.view.finish_rows(layer, own, std::mem::replace(&mut self.skipped, open))
    }

    /// What these open rows would give, if that is cheap to tell.
    pub(crate) fn preview(&self, inputs: &[Vec<RecordBatch>]) -> Result<Vec<RecordBatch>> {
        let Some(operator) = self.operator.fork() else { return Ok(Vec::new()) };
        Self { view: self.view.clone(), operator, skipped: Skipped::new(), ..*self }.push(
            inputs,
            ALWAYS.end,
            Layer::Open,
        )
    }

    /// Whether the rows since the last checkpoint are worth another.
    pub fn wants_checkpoint(&self) -> bool {
        let (rows, weight) = (self.unsaved_rows, self.operator.saved_weight());
        let is_new_day = self.at >= day_of(self.saved_at).end;
        self.at == self.closed_until() && rows >= if is_new_day { weight.max(1) } else { PIECE_ROWS.max(16 * weight) }
    }

    pub fn save(&mut self) -> Result<Vec<u8>> {
        (self.saved_at, self.unsaved_rows) = (self.at, 0);
        self.operator.save(self.at)
    }
}
