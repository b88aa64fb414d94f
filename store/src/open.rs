//! Opens a data folder: takes its lock, checks the tables against it, and replays the log.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex};

use crate::archive::Archive;
use crate::catalog::{self, Catalog};
use crate::define::{define, record};
use crate::disk::{self, Disk, RealDisk};
use crate::error::At;
use crate::intake::Intake;
use crate::log::Log;
use crate::snapshot::Chunk;
use crate::store::{Shared, State};
use crate::table::conform;
use crate::time::Clock;
use crate::{Error, Result, Settings, Snapshot, Store, Table, TableSpec, bookmarks};

/// The folder of the log, in the data folder.
pub(crate) const LOG: &str = "log";

const LOCK: &str = "lock";

pub struct Options {
    pub folder: PathBuf,
    pub settings: Settings,
    /// The streams and views. A stored table that is not among them stays readable.
    pub tables: Vec<TableSpec>,
    /// Whether the log is kept until an [`crate::Outbox`] releases it.
    pub keeps_log: bool,
    pub clock: Clock,
    pub disk: Arc<dyn Disk>,
}

impl Options {
    pub fn new(folder: impl Into<PathBuf>, tables: Vec<TableSpec>) -> Self {
        Self {
            folder: folder.into(),
            settings: Settings::default(),
            tables,
            keeps_log: false,
            clock: Clock::system(),
            disk: Arc::new(RealDisk),
        }
    }
}

/// Creates the folder if need be, and locks it for as long as the returned file is open.
pub(crate) fn lock(disk: &(dyn Disk + 'static), folder: &Path) -> Result<(PathBuf, File)> {
    let folder = std::path::absolute(folder).at(folder)?;
    let log = folder.join(LOG);
    if let Some(existing) = log.ancestors().find(|above| above.exists()).filter(|&above| above != log) {
        disk.create_folder(&log)?;
        if existing != folder {
            // Tokens would mean little if every local user could read the archive.
            std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o750)).at(&folder)?;
        }
        disk.sync_names([log.as_path()], existing)?;
    }
    let path = folder.join(LOCK);
    let file = File::options().create(true).append(true).open(&path).at(&path)?;
    // A command that asks [`is_locked`] holds the lock for a moment.
    let tries = (0..20).map(|attempt| {
        std::thread::sleep(std::time::Duration::from_millis(attempt));
        file.try_lock()
    });
    match tries
        .into_iter()
        .find(|outcome| !matches!(outcome, Err(TryLockError::WouldBlock)))
        .unwrap_or(Err(TryLockError::WouldBlock))
    {
        Ok(()) => Ok((folder, file)),
        Err(TryLockError::WouldBlock) => Err(Error::Locked(folder)),
        Err(TryLockError::Error(error)) => Err(error).at(&path),
    }
}

/// Whether a process has the data folder open.
pub fn is_locked(folder: &Path) -> bool {
    File::open(folder.join(LOCK)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

impl Store {
    pub fn open(options: Options) -> Result<Self> {
        let Options { folder, settings, tables, keeps_log, clock, disk } = options;
        let (folder, lock) = lock(&*disk, &folder)?;
        let archive = Arc::new(Archive::open(disk.clone(), &folder, settings.archive.as_ref())?);
        let path = folder.join(catalog::FILE);
        if !(catalog::exists(&path) || (disk::list(&folder.join(LOG))?.is_empty() && archive.is_empty()?)) {
            return Err(Error::Damaged(format!(
                "{} is missing or empty, but there is stored data; run `weir rebuild-catalog`",
                path.display()
            )));
        }
        // A start that was cut short may have made the data folder, and not synced its name.
        if let Some(parent) = folder.parent().filter(|parent| !catalog::exists(&path) && parent.read_dir().is_ok()) {
            disk.sync(parent)?;
        }
        let mut catalog = Catalog::open(disk.clone(), &path)?;
        disk.sync(&folder)?;
        let mut snapshot = load(&catalog, archive.clone())?;
        let log = Log::open(disk, folder.join(LOG), catalog.flushed()?, |position, table, batch| {
            if table == bookmarks::TABLE {
                snapshot.set_bookmark(&batch);
            } else {
                let table = snapshot.table_mut(table)?;
                table.push(Chunk::new(&table.spec, conform(&batch, &table.spec.schema)?, position));
            }
            Ok(())
        })?;
        snapshot.position = log.last();
        define(&mut snapshot, tables).and_then(|changed| record(&mut catalog, &changed))?;

        let state = State {
            snapshot: Arc::new(snapshot),
            feed: None,
            feed_bytes: 0,
            thawed: Vec::new(),
            checkpoints: BTreeMap::new(),
            garbage: catalog.garbage()?.into_iter().map(|(path, place)| (path, place, Weak::new())).collect(),
            failure: None,
            flush_error: None,
            stopping: false,
        };
        let shared = Arc::new(Shared {
            rewriting: Mutex::new(()),
            flushing: Mutex::new(()),
            log: Mutex::new(log),
            catalog: Mutex::new(catalog),
            state: Mutex::new(state),
            changed: Condvar::new(),
            failed_commits: 0.into(),
            released: if keeps_log { 0 } else { u64::MAX }.into(),
            archive,
            folder,
            settings,
            clock,
            _lock: lock,
        });
        Ok(Self { intake: Arc::new(Intake::start(shared.clone())?), shared })
    }
}

/// The tables and files that the catalog lists.
pub(crate) fn load(catalog: &Catalog, archive: Arc<Archive>) -> Result<Snapshot> {
    let table = |(spec, horizon): (TableSpec, _)| (spec.name.clone(), Arc::new(Table { horizon, ..Table::new(spec) }));
    let (tables, bookmarks) = (catalog.tables()?.into_iter().map(table).collect(), bookmarks::load(catalog)?);
    let mut snapshot = Snapshot { position: 0, tables, archive, bookmarks };
    for file in catalog.files()? {
        snapshot.archive.store(file.place)?;
        Arc::make_mut(&mut snapshot.table_mut(&file.table)?.files).push(Arc::new(file));
    }
    Ok(snapshot)
}
