"""How long REST takes to show what was sent: fixes under load, and an interval that has closed."""

import json
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, pairwise
from pathlib import Path

import numpy as np
from server import PATIENCE_SECONDS, Ask, Server, count_fixes, finish, wait_until
from workload import COLUMNS, ROWS, SOUTH, START_MS, VEHICLES, WEST, Case, Floats, cuts, time_of, write_fixes

SLICES_A_SECOND = 200
POLL_SECONDS = 0.005
QUERY_PAUSE_SECONDS = 0.1
MINUTE_MS, LATENESS_MS = 60_000, 2_000

QUERIES = [
    "SELECT count(*), avg(speed) FROM gps WHERE time >= to_timestamp_millis({recent})",
    "SELECT area, avg(indicator) AS mean FROM traffic GROUP BY 1 ORDER BY 2 LIMIT 10",
    "SELECT time, lat, lon FROM gps WHERE vehicle = 'v00042' ORDER BY time",
]


def found_by_sql(ask: Ask, known: int) -> int:
    """The time of the newest fix that a query finds."""
    query = f"SELECT CAST(max(time) AS BIGINT) / 1000 AS newest FROM gps WHERE time >= to_timestamp_millis({known})"
    return int(json.loads(ask("/v1/sql", query.encode()))[0].get("newest") or known)


def counted(ask: Ask, _: int) -> int:
    """The time of the newest fix that the stream's row count includes."""
    return time_of(count_fixes(ask) - 1)


PROBES = {"`POST /v1/sql`": found_by_sql, "the row count of `GET /v1/streams`": counted}


def sent_to_visible(server: Server, fixes: Path, rate: int) -> tuple[dict[str, Floats], float, int]:
    """Each probe's delays in seconds, the rate that was reached, and how many other queries were answered.

    The file goes out in slices, and the last fix of each is a marker. Its delay starts when it is due, and so includes
    any time for which the server held the sender up.
    """
    size = rate // SLICES_A_SECOND
    offsets = cuts(fixes, size)
    slices = np.arange(len(offsets) - 1)
    markers = [time_of((number + 1) * size - 1) for number in slices.tolist()]
    began, done = time.perf_counter() + 0.2, threading.Event()
    due = began + slices / SLICES_A_SECOND

    def watch(probe: Callable[[Ask, int], int]) -> Floats:
        moments, newest = [began], [START_MS - 1]
        with server.client() as ask:
            while newest[-1] < markers[-1] and not done.wait(POLL_SECONDS):
                newest.append(probe(ask, newest[-1]))
                moments.append(time.perf_counter())
        return np.array(moments, np.float64)[np.searchsorted(newest, markers)] - due

    def query() -> int:
        answered, queries = 0, cycle(QUERIES)
        with server.client() as ask:
            while not done.wait(QUERY_PAUSE_SECONDS):
                recent = time_of(int((time.perf_counter() - began) * rate)) - MINUTE_MS
                ask("/v1/sql", next(queries).format(recent=recent).encode())
                answered += 1
        return answered

    with ThreadPoolExecutor(len(PROBES) + 1) as threads, server.connect() as connection, fixes.open("rb") as file:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        watchers = {name: threads.submit(watch, probe) for name, probe in PROBES.items()}
        queries = threads.submit(query)
        try:
            for moment, (start, end) in zip(due, pairwise(offsets), strict=True):
                time.sleep(max(0, moment - time.perf_counter()))
                connection.sendfile(file, start, end - start)
            if (stored := finish(connection)) != size * len(slices):
                raise SystemExit(f"weir stored {stored} of {size * len(slices)} fixes")
            reached = stored / (time.perf_counter() - began + 1 / SLICES_A_SECOND)
            delays = {name: watcher.result(PATIENCE_SECONDS) for name, watcher in watchers.items()}
        finally:
            done.set()
        return delays, reached, queries.result()


def closed_to_served(server: Server, intervals: int, seed: int) -> Floats:
    """For each interval, the seconds from sending the fix that closes it until both views' rows have been fetched."""
    fixes, delays = server.folder / "fixes", []
    write_fixes(fixes, Case("minutely", "csv", period_ms=MINUTE_MS), intervals * VEHICLES, seed)
    answers: dict[str, bytes] = {}

    def served(view: str, start_ms: int) -> bool:
        answers[view] = ask(f"/v1/views/{view}?from={start_ms}", None)
        return b'"layer"' in answers[view]

    with server.connect() as connection, server.client() as ask, fixes.open("rb") as file:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for number, (start, end) in enumerate(pairwise(cuts(fixes, VEHICLES))):
            start_ms = START_MS + number * MINUTE_MS
            connection.sendfile(file, start, end - start)
            time.sleep(0.05)
            if served("traffic", start_ms):
                raise SystemExit(f"interval {number} closed before the watermark had passed it")
            began = time.perf_counter()
            connection.sendall(f"closer,{start_ms + MINUTE_MS + LATENESS_MS + 1},{SOUTH},{WEST},30\n".encode())
            for view in ("traffic", "hotspots"):
                wait_until(partial(served, view, start_ms), f"interval {number} of {view}", 0.001)
            delays.append(time.perf_counter() - began)
            # A few areas at the city's border may be empty.
            if (fewest := min(len(json.loads(answer)["rows"]) for answer in answers.values())) < 0.95 * COLUMNS * ROWS:
                raise SystemExit(f"interval {number} was served with only {fewest} areas")
    return np.array(delays)
