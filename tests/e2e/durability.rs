//! Real kills, a damaged log, a full disk and a second process.

use std::io::{BufRead, BufReader, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use rand::{RngExt, SeedableRng};

use crate::harness::*;

/// Kills a server under load again and again. `WEIR_KILLS` says how often.
#[test]
fn no_kill_loses_or_doubles_an_acknowledged_row() {
    let config = city()
        .replace("format = \"csv\"", "format = 'csv'\nacks = true")
        .replace("reference = 40.0", "min_intervals = 2");
    let weir = Weir::new(&format!("{config}\n[storage]\nflush_every = '100ms'"));
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
    // Every seventh row is an hour late, so that corrections are under way too.
    let row = |at: i64| fix(at, T0 + at / 50 - if at % 7 == 0 { 3600 } else { 0 }, at % 4, at % 90);
    let mut acknowledged = 0;
    for _ in 0..std::env::var("WEIR_KILLS").map_or(5, |kills| kills.parse().unwrap()) {
        let server = weir.start();
        let mut connection = server.connect("fleet");
        let (acks, first) = (BufReader::new(connection.try_clone().unwrap()).lines(), acknowledged);
        let sender = std::thread::spawn(move || {
            for start in (first..first + 100_000).step_by(100) {
                std::thread::sleep(std::time::Duration::from_millis(5));
                connection.write_all((start..start + 100).map(row).collect::<String>().as_bytes()).ok()?;
            }
            Some(())
        });
        let (mut acks, enough) = (acks.map_while(Result::ok), random.random_range(1..8000));
        let counted = |ack: String| ack.split([' ', '=']).filter_map(|word| word.parse::<i64>().ok()).sum::<i64>();
        let before_kill = acks.by_ref().map(counted).find(|&count| count >= enough).unwrap();
        drop(server);
        acknowledged += acks.filter(|ack| ack.ends_with("rejected=0")).map(counted).max().unwrap_or(before_kill);
        sender.join().unwrap();
    }
    let kept = format!(
        "SELECT count(*) - count(DISTINCT vehicle), count(*) FILTER (WHERE CAST(vehicle AS BIGINT) < {acknowledged}) FROM gps"
    );
    assert_eq!(weir.rows(&kept), [format!("0,{acknowledged}")]);
    assert_eq!(weir.rows("SELECT sum(events) FROM traffic"), [weir.count("gps").to_string()]);
    weir.assert_verified();
}

#[test]
fn sql_sees_each_acknowledged_row_once_while_files_change() {
    let weir = Weir::new(&format!("{GPS}\n[storage]\nflush_every = '20ms'"));
    let server = weir.start();
    let (acknowledged, done) = (AtomicU64::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for at in (0..5000).take_while(|_| !done.load(SeqCst)) {
                server.post_csv(&fix(at, T0 + at % 2 * DAY, 0, 1)).ok();
                acknowledged.fetch_add(1, SeqCst);
            }
        });
        let compactions = scope.spawn(|| (0..12).for_each(|_| drop(weir.ok(&["compact"]))));
        let mut seen = Vec::new();
        while !compactions.is_finished() || seen.len() < 20 {
            let least = acknowledged.load(SeqCst);
            let answer = server
                .sql("SELECT count(vehicle) AS rows, count(DISTINCT vehicle) AS keys FROM gps")
                .send()
                .unwrap()
                .json::<serde_json::Value>()
                .unwrap();
            seen.push((least, answer));
        }
        done.store(true, SeqCst);
        for (least, answer) in seen {
            assert!(
                answer[0]["rows"] == answer[0]["keys"] && answer[0]["rows"].as_u64() >= Some(least),
                "{least}: {answer}"
            );
        }
    });
}

/// A killed server's folder with three commits in its log, and that log.
fn three_commits() -> (Weir, std::path::PathBuf, Vec<u8>) {
    let weir = Weir::new(GPS);
    let server = weir.start();
    (0..3).for_each(|at| drop(server.post_csv(&fix(at, T0, 0, 1)).ok()));
    drop(server);
    let log = weir.files("log").remove(0);
    let bytes = std::fs::read(&log).unwrap();
    (weir, log, bytes)
}

#[test]
fn a_torn_tail_is_cut_off() {
    let (weir, log, bytes) = three_commits();
    std::fs::write(&log, [&bytes[..], &bytes[..100], &[0; 50]].concat()).unwrap();
    let server = weir.start();
    server.post_csv(&fix("after", T0, 0, 1)).ok();
    drop(server);
    assert_eq!(weir.count("gps"), 4);
}

#[test]
fn damage_within_the_log_is_reported_and_left_as_it_is() {
    for offset in [17, 200] {
        let (weir, log, mut bytes) = three_commits();
        let second = bytes.len() / 3;
        bytes[second + offset] ^= 0x40;
        std::fs::write(&log, &bytes).unwrap();
        weir.fails(&["run"], &format!("damaged at byte {second}"));
        assert_eq!(std::fs::read(&log).unwrap(), bytes);
    }
}

#[test]
fn a_second_server_on_one_folder_is_refused() {
    let weir = Weir::new(GPS);
    let server = weir.start();
    weir.fails(&["run"], "in use by another Weir process");
    server.post_csv(&fix("a", T0, 0, 1)).ok();
    assert_eq!(weir.count("gps"), 1);
}

#[test]
fn a_nearly_full_disk_refuses_writes_and_serves_reads() {
    let weir = Weir::new(&city());
    weir.import("gps", fix("a", T0, 0, 1));
    weir.edit("[http]", "[storage]\nmin_free = '1000PB'\n[http]");
    let server = weir.start();
    server.get("/health").refused(503, "nearly full");
    server.post_csv(&fix("b", T0, 0, 1)).refused(503, "nearly full");
    assert_eq!((weir.count("gps"), weir.count("traffic")), (1, 1));
}

#[test]
fn views_follow_a_log_that_was_cut_by_hand() {
    let weir = Weir::new(&city());
    let server = weir.start();
    (0..3).for_each(|at| drop(server.post_csv(&fix(at, T0 + 60 * at, 0, 1)).ok()));
    let log = weir.files("log").remove(0);
    let bytes = std::fs::read(&log).unwrap();
    // With no archive for the stream, the views become durable and the log stays.
    weir.write("data/archive/gps", "");
    drop(server);
    assert_eq!(weir.rows("SELECT sum(events) FROM traffic"), ["3"]);
    std::fs::remove_file(weir.path("data/archive/gps")).unwrap();
    std::fs::write(&log, &bytes[..bytes.len() / 3]).unwrap();
    assert_eq!((weir.count("gps"), weir.rows("SELECT sum(events) FROM traffic")), (1, vec!["1".into()]));
}
