//! Packs the binary's relocations where the system can. They are 8 MB that every start would read, and keep resident.

use std::env::var;
use std::process::Command;

fn main() {
    let libc = Command::new("getconf").arg("GNU_LIBC_VERSION").output().map_or_default(|it| it.stdout);
    let minor = str::from_utf8(&libc).ok().and_then(|text| text.trim().strip_prefix("glibc 2.")?.parse::<u32>().ok());
    if minor >= Some(36) && var("HOST") == var("TARGET") {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
