//! JSON objects: alone, one per line, or in an array. Members are matched to columns by name,
//! and nested ones by their path, with dots between the names. An array's elements are named from 0.

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::json_extent::Extent;
use super::rows::Rows;
use super::{Framing, line_length};
use crate::MAX_RECORD;
use crate::non_finite::{quote_token, replace_json_tokens};
use crate::rejects::Problem;

pub(super) struct Json {
    names: Vec<Box<[u8]>>,
    /// For each column, the number of the last record that set it.
    set_by: Vec<u64>,
    records: u64,
    pub in_array: bool,
    has_strangers: bool,
    /// The path of the member being read.
    path: Vec<u8>,
    /// The members of the last good record: the bytes before each value, and its column. A feed's
    /// records are mostly spelled alike, and comparing these bytes is quicker than parsing them.
    layout: Vec<(Range<usize>, Option<usize>)>,
    /// That record, and where its last value ends.
    example: Vec<u8>,
    last_end: usize,
    /// The columns that it lacked.
    absent: Vec<usize>,
}

impl Json {
    pub(super) fn new(names: &[String]) -> Self {
        let names: Vec<_> = names.iter().map(|name| name.as_bytes().into()).collect();
        Self {
            set_by: vec![0; names.len()],
            names,
            records: 0,
            in_array: false,
            has_strangers: false,
            path: Vec::new(),
            layout: Vec::new(),
            example: Vec::new(),
            last_end: 0,
            absent: Vec::new(),
        }
    }

    /// Reads the record or punctuation at the start of `input`, and returns its length. `None` if
    /// it is too long.
    #[inline]
    pub(super) fn record(&mut self, input: &[u8], framing: Framing, rows: &mut Rows) -> Option<usize> {
        self.punctuation(input).or_else(|| self.whole(input, framing, rows))
    }

    /// The length of what stands between records, if `input` starts with that.
    #[inline]
    pub(super) fn punctuation(&mut self, input: &[u8]) -> Option<usize> {
        match input[0] {
            b' ' | b'\t' | b',' => {}
            bracket @ (b'[' | b']') => self.in_array = bracket == b'[',
            _ => return None,
        }
        Some(1)
    }

    /// As [`Self::record`], where a record is known to start.
    #[inline]
    pub(super) fn whole(&mut self, input: &[u8], framing: Framing, rows: &mut Rows) -> Option<usize> {
        if let Some(length) = self.like_the_last(input, rows).filter(|&length| length <= MAX_RECORD) {
            rows.commit(&input[..length]);
            return Some(length);
        }
        let parsed = self.parse_record(input, None, framing, rows).or_else(|why| {
            let (quoted, length) = self.quote_non_finite(input, framing).ok_or(why)?;
            self.parse_record(&quoted, Some(&input[..length]), framing, rows)
        });
        parsed.unwrap_or_else(|why| self.broken(input, framing, &why, rows))
    }

    /// Reads a record of any layout, as [`Self::record`] does, or returns why it is not valid JSON. `original` is the
    /// record as it was received, if `input` is a rewritten copy.
    fn parse_record(
        &mut self,
        input: &[u8],
        original: Option<&[u8]>,
        framing: Framing,
        rows: &mut Rows,
    ) -> Result<Option<usize>, String> {
        rows.roll_back();
        self.example.clear();
        let mut parser = Jiter::new(input).with_allow_inf_nan();
        let outcome = self.object(&mut parser, rows);
        let parsed = &input[..parser.current_index().min(input.len())];
        let record = original.unwrap_or(parsed);
        match check_extent(outcome, parsed, framing)? {
            _ if record.len() > MAX_RECORD => return Ok(None),
            None => {
                rows.commit(record);
                self.example.extend_from_slice(parsed);
                self.has_strangers |= self.layout.iter().any(|(_, column)| column.is_none());
            }
            Some(problem) => rows.reject(*problem, record),
        }
        Ok(Some(record.len()))
    }

    /// The record at the start of `input` with each bare NaN or infinity as a string, and its original length.
    /// `None` if it has no such token.
    #[cold]
    pub(super) fn quote_non_finite(&self, input: &[u8], framing: Framing) -> Option<(Vec<u8>, usize)> {
        let length = self.extent(framing).allow_unindented().end(input)?;
        Some((replace_json_tokens(&input[..length], quote_token)?, length))
    }

    /// Reads a good record that has the last one's layout, and returns its length.
    #[inline]
    fn like_the_last(&self, input: &[u8], rows: &mut Rows) -> Option<usize> {
        let mut rest = input;
        for (before, column) in &self.layout {
            rest = strip(rest, self.example.get(before.clone())?)?;
            // A value after white space, or a nested one, might run past the end of the line.
            if rest.first().is_none_or(|first| first.is_ascii_whitespace() || matches!(first, b'{' | b'[')) {
                return None;
            }
            let mut parser = Jiter::new(rest);
            match *column {
                Some(column) => value(&mut parser, column, rows).ok()?.ok()?,
                None => parser.next_skip().ok()?,
            }
            rest = &rest[parser.current_index()..];
        }
        rest = strip(rest, self.example.get(self.last_end..).filter(|end| !end.is_empty())?)?;
        rows.complete(&self.absent).ok().map(|()| input.len() - rest.len())
    }

    /// Reads a whole value into the current row, and returns the first thing wrong with its content.
    #[inline]
    fn object(&mut self, parser: &mut Jiter, rows: &mut Rows) -> Result<Option<Box<Problem>>, JiterError> {
        if !matches!(parser.peek()?, Peek::Object | Peek::Array) {
            parser.next_skip()?;
            parser.finish().or_else(|error| if self.in_array { Ok(()) } else { Err(error) })?;
            return Ok(Some(Box::new("the record is not a JSON object".into())));
        }
        self.records += 1;
        self.layout.clear();
        self.last_end = 0;
        let problem = self.members(parser, 0, rows)?;
        self.absent.splice(.., (0..self.names.len()).filter(|&column| self.set_by[column] != self.records));
        Ok(problem.or_else(|| rows.complete(&self.absent).err()))
    }

    /// Reads an object or array whose members' paths start with the first `prefix` bytes of the current path.
    fn members(
        &mut self,
        parser: &mut Jiter,
        prefix: usize,
        rows: &mut Rows,
    ) -> Result<Option<Box<Problem>>, JiterError> {
        let (mut problem, mut members) = (None, Members::of(parser, prefix)?);
        while members.next(parser, &mut self.path)? {
            let column = self.names.iter().position(|known| known.eq_ignore_ascii_case(&self.path));
            self.path.push(b'.');
            let wrong = if matches!(parser.peek()?, Peek::Object | Peek::Array)
                && column.is_none()
                && self.names.iter().any(|known| is_within(known, &self.path))
            {
                self.members(parser, self.path.len(), rows)?
            } else {
                self.member(parser, column, rows)?
            };
            problem = problem.or(wrong);
        }
        Ok(problem)
    }

    fn member(
        &mut self,
        parser: &mut Jiter,
        column: Option<usize>,
        rows: &mut Rows,
    ) -> Result<Option<Box<Problem>>, JiterError> {
        self.layout.push((self.last_end..parser.current_index(), column));
        let problem = match column {
            Some(column) if std::mem::replace(&mut self.set_by[column], self.records) != self.records => {
                value(parser, column, rows)?.err()
            }
            twice => parser.next_skip().map(|()| twice.map(|column| Box::new(rows.twice(column))))?,
        };
        self.last_end = parser.current_index();
        Ok(problem)
    }

    pub(super) fn extent(&self, framing: Framing) -> Extent {
        Extent::new(self.in_array, framing == Framing::Lines)
    }

    #[cold]
    pub(super) fn broken(&mut self, input: &[u8], framing: Framing, why: &str, rows: &mut Rows) -> Option<usize> {
        let record = &input[..self.extent(framing).end(input).unwrap_or(input.len())];
        if record.len() > rows.plan.longest_record() {
            return None;
        }
        rows.reject(format!("the record is not valid JSON: {why}"), record.trim_ascii_end());
        Some(record.len())
    }

    /// The columns that no record has had, if some had members that are no column: a sign of other names.
    pub(super) fn misnamed(&self) -> Vec<usize> {
        (0..self.names.len()).filter(|&column| self.has_strangers && self.set_by[column] == 0).collect()
    }
}

/// As `strip_prefix`, without a call to `memcmp` for so few bytes.
#[inline(always)]
fn strip<'a>(input: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = input.split_at_checked(prefix.len())?;
    let ends = |bytes: &[u8]| Some((*bytes.first_chunk::<4>()?, *bytes.last_chunk::<4>()?));
    let wide_ends = |bytes: &[u8]| Some((*bytes.first_chunk::<8>()?, *bytes.last_chunk::<8>()?));
    match prefix.len() {
        4..8 => ends(start) == ends(prefix),
        8..=16 => wide_ends(start) == wide_ends(prefix),
        _ => start == prefix,
    }
    .then_some(rest)
}

#[inline(always)]
fn value(parser: &mut Jiter, column: usize, rows: &mut Rows) -> Result<Result<(), Box<Problem>>, JiterError> {
    let text = text(parser, rows.is_text(column))?;
    Ok(rows.set(column, text))
}

/// The next value as text. Null is empty.
#[inline(always)]
pub(super) fn text<'a>(parser: &'a mut Jiter, keep_padding: bool) -> Result<&'a [u8], JiterError> {
    let peek = parser.peek()?;
    let start = parser.current_index();
    Ok(match peek {
        Peek::String if keep_padding => parser.known_str()?.as_bytes(),
        Peek::String => parser.known_str()?.as_bytes().trim_ascii(),
        Peek::Null => parser.known_null().map(|()| b"")?,
        _ if peek.is_num() => parser.known_number_bytes(peek)?,
        _ => {
            parser.known_skip(peek)?;
            parser.slice_to_current(start)
        }
    })
}

/// What parsing `record` gave, or why it is not valid.
pub(super) fn check_extent<T>(outcome: Result<T, JiterError>, record: &[u8], framing: Framing) -> Result<T, String> {
    if framing == Framing::Lines && line_length(record) < record.len() {
        return Err("it ends early".into());
    }
    outcome.map_err(|error| match error.error_type {
        JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => {
            "it is nested deeper than the limit of 200 levels".into()
        }
        other => other.to_string(),
    })
}

/// Whether `path` starts with `prefix`, which ends with its dot.
pub(super) fn is_within(path: &[u8], prefix: &[u8]) -> bool {
    path.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

/// Steps through an object by name, or through an array by index.
pub(super) struct Members {
    is_array: bool,
    count: usize,
    /// The length of the path that leads to them.
    prefix: usize,
}

impl Members {
    pub(super) fn of(parser: &mut Jiter, prefix: usize) -> Result<Self, JiterError> {
        Ok(Self { is_array: parser.peek()? == Peek::Array, count: 0, prefix })
    }

    /// Moves to the next member's value, if there is one, and makes `path` that member's.
    pub(super) fn next(&mut self, parser: &mut Jiter, path: &mut Vec<u8>) -> Result<bool, JiterError> {
        let index = self.count;
        self.count += 1;
        path.truncate(self.prefix);
        if self.is_array {
            path.extend_from_slice(index.to_string().as_bytes());
            return Ok(if index == 0 { parser.known_array() } else { parser.array_step() }?.is_some());
        }
        let name = if index == 0 { parser.known_object() } else { parser.next_key() }?;
        Ok(name.inspect(|name| path.extend_from_slice(name.as_bytes())).is_some())
    }
}
