//! `weir init`: a commented configuration from a sample. What the sample cannot prove is left to the user.

mod columns;
mod time_formats;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use chrono_tz::Tz;
use indicatif::ProgressBar;
use weir_ingest::{Format, MAX_MESSAGE, Origin, Reading, Survey, parse_time};

use crate::Result;
use crate::input::File;
use columns::{Column, Roles};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A file that `import` takes, or messages recorded by `mosquitto_sub -v`
    sample: PathBuf,
    /// The zone of the city, and of times that name none
    #[arg(long, default_value = "UTC")]
    timezone: Tz,
    /// The sheet to read, in a workbook that has several
    #[arg(long)]
    sheet: Option<String>,
    /// The file has one line per time, and one column per key
    #[arg(long)]
    wide: bool,
}

/// The configuration's lines, and what its user has yet to decide.
#[derive(Default)]
struct Draft {
    lines: Vec<String>,
    questions: Vec<String>,
}

pub(crate) fn run(target: &Path, arguments: &Arguments) -> Result<()> {
    let (draft, stream, options) =
        draft(arguments).map_err(|error| format!("{}: {error}", arguments.sample.display()))?;
    let file = std::fs::File::create_new(target);
    let mut file =
        file.map_err(|error| format!("cannot write {}: {error}; name another with -c FILE", target.display()))?;
    draft.lines.iter().try_for_each(|line| writeln!(file, "{line}"))?;
    println!("wrote {}", target.display());
    draft.questions.iter().for_each(|question| println!("to decide: {question}"));
    let (weir, sample) = (format!("weir -c {}", super::quoted(target)), super::quoted(&arguments.sample));
    let sheet = arguments.sheet.as_ref().map_or_default(|sheet| format!(" --sheet {}", super::quoted(sheet.as_ref())));
    println!(
        "\nnext:\n  {weir} check --sample {sample}{options}{sheet}\n  {weir} import {stream} {sample}{options}{sheet}"
    );
    Ok(())
}

/// Also returns the stream's name, and the options that read the sample.
fn draft(arguments: &Arguments) -> Result<(Draft, &'static str, &'static str)> {
    let file = File::open(&arguments.sample, None, arguments.sheet.as_deref(), &|_| true, &ProgressBar::hidden())?;
    let mut draft = Draft::default();
    draft.add(format!("# Written by `weir init` from {:?}.\n", arguments.sample.file_name().unwrap_or_default()));
    draft.add(format!(
        "data = \"data\"\ntimezone = \"{}\" # Local hours, and times that name no zone, are in this.",
        arguments.timezone
    ));
    draft.add("\n[http]\nlisten = \"127.0.0.1:8080\"");
    if arguments.wide {
        draft.add(
            "\n# Each cell of a wide table becomes a row. Without a time column, import it with --start and --step.",
        );
        draft.add("[streams.readings]\ncolumns = [\"sensor text\", \"time timestamp\", \"value double\"]\nkey = \"sensor\"\ntime = \"time\"");
        return Ok((draft, "readings", " --wide"));
    }
    let reading = Reading { recorded: file.is_recording(), ..Reading::plain(file.format, arguments.timezone) };
    let mut sample = Vec::new();
    file.into_bytes().take(MAX_MESSAGE as u64).read_to_end(&mut sample)?;
    let survey = Survey::of(&sample, &reading)?;
    let (has_header, expand) = (survey.has_header, survey.expand.clone());
    let mut columns = name_columns(survey, &reading);
    if columns.iter().all(|column| column.example().is_none()) {
        return Err("it has no records to learn from".into());
    }
    let roles = Roles::find(&columns);
    if roles.time.is_none() {
        columns.iter_mut().filter(|column| column.name == "time").for_each(|column| column.name = "time_given".into());
    }
    draft.questions.extend(roles.doubts(&columns));
    let stream = if roles.position.is_some() { "gps" } else { "readings" };
    let key = draft.stream(stream, &columns, &roles, &reading);
    draft.source(stream, &columns, &roles, &reading, expand);
    if !has_header {
        draft.questions.push(
            "the sample has no header, so its columns are numbered; for one column per sensor, add --wide".into(),
        );
    }
    if let Some(key) = key {
        draft.add(format!("{key} = {{ file = true }} # For a live source, take it from a field or the topic."));
    }
    draft.view(&columns, &roles, &reading)?;
    Ok((draft, stream, ""))
}

/// Each column is named by as little of its path as tells it apart. What never has a value is left out.
fn name_columns(survey: Survey, reading: &Reading) -> Vec<Column> {
    let mut columns: Vec<Column> = Vec::new();
    for (origin, values) in survey.fields {
        let path = match &origin {
            Origin::Field(path) => path.to_lowercase(),
            Origin::Topic(level) => format!("topic{level}"),
        };
        let mut levels: Vec<&str> =
            if reading.format == Format::Json { path.split('.').collect() } else { vec![&path] };
        levels.pop_if(|last| *last == "value" && path.matches('.').count() > usize::from(path.starts_with("$.")));
        let least = 1 + usize::from(levels.len() > 1 && levels.last().is_some_and(|last| last.parse::<u8>().is_ok()));
        let spell = |count: usize| {
            let tail = levels[levels.len() - count..].join("_");
            let words: Vec<&str> =
                tail.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
            format!("{}{}", if tail.starts_with(char::is_alphabetic) { "" } else { "f_" }, words.join("_"))
        };
        let mut names =
            (least..=levels.len()).map(spell).chain((2..).map(|number| format!("{}_{number}", spell(least))));
        let name = names.find(|name| columns.iter().all(|column| column.name != *name)).unwrap_or_default();
        let column = Column::new(name, origin, values, reading);
        let tells = column.distinct() > usize::from(matches!(column.origin, Origin::Topic(_)));
        columns.extend((tells || column.has_non_finite() || reading.format == Format::Csv).then_some(column));
    }
    columns
}

fn text(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A name as a key of TOML.
fn key(name: &str) -> String {
    if name.is_ascii() { name.into() } else { text(name) }
}

impl Draft {
    fn add(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    /// Returns the name of the key, if the sample has none and the file's name stands in.
    fn stream(&mut self, name: &str, columns: &[Column], roles: &Roles, reading: &Reading) -> Option<&'static str> {
        let own_key = ["file", "file_name", "file_name_"]
            .into_iter()
            .find(|name| roles.key.is_empty() && columns.iter().all(|it| it.name != *name));
        self.add(format!("\n[streams.{name}]\n# Remove what you do not need. Rows that are equal in all of these are stored once.\ncolumns = ["));
        self.lines.extend(own_key.map(|key| format!("    \"{key} text\", # the file's name")));
        for (at, column) in columns.iter().enumerate() {
            // One `time_format` serves a source, so other times that need one stay text.
            let kind = if column.formats.is_empty() || Some(at) == roles.time { column.kind } else { "text" };
            let example = column.example().map(|value| format!(" # {:?}", value.chars().take(40).collect::<String>()));
            self.add(format!("    {},{}", text(&format!("{} {kind}", column.name)), example.unwrap_or_default()));
        }
        let keys: Vec<String> = roles.key.iter().map(|&at| &*columns[at].name).chain(own_key).map(text).collect();
        self.add(format!("]\nkey = [{}] # What tells one vehicle or sensor from another.", keys.join(", ")));
        let Some(time) = roles.time.map(|at| &columns[at]) else {
            self.questions.push(
                "no column holds a time, so rows are stamped as they arrive; if one does, name it as `time`".into(),
            );
            self.add("# time = \"…\" # Without one, rows are stamped as they arrive.");
            return own_key;
        };
        self.add(format!(
            "time = {}\nlateness = \"10s\" # How long an interval waits. Later rows correct it.",
            text(&time.name)
        ));
        let elsewhere = Reading { zone: Tz::Asia__Kathmandu, ..reading.clone() };
        let read = |reading: &Reading| parse_time(time.example().unwrap_or_default().as_bytes(), reading).ok();
        if reading.zone == Tz::UTC && (read(reading).is_none() || read(reading) != read(&elsewhere)) {
            self.questions
                .push("its times name no zone, and are read as UTC; if they are local, set `timezone`".into());
        }
        own_key
    }

    fn source(&mut self, stream: &str, columns: &[Column], roles: &Roles, reading: &Reading, expand: Option<String>) {
        self.add(format!("\n[sources.feed]\nstream = \"{stream}\"\nformat = {}", serde_json::json!(reading.format)));
        self.lines.extend(expand.map(|path| format!("expand = {} # Each element is a record.", text(&path))));
        match &roles.time_formats(columns).iter().map(|format| text(format)).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => self.add(format!("time_format = {only} # No other order of the fields fits the sample.")),
            several => {
                self.questions.push(
                    "the times fit several patterns, as with day and month in either order; choose a `time_format`"
                        .into(),
                );
                self.lines.extend(several.iter().map(|format| format!("# time_format = {format}")));
            }
        }
        self.add(
            "# As it is, this source reads files. For a live feed, add one of these, and import with --source feed:",
        );
        self.add("# listen = \"mqtt://127.0.0.1:1883\" # or tcp://, http:// or coap://");
        self.add("# connect = \"mqtt://HOST:1883\" # with topic = \"…\"\n# connect = \"https://HOST/PATH\" # with every = \"15s\"");
        self.add("\n# Where columns come from, if not from a field of their own name.\n[sources.feed.fields]");
        for (at, Column { name, origin, .. }) in columns.iter().enumerate() {
            let rule = match (origin, roles.clock.filter(|_| Some(at) == roles.time)) {
                (Origin::Field(path), Some(clock)) => {
                    let sql = format!("{name} || ' ' || {}", columns[clock].name);
                    format!("{{ from = {}, type = \"text\", sql = {} }}", text(path), text(&sql))
                }
                (Origin::Field(path), None) if path.eq_ignore_ascii_case(name) => continue,
                (Origin::Field(path), None) => text(path),
                (Origin::Topic(level), _) => format!("{{ topic = {level} }}"),
            };
            self.add(format!("{} = {rule}", key(name)));
        }
    }

    fn view(&mut self, columns: &[Column], roles: &Roles, reading: &Reading) -> Result<()> {
        let Some(((lat, lon), bounds)) = roles.position.zip(roles.bounds(columns)) else {
            self.questions.push(
                "the sample has no positions, so there is no view yet; for readings, add a `window`, `anomaly` or `cluster` view, or a rule".into(),
            );
            return Ok(());
        };
        // Cells of resolution 8 are about 1 km across, and each lower one has seven times the area.
        let square_degrees = (bounds[2] - bounds[0]) * (bounds[3] - bounds[1]);
        let resolution = (0..=8).rev().find(|&it| square_degrees < 2.0 * 7f64.powi(8 - it)).unwrap_or(0);
        let mut view = vec![
            "[views.traffic]\nkind = \"traffic\"\ninput = \"gps\"\ninterval = \"5m\"".to_owned(),
            format!("lat = {}\nlon = {}", text(&columns[lat].name), text(&columns[lon].name)),
            "# Hexagons around the sample. For areas of your own: { file = \"areas.geojson\", id = \"name\" }".into(),
            format!("areas = {{ h3 = {resolution}, bounds = {bounds:?} }}"),
        ];
        let units = roles.speed_units(columns, reading)?;
        let unit = match (roles.speed, &units[..]) {
            (None, _) => {
                Some("derive_speed = true # The sample has no speeds, so they come from successive positions.".into())
            }
            _ if reading.format == Format::GtfsRealtime => {
                Some("speed_unit = \"m/s\"\nderive_speed = true # For fixes without one.".into())
            }
            (_, [only]) => Some(format!(
                "speed_unit = {only} # In this unit, the sample's speeds agree with the distances covered."
            )),
            _ => None,
        };
        view.extend(roles.speed.map(|at| format!("speed = {}", text(&columns[at].name))));
        let choices: Vec<String> = units.iter().map(ToString::to_string).collect();
        let choices =
            if choices.is_empty() { "\"km/h\", \"m/s\", \"mph\" or \"knots\"".into() } else { choices.join(" or ") };
        view.push(unit.clone().unwrap_or(format!("speed_unit = \"…\" # {choices}")));
        view.push("# free_flow = 40.0 # In km/h, or an area property. By default it is learned for each area.".into());
        view.push("parked = \"5m\" # Leaves out vehicles that have stood this long.".into());
        view.push("\n[views.hotspots]\nkind = \"lisa\"\ninput = \"traffic\"\nvalue = \"speed_ratio\"".into());
        self.add("");
        if unit.is_none() {
            self.questions.push(format!("the sample does not prove the unit of its speeds; set `speed_unit` ({choices}), and uncomment the views"));
        }
        let mark = if unit.is_some() { "" } else { "# " };
        self.lines.extend(view.join("\n").lines().map(|line| format!("{mark}{line}").trim_end().into()));
        Ok(())
    }
}
