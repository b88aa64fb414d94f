//! Decides what the next message carries, and reads that from the log.

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use weir_ingest::Stream;
use weir_speed::{Reach, Speed, Sums, View};
use weir_store::time::ALWAYS;
use weir_store::{Outbox, Position, TableSpec, by_key, size};

use super::Raw;
use crate::message::{Cursor, Cursors, Header, Part, channel, digest, encode, parse_channel};
use crate::pack::pack;
use crate::{Error, Result};

/// It names the log, and so is in no backup.
const ID_FILE: &str = "edge-id";
/// Partials of this many rows take about the bytes of one.
const ROWS_PER_PARTIAL: usize = 8;
const MAX_PART_BYTES: usize = 8 << 20;
/// With exchanges this quick, the link holds nothing back, and partials would take as long to make as rows to send.
const QUICK: Duration = Duration::from_millis(300);
const MAX_SAMPLES: usize = 1024;
const NOWHERE: Reach = Reach { watermark: ALWAYS.start, rows: ALWAYS.start, partials: ALWAYS.start };

#[derive(Clone, Copy)]
pub(super) struct Allowance {
    /// What the link bears in one message.
    pub rows: usize,
    /// `None` while raw rows are not due.
    pub raw_rows: Option<usize>,
    pub must_send: bool,
    pub timing: [u32; 2],
}

#[derive(Default)]
pub(super) struct Draft {
    pub message: Vec<u8>,
    pub raw_bytes: usize,
    /// Whether more raw rows could go at once.
    pub has_more: bool,
    /// Whether the allowance has cut any channel short.
    pub is_full: bool,
    /// The bytes of the log that the hub lacks until it has this message, and after that.
    pub owed: u64,
    pub backlog: u64,
    pub reach: BTreeMap<String, Reach>,
    pub problem: Option<String>,
    parts: Vec<Part>,
    /// The log is needed from the one until the hub has answered, and from the other after that.
    needed: Cursor,
    left: Cursor,
    /// How far behind the clock its watermarks are when all is well.
    lag: i64,
    /// How far each channel will have been read.
    read: Cursors,
    /// For each channel of partials, the start of the interval that was open, and when that was.
    rounds: BTreeMap<String, (i64, i64)>,
}

pub(super) struct Channels {
    speed: Arc<Speed>,
    raw: Raw,
    outbox: Outbox,
    id: Option<String>,
    /// The hub's, once it has told them.
    cursors: Option<Cursors>,
    /// These are further where nothing but other tables' rows lies between.
    read: Cursors,
    rounds: BTreeMap<String, (i64, i64)>,
    is_behind: bool,
    /// How far the streams had come with some commits, in order.
    samples: VecDeque<(Position, BTreeMap<String, Reach>)>,
}

impl Channels {
    pub(super) fn new(speed: Arc<Speed>, raw: Raw) -> Self {
        let (outbox, (id, cursors, read, rounds, samples)) = (Outbox::new(speed.store().clone()), Default::default());
        Self { speed, raw, outbox, id, cursors, read, rounds, is_behind: false, samples }
    }

    fn id(&mut self) -> Result<String> {
        if let Some(id) = &self.id {
            return Ok(id.clone());
        }
        let (folder, path) = (self.speed.store().folder(), self.speed.store().folder().join(ID_FILE));
        if path.metadata().map_or(0, |about| about.len()) == 0 {
            let mut file = std::fs::File::create(&path)?;
            file.write_all(format!("{:08x}", rand::random::<u32>()).as_bytes()).and_then(|()| file.sync_all())?;
            std::fs::File::open(folder)?.sync_all()?;
        }
        Ok(self.id.insert(std::fs::read_to_string(path)?).clone())
    }

    /// Notes how far the streams have come, and returns the commit with which they have.
    fn sample(&mut self, streams: &[Arc<Stream>]) -> Result<Position> {
        let (last, reach) =
            self.speed.reaches(&streams.iter().map(|it| (it.spec.name.clone(), it.lateness)).collect())?;
        self.samples.pop_back_if(|(position, _)| *position == last);
        if self.samples.len() == MAX_SAMPLES {
            self.samples = self.samples.drain(..).step_by(2).collect();
        }
        self.samples.push_back((last, reach));
        Ok(last)
    }

    /// How far a stream had come with the commits before `cursor`.
    fn reach_at(&self, stream: &str, cursor: Cursor) -> Reach {
        let sample = self.samples.iter().rev().find(|(position, _)| Cursor::after(*position) <= cursor);
        sample.and_then(|(_, reach)| reach.get(stream).copied()).unwrap_or(NOWHERE)
    }

    /// `None` if nothing is due. This blocks.
    pub(super) fn draft(&mut self, streams: &[Arc<Stream>], allowance: Allowance) -> Result<Option<Draft>> {
        let (last, views) = (self.sample(streams)?, self.speed.views());
        let mut draft = Draft { read: self.read.clone(), rounds: self.rounds.clone(), ..Draft::default() };
        if self.read.values().any(|&cursor| cursor > Cursor::after(last)) {
            return Err(Error::Invalid(format!(
                "the hub has had more than this log holds; if it is an older copy, remove `{ID_FILE}` from the data folder"
            )));
        }
        (draft.needed, draft.left) = (Cursor::after(last), Cursor::after(last));
        for stream in streams {
            let name = &stream.spec.name;
            if self.read.contains_key(name) {
                self.add_stream(&mut draft, stream, &views, last, allowance)?;
            } else {
                let problem = |_| format!("the hub takes no stream `{name}` from this edge, so the log keeps growing");
                (draft.problem, draft.needed, draft.left) =
                    (self.cursors.as_ref().map(problem), Cursor::default(), Cursor::default());
            }
        }
        self.outbox.release(draft.needed.0)?;
        if draft.parts.is_empty() && !allowance.must_send && draft.rounds == self.rounds {
            self.read = draft.read;
            return Ok(None);
        }
        (draft.owed, draft.backlog) = (self.outbox.bytes_from(draft.needed.0)?, self.outbox.bytes_from(draft.left.0)?);
        self.finish(draft, allowance).map(Some)
    }

    /// Adds what is due of a stream: its views' partials, then its rows, then the partials of a relay's own edges.
    fn add_stream(
        &mut self,
        draft: &mut Draft,
        stream: &Stream,
        views: &[Arc<View>],
        last: Position,
        allowance: Allowance,
    ) -> Result<()> {
        let (name, end) = (&stream.spec.name, Cursor::after(last));
        let wanted = Vec::from_iter(
            self.read.keys().filter(|it| parse_channel(it).is_some_and(|[own, ..]| own == name)).cloned(),
        );
        let shared = views.iter().filter_map(|view| Some((&**view, channel(view).filter(|it| wanted.contains(it))?)));
        let shared = Vec::from_iter(shared);
        let has_partials = !wanted.is_empty() && shared.len() == wanted.len();
        if self.raw != Raw::Now && shared.len() < wanted.len() {
            draft.problem = Some(format!(
                "the hub has a view of `{name}` that is missing or different here, and so waits for raw rows"
            ));
        } else if self.raw == Raw::Never && wanted.is_empty() {
            draft.problem = Some(format!("nothing of `{name}` is sent, since no view at the hub takes partials of it"));
        }
        let first = if self.raw != Raw::Now || self.is_behind { &shared[..] } else { &[] };
        self.add_partials(draft, first, stream, last, allowance.rows * ROWS_PER_PARTIAL)?;
        let (from, ahead) = (draft.read[name], Vec::from_iter(wanted.iter().map(|it| draft.at_hub(it, &self.cursors))));
        if let Some(rows) = allowance.raw_rows.filter(|_| self.raw != Raw::Never) {
            // A part is wholly before a view's cursor at the hub, or wholly after it. So the hub must hear that the
            // rows have reached one, even if there were none.
            let covered = first.iter().map(|(_, channel)| draft.read[channel].max(from));
            let until = ahead.iter().copied().filter(|&it| it > from).chain(covered).fold(end, Cursor::min);
            let part = self.rows(&stream.spec, stream.pseudonym_mark(), from..until, rows)?;
            let is_news = part.to > from && ahead.contains(&part.to);
            (draft.has_more, draft.is_full) = (draft.has_more || part.to < until, draft.is_full || part.to < until);
            draft.add(part, is_news);
        }
        let rows = draft.read[name];
        let partials = shared.iter().map(|(_, it)| draft.read[it]).min().filter(|_| has_partials).unwrap_or_default();
        let mut kept = if self.raw == Raw::Never { wanted } else { vec![name.clone()] };
        let mut given = rows.max(partials);
        for view in views.iter().filter(|view| view.reads(name)) {
            let relayed = view.partials.as_ref().map(|partials| &partials.table);
            let Some(table) = relayed.filter(|it| view.merges(&it.name) && self.read.contains_key(&it.name)) else {
                continue;
            };
            // What takes partials back must not overtake what comes in their place.
            let until = channel(view).and_then(|it| draft.read.get(&it).copied()).unwrap_or_default().max(rows);
            let part =
                self.rows(table, String::new(), draft.read[&table.name]..until, allowance.rows * ROWS_PER_PARTIAL)?;
            (given, draft.is_full) = (given.min(part.to), draft.is_full || part.to < until);
            kept.push(table.name.clone());
            draft.add(part, false);
        }
        let mut reach = Reach { rows: self.reach_at(name, rows).rows, ..self.reach_at(name, given) };
        if !has_partials {
            // Nobody is to wait for what will never come.
            let watermark = self.reach_at(name, if self.raw == Raw::Never { end } else { given }).watermark;
            reach = Reach { watermark, partials: reach.rows, ..reach };
        }
        draft.reach.insert(name.clone(), reach);
        let round = first.iter().map(|(view, _)| view.interval.length).min().unwrap_or(0);
        draft.lag = draft.lag.max(stream.lateness + round);
        for channel in kept {
            (draft.needed, draft.left) = (draft.needed.min(self.read[&channel]), draft.left.min(draft.read[&channel]));
        }
        Ok(())
    }

    fn finish(&mut self, mut draft: Draft, allowance: Allowance) -> Result<Draft> {
        let mut header = Header::default();
        (header.id, header.based_on) = (self.id()?, self.cursors.as_ref().map(digest).transpose()?);
        (header.reach, header.problem) = (draft.reach.clone(), draft.problem.clone());
        let ([heartbeat, delay], lag) = (allowance.timing, u32::try_from(draft.lag / 1000).unwrap_or(u32::MAX));
        (header.backlog, header.timing) = (draft.backlog, [heartbeat, delay, lag]);
        draft.message = encode(header, &draft.parts)?;
        let bytes = |only_raw: bool| -> usize {
            draft
                .parts
                .iter()
                .filter(|part| !only_raw || parse_channel(&part.channel).is_none())
                .map(|part| size(&part.rows))
                .sum()
        };
        draft.raw_bytes = (draft.message.len() * bytes(true)).checked_div(bytes(false)).unwrap_or(0);
        Ok(draft)
    }

    /// Partials go once an interval has ended, since they shrink with the time that they cover. All views' go together,
    /// since the stream has one watermark.
    fn add_partials(
        &mut self,
        draft: &mut Draft,
        views: &[(&View, String)],
        stream: &Stream,
        last: Position,
        most: usize,
    ) -> Result<()> {
        let (table, end, now) = (&stream.spec, Cursor::after(last), self.speed.store().clock().now());
        let watermark = self.reach_at(&table.name, end).watermark;
        let is_due = |(view, channel): &(&View, String)| {
            let is_over = |&(open, sent_at): &(i64, i64)| {
                view.interval.floor(watermark) > open || now - sent_at >= 2 * view.interval.length
            };
            self.rounds.get(channel).is_none_or(is_over)
        };
        for (view, channel) in if views.iter().any(is_due) { views } else { &[] } {
            let (from, mut sums) = (draft.read[channel].max(draft.read[&table.name]), Sums::default());
            let to = self.read(table, from..end, (most, usize::MAX), |rows| sums.add_rows(view, &rows))?;
            let rows = sums.rows("", parse_channel(channel).map_or("", |[.., definition]| definition), 1)?;
            let rows = pack(&by_key(&rows, &[0, 3, 4], None)?)?;
            if to < end {
                draft.is_full = true;
                draft.rounds.remove(channel);
            } else {
                draft.rounds.insert(channel.clone(), (view.interval.floor(watermark), now));
            }
            draft.add(Part { channel: channel.clone(), to, pseudonym: stream.pseudonym_mark(), rows }, false);
        }
        Ok(())
    }

    fn rows(&mut self, table: &TableSpec, pseudonym: String, range: Range<Cursor>, most: usize) -> Result<Part> {
        let mut batches = Vec::new();
        let to = self.read(table, range, (most, MAX_PART_BYTES), |rows| {
            batches.push(rows);
            Ok(())
        })?;
        Ok(Part {
            channel: table.name.clone(),
            to,
            pseudonym,
            rows: pack(&by_key(&concat_batches(&table.schema, &batches)?, &table.key, table.time)?)?,
        })
    }

    /// Passes on a table's rows within `range`, up to so many rows and about so many bytes. Returns how far that is.
    fn read(
        &mut self,
        table: &TableSpec,
        range: Range<Cursor>,
        (mut rows_left, mut bytes_left): (usize, usize),
        mut each: impl FnMut(RecordBatch) -> weir_store::Result<()>,
    ) -> Result<Cursor> {
        let (from, until) = (range.start, range.end.max(range.start));
        let (mut reached, last) = (until, if until.1 == 0 { until.0.saturating_sub(1) } else { until.0 });
        self.outbox.read(table, (from.0, last), |position, rows| {
            let (count, each_row) = (rows.num_rows(), size(rows).checked_div(rows.num_rows()).unwrap_or(0).max(1));
            let start = if position == from.0 { from.1.min(count) } else { 0 };
            let wanted = if position == until.0 { until.1.min(count) } else { count }.saturating_sub(start);
            let taken = wanted.min(rows_left).min(bytes_left.div_ceil(each_row));
            (rows_left, bytes_left) = (rows_left - taken, bytes_left.saturating_sub(taken * each_row));
            if taken > 0 {
                each(rows.slice(start, taken))?;
            }
            if taken == wanted {
                return Ok(ControlFlow::Continue(()));
            }
            reached = Cursor(position, start + taken);
            Ok(ControlFlow::Break(()))
        })?;
        Ok(reached)
    }

    /// The hub has stored the draft, or has answered with the `cursors` that it should have been based on.
    pub(super) fn confirm(&mut self, draft: Draft, cursors: Option<Cursors>, took: Duration) {
        if let Some(cursors) = cursors {
            (self.read, self.rounds) = (cursors.clone(), BTreeMap::new());
            self.cursors = Some(cursors);
            return;
        }
        self.cursors
            .iter_mut()
            .for_each(|all| all.extend(draft.parts.iter().map(|part| (part.channel.clone(), part.to))));
        if draft.parts.iter().any(|part| parse_channel(&part.channel).is_none()) || draft.parts.is_empty() {
            self.is_behind = draft.has_more && took > QUICK;
        }
        (self.read, self.rounds) = (draft.read, draft.rounds);
    }
}

impl Draft {
    /// A part without rows is sent only if it `is_news`.
    fn add(&mut self, part: Part, is_news: bool) {
        self.read.insert(part.channel.clone(), part.to);
        self.parts.extend((is_news || part.rows.num_rows() > 0).then_some(part));
    }

    /// A channel's cursor at the hub, once the parts so far are stored.
    fn at_hub(&self, channel: &str, before: &Option<Cursors>) -> Cursor {
        let own = self.parts.iter().find(|part| part.channel == channel).map(|part| part.to);
        own.or_else(|| before.as_ref()?.get(channel).copied()).unwrap_or_default()
    }
}
