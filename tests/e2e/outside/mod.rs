//! Tests against outside programs and the real data sets. `.ci/run` provides both.

#[cfg(feature = "cluster")]
mod ballista;
mod clients;
mod connectors;
mod mesh;
mod mosquitto;
mod pressure;
mod real_data;
mod real_feeds;
mod real_flood;
mod real_signals;
mod real_traffic;
mod real_water;
mod s3;
pub(crate) mod servers;
mod sql_clients;

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use crate::harness::*;

fn data(name: &str) -> String {
    format!("{}/{name}", std::env::var("WEIR_TEST_DATA").expect("WEIR_TEST_DATA names the data sets"))
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Starts a server, and waits until it listens.
fn daemon(command: &mut Command, port: u16) -> Process {
    let process = Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually("the server's port", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

/// The output of a script in `tests/reference`.
fn python(script: &str, arguments: &[&str]) -> String {
    let script = format!("{}/tests/reference/{script}", env!("CARGO_MANIFEST_DIR"));
    succeeded(Command::new("python3").arg(script).args(arguments).output().unwrap())
}

#[test]
#[ignore = "needs DuckDB"]
fn duckdb_counts_the_same_rows_in_the_archive() {
    let weir = Weir::new(&format!("{}\n[storage]\nflush_every = '50ms'", city()));
    let server = weir.start();
    for round in 0..6 {
        server.send((0..500).map(|at| fix(round, T0 + 600 * at, at % 4, at % 90)).collect::<String>());
        if round == 3 {
            weir.ok(&["compact"]);
        }
    }
    server.stop();
    for (table, measure, closed) in
        [("gps", "speed", "true"), ("traffic", "events", "layer <> 'open'"), ("hotspots", "to_unixtime(time)", "true")]
    {
        let outside = python(
            "count_archive.py",
            &[weir.path("data/archive").join(table).to_str().unwrap(), &measure.replace("to_unixtime", "epoch")],
        );
        assert_eq!(
            weir.rows(&format!("SELECT count(*), CAST(sum({measure}) AS BIGINT) FROM {table} WHERE {closed}")),
            [outside.trim()]
        );
    }
}
