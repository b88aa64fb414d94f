//! The archive on SeaweedFS.

use std::process::Command;

use super::{daemon, free_port};
use crate::harness::*;

const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", "secret-of-the-bucket")];

pub(super) struct Seaweed {
    folder: tempfile::TempDir,
    /// The HTTP and gRPC ports of master, volume server, filer and S3.
    ports: [u16; 8],
}

impl Seaweed {
    /// Starts again on other ports if the server does not work, since another test may take one of its eight first.
    pub(super) fn with_bucket() -> (Self, Process) {
        let try_to_start = |_| {
            let seaweed = Self { folder: tempfile::tempdir().unwrap(), ports: std::array::from_fn(|_| free_port()) };
            let (running, http) = (seaweed.start(), http_client());
            let bucket = format!("http://127.0.0.1:{}/buckets/city/", seaweed.ports[4]);
            let create_bucket = |_| {
                std::thread::sleep(std::time::Duration::from_millis(100));
                http.post(&bucket).send().is_ok_and(|response| response.status().is_success())
            };
            (0..600).any(create_bucket).then_some((seaweed, running))
        };
        (0..3).find_map(try_to_start).expect("SeaweedFS did not create the bucket in 3 attempts")
    }

    /// One whose archive is here.
    pub(super) fn weir(&self, config: &str) -> Weir {
        let weir = Weir::new(&format!("{config}\n[storage]\narchive = 's3://city/weir'\nflush_every = '200ms'"));
        let endpoint = format!("http://127.0.0.1:{}", self.ports[6]);
        let settings = KEYS.into_iter().chain([("AWS_ENDPOINT", endpoint.as_str()), ("AWS_ALLOW_HTTP", "true")]);
        settings.fold(weir, |weir, (name, value)| weir.with_env(name, value))
    }

    fn start(&self) -> Process {
        let mut command = Command::new("weed");
        command.args(["server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=.", "-s3", "-master.telemetry=false"]);
        command.args([
            "-master.volumeSizeLimitMB=16",
            "-volume.max=100",
            "-volume.minFreeSpace=0",
            "-s3.port.iceberg=0",
        ]);
        for (part, ports) in ["master", "volume", "filer", "s3"].iter().zip(self.ports.chunks(2)) {
            command.args([format!("-{part}.port={}", ports[0]), format!("-{part}.port.grpc={}", ports[1])]);
        }
        daemon(command.current_dir(self.folder.path()).envs(KEYS), self.ports[6])
    }
}

#[test]
#[ignore = "needs SeaweedFS"]
fn the_archive_lives_on_s3_and_an_outage_loses_nothing() {
    let (seaweed, running) = Seaweed::with_bucket();
    let weir = seaweed.weir(&city());
    let fixes = |vehicle: &str, day: i64| {
        (0..100).map(|at| fix(vehicle, T0 + day * DAY + 600 * at, at % 4, at)).collect::<String>()
    };
    let offloaded = |rows: &str| {
        let remote = weir
            .rows("SELECT sum(rows) FROM weir_files WHERE name = 'gps' AND location LIKE 's3://city/weir/gps/date=%'");
        remote == [rows] && weir.files("archive").is_empty()
    };

    let server = weir.start();
    server.send(fixes("a", 0));
    eventually("the upload", || offloaded("100"));
    assert_eq!(weir.rows("SELECT sum(speed) FROM gps"), ["4950.0"]);
    server.stop();

    drop(running);
    let server = weir.start();
    assert!(server.send(fixes("a", 1)).starts_with("ok stored=100"));
    eventually("a local flush", || !weir.files("archive/gps").is_empty());
    server.sql("SELECT sum(speed) FROM gps").refused(503, "cannot read the archive");
    // Whether these are repeats cannot be known, so they wait for the archive.
    let _running = std::thread::scope(|scope| {
        let held = scope.spawn(|| server.send(fixes("a", 0) + &fixes("b", 0)));
        eventually("the hold-up", || weir.count("weir_sources WHERE problem LIKE 'held up%'") == 1);
        let running = seaweed.start();
        assert_eq!(held.join().unwrap(), "ok stored=100 repeats=100 filtered=0 rejected=0");
        running
    });
    eventually("catching up", || offloaded("300"));
    weir.assert_verified();
    weir.ok(&["compact"]);
    weir.ok(&["backup", "copy"]);
    server.stop();

    // With the whole data folder lost, the bucket is enough.
    std::fs::remove_dir_all(weir.path("data")).unwrap();
    weir.fails(&["run"], "rebuild-catalog");
    weir.ok(&["rebuild-catalog"]);
    assert_eq!((weir.count("gps"), weir.rows("SELECT sum(events) FROM traffic")), (300, vec!["300".into()]));
    weir.edit("archive = 's3://city/weir'", "");
    weir.fails(&["run"], "`storage.archive` is not set");
    weir.edit("[http]", "data = 'copy'\n[http]");
    assert_eq!(weir.rows("SELECT sum(speed) FROM gps"), ["14850.0"]);
}
