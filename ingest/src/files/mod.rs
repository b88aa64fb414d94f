//! Follows a file that grows, or a folder where files arrive, here or on an FTP server.
//!
//! How far it has read is noted only once those rows are stored. So after a crash some are read again, as repeats.

mod folder;
mod place;
mod tail;

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::connection::Context;
use crate::{Failure, Result, ftp};
pub(crate) use folder::{Stamp, is_wanted};

/// Where the files are.
#[derive(Clone)]
pub(crate) enum Shelf {
    Local(PathBuf),
    Ftp(Box<ftp::Folder>),
}

#[derive(Clone)]
pub(crate) struct Files {
    shelf: Shelf,
    pub every: Duration,
    folder: folder::Folder,
}

impl Files {
    pub(crate) fn new(shelf: Shelf, every: Duration) -> Self {
        Self { shelf, every, folder: folder::Folder::default() }
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.shelf, Shelf::Local(_))
    }

    pub(crate) async fn run(&mut self, context: &Context) -> Result<(), Failure> {
        let mut tail = None;
        loop {
            let (outcome, what) = match &mut self.shelf {
                Shelf::Local(path) if path.is_dir() => {
                    (self.folder.scan(context, folder::Opened::Local(path)).await, name_of(path))
                }
                Shelf::Local(path) => (tail::follow(context, path, &mut tail).await.map_err(Into::into), name_of(path)),
                Shelf::Ftp(remote) => {
                    let what = format!("from {}", remote.host());
                    let Some(session) = context.inlet.stop.run_until_cancelled(remote.open()).await else {
                        return Ok(());
                    };
                    (async { self.folder.scan(context, folder::Opened::Ftp(Box::new(session?))).await }.await, what)
                }
            };
            outcome.map_err(|failure| failure.within(format!("cannot read {what}")))?;
            context.works();
            if !context.rest(self.folder.next_look().map_or(self.every, |soon| soon.min(self.every))).await {
                return Ok(());
            }
        }
    }
}

/// Problems can be read by those who may not see the configuration, and so have no whole path.
pub(crate) fn name_of(path: &std::path::Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

/// Each of a source's addresses has files of its own.
fn note_name(context: &Context, kind: &str) -> String {
    let fallback = if context.place > 0 { format!("/{}", context.place) } else { String::new() };
    context.note_name(kind) + &fallback
}

async fn recall<T: DeserializeOwned>(context: &Context, kind: &str) -> Result<Option<T>> {
    let (store, name) = (context.inlet.store.clone(), note_name(context, kind));
    let note = blocking(move || Ok(store.note(&name)?)).await?;
    Ok(note.map(|note| serde_json::from_str(&note)).transpose().map_err(weir_store::Error::from)?)
}

async fn note(context: &Context, kind: &str, progress: &impl Serialize) -> Result<()> {
    let (store, name) = (context.inlet.store.clone(), note_name(context, kind));
    let text = serde_json::to_string(progress).map_err(weir_store::Error::from)?;
    blocking(move || Ok(store.set_note(&name, &text)?)).await
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| weir_store::Error::Stopped)?
}
