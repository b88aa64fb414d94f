//! The cluster view, its job, and the generators that feed them.

use crate::harness::*;

const START: [&str; 2] = ["--start", "2023-11-13T00:00:00Z"];

fn generated(columns: &str, views: &str, arguments: &[&str]) -> Weir {
    let columns = format!("{columns}, \"regime bigint\", \"component bigint\"");
    let weir = Weir::new(&(SIGNAL.replace("\"value double\"", &columns) + views));
    weir.import("signal", weir.ok(&[&["signal", "--truth"], &START[..], arguments].concat()));
    weir
}

#[test]
fn live_labels_follow_a_drifting_mixture_and_the_batch_methods_agree() {
    let component =
        |x, y, drift| format!("{{ mean = [{x}, {y}], covariance = [[1, 0.3], [0.3, 1]], drift = [{drift}, 0.001] }}");
    let components = [component(0, 0, 0.001), component(12, 0, 0.001), component(5, 12, -0.001)];
    let mixture = |count: usize| format!("mixture components = [{}]", components[..count].join(", "));
    let views = "[views.states]\nkind = 'cluster'\ninput = 'signal'\nfeatures = ['value1', 'value2']\n\
        [jobs.agreement]\nkind = 'cluster'\nview = 'states'\nwhere = \"time > '2023-11-13T01:40:00Z'\"";
    let arguments =
        [&mixture(2), "--then", &format!("1h {}", mixture(3)), "--history", "2h", "--rate", "2", "--poisson"];
    let weir = generated("\"value1 double\", \"value2 double\"", views, &arguments);
    let pairs = weir.json("SELECT coalesce(cluster_id, -1) AS live, component FROM states JOIN signal USING (sensor, time) WHERE status = 'ok'");
    let [live, truth] =
        ["live", "component"].map(|name| Vec::from_iter(pairs.iter().map(|row| row[name].as_i64().unwrap())));
    let agreement = weir_stats::cluster::adjusted_rand(&live, &truth).unwrap();
    assert!(pairs.len() > 12_000 && agreement >= 0.9, "{agreement}");
    weir.ok(&["job", "run", "agreement"]);
    assert_eq!(
        weir.rows("SELECT method FROM agreement WHERE purity > 0.95 AND (adjusted_rand > 0.95 OR exemplars IS NOT NULL) ORDER BY 1"),
        ["affinity_propagation", "gaussian_mixture", "k_means"]
    );
    weir.assert_verified();
}

#[test]
fn a_sine_s_states_are_separated_and_a_change_of_period_or_amplitude_is_flagged() {
    let views = "[views.features]\nkind = 'window'\ninput = 'signal'\nwindow = { sliding = '5s' }\n\
        select = ['avg(value) AS mean', 'slope(value) AS slope']\n[views.states]\nkind = 'cluster'\ninput = 'features'";
    for change in ["50m sine period=30", "50m sine amplitude=0.5"] {
        let weir = generated("\"value double\"", views, &["sine", "--rate", "2", "--then", change]);
        assert_eq!(weir.rows("SELECT reason, sum(events) FROM states_skipped GROUP BY 1"), ["not_full,10"]);
        let flags = weir.rows("SELECT regime, time < '2023-11-13T00:52:00Z' FROM states JOIN signal USING (time) WHERE changed ORDER BY time LIMIT 1");
        assert_eq!(flags, ["1,true"], "{change}");
        // The features describe the middle of their window.
        let counts = "SELECT cluster_id, component, count(*) AS n FROM states JOIN signal ON signal.time = states.time - INTERVAL '2 seconds'
            WHERE regime = 0 AND cluster_id IS NOT NULL GROUP BY 1, 2";
        let best = format!(
            "SELECT max(n) AS most, sum(n) AS n, first_value(component ORDER BY n DESC) AS state FROM ({counts}) GROUP BY cluster_id"
        );
        assert_eq!(
            weir.rows(&format!(
                "SELECT 1.0 * sum(most) / sum(n) > 0.85, count(DISTINCT state), count(*) < 20 FROM ({best})"
            )),
            ["true,4,true"]
        );
    }
}

#[test]
fn the_signals_demo_raises_its_alerts() {
    let shown = Weir::new("").ok(&["demo", "signals", "--once"]);
    let has = |rule: &str| shown.lines().any(|line| line.contains(rule) && line.contains("growing"));
    assert!(has("too_high") && has("new_regime") && shown.contains("k_means"), "{shown}");
    assert!(!shown.lines().any(|line| line.contains("new_regime") && line.contains("steady")), "{shown}");
}
