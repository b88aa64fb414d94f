//! Runs the real binary in a temporary folder, on free loopback ports.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

/// 2023-11-13 00:00 UTC, a Monday.
pub(crate) const T0: i64 = 1_699_833_600;
pub(crate) const DAY: i64 = 86_400;

pub(crate) const GPS: &str = r#"
[http]
listen = "127.0.0.1:0"

[streams.gps]
columns = ["vehicle text", "time timestamp", "lat double", "lon double", "speed double"]
key = "vehicle"
time = "time"
lateness = "0s"

[sources.fleet]
stream = "gps"
listen = "tcp://127.0.0.1:0"
format = "csv"
"#;

pub(crate) const VIEWS: &str = r#"
[views.traffic]
kind = "traffic"
input = "gps"
interval = "1m"
areas = { file = "areas.geojson", id = "name" }
speed_unit = "km/h"
reference = 40.0
min_vehicles = 1

[views.hotspots]
kind = "lisa"
input = "traffic"
value = "indicator"
permutations = 99
"#;

pub(crate) const SIGNAL: &str = r#"
[http]
listen = "127.0.0.1:0"

[streams.signal]
columns = ["sensor text", "time timestamp", "value double"]
key = "sensor"
time = "time"
lateness = "0s"

[sources.fleet]
stream = "signal"
listen = "tcp://127.0.0.1:0"
format = "csv"
"#;

/// CSV lines of a sensor's values, each with its second after `T0`.
pub(crate) fn readings(sensor: &str, values: &[(i64, &str)]) -> String {
    values.iter().map(|(second, value)| format!("{sensor},{},{value}\n", T0 + second)).collect()
}

pub(crate) const DEVICES: &str = "\n[sources.devices]\nstream = 'gps'\nlisten = 'mqtt://127.0.0.1:0'\nformat = 'csv'\n";

pub(crate) fn city() -> String {
    format!("{GPS}{VIEWS}")
}

/// A row of unit squares named `a0`, `a1`, …, each with a speed `limit`.
pub(crate) fn areas(count: usize) -> String {
    let feature = |x: usize| {
        let geometry = json!({"type": "Polygon", "coordinates": [[[x, 0], [x + 1, 0], [x + 1, 1], [x, 1], [x, 0]]]});
        json!({"type": "Feature", "properties": {"name": format!("a{x}"), "limit": 20 * x}, "geometry": geometry})
    };
    json!({"type": "FeatureCollection", "features": (0..count).map(feature).collect::<Vec<_>>()}).to_string()
}

/// A CSV line for a fix in the middle of an area.
pub(crate) fn fix(vehicle: impl std::fmt::Display, time: i64, area: i64, speed: i64) -> String {
    format!("{vehicle},{time},0.5,{area}.5,{speed}\n")
}

pub(crate) fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(bytes.as_ref()).unwrap();
    packed.finish().unwrap()
}

pub(crate) fn now() -> i64 {
    weir_store::time::Clock::system().now() / 1_000_000
}

/// Waits until `check` holds. The deadline only keeps a failure from hanging.
#[track_caller]
pub(crate) fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    let began = Instant::now();
    while !check() {
        assert!(began.elapsed() < Duration::from_secs(480), "timeout waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A child process that ends with its test.
pub(crate) struct Process(pub Child);

impl Process {
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A folder with a configuration, and the commands that work on it.
pub(crate) struct Weir {
    folder: tempfile::TempDir,
    pub env: Vec<(String, String)>,
    /// What its commands are run by, if anything.
    launcher: Vec<String>,
}

impl Weir {
    pub(crate) fn new(config: &str) -> Self {
        let weir = Self { folder: tempfile::tempdir().unwrap(), env: Vec::new(), launcher: Vec::new() };
        weir.write("weir.toml", config);
        weir.write("areas.geojson", areas(4));
        weir
    }

    /// A configuration from `configs/`, on free ports, and connecting to `stand_in` in place of its feed.
    pub(crate) fn shipped(name: &str, stand_in: &str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("configs");
        let local = |line: &str| match line.rsplit_once(':') {
            _ if line.starts_with("connect") => format!("connect = \"{stand_in}\"\n"),
            Some((start, _)) if line.starts_with("listen") => format!("{start}:0\"\n"),
            _ => line.replace("file = \"", &format!("file = \"{}/", folder.display())) + "\n",
        };
        Self::new(
            &std::fs::read_to_string(folder.join(format!("{name}.toml")))
                .unwrap()
                .lines()
                .map(local)
                .collect::<String>(),
        )
    }

    /// A copy of the directory `tests/fixtures/{name}`.
    pub(crate) fn from_fixture(name: &str) -> Self {
        let weir = Self::new("");
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
        for file in files(&fixture) {
            let copy = weir.path("").join(file.strip_prefix(&fixture).unwrap());
            std::fs::create_dir_all(copy.parent().unwrap()).and_then(|()| std::fs::copy(file, copy)).unwrap();
        }
        weir
    }

    /// Compiles `tests/support/{name}.rs`, and sets `LD_PRELOAD` to it for all commands.
    pub(crate) fn preload_library(self, name: &str) -> Self {
        let source = format!("{}/tests/support/{name}.rs", env!("CARGO_MANIFEST_DIR"));
        let library = self.path(&format!("{name}.so"));
        let arguments = ["--edition=2024", "--crate-type=cdylib", &source, "-o"];
        succeeded(Command::new("rustc").args(arguments).arg(&library).output().unwrap());
        self.with_env("LD_PRELOAD", library.to_str().unwrap())
    }

    /// Writes `cert.pem` and `key.pem` for this host, and returns the certificate.
    pub(crate) fn write_certificate(&self) -> rcgen::Certificate {
        self.write_certificate_for("127.0.0.1")
    }

    pub(crate) fn write_certificate_for(&self, address: &str) -> rcgen::Certificate {
        let rcgen::CertifiedKey { cert, signing_key } =
            rcgen::generate_simple_self_signed(["localhost".into(), address.into()]).unwrap();
        self.write("cert.pem", cert.pem());
        self.write("key.pem", signing_key.serialize_pem());
        cert
    }

    pub(crate) fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub(crate) fn within(self, launcher: Vec<String>) -> Self {
        Self { launcher, ..self }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// Changes the configuration.
    #[track_caller]
    pub(crate) fn edit(&self, old: &str, new: &str) {
        let config = std::fs::read_to_string(self.path("weir.toml")).unwrap();
        assert!(config.contains(old), "{old}");
        self.write("weir.toml", config.replacen(old, new, 1));
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut words = self.launcher.iter().map(String::as_str).chain([env!("CARGO_BIN_EXE_weir")]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(arguments).current_dir(self.folder.path()).envs(self.env.clone());
        command
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, arguments: &[&str]) -> String {
        succeeded(self.command(arguments).output().unwrap())
    }

    /// Asserts that a command exits 1 and names `cause`.
    #[track_caller]
    pub(crate) fn fails(&self, arguments: &[&str], cause: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(
            output.status.code() == Some(1) && message.contains(cause),
            "{arguments:?}: {}: {message}",
            output.status
        );
        message
    }

    #[track_caller]
    pub(crate) fn import(&self, stream: &str, contents: impl AsRef<[u8]>) -> String {
        self.write("input", contents);
        self.ok(&["import", stream, "input"]).trim().into()
    }

    #[track_caller]
    pub(crate) fn json(&self, query: &str) -> Vec<Value> {
        serde_json::from_str(&self.ok(&["sql", "--format", "json", query])).unwrap()
    }

    /// A query's rows as CSV lines, without the header.
    #[track_caller]
    pub(crate) fn rows(&self, query: &str) -> Vec<String> {
        self.ok(&["sql", "--format", "csv", query]).lines().skip(1).map(Into::into).collect()
    }

    #[track_caller]
    pub(crate) fn count(&self, from: &str) -> u64 {
        self.rows(&format!("SELECT count(*) FROM {from}"))[0].parse().unwrap()
    }

    /// Waits until nothing is pending, and asserts that every interval then equals its recomputation.
    #[track_caller]
    pub(crate) fn assert_verified(&self) {
        eventually("corrections", || self.count("weir_pending") == 0);
        let verdicts: Vec<Value> = serde_json::from_str(&self.ok(&["verify", "--format", "json"])).unwrap();
        assert!(
            verdicts.iter().all(|it| it["pending"] == 0 && it["different"] == 0) && verdicts[0]["equal"] != 0,
            "{verdicts:?}"
        );
    }

    /// The files below a folder of the data folder.
    pub(crate) fn files(&self, below: &str) -> Vec<PathBuf> {
        files(&self.path("data").join(below))
    }

    #[track_caller]
    pub(crate) fn start(&self) -> Server {
        Server::start(self.command(&["run"]))
    }
}

#[track_caller]
pub(crate) fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return path.is_file().then(|| path.into()).into_iter().collect() };
    let mut found: Vec<PathBuf> = entries.flat_map(|entry| files(&entry.unwrap().path())).collect();
    found.sort();
    found
}

pub(crate) struct Server {
    pub process: Process,
    pub api: String,
    pub sources: HashMap<String, String>,
    pub log: Arc<Mutex<String>>,
    pub http: Client,
}

impl Server {
    #[track_caller]
    pub(crate) fn start(mut command: Command) -> Self {
        let mut process = Process(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let (mut log, mut sources) = (String::new(), HashMap::new());
        let api = loop {
            let Some(line) = lines.next() else { panic!("the server did not start: {log}") };
            log += &format!("{line}\n");
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [.., name, "listens", "on", address] => drop(sources.insert(name.into(), address.into())),
                [.., "serving", api] => break api.into(),
                _ => {}
            }
        };
        let log = Arc::new(Mutex::new(log));
        let shared = log.clone();
        std::thread::spawn(move || lines.for_each(|line| *shared.lock().unwrap() += &format!("{line}\n")));
        Self { process, api, sources, log, http: http_client() }
    }

    pub(crate) fn connect(&self, source: &str) -> TcpStream {
        let connection = TcpStream::connect(&self.sources[source]).unwrap();
        connection.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        connection
    }

    /// Sends lines to the source `fleet`, as `nc -N` would, and returns the answer.
    pub(crate) fn send(&self, lines: impl AsRef<[u8]>) -> String {
        let mut connection = self.connect("fleet");
        connection.write_all(lines.as_ref()).unwrap();
        finish(connection)
    }

    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}{path}", self.api))
    }

    pub(crate) fn post(&self, path: &str, body: impl Into<reqwest::blocking::Body>) -> RequestBuilder {
        self.http.post(format!("{}{path}", self.api)).body(body)
    }

    pub(crate) fn put(&self, path: &str, body: impl ToString) -> RequestBuilder {
        self.http.put(format!("{}{path}", self.api)).body(body.to_string())
    }

    pub(crate) fn delete(&self, path: &str) -> RequestBuilder {
        self.http.delete(format!("{}{path}", self.api))
    }

    pub(crate) fn post_csv(&self, lines: &str) -> RequestBuilder {
        self.post("/v1/streams/gps", lines.to_owned()).header("content-type", "text/csv")
    }

    pub(crate) fn sql(&self, query: &str) -> RequestBuilder {
        self.post("/v1/sql", query.to_owned())
    }

    /// Stops it as an operator would, and asserts that it exits 0.
    #[track_caller]
    pub(crate) fn stop(mut self) {
        self.process.signal(Signal::TERM);
        assert!(self.process.0.wait().unwrap().success(), "{}", self.log.lock().unwrap());
    }
}

/// Closes the sending half, and returns the answer.
pub(crate) fn finish(mut connection: TcpStream) -> String {
    let mut answer = String::new();
    let _ = connection.shutdown(Shutdown::Write).and_then(|()| connection.read_to_string(&mut answer));
    answer.trim().into()
}

pub(crate) trait Expect {
    /// The JSON of a response that must be a success.
    fn ok(self) -> Value;
    /// Asserts the status, and that the error names `cause`.
    fn refused(self, status: u16, cause: &str);
}

impl Expect for RequestBuilder {
    #[track_caller]
    fn ok(self) -> Value {
        let response = self.send().unwrap();
        let (status, text) = (response.status(), response.text().unwrap());
        assert!(status.is_success(), "{status}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    #[track_caller]
    fn refused(self, status: u16, cause: &str) {
        let response = self.send().unwrap();
        let (found, body) = (response.status().as_u16(), response.json::<Value>().unwrap());
        assert!(
            found == status && body["error"].as_str().is_some_and(|error| error.contains(cause)),
            "{found}: {body}"
        );
    }
}

/// Publishes messages with a blocking MQTT 3.1.1 client, and says whether all were acknowledged.
pub(crate) fn publish(address: &str, password: Option<&str>, qos: rumqttc::QoS, messages: Vec<Vec<u8>>) -> bool {
    publish_on(address, password, qos, messages.into_iter().map(|message| ("fleet/1/gps", message)).collect())
}

/// As [`publish`], each message on its own topic.
pub(crate) fn publish_on(
    address: &str,
    password: Option<&str>,
    qos: rumqttc::QoS,
    messages: Vec<(&str, Vec<u8>)>,
) -> bool {
    use rumqttc::{Event::Incoming, Packet};
    let (host, port) = address.rsplit_once(':').unwrap();
    let mut options = rumqttc::MqttOptions::new("test", host, port.parse().unwrap());
    options.set_max_packet_size(1 << 26, 1 << 26);
    if let Some(password) = password {
        options.set_credentials("device", password);
    }
    let count = messages.len();
    let (client, mut connection) = rumqttc::Client::new(options, count + 1);
    messages.into_iter().for_each(|(topic, message)| client.publish(topic, qos, false, message).unwrap());
    let events = connection.iter().map_while(Result::ok);
    events.filter(|event| matches!(event, Incoming(Packet::PubAck(_) | Packet::PubComp(_)))).take(count).count()
        == count
}

pub(crate) fn http_client() -> Client {
    let client = Client::builder().no_proxy().tls_backend_preconfigured(weir_ingest::trusting_none().unwrap());
    client.timeout(Duration::from_secs(120)).build().unwrap()
}
