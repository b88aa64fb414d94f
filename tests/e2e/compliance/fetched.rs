//! The other ends of transports that acknowledge nothing. For them, a record is acknowledged once Weir counts it.

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Mutex;

use super::peers::Peer;
use crate::harness::*;
use crate::outside::servers::{Ftp, Kafka, Postgres};

pub(crate) trait Supply: Sync {
    fn source(&self) -> String;
    fn format(&self) -> &str {
        "csv"
    }
    fn offer(&self, lines: &[u8]);
    /// Offers only the first `sent` bytes, and says how many rejects that makes.
    fn offer_part(&self, line: &[u8], sent: usize) -> u64;
}

pub(crate) struct Fetched<S>(pub S);

fn counted(server: &Server) -> u64 {
    let rows = server.sql("SELECT stored + repeats + rejected AS n FROM weir_sources WHERE source = 'tested'").ok();
    rows[0]["n"].as_u64().unwrap()
}

impl<S: Supply> Peer for Fetched<S> {
    fn source(&self) -> String {
        self.0.source()
    }

    fn format(&self) -> &str {
        self.0.format()
    }

    fn send(&self, server: &Server, message: &[u8]) -> bool {
        let all = counted(server) + message.iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.0.offer(message);
        eventually("the records", || counted(server) >= all);
        counted(server) == all
    }

    fn cut(&self, server: &Server, message: &[u8], sent: usize) {
        let rejects = self.0.offer_part(message, sent);
        // Time for it to be taken for a whole record. A slow machine can only make this pass.
        std::thread::sleep(std::time::Duration::from_millis(2500));
        eventually("the rejects", || counted(server) >= rejects);
        assert_eq!(counted(server), rejects);
    }
}

pub(crate) struct Logger(TcpListener);

impl Logger {
    pub(crate) fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }
}

impl Supply for Logger {
    fn source(&self) -> String {
        format!("connect = 'tcp://{}'", self.0.local_addr().unwrap())
    }

    fn offer(&self, lines: &[u8]) {
        self.0.accept().unwrap().0.write_all(lines).unwrap();
    }

    fn offer_part(&self, line: &[u8], sent: usize) -> u64 {
        self.offer(&line[..sent]);
        1
    }
}

/// Appends to a file, and goes on within a line that was left unfinished.
#[derive(Default)]
pub(crate) struct Writer(Mutex<usize>);

impl Writer {
    fn write(&self, path: &Path, lines: &[u8], until: usize) {
        let from = std::mem::replace(&mut *self.0.lock().unwrap(), until % lines.len());
        std::fs::File::options().create(true).append(true).open(path).unwrap().write_all(&lines[from..until]).unwrap();
    }
}

/// A source that reads the file `log.csv` of a folder.
pub(crate) trait Shelf: Sync {
    fn source(&self) -> String;
    fn folder(&self) -> (&Path, &Writer);
}

impl<S: Shelf> Supply for S {
    fn source(&self) -> String {
        Shelf::source(self) + "\nevery = '100ms'"
    }

    fn offer(&self, lines: &[u8]) {
        self.offer_part(lines, lines.len());
    }

    fn offer_part(&self, line: &[u8], sent: usize) -> u64 {
        let (folder, writer) = self.folder();
        writer.write(&folder.join("log.csv"), line, sent);
        0
    }
}

pub(crate) struct Local<const IS_FILE: bool>(tempfile::TempDir, Writer);
pub(crate) type Growing = Local<true>;
pub(crate) type Inbox = Local<false>;

impl<const IS_FILE: bool> Local<IS_FILE> {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), Writer::default())
    }
}

impl<const IS_FILE: bool> Shelf for Local<IS_FILE> {
    fn source(&self) -> String {
        format!("connect = 'file://{}{}'", self.0.path().display(), if IS_FILE { "/log.csv" } else { "" })
    }

    fn folder(&self) -> (&Path, &Writer) {
        (self.0.path(), &self.1)
    }
}

impl Shelf for Ftp {
    fn source(&self) -> String {
        format!("connect = 'ftp://127.0.0.1:{}/pub'", self.port)
    }

    fn folder(&self) -> (&Path, &Writer) {
        (&self.public, &self.writer)
    }
}

impl Postgres {
    fn insert(&self, lines: &[u8], end: &str) {
        let values = str::from_utf8(lines).unwrap().lines().map(|line| {
            let fields = line.split(',').chain(std::iter::repeat("1")).take(5);
            format!("('{}')", Vec::from_iter(fields).join("','"))
        });
        self.sql(&format!("BEGIN; INSERT INTO fixes VALUES {}; {end};", Vec::from_iter(values).join(",")));
    }
}

impl Supply for Postgres {
    fn source(&self) -> String {
        self.sql("CREATE TABLE fixes (vehicle text, time text, lat text, lon text, speed text, id serial)");
        format!("{}query = 'SELECT * FROM fixes'\ncursor = 'id'\nevery = '100ms'", self.keys())
    }

    fn format(&self) -> &str {
        "json"
    }

    fn offer(&self, lines: &[u8]) {
        self.insert(lines, "COMMIT");
    }

    fn offer_part(&self, line: &[u8], sent: usize) -> u64 {
        self.insert(&line[..sent], "SELECT pg_sleep(0.5); ROLLBACK");
        0
    }
}

impl Supply for Kafka {
    fn source(&self) -> String {
        format!("connect = 'kafka://{}/gps'", self.address)
    }

    fn offer(&self, lines: &[u8]) {
        self.produce("gps", lines);
    }

    /// A message is whole at the broker, so this is a producer whose request breaks off.
    fn offer_part(&self, line: &[u8], sent: usize) -> u64 {
        let request = [&(line.len() as u32).to_be_bytes(), &line[..sent]].concat();
        std::net::TcpStream::connect(&self.address).unwrap().write_all(&request).unwrap();
        0
    }
}
