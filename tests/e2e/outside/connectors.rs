//! Sources and sinks on PostgreSQL, FTP and Kafka. Their stream keeps repeats, so a row that is read twice shows.

use std::io::Write;
use std::process::Stdio;

use super::servers::{Ftp, Kafka, Postgres};
use crate::harness::*;

fn reading(keys: &str) -> Weir {
    let stream = SIGNAL.replace("lateness", "repeats = 'keep'\nlateness");
    Weir::new(&format!("{stream}[sources.tested]\nstream = 'signal'\n{keys}\n"))
}

fn await_totals(weir: &Weir, rows: i64, sum: i64) {
    eventually("the rows", || weir.count("signal") >= rows as u64);
    assert_eq!(weir.rows("SELECT count(*), CAST(sum(value) AS BIGINT) FROM signal"), [format!("{rows},{sum}")]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_query_gives_each_row_once_across_ties_late_commits_and_kills() {
    let database = Postgres::start();
    database.sql("CREATE TABLE \"Gauges\" (sensor text, \"At\" timestamptz, value numeric)");
    let insert = |second: i64, values: &str| {
        format!("INSERT INTO \"Gauges\" SELECT 'a', to_timestamp({T0} + {second}), v FROM {values} v;\n")
    };
    let keys = "query = 'SELECT *, \"At\" AS time, random() FROM \"Gauges\";'\ncursor = 'At'\nevery = '100ms'";
    let weir = reading(&format!("{}{keys}\nca = '{}'", database.keys(), database.home.path("cert.pem").display()));
    database.sql(&insert(0, "generate_series(1, 40000)"));
    let server = weir.start();
    eventually("the first rows", || weir.count("signal") > 0);
    drop(server);
    database.sql(&insert(0, "unnest('{1, 1}'::int[])"));
    let server = weir.start();
    await_totals(&weir, 40002, 800_020_002);
    assert_eq!(
        database.sql("SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'weir'"),
        "t"
    );

    let mut slow = Process(database.psql().stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
    let mut script = slow.0.stdin.take().unwrap();
    script.write_all(b"BEGIN; SELECT txid_current();\n").unwrap();
    eventually("the writer", || {
        database.sql("SELECT count(*) FROM pg_stat_activity WHERE backend_xid IS NOT NULL") != "0"
    });
    database.sql(&insert(2, "abs(100)"));
    // Time to read past the open transaction. A slow machine can only make this pass.
    std::thread::sleep(std::time::Duration::from_millis(600));
    script.write_all(format!("{}COMMIT;\n", insert(1, "abs(10)")).as_bytes()).unwrap();
    await_totals(&weir, 40004, 800_020_112);
    server.stop();
    database.sql(&insert(2, "abs(1000)"));
    let _server = weir.start();
    await_totals(&weir, 40005, 800_021_112);

    weir.edit("cursor = 'At'", "cursor = 'at'");
    weir.ok(&["reload"]);
    eventually("the problem", || weir.count("weir_components WHERE problem LIKE '%weir.at does not exist%'") == 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lower_id_that_commits_later_is_not_passed_over() {
    let database = Postgres::start();
    database.sql(&format!("CREATE TABLE t (id serial, sensor text DEFAULT 'a', time int DEFAULT {T0}, value int)"));
    let weir = reading(&format!("{}query = 'TABLE t'\ncursor = 'id'\nevery = '100ms'", database.keys()));
    let _server = weir.start();
    std::thread::scope(|scope| {
        scope.spawn(|| database.sql("BEGIN; INSERT INTO t (value) VALUES (1); SELECT pg_sleep(2); COMMIT"));
        eventually("the writer", || database.sql("SELECT is_called FROM t_id_seq") == "t");
        database.sql("INSERT INTO t (value) VALUES (2)");
    });
    await_totals(&weir, 2, 3);
    database.sql("CREATE TABLE other AS SELECT * FROM t WHERE id = 1");
    weir.edit("TABLE t", "TABLE other");
    weir.ok(&["reload"]);
    await_totals(&weir, 3, 4);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_follows_a_view_through_its_corrections() {
    let database = Postgres::start();
    database.sql(
        "CREATE TABLE flow (n serial, _id text PRIMARY KEY, _revision bigint, time timestamptz, area text, events int)",
    );
    let weir = Weir::new(&format!(
        "{}[sinks.out]\ninput = 'traffic'\ntable = 'public.flow'\nwhere = 'events < 3'\n{}",
        city(),
        database.keys()
    ));
    let server = weir.start();
    let has = |rows: &str| {
        eventually(rows, || database.sql("SELECT area, events FROM flow WHERE events > 0 ORDER BY 1") == rows)
    };
    server.send([fix("a", T0, 0, 10), fix("b", T0, 1, 10), fix("c", T0, 1, 10), fix("a", T0 + 60, 0, 10)].concat());
    has("a0|1\na1|2");
    server.send([fix("d", T0, 0, 10), fix("e", T0, 1, 10)].concat());
    has("a0|2");
}

#[test]
#[ignore = "needs vsftpd"]
fn files_on_an_ftps_server_are_read_once_and_a_sink_adds_whole_ones() {
    let ftp = Ftp::start(true);
    let keys = |path: &str| {
        format!("connect = 'ftps://localhost:{}/{path}'\nca = '{}'\n", ftp.port, ftp.home.path("cert.pem").display())
    };
    let weir = reading(&format!(
        "{}format = 'csv'\nevery = '100ms'\n[sinks.out]\ninput = 'signal'\n{}",
        keys("pub/rain *"),
        keys("pub")
    ));
    ftp.home.write("pub/rain 1.csv", readings("a", &[(0, "1")]));
    ftp.home.write("pub/rain 2.csv.gz", gzip(readings("a", &[(1, "2")])));
    ftp.home.write("pub/wind.csv", readings("a", &[(2, "1000")]));
    let server = weir.start();
    await_totals(&weir, 2, 3);
    server.stop();
    ftp.home.write("pub/rain 1.csv", readings("a", &[(0, "1"), (3, "4")]));
    let _server = weir.start();
    await_totals(&weir, 3, 7);
    // The same length, and very likely the same minute.
    ftp.home.write("pub/rain 1.csv", readings("b", &[(0, "8"), (3, "9")]));
    await_totals(&weir, 5, 24);
    eventually("the sink", || {
        let sent = files(&ftp.public).into_iter().filter(|path| path.extension().is_some_and(|end| end == "jsonl"));
        let sent: String = sent.map(|path| std::fs::read_to_string(path).unwrap()).collect();
        [1, 2, 4, 8, 9].iter().all(|value| sent.contains(&format!("\"value\":{value}.0}}\n")))
    });

    weir.edit("ca = ", "# ");
    weir.ok(&["reload"]);
    eventually("the refusal", || weir.count("weir_sources WHERE problem LIKE '%certificate%'") == 1);
}

#[test]
#[ignore = "needs kcat"]
fn offsets_are_committed_with_the_rows_so_that_no_kill_loses_or_doubles_a_message() {
    let kafka = Kafka::start();
    let address = &kafka.address;
    let sink = format!("[sinks.out]\ninput = 'signal'\nconnect = 'kafka://{address}/out'\nwhere = 'value = 77'");
    let weir = reading(&format!(
        "connect = 'kafka://127.0.0.1:{}?broker={address}'\ntopic = 'gps'\nformat = 'csv'\n{sink}",
        super::free_port()
    ));
    for round in 0..5 {
        let (server, before) = (weir.start(), weir.count("signal"));
        let lines: String = (1..=5000).map(|at| format!("a,{},{}\n", T0 + round, 5000 * round + at)).collect();
        kafka.produce("gps", lines.as_bytes());
        eventually("some rows", || weir.count("signal") > before);
        if round == 2 {
            server.stop();
        }
    }
    let _server = weir.start();
    await_totals(&weir, 25_000, 312_512_500);
    eventually("the sink", || kafka.kcat(&["-C", "-t", "out", "-e", "-q"], b"").contains("\"value\":77.0"));
}
