//! Files of records, as `import`, `replay`, `check --sample` and `init` open them.

mod int96;
pub(crate) mod nodes;
mod tables;

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono_tz::Tz;
use indicatif::ProgressBar;
use weir_ingest::{
    Document, Format, Plan, Precision, Reading, Stream, check_header, parse_unambiguous_time, split_recorded,
};
use weir_serving::Formulas;
use weir_store::time::{Clock, Span};
use weir_text::has_extension;

use crate::config::ConfigFile;
use crate::{Result, progress};

/// How much of a file is looked at before anything is stored.
const HEAD: u64 = 64 << 10;

pub(crate) type Bytes = Box<dyn Read + Send>;

/// How files are read.
#[derive(Clone, Default, clap::Args)]
pub(crate) struct Spelling {
    /// Read the files with this source's format, times, fields and filter [default: the stream's only source, if it is for files]
    #[arg(long)]
    pub source: Option<String>,
    /// Read the files without any source
    #[arg(long, conflicts_with = "source")]
    plain: bool,
    /// The files have one line per time, and one column per key
    #[arg(long)]
    wide: bool,
    /// For a wide table without a time column: the time of its first line
    #[arg(long, requires_all = ["wide", "step"])]
    start: Option<String>,
    /// The time from each of its lines to the next, such as 5m
    #[arg(long, requires = "start")]
    step: Option<Span>,
    /// The zone of times that name none [default: the configured one]
    #[arg(long)]
    timezone: Option<Tz>,
    /// A strftime pattern, for times that are not ISO 8601 or epochs, such as "%d/%m/%Y %H:%M"
    #[arg(long)]
    time_format: Option<String>,
    /// The unit of epochs: ns, us, ms, s, m, h or auto [default: auto]
    #[arg(long)]
    precision: Option<Precision>,
    /// The sheet to read, in a workbook that has several
    #[arg(long)]
    sheet: Option<String>,
}

/// A file, unpacked and turned into text if it is a table.
pub(crate) struct File {
    /// Its name without its extensions.
    pub stem: String,
    pub format: Format,
    /// Whether it is Parquet or a workbook, and so comes as CSV whatever a source says.
    is_table: bool,
    head: Vec<u8>,
    rest: Bytes,
}

impl File {
    /// `format` is the one that a source states. Of a Parquet file, only the `wanted` columns are read.
    pub(crate) fn open(
        path: &Path,
        format: Option<Format>,
        sheet: Option<&str>,
        wanted: tables::Wanted,
        bar: &ProgressBar,
    ) -> Result<Self> {
        let mut name = PathBuf::from(path.file_name().unwrap_or_default());
        let named =
            |name: &Path, extensions: &[&str]| extensions.iter().any(|extension| has_extension(name, extension));
        let is_table = named(&name, &["parquet", "pq", "xlsx", "xlsm"]);
        let mut bytes: Bytes = match is_table {
            true if named(&name, &["parquet", "pq"]) => tables::parquet(path, wanted, bar.clone())?,
            true => tables::workbook(path, sheet, bar.clone())?,
            false if path == "-" => Box::new(std::io::stdin()),
            false => {
                let file = std::fs::File::open(path)?;
                Some(file.metadata()?.len())
                    .filter(|&length| length > 0)
                    .inspect(|&length| progress::set_length(bar, length));
                Box::new(bar.wrap_read(file))
            }
        };
        if named(&name, &["gz"]) {
            bytes = Box::new(flate2::read::MultiGzDecoder::new(bytes));
            name.set_extension("");
        }
        let extensions: [(&[&str], Format); 5] = [
            (&["json", "jsonl", "ndjson", "geojson"], Format::Json),
            (&["csv", "tsv"], Format::Csv),
            (&["pb", "pbf"], Format::GtfsRealtime),
            (&["asc", "tif", "tiff"], Format::Grid),
            (&["lp", "influx"], Format::Influx),
        ];
        let by_name = extensions.into_iter().find(|(extensions, _)| named(&name, extensions)).map(|(_, format)| format);
        let format = is_table.then_some(Format::Csv).or(format).or(by_name);
        let (is_text, mut head) = (format.is_none_or(Format::is_text), Vec::new());
        let mut rest = if is_text { Box::new(weir_text::decode_text(bytes)) } else { bytes };
        rest.by_ref().take(HEAD).read_to_end(&mut head)?;
        if is_text && head.iter().take(64).any(|&byte| byte == 0) {
            return Err(
                "this is not CSV or JSON text; unpack or export it first, or name it .gz, .parquet, .xlsx or .pb"
                    .into(),
            );
        }
        let is_form = head.split(|&byte| byte == b'\n').next().is_some_and(|line| {
            line.contains(&b'&') && line.split(|&byte| byte == b'&').all(|pair| pair.contains(&b'='))
        });
        let is_json = matches!(head.trim_ascii_start().first(), Some(b'{' | b'[')) || is_recording(&head);
        let format = format.unwrap_or(if is_json {
            Format::Json
        } else if is_form {
            Format::Form
        } else {
            Format::Csv
        });
        Ok(Self { stem: name.file_stem().unwrap_or_default().to_string_lossy().into(), format, is_table, head, rest })
    }

    /// Whether its lines are JSON messages, each after its topic.
    pub(crate) fn is_recording(&self) -> bool {
        self.format == Format::Json && is_recording(&self.head)
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        Box::new(Cursor::new(self.head).chain(self.rest))
    }
}

fn is_recording(head: &[u8]) -> bool {
    let line = head.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    let message = split_recorded(line, &Reading::plain(Format::Json, Tz::UTC));
    message.is_some_and(|(topic, _)| {
        !topic.is_empty() && !topic.iter().any(|byte| b"{[\"".contains(byte)) && topic.contains(&b'/')
    })
}

/// A file whose header has been checked against a stream.
pub(crate) struct Input {
    pub plan: Arc<Plan>,
    pub bytes: Bytes,
}

impl Input {
    pub(crate) fn document(self) -> Document<Bytes> {
        Document::new(self.plan, self.bytes, Clock::system().now())
    }
}

impl Spelling {
    fn source<'a>(&'a self, stream: &Stream, config: &'a ConfigFile) -> Option<&'a str> {
        self.source.as_deref().or_else(|| config.file_source(&stream.name).filter(|_| !self.plain && !self.wide))
    }

    /// If no source is used, though one would read files differently, how to use it.
    pub(crate) fn unused_source(&self, stream: &Stream, config: &ConfigFile) -> Option<String> {
        let mapped = config.sources(&stream.name).filter(|(_, reading)| !reading.is_plain(config.zone));
        let names = mapped.map(|(name, _)| name).collect::<Vec<_>>().join(" or ");
        (!names.is_empty() && self.source(stream, config).is_none() && !self.plain && !self.wide)
            .then(|| format!("no source's mapping was applied; for that, add --source {names}"))
    }

    /// Errors name the file.
    pub(crate) fn open(
        &self,
        path: &Path,
        stream: &Arc<Stream>,
        config: &ConfigFile,
        bar: &ProgressBar,
    ) -> Result<Input> {
        let advice = self.unused_source(stream, config).map_or_default(|advice| format!("; {advice}"));
        self.open_unnamed(path, stream, config, bar).map_err(|error| {
            let is_misfit = matches!(error.downcast_ref(), Some(weir_ingest::Error::Input(_)));
            format!("{}: {error}{}", path.display(), if is_misfit { &advice } else { "" }).into()
        })
    }

    fn open_unnamed(&self, path: &Path, stream: &Arc<Stream>, config: &ConfigFile, bar: &ProgressBar) -> Result<Input> {
        let given = self.source(stream, config).map(|source| config.reading(source, &stream.name)).transpose()?;
        let mut reading = given.clone().unwrap_or(Reading::plain(Format::Csv, config.zone));
        let wanted = |heading: &str| self.wide || reading.fields.reads_heading(stream, heading);
        let file = File::open(path, given.map(|given| given.format), self.sheet.as_deref(), &wanted, bar)?;
        (reading.format, reading.fields) = (file.format, reading.fields.for_file(&file.stem));
        reading.recorded =
            file.is_recording() || reading.fields.reads_topic() && file.format != Format::Json && !file.is_table;
        (reading.zone, reading.wide) = (self.timezone.unwrap_or(reading.zone), self.wide);
        reading.time_format = self.time_format.clone().or(reading.time_format);
        reading.precision = self.precision.or(reading.precision);
        if let Some((start, step)) = self.start.as_ref().zip(self.step) {
            reading.time_format = None;
            reading.steps = Some((
                parse_unambiguous_time(start.as_bytes(), &reading).map_err(|what| format!("--start {what}"))?,
                step.0,
            ));
        }
        if reading.fields.reads_topic() && !reading.recorded {
            return Err("its source reads topics, so each line must be a topic and then a payload, as `mosquitto_sub -v` writes them".into());
        }
        let plan = Plan::new(stream.clone(), reading, false, Some(&Formulas))?;
        check_header(plan.clone(), &file.head)?;
        Ok(Input { plan, bytes: file.into_bytes() })
    }
}
