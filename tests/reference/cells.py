"""Fixes per area: in a Shapefile's polygons by pyproj and Shapely, or in H3 cells by the H3 library."""

import sys
from collections import Counter
from pathlib import Path

import h3
import numpy as np
import pyproj
import shapefile
import shapely

lat, lon = np.loadtxt(sys.argv[1], delimiter=",", usecols=(2, 3), unpack=True)
if sys.argv[2] == "h3":
    names = [h3.latlng_to_cell(y, x, int(sys.argv[3])) for y, x in zip(lat, lon, strict=True)]
else:
    path = Path(sys.argv[2])
    to_map = pyproj.Transformer.from_crs(4326, path.with_suffix(".prj").read_text(), always_xy=True)
    with shapefile.Reader(path, encoding="latin-1") as layer:
        ids = [str(record[sys.argv[3]]) for record in layer.records()]
        tree = shapely.STRtree([shapely.geometry.shape(shape) for shape in layer.shapes()])
    names = [ids[at] for at in tree.query(shapely.points(*to_map.transform(lon, lat)), predicate="within")[1]]
for name, count in sorted(Counter(names).items()):
    print(f"{name},{count}")
