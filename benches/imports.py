"""The import benchmark: the same fixes through `weir import`, and over TCP to a running server."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import duckdb
from server import Server, spread
from workload import CASES, READ_CSV, write_areas, write_fixes

CASE = CASES["csv"]

# Each input's file name, order and options for DuckDB's COPY.
INPUTS = {
    "ordered": ("ordered.csv", "time", "HEADER false"),
    "grouped": ("grouped.csv", "vehicle, time", "HEADER false"),
    "parquet": ("ordered.parquet", "time", "FORMAT parquet"),
    "gzip": ("ordered.csv.gz", "time", "HEADER false, COMPRESSION gzip"),
}
BASELINE = ("ordered", "TCP")
TRIALS = [BASELINE, ("grouped", "TCP"), *((name, "import") for name in INPUTS)]

PENDING = "SELECT count(*) FROM weir_pending"
TOTALS = """SELECT (SELECT count(vehicle) FROM gps) AS stored, count(*), sum(events), sum(vehicles),
    CAST(round(10 * sum(speed_sum)) AS BIGINT) AS speeds FROM traffic"""


def write_input(name: str, fixes: Path) -> Path:
    file, order, options = INPUTS[name]
    path = fixes.with_name(file)
    when = "epoch_ms(time)" if name == "parquet" else "time"
    select = f"SELECT * REPLACE ({when} AS time) FROM {READ_CSV}"
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        db.execute(f"COPY ({select} ORDER BY {order}) TO $path ({options})", {"fixes": str(fixes), "path": str(path)})
    return path


def send(server: Server, path: Path) -> float:
    """From the first byte until late rows have been corrected for and `weir run` has exited."""
    with server:
        began = server.send([path])
        server.await_corrections()
        server.stop()
        return time.perf_counter() - began


def load(server: Server, path: Path) -> float:
    """From the start of `weir import` until it has exited."""
    began = time.perf_counter()
    done = subprocess.run([*server.command, "import", "gps", path], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{path.name} was not imported: {done.stderr}")
    return time.perf_counter() - began


WAYS = {"TCP": send, "import": load}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, required=True, help="the release binary")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--folder", default="/var/tmp", help="on the disk to measure")
    options = parser.parse_args()

    trials = [trial for trial in TRIALS if trial == BASELINE or trial[0] in options.inputs]
    rates: dict[tuple[str, str], list[float]] = {trial: [] for trial in trials}
    with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=options.folder) as scratch:
        areas, fixes = Path(scratch, "areas.geojson").resolve(), Path(scratch, "fixes").resolve()
        write_areas(areas, options.seed)
        write_fixes(fixes, CASE, options.rows, options.seed)
        paths = {name: write_input(name, fixes) for name in {name for name, _ in trials}}
        expected: list[int] = []
        for name, way in trials * options.runs:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                server = Server(options.weir.resolve(), Path(folder), areas, CASE)
                os.sync()
                rates[name, way].append(options.rows / WAYS[way](server, paths[name]) / 1e6)
                totals, [pending] = server.row(TOTALS), server.row(PENDING)
            expected = expected or [options.rows, *totals[1:]]
            if totals != expected or pending:
                raise SystemExit(f"{name} by {way} gave {totals} with {pending} pending, and not {expected}")

    print("| Input | Way in | Million fixes/s: median (range) | Rate ÷ that of ordered.csv over TCP |")
    print("|---|---|---|---|")
    for (name, way), runs in rates.items():
        ratio = statistics.median(runs) / statistics.median(rates[BASELINE])
        print(f"| {paths[name].name} | {way} | {spread(runs, 2)} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
