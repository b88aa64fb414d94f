//! Computes `exec` views: an interval's rows go to a new process, and what it prints are the view's rows.
//!
//! A view's marks are its cursor. They are cleared only once the program has ended well, or its policy has skipped them.

mod printed;
mod runs;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use weir_ingest::Attempts;
use weir_speed::kinds::exec::Program;
use weir_speed::{Correction, View, Work};
use weir_store::Result;

use crate::Corrector;
pub(crate) use runs::Runs;

const PAUSES: std::ops::RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Programs {
    /// Shared by the programs that run. The views are redefined only while none does.
    pub running: RwLock<()>,
    /// By name and definition. Each is held while its view is computed.
    turns: Mutex<BTreeMap<(String, String), SharedTurn>>,
}

type SharedTurn = Arc<Mutex<Turn>>;

struct Turn {
    attempts: Attempts,
    not_before: Instant,
}

/// Runs `work` on this thread. `None` once `give_up` holds.
pub(crate) fn attend<T>(give_up: &dyn Fn() -> bool, work: impl Future<Output = T>) -> Result<Option<T>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let given_up = async {
        while !give_up() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let work = async {
        tokio::select! { biased; () = given_up => None, outcome = work => Some(outcome) }
    };
    Ok(runtime.map_err(|error| weir_store::Error::Unavailable(error.to_string()))?.block_on(work))
}

impl Corrector {
    /// Gives each program's view a thread, so that one which hangs holds up nothing else. Returns after `stop`.
    pub(crate) fn tend_programs(&self, stop: &AtomicBool) {
        let is_stopped = || stop.load(Ordering::Relaxed);
        let tend = |name: String| {
            while !is_stopped() && self.speed.views().iter().any(|view| view.name == name) {
                if let Err(error) = self.run_program(&name, &|| is_stopped() || self.speed.is_importing()) {
                    tracing::warn!("view {name}: {error}; trying again");
                    std::thread::sleep(20 * TICK);
                }
                std::thread::sleep(TICK);
            }
        };
        std::thread::scope(|scope| {
            let mut threads = BTreeMap::<String, std::thread::ScopedJoinHandle<()>>::new();
            while !is_stopped() {
                threads.retain(|_, thread| !thread.is_finished());
                for view in self.speed.views().iter().filter(|view| view.program().is_some()) {
                    let name = view.name.clone();
                    threads.entry(name.clone()).or_insert_with(|| scope.spawn(|| tend(name)));
                }
                std::thread::park_timeout(2 * TICK);
            }
        });
    }

    /// Says whether it did not give up. While the program keeps failing, its intervals stay marked.
    pub(crate) fn run_program(&self, name: &str, give_up: &dyn Fn() -> bool) -> Result<bool> {
        let (_running, views) = (self.programs.running.read(), self.speed.views());
        let found = views.iter().enumerate().find(|(_, view)| view.name == name);
        let Some((at, view, program)) = found.and_then(|(at, view)| Some((at, view, view.program()?))) else {
            return Ok(true);
        };
        let turn = {
            let (mut turns, id) = (self.programs.turns.lock(), format!("views.{name}"));
            turns.retain(|(own, definition), _| own != name || *definition == view.definition);
            let first =
                || Turn { attempts: self.supervisor.attempts(id, program.commands.len()), not_before: Instant::now() };
            turns.entry((name.into(), view.definition.clone())).or_insert_with(|| Arc::new(first().into())).clone()
        };
        let Turn { attempts, not_before } = &mut *turn.lock();
        let Some(work) = (Instant::now() >= *not_before).then(|| self.speed.take_work(at)).transpose()?.flatten()
        else {
            return Ok(true);
        };
        let give_up = || give_up() || self.interrupted.load(Ordering::Relaxed);
        let outcome = attend(&give_up, self.work_through(at, (view, program), &work, attempts))?.transpose()?;
        *not_before = Instant::now() + outcome.unwrap_or_default();
        Ok(outcome.is_some())
    }

    /// Returns how long the view is to rest.
    async fn work_through(
        &self,
        at: usize,
        (view, program): (&View, &Program),
        work: &Work,
        attempts: &mut Attempts,
    ) -> Result<Duration> {
        let coverage = view.coverage(&work.snapshot)?;
        for range in work.dirty.iter().flat_map(|range| Vec::from_iter(coverage.within(&range).iter())) {
            let mut runs = Runs::new(view, program, &work.snapshot, range);
            while runs.any_left()? {
                if self.speed.is_suspended(&view.name) {
                    return Ok(Duration::ZERO);
                }
                let tables = match runs.compute(attempts.place).await {
                    Ok(tables) if runs.run.is_empty() => tables,
                    Ok(tables) => {
                        // Each interval goes to the first command that can compute it.
                        attempts.place = 0;
                        attempts.succeeded();
                        tables
                    }
                    Err(_) if runs.split() => continue,
                    Err(failure) => {
                        let next = attempts.failed(&failure, PAUSES).await;
                        if !next.is_stuck {
                            tokio::time::sleep(next.pause).await;
                            continue;
                        }
                        tracing::warn!("view {}: {}", view.name, failure.reason);
                        if next.skip { runs.skip()? } else { return Ok(next.pause) }
                    }
                };
                let (changed, rows) = runs.finish(tables)?.changes()?;
                self.commit(at, Correction { done: runs.run.end, changed, rows, stale_from: None, checkpoint: None })?;
            }
        }
        self.speed.finish_stateless(at).map(|()| Duration::ZERO)
    }
}
