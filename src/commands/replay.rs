//! `weir replay`: rows arrive in time order, as a live source's would.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::Int64Type;
use indicatif::ProgressBar;
use weir_ingest::{Decoded, Format, Reading, Stream, parse_time};
use weir_speed::Sample;
use weir_store::time::{ALWAYS, Clock, MINUTE, SECOND, iso};
use weir_store::{quoted, rows_within, time_array, times};

use super::outcome::Outcome;
use crate::client::{Client, with_client};
use crate::config::ConfigFile;
use crate::input::Spelling;
use crate::{Result, progress};

/// Rows that are due within this are sent together.
const TICK: Duration = Duration::from_millis(10);
const LONG_WAIT: Duration = Duration::from_secs(600);
const MOST_ROWS: usize = 1 << 16;
/// Stored rows are fetched about this many at a time.
const WINDOW_ROWS: i64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The stream that receives the rows
    stream: String,
    /// Any files that `import` takes. Their rows are held in memory, to be put in time order
    #[arg(required_unless_present = "stored")]
    files: Vec<PathBuf>,
    /// Play the stored rows of this stream, in place of files
    #[arg(long, value_name = "STREAM", conflicts_with = "files")]
    stored: Option<String>,
    /// Leave out the rows before this time
    #[arg(long)]
    from: Option<String>,
    /// Leave out the rows from this time on
    #[arg(long)]
    to: Option<String>,
    /// How many times faster than they happened, or max
    #[arg(long, default_value = "1", value_parser = speed)]
    speed: f64,
    /// Give each row the time at which it is played
    #[arg(long)]
    now: bool,
    #[command(flatten)]
    spelling: Spelling,
}

fn speed(text: &str) -> std::result::Result<f64, String> {
    let speed = if text == "max" { Some(f64::INFINITY) } else { text.trim_end_matches('x').parse().ok() };
    speed.filter(|&speed| speed >= 1e-3).ok_or_else(|| "give a number from 0.001, or max".into())
}

pub(crate) fn run(config: &ConfigFile, arguments: &Arguments) -> Result<()> {
    let stream = config.stream(&arguments.stream)?;
    let bound = |name: &str, text: &Option<String>, open| {
        let reading = Reading::plain(Format::Csv, config.zone);
        text.as_ref()
            .map_or(Ok(open), |text| parse_time(text.as_bytes(), &reading))
            .map_err(|what| format!("--{name} {what}"))
    };
    let range = bound("from", &arguments.from, ALWAYS.start)?..bound("to", &arguments.to, ALWAYS.end)?;
    if arguments.now && arguments.speed.is_infinite() {
        return Err("--now needs a finite --speed, or all rows would have one time".into());
    }
    if arguments.stored.as_ref() == Some(&arguments.stream) && !arguments.now {
        return Err("a stream's own rows would all be repeats; play them into another stream, or add --now".into());
    }
    let views = config.model()?.views;
    if let Some(view) = views.iter().find(|view| {
        view.reads(&stream.name) && view.lookback > 0 && !view.is_sequence() && arguments.now && arguments.speed != 1.0
    }) {
        return Err(format!(
            "--now with a --speed changes the time between fixes, from which `{}` computes; leave out one of them",
            view.name
        )
        .into());
    }
    let mut decoded = Vec::new();
    for path in &arguments.files {
        for records in
            arguments.spelling.open(path, &stream, config, &progress::start(path.display().to_string()))?.document()
        {
            decoded.push(records.map_err(|error| format!("{}: {error}", path.display()))?);
        }
    }
    with_client(config, |client| {
        Outcome::of_storing(client, &stream.name, |outcome| {
            let (bar, sample) = (progress::start("replaying"), Sample::default());
            let mut player = Player { client, stream: &stream, arguments, began: None, bar, sample, outcome };
            match &arguments.stored {
                Some(origin) => player.play_stored(&*config.stream(origin)?, &range),
                None => player.play_decoded(decoded, &range),
            }?;
            let is_empty = player.began.is_none();
            outcome.notes = std::mem::take(&mut player.sample).advice(&stream.name, &views)?;
            if is_empty && range != ALWAYS {
                outcome.notes.push("nothing was played, as no row is between --from and --to".into());
            }
            outcome
                .notes
                .extend(arguments.spelling.unused_source(&stream, config).filter(|_| arguments.stored.is_none()));
            client.ask(client.post(&["control", "replayed", &stream.name])?)
        })
    })?
    .print()
}

struct Player<'a> {
    client: &'a Client,
    stream: &'a Arc<Stream>,
    arguments: &'a Arguments,
    /// The first row's time, and when it was played, by the clock and as an instant.
    began: Option<(i64, i64, Instant)>,
    bar: ProgressBar,
    sample: Sample,
    outcome: &'a mut Outcome,
}

impl Player<'_> {
    fn time(&self) -> usize {
        self.stream.spec.time.unwrap_or_default()
    }

    fn play_decoded(&mut self, decoded: Vec<Decoded>, range: &Range<i64>) -> Result<()> {
        let mut batches = Vec::new();
        for Decoded { rows, rejects, filtered, unmatched } in decoded {
            let within = batches.push_mut(rows_within(&rows, self.time(), &range.clone().into(), true)?);
            let filtered = filtered + (rows.num_rows() - within.num_rows()) as u64;
            self.send(Decoded { rows: rows.slice(0, 0), rejects, filtered, unmatched })?;
        }
        progress::set_length(&self.bar, batches.iter().map(|batch| batch.num_rows() as u64).sum());
        self.play(&batches)
    }

    fn play_stored(&mut self, origin: &Stream, range: &Range<i64>) -> Result<()> {
        let time = quoted(origin.spec.schema.field(origin.spec.time.unwrap_or_default()).name());
        let rows_of = |range: &Range<i64>| {
            let bounds = [(">=", range.start, ALWAYS.start), ("<", range.end, ALWAYS.end)]
                .into_iter()
                .filter(|(_, at, open)| at != open);
            let conditions: String =
                bounds.map(|(compare, at, _)| format!(" AND {time} {compare} '{}'", iso(at))).collect();
            format!("FROM {} WHERE true{conditions}", quoted(&origin.name))
        };
        let minute = format!("to_unixtime(date_bin(INTERVAL '1 minute', {time})) * {SECOND}");
        let (mut windows, mut total) = (Vec::<(Range<i64>, i64)>::new(), 0);
        for minutes in
            self.client.query(&format!("SELECT {minute}, count(*) {} GROUP BY 1 ORDER BY 1", rows_of(range)))?.1
        {
            let minutes = minutes?;
            let [starts, counts] = [0, 1].map(|column| minutes.column(column).as_primitive::<Int64Type>().values());
            for (&start, &count) in starts.iter().zip(counts) {
                let end = range.end.min(start + MINUTE);
                match windows.last_mut().filter(|(_, rows)| *rows < WINDOW_ROWS) {
                    Some((window, rows)) => (window.end, *rows) = (end, *rows + count),
                    None => windows.push((start.max(range.start)..end, count)),
                }
                total += count as u64;
            }
        }
        progress::set_length(&self.bar, total);
        let columns: Vec<String> = self.stream.spec.schema.fields().iter().map(|field| quoted(field.name())).collect();
        for (window, _) in windows {
            let batches = self.client.query(&format!("SELECT {} {}", columns.join(", "), rows_of(&window)))?.1;
            self.play(&batches.map(|rows| Ok(self.stream.adopt(origin, &rows?)?)).collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    }

    /// Sends the rows in time order, each when it is due.
    fn play(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let (column, speed) = (self.time(), self.arguments.speed);
        let places = batches.iter().zip(0u32..).flat_map(|(rows, batch)| {
            times(rows, column).iter().zip(0u32..).map(move |(&time, row)| (time, batch, row))
        });
        let mut order: Vec<_> = places.collect();
        order.sort_unstable();
        batches.iter().for_each(|rows| self.sample.offer(rows));
        let (mut rest, batches) = (&order[..], batches.iter().collect::<Vec<_>>());
        while let Some(&(next, ..)) = rest.first() {
            let (first, clock, began) =
                *self.began.get_or_insert_with(|| (next, Clock::system().now(), Instant::now()));
            let delay = |time: i64| ((time - first) as f64 / speed) as i64;
            let due = |time: i64| Duration::from_micros(delay(time) as u64);
            if let Some(wait) = due(next).checked_sub(began.elapsed()) {
                if wait > LONG_WAIT {
                    self.bar.suspend(|| {
                        eprintln!("the next row, of {}, is due in {} s; --from skips to it", iso(next), wait.as_secs())
                    });
                }
                std::thread::sleep(wait.max(TICK));
            }
            let (now, sending) = (began.elapsed(), &rest[..rest.len().min(MOST_ROWS)]);
            let sending = &sending[..sending.partition_point(|&(time, ..)| due(time) <= now)];
            let places: Vec<_> = sending.iter().map(|&(_, batch, row)| (batch as usize, row as usize)).collect();
            let (schema, mut columns, _) = interleave_record_batch(&batches, &places)?.into_parts();
            if self.arguments.now {
                columns[column] = time_array(sending.iter().map(|&(time, ..)| clock + delay(time)).collect::<Vec<_>>());
            }
            self.send(RecordBatch::try_new(schema, columns)?.into())?;
            self.bar.inc(sending.len() as u64);
            rest = &rest[sending.len()..];
        }
        Ok(())
    }

    fn send(&mut self, decoded: Decoded) -> Result<()> {
        let request = self.client.post(&["control", "replay", &self.stream.name])?.body(decoded.to_bytes()?);
        let times = times(&decoded.rows, self.time());
        self.outcome
            .add(self.client.ask(request)?, times.first().zip(times.last()).map(|(first, last)| *first..last + 1));
        Ok(())
    }
}
