"""The traffic benchmark: GPS fixes in, all of them kept, indicators per area and minute out."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import systems
from systems import Job, Result
from workload import CASES, split, write_areas, write_fixes

SYSTEMS: dict[str, Callable[[Job], Result]] = {
    "Weir": systems.weir,
    "ClickHouse": systems.clickhouse,
    "DuckDB": systems.duckdb,
    "Spark": systems.spark,
}


def measure(system: str, job: Job) -> Result:
    """Runs in a new process, so that each has its own peak memory, and with no writes outstanding."""
    os.sync()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(SYSTEMS[system], job).result()


def check(results: dict[str, list[Result]], rows: int) -> None:
    """Fails unless every run kept every fix, and all that use the polygons gave the same indicators."""
    runs = [result for each in results.values() for result in each]
    totals = zip(*(run.totals for run in runs if run.totals), strict=True)
    # ClickHouse's polygon dictionary rounds to 32-bit floats, which moves a few fixes across borders.
    if any(run.rows != rows for run in runs) or any(max(total) > 1.001 * min(total) for total in totals):
        raise SystemExit(f"the systems disagree: {results}")


def report(case: str, results: dict[str, list[Result]], rows: int) -> None:
    rates = {system: [rows / run.seconds / 1e6 for run in runs] for system, runs in results.items()}
    for system, runs in results.items():
        rate, spread = statistics.median(rates[system]), f"{min(rates[system]):.2f}–{max(rates[system]):.2f}"
        ratio = f"{statistics.median(rates['Weir']) / rate:.2f}" if "Weir" in rates else ""
        memory = max(run.peak_bytes for run in runs) / 1e6
        print(f"| {case} | {system} | {rate:.2f} ({spread}) | {ratio} | {memory:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, required=True, help="the release binary")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["csv", "json"])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["Weir", "ClickHouse", "DuckDB"])
    parser.add_argument("--folder", default="/var/tmp", help="on the disk to measure")
    options = parser.parse_args()

    print("| Input | System | Million fixes/s: median (range) | Weir ÷ system | Peak memory, MB |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=options.folder) as scratch:
        areas, fixes = Path(scratch, "areas.geojson").resolve(), Path(scratch, "fixes").resolve()
        write_areas(areas, options.seed)
        for case in options.cases:
            write_fixes(fixes, CASES[case], options.rows, options.seed)
            parts = split(fixes, CASES[case].connections)
            results: dict[str, list[Result]] = {system: [] for system in options.systems}
            # The systems take turns, so that a slow spell of the machine falls on all of them.
            for system in options.systems * options.runs:
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    job = Job(CASES[case], fixes, areas, Path(folder), options.weir.resolve(), parts)
                    results[system].append(measure(system, job))
            check(results, options.rows)
            report(CASES[case].name, results, options.rows)


if __name__ == "__main__":
    main()
