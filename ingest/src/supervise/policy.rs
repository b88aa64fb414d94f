//! A component's `on_error`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

const USUAL_RETRIES: u32 = 2;

/// What to do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Retry,
    Skip,
    Failover,
    Stop,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Policy {
    /// How many times it tries again before it acts. The count restarts after each success and each action. Default: 2.
    retries: Option<u32>,
    /// The action. `on_error = "stop"` is short for `{ then = "stop" }`.
    /// Default: `"failover"` with a `fallback`, or else `"retry"`.
    pub then: Option<Action>,
    /// A [script that chooses the action](#scripts-as-policies). Default: none.
    pub script: Option<PathBuf>,
}

/// An action alone stands for `then`.
impl<'de> Deserialize<'de> for Policy {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let table = if value.is_object() { value } else { serde_json::json!({ "then": value }) };
        Self::deserialize(table).map_err(serde::de::Error::custom)
    }
}

impl Policy {
    /// How often it tries again before it acts.
    pub(super) fn retries(&self) -> u32 {
        self.retries.unwrap_or(USUAL_RETRIES)
    }
}
