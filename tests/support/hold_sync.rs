//! A library to preload. While the file that `HOLD_SYNC` names exists, every sync waits, and says so
//! by creating that file's name with `.held` added.

use std::ffi::{c_char, c_int, c_void};

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<extern "C" fn(c_int) -> c_int>;
}

fn after_holding(name: &std::ffi::CStr, file: c_int) -> c_int {
    let hold = std::env::var("HOLD_SYNC").unwrap();
    while std::fs::exists(&hold).unwrap() {
        std::fs::write(format!("{hold}.held"), "").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    // RTLD_NEXT: the function that this library stands in for.
    unsafe { dlsym(usize::MAX as *mut c_void, name.as_ptr()) }.unwrap()(file)
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(file: c_int) -> c_int {
    after_holding(c"fsync", file)
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(file: c_int) -> c_int {
    after_holding(c"fdatasync", file)
}
