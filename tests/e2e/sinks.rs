//! Sinks: at least once, with stable ids and revisions, and nothing of history.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;
use crate::webhook::Webhook;

const HIGH: &str = "\n[rules.high]\ninput = 'signal'\nwhen = 'value > 80'\n";

/// A webhook fails in each way for a `pause`, as Weir is killed and stopped.
pub(crate) fn outage(pause: Duration) {
    let hook = Webhook::new();
    let weir = Weir::new(&format!("{SIGNAL}{HIGH}{}", hook.sink("pager", "alerts")));
    for (round, status) in (0..).zip([503, 0, 404]) {
        hook.status.store(status, SeqCst);
        let server = weir.start();
        let flapping = Vec::from_iter((0..400).map(|at| (1000 * round + at, ["99", "0"][at as usize % 2])));
        assert!(server.send(readings("a", &flapping[..200])).starts_with("ok"));
        eventually("the problem", || {
            weir.count("weir_sinks WHERE problem IS NOT NULL AND unsent_from IS NOT NULL") == 1
        });
        std::thread::sleep(pause);
        assert!(server.send(readings("a", &flapping[200..])).starts_with("ok"));
        if round == 1 {
            server.stop();
        }
    }
    let _server = weir.start();
    hook.status.store(200, SeqCst);
    let ids = || {
        BTreeSet::from_iter(hook.rows().iter().map(|row| format!("{},{}", row["alert"], row["event"]).replace('"', "")))
    };
    eventually("every alert", || ids().len() >= 1200);
    assert_eq!(Vec::from_iter(ids()), weir.rows("SELECT alert, event FROM alert_log ORDER BY 1, 2"));
    assert_eq!(
        (ids().len(), BTreeSet::from_iter(hook.rows().iter().map(|row| row["_id"].to_string())).len()),
        (1200, 1200)
    );
    eventually("the cursor", || weir.count("weir_sinks WHERE problem IS NULL AND unsent_from IS NULL") == 1);
}

#[test]
fn a_webhook_that_is_down_across_kills_and_a_stop_gets_every_alert() {
    outage(Duration::ZERO);
}

#[test]
fn a_correction_is_sent_as_a_revision_of_the_same_row_and_an_import_not_at_all() {
    let hook = Webhook::new();
    let headers = "headers = { authorization = { env = 'KEY' } }\nwhere = \"area = 'a0'\"";
    let weir =
        Weir::new(&format!("{}{}{headers}", city(), hook.sink("out", "traffic"))).with_env("KEY", "Bearer sesame");
    weir.import("gps", fix(1, T0 - DAY, 0, 10));
    let server = weir.start();
    weir.import("gps", fix(1, T0 - 2 * DAY, 0, 10));
    server.send(fix(1, T0, 0, 20) + &fix(2, T0, 1, 20) + &fix(1, T0 + 60, 0, 20));
    eventually("the closed interval", || hook.rows().len() == 1);
    server.send(fix(3, T0 + 1, 0, 40));
    eventually("the revision", || hook.rows().len() == 3);
    let [first, second, end] = &hook.rows()[..3] else { unreachable!() };
    assert_eq!(
        (&first["mean_speed"], &first["_revision"], &second["mean_speed"]),
        (&json!(20.0), &json!(0), &json!(30.0))
    );
    assert!(
        first["_id"] == second["_id"]
            && second["_revision"].as_i64() > Some(0)
            && end["_revision"] == second["_revision"]
    );
    assert_eq!(end["_replaces"], json!({"from": "2023-11-13T00:00:00Z", "to": "2023-11-13T00:01:00Z"}));
    assert!(hook.accepted.lock().unwrap().iter().all(|(head, _)| head.contains("authorization: bearer sesame")));

    weir.edit("reference = 40.0", "reference = 50.0");
    weir.ok(&["reload"]);
    weir.assert_verified();
    server.stop();
    assert_eq!(hook.rows().iter().filter(|row| row["time"] == first["time"]).count(), 2);
}

#[test]
fn a_file_gets_a_stream_s_live_rows_once_across_a_stop_and_after_a_torn_line() {
    let weir = Weir::new(&format!("{SIGNAL}[sinks.copy]\ninput = 'signal'\nconnect = 'file://out/rows.jsonl'"));
    let lines = || std::fs::read_to_string(weir.path("out/rows.jsonl")).unwrap_or_default();
    let server = weir.start();
    server.send(readings("\"a \"\"quoted\"\"\"", &[(0, "1")]));
    eventually("the problem", || weir.count("weir_sinks WHERE problem LIKE '%rows.jsonl: No such file%'") == 1);
    std::fs::create_dir(weir.path("out")).unwrap();
    eventually("the row", || lines().ends_with('\n'));
    server.stop();
    weir.write("out/rows.jsonl", lines() + "{\"cut");
    weir.import("signal", readings("old", &[(1, "2")]));
    let server = weir.start();
    server.send(readings("b", &[(2, "3")]));
    server
        .put("/v1/sinks/other", json!({"input": "signal", "connect": "file://weir.toml"}))
        .refused(422, "only in the configuration file");
    server.stop();
    let rows = Vec::from_iter(
        lines().lines().map(|line| serde_json::from_str::<Value>(line).unwrap_or_default()["sensor"].clone()),
    );
    assert_eq!(rows, [json!("a \"quoted\""), Value::Null, json!("b")]);
}

#[test]
fn an_anomaly_s_incident_is_an_alert() {
    let weir = Weir::new("");
    let made = [
        "simulate",
        "made",
        "--clean-days",
        "3",
        "--bursts",
        "1",
        "--flat",
        "0",
        "--silent",
        "0",
        "--step",
        "10m",
        "--until",
        "2024-01-10",
    ];
    weir.ok(&made);
    let hook = Webhook::new();
    let config = std::fs::read_to_string(weir.path("made/weir.toml")).unwrap();
    let config = config.replace("14d", "2d").replace(":8080", ":0").replace(":7000", ":0").replace(":1883", ":0");
    weir.write("weir.toml", config.replace("water.inp", "made/water.inp") + &hook.sink("pager", "alerts"));
    let server = weir.start();
    let wide = std::fs::read_to_string(weir.path("made/pressures.csv")).unwrap();
    let (header, mut connection) = (Vec::from_iter(wide.lines().next().unwrap().split(',')), server.connect("loggers"));
    for cells in wide.lines().skip(1).map(|line| Vec::from_iter(line.split(','))) {
        let lines: String =
            header.iter().zip(&cells).skip(1).map(|(node, value)| format!("{node},{},{value}\n", cells[0])).collect();
        std::io::Write::write_all(&mut connection, lines.as_bytes()).unwrap();
    }
    assert!(finish(connection).starts_with("ok"));
    eventually("the alert to clear", || hook.rows().iter().any(|row| row["event"] == "cleared"));
    assert_eq!(
        weir.rows("SELECT key, start_time, end_time FROM alerts WHERE rule = 'leaks' AND severity = 'critical'"),
        weir.rows("SELECT incident, start_time, end_time FROM leaks_incidents")
    );
}

#[test]
fn a_clean_restart_sends_nothing_again_whatever_other_tables_have_had() {
    let hook = Webhook::new();
    let other = "[streams.gps]\ncolumns = ['value double']";
    let weir = Weir::new(&format!("{SIGNAL}{other}{}", hook.sink("copy", "signal")));
    for second in 0..2 {
        let server = weir.start();
        server.send(readings("a", &[(second, "1")]));
        eventually("the row", || weir.count("weir_sinks WHERE sent > 0 AND unsent_from IS NULL") == 1);
        // Time for the cursor to be saved. A slow machine can only make this pass.
        std::thread::sleep(Duration::from_millis(700));
        server.post_csv("1").ok();
        server.stop();
    }
    assert_eq!(hook.rows().len(), 2);
}
