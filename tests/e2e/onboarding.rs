//! From a sample to indicators: `init`, `check --sample`, `replay`, and files that are not text.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Int32Array, RecordBatch, StructArray, TimestampSecondArray};

use crate::harness::*;

fn from_sample(name: &str, contents: &str) -> (Weir, String) {
    let weir = Weir::new("");
    weir.write(name, contents);
    weir.fails(&["init", name], "name another with -c");
    std::fs::remove_file(weir.path("weir.toml")).unwrap();
    let said = weir.ok(&["init", name]);
    weir.ok(&["check"]);
    (weir, said)
}

#[test]
fn init_takes_a_spreadsheets_export_to_indicators() {
    let line = |at: i64| {
        let (turn, bus) = (at / 3, at % 3);
        format!(
            "00{bus};13.11.2023;08:{:02}:{:02};60,{:06};24,94;10,0;\"a\"\"]\"\r\n",
            turn / 6,
            turn % 6 * 10,
            170_000 + 899 * turn
        )
    };
    let header = "\u{feff}Fleet export;;;;;;\r\nVehicle ID;Date;Time;Latitude;Longitude;Speed (m/s);No\"te\r\n";
    let (weir, said) = from_sample("it's.csv", &(header.to_owned() + &(0..120).map(line).collect::<String>()));
    assert!(said.contains(r"import gps 'it'\''s.csv'") && said.contains("set `timezone`"), "{said}");
    assert!(weir.ok(&["check", "--sample", "it's.csv"]).contains("rows=120 filtered=0 rejected=1"));
    assert!(!weir.path("data").exists());
    weir.ok(&["import", "gps", "it's.csv"]);
    assert_eq!(
        weir.rows("SELECT min(vehicle_id), min(date), max(latitude) FROM gps"),
        ["000,2023-11-13T08:00:00Z,60.205061"]
    );
    assert_eq!(weir.rows("SELECT sum(events), round(avg(mean_speed)) FROM traffic"), ["120,36.0"]);
}

#[test]
fn init_enables_parked_and_feed_quality_reads_its_stream() {
    // Both lines have a bus `1`, so the key has two columns. The first bus is stationary, and the other moves.
    let format_minute = |minute: i32| {
        let time = format!("2023-11-13T08:{minute:02}:00Z");
        format!("1,A,{time},60.1,24.9\n1,B,{time},60.2{minute:02},24.9\n")
    };
    let sample = format!("vehicle_id,line,recorded,latitude,lng\n{}", (0..10).map(format_minute).collect::<String>());
    let (weir, _) = from_sample("no_speed.csv", &sample);
    weir.ok(&["import", "gps", "no_speed.csv"]);
    assert_eq!(weir.rows("SELECT sum(events) FROM traffic_skipped WHERE reason = 'parked'"), ["5"]);
    assert_eq!(
        weir.rows("FROM feed_quality('gps', '2023-11-13T08:02:00Z', '2023-11-14')"),
        ["2023-11-13,16,2,8,0,16,0"]
    );

    // The unit is unknown, so there is no view.
    let (weir, _) = from_sample("no_view.csv", "imei,gps_time,gps_lat,gps_long,spd\na,2023-11-13T08:00:00Z,0,0,7\n");
    weir.ok(&["import", "gps", "no_view.csv"]);
    assert_eq!(weir.rows("FROM feed_quality('gps')"), ["2023-11-13,1,1,1,1,0,0"]);
}

#[test]
fn init_leaves_open_what_the_sample_cannot_prove() {
    let (weir, said) = from_sample("one.csv", "id,when,lat,lon,speed\na,02/03/2023 09:00,60.1,24.9,7\n");
    assert!(said.contains("choose a `time_format`") && said.contains("set `speed_unit`"), "{said}");
    weir.fails(&["check", "--sample", "one.csv"], r#""%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M""#);
    assert!(weir.ok(&["check"]).contains("views=0"));
}

#[test]
fn init_says_why_it_wrote_no_view() {
    let (_, said) = from_sample("level.csv", "timestamp,value\n2023-11-13 00:00:00,1.5\n2023-11-13 00:05:00,2\n");
    assert!(said.contains("no positions, so there is no view yet"), "{said}");
}

#[test]
fn init_tells_a_thing_from_what_is_named_like_it() {
    let line = |at: i32| {
        format!("{at},d{},2023-11-13 00:00:{at:02},2023-11-13 00:00:{:02},60.1,24.9,50,7,3\n", at % 2, at / 2)
    };
    let header = "id,detector_name,received_at,gps_time,lat,lon,speed_limit,speed,number_of_cars\n";
    let (weir, said) = from_sample("a.csv", &format!("{header}{},,,,,,,,\n", (0..8).map(line).collect::<String>()));
    let config = std::fs::read_to_string(weir.path("weir.toml")).unwrap();
    for expected in
        [r#"key = ["detector_name"]"#, r#"time = "gps_time""#, r#"speed = "speed""#, "number_of_cars double"]
    {
        assert!(config.contains(expected) && said.contains("not `received_at`"), "{expected}: {config}");
    }
    let (weir, _) =
        from_sample("b.csv", "Standort;Datum;Uhrzeit;Wert\nA;13.11.2023;1:05 PM;1\nB;13.11.2023;1:05 PM;2\n");
    weir.ok(&["import", "readings", "b.csv"]);
    assert_eq!(weir.rows("SELECT standort, datum FROM readings WHERE wert = 2"), ["B,2023-11-13T13:05:00Z"]);
    assert!(from_sample("c.csv", "id,date,hour\na,2023-11-13,7\n").1.contains("midnight"));
}

#[test]
fn init_finds_arrays_positions_and_the_files_name() {
    let sample = r#"{"sent": 1699833600, "data": [{"id": "a", "at": {"value": "2023-11-13T00:00:00Z"}, "place": {"coordinates": [24.9, 60.1]}}]}"#;
    let (weir, _) = from_sample("note.json", sample);
    weir.ok(&["import", "gps", "note.json", "--source", "feed"]);
    assert_eq!(weir.rows("SELECT id, coordinates_1, sent FROM gps"), ["a,60.1,1699833600.0"]);

    let (weir, _) = from_sample("pump7.csv", "timestamp,value\n2023-11-13 00:00:00,1\n");
    weir.ok(&["import", "readings", "pump7.csv", "--source", "feed"]);
    assert_eq!(weir.rows("SELECT * FROM readings"), ["pump7,2023-11-13T00:00:00Z,1.0"]);
}

#[test]
fn parquet_gives_the_rows_that_its_csv_would() {
    let weir =
        Weir::new(&format!("timezone = 'Europe/Helsinki'\n{GPS}fields = {{ lat = 'place.y', lon = 'place.x' }}"));
    let floats = |values: [Option<f32>; 2]| Arc::new(Float32Array::from(values.to_vec())) as ArrayRef;
    let place = StructArray::try_from(vec![("x", floats([Some(24.9); 2])), ("y", floats([Some(60.1), None]))]).unwrap();
    let rows = RecordBatch::try_from_iter([
        ("Vehicle", Arc::new(Int32Array::from(vec![Some(7), None])) as ArrayRef),
        ("time", Arc::new(TimestampSecondArray::from(vec![T0; 2]))),
        ("place", Arc::new(place)),
        ("speed", floats([None, Some(1.0)])),
    ])
    .unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    let bytes = writer.into_inner().unwrap();
    weir.write("fixes.parquet", &bytes);
    weir.fails(&["import", "gps", "fixes.parquet"], "add --source fleet");
    assert_eq!(
        weir.ok(&["import", "gps", "fixes.parquet", "--source", "fleet"]),
        "stored=1 repeats=0 filtered=0 rejected=1\n"
    );
    assert_eq!(weir.rows("SELECT * FROM gps"), ["7,2023-11-12T22:00:00Z,60.1,24.9,"]);
    weir.write("cut.parquet", &bytes[..bytes.len() / 2]);
    weir.fails(&["import", "gps", "cut.parquet"], "cut.parquet");
}

#[test]
fn a_replay_plays_a_shuffled_file_through_the_speed_layer_and_a_stored_range_into_another_stream() {
    let copy =
        "[streams.copy]\ncolumns = ['vehicle text', 'time timestamp', 'speed double']\nkey = 'vehicle'\ntime = 'time'";
    let weir = Weir::new(&format!("{}{copy}", city()));
    weir.write(
        "day.csv",
        (0..100).map(|at| fix(at, T0 + at * 37 % 100 * 6, 0, at)).chain(["bad\n".into()]).collect::<String>(),
    );
    let (_server, began) = (weir.start(), std::time::Instant::now());
    assert_eq!(
        weir.ok(&["replay", "gps", "day.csv", "--speed", "600"]),
        "stored=100 repeats=0 filtered=0 rejected=1\n"
    );
    assert!(began.elapsed().as_millis() >= 990);
    assert_eq!(weir.rows("SELECT layer, count(*), sum(events) FROM traffic GROUP BY 1"), ["speed,10,100"]);
    assert_eq!(weir.rows("SELECT source, payload FROM rejects"), ["replay,bad"]);

    let beyond = weir.command(&["replay", "gps", "day.csv", "--from", "2030-01-01 00:00"]).output().unwrap();
    assert!(String::from_utf8_lossy(&[beyond.stdout, beyond.stderr].concat()).contains("nothing was played"));

    let range = ["--stored", "gps", "--from", "2023-11-13 00:01:30", "--to", "2023-11-13 00:03"];
    weir.fails(&[&["replay", "gps"], &range[..]].concat(), "repeats");
    assert!(weir.ok(&[&["replay", "copy", "--speed", "max"], &range[..]].concat()).starts_with("stored=15 "));
    assert_eq!(weir.count("copy JOIN gps USING (vehicle, time, speed)"), 15);
    weir.ok(&[&["replay", "copy", "--speed", "1000", "--now"], &range[..]].concat());
    assert_eq!(weir.count("copy WHERE time BETWEEN now() - INTERVAL '1 hour' AND now()"), 15);
}
