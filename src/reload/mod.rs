//! Changes what a running server's configuration defines.
//!
//! Everything that can refuse a change is asked before anything is touched. What has not changed goes on undisturbed.

mod edit;
mod remedies;
mod steer;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use weir_serving::{Change, ComponentState, Configuration, Services, States};

use crate::Result;
use crate::config::{ConfigFile, Listeners, Sources};

const GROUPS: [&str; 7] = ["streams", "sources", "views", "jobs", "functions", "rules", "sinks"];
/// The other sections that take effect without a restart.
const RETAINED: [&str; 4] = ["rejects", "component_errors", "job_runs", "alert_log"];

pub(crate) struct Reloader {
    services: Arc<Services>,
    runtime: Handle,
    config: Mutex<Arc<ConfigFile>>,
    /// The sources that have started, with where each listens. It is held throughout a change.
    running: Mutex<BTreeMap<String, Option<SocketAddr>>>,
}

impl Configuration for Reloader {
    fn section(&self, group: &str, name: &str) -> Option<serde_json::Value> {
        serde_json::to_value(section(&self.config(), group, name)?).ok()
    }

    fn names(&self, group: &str) -> Vec<String> {
        names(&self.config(), group).cloned().collect()
    }

    fn apply(&self, change: Change) -> std::result::Result<Vec<String>, String> {
        let changed = self.change(change).map_err(|error| error.to_string())?;
        tracing::info!(
            "the configuration is reloaded: {}",
            if changed.is_empty() { "no change".into() } else { changed.join(", ") }
        );
        Ok(changed)
    }

    fn steer(&self, ids: &[String], state: ComponentState) -> std::result::Result<(), String> {
        self.set_state(ids, state).map_err(|error| error.to_string())
    }
}

impl Reloader {
    pub(crate) fn new(config: Arc<ConfigFile>, services: Arc<Services>, runtime: Handle) -> Arc<Self> {
        let reloader = Arc::new(Self { services, runtime, config: config.into(), running: Mutex::default() });
        reloader.services.configuration.get_or_init(|| Arc::<Self>::downgrade(&reloader));
        reloader.services.ingest.supervisor.remedies.get_or_init(|| Arc::<Self>::downgrade(&reloader));
        reloader
    }

    fn config(&self) -> Arc<ConfigFile> {
        self.config.lock().clone()
    }

    /// Starts the first sources, and returns where they listen.
    pub(crate) fn start(&self, sources: Sources) -> Result<Vec<(String, SocketAddr)>> {
        let states = States::load(self.services.speed.store())?;
        self.start_sources(&mut self.running.lock(), unless_stopped(sources, &states))
    }

    fn start_and_log(&self, running: &mut BTreeMap<String, Option<SocketAddr>>, sources: Sources) -> Result<()> {
        for (name, address) in self.start_sources(running, sources)? {
            tracing::info!("source {name} listens on {address}");
        }
        Ok(())
    }

    fn start_sources(
        &self,
        running: &mut BTreeMap<String, Option<SocketAddr>>,
        sources: Sources,
    ) -> Result<Vec<(String, SocketAddr)>> {
        let starts = sources.into_iter().map(async |(source, server)| {
            let address = async {
                let Some(server) = server else { return source.start(&self.services.ingest).await };
                let inlet = source.inlet(&self.services.ingest)?;
                server.start(self.services.clone(), &inlet.tasks, inlet.stop.clone()).map(Some)
            };
            address
                .await
                .map(|address| (source.name.clone(), address))
                .map_err(|error| format!("source `{}`: {error}", source.name))
        });
        let started = self.runtime.block_on(futures::future::join_all(starts));
        running.extend(started.iter().flatten().cloned());
        let listening =
            started.into_iter().filter_map(|started| started.map(|(name, address)| Some((name, address?))).transpose());
        Ok(listening.collect::<std::result::Result<_, _>>()?)
    }

    fn change(&self, change: Change) -> Result<Vec<String>> {
        let (mut running, old) = (self.running.lock(), self.config());
        let new = match &change {
            Change::Reload => ConfigFile::read(&old.file.path)?,
            Change::Section { group, name, settings } => edit::with_section(&old, group, name, settings.as_deref())?,
        };
        let is_fixed = |key: &&String| !GROUPS.contains(&key.as_str()) && !RETAINED.contains(&key.as_str());
        if let Some(key) = old
            .table
            .keys()
            .chain(new.table.keys())
            .filter(is_fixed)
            .find(|&key| old.table.get(key) != new.table.get(key))
        {
            return Err(format!("a change to `{key}` takes a restart").into());
        }
        let (model, Listeners { sources, outlets, .. }, services) = (new.model()?, new.listeners()?, &self.services);
        let differs = |group: &str, name: &str| section(&old, group, name) != section(&new, group, name);
        let intake = |config: &ConfigFile, stream: &str| {
            let keys = section(config, "streams", stream).and_then(toml::Value::as_table).cloned();
            keys.map(|keys| {
                toml::Table::from_iter(keys.into_iter().filter(|(key, _)| !["lateness", "retention"].contains(&&**key)))
            })
        };
        let takes_other_rows = |stream: &str| intake(&old, stream) != intake(&new, stream);
        let is_renewed =
            |path: PathBuf| path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time > old.read_at);
        let has_new_file = |name: &str| {
            section(&new, "sources", name).is_some_and(|it| edit::files(&new, it).into_iter().any(is_renewed))
        };
        let mut states = States::load(services.speed.store())?;
        let mut sources = unless_stopped(sources, &states);
        sources.retain(|(source, _)| {
            let name = source.name.as_str();
            differs("sources", name)
                || takes_other_rows(&source.plan.stream.name)
                || has_new_file(name)
                || !running.contains_key(name)
        });
        let stops = |name: &str| differs("sources", name) || sources.iter().any(|(source, _)| source.name == name);
        for (source, _) in &sources {
            let is_freed =
                |port: u16| running.iter().any(|(name, own)| stops(name) && own.is_some_and(|own| own.port() == port));
            let rivals = sources.iter().filter(|(other, _)| other.address() == source.address()).count();
            let tried = match source.address().filter(|(address, _)| address.port() != 0) {
                Some(_) if rivals > 1 => Err(std::io::ErrorKind::AddrInUse.into()),
                Some((address, _)) if is_freed(address.port()) && TcpListener::bind((address.ip(), 0)).is_ok() => {
                    Ok(())
                }
                Some((address, true)) => UdpSocket::bind(address).map(drop),
                Some((address, false)) => TcpListener::bind(address).map(drop),
                None => Ok(()),
            };
            tried.map_err(|error| format!("source `{}`: cannot listen there: {error}", source.name))?;
        }
        let store = services.speed.store();
        store.health()?;
        store.check_definitions(&model.store.tables)?;
        services.ingest.check_streams(&model.streams)?;
        if matches!(change, Change::Section { .. }) {
            edit::save(&new.file)?;
        }

        let is_outdated = |inlet: &weir_ingest::Inlet| stops(&inlet.source) || takes_other_rows(&inlet.stream.name);
        self.runtime.block_on(services.ingest.close(is_outdated));
        running.retain(|name, _| !stops(name));
        services.sinks.keep_only(&model.sinks);
        let (paused, lateness) = (self.runtime.block_on(store.pause(&model.store.tables)), model.lateness());
        let rebuilt = services.corrector.redefine(model.store.tables, &model.views)?;
        services.ingest.supervisor.set_policies(model.policies);
        services.alerts.set_rules(&model.rules)?;
        crate::instance::follow(&services.speed, &services.alerts, &model.sinks)?;
        services.sinks.start(model.sinks.into_iter().zip(outlets));
        services.ingest.set_streams(model.streams)?;
        drop(paused);
        // A request may have opened an inlet to the old stream meanwhile.
        self.runtime.block_on(services.ingest.close(is_outdated));
        services.jobs.set_jobs(model.jobs, lateness);
        // A later component of the same name starts afresh.
        if states
            .0
            .extract_if(.., |id, _| id.split_once('.').and_then(|(group, name)| section(&new, group, name)).is_none())
            .count()
            > 0
        {
            states.save(store)?;
            states.apply(services);
        }

        let mut changed = BTreeSet::from_iter(rebuilt.iter().map(|view| format!("views.{view}")));
        changed.extend(sources.iter().map(|(source, _)| format!("sources.{}", source.name)));
        for group in GROUPS {
            let all = names(&old, group).chain(names(&new, group));
            changed.extend(all.filter(|name| differs(group, name)).map(|name| format!("{group}.{name}")));
        }
        *self.config.lock() = Arc::new(new);
        self.start_and_log(&mut running, sources)?;
        Ok(changed.into_iter().collect())
    }
}

/// A rule or view of the file at `path`, or with these `settings` in its place. Nothing is changed.
pub(crate) fn draft(path: &Path, group: &str, name: &str, settings: Option<&str>) -> Result<weir_notify::Draft> {
    let config = ConfigFile::read(path)?;
    let config = if settings.is_some() { edit::with_section(&config, group, name, settings)? } else { config };
    config.model()?.draft(group, name)
}

fn unless_stopped(mut sources: Sources, states: &States) -> Sources {
    sources.retain(|(source, _)| !states.is_stopped(&source.name));
    sources
}

fn section<'a>(config: &'a ConfigFile, group: &str, name: &str) -> Option<&'a toml::Value> {
    config.table.get(group)?.get(name)
}

fn names<'a>(config: &'a ConfigFile, group: &str) -> impl Iterator<Item = &'a String> + use<'a> {
    config.table.get(group).and_then(toml::Value::as_table).into_iter().flat_map(toml::Table::keys)
}
