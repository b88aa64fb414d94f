//! How far a file has been read, in a way that tells whether it is still the same up to there.

use std::fs::File;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// This many bytes at the start, and before the offset, stand for all.
const SAMPLE: u64 = 4096;

/// This is a stored format.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    pub offset: u64,
    hash: u64,
}

/// Fewer than `most` at the end of the file. This blocks, as does all here.
pub(super) fn read(file: &File, offset: u64, most: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; most.min(file.metadata()?.len().saturating_sub(offset)) as usize];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}

impl Place {
    pub(super) fn at(file: &File, offset: u64) -> std::io::Result<Self> {
        let length = offset.min(SAMPLE);
        Ok(Self { offset, hash: xxh3_64(&[read(file, 0, length)?, read(file, offset - length, length)?].concat()) })
    }

    pub(super) fn is_in(self, file: &File) -> bool {
        Self::at(file, self.offset).is_ok_and(|own| own == self)
    }
}
