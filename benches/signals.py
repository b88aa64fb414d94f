"""The signals benchmarks: windows, rules, clustering, the way from a reading to a webhook, and SKAB."""

import json
import os
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from server import CustomServer, Server, archive_parser, finish, settle, spread, timed
from workload import START_MS, Floats

KEYS = 10_000
RULES = 1_000
STREAM = """
[http]
listen = "127.0.0.1:0"

[streams.signal]
columns = ["sensor text", "time timestamp", "value double"{more}]
key = "sensor"
time = "time"

[sources.fleet]
stream = "signal"
listen = "tcp://127.0.0.1:0"
format = "csv"
"""
WINDOW = """
[views.features]
kind = "window"
input = "signal"
window = {{ {extent} }}
select = ["avg(value) AS mean", "stddev(value) AS spread"]
"""
CLUSTER = '[views.states]\nkind = "cluster"\ninput = "signal"\n'
RULE = '[rules.r{number}]\ninput = "signal"\nwhen = "{when}"\n'
# Each with its seconds, or rows. A sensor reports once a second.
WINDOWS = {'sliding = "10s"': 10, 'sliding = "60s"': 60, 'sliding = "15m"': 900, "rows = 100": 100}


class Bench:
    def __init__(self, weir: Path, folder: Path, runs: int, rows: int, seed: int) -> None:
        self.weir, self.folder, self.runs, self.rows = weir, folder, runs, rows
        self.random, self.input = np.random.default_rng(seed), folder / "input.csv"

    def write(self, keys: int, values: dict[str, Floats]) -> None:
        """Each sensor reports once a second, at its own moment, and the rows are in time order."""
        at = np.arange(self.rows)
        names = pl.Series([f"sensor-{number}" for number in self.random.permutation(keys)])
        table = pl.DataFrame({"sensor": names.gather(at % keys), "time": START_MS + at * 1000 // keys, **values})
        table.write_csv(self.input, include_header=False, float_precision=3)

    @contextmanager
    def server(self, config: str) -> Iterator[Server]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            os.sync()
            with CustomServer(self.weir, Path(folder), config) as server:
                yield server

    def send(self, config: str, check: str) -> tuple[float, float, float]:
        """Million rows a second until Weir has exited with everything in Parquet, its peak in MB, and `check`."""
        with self.server(config) as server, self.input.open("rb") as file:
            began = time.perf_counter()
            with server.connect() as connection:
                connection.sendfile(file)
                assert finish(connection) == self.rows
            peak = server.stop()
            rate = self.rows / (time.perf_counter() - began) / 1e6
            return rate, peak / 1e6, server.row(check)[0]

    def repeat(self, name: str, config: str, check: str, holds: Callable[[float], bool]) -> None:
        rates, peaks, answers = zip(*(self.send(config, check) for _ in range(self.runs)), strict=True)
        assert all(map(holds, answers)), (name, answers)
        print(f"| {name} | {spread(list(rates), 2)} | {max(peaks):.0f} | {answers[0]:.6g} |", flush=True)

    def windows(self) -> None:
        self.write(KEYS, {"value": self.random.normal(50, 5, self.rows)})
        output = self.folder / "peer.parquet"

        def with_duckdb(extent: str, size: int) -> None:
            frame = f"ROWS {size - 1}" if "rows" in extent else f"RANGE {size * 1000 - 1}"
            duckdb.connect().execute(
                f"""SET threads = 2; SET enable_progress_bar = false; COPY (
                    SELECT sensor, time, avg(value) OVER w AS mean, stddev(value) OVER w AS spread
                    FROM read_csv('{self.input}', names = ['sensor', 'time', 'value'])
                    WINDOW w AS (PARTITION BY sensor ORDER BY time {frame} PRECEDING)) TO '{output}'"""
            )

        def with_polars(extent: str, size: int) -> None:
            value, length = pl.col("value"), f"{size * 1000}i"
            mean, deviation = (
                (value.rolling_mean(size, min_samples=1), value.rolling_std(size, min_samples=2))
                if "rows" in extent
                else (value.rolling_mean_by("time", length), value.rolling_std_by("time", length))
            )
            rows = pl.scan_csv(self.input, has_header=False, new_columns=["sensor", "time", "value"])
            rows.select("sensor", "time", mean=mean.over("sensor"), spread=deviation.over("sensor")).sink_parquet(
                output
            )

        print("| Window | Weir, million rows/s | Peak, MB | DuckDB | Polars |\n|---|---|---|---|---|")
        # The last two seconds are still open.
        closed = START_MS + (self.rows // KEYS - 3) * 1000
        for extent, size in WINDOWS.items():
            config = STREAM.format(more="") + WINDOW.format(extent=extent)
            check = f"SELECT sum(spread) FROM features WHERE time < to_timestamp_millis({closed})"
            rates: list[list[float]] = [[], [], []]
            for _ in range(self.runs):
                rate, peak, total = self.send(config, check)
                rates[0].append(rate)
                for own, peer in zip(rates[1:], (with_duckdb, with_polars), strict=True):
                    own.append(self.rows / timed(peer, extent, size)[0] / 1e6)
                    theirs = pl.read_parquet(output).filter(pl.col("time") < closed)["spread"].fill_nan(None).sum()
                    assert abs(total / float(theirs) - 1) < 1e-9, (extent, peer.__name__, total, theirs)
            weir, *peers = (spread(own, 2) for own in rates)
            print(f"| `{extent}` | {weir} | {peak:.0f} | {' | '.join(peers)} |", flush=True)

    def rules(self) -> None:
        self.write(KEYS, {"value": self.random.normal(50, 5, self.rows)})
        limits = self.random.uniform(0, 1, RULES)
        cases = {
            "A limit for each of 1,000 sensors": [
                f"sensor = 'sensor-{number}' AND value > {65 + 5 * limit:.2f}" for number, limit in enumerate(limits)
            ],
            "1,000 limits, each for all sensors": [
                f"value > {72 + 20 * limit:.2f} OR value < {28 - 20 * limit:.2f}" for limit in limits
            ],
        }
        print("| Rules | Million rows/s | Peak, MB | Alerts |\n|---|---|---|---|")
        table = duckdb.connect()
        table.execute(f"CREATE TABLE signal AS FROM read_csv('{self.input}', names = ['sensor', 'time', 'value'])")
        table.execute(
            "CREATE TABLE steps AS SELECT *, lag(value, 1, 50) OVER (PARTITION BY sensor ORDER BY time) AS was FROM signal QUALIFY abs(value - 50) > 14"
        )
        for name, conditions in cases.items():
            rises = (
                f"SELECT count(*) FROM steps WHERE ({it}) AND NOT ({it.replace('value', 'was')})" for it in conditions
            )
            expected = float(sum(table.execute(query).fetchall()[0][0] for query in rises))
            config = STREAM.format(more="") + "".join(
                RULE.format(number=at, when=it) for at, it in enumerate(conditions)
            )
            self.repeat(name, config, "SELECT count(*) FROM alerts", expected.__eq__)

    def clusters(self) -> None:
        print("| Points | Million rows/s | Peak, MB | Share with a cluster |\n|---|---|---|---|")
        for keys, dimensions in ((100, 2), (100, 8), (1000, 2)):
            centres = self.random.normal(0, 10, (5, dimensions))[self.random.integers(0, 5, self.rows)]
            points = centres + np.linspace(0, 5, self.rows)[:, None] + self.random.normal(size=centres.shape)
            columns = ["value", *(f"value{number}" for number in range(1, dimensions))]
            self.write(keys, dict(zip(columns, points.T, strict=True)))
            config = STREAM.format(more="".join(f', "{name} double"' for name in columns[1:])) + CLUSTER
            check = f"SELECT 1.0 * count(cluster_id) / {self.rows} FROM states WHERE layer <> 'open'"
            self.repeat(f"{keys:,} sensors, {dimensions} features", config, check, lambda share: share > 0.8)

    def latency(self) -> None:
        arrivals: dict[str, float] = {}

        class Hook(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                body, now = self.rfile.read(int(self.headers["content-length"])), time.perf_counter()
                arrivals.update({row["key"]: now for row in json.loads(body)["rows"] if row["key"] not in arrivals})
                self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

        def background(server: Server, rate: int, done: threading.Event) -> None:
            lines, began, count = b"".join(b"s%d,@,50\n" % key for key in range(rate // 100)), time.perf_counter(), 0
            with server.connect() as connection:
                while not done.wait(max(0, began + count / 100 - time.perf_counter())):
                    connection.sendall(lines.replace(b"@", b"%d" % (time.time_ns() // 1000)))
                    count += 1

        hook = ThreadingHTTPServer(("127.0.0.1", 0), Hook)
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        sink = f'[sinks.pager]\ninput = "alerts"\nconnect = "http://127.0.0.1:{hook.server_port}"\n'
        config = (
            STREAM.format(more="") + WINDOW.format(extent='sliding = "10s"') + RULE.format(number=0, when="value > 80")
        )
        print("| Other rows/s | Median, ms | p99, ms | Slowest, ms |\n|---|---|---|---|")
        for rate in (0, 100_000, 500_000):
            sent, done = {}, threading.Event()
            arrivals.clear()
            settle()
            with self.server(config + sink) as server, server.connect() as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                load = threading.Thread(target=background, args=(server, rate, done))
                load.start()
                for number in range(1000):
                    time.sleep(self.random.exponential(0.02))
                    sent[f"hot{number}"] = time.perf_counter()
                    connection.sendall(b"hot%d,%d,99\n" % (number, time.time_ns() // 1000))
                time.sleep(2)
                done.set()
                load.join()
            delays = [1000 * (arrivals[key] - moment) for key, moment in sent.items()]
            print(
                f"| {rate:,} | {statistics.median(delays):.1f} | {np.percentile(delays, 99):.1f} | {max(delays):.1f} |"
            )

    def skab(self) -> None:
        """By its own protocol: each file's first 400 rows train, and the rest are scored together."""
        folder, tables = Path(os.environ["WEIR_TEST_DATA"], "control-signals", "skab"), []
        for file in sorted(folder.glob("*/[0-9]*.csv")):
            truth = pl.read_csv(file, separator=";", infer_schema_length=None)
            columns = json.dumps(["datetime timestamp", *(f"{name} double" for name in truth.columns[1:9])])
            config = f'[streams.signal]\ncolumns = {columns}\ntime = "datetime"\n{CLUSTER}training = 400'
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                server = CustomServer(self.weir, Path(scratch), config)
                server.call("import", "signal", file)
                labels = server.call("sql", "--format", "csv", "SELECT novel, outlier FROM states ORDER BY time")
            tables.append(pl.read_csv(labels, infer_schema_length=None).with_columns(truth["anomaly"] > 0).slice(400))
        rows = pl.concat(tables).with_columns(always=pl.lit(value=True))
        print(f"{len(tables)} files, {len(rows)} rows\n\n| Alarm | F1 | False alarms |\n|---|---|---|")
        for name in ("novel", "outlier", "always"):
            alarm, truly = rows[name].to_numpy(), rows["anomaly"].to_numpy()
            print(
                f"| {name} | {2 * (alarm & truly).sum() / (alarm.sum() + truly.sum()):.2f} | {alarm[~truly].mean():.1%} |"
            )


def main() -> None:
    parts = ["windows", "rules", "clusters", "latency", "skab"]
    parser = archive_parser(__doc__, runs=3)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts[:-1], help="skab needs WEIR_TEST_DATA")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=options.folder) as folder:
        bench = Bench(options.weir.resolve(), Path(folder), options.runs, options.rows, options.seed)
        for part in options.parts:
            getattr(bench, part)()
            print()


if __name__ == "__main__":
    main()
