"""Queries, parameters and the catalog with the ADBC Flight SQL driver, and Polars on top of it."""

import sys
from datetime import UTC, datetime

import polars as pl
import pyarrow as pa
import pytest
from adbc_driver_flightsql import DatabaseOptions, dbapi

address, admin, wall = sys.argv[1:]


def connect(token):
    options = {DatabaseOptions.AUTHORIZATION_HEADER.value: f"Bearer {token}"}
    return dbapi.connect(f"grpc://{address}", options, autocommit=True)


def query(connection, text, parameters=None):
    with connection.cursor() as cursor:
        cursor.execute(text, parameters)
        return cursor.fetch_arrow_table()


def tables(connection):
    """The names of each table's columns."""
    catalogs = connection.adbc_get_objects(db_schema_filter="public").read_all().to_pylist()
    found = [
        it for catalog in catalogs for schema in catalog["catalog_db_schemas"] for it in schema["db_schema_tables"]
    ]
    return {table["table_name"]: [column["column_name"] for column in table["table_columns"]] for table in found}


connection = connect(admin)
gps = query(connection, "SELECT * FROM gps ORDER BY time")
assert gps["speed"].to_pylist() == list(range(120))
assert gps["time"][1].as_py() == datetime(2023, 11, 13, 0, 0, 30, tzinfo=UTC)
assert query(connection, "SELECT * FROM gps WHERE speed < 0").schema == gps.schema
assert query(connection, "SELECT value FROM generate_series(1, 1000000)").num_rows == 1_000_000

for marks in (("$1", "$2", "$3"), ("?", "?", "?")):
    text = "SELECT speed FROM gps WHERE vehicle = {} AND speed > {} AND time < {} ORDER BY 1".format(*marks)
    found = query(connection, text, ("bus1", 1, datetime(2023, 11, 13, 0, 5, tzinfo=UTC)))
    assert found["speed"].to_pylist() == [4, 7], found
assert query(connection, "SELECT * FROM gps WHERE vehicle = $1", (None,)).num_rows == 0

schema = connection.adbc_get_table_schema("gps")
assert schema == gps.schema and schema.field("speed").type == pa.float64(), (schema, gps.schema)
assert tables(connection)["gps"] == gps.column_names

for text, cause in (("SELECT * FROM nowhere", "nowhere"), ("DELETE FROM gps", "read-only")):
    with pytest.raises(dbapi.Error, match=cause):
        query(connection, text)

frame = pl.read_database("SELECT vehicle, max(speed) FROM gps GROUP BY 1 ORDER BY 1", connection)
assert frame.rows() == [("bus0", 117), ("bus1", 118), ("bus2", 119)], frame
connection.close()

with connect(wall) as limited:
    assert list(tables(limited)) == ["traffic"], tables(limited)
    with pytest.raises(dbapi.Error, match="the tables are"):
        query(limited, "SELECT * FROM gps")

with pytest.raises(dbapi.Error, match="UNAUTHENTICATED"), connect("not the token") as stranger:
    query(stranger, "SELECT 1")
