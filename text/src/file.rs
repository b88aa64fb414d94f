//! Files that the user names.

use std::io::Read;
use std::path::{Path, PathBuf};

/// A file that the user named cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {reason}", path.display())]
pub struct Error {
    path: PathBuf,
    reason: String,
}

impl Error {
    pub fn new(path: &Path, reason: impl ToString) -> Self {
        Self { path: path.into(), reason: reason.to_string() }
    }
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// The file of the same name with another extension. Old tools write that in capitals.
pub fn sibling(path: &Path, extension: &str) -> PathBuf {
    let own = path.with_extension(extension);
    Some(path.with_extension(extension.to_uppercase())).filter(|path| !own.exists() && path.exists()).unwrap_or(own)
}

/// UTF-8 as it is, or UTF-16 by its byte order mark, as UTF-8 without the mark.
pub fn decode_text(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// A file's text, with the path that errors about it should name.
#[derive(Debug)]
pub struct TextFile {
    pub path: PathBuf,
    pub text: String,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = String::from_utf8(Self::bytes(path)?).map_err(|error| {
            let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
            Error::new(path, format!("line {line} is not UTF-8; save the file as UTF-8"))
        })?;
        Ok(Self { path: path.into(), text })
    }

    /// For a format whose free text, in whatever encoding, does not count.
    pub fn read_lossily(path: &Path) -> Result<Self, Error> {
        Ok(Self { path: path.into(), text: String::from_utf8_lossy_owned(Self::bytes(path)?) })
    }

    /// The text of a [`sibling`] such as a `.prj`, if there is one.
    pub fn beside(path: &Path, extension: &str) -> Result<Option<String>, Error> {
        let path = sibling(path, extension);
        path.is_file().then(|| Ok(Self::read_lossily(&path)?.text)).transpose()
    }

    fn bytes(path: &Path) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| decode_text(file).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|error| Error::new(path, error))
    }

    pub fn error(&self, reason: impl ToString) -> Error {
        Error::new(&self.path, reason)
    }
}
