"""Weir under strain: overload with a runaway query, a long soak, and a restart with many files."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
from server import Server, finish, memory
from workload import CASES, HEIGHT, SOUTH, START_MS, VEHICLES, WEST, WIDTH, write_areas, write_fixes

MEMORY_CAP = 2_000_000_000
RUNAWAY = "SELECT array_agg(repeat(vehicle, 1000)) FROM gps, range(1000000)"


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise SystemExit(otherwise)


def check_stored(server: Server, rows: int) -> None:
    require(server.row("SELECT count(vehicle) FROM gps") == [rows], "rows were lost or doubled")
    subprocess.run([*server.command, "verify"], check=True, stdout=subprocess.DEVNULL)


def overload(server: Server, folder: Path, _: argparse.Namespace) -> str:
    """100 senders offer 20 million fixes all at once, each another stretch of time."""
    rows, senders, fixes = 20_000_000, 100, folder / "fixes"
    write_fixes(fixes, CASES["csv"], rows, 1)
    with fixes.open("rb") as file:
        step = fixes.stat().st_size // senders
        cuts = [0, *(file.seek(step * at) + len(file.readline()) for at in range(1, senders)), fixes.stat().st_size]

    def send(start: int, end: int) -> int:
        with server.connect() as connection, fixes.open("rb") as file:
            connection.sendfile(file, start, end - start)
            return finish(connection)

    with server, ThreadPoolExecutor(senders + 1) as threads:
        began, sent = time.perf_counter(), [threads.submit(send, *cut) for cut in pairwise(cuts)]

        def run_away() -> int:
            stopped = 0
            while not all(sender.done() for sender in sent):
                stopped += b"query.memory" in server.request("/v1/sql", RUNAWAY)[1]
            return stopped

        runaways, peak, slowest = threads.submit(run_away), 0, 0.0
        while not runaways.done():
            asked = time.perf_counter()
            require(server.request("/health")[0] == 200, "/health failed")
            slowest, peak = max(slowest, time.perf_counter() - asked), max(peak, server.resident())
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        require(sum(sender.result() for sender in sent) == rows, "not every row was acknowledged")
        require(runaways.result() > 0 and peak < MEMORY_CAP, f"no query ran away, or memory reached {peak}")
        server.stop()
    check_stored(server, rows)
    return (
        f"{rows} rows stored in {seconds:.1f} s, {runaways.result()} queries ended at their memory limit, "
        f"at most {peak / 1e6:.0f} MB resident, slowest /health {slowest * 1000:.0f} ms"
    )


def soak(server: Server, _: Path, options: argparse.Namespace) -> str:
    """Every vehicle reports each second, 1% of fixes are up to five minutes late, and queries run."""
    random, rows, resident = np.random.default_rng(1), 0, []
    with server:
        with server.connect() as connection:
            began = time.time()
            for second in range(options.minutes * 60):
                lateness = random.integers(300_000, size=VEHICLES) * (random.random(VEHICLES) < 0.01)
                columns = (
                    (int(time.time() * 1000) - lateness).tolist(),
                    (SOUTH + HEIGHT * random.random(VEHICLES)).round(6).tolist(),
                    (WEST + WIDTH * random.random(VEHICLES)).round(6).tolist(),
                )
                fixes = enumerate(zip(*columns, strict=True))
                connection.sendall("".join(f"v{at},{t},{y},{x},{at % 70}\n" for at, (t, y, x) in fixes).encode())
                rows += VEHICLES
                query = "SELECT count(*), avg(speed) FROM gps WHERE time > now() - INTERVAL '1 minute'"
                require(second % 5 > 0 or server.request("/v1/sql", query)[0] == 200, "a query failed")
                require(server.request("/v1/traffic/traffic")[0] == 200, "a request failed")
                resident.append((memory(server.process.pid, "VmRSS"), server.resident()))
                time.sleep(max(0, began + second + 1 - time.time()))
            finish(connection)
        server.stop()
    check_stored(server, rows)
    quarters = np.array_split(np.array(resident) / 1e6, 4)
    alone, together = (
        ", ".join(f"{np.median(quarter[:, side]):.0f} ({quarter[:, side].max():.0f})" for quarter in quarters)
        for side in range(2)
    )
    return f"{rows} rows; median (most) MB resident by quarter: server {alone}; with its query processes {together}"


def restart(server: Server, _: Path, __: argparse.Namespace) -> str:
    """One fix on each of 3,400 days gives a file per day for the stream and for each view."""
    days = 3400
    fixes = "".join(f"v,{START_MS - 86_400_000 * day},{SOUTH + 0.1},{WEST + 0.3},30\n" for day in range(days))
    subprocess.run([*server.command, "import", "gps", "-"], input=fixes.encode(), check=True, capture_output=True)
    [files], times = server.row("SELECT count(*) FROM weir_files"), [server.start_seconds() for _run in range(5)]
    check_stored(server, days)
    return f"{files} files, start to healthy in {statistics.median(times):.2f} s (at most {max(times):.2f} s)"


TRIALS: dict[str, Callable[[Server, Path, argparse.Namespace], str]] = {
    "overload": overload,
    "restart": restart,
    "soak": soak,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, required=True, help="the release binary")
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--minutes", type=int, default=20, help="of the soak")
    parser.add_argument("--folder", default="/var/tmp", help="on the disk to measure")
    options = parser.parse_args()
    print("| Trial | Result |\n|---|---|")
    for trial in options.trials:
        with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=options.folder) as scratch:
            folder = Path(scratch).resolve()
            write_areas(folder / "areas.geojson", 1)
            server = Server(options.weir.resolve(), folder, folder / "areas.geojson", CASES["csv"])
            os.sync()
            print(f"| {trial.capitalize()} | {TRIALS[trial](server, folder, options)} |", flush=True)


if __name__ == "__main__":
    main()
