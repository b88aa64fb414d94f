"""The correlation benchmark: each area's one-minute indicators against the rain at its nearest station."""

import json
import statistics
from functools import partial
from typing import Any

import duckdb
import numpy as np
from server import Server, archive_parser, loaded, spread, timed
from workload import COLUMNS, HEIGHT, ROWS, SOUTH, START_MS, WEST, WIDTH, Floats, write_table

MINUTE_MS, HOUR_MS, DAY_MS = 60_000, 3_600_000, 86_400_000
MIDNIGHT_MS = START_MS // DAY_MS * DAY_MS
STATIONS = 20
JOBS = {"one_lag": [0], "four_lags": [0, 1, 2, 3]}

CONFIG = """min_vehicles = 1

[streams.weather]
columns = ["station text", "time timestamp", "rain double"]
key = "station"
time = "time"
"""

JOB = """
[jobs.{name}]
kind = "correlation"
x = "SELECT area, time, indicator FROM traffic"
y = "SELECT station, time, rain FROM weather"
stations = "VALUES {stations}"
lags = {lags}
"""

# DuckDB is told each area's station. It leaves out the adjusted r, its interval, p, q and Spearman's r.
PEER = """
WITH x AS (SELECT area, epoch_ms(time) // 3600000 AS hour, avg(indicator) AS value FROM traffic GROUP BY ALL),
    y AS (SELECT station, epoch_ms(time) // 3600000 AS hour, avg(rain) AS value FROM weather GROUP BY ALL)
SELECT area, corr(x.value, y.value) FROM x JOIN nearest USING (area) JOIN y USING (station, hour) GROUP BY area
"""


def configuration(seed: int) -> str:
    places = np.random.default_rng(seed).random((STATIONS, 2)) * [HEIGHT, WIDTH] + [SOUTH, WEST]
    stations = ", ".join(f"('s{number}', {lat:.4f}, {lon:.4f})" for number, (lat, lon) in enumerate(places))
    return CONFIG + "".join(JOB.format(name=name, stations=stations, lags=lags) for name, lags in JOBS.items())


def one_day(day: int, areas: int, seed: int) -> tuple[Floats, Floats]:
    """The speeds by minute and area, and the rain by hour and station. Rain on the city slows its traffic."""
    random = np.random.default_rng([seed, day])
    showers = random.exponential(1, (24, 1))
    cycle = 8 * np.cos(np.linspace(0, 2 * np.pi, 24 * 60, endpoint=False))[:, None]
    speeds = random.normal(35 + cycle - 2 * showers.repeat(60, axis=0), 8, (24 * 60, areas))
    return speeds.clip(0).round(1), (showers * random.uniform(0.5, 1.5, (24, STATIONS))).round(2)


def load(days: int, areas: int, seed: int, server: Server) -> None:
    """Each area has one vehicle, which reports from its middle once a minute."""
    path = server.folder / "piece.parquet"
    fix = f"""printf('v%05d', key) AS vehicle, time, {SOUTH} + (key % {ROWS} + 0.5) * {HEIGHT / ROWS} AS lat,
        {WEST} + (key // {ROWS} + 0.5) * {WIDTH / COLUMNS} AS lon, value AS speed"""

    def store(stream: str, select: str, values: Floats, day: int, step_ms: int) -> None:
        step, key = np.indices(values.shape).reshape(2, -1)
        time = MIDNIGHT_MS + day * DAY_MS + step * step_ms
        write_table(path, {"key": key, "time": time, "value": values.ravel()}, select)
        server.call("import", stream, path)

    for day in range(days):
        speeds, rain = one_day(day, areas, seed)
        store("gps", fix, speeds, day, MINUTE_MS)
        store("weather", "printf('s%d', key) AS station, time, value AS rain", rain, day, HOUR_MS)
    path.unlink()


def check(results: dict[str, list[dict[str, Any]]], peer: dict[str, float], days: int, areas: int, seed: int) -> None:
    """Fails unless every hour was used, the first area's r is NumPy's at each lag, and every r at lag 0 is DuckDB's."""
    generated = (one_day(day, areas, seed) for day in range(days))
    hourly = [(speeds[:, 0].reshape(24, 60).mean(axis=1), rain) for speeds, rain in generated]
    x, y = (np.concatenate(series) for series in zip(*hourly, strict=True))
    for name, rows in results.items():
        if len(rows) != areas * len(JOBS[name]) or not any(row["key"] == "a0-0" for row in rows):
            raise SystemExit(f"{name} has {len(rows)} rows, and not one for each area and lag")
        for row in rows:
            lag, expected = row["lag"], {}
            if lag == 0:
                expected["DuckDB"] = peer[row["key"]]
            if row["key"] == "a0-0":
                expected["NumPy"] = np.corrcoef(x[lag:], y[: len(y) - lag, int(row["station"][1:])])[0, 1]
            if row["n"] != len(x) - lag or any(not abs(row["r"] - r) < 1e-9 for r in expected.values()):
                raise SystemExit(f"{name} gave {row}, and not {len(x) - lag} pairs with an r of {expected}")


def correlate(db: duckdb.DuckDBPyConnection) -> dict[str, float]:
    return dict(db.execute(PEER).fetchall())


def main() -> None:
    parser = archive_parser(__doc__, runs=5)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--areas", type=int, default=COLUMNS * ROWS)
    options = parser.parse_args()
    if not 1 <= options.areas <= COLUMNS * ROWS:
        parser.error(f"--areas is from 1 to {COLUMNS * ROWS}")

    days, areas, seed = options.days, options.areas, options.seed
    rows, fill = days * 24 * 60 * areas, partial(load, days, areas, seed)
    times: dict[str, list[float]] = {name: [] for name in [*JOBS, "DuckDB"]}
    with (
        loaded(options, f"correlation-{days}x{areas}", configuration(seed), fill) as server,
        server.peer("traffic", "weather") as db,
    ):
        count = "SELECT count(indicator) FROM traffic"
        if (counts := [*server.row(count), db.execute(count).fetchall()[0][0]]) != [rows, rows]:
            raise SystemExit(f"Weir and DuckDB see {counts} indicators, and not {rows}")

        def run(job: str) -> list[dict[str, Any]]:
            times[job].append(timed(server.call, "job", "run", job)[0])
            return list(json.loads(server.call("sql", "--format", "json", f"SELECT * FROM {job}")))

        for _ in range(1 + options.runs):
            results = {job: run(job) for job in JOBS}
            nearest = [[row[column] for row in results["one_lag"]] for column in ["key", "station"]]
            db.execute("CREATE OR REPLACE TABLE nearest AS SELECT unnest(?) AS area, unnest(?) AS station", nearest)
            seconds, peer = timed(correlate, db)
            times["DuckDB"].append(seconds)
            check(results, peer, days, areas, seed)

    labels = ["Weir's job, one lag", "Weir's job, lags 0 to 3", "DuckDB, only hourly means and plain r"]
    print(f"| On {rows:,} indicators | First run, s | Later runs, s: median (range) | Time ÷ DuckDB's |")
    print("|---|---|---|---|")
    for label, (first, *later) in zip(labels, times.values(), strict=True):
        ratio = statistics.median(later) / statistics.median(times["DuckDB"][1:])
        print(f"| {label} | {first:.2f} | {spread(later, 2)} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
