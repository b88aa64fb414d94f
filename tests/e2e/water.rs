//! The anomaly view, and networks that are measured in places or that change.

use crate::harness::*;

/// A simulated network, whose readings are yet to be imported. It trains for three days.
fn simulated(options: &[&str]) -> Weir {
    let weir = Weir::new("");
    weir.ok(&[
        &[
            "simulate",
            "sim",
            "--grid",
            "5x5",
            "--sensors",
            "8",
            "--clean-days",
            "4",
            "--step",
            "10m",
            "--until",
            "2023-11-18",
        ],
        options,
    ]
    .concat());
    for file in files(&weir.path("sim")) {
        std::fs::rename(&file, weir.path(file.file_name().unwrap().to_str().unwrap())).unwrap();
    }
    for (old, new) in
        [("\"14d\"", "'3d'"), (":8080", ":0"), (":7000", ":0"), ("sources.loggers", "sources.fleet"), ("= 999", "= 9")]
    {
        weir.edit(old, new);
    }
    weir
}

fn import(weir: &Weir) {
    weir.ok(&["import", "pressure", "pressures.csv", "--wide"]);
}

#[test]
fn simulated_bursts_and_faults_are_one_incident_each() {
    let weir = simulated(&["--bursts", "3"]);
    import(&weir);
    let score: serde_json::Value =
        serde_json::from_str(&weir.ok(&["score", "leaks", "events.csv", "--format", "json"])).unwrap();
    assert_eq!(["events", "found", "false_incidents"].map(|name| &score[0][name]), [3, 3, 0], "{score}");
    assert!(
        score[0]["median_delay_minutes"].as_f64().unwrap() <= 30.0
            && score[0]["median_distance_metres"].as_f64().unwrap() <= 400.0
    );

    let events = std::fs::read_to_string(weir.path("events.csv")).unwrap();
    let faults = weir
        .rows("SELECT cause, node, start_time, end_time FROM leaks_incidents WHERE kind = 'sensor_fault' ORDER BY 1");
    assert_eq!(faults, events.lines().skip(4).collect::<Vec<_>>());
    // Each burst lasts six hours. The weakest fades from the slowest mean within that mean's 60 intervals.
    let lasting = |hours: u8| {
        let span = format!("end_time - start_time BETWEEN INTERVAL '5 hours' AND INTERVAL '{hours} hours'");
        weir.count(&format!("leaks_incidents WHERE kind = 'anomaly' AND {span}"))
    };
    assert_eq!([7, 16].map(lasting), [2, 3]);
    let statuses = weir.rows("SELECT status, count(alarm) > 0, count(expected) > 0 FROM leaks GROUP BY 1 ORDER BY 1");
    assert_eq!(
        statuses,
        [
            "flat,false,true",
            "held,true,true",
            "no_data,false,true",
            "ok,true,true",
            "silent,false,true",
            "training,false,false"
        ]
    );
    assert_eq!(weir.count("leaks WHERE status = 'training'"), 3 * 144 * 8);

    // A view that is always in alarm finds nothing.
    weir.edit("training = '3d'", "training = '3d'\nthreshold = 1.0");
    assert!(weir.ok(&["score", "leaks", "events.csv", "--format", "csv"]).contains("\n3,0,"));
    weir.edit("threshold = 1.0", "");

    // With one label gone, its incident is false. A label without an event is missed.
    let start = &events.lines().nth(1).unwrap().split(',').nth(2).unwrap()[..10];
    weir.write("wrong.csv", format!("start,end\n{start}T23:00Z,{start}T23:30Z\n"));
    assert!(weir.ok(&["score", "leaks", "wrong.csv", "--grace", "1m", "--format", "csv"]).contains("\n1,0,,3,"));
}

#[test]
fn alarms_do_not_depend_on_late_rows_or_restarts_and_a_refit_leaves_incidents_out() {
    let [imported, live] = [(); 2].map(|()| simulated(&["--bursts", "4"]));
    std::fs::copy(imported.path("pressures.csv"), live.path("pressures.csv")).unwrap();
    [&imported, &live].iter().for_each(|weir| weir.edit("# refit = \"7d\"", "refit = '12h'"));
    import(&imported);
    let lines: Vec<String> =
        imported.rows("SELECT * FROM pressure ORDER BY time").into_iter().map(|line| line + "\n").collect();
    // Some rows of the training, and of later days, come last.
    let is_late = |at: usize| at % 1500 == 700;
    for (round, part) in lines.iter().enumerate().collect::<Vec<_>>().chunks(2100).enumerate() {
        let server = live.start();
        server.send(part.iter().filter(|(at, _)| !is_late(*at)).map(|(_, line)| line.as_str()).collect::<String>());
        if round % 2 == 0 {
            server.stop();
        }
    }
    live.import(
        "pressure",
        lines.iter().enumerate().filter(|(at, _)| is_late(*at)).map(|(_, line)| line.as_str()).collect::<String>(),
    );
    live.assert_verified();
    for table in ["leaks", "leaks_incidents", "extent", "extent_global"] {
        let [a, b] =
            [&imported, &live].map(|weir| weir.rows(&format!("SELECT * EXCLUDE (layer) FROM {table} ORDER BY 1, 2")));
        assert!(a == b && a.len() >= 6, "{table}");
    }
    assert!(imported.ok(&["score", "leaks", "events.csv", "--format", "csv"]).contains("\n4,4,"));
    // Only a refit makes the later predictions differ.
    let last = "SELECT expected FROM leaks ORDER BY time DESC, node LIMIT 1";
    live.edit("refit = '12h'", "");
    assert_ne!(live.rows(last), imported.rows(last));
}

/// Sensor `a` drops by a metre on the fifth day, for good.
fn lasting_change(settings: &str) -> Weir {
    let view = "[views.leaks]\nkind = 'anomaly'\ninput = 'gps'\nvalue = 'speed'\ninterval = '30m'\ntraining = '3d'";
    let weir = Weir::new(&format!("{GPS}{view}\n{settings}"));
    let reading = |at: i64| {
        let (step, sensor) = (at / 4, at % 4);
        let value =
            (step as f64 / 7.0).sin() + (at as f64).powi(2).sin() / 30.0 - f64::from(sensor == 0 && step >= 4 * 48);
        format!("{},{},0,0,{value}\n", ["a", "b", "c", "d"][sensor as usize], T0 + 1800 * step)
    };
    weir.import("gps", (0..4 * 48 * 12).map(reading).collect::<String>());
    weir
}

#[test]
fn a_lasting_change_is_never_learned_unless_training_is_started_anew() {
    let incidents = "SELECT node, to_char(start_time, 'DD'), end_time IS NULL FROM leaks_incidents";
    let refitted = lasting_change("refit = '1d'");
    assert_eq!(refitted.rows(incidents), ["a,17,true"]);
    assert_eq!(refitted.rows("SELECT alarm FROM leaks WHERE node = 'a' ORDER BY time DESC LIMIT 1"), ["true"]);

    let retrained = lasting_change("retrain = [2023-11-19]");
    assert_eq!(retrained.rows(incidents), ["a,17,false"]);
    assert_eq!(
        retrained.rows("SELECT DISTINCT status, alarm FROM leaks WHERE time >= '2023-11-19' ORDER BY 1"),
        ["ok,false", "training,"]
    );
    retrained.assert_verified();
}

/// Junctions `a` to `h` in a line. The pipe from `d` to `e` has `status`.
fn line_of_pipes(status: &str) -> String {
    let pipes = ('a'..'h')
        .zip('b'..)
        .map(|(from, to)| format!("{from}{to} {from} {to} 100 1 1 0 {}\n", if from == 'd' { status } else { "Open" }));
    format!(
        "[JUNCTIONS]\n{}[PIPES]\n{}",
        ('a'..='h').map(|id| format!("{id}\n")).collect::<String>(),
        pipes.collect::<String>()
    )
}

#[test]
fn sparse_sensors_meet_in_the_interval_and_a_changed_network_is_picked_up_while_serving() {
    let view = "[views.near]\nkind = 'lisa'\ninput = 'gps'\nvalue = 'speed'\ninterval = '1m'\nneighbours = { file = 'net.inp', nearest = 1 }";
    let weir = Weir::new(&format!("{GPS}{view}"));
    weir.write("net.inp", line_of_pipes("Open"));
    let server = weir.start();
    let minute = |minute: i64, sensors: &[(&str, i64)]| {
        sensors.iter().map(|(id, value)| fix(id, T0 + 60 * minute + value, 0, *value)).collect::<String>()
    };
    server.send(
        minute(0, &[("a", 0), ("d", 10), ("e", 20), ("h", 50)])
            + &minute(1, &[("d", 10), ("e", 20), ("x", 30)])
            + &minute(2, &[("a", 1)]),
    );
    let lags = || {
        weir.rows(&format!(
            "SELECT node, lag, status FROM near WHERE to_unixtime(time) < {T0} + 120 ORDER BY time, node"
        ))
    };
    let second = ["a,,no_data", "d,5.0,ok", "e,-5.0,ok", "h,,no_data", "x,,unmatched"];
    assert_eq!(lags(), [&["a,-10.0,ok", "d,0.0,ok", "e,-10.0,ok", "h,0.0,ok"][..], &second].concat());
    eventually("the advice", || weir.count("weir_views WHERE advice LIKE '%lacks \"x\"%'") == 1);

    weir.write("net.inp", "[PIPES]\nbroken");
    eventually("the refusal", || server.log.lock().unwrap().contains("a changed file is not used"));
    assert_eq!(lags()[4..], second);
    weir.write("net.inp", line_of_pipes("Closed"));
    eventually("the new network", || lags().get(1..3).is_some_and(|lags| lags == ["d,-20.0,ok", "e,30.0,ok"]));
    server.send(minute(3, &[("a", 1)]));
    weir.assert_verified();
    drop(server);
    assert_eq!((weir.count("(SELECT DISTINCT definition FROM near)"), weir.count("near WHERE node = 'a'")), (1, 4));
}

#[test]
fn the_water_demo_finds_its_burst_and_its_broken_sensors() {
    let shown = Weir::new("").ok(&["demo", "water", "--days", "4", "--once"]);
    let count = |word: &str| shown.split("The last closed").next().unwrap().matches(word).count();
    assert!(count("| anomaly ") >= 1 && ["| flat ", "| silent "].map(count) == [1; 2], "{shown}");
}
