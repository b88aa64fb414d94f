"""Sends the statements that Grafana's PostgreSQL data source sends, and checks their answers."""

import sys
from datetime import UTC, datetime

import psycopg

address, admin, wall = sys.argv[1:]
T0 = 1_699_833_600

ON_PATH = """quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
    FROM generate_series(
        array_lower(string_to_array(current_setting('search_path'),','),1),
        array_upper(string_to_array(current_setting('search_path'),','),1)
    ) as i, string_to_array(current_setting('search_path'),',') s)"""
TABLES = f"""SELECT CASE WHEN {ON_PATH} THEN quote_ident(table_name)
        ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
    FROM information_schema.tables
    WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog', '_timescaledb_cache',
        '_timescaledb_catalog', '_timescaledb_internal', '_timescaledb_config', 'timescaledb_information',
        'timescaledb_experimental')
    ORDER BY CASE WHEN {ON_PATH} THEN 0 ELSE 1 END, 1"""
COLUMNS = f"""SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns
    WHERE CASE WHEN array_length(parse_ident('TABLE'),1) = 2
        THEN quote_ident(table_schema) = (parse_ident('TABLE'))[1]
            AND quote_ident(table_name) = (parse_ident('TABLE'))[2]
        ELSE quote_ident(table_name) = 'TABLE' AND {ON_PATH} END"""
# $__timeFilter(time), which holds fixes 10 to 29.
FILTER = "time BETWEEN '2023-11-13T00:05:00Z' AND '2023-11-13T00:14:30.123Z'"


def rows(query, token=admin):
    """The answer, which is the same by the simple and the extended protocol."""
    with psycopg.connect(f"postgresql://grafana:{token}@{address}/weir", autocommit=True) as connection:
        simple, extended = (connection.execute(query, prepare=prepare).fetchall() for prepare in (False, True))
    assert simple == extended, (query, simple, extended)
    return simple


def check(query, expected, token=admin):
    found = rows(query, token)
    assert found == expected, (query, found)


# Its drivers test a connection with an empty statement.
for ping in (";", "-- ping"):
    with psycopg.connect(f"postgresql://grafana:{admin}@{address}/weir", autocommit=True) as connection:
        assert connection.execute(ping).pgresult.status == psycopg.pq.ExecStatus.EMPTY_QUERY

[(version,)] = rows("SELECT current_setting('server_version_num')::int/100 as version")
assert isinstance(version, int) and 1000 <= version < 2000, version
check("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'", [])

assert {("gps",), ("hotspots",), ("traffic",)} <= set(rows(TABLES)), rows(TABLES)
check(TABLES, [("traffic",)], wall)
for table in ("gps", "public.gps"):
    types = {name.strip('"'): kind for name, kind in rows(COLUMNS.replace("TABLE", table))}
    expected = {"vehicle": "text", "time": "timestamp with time zone", "speed": "double precision"}
    assert expected.items() <= types.items() and "indicator" not in types, types

# $__time, $__timeEpoch, $__timeFrom and $__timeTo.
check(f'SELECT time AS "time" FROM gps WHERE {FILTER} ORDER BY 1 LIMIT 1', [(datetime.fromtimestamp(T0 + 300, UTC),)])
check(f'SELECT extract(epoch from time) as "time" FROM gps WHERE {FILTER} ORDER BY 1 DESC LIMIT 1', [(T0 + 870,)])
check("SELECT count(*) FROM gps WHERE time >= '2023-11-13T00:05:00.5Z' AND time <= '2023-11-13T00:06:00Z'", [(2,)])

# $__timeGroupAlias(time, '5m'), without and with the TimescaleDB option.
SERIES = f'SELECT {{}} AS "time", avg(speed) FROM gps WHERE {FILTER} GROUP BY 1 ORDER BY 1'
means = [(T0 + 300, 14.5), (T0 + 600, 24.5)]
check(SERIES.format("floor(extract(epoch from time)/300)*300"), means)
check(SERIES.format("time_bucket('300.000s',time)"), [(datetime.fromtimestamp(at, UTC), mean) for at, mean in means])

# One series for each value of a variable, at an interval below a second.
check(
    f"""SELECT floor(extract(epoch from "time")/0.5)*0.5 AS "time", vehicle AS metric, max(speed) FROM gps
    WHERE {FILTER} AND vehicle IN ('bus0','bus1') GROUP BY 1, 2 ORDER BY 1, 2 LIMIT 2""",
    [(T0 + 300, "bus1", 10), (T0 + 360, "bus0", 12)],
)
