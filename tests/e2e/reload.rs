//! Changing a running server.

use std::io::Write;
use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

#[test]
fn definitions_change_while_rows_flow_and_outlast_a_restart() {
    let weir = Weir::new(&format!("# kept\n{GPS}"));
    let server = weir.start();
    let (mut connection, mut minute) = (server.connect("fleet"), 0);
    let mut drive = || {
        minute += 1;
        connection
            .write_all(
                (0..4).map(|area| fix(area, T0 + 60 * minute, area, 20 + area * minute)).collect::<String>().as_bytes(),
            )
            .unwrap();
    };
    let traffic = |reference: u8| json!({"kind": "traffic", "input": "gps", "interval": "1m", "areas": {"file": "areas.geojson", "id": "name"}, "speed_unit": "km/h", "reference": reference, "min_vehicles": 1});
    let levels = "columns = ['well text', 'time timestamp']\nkey = 'well'\ntime = 'time'";
    for (path, body, changed) in [
        ("views/traffic", traffic(40).to_string(), &["views.traffic"][..]),
        ("views/near", "kind = 'lisa'\ninput = 'traffic'\nvalue = 'indicator'".into(), &["views.near"]),
        ("streams/levels", levels.into(), &["streams.levels"]),
        ("sources/wells", "stream = 'levels'\nlisten = 'tcp://127.0.0.1:0'\nformat = 'csv'".into(), &["sources.wells"]),
        ("views/traffic", traffic(20).to_string(), &["views.near", "views.traffic"]),
        (
            "views/near",
            "kind = 'lisa'\ninput = 'traffic'\nvalue = 'indicator'\nstatistic = 'g'".into(),
            &["views.near"],
        ),
        (
            "streams/gps",
            GPS.split("[streams.gps]").nth(1).unwrap().split("[sources").next().unwrap().to_owned()
                + "retention = '9000d'",
            &["streams.gps"],
        ),
        ("jobs/count", "kind = 'sql'\nquery = 'SELECT count(*) AS n FROM levels'".into(), &["jobs.count"]),
    ] {
        drive();
        assert_eq!(server.put(&format!("/v1/{path}"), body).ok()["changed"], json!(changed));
        drive();
    }
    assert_eq!(finish(connection), "ok stored=64 repeats=0 filtered=0 rejected=0");
    weir.assert_verified();
    assert_eq!(
        weir.rows("SELECT count(*), max(reference_speed), count(DISTINCT definition) FROM traffic"),
        ["64,20.0,1"]
    );
    assert_eq!(weir.count("near WHERE g > 0 AND layer <> 'open'"), 60);

    let post = |lines: &'static str| server.post("/v1/streams/levels", lines).header("content-type", "text/csv").ok();
    post("a,1700000000\n");
    let wider = server.put("/v1/streams/levels", levels.replace("timestamp'", "timestamp', 'depth double'")).ok();
    assert_eq!(wider["changed"], json!(["sources.wells", "streams.levels"]));
    assert_eq!(post("a,1700000000,\na,1700000001,2\n")["repeats"], 1);
    assert_eq!(server.post("/v1/jobs/count/run", "").ok()["rows"], 1);
    server.delete("/v1/views/near").ok();
    let names = |server: &Server, group: &str| {
        Vec::from_iter(
            server
                .get(&format!("/v1/{group}"))
                .ok()
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["name"].as_str().unwrap().to_owned()),
        )
        .join(" ")
    };
    let all = |server: &Server| ["streams", "sources", "views", "jobs"].map(|group| names(server, group));
    assert_eq!(all(&server), ["gps levels", "fleet wells", "traffic", "count"]);
    assert_eq!(server.get("/v1/views").ok()[0]["settings"], traffic(20));
    drop(server);
    assert_eq!(all(&weir.start()), ["gps levels", "fleet wells", "traffic", "count"]);
    assert!(std::fs::read_to_string(weir.path("weir.toml")).unwrap().starts_with("# kept"));
    assert_eq!(weir.rows("SELECT depth FROM levels ORDER BY time").join(" "), "\"\" 2.0");
    weir.assert_verified();
}

#[test]
fn a_bad_change_is_refused_whole_and_the_old_one_keeps_running() {
    let weir = Weir::new(&city()).with_env("SECRET", "0123456789abcdef");
    let (server, taken) = (weir.start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (outside, before) = (Weir::new(""), std::fs::read(weir.path("weir.toml")).unwrap());
    outside.write("query.sql", "SELECT 1");
    server.send(fix("a", T0, 0, 20));
    let stream = |columns: &str| {
        format!("key = 'vehicle'\ntime = 'time'\ncolumns = ['vehicle text', 'time timestamp', {columns}]")
    };
    for (path, body, cause) in [
        ("views/traffic", "kind = 'traffic'\ninput = 'nothing'".into(), "not a stream"),
        ("views/Bad", "kind = 'lisa'".into(), "cannot name a table"),
        ("views/other", "{".into(), "not a JSON object or TOML"),
        ("streams/gps", stream("'lat double', 'lon double', 'speed bigint'"), "would change"),
        ("streams/gps", stream("'lon double', 'lat double', 'speed double'"), "only at the end"),
        ("sources/fleet", format!("stream = 'gps'\nformat = 'csv'\nlisten = 'tcp://{}'", taken.local_addr().unwrap()), "cannot listen"),
        ("sources/leak", "stream = 'gps'\nformat = 'csv'\nconnect = 'mqtt://127.0.0.1:1'\ntopic = 'a'\npassword = { env = 'SECRET' }".into(), "a secret"),
        ("jobs/own", "kind = 'command'\ncommand = ['true']".into(), "a program"),
        ("jobs/own", format!("kind = 'sql'\nfile = {:?}", outside.path("query.sql")), "a data file"),
        ("jobs/own", "kind = 'sql'\nfile = 'data/contact.json'".into(), "a data file"),
    ] {
        server.put(&format!("/v1/{path}"), body).refused(422, cause);
    }
    server.delete("/v1/views/traffic").refused(422, "hotspots");
    assert_eq!(std::fs::read(weir.path("weir.toml")).unwrap(), before);

    weir.edit("reference = 40.0", "reference = 10.0");
    server.delete("/v1/views/hotspots").refused(422, "reload it first");
    weir.edit("[http]", "[query]\nconcurrency = 1\n[http]");
    weir.fails(&["reload"], "`query` takes a restart");
    server.send(fix("a", T0 + 60, 0, 20));
    let indicator = || weir.rows("SELECT max(indicator) FROM traffic");
    assert_eq!(indicator(), ["0.5"]);
    weir.edit("[query]\nconcurrency = 1\n", "");
    server.process.signal(Signal::HUP);
    eventually("the new reference", || indicator() == ["2.0"]);
    assert_eq!(weir.ok(&["reload"]).trim(), "nothing has changed");
    server.stop();
    weir.fails(&["reload"], "no server is running");
}
