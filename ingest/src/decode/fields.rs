//! Splits a CSV record into fields.
//!
//! This is stricter than CSV libraries: a quoted field must close just before a delimiter or a
//! line end. Otherwise one stray quote would swallow the records after it.

use std::ops::Range;

use super::line_length;

#[derive(Default)]
pub(super) struct Fields {
    ranges: Vec<Range<usize>>,
    /// The fields of a record with quotes, which the ranges then refer to.
    unquoted: Vec<u8>,
    has_quotes: bool,
}

impl Fields {
    pub(super) fn len(&self) -> usize {
        self.ranges.len()
    }

    pub(super) fn has_quotes(&self) -> bool {
        self.has_quotes
    }

    /// A field of the record last split from `input`, without padding.
    #[inline]
    pub(super) fn get<'a>(&'a self, input: &'a [u8], at: usize) -> &'a [u8] {
        let range = self.ranges[at].clone();
        if self.has_quotes { &self.unquoted[range] } else { &input[range] }.trim_ascii()
    }

    pub(super) fn iter<'a>(&'a self, input: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        (0..self.len()).map(move |at| self.get(input, at))
    }

    /// Splits the first record, and returns its length. `None` if a quote is not properly closed.
    #[inline]
    pub(super) fn split(&mut self, input: &[u8], delimiter: u8, multiline: bool) -> Option<usize> {
        self.ranges.clear();
        self.has_quotes = false;
        let mut start = 0;
        for base in (0..input.len()).step_by(8) {
            let mut marks = special_bytes(&input[base..], delimiter);
            while marks != 0 {
                let at = base + marks.trailing_zeros() as usize / 8;
                marks &= marks - 1;
                match input[at] {
                    byte if byte == delimiter => {
                        self.ranges.push(start..at);
                        start = at + 1;
                    }
                    b'\n' | b'\r' => {
                        self.ranges.push(start..at);
                        return Some(at);
                    }
                    b'"' => {
                        return self
                            .split_quoted(if multiline { input } else { &input[..line_length(input)] }, delimiter);
                    }
                    _ => {}
                }
            }
        }
        self.ranges.push(start..input.len());
        Some(input.len())
    }

    fn split_quoted(&mut self, input: &[u8], delimiter: u8) -> Option<usize> {
        self.ranges.clear();
        self.unquoted.clear();
        self.has_quotes = true;
        let padding = |at: usize| input[at..].iter().take_while(|&&byte| byte == b' ').count();
        let mut at = 0;
        loop {
            let start = self.unquoted.len();
            at += padding(at);
            if input.get(at) == Some(&b'"') {
                // Each turn takes the text up to a quote; a doubled quote stands for itself.
                while input.get(at) == Some(&b'"') {
                    let length = memchr::memchr(b'"', &input[at + 1..])?;
                    let doubled = input.get(at + length + 2) == Some(&b'"');
                    self.unquoted.extend_from_slice(&input[at + 1..at + 1 + length + usize::from(doubled)]);
                    at += length + 2;
                }
                at += padding(at);
            } else {
                let length = memchr::memchr3(delimiter, b'\n', b'\r', &input[at..]).unwrap_or(input.len() - at);
                self.unquoted.extend_from_slice(&input[at..at + length]);
                at += length;
            }
            self.ranges.push(start..self.unquoted.len());
            match input.get(at) {
                None | Some(b'\n' | b'\r') => return Some(at),
                Some(&byte) if byte == delimiter => at += 1,
                Some(_) => return None,
            }
        }
    }
}

/// Sets the top bit of each of the first eight bytes that is the delimiter or below `#`, which
/// takes in line ends and quotes.
#[inline(always)]
fn special_bytes(input: &[u8], delimiter: u8) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let word = u64::from_le_bytes(input.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [u8::MAX; 8];
        padded[..input.len()].copy_from_slice(input);
        padded
    }));
    let below = |word: u64, limit: u64| !(((word & (ONES * 0x7f)) + ONES * (0x80 - limit)) | word) & (ONES * 0x80);
    below(word ^ (ONES * u64::from(delimiter)), 1) | below(word, u64::from(b'#'))
}
