//! The file operations that durability rests on, behind a trait so that a test can cut the power.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::Result;
use crate::error::At;
use crate::parallel::all_at_once;

/// A change to the disk. None of them survives a power cut until it has been synced: a file's
/// bytes by `Sync` of the file, its name by `Sync` of its folder.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    Create(&'a Path),
    Write(&'a Path),
    Truncate(&'a Path),
    Sync(&'a Path),
    Rename(&'a Path, &'a Path),
    Remove(&'a Path),
    /// A transaction of the catalog, which SQLite makes atomic and durable.
    Commit,
}

/// Stands between the store and the operating system.
pub trait Disk: Send + Sync {
    /// Carries out a step by calling `act`.
    fn perform(&self, _step: Step, act: &mut dyn FnMut() -> io::Result<()>) -> io::Result<()> {
        act()
    }

    /// The free and the total bytes of the disk that holds `folder`.
    fn space(&self, folder: &Path) -> io::Result<(u64, u64)> {
        let disk = rustix::fs::statvfs(folder)?;
        Ok((disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize))
    }
}

pub struct RealDisk;

impl Disk for RealDisk {}

/// A new file, written from start to end.
pub(crate) struct NewFile {
    disk: std::sync::Arc<dyn Disk>,
    file: File,
    pub path: PathBuf,
}

impl NewFile {
    pub(crate) fn create(disk: &std::sync::Arc<dyn Disk>, path: PathBuf) -> Result<Self> {
        disk.perform(Step::Create(&path), &mut || File::create(&path).map(drop)).at(&path)?;
        let file = OpenOptions::new().append(true).open(&path).at(&path)?;
        Ok(Self { disk: disk.clone(), file, path })
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.disk.perform(Step::Sync(&self.path), &mut || self.file.sync_data())
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.disk.perform(Step::Write(&self.path), &mut || self.file.write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl dyn Disk {
    /// Syncs a file or a folder.
    pub(crate) fn sync(&self, path: &Path) -> Result<()> {
        self.perform(Step::Sync(path), &mut || File::open(path)?.sync_all()).at(path)
    }

    pub(crate) fn truncate(&self, path: &Path, length: u64) -> Result<()> {
        self.perform(Step::Truncate(path), &mut || OpenOptions::new().write(true).open(path)?.set_len(length)).at(path)
    }

    pub(crate) fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.perform(Step::Rename(from, to), &mut || fs::rename(from, to)).at(to)
    }

    /// Succeeds if the file is already gone.
    pub(crate) fn remove(&self, path: &Path) -> Result<()> {
        match self.perform(Step::Remove(path), &mut || fs::remove_file(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.at(path),
        }
    }

    /// Creates a folder and its parents. Their names still need a sync.
    pub(crate) fn create_folder(&self, path: &Path) -> Result<()> {
        if !path.is_dir() {
            path.parent().map_or(Ok(()), |parent| self.create_folder(parent))?;
            self.perform(Step::Create(path), &mut || fs::create_dir_all(path)).at(path)?;
        }
        Ok(())
    }

    /// Syncs every folder from each file's own up to `root`.
    pub(crate) fn sync_names<'a>(&self, files: impl IntoIterator<Item = &'a Path>, root: &Path) -> Result<()> {
        let above = files.into_iter().flat_map(|file| file.ancestors().skip(1).take_while(|up| up.starts_with(root)));
        all_at_once(&Vec::from_iter(BTreeSet::from_iter(above)), |folder| self.sync(folder))
    }
}

/// A folder's entries in order of name; none if it does not exist.
pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.at(folder)?;
    paths.sort();
    Ok(paths)
}
