"""Compares each catchment's rain and runoff with those from Shapely's overlaps, at curve number 99.9."""

import json
import sys

import numpy as np
import shapefile
import shapely
from pyproj import Transformer

rows, shapes, crs, *files = sys.argv[1:]
rain = np.stack([np.loadtxt(file, skiprows=6) for file in files]) / 10
header = dict(np.loadtxt(files[0], dtype=str, max_rows=6))
row, column = np.indices(rain.shape[1:])
west, south = float(header["xllcorner"]) + 1000 * column, float(header["yllcorner"]) + 1000 * (row.max() - row)
cells = shapely.box(west, south, west + 1000, south + 1000)
# The shift of the German datum that EPSG:31466 has by default. The radar's sphere takes degrees as they are.
steps = [
    Transformer.from_crs(*pair, always_xy=True)
    for pair in (
        (
            "+proj=tmerc +lon_0=6 +x_0=2500000 +ellps=bessel +towgs84=598.1,73.7,418.2,0.202,0.045,-2.455,6.7",
            "EPSG:4326",
        ),
        ("EPSG:4326", crs),
    )
]
retention = 25400 / 99.9 - 254
fallen = rain.cumsum(axis=0)
runoff = np.diff((fallen - 0.2 * retention).clip(0) ** 2 / (fallen + 0.8 * retention).clip(1e-9), axis=0, prepend=0)
features, most = shapefile.Reader(shapes).shapeRecords(), 0
for feature in features:
    shape = shapely.geometry.shape(feature.shape)
    for step in steps:
        shape = shapely.transform(shape, step.transform, interleaved=False)
    near = shapely.intersects(cells, shape.envelope)
    weights = shapely.area(shapely.intersection(cells[near], shapely.make_valid(shape)))
    assert (rain[:, near] >= 0).all()
    own = [row for row in json.loads(rows) if row["catchment"] == str(feature.record["FID"])]
    for name, depths in (("rain", rain), ("runoff", runoff)):
        expected = np.average(depths[:, near], axis=1, weights=weights)
        np.testing.assert_allclose([row[name] for row in own], expected, rtol=1e-5, atol=1e-6, err_msg=name)
    most = max(most, expected.sum())
assert len(features) == 13 and most > 0, most
