//! What an error policy can have the running server do.

use std::path::Path;
use std::time::Duration;

use weir_ingest::{Action, Remedies};
use weir_serving::{ComponentState, Configuration};

use super::Reloader;
use crate::instance::own_program;

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(30);

impl Remedies for Reloader {
    fn stop(&self, id: &str) -> Result<(), String> {
        tracing::warn!("{id} is stopped by its `on_error`; `weir flow start {id}` starts it");
        self.steer(&[id.into()], ComponentState::Stopped)
    }

    fn consult(&self, script: &Path, error: &serde_json::Value) -> Result<Option<Action>, String> {
        let consult = async {
            let (config, mut command) = (self.config(), tokio::process::Command::new(own_program()?));
            command.arg("-c").arg(&config.file.path).arg("script").arg(config.base.join(script));
            command.arg("--error").arg(error.to_string());
            let printed = tokio::time::timeout(SCRIPT_TIMEOUT, weir_batch::child::run(command, Vec::new(), |_| None));
            let printed = printed.await.map_err(|_| format!("it ran longer than {SCRIPT_TIMEOUT:?}"))??;
            crate::Result::Ok(serde_json::from_slice(&printed)?)
        };
        self.runtime.block_on(consult).map_err(|error| error.to_string())
    }
}
