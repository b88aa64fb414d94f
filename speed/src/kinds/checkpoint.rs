//! A kind's state as bytes: a version, and then the value in the postcard format.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

const VERSION: u8 = 1;

pub(super) fn write(state: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = start();
    postcard::to_extend(state, &mut bytes)
        .map_err(|error| Error::Damaged(format!("a checkpoint cannot be written: {error}")))?;
    Ok(bytes)
}

/// Bytes after the value are left alone, so the start of a state can be read by itself.
pub(super) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(body(bytes)?).map_err(|_| cut_short())
}

/// Reads a value, and the extension that follows it if any bytes do.
pub(super) fn read_extended<T: DeserializeOwned, E: DeserializeOwned>(bytes: &[u8]) -> Result<(T, Option<E>)> {
    let (value, rest) = postcard::take_from_bytes(body(bytes)?).map_err(|_| cut_short())?;
    let extension = (!rest.is_empty()).then(|| postcard::from_bytes(rest)).transpose().map_err(|_| cut_short())?;
    Ok((value, extension))
}

/// What follows the version.
pub(super) fn body(bytes: &[u8]) -> Result<&[u8]> {
    bytes
        .strip_prefix(&[VERSION])
        .ok_or_else(|| Error::Mismatch("a checkpoint was written by a newer Weir; upgrade Weir".into()))
}

pub(super) fn cut_short() -> Error {
    Error::Damaged("a checkpoint in the catalog is cut short".into())
}

pub(super) fn start() -> Vec<u8> {
    vec![VERSION]
}
