//! Reads the lines that are added to a file, also when it is rotated or begun anew.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tokio::task::block_in_place;

use super::place::{Place, read};
use super::{note, recall};
use crate::connection::Context;
use crate::delivery::Delivery;
use crate::{Error, Framing, MAX_RECORD, Result};

const NOTE: &str = "tail";

pub(super) struct Tail {
    file: File,
    delivery: Delivery,
    place: Place,
}

/// Stores what is new. `open` is left empty after an error, so that the next call starts from the note.
pub(super) async fn follow(context: &Context, path: &Path, open: &mut Option<Tail>) -> Result<()> {
    if let Some(mut tail) = open.take().filter(|tail| block_in_place(|| tail.place.is_in(&tail.file))) {
        let is_replaced = tail.is_replaced(path);
        tail.catch_up(context, false).await?;
        if !is_replaced {
            *open = Some(tail);
            return Ok(());
        }
    }
    let (noted, file) = (recall::<Place>(context, NOTE).await?, block_in_place(|| open_lines(context, path))?);
    let goes_on = noted.filter(|place| block_in_place(|| place.is_in(&file)));
    if let Some((place, former)) =
        noted.filter(|_| goes_on.is_none()).and_then(|it| Some((it, block_in_place(|| rotated(path, it))?)))
    {
        // Its writer may go on with it until the new one has begun.
        let is_finished = file.metadata()?.len() > 0;
        Tail::new(context, path, former, Some(place))?.catch_up(context, is_finished).await?;
        if !is_finished || context.inlet.stop.is_cancelled() {
            return Ok(());
        }
    }
    let mut tail = Tail::new(context, path, file, goes_on)?;
    tail.catch_up(context, false).await?;
    *open = Some(tail);
    Ok(())
}

fn open_lines(context: &Context, path: &Path) -> Result<File> {
    let refusal =
        || Error::Input("only a plain file of UTF-8 lines can be followed; name a folder for any other".into());
    (path.metadata()?.is_file() && context.plan.reading.format.is_text()).ok_or_else(refusal)?;
    let file = File::open(path)?;
    // That is gzip, or UTF-16.
    if matches!(read(&file, 0, 2)?[..], [0x1f, 0x8b] | [0xff, 0xfe] | [0xfe, 0xff]) { Err(refusal()) } else { Ok(file) }
}

/// The file beside `path`, with a name that starts alike, that has been read up to `place`.
fn rotated(path: &Path, place: Place) -> Option<File> {
    let stem = path.file_stem()?.as_encoded_bytes();
    let alike = path.parent()?.read_dir().ok()?.flatten().filter(|entry| {
        entry.file_name().as_encoded_bytes().starts_with(stem) && entry.file_type().is_ok_and(|kind| kind.is_file())
    });
    let same = alike.filter_map(|entry| File::open(entry.path()).ok()).filter(|file| place.is_in(file));
    same.max_by_key(|file| file.metadata().and_then(|about| about.modified()).ok())
}

impl Tail {
    fn new(context: &Context, path: &Path, file: File, place: Option<Place>) -> Result<Self> {
        let (mut delivery, place) = (context.delivery(Framing::Lines), place.map_or_else(|| Place::at(&file, 0), Ok)?);
        delivery.decoder.restart(path.file_stem().unwrap_or_default().as_encoded_bytes());
        // The decoder must see the header, and whatever stands before it. As records, those lines have been stored.
        let start = block_in_place(|| read(&file, 0, place.offset.min(MAX_RECORD as u64)))?;
        for line in start.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            delivery.decoder.feed(line, false, context.inlet.store.clock().now());
            let decoded = delivery.decoder.take()?;
            if decoded.rows.num_rows() > 0 || decoded.filtered > 0 {
                break;
            }
        }
        delivery.decoder.reset_row_order();
        Ok(Self { file, delivery, place })
    }

    fn is_replaced(&self, path: &Path) -> bool {
        let identity = |about: std::io::Result<std::fs::Metadata>| about.ok().map(|it| (it.dev(), it.ino()));
        identity(path.metadata()).is_some_and(|new| Some(new) != identity(self.file.metadata()))
    }

    /// A last line without an end counts only in a file that `is_finished`.
    async fn catch_up(&mut self, context: &Context, is_finished: bool) -> Result<()> {
        let most = 4 * context.plan.longest_record();
        loop {
            let bytes = block_in_place(|| read(&self.file, self.place.offset, most as u64))?;
            let is_stopping = context.inlet.stop.is_cancelled();
            let used =
                if is_stopping { 0 } else { self.delivery.decode(&bytes, is_finished && bytes.len() < most).await? };
            if used == 0 && !self.delivery.decoder.has_pending_rows() {
                return Ok(());
            }
            self.place = block_in_place(|| Place::at(&self.file, self.place.offset + used as u64))?;
            // Rows with a repeated local time wait for the rest of the file, and the offset is not saved past them.
            self.delivery.send().await?;
            if used == 0 || !self.delivery.decoder.has_pending_rows() {
                self.delivery.hand_over().await?.stored().await?;
                note(context, NOTE, &self.place).await?;
            }
        }
    }
}
