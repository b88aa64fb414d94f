//! One computation of a view of intervals: its open intervals and its state, whatever its kind.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use weir_store::time::day_of;
use weir_store::{Store, on_all_cores};

use crate::{Kind, Layer, Partials, Result, View};

/// With this many independent intervals to close, all cores share the work.
const PARALLEL: usize = 16;

/// An interval's rows, one batch per table of the view.
pub struct Closed {
    pub start: i64,
    pub tables: Vec<RecordBatch>,
}

pub trait Run: Any + Send {
    /// Adds rows of prepared input to the interval at `start`.
    fn fold(&mut self, start: i64, input: &RecordBatch, rows: &[u32]) -> Result<()>;

    /// Opens an interval from the rows that it gave before.
    fn recall(&mut self, stored: &Closed);

    /// The starts of the open intervals, in order.
    fn open(&self) -> Vec<i64>;

    fn open_count(&self) -> usize;

    /// Roughly how many entries the open intervals hold.
    fn weight(&self) -> usize;

    /// Drops the open intervals that start within `range`.
    fn forget(&mut self, range: Range<i64>);

    /// Closes the intervals that start before `limit`. As it leaves each UTC day, that day's
    /// checkpoint goes to `store`, if one is given.
    fn close(&mut self, limit: i64, layer: Layer, store: Option<&Store>) -> Result<Vec<Closed>>;

    /// The rows that the open intervals would give now.
    fn preview(&self) -> Result<Vec<Closed>>;

    /// The day and checkpoint of what was learned since the last call, if anything was.
    fn save(&mut self) -> Result<Option<(i64, Vec<u8>)>>;

    /// Takes the state from the checkpoints of the days that start before `before`.
    fn restore(&mut self, store: &Store, before: i64) -> Result<()>;

    /// Takes the state of another run of the same view.
    fn adopt(&mut self, other: Box<dyn Run>);

    /// Takes the open intervals of another run of the same view, which are not open here.
    fn absorb(&mut self, other: Box<dyn Run>);

    /// See [`Kind::advise`].
    fn advise(&self, sample: &[RecordBatch]) -> Result<Vec<String>>;
}

pub(crate) struct KindRun<K: Kind> {
    kind: Arc<K>,
    view: Arc<View>,
    partials: BTreeMap<i64, K::Partial>,
    weight: usize,
    state: K::State,
    /// The day whose checkpoint is out of date.
    unsaved: Option<i64>,
}

impl<K: Kind> KindRun<K> {
    pub(crate) fn new(kind: Arc<K>, view: Arc<View>) -> Self {
        Self { kind, view, partials: BTreeMap::new(), weight: 0, state: K::State::default(), unsaved: None }
    }

    /// `None` for an interval that has only looked back, and has no input of its own.
    fn rows(&self, start: i64, layer: Layer, own: Vec<Vec<ArrayRef>>) -> Result<Option<Closed>> {
        let tables = self.view.finish(Some(start), layer, own)?;
        Ok(tables.iter().any(|table| table.num_rows() > 0).then_some(Closed { start, tables }))
    }

    fn remove(&mut self, range: Range<i64>) -> Vec<(i64, K::Partial)> {
        let removed: Vec<_> = self.partials.extract_if(range, |_, _| true).collect();
        self.weight -= removed.iter().map(|(_, partial)| self.kind.weight(partial)).sum::<usize>();
        removed
    }
}

impl<K: Kind> Run for KindRun<K> {
    fn fold(&mut self, start: i64, input: &RecordBatch, rows: &[u32]) -> Result<()> {
        let partial = self.partials.entry(start).or_default();
        self.weight -= self.kind.weight(partial);
        let mut folded = Ok(());
        match self.view.partials.as_ref().filter(|_| Partials::are(input)) {
            Some(Partials { definition, .. }) => {
                Partials::read(input, rows.iter().map(|&row| row as usize), definition, |_, it| {
                    self.kind.merge(partial, it)
                })
            }
            None => folded = self.kind.fold(partial, start, input, rows),
        }
        self.weight += self.kind.weight(partial);
        folded
    }

    fn recall(&mut self, stored: &Closed) {
        self.forget(stored.start..stored.start + 1);
        let partial = self.kind.recall(&stored.tables);
        self.weight += self.kind.weight(&partial);
        self.partials.insert(stored.start, partial);
    }

    fn open(&self) -> Vec<i64> {
        self.partials.keys().copied().collect()
    }

    fn open_count(&self) -> usize {
        self.partials.len()
    }

    fn weight(&self) -> usize {
        self.weight
    }

    fn forget(&mut self, range: Range<i64>) {
        self.remove(range);
    }

    fn close(&mut self, limit: i64, layer: Layer, store: Option<&Store>) -> Result<Vec<Closed>> {
        let due = self.remove(i64::MIN..limit);
        if !self.view.learns {
            let close = |(start, partial): &(i64, K::Partial)| {
                self.rows(*start, layer, self.kind.close(*start, partial, &self.state)?)
            };
            let closed = if due.len() < PARALLEL { due.iter().map(close).collect() } else { on_all_cores(&due, close) };
            return Ok(closed?.into_iter().flatten().collect());
        }
        let mut closed = Vec::new();
        for (start, partial) in due {
            let day = day_of(start).start;
            if let Some(store) = store.filter(|_| self.unsaved != Some(day))
                && let Some((day, checkpoint)) = self.save()?
            {
                store.put_checkpoint(&self.view.name, day, checkpoint);
            }
            let own = self.kind.learn(start, &partial, &mut self.state)?;
            if let Some(rows) = self.rows(start, layer, own)? {
                closed.push(rows);
                self.unsaved = Some(day);
            }
        }
        Ok(closed)
    }

    fn preview(&self) -> Result<Vec<Closed>> {
        let rows = |(&start, partial)| self.rows(start, Layer::Open, self.kind.close(start, partial, &self.state)?);
        self.partials.iter().filter_map(|open| rows(open).transpose()).collect()
    }

    fn save(&mut self) -> Result<Option<(i64, Vec<u8>)>> {
        self.unsaved.take().map(|day| Ok((day, self.kind.save(&self.state, day)?))).transpose()
    }

    fn restore(&mut self, store: &Store, mut before: i64) -> Result<()> {
        let mut checkpoints = std::iter::from_fn(|| {
            let checkpoint = store.checkpoint(&self.view.name, before).transpose()?;
            Some(checkpoint.inspect(|(day, _)| before = *day))
        });
        (self.state, self.unsaved) = (self.kind.restore(&mut checkpoints)?, None);
        Ok(())
    }

    fn advise(&self, sample: &[RecordBatch]) -> Result<Vec<String>> {
        self.kind.advise(sample)
    }

    fn absorb(&mut self, other: Box<dyn Run>) {
        if let Ok(other) = (other as Box<dyn Any>).downcast::<Self>() {
            self.weight += other.weight;
            self.partials.extend(other.partials);
        }
    }

    fn adopt(&mut self, other: Box<dyn Run>) {
        if let Ok(other) = (other as Box<dyn Any>).downcast::<Self>() {
            (self.state, self.unsaved) = (other.state, other.unsaved);
        }
    }
}
