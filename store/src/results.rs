//! The tables that jobs write.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::catalog::Edit;
use crate::parquet_file::Lineage;
use crate::time::{ALWAYS, iso};
use crate::{Error, Part, Result, Snapshot, Store, Table, TableKind, TableSpec, time_array, time_type, times};

/// The columns that say which period a row is from.
const PERIOD: [&str; 2] = ["period_start", "period_end"];

/// What a run's rows take the place of.
#[derive(Clone, Debug)]
pub struct Replacing {
    /// With a period, the rows of the periods that start within it. Otherwise all.
    pub period: Option<Range<i64>>,
    /// Drops the other periods too.
    pub reset: bool,
}

impl Store {
    /// Replaces rows of a job's table, whole or not at all, and returns how many it wrote. Runs must not overlap.
    pub fn write_result(
        &self,
        name: &str,
        Replacing { period, reset }: Replacing,
        given: &Schema,
        rows: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<u64> {
        let (shared, stored) = (&self.shared, self.snapshot().tables.get(name).cloned());
        if !reset {
            check_periods(&self.snapshot(), name, period.as_ref())?;
        }
        let is_kept = |start: i64| !reset && period.as_ref().is_some_and(|period| !period.contains(&start));
        let kept = stored
            .filter(|table| table.spec.time.is_some() && table.files.iter().any(|file| is_kept(file.times.start)));
        let schema = columns(given, period.is_some(), kept.as_ref().map(|table| &*table.spec.schema))?;
        let time = period.as_ref().and_then(|_| schema.index_of(PERIOD[0]).ok());
        let spec = TableSpec::new(name, TableKind::Result, schema.clone(), time);
        shared.check_space()?;
        let rows = rows.filter(|batch| batch.as_ref().map_or(true, |batch| batch.num_rows() > 0));
        let rows = rows.map(|batch| shared.check_space().and_then(|()| fit(&batch?, &schema, period.as_ref())));
        let staged = shared.archive.stage(
            &spec,
            Lineage { positions: 0..=0, sorted: true, written: shared.clock.now() },
            rows,
        )?;
        let new = shared
            .place(Some(staged).filter(|staged| period.is_none() || staged.file.rows > 0).into_iter().collect())?;

        let catalog = shared.catalog.lock();
        let stored = self.snapshot().tables.get(name).cloned();
        if stored.as_ref().is_some_and(|table| table.spec.kind != TableKind::Result) {
            return Err(Error::Mismatch(format!("`{name}` is a stored stream or view; give the job another name")));
        }
        let files = stored.map_or_default(|table| table.files.clone());
        let old: Vec<_> = files.iter().filter(|file| kept.is_none() || !is_kept(file.times.start)).cloned().collect();
        shared.swap(catalog, &old, &new, [Edit::Table(&spec)], |state| {
            state.edit().tables.insert(name.into(), Arc::new(Table { files, ..Table::new(spec.clone()) }));
        })?;
        Ok(new.iter().map(|file| file.rows).sum())
    }
}

/// Refuses a run that would drop stored periods, or take the place of a part of one.
fn check_periods(snapshot: &Snapshot, name: &str, period: Option<&Range<i64>>) -> Result<()> {
    let Some(table) =
        snapshot.table(name).ok().filter(|table| table.spec.kind == TableKind::Result && table.spec.time.is_some())
    else {
        return Ok(());
    };
    let refuse = |what: String| {
        Err(Error::Mismatch(format!("{what}; undo the change, or run the job with --reset to drop all periods")))
    };
    let Some(period) = period else {
        return if table.files.is_empty() {
            Ok(())
        } else {
            refuse("the table is kept by period, and the job no longer has one".into())
        };
    };
    let columns = PERIOD.map(|name| table.spec.schema.index_of(name)).into_iter().collect::<Result<Vec<_>, _>>()?;
    for edge in [period.start, period.end] {
        let Some(file) = table.files.iter().filter(|file| file.times.start < edge).max_by_key(|file| file.times.start)
        else {
            continue;
        };
        snapshot.read(table, Part::File(file), &columns, &ALWAYS.into(), |rows| match times(&rows, 1)[0] {
            end if end > edge => {
                refuse(format!("the stored period from {} to {} overlaps this one", iso(file.times.start), iso(end)))
            }
            _ => Ok(()),
        })?;
    }
    Ok(())
}

/// Columns that hold both the `given` rows and those that are `kept` from other periods.
fn columns(given: &Schema, has_period: bool, kept: Option<&Schema>) -> Result<SchemaRef> {
    let mut fields: Vec<(&str, DataType)> = Vec::new();
    let own = given.fields().iter().map(|field| (&**field.name(), field.data_type().clone()));
    for (name, kind) in own.chain(PERIOD.map(|name| (name, time_type())).into_iter().filter(|_| has_period)) {
        if fields.iter().any(|(earlier, _)| *earlier == name) {
            return Err(Error::Mismatch(format!("the table would have two columns `{name}`; rename one")));
        }
        fields.push((name, kind));
    }
    for old in kept.iter().flat_map(|schema| schema.fields()) {
        let Some((name, kind)) = fields.iter_mut().find(|(name, _)| name == old.name()) else {
            fields.push((old.name(), old.data_type().clone()));
            continue;
        };
        match (old.data_type(), &*kind) {
            (was, is) if was == is => {}
            (DataType::Null, _) | (DataType::Int64, DataType::Float64 | DataType::Utf8) => {}
            (was, DataType::Null) | (was @ DataType::Float64, DataType::Int64) => *kind = was.clone(),
            (DataType::Int32 | DataType::Float32 | DataType::Decimal128(..), DataType::Float64) => {}
            (DataType::Int32 | DataType::Decimal128(_, 0), DataType::Int64) => {}
            (was @ DataType::Timestamp(_, old_zone), DataType::Timestamp(_, zone))
                if old_zone.is_some() == zone.is_some() =>
            {
                *kind = was.clone()
            }
            (was @ DataType::Duration(_), DataType::Duration(_)) | (was @ DataType::Time64(_), DataType::Time64(_)) => {
                *kind = was.clone()
            }
            (was, is) => {
                let remedy = "cast it, or run the job with --reset to drop them";
                return Err(Error::Mismatch(format!(
                    "the column `{name}` is {is}, and {was} in other periods; {remedy}"
                )));
            }
        }
    }
    if fields.is_empty() {
        return Err(Error::Mismatch("the output is empty, without even the names of its columns".into()));
    }
    Ok(crate::schema(fields))
}

fn fit(batch: &RecordBatch, schema: &SchemaRef, period: Option<&Range<i64>>) -> Result<RecordBatch> {
    let column = |field: &Arc<Field>| match (batch.column_by_name(field.name()), period) {
        (Some(column), _) => arrow::compute::cast(column, field.data_type()),
        (None, Some(period)) if PERIOD.contains(&&**field.name()) => {
            Ok(time_array(vec![if field.name() == PERIOD[0] { period.start } else { period.end }; batch.num_rows()]))
        }
        (None, _) => Ok(new_null_array(field.data_type(), batch.num_rows())),
    };
    Ok(RecordBatch::try_new(schema.clone(), schema.fields().iter().map(column).collect::<Result<_, _>>()?)?)
}
