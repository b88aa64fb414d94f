//! Text files and numbers as people save them.

mod file;
mod non_finite;
mod number;

pub use file::{Error, TextFile, decode_text, has_extension, sibling};
pub use number::{is_non_finite, parse_number};
