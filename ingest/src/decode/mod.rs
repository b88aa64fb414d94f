//! Decodes bytes straight into Arrow columns, one record at a time, so that a bad record costs
//! nothing but itself.

mod batches;
pub(crate) mod csv;
mod expand;
mod fields;
mod form;
pub(crate) mod grid;
mod gtfs;
mod influx;
mod json;
mod json_extent;
mod named;
mod number;
mod rows;
pub(crate) mod survey;
#[cfg(test)]
mod tests;
pub(crate) mod time;
pub(crate) mod wide;

use std::sync::Arc;

use crate::rejects::Reject;
use crate::{Decoded, Format, Plan, Precision, Reading};
use batches::Batches;
pub(crate) use batches::RecordCounts;
pub(crate) use gtfs::GTFS_FIELDS;
pub use number::is_null;
use rows::Rows;
use time::parse_time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// A record ends with its line.
    Lines,
    /// A record may span lines.
    Message,
    /// As a message, and a first line of words is a header even if no name in it is known.
    File,
}

enum Syntax {
    Csv(csv::Csv),
    Json(json::Json),
    Expand(expand::Expand),
    Wide(wide::Wide),
    Form(named::Named),
    Influx(named::Named),
    Gtfs(gtfs::Gtfs),
    Grid(grid::Cells),
}

/// What is left of a record.
enum Rest {
    Line,
    Json(json_extent::Extent),
    Everything,
}

/// The decoding state of one connection, message or file.
pub struct Decoder {
    rows: Rows,
    batches: Batches,
    syntax: Syntax,
    framing: Framing,
    at_start: bool,
    /// Within a record that was rejected for its length.
    skipping: Option<Rest>,
    /// Within the payload of a recorded message.
    in_payload: bool,
}

impl Decoder {
    pub fn new(plan: Arc<Plan>, framing: Framing) -> Self {
        let rows = Rows::new(plan.clone());
        let batches = Batches::new(&plan, framing != Framing::File);
        let (reading, names) = (&plan.reading, &plan.names);
        let syntax = match (wide::Cell::of(&plan.stream).ok().filter(|_| reading.wide), reading.format) {
            (Some(cell), _) => Syntax::Wide(wide::Wide::new(cell, reading.steps)),
            (None, Format::Csv) => Syntax::Csv(csv::Csv::new(names.len())),
            (None, Format::Json) => match &reading.expand {
                Some(path) => Syntax::Expand(expand::Expand::new(path, &plan)),
                None => Syntax::Json(json::Json::new(names)),
            },
            (None, Format::Form) => Syntax::Form(named::Named::new(names)),
            (None, Format::Influx) => Syntax::Influx(named::Named::new(names)),
            (None, Format::GtfsRealtime) => Syntax::Gtfs(gtfs::Gtfs::new(names)),
            (None, Format::Grid) => Syntax::Grid(grid::Cells::new(names)),
        };
        let framing = if reading.recorded || !reading.format.is_text() { Framing::Message } else { framing };
        Self { rows, batches, syntax, framing, at_start: true, skipping: None, in_payload: false }
    }

    /// Overrides the plan's unit for the timestamps of line protocol, if `precision` is given.
    pub fn with_line_precision(mut self, precision: Option<Precision>) -> Self {
        self.rows.line_precision = precision.or(self.rows.line_precision);
        self
    }

    /// Treats a file as the input of a live source, whose first `skipped` rows and rejects were stored before.
    pub(crate) fn resume_live_file(&mut self, skipped: RecordCounts) {
        self.batches.disambiguator.is_live = true;
        self.batches.skipped = skipped;
    }

    /// Forgets the rows so far as evidence of order, because the input continues elsewhere.
    pub(crate) fn reset_row_order(&mut self) {
        self.batches = Batches::new(&self.rows.plan, self.batches.disambiguator.is_live);
    }

    pub(crate) fn get_record_counts(&self) -> RecordCounts {
        self.batches.total
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.rows.plan
    }

    /// Begins a message on `topic`, and forgets the previous one's header.
    pub(crate) fn restart(&mut self, topic: &[u8]) {
        self.rows.read_topic(topic);
        (self.at_start, self.skipping, self.rows.decimal_comma) = (true, None, false);
        match &mut self.syntax {
            Syntax::Csv(csv) => csv.restart(),
            Syntax::Json(json) | Syntax::Expand(expand::Expand { json, .. }) => json.in_array = false,
            Syntax::Gtfs(gtfs) => gtfs.restart(),
            Syntax::Wide(_) | Syntax::Form(_) | Syntax::Influx(_) | Syntax::Grid(_) => {}
        }
    }

    /// Decodes whole records from the start of `input`, and returns how many bytes they took.
    /// The rest must be offered again, with more after it unless this is the `last` of the input.
    pub fn feed(&mut self, input: &[u8], last: bool, now: i64) -> usize {
        self.rows.begin(now);
        if !self.plan().reading.recorded {
            return self.records(input, last);
        }
        let mut at = 0;
        while at < input.len() && !self.is_full() {
            let mut line = &input[at..at + line_length(&input[at..])];
            let end = at + line.len();
            if end == input.len() && !last && line.len() <= self.plan().longest_record() {
                break;
            }
            if !self.in_payload {
                let message = split_recorded(line, &self.plan().reading);
                if message.is_none() && !line.trim_ascii().is_empty() {
                    self.rows
                        .reject("the line is not a topic and then a payload, as `mosquitto_sub -v` writes it", line);
                }
                let topic;
                (topic, line) = message.unwrap_or_default();
                self.restart(topic);
            }
            at = end - line.len() + self.records(line, true);
            self.in_payload = at < end;
            at += usize::from(at == end && end < input.len());
        }
        at
    }

    fn records(&mut self, input: &[u8], last: bool) -> usize {
        let (longest, is_text) = (self.plan().longest_record(), self.plan().reading.format.is_text());
        // A record may start before this, as it either ends within the input or is too long.
        let mut startable = input.len().saturating_sub(if last { 0 } else { longest + 1 });
        if self.framing == Framing::Lines {
            startable = startable.max(memchr::memrchr2(b'\n', b'\r', input).map_or(0, |end| end + 1));
        }
        let mut at = 0;
        if startable > 0 && std::mem::take(&mut self.at_start) && input.starts_with("\u{feff}".as_bytes()) {
            at = 3;
        }
        while (at < startable || self.skipping.is_some() && at < input.len()) && !self.is_full() {
            let rest = &input[at..];
            if let Some(skipping) = &mut self.skipping {
                let end = match skipping {
                    Rest::Line => Some(line_length(rest)).filter(|&end| end < rest.len()),
                    Rest::Json(extent) => extent.end(rest),
                    Rest::Everything => None,
                };
                self.skipping.take_if(|_| end.is_some());
                at += end.unwrap_or(rest.len());
                continue;
            }
            let (window, rows) = (&rest[..rest.len().min(longest + 1)], &mut self.rows);
            let line = || Some(&window[..line_length(window)]).filter(|line| line.len() <= longest);
            let taken = match &mut self.syntax {
                _ if is_text && matches!(rest[0], b'\n' | b'\r') => Some(1),
                Syntax::Csv(csv) => csv.record(window, self.framing, rows),
                Syntax::Json(json) => json.record(window, self.framing, rows),
                Syntax::Expand(expand) => expand.record(window, self.framing, rows),
                Syntax::Wide(wide) => line().inspect(|line| wide.record(line, rows)).map(<[u8]>::len),
                Syntax::Form(named) => line().inspect(|line| form::record(line, named, rows)).map(<[u8]>::len),
                Syntax::Influx(named) => line().inspect(|line| influx::record(line, named, rows)).map(<[u8]>::len),
                Syntax::Gtfs(gtfs) => gtfs.record(window, rows),
                Syntax::Grid(cells) => cells.record(window, rows),
            };
            at += taken.unwrap_or_else(|| self.give_up_on(window));
        }
        at
    }

    /// Rejects a record whose end is not within `window`, and passes over it from here on.
    #[cold]
    fn give_up_on(&mut self, window: &[u8]) -> usize {
        let limit = self.plan().longest_record() >> 20;
        let mut reason = format!("the record is longer than the limit of {limit} MiB; its start is kept");
        self.skipping = Some(match &self.syntax {
            Syntax::Json(json) | Syntax::Expand(expand::Expand { json, .. }) => Rest::Json(json.extent(self.framing)),
            Syntax::Gtfs(_) => {
                reason = "this is not GTFS-Realtime, or is cut short, or has an entity above 1 MiB".into();
                Rest::Everything
            }
            Syntax::Grid(_) => Rest::Everything,
            Syntax::Csv(_) | Syntax::Wide(_) | Syntax::Form(_) | Syntax::Influx(_) => Rest::Line,
        });
        self.rows.reject(reason, window);
        0
    }

    /// Whether the decoded rows must be taken before more are fed.
    pub fn is_full(&self) -> bool {
        self.rows.is_full()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty() && !self.has_pending_rows()
    }

    /// Whether any rows that were decoded before the last [`Self::take`] or [`Self::take_partial`] are yet to be returned.
    pub(crate) fn has_pending_rows(&self) -> bool {
        self.batches.has_pending_rows()
    }

    /// Rejects input that never reached [`Self::feed`].
    pub(crate) fn reject(&mut self, reason: &str, input: &[u8]) {
        self.rows.reject(reason, input);
    }

    /// Why the input's names do not fit the stream, if so.
    pub(crate) fn header_problem(&self) -> Option<String> {
        let reason = |problem| Reject::new(&self.plan().stream, problem, &[]).reason;
        let misnamed = match &self.syntax {
            _ if self.plan().reading.recorded => return None,
            Syntax::Csv(csv) => return csv.bad_header.clone().map(|(problem, _)| reason(problem)),
            Syntax::Wide(wide) => return wide.bad_header.clone().map(reason),
            Syntax::Json(json) | Syntax::Expand(expand::Expand { json, .. }) => json.misnamed(),
            Syntax::Form(_) | Syntax::Influx(_) | Syntax::Gtfs(_) | Syntax::Grid(_) => return None,
        };
        let missing = self.rows.spell(misnamed.into_iter().filter(|&at| self.plan().inputs[at].place.is_some()));
        let advice = "name their members in a source's `fields`, or give a record that member with the value null";
        (self.framing == Framing::File && !missing.is_empty())
            .then(|| format!("the first records all lack {missing}, which the stream declares; {advice}"))
    }

    /// Returns the decoded rows, and resolves all repeated local times. If those exceed one batch, further calls
    /// return the rest.
    pub fn take(&mut self) -> weir_store::Result<Decoded> {
        self.batches.take(&mut self.rows, true)
    }

    /// As [`Self::take`] in the middle of an input: rows with a repeated local time are held back for a later call.
    pub fn take_partial(&mut self) -> weir_store::Result<Decoded> {
        self.batches.take(&mut self.rows, false)
    }
}

/// The topic and payload of a line that records a message. A time before the topic is passed over.
pub fn split_recorded<'a>(line: &'a [u8], reading: &Reading) -> Option<(&'a [u8], &'a [u8])> {
    let word = |text: &'a [u8]| memchr::memchr(b' ', text).map(|end| (&text[..end], &text[end + 1..]));
    let (first, rest) = word(line)?;
    let is_time = parse_time(first, &Reading::plain(reading.format, reading.zone)).is_ok();
    let line = if is_time && rest.contains(&b' ') && !rest.starts_with(b"{") { rest } else { line };
    if reading.format != Format::Json {
        return word(line);
    }
    // A topic may have spaces.
    let opening = |&at: &usize| matches!(line[at + 1..], [b'{', ..] | [b'[', b'{' | b']', ..]);
    memchr::memchr_iter(b' ', line).find(opening).map(|end| (&line[..end], &line[end + 1..]))
}

/// The bytes before the first line end, or all of them.
fn line_length(input: &[u8]) -> usize {
    memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len())
}
