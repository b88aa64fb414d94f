//! Loads each file of a folder once it has stopped changing. If it grows later its new records follow, and if it
//! changes otherwise, all of them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use weir_text::has_extension;

use super::place::{Place, read};
use super::{blocking, note, recall};
use crate::connection::Context;
use crate::decode::RecordCounts;
use crate::inlet::Patience;
use crate::{Document, Failure, Format, Framing, Result, ftp};

/// A file that is being written may pause for this long.
const QUIET: Duration = Duration::from_secs(1);
/// Or for this long within a line.
const QUIET_IN_LINE: Duration = Duration::from_secs(10);
/// Files that are not finished, or that only describe another.
const IGNORED: [&str; 7] = ["tmp", "part", "filepart", "crdownload", "prj", "xml", "tfw"];
const NOTE: &str = "folder";
/// Increases with each release whose decoders accept other records than before, and so count them differently.
const DECODER_VERSION: u32 = 1;

/// A file's length, and when it was last written. This is a stored format.
pub(crate) type Stamp = (u64, i64, i64);

/// This is a stored format.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Loaded {
    stamp: Stamp,
    /// Where it ended, if that was with a line, and how many rows and rejects it had up to there.
    done: Option<(Place, usize, usize)>,
    /// The [`DECODER_VERSION`] that counted `done`.
    #[serde(default)]
    decoder_version: u32,
}

#[derive(Clone, Default)]
pub(super) struct Folder {
    /// By name. `None` until the note has been read.
    loaded: Option<BTreeMap<String, Loaded>>,
    /// The others, each with when it was first seen as it is.
    waiting: BTreeMap<String, (Stamp, Instant)>,
}

pub(crate) fn is_wanted(name: &str) -> bool {
    !name.starts_with(['.', '~']) && !IGNORED.iter().any(|end| has_extension(name.as_ref(), end))
}

fn list(folder: &Path) -> Result<BTreeMap<String, Stamp>> {
    let mut files = BTreeMap::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str()).filter(|name| is_wanted(name));
        // A link could lead anywhere.
        let about = path.symlink_metadata().ok().filter(|it| it.is_file());
        files.extend(
            name.zip(about).map(|(name, about)| (name.into(), (about.len(), about.mtime(), about.mtime_nsec()))),
        );
    }
    Ok(files)
}

pub(super) enum Opened<'a> {
    Local(&'a Path),
    Ftp(Box<ftp::Session<'a>>),
}

impl Opened<'_> {
    async fn list(&mut self) -> Result<BTreeMap<String, Stamp>, Failure> {
        match self {
            Self::Local(path) => Ok(tokio::task::block_in_place(|| list(path))?),
            Self::Ftp(session) => session.list().await,
        }
    }

    /// `None` if it is no longer of that `length`.
    async fn open(&mut self, context: &Context, name: &str, length: u64) -> Result<Option<File>, Failure> {
        match self {
            Self::Local(path) => Ok(Some(tokio::fs::File::open(path.join(name)).await?.into_std().await)),
            Self::Ftp(session) => session.download(name, length, context.inlet.store.folder()).await,
        }
    }
}

impl Folder {
    /// How long until the next of the files that are waiting may be read.
    pub(super) fn next_look(&self) -> Option<Duration> {
        let left = self
            .waiting
            .values()
            .flat_map(|(_, since)| [QUIET, QUIET_IN_LINE].map(|it| it.checked_sub(since.elapsed())));
        left.flatten().min().map(|left| left.max(QUIET))
    }

    pub(super) async fn scan(&mut self, context: &Context, mut shelf: Opened<'_>) -> Result<(), Failure> {
        let loaded = match &mut self.loaded {
            Some(loaded) => loaded,
            None => self.loaded.insert(recall(context, NOTE).await?.unwrap_or_default()),
        };
        let (stop, listed_at) = (&context.inlet.stop, Instant::now());
        let Some(present) = stop.run_until_cancelled(shelf.list()).await.transpose()? else { return Ok(()) };
        let fresh = present.iter().filter(|(name, stamp)| loaded.get(*name).is_none_or(|it| it.stamp != **stamp)).map(
            |(name, &stamp)| {
                (
                    name.clone(),
                    self.waiting.get(name).copied().filter(|it| it.0 == stamp).unwrap_or((stamp, Instant::now())),
                )
            },
        );
        self.waiting = fresh.collect();
        let (mut outcome, mut unnoted, mut noted_at) = (Ok(()), false, Instant::now());
        let due = Vec::from_iter(self.waiting.iter().filter(|(_, (_, since))| listed_at >= *since + QUIET));
        for (name, &(stamp, since)) in due.into_iter().take_while(|_| !stop.is_cancelled()) {
            let before = Loaded { stamp, ..loaded.get(name).copied().unwrap_or_default() };
            let after = async {
                let file = stop.run_until_cancelled(shelf.open(context, name, stamp.0)).await.transpose()?;
                let Some(file) = file.flatten() else { return Ok(None) };
                Ok::<_, Failure>(load(context, file, name, before, listed_at >= since + QUIET_IN_LINE).await?)
            };
            match after.await {
                Ok(None) => {}
                Ok(Some(after)) => (unnoted, _) = (true, loaded.insert(name.clone(), after)),
                // One that cannot be opened holds up no other.
                Err(failure) => outcome = Err(failure.within(name)),
            }
            if unnoted && noted_at.elapsed() >= QUIET {
                note(context, NOTE, loaded).await?;
                (unnoted, noted_at) = (false, Instant::now());
            }
        }
        self.waiting.retain(|name, (stamp, _)| loaded.get(name).is_none_or(|it| it.stamp != *stamp));
        if unnoted {
            loaded.retain(|name, _| present.contains_key(name));
            note(context, NOTE, loaded).await?;
        }
        outcome
    }
}

/// Reads as much as the file's stamp says. `None` if that may end within a line, unless it `is_settled`. A file that
/// cannot be read as a whole is a reject.
async fn load(context: &Context, file: File, name: &str, before: Loaded, is_settled: bool) -> Result<Option<Loaded>> {
    let (inlet, plan, length) = (context.inlet.clone(), context.plan.clone(), before.stamp.0);
    let is_packed = has_extension(name.as_ref(), "gz");
    let unpacked = if is_packed { Path::new(name).with_extension("") } else { name.into() };
    let stem = unpacked.file_stem().unwrap_or_default().to_owned();
    let outcome = blocking(move || {
        let format = plan.reading.format;
        let ends_well = is_packed || matches!(read(&file, length.saturating_sub(1), 1)?[..], [b'\n' | b'\r' | 0]);
        // The other formats show by themselves when they are cut short.
        if !ends_well && !is_settled && format.is_text() && format != Format::Json {
            return Ok(Ok(None));
        }
        let open_document = |length: u64, skipped: RecordCounts| {
            (&file).rewind()?;
            let mut bytes: Box<dyn Read> = Box::new(file.try_clone()?.take(length));
            if is_packed {
                bytes = Box::new(flate2::read::MultiGzDecoder::new(bytes));
            }
            if format.is_text() {
                bytes = Box::new(weir_text::decode_text(bytes));
            }
            let document = Document::new(plan.clone(), bytes, inlet.store.clock().now());
            std::io::Result::Ok(document.resume_live_file(stem.as_encoded_bytes(), skipped))
        };
        let skipped = match before.done.filter(|it| it.0.is_in(&file)) {
            None => RecordCounts::default(),
            Some((_, rows, rejects)) if before.decoder_version == DECODER_VERSION => RecordCounts { rows, rejects },
            Some((place, ..)) => {
                let mut stored_part = open_document(place.offset, RecordCounts::default())?;
                if let Some(fault) = stored_part.find_map(Result::err) {
                    return Ok(Err(fault));
                }
                stored_part.get_record_counts()
            }
        };
        let place = Place::at(&file, length)?;
        let mut document = open_document(length, skipped)?;
        for decoded in &mut document {
            let decoded = match decoded {
                Ok(decoded) => decoded,
                Err(fault) => return Ok(Err(fault)),
            };
            tokio::runtime::Handle::current().block_on(inlet.store_all(decoded, Patience::Wait))?;
            if inlet.stop.is_cancelled() {
                return Err(weir_store::Error::Stopped.into());
            }
        }
        let RecordCounts { rows, rejects } = document.get_record_counts();
        let done = (ends_well && format.is_text()).then_some((place, rows, rejects));
        Ok(Ok(Some(Loaded { done, decoder_version: DECODER_VERSION, ..before })))
    });
    let fault = match outcome.await? {
        Ok(loaded) => return Ok(loaded),
        Err(fault) => fault,
    };
    let mut delivery = context.delivery(Framing::File);
    delivery.decoder.reject(&format!("the file cannot be read: {fault}"), name.as_bytes());
    delivery.hand_over().await?.stored().await.map(|_| Some(before))
}
