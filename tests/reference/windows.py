"""Writes the NAB or SKAB files as one stream, and compares Weir's windows over it with those of Polars."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

action, folder = sys.argv[1], Path(sys.argv[2])
value = pl.col("value")


def prepare(source, variant):
    series = []
    for path in sorted(Path(source).rglob("*.csv")):
        table = pl.read_csv(path, separator=";" if "skab" in path.parts else ",", infer_schema=False)
        time = pl.nth(0).str.to_datetime().dt.replace_time_zone("UTC").alias("time")
        for column in table.columns[1:9:3]:
            sensor = pl.lit(f"{path.parent.name}/{path.stem}/{column}").alias("sensor")
            series.append(table.select(sensor, time, pl.col(column).cast(pl.Float64).alias("value")))
    rows = pl.concat(series).with_columns(value + (1e9 if variant == "offset" else 0))
    rows = rows.sample(fraction=1, shuffle=variant == "shuffled", seed=1)
    rows.write_csv(folder / "input.csv", include_header=False, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    rows.unique().sort("sensor", "time", "value").write_parquet(folder / "input.parquet")


def features():
    """The deviation and slope are of centred values, in two passes."""
    seconds = pl.col("seconds") - pl.col("seconds").first()
    seconds, near = seconds - seconds.mean(), value - value.first()
    return {
        "n": value.count(),
        "total": value.sum(),
        "mean": value.mean(),
        "spread": near.std(),
        "low": value.min(),
        "high": value.max(),
        "opening": value.first(),
        "closing": value.last(),
        "slope": ((seconds * (near - near.mean())).sum() / (seconds**2).sum()).fill_nan(None),
    }


def compare(length):
    rows = pl.read_parquet(folder / "input.parquet").with_columns(seconds=pl.col("time").dt.epoch("s"))
    rows = rows.with_row_index("row").with_columns(change=value - value.shift(5).over("sensor"))
    tumbling = rows.group_by_dynamic("time", every=length, group_by="sensor").agg(**features())
    expected = {
        "sliding": rows.rolling("time", period=length, group_by="sensor").agg(**features()),
        "rows": rows.rolling("row", period="100i", group_by="sensor").agg(**features()),
        "tumbling": tumbling.with_columns(change=pl.col("closing") - pl.col("closing").shift(5).over("sensor")),
    }
    for kind, theirs in expected.items():
        if kind != "tumbling":
            theirs = theirs.sort("sensor", maintain_order=True).with_columns(rows["time"], rows["change"])
        order = ["sensor", "time", "closing", "change"]
        ours = pl.read_csv(folder / f"{kind}.csv", try_parse_dates=True, infer_schema_length=None).sort(order)
        theirs = theirs.sort(order)
        assert len(ours) == len(theirs) > 500, (kind, len(ours), len(theirs))
        assert ours["sensor"].equals(theirs["sensor"]) and (ours["time"] == theirs["time"]).all(), kind
        for name in [*features(), "change"]:
            own, other = (table[name].cast(pl.Float64).to_numpy() for table in (ours, theirs))
            tight = name in ("spread", "slope")
            np.testing.assert_allclose(own, other, 1e-9 if tight else 1e-13, 1e-12, err_msg=f"{kind} {name}")


{"prepare": prepare, "compare": compare}[action](*sys.argv[3:])
