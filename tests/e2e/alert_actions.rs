//! Operators' notes, and actions on lists of alerts.

use serde_json::{Value, json};

use crate::harness::*;

const HIGH_RULE: &str = "\n[rules.high]\ninput = 'signal'\nwhen = 'value > 80'\n";

/// Raises an alert for each of `keys`, and returns the ids in order of key.
fn raise_alerts(weir: &Weir, server: &Server, keys: &[&str]) -> Vec<String> {
    server.send(String::from_iter(keys.iter().map(|key| readings(key, &[(0, "99")]))));
    eventually("the alerts", || weir.count("alerts") == keys.len() as u64);
    weir.rows("SELECT alert FROM alerts ORDER BY key")
}

/// The notes of the alert of `key`, each as `action operator text`.
fn get_notes(weir: &Weir, key: &str) -> Vec<String> {
    let rows = weir.json(&format!("SELECT notes FROM alerts WHERE key = '{key}'"));
    let notes: Vec<Value> = serde_json::from_str(rows[0]["notes"].as_str().unwrap_or("[]")).unwrap();
    assert!(notes.iter().all(|note| note["time"].as_str().unwrap().ends_with('Z')));
    let format_note =
        |note: &Value| ["action", "operator", "text"].map(|name| note[name].as_str().unwrap_or("-")).join(" ");
    notes.iter().map(format_note).collect()
}

#[test]
fn every_note_survives_later_actions_and_a_kill() {
    const SECRET: &str = "the-secret-of-the-night-shift";
    let token = "[tokens.night]\nsecret = { env = 'NIGHT' }\nscope = 'operate'";
    let weir = Weir::new(&format!("{SIGNAL}{HIGH_RULE}{token}")).with_env("NIGHT", SECRET);
    let server = weir.start();
    let id = raise_alerts(&weir, &server, &["a", "b"]).remove(0);
    let post_action = |server: &Server, path: &str| {
        server.post(&format!("/v1/alerts/{path}"), "").bearer_auth(SECRET).ok()["changed"].clone()
    };

    assert_eq!(post_action(&server, "acknowledge?key=a&note=on+my+way"), 1);
    assert_eq!(post_action(&server, "acknowledge?key=a&note=arrived%5D"), 0);
    assert_eq!(post_action(&server, "shelve?key=a&for=8h&note=repair"), 1);
    assert_eq!(post_action(&server, "shelve?rule=high&for=1h&note=shorter"), 1);
    drop(server);

    let server = weir.start();
    assert_eq!(post_action(&server, "unshelve?key=a&note=repaired"), 1);
    assert_eq!(post_action(&server, "unshelve?rule=high"), 2);
    assert_eq!(post_action(&server, "clear?key=a"), 1);
    assert_eq!(weir.rows("SELECT note FROM alerts WHERE key = 'a'"), ["repaired"]);
    weir.ok(&["alert", "acknowledge", &id, "--note", "report filed"]);
    let active = server.get("/v1/alerts").bearer_auth(SECRET).ok();
    assert!(active[0]["notes"].as_str().unwrap().contains("shorter"));
    weir.edit(HIGH_RULE, "\n");
    weir.ok(&["reload"]);
    eventually("the clear", || weir.count("alerts WHERE state = 'active'") == 0);
    drop(server);

    let expected = [
        "acknowledge night on my way",
        "acknowledge night arrived]",
        "shelve night repair",
        "shelve night shorter",
        "unshelve night repaired",
        "clear night cleared by hand",
        "acknowledge - report filed",
    ];
    assert_eq!(get_notes(&weir, "a"), expected);
    assert_eq!(get_notes(&weir, "b"), ["shelve night shorter", "clear - its rule was removed"]);
    assert_eq!(weir.rows("SELECT note FROM alerts ORDER BY key"), ["report filed", "shorter"]);
    assert_eq!(
        weir.rows("SELECT event FROM alert_log WHERE key = 'a' ORDER BY time").join(" "),
        "raised acknowledged noted shelved noted shelved unshelved cleared noted"
    );
}

#[test]
fn the_notes_of_a_shelf_without_alerts_outlive_it() {
    let weir = Weir::new(&format!("{SIGNAL}{HIGH_RULE}"));
    weir.ok(&["alert", "shelve", "--key", "a", "--for", "1h", "--note", "planned work"]);
    weir.ok(&["alert", "shelve", "--key", "a", "--for", "2h"]);
    assert_eq!(weir.rows("SELECT note FROM weir_shelves"), ["planned work"]);
    weir.ok(&["alert", "unshelve", "--key", "a", "--note", "cancelled"]);
    assert_eq!(
        weir.rows("SELECT action, key, text FROM weir_shelf_notes ORDER BY time"),
        ["shelve,a,planned work", "unshelve,a,cancelled"]
    );
}

#[test]
fn an_action_on_a_list_changes_only_the_listed_alerts() {
    let weir = Weir::new(&format!("{SIGNAL}{HIGH_RULE}"));
    let server = weir.start();
    let ids = raise_alerts(&weir, &server, &["a", "b", "c"]);
    let build_request =
        |path: &str, ids: &[String]| server.post(&format!("/v1/alerts/{path}"), json!({"alerts": ids}).to_string());
    let get_keys = |condition: &str| weir.rows(&format!("SELECT key FROM alerts WHERE {condition} ORDER BY 1"));

    assert_eq!(build_request("shelve?for=1h", &ids[..2]).ok()["changed"], 2);
    assert_eq!(build_request("unshelve", &ids[..1]).ok()["changed"], 1);
    assert_eq!(get_keys("shelved_until IS NOT NULL"), ["b"]);
    assert_eq!(build_request("clear", &ids[1..]).ok()["changed"], 2);

    // The key `b` has a new alert, which the old id must not reach.
    server.send(readings("b", &[(10, "99")]));
    eventually("the new alert", || get_keys("state = 'active'") == ["a", "b"]);
    assert_eq!(build_request("clear", &ids[1..]).ok()["changed"], 0);
    assert_eq!(build_request("acknowledge", &ids[..2]).ok()["changed"], 2);
    assert_eq!(get_keys("acknowledged_time IS NULL"), ["b", "c"]);

    build_request("clear?rule=high", &[]).refused(404, "no such alert");
    server.post("/v1/alerts/clear?rule=high", r#"{"ids": []}"#).refused(400, "the body must be");
    assert_eq!(get_keys("state = 'active'"), ["a", "b"]);
}

#[test]
fn concurrent_notes_on_a_cleared_alert_are_all_kept_up_to_the_limit() {
    let weir = Weir::new(&format!("{SIGNAL}{HIGH_RULE}"));
    let server = weir.start();
    let id = raise_alerts(&weir, &server, &["a"]).remove(0);
    weir.ok(&["alert", "clear", &id]);
    let path = format!("/v1/alerts/acknowledge?alert={id}&note={}", "x".repeat(2000));
    // The 32nd note of this length passes 64 KiB.
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..8).for_each(|_| drop(server.post(&path, "").ok())));
        }
    });
    server.post(&path, "").refused(400, "without `note`");
    assert_eq!(get_notes(&weir, "a").len(), 33);
}
