//! Sends a table's live rows elsewhere: at least once, from a durable cursor, and never holding up ingest.

mod parcels;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use weir_ingest::access::Secret;
use weir_ingest::{
    Attempts, Failure, Outlet, OutletConfig, Parcel, Policy, REJECTS, Sasl, Supervisor, Text, reject_unsent,
};
use weir_speed::Speed;
use weir_sql::{Expression, Language};
use weir_store::time::Span;
use weir_store::{Names, TableSpec};

use crate::{ALERT_LOG, ALERTS, Error, Result};

const PIECE_ROWS: usize = 1 << 14;
const TICK: Duration = Duration::from_millis(200);
const PAUSES: RangeInclusive<Duration> = Duration::from_millis(50)..=Duration::from_secs(5);
/// How long a sink that is stopped may finish what it is sending.
const GRACE: Duration = Duration::from_secs(1);

/// A `[sinks.NAME]` section.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SinkConfig {
    /// The table whose [live rows](sinks.md#what-is-sent) it sends, or `"alerts"`. Required.
    input: String,
    /// A URL with `http`, `https`, `mqtt`, `mqtts`, `ws`, `wss`, `kafka`, `kafkas`, `postgres`, `ftp`, `ftps` or `tcp`,
    /// or `file://PATH`. It may be a secret.
    /// Required.
    connect: Text,
    /// An address, or a list of them, to [turn to](flows.md#fallbacks) when `connect` fails. Default: none.
    pub fallback: Option<Names<Text>>,
    /// Its [error policy](flows.md#error-policies). Default: it keeps trying, or fails over.
    pub on_error: Option<Policy>,
    /// A condition that a row must meet. Default: none.
    r#where: Option<String>,
    /// How long it gathers rows before it sends them. Default: none.
    wait: Option<Span>,
    /// For the server's login, or for Basic authentication. Default: none.
    username: Option<String>,
    /// A secret, which goes with `username`. Default: none.
    password: Option<Secret>,
    /// A PEM file, for an address with TLS. Default: the system's roots.
    ca: Option<PathBuf>,
    /// For a webhook, a table of further headers. Each value is a text or a secret. Default: none.
    headers: Option<BTreeMap<String, Text>>,
    /// For a broker, which needs it. It has no `+` or `#`. Default: for Kafka, the address's path.
    topic: Option<String>,
    /// For Kafka, as for a source. Default: `"scram-sha-512"`.
    sasl: Option<Sasl>,
    /// For PostgreSQL, which needs it: the [table](sinks.md#postgresql-tables), with or without its schema.
    /// Default: none.
    table: Option<String>,
    /// A table of texts [to find and steer it by](flows.md#components). Default: none.
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
}

impl SinkConfig {
    /// This reads its secrets. Paths are relative to `base`.
    pub fn outlet(&self, name: &str, base: &Path) -> Result<Outlet> {
        let Self { connect, fallback, username, password, ca, headers, topic, table, .. } = self;
        let connect = [connect].into_iter().chain(fallback.iter().flat_map(Names::list)).collect();
        let (login, sasl) = ((username, password), self.sasl);
        let outlet = Outlet::new(&OutletConfig { connect, login, ca, headers, topic, sasl, table }, base);
        outlet.map_err(|error| Error::Invalid(format!("sink `{name}`: {error}")))
    }
}

/// What a sink sends.
pub struct Sink {
    pub name: String,
    input: String,
    table: TableSpec,
    filter: Option<Expression>,
    /// How long it gathers rows before it sends them.
    wait: Option<Span>,
    /// While this stays the same, it need not start again.
    definition: String,
}

impl Sink {
    pub fn new(name: &str, config: &SinkConfig, tables: &[TableSpec], language: &Language) -> Result<Self> {
        let refuse = |reason: String| Error::Invalid(format!("sink `{name}`: {reason}"));
        let table =
            crate::input(if config.input == ALERTS { ALERT_LOG } else { &config.input }, tables).map_err(refuse)?;
        let compile = |text: &String| {
            let term = language.parse(text, &table.schema)?;
            Ok((term.to_string(), language.compile_condition(&term, &table.schema)?))
        };
        let filter = config.r#where.as_ref().map(compile).transpose();
        let (text, filter) = filter.map_err(|error: weir_sql::Error| refuse(format!("in `where`: {error}")))?.unzip();
        let definition = format!("{config:?} {text:?} {table:?}");
        Ok(Self {
            name: name.into(),
            input: config.input.clone(),
            table: table.clone(),
            filter,
            wait: config.wait,
            definition,
        })
    }

    /// The name of its cursor, and its table.
    pub fn cursor(&self) -> (String, String) {
        (format!("sinks/{}", self.name), self.table.name.clone())
    }
}

/// The sinks that are running.
pub struct Sinks {
    speed: Arc<Speed>,
    supervisor: Arc<Supervisor>,
    runtime: Handle,
    running: Mutex<BTreeMap<String, Running>>,
    /// The names of those that send nothing for now. Their cursors go on.
    suspended: Arc<Mutex<BTreeSet<String>>>,
}

type Running = (Arc<Courier>, JoinHandle<()>);

struct Courier {
    sink: Arc<Sink>,
    cursor: String,
    speed: Arc<Speed>,
    stop: CancellationToken,
    suspended: Arc<Mutex<BTreeSet<String>>>,
    /// How many rows it has delivered since it started, and why it cannot now.
    state: Mutex<(u64, Option<String>)>,
}

impl Sinks {
    pub fn new(speed: Arc<Speed>, supervisor: Arc<Supervisor>, runtime: Handle) -> Self {
        Self { speed, supervisor, runtime, running: Mutex::default(), suspended: Arc::default() }
    }

    pub fn suspend(&self, sinks: BTreeSet<String>) {
        *self.suspended.lock() = sinks;
    }

    /// Stops those that are not among `sinks` as they are. This blocks.
    pub fn keep_only(&self, sinks: &[Arc<Sink>]) {
        let goes = |name: &String, (own, _): &mut Running| {
            !sinks.iter().any(|sink| sink.name == *name && sink.definition == own.sink.definition)
        };
        let going = Vec::from_iter(self.running.lock().extract_if(.., goes).map(|(_, running)| running));
        going.iter().for_each(|(courier, _)| courier.stop.cancel());
        for (courier, task) in going {
            // One that has panicked has said so.
            let _ = self.runtime.block_on(task);
            self.speed.cursors.put_back(&courier.cursor);
        }
    }

    /// Gives those that can deliver a moment to do so, and stops all. This blocks.
    pub fn finish(&self) {
        let is_busy = |(courier, _): &Running| {
            courier.state.lock().1.is_none()
                && !courier.is_suspended()
                && self.speed.cursors.oldest(&courier.cursor).is_some()
        };
        let began = std::time::Instant::now();
        while self.speed.step().is_ok() && began.elapsed() < GRACE && self.running.lock().values().any(is_busy) {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.keep_only(&[]);
    }

    /// Starts those that are not running.
    pub fn start(&self, sinks: impl IntoIterator<Item = (Arc<Sink>, Outlet)>) {
        for (sink, outlet) in sinks {
            self.running.lock().entry(sink.name.clone()).or_insert_with(|| {
                let (cursor, speed) = (sink.cursor().0, self.speed.clone());
                let courier = Arc::new(Courier {
                    sink,
                    cursor,
                    speed,
                    stop: CancellationToken::new(),
                    suspended: self.suspended.clone(),
                    state: Mutex::default(),
                });
                let attempts = self.supervisor.attempts(format!("sinks.{}", courier.sink.name), outlet.places());
                (courier.clone(), self.runtime.spawn(courier.run(outlet, attempts)))
            });
        }
    }

    /// A row for each.
    pub fn rows(&self) -> Vec<Value> {
        let row = |(courier, _): &Running| {
            let ((sent, problem), oldest) = (courier.state.lock().clone(), self.speed.cursors.oldest(&courier.cursor));
            let (sink, oldest) = (&courier.sink, oldest.map(weir_store::time::iso));
            json!({"name": sink.name, "input": sink.input, "sent": sent, "unsent_from": oldest, "problem": problem})
        };
        self.running.lock().values().map(row).collect()
    }
}

impl Courier {
    fn is_suspended(&self) -> bool {
        self.suspended.lock().contains(&self.sink.name)
    }

    async fn run(self: Arc<Self>, mut outlet: Outlet, mut attempts: Attempts) {
        let mut has_gathered = false;
        while !self.stop.is_cancelled() {
            let own = self.clone();
            let waiting = spawn_blocking(move || own.speed.cursors.wait(|name| name == own.cursor, TICK));
            let has_rows = tokio::select! {
                has_rows = self.stop.run_until_cancelled(waiting) => matches!(has_rows, Some(Ok(true))),
                never = outlet.idle(attempts.place) => match never {},
            };
            if let Some(wait) = self.sink.wait.filter(|_| has_rows && !has_gathered) {
                self.stop.run_until_cancelled(sleep(wait.duration())).await;
            }
            if has_rows && !self.stop.is_cancelled() {
                if let Err(failure) = self.round(&mut outlet, &mut attempts).await {
                    self.report(Some(failure.reason));
                    self.speed.cursors.put_back(&self.cursor);
                    self.stop.run_until_cancelled(sleep(*PAUSES.end())).await;
                }
                has_gathered = self.speed.cursors.is_behind(&self.cursor);
            }
        }
    }

    /// Sends the next rows that are owed, and confirms them unless it is stopped.
    async fn round(self: &Arc<Self>, outlet: &mut Outlet, attempts: &mut Attempts) -> Result<(), Failure> {
        let own = self.clone();
        let parcels = spawn_blocking(move || {
            let due = own.speed.cursors.take(&own.cursor, PIECE_ROWS)?;
            due.map_or(Ok(Vec::new()), |due| own.sink.parcels(&due, own.speed.store().clock().now()))
        });
        let parcels = parcels.await??;
        let deliver = async {
            for parcel in &parcels {
                self.deliver(outlet, attempts, parcel).await?;
            }
            self.speed.cursors.confirm(&self.cursor);
            Some(())
        };
        tokio::select! { _ = deliver => {}, () = async { self.stop.cancelled().await; sleep(GRACE).await } => {} }
        Ok(())
    }

    /// Tries until it succeeds or its policy skips the rows, or with `None`, until it is stopped.
    async fn deliver(&self, outlet: &mut Outlet, attempts: &mut Attempts, parcel: &Parcel) -> Option<()> {
        loop {
            while self.is_suspended() {
                self.stop.run_until_cancelled(sleep(TICK)).await?;
            }
            let Err(failure) = outlet.send(&mut attempts.place, parcel).await else { break };
            self.report(Some(failure.reason.clone()));
            let next = self.stop.run_until_cancelled(attempts.failed(&failure, PAUSES)).await?;
            if next.skip && self.skip(parcel, &failure).await {
                return Some(());
            }
            self.stop.run_until_cancelled(sleep(next.pause)).await?;
        }
        attempts.succeeded();
        self.report(None);
        self.state.lock().0 += parcel.rows.len() as u64;
        Some(())
    }

    /// Says whether the rows are in `rejects`. Those that come from there already are.
    async fn skip(&self, parcel: &Parcel, failure: &Failure) -> bool {
        let (Sink { name, input, .. }, reason) = (&*self.sink, format!("the sink skipped it: {}", failure.reason));
        input == REJECTS
            || reject_unsent(self.speed.store(), input, &format!("sinks.{name}"), &reason, &parcel.rows).await.is_ok()
    }

    fn report(&self, problem: Option<String>) {
        match (std::mem::replace(&mut self.state.lock().1, problem.clone()), problem) {
            (None, Some(problem)) => tracing::warn!("sink {}: {problem}; trying again", self.sink.name),
            (Some(_), None) => tracing::info!("sink {} delivers again", self.sink.name),
            _ => {}
        }
    }
}
