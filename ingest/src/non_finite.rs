//! NaN and infinity where a parser or a cast would fail on them.

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::{CastOptions, cast, cast_with_options, nullif};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use weir_text::is_non_finite;

/// Casts `values`, and fails on one that does not fit. Unless `target` is text, NaN and infinity in any spelling are null.
pub fn cast_finite(values: &ArrayRef, target: &DataType) -> Result<ArrayRef, ArrowError> {
    let finite = match values.data_type() {
        _ if target.is_string() => values.clone(),
        source if source.is_string() => {
            let texts = cast(values, &DataType::Utf8)?;
            let is_null = |text: &str| is_non_finite(text.trim().as_bytes());
            nullif(&texts, &BooleanArray::from_unary(texts.as_string::<i32>(), is_null))?
        }
        _ => weir_store::nullify_non_finite(values),
    };
    cast_with_options(&finite, target, &CastOptions { safe: false, ..CastOptions::default() })
}

/// Writes `token` as a string, which JSON and line protocol spell alike.
pub(crate) fn quote_token(token: &[u8], output: &mut Vec<u8>) {
    output.extend([b"\"", token, b"\""].concat());
}

/// Rewrites each bare NaN or infinity that stands for a value in `json`. `None` if there is none.
pub fn replace_json_tokens(json: &[u8], write: impl Fn(&[u8], &mut Vec<u8>)) -> Option<Vec<u8>> {
    replace_tokens(json, 0, b":,[", b",]}", write)
}

/// Quotes each bare NaN or infinity among the field values of a line of line protocol. `None` if there is none.
pub(crate) fn quote_line_protocol_tokens(line: &[u8]) -> Option<Vec<u8>> {
    let line = line.trim_ascii_start();
    let fields_start = memchr::memchr_iter(b' ', line).find(|&index| line[index - 1] != b'\\')?;
    replace_tokens(line, fields_start, b"=", b",", quote_token)
}

/// From `index` on and outside strings, a value follows one of `openers`, and ends at white space or one of `closers`.
fn replace_tokens(
    input: &[u8],
    mut index: usize,
    openers: &[u8],
    closers: &[u8],
    write: impl Fn(&[u8], &mut Vec<u8>),
) -> Option<Vec<u8>> {
    let (mut output, mut copied, mut is_in_string) = (Vec::new(), 0, false);
    while let Some(&byte) = input.get(index) {
        index += 1 + usize::from(byte == b'\\');
        is_in_string ^= byte == b'"';
        if is_in_string || !openers.contains(&byte) {
            continue;
        }
        let value = input[index..].trim_ascii_start();
        let is_end =
            |byte: &u8| byte.is_ascii_whitespace() || *byte == b'"' || closers.contains(byte) || openers.contains(byte);
        let token = &value[..value.iter().position(is_end).unwrap_or(value.len())];
        if is_non_finite(token) {
            let start = input.len() - value.len();
            output.extend_from_slice(&input[copied..start]);
            write(token, &mut output);
            copied = start + token.len();
            index = copied;
        }
    }
    (copied > 0).then(|| [&output, &input[copied..]].concat())
}
