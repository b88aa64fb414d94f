//! `for` and `clear_after` on keys that report only on change. The unit tests of `weir_notify::rules` cover the
//! cases that need a simulated clock.

use serde_json::Value;

use crate::alerts::{play, rule, spans};
use crate::harness::*;

const LOW_FOR_5M: &str = "when = 'value < 20'\nfor = '5m'";
const COPY_VIEW: &str = "[views.copy]\nkind = 'window'\ninput = 'signal'\nwindow = { rows = 1 }\nselect = ['value']\n";

/// Returns a configuration with the rule `on_stream` and the same rule `on_view`.
fn build_config(settings: &str) -> String {
    format!("{SIGNAL}{COPY_VIEW}{}[rules.on_view]\ninput = 'copy'\n{settings}\n", rule("on_stream", settings))
}

fn wait_for_spans(weir: &Weir, expected: &[&str]) {
    for name in ["on_stream", "on_view"] {
        eventually(&format!("{name} has the alerts {expected:?}"), || spans(weir, name) == expected);
    }
}

/// Returns the key, start and end of each alert of a trial that ends `seconds` after `T0`.
fn run_trial(weir: &Weir, name: &str, seconds: i64) -> Vec<String> {
    let output =
        weir.ok(&["try", name, "--from", &T0.to_string(), "--to", &(T0 + seconds).to_string(), "--format", "json"]);
    let format_time = |time: &Value| time.as_str().map_or(String::new(), |time| time[11..16].into());
    let format_alert = |it: &Value| {
        format!("{},{},{}", it["key"].as_str().unwrap(), format_time(&it["start_time"]), format_time(&it["end_time"]))
    };
    serde_json::from_str::<Vec<Value>>(&output).unwrap().iter().map(format_alert).collect()
}

#[test]
fn trial_holds_a_condition_until_the_next_row_or_the_end_of_the_range() {
    let weir = Weir::new(&build_config(LOW_FOR_5M));
    weir.import("signal", readings("a", &[(0, "50"), (60, "5"), (3540, "50"), (4000, "5"), (4300, "50"), (7200, "5")]));
    for name in ["on_stream", "on_view"] {
        assert_eq!(run_trial(&weir, name, 7500), ["a,00:06,00:59"], "{name}");
        assert_eq!(run_trial(&weir, name, 7501), ["a,00:06,00:59", "a,02:05,"], "{name}");
    }
    assert_eq!(weir.count("alerts"), 0);
}

#[test]
fn own_rows_and_other_keys_expire_timers_across_a_restart_and_a_reload() {
    let weir = Weir::new(&build_config(&format!("{LOW_FOR_5M}\nclear_after = '10m'\ngroup = 'upper(sensor)'")));
    play(&weir, &[readings("a", &[(0, "50"), (60, "5")]) + &readings("b", &[(70, "6"), (80, "")])]);
    let server = weir.start();
    weir.edit("[rules.on_view]", &format!("{}[rules.on_view]", rule("added", "when = 'value > 99'")));
    weir.ok(&["reload"]);
    server.send(readings("a", &[(3540, "50")]) + &readings("other", &[(9000, "50")]));
    wait_for_spans(&weir, &["a,360,4140", "b,370,"]);
    for alert in weir.json("SELECT group_name, details FROM alerts WHERE key = 'b'") {
        let details: Value = serde_json::from_str(alert["details"].as_str().unwrap()).unwrap();
        assert_eq!((alert["group_name"].as_str(), details["value"].as_f64()), (Some("B"), Some(6.0)));
    }
}

#[test]
fn a_single_live_row_raises_and_clears_without_further_rows() {
    let weir = Weir::new(&build_config("when = 'value < 20'\nfor = '2s'\nclear_after = '1s'"));
    let server = weir.start();
    let start = now() - T0;
    server.send(readings("a", &[(start, "5")]));
    wait_for_spans(&weir, &[&format!("a,{},", start + 2)]);
    let end = (now() - T0).max(start + 3);
    server.send(readings("a", &[(end, "50")]));
    wait_for_spans(&weir, &[&format!("a,{},{}", start + 2, end + 1)]);
}

#[test]
fn imports_and_future_rows_do_not_advance_event_time() {
    let weir = Weir::new(
        &(build_config("when = 'value < 20'\nfor = '1h'") + &rule("marker", "when = 'value = 5'\nfor = '11s'")),
    );
    let server = weir.start();
    server.send(readings("a", &[(0, "5")]) + &readings("other", &[(1, "50")]));
    weir.import("signal", readings("imported", &[(DAY, "50")]));
    server.send(format!("skewed,{},50\n", now() + 365 * DAY));
    // The wall clock expires this timer after every timeout that could delay the others.
    eventually("the marker alert", || spans(&weir, "marker") == ["a,11,"]);
    server.stop();
    assert_eq!(weir.count("alerts"), 1);
}
