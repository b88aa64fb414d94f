//! The `[jobs.NAME]` sections.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono_tz::Tz;
use serde::Deserialize;
use weir_sql::script::{has_parameter, statements};
use weir_store::time::{ALWAYS, DAY, HOUR, SECOND, Span};

use super::schedule::{Periods, Schedule, Unit};
use super::{Variant, clusters, command, correlation, scenario};
use crate::child::output;
use crate::{Error, Result};

const MAX_LAGS: usize = 200;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobConfig {
    /// `"sql"`, `"correlation"`, `"cluster"`, `"scenario"` or `"command"`. See [Jobs](jobs.md). Required.
    kind: Kind,
    /// `"hourly"`, `"daily"`, `"weekly"`, `"monthly"` or a cron line. Default: none.
    schedule: Option<String>,
    /// The job that it [follows](jobs.md#followers). With neither this nor `schedule`, it runs only when asked.
    /// Default: none.
    after: Option<String>,
    /// `"hour"`, `"day"`, `"week"` or `"month"`. Default: see [periods](jobs.md#periods).
    period: Option<Unit>,
    /// For each try. Default: `"1h"`.
    timeout: Option<Span>,
    /// Further tries, at most 255. Default: 0.
    #[serde(default)]
    retries: u8,
    /// The first pause between tries. Default: `"10s"`.
    retry_after: Option<Span>,

    /// The query. Default: that in `file`.
    query: Option<String>,
    /// A file that holds the query, in place of `query`. Default: none.
    file: Option<PathBuf>,

    /// A query that gives key, time and value. See [Correlation](correlation.md). Required.
    x: Option<String>,
    /// Another such query. Required.
    y: Option<String>,
    /// `[lowest, highest]` of the plausible values of `x`. Default: any.
    x_range: Option<[f64; 2]>,
    /// `[lowest, highest]` of the plausible values of `y`. Default: any.
    y_range: Option<[f64; 2]>,
    /// By how many hours `y` comes before `x`. At most 200 of them. Default: `[0]`.
    lags: Option<Vec<i16>>,
    /// How long a value of `y` stands in for missing ones. Whole hours, up to `"7d"`. Default: none.
    fill: Option<Span>,
    /// A query for [where the keys are](correlation.md#stations), of `y`. Default: none.
    stations: Option<String>,
    /// A query for where the keys of `x` are. Default: the centres of `x`'s areas.
    places: Option<String>,
    /// To a station, in metres. Default: any.
    max_distance: Option<f64>,

    /// The cluster view that it [checks](clusters.md#checking-in-batch). For a scenario, the view that it [computes
    /// again](flows.md#scenarios), or another of that view's tables.
    /// Required.
    view: Option<String>,
    /// A SQL condition on that view's rows. Default: none.
    r#where: Option<String>,
    /// How many k-means and the mixture look for, from 1 to 64. Default: the live ones with 1% of the points.
    clusters: Option<usize>,
    /// Clusters all keys' points together. Default: `false`.
    shared: Option<bool>,

    /// Changed settings, by the name of their view. Default: none.
    set: Option<serde_json::Map<String, serde_json::Value>>,
    /// The start of the half-open range of rows to keep: ISO 8601 in quotes, by default in the configured zone. There
    /// is no `period`.
    /// Default: all time.
    from: Option<String>,
    /// The end of that range. Default: all time.
    to: Option<String>,

    /// The [program](jobs.md#commands) and its arguments, as a list. Required.
    command: Option<Vec<String>>,
    /// Or `"json"` or `"arrow"`. Default: `"csv"`.
    output: Option<output::Format>,
    /// The tables that its token may read. Default: all.
    pub tables: Option<Vec<String>>,
    /// Further environment variables that it gets. Default: `[]`.
    pass_env: Option<Vec<String>>,
    /// Columns of its output that stay text. Default: `[]`.
    text: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Sql,
    Correlation,
    Cluster,
    Scenario,
    Command,
}

pub(super) enum Task {
    Sql(String),
    Correlation(correlation::Settings),
    Cluster(clusters::Settings),
    Scenario(scenario::Settings),
    Command(command::Settings),
}

/// A checked job definition.
pub struct Job {
    pub name: String,
    /// As it was given. Without this or `after`, it runs only when asked.
    pub schedule: Option<String>,
    /// The job whose every successful run it follows.
    pub after: Option<String>,
    pub(super) times: Option<Schedule>,
    /// Without them, each run replaces the whole table.
    pub(super) periods: Option<Periods>,
    /// The names of the tables that it may read are among these. `None` for all.
    reads: Option<Vec<String>>,
    pub(super) zone: Tz,
    pub(super) timeout: Span,
    pub(super) retries: u8,
    pub(super) retry_after: Span,
    pub(super) task: Task,
}

/// Files are relative to `base`, and schedules are in `zone`.
pub fn build_jobs(
    configs: &BTreeMap<String, JobConfig>,
    base: &Path,
    zone: Tz,
    variant: Variant,
) -> Result<Vec<Arc<Job>>> {
    let job = |(name, config): (&String, &JobConfig)| {
        let line: Vec<&JobConfig> = std::iter::successors(Some(config), |job| configs.get(job.after.as_ref()?))
            .take(configs.len() + 1)
            .collect();
        let job = match &config.after {
            Some(leader) if line.len() == 1 => Err(format!("it runs `after` `{leader}`, which is not a job")),
            Some(_) if line.len() > configs.len() => Err("the jobs that it runs `after` form a circle".into()),
            _ => Job::new(name, &line, base, zone, variant),
        };
        job.map(Arc::new).map_err(|reason| Error::Job(format!("job `{name}`: {reason}")))
    };
    configs.iter().map(job).collect()
}

impl Job {
    /// `line` has its own section, and then those of the jobs that it follows.
    fn new(name: &str, line: &[&JobConfig], base: &Path, zone: Tz, variant: Variant) -> Result<Self, String> {
        let (config, task) = (line[0], line[0].task(base, zone, variant)?);
        let times = |config: &JobConfig| config.schedule.as_ref().map(|text| Schedule::new(text, zone)).transpose();
        let queries = match &task {
            Task::Sql(query) => vec![query],
            Task::Correlation(settings) => vec![&settings.x.query, &settings.y.query],
            Task::Cluster(_) | Task::Scenario(_) | Task::Command(_) => Vec::new(),
        };
        for query in queries.iter().copied().chain(&config.stations).chain(&config.places) {
            weir_sql::check_syntax(query)
                .map_err(|error| format!("in {:?}: {error}", query.chars().take(60).collect::<String>()))?;
        }
        let words = queries.iter().flat_map(|query| statements(query)).flat_map(|statement| statement.words);
        let named = match &task {
            Task::Scenario(_) if config.period.is_some() => {
                return Err("a scenario takes `from` and `to`, and no `period`".into());
            }
            Task::Scenario(settings) => Some(settings.reads()),
            _ => config.view.clone().map(|view| vec![view]).or(config.tables.clone()),
        };
        let reads = if queries.is_empty() { named } else { Some(words.collect()) };
        let asks = queries.iter().any(|query| ["start", "end"].iter().any(|name| has_parameter(query, name)));
        let periods = line.iter().find_map(|config| {
            let named = config.period.map(|unit| Periods::Calendar(unit, zone));
            named.or_else(|| Some(times(config).ok()??.periods()))
        });
        if asks && periods.is_none() {
            times(config)?;
            return Err("it uses $start or $end, and so needs a `period` or a `schedule`".into());
        }
        if !asks && config.period.is_some() && !queries.is_empty() {
            return Err("it has a `period`, but its SQL uses neither $start nor $end".into());
        }
        Ok(Self {
            name: name.into(),
            schedule: config.schedule.clone(),
            after: config.after.clone(),
            times: times(config)?,
            periods: periods.filter(|_| asks || config.period.is_some()),
            reads,
            zone,
            timeout: config.timeout.unwrap_or(Span(HOUR)),
            retries: config.retries,
            retry_after: config.retry_after.unwrap_or(Span(10 * SECOND)),
            task,
        })
    }

    pub fn kind(&self) -> &'static str {
        match self.task {
            Task::Sql(_) => "sql",
            Task::Correlation(_) => "correlation",
            Task::Cluster(_) => "cluster",
            Task::Scenario(_) => "scenario",
            Task::Command(_) => "command",
        }
    }

    /// Fails if it needs a view that is not among these.
    pub fn check(&self, views: &[Arc<weir_speed::View>]) -> Result<()> {
        let Task::Cluster(settings) = &self.task else { return Ok(()) };
        settings.check(views).map_err(|error| Error::Job(format!("job `{}`: {error}", self.name)))
    }

    /// Going by the names in its SQL, or a program's `tables`. A view counts for all of its tables.
    pub fn may_read(&self, table: &str) -> bool {
        self.reads.as_ref().is_none_or(|names| {
            names.iter().any(|name| name == table || name.strip_prefix(table).is_some_and(|rest| rest.starts_with('_')))
        })
    }

    /// The first scheduled time later than `after`.
    pub fn next_run(&self, after: i64) -> Option<i64> {
        self.times.as_ref()?.after(after)
    }
}

impl JobConfig {
    fn task(&self, base: &Path, zone: Tz, variant: Variant) -> Result<Task, String> {
        macro_rules! only_for {
            ($kind:ident: $($key:ident),*) => {$(
                if self.$key.is_some() && self.kind != Kind::$kind {
                    return Err(format!("only a job of kind \"{}\" takes `{}`", stringify!($kind).to_lowercase(), stringify!($key).trim_start_matches("r#")));
                }
            )*};
        }
        only_for!(Sql: query, file);
        only_for!(Correlation: x, y, x_range, y_range, lags, fill, stations, places, max_distance);
        only_for!(Cluster: r#where, clusters, shared);
        only_for!(Scenario: set, from, to);
        if self.kind != Kind::Scenario {
            only_for!(Cluster: view);
        }
        only_for!(Command: command, output, tables, pass_env, text);
        Ok(match (self.kind, &self.query, &self.file) {
            (Kind::Sql, Some(query), None) => Task::Sql(query.clone()),
            (Kind::Sql, None, Some(file)) => {
                Task::Sql(weir_text::TextFile::read(&base.join(file)).map_err(|error| error.to_string())?.text)
            }
            (Kind::Sql, ..) => return Err("an sql job takes either `query` or `file`".into()),
            (Kind::Correlation, ..) => Task::Correlation(self.correlation()?),
            (Kind::Cluster, ..) => Task::Cluster(clusters::Settings {
                view: self.view.clone().ok_or("it needs the name of a cluster `view`")?,
                filter: self.r#where.clone(),
                clusters: self.clusters,
                shared: self.shared.unwrap_or(false),
            }),
            (Kind::Scenario, ..) => {
                let reading = weir_ingest::Reading::plain(weir_ingest::Format::Csv, zone);
                let time = |text: &Option<String>, usual| {
                    let parse = |text: &String| weir_ingest::parse_time(text.as_bytes(), &reading);
                    text.as_ref().map_or(Ok(usual), parse).map_err(|_| "`from` and `to` are ISO 8601 times")
                };
                let (view, set) =
                    (self.view.as_ref().ok_or("it needs the name of a `view`")?, self.set.clone().unwrap_or_default());
                Task::Scenario(scenario::Settings::new(
                    view,
                    &set,
                    time(&self.from, ALWAYS.start)?..time(&self.to, ALWAYS.end)?,
                    variant,
                )?)
            }
            (Kind::Command, ..) => Task::Command(command::Settings {
                words: self
                    .command
                    .clone()
                    .filter(|words| !words.is_empty())
                    .ok_or("it needs a `command` such as [\"python3\", \"report.py\"]")?,
                folder: base.into(),
                output: self.output.unwrap_or_default(),
                tables: self.tables.clone(),
                text: self.text.clone().unwrap_or_default(),
                pass_env: self.pass_env.clone().unwrap_or_default(),
            }),
        })
    }

    fn correlation(&self) -> Result<correlation::Settings, String> {
        let series = |name: &'static str, query: &Option<String>, range: Option<[f64; 2]>| {
            let range = Some(range.unwrap_or([f64::MIN, f64::MAX])).filter(|[low, high]| low <= high);
            let range = range.ok_or_else(|| format!("`{name}_range` is [lowest, highest]"))?;
            Ok::<_, String>(correlation::Series {
                name,
                query: query.clone().ok_or("a correlation job needs `x` and `y`")?,
                range,
            })
        };
        let lags: std::collections::BTreeSet<i16> = self.lags.iter().flatten().copied().collect();
        let fill = self.fill.map_or(0, |span| span.0);
        match () {
            () if lags.len() > MAX_LAGS => Err(format!("it has more than the limit of {MAX_LAGS} `lags`")),
            () if fill % HOUR != 0 || fill > 7 * DAY => Err("`fill` is whole hours, up to 7 days".into()),
            () if self.stations.is_none() && (self.places.is_some() || self.max_distance.is_some()) => {
                Err("`places` and `max_distance` need `stations`".into())
            }
            () if self.max_distance.is_some_and(|metres| !(0.0..=f64::MAX).contains(&metres)) => {
                Err("`max_distance` is in metres".into())
            }
            () => Ok(correlation::Settings {
                x: series("x", &self.x, self.x_range)?,
                y: series("y", &self.y, self.y_range)?,
                lags: if lags.is_empty() { vec![0] } else { lags.into_iter().collect() },
                fill_hours: fill / HOUR,
                stations: self.stations.clone(),
                places: self.places.clone(),
                max_distance: self.max_distance,
            }),
        }
    }
}
