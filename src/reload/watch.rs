//! Picks up changes to the files that views are defined by, such as networks and areas.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use weir_store::Upkeep;

use super::Reloader;
use crate::config::Model;

const EVERY: Duration = Duration::from_secs(1);

impl Reloader {
    /// A changed file is read once it has rested for a look. While it is unusable, the views stay as they are.
    pub(crate) fn keep_views_current(self: &Arc<Self>, upkeep: &mut Upkeep) -> weir_store::Result<()> {
        let (reloader, mut seen, mut settled) = (self.clone(), Vec::new(), Vec::new());
        upkeep.repeat("files", move |_| {
            let (_no_other_change, config, services) = (reloader.running.lock(), reloader.config(), &reloader.services);
            let views = services.speed.views();
            let stamp = |path| std::fs::metadata(path).and_then(|file| Ok((file.len(), file.modified()?))).ok();
            let stamps: Vec<Option<(u64, SystemTime)>> = views.iter().flat_map(|view| &view.files).map(stamp).collect();
            // A file may have changed between its reading and the first look, so recent ones are read once more.
            let is_old = |stamp: &Option<(u64, SystemTime)>| stamp.is_some_and(|(_, time)| time < config.read_at);
            if seen.is_empty() && stamps.iter().all(is_old) {
                settled.clone_from(&stamps);
            }
            if std::mem::replace(&mut seen, stamps) == seen && seen != settled {
                settled.clone_from(&seen);
                let redefine = |model: Model| {
                    let lateness = model.lateness();
                    let rebuilt = services.corrector.redefine(model.store.tables, &model.views)?;
                    // A scenario has its own copies of the views.
                    services.jobs.set_jobs(model.jobs, lateness);
                    Ok(rebuilt)
                };
                match config.model().and_then(redefine) {
                    Ok(views) => views
                        .iter()
                        .for_each(|view| tracing::info!("view {view}: a file has changed, so it is rebuilt")),
                    Err(error) => tracing::warn!("a changed file is not used: {error}"),
                }
            }
            Ok::<_, weir_store::Error>(EVERY)
        })
    }
}
