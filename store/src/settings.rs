//! The `[storage]` section of the configuration, and values that other sections share.

use serde::{Deserialize, Deserializer, Serialize, de};
use url::Url;

use crate::time::{MINUTE, Span};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `"s3://bucket/prefix"`. See [S3](operations.md#s3). Default: in the data folder.
    pub archive: Option<Url>,
    /// The longest that rows wait before they are written to Parquet. Default: `"1m"`.
    pub flush_every: Span,
    /// Writes are refused with less free space. Default: 5% of the disk, at most 512 MiB.
    pub min_free: Option<Bytes>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { archive: None, flush_every: Span(MINUTE), min_free: None }
    }
}

/// A size in the configuration, such as `"512MiB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub u64);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let size: bytesize::ByteSize = String::deserialize(deserializer)?.parse().map_err(de::Error::custom)?;
        Ok(Self(size.0))
    }
}

impl std::fmt::Display for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        bytesize::ByteSize(self.0).fmt(f)
    }
}

/// One value or a list of them, in the configuration.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "a text, or a list of texts")]
pub enum Names<T = String> {
    One(T),
    Many(Vec<T>),
}

impl<T> Names<T> {
    pub fn list(&self) -> &[T] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}
