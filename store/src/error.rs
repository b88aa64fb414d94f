//! What can go wrong in the store, and whether trying again can help.

use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the data folder {} is in use by another Weir process", .0.display())]
    Locked(PathBuf),
    /// Nothing was stored, and the same write may succeed later.
    #[error("{0}")]
    Unavailable(String),
    /// The configuration does not fit what is stored.
    #[error("{0}")]
    Mismatch(String),
    #[error("{0}")]
    Damaged(String),
    #[error("{0}")]
    Failed(String),
    #[error("Weir is stopping")]
    Stopped,
}

macro_rules! failures {
    ($($source:ty => $variant:ident $context:literal),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::$variant(format!("{}: {error}", $context))
            }
        }
    )*};
}

failures!(
    arrow::error::ArrowError => Failed "cannot process rows",
    parquet::errors::ParquetError => Failed "Parquet",
    serde_json::Error => Damaged "unreadable metadata",
    object_store::Error => Unavailable "the archive"
);

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let full = error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull);
        (if full { Self::Unavailable } else { Self::Failed })(format!("the catalog: {error}"))
    }
}

/// Names the file in an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for std::io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        self.map_err(|error| match error.kind() {
            StorageFull | QuotaExceeded => Error::Unavailable(format!("the disk is full at {}", path.display())),
            _ => Error::Failed(format!("{}: {error}", path.display())),
        })
    }
}

/// Refuses what a newer Weir wrote.
pub(crate) fn check_version(what: impl std::fmt::Display, version: u32) -> Result<()> {
    if version > crate::FORMAT_VERSION {
        let known = crate::FORMAT_VERSION;
        return Err(Error::Mismatch(format!(
            "{what} has format {version}, and this Weir reads up to {known}; upgrade Weir"
        )));
    }
    Ok(())
}
