//! Times on the way in: the repeated hour, epochs, compact dates and Parquet's INT96.

use std::io::Write;
use std::sync::Arc;

use parquet::data_type::{ByteArrayType, DoubleType, Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;

use crate::harness::*;

/// Berlin's clock on 2024-10-27, every 30 minutes from 2024-10-26T23:30:00Z.
const NIGHT: [&str; 6] = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"];
const NIGHT_START: i64 = 1_729_985_400;

fn configure_berlin(extra: &str) -> Weir {
    Weir::new(&format!("timezone = 'Europe/Berlin'\n{SIGNAL}{extra}"))
}

/// One line for each time of `NIGHT`, from its clock and its index.
fn build_night(build_line: impl Fn(&str, usize) -> String) -> Vec<String> {
    NIGHT.iter().enumerate().map(|(index, clock)| build_line(clock, index) + "\n").collect()
}

fn build_night_csv(sensor: &str) -> Vec<String> {
    build_night(|clock, index| format!("{sensor},2024-10-27 {clock},{index}"))
}

/// Counts the rows whose value is the index of their instant in `NIGHT`.
fn count_correct_rows(weir: &Weir) -> u64 {
    weir.count(&format!("signal WHERE to_unixtime(time) = {NIGHT_START} + 1800 * value"))
}

#[test]
fn the_repeated_hour_is_resolved_in_every_kind_of_file() {
    let weir = configure_berlin(
        r#"
        [sources.split]
        stream = "signal"
        format = "csv"
        filter = "value >= 0"
        fields = { clock = { type = "text" }, time = { sql = "'2024-10-27 ' || clock" } }
        [sources.shifted]
        stream = "signal"
        format = "csv"
        fields = { until = { type = "timestamp" }, time = { sql = "until - INTERVAL '10 minutes'" } }
        "#,
    );
    let json = build_night(|clock, index| format!(r#"{{"sensor":"b","time":"2024-10-27T{clock}","value":{index}}}"#));
    let wide = build_night(|clock, index| format!("27.10.2024 {clock};{index};{index}"));
    let split = build_night(|clock, index| format!("x,-1,{clock}\ne,{index},{clock}"));
    let shifted =
        build_night(|clock, index| format!("f,{index},2024-10-27 {}", clock.replace(":0", ":1").replace(":3", ":4")));
    let files: [(String, &[&str]); 5] = [
        (build_night_csv("a").concat(), &[]),
        (json.into_iter().rev().collect(), &[]),
        (format!("time;c;d\n{}", wide.concat()), &["--wide", "--time-format", "%d.%m.%Y %H:%M"]),
        (split.concat(), &["--source", "split"]),
        (shifted.concat(), &["--source", "shifted"]),
    ];
    for (contents, options) in &files {
        weir.write("night", contents);
        weir.ok(&[&["import", "signal", "night"], *options].concat());
    }
    assert_eq!((count_correct_rows(&weir), weir.count("signal"), weir.count("rejects")), (36, 36, 0));

    let server = weir.start();
    assert_eq!(weir.import("signal", &files[0].0), "stored=0 repeats=6 filtered=0 rejected=0");
    weir.write("night", build_night_csv("g").concat());
    weir.ok(&["replay", "signal", "night", "--speed", "max"]);
    server.post("/v1/streams/signal", build_night_csv("h").concat()).header("content-type", "text/csv").ok();
    assert_eq!(server.send("i,2024-10-27 02:30,1\n"), "ok stored=0 repeats=0 filtered=0 rejected=1");
    assert_eq!((count_correct_rows(&weir), weir.count("signal")), (48, 48));
    assert_eq!(weir.count("rejects WHERE payload = 'i,2024-10-27 02:30,1' AND reason LIKE '%repeated%'"), 1);
}

#[test]
fn the_repeated_hour_is_resolved_across_chunks_of_a_large_file() {
    let source = "[sources.files]\nstream = 'signal'\nconnect = 'file://log.csv'\nformat = 'csv'\nevery = '100ms'";
    let weir = configure_berlin(source);
    // The two passes are more than one chunk of 4 MiB apart.
    let padding = "x".repeat(900_000);
    let build_file = |sensor: &str| {
        let lines = build_night(|clock, index| {
            format!("{sensor},2024-10-27 {clock},{index},{padding}\nz,{T0},0,{padding}\nz,{T0},0,{padding}")
        });
        format!("sensor,time,value,padding\n{}", lines.concat())
    };
    assert_eq!(weir.import("signal", build_file("a")), "stored=7 repeats=11 filtered=0 rejected=0");
    weir.write("log.csv", build_file("b"));
    let _server = weir.start();
    eventually("the followed file", || count_correct_rows(&weir) + weir.count("rejects") == 12);
    assert_eq!(weir.count("rejects"), 0);
}

#[test]
fn a_file_that_grows_in_a_directory_gives_each_row_once() {
    let weir = configure_berlin("[sources.files]\nstream = 'signal'\nconnect = 'file://inbox'\nformat = 'csv'");
    weir.edit("lateness", "repeats = 'keep'\nlateness");
    std::fs::create_dir(weir.path("inbox")).unwrap();
    let mut file = std::fs::File::create(weir.path("inbox/night.csv")).unwrap();
    let lines = build_night_csv("a");
    let _server = weir.start();
    for range in [0..3, 3..4, 4..6] {
        file.write_all(lines[range.clone()].concat().as_bytes()).unwrap();
        eventually("the new rows", || weir.count("signal") + weir.count("rejects") >= range.end as u64);
    }
    assert_eq!((count_correct_rows(&weir), weir.count("signal")), (6, 6));
}

#[test]
fn the_options_that_a_reject_suggests_import_its_file() {
    for (name, record, expected) in [
        ("a.csv", "a,231113080000,1", "2023-11-13T08:00:00Z"),
        ("a.csv", "a,13/11/23 08:00,1", "2023-11-13T08:00:00Z"),
        ("a.csv", "a,08.25,1", "1970-01-01T00:00:08.250Z"),
        ("a.csv", "a,315532800000,1", "1980-01-01T00:00:00Z"),
        ("a.lp", "m,sensor=a value=1 315532800", "1980-01-01T00:00:00Z"),
    ] {
        let weir = Weir::new(SIGNAL);
        weir.write(name, record);
        let message = weir.fails(&["import", "signal", name], "set ");
        let suggestion = message.split_once(" (--").unwrap().1;
        let option = format!("--{}", suggestion.split(')').next().unwrap());
        weir.ok(&["import", "signal", name, &option, suggestion.split('"').nth(1).unwrap()]);
        assert_eq!(weir.rows("SELECT time FROM signal"), [expected], "{message}");
    }
}

#[test]
fn line_protocol_obeys_its_precision() {
    let source =
        "[sources.influx]\nstream = 'signal'\nformat = 'influx'\nlisten = 'http://127.0.0.1:0'\nprecision = 'ms'";
    let weir = Weir::new(&format!("{SIGNAL}{source}"));
    let server = weir.start();
    let post_line = |query: &str, value: usize, timestamp: i64| {
        let request = server.http.post(format!("http://{}/write?db=x&{query}", server.sources["influx"]));
        request.body(format!("m,sensor=a value={value} {timestamp}"))
    };
    let queries = ["precision=h", "precision=m", "precision=s", "", "precision=u", "precision=ns"];
    let timestamps = [24, 1440, DAY, DAY * 1000, DAY * 1_000_000, DAY * 1_000_000_000];
    for (value, (query, timestamp)) in queries.into_iter().zip(timestamps).enumerate() {
        assert_eq!(post_line(query, value, timestamp).send().unwrap().status(), 204, "{query}");
    }
    assert_eq!(weir.rows("SELECT time, count(*) FROM signal GROUP BY 1"), ["1970-01-02T00:00:00Z,6"]);
    post_line("precision=ns", 5, timestamps[5] + 1).refused(400, "microsecond precision");
    post_line("precision=fortnight", 0, 1).refused(400, "`precision`");
    post_line("precision=h", 0, i64::MAX).refused(400, "outside the years");
}

#[test]
fn int96_is_utc_in_any_year() {
    let schema = "message m { required binary sensor (UTF8); required int96 time; required double value; }";
    let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut row_group = writer.next_row_group().unwrap();
    // 1.5 s into the Julian days of 2023-11-13 and 1600-01-01.
    let times = [2_460_262, 2_305_448].map(|julian_day| Int96::from(vec![1_500_000_000, 0, julian_day]));
    for index in 0..3 {
        let mut column = row_group.next_column().unwrap().unwrap();
        let written = match index {
            0 => column.typed::<ByteArrayType>().write_batch(&["a".into(), "b".into()], None, None),
            1 => column.typed::<Int96Type>().write_batch(&times, None, None),
            _ => column.typed::<DoubleType>().write_batch(&[1.0, 2.0], None, None),
        };
        written.and_then(|_| column.close()).unwrap();
    }
    row_group.close().unwrap();
    let weir = configure_berlin("");
    weir.write("spark.parquet", writer.into_inner().unwrap());
    weir.ok(&["import", "signal", "spark.parquet"]);
    let rows = weir.json("SELECT time FROM signal ORDER BY sensor");
    assert_eq!([&rows[0]["time"], &rows[1]["time"]], ["2023-11-13T00:00:01.500Z", "1600-01-01T00:00:01.500Z"]);
}

#[test]
fn init_finds_compact_dates_and_two_digit_years() {
    for (times, expected) in [
        (["202311130800", "202311130900"], &["\ntime_format = \"%Y%m%d%H%M\""][..]),
        (["231113080000", "231113090000"], &["\ntime_format = \"%y%m%d%H%M%S\""]),
        (["23-11-13 08:00", "23-11-14 08:00"], &["\ntime_format = \"%y-%m-%d %H:%M\""]),
        (["13/11/23 08:00", "14/11/23 08:00"], &["\ntime_format = \"%d/%m/%y %H:%M\""]),
        (["1711130800", "1711130900"], &["# time_format = \"%y%m%d%H%M\"", "# time_format = \"%s\""]),
        (["1711130800", "1711130899"], &["\"time timestamp\"", "format = \"csv\"\n# As it is"]),
    ] {
        let weir = Weir::new("");
        weir.write("a.csv", format!("sensor,time,value\na,{},1\na,{},2\n", times[0], times[1]));
        weir.ok(&["-c", "new.toml", "init", "a.csv"]);
        let config = std::fs::read_to_string(weir.path("new.toml")).unwrap();
        assert!(expected.iter().all(|text| config.contains(text)), "{config}");
    }
}
