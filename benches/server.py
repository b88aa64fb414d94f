"""`weir run` with the benchmarks' configuration, on free loopback ports."""

import argparse
import json
import os
import re
import resource
import secrets
import shutil
import signal
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Self, TypeVar

import duckdb
from workload import CASES, HEIGHT, NESTED_FIELDS, SOUTH, WEST, WIDTH, Case, write_areas

T = TypeVar("T")
# From a path, and a body if it is a POST, to the answer.
Ask = Callable[[str, bytes | None], bytes]

PATIENCE_SECONDS = 120
SETTLE_SECONDS = 8
# What each of several connections sends in its turn.
PIECE_BYTES = 16_384

CONFIG = """
[http]
listen = "127.0.0.1:0"

[streams.gps]
columns = ["vehicle text", "time timestamp", "lat double", "lon double", "speed double"]
key = "vehicle"
time = "time"
lateness = "{lateness}s"

[sources.fleet]
stream = "gps"
listen = "{transport}://127.0.0.1:0"
format = "{format}"
{fields}

[views.traffic]
kind = "traffic"
input = "gps"
interval = "{interval}"
areas = {areas}
speed_unit = "km/h"
reference = 40.0
"""

HOTSPOTS = """
[views.hotspots]
kind = "lisa"
input = "traffic"
value = "indicator"
"""

HUB = """
[hub]
edges = ["edge"]

[tokens.edge]
secret = { env = "EDGE_TOKEN" }
scope = "write"

[tokens.reader]
secret = { env = "READER_TOKEN" }
scope = "read"
"""

EDGE = """
[upstream]
connect = "http://127.0.0.1:{port}"
token = {{ env = "EDGE_TOKEN" }}
"""


def memory(pid: int, field: str) -> int:
    """Bytes that a process has resident (VmRSS) or has had at most (VmHWM); 0 once it has ended."""
    try:
        found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return int(found[1]) * 1024 if found else 0


def allow_many_files() -> None:
    """Lifts the limit on open files and connections as far as it goes."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def finish(connection: socket.socket) -> int:
    """Closes the sending half, and returns how many rows were stored."""
    connection.shutdown(socket.SHUT_WR)
    return stored(connection)


def stored(connection: socket.socket) -> int:
    """Waits for the answer to a connection whose sending half is closed."""
    answer = connection.makefile().readline()
    if not (count := re.match(r"ok stored=(\d+)", answer)):
        raise RuntimeError(f"weir answered {answer!r}")
    return int(count[1])


def count_fixes(ask: Ask) -> int:
    """The stream's row count, which takes no query."""
    [rows] = (stream["rows"] for stream in json.loads(ask("/v1/streams", None)) if stream["name"] == "gps")
    return int(rows)


def spread(values: list[float], digits: int) -> str:
    """The median, and the range in brackets."""
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f}–{max(values):.{digits}f})"


def timed(work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    """The seconds that it took, and its result."""
    began = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - began, result


def settle() -> None:
    """A virtual machine may stall its disk while it hands back the memory that an earlier step has freed."""
    time.sleep(SETTLE_SECONDS)


def wait_until(holds: Callable[[], object], what: str, pause: float) -> None:
    """Asks again after each pause, and fails if it never holds."""
    deadline = time.perf_counter() + PATIENCE_SECONDS
    while not holds():
        if time.perf_counter() > deadline:
            raise SystemExit(f"waited {PATIENCE_SECONDS} s in vain for {what}")
        time.sleep(pause)


class Server:
    """Runs within a `with` block. Its commands also work outside one."""

    def __init__(
        self, weir: Path, folder: Path, areas: Path, case: Case, transport: str = "tcp", rest: str = HOTSPOTS
    ) -> None:
        """`rest` ends the configuration, and starts within the traffic view's section."""
        config, lateness = folder / "weir.toml", 2 + case.shuffle_ms // 1000
        polygons = f'{{ file = {json.dumps(str(areas))}, id = "name" }}'
        squares = f"{{ grid = {case.grid_metres}, bounds = {[WEST, SOUTH, WEST + WIDTH, SOUTH + HEIGHT]} }}"
        start = CONFIG.format(
            transport=transport,
            format=case.format,
            fields=NESTED_FIELDS if case.nested else "",
            areas=squares if case.grid_metres else polygons,
            lateness=lateness,
            interval=case.interval,
        )
        config.write_text(start + rest)
        self.folder = folder
        self.command = [str(weir), "-c", str(config)]

    def __enter__(self) -> Self:
        self.process = subprocess.Popen([*self.command, "run"], stderr=subprocess.PIPE, text=True)
        assert self.process.stderr is not None
        self.ports: dict[str, int] = {}
        log = ""
        for line in self.process.stderr:
            log += line
            if found := re.search(r"(\w+)(?: listens on)? \S+:(\d+)$", line):
                self.ports[found[1]] = int(found[2])
            if "serving" in self.ports:
                self.tcp_port, self.http_port = self.ports["fleet"], self.ports["serving"]
                return self
        raise RuntimeError(f"weir did not start: {log}")

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.tcp_port))

    def request(self, path: str, body: str | None = None) -> tuple[int, bytes]:
        connection = HTTPConnection("127.0.0.1", self.http_port, timeout=PATIENCE_SECONDS)
        connection.request("GET" if body is None else "POST", path, body)
        response = connection.getresponse()
        return response.status, response.read()

    @contextmanager
    def client(self, token: str | None = None) -> Iterator[Ask]:
        """Requests on one connection that is kept alive. Each must succeed."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}

        def ask(path: str, body: bytes | None) -> bytes:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            answer = response.read()
            if response.status != 200:
                raise SystemExit(f"weir answered {path} with {response.status}: {answer.decode()}")
            return answer

        with closing(HTTPConnection("127.0.0.1", self.http_port, timeout=PATIENCE_SECONDS)) as connection:
            yield ask

    def row(self, query: str) -> list[int]:
        answer = subprocess.check_output([*self.command, "sql", "--format", "json", query])
        return list(json.loads(answer)[0].values())

    def await_corrections(self) -> None:
        """Returns once the views have taken in the late rows."""
        with self.client() as ask:
            wait_until(
                lambda: not json.loads(ask("/v1/sql", b"SELECT * FROM weir_pending LIMIT 1")), "corrections", 0.02
            )

    def send(self, parts: list[Path]) -> float:
        """Sends each file on a TCP connection of its own, all at once, until all are stored. Returns when it began."""
        piece = PIECE_BYTES if len(parts) > 1 else 1 << 30
        with ExitStack() as stack:
            connections = [stack.enter_context(self.connect()) for _ in parts]
            files = [stack.enter_context(part.open("rb")) for part in parts]
            began, busy = time.perf_counter(), list(zip(connections, files, strict=True))
            while busy:
                busy = [(to, file) for to, file in busy if os.sendfile(to.fileno(), file.fileno(), None, piece)]
            for connection in connections:
                connection.shutdown(socket.SHUT_WR)
            for connection in connections:
                stored(connection)
        return began

    def call(self, *words: str | Path, timeout: float | None = None) -> bytes:
        """Runs a command of Weir's, and returns its output."""
        done = subprocess.run([*self.command, *words], capture_output=True, check=False, timeout=timeout)
        if done.returncode != 0:
            raise SystemExit(f"weir {words[0]} failed: {done.stderr.decode()}")
        return done.stdout

    def peer(self, *tables: str) -> duckdb.DuckDBPyConnection:
        """DuckDB on two threads, with a view of each table's files in the archive."""
        db = duckdb.connect()
        db.execute("SET threads = 2; SET parquet_metadata_cache = true")
        db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        for table in tables:
            files = self.folder / "data" / "archive" / table / "*" / "*.parquet"
            db.read_parquet(str(files), hive_partitioning=False).create_view(table)
        return db

    def resident(self) -> int:
        """The bytes that the server and its query processes have resident together."""
        total = memory(self.process.pid, "VmRSS")
        for status in Path("/proc").glob("[0-9]*/stat"):
            try:
                parent = int(status.read_text().rsplit(")", 1)[1].split()[1])
            except OSError:
                continue
            total += memory(int(status.parent.name), "VmRSS") if parent == self.process.pid else 0
        return total

    def start_seconds(self) -> float:
        """Starts it once, and returns how long it took to be healthy."""
        began = time.perf_counter()
        with self, self.client() as ask:
            ask("/health", None)
            return time.perf_counter() - began

    def stop(self) -> int:
        """Stops it cleanly, and returns the most that it ever had resident."""
        pid = self.process.pid
        peaks = [memory(pid, "VmHWM")]

        def watch() -> None:
            while peaks[-1]:
                time.sleep(0.002)
                peaks.append(memory(pid, "VmHWM"))

        watcher = threading.Thread(target=watch)
        self.process.send_signal(signal.SIGTERM)
        watcher.start()
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        watcher.join()
        if self.process.wait() != 0:
            raise RuntimeError(f"weir exited with {self.process.returncode}")
        return max(peaks)


class CustomServer(Server):
    """One with a configuration of its own."""

    def __init__(self, weir: Path, folder: Path, config: str) -> None:
        (folder / "weir.toml").write_text(config)
        self.folder, self.command = folder, [str(weir), "-c", str(folder / "weir.toml")]


@contextmanager
def linked(weir: Path, folder: Path, areas: Path) -> Iterator[tuple[Server, Server]]:
    """An edge and its hub, both running, once the link is up."""
    os.environ.update(EDGE_TOKEN=secrets.token_hex(16), READER_TOKEN=secrets.token_hex(16))

    def node(name: str, rest: str) -> Server:
        (folder / name).mkdir()
        return Server(weir, folder / name, areas, CASES["csv"], rest=HOTSPOTS + rest)

    with node("hub", HUB) as hub, node("edge", EDGE.format(port=hub.http_port)) as edge:
        wait_until(lambda: hub.row("SELECT count(*) FROM weir_links WHERE state = 'up'") == [1], "the link", 0.1)
        yield edge, hub


def base_parser(description: str | None, runs: int) -> argparse.ArgumentParser:
    """The options that most benchmarks have."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--weir", type=Path, required=True, help="the release binary")
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", default="/var/tmp", help="on the disk to measure")
    return parser


def archive_parser(description: str | None, runs: int) -> argparse.ArgumentParser:
    """The options of the benchmarks that read an archive."""
    parser = base_parser(description, runs)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the loaded data here, and use it again")
    return parser


@contextmanager
def loaded(options: argparse.Namespace, name: str, rest: str, load: Callable[[Server], None]) -> Iterator[Server]:
    """A running server on a compacted archive, which `load` fills unless one of that name and seed was kept."""
    with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=options.folder) as scratch:
        folder = Path(options.keep or scratch, f"{name}-seed-{options.seed}").resolve()
        areas, complete = folder / "areas.geojson", folder / "complete"
        folder.mkdir(parents=True, exist_ok=True)
        server = Server(options.weir.resolve(), folder, areas, CASES["csv"], rest=rest)
        if not complete.exists():
            shutil.rmtree(folder / "data", ignore_errors=True)
            write_areas(areas, options.seed)
            load(server)
            server.call("compact")
            complete.touch()
        os.sync()
        with server:
            yield server
            server.stop()
