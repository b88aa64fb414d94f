//! Work that is shared between threads.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

/// The disk syncs this many files at once in little more time than one.
const SYNC_THREADS: usize = 16;
static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Gives each item to the next free core, and returns the results in the items' order.
pub fn on_all_cores<T: Sync, R: Send, E: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let (next, done) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let take_turns = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for (at, item) in places.map_while(|at| Some((at, items.get(at)?))) {
            let result = work(item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed));
            done.lock().push((at, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..items.len().min(*CORES) {
            scope.spawn(take_turns);
        }
        take_turns();
    });
    let mut done = done.into_inner();
    done.sort_unstable_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, result)| result).collect()
}

/// For syncs, which wait and do not compute.
pub(crate) fn all_at_once<T: Sync, E: Send>(items: &[T], work: impl Fn(&T) -> Result<(), E> + Sync) -> Result<(), E> {
    if items.len() < SYNC_THREADS {
        return items.iter().try_for_each(work);
    }
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(SYNC_THREADS));
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| share.iter().try_for_each(&work))).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
