//! What happens when a source, view or sink fails: its policy is followed, and the error goes on record.

mod policy;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use arrow::datatypes::DataType::Utf8;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use weir_store::{Origin, Store, TableKind, TableSpec, schema, time_type, to_batch};

use crate::Failure;
pub use policy::{Action, Policy};

pub const COMPONENT_ERRORS: &str = "component_errors";
/// How often a source or sink that has failed over tries its first address again.
pub const RETURN_EVERY: Duration = Duration::from_secs(10);
/// Between two successes, a component has at most this many different errors on record.
const MAX_RECORDS: usize = 100;

pub fn component_errors_spec() -> TableSpec {
    let fields = [("time", time_type()), ("component", Utf8), ("error", Utf8), ("action", Utf8)];
    TableSpec::new(COMPONENT_ERRORS, TableKind::Stream, schema(fields), Some(0))
}

/// What only a running server can do. Both block.
pub trait Remedies: Send + Sync {
    fn stop(&self, id: &str) -> Result<(), String>;

    /// Runs a script about an error, and returns the action that it chose, if any.
    fn consult(&self, script: &Path, error: &Value) -> Result<Option<Action>, String>;
}

/// Components are named by ids such as `sources.fleet`.
pub struct Supervisor {
    store: Store,
    policies: Mutex<BTreeMap<String, Policy>>,
    problems: Mutex<BTreeMap<String, String>>,
    pub remedies: OnceLock<Weak<dyn Remedies>>,
}

impl Supervisor {
    pub fn new(store: Store) -> Arc<Self> {
        Arc::new(Self { store, policies: Mutex::default(), problems: Mutex::default(), remedies: OnceLock::new() })
    }

    pub fn set_policies(&self, policies: BTreeMap<String, Policy>) {
        self.problems.lock().retain(|id, _| policies.contains_key(id));
        *self.policies.lock() = policies;
    }

    /// A component's last error, unless it has worked since.
    pub fn problem(&self, id: &str) -> Option<String> {
        self.problems.lock().get(id).cloned()
    }

    /// For a component that has this many `places` to turn to, the first and its fallbacks.
    pub fn attempts(self: &Arc<Self>, id: String, places: usize) -> Attempts {
        Attempts { supervisor: self.clone(), id, places, place: 0, tries: 0, failures: 0, recorded: BTreeSet::new() }
    }

    /// A remedy may wait for the component to end, so the component must be free to stop waiting for the remedy.
    async fn remedy<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Remedies) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let remedies = self.remedies.get().and_then(Weak::upgrade).ok_or("no server is running")?;
        let (sender, outcome) = oneshot::channel();
        std::thread::spawn(move || sender.send(work(&*remedies)));
        outcome.await.map_err(|error| error.to_string())?
    }
}

/// One component's run of failures. Its futures may be dropped at any point.
pub struct Attempts {
    supervisor: Arc<Supervisor>,
    id: String,
    places: usize,
    /// Which of its places to use.
    pub place: usize,
    /// Since the policy last acted.
    tries: u32,
    /// Since it last worked.
    failures: u32,
    recorded: BTreeSet<String>,
}

/// What a component is to do after a failure.
pub struct Next {
    /// To record the work at hand as skipped, and go on.
    pub skip: bool,
    /// Otherwise to try again, after this.
    pub pause: Duration,
    /// Whether the policy has nothing left to try but the same again.
    pub is_stuck: bool,
}

impl Attempts {
    pub fn succeeded(&mut self) {
        (self.tries, self.failures, self.recorded) = (0, 0, BTreeSet::new());
        let mut problems = self.supervisor.problems.lock();
        match self.place {
            0 => problems.remove(&self.id),
            place => problems.insert(self.id.clone(), format!("it works by its fallback {place}")),
        };
    }

    /// Follows the policy. The pause doubles with each failure, within `pauses`.
    pub async fn failed(&mut self, failure: &Failure, pauses: RangeInclusive<Duration>) -> Next {
        let doubled = pauses.start().saturating_mul(2u32.saturating_pow(self.failures));
        let (pause, reason) = (doubled.min(*pauses.end()).max(failure.wait), &failure.reason);
        (self.tries, self.failures) = (self.tries + 1, self.failures.saturating_add(1));
        self.supervisor.problems.lock().insert(self.id.clone(), reason.clone());
        let policy = self.supervisor.policies.lock().get(&self.id).cloned().unwrap_or_default();
        if self.tries <= policy.retries() {
            self.record(reason, Action::Retry).await;
            return Next { skip: false, pause, is_stuck: false };
        }
        self.tries = 0;
        let action = self.choose(policy, reason).await;
        self.record(reason, action).await;
        match action {
            Action::Failover => self.place = (self.place + 1) % self.places,
            Action::Stop => {
                let id = self.id.clone();
                if let Err(why) = self.supervisor.remedy(move |remedies| remedies.stop(&id)).await {
                    tracing::warn!("{} cannot be stopped: {why}", self.id);
                }
            }
            Action::Retry | Action::Skip => {}
        }
        let is_new_place = action == Action::Failover && self.place > 0;
        Next {
            skip: action == Action::Skip,
            pause: if is_new_place { Duration::ZERO } else { pause },
            is_stuck: !is_new_place,
        }
    }

    async fn choose(&mut self, Policy { then, script, .. }: Policy, reason: &str) -> Action {
        let then = then.unwrap_or(Action::Retry);
        let Some(script) = script else { return then };
        let error = json!({"component": self.id, "message": reason, "failures": self.failures});
        match self.supervisor.remedy(move |remedies| remedies.consult(&script, &error)).await {
            Ok(chosen) => chosen.unwrap_or(then),
            Err(why) => {
                self.record(&format!("its script failed: {why}"), then).await;
                then
            }
        }
    }

    async fn record(&mut self, error: &str, action: Action) {
        let mut row = json!({"component": self.id, "error": error, "action": action});
        if action != Action::Stop && (self.recorded.len() >= MAX_RECORDS || !self.recorded.insert(row.to_string())) {
            return;
        }
        let store = &self.supervisor.store;
        row["time"] = store.clock().now().into();
        let written = async {
            let rows = to_batch(&component_errors_spec().schema, &[row])?;
            store.submit(&Origin::Source(COMPONENT_ERRORS.into()), (&COMPONENT_ERRORS.into(), &rows)).await?.await
        };
        if let Err(why) = written.await {
            tracing::warn!("an error of {} cannot be recorded: {why}", self.id);
        }
    }
}
