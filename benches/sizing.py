"""The sizing benchmark: what a fix and a stored byte cost in processor time, on disk and on a link."""

import os
import resource
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from server import Server, base_parser, count_fixes, linked, spread, timed, wait_until
from workload import CASES, write_areas, write_fixes

CASE = CASES["csv"]
SCAN = "SELECT count(DISTINCT vehicle), avg(to_unixtime(time)), avg(lat), avg(lon), avg(speed) FROM gps"

# What, its unit, and how much.
Costs = Iterator[tuple[str, str, float]]


def reaped(work: Callable[[], object]) -> float:
    """The processor seconds, in and outside the kernel, of the processes that end during the work."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def alone(weir: Path, folder: Path, areas: Path, fixes: Path, rows: int) -> Costs:
    with Server(weir, folder, areas, CASE) as server:
        server.send([fixes])
        yield "A server takes CSV to Parquet and both views", "core-ns a fix", 1e9 * reaped(server.stop) / rows
    yield "Compaction", "core-ns a fix", 1e9 * reaped(lambda: server.call("compact")) / rows
    size = sum(file.stat().st_size for file in (folder / "data/archive/gps").rglob("*.parquet"))
    yield "The compacted archive", "bytes a fix", size / rows
    with server:
        server.row(SCAN)
        seconds, _ = timed(server.row, SCAN)
    yield "A query of every column", "core-ns a stored byte", 1e9 * seconds * len(os.sched_getaffinity(0)) / size


def forwarded(weir: Path, folder: Path, areas: Path, fixes: Path, rows: int) -> Costs:
    with linked(weir, folder, areas) as (edge, hub), hub.client(os.environ["READER_TOKEN"]) as ask:
        edge.send([fixes])
        wait_until(lambda: count_fixes(ask) == rows, "the hub to have every row", 0.1)
        [sent] = hub.row("SELECT bytes FROM weir_links")
        yield "An edge does the same, and forwards the rows", "core-ns a fix", 1e9 * reaped(edge.stop) / rows
        yield "Its hub takes them to Parquet and both views", "core-ns a fix", 1e9 * reaped(hub.stop) / rows
        yield "The edge's messages", "bytes a fix", sent / rows


def main() -> None:
    parser = base_parser(__doc__, runs=3)
    parser.add_argument("--rows", type=int, default=10_000_000)
    options = parser.parse_args()

    costs: dict[tuple[str, str], list[float]] = {}
    with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=options.folder) as scratch:
        areas, fixes = Path(scratch, "areas.geojson").resolve(), Path(scratch, "fixes.csv")
        write_areas(areas, options.seed)
        write_fixes(fixes, CASE, options.rows, options.seed)
        for trial in (alone, forwarded) * options.runs:
            with tempfile.TemporaryDirectory(dir=areas.parent) as folder:
                for what, unit, cost in trial(options.weir.resolve(), Path(folder), areas, fixes, options.rows):
                    costs.setdefault((what, unit), []).append(cost)
    print("| What | Unit | Median (range) |\n|---|---|---|")
    for (what, unit), values in costs.items():
        print(f"| {what} | {unit} | {spread(values, 1)} |")


if __name__ == "__main__":
    main()
