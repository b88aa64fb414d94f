//! Stores the parts of one message, each in one commit with its cursor.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::FieldRef;
use tokio::runtime::Handle;
use weir_ingest::Stream;
use weir_speed::{Speed, Sums, View};
use weir_store::time::ALWAYS;
use weir_store::{Bookmark, EDGE, Origin, TableSpec, conform, times};

use crate::message::{Cursor, Cursors, Part, channel, digest, parse_channel};
use crate::{Error, Result};

pub(super) struct Intake<'a> {
    speed: &'a Speed,
    edge: &'a str,
    bookmark: String,
    /// Also those of channels that the hub no longer has.
    cursors: Cursors,
    streams: &'a [Arc<Stream>],
    /// Those that take partials of the streams.
    views: Vec<Arc<View>>,
}

impl<'a> Intake<'a> {
    pub(super) fn new(speed: &'a Speed, edge: &'a str, log: &str, streams: &'a [Arc<Stream>]) -> Result<Self> {
        let bookmark = format!("edge/{edge}/{log:.32}");
        let cursors =
            speed.store().snapshot().bookmark(&bookmark).map(serde_json::from_str).transpose()?.unwrap_or_default();
        let is_fed = |view: &&Arc<View>| view.partials.is_some() && streams.iter().any(|it| view.reads(&it.name));
        Ok(Self {
            speed,
            edge,
            bookmark,
            cursors,
            streams,
            views: speed.views().iter().filter(is_fed).cloned().collect(),
        })
    }

    fn cursor(&self, channel: &str) -> Cursor {
        self.cursors.get(channel).copied().unwrap_or_default()
    }

    /// The streams, and the tables of partials, which a relay passes on as it would a stream.
    fn tables(&self) -> impl Iterator<Item = &TableSpec> {
        let partials = self.views.iter().filter_map(|view| Some(&view.partials.as_ref()?.table));
        self.streams.iter().map(|stream| &stream.spec).chain(partials)
    }

    /// Returns the channels that the hub takes, if the parts are not based on them. Then it stores nothing.
    pub(super) fn store(mut self, based_on: Option<u32>, parts: Vec<Part>) -> Result<Option<Cursors>> {
        let names =
            self.tables().map(|table| table.name.clone()).chain(self.views.iter().filter_map(|view| channel(view)));
        let offered: Cursors = names.map(|name| (name.clone(), self.cursor(&name))).collect();
        if based_on != Some(digest(&offered)?) {
            return Ok(Some(offered));
        }
        // A channel that is refused holds up no other.
        let outcomes = Vec::from_iter(parts.into_iter().map(|part| self.store_part(part, &offered)));
        outcomes.into_iter().collect::<Result<()>>().map(|()| None)
    }

    fn store_part(&mut self, Part { channel, to, pseudonym, rows }: Part, offered: &Cursors) -> Result<()> {
        let (stream, name) =
            parse_channel(&channel).map_or((&*channel, &*channel), |[stream, table, _]| (stream, table));
        let table = self
            .tables()
            .find(|table| table.name == name && offered.contains_key(&channel) && to > self.cursor(&channel));
        let table =
            table.ok_or_else(|| Error::Invalid(format!("the hub does not take these rows of `{channel}`")))?.clone();
        if self.streams.iter().any(|own| *own.name == *stream && own.pseudonym_mark() != pseudonym) {
            return Err(Error::Invalid(format!(
                "`{stream}` has another `pseudonym` setting, secret or key at the hub"
            )));
        }
        let mut rows = fit(&rows, &table)?;
        if name != channel {
            let mut columns = rows.columns().to_vec();
            columns[1] = Arc::new(StringArray::new_repeated(self.edge, rows.num_rows()));
            rows = RecordBatch::try_new(rows.schema(), columns)?;
        }
        let mut cursors = self.cursors.clone();
        let taken_back = self.take_back(&channel, &rows, to, &mut cursors)?;
        cursors.insert(channel, to);
        let bookmark = Bookmark { name: self.bookmark.clone(), value: serde_json::to_string(&cursors)? };
        let (origin, name) = (Origin::Source(format!("{EDGE}{}", self.edge).into()), table.name.into());
        let queued = self.speed.store().submit_with(&origin, (&name, &rows), &taken_back, Some(&bookmark));
        Handle::current().block_on(async { queued.await?.await })?;
        self.cursors = cursors;
        Ok(())
    }

    /// The negative of the partials that have come ahead of a stream's rows.
    fn take_back(
        &self,
        stream: &str,
        rows: &RecordBatch,
        to: Cursor,
        cursors: &mut Cursors,
    ) -> Result<Vec<(Arc<str>, RecordBatch)>> {
        let (from, snapshot, mut negatives) = (self.cursor(stream), self.speed.store().snapshot(), Vec::new());
        for (name, ahead) in self.cursors.clone().into_iter().filter(|(_, ahead)| *ahead > from) {
            let Some([_, table, definition]) = parse_channel(&name).filter(|[own, ..]| *own == stream) else {
                continue;
            };
            let mut sums = Sums::default();
            match self.views.iter().find(|view| channel(view).as_ref() == Some(&name)) {
                Some(view) if to <= ahead => sums.add_rows(view, rows)?,
                Some(_) => {
                    return Err(Error::Invalid(format!(
                        "only some of these rows of `{stream}` have had their partials"
                    )));
                }
                // The view has changed. Should it change back, none of these partials may count beside their rows.
                None => {
                    snapshot.scan(snapshot.table(table)?, &ALWAYS.into(), |partials| {
                        sums.add_partials(&partials, self.edge, definition);
                        Ok(())
                    })?;
                    cursors.remove(&name);
                }
            }
            negatives.push((table.into(), sums.rows(self.edge, definition, -1)?));
        }
        Ok(negatives)
    }
}

/// Puts an edge's rows into the hub's columns, unless something would be lost.
fn fit(rows: &RecordBatch, table: &TableSpec) -> Result<RecordBatch> {
    let refuse = |reason: String| Err(Error::Invalid(format!("`{}` {reason}", table.name)));
    let is_unknown = |field: &&FieldRef| {
        !table.schema.field_with_name(field.name()).is_ok_and(|own| own.data_type() == field.data_type())
    };
    if let Some(field) = rows.schema_ref().fields().iter().find(is_unknown) {
        return refuse(format!("has no column `{}` of type {} at the hub", field.name(), field.data_type()));
    }
    let (rows, time) = (conform(rows, &table.schema)?, table.time.unwrap_or_default());
    if let Some(&at) = table.key.iter().chain([&time]).find(|&&at| rows.column(at).null_count() > 0) {
        return refuse(format!("needs `{}` at the hub, which some rows lack", table.schema.field(at).name()));
    }
    if times(&rows, time).iter().all(|time| ALWAYS.contains(time)) {
        Ok(rows)
    } else {
        refuse("has a time out of range".into())
    }
}
