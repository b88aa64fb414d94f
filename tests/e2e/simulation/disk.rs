//! A disk that can lose power. It works on real files, remembers what was never synced, and at a
//! power cut takes back a random part of that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use rand::RngExt;
use weir_store::disk::{Disk, Step};

use super::Random;

/// A change of a folder that has not been synced.
enum Naming {
    Added(PathBuf),
    Removed(PathBuf, Vec<u8>),
}

pub(super) struct State {
    random: Random,
    /// How many bytes are safe, of each file that has others.
    synced: BTreeMap<PathBuf, u64>,
    namings: Vec<Naming>,
    /// The steps until the process dies.
    pub fuse: Option<u32>,
    pub dead: bool,
    /// Writes fail for lack of space, after writing something.
    pub full: bool,
}

pub(super) struct FlakyDisk {
    pub state: Mutex<State>,
    /// Syncs of these paths do nothing, as if the code had left them out.
    skips_sync: fn(&Path) -> bool,
}

impl FlakyDisk {
    pub(super) fn new(random: Random, skips_sync: fn(&Path) -> bool) -> Self {
        let state =
            State { random, synced: BTreeMap::new(), namings: Vec::new(), fuse: None, dead: false, full: false };
        Self { state: Mutex::new(state), skips_sync }
    }
}

impl State {
    pub(super) fn cut_power(&mut self) {
        for (path, safe) in std::mem::take(&mut self.synced) {
            let Ok(mut bytes) = fs::read(&path) else { continue };
            let lost = self.random.random_range(safe as usize..=bytes.len());
            // The end may be missing, or the length may have reached the disk before the contents.
            if self.random.random() {
                bytes.truncate(lost)
            } else {
                bytes[safe as usize..lost].fill(0)
            }
            fs::write(path, bytes).unwrap();
        }
        for naming in std::mem::take(&mut self.namings).into_iter().rev().filter(|_| self.random.random()) {
            let _ = match naming {
                Naming::Added(path) => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
                Naming::Removed(path, bytes) => fs::write(path, bytes),
            };
        }
    }
}

impl Disk for FlakyDisk {
    fn perform(&self, step: Step, act: &mut dyn FnMut() -> io::Result<()>) -> io::Result<()> {
        let state = &mut *self.state.lock().unwrap();
        let died = || Err(io::Error::other("the process died"));
        if state.dead {
            return died();
        }
        state.fuse = state.fuse.map(|steps| steps.saturating_sub(1));
        state.dead = state.fuse == Some(0);
        // The step in which it dies may or may not happen.
        if state.dead && state.random.random() {
            return died();
        }
        match step {
            Step::Commit => act()?,
            Step::Create(path) => {
                act()?;
                state.namings.push(Naming::Added(path.into()));
            }
            Step::Write(path) => {
                state.synced.entry(path.into()).or_insert(path.metadata()?.len());
                act()?;
                if state.full {
                    return Err(io::ErrorKind::StorageFull.into());
                }
            }
            Step::Truncate(path) => {
                act()?;
                let length = path.metadata()?.len();
                state.synced.entry(path.into()).and_modify(|safe| *safe = length.min(*safe));
            }
            Step::Sync(path) if (self.skips_sync)(path) => {}
            Step::Sync(path) => {
                state.synced.remove(path);
                state.namings.retain(|(Naming::Added(name) | Naming::Removed(name, _))| name.parent() != Some(path));
            }
            Step::Rename(from, to) => {
                act()?;
                let safe = state.synced.remove(from);
                state.synced.extend(safe.map(|safe| (to.into(), safe)));
                state.namings.push(Naming::Added(to.into()));
            }
            Step::Remove(path) => {
                let mut bytes = fs::read(path)?;
                act()?;
                bytes.truncate(state.synced.remove(path).map_or(bytes.len(), |safe| safe as usize));
                state.namings.push(Naming::Removed(path.into(), bytes));
            }
        }
        if state.dead { died() } else { Ok(()) }
    }
}
