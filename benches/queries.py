"""The query benchmark: Weir beside DuckDB on the same archive, and then each of Weir's SQL interfaces."""

import io
import json
import statistics
from collections.abc import Callable, Iterator, Sized
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPConnection

import adbc_driver_flightsql.dbapi
import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.csv
from server import Server, archive_parser, loaded, spread, timed
from workload import HEIGHT, SOUTH, START_MS, VEHICLES, WEST, WIDTH, Case, time_of, write_fixes, write_table

CONFIG = """
[streams.fleet]
columns = ["vehicle text", "time timestamp", "operator text"]
key = "vehicle"
time = "time"

[postgres]
listen = "127.0.0.1:0"

[flight]
listen = "127.0.0.1:0"
"""

# Twenty minutes of fixes. The vehicles start from new places in each piece.
PIECE = 4_800_000
OPERATORS = 10
FETCHED = 1_000_000
ARROW = "application/vnd.apache.arrow.stream"


@dataclass(frozen=True)
class Query:
    """The names in braces are those that `draw` gives."""

    sql: str
    duckdb_sql: str | None = None
    ordered: bool = False


QUERIES = {
    "sum": Query("SELECT sum(speed) FROM gps"),
    "mean": Query("SELECT avg(speed) FROM gps"),
    "filtered-max": Query(
        "SELECT max(speed) FROM gps WHERE lat BETWEEN {south} AND {north} AND lon BETWEEN {west} AND {east}"
    ),
    "join-count": Query(
        "SELECT count(*) FROM gps JOIN fleet ON gps.vehicle = fleet.vehicle WHERE fleet.operator = '{operator}'"
    ),
    "group-by": Query("SELECT vehicle, count(*), avg(speed) FROM gps GROUP BY 1"),
    "trace": Query("SELECT time, lat, lon, speed FROM gps WHERE vehicle = '{vehicle}' ORDER BY time", ordered=True),
    "time-range": Query("SELECT count(*), avg(speed) FROM gps WHERE time >= '{start}' AND time < '{end}'"),
    "latest": Query(
        "SELECT vehicle, max(time), last_value(speed ORDER BY time) FROM gps GROUP BY 1",
        "SELECT vehicle, max(time), arg_max(speed, time) FROM gps GROUP BY 1",
    ),
}


def load(rows: int, seed: int, server: Server) -> None:
    path = server.folder / "piece.parquet"
    fleet = f"printf('v%05d', n) AS vehicle, {START_MS} AS time, printf('o%d', n % {OPERATORS}) AS operator"
    write_table(path, {"n": np.arange(VEHICLES)}, fleet)
    server.call("import", "fleet", path)
    for first in range(0, rows, PIECE):
        write_fixes(path, Case("parquet", "parquet"), min(PIECE, rows - first), seed + first, time_of(first))
        server.call("import", "gps", path)
    path.unlink()


def draw(random: np.random.Generator, rows: int) -> dict[str, object]:
    """A vehicle, an operator, a minute, and a box of a sixteenth of the city."""
    second = int(random.integers(START_MS, max(START_MS, time_of(rows) - 60_000), endpoint=True)) // 1000
    south, west = SOUTH + random.uniform(0, 0.75) * HEIGHT, WEST + random.uniform(0, 0.75) * WIDTH
    box = {"south": south, "north": south + HEIGHT / 4, "west": west, "east": west + WIDTH / 4}
    return {
        "vehicle": f"v{random.integers(VEHICLES):05}",
        "operator": f"o{random.integers(OPERATORS)}",
        "start": datetime.fromtimestamp(second, UTC).isoformat(),
        "end": datetime.fromtimestamp(second + 60, UTC).isoformat(),
        **{side: f"{degrees:.4f}" for side, degrees in box.items()},
    }


@contextmanager
def http(server: Server) -> Iterator[Callable[[str, str], bytes]]:
    """A function from a media type and a query to the answer, on one connection that is kept alive."""

    def post(accept: str, sql: str) -> bytes:
        connection.request("POST", "/v1/sql", sql.encode(), {"Accept": accept})
        response = connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise SystemExit(f"weir answered {sql} with {body.decode()}")
        return body

    with closing(HTTPConnection("127.0.0.1", server.http_port, timeout=120)) as connection:
        yield post


def from_arrow(stream: bytes) -> pa.Table:
    return pa.ipc.open_stream(stream).read_all()


def agree(ours: pa.Table, theirs: pa.Table, ordered: bool) -> bool:
    """Whether they have the same rows, and any at all. Floats may differ by one part in a billion."""
    if ours.shape != theirs.shape or not ours.num_rows:
        return False
    tables = [ours.rename_columns(theirs.column_names).cast(theirs.schema), theirs]
    if not ordered:
        tables = [table.sort_by(theirs.column_names[0]) for table in tables]
    return all(
        np.allclose(a.to_numpy(), b.to_numpy(), rtol=1e-9, atol=0) if pa.types.is_floating(a.type) else a.equals(b)
        for a, b in zip(*(table.columns for table in tables), strict=True)
    )


def compare(server: Server, name: str, rows: int, runs: int, seed: int) -> str:
    """A line of the first table."""
    query, random = QUERIES[name], np.random.default_rng([seed, list(QUERIES).index(name)])
    times = []
    with server.peer("gps", "fleet") as db, http(server) as post:
        # The systems take turns, so that a slow spell of the machine falls on both.
        for _ in range(1 + runs):
            values = draw(random, rows)
            sql, duckdb_sql = (text.format(**values) for text in (query.sql, query.duckdb_sql or query.sql))
            our_time, ours = timed(lambda text: from_arrow(post(ARROW, text)), sql)
            their_time, theirs = timed(lambda text: db.sql(text).to_arrow_table(), duckdb_sql)
            if not agree(ours, theirs, query.ordered):
                raise SystemExit(f"the systems disagree on {sql}\nWeir: {ours}\nDuckDB: {theirs}")
            times.append((1000 * our_time, 1000 * their_time))
    weir, duckdb = (list(each) for each in zip(*times[1:], strict=True))
    ratio = statistics.median(duckdb) / statistics.median(weir)
    return f"| {rows:,} | {name} | {spread(weir, 1)} | {spread(duckdb, 1)} | {ratio:.2f} |"


@contextmanager
def interfaces(server: Server) -> Iterator[dict[str, Callable[[str], Sized]]]:
    """For each interface, a function from a query to its parsed rows."""
    postgres_port, flight_port = server.ports["postgres"], server.ports["flight"]
    with (
        http(server) as post,
        psycopg.connect(host="127.0.0.1", port=postgres_port, user="weir", dbname="weir", autocommit=True) as postgres,
        adbc_driver_flightsql.dbapi.connect(f"grpc://127.0.0.1:{flight_port}", autocommit=True) as flight,
        flight.cursor() as cursor,
    ):
        yield {
            "HTTP, JSON": lambda sql: json.loads(post("application/json", sql)),
            "HTTP, CSV": lambda sql: pyarrow.csv.read_csv(io.BytesIO(post("text/csv", sql))),
            "HTTP, Arrow": lambda sql: from_arrow(post(ARROW, sql)),
            "Postgres, psycopg": lambda sql: postgres.execute(sql).fetchall(),
            "Flight SQL, ADBC": lambda sql: cursor.execute(sql).fetch_arrow_table(),
            "`weir sql`, Arrow": lambda sql: from_arrow(server.call("sql", "--format", "arrow", sql)),
        }


def fetch(interface: Callable[[str], Sized], sql: str, rows: int, runs: int) -> str:
    """The milliseconds until the client has parsed every row."""
    times = []
    for _ in range(1 + runs):
        seconds, answer = timed(interface, sql)
        if len(answer) != rows:
            raise SystemExit(f"{sql} gave {len(answer)} rows, and not {rows}")
        # Otherwise the next run's garbage collections would walk these rows.
        del answer
        times.append(1000 * seconds)
    return spread(times[1:], 1)


def report_interfaces(server: Server, rows: int, runs: int) -> None:
    print(f"\n| Interface | `SELECT 1`, ms: median (range) | {rows:,} rows, ms |")
    print("|---|---|---|")
    many = f"SELECT vehicle, time, lat, lon, speed FROM gps LIMIT {rows}"
    with interfaces(server) as each:
        for name, interface in each.items():
            one = fetch(interface, "SELECT 1", 1, runs)
            print(f"| {name} | {one} | {fetch(interface, many, rows, runs)} |", flush=True)


def main() -> None:
    parser = archive_parser(__doc__, runs=7)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000_000, 100_000_000])
    choices = [*QUERIES, "interfaces"]
    parser.add_argument("--queries", nargs="+", choices=choices, default=choices)
    options = parser.parse_args()

    if names := [name for name in options.queries if name in QUERIES]:
        print("| Rows | Query | Weir, ms: median (range) | DuckDB, ms | DuckDB ÷ Weir |\n|---|---|---|---|---|")
    for rows in options.rows:
        with loaded(options, f"queries-{rows}", CONFIG, partial(load, rows, options.seed)) as server:
            if (stored := server.row("SELECT count(*) FROM gps")) != [rows]:
                raise SystemExit(f"weir has {stored} fixes, and not {rows}")
            for name in names:
                print(compare(server, name, rows, options.runs, options.seed), flush=True)
            if "interfaces" in options.queries and rows == options.rows[-1]:
                report_interfaces(server, min(rows, FETCHED), options.runs)


if __name__ == "__main__":
    main()
