"""Parameters, types, prepared statements, streaming, cancellation and errors with psycopg."""

import itertools
import math
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import psycopg
import pytest

address, admin, _ = sys.argv[1:]
URL = f"postgresql://anyone:{admin}@{address}/weir"
T0 = datetime(2023, 11, 13, tzinfo=UTC)
INDIA = timezone(timedelta(hours=5, minutes=30))
connection = psycopg.connect(URL, autocommit=True)


def check(query, parameters, expected):
    """With parameters and results in text and in binary, prepared and not."""
    for style, binary, prepare in itertools.product(("%t", "%b"), (False, True), (False, True)):
        found = connection.execute(query.replace("%s", style), parameters, binary=binary, prepare=prepare).fetchall()
        # NaN alone differs from itself.
        found = [tuple("NaN" if isinstance(it, float) and math.isnan(it) else it for it in row) for row in found]
        assert found == expected, (query, parameters, style, binary, prepare, found)


for value in (
    *("it's \\ Zürich; $1", "", b"\x00\xff", True, None),
    *(7, -70_000, 2**63 - 1, 0.1, 1e-300, -math.inf, Decimal("-12345.6780"), Decimal("0.05"), Decimal("1E+3")),
    *(T0, datetime(1969, 7, 20, 20, 17, 40, 123456, INDIA), T0.replace(tzinfo=None), date(2024, 2, 29)),
    *(timedelta(days=2, microseconds=5), timedelta(minutes=-90), [1, None, 3]),
):
    check("SELECT %s", [value], [(value,)])
check("SELECT %s::text[]", [["a,b", 'c"', "NULL"]], [(["a,b", 'c"', "NULL"],)])
check("SELECT %s, CAST(NULL AS double precision), CAST(NULL AS timestamptz)", [math.nan], [("NaN", None, None)])

for condition, parameters, count in (
    ("vehicle = %s", ["bus1"], 40),
    ("vehicle = %s", ["bus1' OR '' = '"], 0),
    ("vehicle = %s", [None], 0),
    ("speed < %s", [10], 10),
    ("speed < %s", [10.5], 11),
    ("speed < %s", [Decimal("10.5")], 11),
    ("time < %s", [(T0 + timedelta(minutes=10)).astimezone(INDIA)], 20),
    ("time < %s", ["2023-11-13T01:10:00+01:00"], 20),
    ("time < %s + %s", [T0, timedelta(minutes=5)], 10),
    ("time > %s", [T0.date()], 119),
    ("time::time < %s", [T0.replace(minute=10).time()], 20),
    ("speed < %s::numeric", [Decimal("10.5")], 11),
    ("CAST(time AS date) = %s", [T0.date()], 120),
    ("vehicle = ANY(%s)", [["bus0", "bus2", "tram"]], 80),
    ("vehicle = ANY(%s::text[])", [["bus1"]], 40),
    ("vehicle = ANY(%s)", [[]], 0),
    ("speed = ANY(%s)", [[1, 2, 500]], 2),
):
    check(f"SELECT count(*) FROM gps WHERE {condition}", parameters, [(count,)])

for n in range(3):
    first = "SELECT vehicle, time, speed FROM gps WHERE vehicle = %s ORDER BY time LIMIT %s"
    check(first, [f"bus{n}", 1], [(f"bus{n}", T0 + timedelta(seconds=30 * n), n)])

OUTER = "FROM gps a WHERE speed < 3 ORDER BY speed"
check(f"SELECT (SELECT max(speed) FROM gps b WHERE b.vehicle = a.vehicle) {OUTER}", [], [(117,), (118,), (119,)])
check(f"SELECT (SELECT count(*) FROM gps b WHERE b.time = a.time AND b.speed > 0) {OUTER}", [], [(0,), (1,), (1,)])

streamed = connection.cursor().stream("SELECT value, repeat('x', 100) FROM generate_series(1, 300000)", size=1000)
assert sum(row[0] for row in streamed) == 300_000 * 300_001 // 2

# The first rows of an endless result arrive, and closing the stream cancels the rest.
endless = connection.cursor().stream("SELECT value FROM generate_series(1, 1000000000000)")
assert len(list(itertools.islice(endless, 1000))) == 1000
endless.close()

with ThreadPoolExecutor() as pool:
    slow = pool.submit(connection.execute, "SELECT sum(sin(value)) FROM generate_series(1, 1000000000000)")
    while not wait([slow], 0.3).done:
        connection.cancel_safe()
    error = slow.exception()
    assert isinstance(error, psycopg.errors.QueryCanceled) and "time limit" not in str(error), error
check("SELECT count(*) FROM gps", [], [(120,)])

for query, kind in (
    ("SELECT * FROM nowhere", psycopg.errors.UndefinedTable),
    ("DELETE FROM gps", psycopg.errors.ReadOnlySqlTransaction),
    ("SELEC 1", psycopg.ProgrammingError),
    ("SELECT CAST(vehicle AS int) FROM gps", psycopg.DatabaseError),
):
    for prepare in (False, True):
        with pytest.raises(kind):
            connection.execute(query, prepare=prepare)
        assert connection.execute("SELECT %s + 1", [1]).fetchall() == [(2,)]
connection.close()

# By default, psycopg wraps its queries in transactions.
with psycopg.connect(URL) as connection:
    with pytest.raises(psycopg.errors.UndefinedTable):
        connection.execute("SELECT * FROM nowhere WHERE n = %s", [1])
    connection.rollback()
    check("SELECT count(*) FROM gps", [], [(120,)])
    assert connection.info.transaction_status == psycopg.pq.TransactionStatus.INTRANS


def get_zone(connection):
    """The zone that the server reported, which must be the one that its queries use."""
    reported = connection.info.parameter_status("TimeZone")
    assert connection.execute("SHOW timezone").fetchone() == (reported,)
    return reported


with psycopg.connect(URL, autocommit=True, options="-c timezone=Asia/Kolkata") as connection:
    assert get_zone(connection) == "Asia/Kolkata"
    check("SELECT min(time)::text, min(time) FROM gps", [], [("2023-11-13 05:30:00+05:30", T0)])
    check("SELECT count(*) FROM gps WHERE time < %s", ["2023-11-13 05:40"], [(20,)])
    check("SELECT count(*) FROM gps WHERE time < %s", [datetime.fromisoformat("2023-11-13 05:40")], [(20,)])
    check("SELECT extract(hour FROM min(time)) / 2 FROM gps WHERE speed >= %s", [0], [(2.5,)])
    for script, zone in (
        ("SET TIME ZONE 'europe/berlin'", "Europe/Berlin"),
        ("BEGIN; SET LOCAL timezone = 'UTC'", "UTC"),
        ("COMMIT", "Europe/Berlin"),
        ("BEGIN; SET TIME ZONE -5", "<-05>+05"),
        ("SAVEPOINT a; SET TIME ZONE 'Asia/Tokyo'; ROLLBACK TO a", "<-05>+05"),
        ("ROLLBACK", "Europe/Berlin"),
        ("RESET timezone", "Asia/Kolkata"),
        ("SET TIME ZONE INTERVAL '+02:00' HOUR TO MINUTE", "<+02>-02"),
        ("DISCARD ALL", "Asia/Kolkata"),
    ):
        connection.execute(script)
        assert get_zone(connection) == zone, script
    with pytest.raises(psycopg.DatabaseError, match="unknown time zone"):
        connection.execute("SET TIME ZONE 'Mars/Olympus'")
