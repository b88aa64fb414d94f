//! An unchanging picture of every table.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::TimestampMicrosecondType;

use crate::archive::Archive;
use crate::bookmarks::Bookmarks;
use crate::finite::nullify_computed_rows;
use crate::time::{ALWAYS, day_of};
use crate::{DataFile, Error, Position, RangeSet, Result, TableKind, TableSpec};

/// Smaller batches in memory are merged, so that a trickle of rows leaves few of them.
const SMALL_ROWS: usize = 4096;

#[derive(Clone)]
pub struct Snapshot {
    /// The last commit of the log that is included.
    pub position: Position,
    pub(crate) tables: BTreeMap<String, Arc<Table>>,
    pub(crate) archive: Arc<Archive>,
    pub(crate) bookmarks: Bookmarks,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub spec: Arc<TableSpec>,
    pub files: Arc<Vec<Arc<DataFile>>>,
    /// Retention has removed rows before this time.
    pub horizon: Option<i64>,
    pub(crate) chunks: Vec<Chunk>,
    /// How many of the first chunks are being written to Parquet, and must stay as they are.
    pub(crate) sealed: usize,
}

/// Rows in memory.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub(crate) batch: RecordBatch,
    pub(crate) times: Range<i64>,
    pub(crate) position: Position,
    pub(crate) bytes: usize,
}

/// Some of a table's rows, in one place.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    File(&'a Arc<DataFile>),
    Memory(&'a Chunk),
}

impl Part<'_> {
    /// From the first event time to just after the last.
    pub fn times(&self) -> &Range<i64> {
        match self {
            Self::File(file) => &file.times,
            Self::Memory(chunk) => &chunk.times,
        }
    }

    /// The last commit that it has rows from.
    pub fn position(&self) -> Position {
        match self {
            Self::File(file) => *file.positions.end(),
            Self::Memory(chunk) => chunk.position,
        }
    }
}

impl Chunk {
    pub(crate) fn new(spec: &TableSpec, batch: RecordBatch, position: Position) -> Self {
        let batch = nullify_computed_rows(spec, batch);
        Self { times: time_range(spec, &batch), position, bytes: size(&batch), batch }
    }

    pub fn batch(&self) -> &RecordBatch {
        &self.batch
    }
}

impl Table {
    pub(crate) fn new(spec: TableSpec) -> Self {
        Self { spec: Arc::new(spec), files: Arc::default(), horizon: None, chunks: Vec::new(), sealed: 0 }
    }

    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.files.iter().map(Part::File).chain(self.chunks.iter().map(Part::Memory))
    }

    /// The times at which the table may have rows.
    pub fn coverage(&self) -> RangeSet {
        self.parts().map(|part| part.times().clone()).collect()
    }

    /// The first time, from `time` on, at which it may have rows.
    pub fn first_from(&self, time: i64) -> Option<i64> {
        self.parts().filter(|part| part.times().end > time).map(|part| part.times().start.max(time)).min()
    }

    /// The latest event time.
    pub fn latest(&self) -> Option<i64> {
        self.parts().map(|part| part.times().end - 1).max()
    }

    pub fn rows(&self) -> u64 {
        let in_memory = self.chunks.iter().map(|chunk| chunk.batch.num_rows() as u64);
        self.files.iter().map(|file| file.rows).chain(in_memory).sum()
    }

    pub(crate) fn push(&mut self, chunk: Chunk) {
        self.chunks.push(chunk);
        while let [.., older, newer] = &self.chunks[self.sealed..]
            && older.batch.num_rows() < SMALL_ROWS.min(2 * newer.batch.num_rows())
            && newer.batch.num_rows() < SMALL_ROWS
            && let Ok(batch) = concat_batches(&self.spec.schema, [&older.batch, &newer.batch])
        {
            let merged = Chunk::new(&self.spec, batch, newer.position);
            self.chunks.truncate(self.chunks.len() - 2);
            self.chunks.push(merged);
        }
    }

    /// Takes `old` files out, and puts `new` ones in.
    pub(crate) fn swap_files(&mut self, old: &[Arc<DataFile>], new: &[Arc<DataFile>]) {
        let old: hashbrown::HashSet<&str> = old.iter().map(|file| file.path.as_str()).collect();
        let kept = self.files.iter().filter(|file| !old.contains(file.path.as_str()));
        self.files = Arc::new(kept.chain(new.iter().filter(|file| file.table == self.spec.name)).cloned().collect());
    }
}

impl Snapshot {
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values()
    }

    pub fn table(&self, name: &str) -> Result<&Arc<Table>> {
        self.tables.get(name).ok_or_else(|| no_table(name))
    }

    pub(crate) fn table_mut(&mut self, name: &str) -> Result<&mut Table> {
        self.tables.get_mut(name).map(Arc::make_mut).ok_or_else(|| no_table(name))
    }

    /// Adds rows to this snapshot alone. An unknown name makes a new table.
    pub fn overlay(&mut self, name: &str, batch: RecordBatch) {
        let new = || Arc::new(Table::new(TableSpec::new(name, TableKind::Result, batch.schema(), None)));
        let table = Arc::make_mut(self.tables.entry(name.into()).or_insert_with(new));
        table.chunks.push(Chunk::new(&table.spec, batch, self.position));
    }

    /// Gives this snapshot alone a table without rows, in place of any of that name.
    pub fn redefine(&mut self, spec: &TableSpec) {
        self.tables.insert(spec.name.clone(), Arc::new(Table::new(spec.clone())));
    }

    /// Hides the other tables from whoever reads this snapshot.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.tables.retain(|name, _| keep(name));
    }

    /// These streams, with the views as they are in a `later` snapshot.
    pub fn with_views_of(&self, later: &Self) -> Self {
        let mut merged = self.clone();
        let views = later.tables.iter().filter(|(_, table)| table.spec.kind == TableKind::View);
        merged.tables.extend(views.map(|(name, table)| (name.clone(), table.clone())));
        merged
    }

    /// A file's full path or URL.
    pub fn location(&self, file: &DataFile) -> String {
        self.archive.location(file)
    }

    /// Passes a table's rows within `ranges` to `each`, in no particular order. This blocks.
    pub fn scan(
        &self,
        table: &Table,
        ranges: &RangeSet,
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let columns: Vec<usize> = (0..table.spec.schema.fields().len()).collect();
        table.parts().try_for_each(|part| self.read(table, part, &columns, ranges, &mut each))
    }

    /// As [`Self::scan`], into memory.
    pub fn collect(&self, table: &Table, ranges: &RangeSet) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        self.scan(table, ranges, |batch| {
            batches.push(batch);
            Ok(())
        })?;
        Ok(batches)
    }

    /// Some columns of the earliest rows in `range`, in no particular order, and the time before which they are all.
    /// They are about `enough`, or more where many share an instant.
    pub fn earliest(
        &self,
        table: &Table,
        columns: &[usize],
        mut range: Range<i64>,
        enough: usize,
    ) -> Result<(Vec<RecordBatch>, i64)> {
        let time = columns.iter().position(|&column| Some(column) == table.spec.time).unwrap_or_default();
        let mut parts: Vec<Part> = table.parts().filter(|part| part.times().end > range.start).collect();
        parts.sort_by_key(|part| part.times().start);
        let (mut batches, mut count, mut most) = (Vec::<RecordBatch>::new(), 0, 2 * enough);
        let cut = |batches: &mut Vec<RecordBatch>, kept: &Range<i64>| {
            for batch in batches.iter_mut().filter(|batch| times(batch, time).iter().any(|&time| time >= kept.end)) {
                *batch = rows_within(batch, time, &kept.clone().into(), true)?;
            }
            batches.retain(|batch| batch.num_rows() > 0);
            Ok::<usize, Error>(batches.iter().map(RecordBatch::num_rows).sum())
        };
        for part in parts {
            if count >= enough
                && part.times().start > range.start
                && batches.iter().any(|batch| times(batch, time)[0] < part.times().start)
            {
                range.end = range.end.min(part.times().start);
            }
            if part.times().start >= range.end {
                break;
            }
            self.read(table, part, columns, &range.clone().into(), |batch| {
                let mut fresh = vec![batch];
                count += cut(&mut fresh, &range)?;
                batches.append(&mut fresh);
                if count > most {
                    let mut all: Vec<i64> = batches.iter().flat_map(|batch| times(batch, time)).copied().collect();
                    range.end = *all.select_nth_unstable(enough).1 + 1;
                    count = cut(&mut batches, &range)?;
                    most = most.max(2 * count);
                }
                Ok(())
            })?;
        }
        cut(&mut batches, &range)?;
        Ok((batches, range.end))
    }

    /// All rows of some of a table's files.
    pub(crate) fn load(&self, table: &Table, files: &[Arc<DataFile>]) -> Result<Vec<RecordBatch>> {
        self.collect(
            &Table { files: Arc::new(files.to_vec()), ..Table::new(TableSpec::clone(&table.spec)) },
            &ALWAYS.into(),
        )
    }

    /// As [`Self::scan`], for some columns of one part. The columns must include the time.
    pub fn read(
        &self,
        table: &Table,
        part: Part,
        columns: &[usize],
        ranges: &RangeSet,
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        if !ranges.overlaps(part.times()) {
            return Ok(());
        }
        let time = columns.iter().position(|&column| Some(column) == table.spec.time);
        let mut pass = |batch: RecordBatch| {
            let batch = match time {
                Some(time) if !ranges.covers(part.times()) => rows_within(&batch, time, ranges, true)?,
                _ => batch,
            };
            if batch.num_rows() > 0 { each(batch) } else { Ok(()) }
        };
        match part {
            Part::Memory(chunk) => pass(chunk.batch.project(columns)?),
            Part::File(file) => {
                self.archive.read(file, &table.spec, &table.spec.schema.project(columns)?.into(), ranges, &mut pass)
            }
        }
    }

    /// The bytes that tables of one kind hold in memory.
    pub fn memory(&self, kind: TableKind) -> usize {
        let tables = self.tables().filter(|table| table.spec.kind == kind);
        tables.flat_map(|table| &table.chunks).map(|chunk| chunk.bytes).sum()
    }
}

fn no_table(name: &str) -> Error {
    Error::Failed(format!("there is no table `{name}`"))
}

/// The values of a time column.
pub fn times(batch: &RecordBatch, column: usize) -> &[i64] {
    batch.column(column).as_primitive::<TimestampMicrosecondType>().values()
}

/// The rows whose time is in `ranges`, or with `inside` false, the others.
pub fn rows_within(batch: &RecordBatch, time: usize, ranges: &RangeSet, inside: bool) -> Result<RecordBatch> {
    let times = times(batch, time);
    let keep = match ranges.span().filter(|span| ranges.covers(span)) {
        Some(only) => BooleanBuffer::collect_bool(times.len(), |row| only.contains(&times[row]) == inside),
        None => BooleanBuffer::collect_bool(times.len(), |row| ranges.contains(times[row]) == inside),
    };
    Ok(filter_record_batch(batch, &BooleanArray::new(keep, None))?)
}

pub(crate) fn time_range(spec: &TableSpec, batch: &RecordBatch) -> Range<i64> {
    let Some(time) = spec.time.filter(|_| batch.num_rows() > 0) else { return ALWAYS };
    let (min, max) =
        times(batch, time).iter().fold((i64::MAX, i64::MIN), |(min, max), &time| (min.min(time), max.max(time)));
    min..max + 1
}

/// A chunk's rows by UTC day.
pub(crate) fn by_day(spec: &TableSpec, chunk: &Chunk) -> Result<Vec<(i64, RecordBatch)>> {
    let first = day_of(chunk.times.start);
    let Some(time) = spec.time.filter(|_| chunk.times.end > first.end) else {
        return Ok(vec![(first.start, chunk.batch.clone())]);
    };
    let (mut days, mut start) = (BTreeMap::<i64, Vec<u32>>::new(), 0);
    for run in times(&chunk.batch, time).chunk_by(|&a, &b| day_of(a) == day_of(b)) {
        days.entry(day_of(run[0]).start).or_default().extend(start..start + run.len() as u32);
        start += run.len() as u32;
    }
    let rows = |rows: Vec<u32>| match rows[rows.len() - 1] - rows[0] + 1 == rows.len() as u32 {
        true => Ok(chunk.batch.slice(rows[0] as usize, rows.len())),
        false => arrow::compute::take_record_batch(&chunk.batch, &arrow::array::UInt32Array::from(rows)),
    };
    days.into_iter().map(|(day, picked)| Ok((day, rows(picked)?))).collect()
}

/// The bytes of a batch's own rows. Its buffers may be larger, if they are shared.
pub fn size(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}
