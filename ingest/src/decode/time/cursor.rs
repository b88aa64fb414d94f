//! Scanning of digits and separators.

use crate::decode::number::digits;

/// The input that remains to be parsed.
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub(super) fn skip(&mut self, marks: &[u8]) -> bool {
        let found = self.0.first().is_some_and(|next| marks.iter().any(|mark| mark == next));
        self.0 = &self.0[usize::from(found)..];
        found
    }

    #[inline]
    pub(super) fn number(&mut self, most_digits: usize) -> Option<i64> {
        let (value, used) = <i64 as atoi::FromRadix10>::from_radix_10(&self.0[..self.0.len().min(most_digits)]);
        self.0 = &self.0[used..];
        (used > 0).then_some(value)
    }

    pub(super) fn run(&mut self) -> &'a [u8] {
        self.take_while(u8::is_ascii_digit)
    }

    #[inline]
    pub(super) fn take_while(&mut self, predicate: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|byte| predicate(byte)).count());
        taken
    }
}

/// The first `digit_count` digits of a decimal fraction, padded with zeros, as an integer.
#[inline]
pub(super) fn scale_fraction(fraction: &[u8], digit_count: usize) -> i64 {
    let leading = &fraction[..fraction.len().min(digit_count)];
    digits(leading).map_or(0, |value| value * 10i64.pow((digit_count - leading.len()) as u32))
}
