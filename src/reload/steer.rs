//! Starts, suspends, resumes and stops sources, views and sinks. Their states outlive a restart.

use weir_serving::{ComponentState, States};

use super::{Reloader, unless_stopped};
use crate::Result;

impl Reloader {
    pub(super) fn set_state(&self, ids: &[String], state: ComponentState) -> Result<()> {
        let (mut running, services, store) = (self.running.lock(), &self.services, self.services.speed.store());
        let (mut states, sources) = (States::load(store)?, self.config().listeners()?.sources);
        states.0.extend(ids.iter().map(|id| (id.clone(), state)));
        states.0.retain(|_, state| *state != ComponentState::Running);
        states.save(store)?;
        states.apply(services);
        self.runtime.block_on(services.ingest.close(|inlet| states.is_stopped(&inlet.source)));
        running.retain(|name, _| !states.is_stopped(name));
        let mut sources = unless_stopped(sources, &states);
        sources.retain(|(source, _)| !running.contains_key(&source.name));
        self.start_and_log(&mut running, sources)
    }
}
