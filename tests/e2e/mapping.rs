//! Columns from other names, nested members, topics, constants, file names, look-ups and SQL.

use rumqttc::QoS;

use crate::harness::*;

const FIELDS: &str = r#"
[sources.devices]
stream = "gps"
listen = "mqtt://127.0.0.1:0"
format = "json"

[sources.devices.fields]
vehicle = { topic = 1 }
time = "fix.at"
lat = "fix.position.y"
lon = { value = "24.5" }
speed = { from = "fix.mps", scale = 3.6, null = ["-1"] }

[sources.exports]
stream = "gps"
format = "csv"
time_format = "%d/%m/%Y %H:%M"
fields = { vehicle = { file = true }, time = "When", lat = "Northing", lon = "Easting" }
"#;

#[test]
fn messages_are_mapped_from_topic_paths_and_constants() {
    let weir = Weir::new(&format!("{GPS}{FIELDS}"));
    let server = weir.start();
    let message =
        |mps: &str| format!(r#"{{"lat":9,"fix":{{"at":{T0},"mps":{mps},"position":{{"x":1,"y":60}}}}}}"#).into_bytes();
    let flat = format!(r#"{{"fix":{{"position":null,"at":{T0}}}}}"#).into_bytes();
    let messages = vec![
        ("bus/a", message("10")),
        ("bus/b", message("5")),
        ("bus/c", message("-1.0")),
        ("bus/d", flat),
        ("bus", message("1")),
    ];
    assert!(publish_on(&server.sources["devices"], None, QoS::AtLeastOnce, messages));
    let rows = weir.rows("SELECT vehicle, lat, lon, speed FROM gps ORDER BY 1");
    assert_eq!(rows, ["a,60.0,24.5,36.0", "b,60.0,24.5,18.0", "c,60.0,24.5,", "d,,24.5,"]);
    assert_eq!(weir.rows("SELECT reason FROM rejects"), ["`vehicle` is missing"]);
}

#[test]
fn an_import_takes_a_sources_mapping_and_gzip() {
    let weir = Weir::new(&format!("{GPS}{FIELDS}"));
    weir.write("tram7.csv.gz", gzip("easting,northing,speed,when\n24,60,5,02/03/2023 09:00\n"));
    weir.ok(&["import", "gps", "tram7.csv.gz", "--source", "exports"]);
    assert_eq!(weir.rows("SELECT * FROM gps"), ["tram7,2023-03-02T09:00:00Z,60.0,24.0,5.0"]);
    weir.fails(&["import", "gps", "tram7.csv.gz", "--source", "devices"], "its source reads topics");
}

#[test]
fn rules_that_cannot_work_are_named() {
    for (old, new, cause) in [
        ("scale", "scal", "did you mean `scale`?"),
        ("lat = \"fix", "latitude = \"fix", "`latitude` is not a column"),
        ("{ topic = 1 }", "{ topic = 1, value = 'a' }", "only one of"),
        ("{ topic = 1 }", "{ file = true }", "is for imports, or connects"),
        ("mqtt://", "tcp://", "listeners have one"),
        ("fix.position.y", "fix", "two columns are read from `fix`"),
        ("Easting", "northing", "two columns are read from `northing`"),
    ] {
        Weir::new(&format!("{GPS}{}", FIELDS.replace(old, new))).fails(&["check"], cause);
    }
}

const REFINED: &str = r#"
filter = "kind <> 'test' AND CAST(level AS INT) > 0"
lookup = { file = "stations.csv", on = "vehicle", key = "id" }

[sources.fleet.fields]
kind = { type = "text" }
level = { type = "text" }
day = { type = "text" }
time = { type = "text", from = "clock", sql = "day || ' ' || time" }
lat = { lookup = "North" }
lon = { lookup = "East", scale = 0.5 }
speed = { sql = "60 / (CAST(level AS INT) - 9)" }
"#;

#[test]
fn a_record_is_looked_up_filtered_and_computed_and_one_that_fails_costs_only_itself() {
    let weir = Weir::new(&format!("timezone = 'Europe/Helsinki'\n{GPS}{REFINED}"));
    weir.write("stations.csv", "\u{feff}Stations;;\r\nID ;North;East\r\na;60,5;50\r\nb;61;52\r\n");
    let lines = [
        "vehicle,kind,level,day,clock",
        "a,bus,10,2023-10-29,02:30",
        "a,bus,9,2023-11-13,02:00",
        "a,bus,high,2023-11-13,02:00",
        ",test,1,,",
        "a,bus,0,2023-11-13,02:00",
        "a,bus,11,2999-01-01,00:00",
        "a,bus,11,,00:00",
        "z,bus,11,2023-11-13,02:00",
    ];
    assert_eq!(weir.start().send(lines.join("\n")), "ok stored=2 repeats=0 filtered=2 rejected=4");
    assert_eq!(
        weir.rows("SELECT * FROM gps ORDER BY 1"),
        ["a,2023-10-28T23:30:00Z,60.5,25.0,60.0", "z,2023-11-13T00:00:00Z,,,30.0"]
    );
    weir.write("again.csv", lines.join("\n"));
    let said = weir.command(&["check", "--sample", "again.csv", "--source", "fleet"]).output().unwrap().stderr;
    assert!(
        String::from_utf8(said)
            .unwrap()
            .contains("1 rows have nulls, as the look-up table lacks this `vehicle` (found \"z\"")
    );
    for (line, cause) in
        [(2, "`sql` of `speed` fails"), (3, "`filter` fails"), (6, "a day ahead"), (7, "`time` is missing")]
    {
        assert_eq!(
            weir.count(&format!("rejects WHERE payload = '{}' AND reason LIKE '%{cause}%'", lines[line])),
            1,
            "{cause}"
        );
    }
}

#[test]
fn sql_and_tables_that_cannot_work_are_named() {
    for (old, new, table, cause) in [
        ("kind <>", "knd <>", "a,1,1", "knd"),
        ("kind <> 'test' AND CAST(level AS INT) > 0", "kind", "a,1,1", "does not fit"),
        ("> 0", "> random()", "a,1,1", "one record"),
        ("> 0", "> 0 AND now() > '2020-01-01'", "a,1,1", "one record"),
        ("60 /", "sum(60) /", "a,1,1", "one record"),
        ("day || ' ' || time\" }", "to_timestamp(day, '%d')\" }", "a,1,1", "strftime"),
        ("North", "Northing", "a,1,1", "lacks `Northing`"),
        ("", "", "a,1,1\na,2,1", "twice"),
        ("", "", "a,1,1\nb,up,1", "is not a number"),
    ] {
        let weir = Weir::new(&format!("timezone = 'CET'\n{GPS}{}", REFINED.replacen(old, new, 1)));
        weir.write("stations.csv", format!("id,north,east\n{table}"));
        weir.fails(&["check"], cause);
    }
}
