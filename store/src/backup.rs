//! Backups. A backup is a complete data folder with every file local and an empty log.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::archive::{self, Archive};
use crate::catalog::{self, Catalog, Edit};
use crate::disk::{self, Disk, NewFile, RealDisk};
use crate::error::At;
use crate::open::{LOG, lock};
use crate::{DataFile, Error, Place, Result, Store};

/// The catalog's name until the files are complete, so that half a backup is not taken for one.
const PARTIAL: &str = "catalog.partial";

impl Store {
    /// Copies everything acknowledged so far into a new folder, while writes go on. Returns the
    /// number of files.
    pub fn backup(&self, target: &Path) -> Result<usize> {
        let shared = &self.shared;
        let (target, _lock) = claim(target)?;
        let (pinned, thawed) = {
            // The views must not become durable past the flush, or they would reflect rows that the backup lacks.
            let _views = shared.rewriting.lock();
            self.flush()?;
            let catalog = shared.catalog.lock();
            catalog.copy_to(&target.join(PARTIAL))?;
            let state = shared.state.lock();
            (state.snapshot.clone(), state.thawed.clone())
        };
        let copied = fill(&target, |file| shared.archive.fetch(file));
        drop((pinned, thawed));
        copied
    }
}

/// Copies a backup into an empty data folder, and returns the number of files.
pub fn restore(backup: &Path, folder: &Path) -> Result<usize> {
    let source = backup.join(catalog::FILE);
    if !source.exists() {
        return Err(Error::Mismatch(format!(
            "{} is not a complete backup: it has no {}",
            backup.display(),
            catalog::FILE
        )));
    }
    if !disk::list(&backup.join(LOG))?.is_empty() {
        return Err(Error::Mismatch(format!(
            "{} is a data folder in use, not a backup; run `weir backup` on it",
            backup.display()
        )));
    }
    let (folder, _lock) = claim(folder)?;
    std::fs::write(folder.join(PARTIAL), std::fs::read(&source).at(&source)?).at(&folder)?;
    fill(&folder, |file| {
        let path = backup.join(archive::FOLDER).join(&file.path);
        Ok(std::fs::read(&path).at(&path)?.into())
    })
}

fn claim(folder: &Path) -> Result<(PathBuf, std::fs::File)> {
    if !disk::list(folder)?.is_empty() {
        return Err(Error::Mismatch(format!(
            "{} is not empty, and nothing is overwritten; move it or name a new folder",
            folder.display()
        )));
    }
    lock(&RealDisk, folder)
}

/// Copies in the files that the folder's partial catalog lists, and then gives that its name.
fn fill(folder: &Path, fetch: impl Fn(&DataFile) -> Result<bytes::Bytes>) -> Result<usize> {
    let disk: Arc<dyn Disk> = Arc::new(RealDisk);
    let partial = folder.join(PARTIAL);
    let mut catalog = Catalog::open(disk.clone(), &partial)?;
    let (files, mut paths) = (catalog.files()?, Vec::new());
    for file in &files {
        let (bytes, path) = (fetch(file)?, folder.join(archive::FOLDER).join(&file.path));
        if bytes.len() as u64 != file.bytes {
            return Err(Error::Damaged(format!(
                "{} has {} bytes, not the {} that were written",
                file.path,
                bytes.len(),
                file.bytes
            )));
        }
        path.parent().map_or(Ok(()), |day| disk.create_folder(day))?;
        let mut copy = NewFile::create(&disk, path.clone())?;
        copy.write_all(&bytes).and_then(|()| copy.sync()).at(&path)?;
        paths.push(path);
    }
    disk.sync_names(paths.iter().map(PathBuf::as_path), folder)?;
    let archive = Archive::open(disk.clone(), folder, None)?;
    for (table, horizon) in catalog.tables()? {
        horizon.map_or(Ok(()), |horizon| archive.record_horizon(&table.name, horizon))?;
    }
    let local: Vec<_> = files.iter().map(|file| DataFile { place: Place::Local, ..file.clone() }).collect();
    catalog.commit(files.iter().map(Edit::Retire).chain(local.iter().map(Edit::Add)))?;
    // The original's garbage is not the copy's to delete.
    let garbage = catalog.garbage()?;
    catalog.commit(garbage.iter().map(|(path, place)| Edit::Deleted(path, *place)))?;
    drop(catalog);
    disk.sync(&partial)?;
    disk.rename(&partial, &folder.join(catalog::FILE))?;
    disk.sync(folder)?;
    Ok(files.len())
}
