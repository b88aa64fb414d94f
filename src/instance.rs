//! A running Weir: its parts, their threads, and the order in which they stop.

use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_batch::Corrector;
use weir_batch::jobs::Jobs;
use weir_edge::Hub;
use weir_ingest::Ingest;
use weir_notify::{Alerts, Sink, Sinks};
use weir_serving::{Server, Services, States};
use weir_speed::Speed;
use weir_sql::{Geography, Sql};
use weir_store::{Store, Upkeep};

use crate::Result;
use crate::config::{ConfigFile, Listeners, Model};
use crate::reload::Reloader;

/// How long a stop goes on correcting. What is left then is done after the next start.
const LAST_CORRECTIONS: Duration = Duration::from_secs(20);

/// How commands reach a server. It is kept in the data folder, readable by its owner alone.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Contact {
    pub address: SocketAddr,
    pub secret: String,
}

impl Contact {
    fn path(data: &Path) -> PathBuf {
        data.join("contact.json")
    }

    pub(crate) fn read(data: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(Self::path(data)).ok()?).ok()
    }

    fn write(&self, data: &Path) -> std::io::Result<()> {
        let mut file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(Self::path(data))?;
        file.write_all(&serde_json::to_vec(self)?)
    }

    fn remove(data: &Path) {
        // Usually there is none.
        let _ = std::fs::remove_file(Self::path(data));
    }
}

/// Where a server can be reached: the API's URL, and the address of each listening source and protocol for SQL.
pub(crate) struct Addresses {
    pub api: String,
    pub sources: Vec<(String, SocketAddr)>,
    pub sql: Vec<(&'static str, SocketAddr)>,
}

pub(crate) struct Instance {
    pub runtime: Runtime,
    pub contact: Contact,
    /// Once it serves.
    pub reloader: Option<Arc<Reloader>>,
    services: Arc<Services>,
    sinks: Vec<Arc<Sink>>,
    upkeep: Upkeep,
    /// The thread of the rules, once it serves.
    watching: Option<Upkeep>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Instance {
    /// Opens the data folder, and serves commands of this process alone.
    pub(crate) fn open(config: &ConfigFile, model: Model, runtime: Runtime) -> Result<Self> {
        let (lateness, store) = (model.lateness(), Store::open(model.store)?);
        Contact::remove(store.folder());
        let ingest = Ingest::new(store.clone(), model.streams)?;
        ingest.supervisor.set_policies(model.policies);
        let speed = Speed::open(store.clone(), model.views)?;
        let hub = model.hub.map(|config| Hub::open(&config, speed.clone(), &ingest.streams())).transpose()?;
        if hub.is_none() {
            // If it was one, it now waits for nobody.
            speed.follow_edges(Default::default())?;
        }
        let states = States::load(&store)?;
        speed.suspend(states.halted("views"));
        let (corrector, stop, tasks) =
            (Corrector::new(speed.clone(), ingest.supervisor.clone()), CancellationToken::new(), TaskTracker::new());
        let context = runtime.enter();
        #[cfg(feature = "cluster")]
        if let Some(cluster) = model.cluster.clone() {
            let (zone, runtime) = (config.zone, runtime.handle().clone());
            corrector.helpers.get_or_init(|| Box::new(weir_cluster::Corrections { config: cluster, zone, runtime }));
        }
        let views = speed.clone();
        let geography_of = Box::new(move |name: &str| {
            let view = views.views().iter().find(|view| view.name == name)?.clone();
            Some(Geography {
                definition: view.definition.clone(),
                network: view.network.clone(),
                areas: view.areas.clone(),
            })
        });
        let engine = speed.clone();
        let get_gps_columns = Box::new(move |table: &str| {
            engine.views().iter().filter(|view| view.reads(table)).find_map(|view| view.gps_columns.clone())
        });
        let sql = Sql::new(
            (model.limits, model.cluster),
            (own_program()?, crate::cli::WORKER),
            store.clone(),
            config.zone,
            geography_of,
            get_gps_columns,
        );
        let jobs = Jobs::new(corrector.clone(), sql.clone(), (own_program()?, crate::cli::CORRELATOR), stop.clone());
        jobs.set_jobs(model.jobs, lateness);
        let mut upkeep = Upkeep::default();
        store.keep_flushing(&mut upkeep)?;
        speed.keep_up(&mut upkeep)?;
        speed.cursors.keep_saved(&mut upkeep)?;
        let (alerts, path) = (Alerts::open(speed.clone(), &model.rules)?, std::path::absolute(&config.file.path)?);
        follow(&speed, &alerts, &model.sinks)?;
        let services = Arc::new(Services {
            sinks: Sinks::new(speed.clone(), ingest.supervisor.clone(), runtime.handle().clone()),
            ingest,
            alerts,
            hub,
            upstream: Default::default(),
            drafts: Box::new(move |group, name, settings| {
                crate::reload::draft(&path, group, name, settings).map_err(|error| error.to_string())
            }),
            speed,
            corrector,
            jobs,
            sql,
            zone: config.zone,
            configuration: Default::default(),
        });
        states.apply(&services);
        let (for_jobs, their_tasks) = (Arc::downgrade(&services), tasks.clone());
        services.jobs.open_api.get_or_init(|| {
            Box::new(move |tables, ended| {
                let (secret, services) = (new_secret(), for_jobs.upgrade().ok_or("the server is stopping")?);
                let address = Server::for_job(&secret, tables).and_then(|api| api.start(services, &their_tasks, ended));
                Ok((format!("http://{}", address.map_err(|error| error.to_string())?), secret))
            })
        });
        let secret = new_secret();
        let address = Server::private(&secret)?.start(services.clone(), &tasks, stop.clone())?;
        drop(context);
        let (contact, sinks) = (Contact { address, secret }, model.sinks);
        Ok(Self { runtime, contact, reloader: None, services, sinks, upkeep, watching: None, tasks, stop })
    }

    pub(crate) fn store(&self) -> &Store {
        self.services.speed.store()
    }

    /// Starts the sources, the API, the rules, the sinks, the schedules and the background work.
    pub(crate) fn serve(&mut self, config: &Arc<ConfigFile>, listeners: Listeners) -> Result<Addresses> {
        // Without it, commands wait for the server to stop; that is no reason not to start.
        if let Err(error) = self.contact.write(self.store().folder()) {
            tracing::warn!("commands cannot reach this server: cannot write to the data folder: {error}");
        }
        self.services.speed.store().keep_tidy(&mut self.upkeep)?;
        self.services.corrector.keep_correcting(&mut self.upkeep)?;
        self.services.hub.iter().try_for_each(|hub| hub.keep_following(&mut self.upkeep))?;
        self.services.speed.keep_advising(&mut self.upkeep)?;
        self.services.alerts.keep_watching(self.watching.insert(Upkeep::default()))?;
        self.services.sinks.start(self.sinks.drain(..).zip(listeners.outlets));
        let reloader =
            self.reloader.insert(Reloader::new(config.clone(), self.services.clone(), self.runtime.handle().clone()));
        let sources = reloader.start(listeners.sources)?;
        reloader.keep_views_current(&mut self.upkeep)?;
        let (_context, services, tasks, stop) = (self.runtime.enter(), &self.services, &self.tasks, &self.stop);
        let sql = listeners
            .sql
            .into_iter()
            .map(|server| Ok((server.protocol.name(), server.start(services.clone(), tasks, stop.clone())?)));
        let (sql, scheme) = (sql.collect::<Result<_>>()?, listeners.http.scheme());
        let address = listeners.http.start(services.clone(), tasks, stop.clone())?;
        if let Some(upstream) = listeners.upstream {
            let (upstream, own) = (services.upstream.get_or_init(|| upstream).clone(), services.clone());
            tasks.spawn(upstream.run(services.speed.clone(), move || own.ingest.streams(), stop.clone()));
        }
        tasks.spawn(services.jobs.clone().follow_schedules());
        Ok(Addresses { api: format!("{scheme}://{address}"), sources, sql })
    }

    /// Returns once the log or the views have failed for good.
    pub(crate) async fn failure(&self) -> weir_store::Error {
        loop {
            match self.store().failure().or_else(|| self.services.speed.failure()) {
                Some(failure) => return failure,
                None => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    }

    /// Stops receiving, and writes everything to Parquet.
    pub(crate) fn close(self) -> Result<()> {
        let Self { runtime, services, upkeep, watching, tasks, stop, .. } = self;
        let store = services.speed.store();
        Contact::remove(store.folder());
        stop.cancel();
        tasks.close();
        runtime.block_on(async { tokio::join!(services.ingest.stop(), tasks.wait()) });
        if let Err(error) = watching.map(drop).map_or(Ok(()), |()| services.alerts.finish()) {
            tracing::warn!("the rules go on after the next start: {error}");
        }
        services.sinks.finish();
        if let Some(Err(error)) = services.hub.as_ref().map(|hub| hub.save()) {
            tracing::warn!("how far the edges have come is not saved: {error}");
        }
        let (flushed, committed) = std::thread::scope(|scope| {
            let flushed = scope.spawn(|| store.flush());
            drop(upkeep);
            let began = Instant::now();
            if let Err(error) = services.corrector.correct_all(&|| began.elapsed() > LAST_CORRECTIONS) {
                tracing::warn!("corrections go on after the next start: {error}");
            }
            let committed = services.speed.commit().and_then(|()| services.speed.cursors.save());
            (flushed.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), committed)
        });
        // Ending the tasks lets go of the files that queries held.
        runtime.shutdown_timeout(Duration::from_secs(1));
        let offload = || {
            while store.offload()? {}
            Ok(())
        };
        if let Err(error) = offload().and(store.sweep()) {
            tracing::warn!("files stay in the data folder until the next start: {error}");
        }
        store.failure().map_or(Ok(()), Err)?;
        Ok(flushed.and(committed)?)
    }
}

/// Keeps a cursor for each sink, and for the rules on each table.
pub(crate) fn follow(speed: &Speed, alerts: &Alerts, sinks: &[Arc<Sink>]) -> Result<()> {
    Ok(speed.follow(&alerts.cursors().into_iter().chain(sinks.iter().map(|sink| sink.cursor())).collect())?)
}

fn new_secret() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// The threads for connections and decoding. Queries run in other processes.
pub(crate) fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().thread_name("ingest").enable_all().build()?)
}

/// On Linux, this stays the running program even after an upgrade has replaced its file.
pub(crate) fn own_program() -> Result<PathBuf> {
    Ok(if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? })
}
