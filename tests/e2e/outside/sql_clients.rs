//! SQL and the API against psql, psycopg, ADBC, Grafana's queries and Schemathesis, and correlation against NumPy.

use super::{data, python};
use crate::harness::*;

const ADMIN: &str = "0123456789abcdef";
const WALL: &str = "fedcba9876543210";
const TLS: &str = "tls = { cert = 'cert.pem', key = 'key.pem' }";

const TOKENS: &str = r#"
[tokens.admin]
secret = { env = "ADMIN_TOKEN" }
scope = "admin"

[tokens.wall]
secret = { env = "WALL_TOKEN" }
scope = "read"
tables = ["traffic"]
"#;

const I94: &str = r#"
[streams.road]
columns = ["weather_main text", "date_time timestamp", "temp double", "rain_1h double", "traffic_volume double"]
key = "weather_main"
time = "date_time"

[jobs.temp]
kind = "correlation"
x = "SELECT 'I-94', date_time, traffic_volume FROM road"
y = "SELECT 'I-94', date_time, temp FROM road"
y_range = [200, 330]
lags = [0, 3]

[jobs.rain_1h]
kind = "correlation"
x = "SELECT 'I-94', date_time, traffic_volume FROM road"
y = "SELECT 'I-94', date_time, rain_1h FROM road"
y_range = [0, 300]
lags = [0, 3]
"#;

const SAMPLES: &str = r#"
timezone = "Europe/Berlin"

[postgres]
listen = "127.0.0.1:0"

[streams.samples]
columns = ["id bigint", "sensor text", "time timestamp", "value double", "amount bigint", "label text", "flag boolean"]
key = "sensor"
time = "time"
"#;

/// The scripts count on these rows: fix `n` of 120 is at `T0` + 30`n` s, of `bus{n % 3}`, with speed `n`.
fn fleet(tls: &str) -> Weir {
    let listeners = format!("[postgres]\nlisten = '127.0.0.1:0'\n{tls}\n[flight]\nlisten = '127.0.0.1:0'\n{tls}");
    let weir = Weir::new(&format!("{}{TOKENS}{listeners}", city()));
    let weir = weir.with_env("ADMIN_TOKEN", ADMIN).with_env("WALL_TOKEN", WALL);
    weir.write_certificate();
    weir.import("gps", (0..120).map(|n| fix(format!("bus{}", n % 3), T0 + 30 * n, n % 4, n)).collect::<String>());
    weir
}

/// Runs a script against one listener, with a token for everything and one for `traffic` alone.
fn check(script: &str, listener: &str) {
    let weir = fleet("");
    let server = weir.start();
    python(script, &[&server.sources[listener], ADMIN, WALL]);
    server.stop();
}

#[test]
#[ignore = "needs psql"]
fn psql_queries_and_describes_only_what_its_token_allows() {
    check("with_psql.py", "postgres");
}

#[test]
#[ignore = "needs psycopg"]
fn psycopg_binds_prepares_streams_and_cancels() {
    check("with_psycopg.py", "postgres");
}

#[test]
#[ignore = "needs pandas and SQLAlchemy"]
fn pandas_reads_through_sqlalchemy() {
    check("with_sqlalchemy.py", "postgres");
}

#[test]
#[ignore = "needs psycopg"]
fn grafanas_queries_get_their_answers() {
    check("as_grafana.py", "postgres");
}

#[test]
#[ignore = "needs ADBC and Polars"]
fn adbc_queries_binds_and_lists_over_flight_sql() {
    check("with_adbc.py", "flight");
}

#[test]
#[ignore = "needs psql and ADBC"]
fn sql_listeners_with_a_certificate_insist_on_tls() {
    let weir = fleet(TLS);
    let (server, certificate) = (weir.start(), weir.path("cert.pem"));
    python(
        "with_tls.py",
        &[&server.sources["postgres"], &server.sources["flight"], ADMIN, certificate.to_str().unwrap()],
    );
}

#[test]
#[ignore = "needs Schemathesis"]
fn schemathesis_finds_no_server_error() {
    let weir = fleet("");
    let server = weir.start();
    python("fuzz_api.py", &[&server.api, ADMIN]);
    server.stop();
}

#[test]
#[ignore = "needs the data sets"]
fn one_reading_of_9831_mm_does_not_hide_the_effect_of_rain_on_the_i94() {
    let weir = Weir::new(I94);
    let file = data("traffic-weather/Metro_Interstate_Traffic_Volume.csv");
    weir.ok(&["import", "road", &file, "--time-format", "%d/%m/%Y %H:%M"]);
    let run_job = || {
        weir.ok(&["job", "run", "rain_1h"]);
        let row = weir.json("SELECT * FROM rain_1h WHERE lag = 0").remove(0);
        ["r", "r_adjusted", "p", "q"].map(|column| row[column].as_f64().unwrap())
    };
    let without_outlier = run_job();
    weir.edit("y_range = [0, 300]\n", "");
    let with_outlier = run_job();
    for [_, r_adjusted, p, q] in [without_outlier, with_outlier] {
        assert!((r_adjusted + 0.034).abs() < 0.001 && p < 1e-4 && q < 1e-4, "{r_adjusted}, {p}, {q}");
    }
    assert!((with_outlier[0] - without_outlier[0]).abs() > 0.005, "`r` must include the outlier");
}

#[test]
#[ignore = "needs the data sets and SciPy"]
fn correlation_on_the_i94_equals_numpy_and_scipy() {
    let (weir, file) = (Weir::new(I94), data("traffic-weather/Metro_Interstate_Traffic_Volume.csv"));
    weir.ok(&["import", "road", &file, "--time-format", "%d/%m/%Y %H:%M"]);
    // Ten readings of 0 K, and one of 9,831 mm.
    for (job, low, high, excluded) in [("temp", "200", "330", "10"), ("rain_1h", "0", "300", "1")] {
        weir.ok(&["job", "run", job]);
        assert_eq!(weir.rows(&format!("SELECT DISTINCT y_excluded FROM {job}")), [excluded]);
        let rows = weir.ok(&["sql", "--format", "json", &format!("SELECT * FROM {job} ORDER BY lag")]);
        python("correlate.py", &[&file, job, low, high, &rows]);
    }
}

#[test]
#[ignore = "needs PostgreSQL and psycopg"]
fn expressions_and_queries_give_the_values_of_postgres() {
    let (reference, weir) = (super::servers::Postgres::start(), Weir::new(SAMPLES));
    let server = weir.start();
    let http_address = server.api.trim_start_matches("http://");
    print!(
        "{}",
        python("compare_with_postgres.py", &[&server.sources["postgres"], http_address, &reference.port.to_string()])
    );
    server.stop();
}
