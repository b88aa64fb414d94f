//! A scheduler and two executors as processes, on SeaweedFS, beside one node with the same rows.

use std::io::Read;
use std::net::TcpStream;

use super::free_port;
use super::s3::Seaweed;
use crate::edges::fleet;
use crate::harness::*;

const QUERIES: [&str; 8] = [
    "SELECT vehicle, count(*), round(avg(speed), 6), max(time) FROM gps GROUP BY 1 ORDER BY 1",
    "SELECT count(*) FROM gps WHERE speed > 30 AND time >= '2023-11-14'",
    "SELECT date_part('hour', local_time(time)), day_type(time), is_peak(time), round(corr(speed, lat), 9) FROM gps GROUP BY 1, 2, 3 ORDER BY 1, 2",
    "SELECT h3_cell(lat, lon, 3), count(DISTINCT vehicle) FROM gps GROUP BY 1 ORDER BY 1",
    "SELECT area, count(*), max(speed) FROM traffic JOIN gps USING (time) WHERE layer <> 'open' GROUP BY 1 ORDER BY 1",
    "SELECT * FROM (SELECT vehicle, time, rank() OVER (PARTITION BY vehicle ORDER BY speed, time) r FROM gps) WHERE r = 7 ORDER BY 1",
    "SELECT count(*) FROM gps WHERE vehicle NOT IN (SELECT nullif(vehicle, 'bus-0001') FROM gps WHERE speed > 59.9)",
    "SELECT * FROM gps ORDER BY speed DESC, time, vehicle LIMIT 5",
];

#[test]
#[ignore = "needs SeaweedFS"]
fn a_cluster_answers_as_one_node_does_also_when_an_executor_is_killed() {
    let ((seaweed, _running), scheduler) = (Seaweed::with_bucket(), format!("127.0.0.1:{}", free_port()));
    let slow = "SELECT a.vehicle, count(*), sum(CAST(b.speed * 10 AS BIGINT)) AS s FROM gps a JOIN gps b USING (time) GROUP BY 1";
    let config = format!("timezone = 'Asia/Kolkata'\n{}[jobs.pairs]\nkind = 'sql'\nquery = '{slow}'\n", city());
    let (single, weir) = (Weir::new(&config), seaweed.weir(&config));
    let fixes: String = (0..3).map(|day| fleet(0..60, T0 + day * 100_000..T0 + day * 100_000 + 600).0).collect();
    [&single, &weir].iter().for_each(|it| drop(it.import("gps", &fixes)));
    let cluster = format!("[cluster]\nscheduler = '{scheduler}'\nabove = '1kB'\nallow = ['127.0.0.1/32']\n[storage]");
    weir.edit("[storage]", &cluster);
    weir.edit("200ms", "1h");
    let server = weir.start();
    weir.fails(&["sql", QUERIES[0]], &format!("at the cluster {scheduler}"));

    let _scheduler = Server::start(weir.command(&["cluster", "scheduler"]));
    let [first, second] = ["127.0.0.1", "127.0.0.2"].map(|host| {
        let (work, mut command) =
            (tempfile::tempdir().unwrap(), weir.command(&["cluster", "executor", "--cores", "1", "--listen"]));
        command.arg(format!("{host}:{}", free_port())).env("TMPDIR", work.path());
        (Server::start(command), work)
    });
    let recent = fix("new", T0 + 200_100, 1, 55);
    server.send(&recent);
    single.import("gps", &recent);
    weir.assert_verified();
    for query in QUERIES {
        assert!(weir.ok(&["sql", &format!("EXPLAIN {query}")]).contains("distributed_plan"), "{query}");
        assert_eq!(weir.rows(query), single.rows(query), "{query}");
    }

    // The second has written a part of the job, which is then lost.
    let written = files(second.1.path());
    std::thread::scope(|scope| {
        let job = scope.spawn(|| weir.ok(&["job", "run", "pairs"]));
        eventually("its share", || files(second.1.path()).iter().any(|file| !written.contains(file)));
        second.0.process.signal(rustix::process::Signal::KILL);
        assert!(!job.is_finished());
    });
    single.ok(&["job", "run", "pairs"]);
    assert_eq!(weir.rows("SELECT * FROM pairs ORDER BY 1"), single.rows("SELECT * FROM pairs ORDER BY 1"));

    server.log.lock().unwrap().clear();
    [&single, &weir].iter().for_each(|it| it.edit("reference = 40.0", "reference = 30.0"));
    weir.ok(&["reload"]);
    weir.assert_verified();
    let (all, log) = ("SELECT * EXCEPT (layer) FROM traffic ORDER BY 1, 2", server.log.lock().unwrap().clone());
    assert_eq!((weir.rows(all), log.matches("the cluster has read").count()), (single.rows(all), 3), "{log}");

    drop((server, first));
    weir.edit("Asia/Kolkata", "Asia/Tokyo");
    weir.fails(&["sql", QUERIES[2]], "timezone Asia/Tokyo");
}

#[test]
fn a_node_off_loopback_needs_a_list_of_networks_and_answers_no_other() {
    let (address, config) = (format!("127.0.0.2:{}", free_port()), "[storage]\narchive = 's3://city'\n[cluster]\n");
    let weir = Weir::new(&format!("{config}scheduler = '192.0.2.1:50050'"));
    weir.fails(&["cluster", "scheduler"], "trusted networks");
    weir.fails(&["cluster", "executor", "--listen", "0.0.0.0:50051"], "trusted networks");
    for (network, is_answered) in [("10.0.0.0/8", false), ("127.0.0.0/8", true)] {
        weir.write("weir.toml", format!("{config}scheduler = '{address}'\nallow = ['{network}']"));
        let (_scheduler, mut answer) = (Server::start(weir.command(&["cluster", "scheduler"])), String::new());
        let mut connection = TcpStream::connect(&address).unwrap();
        let _ = std::io::Write::write_all(&mut connection, b"GET / HTTP/1.0\r\n\r\n")
            .and_then(|()| connection.read_to_string(&mut answer));
        assert_eq!(answer.starts_with("HTTP/"), is_answered);
    }
}
