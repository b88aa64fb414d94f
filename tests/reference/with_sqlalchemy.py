"""Reads data frames with pandas through SQLAlchemy."""

import sys

import pandas as pd
import sqlalchemy

address, admin, _ = sys.argv[1:]
engine = sqlalchemy.create_engine(f"postgresql+psycopg://anyone:{admin}@{address}/weir")

QUERY = "SELECT time, speed FROM gps WHERE vehicle = {} ORDER BY time"
for query in (sqlalchemy.text(QUERY.format(":vehicle")), QUERY.format("%(vehicle)s")):
    frame = pd.read_sql(query, engine, params={"vehicle": "bus1"})
    assert list(frame.speed) == list(range(1, 120, 3)) and frame.speed.dtype == float, frame
    assert list(frame.time) == list(pd.date_range("2023-11-13 00:00:30Z", periods=40, freq="90s")), frame

assert [len(chunk) for chunk in pd.read_sql("SELECT * FROM gps", engine, chunksize=50)] == [50, 50, 20]
