//! Each spatial statistic as a view, a command and a SQL function.

use serde_json::Value;

use crate::harness::*;

const LINKS: &str = "from,to,weight\na,b,1\nb,c,2\nc,d,1\nd,e,3\ne,f,1\nf,a,1\nb,e,0.5\n";

fn with_view(settings: &str) -> Weir {
    let view = "[views.map]\nkind = 'lisa'\ninput = 'gps'\ninterval = '1m'\nneighbours = { file = 'links.csv' }";
    let weir = Weir::new(&format!("{GPS}{view}\n{settings}"));
    weir.write("links.csv", LINKS);
    let rows = ["a,3,9", "b,1,8", "c,4,1", "d,1,2", "e,5,4", "f,9,7"].map(|row| format!("{row},0,{T0}\n")).concat();
    weir.import("gps", format!("vehicle,lat,speed,lon,time\n{rows}"));
    weir
}

fn command(weir: &Weir, options: &[&str]) -> Vec<Value> {
    let common = [
        "lisa",
        "--weights",
        "links.csv",
        "--values",
        "input",
        "--id",
        "vehicle",
        "--column",
        "speed",
        "--format",
        "json",
    ];
    serde_json::from_str(&weir.ok(&[&common, options].concat())).unwrap()
}

#[test]
fn a_view_the_command_and_sql_agree_on_every_statistic() {
    for (statistic, function, column) in [
        ("moran", "local_moran(vehicle, speed", "i"),
        ("geary", "local_geary(vehicle, speed", "c"),
        ("g", "local_g(vehicle, speed", "g"),
        ("g_star", "local_g_star(vehicle, speed", "g"),
        ("bivariate", "local_moran_bivariate(vehicle, speed, lat", "i"),
    ] {
        let (setting, option): (_, &[&str]) =
            if statistic == "bivariate" { ("against = 'lat'", &["--against", "lat"]) } else { ("", &[]) };
        let weir = with_view(&format!(
            "value = 'speed'\nstatistic = '{statistic}'\nscaling = 'n-1'\none_sided = true\n{setting}"
        ));
        let printed = command(
            &weir,
            &[&["--statistic", statistic, "--scaling", "n-1", "--one-sided", "--seed", "7"], option].concat(),
        );
        let called = weir.json(&format!("SELECT vehicle, {function}, 'map', 'scaling=n-1, one_sided, seed=7') OVER (PARTITION BY time) AS s FROM gps ORDER BY 1"));
        let viewed = weir.json("SELECT * FROM map ORDER BY node");
        assert_eq!((printed.len(), called.len(), viewed.len()), (6, 6, 6));
        for ((mut printed, called), viewed) in printed.into_iter().zip(called).zip(viewed) {
            // A view seeds its own draws.
            assert!(
                viewed[column].is_f64()
                    && viewed[column] == printed[column]
                    && (viewed["p"].as_f64().unwrap() - printed["p"].as_f64().unwrap()).abs() < 0.03
            );
            assert_eq!(printed.as_object_mut().unwrap().remove("node"), Some(called["vehicle"].clone()));
            assert_eq!(printed, called["s"], "{statistic}");
        }
    }
}

#[test]
fn an_unmatched_id_changes_no_statistic_in_a_view_the_command_or_sql() {
    let statistics = [
        ("moran", "local_moran(vehicle, speed"),
        ("geary", "local_geary(vehicle, speed"),
        ("g", "local_g(vehicle, speed"),
        ("g_star", "local_g_star(vehicle, speed"),
        ("bivariate", "local_moran_bivariate(vehicle, speed, lat"),
    ];
    let mut settings = String::from("value = 'speed'\n");
    for (statistic, _) in statistics {
        let against = if statistic == "bivariate" { "against = 'lat'" } else { "" };
        settings += &format!(
            "[views.{statistic}]\nkind = 'lisa'\ninput = 'gps'\ninterval = '1m'\nvalue = 'speed'\n\
             statistic = '{statistic}'\nneighbours = {{ file = 'links.csv' }}\n{against}\n"
        );
    }
    let weir = with_view(&settings);
    let compute_all = || {
        let mut rows = command(&weir, &["--global"]);
        rows.extend(weir.json("SELECT * EXCLUDE (layer) FROM map_global ORDER BY statistic"));
        let globals =
            ["g", "geary", "moran"].map(|name| format!("global_{name}(vehicle, speed, 'map') OVER () AS {name}"));
        rows.extend(weir.json(&format!("SELECT {} FROM gps LIMIT 1", globals.join(", "))));
        for (statistic, call) in statistics {
            let against: &[&str] = if statistic == "bivariate" { &["--against", "lat"] } else { &[] };
            rows.extend(command(&weir, &[&["--statistic", statistic], against].concat()));
            rows.extend(weir.json(&format!("SELECT * EXCLUDE (layer) FROM {statistic} ORDER BY node")));
            let results = weir.json(&format!("SELECT {call}, 'map') OVER () AS result FROM gps ORDER BY vehicle"));
            rows.extend(results.iter().map(|row| row["result"].clone()));
        }
        rows
    };
    let expected = compute_all();
    weir.import("gps", std::fs::read_to_string(weir.path("input")).unwrap() + &format!("Total,23,31,0,{T0}\n"));
    let (unmatched, matched): (Vec<_>, Vec<_>) =
        compute_all().into_iter().partition(|row| row["status"] == "unmatched");
    assert_eq!(matched, expected);
    assert_eq!(unmatched.len(), 3 * statistics.len());
    assert!(unmatched.iter().all(|row| row["value"] == 31.0 && row["p"].is_null()), "{unmatched:?}");
    weir.assert_verified();
}

#[test]
fn several_parameters_share_a_view_with_their_global_statistics() {
    let weir = with_view("value = ['speed', 'lon', 'lat']");
    weir.assert_verified();
    assert_eq!(
        weir.rows("SELECT parameter, status, count(*) FROM map GROUP BY 1, 2 ORDER BY 1"),
        ["lat,ok,6", "lon,constant,6", "speed,ok,6"]
    );
    let viewed = weir.json("SELECT * EXCLUDE (time, layer, definition) FROM map_global WHERE parameter <> 'lon' ORDER BY parameter DESC, statistic");
    assert_eq!(viewed, command(&weir, &["--column", "lat", "--global"]));
    for (at, name) in ["g", "geary", "moran"].into_iter().enumerate() {
        let called = weir.json(&format!(
            "SELECT s['z'] AS z FROM (SELECT global_{name}(vehicle, speed, 'map') OVER () AS s FROM gps) LIMIT 1"
        ));
        assert!(called[0]["z"].is_f64() && called[0]["z"] == viewed[at]["z"]);
    }
}

#[test]
fn sql_takes_neighbours_from_the_query_and_only_views_that_the_caller_may_read() {
    let weir =
        with_view("value = 'speed'\n[tokens.narrow]\nsecret = { env = 'TOKEN' }\nscope = 'read'\ntables = ['gps']")
            .with_env("TOKEN", "0123456789abcdef");
    let line = "(VALUES (1, 0, [2]), (2, 3, [1, 3]), (3, 9, [2, 4]), (4, NULL, NULL)) t(id, x, near)";
    let rows = weir.rows(&format!("SELECT id, round(s['lag'], 9), s['status'] FROM (SELECT id, local_moran(id, x, near) OVER () AS s FROM {line}) ORDER BY 1"));
    assert_eq!(rows, ["1,-1.0,ok", "2,0.5,ok", "3,-1.0,ok", "4,,no_data"]);
    for (arguments, cause) in [
        ("'gps'", "no view 'gps'"),
        ("'map', 'permutatons=9'", "unknown field"),
        ("'map', 'permutations=0'", "from 1 to"),
    ] {
        weir.fails(&["sql", &format!("SELECT local_g(vehicle, speed, {arguments}) OVER () FROM gps")], cause);
    }
    weir.start()
        .sql("SELECT local_g(vehicle, speed, 'map') OVER () FROM gps")
        .bearer_auth("0123456789abcdef")
        .refused(400, "no view 'map'");
}

#[test]
fn files_that_could_be_misread_are_read_right_or_refused() {
    let weir = Weir::new("");
    let place = |at: i32| (f64::from(at % 5) + f64::from(at * at % 7) / 9.0, f64::from(at / 5) * 1.1);
    let rows =
        (1..=25).rev().map(|at| format!("{},{at},{},{},{},a;b\n", at * 7 % 25 + 1, place(at).0, place(at).1, at * at));
    weir.write("places.csv", format!("id,POLY,x,y,v,note\n{}", rows.collect::<String>()));
    let links = (1..=25).flat_map(|from| (1..=25).map(move |to| (from, to))).filter_map(|(from, to)| {
        let distance = (place(from).0 - place(to).0).hypot(place(from).1 - place(to).1);
        (from != to && distance <= 2.0).then(|| format!("{from} {to} {distance}\n"))
    });
    weir.write("w.gwt", format!("0 25 places POLY\n{}", links.collect::<String>()));
    let lisa = |more: &[&'static str]| {
        [&["lisa", "--values", "places.csv", "--column", "v", "--global", "--weights"], more].concat()
    };
    weir.fails(&lisa(&["w.gwt", "--id", "POLY"]), "looks like distances");
    weir.fails(&lisa(&["w.gwt", "--binary"]), "add --id POLY");
    let binary = weir.ok(&lisa(&["w.gwt", "--binary", "--id", "POLY"]));
    assert_eq!(binary, weir.ok(&lisa(&["places.csv", "--within", "2", "--id", "POLY"])));
    assert_ne!(binary, weir.ok(&lisa(&["w.gwt", "--binary=false", "--id", "POLY"])));

    weir.write("pipes.csv", "from,to,Length (m)\na,b,\"1,200\"\nb,c,3\n");
    weir.fails(&["network", "pipes.csv"], "decimals or thousands");
    weir.write("ansi.inp", b"[TITLE]\nR\xe9seau\n[JUNCTIONS]\na\nb\n[PIPES]\n1 a b 5\n");
    assert!(weir.ok(&["network", "ansi.inp"]).contains("linked_pairs=1"));
}
