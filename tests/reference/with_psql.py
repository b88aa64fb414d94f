"""Queries and describes with psql, and checks what it is refused."""

import os
import subprocess
import sys

address, admin, wall = sys.argv[1:]


def run(command, password):
    arguments = ["psql", "-XAtw", f"postgresql://anyone@{address}/weir", "-c", command]
    environment = {"PATH": os.environ["PATH"], "PGPASSWORD": password}
    return subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=120, check=False)


def rows(command, password=admin):
    result = run(command, password)
    assert (result.returncode, result.stderr) == (0, ""), result
    return [line.split("|") for line in result.stdout.splitlines()]


def refused(command, cause, password=admin):
    result = run(command, password)
    assert result.returncode != 0 and cause in result.stderr, result


found = rows("SELECT vehicle, count(*), min(time), avg(speed) FROM gps GROUP BY 1 ORDER BY 1 LIMIT 1")
assert found == [["bus0", "40", "2023-11-13 00:00:00+00", "58.5"]], found
assert rows("SELECT 1; SELECT ';'") == [["1"], [";"]]

for command in (r"\d", r"\dt"):
    assert {("public", "gps"), ("public", "traffic"), ("public", "hotspots")} <= {(*it[:2],) for it in rows(command)}
    assert [it[1] for it in rows(command, wall)] == ["traffic"], rows(command, wall)
columns = [it[:2] for it in rows(r"\d gps")]
assert columns[:2] == [["vehicle", "text"], ["time", "timestamp with time zone"]], columns
assert columns[2:5] == [[name, "double precision"] for name in ("lat", "lon", "speed")], columns
assert "weir" in [it[0] for it in rows(r"\l")]

refused("SELECT 1", "FATAL", "not the password")
refused(r"\d gps", "Did not find any relation", wall)
refused("SELECT * FROM gps", "the tables are", wall)
for table in ("tables", "columns"):
    names = f"SELECT DISTINCT table_name FROM information_schema.{table} WHERE table_schema = 'public'"
    assert rows(names, wall) == [["traffic"]], rows(names, wall)

for write in (
    "INSERT INTO gps SELECT * FROM gps",
    "UPDATE gps SET speed = 0",
    "DELETE FROM gps",
    "TRUNCATE gps",
    "DROP TABLE gps",
    "CREATE TABLE other (n int)",
    "SELECT * INTO other FROM gps",
    "COPY gps TO 'copy.csv'",
):
    refused(write, "read-only")
found = rows("SELECT count(*), sum(speed) FROM gps")
assert found == [["120", "7140"]], found
