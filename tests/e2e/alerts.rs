//! Rules, and what becomes of their alerts.

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::harness::*;
use crate::webhook::Webhook;

pub(crate) fn rule(name: &str, settings: &str) -> String {
    format!("\n[rules.{name}]\ninput = 'signal'\n{settings}\n")
}

/// Each alert's key, and the seconds at which it started and ended.
pub(crate) fn spans(weir: &Weir, rule: &str) -> Vec<String> {
    let [start, end] = ["start_time", "end_time"].map(|column| format!("CAST(to_unixtime({column}) AS BIGINT) - {T0}"));
    weir.rows(&format!("SELECT key, {start}, {end} FROM alerts WHERE rule = '{rule}' ORDER BY 1, 2"))
}

/// Sends rows to a server that is then stopped, by when the rules have seen them.
pub(crate) fn play(weir: &Weir, lines: &[String]) {
    let server = weir.start();
    lines.iter().for_each(|lines| assert!(server.send(lines).starts_with("ok")));
    server.stop();
}

fn tried(weir: &Weir, rule: &str) -> Vec<Value> {
    let (from, to) = (T0.to_string(), (T0 + 1000).to_string());
    serde_json::from_str(&weir.ok(&["try", rule, "--from", &from, "--to", &to, "--format", "json"])).unwrap()
}

#[test]
fn durations_and_a_deadband_hold_across_restarts_and_missing_data_clears_nothing() {
    let rules = [
        rule("plain", "when = 'value > 80'"),
        rule("lasting", "when = 'value > 80'\nfor = '10s'"),
        rule("banded", "when = 'value > 80'\ndeadband = 5"),
        rule("outside", "when = 'value NOT BETWEEN 0 AND 80'\ndeadband = 5"),
        rule("latched", "when = 'value > 80'\nclear = 'value < 10'"),
        rule("slow", "when = 'value > 80'\nclear_after = '10s'"),
    ];
    let weir = Weir::new(&format!("{SIGNAL}{}", rules.concat()));
    play(&weir, &[readings("a", &[(0, "81"), (5, "79"), (10, "90"), (15, "")])]);
    assert_eq!(spans(&weir, "plain"), ["a,0,5", "a,10,"]);
    let rest = [(20, "85"), (25, "NaN"), (30, "78"), (35, ""), (40, "70"), (45, "60"), (50, "5")];
    play(&weir, &[readings("a", &rest)]);
    for (rule, expected) in [
        ("plain", &["a,0,5", "a,10,30"][..]),
        ("lasting", &["a,20,30"]),
        ("banded", &["a,0,40"]),
        ("outside", &["a,0,40"]),
        ("latched", &["a,0,50"]),
        ("slow", &["a,0,40"]),
    ] {
        assert_eq!(spans(&weir, rule), expected, "{rule}");
        let kept = weir.json(&format!("SELECT start_time, end_time FROM alerts WHERE rule = '{rule}' ORDER BY 1"));
        let same = |(a, b): (&Value, &Value)| a["start_time"] == b["start_time"] && a["end_time"] == b["end_time"];
        assert_eq!(tried(&weir, rule).iter().zip(&kept).filter(|&pair| same(pair)).count(), kept.len(), "{rule}");
    }
}

#[test]
fn one_thing_then_another_and_rows_out_of_order() {
    let rules = rule("bounce", "when = 'value > 80'\nthen = 'value < 10'\nwithin = '5s'")
        + &rule("high", "when = 'value > 80'");
    let weir = Weir::new(&format!("{SIGNAL}{rules}"));
    let first = readings("a", &[(0, "90"), (6, "0"), (10, "90"), (12, "50"), (15, "0"), (16, "50")])
        + &readings("b", &[(11, "0"), (20, "50")]);
    // The reading of `b` that should have come first, and one of `a` from within an alert that it has had.
    play(&weir, &[first, readings("b", &[(9, "95")]), readings("a", &[(11, "99")])]);
    assert_eq!(spans(&weir, "bounce")[0], "a,15,16");
    assert_eq!(spans(&weir, "bounce").last().unwrap(), "b,11,11");
    assert_eq!(spans(&weir, "high").len(), 3);
}

#[test]
fn indexed_thresholds_raise_what_plain_sql_does() {
    let conditions = [
        "value > 95",
        "90 <= value",
        "value < 3",
        "value < 2 OR value > 97",
        "sensor = 's1' AND value > 80",
        "sensor IN ('s2', 's3') AND NOT value < 85",
        "value NOT BETWEEN 4 AND 96",
        "sensor = 's4'",
        "abs(value - 50) < 2",
    ];
    let rules: String =
        (0..).zip(conditions).map(|(at, when)| rule(&format!("r{at}"), &format!("when = {when:?}"))).collect();
    let (weir, mut random) =
        (Weir::new(&format!("{SIGNAL}{rules}")), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(2));
    let lines: Vec<String> =
        (0..3000).map(|at| format!("s{},{},{}\n", at % 7, T0 + at, random.random_range(0..100))).collect();
    play(&weir, &Vec::from_iter(lines.chunks(211).map(<[String]>::concat)));
    for (at, when) in (0..).zip(conditions) {
        let turns = format!(
            "SELECT sensor, time, {when} AS now, lag({when}, 1, false) OVER (PARTITION BY sensor ORDER BY time) AS was FROM signal"
        );
        let expected = weir.rows(&format!("SELECT sensor, time FROM ({turns}) WHERE now AND NOT was ORDER BY 2"));
        assert!(!expected.is_empty());
        assert_eq!(
            weir.rows(&format!("SELECT key, start_time FROM alerts WHERE rule = 'r{at}' ORDER BY 2")),
            expected,
            "{when}"
        );
    }
}

#[test]
fn silence_is_measured_by_the_clock_and_known_keys_outlive_a_restart() {
    let rules = rule("quiet", "silent = '300ms'")
        + &rule("absent", "silent = '300ms'\nexpect = ['z']\nwhen = \"sensor = 'z'\"");
    let weir = Weir::new(&format!("{SIGNAL}{rules}"));
    let server = weir.start();
    let active = |expected: &[&str]| {
        eventually("the alerts", || {
            weir.rows("SELECT rule, key FROM alerts WHERE state = 'active' ORDER BY 1, 2") == expected
        })
    };
    active(&["absent,z", "quiet,"]);
    server.send(readings("a", &[(0, "1")]));
    active(&["absent,z", "quiet,a"]);
    server.stop();
    weir.edit("'300ms'", "'1h'");
    let server = weir.start();
    active(&["absent,z", "quiet,a"]);
    server.send(readings("a", &[(4000, "1")]));
    active(&["absent,z"]);
    assert_eq!(weir.ok(&["alert", "clear", "--key", "z"]).trim(), "ok changed=1");
    active(&[]);
    weir.edit("'1h'", "'100s'");
    weir.import("signal", readings("b", &[(10, "1"), (50, "1"), (500, "1"), (950, "1")]));
    let found = Vec::from_iter(
        tried(&weir, "quiet")
            .iter()
            .map(|row| format!("{} {}", row["key"], &row["start_time"].as_str().unwrap()[14..19])),
    );
    assert_eq!(found, ["\"a\" 01:40", "\"b\" 02:30", "\"b\" 10:00"]);
}

#[test]
fn alerts_are_grouped_acknowledged_and_shelved_and_that_survives_a_kill() {
    let hook = Webhook::new();
    let config = format!(
        "{SIGNAL}{}{}",
        rule("high", "when = 'value > 80'\ngroup = 'left(sensor, 1)'"),
        hook.sink("pager", "alerts")
    );
    let weir = Weir::new(&config);
    let server = weir.start();
    server.send(["n1", "n2", "s1"].map(|sensor| readings(sensor, &[(0, "99")])).concat());
    eventually("the alerts", || hook.rows().len() == 3);
    let groups = Vec::from_iter(
        hook.accepted.lock().unwrap().iter().map(|(_, it)| (it["group"].clone(), it["rows"].as_array().unwrap().len())),
    );
    assert_eq!(groups, [(json!("n"), 2), (json!("s"), 1)]);
    assert_eq!(server.post("/v1/alerts/acknowledge?group=n&note=on+my+way", "").ok()["changed"], 2);
    weir.ok(&["alert", "shelve", "--key", "s1", "--for", "1h"]);
    server.post("/v1/alerts/acknowledge?alert=unknown", "").refused(404, "no such alert");
    server.post("/v1/alerts/shelve?rule=high", "").refused(400, "takes `for`");
    drop(server);

    let server = weir.start();
    server.send(readings("s1", &[(1, "0"), (2, "99"), (3, "0"), (4, "99")]) + &readings("n1", &[(5, "0")]));
    let events = |key: &str| {
        let mut rows = Vec::from_iter(
            hook.rows()
                .into_iter()
                .filter(|row| row["key"] == key)
                .map(|row| (row["_id"].to_string(), row["event"].to_string())),
        );
        rows.sort();
        rows.dedup();
        rows.into_iter().map(|(_, event)| event).collect::<String>().replace("\"\"", " ").replace('"', "")
    };
    eventually("the clearing", || {
        events("n1") == "raised acknowledged cleared" && events("s1") == "raised shelved cleared"
    });
    assert_eq!(
        weir.rows("SELECT key, note, muted FROM alerts WHERE state = 'active' ORDER BY 1"),
        ["n2,on my way,false", "s1,,true"]
    );
    weir.ok(&["alert", "shelve", "--key", "s1", "--for", "100ms"]);
    eventually("the end of the shelf", || events("s1").ends_with("cleared unshelved"));
    assert_eq!(server.get("/v1/alerts").ok().as_array().unwrap().len(), 2);
    assert_eq!(weir.count("alert_log WHERE event = 'raised'"), 5);
}

#[test]
fn rules_on_views_are_added_and_removed_while_rows_flow_and_history_raises_nothing() {
    let view =
        "[views.features]\nkind = 'window'\ninput = 'signal'\nwindow = { rows = 2 }\nselect = ['avg(value) AS mean']";
    let weir = Weir::new(&format!("{SIGNAL}{view}{}", rule("raw", "when = 'value > 100'")));
    let server = weir.start();
    let settings = json!({"input": "features", "when": "mean > 50"});
    server.put("/v1/rules/smooth", json!({"input": "features", "when": "mean"})).refused(422, "true or false");
    server.put("/v1/rules/smooth", &settings).ok();
    weir.import("signal", readings("old", &[(-9000, "200"), (-8999, "200")]));
    weir.write("more.csv", readings("old", &[(-8000, "200"), (-7999, "200")]));
    weir.ok(&["replay", "signal", "more.csv", "--speed", "1000"]);
    server.send(readings("a", &[(0, "0"), (1, "90"), (2, "90"), (3, "90")]));
    eventually("the alert", || spans(&weir, "smooth") == ["a,2,"]);
    assert_eq!(
        server
            .post(&format!("/v1/rules/other/try?from={}", T0 - DAY), settings.to_string())
            .ok()
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(weir.rows("SELECT name, active FROM weir_rules ORDER BY 1"), ["raw,0", "smooth,1"]);
    server.delete("/v1/rules/smooth").ok();
    eventually("the clearing", || weir.rows("SELECT state, note FROM alerts") == ["cleared,its rule was removed"]);
}

#[test]
fn only_an_operator_acts_on_alerts() {
    let token = |name: &str, rest: &str| format!("[tokens.{name}]\nsecret = {{ env = '{name}' }}\n{rest}\n");
    let tokens = [
        token("device", "scope = 'write'"),
        token("reader", "scope = 'read'\ntables = ['signal']"),
        token("operator", "scope = 'operate'"),
    ];
    let names = ["device", "reader", "operator"];
    let weir = names
        .iter()
        .fold(Weir::new(&format!("{SIGNAL}{}", tokens.concat())), |weir, name| weir.with_env(name, &name.repeat(4)));
    let server = weir.start();
    for (name, (status, cause)) in names.into_iter().zip([(403, "token"), (403, "token"), (404, "no such alert")]) {
        server.post("/v1/alerts/clear?rule=high", "").bearer_auth(name.repeat(4)).refused(status, cause);
        assert_eq!(
            server.get("/v1/alerts").bearer_auth(name.repeat(4)).send().unwrap().status() == 200,
            name == "operator"
        );
        server.post("/v1/rules/high/try", "").bearer_auth(name.repeat(4)).refused(403, "administer");
    }
}

#[test]
fn a_backlog_behind_a_newer_row_gives_the_same_alerts() {
    let rules = rule("plain", "when = 'value > 80'") + &rule("lasting", "when = 'value > 80'\nfor = '2s'");
    let weir = Weir::new(&format!("{SIGNAL}{rules}"));
    let backlog = Vec::from_iter((0..90).map(|second| (second, if second / 10 % 4 == 1 { "99" } else { "0" })));
    play(
        &weir,
        &[readings("a", &[(100, "99"), (101, "0")]), readings("a", &backlog[..30]), readings("a", &backlog[30..])],
    );
    assert_eq!(spans(&weir, "plain"), ["a,10,20", "a,50,60", "a,100,101"]);
    assert_eq!(spans(&weir, "lasting"), ["a,12,20", "a,52,60"]);
}

#[test]
fn a_clock_that_is_put_back_does_not_keep_an_alert_active() {
    let weir = Weir::new(&format!("{SIGNAL}{}", rule("high", "when = 'value > 80'")));
    let server = weir.start();
    server.send(format!("a,{},99\n", now()));
    eventually("the clearing", || {
        server.send(format!("a,{},0\n", now() - 3600));
        weir.count("alerts WHERE state = 'cleared'") == 1
    });
}

#[test]
fn timers_from_before_a_kill_do_not_outlive_later_alerts() {
    let weir = Weir::new(&format!("{SIGNAL}{}", rule("lasting", "when = 'value > 80'\nfor = '10s'")));
    play(&weir, &[readings("a", &[(0, "99")])]);
    let server = weir.start();
    server.send(readings("a", &[(10, "99"), (11, "0")]));
    eventually("the alert", || spans(&weir, "lasting") == ["a,10,11"]);
    drop(server);
    play(&weir, &[readings("a", &[(12, "99"), (21, "99"), (22, "99")])]);
    assert_eq!(spans(&weir, "lasting"), ["a,10,11", "a,22,"]);
}

#[test]
fn on_a_view_a_window_that_refills_clears_nothing_a_late_breach_counts_and_history_does_not() {
    let view = "[views.features]\nkind = 'window'\ninput = 'signal'\nwindow = { sliding = '2s' }\nselect = ['max(value) AS most']";
    let high = |name: &str| format!("\n[rules.{name}]\ninput = 'features'\nwhen = 'full AND most > 80'\n");
    let weir = Weir::new(&format!("{SIGNAL}{view}{}", high("high")));
    let server = weir.start();
    let steady = |sensor, seconds: std::ops::Range<i64>, value| {
        readings(sensor, &Vec::from_iter(seconds.map(|second| (second, value))))
    };
    server.send(steady("a", 0..5, "99") + &steady("a", 30..40, "99") + &steady("b", 0..40, "0"));
    eventually("the alert", || spans(&weir, "high") == ["a,2,"]);
    server.send(readings("b", &[(10, "99")]));
    eventually("the late breach", || spans(&weir, "high") == ["a,2,", "b,10,11"]);

    weir.write("old.csv", steady("old", 0..20, "99"));
    std::thread::scope(|scope| {
        scope.spawn(|| (40..60).for_each(|second| drop(server.send(readings("b", &[(second, "0")])))));
        weir.ok(&["import", "signal", "old.csv"]);
        weir.edit("'2s'", "'3s'");
        weir.edit("[rules.high]", &format!("{}[rules.high]", high("added")));
        weir.ok(&["reload"]);
    });
    weir.assert_verified();
    server.stop();
    assert_eq!(weir.count("alerts"), 2);
}

#[test]
fn a_sensor_is_shelved_ahead_of_work_and_an_edited_rule_leaves_no_alert_behind() {
    let job = "[jobs.report]\nkind = 'sql'\nquery = 'SELECT key, muted FROM alerts'";
    let rules =
        rule("high", "when = 'value > 80'") + &rule("quiet", "silent = '100ms'\nwhen = 'false'\nexpect = ['typo']");
    let weir = Weir::new(&format!("{SIGNAL}{rules}{job}"));
    weir.fails(&["alert", "shelve", "--rule", "hihg", "--for", "1h"], "no such alert or rule");
    weir.ok(&["alert", "shelve", "--key", "a", "--for", "1h"]);
    let server = weir.start();
    server.send(readings("a", &[(0, "99")]) + &readings("b", &[(0, "99")]));
    eventually("the alerts", || weir.count("alerts") == 3);
    weir.ok(&["job", "run", "report"]);
    assert_eq!(weir.rows("SELECT * FROM report ORDER BY 1"), ["a,true", "b,false", "typo,false"]);
    assert_eq!(weir.rows("SELECT rule, key FROM weir_shelves"), [",a"]);
    weir.edit("typo", "right");
    weir.ok(&["reload"]);
    eventually("the change", || {
        weir.rows("SELECT key, state FROM alerts WHERE rule = 'quiet' ORDER BY 1") == ["right,active", "typo,cleared"]
    });
}
