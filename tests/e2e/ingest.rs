//! Every transport: each record is stored, counted as a repeat, or kept as a reject.

use std::io::{BufRead, BufReader, Write};

use rumqttc::QoS;
use serde_json::json;

use crate::harness::*;

fn mixed(transport: &str) -> String {
    [fix(transport, T0, 0, 10), "broken,line\n".into(), fix(transport, T0, 0, 10), fix(transport, T0, 0, 11)].concat()
}

#[test]
fn every_transport_accounts_for_every_record_before_it_acknowledges() {
    let weir = Weir::new(&format!("{GPS}{DEVICES}"));
    let server = weir.start();
    assert_eq!(server.send(mixed("tcp")), "ok stored=2 repeats=1 filtered=0 rejected=1");
    assert_eq!(weir.import("gps", mixed("file")), "stored=2 repeats=1 filtered=0 rejected=1");
    let counts = server.post_csv(&mixed("http")).ok();
    assert_eq!(["stored", "repeats", "filtered", "rejected"].map(|outcome| counts[outcome].clone()), [2, 1, 0, 1]);
    for (name, qos) in [("qos1", QoS::AtLeastOnce), ("qos2", QoS::ExactlyOnce)] {
        assert!(publish(&server.sources["devices"], None, qos, vec![mixed(name).into()]));
    }
    drop(server);

    assert_eq!(
        weir.rows("SELECT vehicle, sum(speed) FROM gps GROUP BY 1 ORDER BY 1"),
        ["file,21.0", "http,21.0", "qos1,21.0", "qos2,21.0", "tcp,21.0"]
    );
    let rejects = weir.rows("SELECT source FROM rejects WHERE payload = 'broken,line' AND stream = 'gps' AND reason LIKE '%2 fields%' ORDER BY 1");
    assert_eq!(rejects, ["devices", "devices", "fleet", "http", "import"]);
    assert_eq!(weir.import("gps", mixed("tcp")), "stored=0 repeats=3 filtered=0 rejected=1");
}

#[test]
fn rows_are_repeats_only_when_equal_in_every_column() {
    let weir = Weir::new(GPS);
    let rows = format!("a,{T0},,0,1\na,{T0},0,,1\na,{T0},,0,1\na,{T0},,-0.0,1\nb,{T0},,0,1\n");
    assert_eq!(weir.import("gps", &rows), "stored=3 repeats=2 filtered=0 rejected=0");
    weir.edit("lateness", "repeats = 'keep'\nlateness");
    assert_eq!(weir.import("gps", &rows), "stored=5 repeats=0 filtered=0 rejected=0");
}

#[test]
fn a_stream_without_an_event_time_is_stamped_on_arrival() {
    let weir = Weir::new("[streams.taps]\ncolumns = ['door text', 'open boolean', 'people bigint']");
    assert_eq!(weir.import("taps", "a,true,3\na,true,3\n"), "stored=2 repeats=0 filtered=0 rejected=0");
    assert_eq!(weir.count("taps WHERE open AND people = 3 AND time BETWEEN now() - INTERVAL '1 hour' AND now()"), 2);
}

#[test]
fn json_bodies_hold_one_record_or_many() {
    let weir = Weir::new(GPS);
    let server = weir.start();
    let record = |vehicle| json!({"vehicle": vehicle, "time": "2023-11-13T02:00:00+02:00", "speed": 5, "more": [1]});
    for (media_type, body, stored) in [
        ("application/json", format!("{:#}", record(1)), 1),
        ("application/json; charset=utf-8", format!("{:#}", json!([record(2), record(3)])), 2),
        ("application/x-ndjson", format!("{}\n{}", record(4), record(5)), 2),
    ] {
        assert_eq!(server.post("/v1/streams/gps", body).header("content-type", media_type).ok()["stored"], stored);
    }
    assert_eq!(weir.rows("SELECT DISTINCT time, lat, speed FROM gps"), ["2023-11-13T00:00:00Z,,5.0"]);
    server.post("/v1/streams/gps", "x").refused(415, "Content-Type");
    assert_eq!(server.sql("\u{feff}{\"query\": \"SELECT 1 AS one\"}").ok(), json!([{"one": 1}]));
    server.get("/v1/streams/gps").refused(400, "POST /v1/sql");
    server.post("/v1/sql", "SELECT * FROM gps WHERE time > '13/11/2023'").refused(400, "invalid timestamp");
    server.post("/v1/streams/nope", "x").refused(404, "no stream `nope`");
    server.post_csv("vehicle,time,lat,lon\na,1,2,3\n").refused(400, "lacks `speed`");
}

#[test]
fn an_import_that_lacks_a_column_stores_nothing() {
    let weir = Weir::new(GPS);
    weir.write("good.csv", fix("a", T0, 0, 1));
    weir.write("bad.csv", "vehicle,time,latitude,longitude,speed\na,1,2,3,4\n");
    weir.fails(&["import", "gps", "good.csv", "bad.csv"], "bad.csv: the header lacks `lat`, `lon`");
    assert_eq!(weir.count("gps") + weir.count("rejects"), 0);
}

#[test]
fn an_export_from_a_spreadsheet_is_read_once_its_date_order_is_stated() {
    let weir = Weir::new(&format!("timezone = 'Europe/Helsinki'\n{GPS}"));
    let text = "\u{feff}Fleet export\r\n\r\nSpeed;Lon;Lat;Time;Vehicle\r\n12,5;24,9;60,1;02.03.2023 9:00;Ä1\r\n";
    weir.write("export.csv", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    weir.fails(&["import", "gps", "export.csv"], "--time-format");
    weir.ok(&["import", "gps", "export.csv", "--time-format", "%d.%m.%Y %H:%M"]);
    assert_eq!(weir.rows("SELECT * FROM gps"), ["Ä1,2023-03-02T07:00:00Z,60.1,24.9,12.5"]);
}

#[test]
fn oversized_and_binary_input_is_kept_and_blocks_nothing() {
    let weir = Weir::new(&format!("{GPS}{DEVICES}"));
    let server = weir.start();
    let lines = [vec![b'x'; 3 << 20], b"\n\xff\xfe,1,2,3,4\n".into(), fix("a", T0, 0, 1).into()].concat();
    assert_eq!(server.send(lines), "ok stored=1 repeats=0 filtered=0 rejected=2");
    assert!(publish(
        &server.sources["devices"],
        None,
        QoS::AtLeastOnce,
        vec![vec![b'y'; 17 << 20], fix("b", T0, 0, 1).into()]
    ));
    assert_eq!(weir.count("gps"), 2);
    assert_eq!(weir.count("rejects WHERE reason LIKE '%limit of 1% MiB%' AND length(payload) > 1000000"), 2);
    assert_eq!(weir.rows("SELECT bytes FROM rejects WHERE bytes IS NOT NULL"), ["fffe2c312c322c332c34"]);
}

#[test]
fn a_stop_keeps_what_was_sent_and_rejects_half_a_record() {
    let weir = Weir::new(&GPS.replace("format = \"csv\"", "format = 'csv'\nacks = true"));
    let server = weir.start();
    let mut connection = server.connect("fleet");
    connection.write_all(fix("a", T0, 0, 1).as_bytes()).unwrap();
    let ack = BufReader::new(&connection).lines().next().unwrap().unwrap();
    assert_eq!(ack, "ack stored=1 repeats=0 filtered=0 rejected=0");
    write!(connection, "{}c,{T0},0.5,0.5,1", fix("b", T0, 0, 1)).unwrap();
    server.stop();
    assert_eq!(weir.rows("SELECT vehicle FROM gps ORDER BY 1"), ["a", "b"]);
    assert_eq!(weir.count("rejects WHERE reason LIKE '%cut within%'"), 1);
}

#[test]
fn mistakes_in_the_configuration_are_named() {
    for (old, new, cause) in [
        ("lateness", "latenes", "did you mean `lateness`?"),
        ("min_vehicles", "min_vehicle", "| min_vehicle = 1"),
        ("speed_unit = \"km/h\"", "", "needs a `speed_unit`"),
        ("\"lat double\"", "\"latitude double\"", "set `lat` to one of: latitude, lon, speed"),
        ("input = \"gps\"", "input = \"hotspots\"", "is not a stream"),
        ("stream = \"gps\"", "stream = \"gsp\"", "no stream `gsp`"),
        ("id = \"name\"", "id = \"nimi\"", "its properties are"),
        ("views.hotspots", "views.gps", "two tables would be named `gps`"),
        ("views.hotspots", "views.\"../x\"", "cannot name a table"),
    ] {
        let weir = Weir::new(&city());
        assert!(weir.ok(&["check"]).starts_with("ok"));
        weir.edit(old, new);
        weir.fails(&["check"], cause);
    }
}

#[test]
fn a_wide_table_gives_one_row_per_filled_cell() {
    let weir = Weir::new(&format!(
        "{GPS}\n[streams.heads]\ncolumns = ['at timestamp', 'metres double', 'node text']\nkey = 'node'\ntime = 'at'"
    ));
    weir.write(
        "wide.csv",
        "Pressures;;\nTimestamp;n1;n2\n2023-01-01 00:00;1,5;2\n;;\n2023-01-01 00:05;;oops\nnever;3;4\n",
    );
    assert_eq!(weir.ok(&["import", "heads", "wide.csv", "--wide"]), "stored=2 repeats=0 filtered=0 rejected=3\n");
    assert_eq!(
        weir.rows("SELECT * FROM heads ORDER BY node"),
        ["2023-01-01T00:00:00Z,1.5,n1", "2023-01-01T00:00:00Z,2.0,n2"]
    );
    assert_eq!(weir.count("rejects WHERE payload IN ('n2;2023-01-01 00:05;oops', 'never;3;4')"), 2);
    weir.fails(&["import", "gps", "wide.csv", "--wide"], "three columns");
    weir.write("wide.csv", "Site,North,South\nTime,n1,n2\n2023-01-01,1,2\n");
    weir.fails(&["import", "heads", "wide.csv", "--wide"], "has a second");
    // The first column is a detector, and not the time.
    weir.write("wide.csv", "773869,767541\n64.3,67.6\n");
    weir.fails(&["import", "heads", "wide.csv", "--wide"], "is the time");
}
