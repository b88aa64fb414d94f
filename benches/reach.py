"""The reach benchmark: delays, requests a second, the archive's size, memory and the start, each beside its target."""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import systems
from delays import SLICES_A_SECOND, closed_to_served, sent_to_visible
from server import Server, base_parser, linked, settle, spread
from workload import CASES, COLUMNS, READ_CSV, ROWS, Floats, time_of, write_areas, write_fixes

CASE = CASES["csv"]
GROWTH = 10
MILLISECONDS = {"us": 1e-3, "ms": 1.0, "s": 1e3, "m": 6e4}

# What, its target, and what was measured.
Rows = Iterator[tuple[str, str, str]]


@dataclass(frozen=True)
class Trial:
    """Has an empty folder of its own."""

    options: argparse.Namespace
    folder: Path
    areas: Path

    def server(self) -> Server:
        return Server(self.options.weir, self.folder, self.areas, CASE)

    def fixes(self, rows: int) -> Path:
        write_fixes(self.folder / "fixes.csv", CASE, rows, self.options.seed)
        os.sync()
        return self.folder / "fixes.csv"

    def job(self, fixes: Path, folder: Path) -> systems.Job:
        return systems.Job(CASE, fixes, self.areas, folder, self.options.weir)


def percentiles(seconds: Floats) -> str:
    median, p99 = 1000 * np.percentile(seconds, [50, 99])
    return f"p50 {median:.1f} ms, p99 {p99:.1f} ms"


def visible(trial: Trial) -> Rows:
    rate = trial.options.rate
    fixes = trial.fixes(rate * trial.options.seconds)
    settle()
    with trial.server() as server:
        delays, reached, queries = sent_to_visible(server, fixes, rate)
    for probe, seconds in delays.items():
        yield f"Sent to visible in {probe}, at {rate:,} fixes/s", "p99 under 100 ms", percentiles(seconds)
    yield "The load meanwhile", "", f"{reached:,.0f} fixes/s, and {queries} other queries"


def closing(trial: Trial) -> Rows:
    settle()
    with trial.server() as server:
        delays = closed_to_served(server, trial.options.intervals, trial.options.seed)
    yield f"Watermark to indicators and LISA served, {COLUMNS * ROWS:,} areas", "p99 under 50 ms", percentiles(delays)


def latest(trial: Trial) -> Rows:
    server, options = trial.server(), trial.options
    server.call("import", "gps", trial.fixes(min(options.rows, 1_000_000)))
    path = f"/v1/traffic/traffic?area=a{COLUMNS // 2}-{ROWS // 2}"
    with server:
        if b'"indicator"' not in (answer := server.request(path)[1]):
            raise SystemExit(f"{path} has no indicator: {answer!r}")
        load = ["--threads=1", f"--connections={options.clients}", f"--duration={options.seconds}s", "--latency"]
        report = subprocess.check_output(["wrk", *load, f"http://127.0.0.1:{server.http_port}{path}"], text=True)
    rate, p99 = re.search(r"Requests/sec:\s+(\S+)", report), re.search(r"99%\s+([\d.]+)(\w+)", report)
    if not rate or not p99 or "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"requests failed:\n{report}")
    yield (
        f"Latest indicator of one area, {options.clients} connections",
        "30,000 requests/s, p99 under 5 ms",
        f"{float(rate[1]):,.0f} requests/s, p99 {float(p99[1]) * MILLISECONDS[p99[2]]:.1f} ms",
    )


def archive(trial: Trial) -> Rows:
    rows, server, peer = trial.options.rows, trial.server(), trial.folder / "peer.parquet"
    fixes = trial.fixes(rows)
    systems.weir(trial.job(fixes, trial.folder))
    server.call("compact")
    with server.peer("gps") as db:
        copy = f"COPY (SELECT * REPLACE (epoch_ms(time) AS time) FROM {READ_CSV}) TO $peer"
        db.execute(copy, {"fixes": str(fixes), "peer": str(peer)})
        kept = "SELECT vehicle, time::TIMESTAMP, lat, lon, speed FROM gps"
        check = f"SELECT (SELECT count(*) FROM gps), count(*) FROM (FROM read_parquet(?) EXCEPT ALL {kept})"
        [(stored, lost)] = db.execute(check, [str(peer)]).fetchall()
    if stored != rows or lost:
        raise SystemExit(f"the archive has {stored} of {rows} rows, and {lost} are missing or changed")
    ours = sum(file.stat().st_size for file in (trial.folder / "data/archive/gps").rglob("*.parquet")) / rows
    theirs = peer.stat().st_size / rows
    yield (
        f"Archive of {rows:,} fixes after compaction ÷ DuckDB's default Parquet",
        "at most 0.7, lossless",
        f"{ours / theirs:.2f}: {ours:.1f} and {theirs:.1f} bytes a row, lossless",
    )


def idle(trial: Trial) -> Rows:
    def resident(server: Server) -> str:
        time.sleep(trial.options.seconds / 2)
        return f"{server.resident() / 1e6:.0f} MB"

    with trial.server() as server:
        yield "Memory of an idle server", "under 60 MB", resident(server)
    with linked(trial.options.weir, trial.folder, trial.areas) as (edge, _):
        yield "Memory of an idle edge, linked to its hub", "under 50 MB", resident(edge)


def start(trial: Trial) -> Rows:
    server, times = trial.server(), []
    for _ in range(trial.options.runs):
        shutil.rmtree(trial.folder / "data", ignore_errors=True)
        times.append(1000 * server.start_seconds())
    yield "Start to healthy, in an empty folder", "under 300 ms", f"{spread(times, 0)} ms"


def growth(trial: Trial) -> Rows:
    rows, piece, fixes = trial.options.base_rows, trial.folder / "piece", trial.folder / "fixes"

    def extend(number: int) -> None:
        """The vehicles start from new places in each piece."""
        write_fixes(piece, CASE, rows, trial.options.seed + number, time_of(number * rows))
        with fixes.open("ab") as file:
            file.write(piece.read_bytes())

    def run(expected: int) -> tuple[float, float]:
        os.sync()
        with tempfile.TemporaryDirectory(dir=trial.folder) as folder:
            result = systems.weir(trial.job(fixes, Path(folder)))
        if result.rows != expected:
            raise SystemExit(f"weir kept {result.rows} of {expected} fixes")
        return result.seconds, result.peak_bytes / 1e6

    def measure(pieces: int) -> tuple[float, float]:
        seconds, peaks = zip(*(run(pieces * rows) for _ in range(trial.options.runs)), strict=True)
        return statistics.median(seconds), max(peaks)

    extend(0)
    short, low = measure(1)
    for number in range(1, GROWTH):
        extend(number)
    long, high = measure(GROWTH)
    sizes, target = f"{rows:,} and {GROWTH * rows:,} fixes", f"at most {GROWTH} times"
    yield f"Time for {sizes}", target, f"{short:.2f} and {long:.2f} s: {long / short:.1f} times"
    yield f"Peak memory for {sizes}", f"{target}, under 1 GB", f"{low:.0f} and {high:.0f} MB: {high / low:.1f} times"


TRIALS: dict[str, Callable[[Trial], Rows]] = {
    each.__name__: each for each in (visible, closing, latest, archive, idle, start, growth)
}


def main() -> None:
    parser = base_parser(__doc__, runs=3)
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--seconds", type=int, default=10, help="of visible and latest; idle waits half of it")
    parser.add_argument("--rate", type=int, default=1_000_000, help="fixes a second, in visible")
    parser.add_argument("--intervals", type=int, default=200, help="to close, in closing")
    parser.add_argument("--clients", type=int, default=32, help="wrk's connections, in latest")
    parser.add_argument("--rows", type=int, default=10_000_000, help="in archive")
    parser.add_argument("--base-rows", type=int, default=2_000_000, help="the smaller input of growth")
    options = parser.parse_args()
    options.weir = options.weir.resolve()
    # Four fixes share a millisecond, and a marker must be the last of them.
    if options.rate <= 0 or options.rate % (4 * SLICES_A_SECOND):
        parser.error(f"--rate is a multiple of {4 * SLICES_A_SECOND}")
    if "latest" in options.trials and not shutil.which("wrk"):
        parser.error("the trial `latest` needs wrk: apt-get install wrk")

    print("| What | Target | Measured |\n|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=options.folder) as scratch:
        areas = Path(scratch, "areas.geojson").resolve()
        write_areas(areas, options.seed)
        for name in options.trials:
            with tempfile.TemporaryDirectory(dir=areas.parent) as folder:
                for cells in TRIALS[name](Trial(options, Path(folder), areas)):
                    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
