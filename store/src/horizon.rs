//! Retention. How far it has gone in a table is also kept in the archive, as
//! `_retention/<table>`: without that, a rebuilt catalog would let views be recomputed from nothing.

use std::io::Write;
use std::sync::Arc;

use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use crate::archive::Archive;
use crate::catalog::Edit;
use crate::disk::NewFile;
use crate::error::At;
use crate::time::{day_of, iso};
use crate::{DataFile, Error, Place, Result, Store};

const FOLDER: &str = "_retention";

impl Store {
    /// Removes a table's UTC days that end by `before`, and says whether there were any.
    pub fn expire(&self, name: &str, before: i64) -> Result<bool> {
        let end = |file: &Arc<DataFile>| day_of(file.times.start).end;
        let table = self.snapshot().table(name)?.clone();
        let Some(last) = table.files.iter().map(end).filter(|&end| end <= before).max() else { return Ok(false) };
        let horizon = table.horizon.map_or(last, |known| known.max(last));
        if table.horizon != Some(horizon) {
            self.shared.archive.record_horizon(name, horizon)?;
        }
        let _views = self.shared.rewriting.lock();
        let (catalog, snapshot) = (self.shared.catalog.lock(), self.snapshot());
        let old: Vec<_> = snapshot.table(name)?.files.iter().filter(|file| end(file) <= last).cloned().collect();
        self.shared.swap(catalog, &old, &[], [Edit::Horizon(name, horizon)], |state| {
            if let Ok(table) = state.edit().table_mut(name) {
                table.horizon = Some(horizon);
            }
        })?;
        Ok(true)
    }
}

impl Archive {
    pub(crate) fn record_horizon(&self, table: &str, horizon: i64) -> Result<()> {
        let (name, text) = (format!("{FOLDER}/{table}"), iso(horizon));
        if self.has_remote() {
            self.wait(self.store(Place::Remote)?.put(&name.as_str().into(), text.clone().into()))?;
        }
        let (mut file, path) = (NewFile::create(&self.disk, self.staging.join(FOLDER))?, self.folder.join(name));
        file.write_all(text.as_bytes()).and_then(|()| file.sync()).at(&file.path)?;
        self.disk.create_folder(&self.folder.join(FOLDER))?;
        self.disk.rename(&file.path, &path)?;
        self.disk.sync_names([path.as_path()], &self.folder)
    }

    /// The recorded horizons, in ascending order for each table.
    pub(crate) fn horizons(&self) -> Result<Vec<(String, i64)>> {
        let mut horizons = Vec::new();
        for store in [Place::Local, Place::Remote].into_iter().filter_map(|place| self.store(place).ok()) {
            for marker in self.wait(store.list(Some(&FOLDER.into())).try_collect::<Vec<_>>())? {
                let text = self.wait(async { store.get(&marker.location).await?.bytes().await })?;
                let time = chrono::DateTime::parse_from_rfc3339(&String::from_utf8_lossy(&text));
                let time = time
                    .map_err(|_| Error::Damaged(format!("{} in the archive does not hold a time", marker.location)))?;
                horizons.push((marker.location.filename().unwrap_or_default().into(), time.timestamp_micros()));
            }
        }
        horizons.sort();
        Ok(horizons)
    }
}
