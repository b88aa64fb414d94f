//! CSV: mapped by name under a header, and by position without one.

use super::fields::Fields;
use super::rows::Rows;
use super::{Framing, line_length};
use crate::MAX_RECORD;
use crate::rejects::Problem;

pub(crate) const DELIMITERS: [u8; 4] = *b",;\t|";

/// Whether a line holds only empty fields, as a spreadsheet writes an empty row.
pub(super) fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| byte.is_ascii_whitespace() || b",;|\"\x1a".contains(byte))
}

/// A heading, without what does not tell it from another.
pub(crate) fn plain(name: &str) -> String {
    name.trim_matches(['\u{feff}', '\u{a0}', '#', ' ']).to_lowercase().replace([' ', '-'], "_")
}

pub(super) struct Csv {
    fields: Fields,
    delimiter: u8,
    /// The field of each declared column.
    positions: Vec<usize>,
    /// The number of fields in the header, if there was one.
    header: Option<usize>,
    /// A header that does not fit the stream, and its width. Records of that width are refused.
    pub bad_header: Option<(Problem, usize)>,
    /// A header or a row has been read.
    settled: bool,
}

impl Csv {
    pub(super) fn new(columns: usize) -> Self {
        let positions = (0..columns).collect();
        Self { fields: Fields::default(), delimiter: b',', positions, header: None, bad_header: None, settled: false }
    }

    pub(super) fn restart(&mut self) {
        self.positions.iter_mut().enumerate().for_each(|(column, field)| *field = column);
        (self.delimiter, self.header, self.bad_header, self.settled) = (b',', None, None, false);
    }

    /// The number of fields in a row.
    fn width(&self) -> usize {
        self.header.unwrap_or(self.positions.len())
    }

    fn set_delimiter(&mut self, delimiter: u8, rows: &mut Rows) {
        (self.delimiter, rows.decimal_comma) = (delimiter, delimiter == b';' && self.width() > 1);
    }

    /// Reads the record at the start of `input`, and returns its length. `None` if it is too long.
    #[inline]
    pub(super) fn record(&mut self, input: &[u8], framing: Framing, rows: &mut Rows) -> Option<usize> {
        let multiline = framing != Framing::Lines;
        let mut length = self.fields.split(input, self.delimiter, multiline);
        // With decimal commas, a line of semicolons may have a row's width by commas too.
        let doubt = |length: usize| {
            self.fields.len() != self.positions.len() || !self.settled && input[..length].contains(&b';')
        };
        if self.header.is_none() && length.is_none_or(doubt) {
            self.choose_delimiter(input, framing, rows);
            length = self.fields.split(input, self.delimiter, multiline);
        }
        if let Some(whole) = length.filter(|_| multiline && self.fields.has_quotes())
            && self.swallows_a_row(&input[..whole], rows)
        {
            length = None;
        }
        let outcome = match length {
            Some(length) if length > MAX_RECORD => Err(Box::new("a quoted field is too long".into())),
            Some(_) => self.row(input, rows),
            None => Err(Box::new("a quoted field is not closed".into())),
        };
        match outcome {
            Ok(()) => {
                rows.commit(&input[..length.unwrap_or_default()]);
                self.settled = true;
                self.bad_header = None;
                length.map(|length| (length + 1).min(input.len()))
            }
            Err(problem) => self.not_a_row(*problem, input, length, framing, rows),
        }
    }

    /// Whether the first line of `record` has a row's width and a later one is a row by itself,
    /// so that two stray quotes joined them.
    fn swallows_a_row(&mut self, record: &[u8], rows: &mut Rows) -> bool {
        let first = &record[..line_length(record)];
        let width = 1 + first.iter().filter(|&&byte| byte == self.delimiter).count();
        if first.len() == record.len() || width != self.width() {
            return false;
        }
        let mut later = record.split(|byte| matches!(byte, b'\n' | b'\r')).skip(1);
        let found = later.any(|line| {
            let is_row = self.fields.split(line, self.delimiter, false).is_some() && self.row(line, rows).is_ok();
            rows.roll_back();
            is_row
        });
        self.fields.split(record, self.delimiter, true);
        found
    }

    /// Takes a delimiter that gives a good row, or failing that, a row's width.
    fn choose_delimiter(&mut self, input: &[u8], framing: Framing, rows: &mut Rows) {
        let mut merit = |delimiter: u8| {
            let fits = self.fields.split(input, delimiter, framing != Framing::Lines).is_some()
                && self.fields.len() == self.positions.len();
            self.set_delimiter(delimiter, rows);
            let good = fits && self.row(input, rows).is_ok();
            rows.roll_back();
            (good && delimiter == b';', good, fits)
        };
        let best = DELIMITERS.into_iter().rev().max_by_key(|&delimiter| merit(delimiter)).unwrap_or(b',');
        self.set_delimiter(best, rows);
    }

    #[inline]
    fn row(&mut self, input: &[u8], rows: &mut Rows) -> Result<(), Box<Problem>> {
        let (found, expected) = (self.fields.len(), self.width());
        if let Some((problem, _)) = self.bad_header.as_ref().filter(|(_, width)| found == *width || found != expected) {
            return Err(Box::new(problem.clone()));
        }
        let only_trailing = || {
            self.header.is_some() && found > expected && self.fields.iter(input).skip(expected).all(<[u8]>::is_empty)
        };
        if found != expected && !only_trailing() {
            let basis = if self.header.is_some() { "the header has" } else { "the stream declares" };
            return Err(Box::new(format!("the record has {found} fields, and {basis} {expected}").into()));
        }
        // Only where every column is text can a header pass for a row.
        if !self.settled
            && (0..expected).all(|column| rows.is_text(column))
            && self.named(input, rows).iter().any(|it| !it.is_empty())
        {
            return Err(Box::new("a header".into()));
        }
        self.positions
            .iter()
            .enumerate()
            .try_for_each(|(column, &field)| rows.set(column, self.fields.get(input, field)))?;
        rows.supply()
    }

    /// Deals with an empty row, a header or a bad record.
    #[cold]
    fn not_a_row(
        &mut self,
        problem: Problem,
        input: &[u8],
        length: Option<usize>,
        framing: Framing,
        rows: &mut Rows,
    ) -> Option<usize> {
        rows.roll_back();
        let line = &input[..line_length(input)];
        if line.len() > MAX_RECORD {
            return None;
        }
        // Lines that a quote joined stay together only if they make a record of the right shape.
        let whole = length.filter(|&length| length <= MAX_RECORD && self.fields.len() == self.width());
        let record = &input[..whole.unwrap_or(line.len())];
        if !is_blank(record) && !self.read_header(line, framing, rows) {
            rows.reject(self.bad_header.clone().map_or(problem, |(problem, _)| problem), record);
        }
        Some(record.len())
    }

    /// Says whether `line` is a usable header, and takes it as the header if it looks like one.
    fn read_header(&mut self, line: &[u8], framing: Framing, rows: &mut Rows) -> bool {
        let score = |delimiter: u8| {
            self.fields.split(line, delimiter, false)?;
            Some((
                self.named(line, rows).iter().filter(|fields| !fields.is_empty()).count(),
                self.fields.len(),
                delimiter,
            ))
        };
        let best = DELIMITERS.into_iter().rev().filter_map(score).max_by_key(|&(known, width, _)| (known, width));
        let Some((known, width, delimiter)) = best else { return false };
        self.fields.split(line, delimiter, false);
        let named = self.named(line, rows);
        if named.iter().all(|fields| fields.len() == 1) {
            self.positions = named.concat();
            (self.header, self.bad_header, self.settled) = (Some(width), None, true);
            self.set_delimiter(delimiter, rows);
            return true;
        }
        let is_word =
            |field: &[u8]| field.first().is_some_and(|first| !first.is_ascii_digit() && !b"-+.".contains(first));
        let words = width >= named.len().max(2) && self.fields.iter(line).all(is_word);
        let first = !self.settled && (self.bad_header.is_none() || known > 0);
        let likely = 2 * known >= named.len().max(3) || framing == Framing::File && (known > 0 || words);
        // Amid a live feed, one known word is more likely a stray message than a new header.
        let enough = if self.settled && framing != Framing::File { 2 } else { 1 };
        if (words && known >= enough) || (first && likely) {
            let columns = |count: fn(usize) -> bool| rows.spell((0..named.len()).filter(|&at| count(named[at].len())));
            let what = match columns(|count| count == 0) {
                missing if missing.is_empty() => {
                    format!("the header has {} more than once", columns(|count| count > 1))
                }
                missing => format!("the header lacks {missing}, which the stream declares"),
            };
            self.bad_header = Some((Problem::found(what, &line[..line.len().min(300)]), width));
        }
        false
    }

    /// For each declared column, the fields that spell its name.
    fn named(&self, input: &[u8], rows: &Rows) -> Vec<Vec<usize>> {
        let headings: Vec<String> =
            self.fields.iter(input).map(|field| plain(&String::from_utf8_lossy(field))).collect();
        let spelled = |name: String| (0..headings.len()).filter(|&at| headings[at] == name).collect();
        rows.plan.names.iter().map(|name| spelled(plain(name))).collect()
    }
}
