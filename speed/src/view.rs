//! What a kind of view must provide, and a configured view.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use arrow::datatypes::{FieldRef, SchemaRef};
use weir_geo::{Areas, Network};
use weir_sql::GpsColumns;
use weir_store::time::ALWAYS;
use weir_store::{RangeSet, RowHasher, Snapshot, TableSpec, time_array, times};

use crate::kinds::exec::Program;
use crate::{Interval, Operator, Partials, Result, Run, Skipped, Summand};

/// The checkpoints of a view's earlier UTC days, newest first, each with the start of its day.
pub(crate) type Checkpoints<'a> = &'a mut dyn Iterator<Item = Result<(i64, Arc<[u8]>)>>;

/// A deterministic function of a table, interval by interval.
///
/// Both layers call only these methods, so they agree as long as `fold` ignores the order and
/// batching of rows, and nothing here reads a clock or an unseeded generator.
pub trait Kind: Send + Sync + 'static {
    /// What is known of one interval so far.
    type Partial: Default + Send + Sync;
    /// What has been learned from earlier intervals.
    type State: Default + Send + Sync;

    /// Adds some rows of `input`, whose columns are the time and then those that the kind reads.
    /// They lie in the interval at `start`, or within the view's lookback before it or its lookahead after it.
    fn fold(&self, partial: &mut Self::Partial, start: i64, input: &RecordBatch, rows: &[u32]) -> Result<()>;

    /// Adds what other rows of the interval came to, for a view that has [`Partials`].
    fn merge(&self, _partial: &mut Self::Partial, _summand: Summand) {}

    /// Roughly how many entries a partial holds, so that memory can be bounded.
    fn weight(&self, partial: &Self::Partial) -> usize;

    /// The interval's own columns, for each of the view's tables, in order of key.
    fn close(&self, start: i64, partial: &Self::Partial, state: &Self::State) -> Result<Vec<Vec<ArrayRef>>>;

    /// What seems wrong with the view's settings, going by a sample of prepared input.
    fn advise(&self, _sample: &[RecordBatch]) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether it has state. Only then are the methods below called.
    fn learns(&self) -> bool {
        false
    }

    /// Gives what [`Self::close`] would, and takes the interval in. Intervals come in time order.
    fn learn(&self, start: i64, partial: &Self::Partial, state: &mut Self::State) -> Result<Vec<Vec<ArrayRef>>> {
        self.close(start, partial, state)
    }

    /// Whether it can [`Self::recall`]. If not, its input is read again.
    fn recalls(&self) -> bool {
        true
    }

    /// Enough of a partial to close it again, from the rows that it gave before.
    fn recall(&self, _tables: &[RecordBatch]) -> Self::Partial {
        Self::Partial::default()
    }

    /// The checkpoint of the UTC day that was last learned from. Equal bytes must mean that no
    /// later interval changes.
    fn save(&self, _state: &Self::State, _day: i64) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn restore(&self, _checkpoints: Checkpoints) -> Result<Self::State> {
        Ok(Self::State::default())
    }
}

/// Which computation a row comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    Open,
    Speed,
    Batch,
}

/// The `layer` of rows that closed before every edge had sent its share.
const INCOMPLETE: &str = "incomplete";

/// Every table of a view starts with `time`, and ends with `layer` and `definition`.
pub(crate) const TRAILING: [&str; 2] = ["layer", "definition"];

/// A table that is made from all rows of another, whenever it is read.
pub struct Summary {
    pub name: String,
    /// The other's place among the view's tables. Both have the same columns.
    pub(crate) table: usize,
    pub(crate) of: fn(&RecordBatch) -> Result<RecordBatch>,
}

/// A table that a view reads.
#[derive(Clone, Debug)]
pub struct ViewInput {
    /// A stream, or another view.
    pub table: String,
    /// The columns that the view reads, the time first.
    pub columns: Vec<usize>,
    /// Its own, or the longest of the streams that it descends from.
    pub(crate) lateness: i64,
    /// Those columns, as the view reads them.
    pub schema: SchemaRef,
    /// For an [`Operator`], how many columns after the time are the key.
    pub(crate) keys: usize,
}

impl ViewInput {
    /// Gives its [`Self::columns`] the types that the view reads them as.
    pub fn prepare(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = rows.columns().iter().zip(self.schema.fields());
        let columns = columns.map(|(column, field)| arrow::compute::cast(column, field.data_type()));
        Ok(RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_, _>>()?)?)
    }
}

/// Makes a computation that has seen nothing yet.
pub(crate) enum Start {
    Intervals(Box<dyn Fn(Arc<View>) -> Box<dyn Run> + Send + Sync>),
    Rows(Box<dyn Fn() -> Box<dyn Operator> + Send + Sync>),
    Program(Arc<Program>),
}

/// An earlier definition with the same settings, whose rows a view can [recall](Kind::recall).
pub(crate) struct Upgrade {
    pub previous_definition: String,
    /// The rebuilt view learns from the frozen rows of this many microseconds before its frozen boundary.
    pub history_duration: i64,
}

pub struct View {
    pub name: String,
    pub kind: &'static str,
    /// Only an [`Operator`] may have several, or at a hub, a view that also reads its table of partials.
    pub inputs: Vec<ViewInput>,
    /// Rows close an interval at a time. For a view that gives a row per row, that is an instant.
    pub interval: Interval,
    /// The streams that it descends from, and their longest lateness in microseconds.
    pub streams: Vec<String>,
    pub lateness: i64,
    /// A row of those streams gives rows that are at most this much earlier.
    pub(crate) grain: i64,
    /// A fingerprint of its settings, its files and its input's definition.
    pub definition: String,
    pub(crate) upgrade: Option<Upgrade>,
    /// The input's position and speed columns, if the view reads GPS fixes.
    pub gps_columns: Option<GpsColumns>,
    /// The version of its computation under one `definition`. After an increase, all intervals that are not frozen
    /// are corrected. Unlike a rebuild, that keeps the checkpoints, and so the state at the frozen boundary.
    pub(crate) algorithm_version: u32,
    /// The first has the view's name.
    pub tables: Vec<TableSpec>,
    /// The shapes that its keys name, if they do.
    pub areas: Option<Arc<Areas>>,
    /// Their neighbours, if it has any.
    pub network: Option<Arc<Network>>,
    pub summary: Option<Summary>,
    pub partials: Option<Partials>,
    /// The files that its definition depends on.
    pub files: Vec<std::path::PathBuf>,
    /// How many rows an interval is expected to give.
    pub breadth: usize,
    /// An interval also reads the rows this long before its start.
    pub lookback: i64,
    /// An interval also reads the rows this long after its end, at most one interval. They arrive as late rows.
    pub lookahead: i64,
    pub learns: bool,
    /// Whether an interval can be closed again from its own rows, without its input.
    pub recalls: bool,
    /// Whether even its live rows first come from the batch layer, because it is or follows a program.
    pub(crate) is_deferred: bool,
    pub(crate) start: Start,
}

impl View {
    /// A computation that has seen nothing yet. `None` if it is computed by a [`crate::Sequence`] or a program.
    pub fn run(self: &Arc<Self>) -> Option<Box<dyn Run>> {
        match &self.start {
            Start::Intervals(start) => Some(start(self.clone())),
            Start::Rows(_) | Start::Program(_) => None,
        }
    }

    /// The name of its table of news of incidents, if it has one.
    pub fn incident_log(&self) -> Option<&str> {
        self.summary.as_ref().map(|summary| self.tables[summary.table].name.as_str())
    }

    /// Whether it takes its rows in order, and gives rows of any times.
    pub fn is_sequence(&self) -> bool {
        !matches!(self.start, Start::Intervals(_))
    }

    pub fn program(&self) -> Option<&Program> {
        if let Start::Program(program) = &self.start { Some(program) } else { None }
    }

    pub fn reads(&self, table: &str) -> bool {
        self.inputs.iter().any(|input| input.table == table)
    }

    pub fn input_names(&self) -> Vec<&str> {
        self.inputs.iter().map(|input| input.table.as_str()).collect()
    }

    pub(crate) fn descends_from(&self, stream: &str) -> bool {
        self.streams.iter().any(|own| own == stream)
    }

    /// The streams among its inputs.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &String> {
        self.streams.iter().filter(|stream| self.reads(stream) && !self.merges(stream))
    }

    /// Whether `table` is where it reads its partials.
    pub fn merges(&self, table: &str) -> bool {
        self.reads(table) && self.partials.as_ref().is_some_and(|partials| partials.table.name == table)
    }

    /// Has it read its table of partials too, if it has one.
    pub(crate) fn at_hub(mut self) -> Self {
        if let Some(partials) = &self.partials {
            self.inputs.push(partials.input(self.lateness));
            self.streams.push(partials.table.name.clone());
        }
        self
    }

    /// Marks the rows of the intervals that end after `complete_until`.
    pub(crate) fn label(&self, tables: Vec<RecordBatch>, complete_until: Option<i64>) -> Result<Vec<RecordBatch>> {
        let Some(first) = complete_until.map(|time| self.interval.floor(time)) else { return Ok(tables) };
        let label = |rows: RecordBatch| {
            if times(&rows, 0).iter().all(|&time| time < first) {
                return Ok(rows);
            }
            let (mut columns, at) = (rows.columns().to_vec(), rows.num_columns() - TRAILING.len());
            let layers = times(&rows, 0).iter().zip(rows.column(at).as_string::<i32>());
            columns[at] = Arc::new(StringArray::from_iter(
                layers.map(|(&time, own)| if time < first { own } else { Some(INCOMPLETE) }),
            ));
            Ok(RecordBatch::try_new(rows.schema(), columns)?)
        };
        tables.into_iter().map(label).collect()
    }

    /// The times of the rows that were computed without an edge. A correction replaces them even by equal ones.
    pub fn incomplete(tables: &[RecordBatch]) -> impl Iterator<Item = i64> {
        tables.iter().flat_map(|rows| {
            let layers = rows.column(rows.num_columns() - TRAILING.len()).as_string::<i32>();
            times(rows, 0).iter().zip(layers).filter_map(|(&time, layer)| (layer == Some(INCOMPLETE)).then_some(time))
        })
    }

    /// What seems wrong with its settings, going by some rows of its input.
    pub fn advise(self: &Arc<Self>, sample: &[RecordBatch]) -> Result<Vec<String>> {
        let (Some(run), input) = (self.run(), &self.inputs[0]) else { return Ok(Vec::new()) };
        let prepared = sample.iter().map(|rows| input.prepare(&rows.project(&input.columns)?));
        run.advise(&prepared.collect::<Result<Vec<_>>>()?)
    }

    /// The first interval that reads no row from before `time`.
    pub fn first_without(&self, time: i64) -> i64 {
        self.interval.ceil(time + self.lookback)
    }

    /// The times whose intervals read the rows of `range`.
    pub(crate) fn reach(&self, range: Range<i64>) -> Range<i64> {
        range.start - self.lookahead..range.end + self.lookback
    }

    /// The times of the rows that `intervals` read.
    pub fn needs(&self, intervals: &RangeSet) -> RangeSet {
        intervals.iter().map(|range| range.start - self.lookback..range.end + self.lookahead).collect()
    }

    /// The rows of prepared input by each interval that reads them, in time order.
    pub fn group(&self, input: &RecordBatch) -> Vec<(Range<i64>, Vec<u32>)> {
        if let Some(first) = times(input, 0)
            .first()
            .map(|&time| self.interval.around(time))
            .filter(|_| self.lookback + self.lookahead == 0)
            && times(input, 0).iter().all(|time| first.contains(time))
        {
            return vec![(first, (0..input.num_rows() as u32).collect())];
        }
        let (mut groups, mut places) = (Vec::<(Range<i64>, Vec<u32>)>::new(), BTreeMap::new());
        let mut place = |groups: &mut Vec<_>, range: &Range<i64>| {
            *places.entry(range.start).or_insert_with(|| {
                groups.push((range.clone(), Vec::new()));
                groups.len() - 1
            })
        };
        // Rows near an interval's end alternate between two intervals.
        let mut recent = [(0..0, 0), (0..0, 0)];
        for (row, time) in (0..).zip(times(input, 0)) {
            let mut which = usize::from(!recent[0].0.contains(time));
            if !recent[which].0.contains(time) {
                let range = self.interval.around(*time);
                let place = place(&mut groups, &range);
                (recent, which) = ([(range, place), recent[0].clone()], 0);
            }
            groups[recent[which].1].1.push(row);
        }
        let own_group_count = groups.len();
        for at in (0..own_group_count).filter(|_| self.lookahead > 0) {
            let (own, times) = (groups[at].0.clone(), times(input, 0));
            let read_ahead = own.start..own.end.min(own.start + self.lookahead);
            let rows: Vec<u32> =
                groups[at].1.iter().copied().filter(|&row| read_ahead.contains(&times[row as usize])).collect();
            let previous = place(&mut groups, &self.interval.around(own.start - 1));
            groups[previous].1.extend(rows);
        }
        for at in (0..own_group_count).filter(|_| self.lookback > 0) {
            let (own, times) = (groups[at].0.clone(), times(input, 0));
            let (mut rows, mut later) = (groups[at].1.clone(), self.interval.around(own.end));
            loop {
                rows.retain(|&row| times[row as usize] >= own.start.max(later.start - self.lookback));
                if rows.is_empty() {
                    break;
                }
                let place = place(&mut groups, &later);
                groups[place].1.extend(&rows);
                later = self.interval.around(later.end);
            }
        }
        groups.sort_by_key(|(range, _)| range.start);
        groups
    }

    /// Completes a kind's own columns to rows of the view's tables. Without a `start`, the time is among them.
    pub(crate) fn finish(&self, start: Option<i64>, layer: Layer, own: Vec<Vec<ArrayRef>>) -> Result<Vec<RecordBatch>> {
        let layer = ["open", "speed", "batch"][layer as usize];
        let table = |(spec, own): (&TableSpec, Vec<ArrayRef>)| {
            let rows = own.first().map_or(0, |column| column.len());
            let same = |text: &str| Arc::new(StringArray::new_repeated(text, rows)) as ArrayRef;
            let time = start.map(|start| time_array(vec![start; rows]));
            let columns = time.into_iter().chain(own).chain([same(layer), same(&self.definition)]);
            Ok(RecordBatch::try_new(spec.schema.clone(), columns.collect())?)
        };
        self.tables.iter().zip(own).map(table).collect()
    }

    /// As [`Self::finish`], for a sequence's own columns, the time first, and what it left out.
    pub fn finish_rows(&self, layer: Layer, own: Vec<ArrayRef>, skipped: Skipped) -> Result<Vec<RecordBatch>> {
        let ((times, reasons), events): ((Vec<i64>, Vec<&str>), Vec<i64>) = skipped.into_iter().unzip();
        let skipped = vec![time_array(times), Arc::new(StringArray::from(reasons)), Arc::new(Int64Array::from(events))];
        self.finish(None, layer, vec![own, skipped])
    }

    /// The columns that its kind gives, after the time.
    pub fn own_fields(&self) -> &[FieldRef] {
        let fields = self.tables[0].schema.fields();
        &fields[1..fields.len() - TRAILING.len()]
    }

    /// Each instant at which its `tables` have rows, with a hash of them that ignores their order and layer.
    pub fn digest(tables: &[RecordBatch]) -> Result<Vec<(i64, u64)>> {
        let mut all = Vec::new();
        for rows in tables {
            let layer = rows.num_columns() - TRAILING.len();
            let hashes = RowHasher::all(rows, (0..rows.num_columns()).filter(|&column| column != layer))?;
            all.extend(times(rows, 0).iter().copied().zip(hashes));
        }
        all.sort_unstable_by_key(|(time, _)| *time);
        let sum = |rows: &[(i64, u64)]| (rows[0].0, rows.iter().fold(0u64, |sum, row| sum.wrapping_add(row.1)));
        Ok(all.chunk_by(|a, b| a.0 == b.0).map(sum).collect())
    }

    /// Whether two results for one interval are equal, whichever layer made them.
    pub fn same_rows(a: &[RecordBatch], b: &[RecordBatch]) -> bool {
        let same = |(a, b): (&RecordBatch, &RecordBatch)| {
            let layer = a.num_columns() - TRAILING.len();
            (0..a.num_columns()).all(|column| column == layer || a.column(column) == b.column(column))
        };
        a.len() == b.len() && a.iter().zip(b).all(same)
    }

    /// Adds its summary to a snapshot, if it has one. It has rows only if it is `wanted`.
    pub fn summarise(&self, snapshot: &mut Snapshot, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let Some(Summary { name, table, of }) = &self.summary else { return Ok(()) };
        let (table, times) =
            (snapshot.table(&self.tables[*table].name)?, wanted(name).then_some(ALWAYS).into_iter().collect());
        let rows = of(&concat_batches(&table.spec.schema, &snapshot.collect(table, &times)?)?)?;
        snapshot.overlay(name, rows);
        Ok(())
    }

    /// The times at which it has rows.
    pub fn stored_coverage(&self, snapshot: &Snapshot) -> Result<RangeSet> {
        let mut coverage = RangeSet::default();
        for table in &self.tables {
            coverage.extend(snapshot.table(&table.name)?.coverage().iter());
        }
        Ok(coverage)
    }

    /// The intervals that have input or rows, as far as the catalog can tell.
    pub fn coverage(&self, snapshot: &Snapshot) -> Result<RangeSet> {
        let mut all = self.stored_coverage(snapshot)?;
        for input in &self.inputs {
            all.extend(snapshot.table(&input.table)?.coverage().iter());
        }
        Ok(all.iter().map(|range| self.interval.cover(&range)).collect())
    }
}
