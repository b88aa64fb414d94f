//! The server's side of a query: finds a worker, answers its scans, and holds it to the time limit.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use chrono_tz::Tz;
use parking_lot::{Mutex, MutexGuard};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::{Semaphore, mpsc};
use weir_store::time::Span;
use weir_store::{Part, Place, Snapshot, Store};

use crate::functions::places;
use crate::gps_columns::{GpsColumns, build_projection};
use crate::protocol::{About, Channel, File, Found, OUT_OF_MEMORY, Query, Report};
use crate::session_zone::split_zone_prefix;
use crate::{ClusterConfig, Error, Limits, MAX_QUERY, Result, Zone, shipped, spatial};

/// More queries than this waiting for their turn are refused.
const MAX_WAITING: usize = 256;
/// An unused worker is ended after this long, to give its memory back.
const IDLE: Duration = Duration::from_secs(30);

struct Worker {
    process: Child,
    channel: Channel<UnixStream>,
}

/// What SQL functions may know of a view.
pub struct Geography {
    pub definition: String,
    pub network: Option<Arc<weir_geo::Network>>,
    pub areas: Option<Arc<weir_geo::Areas>>,
}

/// Gives that of a view, by its name.
pub type GeographyOf = Box<dyn Fn(&str) -> Option<Geography> + Send + Sync>;

/// Returns the columns that a traffic view reads from the named table, if a view does.
pub type GpsColumnsLookup = Box<dyn Fn(&str) -> Option<GpsColumns> + Send + Sync>;

/// One read-only statement.
#[derive(Clone)]
pub struct Request {
    pub text: String,
    /// One row, with a column for each parameter: `1` for `$1` and the first `?`, and `start` for `$start`.
    pub parameters: RecordBatch,
    /// Whether it may also ask what a Postgres server knows of itself.
    pub postgres: bool,
    /// Another time limit than `query.timeout`, and what errors call it.
    pub timeout: Option<(Span, &'static str)>,
    /// The session's zone, if it is not the configured one.
    pub zone: Option<Zone>,
}

impl From<&str> for Request {
    fn from(text: &str) -> Self {
        let parameters = RecordBatch::new_empty(Arc::new(Schema::empty()));
        Self {
            text: text.trim_start_matches('\u{feff}').into(),
            parameters,
            postgres: false,
            timeout: None,
            zone: None,
        }
    }
}

/// What a statement gives and takes.
#[derive(Clone)]
pub struct Description {
    pub columns: SchemaRef,
    pub parameters: SchemaRef,
}

pub struct Sql {
    geography_of: GeographyOf,
    get_gps_columns: GpsColumnsLookup,
    pub zone: Tz,
    pub limits: Limits,
    cluster: Option<ClusterConfig>,
    /// The program and argument that call [`crate::run_worker`].
    command: (PathBuf, &'static str),
    store: Store,
    admitted: Semaphore,
    running: Arc<Semaphore>,
    idle: Mutex<Vec<(Worker, Instant)>>,
}

/// A query's result, as it is computed. Dropping it cancels the query.
pub struct Rows {
    pub schema: SchemaRef,
    batches: mpsc::Receiver<Result<Option<RecordBatch>>>,
}

impl Rows {
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.batches
            .recv()
            .await
            .unwrap_or_else(|| Err(Error::Query("the result was not read within `query.timeout`".into())))
    }

    pub fn into_stream(self) -> impl futures::Stream<Item = Result<RecordBatch>> + Send + Unpin {
        let next = async |mut rows: Self| Ok(rows.next().await?.map(|batch| (batch, rows)));
        Box::pin(futures::stream::try_unfold(self, next))
    }

    pub async fn collect(mut self) -> Result<RecordBatch> {
        let mut batches = Vec::new();
        while let Some(batch) = self.next().await? {
            batches.push(batch);
        }
        Ok(arrow::compute::concat_batches(&self.schema, &batches)?)
    }
}

impl Sql {
    /// Must be called within a Tokio runtime.
    pub fn new(
        (limits, cluster): (Limits, Option<ClusterConfig>),
        command: (PathBuf, &'static str),
        store: Store,
        zone: Tz,
        geography_of: GeographyOf,
        get_gps_columns: GpsColumnsLookup,
    ) -> Arc<Self> {
        let at_once = usize::from(limits.concurrency.get());
        let (admitted, running) = (Semaphore::new(at_once + MAX_WAITING), Arc::new(Semaphore::new(at_once)));
        let sql = Arc::new(Self {
            geography_of,
            get_gps_columns,
            zone,
            limits,
            cluster,
            command,
            store,
            admitted,
            running,
            idle: Mutex::default(),
        });
        let weak = Arc::downgrade(&sql);
        tokio::spawn(async move {
            while weak.upgrade().map(|sql| sql.idle().retain(|(_, since)| since.elapsed() < IDLE)).is_some() {
                tokio::time::sleep(IDLE / 3).await;
            }
        });
        sql
    }

    /// Runs a statement, which sees the tables of `snapshot` and nothing else.
    pub async fn query(self: &Arc<Self>, request: &Request, snapshot: Arc<Snapshot>) -> Result<Rows> {
        self.start(request, snapshot, false).await
    }

    /// Plans a statement without running it. Of its parameters, only the types count.
    pub async fn describe(self: &Arc<Self>, request: &Request, snapshot: Arc<Snapshot>) -> Result<Description> {
        let both = self.start(request, snapshot, true).await?.collect().await?.schema();
        let [columns, parameters] = [0, 1].map(|at| match both.field(at).data_type() {
            DataType::Struct(fields) => Arc::new(Schema::new(fields.clone())),
            _ => Arc::new(Schema::empty()),
        });
        Ok(Description { columns, parameters })
    }

    async fn start(self: &Arc<Self>, request: &Request, snapshot: Arc<Snapshot>, only_describe: bool) -> Result<Rows> {
        let (timeout, setting) = request.timeout.unwrap_or((self.limits.timeout, "`query.timeout`"));
        if request.text.len() > MAX_QUERY {
            return Err(Error::Query("the query is longer than the limit of 1 MiB".into()));
        }
        let (zone, text) = split_zone_prefix(&request.text)?;
        let request = &Request {
            text: text.into(),
            zone: zone.or(request.zone),
            parameters: request.parameters.clone(),
            ..*request
        };
        let busy = || {
            Error::Unavailable(format!(
                "too many queries are waiting; `query.concurrency` is {}",
                self.limits.concurrency
            ))
        };
        let waiting = self.admitted.try_acquire().map_err(|_| busy())?;
        let turn =
            tokio::time::timeout(timeout.duration(), self.running.clone().acquire_owned()).await.map_err(|_| busy())?;
        drop(waiting);

        let late = format!("the query ran longer than its time limit of {timeout} ({setting})");
        let mut run =
            Run { worker: self.worker()?, sql: self.clone(), snapshot, left: timeout.duration(), late, ending: None };
        // If the worker has gone, the first step says why.
        let _ = run.begin(request, only_describe).await;
        let Step::Rows(schema, _) = run.step().await? else {
            return run.end().and(Err(Error::Internal("the query gave no result".into())));
        };
        let (sender, batches) = mpsc::channel(2);
        tokio::spawn(async move {
            let _turn = turn;
            let last = loop {
                let step = tokio::select! { step = run.step() => step, () = sender.closed() => return };
                match step {
                    Ok(Step::Rows(_, batches)) => {
                        for batch in batches {
                            if sender.send_timeout(Ok(Some(batch)), timeout.duration()).await.is_err() {
                                return;
                            }
                        }
                    }
                    Ok(Step::Done) => break run.end().map(|()| None),
                    Err(error) => break Err(error),
                }
            };
            let _ = sender.send_timeout(last, timeout.duration()).await;
        });
        Ok(Rows { schema, batches })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Worker, Instant)>> {
        self.idle.lock()
    }

    fn worker(&self) -> Result<Worker> {
        while let Some((mut worker, _)) = self.idle().pop() {
            if matches!(worker.process.try_wait(), Ok(None)) {
                return Ok(worker);
            }
        }
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(&self.command.0);
        command
            .arg(self.command.1)
            .stdin(OwnedFd::from(theirs.into_std()?))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // In its own group, it is spared the Ctrl-C that is meant for the server.
        Ok(Worker { process: command.process_group(0).kill_on_drop(true).spawn()?, channel: Channel::new(ours) })
    }
}

enum Step {
    Rows(SchemaRef, Vec<RecordBatch>),
    Done,
}

/// A query at a worker. Dropping it ends the worker.
struct Run {
    worker: Worker,
    sql: Arc<Sql>,
    snapshot: Arc<Snapshot>,
    /// Time spent waiting for whoever reads the result does not count.
    left: Duration,
    late: String,
    ending: Option<(Result<()>, bool)>,
}

impl Run {
    async fn begin(&mut self, request: &Request, only_describe: bool) -> Result<()> {
        let (sql, channel, text) = (&self.sql, &mut self.worker.channel, &request.text);
        let tables = self.snapshot.tables().map(|table| {
            let (time, key) =
                (table.spec.time_name().map(Into::into), table.spec.key_names().first().map(|&name| name.into()));
            let shared = table.files.iter().filter(|file| sql.cluster.is_some() && file.place == Place::Remote);
            About {
                name: table.spec.name.clone(),
                time,
                key,
                rows: table.rows(),
                shared_bytes: shared.map(|it| it.bytes).sum(),
            }
        });
        // The snapshot has only the tables that the caller may read.
        let list_named_tables = |is_needed: bool| {
            let specs = self.snapshot.tables().map(|table| &table.spec);
            specs.filter(move |spec| is_needed && text.contains(&format!("'{}'", spec.name)))
        };
        let named = |is_needed: bool| {
            list_named_tables(is_needed).filter_map(|spec| Some((spec.name.clone(), (sql.geography_of)(&spec.name)?)))
        };
        let query = Query {
            text: text.clone(),
            postgres: request.postgres,
            only_describe,
            zone: sql.zone,
            session_zone: request.zone.unwrap_or(Zone::Named(sql.zone)),
            memory: sql.limits.memory.0,
            folder: sql.store.folder().into(),
            remote: sql.store.settings().archive.clone(),
            cluster: sql.cluster.as_ref().map(|cluster| (cluster.scheduler.clone(), cluster.above())),
            tables: tables.collect(),
            networks: named(spatial::may_be_called(text))
                .filter_map(|(name, it)| Some((name, (&*it.network?).into())))
                .collect(),
            areas: named(places::may_be_called(text))
                .filter_map(|(name, it)| Some((name, (it.definition, it.areas?.recipe.clone()?))))
                .collect(),
            gps_projections: list_named_tables(shipped::may_read_gps(text))
                .filter_map(|spec| {
                    Some((spec.name.clone(), build_projection(spec, (sql.get_gps_columns)(&spec.name))?))
                })
                .collect(),
        };
        channel.send(&query).await?;
        channel.send_rows(request.parameters.schema_ref(), std::slice::from_ref(&request.parameters)).await?;
        for table in self.snapshot.tables() {
            channel.send_rows(&table.spec.schema, &[]).await?;
        }
        Ok(())
    }

    async fn step(&mut self) -> Result<Step> {
        let began = Instant::now();
        let step = tokio::time::timeout(self.left, self.converse()).await;
        self.left = self.left.saturating_sub(began.elapsed());
        match step {
            Ok(Err(Error::Internal(_))) => Err(self.cause_of_death().await),
            Ok(step) => step,
            Err(_) => Err(Error::Query(self.late.clone())),
        }
    }

    async fn converse(&mut self) -> Result<Step> {
        let channel = &mut self.worker.channel;
        loop {
            match channel.receive().await? {
                Report::Rows => {
                    return channel.receive_rows().await.map(|(schema, batches)| Step::Rows(schema, batches));
                }
                Report::Done { outcome, spent } => {
                    self.ending = Some((outcome, spent));
                    return Ok(Step::Done);
                }
                Report::Scan { table, columns, times } => {
                    let table = self.snapshot.table(&table)?;
                    let (mut files, mut batches) = (Vec::new(), Vec::new());
                    for part in
                        table.parts().filter(|part| part.times().start < times.end && times.start < part.times().end)
                    {
                        match part {
                            Part::Memory(chunk) => batches.push(chunk.batch().project(&columns)?),
                            Part::File(file) => {
                                let on_disk = (file.place == Place::Local).then(|| self.snapshot.location(file).into());
                                files.push(File {
                                    path: file.path.clone(),
                                    on_disk,
                                    bytes: file.bytes,
                                    rows: file.rows,
                                    times: file.times.clone(),
                                });
                            }
                        }
                    }
                    channel.send(&Found { files }).await?;
                    channel.send_rows(&table.spec.schema.project(&columns)?, &batches).await?;
                }
            }
        }
    }

    async fn cause_of_death(&mut self) -> Error {
        let status = tokio::time::timeout(Duration::from_secs(1), self.worker.process.wait()).await;
        let limit = format!("its memory limit of {} (`query.memory`)", self.sql.limits.memory);
        Error::Query(match status {
            Ok(Ok(status)) if status.code() == Some(OUT_OF_MEMORY) => format!("the query passed {limit}"),
            _ => format!("the query ended its process, as one does that is nested too deeply or goes far past {limit}"),
        })
    }

    /// The query's outcome, after [`Step::Done`]. The worker is free again.
    fn end(self) -> Result<()> {
        let (outcome, spent) = self.ending.unwrap_or((Ok(()), true));
        if !spent {
            self.sql.idle().push((self.worker, Instant::now()));
        }
        outcome
    }
}
