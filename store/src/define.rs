//! Brings the stored definitions of tables in line with the configured ones, at a start or while running.

use std::sync::Arc;

use crate::catalog::{Catalog, Edit};
use crate::table::conform;
use crate::{Error, Result, Snapshot, Store, Table, TableKind, TableSpec};

impl Store {
    /// Says why [`Self::define`] would refuse, if it would.
    pub fn check_definitions(&self, specs: &[TableSpec]) -> Result<()> {
        let mut snapshot = Snapshot::clone(&self.snapshot());
        for (spec, stored) in specs.iter().filter_map(|spec| Some((spec, snapshot.tables.get(&spec.name)?))) {
            // Running views read their input's columns by place.
            if stored.spec.kind == TableKind::Stream && stored.rows() > 0 {
                spec.check_reads(&stored.spec)?;
                if !spec.schema.fields().starts_with(stored.spec.schema.fields()) {
                    let name = &spec.name;
                    return Err(Error::Mismatch(format!("while running, `{name}` can gain columns only at the end")));
                }
            }
        }
        define(&mut snapshot, specs.into()).map(drop)
    }

    /// Adds and changes streams and views, all or none. The streams that change must be [paused](Self::pause), and
    /// nothing may publish to views or rewrite them.
    pub fn define(&self, specs: Vec<TableSpec>) -> Result<()> {
        let (_log, mut catalog) = (self.shared.log.lock(), self.shared.catalog.lock());
        let mut state = self.shared.state.lock();
        let mut snapshot = Snapshot::clone(&state.snapshot);
        record(&mut catalog, &define(&mut snapshot, specs)?)?;
        state.snapshot = Arc::new(snapshot);
        drop(state);
        self.intake.follow_definitions()
    }
}

pub(crate) fn record(catalog: &mut Catalog, changed: &[TableSpec]) -> Result<()> {
    if changed.is_empty() { Ok(()) } else { catalog.commit(changed.iter().map(Edit::Table)) }
}

/// Returns those that the catalog must be told of.
pub(crate) fn define(snapshot: &mut Snapshot, specs: Vec<TableSpec>) -> Result<Vec<TableSpec>> {
    // A table that is no longer configured keeps all that it has.
    for table in snapshot.tables.values_mut().filter(|table| table.spec.retention.is_some()) {
        Arc::make_mut(&mut Arc::make_mut(table).spec).retention = None;
    }
    let mut changed = Vec::new();
    for spec in specs {
        let stored = snapshot.tables.remove(&spec.name);
        let mut table = stored.as_deref().cloned().unwrap_or_else(|| Table::new(spec.clone()));
        if (spec.kind, table.spec.kind) != (TableKind::View, TableKind::View) && table.rows() > 0 {
            spec.check_reads(&table.spec)?;
        } else if spec.schema != table.spec.schema {
            // A view's old rows go when it is rebuilt, which a new schema always causes.
            (table.chunks, table.sealed) = (Vec::new(), 0);
        }
        let same = |old: &TableSpec| {
            (old.kind, &old.schema, &old.key, old.time) == (spec.kind, &spec.schema, &spec.key, spec.time)
        };
        if stored.is_none_or(|stored| !same(&stored.spec)) {
            changed.push(spec.clone());
        }
        for chunk in &mut table.chunks {
            chunk.batch = conform(&chunk.batch, &spec.schema)?;
        }
        table.spec = Arc::new(spec);
        snapshot.tables.insert(table.spec.name.clone(), Arc::new(table));
    }
    Ok(changed)
}
