//! `weir run`.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use weir_serving::{Change, Configuration};

use crate::Result;
use crate::config::ConfigFile;
use crate::instance::{Addresses, Instance, runtime};

pub(crate) fn run(config: ConfigFile) -> Result<()> {
    serve(config, |_, addresses| {
        addresses.sources.iter().for_each(|(name, address)| tracing::info!("source {name} listens on {address}"));
        addresses.sql.iter().for_each(|(protocol, address)| tracing::info!("{protocol} listens on {address}"));
        tracing::info!("serving {}", addresses.api);
        Ok(true)
    })
}

/// Starts a server and calls `started`. If that returns true, serves on until SIGINT or SIGTERM.
pub(super) fn serve(config: ConfigFile, started: impl FnOnce(&Instance, &Addresses) -> Result<bool>) -> Result<()> {
    let config = &std::sync::Arc::new(config);
    // Each connection is an open file, and the usual soft limit of 1024 is less than a city's fleet.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let (model, listeners, runtime) = (config.model()?, config.listeners()?, runtime()?);
    let listen = |kind| runtime.block_on(async { signal(kind) });
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let mut hangup = listen(SignalKind::hangup())?;
    let mut instance = Instance::open(config, model, runtime)?;
    let served = instance.serve(config, listeners).and_then(|addresses| {
        let reloads = async {
            while let Some(reloader) = hangup.recv().await.and(instance.reloader.clone()) {
                if let Ok(Err(why)) = tokio::task::spawn_blocking(move || reloader.apply(Change::Reload)).await {
                    tracing::warn!("the configuration is not reloaded: {why}");
                }
            }
        };
        let stopped = async {
            tokio::select! {
                () = reloads => Ok(()),
                _ = interrupt.recv() => Ok(()),
                _ = terminate.recv() => Ok(()),
                never = crate::memory::follow_load(instance.store()) => match never {},
                failure = instance.failure() => Err(failure.into()),
            }
        };
        if started(&instance, &addresses)? { instance.runtime.block_on(stopped) } else { Ok(()) }
    });
    served.and(instance.close())
}
