//! SQL reads and does nothing else, and whatever passes a limit fails alone.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use crate::harness::*;

#[test]
fn sql_writes_nothing_and_reads_no_file() {
    let weir = Weir::new(GPS);
    let server = weir.start();
    weir.write("private.csv", "a\n1\n");
    let (private, out) = (weir.path("private.csv").display().to_string(), weir.path("out.csv").display().to_string());
    for query in [
        format!("COPY (SELECT 1) TO '{out}'"),
        format!("EXPLAIN ANALYZE COPY (SELECT 1) TO '{out}'"),
        format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{private}'"),
        "SELECT 1 AS a INTO t".into(),
        "INSERT INTO gps SELECT * FROM gps".into(),
        "DROP TABLE gps".into(),
        "SET datafusion.execution.batch_size = 1".into(),
    ] {
        server.sql(&query).refused(400, "read-only");
    }
    server.sql(&format!("SELECT * FROM '{private}'")).refused(400, "not found");
    server.sql("SELECT 1; SELECT 2").refused(400, "one SQL statement");
    assert!(!weir.path("out.csv").exists());
}

#[test]
fn a_query_past_a_limit_names_it_and_fails_alone() {
    let weir = Weir::new(&format!("{GPS}\n[query]\nmemory = '400MB'"));
    let server = weir.start();
    server.send(fix("a", T0, 0, 1));
    for (query, status, limit) in [
        (format!("SELECT 1{}", "+1".repeat(100_000)), 400, "limit of 5000 operators"),
        (format!("SELECT {}1{}", "(".repeat(500), ")".repeat(500)), 400, "limit of 50 levels"),
        (format!("SELECT '{}'", "x".repeat(1 << 20)), 413, "limit of 1.0 MiB"),
        ("SELECT repeat(vehicle, 2000000000) FROM gps".into(), 400, "query.memory"),
        ("SELECT cardinality(range(1000000000000))".into(), 400, ""),
        ("SELECT array_agg(repeat('x', 1000) || value) FROM range(1000000000)".into(), 400, "query.memory"),
    ] {
        server.sql(&query).refused(status, limit);
        assert_eq!(server.sql("SELECT count(*) AS n FROM gps").ok(), json!([{"n": 1}]));
    }
    assert_eq!(server.sql(&format!("SELECT 0{} AS n", "+1".repeat(400))).ok(), json!([{"n": 400}]));
    let listed = (0..20_000).map(|key| format!("'{key}', ")).collect::<String>();
    assert_eq!(
        server.sql(&format!("SELECT vehicle FROM gps WHERE vehicle IN ({listed}'a')")).ok(),
        json!([{"vehicle": "a"}])
    );
}

#[test]
fn an_endless_query_or_plan_is_ended() {
    let weir = Weir::new(&format!("{GPS}\n[query]\ntimeout = '1s'"));
    let server = weir.start();
    let doubling: String = (1..40).map(|at| format!(", t{at} AS (FROM t{0} UNION ALL FROM t{0})", at - 1)).collect();
    for query in
        ["SELECT sum(value) FROM range(9000000000000000)".into(), format!("WITH t0 AS (SELECT 1){doubling} FROM t39")]
    {
        server.sql(&query).refused(400, "time limit of 1s");
    }
}

#[test]
fn bodies_and_connections_past_their_limits_are_refused() {
    let weir = Weir::new(&format!("{GPS}max_connections = 1"));
    let server = weir.start();
    let mut request = TcpStream::connect(server.api.trim_start_matches("http://")).unwrap();
    write!(request, "POST /v1/streams/gps HTTP/1.1\r\nhost: localhost\r\ncontent-type: text/csv\r\ncontent-length: 999999999\r\n\r\n").unwrap();
    let answer = std::io::read_to_string(request).unwrap();
    assert!(answer.contains(" 413 ") && answer.contains("limit of 256.0 MiB"), "{answer}");

    let first = server.connect("fleet");
    assert!(server.send("").contains("limit of 1 connections"));
    assert!(finish(first).starts_with("ok"));
    let nested = format!(r#"{{"vehicle":"a","time":1,"more":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let answer = server.post("/v1/streams/gps", nested).header("content-type", "application/json").ok();
    assert!(answer["reasons"][0]["cause"].as_str().unwrap().contains("limit of 200 levels"), "{answer}");
}

#[test]
fn results_come_as_json_csv_or_arrow_and_text_stays_text() {
    let weir = Weir::new(GPS);
    let server = weir.start();
    server.send(format!("=cmd(),{T0},,-1.5,2\n"));
    let body = |query: &str, accept: &str| server.sql(query).header("accept", accept).send().unwrap().bytes().unwrap();
    let row = json!({"vehicle": "=cmd()", "time": "2023-11-13T00:00:00Z", "lat": null, "lon": -1.5, "speed": 2.0});
    assert_eq!(server.sql("SELECT * FROM gps").ok(), json!([row]));
    assert_eq!(server.sql("SELECT * FROM gps WHERE speed > 2").ok(), json!([]));
    assert_eq!(body("SELECT vehicle, lon FROM gps", "text/csv"), "vehicle,lon\n'=cmd(),-1.5\n");
    let stream = body("FROM range(1000000)", "application/vnd.apache.arrow.stream");
    let batches = arrow::ipc::reader::StreamReader::try_new(&stream[..], None).unwrap();
    assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 1_000_000);
    assert_eq!(weir.rows("SELECT corr(0.1, value) IS NULL FROM range(100) GROUP BY value % 2"), ["true", "true"]);
}

#[test]
fn many_long_unfinished_records_all_get_through() {
    let weir = Weir::new(GPS);
    let server = weir.start();
    // Together they pass the source's budget for unfinished records.
    let begin = |at: usize| {
        let mut connection = server.connect("fleet");
        write!(connection, "{at}{}", "x".repeat(20_000)).unwrap();
        connection
    };
    let mut connections: Vec<TcpStream> = (0..200).map(begin).collect();
    assert!(server.send(fix("short", T0, 0, 1)).starts_with("ok stored=1"));
    connections.iter_mut().for_each(|connection| connection.write_all(fix("", T0, 0, 1).as_bytes()).unwrap());
    assert!(connections.into_iter().all(|connection| finish(connection).starts_with("ok stored=1")));
}

#[test]
fn a_view_that_gives_far_more_than_it_takes_leaves_the_rest_to_the_batch_layer() {
    let weir = Weir::new(&city());
    weir.write("areas.geojson", areas(170).replace("\"name\":\"", &format!("\"name\":\"{}", "x".repeat(2500))));
    let server = weir.start();
    server.post_csv(&String::from_iter((0..=450).map(|minute| fix("v", T0 + 60 * minute, 0, 30)))).ok();
    let closed = format!("hotspots WHERE time < to_timestamp({T0} + 60 * 450)");
    eventually("the rows", || weir.count(&closed) == 450 * 170);
    assert_eq!(weir.rows(&format!("SELECT DISTINCT layer FROM {closed} ORDER BY 1")), ["batch", "speed"]);
    assert_eq!(weir.count("traffic WHERE layer = 'batch'"), 0);
}
