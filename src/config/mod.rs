//! The configuration file. Each crate checks its own sections; this checks how they fit together.

mod explain;
mod policies;
mod variant;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono_tz::Tz;
use serde::Deserialize;
use toml::de::{DeTable, DeValue};
use weir_batch::jobs::{JOB_RUNS, Job, JobConfig, build_jobs, job_runs_spec};
use weir_edge::{HubConfig, Upstream, UpstreamConfig};
use weir_ingest::access::{Scope, TokenConfig, Tokens};
use weir_ingest::{
    COMPONENT_ERRORS, Outlet, Policy, REJECTS, Reading, Source, SourceConfig, Stream, StreamConfig,
    component_errors_spec, rejects_spec,
};
use weir_notify::{ALERT_LOG, ALERTS, Draft, Rule, RuleConfig, Sink, SinkConfig, Subject, alert_log_spec};
use weir_serving::{Formulas, HttpConfig, Protocol, SYSTEM_PREFIX, Server, SqlConfig, SqlServer};
use weir_speed::View;
use weir_speed::kinds::{ConfigError, Input, build_views};
use weir_sql::{ClusterConfig, FunctionConfig, Language};
use weir_store::time::Span;
use weir_store::{Options, TableSpec};
use weir_text::TextFile;

use crate::Result;
use explain::explain;
use policies::ViewPolicy;
pub(crate) use variant::{TUNABLE, merge};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sections {
    /// The data folder. Default: `"data"`.
    data: Option<PathBuf>,
    /// The IANA zone of times without one, of hours of the day, whole-day intervals, and jobs' schedules and periods.
    /// Default: `"UTC"`.
    timezone: Option<Tz>,
    /// The [API's listener](#http). Default: on loopback.
    #[serde(default)]
    http: HttpConfig,
    /// A [listener for Postgres clients](#postgres-and-flight). Default: none.
    postgres: Option<SqlConfig>,
    /// A [listener for Flight SQL clients](#postgres-and-flight). Default: none.
    flight: Option<SqlConfig>,
    /// An [edge's hub](#upstream). Default: none.
    upstream: Option<UpstreamConfig>,
    /// A [hub's edges](#hub). Default: none.
    hub: Option<HubConfig>,
    /// A [Ballista cluster](#cluster). Default: none.
    cluster: Option<ClusterConfig>,
    /// The [archive](#storage). Default: its keys' defaults.
    #[serde(default)]
    storage: weir_store::Settings,
    /// The [limits of queries](#query). Default: its keys' defaults.
    #[serde(default)]
    query: weir_sql::Limits,
    /// The [retention](#weirs-own-tables) of rejected records. Default: kept for ever.
    #[serde(default)]
    rejects: Kept,
    /// The [retention](#weirs-own-tables) of components' errors. Default: kept for ever.
    #[serde(default)]
    component_errors: Kept,
    /// The [retention](#weirs-own-tables) of jobs' runs. Default: kept for ever.
    #[serde(default)]
    job_runs: Kept,
    /// The [retention](#weirs-own-tables) of alerts' events. Default: kept for ever.
    #[serde(default)]
    alert_log: Kept,
    /// [Tokens](#tokensname), by name. Default: none.
    #[serde(default)]
    tokens: BTreeMap<String, TokenConfig>,
    /// [Streams](#streamsname), by name. Default: none.
    #[serde(default)]
    streams: BTreeMap<String, StreamConfig>,
    /// [Sources](#sourcesname), by name. Default: none.
    #[serde(default)]
    sources: BTreeMap<String, SourceConfig>,
    /// [Views](#viewsname), by name. Default: none.
    // Each is read by its kind.
    #[serde(default)]
    views: BTreeMap<String, ViewPolicy>,
    /// [Jobs](#jobsname), by name. Default: none.
    #[serde(default)]
    jobs: BTreeMap<String, JobConfig>,
    /// [Functions](#functionsname), by name. Default: none.
    #[serde(default)]
    functions: BTreeMap<String, FunctionConfig>,
    /// [Rules](#rulesname), by name. Default: none.
    #[serde(default)]
    rules: BTreeMap<String, RuleConfig>,
    /// [Sinks](#sinksname), by name. Default: none.
    #[serde(default)]
    sinks: BTreeMap<String, SinkConfig>,
}

/// The section of a table that Weir itself fills.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Kept {
    /// See [retention](operations.md#retention). Default: none.
    retention: Option<Span>,
}

/// A configuration whose keys and types are right. The files and secrets that it names are read
/// only by the methods that need them.
pub struct ConfigFile {
    pub(crate) file: TextFile,
    sections: Sections,
    /// The same, as it is written.
    pub(crate) table: toml::Table,
    pub(crate) base: PathBuf,
    pub data: PathBuf,
    pub zone: Tz,
    pub read_at: std::time::SystemTime,
}

/// What is stored and computed.
pub struct Model {
    pub streams: Vec<Arc<Stream>>,
    pub views: Vec<Arc<View>>,
    pub jobs: Vec<Arc<Job>>,
    /// In order of name.
    pub rules: Vec<Arc<Rule>>,
    pub sinks: Vec<Arc<Sink>>,
    /// By ids such as `sources.fleet`.
    pub policies: BTreeMap<String, Policy>,
    pub hub: Option<HubConfig>,
    pub cluster: Option<ClusterConfig>,
    pub store: Options,
    pub limits: weir_sql::Limits,
}

/// Each with its own server, if it takes HTTP.
pub(crate) type Sources = Vec<(Arc<Source>, Option<Server>)>;

/// What faces the network.
pub struct Listeners {
    pub sources: Sources,
    pub http: Server,
    pub sql: Vec<SqlServer>,
    /// One for each of the model's sinks.
    pub outlets: Vec<Outlet>,
    pub upstream: Option<Arc<Upstream>>,
}

impl Model {
    /// By stream.
    pub(crate) fn lateness(&self) -> BTreeMap<String, i64> {
        self.streams.iter().map(|stream| (stream.spec.name.clone(), stream.lateness)).collect()
    }

    /// The rule or view of that name, to be tried.
    pub(crate) fn draft(self, group: &str, name: &str) -> Result<Draft> {
        let subject = match group {
            "rules" => self.rules.into_iter().find(|rule| rule.name == name).map(Subject::Rule),
            _ => self.views.iter().find(|view| view.name == name).cloned().map(Subject::View),
        };
        let subject = subject.ok_or_else(|| format!("there is no {} `{name}`", group.trim_end_matches('s')))?;
        Ok(Draft { tables: self.store.tables, views: self.views, subject })
    }
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Err(format!(
                "there is no {}; name a configuration with -c FILE, or try `weir demo`",
                path.display()
            )
            .into());
        }
        Self::parse(TextFile::read(path)?)
    }

    pub(crate) fn parse(file: TextFile) -> Result<Self> {
        let sections: Sections = toml::from_str(&file.text).map_err(|error| explain(&file, error))?;
        let base = std::path::absolute(&file.path)?.parent().map_or_default(Path::to_owned);
        let (data, zone) =
            (base.join(sections.data.as_deref().unwrap_or("data".as_ref())), sections.timezone.unwrap_or(Tz::UTC));
        Ok(Self { table: file.text.parse()?, file, sections, base, data, zone, read_at: std::time::SystemTime::now() })
    }

    pub fn stream(&self, name: &str) -> Result<Arc<Stream>> {
        let known = || self.sections.streams.keys().cloned().collect::<Vec<_>>().join(", ");
        let config = self
            .sections
            .streams
            .get(name)
            .ok_or_else(|| format!("there is no stream `{name}`; the streams are: {}", known()))?;
        Ok(Arc::new(Stream::new(name, config.clone())?))
    }

    /// The sources of a stream, each with how it spells its records.
    pub fn sources<'a>(&'a self, stream: &'a str) -> impl Iterator<Item = (&'a str, Reading)> {
        let sources = self.sections.sources.iter().filter(move |(_, config)| config.stream == stream);
        sources.map(|(name, config)| (name.as_str(), config.reading(&self.base, self.zone)))
    }

    /// The source of `stream`, if it has just one, and that describes only files.
    pub fn file_source(&self, stream: &str) -> Option<&str> {
        let mut sources = self.sections.sources.iter().filter(|(_, config)| config.stream == stream);
        sources
            .next()
            .filter(|(_, config)| !config.is_live() && sources.next().is_none())
            .map(|(name, _)| name.as_str())
    }

    pub fn reading(&self, source: &str, stream: &str) -> Result<Reading> {
        let found = self.sources(stream).find(|(name, _)| *name == source);
        Ok(found.ok_or_else(|| format!("`{stream}` has no source `{source}`"))?.1)
    }

    pub fn model(&self) -> Result<Model> {
        let Sections { streams, views, jobs, rejects, job_runs, alert_log, functions, rules, sinks, .. } =
            &self.sections;
        streams.keys().chain(views.keys()).chain(jobs.keys()).try_for_each(|name| check_name(name))?;
        functions
            .keys()
            .chain(rules.keys())
            .chain(sinks.keys())
            .try_for_each(|name| check_spelling(name, "be a name"))?;
        let language = Language::new(functions, self.zone)?;
        let streams = streams.keys().map(|name| self.stream(name)).collect::<Result<Vec<_>>>()?;
        let views = self.views(&self.file, &streams, &language)?;
        let variant = |set: &_| {
            let views = self.variant(set).and_then(|file| self.views(&file, &streams, &language));
            views.map_err(|error| error.to_string())
        };
        let jobs = build_jobs(jobs, &self.base, self.zone, &variant)?;
        jobs.iter().try_for_each(|job| job.check(&views))?;

        let own = [
            (rejects_spec(), rejects),
            (component_errors_spec(), &self.sections.component_errors),
            (job_runs_spec(), job_runs),
            (alert_log_spec(), alert_log),
        ];
        let own = own.map(|(spec, kept)| TableSpec { retention: kept.retention.map(|span| span.0), ..spec });
        let tables =
            streams.iter().map(|stream| stream.spec.clone()).chain(views.iter().flat_map(|view| view.tables.clone()));
        let partials = views.iter().filter_map(|view| view.partials.as_ref().filter(|it| view.merges(&it.table.name)));
        let tables: Vec<TableSpec> = tables.chain(partials.map(|it| it.table.clone())).chain(own).collect();
        let mut names = BTreeSet::new();
        if let Some(twice) = tables
            .iter()
            .map(|table| &table.name)
            .chain(views.iter().filter_map(|view| Some(&view.summary.as_ref()?.name)))
            .chain(jobs.iter().map(|job| &job.name))
            .find(|&name| !names.insert(name))
        {
            return Err(format!(
                "two tables would be named `{twice}`; streams, views and jobs each need their own name"
            )
            .into());
        }
        let of_tokens = self.sections.tokens.iter().map(|(name, config)| ("token", name, &config.tables));
        for (kind, name, tables) in
            of_tokens.chain(self.sections.jobs.iter().map(|(name, config)| ("job", name, &config.tables)))
        {
            let known = |table: &&String| names.contains(table) || *table == ALERTS || table.starts_with(SYSTEM_PREFIX);
            if let Some(table) = tables.iter().flatten().find(|table| !known(table)) {
                return Err(format!("{kind} `{name}`: there is no table `{table}`").into());
            }
        }
        if let Some(view) = views.iter().find(|view| view.incident_log().is_some() && rules.contains_key(&view.name)) {
            return Err(format!(
                "rule `{}` needs another name: that view's incidents are alerts under its own",
                view.name
            )
            .into());
        }
        // A rule on the log of alerts, which is the last table, would feed itself.
        let rules = rules.iter().map(|(name, config)| {
            Rule::new(name, config, &tables[..tables.len() - 1], &streams, &language).map(Arc::new)
        });
        let sinks = sinks.iter().map(|(name, config)| Sink::new(name, config, &tables, &language).map(Arc::new));
        let (rules, sinks) = (rules.collect::<weir_notify::Result<_>>()?, sinks.collect::<weir_notify::Result<_>>()?);
        let Sections { storage, upstream, hub, .. } = &self.sections;
        self.check_links()?;
        let mut hub = hub.clone();
        if let Some(hub) = &mut hub {
            hub.tables.extend(
                self.sections.tokens.iter().filter_map(|(name, token)| Some((name.clone(), token.tables.clone()?))),
            );
        }
        let store =
            Options { settings: storage.clone(), keeps_log: upstream.is_some(), ..Options::new(&self.data, tables) };
        Ok(Model {
            streams,
            views,
            jobs,
            rules,
            sinks,
            policies: self.policies()?,
            hub,
            cluster: self.sections.cluster.clone(),
            store,
            limits: self.sections.query.clone(),
        })
    }

    fn check_links(&self) -> Result<()> {
        let Sections { upstream, hub, tokens, cluster, storage, .. } = &self.sections;
        match (cluster, crate::commands::cluster::CONNECT, &storage.archive) {
            (Some(_), None, _) => return Err(format!("cluster: {}", crate::commands::cluster::MISSING).into()),
            (Some(_), _, None) => return Err("cluster: its nodes need a shared archive; set `storage.archive`".into()),
            _ => {}
        }
        let may_write = |name: &&String| tokens.get(*name).is_some_and(|token| token.scope == Scope::Write);
        if let Some(name) = hub.iter().flat_map(|hub| &hub.edges).find(|name| !may_write(name)) {
            return Err(format!("hub: the edge `{name}` needs a [tokens.{name}] section with scope = \"write\"").into());
        }
        let mut sent = upstream.iter().flat_map(|upstream| &upstream.streams).flat_map(weir_store::Names::list);
        sent.try_for_each(|name| self.stream(name).map(drop).map_err(|error| format!("upstream: {error}").into()))
    }

    fn views(&self, file: &TextFile, streams: &[Arc<Stream>], language: &Language) -> Result<Vec<Arc<View>>> {
        let inputs: Vec<Input> =
            streams.iter().map(|stream| Input { spec: stream.spec.clone(), lateness: stream.lateness }).collect();
        let sections = match DeTable::parse(&file.text)?.into_inner().remove("views").map(|views| views.into_inner()) {
            Some(DeValue::Table(views)) => {
                views.into_iter().map(|(name, view)| (name.into_inner().into(), view)).collect()
            }
            _ => BTreeMap::new(),
        };
        build_views(sections, &inputs, language, &self.base, self.zone, self.sections.hub.is_some()).map_err(|error| {
            match error {
                ConfigError::Syntax(error) => explain(file, error).into(),
                ConfigError::Invalid(reason) => reason.into(),
            }
        })
    }

    pub fn listeners(&self) -> Result<Listeners> {
        let tokens = Tokens::new(&self.sections.tokens)?;
        let source = |(name, config): (&String, &SourceConfig)| {
            let build = || -> Result<_> {
                let source = Source::new(
                    name,
                    config,
                    self.stream(&config.stream)?,
                    (&self.base, self.zone),
                    &tokens,
                    &Formulas,
                )?;
                Ok(source
                    .map(Arc::new)
                    .map(|source| (source.clone(), Server::for_source(&source, &self.sections.http, &tokens))))
            };
            build().map_err(|error| format!("source `{name}`: {error}")).transpose()
        };
        let sources = self.sections.sources.iter().filter_map(source).collect::<std::result::Result<_, _>>()?;
        let sql = [(Protocol::Postgres, &self.sections.postgres), (Protocol::Flight, &self.sections.flight)];
        let sql = sql.into_iter().filter_map(|(protocol, config)| {
            let server = SqlServer::new(protocol, config.as_ref()?, &self.base, tokens.clone());
            Some(server.map_err(|error| format!("{}: {error}", protocol.name())))
        });
        let outlets = self.sections.sinks.iter().map(|(name, config)| config.outlet(name, &self.base));
        Ok(Listeners {
            upstream: self.sections.upstream.as_ref().map(|config| Upstream::new(config, &self.base)).transpose()?,
            outlets: outlets.collect::<weir_notify::Result<_>>()?,
            sources,
            sql: sql.collect::<std::result::Result<_, _>>()?,
            http: Server::public(&self.sections.http, &self.base, tokens).map_err(|error| format!("http: {error}"))?,
        })
    }
}

/// A table's name is also a folder's, and must need no quotes in SQL.
fn check_name(name: &str) -> Result<()> {
    if name.starts_with(SYSTEM_PREFIX) || [REJECTS, COMPONENT_ERRORS, JOB_RUNS, ALERTS, ALERT_LOG].contains(&name) {
        return Err(format!("`{name}` is reserved for Weir's own tables").into());
    }
    check_spelling(name, "name a table")
}

fn check_spelling(name: &str, purpose: &str) -> Result<()> {
    let plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
    if !plain || name.len() > 100 {
        return Err(
            format!("`{name}` cannot {purpose}: use lower-case letters, digits and _, starting with a letter").into()
        );
    }
    Ok(())
}
