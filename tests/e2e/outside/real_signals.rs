//! Windows and clusters on the NAB and SKAB files, against Polars and scikit-learn.

use std::time::Duration;

use super::{data, python};
use crate::harness::*;

const FEATURES: &str = "['count(value) AS n', 'sum(value) AS total', 'avg(value) AS mean', 'stddev(value) AS spread',
    'min(value) AS low', 'max(value) AS high', 'first(value) AS opening', 'last(value) AS closing', 'slope(value) AS slope',
    'value - lag(value, 5) AS change']";

#[test]
#[ignore = "needs Polars and the NAB and SKAB files"]
fn windows_equal_polars_in_order_shuffled_and_near_a_billion() {
    for (set, length) in [("nab", "3h"), ("skab", "60s")] {
        let extents = [("sliding", format!("'{length}'")), ("tumbling", format!("'{length}'")), ("rows", "100".into())];
        let views = extents.map(|(kind, size)| format!("[views.by_{kind}]\nkind = 'window'\ninput = 'signal'\nwindow = {{ {kind} = {size} }}\nselect = {FEATURES}\n"));
        for variant in ["plain", "shuffled", "offset"] {
            let weir = Weir::new(&format!("{SIGNAL}{}", views.concat()));
            let folder = weir.path("").display().to_string();
            python("windows.py", &["prepare", &folder, &data(&format!("control-signals/{set}")), variant]);
            if variant == "shuffled" {
                let (server, lines) = (weir.start(), std::fs::read_to_string(weir.path("input.csv")).unwrap());
                assert!(server.send(lines).ends_with("rejected=0"));
                eventually("corrections", || weir.count("weir_pending") == 0);
            } else {
                weir.ok(&["import", "signal", "input.csv"]);
            }
            for kind in ["sliding", "tumbling", "rows"] {
                weir.write(
                    &format!("{kind}.csv"),
                    weir.ok(&["sql", "--format", "csv", &format!("SELECT * FROM by_{kind}")]),
                );
            }
            python("windows.py", &["compare", &folder, length]);
        }
    }
}

#[test]
#[ignore = "needs scikit-learn and the SKAB files"]
fn batch_affinity_propagation_finds_the_exemplars_of_scikit_learn() {
    let stream = "[streams.pump]\ntime = 'datetime'\n\
        columns = ['datetime timestamp', 'Current double', 'Voltage double', 'Temperature double', 'Thermocouple double']\n\
        [views.states]\nkind = 'cluster'\ninput = 'pump'\ntraining = 400\n[jobs.agreement]\nkind = 'cluster'\nview = 'states'";
    for file in ["valve1/0.csv", "valve1/3.csv", "other/5.csv"] {
        let weir = Weir::new(stream);
        weir.ok(&["import", "pump", &data(&format!("control-signals/skab/{file}"))]);
        weir.ok(&["job", "run", "agreement"]);
        let points = r#"SELECT time, "Current", "Voltage", "Temperature", "Thermocouple" FROM states WHERE status = 'ok' ORDER BY time"#;
        weir.write("points.csv", weir.ok(&["sql", "--format", "csv", points]));
        let own = weir.json("SELECT exemplars FROM agreement WHERE method = 'affinity_propagation'");
        assert_eq!(
            own[0]["exemplars"],
            python("exemplars.py", &[weir.path("points.csv").to_str().unwrap()]).trim(),
            "{file}"
        );
    }
}

#[test]
#[ignore = "takes a minute"]
fn a_webhook_that_is_down_for_a_minute_gets_every_alert() {
    crate::sinks::outage(Duration::from_secs(20));
}
