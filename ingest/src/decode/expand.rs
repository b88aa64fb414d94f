//! JSON in which the records are the elements of an array. Arrays on the way to it are passed
//! through, and each element takes the outer fields of the objects around it.

use std::collections::VecDeque;

use jiter::{Jiter, JiterError, Peek};

use super::Framing;
use super::json::{Json, Members, check_extent, is_within, text};
use super::rows::Rows;
use crate::{MAX_MESSAGE, Plan};

pub(super) struct Expand {
    pub json: Json,
    /// The array's path. This and the others end with a dot.
    target: Vec<u8>,
    /// The input and the path of each outer field.
    outer: Vec<(usize, Vec<u8>)>,
    path: Vec<u8>,
    /// What is left of the current document, whose elements may outnumber a batch.
    groups: VecDeque<Group>,
    length: usize,
    /// The current document with each bare NaN or infinity as a string, if it is not valid otherwise.
    quoted: Option<Vec<u8>>,
    /// Whether the document has the array, or an empty one on the way to it.
    found: bool,
}

/// The elements of one array, as places in the document.
struct Group {
    /// Where the next element, or the punctuation before it, starts.
    next: u32,
    /// Where the array's closing bracket is, or the lone object's end.
    end: u32,
    /// Where each outer field's value starts; 0 for none.
    outer: Vec<u32>,
}

impl Expand {
    pub(super) fn new(target: &str, plan: &Plan) -> Self {
        let dotted = |path: &str| format!("{}.", path.trim_prefix("$.")).into_bytes();
        let outer =
            plan.inputs.iter().enumerate().filter_map(|(at, input)| Some((at, dotted(input.rule.outer_path()?))));
        Self {
            json: Json::new(&plan.names),
            target: dotted(target),
            outer: outer.collect(),
            path: Vec::new(),
            groups: VecDeque::new(),
            length: 0,
            quoted: None,
            found: false,
        }
    }

    /// As [`Json::record`]. It returns 0 while the document has elements left, and must then be given it again.
    pub(super) fn record(&mut self, input: &[u8], framing: Framing, rows: &mut Rows) -> Option<usize> {
        if self.groups.is_empty() {
            if let Some(length) = self.json.punctuation(input) {
                return Some(length);
            }
            self.quoted = None;
            let length = self.find_groups(input, framing).or_else(|why| {
                let (quoted, length) = self.json.quote_non_finite(input, framing).ok_or(why)?;
                self.find_groups(&quoted, framing)?;
                self.quoted = Some(quoted);
                Ok::<_, String>(length)
            });
            match length {
                Ok(length) if length <= MAX_MESSAGE => self.length = length,
                outcome => {
                    self.groups.clear();
                    return self.json.broken(input, framing, &outcome.err()?, rows);
                }
            }
            if !self.found {
                let path = String::from_utf8_lossy(&self.target[..self.target.len() - 1]);
                rows.reject(format!("the record has no array `{path}` to expand"), &input[..self.length]);
            }
        }
        let input = self.quoted.as_deref().unwrap_or(input);
        while let Some(group) = self.groups.front_mut() {
            for (&(column, _), &start) in self.outer.iter().zip(&group.outer) {
                let mut parser =
                    Jiter::new(if start == 0 { b"null" } else { &input[start as usize..] }).with_allow_inf_nan();
                rows.share(column, text(&mut parser, rows.is_text(column)).unwrap_or_default());
            }
            while group.next < group.end {
                if rows.is_full() {
                    return Some(0);
                }
                let rest = &input[group.next as usize..group.end as usize];
                let mut length = 1;
                if !rest[0].is_ascii_whitespace() && rest[0] != b',' {
                    let mut parser = Jiter::new(rest).with_allow_inf_nan();
                    length = parser.next_skip().map_or(rest.len(), |()| parser.current_index());
                    if self.json.whole(&rest[..length], Framing::Message, rows).is_none() {
                        rows.reject(
                            "the element is longer than the limit of 1 MiB; its start is kept",
                            &rest[..length],
                        );
                    }
                }
                group.next += length as u32;
            }
            self.groups.pop_front();
        }
        Some(self.length)
    }

    /// Fills `groups` from the document at the start of `input`. Returns its length, or why it is not valid JSON.
    fn find_groups(&mut self, input: &[u8], framing: Framing) -> Result<usize, String> {
        let mut parser = Jiter::new(input).with_allow_inf_nan();
        self.groups.clear();
        self.found = false;
        let outcome = self.scope(&mut parser, 0);
        let document = &input[..parser.current_index().min(input.len())];
        check_extent(outcome, document, framing).map(|()| document.len())
    }

    /// Reads the document, or an element of an array on the way. Its outer fields may follow its arrays.
    fn scope(&mut self, parser: &mut Jiter, prefix: usize) -> Result<(), JiterError> {
        if parser.peek()? != Peek::Object {
            return parser.next_skip();
        }
        let (first, mut values) = (self.groups.len(), vec![0; self.outer.len()]);
        self.members(parser, prefix, &mut values)?;
        for group in self.groups.range_mut(first..) {
            group.outer.iter_mut().zip(&values).for_each(|(own, value)| *own = (*own).max(*value));
        }
        Ok(())
    }

    fn members(&mut self, parser: &mut Jiter, prefix: usize, values: &mut [u32]) -> Result<(), JiterError> {
        let mut members = Members::of(parser, prefix)?;
        while members.next(parser, &mut self.path)? {
            self.path.push(b'.');
            let (peek, start, depth) = (parser.peek()?, parser.current_index() as u32, self.path.len());
            let (is_array, nests) = (peek == Peek::Array, matches!(peek, Peek::Object | Peek::Array));
            for (value, _) in
                values.iter_mut().zip(&self.outer).filter(|(_, (_, it))| it.eq_ignore_ascii_case(&self.path))
            {
                *value = start;
            }
            let on_the_way = is_within(&self.target, &self.path);
            if on_the_way && depth == self.target.len() {
                parser.next_skip()?;
                self.found |= nests || peek == Peek::Null;
                let (next, end) = (start + u32::from(is_array), parser.current_index() as u32 - u32::from(is_array));
                self.groups.extend((nests && next < end).then(|| Group { next, end, outer: vec![0; values.len()] }));
            } else if on_the_way && is_array {
                let mut more = parser.known_array()?;
                self.found |= more.is_none();
                while more.is_some() {
                    self.scope(parser, depth)?;
                    more = parser.array_step()?;
                }
            } else if nests && (on_the_way || self.outer.iter().any(|(_, path)| is_within(path, &self.path))) {
                self.members(parser, depth, values)?;
            } else {
                parser.next_skip()?;
            }
        }
        Ok(())
    }
}
