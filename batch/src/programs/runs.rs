//! Cuts an `exec` view's input into the runs of its program, and makes the view's rows from what each prints.

use std::ops::Range;

use arrow::array::{RecordBatch, new_empty_array};
use arrow::compute::concat_batches;
use weir_ingest::Failure;
use weir_speed::kinds::exec::{Exchange, Program};
use weir_speed::{Layer, Skipped, View, in_order};
use weir_sql::{Output, Renderer};
use weir_store::time::iso;
use weir_store::{Result, Snapshot, rows_within, time_type, times};

use super::printed;
use crate::child;
use crate::rerun::Piece;

/// Input is read about this many rows at a time.
const PIECE_ROWS: usize = 1 << 17;
/// The most rows of one interval, with its history.
const MAX_ROWS: usize = 4 << 20;
/// Why an interval is in the view's `_skipped`: it has no rows, or those of the fallback.
const FAILED: &str = "failed";
const FALLBACK: &str = "fallback";

pub(crate) struct Runs<'a> {
    view: &'a View,
    program: &'a Program,
    snapshot: &'a Snapshot,
    /// The whole intervals that are left.
    left: Range<i64>,
    /// The input up to `read_until`, in order, after its history.
    rows: RecordBatch,
    read_until: i64,
    /// Whether the limit has cut those rows short.
    is_cut: bool,
    together: bool,
    /// The intervals of the run at hand. It is empty where none has input.
    pub run: Range<i64>,
}

impl<'a> Runs<'a> {
    pub(crate) fn new(view: &'a View, program: &'a Program, snapshot: &'a Snapshot, left: Range<i64>) -> Self {
        let (rows, read_until) = (RecordBatch::new_empty(view.inputs[0].schema.clone()), left.start);
        Self { view, program, snapshot, left, rows, read_until, is_cut: false, together: false, run: 0..0 }
    }

    /// Finds the run at hand, and says whether there is one.
    pub(crate) fn any_left(&mut self) -> Result<bool> {
        let (view, snapshot, start) = (self.view, self.snapshot, self.left.start);
        if self.left.is_empty() {
            return Ok(false);
        }
        if start >= self.read_until {
            let (input, table) = (&view.inputs[0], snapshot.table(&view.inputs[0].table)?);
            let end = snapshot.earliest(table, &input.columns[..1], self.left.clone(), PIECE_ROWS)?.1;
            let end = view.interval.floor(end).max(view.interval.around(start).end);
            let (rows, reached) = snapshot.earliest(table, &input.columns, start - view.lookback..end, MAX_ROWS)?;
            let rows = rows.iter().map(|rows| input.prepare(rows)).collect::<Result<Vec<_>>>()?;
            self.rows = in_order(&concat_batches(&input.schema, &rows)?)?;
            (self.read_until, self.is_cut, self.together) = (end, reached < end, self.program.together);
        }
        self.run = match times(&self.within(start..self.read_until), 0).first().map(|&it| view.interval.around(it)) {
            Some(first) if self.together => first.start..self.read_until,
            Some(first) => first,
            None if self.is_cut => start..self.read_until,
            None => self.read_until..self.read_until,
        };
        Ok(true)
    }

    /// Goes on an interval at a time, so that a failure costs only the one that causes it. Says whether that is a change.
    pub(crate) fn split(&mut self) -> bool {
        std::mem::take(&mut self.together) && self.run.end > self.view.interval.around(self.run.start).end
    }

    /// Ends the run at hand with these tables.
    pub(crate) fn finish(&mut self, tables: Vec<RecordBatch>) -> Result<Piece> {
        let start = std::mem::replace(&mut self.left.start, self.run.end);
        Piece::new(self.view, self.snapshot, start..self.run.end, tables)
    }

    /// The place of the command that gave the run's stored rows. `None` if it was skipped.
    pub(crate) fn stored_place(&self) -> Result<Option<usize>> {
        let notes = self.snapshot.collect(self.snapshot.table(&self.view.tables[1].name)?, &self.run.clone().into())?;
        let is_fallback =
            |rows: &RecordBatch| arrow::array::AsArray::as_string::<i32>(rows.column(1)).value(0) == FALLBACK;
        Ok(notes.first().map_or(Some(0), |rows| is_fallback(rows).then_some(self.program.commands.len() - 1)))
    }

    fn within(&self, range: Range<i64>) -> RecordBatch {
        let [start, end] =
            [range.start, range.end].map(|edge| times(&self.rows, 0).partition_point(|&time| time < edge));
        self.rows.slice(start, end - start)
    }

    fn tables(&self, own: Option<Vec<arrow::array::ArrayRef>>, note: Option<&'static str>) -> Result<Vec<RecordBatch>> {
        let kinds = self.view.own_fields().iter().map(|field| field.data_type().clone());
        let own =
            own.unwrap_or_else(|| [time_type()].into_iter().chain(kinds).map(|kind| new_empty_array(&kind)).collect());
        let note = note.map(|reason| ((self.run.start, reason), self.within(self.run.clone()).num_rows() as i64));
        self.view.finish_rows(Layer::Batch, own, Skipped::from_iter(note))
    }

    /// The view's tables, if the run is given up.
    pub(crate) fn skip(&self) -> Result<Vec<RecordBatch>> {
        self.tables(None, Some(FAILED))
    }

    /// The view's tables, by the command at `place`.
    pub(crate) async fn compute(&self, place: usize) -> Result<Vec<RecordBatch>, Failure> {
        let computed = if self.run.is_empty() { Ok(self.tables(None, None)?) } else { self.execute(place).await };
        computed.map_err(|failure| failure.within(format!("the interval at {}", iso(self.run.start))))
    }

    async fn execute(&self, place: usize) -> Result<Vec<RecordBatch>, Failure> {
        let Self { view, program, ref run, .. } = *self;
        if self.is_cut {
            return Err(Failure::new(format!("with its `history`, it has more than the limit of {MAX_ROWS} rows")));
        }
        let known = run.start - view.lookback..run.end;
        let input = match program.format {
            Exchange::Json => weir_sql::json_lines(&self.within(known.clone()))?,
            Exchange::Arrow => Renderer::whole(Output::Arrow, &self.within(known.clone()))?,
        };
        let mut command = child::command(&program.commands[place], &program.folder, &program.pass_env);
        command.envs([("WEIR_VIEW", &view.name), ("WEIR_PARAMETERS", &program.parameters)]);
        command.envs([("WEIR_START", iso(run.start)), ("WEIR_END", iso(run.end))]);
        let output = tokio::time::timeout(program.timeout.duration(), child::run(command, input, |_| None)).await;
        let late = |_| Failure::new(format!("the program ran longer than its `timeout` of {}", program.timeout));
        let own = printed::columns(&output.map_err(late)??, view, program, run.start);
        let mut tables =
            self.tables(own.map_err(|it| it.within("in the program's output"))?, (place > 0).then_some(FALLBACK))?;
        if let Some(time) = times(&tables[0], 0).iter().find(|time| !known.contains(time)) {
            let advice = "a forecast gives its time in another column, such as `valid_at`";
            return Err(Failure::new(format!("the program gave the `time` {}, outside of it; {advice}", iso(*time))));
        }
        // Rows about the history belong to earlier intervals.
        tables[0] = rows_within(&tables[0], 0, &run.clone().into(), true)?;
        Ok(tables)
    }
}
