"""The interface benchmark: each way in, on small and large inputs of many shapes, and from an edge to its hub."""

import argparse
import math
import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from http.client import HTTPConnection, HTTPException
from itertools import zip_longest
from pathlib import Path

import mqtt
from server import (
    PATIENCE_SECONDS,
    Server,
    allow_many_files,
    base_parser,
    count_fixes,
    linked,
    spread,
    timed,
    wait_until,
)
from workload import CASES, VEHICLES, Case, split, write_areas, write_fixes

YEAR_MS = 365 * 86_400_000
POSTED_ROWS = 10_000
MQTT_WINDOW = 1_000
TOTALS = (
    "SELECT (SELECT count(vehicle) FROM gps) AS stored, sum(events), (SELECT count(*) FROM weir_pending) FROM traffic"
)

# Each differs from the first in one respect.
INPUTS = {
    "csv": CASES["csv"],
    "long-keys": Case("Keys of 80 bytes", "csv", long_keys=True),
    "iso": CASES["csv-iso"],
    "nested": Case("Nested JSON, with `fields`", "json", nested=True),
    "shuffled": CASES["csv-shuffled"],
    "few-areas": Case("About 100 areas", "csv", grid_metres=2_800),
    "many-areas": Case("About 100,000 areas", "csv", grid_metres=86),
    "connections": Case("1,000 connections", "csv", connections=1_000),
    "year": Case("A year of history, by the hour", "csv", interval="1h"),
}


@dataclass(frozen=True)
class Input:
    """A file of fixes, and what each way in makes of it before its clock starts."""

    case: Case
    path: Path

    def prepare(self, way: str) -> None:
        getattr(self, {"MQTT": "scripts", "HTTP": "bodies"}.get(way, "parts"))

    @cached_property
    def parts(self) -> list[Path]:
        return split(self.path, self.case.connections)

    @cached_property
    def lines(self) -> list[list[bytes]]:
        return [part.read_bytes().splitlines() for part in self.parts]

    @cached_property
    def scripts(self) -> list[mqtt.Script]:
        return [mqtt.Script(lines) for lines in self.lines]

    @cached_property
    def bodies(self) -> list[list[bytes]]:
        return [
            [b"\n".join(lines[first : first + POSTED_ROWS]) for first in range(0, len(lines), POSTED_ROWS)]
            for lines in self.lines
        ]


def by_tcp(server: Server, fixes: Input) -> float:
    return server.send(fixes.parts)


def by_mqtt(server: Server, fixes: Input) -> float:
    scripts = fixes.scripts
    with mqtt.connected(server.tcp_port, len(scripts)) as connections:
        began = time.perf_counter()
        mqtt.publish(connections, scripts, MQTT_WINDOW)
    return began


def by_http(server: Server, fixes: Input) -> float:
    """Each connection has one request under way. The API takes no mapping, so nested JSON goes to a source's port."""
    bodies, port = fixes.bodies, server.tcp_port if fixes.case.nested else server.http_port
    headers = {"Content-Type": "text/csv" if fixes.case.format == "csv" else "application/x-ndjson"}
    with ExitStack() as stack:
        connections = [
            stack.enter_context(closing(HTTPConnection("127.0.0.1", port, PATIENCE_SECONDS))) for _ in bodies
        ]
        for connection in connections:
            connection.connect()
        began = time.perf_counter()
        for turn in zip_longest(*bodies):
            busy = [(connection, body) for connection, body in zip(connections, turn, strict=True) if body]
            for connection, body in busy:
                connection.request("POST", "/v1/streams/gps", body, headers)
            for connection, _ in busy:
                response = connection.getresponse()
                answer = response.read()
                if response.status != 200:
                    raise SystemExit(f"weir answered a POST with {response.status}: {answer.decode()}")
    return began


# Each returns when it sent its first byte, once all rows are acknowledged.
SENDERS: dict[str, Callable[[Server, Input], float]] = {"TCP": by_tcp, "MQTT": by_mqtt, "HTTP": by_http}
WAYS = [*SENDERS, "import"]


def serve(server: Server, way: str, fixes: Input, limit: float) -> float:
    """Kills the server once the limit has passed, and then returns infinity."""
    with server:
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            server.process.kill()

        timer = threading.Timer(limit, expire)
        timer.start()
        try:
            began = SENDERS[way](server, fixes)
            server.await_corrections()
            server.stop()
            return time.perf_counter() - began
        except (OSError, RuntimeError, SystemExit, HTTPException):
            if not expired.is_set():
                raise
            return math.inf
        finally:
            timer.cancel()


def run(server: Server, way: str, fixes: Input, limit: float) -> float:
    """The seconds until the views are complete and Weir has exited, or infinity if that is over the limit."""
    fixes.prepare(way)
    os.sync()
    if way in SENDERS:
        return serve(server, way, fixes, limit)
    try:
        return timed(partial(server.call, timeout=limit), "import", "gps", "--source", "fleet", fixes.path)[0]
    except subprocess.TimeoutExpired:
        return math.inf


def measure(options: argparse.Namespace, areas: Path, name: str, rows: int) -> list[float | None]:
    """Each way's median seconds. Fails unless all keep every fix, and count as many in the view."""
    case = replace(INPUTS[name], period_ms=YEAR_MS * VEHICLES // rows) if name == "year" else INPUTS[name]
    fixes = Input(case, areas.with_name(f"fixes.{case.format}"))
    write_fixes(fixes.path, case, rows, options.seed)
    ways = [way for way in options.ways if way in SENDERS or case.connections == 1]
    times: dict[str, list[float]] = {way: [] for way in ways}
    expected: list[int] = []
    for way in ways * options.runs:
        with tempfile.TemporaryDirectory(dir=areas.parent) as folder:
            server = Server(options.weir, Path(folder), areas, case, way.lower() if way in SENDERS else "tcp")
            times[way].append(run(server, way, fixes, options.limit))
            if math.isinf(times[way][-1]):
                continue
            totals = server.row(TOTALS)
        if totals != (expected := expected or [rows, totals[1], 0]):
            raise SystemExit(f"{name} by {way} gave {totals} as stored, counted and pending, and not {expected}")
    return [statistics.median(times[way]) if way in times else None for way in options.ways]


def report_ways(options: argparse.Namespace, areas: Path) -> None:
    ways, small, large = options.ways, options.small, options.large
    heads = [f"{large:,} rows, thousand a second: {ways[0]}", *ways[1:], f"{small:,} rows, ms: {ways[0]}", *ways[1:]]
    print(f"| Input | {' | '.join(heads)} |\n|---|{'---|' * len(heads)}")

    def cell(seconds: float | None, figure: Callable[[float], float], bound: str) -> str:
        if seconds is None:
            return ""
        return f"{bound} {figure(options.limit):,.0f}" if math.isinf(seconds) else f"{figure(seconds):,.0f}"

    for name in options.inputs:
        cells = [cell(each, lambda it: large / it / 1e3, "under") for each in measure(options, areas, name, large)]
        cells += [cell(each, lambda it: 1e3 * it, "over") for each in measure(options, areas, name, small)]
        print(f"| {INPUTS[name].name} | {' | '.join(cells)} |", flush=True)


def forward(weir: Path, areas: Path, fixes: Path, rows: int) -> float:
    """The seconds from the first byte to an edge until its hub has every row."""
    with (
        tempfile.TemporaryDirectory(dir=areas.parent) as folder,
        linked(weir, Path(folder), areas) as (edge, hub),
        hub.client(os.environ["READER_TOKEN"]) as ask,
    ):
        os.sync()
        began = edge.send([fixes])
        wait_until(lambda: count_fixes(ask) == rows, "the hub to have every row", 0.01)
        return time.perf_counter() - began


def report_forwarding(options: argparse.Namespace, areas: Path) -> None:
    print("\n| Rows from an edge to its hub | Milliseconds: median (range) | Thousand rows/s |\n|---|---|---|")
    for rows in (options.small, options.large):
        write_fixes(fixes := areas.with_name("fixes.csv"), CASES["csv"], rows, options.seed)
        times = [1e3 * forward(options.weir, areas, fixes, rows) for _ in range(options.runs)]
        print(f"| {rows:,} | {spread(times, 0)} | {rows / statistics.median(times):,.0f} |", flush=True)


PARTS = {"ways": report_ways, "forwarding": report_forwarding}


def main() -> None:
    parser = base_parser(__doc__, runs=1)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--small", type=int, default=10_000, help="rows")
    parser.add_argument("--large", type=int, default=2_000_000, help="rows")
    parser.add_argument("--limit", type=float, default=10, help="seconds after which a way in is given up")
    options = parser.parse_args()
    options.weir = options.weir.resolve()
    if min(options.small, options.large) < (fewest := INPUTS["connections"].connections):
        parser.error(f"an input has at least {fewest} rows")

    allow_many_files()
    with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=options.folder) as scratch:
        areas = Path(scratch, "areas.geojson").resolve()
        write_areas(areas, options.seed)
        for part in options.parts:
            PARTS[part](options, areas)


if __name__ == "__main__":
    main()
