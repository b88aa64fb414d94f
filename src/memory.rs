//! Keeps a server small at rest, and quick under load.
//!
//! Huge pages make ingest a tenth faster, but each is resident as a whole. And the allocator gives freed memory back to
//! the system only while it is in use.

use std::time::Duration;

use weir_store::{Store, TableKind};

const TICK: Duration = Duration::from_millis(25);
/// With no commit for this many ticks, it is at rest.
const REST_TICKS: u32 = 80;
/// With this much in memory, it is under load.
const LOAD_BYTES: usize = 4 << 20;

/// Child processes inherit this.
#[allow(unsafe_code, reason = "the call takes no pointer, and may come from any thread")]
pub(crate) fn use_huge_pages(_are_wanted: bool) {
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, libc::c_ulong::from(!_are_wanted), 0usize, 0usize, 0usize)
    };
}

pub(crate) async fn follow_load(store: &Store) -> ! {
    let (mut position, mut quiet) = (0, 0u32);
    loop {
        let snapshot = store.snapshot();
        let is_quiet = std::mem::replace(&mut position, snapshot.position) == snapshot.position;
        quiet = if is_quiet { quiet.wrapping_add(1) } else { 0 };
        if !is_quiet && snapshot.memory(TableKind::Stream) > LOAD_BYTES {
            use_huge_pages(true);
        } else if is_quiet && quiet % REST_TICKS == 0 {
            use_huge_pages(false);
            mimalloc::collect(true);
        }
        drop(snapshot);
        tokio::time::sleep(TICK).await;
    }
}
