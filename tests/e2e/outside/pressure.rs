//! A disk that really fills: a small tmpfs, in a mount namespace of the server's own.

use std::process::Command;

use crate::harness::*;

#[test]
#[ignore = "needs unshare, and the right to mount"]
fn a_full_disk_holds_senders_and_resumes_by_itself() {
    let weir = Weir::new(&format!("{}\n[storage]\nflush_every = '200ms'", city()));
    let script = r#"mkdir data && mount -t tmpfs -o size=32m tmpfs data && exec "$0" run"#;
    let mut command = Command::new("unshare");
    command
        .args(["--map-root-user", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_weir")])
        .current_dir(weir.path(""));
    let server = Server::start(command);
    let ballast = format!("/proc/{}/cwd/data/ballast", server.process.0.id());
    let count = |from: &str| server.sql(&format!("SELECT count(*) AS n FROM {from}")).ok()[0]["n"].as_u64().unwrap();
    assert!(server.send(fix("a", T0, 0, 1) + &fix("a", T0 + 60, 0, 1)).starts_with("ok stored=2"));

    assert!(std::fs::write(&ballast, vec![1; 32 << 20]).is_err());
    server.get("/health").refused(503, "full");
    server.post_csv(&fix("b", T0, 0, 1)).refused(503, "full");
    std::thread::scope(|scope| {
        let held = scope.spawn(|| server.send(fix("c", T0, 0, 1)));
        eventually("the hold-up", || count("weir_sources WHERE problem LIKE '%full%'") == 1);
        std::thread::sleep(std::time::Duration::from_secs(1));
        assert!(!held.is_finished() && count("gps") == 2);
        std::fs::remove_file(&ballast).unwrap();
        assert!(held.join().unwrap().starts_with("ok stored=1"));
    });
    eventually("health", || server.get("/health").send().unwrap().status().is_success());
    eventually("the correction", || count("traffic WHERE events = 2") == 1);
    server.stop();
}
