//! Readers that follow tables by their cursors, as sinks do, and outlive the process.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;
use weir_store::{Result, RowHasher, times};

use super::{Node, ensure};

/// For each table, the time and a hash of each row.
pub(super) struct Copies(BTreeMap<String, BTreeSet<(i64, u64)>>);

fn marks(rows: &RecordBatch) -> Result<Vec<(i64, u64)>> {
    let (schema, time) = (rows.schema(), rows.schema().index_of("time")?);
    let hashes = RowHasher::all(rows, (0..rows.num_columns()).filter(|&at| schema.field(at).name() != "layer"))?;
    Ok(times(rows, time).iter().copied().zip(hashes).collect())
}

impl Copies {
    pub(super) fn of<'a>(tables: impl Iterator<Item = &'a str>) -> Self {
        Self(tables.map(|table| (table.into(), BTreeSet::new())).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn follow(&self, node: &Node) -> Result<()> {
        node.speed.follow(&self.0.keys().map(|table| (table.clone(), table.clone())).collect())
    }

    /// Says whether anything was due.
    pub(super) fn read(&mut self, node: &Node, enough: usize) -> Result<bool> {
        let mut has_read = false;
        node.speed.step()?;
        for (table, copy) in &mut self.0 {
            let Some(due) = node.speed.cursors.take(table, enough)? else { continue };
            if let Some(times) = due.times.filter(|_| due.is_revision) {
                copy.retain(|(time, _)| !times.contains(time));
            }
            due.rows.iter().try_for_each(|rows| marks(rows).map(|marks| copy.extend(marks)))?;
            node.speed.cursors.confirm(table);
            has_read = true;
        }
        if enough.is_multiple_of(2) {
            node.speed.cursors.save()?;
        }
        Ok(has_read)
    }

    pub(super) fn check(&self, node: &Node, is_import: bool) -> Result<()> {
        self.0.iter().try_for_each(|(table, copy)| {
            let expected = BTreeSet::from_iter(if is_import { Vec::new() } else { marks(&node.table(table)?)? });
            ensure(*copy == expected, || format!("the copy of {table} differs in {:?}", copy ^ &expected))
        })
    }
}
