//! A view's partials as rows, so that they can be made where the input is, and merged elsewhere.
//!
//! Their counts and sums are whole numbers, and so can be taken back exactly. A view therefore reads its input and a table
//! of partials side by side: when raw rows follow their partials, the same commit adds the negative of those.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::DataType::{Int64, Utf8};
use arrow::datatypes::{Int64Type, SchemaRef};
use hashbrown::HashMap;
use weir_store::{TableKind, TableSpec, schema, time_array, time_type, times};

use crate::{Result, View, ViewInput};

static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let counts = ["member", "events", "total"].map(|name| (name, Int64));
    schema([("time", time_type()), ("edge", Utf8), ("definition", Utf8), ("cell", Utf8)].into_iter().chain(counts))
});

/// What some rows of one interval come to.
#[derive(Clone, Copy)]
pub struct Summand<'a> {
    /// What they count toward, such as an area. Without a `member`, it is why they are left out.
    pub cell: &'a str,
    /// A hash of who they are from, such as a vehicle. Members are counted once, and never taken back.
    pub member: Option<i64>,
    pub events: i64,
    pub total: i64,
}

/// Passes on the summand of each row of prepared input.
pub(crate) type Split = Box<dyn Fn(&RecordBatch, &[u32], &mut dyn FnMut(Summand)) -> Result<()> + Send + Sync>;

/// What a view has, whose partials can be rows.
pub struct Partials {
    /// The stream in which a hub keeps them.
    pub table: TableSpec,
    /// A fingerprint of those of its settings that they depend on.
    pub definition: String,
    pub(crate) split: Split,
}

impl Partials {
    pub(crate) fn new(view: &str, input: &TableSpec, definition: u64, split: Split) -> Self {
        let table = TableSpec::new(&format!("{view}_partials"), TableKind::Stream, SCHEMA.clone(), Some(0));
        let (table, definition) =
            (TableSpec { retention: input.retention, ..table }, format!("{:012x}", definition >> 16));
        Self { table, definition, split }
    }

    pub(crate) fn input(&self, lateness: i64) -> ViewInput {
        let columns = (0..SCHEMA.fields().len()).collect();
        ViewInput { table: self.table.name.clone(), columns, lateness, schema: SCHEMA.clone(), keys: 0 }
    }

    pub fn schema() -> SchemaRef {
        SCHEMA.clone()
    }

    /// A stream cannot have these very columns by chance, since a view reads its own as doubles.
    pub(crate) fn are(rows: &RecordBatch) -> bool {
        *rows.schema_ref() == *SCHEMA
    }

    /// Passes on those of `rows` that are of this `definition`.
    pub(crate) fn read(
        partials: &RecordBatch,
        rows: impl Iterator<Item = usize>,
        definition: &str,
        mut each: impl FnMut(i64, Summand),
    ) {
        let [definitions, cells] = [2, 3].map(|at| partials.column(at).as_string::<i32>());
        let [members, events, totals] = [4, 5, 6].map(|at| partials.column(at).as_primitive::<Int64Type>());
        for row in rows.filter(|&row| definitions.value(row) == definition) {
            let member = members.is_valid(row).then(|| members.value(row));
            each(
                times(partials, 0)[row],
                Summand { cell: cells.value(row), member, events: events.value(row), total: totals.value(row) },
            );
        }
    }
}

/// Summands, added up by interval, cell and member.
#[derive(Default)]
pub struct Sums(BTreeMap<i64, HashMap<String, Members>>);

/// The events and the total of each.
type Members = HashMap<Option<i64>, [i64; 2]>;

impl Sums {
    fn add(&mut self, start: i64, Summand { cell, member, events, total }: Summand) {
        let cell = self.0.entry(start).or_default().entry_ref(cell).or_default();
        let sum = cell.entry(member).or_default();
        *sum = [sum[0].wrapping_add(events), sum[1].wrapping_add(total)];
        if *sum == [0, 0] {
            cell.remove(&member);
        }
    }

    /// Adds prepared input of a view.
    pub fn add_input(&mut self, view: &View, input: &RecordBatch) -> Result<()> {
        let Some(partials) = &view.partials else { return Ok(()) };
        let mut groups = view.group(input).into_iter();
        groups.try_for_each(|(interval, rows)| {
            (partials.split)(input, &rows, &mut |summand| self.add(interval.start, summand))
        })
    }

    /// Adds rows of a view's stream.
    pub fn add_rows(&mut self, view: &View, rows: &RecordBatch) -> Result<()> {
        self.add_input(view, &view.inputs[0].prepare(&rows.project(&view.inputs[0].columns)?)?)
    }

    /// Adds those rows of a table of partials that are from this `edge`, and of this `definition`.
    pub fn add_partials(&mut self, partials: &RecordBatch, edge: &str, definition: &str) {
        let own = (0..partials.num_rows()).filter(|&row| partials.column(1).as_string::<i32>().value(row) == edge);
        Partials::read(partials, own, definition, |start, summand| self.add(start, summand));
    }

    /// As rows of a table of partials, times `sign`. Those of an interval are in no order.
    pub fn rows(&self, edge: &str, definition: &str, sign: i64) -> Result<RecordBatch> {
        let cells = self.0.iter().flat_map(|(start, cells)| cells.iter().map(move |(cell, sums)| (start, cell, sums)));
        let all = Vec::from_iter(
            cells.flat_map(|(start, cell, sums)| sums.iter().map(move |(member, sum)| (*start, cell, *member, sum))),
        );
        let same = |text: &str| Arc::new(StringArray::new_repeated(text, all.len()));
        let sum =
            |at: usize| Arc::new(Int64Array::from_iter_values(all.iter().map(|row| row.3[at].wrapping_mul(sign))));
        let columns: Vec<arrow::array::ArrayRef> = vec![
            time_array(Vec::from_iter(all.iter().map(|row| row.0))),
            same(edge),
            same(definition),
            Arc::new(StringArray::from_iter_values(all.iter().map(|row| row.1))),
            Arc::new(Int64Array::from_iter(all.iter().map(|row| row.2))),
            sum(0),
            sum(1),
        ];
        Ok(RecordBatch::try_new(SCHEMA.clone(), columns)?)
    }
}
