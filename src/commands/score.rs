//! `weir score`: how an anomaly view has done against labelled events.

use std::path::{Path, PathBuf};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType::{Float64, Int64, Utf8};
use arrow::datatypes::Float64Type;
use serde::Serialize;
use weir_ingest::{Reading, parse_time, suggest_time_formats};
use weir_speed::View;
use weir_speed::kinds::list_ids;
use weir_sql::Output;
use weir_store::time::{DAY, MINUTE, Span};
use weir_store::{RangeSet, schema, time_type, times, to_batch};

use crate::Result;
use crate::cli::Format;
use crate::client::{Client, with_client};
use crate::config::ConfigFile;
use crate::input::nodes::Table;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    view: String,
    /// CSV with the columns start and end, and perhaps node. Rows whose `kind` is flat or silent are passed over
    events: PathBuf,
    /// An incident that starts within this long after an event is not false
    #[arg(long, default_value = "1h")]
    grace: Span,
    /// Print a row per event, in place of the totals
    #[arg(long)]
    each: bool,
    /// A strftime pattern, for times that are not ISO 8601 or epochs
    #[arg(long)]
    time_format: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Default, Serialize)]
struct Event {
    start: i64,
    end: i64,
    node: Option<String>,
    /// Until the end of the incident's first interval, which is when that can be known.
    delay_minutes: Option<f64>,
    strongest: Option<String>,
    distance_metres: Option<f64>,
}

#[derive(Serialize)]
struct Totals {
    events: usize,
    found: usize,
    median_delay_minutes: Option<f64>,
    false_incidents: usize,
    clean_days: f64,
    median_distance_metres: Option<f64>,
}

pub(crate) fn run(config: &ConfigFile, arguments: &Arguments) -> Result<()> {
    let view = config.model()?.views.into_iter().find(|view| view.name == arguments.view && view.kind == "anomaly");
    let view = view.ok_or_else(|| format!("there is no anomaly view `{}`", arguments.view))?;
    let reading =
        Reading { time_format: arguments.time_format.clone(), ..Reading::plain(weir_ingest::Format::Csv, config.zone) };
    let mut events = read_events(&arguments.events, &reading)?;
    let name = &view.name;
    let [scored, alarms, incidents] = with_client(config, |client| {
        client.settle()?;
        Ok([
            fetch(
                client,
                &format!("SELECT DISTINCT time FROM \"{name}\" WHERE score IS NOT NULL AND layer <> 'open'"),
            )?,
            fetch(
                client,
                &format!("SELECT time, node, score FROM \"{name}\" WHERE alarm AND layer <> 'open' ORDER BY 1, 2"),
            )?,
            fetch(
                client,
                &format!(
                    "SELECT start_time FROM {name}_incidents WHERE kind = 'anomaly' AND layer <> 'open' ORDER BY 1"
                ),
            )?,
        ])
    })?;
    let mut clean: RangeSet = times(&scored, 0).iter().map(|&start| view.interval.around(start)).collect();
    let excused: RangeSet =
        events.iter().map(|event| event.start..event.end.saturating_add(arguments.grace.0)).collect();
    let labelled = events.len();
    events.retain(|event| clean.overlaps(&(event.start..event.end)));
    if events.len() < labelled {
        eprintln!("{} events are left out, as the view was training or had no readings", labelled - events.len());
    }
    for event in &mut events {
        event.judge(&view, &alarms, times(&incidents, 0));
        clean.remove(&(event.start..event.end));
    }
    let strangers = events.iter().filter_map(|event| event.node.as_deref());
    let strangers =
        list_ids(strangers.filter(|node| view.network.as_ref().is_some_and(|it| it.position(node).is_none())));
    if !strangers.is_empty() {
        eprintln!("the network lacks {strangers}, so those events have no distance");
    }
    let false_incidents = times(&incidents, 0).iter().filter(|&&start| !excused.overlaps(&view.interval.around(start)));
    let (rows, output) = match arguments.each {
        true => {
            let times = [("start", time_type()), ("end", time_type())];
            let fields =
                [("node", Utf8), ("delay_minutes", Float64), ("strongest", Utf8), ("distance_metres", Float64)];
            (to_batch(&schema(times.into_iter().chain(fields)), &events)?, arguments.format.into())
        }
        false => (totals(&events, false_incidents.count(), &clean)?, Output::from(arguments.format)),
    };
    super::print(output, &rows.schema(), [Ok(rows.clone())].into_iter())
}

fn fetch(client: &Client, query: &str) -> Result<RecordBatch> {
    let (schema, batches) = client.query(query)?;
    Ok(arrow::compute::concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?)
}

fn read_events(path: &Path, reading: &Reading) -> Result<Vec<Event>> {
    const STARTS: [&str; 3] = ["start", "start_time", "from"];
    let table = Table::read(path, &STARTS)?;
    let parse_label_time = |text: &[u8]| {
        parse_time(text, reading).map_err(|error| match &suggest_time_formats(&String::from_utf8_lossy(text))[..] {
            [] => error.to_string(),
            formats => format!("{error}; set --time-format to \"{}\"", formats.join("\" or \"")),
        })
    };
    let times = |names: &[&str]| table.parse(table.column(names)?, parse_label_time);
    let (node, kind, mut events) =
        (table.column(&["node", "sensor", "junction"]).ok(), table.column(&["kind"]).ok(), Vec::new());
    for ((row, start), end) in table.rows().iter().zip(times(&STARTS)?).zip(times(&["end", "end_time", "to"])?) {
        if end <= start {
            return Err(table.error(format!("the event on line {} does not end after its start", row.line())).into());
        }
        let node = node.map(|column| row.get(column).to_owned()).filter(|node| !node.is_empty());
        let is_fault = kind.is_some_and(|column| ["flat", "silent"].contains(&&*row.get(column).to_lowercase()));
        events.extend((!is_fault).then(|| Event { start, end, node, ..Event::default() }));
    }
    Ok(events)
}

impl Event {
    /// `alarms` have time, node and score. They and the starts of `incidents` are in time order.
    fn judge(&mut self, view: &View, alarms: &RecordBatch, incidents: &[i64]) {
        let first = view.interval.floor(self.start);
        let Some(&found) = incidents.iter().find(|start| (first..self.end).contains(start)) else { return };
        let (starts, scores) = (times(alarms, 0), alarms.column(2).as_primitive::<Float64Type>().values());
        let rows = |from: i64, to: i64| {
            starts.partition_point(|&start| start < from)..starts.partition_point(|&start| start < to)
        };
        let node = |row: usize| alarms.column(1).as_string::<i32>().value(row);
        // A sensor that was in alarm before is no sign of this event.
        let before: Vec<&str> = rows(view.interval.floor(first - 1), first).map(node).collect();
        let fresh = rows(found, self.end).filter(|&row| !before.contains(&node(row)));
        let Some(strongest) = fresh.max_by(|&a, &b| scores[a].total_cmp(&scores[b])) else { return };
        let strongest = node(strongest);
        self.delay_minutes = Some((view.interval.around(found).end - self.start) as f64 / MINUTE as f64);
        self.strongest = Some(strongest.into());
        self.distance_metres = view.network.as_ref().filter(|network| network.lengths.is_some()).and_then(|network| {
            let (from, to) = (network.position(self.node.as_ref()?)?, network.position(strongest)?);
            network.outward(from).find(|(node, _)| *node == to).map(|(_, metres)| metres.round())
        });
    }
}

fn totals(events: &[Event], false_incidents: usize, clean: &RangeSet) -> Result<RecordBatch> {
    let median = |pick: fn(&Event) -> Option<f64>| {
        let mut values: Vec<f64> = events.iter().filter_map(pick).collect();
        values.sort_by(f64::total_cmp);
        Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
    };
    let totals = Totals {
        events: events.len(),
        found: events.iter().filter(|event| event.strongest.is_some()).count(),
        median_delay_minutes: median(|event| event.delay_minutes),
        false_incidents,
        clean_days: (clean.iter().map(|range| range.end - range.start).sum::<i64>() * 10 / DAY) as f64 / 10.0,
        median_distance_metres: median(|event| event.distance_metres),
    };
    let fields = [
        ("events", Int64),
        ("found", Int64),
        ("median_delay_minutes", Float64),
        ("false_incidents", Int64),
        ("clean_days", Float64),
        ("median_distance_metres", Float64),
    ];
    Ok(to_batch(&schema(fields), &[totals])?)
}
