"""Writes a GeoTIFF of three whole numbers that stand for 13.7, no data and 1."""

import sys

import numpy as np
import rasterio

place = rasterio.Affine(1, 0, 10, 0, -1, 50)
with rasterio.open(sys.argv[1], "w", "GTiff", 3, 1, 1, "EPSG:4326", place, "uint16", nodata=9, compress="lzw") as file:
    file.write(np.array([[127, 9, 0]], "uint16"), 1)
    file.scales, file.offsets = [0.1], [1]
