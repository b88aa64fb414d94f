"""Weir and its peers, each doing the traffic job once in an empty folder."""

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

from server import Server, memory
from workload import COLUMNS, HEIGHT, ROWS, SOUTH, WEST, WIDTH, Case

# The lighter job's indicators.
GRID_TRAFFIC = f"""SELECT date_trunc('minute', time) AS minute, floor((lon - {WEST}) * {COLUMNS / WIDTH}) AS x,
    floor((lat - {SOUTH}) * {ROWS / HEIGHT}) AS y, count(*) AS events, count(DISTINCT vehicle) AS vehicles,
    avg(speed) AS mean_speed FROM {{fixes}} WHERE speed BETWEEN 0 AND 250 GROUP BY ALL"""


@dataclass(frozen=True)
class Job:
    case: Case
    fixes: Path
    areas: Path
    folder: Path
    weir: Path
    # The fixes again, as a file for each connection.
    parts: list[Path] | None = None


@dataclass(frozen=True)
class Result:
    seconds: float
    peak_bytes: int
    rows: int
    # Rows of the indicator table, and the sums of their fixes and distinct vehicles.
    totals: tuple[int, ...] | None


def weir(job: Job) -> Result:
    """From the first byte until `weir run` has exited."""
    with Server(job.weir, job.folder, job.areas, job.case) as server:
        began = server.send(job.parts or [job.fixes])
        # Connections that overtake each other make rows late.
        if job.case.connections > 1:
            server.await_corrections()
        peak = server.stop()
        seconds = time.perf_counter() - began
    rows, *totals = server.row(
        """SELECT (SELECT sum(rows) FROM weir_files WHERE name = 'gps') AS archived,
        count(*), sum(events), sum(vehicles) FROM traffic"""
    )
    return Result(seconds, peak, rows, tuple(totals))


def clickhouse(job: Job) -> Result:
    """A synced MergeTree, a polygon dictionary and a materialised view. It reads the file directly."""
    from chdb import session

    db = session.Session(str(job.folder))
    features = json.loads(job.areas.read_text())["features"]
    shapes = [{"name": area["properties"]["name"], "shape": [area["geometry"]["coordinates"]]} for area in features]
    shape = "shape Array(Array(Array(Array(Float64)))), name String"
    synced = "SETTINGS fsync_after_insert = 1, fsync_part_directory = 1"
    for statement in [
        "CREATE DATABASE city",
        f"CREATE TABLE city.shapes ({shape}) ENGINE = Memory",
        "INSERT INTO city.shapes FORMAT JSONEachRow " + "\n".join(map(json.dumps, shapes)),
        f"""CREATE DICTIONARY city.areas ({shape}) PRIMARY KEY shape
            SOURCE(CLICKHOUSE(DB 'city' TABLE 'shapes')) LAYOUT(POLYGON()) LIFETIME(0)""",
        "SYSTEM RELOAD DICTIONARY city.areas",
        f"""CREATE TABLE city.gps (vehicle LowCardinality(String), time DateTime64(3, 'UTC'),
            lat Float64, lon Float64, speed Float64) ENGINE = MergeTree ORDER BY time {synced}""",
        f"""CREATE MATERIALIZED VIEW city.traffic ENGINE = AggregatingMergeTree ORDER BY (minute, area) {synced} AS
            SELECT toStartOfMinute(time) AS minute, dictGet('city.areas', 'name', (lon, lat)) AS area,
                countState() AS events, uniqExactState(vehicle) AS vehicles, avgState(speed) AS mean_speed
            FROM city.gps WHERE area != '' AND speed BETWEEN 0 AND 250 GROUP BY minute, area""",
    ]:
        db.query(statement)
    kind, when = ("DateTime64(3)", "time") if job.case.iso_times else ("Int64", "fromUnixTimestamp64Milli(time)")
    structure = f"vehicle String, time {kind}, lat Float64, lon Float64, speed Float64"
    source = f"file({{path:String}}, '{'CSV' if job.case.format == 'csv' else 'JSONEachRow'}', '{structure}')"
    began = time.perf_counter()
    db.query(
        f"""INSERT INTO city.gps SELECT vehicle, {when}, lat, lon, speed FROM {source}
        SETTINGS date_time_input_format = 'best_effort', max_insert_threads = {os.cpu_count()}, precise_float_parsing = 1""",
        params={"path": str(job.fixes)},
    )
    seconds, peak = time.perf_counter() - began, memory(os.getpid(), "VmHWM")
    query = """SELECT (SELECT count() FROM city.gps), count(), sum(e), sum(v) FROM
        (SELECT countMerge(events) AS e, uniqExactMerge(vehicles) AS v FROM city.traffic GROUP BY minute, area)"""
    rows, *totals = map(int, str(db.query(query, "CSV")).split(","))
    db.close()
    return Result(seconds, peak, rows, tuple(totals))


def duckdb(job: Job) -> Result:
    """A lighter job: grid cells in place of polygons, and no log or sync. It reads the file directly."""
    from duckdb import connect

    kind, when = ("TIMESTAMP", "time") if job.case.iso_times else ("BIGINT", "epoch_ms(time)")
    columns = f"columns = {{vehicle: 'VARCHAR', time: '{kind}', lat: 'DOUBLE', lon: 'DOUBLE', speed: 'DOUBLE'}}"
    reader = "read_csv($fixes, header = false" if job.case.format == "csv" else "read_json($fixes"
    archive = str(job.folder / "gps.parquet")
    with connect() as db:
        db.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
        began = time.perf_counter()
        copy = f"COPY (SELECT * REPLACE ({when} AS time) FROM {reader}, {columns})) TO $archive"
        [(rows,)] = db.execute(copy + " (FORMAT parquet)", {"fixes": str(job.fixes), "archive": archive}).fetchall()
        db.execute(f"CREATE TABLE traffic AS {GRID_TRAFFIC.format(fixes='read_parquet(?)')}", [archive])
        return Result(time.perf_counter() - began, memory(os.getpid(), "VmHWM"), rows, None)


def spark(job: Job) -> Result:
    """DuckDB's lighter job, in local mode. The clock starts once the session has run a first query."""
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.master": "local[*]",
        "spark.driver.memory": "4g",
        "spark.local.dir": str(job.folder),
        "spark.log.level": "ERROR",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(os.cpu_count()),
        "spark.sql.warehouse.dir": str(job.folder / "warehouse"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    kind, when = ("TIMESTAMP", "time") if job.case.iso_times else ("BIGINT", "timestamp_millis(time)")
    schema, archive = f"vehicle STRING, time {kind}, lat DOUBLE, lon DOUBLE, speed DOUBLE", str(job.folder / "gps")
    with SparkSession.builder.config(map=settings).getOrCreate() as session:
        session.range(1).count()
        began = time.perf_counter()
        fixes = session.read.load(str(job.fixes), job.case.format, schema)
        fixes.selectExpr("vehicle", f"{when} AS time", "lat", "lon", "speed").write.parquet(archive)
        session.read.parquet(archive).createTempView("gps")
        session.sql(f"CACHE TABLE traffic AS {GRID_TRAFFIC.format(fixes='gps')}")
        seconds = time.perf_counter() - began
        peak = memory(session.sparkContext._jvm.ProcessHandle.current().pid(), "VmHWM")
        return Result(seconds, peak, session.table("gps").dropna().count(), None)
