//! Finds where a JSON record ends when no parser can: it is broken, or too long to hold.

/// The parser's limit of nesting.
const MAX_DEPTH: u64 = 200;

/// Follows strings and brackets from a record's first byte, across any number of pieces.
#[derive(Default)]
pub(super) struct Extent {
    /// The record is an element of an array, so a comma or bracket may follow it.
    in_array: bool,
    /// It ends with its line at the latest.
    one_line: bool,
    /// From this depth on, an object at the start of a line is the next record.
    unindented_depth: u64,
    depth: u64,
    /// One bit per open bracket, innermost lowest, set for an array.
    arrays: u128,
    in_string: bool,
    escaped: bool,
    /// The last byte outside strings and white space, and the last byte of all.
    last_token: u8,
    last_byte: u8,
}

impl Extent {
    pub(super) fn new(in_array: bool, one_line: bool) -> Self {
        Self { in_array, one_line, ..Self::default() }
    }

    /// For a record whose brackets may be balanced, so that its own objects may start a line.
    pub(super) fn allow_unindented(self) -> Self {
        Self { unindented_depth: MAX_DEPTH, ..self }
    }

    /// How much of the next piece belongs to the record, if it ends there.
    pub(super) fn end(&mut self, piece: &[u8]) -> Option<usize> {
        for (at, &byte) in piece.iter().enumerate() {
            let (started, new_line) =
                (self.last_token != 0, matches!(std::mem::replace(&mut self.last_byte, byte), b'\n' | b'\r'));
            match byte {
                b'\n' | b'\r' if self.one_line || self.depth == 0 => return Some(at),
                b'\n' | b'\r' => self.in_string = false,
                _ if self.in_string => {
                    self.in_string = self.escaped || byte != b'"';
                    self.escaped = !self.escaped && byte == b'\\';
                }
                b' ' | b'\t' => {}
                b',' | b']' | b'{' if started && self.depth == 0 && self.in_array => return Some(at),
                // An object at the start of a line, or where no value can stand, is the next record.
                b'{' if self.depth > 0
                    && (new_line && self.depth >= self.unindented_depth
                        || self.last_token != b':' && self.arrays & 1 == 0) =>
                {
                    return Some(at);
                }
                _ => {
                    (self.last_token, self.in_string, self.escaped) = (byte.max(1), byte == b'"', false);
                    if matches!(byte, b'{' | b'[') {
                        (self.depth, self.arrays) = (self.depth + 1, self.arrays << 1 | u128::from(byte == b'['));
                    } else if matches!(byte, b'}' | b']') && self.depth > 0 {
                        (self.depth, self.arrays) = (self.depth - 1, self.arrays >> 1);
                        if self.depth == 0 {
                            return Some(at + 1);
                        }
                    }
                }
            }
        }
        None
    }
}
