"""The flood benchmarks: a step of the runoff view over a 900 by 900 grid, and preparing terrain, against pysheds."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from pysheds.grid import Grid
from scipy.ndimage import gaussian_filter
from server import CustomServer, archive_parser, spread, timed

SIDE, HOURS = 900, 24
CONFIG = """
[http]
listen = "127.0.0.1:0"

[streams.radar]
columns = ["time timestamp", "x double", "y double", "value double"]
time = "time"

[sources.fleet]
stream = "radar"
listen = "tcp://127.0.0.1:0"
format = "csv"

[sources.scans]
stream = "radar"
format = "grid"
time_format = "%Y%m%d-%H%M"
fields = {{ time = {{ file = true }}, value = {{ scale = 0.1 }} }}

[views.flood]
kind = "runoff"
input = "radar"
value = "value"
interval = "1h"
measure = "{measure}"
grid = {{ file = "../20260101-0000.asc", crs = "EPSG:4326" }}
areas = {{ file = "../{catchments}.geojson", id = "id" }}
curve_number = 80
lag = "3h"
"""


def write_squares(folder: Path, count: int) -> None:
    """`count` by `count` catchments that cover the grid, and whose borders cut through cells."""
    edges = np.linspace(0.002, SIDE / 100 - 0.002, count + 1).tolist()

    def square(column: int, row: int) -> dict[str, object]:
        ring = [[edges[column + x], edges[row + y]] for x, y in ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        return {"type": "Feature", "properties": {"id": f"{column} {row}"}, "geometry": geometry}

    features = [square(column, row) for column in range(count) for row in range(count)]
    (folder / f"{count}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def grid_steps(weir: Path, folder: Path, runs: int, seed: int) -> None:
    random, files = np.random.default_rng(seed), [folder / f"20260101-{hour:02}00.asc" for hour in range(HOURS)]
    header = f"ncols {SIDE}\nnrows {SIDE}\nxllcorner 0\nyllcorner 0\ncellsize 0.01"
    for file in files:
        rain = 1 + 9000 * np.abs(gaussian_filter(random.normal(size=(SIDE, SIDE)), 15))
        np.savetxt(file, rain.clip(max=600), "%d", header=header, comments="")
    print("| Values | Catchments | Import, ms a grid | Step from Parquet, ms a grid |\n|---|---|---|---|")
    for measure, count in (("depth", 1), ("depth", 31), ("reflectivity", 31)):
        write_squares(folder, count)
        own = Path(tempfile.mkdtemp(dir=folder))
        server = CustomServer(weir, own, CONFIG.format(measure=measure, catchments=count))
        loading, _ = timed(server.call, "import", "radar", "--source", "scans", *files)
        wet = server.row("SELECT count(*) FROM flood WHERE valid_at = time AND coverage = 1 AND rain > 0")
        assert wet == [HOURS * count**2], wet
        with server:
            steps = [1000 * timed(server.call, "verify")[0] / HOURS for _ in range(runs)]
        print(f"| {measure} | {count**2} | {1000 * loading / HOURS:.0f} | {spread(steps, 1)} |", flush=True)


def terrain(weir: Path, folder: Path, runs: int, seed: int) -> None:
    # pysheds calls it by a name that NumPy has dropped.
    vars(np)["in1d"] = lambda values, among: np.isin(values, among).ravel()
    noise, made = np.random.default_rng(seed).normal(size=(2000, 2000)), folder / "hills.tif"
    heights = 500 + sum(scale**1.7 * gaussian_filter(noise, scale) for scale in (2, 10, 50))
    place = rasterio.Affine(0.001, 0, 10, 0, -0.001, 50)
    with rasterio.open(made, "w", "GTiff", 2000, 2000, 1, "EPSG:4326", place, "float32", nodata=-9999) as file:
        file.write(heights, 1)
    models = [(made, "11,49")]
    if data := os.environ.get("WEIR_TEST_DATA"):
        models.insert(0, (Path(data, "flood", "dem", "fort-worth-dem.tif"), "-97.294,32.737"))

    def with_pysheds(path: Path) -> None:
        grid = Grid.from_raster(str(path))
        filled = grid.fill_depressions(grid.fill_pits(grid.read_raster(str(path))))
        grid.accumulation(grid.flowdir(grid.resolve_flats(filled)))

    print("\n| Terrain | Weir, ms | pysheds, ms | pysheds ÷ Weir |\n|---|---|---|---|")
    for path, outlet in models:
        with_pysheds(path)
        call = CustomServer(weir, folder, "").call
        ours = [1000 * timed(call, "terrain", path, "--outlet", outlet)[0] for _ in range(runs)]
        theirs = [1000 * timed(with_pysheds, path)[0] for _ in range(runs)]
        print(f"| {path.name} | {spread(ours, 0)} | {spread(theirs, 0)} | {np.median(theirs) / np.median(ours):.1f} |")


def main() -> None:
    options = archive_parser(__doc__, runs=5).parse_args()
    with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=options.folder) as folder:
        for part in (grid_steps, terrain):
            part(options.weir.resolve(), Path(folder), options.runs, options.seed)


if __name__ == "__main__":
    main()
