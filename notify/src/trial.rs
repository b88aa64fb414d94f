//! Tries a rule or a view over stored rows. Nothing is kept, and nobody is told.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use weir_speed::{Layer, Sequence, Speed, View, in_order, latest_of_each};
use weir_store::{Snapshot, TableSpec, rows_within, to_batch};

use crate::alerts::{Book, alert_log_spec};
use crate::rules::{Arrival, Watch, WatchState};
use crate::{Error, Result, Rule};

const PIECE_ROWS: usize = 1 << 18;
/// The columns of an alert that mean something in a trial.
const SHOWN: [&str; 7] = ["start_time", "end_time", "key", "group_name", "severity", "message", "details"];

/// Definitions that need not be running.
pub struct Draft {
    pub tables: Vec<TableSpec>,
    pub views: Vec<Arc<View>>,
    pub subject: Subject,
}

pub enum Subject {
    Rule(Arc<Rule>),
    View(Arc<View>),
}

/// Takes all rows up to a time, and says whether to go on.
type Each<'a> = &'a mut dyn FnMut(&[RecordBatch], i64) -> Result<bool>;

struct Trial<'a> {
    draft: &'a Draft,
    running: Arc<[Arc<View>]>,
    snapshot: Arc<Snapshot>,
    give_up: &'a dyn Fn() -> bool,
}

impl Draft {
    /// The first alerts that the rule would have raised, or the view's first rows, `limit` at most. This blocks.
    pub fn run(
        &self,
        speed: &Speed,
        times: Range<i64>,
        limit: usize,
        give_up: &dyn Fn() -> bool,
    ) -> Result<RecordBatch> {
        let trial =
            Trial { draft: self, running: speed.views(), snapshot: speed.snapshot(|_| false)?.0.into(), give_up };
        let rows = match &self.subject {
            Subject::Rule(rule) => trial.alerts(rule, times, speed.store().clock().now(), limit)?,
            Subject::View(view) => {
                let (mut all, mut count) = (Vec::new(), 0);
                trial.compute(view, times, &mut |rows, _| {
                    count += rows.iter().map(|rows| all.push_mut(rows.clone()).num_rows()).sum::<usize>();
                    Ok(count < limit)
                })?;
                concat_batches(&view.tables[0].schema, &all)?
            }
        };
        Ok(in_order(&rows)?.slice(0, limit.min(rows.num_rows())))
    }
}

impl Trial<'_> {
    fn spec(&self, table: &str) -> Result<&TableSpec> {
        crate::input(table, &self.draft.tables).map_err(Error::Invalid)
    }

    /// The view whose rows `table` has, if they are not stored as the draft defines them.
    fn unstored(&self, table: &str) -> Result<Option<&Arc<View>>> {
        let view = self.draft.views.iter().find(|view| view.tables.iter().any(|own| own.name == table));
        let is_running = |view: &&Arc<View>| {
            self.running.iter().any(|it| (&it.name, &it.definition) == (&view.name, &view.definition))
        };
        match view.filter(|view| !is_running(view)) {
            Some(view) if view.name == table && view.is_sequence() && view.program().is_none() => Ok(Some(view)),
            None if self
                .snapshot
                .table(table)
                .is_ok_and(|it| self.spec(table).is_ok_and(|own| own.schema == it.spec.schema)) =>
            {
                Ok(None)
            }
            _ => Err(Error::Invalid(format!(
                "`{table}` is not running as it is defined; reload the configuration first"
            ))),
        }
    }

    fn go_on(&self) -> Result<()> {
        if (self.give_up)() { Err(weir_store::Error::Stopped.into()) } else { Ok(()) }
    }

    fn read(&self, table: &str, mut times: Range<i64>, each: Each) -> Result<()> {
        if let Some(view) = self.unstored(table)? {
            return self.compute(view, times, each);
        }
        let table = self.snapshot.table(table)?;
        let columns = Vec::from_iter(0..table.spec.schema.fields().len());
        while !times.is_empty() {
            self.go_on()?;
            let (rows, end) = self.snapshot.earliest(table, &columns, times.clone(), PIECE_ROWS)?;
            times.start = if each(&rows, end)? { end } else { times.end };
        }
        Ok(())
    }

    fn compute(&self, view: &Arc<View>, times: Range<i64>, each: Each) -> Result<()> {
        let times = view.interval.cover(&times);
        let mut sequence = Sequence::new(view, times.start)?;
        let mut pass = |rows: &RecordBatch, until| each(&[rows_within(rows, 0, &times.clone().into(), true)?], until);
        if let [input] = &view.inputs[..] {
            return self.read(&input.table, sequence.at()..times.end, &mut |rows, until| {
                let rows = rows.iter().map(|rows| input.prepare(&rows.project(&input.columns)?));
                let tables =
                    sequence.push(&[rows.collect::<Result<_, _>>()?], until.max(sequence.at()), Layer::Batch)?;
                pass(&tables[0], sequence.closed_until())
            });
        }
        for input in view.input_names() {
            if self.unstored(input)?.is_some() {
                return Err(Error::Invalid(format!(
                    "a join is tried on stored rows, and `{input}` is not running as it is defined"
                )));
            }
        }
        while sequence.at() < times.end
            && pass(&sequence.go_on(&self.snapshot, times.end)?[0], sequence.closed_until())?
        {
            self.go_on()?;
        }
        Ok(())
    }

    fn alerts(&self, rule: &Arc<Rule>, times: Range<i64>, now: i64, limit: usize) -> Result<RecordBatch> {
        let times = times.start..times.end.min(now);
        let mut book = Book::default();
        let mut watch = Watch::new(self.spec(&rule.input)?, vec![rule.clone()], WatchState::default(), &mut book);
        // The keys that are expected count from the start.
        watch.look_for_silence(times.start, &mut book);
        // The row of an interval that is still open may yet cancel a timer.
        let view = self.draft.views.iter().find(|view| view.tables.iter().any(|table| table.name == rule.input));
        let complete_until = view.map_or(now, |view| view.interval.floor(now - view.lateness));
        let mut end = times.start;
        self.read(&rule.input, times.clone(), &mut |rows, until| {
            watch.take(rows, Arrival::Trial, times.end, &mut book)?;
            watch.expire_timers_before(until.min(complete_until), &mut book);
            end = until;
            Ok(book.news.len() < 2 * limit)
        })?;
        watch.look_for_silence(end, &mut book);
        let schema = alert_log_spec().schema;
        let shown = SHOWN.iter().map(|name| schema.index_of(name)).collect::<Result<Vec<_>, _>>()?;
        Ok(latest_of_each(&to_batch(&schema, &book.news)?, &[1])?.project(&shown)?)
    }
}
