"""Prints the intersection over union of a catchment and the one that pysheds draws on the same terrain."""

import json
import sys
from pathlib import Path

import numpy as np
from pysheds.grid import Grid
from rasterio.features import rasterize

# pysheds calls it by a name that NumPy has dropped.
np.in1d = lambda values, among: np.isin(values, among).ravel()
terrain, drawn = sys.argv[1:]
[feature] = json.loads(Path(drawn).read_text())["features"]
grid = Grid.from_raster(terrain)
heights = grid.read_raster(terrain)
directions = grid.flowdir(grid.resolve_flats(grid.fill_depressions(grid.fill_pits(heights))))
x, y = grid.snap_to_mask(grid.accumulation(directions) > 1000, (-97.294, 32.737))
theirs = np.asarray(grid.catchment(x=x, y=y, fdir=directions, xytype="coordinate"), dtype=bool)
ours = rasterize([feature["geometry"]], out_shape=heights.shape, transform=grid.affine).astype(bool)
assert theirs.sum() > 10_000
print((ours & theirs).sum() / (ours | theirs).sum())
