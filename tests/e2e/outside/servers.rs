//! PostgreSQL, vsftpd, and the mock Kafka cluster of librdkafka, each in a temporary folder and on loopback.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{daemon, free_port};
use crate::compliance::fetched::Writer;
use crate::harness::*;

const NOBODY: u32 = 65534;

/// Neither server runs as root.
fn unprivileged(program: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    if rustix::process::geteuid().is_root() {
        files(folder).iter().map(PathBuf::as_path).chain([folder]).for_each(|path| {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        });
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder);
    command
}

fn with_input(command: &mut Command, input: &[u8]) -> String {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    succeeded(child.wait_with_output().unwrap())
}

pub(crate) struct Postgres {
    process: Process,
    pub port: u16,
    /// It has the server's `cert.pem`.
    pub home: Weir,
}

impl Postgres {
    pub(crate) fn start() -> Self {
        Self::start_on_port(free_port())
    }

    pub(crate) fn start_on_port(port: u16) -> Self {
        let home = Weir::new("");
        let programs = Path::new("/usr/lib/postgresql").read_dir().unwrap().flatten().map(|it| it.path().join("bin"));
        let programs = programs.filter(|folder| folder.join("initdb").exists()).max().unwrap();
        home.write_certificate();
        std::fs::set_permissions(home.path("key.pem"), PermissionsExt::from_mode(0o600)).unwrap();
        let run = |name: &str| unprivileged(programs.join(name), &home.path(""));
        succeeded(run("initdb").args(["-D", "db", "-U", "weir", "-A", "trust", "--no-sync"]).output().unwrap());
        let settings = [
            "--unix_socket_directories=",
            "--fsync=off",
            "--ssl=on",
            "--ssl_cert_file=../cert.pem",
            "--ssl_key_file=../key.pem",
        ];
        let process =
            daemon(run("postgres").args(["-D", "db", "-h", "127.0.0.1", "-p", &port.to_string()]).args(settings), port);
        let server = Self { process, port, home };
        eventually("PostgreSQL", || server.psql().args(["-c", "SELECT"]).output().unwrap().status.success());
        server
    }

    /// Of a source or sink.
    pub(crate) fn keys(&self) -> String {
        format!("connect = 'postgres://127.0.0.1:{}/postgres'\nusername = 'weir'\n", self.port)
    }

    pub(crate) fn psql(&self) -> Command {
        let mut psql = Command::new("psql");
        psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", &format!("postgres://weir@127.0.0.1:{}/postgres", self.port)]);
        psql
    }

    pub(crate) fn sql(&self, script: &str) -> String {
        with_input(&mut self.psql(), script.as_bytes()).trim().into()
    }
}

impl Drop for Postgres {
    /// Killed, it would leave its shared memory behind.
    fn drop(&mut self) {
        self.process.signal(rustix::process::Signal::QUIT);
        let _ = self.process.0.wait();
    }
}

pub(crate) struct Ftp {
    _process: Process,
    pub port: u16,
    /// The folder `pub`.
    pub public: PathBuf,
    pub writer: Writer,
    pub home: Weir,
}

impl Ftp {
    pub(crate) fn start(is_secure: bool) -> Self {
        let (home, port) = (Weir::new(""), free_port());
        let (public, root) = (home.path("pub"), home.path("").display().to_string());
        std::fs::create_dir(&public).unwrap();
        std::fs::set_permissions(&public, PermissionsExt::from_mode(0o777)).unwrap();
        home.write_certificate();
        let on =
            "listen run_as_launching_user anonymous_enable write_enable anon_upload_enable anon_other_write_enable";
        let tls = if is_secure { "ssl_enable allow_anon_ssl force_anon_logins_ssl force_anon_data_ssl" } else { "" };
        let on: String = on.split(' ').chain(tls.split_whitespace()).map(|name| format!("{name}=YES\n")).collect();
        home.write(
            "vsftpd.conf",
            format!(
                "{on}listen_address=127.0.0.1\nlisten_port={port}\nanon_root={root}\nseccomp_sandbox=NO\n\
                 rsa_cert_file={root}/cert.pem\nrsa_private_key_file={root}/key.pem\n"
            ),
        );
        let process = daemon(unprivileged("/usr/sbin/vsftpd", &home.path("")).arg("vsftpd.conf"), port);
        Self { _process: process, port, public, writer: Writer::default(), home }
    }
}

pub(crate) struct Kafka {
    _process: Process,
    pub address: String,
}

impl Kafka {
    /// It has the topics `gps` and `out`, of four partitions.
    pub(crate) fn start() -> Self {
        let mut kcat = Command::new("kcat");
        kcat.args(["-b", "unused", "-X", "test.mock.num.brokers=1", "-d", "mock", "-C", "-t", "idle"]);
        let mut process = Process(kcat.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.split_once("bootstrap.servers=")?.1.trim().to_owned())).unwrap();
        std::thread::spawn(move || lines.count());
        let server = Self { _process: process, address };
        ["gps", "out"].iter().for_each(|topic| drop(server.kcat(&["-L", "-t", topic], b"")));
        server
    }

    pub(crate) fn kcat(&self, arguments: &[&str], input: &[u8]) -> String {
        with_input(Command::new("kcat").args(["-b", &self.address]).args(arguments), input)
    }

    /// A message a line.
    pub(crate) fn produce(&self, topic: &str, lines: &[u8]) {
        self.kcat(
            &["-P", "-t", topic, "-X", "message.max.bytes=4000000", "-X", "sticky.partitioning.linger.ms=0"],
            lines,
        );
    }
}
