//! Rebuilds a lost catalog from the footers of the archive's files and from the log.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryStreamExt;

use crate::archive::Archive;
use crate::catalog::{self, Catalog, Edit};
use crate::log::{self, Log};
use crate::open::{LOG, lock};
use crate::parquet_file::Lineage;
use crate::snapshot::{Chunk, by_day};
use crate::table::conform;
use crate::time::day_of;
use crate::{DataFile, Error, Options, Position, Result, TableKind, TableSpec};

/// Returns the number of files in the new catalog. Views are computed again at the next start,
/// except where retention has removed their input.
pub fn rebuild_catalog(options: Options) -> Result<usize> {
    let Options { folder, settings, tables, clock, disk, .. } = options;
    let (folder, _lock) = lock(&*disk, &folder)?;
    let path = folder.join(catalog::FILE);
    if catalog::exists(&path) {
        return Err(Error::Mismatch(format!("{} exists; if it is damaged, move it away first", path.display())));
    }
    let archive = Arc::new(Archive::open(disk.clone(), &folder, settings.archive.as_ref())?);
    let mut found = Vec::new();
    for (path, place, bytes) in archive.wait(archive.list().try_collect::<Vec<_>>())? {
        found.push(archive.describe(&path, place, bytes)?);
    }
    found.sort_by_key(|(file, _)| (file.written, file.rows, file.sorted));
    let mut specs: BTreeMap<String, TableSpec> =
        found.iter().map(|(_, spec)| (spec.name.clone(), spec.clone())).collect();
    for spec in tables {
        // The stored columns stand until the next start has checked the configured ones against them.
        let stored = specs.entry(spec.name.clone()).or_insert_with(|| spec.clone());
        if spec.check_reads(stored).is_ok() {
            *stored = spec;
        }
    }
    let mut days = BTreeMap::<(String, i64), Vec<DataFile>>::new();
    let mut garbage = Vec::new();
    for (file, spec) in found.into_iter().rev() {
        let live = days.entry((file.table.clone(), day_of(file.times.start).start)).or_default();
        if live.iter().any(|newer| supersedes(spec.kind, newer, &file)) { garbage.push(file) } else { live.push(file) }
    }

    // A flush may have been cut short between two days, so the log is matched day by day.
    let archived = |files: &Vec<DataFile>| files.iter().map(|file| *file.positions.end()).max().unwrap_or(0);
    let newest = days.values().map(archived).max().unwrap_or(0);
    let before_log = log::segments(&folder.join(LOG))?.first().map_or(newest, |(_, first)| first - 1);
    let mut unflushed = BTreeMap::<(String, i64), (Position, Vec<_>)>::new();
    let log = Log::open(disk.clone(), folder.join(LOG), before_log, |position, table, batch| {
        if table == crate::bookmarks::TABLE {
            return Ok(());
        }
        let unknown = || Error::Mismatch(format!("the log holds rows of `{table}`, which is not in the configuration"));
        let spec = specs.get(table).ok_or_else(unknown)?;
        for (day, rows) in by_day(spec, &Chunk::new(spec, conform(&batch, &spec.schema)?, position))? {
            if days.get(&(table.into(), day)).map_or(0, archived) < position {
                unflushed.entry((table.into(), day)).or_insert((position, Vec::new())).1.push(rows);
            }
        }
        Ok(())
    })?;
    let flushed = log.last().max(newest);
    let mut files: Vec<DataFile> = days.into_values().flatten().collect();
    for ((table, _), (first, rows)) in unflushed {
        let lineage = Lineage { positions: first..=flushed, sorted: false, written: clock.now() };
        let staged = archive.stage(&specs[&table], lineage, rows.into_iter().map(Ok))?;
        disk.sync(&staged.path.0)?;
        archive.admit(std::slice::from_ref(&staged))?;
        files.push(staged.file.clone());
    }

    let partial = archive.staging.join(catalog::FILE);
    let mut catalog = Catalog::open(disk.clone(), &partial)?;
    let edits =
        specs.values().map(Edit::Table).chain(files.iter().map(Edit::Add)).chain(garbage.iter().map(Edit::Announce));
    let horizons = archive.horizons()?;
    let horizons = horizons.iter().map(|(table, horizon)| Edit::Horizon(table, *horizon));
    catalog.commit(edits.chain(horizons).chain([Edit::Flushed(flushed)]))?;
    drop(catalog);
    disk.remove(&folder.join(format!("{}-wal", catalog::FILE)))?;
    disk.rename(&partial, &path)?;
    disk.sync(&folder)?;
    Ok(files.len())
}

/// Whether `newer` holds the rows of `older`, which was replaced but not yet deleted.
fn supersedes(kind: TableKind, newer: &DataFile, older: &DataFile) -> bool {
    let covered = newer.positions.contains(older.positions.start()) && newer.positions.contains(older.positions.end());
    let spanned = newer.times.start <= older.times.start && older.times.end <= newer.times.end;
    match kind {
        TableKind::Stream => covered && spanned && newer.rows >= older.rows,
        TableKind::View => (covered || newer.written > older.written) && spanned,
        TableKind::Result => newer.times == older.times,
    }
}
