"""Runs the SQL in postgres/ and seeded random expressions on Weir and on PostgreSQL, and fails if a value differs."""

import math
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.request import Request, urlopen

import psycopg
from psycopg import postgres

weir_address, http_address, postgres_port = sys.argv[1:]
# The first is Weir's configured zone. The last moves its clock by 30 minutes.
ZONES = ["Europe/Berlin", "America/Chicago", "Australia/Lord_Howe"]
TRANSITIONS = ["2025-03-09T08", "2025-03-30T01", "2025-04-05T15", "2025-10-04T15:30", "2025-10-26T01", "2025-11-02T07"]
VALUES = [2.5, -2.5, 3.5, 0.0, None, 0.1, 2.675, 1.005, 50.0, -0.125, 123456.789, 1e-7, 0.5]
AMOUNTS = [7, -7, 0, 5, None, 1, 1234567, 8, -3, 7, 250]
LABELS = ["abc", "Abd", None, " pad x ", "Main St 12", "Köln", "50%", "a.c", "b"]
INEXACT_TYPES = {postgres.types[name].oid for name in ("float8", "numeric")}
NUMBER_TYPES = INEXACT_TYPES | {postgres.types[name].oid for name in ("int2", "int4", "int8")}
RANDOM_COUNT = 150
refused_queries = []


def create_samples():
    times = [
        datetime.fromisoformat(transition).replace(tzinfo=UTC) + timedelta(minutes=minutes)
        for transition in TRANSITIONS
        for minutes in (-1470, -1440, -90, -60, -30, -1 / 60, 0, 30, 60, 90, 1410)
    ]
    others = ["2024-02-29T23:59:59.9995", "2024-12-30T11:22:33.456789", "2021-01-03T00:00:00.5", "2025-01-31T22:45:10"]
    times += [datetime.fromisoformat(text).replace(tzinfo=UTC) for text in others]
    return [
        (index, f"s{index % 3}", time, VALUES[index % 13], AMOUNTS[index % 11], LABELS[index % 9], flag)
        for index, time in enumerate(times)
        for flag in [[True, False, None, True][index % 4]]
    ]


def load_samples(reference):
    samples = create_samples()
    columns = 'id bigint, sensor text, time timestamptz, value float8, amount bigint, label text COLLATE "C.utf8"'
    reference.execute(f"CREATE TEMPORARY TABLE samples ({columns}, flag boolean)")
    reference.cursor().executemany("INSERT INTO samples VALUES (%s, %s, %s, %s, %s, %s, %s)", samples)
    lines = reference.execute("SELECT row_to_json(samples)::text FROM samples").fetchall()
    body = "\n".join(line for (line,) in lines).encode()
    urlopen(Request(f"http://{http_address}/v1/streams/samples", body, {"Content-Type": "application/x-ndjson"}))


def read_cases(name):
    lines = (Path(__file__).parent / "postgres" / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("--")]


def run_query(connection, query):
    """Returns the column types and the rows as the server printed them, or the error."""
    result = connection.pgconn.exec_(query.encode())
    if result.status != psycopg.pq.ExecStatus.TUPLES_OK:
        return result.error_message.decode()
    columns = range(result.nfields)
    rows = [[result.get_value(row, column) for column in columns] for row in range(result.ntuples)]
    return [result.ftype(column) for column in columns], rows


def compare_values(expected, actual, expected_type, actual_type):
    """Only a float or a numeric has a tolerance, which is that of summing in another order."""
    if expected == actual:
        return (expected_type in NUMBER_TYPES) == (actual_type in NUMBER_TYPES) or expected is None
    if None in (expected, actual) or expected_type not in INEXACT_TYPES or actual_type not in NUMBER_TYPES:
        return False
    return math.isclose(float(expected), float(actual), rel_tol=1e-13)


def find_difference(query, expected, actual):
    if isinstance(expected, str) or isinstance(actual, str):
        return None if isinstance(expected, str) and isinstance(actual, str) else f"{expected!s:.80} != {actual!s:.400}"
    (expected_types, expected_rows), (actual_types, actual_rows) = expected, actual
    if len(expected_rows) != len(actual_rows) or len(expected_types) != len(actual_types):
        return f"{len(expected_rows)} x {len(expected_types)} values != {len(actual_rows)} x {len(actual_types)}"

    def get_sort_key(row):
        is_number = [
            value is not None and kind in NUMBER_TYPES for value, kind in zip(row, expected_types, strict=True)
        ]
        return [f"{float(value):.6e}" if number else str(value) for value, number in zip(row, is_number, strict=True)]

    ordering = query.rpartition("ORDER BY")[2]
    if "ORDER BY" not in query or ordering.count(")") > ordering.count("("):
        expected_rows, actual_rows = sorted(expected_rows, key=get_sort_key), sorted(actual_rows, key=get_sort_key)
    for expected_row, actual_row in zip(expected_rows, actual_rows, strict=True):
        if not all(map(compare_values, expected_row, actual_row, expected_types, actual_types)):
            return f"{expected_row} != {actual_row}, of types {expected_types} and {actual_types}"
    return None


def generate_expressions(generator, count):
    """Weir may refuse these, but may not give another value."""
    pick = generator.choice

    def create_number(depth):
        if depth == 0:
            return pick(["amount", "id", "value", "2", "7", "0.5", "2.50", "extract(minute FROM time)", "(-3)"])
        left, right = create_number(depth - 1), create_number(generator.randrange(depth))
        forms = ["({} + {})", "({} - {})", "({} * {})", "({} / 4)", "coalesce({}, {})", "greatest({}, {})", "abs({})"]
        forms += ["round({})", "({})::bigint", "({})::float8", "({})::numeric", "trunc({})", "ceil({})"]
        return pick(forms).format(left, right)

    def create_interval():
        units = generator.sample(["years", "mons", "weeks", "days", "h", "min", "s", "ms"], generator.randint(1, 3))
        return "interval '" + " ".join(f"{pick(['1', '-2', '0.5', '1.75', '-0.1', '30'])} {it}" for it in units) + "'"

    def create_pattern():
        fields = ["YYYY", "YY", "MM", "DD", "HH24", "HH", "MI", "SS", "MS", "Mon", "Month", "Dy", "am", "DDD", "IW"]
        parts = (
            pick(["", "", "FM"]) + it + pick(["", "-", " ", ":", "th", "/ "]) for it in generator.sample(fields, 4)
        )
        return "'YYYY " + "".join(parts) + "'"

    def create_number_pattern():
        return "'" + pick(["", "FM"]) + pick(["9999", "0999", "9,990", "99"]) + pick(["", ".9", ".00", ".099"]) + "'"

    forms = [
        lambda: create_number(3),
        lambda: create_number(3),
        lambda: f"time {pick('+-')} {create_interval()}",
        lambda: f"{create_interval()} {pick('*/')} {pick(['3', '0.7', '-1.5', '(id + 1)'])}",
        lambda: f"to_char(time, {create_pattern()})",
        lambda: "to_timestamp(to_char(time, {0}), {0})".format(create_pattern().replace("YYYY ", "", pick([0, 1]))),
        lambda: f"to_char({pick(['id / 8.0 - 2', 'id / 8.0::float8 - 2', 'id - 9'])}, {create_number_pattern()})",
    ]
    return [pick(forms)() for _ in range(count)]


def check_query(reference, weir, query, outcome):
    """Returns a description of how the answers contradict `outcome`, or None. "any" also lets Weir refuse the query."""
    expected, actual = run_query(reference, query), run_query(weir, query)
    if outcome != "any" and isinstance(expected, str) != (outcome == "error"):
        return f"the case expects a {outcome}, and PostgreSQL gave {expected!s:.200}"
    if outcome == "refusal":
        return None if isinstance(actual, str) else f"Weir did not refuse it: {actual!s:.200}"
    if outcome == "any" and isinstance(actual, str) and not isinstance(expected, str):
        refused_queries.append(query)
        return None
    return find_difference(query, expected, actual)


def build_query(*expressions):
    return f"SELECT id, {', '.join(f'{it} AS c{index}' for index, it in enumerate(expressions))} FROM samples"


def main():
    reference = psycopg.connect(f"postgresql://weir@127.0.0.1:{postgres_port}/postgres", autocommit=True)
    weir = psycopg.connect(f"postgresql://weir@{weir_address}/weir", autocommit=True)
    load_samples(reference)
    expressions, queries = read_cases("expressions.sql"), read_cases("queries.sql")
    assert len(set(expressions)) >= 300 and len(set(queries)) >= 50
    failures = {}
    for seed, zone in enumerate(ZONES):
        for connection in (reference, weir) if seed > 0 else (reference,):
            connection.execute(f"SET TIME ZONE '{zone}'")
        cases = [(query, "value") for query in queries]
        for start in range(0, len(expressions), 10):
            batch = expressions[start : start + 10]
            if check_query(reference, weir, build_query(*batch), "value"):
                cases += [(query, "value") for query in [*map(build_query, batch), build_query(*batch)]]
        cases += [(build_query(it), "any") for it in generate_expressions(random.Random(seed), RANDOM_COUNT)]
        if seed == 0:
            cases += [(build_query(it), "error") for it in read_cases("errors.sql")]
            cases += [(query, "refusal") for query in read_cases("refused.sql")]
        for query, outcome in cases:
            if difference := check_query(reference, weir, query, outcome):
                failures.setdefault(query, f"{query}\n    in {zone}: {difference}")
    assert not failures, "\n".join(["", *failures.values()])
    assert len(refused_queries) < RANDOM_COUNT * len(ZONES) / 8, refused_queries
    print(
        f"{len(expressions)} expressions and {len(queries)} queries agree; {len(refused_queries)} random ones refused"
    )


main()
