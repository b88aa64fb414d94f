//! A library to preload. It adds `CLOCK_OFFSET_SECONDS` to the wall clock, and leaves the monotonic clocks unchanged.

use std::ffi::{c_char, c_int, c_void};
use std::sync::LazyLock;

const CLOCK_REALTIME: c_int = 0;
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;

/// Seconds and nanoseconds.
type Timespec = [i64; 2];
type GetTime = extern "C" fn(c_int, &mut Timespec) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<GetTime>;
}

static GET_TIME: LazyLock<GetTime> = LazyLock::new(|| unsafe { dlsym(RTLD_NEXT, c"clock_gettime".as_ptr()) }.unwrap());
static OFFSET_SECONDS: LazyLock<i64> =
    LazyLock::new(|| std::env::var("CLOCK_OFFSET_SECONDS").unwrap().parse().unwrap());

#[unsafe(no_mangle)]
pub extern "C" fn clock_gettime(clock: c_int, time: &mut Timespec) -> c_int {
    let status = GET_TIME(clock, time);
    if clock == CLOCK_REALTIME {
        time[0] += *OFFSET_SECONDS;
    }
    status
}
