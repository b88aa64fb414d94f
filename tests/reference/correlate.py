"""Compares a correlation job's rows for the I-94 file with NumPy and SciPy, on hourly means."""

import json
import sys

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

file, column, low, high, rows = sys.argv[1:]
road = pd.read_csv(file)
road.index = pd.to_datetime(road.date_time, format="%d/%m/%Y %H:%M")
plausible = road[column].between(float(low), float(high))


def hourly(values):
    """Rounded, so that equal means are ties in whatever order they were summed."""
    return values.groupby(level=0).mean().round(9)


x, y = hourly(road.traffic_volume), hourly(road[column][plausible])
rows = json.loads(rows)
assert rows
for row in rows:
    pairs = pd.concat([x, y.shift(row["lag"], freq="h")], axis=1, join="inner").to_numpy()
    assert (row["n"], row["x_excluded"], row["y_excluded"]) == (len(pairs), 0, (~plausible).sum()), (row, len(pairs))
    r, spearman = np.corrcoef(pairs.T)[0, 1], spearmanr(pairs).statistic
    assert abs(row["r"] - r) < 1e-10, (row, r)
    assert abs(row["spearman"] - spearman) < 1e-6, (row, spearman)
